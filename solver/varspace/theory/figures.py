"""Numbers that say how far they can be trusted, and the table that prints them."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Literal

import numpy as np

Kind = Literal["exact", "proven bound", "estimate"]


@dataclass(frozen=True)
class Figure:
    """One number of a result.

    `log` is its natural logarithm, given where `value` may overflow to inf or underflow to 0.
    """

    name: str
    value: float
    kind: Kind
    log: float | None = None

    @staticmethod
    def from_log(name: str, log: float, kind: Kind) -> "Figure":
        return Figure(name, exp(log), kind, log)


def exp(log: float) -> float:
    """e^log, or inf past the largest float."""
    with np.errstate(over="ignore"):
        return float(np.exp(log))


def table(title: str, figures: Sequence[Figure], notes: Iterable[str] = ()) -> str:
    """The printed form of a result."""
    width = max(len(figure.name) for figure in figures)
    rows = [f"  {figure.name:<{width}}  {_digits(figure):>14}  {figure.kind}" for figure in figures]
    return "\n".join([title, *rows, *(textwrap.fill(note, 96) for note in notes)])


def risk_notes(delta: float, vacuous: bool) -> list[str]:
    """How to read a bound on risk − empirical risk."""
    notes = [f"For a loss in [0, 1], with probability at least 1 − {delta:g}."]
    if vacuous:
        notes.append("The bound is vacuous: the difference never exceeds 1 in any case.")
    return notes


def _digits(figure: Figure) -> str:
    if figure.log is None or not math.isfinite(figure.log) or abs(figure.log) < 700:
        return f"{figure.value:.7g}"
    return f"{Decimal(figure.log).exp(Context(prec=7, Emax=MAX_EMAX, Emin=MIN_EMIN)):g}"
