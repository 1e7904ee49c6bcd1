"""The clock that can stop a run, and that times its stages."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from varspace.kernels.stopwatch import COMPILING

_NEGLIGIBLE_STEP = 0.02  # seconds: so short a step is always allowed
_MOST_OVERRUN = 0.3  # seconds by which a step that cannot be interrupted may pass the deadline


class OutOfTime(Exception):
    """The time limit has passed. Caught inside varspace, never seen by users."""


def _now() -> float:
    """Stands still while kernels compile, or the first run would get less done than later ones."""
    return monotonic() - COMPILING.seconds


class Clock:
    """A deadline. Long loops call `check`; nothing else about the work depends on it."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._start = _now()
        self._seconds = seconds
        self.reserved = 0.0  # kept back for pruning
        self.has_cut_work = False
        self.seconds_by_stage: dict[str, float] = defaultdict(float)

    @property
    def elapsed(self) -> float:
        return _now() - self._start

    @property
    def remaining(self) -> float:
        return self._seconds - self.reserved - self.elapsed

    @property
    def allowance(self) -> float:
        """The time limit for a solver that keeps its own, which must be positive."""
        return max(self.remaining, _NEGLIGIBLE_STEP)

    def extend(self, seconds: float) -> None:
        """Move the deadline to this long from now, plus what is left of the reserve."""
        left = min(max(self._seconds - self.elapsed, 0.0), self.reserved)
        self._seconds, self.reserved = self.elapsed + left + seconds, 0.0

    def postpone(self, seconds: float) -> None:
        """Move the deadline by this much, either way."""
        self._seconds += seconds

    def restore(self, seconds: float) -> None:
        """Put the deadline this long after the start."""
        self._seconds = seconds

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        reserved, self.reserved = self.reserved, 0.0
        try:
            yield
        finally:
            self.reserved = reserved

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
        """Count the time inside towards this stage. Stages do not nest."""
        started = self.elapsed
        try:
            yield
        finally:
            self.seconds_by_stage[name] += self.elapsed - started
