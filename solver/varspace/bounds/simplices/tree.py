"""The tree of simplices. The nodes with the highest bounds go first, so it has a bound at any time.

A node is a row: the bound of its parent, its depth, and its corners.
"""

import math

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
_SECONDS_PER_BATCH = 5e-4
_SECONDS_PER_NODE = 3.5e-6
_SECONDS_PER_ENTRY = 1.5e-8  # see `SimplexCover.entries`
_MOST_FOUND = 512  # atoms above the goal: about as many as the master takes in one round
_DECIMALS = 2  # of ξ: atoms that agree in so many climb to the same peak


class SimplexTree(Tree):
    """Leaves are closed at `level`, which starts at the goal and rises above any atom that is met.

    The cover's bounds allow for rounding, so the tree has no margin.
    """

    def __init__(self, cover: SimplexCover, goal: float) -> None:
        super().__init__(cover.dual, goal, margin=0.0, safe=0.0)
        self.cover = cover
        self.level = max(goal, 0.0)
        roots = cover.roots()
        self._open = [_nodes(np.full(len(roots), np.inf), np.zeros(len(roots)), roots)]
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

    def _deal(self, threads: int) -> list[Array]:
        """One batch, since NumPy gains little from threads. It stays open until it is gathered."""
        if not self._due and self._open:
            self._sort()
        return self._open[:1]

    def _sort(self) -> None:
        """Into batches, of which the higher half is due before the next sort."""
        nodes = np.vstack(self._open)
        nodes = nodes[nodes[:, _BOUND] > self.level]
        nodes = nodes[np.argsort(-nodes[:, _BOUND], kind="stable")]
        size = self.cover.batch
        self._open = [nodes[start : start + size] for start in range(0, len(nodes), size)]
        self._due = math.ceil(len(self._open) / 2)

    def _descend(self, thread: int, nodes: Array, work: float) -> Slice:
        cover = self.cover
        depths = nodes[:, _DEPTH]
        corners = nodes[:, _CORNERS].reshape(-1, cover.width, cover.width)
        examined = cover.examine(corners, depths)
        self._note(corners, examined.heights)
        if (floor := float(examined.floors.max())) > self.level:
            self.level = floor * (1 + _ROOM)
        self.level = float(examined.bounds[depths >= _MOST_LEVELS].max(initial=self.level))

        is_cut = examined.bounds > self.level
        children = nodes[:0]
        if is_cut.any():
            parents = _take(examined, is_cut)
            halves = cover.halves(corners[is_cut], cover.cuts(corners[is_cut], parents))
            children = _nodes(parents.bounds.repeat(2), depths[is_cut].repeat(2) + 1, halves)
        for_each = _SECONDS_PER_NODE + _SECONDS_PER_ENTRY * cover.entries
        seconds = _SECONDS_PER_BATCH + for_each * len(nodes)
        return Slice(children, unsafe=nodes[:0], work=seconds)

    def _gather(self, nodes: list[Array]) -> None:
        self._open = [*self._open[1:], *nodes]
        self._due -= 1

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
