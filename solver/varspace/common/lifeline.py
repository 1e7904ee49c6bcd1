"""Worker processes that end with the process that started them, however it ends."""

import contextlib
import multiprocessing
import os
import threading
from functools import cache
from typing import Any

from varspace.common.search_path import restore_environment


@cache
def _pipe(process: int) -> tuple[Any, Any]:
    return multiprocessing.Pipe(duplex=False)


def lifeline() -> Any:
    """The end of a pipe that nothing is written to, and which closes when this process ends."""
    return _pipe(os.getpid())[0]


def start_worker(line: Any) -> None:
    """Call this as a worker starts, with its parent's `lifeline()`."""
    restore_environment()

    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            line.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
