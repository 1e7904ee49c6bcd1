"""A witness as a .npz file. Nothing in one is trusted, and its size is bounded first."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from varspace.common.errors import InputError
from varspace.files import npz
from varspace.files.output import write_atomically
from varspace.provers.base import Witness
from varspace.results.storage import Document, FilePath

MAX_BYTES = 2**30  # unpacked
_MOST_ARRAYS = 1000
_LONGEST_TEXT = 100  # characters
_STAMP, _FORMAT = "stamp", "varspace-witness 1"
_LITERAL = {"ties": [], "dependent_inputs": [], "y_shift": 0.0}
REMEDY = "get it again from the fit's author, or remove it so that a new one is written"


def stamp_of(document: Document) -> str:
    """The format, and a digest of all that a witness depends on. It spares the checker a foreign
    witness; no enclosure rests on it."""
    problem = {name: value for name, value in document["problem"].items() if "_name" not in name}
    parts = problem, document["network"], document["certificate"]["dual"]
    return f"{_FORMAT} {hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()}"


def _stamps_of(document: Document) -> Iterator[str]:
    """The fit's stamp in each format version that can hold it, since a witness may be older than
    the copy of the fit. Version 2 has no reading, and version 1 no sample weights either."""
    problem = {"sample_weight": None, "reading": _LITERAL} | document["problem"]
    yield stamp_of(document | {"problem": problem})
    if problem.pop("reading") == _LITERAL:
        yield stamp_of(document | {"problem": problem})
        if problem.pop("sample_weight") is None:
            yield stamp_of(document | {"problem": problem})


def write(path: FilePath, witness: Witness, document: Document) -> None:
    arrays: dict[str, Any] = {_STAMP: np.array(stamp_of(document))} | witness
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    with zipfile.ZipFile(file) as archive:
        npz.check_archive(
            archive, unusual=str, most_bytes=MAX_BYTES,
            too_large=f"the witness is past the limit of {MAX_BYTES:,} bytes for a file; check "
            "without a file, or fit with a larger tol",
        )  # fmt: skip
    write_atomically(path, file.getvalue())


def read(path: FilePath, document: Document) -> Witness:
    def refusal(fault: str) -> str:
        return f"{path} is no witness of this fit: {fault}; {REMEDY}"

    def check(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        is_text = dtype.kind == "U" and not shape and dtype.itemsize <= 4 * _LONGEST_TEXT
        if not (is_text or (dtype.kind in "biuf" and dtype.itemsize <= 8)):
            raise InputError(refusal(f"its array {name[:_LONGEST_TEXT]!r} does not hold numbers"))

    name = os.path.expanduser(path)
    if not os.path.isfile(name):
        raise InputError(f"{path} is not a regular file; give the path of a witness")
    too_large = refusal(f"it is past the limit of {MAX_BYTES:,} bytes or {_MOST_ARRAYS:,} arrays")
    if os.path.getsize(name) > 2 * MAX_BYTES:
        raise InputError(too_large)
    damaged = npz.damage_explained(lambda cause: refusal(f"it is truncated or damaged ({cause})"))
    with damaged, zipfile.ZipFile(name) as archive:
        npz.check_archive(
            archive, too_large=too_large, most_bytes=MAX_BYTES,
            unusual=lambda _: refusal("it is compressed in an unusual way"),
        )  # fmt: skip
        if len(members := archive.namelist()) > _MOST_ARRAYS:
            raise InputError(too_large)
        member = f"{_STAMP}.npy"
        if member not in members or archive.getinfo(member).file_size > 10 * _LONGEST_TEXT:
            raise InputError(refusal("varspace did not write it"))
        stamp = str(npz.read_arrays(archive, [member], check)[_STAMP])
        if not stamp.startswith(f"{_FORMAT} "):
            raise InputError(refusal("it has another format than this varspace reads"))
        if stamp not in _stamps_of(document):
            raise InputError(refusal("it was made for other data, another network or another dual"))
        return npz.read_arrays(archive, members, check)
