"""An enclosure in words. Each end is rounded outwards, so that the printed claim is true."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

_DIGITS = 10
_PLAIN_POWERS = range(-4, 5)  # of ten; other numbers are written with an exponent


def lower_end_in_digits(end: float) -> str:
    return _in_digits(end, ROUND_FLOOR)


def upper_end_in_digits(end: float) -> str:
    return _in_digits(end, ROUND_CEILING)


def _in_digits(end: float, direction: str) -> str:
    """The exact value of the double is rounded once, in this direction."""
    context = Context(_DIGITS, direction)
    rounded = context.create_decimal(end + 0.0)  # adding 0 turns −0 into 0
    shortest = context.normalize(rounded)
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
