"""NumPy's .npy and .npz files. Nothing is unpickled, and no size is taken on trust.

Callers word the refusals, since the remedy for a table is not that for a network.
"""

import contextlib
import io
import math
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from varspace.common import limits
from varspace.common.errors import InputError

HeaderCheck = Callable[[str, tuple[int, ...], np.dtype[Any]], None]
"""Sees an array's name, shape and type before anything is allocated, and raises to refuse it."""

_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others inflate without a bound
_LONGEST_CAUSE = 100  # characters; a parser may quote all that it failed on


def most_entries() -> int:
    """As many float64 numbers as the largest file holds."""
    return limits.MAX_FILE_BYTES // np.dtype(float).itemsize


def check_archive(
    archive: zipfile.ZipFile,
    *,
    too_large: str,
    unusual: Callable[[str], str],
    most_bytes: int | None = None,
) -> None:
    """Refuse what cannot be unpacked within the limit. `unusual` gets the member's name."""
    if sum(member.file_size for member in archive.infolist()) > (
        most_bytes or limits.MAX_FILE_BYTES
    ):
        raise InputError(too_large)
    for member in archive.infolist():
        if member.compress_type not in _BOUNDED_METHODS:
            raise InputError(unusual(name_of(member.filename)))


def name_of(member: str) -> str:
    return member.removesuffix(".npy")


def unpack(archive: zipfile.ZipFile, member: str) -> bytes:
    # Without a size, zipfile would inflate all there is before it noticed a false one.
    with archive.open(member) as file:
        return file.read(archive.getinfo(member).file_size + 1)


def read_arrays(
    archive: zipfile.ZipFile, members: Iterable[str], check: HeaderCheck
) -> dict[str, NDArray[Any]]:
    """These members of an archive that has passed `check_archive`, by name."""
    return {
        name_of(member): read_array(unpack(archive, member), check, name_of(member))
        for member in members
    }


def read_array(data: bytes, check: HeaderCheck, name: str = "") -> NDArray[Any]:
    file = io.BytesIO(data)
    major, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    # NumPy allocates what the header claims, so the header is checked first.
    check(name, shape, dtype)
    if math.prod(shape) * dtype.itemsize > len(data) - file.tell():
        raise EOFError(f"too short for an array of shape {shape}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


@contextlib.contextmanager
def damage_explained(explain: Callable[[str], str]) -> Iterator[None]:
    """zipfile, NumPy and openpyxl raise almost any exception on a damaged file."""
    try:
        # They also warn of styles and extensions, which have no bearing on the numbers.
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(explain(str(error)[:_LONGEST_CAUSE] or type(error).__name__)) from error
