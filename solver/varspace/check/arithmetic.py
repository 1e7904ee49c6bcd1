"""Arrays of intervals of doubles, and of FLINT's rationals and balls.

By IEEE 754, a sum, product, quotient or square root is off by at most U times its result, plus
what underflows. A sum of n products, in any order, is off by at most (n + 1)·U times the sum of
their sizes. An overflow or an undefined result gives the ends −∞ and ∞, so it proves nothing.
"""

import math
from typing import Any

import numpy as np
from flint import arb, fmpq, fmpq_mat
from numpy.typing import NDArray

Array = NDArray[Any]

U = 2.0**-53
_TINY = 2.0**-900  # far above all that underflows
BITS = 512  # of a ball's middle: the sums and products in a kinked network then seldom round

rational: Any = np.frompyfunc(lambda value: fmpq(*float(value).as_integer_ratio()), 1, 1)
ball: Any = np.frompyfunc(arb, 1, 1)


def _padded(value: Any, roundings: int = 6) -> Array:
    """At least the exact value of a non-negative expression that was rounded so many times."""
    return value * (1 + 2 * U * (roundings + 2)) + _TINY


class Interval:
    """Each exact number lies within `radius` of `middle`. Plain doubles count as exact."""

    __array_ufunc__ = None  # so that NumPy leaves `array * interval` to this class

    def __init__(self, middle: Any, radius: Any = 0.0) -> None:
        self.middle = np.asarray(middle, float)
        self.radius = np.broadcast_to(radius, self.middle.shape)

    @staticmethod
    def of(value: Any) -> "Interval":
        return value if isinstance(value, Interval) else Interval(value)

    @staticmethod
    def between(low: Array, high: Array) -> "Interval":
        middle = (low + high) / 2
        return Interval(middle, _padded(np.maximum(high - middle, middle - low), 1))

    @property
    def low(self) -> Array:
        return np.fmax(np.nextafter(self.middle - self.radius, -np.inf), -np.inf)

    @property
    def high(self) -> Array:
        return np.fmin(np.nextafter(self.middle + self.radius, np.inf), np.inf)

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.middle[index], self.radius[index])

    @property
    def T(self) -> "Interval":  # exchanges the last two axes
        return Interval(self.middle.mT, self.radius.mT)

    def __neg__(self) -> "Interval":
        return Interval(-self.middle, self.radius)

    def __abs__(self) -> "Interval":
        return Interval(abs(self.middle), self.radius)

    def relu(self) -> "Interval":
        return Interval(np.maximum(self.middle, 0.0), self.radius)

    def __add__(self, other: Any) -> "Interval":
        other = Interval.of(other)
        middle = self.middle + other.middle
        return Interval(middle, _padded(self.radius + other.radius + U * abs(middle)))

    def __sub__(self, other: Any) -> "Interval":
        return self + -other

    def __mul__(self, other: Any) -> "Interval":
        other = Interval.of(other)
        middle = self.middle * other.middle
        spread = abs(self.middle) * other.radius + self.radius * (abs(other.middle) + other.radius)
        return Interval(middle, _padded(spread + U * abs(middle)))

    def __rsub__(self, other: Any) -> "Interval":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, exact: Array | float) -> "Interval":
        middle = self.middle / exact
        return Interval(middle, _padded(self.radius / abs(exact) + U * abs(middle)))

    def __pow__(self, exponent: int) -> "Interval":
        return self * self ** (exponent - 1) if exponent else Interval(np.ones_like(self.middle))

    def __matmul__(self, other: Any) -> "Interval":
        other, n = Interval.of(other), self.middle.shape[-1]
        size = abs(other.middle)
        spread = abs(self.middle) @ _padded((n + 1) * U * size + other.radius)
        spread = spread + self.radius @ (size + other.radius)
        middle = self.middle @ other.middle  # if it overflows, 0 times it is undefined
        return Interval(middle, _padded(spread + 0 * middle, n + 3))

    def __rmatmul__(self, other: Array) -> "Interval":
        return Interval(other) @ self

    def sum(self) -> "Interval":  # along the last axis
        return self @ np.ones(self.middle.shape[-1])

    def norm(self, order: float) -> Array:
        """An upper bound on the ℓ¹, ℓ² or ℓ∞ norm along the last axis."""
        sizes, n = abs(self.middle) + self.radius, self.middle.shape[-1]
        if order == 2:
            unit = _padded(sizes.max(initial=0.0))  # or the squares could leave the doubles
            found = unit * np.sqrt(_padded(((sizes / unit) ** 2).sum(axis=-1), n + 4))
        else:
            found = _padded(sizes.sum(axis=-1), n) if order == 1 else sizes.max(axis=-1, initial=0)
        return np.fmin(_padded(found, 2), np.inf)


def where(condition: Array, one: Any, other: Any) -> Interval:
    one, other = Interval.of(one), Interval.of(other)
    middle = np.where(condition, one.middle, other.middle)
    return Interval(middle, np.where(condition, one.radius, other.radius))


def joined(parts: list[Any], axis: int = 0) -> Interval:
    middles, radii = zip(*((p.middle, p.radius) for p in map(Interval.of, parts)), strict=True)
    return Interval(np.concatenate(middles, axis), np.concatenate(radii, axis))


def above(value: Any) -> float:
    """A double that is at least this rational, or all of this ball."""
    end = arb(value).upper()
    if not end.is_finite():
        return math.inf
    return float(end) if arb(float(end)) >= end else math.nextafter(float(end), math.inf)


def below(value: Any) -> float:
    return -above(-value)


def enclosed(balls: Array) -> Interval:
    middle = balls.astype(float)
    return Interval(middle, np.vectorize(above, [float])(abs(balls - ball(middle))))


def exact(balls: Array) -> Array | None:
    """As rationals, if each ball is one number."""
    is_exact = all(entry.is_exact() and entry.is_finite() for entry in balls.flat)
    return np.frompyfunc(arb.fmpq, 1, 1)(balls) if is_exact else None


def bits(numbers: Array, count: int) -> Array:
    """The lowest bits of each number, along a new last axis."""
    return numbers[..., None] >> np.arange(count) & 1


def matrix(entries: Array) -> fmpq_mat:
    return fmpq_mat(*entries.shape, entries.ravel().tolist())


def solution(augmented: fmpq_mat) -> Array | None:
    """Some x with A·x = b, from the matrix (A | b); None if there is none."""
    reduced, rank = augmented.rref()
    unknowns = np.full(augmented.ncols() - 1, fmpq(0))
    for row in reduced.tolist()[:rank]:
        pivot = next(column for column, entry in enumerate(row) if entry)
        if pivot == len(unknowns):
            return None
        unknowns[pivot] = row[-1]
    return unknowns
