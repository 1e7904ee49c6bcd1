"""The exceptions that varspace raises on purpose."""

from collections.abc import Iterable
from typing import Any


class ErrorAboutRows(Exception):
    """`rows` holds the rows at fault, counted from 0, when there are any."""

    def __init__(self, message: str, rows: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.rows = tuple(int(row) for row in rows)


class InputError(ErrorAboutRows, ValueError):
    """Data, an option or a file that cannot be used. The message names the cause and a remedy."""


class InfeasibleError(InputError):
    """No network of the chosen class fits the data."""


class NumericalError(ErrorAboutRows, RuntimeError):
    """varspace's solvers failed on a problem that may well be sound."""


class StoppedWarning(UserWarning):
    """The time limit ended a solve. The result is valid, but more time might improve it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a solve. `fit` is the best solution so far, or None if nothing fitted yet.

    In `solve_depths` and `penalty_path`, `fits` lists the solutions so far, ending with `fit`.
    """

    def __init__(self, fit: Any = None, fits: Iterable[Any] = ()) -> None:
        super().__init__("interrupted; the best solution so far is this exception's .fit")
        self.fit = fit
        self.fits = list(fits) or ([] if fit is None else [fit])
