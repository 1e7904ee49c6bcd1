"""A network's layers, from the arrays of an .npz file."""

import math
import os
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.io import npz
from varspace.theory.trained.layers import Source
from varspace.theory.trained.named_arrays import SAVE_REMEDY, TEXTS, read_named


def read_file(name: str | os.PathLike[str]) -> Source:
    path = Path(os.path.expanduser(name))
    with npz.damage_explained(
        lambda why: f"cannot read {path} as an .npz file ({why}); {SAVE_REMEDY}"
    ):
        arrays = _arrays(path)
    return read_named(arrays, str(path))


def _arrays(path: Path) -> dict[str, Any]:
    too_large = (
        f"{path} unpacks to more than the limit of {limits.MAX_FILE_BYTES // 2**20} MiB; "
        "if you trust it, load it yourself and pass the arrays"
    )
    entries = 0

    def unusual(name: str) -> str:
        return f"{path} stores {name!r} twice or in an unknown way; {SAVE_REMEDY}"

    def check(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        nonlocal entries
        if dtype.kind not in ("U" if TEXTS.fullmatch(name) else "biuf"):
            raise InputError(
                f"{name!r} in {path} holds {dtype} entries, and pickles are never loaded; "
                f"with one array of real numbers per name, {SAVE_REMEDY}"
            )
        entries += abs(math.prod(shape))
        if entries > npz.most_entries():
            raise InputError(too_large)

    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise InputError(too_large)
    with zipfile.ZipFile(path) as archive:
        _refuse_pytorch(path, archive.namelist())
        npz.check_archive(archive, too_large=too_large, unusual=unusual)
        for name, count in Counter(map(npz.name_of, archive.namelist())).items():
            if count > 1:
                raise InputError(unusual(name))
        return npz.read_arrays(archive, archive.namelist(), check)


def _refuse_pytorch(path: Path, members: list[str]) -> None:
    """Its archives hold pickles, which can run code, so loading one is the user's decision."""
    names = {member.rpartition("/")[2] for member in members}
    if names & {"archive_format", "serialized_exported_program.json"}:
        call = "torch.export.load(path)"
    elif "data.pkl" in names:
        # By default PyTorch loads a state dict, but refuses a whole module.
        call = "torch.load(path, weights_only=False)"
    else:
        return
    raise InputError(
        f"{path} was saved by PyTorch, and pickles are never loaded; if you trust the file, pass "
        f"{call}, or else have it written with numpy.savez(path, **model.state_dict())"
    )
