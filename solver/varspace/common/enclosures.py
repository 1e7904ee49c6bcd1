"""A number that is known only to lie in [low, high], in digits that are true of it."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN

from varspace.check.core.sentence import rounded

MOST_DIGITS = 17  # of a float

_FEWEST_DIGITS = 3  # fewer say less than a bracket does
_LEAST_PLAIN_POWER = -4  # of ten, as in the format g


def enclosed(low: float, high: float, digits: int, is_proven: bool) -> str:
    """The proven digits if the bounds have met, and otherwise a bracket."""
    return (is_proven and proven_digits(low, high, digits)) or bracket(low, high, digits)


def proven_digits(low: float, high: float, most: int) -> str | None:
    """The longest decimal to which every number in [low, high] rounds, if it is long enough."""
    for digits in range(most, min(most, _FEWEST_DIGITS) - 1, -1):
        ends = {_rounded(end, digits, ROUND_HALF_EVEN) for end in (low, high)}
        if len(ends) == 1:
            return ends.pop()
    return None


def bracket(low: float, high: float, digits: int) -> str:
    return f"[{at_least(low, digits)}, {_rounded(high, digits, ROUND_CEILING)}]"


def at_least(low: float, digits: int) -> str:
    return _rounded(low, digits, ROUND_FLOOR)


def _rounded(value: float, digits: int, direction: str) -> str:
    """With exactly this many significant digits, so that a last 0 is one of them."""
    if value == 0 or math.isinf(value):
        return "0" if value == 0 else "∞" if value > 0 else "-∞"
    number = rounded(value, digits, direction)
    if _LEAST_PLAIN_POWER <= number.adjusted() < digits:
        return f"{number:.{digits - 1 - number.adjusted()}f}"
    return f"{number:.{digits - 1}e}"
