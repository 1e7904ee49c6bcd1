"""Proposals for fewer or simpler neurons in a layer. Whoever asks must check that they fit."""

from collections.abc import Iterable, Iterator

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import FIT, ROUNDING, TINY
from varspace.model.activations.activation import normalized
from varspace.model.network.neurons import Neurons
from varspace.model.network.normal_form import last_row_set
from varspace.model.outputs import by_output
from varspace.model.problem import Problem
from varspace.pruning.layer import ON_KINK, input_signs

Proposal = tuple[Neurons, Array]
"""Neurons, and their outgoing weights with one row per receiver."""

_CLOSE = (1e-2, 1e-3, 1e-4, 1e-6)  # angles between atoms at which merging is tried, boldest first
_NEIGHBOURS = 6  # of each neuron, towards which a valley is looked for
_SHORT_CHORD = 1e-2  # how far from the sphere's cone the mean of two samples of a neuron may lie
_SHALLOW_VALLEY = 10 * FIT  # the dual is no more accurate


def _inputs(problem: Problem, neurons: Neurons) -> Array:
    return neurons.rows[-1] @ neurons.inputs(problem.sigma, problem.design).T


def _leading(matrix: Array) -> Array:
    """The sign of the first nonzero entry of each column."""
    return np.sign(matrix[(matrix != 0).argmax(axis=0), np.arange(matrix.shape[1])])


def unmirrored(problem: Problem, neurons: Neurons, outgoing: Array) -> Proposal:
    """One form for each neuron that equals its mirror image up to sign."""
    if not last_row_set(neurons, problem.parameters).is_symmetric:
        return neurons, outgoing
    if problem.sigma.parity == 1:
        flips = np.where(_leading(input_signs(_inputs(problem, neurons)).T) < 0, -1.0, 1.0)
    else:
        is_odd = problem.sigma.shapes(neurons.scales[-1])[1] | (problem.sigma.parity == -1)
        flips = np.where(is_odd & (_leading(outgoing) < 0), -1.0, 1.0)
        outgoing = outgoing * flips
    return neurons.below().topped(neurons.rows[-1] * flips[:, None], neurons.scales[-1]), outgoing


def oriented(neurons: Neurons, weights: Array) -> Proposal:
    """Every row turned into one half-space; the weights of the unturned, and of the turned."""
    rows = neurons.rows[-1]
    is_turned = rows @ np.random.default_rng(0).normal(size=rows.shape[1]) < 0
    turned = neurons.below().topped(np.where(is_turned[:, None], -rows, rows), neurons.scales[-1])
    return turned, np.stack([weights * ~is_turned, weights * is_turned])


def with_mirror_images(neurons: Neurons) -> Neurons:
    """The last layer, and then the same with every row turned round."""
    rows = neurons.rows[-1]
    return neurons.below().topped(np.vstack([rows, -rows]), np.tile(neurons.scales[-1], 2))


def merged(problem: Problem, neurons: Neurons, outgoing: Array, groups: Indices) -> Proposal:
    """Each group as one neuron at its weighted mean, moved out to the boundary.

    Where a group's inputs u_k never differ in sign, Σ v_k·σ(u_k) = σ(Σ v_k·u_k) for a kinked σ and
    v ≥ 0, so its values stay the same. Finite scales are averaged in their logarithm.
    """
    members = groups == np.unique(groups)[:, None]
    shares = members * (np.abs(outgoing).sum(axis=0) + TINY)
    shares /= shares.sum(axis=1, keepdims=True)
    rows = shares @ neurons.rows[-1]
    scales = neurons.scales[-1]
    is_finite = problem.sigma.can_move(scales)
    first = members.argmax(axis=1)
    averaged = is_finite[first] & (members.sum(axis=1) > 1)
    means = np.exp(shares @ np.log(np.where(is_finite, scales, 1.0)))
    scales = np.where(averaged, means, scales[first])
    rows, gauge = last_row_set(neurons, problem.parameters).to_boundary(rows)
    scales = problem.sigma.effective(scales * gauge)
    return neurons.below().topped(rows, scales), outgoing @ members.T * gauge**problem.sigma.power


