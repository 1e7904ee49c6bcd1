"""The search for a narrow point among equally good deep networks, under a kinked σ.

Hold every input above an inner layer on its side of the kink. The fitted values and the norm are
then linear in the weights out of that layer. So one linear programme can move weight from a neuron
to its near copies and mirror images, in all receivers at once.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE, TINY
from varspace.descent.soft import SoftNetwork
from varspace.master.form import SolverFailure
from varspace.pruning.layer import input_signs

# Neurons may stand in for each other if the angle between their inputs is small. More rows bring
# more neurons and dearer steps, so it shrinks as 1/N².
_NEAR = 256.0  # times N²
_WIDEST_ANGLE = 0.2
_WHOLE = 30.0  # the sum of the shares, in which the simplex method's tolerance leaves a fit
_REWEIGHTINGS = 4
_SMALL_SHARE = 0.05  # of the mean neuron's: keeps the cost of an unused one finite
_MOST_ENTRIES = 2e6  # rows of the data × weights


@dataclass(frozen=True)
class _Edges:
    """The weights that may be used. Each keeps its sign, and is measured as a share of the norm."""

    receivers: Indices
    sources: Indices
    units: Array  # the weight for a share of 1
    shares: Array  # at the start
    is_constant: Mask  # whether the source is


def rewired(network: SoftNetwork, layer: int, room: float, clock: Clock) -> SoftNetwork:
    """With the same fitted values, a norm that is at most the share `room` higher, and as few
    neurons in this layer and the next as the programme finds."""
    offered = _with_mirror_images(network, layer)
    fewer = _sparser(offered, layer, room, clock) or network
    if layer or fewer.size < network.size:
        return fewer
    # Only now, since a constant may also take the place of a neuron that could simply go.
    offered_more = _with_a_constant(offered)
    return (offered_more and _sparser(offered_more, layer, room, clock)) or fewer


def _sparser(network: SoftNetwork, layer: int, room: float, clock: Clock) -> SoftNetwork | None:
    edges = _edges(network, layer)
    if len(network.fitted) * len(edges.shares) > _MOST_ENTRIES:
        return None
    try:
        shares, change = _sparse_shares(_Programme(network, layer, edges, room, clock), edges)
    except SolverFailure:
        return None
    rows = list(network.rows)
    rows[layer + 1] = np.zeros_like(rows[layer + 1])
    np.add.at(rows[layer + 1], (edges.receivers, edges.sources), edges.units * shares)
    free = network.free + change
    sparser = SoftNetwork(network.problem, rows, network.scales, network.smoothings, free)
    return sparser.trimmed(NOISE)


def _with_mirror_images(network: SoftNetwork, layer: int) -> SoftNetwork:
    """They follow the layer's own neurons, and feed nothing yet."""
    problem = network.problem
    if problem.sigma.parity or not (layer or problem.parameters.is_symmetric):
        return network
    rows = list(network.rows)
    rows[layer] = np.vstack([rows[layer], -rows[layer]])
    rows[layer + 1] = np.hstack([rows[layer + 1], np.zeros_like(rows[layer + 1])])
    scales = list(network.scales)
    scales[layer] = np.tile(scales[layer], 2)
    smoothings = [np.zeros(len(each)) for each in scales]
    return SoftNetwork(problem, rows, scales, smoothings, network.free)


def _with_a_constant(network: SoftNetwork) -> SoftNetwork | None:
    """A first-layer neuron, which feeds nothing yet. Several that bend only where their receivers
    are off often stand in for it."""
    parameters = network.problem.parameters
    if parameters.is_hollow or not parameters.high > 0:
        return None
    first, second, *later = network.rows
    constant = np.append(np.zeros(parameters.d), parameters.high)
    rows = [np.vstack([first, constant]), np.pad(second, ((0, 0), (0, 1))), *later]
    scales = [np.append(network.scales[0], 1.0), *network.scales[1:]]
    smoothings = [np.zeros(len(each)) for each in scales]
    return SoftNetwork(network.problem, rows, scales, smoothings, network.free)


def _edges(network: SoftNetwork, layer: int) -> _Edges:
    """A receiver may take any neuron that bends about where one of its own does, with that sign.
    It may also take a constant."""
    inputs = network.inputs[layer]
    is_constant = (inputs[0] > 0) & (np.ptp(inputs, axis=0) == 0)
    inputs = inputs / (np.linalg.norm(inputs, axis=0) + TINY)
    is_near = np.abs(inputs.T @ inputs) > np.cos(min(_NEAR / len(inputs) ** 2, _WIDEST_ANGLE))
    is_near[:, is_constant] = True
    np.fill_diagonal(is_near, True)
    outgoing = network.rows[layer + 1]
    is_allowed = np.stack([outgoing > 0, outgoing < 0]).astype(float) @ is_near > 0
    is_negative, receivers, sources = np.nonzero(is_allowed)
    units = (1 - 2 * is_negative) * network.norm / _WHOLE / network.prices[layer + 1][receivers]
    shares = np.maximum(outgoing[receivers, sources] / units, 0.0)
    return _Edges(receivers, sources, units, shares, is_constant[sources])


