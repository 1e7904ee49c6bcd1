"""Formulas for a user's own σ, of which only the values are known, and any stated bounds."""

import math
from collections.abc import Callable

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.tolerances import NOISE, ROUNDING, SAME_OBJECTIVE
from varspace.model.activations import spline
from varspace.model.activations.formulas import Formulas, Jet

Function = Callable[[Array], Array]

_STEP = 1e-5  # of a central difference: near the cube root of ε, where σ′ is most accurate
_BENDING_RANGE = 16.0  # activations bend within this |t|, so it is checked on an even grid
_GRID_STEPS = 2048  # on each side of 0: a power of 2, so that the grid is exact and holds 0
_CENTRED = 1e-15  # the largest |σ(0)|: what rounding leaves of a difference of order 1
_TABLE = (7, 5)  # any shape will do that no normalisation leaves alone
_SAME_VALUE = 1e-6  # vector and scalar code may round differently, even in single precision
_CHORD_EXPONENTS = np.arange(-30, 60, 1 / 16)  # of 2: the sizes of t at which slopes are checked

# Limits are read off the chords σ(t)/t at t = ±2^exponent. Uneven gaps expose a σ that oscillates.
_TINY_EXPONENTS = [-150, -223, -300]  # only the linear term is left
_NEAR_EXPONENTS = [-18, -19, -22, -25]  # a formula that cancels still has half of its digits
_FAR_EXPONENTS = [150, 223, 300, 499]  # up to where squares overflow
_CONVERGED = 10 * NOISE  # tiny or far chords differ by a long formula's rounding at most
_NEARLY_CONVERGED = 1e-3  # near chords also differ by about σ″·t
_SAME_LIMIT = 10 * _NEARLY_CONVERGED  # tiny chords further than this from near ones have cancelled
_LINEAR_BELOW = 1e-90  # the last tiny chord: nothing smaller has been checked
_CANCELS_BELOW = 1e-8  # about √ε: below it the line is more accurate than a formula that cancels

_LIMIT_REMEDY = (
    "σ(st)/s must converge both as s → 0 and as s → ∞, so σ needs a slope on each side of 0 and at "
    "most linear growth. Continue it linearly beyond some point, or use 'relu_power' for powers"
)


def from_function(
    name: str,
    function: Function,
    lipschitz: float | None = None,
    variation: float | None = None,
    fourth_derivative: float | None = None,
) -> Formulas:
    """Check that `function` is an activation, and find its two limits numerically."""

    def value(z: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(function(np.array(z)))  # a copy, in case it works in place
        if values.dtype.kind == "c":
            raise TypeError("its values are complex, not real")
        return values.astype(float, copy=False)

    def jet(z: Array) -> Jet:
        step = _STEP * (1 + np.abs(z))
        below = value(z - step)
        middle = value(z)
        above = value(z + step)
        parts = [middle, (above - below) / (2 * step), (above - 2 * middle + below) / step**2]
        level, first, second = np.array(parts, order="C")  # whatever layout the function returns
        return level, first, second

    _check_values(name, value)
    (left, left_floor), (right, right_floor) = (_slope_at_zero(name, value, s) for s in (-1, 1))
    at_infinity = (_slope_at_infinity(name, value, -1), _slope_at_infinity(name, value, 1))
    if lipschitz is not None:
        _check_lipschitz(name, value, lipschitz)
    if variation is not None:
        _check_variation(name, value, variation)
    # Λ bounds the slope too.
    steepest = min(bound for bound in (lipschitz, variation, math.inf) if bound is not None)
    stand_in = None
    if fourth_derivative is not None:
        _check_fourth(name, value, fourth_derivative)
        steepest = min(steepest, spline.steepest_slope(value, fourth_derivative))
        stand_in = spline.stand_in(value, fourth_derivative, steepest)
    return Formulas(
        value=value,
        jet=jet,
        at_zero=(left, right),
        at_infinity=at_infinity,
        lipschitz=steepest,
        linear_below=max(left_floor, right_floor),
        stated_growth=variation,
        stand_in=stand_in,
    )


def _check_values(name: str, value: Function) -> None:
    points = np.linspace(-_BENDING_RANGE, _BENDING_RANGE, 2 * _GRID_STEPS + 1)[None, :]
    try:
        values = value(points)
        again = value(points)
        # The same inputs in other company: a table of some of them, and one alone.
        chosen = np.random.default_rng(0).integers(points.size, size=_TABLE)
        regrouped = [(rows, value(points[0, rows])) for rows in (chosen, chosen[:1, :1])]
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"activation {name!r} fails on a NumPy array ({error}); it must act entry by entry on "
            "any shape, so write it with NumPy functions, or as an elementwise PyTorch module"
        ) from error
    if values.shape != points.shape or not np.isfinite(values).all():
        raise InputError(
            f"activation {name!r} must map an array to finite values of the same shape; "
            "write it entry by entry, for all real numbers"
        )
    if not _are_same(values, again):
        raise InputError(
            f"activation {name!r} is random: two calls on the same inputs differ; take the "
            "randomness out, as .eval() does for a PyTorch module"
        )
    if not all(_are_same(values[0, rows], others) for rows, others in regrouped):
        raise InputError(
            f"activation {name!r} is not elementwise: its value at one input depends on the "
            "others; write it entry by entry, without normalisation or pooling"
        )
    at_origin = float(values[0, _GRID_STEPS])
    if abs(at_origin) > _CENTRED:
        raise InputError(
            f"activation {name!r} has σ(0) = {at_origin:.6g}, so σ(st)/s blows up as s → 0; "
            "centre it: use σ(t) − σ(0)"
        )


