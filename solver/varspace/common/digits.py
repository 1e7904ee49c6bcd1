"""Bounds and enclosures as text that is true of them.

All directed rounding is the checker's `rounded`, which rounds the exact value of a double once. So
a printed lower bound never exceeds the proven one, not even by the double's last bit.
"""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN

from varspace.check.core.sentence import rounded

MOST_DIGITS = 17  # of a float

_SURE_DIGITS = 14  # numbers that agree in as many differ by rounding alone
_FEWEST_DIGITS = 3  # fewer say less than a bracket does
_LEAST_PLAIN_POWER = -4  # of ten, as in the format g


def rounded_down(value: float, digits: int = 9) -> str:
    return _short(value, digits, ROUND_FLOOR)


def rounded_up(value: float, digits: int = 9) -> str:
    return _short(value, digits, ROUND_CEILING)


def at_least(low: float, digits: int) -> str:
    """A lower bound for a table, in which a last 0 counts as a digit."""
    return _in_full(low, digits, ROUND_FLOOR)


def bracket(low: float, high: float, digits: int) -> str:
    return f"[{at_least(low, digits)}, {_in_full(high, digits, ROUND_CEILING)}]"


def proven_digits(low: float, high: float, most: int) -> str | None:
    """The longest decimal to which every number in [low, high] rounds, if it is long enough."""
    for digits in range(most, min(most, _FEWEST_DIGITS) - 1, -1):
        text = _in_full(low, digits, ROUND_HALF_EVEN)
        if text == _in_full(high, digits, ROUND_HALF_EVEN):
            return text
    return None


def enclosed(low: float, high: float, digits: int, is_proven: bool) -> str:
    """The proven digits if the bounds have met, and otherwise a bracket."""
    shared = proven_digits(low, high, digits) if is_proven else None
    return shared or bracket(low, high, digits)


def _in_full(value: float, digits: int, direction: str) -> str:
    """With exactly this many significant digits."""
    if value == 0:
        return "0"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    number = rounded(float(value), digits, direction)
    if _LEAST_PLAIN_POWER <= number.adjusted() < digits:
        return f"{number:.{digits - 1 - number.adjusted()}f}"
    return f"{number:.{digits - 1}e}"


def _short(value: float, digits: int, direction: str) -> str:
    """As the format g writes a number: without last zeros, and with two digits in an exponent."""
    if not math.isfinite(value):
        return f"{value:g}"
    mantissa, _, power = _in_full(value, digits, direction).partition("e")
    if "." in mantissa:
        mantissa = mantissa.rstrip("0").removesuffix(".")
    return f"{mantissa}e{int(power):+03d}" if power else mantissa


def digits_that_differ(values: Iterable[float], least: int = 6) -> int:
    """How many significant digits tell apart those values that differ by more than rounding."""
    sure = {f"{value:.{_SURE_DIGITS}g}" for value in values}
    return next(
        digits
        for digits in range(least, _SURE_DIGITS + 1)
        if len({f"{float(value):.{digits}g}" for value in sure}) == len(sure)
    )


def interval_text(low: float, high: float) -> str:
    digits = digits_that_differ([low, high, (low + high) / 2])
    return f"[{low:.{digits}g}, {high:.{digits}g}]"
