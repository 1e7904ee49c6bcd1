"""The one progress bar. A thread draws it, so it keeps ticking whatever the work is doing."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple

_SLOW = 1.0  # seconds: quicker work needs no bar
_TICK = 0.2  # seconds


class Reading(NamedTuple):
    share: float  # of the bar that is filled
    text: str


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell, and this is not one worker among
    several that would all draw there."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if sys.stderr is None or not is_main_thread or multiprocessing.parent_process() is not None:
        return False
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is a bare writer, or closed
        return False


@contextmanager
def bar(read: Callable[[], Reading], shown: bool | None) -> Iterator[None]:
    """On standard error, until the block ends. None shows it if the block is slow and watched."""
    is_wanted = is_watched() if shown is None else shown
    if not is_wanted or sys.stderr is None:
        yield
        return
    ended = threading.Event()
    delay = _SLOW if shown is None else 0.0
    thread = threading.Thread(target=_draw, args=(read, ended, delay), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def minutes_and_seconds(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes:02}:{rest:02}"


def _draw(read: Callable[[], Reading], ended: threading.Event, delay: float) -> None:
    started = monotonic()
    if delay and ended.wait(delay):
        return
    with _line() as line:
        is_last = False
        while not is_last:
            is_last = ended.is_set()
            reading = read()
            line.n = reading.share
            line.desc = f"{minutes_and_seconds(monotonic() - started)} {reading.text}"
            line.refresh()
            ended.wait(_TICK)


def _line() -> Any:
    from tqdm import tqdm

    class Line(tqdm):
        monitor_interval = 0  # tqdm's own thread would outlive the bar

    # tqdm's own lock is for processes, and making it would settle how the user's processes start.
    Line.set_lock(threading.RLock())
    return Line(total=1.0, leave=False, bar_format="|{bar:12}| {desc}")
