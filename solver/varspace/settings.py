"""How hard to work, and the clock that can stop the work."""

import math
from dataclasses import dataclass
from time import monotonic

from varspace import checks
from varspace.errors import InputError

BACKENDS = ("auto", "piqp", "highs", "ecos", "clarabel")
PROOFS = ("auto", "full", "none")


@dataclass(frozen=True)
class Settings:
    """The arguments of `solve` that do not change the minimum."""

    refine: bool = True
    proof: str = "auto"
    backend: str = "auto"
    tol: float = 1e-6
    time_limit: float = 60.0
    seed: int = 0

    def __post_init__(self) -> None:
        unlimited = self.time_limit is None or (
            isinstance(self.time_limit, float) and self.time_limit == math.inf
        )
        checked = {
            "refine": checks.as_flag(self.refine, "refine"),
            "proof": checks.as_choice(self.proof, "proof", PROOFS),
            "backend": checks.as_choice(self.backend, "backend", BACKENDS),
            "tol": checks.as_number(self.tol, "tol", low=0, strict=True),
            "time_limit": math.inf
            if unlimited
            else checks.as_number(self.time_limit, "time_limit", low=0, strict=True),
            "seed": checks.as_count(self.seed, "seed", 0),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.tol >= 1:
            raise InputError(f"tol is a relative gap, so it must be below 1, not {self.tol}")


class OutOfTime(Exception):
    """The time limit has passed. Caught inside varspace, never seen by users."""


class Clock:
    """A deadline. Long loops call `check`; nothing else about the work depends on it."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._start = monotonic()
        self._seconds = seconds
        self.reserved = 0.0  # kept back for pruning
        self.has_cut_work = False

    @property
    def elapsed(self) -> float:
        return monotonic() - self._start

    @property
    def remaining(self) -> float:
        return self._seconds - self.reserved - self.elapsed

    def extend(self, seconds: float) -> None:
        """Move the deadline to this long from now, plus what was reserved."""
        self._seconds, self.reserved = self.elapsed + self.reserved + seconds, 0.0

    def allows(self, seconds: float) -> bool:
        """Whether a step of that length would overrun the deadline by no more than a moment."""
        is_allowed = seconds < 0.02 or seconds < self.remaining + 0.3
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
