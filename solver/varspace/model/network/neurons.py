"""Hidden layers without output weights: the working form of a dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from varspace.common.checks import Array, Indices, Mask
from varspace.common.compensated import exactly, product
from varspace.model.activations.activation import normalized
from varspace.model.activations.formulas import Formulas

# From this size and up to this fill, sparse products win.
_LARGE_PRODUCT = 2e7  # multiplications
_MANY_POINTS = 100
_SPARSE_SHARE = 0.04
_FAR = 1e3  # times its span: from there on, an input costs digits
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which mixes bits well


@dataclass(frozen=True, eq=False)
class Neurons:
    """Layers of neurons, of which the last layer's are the atoms.

    Layer 0 has the rows θ = (w, b) and acts on the design matrix [X, 1].
    """

    rows: tuple[Array, ...]
    scales: tuple[Array, ...]

    @staticmethod
    def shallow(theta: Array, scales: Array | float = 1.0) -> "Neurons":
        return Neurons((theta,), (np.full(len(theta), scales, float),))

    @staticmethod
    def none(d: int, depth: int) -> "Neurons":
        rows = (np.zeros((0, d + 1)), *[np.zeros((0, 0))] * (depth - 2))
        return Neurons(rows, (np.zeros(0),) * (depth - 1))

    def __len__(self) -> int:
        return len(self.scales[-1])

    @property
    def depth(self) -> int:
        return len(self.rows) + 1

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(map(len, self.scales))

    def below(self) -> "Neurons":
        """All layers but the last."""
        return Neurons(self.rows[:-1], self.scales[:-1])

    def topped(self, rows: Array, scales: Array | float = 1.0) -> "Neurons":
        """One more layer on top."""
        return Neurons((*self.rows, rows), (*self.scales, np.full(len(rows), scales, float)))

    def inputs(self, sigma: Formulas, design: Array) -> Array:
        """What the last layer sees: the design matrix, or the values of the layer below."""
        return self.below().values(sigma, design)

    def values(self, sigma: Formulas, design: Array) -> Array:
        """The atoms on the data, one per column."""
        values = design
        for layer, (rows, scales) in enumerate(zip(self.rows, self.scales, strict=True)):
            inputs = mixed(values, rows) if layer else first_inputs(design, rows)
            values = normalized(sigma, inputs, scales)
        return values

    def take(self, chosen: Indices | Mask) -> "Neurons":
        """The chosen atoms, and only the neurons that feed them."""
        rows = list(self.rows)
        scales = list(self.scales)
        for layer in reversed(range(len(rows))):
            rows[layer] = rows[layer][chosen]
            scales[layer] = scales[layer][chosen]
            if layer:
                chosen = np.flatnonzero(rows[layer].any(axis=0))
                rows[layer] = rows[layer][:, chosen]
        return Neurons(tuple(rows), tuple(scales))


def first_inputs(design: Array, theta: Array) -> Array:
    """w·x + b for each row of the design and each neuron.

    Far from 0, the two terms of a neuron that bends among the data nearly cancel. So they are added
    once, at a point c of the data and in twice the precision, and w·(x − c) is added to that.
    """
    centre = _far_centre(design)
    if centre is None:
        return design @ theta.T
    at_centre = exactly(theta[:, -1] * centre[-1])
    for column in np.flatnonzero(centre[:-1]):
        at_centre += product(theta[:, column], centre[column])
    return (design - centre) @ theta.T + at_centre.rounded()


def _far_centre(design: Array) -> Array | None:
    """The first row, in the columns that are far from 0 for their span; None if no input is."""
    if not len(design):
        return None
    sizes = np.abs(design[0])
    if not (sizes > _FAR * np.abs(design[-1] - design[0]))[:-1].any():  # a quick look
        return None
    is_far = sizes > _FAR * np.ptp(design, axis=0)
    return design[0] * is_far if is_far[:-1].any() else None


def mixed(values: Array, rows: Array) -> Array:
    """values @ rows.T. The inner layers of a large dictionary are nearly empty."""
    if len(values) < _MANY_POINTS or len(values) * rows.size < _LARGE_PRODUCT:
        return values @ rows.T
    receivers, sources, weights = entries(rows)
    if len(weights) > _SPARSE_SHARE * rows.size:
        return values @ rows.T
    from scipy.sparse import csr_array

    starts = np.searchsorted(receivers, np.arange(len(rows) + 1))
    return (csr_array((weights, sources, starts), rows.shape) @ values.T).T


def join(parts: Sequence[Neurons]) -> tuple[Neurons, list[Indices]]:
    """The union, with equal neurons stored once in their first place; and where each atom went."""
    rows: list[Array] = []
    scales: list[Array] = []
    places: list[Indices] = []
    for layer in range(len(parts[0].rows)):
        blocks = [part.rows[layer] for part in parts]
        stacked_scales = np.concatenate([part.scales[layer] for part in parts])
        if layer:
            distinct, first, place = _distinct_mixes(blocks, stacked_scales, places, len(rows[-1]))
        else:
            stacked = np.column_stack([np.vstack(blocks), stacked_scales]) + 0.0  # −0 becomes 0
            first, place = _first_occurrences(_hashed(stacked, np.arange(stacked.shape[1])).sum(1))
            distinct = stacked[first, :-1]
        rows.append(distinct)
        scales.append(stacked_scales[first])
        places = [place[start:end] for start, end in pairwise(accumulate([0, *map(len, blocks)]))]
    return Neurons(tuple(rows), tuple(scales)), places


def _distinct_mixes(
    blocks: list[Array], scales: Array, places: list[Indices], width: int
) -> tuple[Array, Indices, Indices]:
    """Of later rows, which are nearly empty: the distinct ones over the joined layer below, their
    first occurrences, and each row's place among them."""
    parts = []
    start = 0
    for block, place in zip(blocks, places, strict=True):
        receivers, sources, weights = entries(block)
        parts.append((receivers + start, place[sources], weights))
        start += len(block)
    receivers, sources, weights = map(np.concatenate, zip(*parts, strict=True))
    keys = _hashed(scales + 0.0, np.full(start, -1))
    np.add.at(keys, receivers, _hashed(weights, sources))
    first, place = _first_occurrences(keys)
    rows = np.zeros((len(first), width))
    is_first = first[place][receivers] == receivers
    np.add.at(rows, (place[receivers[is_first]], sources[is_first]), weights[is_first])
    return rows, first, place


