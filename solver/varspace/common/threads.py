"""One BLAS thread during a solve.

The matrices are too small to gain from more, and results then do not depend on the thread count.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []  # one entry per running solve; only the first holds the original setting


def all_cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller() -> Any:
    return ThreadpoolController()


def _brief_control() -> Any:
    """threadpoolctl ignores other threads from a change of limits until the next `with` ends. An
    empty one ends that at once, since the last solve to finish may run in any thread."""
    return _controller().select(user_api=[]).limit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _lock, _brief_control():
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock, _brief_control():
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()
