"""The arrays with which the checker mends what a network misses of its constraint.

They are spare atoms that can take any values on the data, and for a ball around y a step into it.
docs/mathematics/upper-end.md says how the checker uses them. Nothing here needs to be trusted.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from varspace.bounds.base import Witness
from varspace.check.core import network as checkers_network
from varspace.check.core.exact import balls
from varspace.check.core.fit_file import SavedFit
from varspace.check.core.losses import Within
from varspace.check.core.precision import checking
from varspace.check.core.problem import Problem as CheckersProblem
from varspace.check.core.repair import has_hinges
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, TINY
from varspace.master.backends.with_highs import LinearProgramme
from varspace.master.form import SolverFailure
from varspace.model.network.network import Network, neurons_of, with_ones
from varspace.model.network.neurons import Neurons, union
from varspace.model.outputs import times
from varspace.model.problem import Problem

_MOST_BY_ATOMS = 50  # inputs on a line; past that the formula for hinges is far quicker
_FEWEST_KNOTS = 24  # for each facing and kind of spare atom
_SHARE_OF_SHARPEST = 0.75  # of the spare atoms; the others get a softer scale at random
_PREFERRED = 1e3  # beside a spare atom, of the network's own, and of a free function beside those
_OVERSHOOT = 1.01  # a step goes this much further than it must, for its own rounding


class _Spare(NamedTuple):
    arrays: Witness
    columns: Array  # the values of the spare atoms and free functions at the distinct inputs


class _Miss(NamedTuple):
    """A residual that is too long for the loss."""

    problem: CheckersProblem
    order: float  # of the loss's norm
    residual: Array  # y − f, for each row
    excess: float  # by how much it must get shorter


def repair_witness(problem: Problem, network: Network, saved: SavedFit, clock: Clock) -> Witness:
    """`saved` is the same fit, as the checker reads it."""
    if not isinstance(saved.loss, Within):
        return {}
    n = len(saved.problem.inputs)
    with checking(clock.check):
        witness: Witness = {"correction": np.zeros((n, *saved.problem.outputs))}
        spare = None
        if n <= _MOST_BY_ATOMS or not has_hinges(saved.problem):
            spare = _spare(problem, saved.problem, neurons_of(network))
            witness |= spare.arrays
        if saved.loss.radius > 0:
            step = _step_inwards(saved, saved.loss, spare, clock)
            witness |= {name: np.nan_to_num(array) for name, array in step.items()}
    return witness


def _step_inwards(saved: SavedFit, loss: Within, spare: _Spare | None, clock: Clock) -> Witness:
    """What brings the values into the ball around y. In ℓ∞ the checker mostly finds it alone."""
    problem = saved.problem
    values = checkers_network.evaluate(problem, saved.network, clock.check).values
    residual = balls(problem.y) - values[problem.input_of_row]
    excess = float(_length(problem, loss.order, residual) - loss.radius)
    miss = _Miss(problem, loss.order, residual.astype(float), _OVERSHOOT * excess)
    if not (excess > 0 and np.isfinite(miss.residual).all()):
        return {}

    if spare is not None and np.linalg.matrix_rank(spare.columns, rtol=FINEST) < len(values):
        weights = _closest_mixture(miss, spare.columns[problem.input_of_row], clock)
        return {"spare_output": weights * _share_needed(miss, spare.columns @ weights)}
    if loss.order == math.inf:
        return {}
    if loss.order == 2:
        # At a minimiser in ℓ², more of the same neurons is the cheapest way inwards.
        free_part = balls(checkers_network.free_values(problem, saved.network))
        step = _best_multiple(miss, (values - free_part).astype(float))
        if (share := _share_needed(miss, step)) < 1:
            return {"correction": step * share}
    step = _centres(miss)
    return {"correction": step * _share_needed(miss, step)}


def _length(problem: CheckersProblem, order: float, residual: Array) -> Any:
    """In the norm of the loss, for doubles or for balls."""
    if order == math.inf:
        return abs(residual).max()
    total = times(problem.row_weights.astype(residual.dtype), abs(residual) ** int(order)).sum()
    return np.sqrt(total) if order == 2 else total


def _share_needed(miss: _Miss, step: Array) -> float:
    """How much of the step removes the excess. The length is convex, so a share gains its part."""
    before = _length(miss.problem, miss.order, miss.residual)
    after = _length(miss.problem, miss.order, miss.residual - step[miss.problem.input_of_row])
    gained = before - after
    return miss.excess / gained if gained > miss.excess else 1.0


def _best_multiple(miss: _Miss, values: Array) -> Array:
    """The multiple of these values that is nearest to the residual in ℓ²."""
    along = values[miss.problem.input_of_row]
    weighted = times(miss.problem.row_weights, along)
    return values * (np.vdot(weighted, miss.residual) / np.maximum(np.vdot(weighted, along), TINY))


def _centres(miss: _Miss) -> Array:
    """At each input, the weighted mean of its rows in ℓ², and their weighted median in ℓ¹."""
    problem = miss.problem
    masses = problem.totals(problem.row_weights)
    if miss.order == 2:
        return (problem.totals(times(problem.row_weights, miss.residual)).T / masses).T
    order = np.lexsort((miss.residual, problem.input_of_row))
    middles = np.searchsorted(np.cumsum(problem.row_weights[order]), np.cumsum(masses) - masses / 2)
    return miss.residual[order[np.minimum(middles, len(order) - 1)]]


def _closest_mixture(miss: _Miss, columns: Array, clock: Clock) -> Array:
    """The weights that leave least of the residual, where the columns cannot take all values."""
    sizes = np.maximum(abs(columns).max(axis=0), TINY)
    unit = abs(miss.residual).max()
    columns = columns / sizes
    targets = miss.residual / unit
    if miss.order == 2:
        roots = np.sqrt(miss.problem.row_weights)
        weights = np.linalg.lstsq(columns * roots[:, None], times(roots, targets), FINEST)[0]
    else:
        weights = _closest_by_simplex(miss, columns, targets, clock)
    return (weights.T * unit / sizes).T


def _closest_by_simplex(miss: _Miss, columns: Array, targets: Array, clock: Clock) -> Array:
    """The least price·e with |columns·(v⁺ − v⁻) − targets| ≤ room·e, and v⁺, v⁻, e ≥ 0."""
    rows, count = columns.shape
    if miss.order == 1:
        room = np.eye(rows)
        prices = miss.problem.row_weights / miss.problem.row_weights.max()
    else:
        room = np.ones((rows, 1))
        prices = np.ones(1)
    # A slight price on the weights keeps them from growing where that gains nothing.
    cost = np.append(np.full(2 * count, math.sqrt(FINEST)), prices)
    matrix = np.block([[columns, -columns, -room], [-columns, columns, -room]])
    row_limits = (np.full(2 * rows, -np.inf), np.append(targets, -targets))
    column_limits = (np.zeros(len(cost)), np.full(len(cost), np.inf))
    try:
        solution, _ = LinearProgramme(matrix, row_limits, column_limits, clock).minimise(cost)
    except SolverFailure:  # without a step, the upper end is merely ∞
        return np.zeros(count)
    return solution[:count] - solution[count : 2 * count]


def _spare(problem: Problem, as_read: CheckersProblem, own: Neurons) -> _Spare:
    """The best conditioned basis among the network's atoms, sharp ones and the free functions."""
    atoms = union(own, _sharp_atoms(problem, as_read.inputs))
    values = np.nan_to_num(atoms.values(problem.sigma, with_ones(as_read.inputs)))
    free = np.nan_to_num(as_read.monomials.astype(float))

    largest = abs(values).max() or 1.0
    preference = np.where(np.arange(len(atoms)) < len(own), _PREFERRED, 1.0) / largest
    unit_free = free / np.maximum(abs(free).max(axis=0), TINY)
    candidates = np.hstack([values * preference, unit_free * _PREFERRED**2])
    best_first = linalg.qr(candidates, mode="r", pivoting=True)[1]
    chosen = np.sort(best_first[: int(candidates.any(axis=1).sum())])

    is_atom = chosen < len(atoms)
    kept = atoms.take(chosen[is_atom])
    arrays = {
        "spare_monomials": chosen[~is_atom] - len(atoms),
        "spare_output": np.zeros((len(chosen), *as_read.outputs)),
    }
    for layer, (rows, scales) in enumerate(zip(kept.rows, kept.scales, strict=True), 1):
        arrays[f"spare_{layer}"] = np.column_stack([rows, np.where(scales < np.inf, scales, -1)])
    return _Spare(arrays, np.hstack([values, free])[:, chosen])


