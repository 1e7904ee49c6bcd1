"""Tells the user, and whoever else listens, that a wait for the compiler begins."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from varspace.kernels.stopwatch import COMPILING

_ONCE = "varspace is compiling. This happens once, since the result is kept for later runs."
_EACH_TIME = (
    "varspace is compiling, and has no folder in which to keep the result. "
    "Set NUMBA_CACHE_DIR to a writable one, and this happens once."
)


class Notice:
    """One line on standard error for each solve that has to wait."""

    def __init__(self) -> None:
        self._is_said = False
        self._listeners: list[Callable[[], None]] = []

    @contextmanager
    def heard_by(self, listener: Callable[[], None]) -> Iterator[None]:
        """For the time of one solve, call this as each kernel is compiled into the cache."""
        self._is_said &= COMPILING.is_running  # solves in several threads share one wait
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def compiling(self, is_kept: bool) -> None:
        if not is_kept:
            self._say(_EACH_TIME)
            return
        self._say(_ONCE)
        for listener in self._listeners.copy():
            listener()

    def waiting(self) -> None:
        """For another process that compiles. Of many workers, only that one speaks."""
        if multiprocessing.parent_process() is None:
            self._say(_ONCE)

    def _say(self, line: str) -> None:
        if self._is_said or sys.stderr is None:
            return
        self._is_said = True
        from tqdm import tqdm

        with suppress(OSError, ValueError):  # the stream is broken, or closed
            tqdm.write(line, sys.stderr, nolock=True)  # above any bar
            sys.stderr.flush()


NOTICE = Notice()