def cliques(compatible: Mask, order: Indices) -> Indices:
    """Greedily, groups in which every two members are compatible."""
    from varspace.kernels import selection

    return selection.cliques(np.ascontiguousarray(compatible), order.astype(np.int64))


def _same_kind(neurons: Neurons) -> Mask:
    scales = neurons.scales[-1]
    kinds = (scales > 0).astype(int) + (scales == np.inf)
    return kinds[:, None] == kinds


def _have_a_mean(
    problem: Problem, neurons: Neurons, first: Indices, second: Indices, tolerance: float
) -> Mask:
    """Whether the mean of each pair is a multiple of a row of W×B, as it is in a convex set."""
    parameters = problem.parameters
    rows = neurons.rows[-1]
    if neurons.depth > 2 or not parameters.is_hollow:
        return np.ones(len(first), bool)
    means = (rows[first] + rows[second]) / 2
    moved, divisors = parameters.to_boundary(means)
    return np.abs((moved * divisors[:, None] - means) / parameters.extent).max(axis=1) <= tolerance


def compatibility(
    problem: Problem,
    neurons: Neurons,
    outgoing: Array,
    tolerances: Iterable[float],
    least_cosine: float = 1 - ROUNDING,
    is_seen: Mask | bool = True,
) -> Iterator[tuple[Mask, Array]]:
    """Which pairs of kinked neurons have proportional outgoing weights, and inputs that never have
    opposite signs where they are seen; and the sum of each neuron's signs.

    This is for each tolerance of what is on a kink, from the largest down. A pair that fails one
    fails the rest, so only neurons that still have a partner are looked at again.
    """
    kinked, linear = problem.sigma.shapes(neurons.scales[-1])
    directions = outgoing / (np.linalg.norm(outgoing, axis=0) + TINY)
    compatible = (directions.T @ directions > least_cosine) & _same_kind(neurons) & kinked
    inputs = _inputs(problem, neurons)
    sizes = np.maximum(inputs.max(axis=1), -inputs.min(axis=1))[:, None]
    inputs *= is_seen
    left = np.arange(len(neurons))
    balance = np.zeros(len(neurons), int)
    for tolerance in tolerances:
        is_above = inputs > tolerance * sizes
        is_below = inputs < -tolerance * sizes
        balance[left] = np.count_nonzero(is_above, axis=1) - np.count_nonzero(is_below, axis=1)
        opposed = is_above.astype(np.float32) @ is_below.T.astype(np.float32) > 0
        compatible[np.ix_(left, left)] &= ~(opposed | opposed.T) | linear[left]
        first, second = np.nonzero(compatible)
        compatible[first, second] = _have_a_mean(problem, neurons, first, second, tolerance)
        yield compatible.copy(), balance.copy()
        has_partner = compatible[left].sum(axis=1) > 1
        left = left[has_partner]
        inputs = inputs[has_partner]
        sizes = sizes[has_partner]


def exact_groups(
    problem: Problem,
    neurons: Neurons,
    outgoing: Array,
    tolerances: Iterable[float] = (ON_KINK,),
    least_cosine: float = 1 - ROUNDING,
    is_seen: Mask | bool = True,
) -> Iterator[Indices]:
    """Groups in which every pair has that `compatibility`, so that they merge exactly."""
    found = compatibility(problem, neurons, outgoing, tolerances, least_cosine, is_seen)
    for compatible, balance in found:
        # In order of the active set's size, so that neighbours along a line pair up from one end.
        yield cliques(compatible, np.argsort(balance, kind="stable"))


