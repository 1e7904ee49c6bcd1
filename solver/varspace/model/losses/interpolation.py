"""f(x_i) = y_i."""

from dataclasses import dataclass

from varspace.common.checks import Array
from varspace.common.messages import Message, spelled
from varspace.model.losses.base import Loss
from varspace.model.losses.cone import Cone
from varspace.model.losses.squared import Squared
from varspace.model.losses.within import Within


@dataclass(frozen=True)
class Interpolation(Loss):
    kind = "interpolation"

    def cone(self, y: Array) -> Cone:
        return Cone.of(y)

    def violation(self, y: Array, fitted: Array) -> float:
        return self.residual(y, fitted)

    @property
    def interpolates(self) -> bool:
        return True

    def row_limits(self, y: Array) -> tuple[Array, Array]:
        return y, y

    def describe(self) -> str:
        return "interpolation"

    @classmethod
    def usage(cls) -> Message:
        return spelled("leave out the loss", "leave out --loss")

    def tie_fault(self, violation: float) -> str:
        average = spelled("average the ties", "average them with --ties mean")
        return (
            "no function interpolates them; " + average + ", or allow for noise with "
            + Squared.usage() + " or " + Within.usage()
        )  # fmt: skip

    @property
    def argument(self) -> None:
        return None

    def to_json(self) -> None:
        return None
