"""A network's layers, from the arrays of an .npz file."""

import math
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.files import npz
from varspace.theory.layers import Layer, checked_layers

_REMEDY = "write it with numpy.savez(path, W1=..., b1=..., W2=..., b2=...)"


def read_layers(path: Path) -> list[Layer]:
    """The arrays W1, …, WL, with any of b1, …, bL and V1, …, V(L−2)."""
    with npz.damage_explained(lambda why: f"cannot read {path} as an .npz file ({why}); {_REMEDY}"):
        arrays = _arrays(path)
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
    too_large = (
        f"{path} unpacks to more than the limit of {limits.MAX_FILE_BYTES // 2**20} MiB; "
        "if you trust it, load it yourself and pass the arrays"
    )
    entries = 0

    def unusual(name: str) -> str:
        return f"{path} stores {name!r} twice or in an unknown way; {_REMEDY}"

    def check(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        nonlocal entries
        if dtype.kind not in "biuf":
            raise InputError(
                f"{name!r} in {path} holds {dtype} entries, and pickles are never loaded; "
                f"with one array of real numbers per name, {_REMEDY}"
            )
        entries += abs(math.prod(shape))
        if entries > npz.most_entries():
            raise InputError(too_large)

    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise InputError(too_large)
    with zipfile.ZipFile(path) as archive:
        npz.check_archive(archive, too_large=too_large, unusual=unusual)
        for name, count in Counter(map(npz.name_of, archive.namelist())).items():
            if count > 1:
                raise InputError(unusual(name))
        return npz.read_arrays(archive, archive.namelist(), check)
