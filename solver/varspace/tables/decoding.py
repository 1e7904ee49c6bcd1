"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import io
import os
import sys
import zlib

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.tables.table import check_bytes

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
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


def decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    """The text, with a line feed for every line ending."""
    encoding = encoding or _evident_encoding(data)
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"{encoding!r} is not a text encoding; pass --encoding utf-8, cp1252 or the like"
        ) from error
    except ValueError as error:
        if encoding:
            raise InputError(
                f"the file is not {encoding} text ({error}); name its encoding with --encoding"
            ) from error
        # Digits are the same in all the old code pages, so only names are at stake.
        text = data.decode("cp1252", errors="replace")
        notes.append("The file is not UTF-8 and was read as Windows-1252; --encoding changes that.")
    if any(control in text for control in "\0\1\2\3\4\5\6"):
        raise InputError(f"this is not a text table; {FORMATS}, or name its --encoding")
    text = text.lstrip("\ufeff").rstrip("\x1a")
    for ending in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(ending, "\n")
    return text


def _evident_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte beside every digit.
    even, odd = data[0:2000:2], data[1:2000:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if 2 * high.count(0) > len(high) > 10 * low.count(0):
            return encoding
    return None
