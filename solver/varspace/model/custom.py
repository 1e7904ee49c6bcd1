"""Formulas for a user's own σ, of which only the values are known."""

import math
from collections.abc import Callable

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.tolerances import EPSILON
from varspace.model.formulas import Formulas, Jet

Function = Callable[[Array], Array]

_LIMIT_REMEDY = (
    "σ(st)/s must converge both as s → 0 and as s → ∞, so σ needs a slope on each side of 0 and at "
    "most linear growth. Continue it linearly beyond some point, or use 'relu_power' for powers"
)


def from_function(name: str, function: Function, lipschitz: float | None) -> Formulas:
    """Check that `function` is an activation, and find its two limits numerically."""

    def value(z: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(function(np.array(z)))  # a copy, in case it works in place
        if values.dtype.kind == "c":
            raise TypeError("its values are complex, not real")
        return values.astype(float, copy=False)

    def jet(z: Array) -> Jet:
        step = 1e-5 * (1 + np.abs(z))
        below, middle, above = value(z - step), value(z), value(z + step)
        return middle, (above - below) / (2 * step), (above - 2 * middle + below) / step**2

    _check_values(name, value)
    (left, left_floor), (right, right_floor) = (_slope_at_zero(name, value, s) for s in (-1, 1))
    at_infinity = (_slope_at_infinity(name, value, -1), _slope_at_infinity(name, value, 1))
    if lipschitz is not None:
        _check_lipschitz(name, value, lipschitz)
    return Formulas(
        value, jet, (left, right), at_infinity, math.inf if lipschitz is None else lipschitz,
        linear_below=max(left_floor, right_floor),
    )  # fmt: skip


def _check_values(name: str, value: Function) -> None:
    points = np.linspace(-16, 16, 4097)[None, :]
    try:
        values = value(points)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"activation {name!r} fails on a NumPy array ({error}); write it with NumPy functions"
        ) from error
    if values.shape != points.shape or not np.isfinite(values).all():
        raise InputError(
            f"activation {name!r} must map an array to finite values of the same shape; "
            "write it entry by entry, for all real numbers"
        )
    at_origin = float(values[0, 2048])
    if abs(at_origin) > 1e-15:
        raise InputError(
            f"activation {name!r} has σ(0) = {at_origin:.6g}, so σ(st)/s blows up as s → 0; "
            "centre it: use σ(t) − σ(0)"
        )


def _check_lipschitz(name: str, value: Function, lipschitz: float) -> None:
    """Look for a chord that is too steep. The scales make every size of input matter."""
    sizes = np.union1d(np.linspace(0, 16, 2049), 2.0 ** np.arange(-30, 60, 1 / 16))
    points = np.append(-sizes[:0:-1], sizes)
    values = value(points)
    with np.errstate(invalid="ignore"):
        rounding = 64 * EPSILON * (1 + lipschitz + np.abs(values[1:]))
        steepest = float(np.nanmax((np.abs(np.diff(values)) - rounding) / np.diff(points)))
    if steepest > lipschitz * (1 + 1e-9):
        raise InputError(
            f"activation {name!r} has a slope of {steepest:.6g}, above lipschitz={lipschitz:g}; "
            "pass a true bound, or none"
        )


def _chords(value: Function, side: int, exponents: list[int]) -> Array:
    points = side * 2.0 ** np.array(exponents)
    with np.errstate(all="ignore"):
        return value(points) / points


def _agree(slopes: Array, tolerance: float) -> bool:
    return bool(np.isfinite(slopes).all() and np.ptp(slopes) <= tolerance * (1 + abs(slopes[0])))


def _slope_at_zero(name: str, value: Function, side: int) -> tuple[float, float]:
    """The slope, and the |t| below which it is more accurate than the function."""
    near = _chords(value, side, [-18, -19, -22, -25])
    tiny = _chords(value, side, [-150, -223, -300])
    if _agree(tiny, 1e-12) and _agree(np.array([tiny[0], near[-1]]), 1e-2):
        return float(tiny[-1]) + 0.0, 1e-90
    if _agree(near, 1e-3):
        # The function cancels near 0, as log(1 + e^t) − log 2 does: extrapolate from further out.
        return float(2 * near[1] - near[0]), 1e-8
    raise InputError(f"activation {name!r} has no limit σ_0. {_LIMIT_REMEDY}")


def _slope_at_infinity(name: str, value: Function, side: int) -> float:
    far = _chords(value, side, [150, 223, 300, 499])
    if _agree(far, 1e-12):
        return float(far[-1]) if abs(far[-1]) > 1e-12 else 0.0
    raise InputError(
        f"activation {name!r} has no limit σ_∞, or overflows on large inputs. {_LIMIT_REMEDY}; "
        "if it only overflows, rewrite it, for instance with np.logaddexp"
    )
