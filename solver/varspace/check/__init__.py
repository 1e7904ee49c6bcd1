"""An independent and rigorous check of a saved fit. docs/proofs.md says what it trusts.

It imports nothing else of varspace and no solver, and it does not search. Of the fit it uses the
problem, the network and the dual. A wrong network, dual or witness can only widen the enclosure.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flint import arb

from varspace.check import boxes, cones, duality, line, patterns, repair, semidefinite
from varspace.check.activations import RELU
from varspace.check.arithmetic import BITS, Array, Interval, above, ball, enclosed, rational
from varspace.check.precision import precision
from varspace.check.problem import Problem, WeightSet, read, shifted
from varspace.check.witness import CheckerFault, Witness, require

_SWEEPS = {"line": line.hinges, "ramps": line.ramps, "variation": line.variation}
_MODULES = {"cones": cones, "boxes": boxes, "patterns": patterns, "semidefinite": semidefinite}


def enclose(
    document: dict[str, Any], arrays: Mapping[str, Array], tick: Callable[[], None] = lambda: None
) -> tuple[float, float]:
    """Two doubles between which the minimum lies, from a saved fit's JSON and a witness."""
    with np.errstate(all="ignore"), precision(BITS, tick):
        problem, witness = read(document), Witness(arrays, tick)
        dual = np.array(document["certificate"]["dual"], float).ravel()[problem.rows]
        dual = np.ldexp(dual, -np.frexp(abs(dual).max())[1])
        exact, argument = duality.orthogonal(problem, dual), str(witness.array("argument", "U"))
        bound = height(problem, problem.totals(exact), problem.totals(dual), argument, witness)
        low = duality.lower_end(problem, exact, bound, witness)
        high = repair.upper_end(problem, document["network"], witness)
    if not low <= high:
        raise CheckerFault(f"its ends have crossed, at {low!r} and {high!r}")
    return low, high


def height(problem: Problem, dual: Array, near: Array, argument: str, witness: Witness) -> float:
    """At least |q·a| for all atoms a. For each input, `dual` has a rational and `near` a double."""
    weights, rest, found = problem.weights, dual.copy(), 0.0
    if problem.sigma.left == 1:  # σ is linear
        return float(weights.reach(enclosed(ball(dual)) @ problem.design))
    if argument in _SWEEPS:
        return _SWEEPS[argument](problem, dual)
    if argument == "through_relu":
        return _through_relu(problem, dual, near, witness)
    # The other arguments bound a part of the dual, and the atoms' ranges bound the rest.
    if argument == "lipschitz":
        starts, ends = problem.place[witness.indices("edges", range(len(problem.y)), 2, None)]
        require(len(starts) <= len(problem.y), "it has more edges than a forest")
        flows = witness.floats("flows", len(starts))
        np.add.at(rest, np.append(ends, starts), rational(np.append(flows, -flows)))
        steps = (Interval(problem.inputs[starts]) - problem.inputs[ends]) * weights.radius
        found = float((Interval(weights.support(steps)) @ abs(flows) * problem.ranges[1]).high)
    elif argument != "none":
        require(argument in _MODULES, "it names no known argument")
        rows = problem.place[witness.indices("rows", range(len(problem.y)), None)]
        require(len(np.unique(rows)) == len(rows), "it lists an input twice")
        rest[rows] -= rational(near[rows])
        found = _MODULES[argument].height(problem, rows, near[rows], witness) if len(rows) else 0.0
    return above(found + abs(ball(rest)) @ ball(problem.ranges[0]))


def _through_relu(problem: Problem, dual: Array, near: Array, witness: Witness) -> float:
    """σ_s(t) = σ′(−∞)·t + ∫ ReLU(t − c) dσ_s′(c) + a constant. On the data, t and each ReLU(t − c)
    are a constant plus a ReLU atom with the same W and every knot. The constants meet only Σq."""
    box, sigma, argument = problem.weights, problem.sigma, str(witness.array("method", "U"))
    require(problem.depth == 2 and sigma.gap, "the atoms are not mixtures of ReLU neurons")
    inputs = shifted(problem.inputs, witness.floats("shift", box.d))
    weights = WeightSet("l2" if box.kind == "joint" else box.kind, box.radius, "cover", inputs)
    relu = replace(problem, inputs=inputs, sigma=RELU, weights=weights)
    of_relu = height(relu, dual, near, argument, replace(witness, prefix="relu_"))
    moved = (Interval(relu.ranges[0]) * sigma.variation + problem.ranges[0]).high.min()
    return above(arb(of_relu) * sigma.variation + abs(dual.sum()) * arb(moved))
