"""Strict reading of a witness's .npz file. Nothing is unpickled, and no size is taken on trust.

No enclosure rests on this file, since an argument is valid for any arrays. It keeps a foreign file
from running code or from filling the memory.
"""

import io
import math
import os
import warnings
import zipfile
from collections.abc import Collection

from numpy.lib import format as npy

from varspace.check.core.errors import BadWitness, require
from varspace.check.core.intervals import Array, read_only

MAX_BYTES = 2**30  # unpacked
MAX_ARRAYS = 20_000  # each of several outputs may have the arrays of an argument

_LONGEST_TEXT = 100  # characters: in an array, and of a name or a cause in a message
_BYTES_IN_A_CHARACTER = 4
_BYTES_IN_A_NUMBER = 8
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others inflate without a bound
_SUFFIX = ".npy"


def read_witness(path: str, only: Collection[str] | None = None) -> dict[str, Array]:
    """The arrays of the file, which are read-only: all of them, or `only` those so named."""
    require(os.path.isfile(path), "it is not a regular file")
    try:
        require(os.path.getsize(path) <= 2 * MAX_BYTES, _past_the_limit())
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path) as archive:
            members = _members(archive)
            wanted = [name for name in members if only is None or name in only]
            return {name: _array(archive, name, members[name]) for name in wanted}
    except BadWitness:
        raise
    except Exception as error:  # zipfile and NumPy raise almost any exception on a damaged file
        cause = str(error)[:_LONGEST_TEXT] or type(error).__name__
        raise BadWitness(f"it is truncated or damaged ({cause})") from error


def _past_the_limit() -> str:
    return f"it is past the limit of {MAX_BYTES:,} bytes or {MAX_ARRAYS:,} arrays"


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The archive's members by the names of their arrays, once their sizes are within the limit."""
    listed = archive.infolist()
    require(len(listed) <= MAX_ARRAYS, _past_the_limit())
    require(sum(member.file_size for member in listed) <= MAX_BYTES, _past_the_limit())
    members = {}
    for member in listed:
        name = member.filename.removesuffix(_SUFFIX)
        shown = repr(name[:_LONGEST_TEXT])
        require(member.filename.endswith(_SUFFIX), f"its member {shown} is not an array")
        require(name not in members, f"its array {shown} appears twice")
        require(member.compress_type in _BOUNDED_METHODS, "it is compressed in an unusual way")
        members[name] = member
    return members


def _array(archive: zipfile.ZipFile, name: str, member: zipfile.ZipInfo) -> Array:
    """NumPy allocates what a header claims, so the header is checked first."""
    with archive.open(member) as packed:
        # Without a size, zipfile would inflate all there is before it noticed a false one.
        data = packed.read(member.file_size + 1)
    file = io.BytesIO(data)
    major_version, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)

    shown = repr(name[:_LONGEST_TEXT])
    holds_numbers = dtype.kind in "biuf" and dtype.itemsize <= _BYTES_IN_A_NUMBER
    is_short = dtype.itemsize <= _BYTES_IN_A_CHARACTER * _LONGEST_TEXT
    is_one_text = dtype.kind == "U" and shape == () and is_short
    require(holds_numbers or is_one_text, f"its array {shown} does not hold numbers")
    is_whole = math.prod(shape) * dtype.itemsize <= len(data) - file.tell()
    require(is_whole, f"its array {shown} is too short for the shape {shape}")

    file.seek(0)
    return read_only(npy.read_array(file, allow_pickle=False))
