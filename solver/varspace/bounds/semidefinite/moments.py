"""The relaxation as conic constraints on the second moments E[vvᵀ] of a mixture of atoms.

A symmetric matrix is packed as SCS packs it: its upper triangle by rows, with the entries off the
diagonal times √2, so that inner products are kept.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.bounds.semidefinite.certify import Local, Multipliers
from varspace.bounds.semidefinite.layers import Layer, Matrix, Relaxation
from varspace.common.checks import Array, Indices

Block = tuple[int, int]  # a layer, and one of its `Relaxation.signs`
Duals = dict[tuple[str, int | Block], Array]
KINDS = ("z", "l", "q", "s")
"""SCS's cones, in its order: zero, non-negative, second-order and semidefinite."""

MOST_TILTED_INPUTS = 40
"""Past it only the r_i are multiplied by the ball: the s_i would tie up all d² moments of w."""


@dataclass(frozen=True)
class Rule:
    """`matrix`·x + `offset` lies in cones of one kind: one of each size, for "q" and "s"."""

    kind: str
    matrix: Matrix
    sizes: tuple[int, ...] = ()
    offset: Array | float = 0.0


class Moments:
    """Those of one sign of the output weight: a packed matrix for each block, side by side."""

    def __init__(self, relaxation: Relaxation) -> None:
        self._layers = layers = relaxation.layers
        blocks = [(index, sign) for index in range(len(layers)) for sign in relaxation.signs(index)]
        sizes = [layers[index].size * (layers[index].size + 1) // 2 for index, _ in blocks]
        *starts, self._end = np.cumsum([0, *sizes]).tolist()
        self._starts = dict(zip(blocks, starts, strict=True))
        self._relaxation = relaxation
        n, width = relaxation.rows.shape
        # The convex functions that are used: the others, and the first layer's, gain nothing.
        kinds = np.flatnonzero(relaxation.parts).tolist()
        self._bent = [(index, kind) for index in range(1, len(layers)) for kind in kinds]
        self.size = self._end + len(self._bent) * n * width
        self.mass = self._pooled(self._mean, 0, np.eye(1, layers[0].size))
        self.outputs = self._pooled(self._mean, len(layers) - 1, layers[-1].outputs)
        self.rules: dict[tuple[str, int | Block], Rule] = {
            (name, block): rule for block in blocks for name, rule in self._local(block)
        }
        for index in range(1, len(layers)):
            self.rules |= {(name, index): rule for name, rule in self._links(index)}
        for number, (index, kind) in enumerate(self._bent):
            room = self._above_tangents(number, index, kind)
            is_own = np.eye(n, dtype=bool).ravel()
            self.rules[f"above {kind}", index] = Rule("l", room[~is_own])
            self.rules[f"touching {kind}", index] = Rule("z", room[is_own])
            self.rules[f"subgradients {kind}", index] = self._in_balls(number, index)

    def _in_balls(self, number: int, index: int) -> Rule:
        """Each g_i lies in the balls, enlarged by the layer's growth and by the mass."""
        relaxation = self._relaxation
        n, width = self._relaxation.rows.shape
        stacked = sparse.vstack([self._subgradients(number), relaxation.growth**index * self.mass])
        cones = [
            [n * width, *(row * width + np.flatnonzero(ball))]
            for row in range(n)
            for ball in relaxation.balls
        ]
        return Rule("q", sparse.csr_array(stacked)[np.concatenate(cones)], tuple(map(len, cones)))

    def _subgradients(self, number: int) -> Matrix:
        count = self._relaxation.rows.size
        return sparse.eye_array(count, self.size, k=self._end + number * count)

    def _above_tangents(self, number: int, index: int, kind: int) -> Matrix:
        """E[m_j] − g_i·row_j for each i and then each j, where the g_i are further variables."""
        rows = self._relaxation.rows
        carry = self._relaxation.carry
        means = self._pooled(self._mean, index, self._layers[index].convex[kind])
        for lower in range(index):
            means += carry ** (index - 1 - lower) * self._pooled(
                self._mean, lower, self._layers[lower].majorant
            )
        own = self._subgradients(number)
        tangents = sparse.kron(sparse.eye_array(len(rows)), sparse.csr_array(rows)) @ own
        return sparse.csr_array(means[np.tile(np.arange(len(rows)), len(rows))] - tangents)

    def _products(self, block: Block, forms: Matrix, first: Indices, second: Indices) -> Matrix:
        """E[f·g], with f the form numbered in `first` and g that in the same place of `second`."""
        rows = sparse.csr_array(forms)
        n = forms.shape[1]
        left = rows[first].tocoo()
        right = rows[second]
        spread = right[left.row].tocoo()  # for each entry of an f, all the entries of its g
        values = left.data[spread.row] * spread.data
        places = left.row[spread.row], left.col[spread.row] * n + spread.col
        own = (sparse.csr_array((values, places), (len(first), n * n)) @ _unpacking(n)).tocoo()
        places = own.row, own.col + self._starts[block]
        return sparse.csr_array((own.data, places), (len(first), self.size))

    def _all_products(self, block: Block, first: Array, second: Array) -> Matrix:
        """For each form of `first` in turn, its product with each of `second`."""
        left, right = np.indices((len(first), len(second))).reshape(2, -1)
        return self._products(block, np.vstack([first, second]), left, len(first) + right)

    def _mean(self, block: Block, forms: Array) -> Matrix:
        return self._all_products(block, np.eye(1, forms.shape[1]), forms)

    def _square(self, block: Block, forms: Array) -> Matrix:
        """The packed matrix of the second moments of these forms."""
        row, column = np.triu_indices(len(forms))
        weights = sparse.diags_array(np.where(row == column, 1.0, 2**0.5))
        return weights @ self._products(block, forms, row, column)

    def _pooled(
        self, moments: Callable[[Block, Array], Matrix], index: int, forms: Array
    ) -> Matrix:
        """Over all the neurons of a layer, whatever their signs."""
        return sum(moments((index, sign), forms) for sign in self._relaxation.signs(index))

    def _links(self, index: int) -> Iterator[tuple[str, Rule]]:
        layer = self._layers[index]
        outputs = self._layers[index - 1].outputs
        yield "mass", Rule("z", self._pooled(self._mean, index, np.eye(1, layer.size)) - self.mass)
        mixed = self._mean((index - 1, 1), outputs) - self._mean((index - 1, -1), outputs)
        yield "mean", Rule("z", mixed - self._pooled(self._mean, index, layer.inputs))
        below = self._pooled(self._square, index - 1, outputs)
        room = below - self._pooled(self._square, index, layer.inputs)
        yield "jensen", Rule("s", room, (len(outputs),))

    def _local(self, block: Block) -> Iterator[tuple[str, Rule]]:
        layer = self._layers[block[0]]
        signed = layer.signed
        k = layer.kinks
        identity = np.eye(layer.size)
        yield "moments", Rule("s", self._square(block, identity), (layer.size,))
        yield "kinks", Rule("z", self._products(block, signed, np.arange(k), k + np.arange(k)))
        yield "products", Rule("l", self._products(block, signed, *_pairs(layer)))
        if block[0]:
            forms = np.arange(layer.steepness.shape[0])
            both = sparse.vstack([sparse.csr_array(signed), layer.steepness])
            steep = self._products(block, both, forms // k, len(signed) + forms)
            yield "steepness", Rule("l", steep)
            return
        squares = self._products(block, identity, np.arange(layer.size), np.arange(layer.size))
        limits = np.eye(1, layer.size) - layer.balls
        yield "balls", Rule("l", sparse.csr_array(limits) @ squares)
        if len(cone := _round_coordinates(layer)):
            forms = signed[: k if len(cone) > 1 + MOST_TILTED_INPUTS else None]
            tilted = self._all_products(block, forms, identity[cone])
            yield "tilts", Rule("q", tilted, (len(cone),) * len(forms))

    def multipliers(self, duals: Duals) -> list[Multipliers]:
        """From the solver's dual of each rule."""
        found = []
        for index, layer in enumerate(self._layers):
            n = len(layer.inputs)
            signs = self._relaxation.signs(index)
            jensen = np.zeros((n, 0))
            convex = np.zeros((len(layer.convex), n, n))
            for kind in (kind for own, kind in self._bent if own == index):
                convex[kind][~np.eye(n, dtype=bool)] = duals[f"above {kind}", index]
                np.fill_diagonal(convex[kind], duals[f"touching {kind}", index])
            if index:
                square = (_unpacking(n) @ duals["jensen", index]).reshape(n, n)
                values, vectors = np.linalg.eigh(square)
                jensen = vectors[:, values > 0] * np.sqrt(values[values > 0])
            by_sign = [_local_multipliers(layer, (index, sign), duals) for sign in signs]
            mean = duals.get(("mean", index), np.zeros(n))
            found.append(Multipliers(by_sign, mean, jensen, convex))
        return found


def _local_multipliers(layer: Layer, block: Block, duals: Duals) -> Local:
    count = len(layer.signed)
    r = np.arange(layer.kinks)
    none = np.zeros(0)
    products = np.zeros((count, count))
    tilts = np.zeros(layer.signed.shape)
    products[_pairs(layer)] = duals["products", block]
    products[r, r + layer.kinks] = duals["kinks", block]
    if ("tilts", block) in duals:
        cone = _round_coordinates(layer)
        tilted = duals["tilts", block].reshape(-1, len(cone))
        tilts[: len(tilted), cone] = tilted
    steepness = duals.get(("steepness", block), none).reshape(-1, len(layer.inputs))
    return Local(products, tilts, steepness, duals.get(("balls", block), none))


def _pairs(layer: Layer) -> tuple[Indices, Indices]:
    """The pairs of signed forms whose product is asked not to be negative."""
    first, second = np.triu_indices(len(layer.signed), 1)
    k = layer.kinks
    is_kept = (first >= k) | (second != first + k)
    if len(layer.balls):  # each s_i·s_j would take d² entries, and gains next to nothing
        is_kept &= (first < k) | (second >= 2 * k)
    return first[is_kept], second[is_kept]


def _round_coordinates(layer: Layer) -> Indices:
    """The constant and the largest ball, unless that is an interval, whose ends are flat sides."""
    ball = np.flatnonzero(layer.balls[layer.balls.sum(axis=1).argmax()])
    return np.append(0, ball) if len(ball) > 1 else ball[:0]


def _unpacking(n: int) -> Matrix:
    """Takes a packed matrix to all its n² entries."""
    row, column = np.triu_indices(n)
    weights = np.where(row == column, 0.5, 0.5**0.5)
    packed = np.arange(len(row))
    places = np.append(row * n + column, column * n + row), np.tile(packed, 2)
    return sparse.csr_array((np.tile(weights, 2), places), shape=(n * n, len(row)))
