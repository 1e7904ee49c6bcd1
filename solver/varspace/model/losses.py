"""What it means to fit the data. `None` stands for interpolation."""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, as_number
from varspace.common.errors import InputError


@dataclass(frozen=True)
class Squared:
    """Minimise ½·Σ(f(x_i) − y_i)² + penalty·norm."""

    penalty: float

    def __post_init__(self) -> None:
        penalty = as_number(self.penalty, "penalty (leave out the loss to interpolate)", low=0)
        if penalty == 0:
            raise InputError("penalty must be above 0; leave out the loss to interpolate")
        object.__setattr__(self, "penalty", penalty)


@dataclass(frozen=True)
class Within:
    """Minimise the norm subject to ‖f(X) − y‖ ≤ radius, in the norm `ord`: 2 or inf."""

    radius: float
    ord: float = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", as_number(self.radius, "radius", low=0))
        if not isinstance(self.ord, int | float) or self.ord not in (2, math.inf):
            raise InputError(f"ord must be 2 or math.inf, not {self.ord!r}")


@dataclass(frozen=True)
class Margin:
    """Minimise the norm subject to y_i·f(x_i) ≥ 1, for labels y_i = ±1."""


Loss = Squared | Within | Margin | None


def interpolates(loss: Loss) -> bool:
    return loss is None or (isinstance(loss, Within) and loss.radius == 0)


def row_limits(loss: Loss, y: Array) -> tuple[Array, Array] | None:
    """The interval allowed to each f(x_i), for the losses that treat rows one by one."""
    if interpolates(loss):
        return y, y
    if isinstance(loss, Margin):
        return np.where(y > 0, y, -np.inf), np.where(y > 0, np.inf, y)
    if isinstance(loss, Within) and loss.ord == math.inf:
        return y - loss.radius, y + loss.radius
    return None


def objective(loss: Loss, y: Array, fitted: Array, norm: float) -> float:
    if isinstance(loss, Squared):
        return float(np.sum((fitted - y) ** 2) / 2 + loss.penalty * norm)
    return norm


def residual(loss: Loss, y: Array, fitted: Array) -> float:
    """max |f(x_i) − y_i|; for Margin, the worst shortfall."""
    if isinstance(loss, Margin):
        return max(0.0, float((1 - y * fitted).max()))
    return float(np.abs(fitted - y).max())


def violation(loss: Loss, y: Array, fitted: Array) -> float:
    """How far the fitted values are from meeting the constraint."""
    if isinstance(loss, Squared):
        return 0.0
    if isinstance(loss, Within):
        return max(0.0, float(np.linalg.norm(fitted - y, loss.ord)) - loss.radius)
    return residual(loss, y, fitted)


def dual_value(loss: Loss, y: Array, dual: Array, height: float, slip: float = 0.0) -> float:
    """The lower bound from the best multiple of p, given h_L(p) ≤ height.

    p must be orthogonal to the free part. `slip` is subtracted from p·y to allow for rounding.
    """
    # The bound ignores the scale of p. Dividing by a power of two is exact, and avoids underflow.
    exponent = math.frexp(float(np.abs(dual).max()))[1]
    with np.errstate(over="ignore"):
        dual, (height, slip) = (
            np.ldexp(dual, -exponent),
            np.ldexp([height, slip], -exponent).tolist(),
        )
    gain = math.fsum(dual * y) - slip
    if isinstance(loss, Within):
        gain -= loss.radius * float(np.linalg.norm(dual, 2 if loss.ord == 2 else 1)) * (1 + 1e-13)
    if not gain > 0 or (isinstance(loss, Margin) and (dual * y < 0).any()):
        return 0.0
    if isinstance(loss, Squared):
        square = math.fsum(dual * dual)
        multiple = min(gain / square, loss.penalty / height if height > 0 else math.inf)
        return multiple * (gain - multiple * square / 2)
    return gain / height if height > 0 else math.inf
