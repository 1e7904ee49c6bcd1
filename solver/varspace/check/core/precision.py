"""The one place that touches python-flint's settings, which all threads of a process share.

A ball holds its number at any precision, so a wrong one never makes an enclosure false. But it
would make the enclosure depend on what other threads do, and leave their own work at our precision.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from flint import ctx

Tick = Callable[[], None]
"""Is called between pieces of work, and may raise to stop it."""

BITS = 512  # of a ball's middle: the sums and products in a kinked network then seldom round

_SERIES_TERMS = 10  # python-flint cuts power series at this length, and the table of σ needs all
_POLLING_SECONDS = 0.05  # the longest that a waiting thread leaves its `tick` uncalled

_IN_USE = threading.RLock()


def never_stop() -> None:
    """The tick of a check that has no time limit."""


@contextmanager
def precision(bits: int, tick: Tick = never_stop) -> Iterator[None]:
    """Compute with balls of so many bits, one thread at a time, and restore the settings after.

    Taking turns costs no speed, since python-flint holds the GIL. While another thread has its
    turn, `tick` is called again and again, and may raise to give up.
    """
    while not _IN_USE.acquire(timeout=_POLLING_SECONDS):
        tick()
    former_bits = ctx.prec
    former_terms = ctx.cap
    try:
        ctx.prec = bits
        ctx.cap = _SERIES_TERMS
        yield
    finally:
        ctx.prec = former_bits
        ctx.cap = former_terms
        _IN_USE.release()


@contextmanager
def checking(tick: Tick = never_stop, bits: int = BITS) -> Iterator[None]:
    """The settings of a check. NumPy is silent on ∞ and NaN, since intervals allow for both."""
    with np.errstate(all="ignore"), precision(bits, tick):
        yield
