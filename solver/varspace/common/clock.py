"""The clock that can stop a run, and that times its stages."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from varspace.kernels.stopwatch import COMPILING

_NEGLIGIBLE_STEP = 0.02  # seconds: so short a step is always allowed
_MOST_OVERRUN = 0.3  # seconds by which a step that cannot be interrupted may pass the deadline


class OutOfTime(Exception):
    """The deadline has passed. `Clock.child` catches it, so users never see it."""


@dataclass
class Child:
    """Tells, after its block, whether the deadline ended that."""

    was_cut: bool = False


def _now() -> float:
    """Stands still while kernels compile, or the first run would get less done than later ones."""
    return monotonic() - COMPILING.seconds


class Clock:
    """A deadline. Long loops call `check`; nothing else about the work depends on it."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._start = _now()
        self._deadline = seconds
        self.has_cut_work = False
        self.seconds_by_stage: dict[str, float] = defaultdict(float)
        self.latest_stage = ""
        self._is_in_a_stage = False

    @property
    def elapsed(self) -> float:
        return _now() - self._start

    @property
    def remaining(self) -> float:
        return self._deadline - self.elapsed

    @property
    def allowance(self) -> float:
        """The time limit for a solver that keeps its own, which must be positive."""
        return max(self.remaining, _NEGLIGIBLE_STEP)

    @contextmanager
    def child(self, seconds: float | None = None) -> Iterator[Child]:
        """The block has a deadline of its own, this long from now or else the present one. When
        that passes, the block ends and the caller goes on under the deadline that it had."""
        child = Child()
        outer = self._deadline
        if seconds is not None:
            self._deadline = self.elapsed + seconds
        try:
            yield child
        except OutOfTime:
            child.was_cut = True
        finally:
            self._deadline = outer

    def allows(self, seconds: float) -> bool:
        """Whether a step of that length would overrun the deadline by no more than a moment."""
        is_allowed = seconds < _NEGLIGIBLE_STEP or seconds < self.remaining + _MOST_OVERRUN
        self.has_cut_work |= not is_allowed
        return is_allowed

    def check_before(self, seconds: float) -> None:
        """Give up now, not after a step of that length."""
        if not self.allows(seconds):
            raise OutOfTime

    def check(self) -> None:
        if self.remaining <= 0:
            self.has_cut_work = True
            raise OutOfTime

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count the time inside towards this stage, unless it is part of another."""
        if self._is_in_a_stage:
            yield
            return
        started = self.elapsed
        self.latest_stage = name
        self._is_in_a_stage = True
        try:
            yield
        finally:
            self._is_in_a_stage = False
            self.seconds_by_stage[name] += self.elapsed - started
