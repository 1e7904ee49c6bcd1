"""Write results so that a failure loses nothing and a spreadsheet runs nothing."""

import contextlib
import csv
import errno
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from varspace.common.errors import InputError

PathLike = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@")
_NO_PERMISSION = "no permission to write there; change the permissions or choose another path"
_CAUSES = {
    errno.ENOENT: "its folder does not exist; create the folder or choose another path",
    errno.ENOTDIR: "part of the path is a file, not a folder; choose another path",
    errno.EISDIR: "it is a directory; add a file name",
    errno.EACCES: _NO_PERMISSION,
    errno.EPERM: _NO_PERMISSION,
    errno.EROFS: "the file system is read-only; choose another path",
    errno.ENOSPC: "the disk is full; free some space or choose another path",
    errno.ENAMETOOLONG: "the name is too long; choose a shorter one",
}


def check_writable(path: PathLike) -> None:
    """Raise InputError unless `write_atomically` can write here. Nothing is left or changed."""
    with _explained(path) as name:
        if not _is_stream(_existing(name)):
            with _sibling(os.path.realpath(name)):
                pass


def write_atomically(path: PathLike, data: bytes) -> None:
    """Replace the file in one step, so that it holds either its old content or all of `data`.

    Symbolic links are followed and an existing file keeps its mode. Devices, pipes and the
    standard streams cannot be replaced, and are written directly.
    """
    with _explained(path) as name:
        old = _existing(name)
        if old is not None and _is_stream(old):
            _write_stream(name, old, data)
            return
        target = os.path.realpath(name)
        with _sibling(target) as file:
            if old is not None:
                # Some network and FAT file systems have no modes.
                with contextlib.suppress(OSError):
                    os.chmod(file.name, stat.S_IMODE(old.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            file.close()
            os.replace(file.name, target)


def csv_text(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """CSV whose floats read back exactly and whose text no spreadsheet takes for a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value))
    if isinstance(value, int | np.integer):
        return str(value)
    # Before Python 3.13 the writer leaves a lone CR unquoted, and it would start a new row.
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


@contextlib.contextmanager
def _explained(path: PathLike) -> Iterator[str]:
    """Yield the path as a string, and turn the system's errors into InputError."""
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"cannot write to {path!r}; give the path of a file")
    try:
        yield os.path.expanduser(name)
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0, f"{error.strerror or error}; choose another path")
        raise InputError(f"cannot write {name}: {cause}") from error


def _existing(name: str) -> os.stat_result | None:
    """The status of the file that would be overwritten, if there is one and it may be."""
    if os.path.isdir(name) or not os.path.basename(name):
        raise OSError(errno.EISDIR, name)
    try:
        status = os.stat(name)
    except FileNotFoundError:
        return None
    # Renaming would replace a read-only file, which its owner meant to protect.
    if _standard_descriptor(status) is None and not os.access(name, os.W_OK):
        raise OSError(errno.EACCES, name)
    return status


def _standard_descriptor(status: os.stat_result) -> int | None:
    """1 or 2 if this is where standard output or standard error goes."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _is_stream(status: os.stat_result | None) -> bool:
    return status is not None and (
        not stat.S_ISREG(status.st_mode) or _standard_descriptor(status) is not None
    )


def _write_stream(name: str, status: os.stat_result, data: bytes) -> None:
    descriptor = _standard_descriptor(status)
    if descriptor is not None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    # Opening /dev/stdout anew would truncate a log that the shell appends to.
    with open(descriptor or name, "wb", closefd=descriptor is None) as file:
        file.write(data)


@contextlib.contextmanager
def _sibling(target: str) -> Iterator[io.BufferedWriter]:
    """A new file beside `target`, removed unless renamed. Unlike tempfile's it obeys the umask."""
    name = os.path.join(os.path.dirname(target), f".varspace-{os.urandom(8).hex()}.tmp")
    try:
        with open(name, "xb") as file:
            yield file
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)