def _sharp_atoms(problem: Problem, inputs: Array) -> Neurons:
    """Sharp first-layer neurons, which later layers pass on."""
    random = np.random.default_rng(0)
    atoms = _sharp_first_layer(problem, inputs, random)
    for layer in range(problem.depth - 2):
        rows = np.eye(len(atoms))
        scales = np.zeros(len(atoms))
        if layer == 0 and not problem.parameters.is_convex_with_zero:
            values = atoms.values(problem.sigma, with_ones(inputs))
            pairs = _vanishing_pairs(values, random)
            rows = np.vstack([rows, pairs])
            scales = np.append(scales, 4 / np.maximum(abs(values @ pairs.T).max(axis=0), TINY))
        atoms = atoms.topped(rows, problem.sigma.effective(scales))
    return atoms


def _sharp_first_layer(problem: Problem, inputs: Array, random: np.random.Generator) -> Neurons:
    """They bend at an input or just before it, facing each way. Two more are constant."""
    n, d = inputs.shape
    count = n * math.ceil(_FEWEST_KNOTS / n)
    spans = np.where(np.ptp(inputs, axis=0) > 0, np.ptp(inputs, axis=0), abs(inputs).max() or 1.0)
    directions = random.normal(size=(count, d)) / spans
    t = directions @ inputs.T
    knots = t[np.arange(count), np.arange(count) % n]
    gaps = np.where(t < knots[:, None], knots[:, None] - t, np.inf).min(axis=1, initial=1.0)

    bent = np.vstack([np.column_stack([directions, gaps * at - knots]) for at in (0, 0.5)])
    constant = problem.parameters.extent * np.eye(d + 1)[-1]
    theta, gauges = problem.parameters.to_boundary(np.vstack([bent, constant, -bent, -constant]))

    sharpest = 4 * gauges / np.tile(np.append(np.tile(gaps, 2), 1.0), 2)
    # Without biases no neuron bends at an input, and only their scales tell them apart.
    softest = 1 / np.maximum(abs(theta @ with_ones(inputs).T).max(axis=1), TINY)
    softer = softest * (sharpest / softest) ** random.uniform(size=len(theta))
    scales = np.where(random.uniform(size=len(theta)) < _SHARE_OF_SHARPEST, sharpest, softer)
    return Neurons.shallow(theta, problem.sigma.effective(np.nan_to_num(scales)))


def _vanishing_pairs(values: Array, random: np.random.Generator) -> Array:
    """Mixtures of two columns that are 0 at an input. They let the second layer bend there if the
    first cannot."""
    n, count = values.shape
    each = np.arange(count)
    other = random.permutation(count)
    rows = np.zeros((count, count))
    rows[each, each] = values[each % n, other]
    rows[each, other] -= values[each % n, each]
    return rows / np.maximum(abs(rows).sum(axis=1, keepdims=True), TINY)
