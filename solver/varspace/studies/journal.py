"""A study's file, which gains a row as each solve ends and survives a kill."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from varspace.common import limits
from varspace.common.errors import InputError
from varspace.io.output import PathLike, check_writable, write_atomically
from varspace.studies import table
from varspace.studies.table import Layout, Row

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Journal:
    """Holds the file against other studies. It stays unchanged until `rewrite`."""

    def __init__(self, path: PathLike, layout: Layout) -> None:
        check_writable(path)
        self.name = os.path.expanduser(path)
        if os.path.exists(self.name) and not _is_plain_file(self.name):
            raise InputError(f"a study reads {self.name} back to resume; give an ordinary file")
        self._layout = layout
        self._lock = _locked(self.name)
        self._columns: Sequence[str] = ()

    def read(self) -> list[Row]:
        content = content_of(self.name) if os.path.exists(self.name) else b""
        return table.parse(content, self.name, [self._layout])[1] if content else []

    def rewrite(self, rows: Iterable[Row], columns: Sequence[str]) -> None:
        """Replace the content by these rows. Later rows get the same columns."""
        self._columns = columns
        write_atomically(self.name, table.as_csv(rows, columns).encode())

    def append(self, row: Row) -> None:
        line = table.as_csv([row], self._columns).partition("\n")[2].encode()
        with explained("write", self.name), open(self.name, "ab") as file:
            file.write(line)

    def close(self) -> None:
        self._lock.release()


def _is_plain_file(name: str) -> bool:
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(name), os.fstat(descriptor)):
                return False
    return os.path.isfile(name)


def content_of(name: str) -> bytes:
    with explained("read", name), open(name, "rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe or a device, however long
        most = limits.MAX_FILE_BYTES
        content = b"" if size > most else file.read(size or most + 1)
    if max(size, len(content)) > most:
        raise InputError(f"{name} is too large to be a study; choose another path")
    return content


def _locked(name: str) -> "BaseFileLock":
    """The lock is a file of its own, since `rewrite` replaces the study's."""
    import filelock  # slow to import, and figures use this package without a journal

    folder, base = os.path.split(os.path.realpath(name))
    # A soft lock is a mere file, which would outlive a killed study and block its resumption.
    lock = filelock.FileLock(os.path.join(folder, f".{base}.lock"), fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another study is writing {name}; wait for it, or choose another path"
        ) from None
    except (OSError, NotImplementedError):
        pass  # some network file systems have no locks
    return lock


@contextlib.contextmanager
def explained(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot {action} {name}: {error.strerror or error}; check the path and the disk"
        ) from error
