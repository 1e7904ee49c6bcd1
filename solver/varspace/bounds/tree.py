"""What every branch and bound shares: slices, threads, stops, and the memory of the last tree.

A method subclasses `Tree`, to say which open nodes come next and how its kernel descends from
them. It subclasses `TreeProver`, to say how a budget is spent. A node is a row of numbers that only
the method understands. Work is in nominal seconds, which the kernels count.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from varspace.bounds.base import (
    ROOM_FOR_A_SEARCH,
    Certificate,
    Height,
    Progress,
    Prover,
    merged_rows,
)
from varspace.bounds.rounding import of_order_one, ranges, rounding_margin
from varspace.common.checks import Array
from varspace.common.clock import Clock, OutOfTime
from varspace.common.threads import all_cores
from varspace.common.tolerances import FINEST
from varspace.model.problem import Problem

SLICE = 0.05
"""The work between two looks at the clock. Kernels see neither that nor Ctrl-C."""

_MOST_REMEMBERED_BYTES = 1.5e8
_MOST_FOR_DRIFT = 0.25  # of the work of a remembered tree, to show that it still serves
_RESCALINGS = (0.5, 1.0, 2.0)  # between near duals, each of which is `of_order_one`

TreeType = TypeVar("TreeType", bound="Tree")


class Slice(NamedTuple):
    """What one call of a kernel has made of its nodes."""

    nodes: Array  # that are not closed
    unsafe: Array  # leaves that are closed, but not below the safe height
    work: float


class Tree(ABC):
    """A proof under way that |p·a| ≤ `height` for every atom a.

    The kernel bounds a function that lies within `margin` of |p·a|. `goal`, `safe` and `bound`
    speak of that function. With a `safe` height above 0, the tree remembers the leaves that it has
    not proven below that height, for as long as they fit into the memory.
    """

    def __init__(self, dual: Array, goal: float, margin: float, safe: float) -> None:
        self.dual = dual
        self.goal = goal
        self.margin = margin
        self.safe = safe
        self.spent = 0.0
        self._unsafe: list[Array] = []
        self._unsafe_bytes = 0

    @property
    @abstractmethod
    def bound(self) -> float:
        """What is proven so far, possibly inf. Ctrl-C can come between any two statements, so this
        must hold between any two."""

    @property
    @abstractmethod
    def has_violators(self) -> bool:
        """Whether it has met an atom above the goal."""

    @abstractmethod
    def _deal(self, threads: int) -> list[Array]:
        """The nodes for the next slice of at most so many threads. No nodes end the run."""

    @abstractmethod
    def _descend(self, thread: int, nodes: Array, work: float) -> Slice:
        """One call of the kernel. Other threads are making theirs."""

    @abstractmethod
    def _gather(self, nodes: list[Array]) -> None:
        """Take back what the threads have left open."""

    @property
    def height(self) -> float:
        return self.bound + self.margin

    def height_when_stopped(self) -> float:
        """A tree that proves nothing until it is closed may use a last moment to close loosely."""
        return self.height

    def reopened(self: TreeType, dual: Array, goal: float) -> TreeType | None:
        """A tree for another dual over the atoms that may be above `safe` for this one, and over
        no others. None if it cannot have the coordinates of this one."""
        return None

    def run(self, work: float, clock: Clock, cores: int = 1, until_violated: bool = False) -> None:
        """Close nodes for about that much work, or until the method deals no more.

        They are dealt as for so many cores, however many there are.
        """
        end = self.spent + work
        threads = min(cores, all_cores())
        with ThreadPoolExecutor(threads) as pool:
            while self.spent < end and (hands := self._deal(cores)):
                clock.check()
                descend = partial(self._descend, work=min(SLICE, end - self.spent))
                each = pool.map if min(len(hands), threads) > 1 else map
                slices = list(each(descend, range(len(hands)), hands))
                for one in slices:
                    self.spent += one.work
                    self._remember(one.unsafe)
                self._gather([one.nodes for one in slices])
                if until_violated and self.has_violators:
                    return

    def _remember(self, leaves: Array) -> None:
        if self.safe > 0:
            self._unsafe.append(leaves)
            self._unsafe_bytes += leaves.nbytes
        if self._unsafe_bytes > _MOST_REMEMBERED_BYTES:
            self._forget()

    def _forget(self) -> None:
        self.safe = 0.0
        self._unsafe = []


class TreeProver(Prover, Generic[TreeType]):
    """A prover that grows trees. Its hooks are given duals that are `of_order_one`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._remembered: TreeType | None = None  # see `_reopened`
        self._under_way: TreeType | None = None  # whose height is reported at a stop

    @abstractmethod
    def _plant(self, dual: Array, goal: float) -> TreeType:
        """A new tree over all atoms, which remembers nothing."""

    @abstractmethod
    def _search(self, dual: Array, goal: float, clock: Clock, budget: float) -> Height:
        """As `prove`. It keeps `_under_way` and `_remembered` up to date."""

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        dual, unit = of_order_one(dual, 1.0)
        height = self._search(dual, goal * unit, clock, budget)
        self._under_way = None
        return replace(height, bound=height.bound / unit)

    def reports(self, dual: Array, goal: float, clock: Clock, budget: float) -> Iterator[Progress]:
        self._under_way = None
        try:
            progress = self.certified(dual, goal, clock, budget)
        except (OutOfTime, KeyboardInterrupt):
            if (tree := self._under_way) is not None:
                unit = of_order_one(dual, 1.0)[1]
                height = tree.height_when_stopped() / unit * (1 + ROOM_FOR_A_SEARCH)
                yield Progress(Certificate(self.method, dual, height), spent=tree.spent)
            raise
        yield progress

    def _reopened(
        self, dual: Array, goal: float, clock: Clock, budget: float
    ) -> tuple[TreeType | None, float]:
        """What is left to prove after the remembered tree, if that serves; and the work to see so.

        That tree was for a dual q, and has |q·a| ≤ safe for the atoms a outside its unsafe nodes.
        For these atoms and any c > 0,

            |p·a| ≤ c·safe + h(p − c·q).

        So if the right side is at most the goal, only the unsafe nodes need a proof for p.
        """
        old = self._remembered
        if old is None or (tree := old.reopened(dual, goal)) is None:
            return None, 0.0
        factor = min(_RESCALINGS, key=lambda each: np.abs(dual - each * old.dual).sum())
        safe = old.safe + old.margin + rounding_margin(self.problem, old.dual)
        work = _MOST_FOR_DRIFT * min(old.spent, budget)
        serves, spent = self._is_below(dual - factor * old.dual, goal - factor * safe, work, clock)
        return tree if serves else None, spent

    def _is_below(self, drift: Array, room: float, work: float, clock: Clock) -> tuple[bool, float]:
        """Whether h(drift) ≤ room is proven within that work, and the work done."""
        room -= 2 * rounding_margin(self.problem, drift)  # one is for the subtraction that gave it
        if not room > 0:
            return False, 0.0
        cancels = not len(merged_rows(self.problem, drift)[1])
        if cancels or np.abs(drift) @ ranges(self.problem)[0] <= room:
            return True, 0.0
        tree = self._plant(drift, room * (1 - FINEST))
        tree.run(work, clock, until_violated=True)
        return tree.height <= room, tree.spent
