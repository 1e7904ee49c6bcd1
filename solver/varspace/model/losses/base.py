"""A loss as users give it: its settings, its words, and the misfit that it makes of targets."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from varspace.common.checks import Array, as_number
from varspace.common.errors import InputError
from varspace.common.messages import Message, option, spelled
from varspace.model.losses.misfit import Misfit
from varspace.model.outputs import lengths


@dataclass(frozen=True)
class Flag:
    """One setting of a loss on the command line: a number, or one of `choices`."""

    name: str
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Loss(ABC):
    """Its fields are its settings, and are saved under their names."""

    kind: ClassVar[str]  # its name in saved fits and after --loss
    flags: ClassVar[tuple[Flag, ...]] = ()
    is_penalised: ClassVar[bool] = False  # whether the objective is more than the norm
    takes_labels: ClassVar[bool] = False  # whether y must be ±1
    takes_classes: ClassVar[bool] = False  # whether y names classes, each of which has an output

    @abstractmethod
    def misfit(self, y: Array, weights: Array) -> Misfit:
        """What it asks of the fitted values, for these targets and positive sample weights."""

    @abstractmethod
    def describe(self) -> str:
        """For the title of a summary."""

    @classmethod
    @abstractmethod
    def usage(cls) -> Message:
        """How to ask for this loss."""

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        """`given` holds those of its `flags` that were typed."""
        return cls(**given)

    @property
    def interpolates(self) -> bool:
        return False

    @property
    def takes_weights(self) -> bool:
        """Whether the size of a positive sample weight changes anything."""
        return self.is_penalised

    @property
    def takes_several_outputs(self) -> bool:
        """Whether it has a form for rows that are vectors."""
        return self.interpolates

    def residuals(self, y: Array, fitted: Array) -> Array:
        """The figures of which a solution reports the largest."""
        return np.maximum(1 - y * fitted, 0.0) if self.takes_labels else lengths(fitted - y)


@dataclass(frozen=True)
class Penalised(Loss):
    """A weighted sum of one term for each row, plus `penalty` times the norm."""

    penalty: float

    is_penalised = True
    flags = (Flag("penalty", "minimise the loss plus P·norm (by default the squared loss)", "P"),)

    def __post_init__(self) -> None:
        name = spelled("penalty (leave out the loss to interpolate)", "--penalty")
        penalty = as_number(self.penalty, name, low=0)
        if penalty == 0:
            raise InputError(option("penalty") + " must be above 0; " + self._without_penalty())
        object.__setattr__(self, "penalty", penalty)

    def _without_penalty(self) -> Message:
        if self.takes_labels:
            return "its limit at 0 is " + spelled("Margin()", "--loss margin")
        return spelled("leave out the loss", "leave out --loss and --penalty") + " to interpolate"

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
