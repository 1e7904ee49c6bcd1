"""The open boxes of the smooth tree, and the order in which they are split."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np

from varspace.bounds.boxes.cover import Cover, unexamined
from varspace.bounds.boxes.kernels.layout import AXIS, FINAL, LEVEL, VALUE, empty_model
from varspace.common.checks import Array
from varspace.common.clock import Clock

WORK_PER_SECOND = 1.2e7
"""In terms relaxed, with an allowance for each box."""

_SLICE = WORK_PER_SECOND / 20
_BLOCK = 2**15  # boxes stored together: no step copies or sorts the whole frontier
_MOST_BYTES = 5e8  # of open boxes; a sweep may add as much again
_MOST_BYTES_CLOSE = 1e8  # of leaves remembered for the next dual
_SHARE_SPLIT = 0.3  # of the open boxes in one sweep, the worst first
_SAMPLE = 256  # levels from each block, to find that share
# With so few open boxes a sweep costs more than they do, so it leaves at most this of the excess.
_FEW, _MOST_LEFT = 2000, 0.5
_MOST_LEFT_BOLDLY = 0.01
_MOST_FINAL = 2000  # boxes set aside, past which a sweep that has found a violator stops
_SLOWEST_DEEPENING = 0.7  # the excess left by a sweep that stores nothing, beside the one before


class Frontier:
    """Boxes that hold every atom not yet shown to be below the goal.

    It starts from `boxes`, or else from the whole cover. Given a `safe` height below the goal, it
    also remembers the leaves that pass the goal but not that height.
    """

    def __init__(
        self, cover: Cover, goal: float, clock: Clock, most_work: float,
        boxes: list[Array] | None = None, safe: float | None = None, cores: int = 1,
    ) -> None:  # fmt: skip
        self._cover, self._clock, self._most_work = cover, clock, most_work
        self._goal = goal if goal > 0 else 0.0  # a tangent of the gauge needs a positive factor
        self._threads = cores
        first = cover.first_boxes()
        self._blocks = [first] if boxes is None else [unexamined(block) for block in boxes]
        self._final = first[:0]
        self._safe = safe
        self._close: list[Array] = []
        self._proven = math.inf  # by sweeps whose boxes were not stored
        self.work, self.examined = 0.0, 0

    @property
    def bound(self) -> float:
        return min(max(_highest([*self._blocks, self._final]), self._goal), self._proven)

    @property
    def violators(self) -> Array:
        """Boxes whose centres are above the goal, the highest first."""
        above = self._final[self._final[:, VALUE] > self._goal]
        return above[np.argsort(-above[:, VALUE])]

    @property
    def unsafe(self) -> list[Array] | None:
        """Boxes that hold every atom above the safe height; None if they were too many to keep."""
        return None if self._safe is None else [*self._close, *self._blocks, self._final]

    def lower(self, bold_work: float = 0.0) -> None:
        """Until the goal is proven, an atom beats it, or work or time runs out. The first sweeps
        may be bold: they reach the goal sooner, but leave a worse bound if they are cut short."""
        with ThreadPoolExecutor(self._threads) as self._pool:
            self._blocks = self._sweep(self._goal, math.inf)
            while not self._is_over and self.bound > self._floor:
                if _bytes(self._blocks) < _MOST_BYTES:
                    is_bold = self.work < bold_work
                    target, until = self._next_target(is_bold), bold_work if is_bold else math.inf
                    self._blocks = self._sweep(self._floor, target, _MOST_BYTES, until)
                else:
                    self._deepen()

    @property
    def _floor(self) -> float:
        """No bound can go below a final box."""
        return max(self._goal, _highest([self._final]))

    @property
    def _is_spent(self) -> bool:
        return self.work >= self._most_work or self._clock.remaining <= 0

    @property
    def _is_over(self) -> bool:
        return self._is_spent or len(self.violators) > 0

    def _next_target(self, is_bold: bool) -> float:
        count = sum(map(len, self._blocks))
        stride = 1 + count // (_SAMPLE * len(self._blocks))
        levels = np.concatenate([block[::stride, LEVEL] for block in self._blocks])
        target = float(np.quantile(levels, 1 - _SHARE_SPLIT, method="lower"))
        if is_bold or count < _FEW:
            left = _MOST_LEFT_BOLDLY if is_bold else _MOST_LEFT
            target = min(target, self._floor + left * (self.bound - self._floor))
        return max(math.nextafter(target, 0.0), self._floor)

    def _deepen(self) -> None:
        """With the memory full, prove a lower height depth first, and keep only that fact."""
        floor = self._floor
        excess = self.bound - floor
        # Work grows ever more slowly as the goal comes near, so the steps can lengthen.
        ratio = min(_SLOWEST_DEEPENING, math.sqrt(excess / floor)) if floor > 0 else 0.0
        height = floor + ratio * excess if excess < math.inf else floor
        left = self._sweep(height, height)
        self._proven = min(self._proven, max(_highest([*left, self._final]), height))

    def _sweep(
        self, goal: float, target: float, most_bytes: float | None = None, until: float = math.inf
    ) -> list[Array]:
        """The boxes above `goal` once all are down to `target`, or the work has reached `until`.
        With `most_bytes` they replace the frontier, whose blocks are freed on the way."""
        waiting, size = list(self._blocks), 0
        done: list[Array] = []
        if most_bytes is not None:
            self._blocks.clear()
        while waiting:
            if goal > self._goal or _bytes(self._close) > _MOST_BYTES_CLOSE:
                self._safe, self._close = None, []
            safe = goal if self._safe is None else min(self._safe, goal)
            step = partial(self._descend, safe, goal, target, min(_SLICE, until - self.work))
            batch = [waiting.pop() for _ in range(min(self._threads, len(waiting)))]
            results = self._pool.map(step, batch) if len(batch) > 1 else [step(batch[0])]
            for kept, untouched, work, examined in results:
                self.work, self.examined = self.work + work, self.examined + examined
                is_open = kept[:, LEVEL] > goal
                if self._safe is not None:
                    _append(self._close, kept[~is_open])
                kept = kept[is_open]
                is_final = kept[:, AXIS] == FINAL
                is_due = (kept[:, LEVEL] > target) & ~is_final
                self._final = np.vstack([self._final, self._cover.appraised(kept[is_final])])
                _append(done, kept[~is_due & ~is_final])
                size += kept.nbytes
                due = np.vstack([untouched, kept[is_due]])
                parts = np.array_split(due, self._threads if len(waiting) < self._threads else 1)
                waiting += [part for part in parts if len(part)]
            is_full = most_bytes is not None and size > most_bytes
            # A short sweep is finished even so, since it may find violators elsewhere.
            has_found = (target <= goal or len(self._final) > _MOST_FINAL) and len(
                self.violators
            ) > 0
            if self._is_spent or is_full or has_found or self.work >= until:
                break
        return list(chain(done, waiting))

    def _descend(
        self, safe: float, goal: float, target: float, work: float, boxes: Array
    ) -> tuple[Array, Array, float, int]:
        from varspace.bounds.boxes.kernels.tree import DEPTH, descend

        terms, kept = self._cover.terms, np.empty((len(boxes) + _BLOCK + DEPTH, boxes.shape[1]))
        heights, model = (float(safe), float(goal), float(target)), empty_model(terms)
        taken, stored, work, examined = descend(
            terms, self._cover.shape, *heights, boxes, float(work), model, kept
        )
        return kept[:stored], boxes[taken:], work, examined


def _highest(blocks: list[Array]) -> float:
    return max((float(block[:, LEVEL].max(initial=0.0)) for block in blocks), default=0.0)


def _bytes(blocks: list[Array]) -> int:
    return sum(block.nbytes for block in blocks)


def _append(blocks: list[Array], boxes: Array) -> None:
    if blocks and len(blocks[-1]) + len(boxes) <= _BLOCK:
        boxes = np.vstack([blocks.pop(), boxes])
    if len(boxes):
        blocks.append(boxes)
