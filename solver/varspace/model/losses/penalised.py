"""A weighted sum of one term per row, plus a multiple of the norm."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

from varspace.common.checks import Array, as_number
from varspace.common.errors import InputError
from varspace.common.messages import Message, option, spelled
from varspace.model.losses.base import Flag, Loss


@dataclass(frozen=True)
class Penalised(Loss):
    penalty: float

    is_penalised = True
    flags = (Flag("penalty", "minimise the loss plus P·norm (by default the squared loss)", "P"),)

    def __post_init__(self) -> None:
        name = spelled("penalty (leave out the loss to interpolate)", "--penalty")
        if (penalty := as_number(self.penalty, name, low=0)) == 0:
            raise InputError(option("penalty") + " must be above 0; " + self._without_penalty())
        object.__setattr__(self, "penalty", penalty)

    def _without_penalty(self) -> Message:
        if self.takes_labels:
            return "its limit at 0 is " + spelled("Margin()", "--loss margin")
        return spelled("leave out the loss", "leave out --loss and --penalty") + " to interpolate"

    @abstractmethod
    def terms(self, y: Array, fitted: Array) -> Array:
        """Each row's, before its weight."""

    @property
    def takes_weights(self) -> bool:
        return True

    def violation(self, y: Array, fitted: Array) -> float:
        return 0.0

    def misses(self, y: Array, fitted: Array) -> Array:
        return self.weights_for(y) * self.terms(y, fitted)

    def objective(self, y: Array, fitted: Array, norm: float) -> float:
        return float(self.misses(y, fitted).sum() + self.penalty * norm)

    @property
    def norm_price(self) -> float:
        return self.penalty

    def with_norm_price(self, price: float) -> Self:
        return replace(self, penalty=price).weighted(self.sample_weight)

    def shortfall(self, y: Array, fitted: Array) -> float:
        return self.residual(y, fitted)

    def _distance(self, y: Array, dual: Array, gain: float) -> float:
        """The furthest that the exactly orthogonal dual can be from p, given this gain."""
        return max(math.fsum(dual * y) - gain, 0.0) / self.dual_slope(y[dual != 0])

    def describe(self) -> str:
        return f"{self.kind} loss with penalty {self.penalty:g}"

    @classmethod
    def usage(cls) -> Message:
        return spelled(f"the loss {cls.__name__}(penalty)", f"--loss {cls.kind} --penalty P")

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        if not given:
            raise InputError(f"--loss {cls.kind} needs --penalty P; `varspace path` tries many")
        return cls(**given)
