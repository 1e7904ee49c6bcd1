"""A bound H on |q·a| over all atoms a, by the argument that the witness names."""

from dataclasses import replace

import numpy as np
from flint import arb

from varspace.check import boxes, cones, line, patterns, semidefinite
from varspace.check.activations import RELU
from varspace.check.arithmetic import Array, Interval, above, ball, enclosed, rational
from varspace.check.problem import Problem, WeightSet, shifted
from varspace.check.witness import Witness, require

_SWEEPS = {"line": line.hinges, "ramps": line.ramps, "variation": line.variation}
_IN_DOUBLES = {
    "cones": cones.height,
    "boxes": boxes.height,
    "patterns": patterns.height,
    "semidefinite": semidefinite.height,
}


def height(problem: Problem, dual: Array, near: Array, argument: str, witness: Witness) -> float:
    """`dual` has a rational for each distinct input, and `near` a double close to it."""
    if problem.sigma.left == 1:  # σ is linear
        return float(problem.weights.reach(enclosed(ball(dual)) @ problem.design))
    if argument in _SWEEPS:
        return _SWEEPS[argument](problem, dual)
    if argument == "through_relu":
        return _through_relu(problem, dual, near, witness)
    # The other arguments bound a part of the dual, and the atoms' ranges bound the rest.
    rest, found = dual.copy(), 0.0
    if argument == "lipschitz":
        starts, ends = problem.place[witness.indices("edges", range(len(problem.y)), 2, None)]
        flows = witness.floats("flows", len(starts))
        np.add.at(rest, np.append(ends, starts), rational(np.append(flows, -flows)))
        # An atom changes along an edge by at most its length times the Lipschitz constant.
        steps = (Interval(problem.inputs[starts]) - problem.inputs[ends]) * problem.weights.radius
        found = float(
            (Interval(problem.weights.support(steps)) @ abs(flows) * problem.ranges[1]).high
        )
    elif argument != "none":
        require(argument in _IN_DOUBLES, "it names no known argument")
        rows = problem.place[witness.indices("rows", range(len(problem.y)), None)]
        require(len(np.unique(rows)) == len(rows), "it lists an input twice")
        rest[rows] -= rational(near[rows])
        if len(rows):
            found = _IN_DOUBLES[argument](problem, rows, near[rows], witness)
    return above(found + abs(ball(rest)) @ ball(problem.ranges[0]))


def _through_relu(problem: Problem, dual: Array, near: Array, witness: Witness) -> float:
    """σ_s(t) = σ′(−∞)·t + ∫ ReLU(t − c) dσ_s′(c) + a constant. On the data, t and each ReLU(t − c)
    are a constant plus a ReLU atom with the same W and every knot. The constants meet only Σq."""
    box, sigma = problem.weights, problem.sigma
    require(problem.depth == 2 and sigma.gap, "the atoms are not mixtures of ReLU neurons")
    inputs = shifted(problem.inputs, witness.floats("shift", box.d))
    weights = WeightSet.covering("l2" if box.kind == "joint" else box.kind, box.radius, inputs)
    relu, argument = (
        replace(problem, inputs=inputs, sigma=RELU, weights=weights),
        witness.array("method", "U"),
    )
    of_relu = height(relu, dual, near, str(argument), replace(witness, prefix="relu_"))
    # Taking Σq off one entry moves both heights.
    moved = (Interval(relu.ranges[0]) * sigma.variation + problem.ranges[0]).high.min()
    return above(arb(of_relu) * sigma.variation + abs(dual.sum()) * arb(moved))
