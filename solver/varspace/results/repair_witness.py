"""The arrays with which the checker mends what a network misses of its constraint.

They are spare atoms that can take any values on the data, and for a ball around y a step into it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, optimize

from varspace.check import problem as exact
from varspace.check.arithmetic import BITS, ball
from varspace.check.network import free_part, saved
from varspace.check.precision import precision
from varspace.check.repair import has_hinges
from varspace.common.checks import Array
from varspace.common.tolerances import FINEST, TINY
from varspace.model.network import Network, neurons_of, with_ones
from varspace.model.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.provers.base import Witness
from varspace.results.storage import Document

_MOST_BY_ATOMS = 50  # inputs on a line; past that the formula for hinges is far quicker
_FEWEST_KNOTS = 24  # for each facing and kind of spare atom
_PREFERRED = 1e3  # beside a spare atom, of the network's own, and of a free function beside those
_OVERSHOOT = 1.01  # a step goes this much further than it must, for its own rounding


def repair_witness(
    problem: Problem, network: Network, document: Document, tick: Callable[[], None]
) -> Witness:
    with np.errstate(all="ignore"), precision(BITS, tick):
        posed = exact.read(document)
        if posed.loss["kind"] != "within":
            return {}
        n, radius = len(posed.inputs), posed.loss["radius"]
        witness: Witness = {"correction": np.zeros(n)}
        columns = None
        if not (has_hinges(posed) and n > _MOST_BY_ATOMS):
            spare, columns = _spare(problem, posed, neurons_of(network))
            witness |= spare
        if radius == 0:
            return witness
        values = saved(posed, document["network"], tick)[0]
        misses = ball(posed.y) - values[posed.place]
        if not (excess := float(_length(posed, misses) - radius)) > 0:
            return witness
        misses, needed = misses.astype(float), _OVERSHOOT * excess
        if not np.isfinite(misses).all():
            return witness
        if columns is not None and np.linalg.matrix_rank(columns, rtol=FINEST) < n:
            weights = _closest(posed, columns[posed.place], misses)
            witness["spare_output"] = weights * _share(posed, misses, columns @ weights, needed)
        elif posed.loss["ord"] < math.inf:
            # At a minimiser in ℓ², more of the same neurons is the cheapest way inwards.
            neurons = (values - ball(free_part(posed, document["network"]))).astype(float)
            step = _stretch(posed, misses, neurons, needed) if posed.loss["ord"] == 2 else None
            if step is None:
                centres = _centres(posed, misses)
                step = centres * _share(posed, misses, centres, needed)
            witness["correction"] = step
        return {name: np.nan_to_num(array) for name, array in witness.items()}


def _length(posed: exact.Problem, misses: Array) -> Any:
    """In the norm of the loss, for doubles or for balls."""
    if (order := posed.loss["ord"]) == math.inf:
        return abs(misses).max()
    total = abs(misses) ** int(order) @ posed.row_weights.astype(misses.dtype)
    return np.sqrt(total) if order == 2 else total


def _share(posed: exact.Problem, misses: Array, step: Array, needed: float) -> float:
    """How much of the step shortens the misses by this much; their length is convex."""
    gained = _length(posed, misses) - _length(posed, misses - step[posed.place])
    return needed / gained if gained > needed else 1.0


def _stretch(posed: exact.Problem, misses: Array, neurons: Array, needed: float) -> Array | None:
    along, weights = neurons[posed.place], posed.row_weights
    multiple = (weights * along) @ misses / np.maximum(weights @ along**2, TINY)
    share = _share(posed, misses, multiple * neurons, needed)
    return neurons * multiple * share if share < 1 else None


def _centres(posed: exact.Problem, misses: Array) -> Array:
    """At each input, the weighted mean of its rows in ℓ², and their weighted median in ℓ¹."""
    weights, masses = posed.row_weights, posed.totals(posed.row_weights)
    if posed.loss["ord"] == 2:
        return posed.totals(weights * misses) / masses
    order = np.lexsort((misses, posed.place))
    middles = np.searchsorted(np.cumsum(weights[order]), np.cumsum(masses) - masses / 2)
    return misses[order[np.minimum(middles, len(order) - 1)]]


def _closest(posed: exact.Problem, columns: Array, misses: Array) -> Array:
    """The weights that leave least of the misses, where the columns cannot take all values."""
    sizes, unit = np.maximum(abs(columns).max(axis=0), TINY), abs(misses).max()
    columns, misses, (n, count) = columns / sizes, misses / unit, columns.shape
    if posed.loss["ord"] == 2:
        roots = np.sqrt(posed.row_weights)
        return np.linalg.lstsq(columns * roots[:, None], misses * roots, FINEST)[0] * unit / sizes
    room, prices = np.ones((n, 1)), np.ones(1)
    if posed.loss["ord"] == 1:
        room, prices = np.eye(n), posed.row_weights / posed.row_weights.max()
    # A slight price on the weights keeps them from growing where that gains nothing.
    prices = np.append(np.full(2 * count, math.sqrt(FINEST)), prices)
    limits = np.block([[columns, -columns, -room], [-columns, columns, -room]])
    found = optimize.linprog(prices, limits, np.append(misses, -misses)).x
    if found is None:
        return np.zeros(count)
    return (found[:count] - found[count : 2 * count]) * unit / sizes


def _spare(problem: Problem, posed: exact.Problem, own: Neurons) -> tuple[Witness, Array]:
    """The best conditioned basis among the network's atoms, sharp ones and the free functions."""
    design, sharp = with_ones(posed.inputs), _sharp_atoms(problem, posed.inputs)
    atoms, free = union(own, sharp), np.nan_to_num(posed.monomials.astype(float))
    values = np.nan_to_num(atoms.values(problem.sigma, design))
    largest = abs(values).max() or 1.0
    preference = np.where(np.arange(len(atoms)) < len(own), _PREFERRED, 1.0) / largest
    unit_free = free / np.maximum(abs(free).max(axis=0), TINY)
    candidates = np.hstack([values * preference, unit_free * _PREFERRED**2])
    pivots = linalg.qr(candidates, mode="r", pivoting=True)[1]
    chosen = np.sort(pivots[: int(candidates.any(axis=1).sum())])
    atoms, monomials = (
        atoms.take(chosen[chosen < len(atoms)]),
        chosen[chosen >= len(atoms)] - len(atoms),
    )
    witness = {"spare_monomials": monomials, "spare_output": np.zeros(len(chosen))}
    for layer, (rows, scales) in enumerate(zip(atoms.rows, atoms.scales, strict=True), 1):
        witness[f"spare_{layer}"] = np.column_stack([rows, np.where(scales < np.inf, scales, -1)])
    columns = np.hstack([values, free])[:, chosen]
    return witness, columns


