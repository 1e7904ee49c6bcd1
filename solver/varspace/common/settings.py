"""How hard to work."""

import math
from dataclasses import dataclass
from typing import ClassVar

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option

BACKENDS = ("auto", "piqp", "highs", "ecos", "clarabel")
PROOFS = ("auto", "full", "none")


@dataclass(frozen=True)
class Settings:
    """The arguments of `solve` that do not change the minimum."""

    wants_a_bound: ClassVar[bool] = True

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
            "proof": checks.as_choice(self.proof, option("proof"), PROOFS),
            "backend": checks.as_choice(self.backend, option("backend"), BACKENDS),
            "tol": checks.as_number(self.tol, option("tol"), low=0, strict=True),
            "time_limit": math.inf
            if unlimited
            else checks.as_number(self.time_limit, option("time_limit"), low=0, strict=True),
            "seed": checks.as_count(self.seed, option("seed"), 0),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.tol >= 1:
            raise InputError(
                option("tol") + f" is a relative gap, so it must be below 1, not {self.tol}"
            )


@dataclass(frozen=True)
class ForScoring(Settings):
    """For a fit whose lower bound nobody sees, such as that of a fold."""

    wants_a_bound: ClassVar[bool] = False
