"""Numbers that say how far they can be trusted, and the table that prints them."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Literal

import numpy as np

from varspace.common.digits import rounded_down, rounded_up
from varspace.common.messages import joined

Kind = Literal["exact", "proven bound", "estimate"]

_DIGITS = 7  # as many as the default gap of 1e-6 makes meaningful
_NOTE_WIDTH = 96  # characters, within a window of 100
_LARGEST_LOG = 700  # e^709.8 is the largest float
_DIGITS_FROM_A_LOG = 10  # a logarithm that large has rounding errors of about 1e-12


@dataclass(frozen=True)
class Figure:
    """One number of a result.

    A proven bound is an upper one, unless its name has ≥.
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
    return joined("\n", [title, *rows, *map(_wrapped, notes)])


def _wrapped(note: str) -> str:
    # Wrapping would flatten a note that names options; such notes are short.
    return note if len(note) <= _NOTE_WIDTH else textwrap.fill(note, _NOTE_WIDTH)


def risk_notes(delta: float, vacuous: bool) -> list[str]:
    """How to read a bound on risk − empirical risk."""
    notes = [f"For a loss in [0, 1], with probability at least 1 − {delta:g}."]
    if vacuous:
        notes.append("The bound is vacuous: the difference never exceeds 1 in any case.")
    return notes


def _digits(figure: Figure) -> str:
    power = ""
    value = figure.value
    if figure.log is not None and _LARGEST_LOG <= abs(figure.log) < math.inf:
        huge = Decimal(figure.log).exp(
            Context(prec=_DIGITS_FROM_A_LOG, Emax=MAX_EMAX, Emin=MIN_EMIN)
        )
        mantissa, exponent = f"{huge:e}".split("e")
        power = f"e{exponent}"
        value = float(mantissa)
    if figure.kind != "proven bound":
        return f"{value:.{_DIGITS}g}{power}"
    return (rounded_down if "≥" in figure.name else rounded_up)(value, _DIGITS) + power
