"""The losses that users can name. A new one is a class here and an entry in `LOSSES`."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from varspace.common.checks import Array, as_number
from varspace.common.errors import InputError
from varspace.common.messages import Message, spelled
from varspace.model.losses.base import Flag, Loss, Penalised
from varspace.model.losses.linear import Budget, Limits, Slopes
from varspace.model.losses.logistic import LogisticTerms
from varspace.model.losses.misfit import Misfit
from varspace.model.losses.softmax import SoftmaxTerms
from varspace.model.losses.squares import Ellipsoid, Squares

_ORDERS = {1: "¹", 2: "²", math.inf: "∞"}


@dataclass(frozen=True)
class Interpolation(Loss):
    """Minimise the norm subject to f(x_i) = y_i. Users write `None` for it."""

    kind = "interpolation"

    def misfit(self, y: Array, weights: Array) -> Misfit:
        return Limits.around(y, 0.0)

    @property
    def interpolates(self) -> bool:
        return True

    def describe(self) -> str:
        return "interpolation"

    @classmethod
    def usage(cls) -> Message:
        return spelled("leave out the loss", "leave out --loss")


@dataclass(frozen=True)
class Squared(Penalised):
    """Minimise ½·Σ(f(x_i) − y_i)² + penalty·norm."""

    kind = "squared"

    def misfit(self, y: Array, weights: Array) -> Misfit:
        return Squares(y, weights, self.penalty)

    @property
    def takes_several_outputs(self) -> bool:
        return True


@dataclass(frozen=True)
class Absolute(Penalised):
    """Minimise Σ|f(x_i) − y_i| + penalty·norm."""

    kind = "absolute"

    def misfit(self, y: Array, weights: Array) -> Misfit:
        return Slopes(y, weights, self.penalty, low=-weights, high=weights)


@dataclass(frozen=True)
class Within(Loss):
    """Minimise the norm subject to ‖f(X) − y‖ ≤ radius, in the norm `ord`: 1, 2 or inf."""

    radius: float
    ord: float = 2

    kind = "within"
    flags = (
        Flag("within", "within: ask for ‖f(X) − y‖ ≤ R", "R"),
        Flag("ord", "the norm of --within (default: 2)", choices=("1", "2", "inf")),
    )

    def __post_init__(self) -> None:
        radius = as_number(self.radius, spelled("radius", "--within"), low=0)
        object.__setattr__(self, "radius", radius)
        if not isinstance(self.ord, int | float) or self.ord not in _ORDERS or self.ord is True:
            raise InputError(f"ord must be 1, 2 or math.inf, not {self.ord!r}")

    def misfit(self, y: Array, weights: Array) -> Misfit:
        if self.interpolates or self.ord == math.inf:
            return Limits.around(y, self.radius)
        shape = Budget if self.ord == 1 else Ellipsoid
        return shape(y, weights, self.radius)

    @property
    def interpolates(self) -> bool:
        return self.radius == 0

    @property
    def takes_weights(self) -> bool:
        return self.ord < math.inf

    @property
    def takes_several_outputs(self) -> bool:
        return self.interpolates or self.ord == 2

    def describe(self) -> str:
        return f"fit within {self.radius:g} in ℓ{_ORDERS[self.ord]}"

    @classmethod
    def usage(cls) -> Message:
        return spelled("Within(radius)", "--loss within --within R")

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        if "within" not in given:
            raise InputError("--loss within needs --within R, the distance allowed from y")
        return cls(given["within"], {"1": 1, "2": 2, "inf": math.inf}[given.get("ord", "2")])


@dataclass(frozen=True)
class Logistic(Penalised):
    """Minimise Σ log(1 + exp(−y_i·f(x_i))) + penalty·norm, for labels y_i = ±1."""

    kind = "logistic"
    takes_labels = True

    def misfit(self, y: Array, weights: Array) -> Misfit:
        return LogisticTerms(y, weights, self.penalty)


@dataclass(frozen=True)
class Softmax(Penalised):
    """Minimise Σ −log softmax(f(x_i))[y_i] + penalty·norm, with one output for each class."""

    kind = "softmax"
    takes_classes = True

    def misfit(self, y: Array, weights: Array) -> Misfit:
        return SoftmaxTerms(y, weights, self.penalty)

    @property
    def takes_several_outputs(self) -> bool:
        return True

    def residuals(self, y: Array, fitted: Array) -> Array:
        """The probability that each row gives to the other classes."""
        return ((1 - y) * special.softmax(fitted, axis=1)).sum(axis=1)

    def _without_penalty(self) -> Message:
        return Message("at 0 the weights would grow for ever, so pass a small one")


@dataclass(frozen=True)
class Hinge(Penalised):
    """Minimise Σ max(0, 1 − y_i·f(x_i)) + penalty·norm, for labels y_i = ±1."""

    kind = "hinge"
    takes_labels = True

    def misfit(self, y: Array, weights: Array) -> Misfit:
        low = np.minimum(y * weights, 0.0)
        high = np.maximum(y * weights, 0.0)
        return Slopes(y, weights, self.penalty, low, high)


@dataclass(frozen=True)
class Margin(Loss):
    """Minimise the norm subject to y_i·f(x_i) ≥ 1, for labels y_i = ±1."""

    kind = "margin"
    takes_labels = True

    def misfit(self, y: Array, weights: Array) -> Misfit:
        return Limits.beyond(y)

    def describe(self) -> str:
        return "margin 1"

    @classmethod
    def usage(cls) -> Message:
        return spelled("Margin()", "--loss margin")


LOSSES: dict[str, type[Loss]] = {
    each.kind: each for each in (Squared, Absolute, Within, Logistic, Softmax, Hinge, Margin)
}


def as_loss(loss: object) -> Loss:
    if loss is None:
        return Interpolation()
    if not isinstance(loss, Loss):
        *others, last = (f"varspace.{each.usage().split()[-1]}" for each in LOSSES.values())
        raise InputError(f"loss must be None, {', '.join(others)} or {last}, not {loss!r}")
    return loss


def as_argument(loss: Loss) -> Loss | None:
    """As users pass it to `solve`."""
    return None if isinstance(loss, Interpolation) else loss


def to_json(loss: Loss) -> dict[str, Any] | None:
    if as_argument(loss) is None:
        return None
    settings = {name: "inf" if value == math.inf else value for name, value in asdict(loss).items()}
    return {"kind": loss.kind} | settings


def from_json(stored: dict[str, Any] | None) -> Loss:
    if stored is None:
        return Interpolation()
    settings = {name: value for name, value in stored.items() if name != "kind"}
    numbers = {name: math.inf if value == "inf" else value for name, value in settings.items()}
    return LOSSES[stored["kind"]](**numbers)
