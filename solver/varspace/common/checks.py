"""Turn what users pass into float64 arrays and plain numbers, or say what is wrong with it."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varspace.common.errors import InputError
from varspace.common.messages import name_rows

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def frozen(values: ArrayLike) -> Array:
    """A read-only float64 copy."""
    array = np.array(values, dtype=float, order="C")
    array.flags.writeable = False
    return array


def real_array(values: Any, name: str) -> Array:
    """A float64 copy of anything that holds real numbers. NaN and infinity pass."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    if np.ma.isMaskedArray(values) and values.dtype.kind in "biuf":
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a rectangular array of numbers; give every row the same length"
        ) from error
    kinds = {array.dtype.kind}
    if array.dtype.kind == "O":
        kinds = {np.asarray(entry).dtype.kind for entry in array.flat if np.isscalar(entry)}
    if "c" in kinds:
        raise InputError(f"{name} is complex; pass its real and imaginary parts as real columns")
    if kinds & set("USMmV"):
        raise InputError(f"{name} holds text or dates; convert them to numbers first")
    try:
        with np.errstate(over="ignore"):
            return np.array(array, dtype=float, order="C")
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{name} holds entries that are not real numbers ({error}); convert or drop them"
        ) from error


def finite_array(values: Any, name: str) -> Array:
    """As `real_array`, but NaN and infinity are refused by row."""
    array = real_array(values, name)
    if not np.isfinite(array).all():
        rows = np.unique(np.nonzero(~np.isfinite(np.atleast_1d(array)))[0])
        raise InputError(
            f"{name} has NaN or infinite values in " + name_rows(rows) + "; drop or fill them", rows
        )
    return array


def as_inputs(X: Any, name: str = "X") -> Array:
    """Points as an (N, d) array; a flat array is N points in one dimension."""
    array = finite_array(X, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has shape {array.shape}; pass shape (N,) or (N, d)")
    if array.size == 0:
        raise InputError(f"{name} is empty (shape {array.shape}); pass at least one point")
    return array.reshape(len(array), -1)


def as_targets(y: Any, n_rows: int) -> Array:
    """One value per row, as an (N,) array."""
    array = finite_array(y, "y")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"y has shape {array.shape}; pass one value per row, and fit several outputs one by one"
        )
    if len(array) != n_rows:
        unmatched = range(min(n_rows, len(array)), max(n_rows, len(array)))
        raise InputError(
            f"X has {n_rows} rows but y has {len(array)}, which leaves {name_rows(unmatched)} "
            "without a partner; pass one y per row of X"
        )
    return array


def as_number(value: Any, name: str, *, low: float = -math.inf, strict: bool = False) -> float:
    """A finite number that is at least `low`, or above it if `strict`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if math.isfinite(number) and (number > low if strict else number >= low):
            return number
    limit = "" if low == -math.inf else f" {'above' if strict else 'of at least'} {low:g}"
    raise InputError(name + f" must be a finite number{limit}, not {value!r}")


def as_count(value: Any, name: str, low: int, high: int | None = None) -> int:
    """A whole number in [low, high]."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if whole and low <= value and (high is None or value <= high):
        return int(value)
    span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
    raise InputError(name + f" must be a whole number {span}, not {value!r}")


def as_choice(value: Any, name: str, choices: Collection[str | None]) -> Any:
    """One of `choices`."""
    if (value is None or isinstance(value, str)) and value in choices:
        return value
    raise InputError(name + f" must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_flag(value: Any, name: str) -> bool:
    """True or False, and nothing that merely behaves like them."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(name + f" must be True or False, not {value!r}")