def close_groups(problem: Problem, neurons: Neurons, sides: Array | None) -> Iterator[Indices]:
    """Neurons with nearly the same values and, if given, the same sides; coarse to fine.

    With several outputs, a side is a unit vector among them, and need only be nearly the same.
    """
    atoms = neurons.values(problem.sigma, problem.design)
    atoms = atoms / (np.linalg.norm(atoms, axis=0) + TINY)
    distance = np.sqrt(np.maximum(2 - 2 * atoms.T @ atoms, 0.0))
    if sides is not None:
        cosines = by_output(sides).T @ by_output(sides)
        distance = np.sqrt(distance**2 + np.maximum(2 - 2 * cosines, 0.0))
    allowed = _same_kind(neurons)
    for limit in _CLOSE:
        yield cliques(allowed & (distance < limit), np.arange(len(neurons)))


def _nearest_pairs(inputs: Array, is_allowed: Mask) -> tuple[Indices, Indices]:
    """Each neuron with those few of its allowed partners whose inputs are closest to its own."""
    squares = (inputs * inputs).sum(axis=1)
    distance = squares[:, None] + squares - 2 * inputs @ inputs.T
    distance[~is_allowed] = np.inf
    np.fill_diagonal(distance, np.inf)
    first = np.arange(len(inputs)).repeat(min(_NEIGHBOURS, len(inputs)))
    second = np.argsort(distance, axis=1)[:, :_NEIGHBOURS].ravel()
    is_pair = distance[first, second] < np.inf
    return first[is_pair], second[is_pair]


def hill_groups(problem: Problem, neurons: Neurons, weights: Array, dual: Array) -> Indices:
    """Finite-scale neurons with no valley of |p·a| between them: samples of one true neuron."""
    sigma = problem.sigma
    scales = neurons.scales[-1]
    sides = np.sign(weights)
    inputs = _inputs(problem, neurons)
    curved = ~problem.sigma.shapes(scales)[0]
    heights = sides * (normalized(sigma, inputs, scales[:, None]) @ dual)
    first, second = _nearest_pairs(inputs, (sides[:, None] == sides) & curved & curved[:, None])
    middle = normalized(
        sigma,
        (inputs[first] + inputs[second]) / 2,
        np.sqrt(scales[first] * scales[second])[:, None],
    )
    lower_end = np.minimum(heights[first], heights[second])
    joined = sides[first] * (middle @ dual) >= lower_end - _SHALLOW_VALLEY
    joined &= _have_a_mean(problem, neurons, first, second, _SHORT_CHORD)
    groups = np.arange(len(neurons))
    for one, other in zip(first[joined], second[joined], strict=True):
        groups[groups == groups[other]] = groups[one]
    return groups


def at_limits(problem: Problem, neurons: Neurons, tolerances: Iterable[float]) -> Iterator[Neurons]:
    """For each tolerance, the layer with σ_0 or σ_∞ wherever its values are that close to them."""
    nearest, distance = _limit_distances(problem, neurons)
    last_count = 0
    for tolerance in tolerances:
        is_near = distance < tolerance
        if is_near.sum() not in (0, last_count):
            scales = np.where(is_near, nearest, neurons.scales[-1])
            yield neurons.below().topped(neurons.rows[-1], scales)
        last_count = is_near.sum()


def _limit_distances(problem: Problem, neurons: Neurons) -> tuple[Array, Array]:
    """Each finite-scale neuron's nearer limit, and the relative distance to it on the data."""
    sigma = problem.sigma
    scales = neurons.scales[-1]
    inputs = _inputs(problem, neurons)
    nearest = scales.copy()
    distance = np.full(len(scales), np.inf)
    atoms = normalized(sigma, inputs, scales[:, None])
    for limit, _ in sigma.kinks:
        apart = np.abs(normalized(sigma, inputs, np.array(limit)) - atoms).max(axis=1)
        apart /= np.abs(atoms).max(axis=1) + TINY
        closer = (apart < distance) & sigma.can_move(scales)
        nearest[closer] = limit
        distance[closer] = apart[closer]
    return nearest, distance
