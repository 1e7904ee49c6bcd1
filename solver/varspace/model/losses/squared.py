"""Least squares with the norm as a penalty."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from varspace.common.checks import Array, as_number
from varspace.common.errors import InputError
from varspace.common.messages import Message, option, spelled
from varspace.model.losses.base import Flag, Loss
from varspace.model.losses.cone import Cone


@dataclass(frozen=True)
class Squared(Loss):
    """Minimise ½·Σ(f(x_i) − y_i)² + penalty·norm."""

    penalty: float

    kind, is_penalised = "squared", True
    flags = (Flag("penalty", "squared: minimise ½·Σ(f(x) − y)² + P·norm", "P"),)

    def __post_init__(self) -> None:
        name = spelled("penalty (leave out the loss to interpolate)", "--penalty")
        if (penalty := as_number(self.penalty, name, low=0)) == 0:
            leave_out = spelled("leave out the loss", "leave out --loss and --penalty")
            raise InputError(
                option("penalty") + " must be above 0; " + leave_out + " to interpolate"
            )
        object.__setattr__(self, "penalty", penalty)

    def cone(self, y: Array) -> Cone:
        return Cone.of(y, softness=self.penalty)

    def violation(self, y: Array, fitted: Array) -> float:
        return 0.0

    def objective(self, y: Array, fitted: Array, norm: float) -> float:
        return float(np.sum((fitted - y) ** 2) / 2 + self.penalty * norm)

    def shortfall(self, y: Array, fitted: Array) -> float:
        return self.residual(y, fitted)

    @property
    def is_radial(self) -> bool:
        return True

    def multiplier(self, dual_length: float) -> float:
        return self.penalty

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        square = math.fsum(dual * dual)
        multiple = min(gain / square, self.penalty / height if height > 0 else math.inf)
        return multiple * (gain - multiple * square / 2)

    def height_for(self, y: Array, dual: Array, gain: float, bound: float) -> float:
        room = gain**2 - 2 * float(dual @ dual) * bound
        return self.penalty * (gain + math.sqrt(room)) / (2 * bound) if room >= 0 else 0.0

    def describe(self) -> str:
        return f"squared loss with penalty {self.penalty:g}"

    @classmethod
    def usage(cls) -> Message:
        return spelled("the loss Squared(penalty)", "--loss squared --penalty P")

    def tie_fault(self, violation: float, slack: float) -> None:
        return None

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        if not given:
            raise InputError("--loss squared needs --penalty P; `varspace path` tries many")
        return cls(**given)
