"""A tree under way: its open nodes, work on them in slices and threads, and a forecast of the rest.

Work is in nominal seconds, counted by the kernels. Depth first, the open nodes stay few.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from varspace.bounds.cones.cover import ConeCover
from varspace.bounds.cones.kernels import state
from varspace.common.checks import Array
from varspace.common.clock import Clock

_NANOSECOND = 1e-9
_SLICE = 0.05  # between looks at the clock
_SPARE_ROWS = 64  # on a stack; a slice ends early when they are used up
_MOST_FOUND = 512  # atoms above the goal: about as many as the master takes in one round
_MOST_UNSAFE = 2**19  # leaves remembered, in at most 180 MB; further threads share as much again
_LOG_ENTRIES = 2**20  # between two readings
_LOG_HEAD = 3  # entries before each list

# A forecast follows a random sample of the nodes at each depth, with weights that make it unbiased.
_SAMPLE_SHARE = 1 / 4000  # of the work at stake, for each depth
_SAMPLES = 32, 2000  # at least, and at most
_SAMPLE_ENTRIES = 1e7  # for the memory
_LEAST_EXCESS = 1e-3  # of a level over the goal: a smaller one saves next to nothing
_FLAT_EXCESS = 1e-2  # up to which the work is less than halved
_BISECTIONS = 6  # of the logarithm of that excess, which leaves it uncertain by a seventh


class _Worker:
    """What one thread needs."""

    def __init__(
        self, function: state.Function, has_boxes: bool, unsafe: int, log: int = 0
    ) -> None:
        from varspace.concave.kernels.over_weights import workspace

        self._function, self._solver = function, workspace(function.rows, function.geometry)
        # At worst, a leaf logs an α for each of its patterns, and then its terms. Pages that are
        # never written take no memory.
        room = (2**state.MOST_PATTERN_BITS + 1) * (len(function.rows) + _LOG_HEAD)
        self.scratch = state.scratch(function, has_boxes, _MOST_FOUND, unsafe, log and log + room)
        self.marks, self._log_end = self.scratch.marks, log

    def _call(self, stack: Array, count: int, work: float, is_shallow: bool) -> int:
        from varspace.bounds.cones.kernels.tree import descend

        return descend(
            self._function, self.scratch, self._solver, stack, count,
            self.marks[state.WORK] + work / _NANOSECOND, self._log_end, is_shallow,
        )  # fmt: skip

    def descend(self, nodes: Array, work: float) -> Array:
        """The nodes that are open after that much work."""
        stack = np.empty((len(nodes) + _SPARE_ROWS, nodes.shape[1]))
        stack[: len(nodes)] = nodes
        return stack[: self._call(stack, len(nodes), work, False)]

    def children(self, nodes: Array, clock: Clock) -> Array:
        stack, count = np.zeros((2 * len(nodes), nodes.shape[1])), 2 * len(nodes) - 1
        stack[::2], unsafe = nodes, self.marks[state.UNSAFE]
        while count > 0:
            clock.check()
            count = self._call(stack, count, _SLICE, True)
            self.marks[state.UNSAFE] = unsafe  # these leaves are no part of the tree
        return stack[stack[:, state.SIDE] != 0]


class ConeSearch:
    """Shows that |p·a| ≤ `height` once no node is open. Heights are in the units of p.

    Given a `safe` height, it remembers the boxes that it does not prove below that.
    """

    def __init__(
        self, cover: ConeCover, has_boxes: bool, goal: float, is_logged: bool = False,
        safe: float = 0.0,
    ) -> None:  # fmt: skip
        self.cover, self.has_boxes, self.goal, self.level = cover, has_boxes, goal, goal
        self.nodes, self._ceiling = cover.roots(has_boxes), goal / cover.unit
        self.safe, self._room = safe, _MOST_UNSAFE if has_boxes and safe > 0 else 0
        self._workers = [_Worker(cover.function, has_boxes, self._room, is_logged * _LOG_ENTRIES)]
        self.log: list[Array] = []

    @property
    def spent(self) -> float:
        return _NANOSECOND * sum(float(worker.marks[state.WORK]) for worker in self._workers)

    @property
    def height(self) -> float:
        if len(self.nodes):
            return math.inf
        return max(self._ceiling * self.cover.unit, self.level)

    @property
    def found(self) -> Array:
        """Rows θ of atoms above the goal."""
        rows = [w.scratch.found[: int(w.marks[state.FOUND]), :-1] for w in self._workers]
        return self.cover.weights(np.vstack(rows))

    @property
    def unsafe(self) -> Array | None:
        """Boxes that hold every atom above `safe`, if the tree is finished and all were kept."""
        kept = [(each.scratch.unsafe, int(each.marks[state.UNSAFE])) for each in self._workers]
        if len(self.nodes) or not self._room or any(count > len(rows) for rows, count in kept):
            return None
        return np.vstack([rows[:count] for rows, count in kept])

    def _aim(self, worker: _Worker, level: float) -> None:
        marks, unit = worker.marks, self.cover.unit
        marks[state.GOAL], marks[state.LEVEL] = self.goal / unit, level / unit
        marks[state.CEILING], marks[state.SAFE] = max(self._ceiling, level / unit), self.safe / unit

    def run(self, work: float, clock: Clock, cores: int = 1, until_found: bool = False) -> None:
        """Close nodes at the present level, for about that much work."""
        end = self.spent + work
        while len(self._workers) < cores:
            self._workers.append(_Worker(self.cover.function, self.has_boxes, self._room // cores))
        with ThreadPoolExecutor(cores) as pool:
            while len(self.nodes) and (left := end - self.spent) > 0:
                clock.check()
                workers = self._workers[: min(cores, len(self.nodes))]
                for worker in workers:
                    self._aim(worker, self.level)
                # Dealt like cards, so that each thread has large nodes at the bottom of its stack.
                shares = [self.nodes[k :: len(workers)] for k in range(len(workers))]
                slices = [min(_SLICE, left)] * len(workers)
                each = pool.map if len(workers) > 1 else map
                self.nodes = _merged(list(each(_Worker.descend, workers, shares, slices)))
                self._ceiling = max(float(worker.marks[state.CEILING]) for worker in workers)
                if logged := int(workers[0].marks[state.LOGGED]):
                    self.log.append(workers[0].scratch.log[:logged].copy())
                    workers[0].marks[state.LOGGED] = 0
                if until_found and len(self.found):
                    return

    def forecast(self, level: float, most: float, clock: Clock) -> float:
        """The work to close the open nodes at this level; inf as soon as it is seen to pass `most`.

        The sample is seeded, so that a solve can be repeated.
        """
        worker, random = self._workers[0], np.random.default_rng(0)
        self._aim(worker, level)
        nodes, weight, total = self.nodes, 1.0, 0.0
        while len(nodes):
            before, count = self.spent, len(nodes)
            nodes = worker.children(nodes, clock)
            work = self.spent - before
            if (total := total + weight * work) > most:
                return math.inf
            size = min(_SAMPLE_SHARE * most * count / work, _SAMPLE_ENTRIES / nodes.shape[1])
            if len(nodes) > (size := int(np.clip(size, *_SAMPLES))):
                # Evenly spaced, since neighbours in the tree are alike.
                places = (np.arange(size) + random.random(size)) * (len(nodes) / size)
                nodes, weight = nodes[places.astype(int)], weight * len(nodes) / size
        return total

    def lowest_level(self, work: float, highest: float, clock: Clock) -> tuple[float, float]:
        """The lowest level from the present one up to `highest` at which that much work should
        close the tree, and the work that it takes. Both are inf if there is none."""
        if (needed := self.forecast(self.level, work, clock)) < math.inf:
            return self.level, needed
        if highest <= self.level or (needed := self.forecast(highest, work, clock)) == math.inf:
            return math.inf, math.inf
        low, high = _LEAST_EXCESS * self.level, highest - self.level
        for _ in range(_BISECTIONS if low < high else 0):
            middle = math.sqrt(low) * math.sqrt(high)
            if (at_middle := self.forecast(self.level + middle, work, clock)) < math.inf:
                high, needed = middle, at_middle
            else:
                low = middle
        if high < _FLAT_EXCESS * self.level and needed < work / 2:
            return self.level, needed  # the first forecast was an outlier
        return self.level + high, needed


def _merged(stacks: list[Array]) -> Array:
    """One stack, in which the nodes keep their distance from the bottom."""
    depths = np.concatenate([np.arange(len(stack)) for stack in stacks])
    return np.vstack(stacks)[np.argsort(depths, kind="stable")]
