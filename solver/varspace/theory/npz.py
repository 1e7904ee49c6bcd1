"""Read a network's layers from an .npz file, without trusting the file."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.theory.layers import Layer, checked_layers

_MOST_ENTRIES = limits.MAX_FILE_BYTES // 8
_REMEDY = "write it with numpy.savez(path, W1=..., b1=..., W2=..., b2=...)"
_DAMAGE = (
    OSError, EOFError, ValueError, TypeError, OverflowError, RuntimeError, SyntaxError, TokenError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def read_npz(path: Path) -> list[Layer]:
    """The arrays W1, …, WL, with any of b1, …, bL and V1, …, V(L−2)."""
    try:
        arrays = _arrays(path)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"cannot read {path} as an .npz file ({error}); {_REMEDY}") from error
    depth = sum(bool(re.fullmatch(r"W\d+", name)) for name in arrays)
    matrices, biases, inner = (
        [arrays.pop(f"{letter}{k}", None) for k in range(1, count + 1)]
        for letter, count in (("W", depth), ("b", depth), ("V", depth - 2))
    )
    if arrays or depth < 2:
        fault = f"has no place for the array {min(arrays)!r}" if arrays else "lacks W1 or W2"
        raise InputError(f"{path} {fault}; number the layers from 1 without gaps, and {_REMEDY}")
    return checked_layers(matrices, biases, inner)


def _arrays(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    _check_size(path, path.stat().st_size <= limits.MAX_FILE_BYTES)
    arrays, entries = {}, 0
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _check_size(path, sum(member.file_size for member in members) <= limits.MAX_FILE_BYTES)
        for member in members:
            name = member.filename.removesuffix(".npy")
            if name in arrays or member.compress_type > zipfile.ZIP_DEFLATED:
                raise InputError(f"{path} stores {name!r} twice or in an unknown way; {_REMEDY}")
            with archive.open(member) as stream:
                # NumPy allocates what the header claims, so the header is checked first.
                old = npy.read_magic(stream) == (1, 0)
                header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = header(stream)
                if dtype.kind not in "biuf":
                    raise InputError(
                        f"{name!r} in {path} holds {dtype} entries, and pickles are never loaded; "
                        f"with one array of real numbers per name, {_REMEDY}"
                    )
                entries += abs(math.prod(shape))
                _check_size(path, entries <= _MOST_ENTRIES)
                stream.seek(0)
                arrays[name] = npy.read_array(stream, allow_pickle=False)
    return arrays


def _check_size(path: Path, small_enough: bool) -> None:
    if not small_enough:
        raise InputError(
            f"{path} unpacks to more than the limit of {limits.MAX_FILE_BYTES // 2**20} MiB; "
            "if you trust it, load it yourself and pass the arrays"
        )
