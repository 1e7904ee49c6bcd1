"""How the caller of a solve follows it: by a bar, or by a function that hears each round."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from varspace.common.digits import rounded_down
from varspace.common.errors import InputError
from varspace.common.progress import Reading, bar
from varspace.engine.driver import Driver, Observer
from varspace.kernels.stopwatch import COMPILING

ProgressOption = bool | Observer | None

_DIGITS = 7


class Watch:
    """Of one solve, or of several in turn. The bar's thread only reads."""

    def __init__(self, observer: Observer | None = None) -> None:
        self.observer = observer
        self._title: list[str] = []
        self._done = 0
        self._total = 1
        self._followed: tuple[Driver, float, float] | None = None

    def begin(self, title: str, done: int, total: int) -> None:
        """The next of several solves."""
        self._followed = None
        self._title = [title]
        self._done = done
        self._total = total

    def follow(self, driver: Driver, constant: float, tol: float) -> None:
        """`constant` is what the user's objective has more than the driver's."""
        self._followed = (driver, constant, tol)

    def reading(self) -> Reading:
        followed = self._followed
        share = 0.0
        figures: list[str] = []
        stage = "starting"
        if followed is not None:
            share, figures = _state(*followed)
            stage = followed[0].clock.latest_stage or stage
        text = ", ".join([*self._title, *figures, "compiling" if COMPILING.is_running else stage])
        return Reading((self._done + share) / self._total, text)


def _state(driver: Driver, constant: float, tol: float) -> tuple[float, list[str]]:
    """How far the estimated gap has fallen from 1 to `tol`, on a logarithmic scale; and the
    objective and its proven bound, in words."""
    if not driver.history:
        return 0.0, []
    latest = driver.history[-1]
    gap = 1 - latest.estimate / latest.objective if latest.objective else 0.0
    share = math.log(min(1.0, max(tol, gap))) / math.log(tol)
    name = "objective" if driver.problem.loss.is_penalised else "norm"
    bound = min(driver.schedule.value, latest.objective)
    return share, [
        f"{name} {latest.objective + constant:.{_DIGITS}g}",
        f"bound {rounded_down(bound + constant, _DIGITS)}",
    ]


@contextmanager
def watching(progress: ProgressOption) -> Iterator[Watch]:
    if callable(progress):
        yield Watch(progress)
        return
    if not (progress is None or isinstance(progress, bool | np.bool_)):
        raise InputError(
            f"progress must be True, False, None or a function of one argument, not {progress!r}"
        )
    watch = Watch()
    with bar(watch.reading, progress):
        yield watch
