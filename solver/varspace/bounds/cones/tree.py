"""The tree of cones: its open nodes, taken depth first, and a forecast of the work that is left.

A node holds its open terms and their multipliers, which its children inherit. So it takes kilobytes
and is examined in microseconds, and only depth first do the open nodes stay few. The price is that
the tree proves nothing until it is closed. Hence it is closed at a level that the budget affords.
"""

import math
from typing import NamedTuple

import numpy as np

from varspace.bounds.cones.cover import ConeCover
from varspace.bounds.cones.kernels import state
from varspace.bounds.tree import SLICE, Slice, Tree
from varspace.common.checks import Array
from varspace.common.clock import Clock

_NANOSECOND = 1e-9
_SPARE_ROWS = 64  # on a stack; a slice ends early when they are used up
_MOST_FOUND = 512  # atoms above the goal: about as many as the master takes in one round
_MOST_LEAVES = 2**17  # more than one slice can close
_ENTRIES_AT_ONCE = 2**18  # of reopened nodes, which take far more memory than their boxes
_LOG_ENTRIES = 2**20  # between two readings
_LOG_HEAD = 3  # entries before each list

# A forecast follows a random sample of the nodes at each depth, with weights that make it unbiased.
_SAMPLE_SHARE = 1 / 4000  # of the work at stake, for each depth
_FEWEST_SAMPLES = 32
_MOST_SAMPLES = 2000
_SAMPLE_ENTRIES = 1e7  # for the memory
_LEAST_EXCESS = 1e-3  # of a level over the goal: a smaller one saves next to nothing
_FLAT_EXCESS = 1e-2  # up to which the work is less than halved
_BISECTIONS = 6  # of the logarithm of that excess, which leaves it uncertain by a seventh

# After a stop, the open nodes are closed at ever lower levels.
_LAST_MOMENT = 0.2  # seconds
_LAST_LEVELS = 12
_LAST_RATIO = 0.6  # of the logarithm of each level's excess to that of the one before


class Offer(NamedTuple):
    """A level at which a tree should close, and the work that this should take."""

    level: float
    work: float


NO_OFFER = Offer(math.inf, math.inf)


class _Worker:
    """What one thread needs. Its heights are in the units of the kernel."""

    def __init__(self, cover: ConeCover, has_boxes: bool, remembers: bool, is_logged: bool) -> None:
        from varspace.concave.kernels.over_weights import workspace

        self._cover = cover
        function = cover.function
        self._solver = workspace(function.rows, function.geometry)
        # At worst, a leaf logs an α for each of its patterns, and then its terms. Pages that are
        # never written take no memory.
        for_a_leaf = (2**state.MOST_PATTERN_BITS + 1) * (len(function.rows) + _LOG_HEAD)
        entries = _LOG_ENTRIES + for_a_leaf if is_logged else 0
        leaves = _MOST_LEAVES if remembers else 0
        self._scratch = state.empty_scratch(function, has_boxes, _MOST_FOUND, leaves, entries)
        self.tally = self._scratch.tally

    @property
    def found(self) -> Array:
        return self._scratch.found[: self.tally["found"], :-1]

    @property
    def log(self) -> Array:
        """That of the last call."""
        return self._scratch.log[: self.tally["logged"]].copy()

    def _call(self, stack: Array, count: int, work: float, is_shallow: bool) -> int:
        from varspace.bounds.cones.kernels.tree import descend

        for counter in ("work", "logged", "unsafe"):
            self.tally[counter] = 0
        records = (self._cover.function, self._scratch, self._solver)
        return descend(*records, stack, count, work / _NANOSECOND, _LOG_ENTRIES, is_shallow)

    def descend(self, nodes: Array, work: float) -> Slice:
        stack = np.empty((len(nodes) + _SPARE_ROWS, nodes.shape[1]))
        stack[: len(nodes)] = nodes
        count = self._call(stack, len(nodes), work, is_shallow=False)
        unsafe = self._scratch.unsafe[: self.tally["unsafe"]].copy()
        return Slice(stack[:count], unsafe, float(self.tally["work"]) * _NANOSECOND)

    def children(self, nodes: Array, clock: Clock) -> tuple[Array, float]:
        """Those of the nodes that do not close, and the work."""
        stack = np.zeros((2 * len(nodes), nodes.shape[1]))
        stack[::2] = nodes
        count = len(stack) - 1
        work = 0.0
        while count > 0:
            clock.check()
            count = self._call(stack, count, SLICE, is_shallow=True)
            work += float(self.tally["work"]) * _NANOSECOND
        return stack[state.fields(stack, self._cover.node_type)["side"] != 0], work


