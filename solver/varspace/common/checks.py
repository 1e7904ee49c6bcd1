"""Turn what users pass into float64 arrays and plain numbers, or say what is wrong with it."""

import math
import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.common.messages import Rows, name_rows

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_MOST_AXES = 3  # more than any argument has; a list may even hold itself


def frozen(values: ArrayLike) -> Array:
    """A read-only float64 copy."""
    array = np.array(values, dtype=float, order="C")
    array.flags.writeable = False
    return array


def shape_of(values: Any) -> tuple[int, ...]:
    """The shape, without a copy. Nested lists are judged by their first entries."""
    shape: list[int] = []
    while isinstance(values, list | tuple | range) and len(shape) < _MOST_AXES:
        shape.append(len(values))
        values = values[0] if values else None
    return (*shape, *getattr(values, "shape", ()))


def _without_tensors(values: Any, axes: int = _MOST_AXES) -> Any:
    """NumPy takes no tensor that has a gradient, is sparse, is on a GPU or is bfloat16."""
    if isinstance(values, list | tuple) and axes:
        return [_without_tensors(entry, axes - 1) for entry in values]
    if not isinstance(values, sys.modules["torch"].Tensor):
        return values
    tensor = values.detach().cpu().to_dense()
    return (tensor.cdouble() if tensor.is_complex() else tensor.double()).numpy(force=True)


def real_array(values: Any, name: str) -> Array:
    """A float64 copy of anything that holds real numbers. NaN and infinity pass."""
    if sys.modules.get("torch"):
        values = _without_tensors(values)
    if hasattr(values, "toarray"):
        if math.prod(values.shape) > limits.MAX_MATRIX_ENTRIES:
            raise InputError(
                f"{name} has shape {values.shape}, past the limit of "
                f"{limits.MAX_MATRIX_ENTRIES:,} entries once it is dense; pass a part of it"
            )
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


def check_sample_size(X: Any) -> None:
    """Refuse inputs that no class of networks takes, before they are copied."""
    n, *others = shape_of(X) or (1,)
    if len(others) > 1:
        raise InputError(f"X has shape {(n, *others)}; pass shape (N,) or (N, d)")
    if (d := math.prod(others)) > limits.MAX_INPUTS:
        raise InputError(
            f"X has {d:,} columns, past the limit of {limits.MAX_INPUTS}; "
            "check that rows are points, or reduce the dimension"
        )
    if n > (most := limits.MAX_NOISY_ROWS if d > 1 else limits.MAX_ROWS_ON_A_LINE):
        raise InputError(f"X has {n:,} rows, past the limit of {most:,} here; fit a subsample")


def as_sample(X: Any) -> Array:
    """As `as_inputs`, for points that a problem will be posed on."""
    check_sample_size(X)
    return as_inputs(X)


def as_inputs(X: Any, name: str = "X") -> Array:
    """Points as an (N, d) array; a flat array is N points in one dimension."""
    array = finite_array(X, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has shape {array.shape}; pass shape (N,) or (N, d)")
    if array.size == 0:
        raise InputError(f"{name} is empty (shape {array.shape}); pass at least one point")
    return array.reshape(len(array), -1)


def as_targets(y: Any, n_rows: int) -> Array:
    """An (N,) array for one output, and an (N, T) array for several."""
    check_targets(shape_of(y) or (n_rows,), n_rows)  # before the copy, where the shape shows
    array = finite_array(y, "y")
    check_targets(array.shape, n_rows)
    return array.reshape(n_rows) if array.size == n_rows else array


def check_targets(shape: tuple[int, ...], n_rows: int) -> None:
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(f"y has shape {shape}; pass shape (N,), or (N, T) for T outputs")
    if math.prod(shape[1:]) > limits.MAX_OUTPUTS:
        raise InputError(
            f"y has {shape[1]:,} columns, past the limit of {limits.MAX_OUTPUTS:,} outputs; "
            "check that rows are points, or fit fewer outputs"
        )
    if shape[0] != n_rows:
        unmatched = range(min(n_rows, shape[0]), max(n_rows, shape[0]))
        raise InputError(
            f"X has {n_rows} rows but y has {shape[0]}, which leaves {Rows(unmatched)} "
            "without a partner; pass one y per row of X"
        )
    if (outputs := math.prod(shape[1:])) > 1:
        check_count_of_targets(n_rows, outputs)


def check_count_of_targets(n_rows: int, outputs: int) -> None:
    if n_rows * outputs > limits.MAX_TARGETS:
        raise InputError(
            f"{n_rows:,} rows times {outputs:,} outputs is past the limit of "
            f"{limits.MAX_TARGETS:,}; fit a subsample"
        )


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


def as_ranges(value: Any, name: str) -> Array:
    """One range (low, high) or a list of them, as a row for each."""
    ranges = np.atleast_2d(finite_array(value, name))
    if ranges.shape[1:] != (2,) or not len(ranges) or (ranges[:, 0] >= ranges[:, 1]).any():
        raise InputError(
            name + " must be a range (low, high) with low < high, or a list of one such "
            f"range for each input, not {value!r}"
        )
    return ranges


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
