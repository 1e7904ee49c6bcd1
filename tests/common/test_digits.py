"""Printed bounds are bounds, to the last bit."""

import math
from fractions import Fraction

import numpy as np
import pytest

from varspace.common.digits import at_least, rounded_down, rounded_up

ROUND = [0.1, 0.3, 1.0, 4.0625, 1e-5, 1e9, 1e22, 1e23]
NEAR_ROUND = [math.nextafter(value, side) for value in ROUND for side in (0, math.inf)]
RANDOM = (10 ** np.random.default_rng(0).uniform(-30, 30, 100)).tolist()


@pytest.mark.parametrize("digits", [1, 3, 9, 17])
def test_rounding_is_outwards_by_less_than_a_last_digit(digits):
    for size in [*ROUND, *NEAR_ROUND, *RANDOM, 5e-324]:
        for value in (size, -size):
            low = Fraction(rounded_down(value, digits))
            high = Fraction(rounded_up(value, digits))
            assert low <= Fraction(value) <= high
            assert high - low <= Fraction(size) / 10 ** (digits - 1)
            assert Fraction(at_least(value, digits)) == low


@pytest.mark.parametrize("value", [0.0, 100.0, -4.0625, 1e9, 2.5e20, 2.0**-10, math.inf])
def test_a_short_number_is_written_as_python_writes_it(value):
    assert rounded_down(value) == rounded_up(value) == f"{value:.9g}"