class ConeTree(Tree):
    """Leaves are closed at `level`, which starts at the goal and may be raised.

    A tree with boxes remembers those that it does not prove below the goal by the share `safety`.
    """

    def __init__(
        self,
        cover: ConeCover,
        has_boxes: bool,
        goal: float,
        safety: float | None = None,
        is_logged: bool = False,
    ) -> None:
        aim = cover.aim(goal)
        safe = aim * (1 - safety) if has_boxes and safety is not None else 0.0
        super().__init__(cover.dual, aim, cover.margin, safe)
        self.cover = cover
        self.has_boxes = has_boxes
        self.level = aim
        self.log: list[Array] = []
        self._is_logged = is_logged
        self._ceiling = aim / cover.unit  # above every atom that has been found
        self._stack = cover.roots(has_boxes)
        self._waiting: list[Array] = []  # batches of boxes, for when the stack is empty
        self._workers = [self._new_worker()]

    def _new_worker(self) -> _Worker:
        return _Worker(self.cover, self.has_boxes, self.safe > 0, self._is_logged)

    @property
    def is_open(self) -> bool:
        return len(self._stack) > 0 or len(self._waiting) > 0

    @property
    def bound(self) -> float:
        return math.inf if self.is_open else max(self._ceiling * self.cover.unit, self.level)

    @property
    def has_violators(self) -> bool:
        return any(len(worker.found) for worker in self._workers)

    @property
    def violators(self) -> Array:
        """Rows θ of atoms above the goal."""
        return self.cover.weights(np.vstack([worker.found for worker in self._workers]))

    @property
    def unsafe(self) -> Array | None:
        """Boxes that hold every atom above `safe`, if the tree is closed and all were kept."""
        return np.vstack(self._unsafe) if self.safe > 0 and not self.is_open else None

    def reopened(self, dual: Array, goal: float) -> "ConeTree | None":
        if (boxes := self.unsafe) is None:
            return None
        cover = ConeCover(self.cover.problem, dual, goal, self.cover.frame)
        tree = ConeTree(cover, True, goal)
        step = 1 + _ENTRIES_AT_ONCE // tree._stack.shape[1]
        tree._waiting = [boxes[start : start + step] for start in range(0, len(boxes), step)]
        tree._stack = tree._stack[:0]
        return tree

    def _aim(self, worker: _Worker, level: float) -> None:
        unit = self.cover.unit
        worker.tally["goal"] = self.goal / unit
        worker.tally["level"] = level / unit
        worker.tally["ceiling"] = max(self._ceiling, level / unit)
        worker.tally["safe"] = self.safe / unit

    def _deal(self, threads: int) -> list[Array]:
        """Like cards, so that each thread has large nodes at the bottom of its stack."""
        if self._waiting and not len(self._stack):
            self._stack = self.cover.nodes(self._waiting[0], has_boxes=True)
            del self._waiting[0]
        threads = min(threads, len(self._stack))
        while len(self._workers) < threads:
            self._workers.append(self._new_worker())
        return [self._stack[first::threads] for first in range(threads)]

    def _descend(self, thread: int, nodes: Array, work: float) -> Slice:
        worker = self._workers[thread]
        self._aim(worker, self.level)
        return worker.descend(nodes, work)

    def _gather(self, nodes: list[Array]) -> None:
        """Into one stack, in which the nodes keep their distance from the bottom."""
        # The ceiling rises before the nodes that were closed at it are gone.
        workers = self._workers[: len(nodes)]
        self._ceiling = max(float(worker.tally["ceiling"]) for worker in workers)
        depths = np.concatenate([np.arange(len(stack)) for stack in nodes])
        self._stack = np.vstack(nodes)[np.argsort(depths, kind="stable")]
        if self._is_logged:
            self.log.append(workers[0].log)

    def height_when_stopped(self) -> float:
        """Boxes close far sooner at a higher level. Patterns must all be tried at any level."""
        if not (self.is_open and self.has_boxes) or self._waiting:
            return self.height
        stack = self._stack
        ceiling = self._ceiling
        least = self.level
        excess = max(self.cover.range / least, 1.0)
        height = math.inf
        clock = Clock(min(_LAST_MOMENT, self.spent))
        with clock.child():
            for _ in range(_LAST_LEVELS):
                excess **= _LAST_RATIO
                self._stack = stack
                self._ceiling = ceiling
                self.level = least * excess
                self.run(math.inf, clock)
                height = min(height, self.height)
        return height

    def forecast(self, level: float, most: float, clock: Clock) -> float:
        """The work to close the open nodes at this level; inf as soon as it is seen to pass `most`.

        The sample is seeded, so that a solve can be repeated.
        """
        worker = self._workers[0]
        self._aim(worker, level)
        random = np.random.default_rng(0)
        nodes = self._stack
        weight = 1.0
        total = 0.0
        while len(nodes):
            parents = len(nodes)
            nodes, work = worker.children(nodes, clock)
            self.spent += work
            total += weight * work
            if total > most:
                return math.inf
            wanted = min(_SAMPLE_SHARE * most * parents / work, _SAMPLE_ENTRIES / nodes.shape[1])
            size = int(np.clip(wanted, _FEWEST_SAMPLES, _MOST_SAMPLES))
            if len(nodes) > size:
                # Evenly spaced, since neighbours in the tree are alike.
                places = (np.arange(size) + random.random(size)) * (len(nodes) / size)
                weight = weight * len(nodes) / size
                nodes = nodes[places.astype(int)]
        return total

    def lowest_level(self, work: float, highest: float, clock: Clock) -> Offer:
        """From the present level up to `highest`, at which that much work should close the tree."""
        if (needed := self.forecast(self.level, work, clock)) < math.inf:
            return Offer(self.level, needed)
        if highest <= self.level or (needed := self.forecast(highest, work, clock)) == math.inf:
            return NO_OFFER
        low = _LEAST_EXCESS * self.level
        high = highest - self.level
        for _ in range(_BISECTIONS if low < high else 0):
            middle = math.sqrt(low) * math.sqrt(high)
            if (at_middle := self.forecast(self.level + middle, work, clock)) < math.inf:
                high = middle
                needed = at_middle
            else:
                low = middle
        if high < _FLAT_EXCESS * self.level and needed < work / 2:
            return Offer(self.level, needed)  # the first forecast was an outlier
        return Offer(self.level + high, needed)
