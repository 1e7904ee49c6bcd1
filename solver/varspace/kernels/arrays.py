"""Annotations that say enough for a kernel to be compiled before its first call.

Every array is contiguous and writable. This module does not load Numba.
"""

import itertools
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Axes(NamedTuple):
    """How many an array has. On a record, how many more each of its arrays has."""

    number: int
    entries: DTypeLike = np.float64


Vector = Annotated[NDArray[np.float64], Axes(1)]
Matrix = Annotated[NDArray[np.float64], Axes(2)]
Stack = Annotated[NDArray[np.float64], Axes(3)]
SingleVector = Annotated[NDArray[np.float32], Axes(1, np.float32)]
SingleMatrix = Annotated[NDArray[np.float32], Axes(2, np.float32)]
SingleStack = Annotated[NDArray[np.float32], Axes(3, np.float32)]
Indices = Annotated[NDArray[np.int64], Axes(1, np.int64)]
IndexMatrix = Annotated[NDArray[np.int64], Axes(2, np.int64)]
IndexStack = Annotated[NDArray[np.int64], Axes(3, np.int64)]
MaskMatrix = Annotated[NDArray[np.bool_], Axes(2, np.bool_)]


def example_arguments(annotations: Iterable[Any], more_axes: int = 0) -> list[tuple[Any, ...]]:
    """One tuple for each combination of types that they allow; none if one of them is vague."""
    return list(itertools.product(*(_examples(each, more_axes) for each in annotations)))


def _examples(annotation: Any, more_axes: int) -> list[Any]:
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if annotation in (bool, int, float):
        return [annotation()]
    if origin is Union:
        return [example for part in parts for example in _examples(part, more_axes)]
    if origin is tuple:
        return example_arguments(parts, more_axes)
    if _is_record(annotation):
        fields = annotation.__annotations__.values()
        return [annotation(*values) for values in example_arguments(fields, more_axes)]
    if origin is not Annotated:
        return []
    kind, axes = parts
    if _is_record(kind):
        return _examples(kind, more_axes + axes.number)
    shape = (1,) * (more_axes + axes.number)
    return [np.zeros(shape, axes.entries)[()]]  # without axes, that is the one entry


def _is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "_fields")
