"""An enclosure in words. Each end is rounded outwards, so that the printed claim is true."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

_DIGITS = 10
_PLAIN_POWERS = range(-4, 5)  # of ten; other numbers are written with an exponent


def rounded(end: float, digits: int, direction: str) -> Decimal:
    """The exact value of the double, rounded once to so many digits in this direction."""
    return Context(digits, direction).create_decimal(end + 0.0)  # adding 0 turns −0 into 0


def lower_end_in_digits(end: float) -> str:
    return _in_digits(end, ROUND_FLOOR)


def upper_end_in_digits(end: float) -> str:
    return _in_digits(end, ROUND_CEILING)


def _in_digits(end: float, direction: str) -> str:
    shortest = Context(_DIGITS).normalize(rounded(end, _DIGITS, direction))  # drops the last zeros
    if shortest.adjusted() in _PLAIN_POWERS:
        return f"{shortest:f}"
    return f"{shortest:e}"


def sentence(low: float, high: float, reading: str = "") -> str:
    """The claim to quote. `reading` says how the data were read, if not as they stand."""
    subject = f"With {reading}, the minimum" if reading else "The minimum"
    lowest = lower_end_in_digits(low)
    if high == math.inf:
        return f"{subject} is at least {lowest}. No network was shown to meet the loss exactly."
    return f"{subject} lies in [{lowest}, {upper_end_in_digits(high)}]."
