"""A witness as a .npz file, with a stamp that names its fit. The checker reads the archive."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from varspace.bounds.base import Witness
from varspace.check.core import witness_file as checkers_file
from varspace.check.core.errors import require
from varspace.common.errors import InputError
from varspace.io.output import write_atomically
from varspace.results.storage import Document, FilePath

_STAMP = "stamp"
_FORMAT = "varspace-witness 1"
_LITERAL = {"ties": [], "dependent_inputs": [], "y_shift": 0.0}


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
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > checkers_file.MAX_BYTES or len(arrays) > checkers_file.MAX_ARRAYS:
        raise InputError(
            f"the witness is past the limit of {checkers_file.MAX_BYTES:,} bytes or "
            f"{checkers_file.MAX_ARRAYS:,} arrays for a file; check without a file, or fit with a "
            "larger tol"
        )
    write_atomically(path, file.getvalue())


def read(path: FilePath, document: Document) -> Witness:
    """It raises BadWitness. The stamp comes first, so that a foreign file is not unpacked."""
    name = os.path.expanduser(path)
    stamped = checkers_file.read_witness(name, only=[_STAMP])
    require(_STAMP in stamped, "varspace did not write it")
    stamp = str(stamped[_STAMP])
    require(stamp.startswith(f"{_FORMAT} "), "it has another format than this varspace reads")
    is_own = stamp in _stamps_of(document)
    require(is_own, "it was made for other data, another network or another dual")
    return checkers_file.read_witness(name)
