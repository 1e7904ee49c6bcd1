"""Bounds as text. They are rounded outwards, so that they stay bounds."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

_SURE_DIGITS = 14


def rounded_down(value: float, digits: int = 9) -> str:
    return _rounded(value, digits, ROUND_FLOOR)


def rounded_up(value: float, digits: int = 9) -> str:
    return _rounded(value, digits, ROUND_CEILING)


def _rounded(value: float, digits: int, direction: str) -> str:
    # The last bits are noise: 4.062500000000001 is 4.0625, not 4.062501.
    meant = Context(_SURE_DIGITS).create_decimal(float(value))
    return f"{float(Context(digits, direction).plus(meant)):.{digits}g}"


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