def _are_same(values: Array, others: Array) -> bool:
    return values.shape == others.shape and np.allclose(values, others, _SAME_VALUE, _SAME_VALUE)


def _check_fourth(name: str, value: Function, fourth: float) -> None:
    if (least := spline.least_fourth(value)) > fourth:
        raise InputError(
            f"activation {name!r} has (1 + |t|)⁵·|σ⁗(t)| ≥ {least:.6g}, above fourth_derivative="
            f"{fourth:g}; pass a true bound, which may be generous, or none. There is none if σ′, "
            "σ″ or σ‴ jumps away from 0"
        )


def _checked_points() -> Array:
    """The scales make every size of input matter."""
    sizes = np.union1d(np.linspace(0, _BENDING_RANGE, _GRID_STEPS + 1), 2.0**_CHORD_EXPONENTS)
    return np.append(-sizes[:0:-1], sizes)


def _check_variation(name: str, value: Function, variation: float) -> None:
    """Add up the changes between the slopes of chords, less what rounding can explain."""
    points = _checked_points()
    values = value(points)
    with np.errstate(invalid="ignore"):
        errors = np.pad(ROUNDING * (1 + np.abs(values[1:])) / np.diff(points), 1)
        changes = np.abs(np.diff(np.diff(values) / np.diff(points), prepend=0, append=0))
        least = float(np.nansum(np.maximum(changes - errors[1:] - errors[:-1], 0.0))) / 2
    if least > variation * (1 + SAME_OBJECTIVE):
        raise InputError(
            f"activation {name!r} has Λ ≥ {least:.6g}, above variation={variation:g}; Λ is half of "
            "|σ′(−∞)| + the total variation of σ′ + |σ′(∞)|, so pass a true bound, or none"
        )


def _check_lipschitz(name: str, value: Function, lipschitz: float) -> None:
    """Look for a chord that is too steep."""
    points = _checked_points()
    values = value(points)
    with np.errstate(invalid="ignore"):
        rounding = ROUNDING * (1 + lipschitz + np.abs(values[1:]))
        steepest = float(np.nanmax((np.abs(np.diff(values)) - rounding) / np.diff(points)))
    # A bound is off by as much as the constant, so an excess that no objective shows may pass.
    if steepest > lipschitz * (1 + SAME_OBJECTIVE):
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
    near = _chords(value, side, _NEAR_EXPONENTS)
    tiny = _chords(value, side, _TINY_EXPONENTS)
    if _agree(tiny, _CONVERGED) and _agree(np.array([tiny[0], near[-1]]), _SAME_LIMIT):
        return float(tiny[-1]) + 0.0, _LINEAR_BELOW
    if _agree(near, _NEARLY_CONVERGED):
        # The function cancels near 0, as log(1 + e^t) − log 2 does: extrapolate from further out.
        return float(2 * near[1] - near[0]), _CANCELS_BELOW
    raise InputError(f"activation {name!r} has no limit σ_0. {_LIMIT_REMEDY}")


def _slope_at_infinity(name: str, value: Function, side: int) -> float:
    far = _chords(value, side, _FAR_EXPONENTS)
    if _agree(far, _CONVERGED):
        return float(far[-1]) if abs(far[-1]) > _CONVERGED else 0.0
    raise InputError(
        f"activation {name!r} has no limit σ_∞, or overflows on large inputs. {_LIMIT_REMEDY}; "
        "if it only overflows, rewrite it, for instance with np.logaddexp"
    )
