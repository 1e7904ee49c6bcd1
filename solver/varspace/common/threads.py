"""How many threads a solve uses: several for a tree, and one for BLAS.

The matrices are too small to gain from more, and results then do not depend on the thread count.

A limit holds for the whole process with some builds of BLAS (OpenBLAS on pthreads), and only for
the calling thread with others (OpenMP, MKL). So each solve limits its own thread, and the first and
the last solve set and lift a second limit from a thread that does nothing else. That one reaches
only the process-wide builds, and keeps a solve that ends from lifting the limit of the others.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_solves: list[None] = []  # one entry per running solve
_process_wide = ExitStack()
_is_on_one_core = ContextVar("is_on_one_core", default=False)


def all_cores() -> int:
    """How many this solve may use. OMP_NUM_THREADS is the usual way to ask for fewer."""
    if _is_on_one_core.get():
        return 1
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


@contextmanager
def on_one_core() -> Iterator[None]:
    """For a solve that runs beside others."""
    token = _is_on_one_core.set(True)
    try:
        yield
    finally:
        _is_on_one_core.reset(token)


@cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _in_another_thread(action: Callable[[], object]) -> None:
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def _limit_the_process() -> None:
    _process_wide.callback(_controller().limit(limits=1).restore_original_limits)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    try:
        with _lock:
            _solves.append(None)
            if len(_solves) == 1:
                _in_another_thread(_limit_the_process)
        with _controller().limit(limits=1):
            yield
    finally:
        with _lock:
            _solves.pop()
            if not _solves:
                _in_another_thread(_process_wide.close)
