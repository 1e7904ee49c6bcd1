"""From a path to bytes, and from bytes to text."""

import gzip
import io
import math
import os
import sys
import zlib

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.tables.arguments import ENCODING
from varspace.tables.table import check_bytes

# Digits are the same in all the old code pages, so more of them would only garble more names.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
FORMATS = "save it as CSV, .xlsx, .npy or .npz"


def read_bytes(path: str) -> bytes:
    """The content of a file, or of standard input for "-", with gzip undone."""
    try:
        data = _standard_input() if path == "-" else _file(os.path.expanduser(path))
    except FileNotFoundError as error:
        raise InputError("there is no such file; check the path") from error
    except OSError as error:
        raise InputError(
            f"cannot read it ({error.strerror or error}); give the path of a readable file"
        ) from error
    check_bytes(len(data), "the file")
    if data.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(io.BytesIO(data)) as file:
                data = file.read(limits.MAX_FILE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"the gzip file is damaged ({error}); save it again") from error
        check_bytes(len(data), "the unpacked file")
    return data


def _file(path: str) -> bytes:
    with open(path, "rb") as file:
        check_bytes(os.fstat(file.fileno()).st_size, "the file")
        return file.read(limits.MAX_FILE_BYTES + 1)


def _standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in; pipe a table, or give the path of a file")
    data = getattr(sys.stdin, "buffer", sys.stdin).read(limits.MAX_FILE_BYTES + 1)
    return data.encode(errors="replace") if isinstance(data, str) else data


def decode(data: bytes) -> str:
    """The text of a file whose encoding the user did not name.

    The arguments turn off the library's test for prose, which a table of numbers would fail.
    """
    import charset_normalizer  # here, so that commands without a table do not load it

    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return str(matches.best())


def decode_as(data: bytes, encoding: str) -> str:
    """The text of a file in the encoding that the user named."""
    try:
        return data.decode(encoding)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"the file is not {encoding} text ({error}); name its encoding with "
            + ENCODING
            + ", such as utf-8 or cp1252"
        ) from error
