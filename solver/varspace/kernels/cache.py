"""Compiled kernels on disk. Whatever goes wrong with a file, the kernel is compiled again.

Numba's own cache raises when a file cannot be read or written, and trusts damaged machine code. It
also numbers its files through an index that it does not lock, so two processes can each take the
other's code for their own, even on unlike processors. Here a file's name says all that its code
depends on, so there is no index, and a checksum exposes a file that is damaged or half written.
"""

import functools
import hashlib
import importlib.metadata
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.registry import cpu_target

Reader = Callable[[Path], bytes]

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from varspace\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_TAG_BYTES = 6  # tells files apart, and keeps their paths short enough for Windows
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_KEPT_SECONDS = 30 * 24 * 3600  # how long a file outlives its last use
_OF_NUMBA = re.compile(r".*\.py\d+\w*\.(nbi|\d+\.nbc)")  # as earlier releases left them


def _tag(content: bytes) -> str:
    return hashlib.blake2s(content, digest_size=_TAG_BYTES).hexdigest()


_as_imported = functools.cache(Path.read_bytes)


def _sources(module: str, read: Reader, found: dict[str, bytes]) -> dict[str, bytes]:
    """Of this module of ours, and of those that it imports, directly or not."""
    path = _PACKAGE / f"{module.replace('.', '/')}.py"
    if module not in found and path.is_file():
        found[module] = read(path)
        for parent, names in _IMPORT.findall(found[module].decode()):
            for imported in (parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))):
                _sources(imported, read, found)
    return found


def _stamp(module: str, read: Reader) -> str:
    """A kernel's code includes that of the kernels and constants that its module imports."""
    return _tag(b"".join(_sources(module.removeprefix("varspace."), read, {}).values()))


@functools.cache
def _stamp_at_import(module: str) -> str:
    return _stamp(module, _as_imported)


def source_size(module: str) -> int:
    """With all that it imports: a measure of how long its kernels take to compile."""
    return sum(map(len, _sources(module.removeprefix("varspace."), _as_imported, {}).values()))


class KernelCache(caching.FunctionCache):
    """One file for each signature, in the folder that Numba chooses for these sources."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._module = function.__module__
        self._stamp = _stamp_at_import(self._module)

    def holds(self, signature: Any) -> bool:
        try:
            _read(self._file(signature))
        except (OSError, ValueError):
            return False
        return True

    @contextmanager
    def turn(self, signature: Any, patience: float) -> Iterator[bool]:
        """Lets one process at a time compile this. Yields False if another has not finished after
        these seconds. The lock only saves work, so where there can be none, each goes ahead."""
        import filelock  # slow to import

        path = self._file(signature).with_suffix(".nbl")
        # A soft lock is a mere file, which would outlive a killed process.
        lock = filelock.FileLock(path, fallback_to_soft=False)
        is_ours = True
        try:
            lock.acquire(timeout=patience)
        except filelock.Timeout:
            is_ours = False
        except (OSError, NotImplementedError):
            pass
        try:
            yield is_ours
        finally:
            if lock.is_locked:
                lock.release()
                with suppress(OSError):
                    path.unlink()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """None is a miss."""
        context.refresh()
        with suppress(Exception):
            file = self._file(signature)
            stored_signature, code = pickle.loads(_read(file))
            if stored_signature == signature:  # unlike types can print alike
                return self._impl.rebuild(context, code)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        with suppress(OSError):
            if _stamp(self._module, Path.read_bytes) != self._stamp:
                return  # the sources changed under this process, so its code is the stale one
            file = self._file(signature)
            file.parent.mkdir(parents=True, exist_ok=True)
            _remove_stale(file.parent, self._owner, self._stamp)
            _write(file, serialize.dumps((signature, self._impl.reduce(compiled))))

    @functools.cached_property
    def _owner(self) -> str:
        """How the names of this module's files begin, in this setting."""
        return f"{_setting(Path(self.cache_path))}-{self._module.rpartition('.')[2]}-"

    def _file(self, signature: Any) -> Path:
        name = f"{self._stamp}-{self._py_func.__name__}-{_tag(str(signature).encode())}"
        return Path(self.cache_path, f"{self._owner}{name}.nbc")


def _setting(folder: Path) -> str:
    """A tag for the processor and the installation. Each setting looks after its own files."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = [sys.version, numba.__version__, np.__version__]
    if not _is_beside_sources(folder):
        # Machines or containers that share a home may have unlike releases at one path.
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(importlib.metadata.version("varspace"))
    return _tag(repr((processor, versions)).encode())


def _is_beside_sources(folder: Path) -> bool:
    return folder.is_relative_to(_PACKAGE)


def _read(file: Path) -> bytes:
    stored = file.read_bytes()
    content = stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(content).digest() != stored[:_CHECKSUM_BYTES]:
        raise ValueError(f"{file} is damaged")
    with suppress(OSError):
        file.touch()  # records the use, which many file systems do not
    return content


def _write(file: Path, content: bytes) -> None:
    file.unlink(missing_ok=True)  # a damaged file may be another user's, or be open elsewhere
    try:
        file.write_bytes(hashlib.sha256(content).digest() + content)
    except OSError:
        file.unlink(missing_ok=True)  # the disk may be full


def _remove_stale(folder: Path, owner: str, stamp: str) -> None:
    for file in folder.glob("*.nb[cil]"):
        with suppress(OSError):
            if _is_replaced(file, owner, stamp) or _is_abandoned(file):
                file.unlink()


def _is_replaced(file: Path, owner: str, stamp: str) -> bool:
    """Whether this installation compiled it from sources that it no longer has."""
    if _OF_NUMBA.fullmatch(file.name):
        return _is_beside_sources(file.parent)
    return file.name.startswith(owner) and not file.name.startswith(owner + stamp)


def _is_abandoned(file: Path) -> bool:
    """Only time can tell that another processor or installation is done with a file."""
    status = file.stat()
    return time.time() - max(status.st_mtime, status.st_atime) > _KEPT_SECONDS
