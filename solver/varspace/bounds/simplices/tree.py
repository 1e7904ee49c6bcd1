"""The tree of simplices. The nodes with the highest bounds go first, so it has a bound at any time.

A node is a row: the bound of its parent, its depth, and its corners.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from varspace.bounds.base import Witness, first_rows
from varspace.bounds.simplices.cover import Examined, SimplexCover
from varspace.bounds.tree import Slice, Tree
from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock

_BOUND = 0
_DEPTH = 1
_CORNERS = slice(2, None)

_LEAF = -1  # in a witness, in place of an edge
_MOST_LEVELS = 1000  # far more than bring a simplex down to rounding
_ROOM = 1e-7  # of the level, above the highest atom: on a flat ridge, less would take long
_MOST_OPEN_BYTES = 1.2e8  # sorting them takes three times as much
_SAMPLE_SIZES = (32, 256)  # the least and the most nodes on each level of a forecast
_USUAL_LEVELS = 60
_MOST_SAMPLED_LEVELS = 150
_MOST_FOUND = 512  # atoms above the goal: about as many as the master takes in one round
_DECIMALS = 2  # of ξ: atoms that agree in so many climb to the same peak


class Forecast(NamedTuple):
    """About how much more work brings a tree's bound down to each of these falling levels."""

    levels: Array
    seconds: Array

    def level_after(self, seconds: float) -> float:
        """0 if the tree should be closed by then."""
        return float(np.append(self.levels, 0.0)[np.searchsorted(self.seconds, seconds)])


class SimplexTree(Tree):
    """Leaves are closed at `level`, which starts at the goal and rises above any atom that is met.

    The cover's bounds allow for rounding, so the tree has no margin.
    """

    def __init__(self, cover: SimplexCover, goal: float) -> None:
        super().__init__(cover.dual, goal, margin=0.0, safe=0.0)
        self.cover = cover
        self.level = max(goal, 0.0)
        roots = cover.roots()
        self._open = deque([_nodes(np.full(len(roots), np.inf), np.zeros(len(roots)), roots)])
        self._bytes = self._open[0].nbytes
        self._is_full = False  # whether the last batch was dealt from the end, to save memory
        self._due = 0  # so many of the first arrays in `_open` hold the highest nodes
        self._found = np.zeros((0, 1 + cover.width))  # rows of a height and a ξ

    @property
    def bound(self) -> float:
        of_open = [float(nodes[:, _BOUND].max(initial=0.0)) for nodes in self._open]
        return max([self.level, *of_open])

    @property
    def has_violators(self) -> bool:
        return len(self._found) > 0

    @property
    def violators(self) -> Array:
        """Rows θ of atoms above the goal."""
        return self.cover.weights(self._found[:, 1:])

    @property
    def is_closed(self) -> bool:
        return not self._open

    def _deal(self, threads: int) -> list[Array]:
        """One batch, since NumPy gains little from threads. It stays open until it is gathered.

        While the open nodes fill their memory, the newest come first, which soon closes them.
        """
        self._is_full = self._bytes > _MOST_OPEN_BYTES
        if self._is_full:
            return [self._open[-1]]
        if self._due <= 0 and self._open:
            self._sort()
        return [self._open[0]] if self._open else []

    def _sort(self) -> None:
        """Into batches, of which the higher half is due before the next sort."""
        nodes = np.vstack(self._open)
        order = np.argsort(-nodes[:, _BOUND], kind="stable")
        order = order[nodes[order, _BOUND] > self.level]
        self._open = deque(nodes[batch] for batch in self._batches(order))
        self._bytes = sum(batch.nbytes for batch in self._open)
        self._due = math.ceil(len(self._open) / 2)

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        size = self.cover.batch
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _descend(self, thread: int, nodes: Array, work: float) -> Slice:
        children = self._children(nodes)
        return Slice(children, unsafe=nodes[:0], work=self.cover.seconds(len(nodes)))

    def _children(self, nodes: Array) -> Array:
        """Of those that are not closed. An atom that is met raises the level."""
        cover = self.cover
        depths = nodes[:, _DEPTH]
        corners = nodes[:, _CORNERS].reshape(-1, cover.width, cover.width)
        examined = cover.examine(corners, depths)
        self._note(corners, examined.heights)
        if (floor := float(examined.floors.max())) > self.level:
            self.level = floor * (1 + _ROOM)
        self.level = float(examined.bounds[depths >= _MOST_LEVELS].max(initial=self.level))

        is_cut = examined.bounds > self.level
        if not is_cut.any():
            return nodes[:0]
        parents = _take(examined, is_cut)
        halves = cover.halves(corners[is_cut], cover.cuts(corners[is_cut], parents))
        # A part can have a higher bound than the whole, whose bound holds for it too.
        bounds = np.minimum(parents.bounds, nodes[is_cut, _BOUND])
        return _nodes(bounds.repeat(2), depths[is_cut].repeat(2) + 1, halves)

    def _gather(self, nodes: list[Array]) -> None:
        """The children come in before their parents go, so that `bound` always holds."""
        (children,) = nodes
        place = len(self._open) - 1 if self._is_full else 0
        self._open.extend(self._batches(children))
        self._bytes += children.nbytes - self._open[place].nbytes
        del self._open[place]
        self._due -= not self._is_full

    def forecast(self, work: float, clock: Clock) -> Forecast:
        """From about that much work on a random sample of the open nodes, which is followed down
        and thinned on each level. A node then stands for all that it was drawn from (Knuth)."""
        random = np.random.default_rng(0)
        for_each = self.cover.seconds(self.cover.batch) / self.cover.batch
        size = int(np.clip(work / for_each / _USUAL_LEVELS, *_SAMPLE_SIZES))
        nodes = np.vstack(self._open)
        weight = 1.0
        bounds: list[Array] = []
        weights = []
        while len(nodes) and len(bounds) < _MOST_SAMPLED_LEVELS:
            clock.check()
            if len(nodes) > size:
                weight *= len(nodes) / size
                nodes = nodes[random.choice(len(nodes), size, replace=False)]
            bounds.append(nodes[:, _BOUND])
            weights.append(np.full(len(nodes), weight))
            self.spent += self.cover.seconds(len(nodes))
            nodes = self._children(nodes)

        levels = np.concatenate(bounds)
        order = np.argsort(-levels)
        return Forecast(levels[order], for_each * np.cumsum(np.concatenate(weights)[order]))

    def _note(self, corners: Array, heights: Array) -> None:
        """Keep the highest of the atoms above the goal, and only one of those that lie close."""
        is_above = heights > self.goal
        if not is_above.any():
            return
        found = np.vstack([self._found, np.column_stack([heights[is_above], corners[is_above]])])
        found = found[np.argsort(-found[:, 0], kind="stable")]
        firsts = np.unique(found[:, 1:].round(_DECIMALS), axis=0, return_index=True)[1]
        self._found = found[np.sort(firsts)[:_MOST_FOUND]]


