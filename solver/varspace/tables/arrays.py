"""Tables from NumPy's arrays."""

import math
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varspace.common.checks import real_array
from varspace.common.errors import InputError
from varspace.io import npz
from varspace.tables.arguments import SHEET
from varspace.tables.table import Column, Table, check_size, listed, quoted


def table_of_array(data: bytes) -> Table:
    return _table(_named_parts("", npz.read_array(data, _check_header)), [])


def table_of_archive(archive: zipfile.ZipFile, sheet: str | int | None) -> Table:
    """The arrays side by side, or the one that `sheet` names."""
    members = {npz.name_of(name): name for name in archive.namelist() if name.endswith(".npy")}
    if sheet is not None:
        if sheet not in members:
            raise InputError(
                f"there is no array {sheet!r}; pass "
                + SHEET
                + f" with one of {listed(list(members))}"
            )
        return table_of_array(npz.unpack(archive, members[str(sheet)]))
    parts = []
    notes = []
    for name, array in npz.read_arrays(archive, members.values(), _check_header).items():
        if array.ndim:
            parts += _named_parts(name, array)
        else:
            notes.append(f"Skipped {quoted(name)}, which is a single value.")
    # The name of a lone matrix says nothing about its columns.
    if len(parts) == 1 and parts[0][1].ndim == 2:
        parts = [("", parts[0][1])]
    return _table(parts, notes)


def _check_header(_: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InputError(
            "an array holds pickled objects, which could run code; save it with dtype=float"
        )
    check_size(shape[0] if shape else 1, math.prod(max(size, 1) for size in shape))


def _named_parts(name: str, array: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    return [(field, array[field]) for field in array.dtype.names or ()] or [(name, array)]


def _table(parts: list[tuple[str, NDArray[Any]]], notes: list[str]) -> Table:
    columns: list[Column] = []
    for name, array in parts:
        what = f"array {quoted(name)}" if name else "the array"
        if array.ndim not in (1, 2) or not array.size:
            raise InputError(
                f"{what} has shape {array.shape}; save shape (N,) or (N, k), one point a row"
            )
        if len(array) != len(parts[0][1]):
            raise InputError(
                f"{what} has {len(array)} rows but {quoted(parts[0][0])} has {len(parts[0][1])}; "
                "save arrays of one length, or choose one with " + SHEET
            )
        width = len(columns) + array.size // len(array)
        check_size(len(array), len(array) * width, width)
        if array.dtype.kind in "US" and array.ndim == 1 and len(parts) > 1:
            text = dict(enumerate(map(str, array.tolist())))
            columns.append(Column(len(columns) + 1, name, np.full(len(array), np.nan), text))
            continue
        with np.errstate(invalid="ignore"):
            block = real_array(array, what).reshape(len(array), -1).T
        for place, values in enumerate(block, 1):
            heading = f"{name}{place}" if name and len(block) > 1 else name
            columns.append(Column(len(columns) + 1, heading, values))
    if not columns:
        raise InputError("there are no arrays with rows; save X and y with numpy.savez")
    return Table(tuple(columns), np.arange(1, len(columns[0].values) + 1), tuple(notes), "row")
