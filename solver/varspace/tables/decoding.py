"""From a path to bytes, and from bytes to text."""

import gzip
import io
import math
import os
import sys
import zlib

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.tables.arguments import ENCODING
from varspace.tables.table import check_bytes

# Digits are the same in all the old code pages, so more of them would only garble more names.
# Latin-1 takes the five bytes that Windows-1252 lacks. UTF-16 and UTF-32 need their mark: without
# it, a short table of plain digits passes for UTF-16 Chinese.
_UNICODE = ["utf_8", "utf_16", "utf_32"]
_CODE_PAGES = {"cp1252": "Windows-1252", "latin_1": "Latin-1"}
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
    text = _as_named(data, encoding) if encoding else _as_detected(data, notes)
    if any(control in text for control in "\0\1\2\3\4\5\6"):
        raise InputError(f"this is not a text table; {FORMATS}, or name its " + ENCODING)
    text = text.lstrip("\ufeff").rstrip("\x1a")  # invisible, and no part of a cell
    for ending in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(ending, "\n")
    return text


def _as_detected(data: bytes, notes: list[str]) -> str:
    import charset_normalizer  # here, so that commands without a table do not load it

    # Judged as prose, numbers are noise, and a code page would outscore sound UTF-8. With one
    # character to judge, the first encoding that decodes the whole file wins.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=[*_UNICODE, *_CODE_PAGES], steps=1, chunk_size=1, threshold=math.inf,
        preemptive_behaviour=False,
    ).best()  # fmt: skip
    assert match is not None  # Latin-1 decodes anything
    if page := _CODE_PAGES.get(match.encoding):
        notes.append(
            f"The file is not UTF-8 and was read as {page}; " + ENCODING + " changes that."
        )
    return str(match)


def _as_named(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError as error:
        raise InputError(
            f"{encoding!r} is not a text encoding; pass "
            + option("encoding", "utf-8")
            + ", cp1252 or the like"
        ) from error
    except ValueError as error:
        raise InputError(
            f"the file is not {encoding} text ({error}); name its encoding with " + ENCODING
        ) from error
