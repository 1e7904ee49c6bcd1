"""The tree of boxes: its open boxes, of which the worst are split first.

A box is a few numbers, so millions can stay open, and each that has been examined proves a level.
So worst first, the tree has about the best bound for its work at every moment, and needs no
forecast. It goes in sweeps, each of which brings all the boxes down to one level.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from varspace.bounds.boxes.cover import Cover, unexamined
from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.kernels.layout import AXIS, FINAL, LEVEL, VALUE
from varspace.bounds.tree import Slice, Tree
from varspace.common.checks import Array
from varspace.common.clock import Clock

_TERMS_PER_SECOND = 1.2e7  # that are relaxed, with an allowance for each box
_BLOCK = 2**15  # boxes stored together: no step copies or sorts them all
_MOST_BYTES = 5e8  # of open boxes; a sweep may add as much again
_SHARE_SPLIT = 0.3  # of the open boxes in one sweep, the worst first
_SAMPLE = 256  # levels from each block, to find that share
_FEW = 2000  # open boxes, which cost less than a sweep does
_MOST_LEFT = 0.5  # of the excess, by a sweep of so few
_MOST_LEFT_BOLDLY = 0.01
_MOST_FINAL = 2000  # boxes set aside, past which a sweep that has found a violator stops
_SLOWEST_DEEPENING = 0.7  # the excess left by a sweep that stores nothing, beside the one before


@dataclass
class _Sweep:
    """It splits the boxes until they are down to `target`, and drops those below `goal`."""

    goal: float
    target: float
    waiting: list[Array]
    is_stored: bool = True  # whether what it leaves takes the place of the open boxes
    until: float = math.inf  # the tree's work at which it ends
    done: list[Array] = field(default_factory=list)
    size: int = 0  # in bytes, of all the boxes that it has left open


class BoxTree(Tree):
    """Boxes that hold every atom not yet shown to be below the goal.

    It starts from `blocks` of boxes, or else from the whole cover. It remembers the leaves that it
    does not prove below the goal by the share `safety`. For the first `bold_work`, its sweeps are
    bold: they reach the goal sooner, but leave a worse bound if they are cut short.
    """

    def __init__(
        self,
        cover: Cover,
        goal: float,
        safety: float | None = None,
        blocks: list[Array] | None = None,
    ) -> None:
        goal -= cover.margin
        goal = goal if goal > 0 else 0.0  # a tangent of the gauge needs a positive factor
        safe = 0.0 if safety is None else goal * (1 - safety)
        super().__init__(cover.dual, goal, cover.margin, safe)
        self.cover = cover
        self.bold_work = 0.0
        first = cover.first_boxes()
        waiting = [first] if blocks is None else [unexamined(block) for block in blocks]
        self._sweep: _Sweep | None = _Sweep(goal, math.inf, waiting)
        self._blocks: list[Array] = []  # the open boxes, between sweeps
        self._final = first[:0]  # boxes that are not split again
        self._threads = 1
        self._unstored_bound = math.inf  # from sweeps whose boxes were not stored
        self._bound = math.inf

    @property
    def bound(self) -> float:
        """As of the last sweep that has ended."""
        return self._bound

    @property
    def has_violators(self) -> bool:
        return bool((self._final[:, VALUE] > self.goal).any())

    @property
    def violators(self) -> Array:
        """Boxes whose centres are above the goal, the highest first."""
        above = self._final[self._final[:, VALUE] > self.goal]
        return above[np.argsort(-above[:, VALUE])]

    @property
    def unsafe(self) -> list[Array] | None:
        """Boxes that hold every atom above `safe`; None if they were too many to keep."""
        return [*self._unsafe, *self._blocks, self._final] if self.safe > 0 else None

    def reopened(self, dual: Array, goal: float) -> "BoxTree | None":
        cover = Cover(self.cover.problem, dual)
        if self.unsafe is None or cover.size != self.cover.size:  # which sets the unit of r
            return None
        blocks: list[Array] = []
        for boxes in self.unsafe:
            _append(blocks, boxes)
        return BoxTree(cover, goal, blocks=blocks)

    def run(self, work: float, clock: Clock, cores: int = 1, until_violated: bool = False) -> None:
        """Until the goal is proven, a sweep has found an atom above it, or the work is done."""
        self._threads = cores
        super().run(work, clock, cores, until_violated)
        self._end_sweep()

    @property
    def _floor(self) -> float:
        """No bound can go below a final box."""
        return max(self.goal, _highest([self._final]))

    def _deal(self, threads: int) -> list[Array]:
        if self._sweep is not None and not self._sweep.waiting:
            self._end_sweep()
        if self._sweep is None:
            if self.has_violators or not self.bound > self._floor:
                return []
            is_full = sum(block.nbytes for block in self._blocks) >= _MOST_BYTES
            self._sweep = self._deep_sweep() if is_full else self._worst_first_sweep()
        if self._sweep.goal > self.goal:
            self._forget()
        waiting = self._sweep.waiting
        return [waiting.pop() for _ in range(min(threads, len(waiting)))]

    def _worst_first_sweep(self) -> _Sweep:
        blocks = self._blocks
        self._blocks = []  # so that they are freed on the way
        floor = self._floor
        is_bold = self.spent < self.bold_work
        count = sum(map(len, blocks))
        stride = 1 + count // (_SAMPLE * len(blocks))
        levels = np.concatenate([block[::stride, LEVEL] for block in blocks])
        target = float(np.quantile(levels, 1 - _SHARE_SPLIT, method="lower"))
        if is_bold or count < _FEW:
            left = _MOST_LEFT_BOLDLY if is_bold else _MOST_LEFT
            target = min(target, floor + left * (self.bound - floor))
        target = max(math.nextafter(target, 0.0), floor)
        return _Sweep(floor, target, blocks, until=self.bold_work if is_bold else math.inf)

    def _deep_sweep(self) -> _Sweep:
        """With the memory full, prove a lower height depth first, and keep only that fact."""
        floor = self._floor
        excess = self.bound - floor
        # Work grows ever more slowly as the goal comes near, so the steps can lengthen.
        ratio = min(_SLOWEST_DEEPENING, math.sqrt(excess / floor)) if floor > 0 else 0.0
        height = floor + ratio * excess if excess < math.inf else floor
        return _Sweep(height, height, list(self._blocks), is_stored=False)

    def _descend(self, thread: int, nodes: Array, work: float) -> Slice:
        from varspace.bounds.boxes.kernels.tree import descend

        sweep = self._sweep
        assert sweep is not None
        terms = self.cover.terms
        safe = min(self.safe, sweep.goal) if self.safe > 0 else sweep.goal
        heights = layout.Heights(float(safe), float(sweep.goal), float(sweep.target))
        most_terms = float(min(work, sweep.until - self.spent)) * _TERMS_PER_SECOND
        kept = np.empty((len(nodes) + _BLOCK + layout.DEPTH, nodes.shape[1]))
        scratch = (layout.empty_model(terms), layout.empty_path(terms))
        taken, stored, relaxed = descend(
            terms, self.cover.shape, heights, nodes, most_terms, *scratch, kept
        )
        kept = kept[:stored]
        is_open = kept[:, LEVEL] > sweep.goal
        left = np.vstack([nodes[taken:], kept[is_open]])
        return Slice(left, kept[~is_open], relaxed / _TERMS_PER_SECOND)

    def _gather(self, nodes: list[Array]) -> None:
        sweep = self._sweep
        assert sweep is not None
        for boxes in nodes:
            is_final = boxes[:, AXIS] == FINAL
            if sweep.target < math.inf:
                is_due = (boxes[:, LEVEL] > sweep.target) & ~is_final
            else:  # the first sweep only examines the boxes
                is_due = boxes[:, AXIS] == layout.UNEXAMINED
            self._final = np.vstack([self._final, self.cover.appraised(boxes[is_final])])
            done = boxes[~is_due & ~is_final]
            _append(sweep.done, done)
            sweep.size += done.nbytes
            pieces = self._threads if len(sweep.waiting) < self._threads else 1
            sweep.waiting += [part for part in np.array_split(boxes[is_due], pieces) if len(part)]
        is_full = sweep.is_stored and sweep.size > _MOST_BYTES
        # A short sweep is finished in spite of a violator, since it may find more elsewhere.
        is_long = sweep.target <= sweep.goal or len(self._final) > _MOST_FINAL
        if is_full or (is_long and self.has_violators) or self.spent >= sweep.until:
            self._end_sweep()

    def _end_sweep(self) -> None:
        if (sweep := self._sweep) is None:
            return
        left = [*sweep.done, *sweep.waiting]
        if sweep.is_stored:
            self._blocks = left
        else:
            proven = max(_highest([*left, self._final]), sweep.goal)
            self._unstored_bound = min(self._unstored_bound, proven)
        self._bound = min(max(_highest(self._blocks), self._floor), self._unstored_bound)
        self._sweep = None


def _highest(blocks: list[Array]) -> float:
    return max((float(block[:, LEVEL].max(initial=0.0)) for block in blocks), default=0.0)


def _append(blocks: list[Array], boxes: Array) -> None:
    if blocks and len(blocks[-1]) + len(boxes) <= _BLOCK:
        boxes = np.vstack([blocks.pop(), boxes])
    if len(boxes):
        blocks.append(boxes)
