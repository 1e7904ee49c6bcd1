"""Arrays of intervals of doubles. Chapter 2, docs/mathematics/rounding.md.

By IEEE 754, a computed sum, product, quotient or square root is off by at most U times its size,
plus what underflows. Each operation here adds that much to its radius. An overflow or an undefined
result gives the ends −∞ and ∞, so it proves nothing. So does arithmetic on an operand ±∞, except
that a quotient by ∞ is 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

U = 2.0**-53  # the unit roundoff

_TINY = 2.0**-900  # far above all that underflows
_ROUNDINGS_IN_A_RADIUS = 6  # the most in any formula of Lemma 2.2


class Range(NamedTuple):
    """Two ends, or two arrays of ends. A box is the range from its lowest corner to its highest."""

    low: Any
    high: Any


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _padded(value: Any, roundings: int = _ROUNDINGS_IN_A_RADIUS) -> Array:
    """At least the exact value of a non-negative expression that was rounded so often (Lemma 2.1).

    A sum has one rounding more than the worse of its terms, and a product one more than both its
    factors together. Each takes off at most the share U. The factor here makes up for those and for
    the two of this formula, and _TINY makes up for underflow.
    """
    return value * (1 + 2 * U * (roundings + 2)) + _TINY


class Interval:
    """An array of real numbers, each of which lies within `radius` of `middle`.

    A plain double counts as exact. To use a result, take its `low`, its `high` or its `norm`.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array * interval` to this class

    def __init__(self, middle: Any, radius: Any = 0.0) -> None:
        self.middle = np.asarray(middle, float)
        self.radius = np.broadcast_to(radius, self.middle.shape)

    @staticmethod
    def of(value: Any) -> "Interval":
        return value if isinstance(value, Interval) else Interval(value)

    @staticmethod
    def between(low: Array, high: Array) -> "Interval":
        """It holds [low, high], and a little more."""
        middle = (low + high) / 2
        radius = np.maximum(high - middle, middle - low)
        return Interval(middle, _padded(radius, 1))

    @property
    def low(self) -> Array:
        """A double below each number. `fmax` turns NaN into −∞."""
        return np.fmax(np.nextafter(self.middle - self.radius, -np.inf), -np.inf)

    @property
    def high(self) -> Array:
        """A double above each number. `fmin` turns NaN into ∞."""
        return np.fmin(np.nextafter(self.middle + self.radius, np.inf), np.inf)

    # These operations round nothing, and move no two numbers further apart.

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.middle[index], self.radius[index])

    @property
    def T(self) -> "Interval":
        """With the last two axes exchanged."""
        return Interval(self.middle.mT, self.radius.mT)

    def __neg__(self) -> "Interval":
        return Interval(-self.middle, self.radius)

    def __abs__(self) -> "Interval":
        return Interval(abs(self.middle), self.radius)

    def relu(self) -> "Interval":
        return Interval(np.maximum(self.middle, 0.0), self.radius)

    def max(self) -> "Interval":
        """Along the first axis. NaN is kept."""
        return Interval(self.middle.max(axis=0), self.radius.max(axis=0))

    # In these, x and y are the middles, and d and e the radii.

    def __add__(self, other: Any) -> "Interval":
        """A sum is within d + e of x + y (Lemma 2.2)."""
        other = Interval.of(other)
        middle = self.middle + other.middle
        spread = self.radius + other.radius
        return Interval(middle, _padded(spread + U * abs(middle)))

    def __mul__(self, other: Any) -> "Interval":
        """A product is within |x|·e + d·(|y| + e) of x·y (Lemma 2.2)."""
        other = Interval.of(other)
        middle = self.middle * other.middle
        spread = abs(self.middle) * other.radius + self.radius * (abs(other.middle) + other.radius)
        return Interval(middle, _padded(spread + U * abs(middle)))

    def __truediv__(self, divisor: Array | float) -> "Interval":
        """A quotient by an exact y is within d/|y| of x/y (Lemma 2.2)."""
        middle = self.middle / divisor
        spread = self.radius / abs(divisor)
        return Interval(middle, _padded(spread + U * abs(middle)))

    def __matmul__(self, other: Any) -> "Interval":
        """A matrix product is within |x|·((n + 1)·U·|y| + e) + d·(|y| + e) of the computed x·y.

        This is Lemma 2.3: a sum of n products, added in any order, is off by at most (n + 1)·U
        times the sum of their sizes. The other terms are those of a single product.
        """
        other = Interval.of(other)
        n = self.middle.shape[-1]
        sizes = abs(other.middle)
        middle = self.middle @ other.middle
        spread = abs(self.middle) @ _padded((n + 1) * U * sizes + other.radius)
        spread = spread + self.radius @ (sizes + other.radius)
        spread = spread + 0 * middle  # NaN wherever the middle has overflowed
        return Interval(middle, _padded(spread, n + 3))

    def norm(self, order: float) -> Array:
        """At least the ℓ¹, ℓ² or ℓ∞ norm along the last axis (Lemma 2.4).

        Each norm grows with the sizes of the entries, which are at most |x| + d.
        """
        sizes = abs(self.middle) + self.radius
        n = self.middle.shape[-1]
        if order == 1:
            norms = _padded(sizes.sum(axis=-1), n)
        elif order == 2:
            unit = _padded(sizes.max(initial=0.0))  # or the squares could leave the doubles
            squares = ((sizes / unit) ** 2).sum(axis=-1)
            roundings = n + 4  # 2 in a quotient, so 5 in its square, and n − 1 more in the sum
            norms = unit * np.sqrt(_padded(squares, roundings))
        else:
            norms = sizes.max(axis=-1, initial=0)
        return np.fmin(_padded(norms, 2), np.inf)

    # The rest is written in terms of those.

    def __radd__(self, other: Any) -> "Interval":
        return self + other

    def __sub__(self, other: Any) -> "Interval":
        return self + -other

    def __rsub__(self, other: Any) -> "Interval":
        return -self + other

    def __rmul__(self, other: Any) -> "Interval":
        return self * other

    def __rmatmul__(self, other: Array) -> "Interval":
        return Interval(other) @ self

    def __pow__(self, exponent: int) -> "Interval":
        power = Interval(np.ones_like(self.middle))
        for _ in range(exponent):
            power = self * power
        return power

    def sum(self) -> "Interval":
        """Along the last axis."""
        return self @ np.ones(self.middle.shape[-1])


def where(condition: Array, if_true: Any, if_false: Any) -> Interval:
    """`np.where` for intervals."""
    if_true = Interval.of(if_true)
    if_false = Interval.of(if_false)
    middle = np.where(condition, if_true.middle, if_false.middle)
    radius = np.where(condition, if_true.radius, if_false.radius)
    return Interval(middle, radius)


def concatenate(parts: list[Any], axis: int = 0) -> Interval:
    """`np.concatenate` for intervals."""
    intervals = [Interval.of(part) for part in parts]
    middle = np.concatenate([part.middle for part in intervals], axis)
    radius = np.concatenate([part.radius for part in intervals], axis)
    return Interval(middle, radius)
