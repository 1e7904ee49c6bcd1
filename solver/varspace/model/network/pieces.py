"""A deep kinked network with one input, evaluated piece by piece.

Each neuron is a line on each of a few intervals. A sparse network has about as many such pieces as
neurons, so this needs no matrix of points by neurons. Steep pieces cancel, so sums are compensated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.common.compensated import Compensated, exactly, product
from varspace.model.activations.formulas import Slopes

_PIECES_PER_NEURON = 32  # on average; beyond it, pieces multiply from layer to layer


@dataclass(frozen=True)
class _Pieces:
    """Sorted by neuron. A neuron is the sum of its pieces, each of which holds on [start, end)."""

    neuron: Indices
    start: Array
    end: Array
    slope: Compensated
    offset: Compensated

    def take(self, chosen: Indices, factors: Array, neuron: Indices) -> "_Pieces":
        lines = self.slope[chosen] * factors, self.offset[chosen] * factors
        return _Pieces(neuron, self.start[chosen], self.end[chosen], *lines)


def are_few(layers: Sequence[sparse.csr_array]) -> bool:
    """Whether a network with these later layers has few pieces for its size."""
    counts = [np.ones(layers[0].shape[1])]
    widths = [layers[0].shape[1]]
    for layer in layers:
        counts.append((layer != 0) @ counts[-1])
        widths.append(layer.shape[0])
    total = sum(count.sum() for count in counts)
    return bool(total <= _PIECES_PER_NEURON * sum(widths))


def evaluate(
    slopes: Slopes,
    theta: Array,
    layers: Sequence[sparse.csr_array],
    output: Array,
    line: Array,
    x: Array,
) -> Array:
    """The network's values, plus line[0]·x + line[1]."""
    everywhere = np.full(len(theta), np.inf)
    pieces = _Pieces(np.arange(len(theta)), -everywhere, everywhere, *map(exactly, theta.T))
    for layer in (*layers, sparse.csr_array(output[None, :])):
        pieces = _mixed(_activated(pieces, slopes), layer)
    free = product(x, line[0]) + exactly(line[1:])
    if not len(pieces.start):
        return free.rounded()
    place = np.searchsorted(pieces.start, x, side="right") - 1
    is_inside = (place >= 0) & (x < pieces.end[place])
    values = pieces.slope[place] * x + pieces.offset[place] + free
    return np.where(is_inside, values.rounded(), free.rounded())


def _activated(pieces: _Pieces, slopes: Slopes) -> _Pieces:
    """Each piece is cut where it crosses 0. A neuron's pieces must not overlap."""
    slope = pieces.slope.rounded()
    offset = pieces.offset.rounded()
    with np.errstate(all="ignore"):
        root = np.where(slope == 0, -np.inf, -offset / slope)
        is_short = (pieces.slope * root + pieces.offset).rounded() * np.sign(slope) < 0
    root = np.where(is_short, np.nextafter(root, np.inf), root).clip(pieces.start, pieces.end)
    ends_above = np.where(slope == 0, offset, slope) > 0
    factors = np.where(np.column_stack([~ends_above, ends_above]), slopes[1], slopes[0]).ravel()
    start = np.column_stack([pieces.start, root])
    end = np.column_stack([root, pieces.end])
    kept = np.flatnonzero((start < end).ravel() & (factors != 0))
    parts = pieces.take(kept // 2, factors[kept], pieces.neuron[kept // 2])
    return _Pieces(parts.neuron, start.ravel()[kept], end.ravel()[kept], parts.slope, parts.offset)


def _mixed(pieces: _Pieces, layer: sparse.csr_array) -> _Pieces:
    """The inputs of the next layer, in pieces that do not overlap."""
    first = np.searchsorted(pieces.neuron, np.arange(layer.shape[1] + 1))
    links = layer.tocoo()
    counts = np.diff(first)[links.col]
    shifts = first[links.col] - np.cumsum(counts) + counts
    chosen = np.arange(counts.sum()) + shifts.repeat(counts)  # each link takes its source's pieces
    terms = pieces.take(chosen, links.data.repeat(counts), links.row.repeat(counts))
    # A term joins a running sum at its start and leaves it at its end.
    places = np.append(terms.start, terms.end)
    neuron = np.tile(terms.neuron, 2)
    order = np.lexsort((places, neuron))
    places = places[order]
    neuron = neuron[order]
    signs = np.where(order < len(chosen), 1.0, -1.0)
    source = order % max(len(chosen), 1)
    kept = np.flatnonzero((np.cumsum(signs)[:-1] > 0) & (places[:-1] < places[1:]))
    lines = (
        (part[source] * signs).running_sums()[kept + 1] for part in (terms.slope, terms.offset)
    )
    return _Pieces(neuron[kept], places[kept], places[kept + 1], *lines)