def entries(matrix: Array) -> tuple[Indices, Indices, Array]:
    """The row, the column and the value of each entry that is not 0."""
    row, column = np.divmod(np.flatnonzero(matrix != 0), max(matrix.shape[1], 1))
    return row, column, matrix[row, column]


def _hashed(values: Array, columns: Indices) -> NDArray[np.uint64]:
    """A neuron is known by the sum of these over its weights. Were two sums to clash, search would
    lose one atom, and nothing that is claimed would change."""
    keys = values.view(np.uint64) + columns.astype(np.uint64) * _MULTIPLIER
    for _ in range(2):
        keys = (keys ^ (keys >> np.uint64(32))) * _MULTIPLIER
    return keys ^ (keys >> np.uint64(32))


def _first_occurrences(keys: NDArray[np.uint64]) -> tuple[Indices, Indices]:
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[group]


def union(*parts: Neurons) -> Neurons:
    return join(parts)[0]


def concatenate(*parts: Neurons) -> Neurons:
    """All the atoms in order, repeats included."""
    if parts[0].depth == 2:  # there are no layers below to share
        rows = [part.rows[0] for part in parts]
        scales = [part.scales[0] for part in parts]
        return Neurons.shallow(np.concatenate(rows), np.concatenate(scales))
    joined, places = join(parts)
    return joined.take(np.concatenate(places))


def spread_columns(block: Array, places: Indices, width: int) -> Array:
    """Column j of `block` added into column places[j] of a matrix of that width."""
    spread = np.zeros((len(block), width))
    row, column, weights = entries(block)
    np.add.at(spread, (row, places[column]), weights)
    return spread


def distinct_rows(matrix: Array) -> tuple[Indices, Indices]:
    """The first occurrence of each distinct row, in order, and each row's place among them."""
    seen: dict[bytes, int] = {}
    matrix = np.ascontiguousarray(matrix + 0.0)  # + 0.0 turns −0 into 0
    keys = matrix.view(f"V{matrix.itemsize * matrix.shape[1]}").ravel().tolist()
    place = np.array([seen.setdefault(key, len(seen)) for key in keys], np.intp)
    return np.unique(place, return_index=True)[1], place
