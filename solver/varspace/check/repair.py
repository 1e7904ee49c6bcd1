"""The upper end: the objective of a network that meets the loss exactly.

The saved network misses its constraint by rounding. What it lacks is itself a network, whose norm
is added. Where none can be shown, the upper end is ∞.
"""

import math
from typing import Any

import numpy as np
from flint import arb, arb_mat

from varspace.check.arithmetic import Array, above, ball, below, exact, matrix, solution
from varspace.check.network import Network, saved
from varspace.check.precision import precision
from varspace.check.problem import Problem
from varspace.check.witness import Witness, require

_SOLVING_BITS, _MOST_EXACT_ENTRIES = 128, 20_000  # for a linear system in balls, and in rationals
_PENALISED = {
    "squared": lambda f, y: (f - y) * (f - y) / 2,
    "absolute": lambda f, y: abs(f - y),
    "hinge": lambda f, y: (1 - y * f).max(0),
    "logistic": lambda f, y: (-y * f).exp().log1p(),
}


def upper_end(problem: Problem, stored: dict[str, Any], witness: Witness) -> float:
    (values, norm), loss, y = saved(problem, stored, witness.tick), problem.loss, ball(problem.y)
    place, weights = problem.place, ball(problem.row_weights)
    if loss["kind"] in _PENALISED:
        terms = list(map(_PENALISED[loss["kind"]], values[place], y))
        return above(weights @ terms + norm * loss["penalty"])
    if loss["kind"] == "margin":  # scaling the network mends it
        least = min(map(below, values[place] * y))
        return above(norm / least) if least > 0 else math.inf
    spare = _spare(problem, witness) if "spare_output" in witness.arrays else None
    if spare:
        output = ball(witness.floats("spare_output", len(spare[1])))
        values, norm = values + spare[0] @ output, norm + abs(output) @ spare[1]
    if loss["ord"] == math.inf:
        low, high = np.full(len(values), -np.inf), np.full(len(values), np.inf)
        np.maximum.at(low, place, list(map(above, y - loss["radius"])))
        np.minimum.at(high, place, list(map(below, y + loss["radius"])))
        is_met, nearest = (low <= high).all(), ball(np.clip(values.astype(float), low, high))
        lack = np.where((values >= ball(low)) & (values <= ball(high)), arb(0), nearest - values)
    else:
        lack, order = ball(witness.floats("correction", len(values))), int(loss["ord"])
        is_met = weights @ abs((values + lack)[place] - y) ** order <= arb(loss["radius"]) ** order
    if (lack == 0).all() or not (is_met and (spare or has_hinges(problem))):
        return above(norm) if is_met and (lack == 0).all() else math.inf
    return above(norm + (_by_atoms(*spare, lack) if spare else _by_hinges(problem, lack)))


def _spare(problem: Problem, witness: Witness) -> tuple[Array, Array]:
    """The witness's own atoms and some free functions, one in each column, and what each costs.
    The row of a neuron ends in its scale, where −1 stands for ∞."""
    layers = [witness.floats("spare_1", None, problem.weights.d + 2)]
    for k in range(2, problem.depth):
        layers.append(witness.floats(f"spare_{k}", None, len(layers[-1]) + 1))
    chosen = witness.indices("spare_monomials", range(problem.monomials.shape[1]), None)
    require(len(layers[-1]) + len(chosen) <= len(problem.inputs), "it has too many spare atoms")
    later = [[[(j, w) for j, w in enumerate(r[:-1]) if w] for r in k.tolist()] for k in layers[1:]]
    scales = [np.where(rows[:, -1] < 0, np.inf, rows[:, -1]) for rows in layers]
    spare = Network(problem, layers[0][:, :-1], later, scales)
    columns = np.hstack([spare.atoms(witness.tick), ball(problem.monomials[:, chosen])])
    return columns, np.append(spare.costs, ball(0.0 * chosen))


def _by_atoms(columns: Array, costs: Array, values: Array) -> Any:
    """A bound on the cost of a mixture of the columns that has these values."""
    system = np.column_stack([columns, values])
    system = system[~(system == 0).all(axis=1)]  # as at x = 0 without biases
    if len(system) == len(costs):
        left, right = arb_mat(system[:, :-1].tolist()), arb_mat(system[:, -1:].tolist())
        with precision(_SOLVING_BITS):
            weights = left.solve(right, nonstop=True, algorithm="precond").entries()
        if (cost := np.abs(weights) @ costs).is_finite():
            return cost
    # The columns may be dependent, and the values lie in their span all the same.
    entries = exact(system) if system.size <= _MOST_EXACT_ENTRIES else None
    weights = None if entries is None else solution(matrix(entries))
    return math.inf if weights is None else abs(ball(weights)) @ costs


def has_hinges(problem: Problem) -> bool:
    """Whether `_by_hinges` applies. At any depth, ReLU passes its own atoms on unchanged."""
    sigma, box = problem.sigma, problem.weights
    has_kink = sigma.is_kinked and sigma.left != 1 and (problem.depth == 2 or not sigma.left)
    # On the sphere, the c below must be the radius.
    least = above(arb(box.radius) * abs(problem.inputs).max()) if box.is_sphere else 0.0
    has_biases = box.inner[0] <= 0 < box.inner[1] and least <= box.inner[1]
    return has_kink and has_biases and box.d == 1 and box.kind != "joint"


def _by_hinges(problem: Problem, values: Array) -> Any:
    """A bound on the norm of the broken line through these values.

    With c = min(radius, high/max |x|), the atoms high ± c·x give 1 at the cost 1/high, and x − t at
    1/c. For each knot t, one of σ(±c·(x − t)) is an atom, and a hinge plus a multiple of x − t.
    """
    x, left, high = problem.inputs[:, 0], arb(problem.sigma.left), problem.weights.inner[1]
    price = (1 / arb(problem.weights.radius)).max(arb(abs(x).max()) / high)
    changes = abs(np.diff(np.diff(values) / np.diff(ball(x)), prepend=0)).sum()
    return abs(values[0]) / high + changes * price * (1 + (1 + abs(left)) / abs(1 - left))