def _nodes(bounds: Array, depths: Array, corners: Array) -> Array:
    return np.column_stack([bounds, depths, corners.reshape(len(corners), -1)])


def _take(examined: Examined, chosen: Mask) -> Examined:
    return Examined(*(array[chosen] for array in examined))


def witness_of(cover: SimplexCover, height: float, clock: Clock) -> Witness:
    """The tree that closes at this height, level by level. Raises ValueError if none does."""
    edges = []
    shares = [np.zeros(0)]
    planes = []
    level = cover.roots()
    for depth in range(_MOST_LEVELS + 1):
        children = [level[:0]]
        for start in range(0, len(level), cover.batch):
            clock.check()
            corners = level[start : start + cover.batch]
            examined = cover.examine(corners, np.full(len(corners), depth))
            if examined.floors.max() > height:
                raise ValueError(f"an atom lies above the height {height!r}")
            is_cut = examined.bounds > height
            planes.append(examined.planes[~is_cut])
            edges.append(np.full(len(corners), _LEAF, np.int8))
            if is_cut.any():
                cuts = cover.cuts(corners[is_cut], _take(examined, is_cut))
                edges[-1][is_cut] = cuts.edges
                shares.append(cuts.shares)
                children.append(cover.halves(corners[is_cut], cuts))
        level = np.concatenate(children)
        if not len(level):
            return {
                "rows": first_rows(cover.problem, cover.dual),
                "edges": np.concatenate(edges),
                "shares": np.concatenate(shares),
                "planes": np.concatenate(planes),
            }
    raise ValueError(f"no tree closes at the height {height!r}")