def _sharp_atoms(problem: Problem, inputs: Array) -> Neurons:
    """They bend at an input or just before it, facing each way. Later layers pass them on."""
    (n, d), parameters, random = inputs.shape, problem.parameters, np.random.default_rng(0)
    count = n * math.ceil(_FEWEST_KNOTS / n)
    spans = np.where(np.ptp(inputs, axis=0) > 0, np.ptp(inputs, axis=0), abs(inputs).max() or 1.0)
    directions = random.normal(size=(count, d)) / spans
    t = directions @ inputs.T
    knots = t[np.arange(count), np.arange(count) % n]
    gaps = np.where(t < knots[:, None], knots[:, None] - t, np.inf).min(axis=1, initial=1.0)
    theta = np.vstack([np.column_stack([directions, gaps * at - knots]) for at in (0, 0.5)])
    constant = parameters.extent * np.eye(d + 1)[-1]
    theta, gauges = parameters.to_boundary(np.vstack([theta, constant, -theta, -constant]))
    sharpest = 4 * gauges / np.tile(np.append(np.tile(gaps, 2), 1.0), 2)
    # Without biases no neuron bends at an input, and only their scales tell them apart.
    softest = 1 / np.maximum(abs(theta @ with_ones(inputs).T).max(axis=1), TINY)
    softer = softest * (sharpest / softest) ** random.uniform(size=len(theta))
    scales = np.where(random.uniform(size=len(theta)) < 0.75, sharpest, softer)
    atoms = Neurons.shallow(theta, problem.sigma.effective(np.nan_to_num(scales)))
    for layer in range(problem.depth - 2):
        rows, scales = np.eye(len(atoms)), np.zeros(len(atoms))
        if not (layer or parameters.is_convex_with_zero):
            values = atoms.values(problem.sigma, with_ones(inputs))
            pairs = _vanishing_pairs(values, random)
            sharp = 4 / np.maximum(abs(values @ pairs.T).max(axis=0), TINY)
            rows, scales = np.vstack([rows, pairs]), np.append(scales, sharp)
        atoms = atoms.topped(rows, problem.sigma.effective(scales))
    return atoms


def _vanishing_pairs(values: Array, random: np.random.Generator) -> Array:
    """Mixtures of two columns that are 0 at an input. They let the second layer bend there if the
    first cannot."""
    n, count = values.shape
    each, other, rows = np.arange(count), random.permutation(count), np.zeros((count, count))
    rows[each, each] = values[each % n, other]
    rows[each, other] -= values[each % n, each]
    return rows / np.maximum(abs(rows).sum(axis=1, keepdims=True), TINY)