def _linear_maps(
    network: SoftNetwork, layer: int, edges: _Edges
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """From the shares to the inputs above, with signs that make them positive, and to the fitted
    values. A layer's inputs are listed neuron by neuron, and each neuron's in a unit of its own."""
    n = len(network.fitted)
    count = len(edges.shares)
    entries = network.values[layer + 1][:, edges.sources] * edges.units
    points, columns = np.nonzero(entries)
    places = edges.receivers[columns] * n + points, columns
    shape = n * len(network.rows[layer + 1]), count
    inputs = sparse.csr_array((entries[points, columns], places), shape)

    _, (left, right) = network.problem.sigma.kinks[0]
    signed = []
    for above in range(layer + 1, len(network.scales)):
        is_right = input_signs(network.inputs[above].T, FINEST) > 0
        sides = np.where(is_right, 1.0, -1.0) * network.prices[above][:, None]
        signed.append(sparse.diags_array(sides.ravel()) @ inputs)
        slopes = sparse.diags_array(np.where(is_right, right, left).ravel())
        mixing = sparse.kron(sparse.csr_array(network.rows[above + 1]), sparse.eye_array(n), "csr")
        inputs = mixing @ slopes @ inputs
    return sparse.vstack(signed, format="csr"), inputs


class _Programme:
    """Its unknowns are the shares and a change of the free part. Few inputs would ever cross their
    kinks, so each is held only once it has."""

    def __init__(
        self, network: SoftNetwork, layer: int, edges: _Edges, room: float, clock: Clock
    ) -> None:
        from varspace.master.backends.with_highs import LinearProgramme

        signed, fitted = _linear_maps(network, layer, edges)
        size = np.abs(fitted.data).max(initial=0.0) or 1.0
        basis = network.problem.free_basis
        self._size = size
        self._ceiling_row = len(network.fitted)
        self._count = len(edges.shares)
        self._free = np.zeros(basis.shape[1])
        self._signed = signed / size
        self._floors = np.minimum(self._signed @ edges.shares, 0.0)
        self._is_held = np.zeros(len(self._floors), bool)
        self._at_once = np.count_nonzero(edges.shares)

        matrix = sparse.block_array([[fitted / size, basis], [np.ones((1, self._count)), None]])
        values = fitted @ edges.shares / size
        rows = np.append(values, 0.0), np.append(values, _WHOLE * (1 + room))
        floor = np.append(np.zeros(self._count), self._free - np.inf)
        self._highs = LinearProgramme(matrix, rows, (floor, np.full(len(floor), np.inf)), clock)
        self._highs.favour_short_runs()
        self._hold(np.argsort(self._signed @ edges.shares)[: self._at_once])

    def cheapest(self, costs: Array) -> tuple[Array, Array]:
        while True:
            solution = self._highs.minimise(np.append(costs / costs.max(), self._free))[0]
            shares, change = np.split(solution, [self._count])
            room = self._signed @ shares - self._floors
            crossed = np.flatnonzero((room < -FINEST) & ~self._is_held)
            if not crossed.size:
                return shares, self._size * change
            self._hold(crossed[np.argsort(room[crossed])[: self._at_once]])

    def of_least_norm(self, is_left: Mask) -> tuple[Array, Array]:
        """On these edges alone. The ceiling on the norm goes: it is parallel to this cost, so
        every step that the simplex method took along it would tie."""
        costs = np.ones(self._count)
        self._highs.hold_at_zero(np.flatnonzero(~is_left))
        self._highs.release(self._ceiling_row)
        self.cheapest(costs)
        self._highs.refactorise()  # pivots between near copies leave errors that no fit allows
        return self.cheapest(costs)

    def _hold(self, inputs: Indices) -> None:
        self._is_held[inputs] = True
        limits = self._floors[inputs], np.full(len(inputs), np.inf)
        self._highs.add_rows(self._signed[inputs], limits)


def _sparse_shares(programme: _Programme, edges: _Edges) -> tuple[Array, Array]:
    """Also the change of the free part.

    The count of neurons gives way to Σ log(a neuron's share + ε). That is concave, so minimising
    its tangent lowers it. The last programme takes back what it can of the room, on the neurons
    that are left.
    """
    shares = edges.shares
    for count in range(_REWEIGHTINGS):
        of_sources = _tangent(shares, edges.sources)
        if not count:  # a new constant has no share yet, and would be too dear to try
            of_sources[edges.is_constant] = of_sources.min()
        costs = of_sources + _tangent(shares, edges.receivers)
        shares = programme.cheapest(costs)[0]
    is_left = _is_used(shares, edges.sources) & _is_used(shares, edges.receivers)
    return programme.of_least_norm(is_left)


def _tangent(shares: Array, neurons: Indices) -> Array:
    totals = np.bincount(neurons, shares)
    return 1 / (totals[neurons] + _SMALL_SHARE * totals.mean())


def _is_used(shares: Array, neurons: Indices) -> Mask:
    return np.bincount(neurons, shares)[neurons] > NOISE
