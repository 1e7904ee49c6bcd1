"""FLINT's rationals and balls in NumPy arrays. Chapter 2, docs/mathematics/rounding.md.

A rational (`fmpq`) is exact. A ball (`arb`) is a middle and a radius, and FLINT's operations on
balls hold the exact result. A comparison of balls is true only if it holds for all their numbers.
"""

import math
from typing import Any

import numpy as np
from flint import arb, fmpq, fmpq_mat

from varspace.check.core.intervals import Array, Interval

ZERO = fmpq(0)


def rational(double: float) -> fmpq:
    """The exact value of a double."""
    return fmpq(*float(double).as_integer_ratio())


# Each of these converts every entry of an array.
rationals: Any = np.frompyfunc(rational, 1, 1)
balls: Any = np.frompyfunc(arb, 1, 1)


def above(value: Any) -> float:
    """A double that is at least this rational, or all of this ball (Lemma 2.5).

    It is compared exactly with the ball's upper end, so nothing rests on how `float` rounds.
    """
    end = arb(value).upper()
    if not end.is_finite():
        return math.inf
    double = float(end)
    while arb(double) < end:
        double = math.nextafter(double, math.inf)
    return double


def below(value: Any) -> float:
    """A double that is at most this rational, or all of this ball."""
    return -above(-value)


def as_interval(values: Array) -> Interval:
    """Intervals of doubles that hold these balls."""
    middle = values.astype(float)
    distances = abs(values - balls(middle))
    return Interval(middle, np.vectorize(above, [float])(distances))


def as_rationals(values: Array) -> Array | None:
    """These balls as rationals if each is a single number, and otherwise None."""
    if all(value.is_exact() and value.is_finite() for value in values.flat):
        return np.frompyfunc(arb.fmpq, 1, 1)(values)
    return None


def tail_sums(values: Array) -> Array:
    """Entry k is the sum of these rows of rationals from row k on. A last row of 0 is added."""
    zeros = np.full((1, *values.shape[1:]), ZERO)
    return np.concatenate([np.cumsum(values[::-1], axis=0)[::-1], zeros])


def rational_matrix(entries: Array) -> fmpq_mat:
    return fmpq_mat(*entries.shape, entries.ravel().tolist())


def solve_exactly(augmented: fmpq_mat) -> Array | None:
    """Some x with M·x = b, from the matrix (M | b). It is None if there is none.

    In reduced row echelon form, each row gives the unknown of its pivot, if the others are 0.
    """
    reduced, rank = augmented.rref()
    unknowns = np.full(augmented.ncols() - 1, ZERO)
    for row in reduced.tolist()[:rank]:
        pivot = next(column for column, entry in enumerate(row) if entry)
        if pivot == len(unknowns):  # the row says 0 = 1
            return None
        unknowns[pivot] = row[-1]
    return unknowns
