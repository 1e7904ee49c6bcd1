"""Polynomials as a network holds them: monomials of inputs that are shifted and scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from varspace.common.checks import Array, Indices, finite_array, frozen
from varspace.common.errors import InputError

MAX_DEGREE = 10  # monomials on [−1, 1] lose about a digit for every three degrees
MAX_TERMS = 500  # a quadratic in 30 inputs

_ENTRIES_AT_ONCE = 2**21
_PRIME = 2_147_483_629  # the product of two residues fits in 63 bits
_MANTISSA_BITS = 53


def exponents_up_to(degree: int, d: int) -> Indices:
    """One row per monomial: 1, then each input, then the higher ones."""
    choices = combinations_with_replacement(range(d + 1), degree)
    return np.array([np.bincount(choice, minlength=d + 1)[1:] for choice in choices])


def monomials(points: Array, exponents: Indices) -> Array:
    """One column for each row of `exponents`. Each factor adds one rounding."""
    values = np.ones((len(exponents), len(points)))
    for column, powers in zip(points.T, exponents.T, strict=True):
        for power in range(powers.max(initial=0)):
            values[powers > power] *= column
    return values.T


def exact_rank(points: Array, exponents: Indices) -> int:
    """Of the monomials at these very doubles, by elimination modulo a prime.

    It is too low only if the prime divides every largest nonzero minor, about once in 10⁹.
    """
    fractions, shifts = np.frexp(points)
    shifts, places = np.unique(shifts, return_inverse=True)
    twos = np.array([pow(2, int(shift), _PRIME) for shift in shifts])[places.reshape(points.shape)]
    residues = np.ldexp(fractions, _MANTISSA_BITS).astype(np.int64) % _PRIME * twos % _PRIME
    matrix = np.ones((len(exponents), len(points)), np.int64)
    rank = 0
    for column, powers in zip(residues.T, exponents.T, strict=True):
        for power in range(powers.max(initial=0)):
            matrix[powers > power] = matrix[powers > power] * column % _PRIME
    while len(matrix):
        row = matrix[0]
        matrix = matrix[1:]
        pivot = int(row.argmax())
        if row[pivot]:
            matrix = (matrix * row[pivot] - matrix[:, [pivot]] * row) % _PRIME
            rank += 1
    return rank


@dataclass(frozen=True, eq=False)
class PolynomialTerms:
    """Σ_j coefficients[j]·Π_k ((z_k − shift[k]) / scale[k])^exponents[j, k] at a point z.

    With several outputs, each has a column of coefficients.
    """

    shift: Array
    scale: Array
    exponents: Indices
    coefficients: Array

    @property
    def degree(self) -> int:
        return int(self.exponents.sum(axis=1).max())

    def __call__(self, points: Array) -> Array:
        batches = 1 + len(points) * len(self.exponents) // _ENTRIES_AT_ONCE
        parts = np.array_split((points - self.shift) / self.scale, batches)
        return np.concatenate([monomials(p, self.exponents) @ self.coefficients for p in parts])


def as_polynomial_terms(
    given: Any, d: int, outputs: tuple[int, ...] = ()
) -> PolynomialTerms | None:
    """A read-only copy, from such terms or from a mapping of their four arrays. `outputs` is the
    shape of one value."""
    if given is None:
        return None
    names = [field.name for field in fields(PolynomialTerms)]
    given = vars(given) if isinstance(given, PolynomialTerms) else given
    if not isinstance(given, Mapping) or set(given) != set(names):
        raise InputError(f"polynomial must be None, or a mapping of {', '.join(names)}")
    shift, scale, exponents, coefficients = (
        finite_array(given[name], f"the polynomial's {name}") for name in names
    )
    count = len(np.atleast_1d(coefficients))
    shapes = [array.shape for array in (shift, scale, exponents, coefficients)]
    if shapes != [(d,), (d,), (count, d), (count, *outputs)] or not 0 < count <= MAX_TERMS:
        raise InputError(
            f"the polynomial's arrays have shapes {shapes}; give shift and scale {d} entries, and "
            f"each of 1 to {MAX_TERMS} terms a coefficient for each output and a row of {d} "
            "exponents"
        )
    if (exponents % 1).any() or exponents.min() < 0 or exponents.sum(axis=1).max() > MAX_DEGREE:
        raise InputError(
            f"the polynomial's exponents must be whole, at least 0, and sum to at most "
            f"{MAX_DEGREE} in each term"
        )
    if not (scale > 0).all():
        raise InputError(
            "the polynomial's scale must be positive; use 1 for an input left as it is"
        )
    whole = exponents.astype(np.intp)
    whole.flags.writeable = False
    return PolynomialTerms(frozen(shift), frozen(scale), whole, frozen(coefficients))
