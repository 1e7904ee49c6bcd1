"""Sums and products that keep their rounding errors, for about twice the usual precision."""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON

_HALF_BITS = 26


@dataclass(frozen=True)
class Compensated:
    """The numbers lead + rest, where rest holds what rounding left out of lead."""

    lead: Array
    rest: Array

    def __add__(self, other: "Compensated") -> "Compensated":
        lead = self.lead + other.lead
        return Compensated(lead, _lost(self.lead, other.lead, lead) + self.rest + other.rest)

    def __mul__(self, factor: Array | float) -> "Compensated":
        if np.all(np.sign(factor) == factor):  # such as ReLU's slopes, which round nothing
            return Compensated(self.lead * factor, self.rest * factor)
        lead = product(self.lead, factor)
        return Compensated(lead.lead, lead.rest + self.rest * factor)

    def __getitem__(self, index: Indices | slice) -> "Compensated":
        return Compensated(self.lead[index], self.rest[index])

    def rounded(self) -> Array:
        return self.lead + self.rest

    def running_sums(self) -> "Compensated":
        """The sums of the first 0, 1, …, n entries."""
        lead = np.append(0.0, np.cumsum(self.lead))
        rest = np.cumsum(_lost(lead[:-1], self.lead, lead[1:]) + self.rest)
        return Compensated(lead, np.append(0.0, rest))


def exactly(values: Array) -> Compensated:
    return Compensated(values, np.zeros_like(values))


def product(first: Array, second: Array | float) -> Compensated:
    """Exact, short of underflow and overflow (Dekker)."""
    a, a_tail = _halves(first)
    b, b_tail = _halves(second)
    lead = first * second
    return Compensated(lead, (a * b - lead) + a * b_tail + a_tail * b + a_tail * b_tail)


def dot(first: Array, second: Array) -> float:
    """Correctly rounded, short of underflow and overflow."""
    terms = product(first, second)
    return math.fsum(np.append(terms.lead, terms.rest).tolist())


def running_sums(values: Array) -> tuple[Array, float]:
    """The sums s of the first 0, 1, …, n values, and an error e: each is within ε·|s| + e.

    The leads' errors are caught exactly, and each addition of those errs by half an ulp of its sum.
    """
    sums = exactly(values).running_sums()
    return sums.rounded(), EPSILON * float(np.abs(sums.rest).sum())


def _lost(first: Array, second: Array, total: Array) -> Array:
    """Exactly what rounding took from total = first + second (Knuth)."""
    added = total - first
    return (first - (total - added)) + (second - added)


def _halves(values: Array | float) -> tuple[Array, Array]:
    """Two parts of at most 26 bits each, so that products of parts are exact."""
    fraction, exponent = np.frexp(values)
    head = np.ldexp(np.rint(fraction * 2.0**_HALF_BITS), exponent - _HALF_BITS)
    return head, values - head
