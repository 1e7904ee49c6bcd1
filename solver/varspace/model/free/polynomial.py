"""A free polynomial part."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from varspace.common.checks import Array, Indices, as_count
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.model.free.base import Affine, Constant, FreePart, FreeSpan, Nothing, spans_of
from varspace.model.free.monomials import (
    MAX_DEGREE,
    MAX_TERMS,
    PolynomialTerms,
    exact_rank,
    exponents_up_to,
    monomials,
)

_MOST_CONDITION = 1e7  # coefficients that much larger than the values still fit to tolerance
_LOWER = "lower the degree of " + option("free")


def _readable(values: Array, sizes: Array) -> Array:
    """Rounded to the third digit of these sizes, since a summary prints them."""
    places = 2 - np.floor(np.log10(sizes)).astype(int)
    return np.array(list(map(round, values.tolist(), places.tolist()))) + 0.0


@dataclass(frozen=True)
class _PolynomialSpan(FreeSpan):
    """Its functions are monomials of the inputs mapped into about [−1, 1]."""

    shift: Array
    scale: Array
    exponents: Indices
    is_resolved: bool  # whether `basis` holds every direction that the monomials have on the data

    def values(self, design: Array) -> Array:
        return monomials((design[:, :-1] - self.shift) / self.scale, self.exponents)

    @property
    def roundings(self) -> Array:
        """The shift, the scale and the product, for each factor, at half an ulp each."""
        return 2.0 * self.exponents.sum(axis=1)

    def distance_from_orthogonal(self, design: Array, dual: Array) -> float:
        return super().distance_from_orthogonal(design, dual) if self.is_resolved else math.inf

    def from_affine(self, affine: Array) -> Array:
        first = np.append(affine[-1] + affine[:-1] @ self.shift, affine[:-1] * self.scale)
        return np.pad(first, (0, len(self.exponents) - len(first)))

    def arguments(self, terms: Array) -> dict[str, Any]:
        return {"polynomial": PolynomialTerms(self.shift, self.scale, self.exponents, terms + 0.0)}


@dataclass(frozen=True)
class Polynomial(FreePart):
    """As `free`: polynomials of total degree at most `degree` cost nothing."""

    degree: int

    def __post_init__(self) -> None:
        name = spelled("degree", "the degree after --free")
        object.__setattr__(self, "degree", as_count(self.degree, name, 0, MAX_DEGREE))

    @property
    def argument(self) -> "Polynomial":
        return self

    def to_json(self) -> dict[str, Any]:
        return {"kind": "polynomial", "degree": self.degree}

    def describe(self) -> list[str]:
        return [f"free polynomial of degree {self.degree}"]

    def functions(self, points: Array) -> Array:
        return monomials(points, exponents_up_to(self.degree, points.shape[1]))

    def span(self, inputs: Array, X: Array) -> _PolynomialSpan:
        varies = spans_of(X) > 0
        low = inputs.min(axis=0)
        high = inputs.max(axis=0)
        varies &= high > low
        halves = np.where(varies, (high - low) / 2, 1.0)
        shift = _readable((low + high) / 2, halves)
        scale = _readable(halves, halves)
        exponents = exponents_up_to(self.degree, inputs.shape[1])
        used = ~exponents[:, ~varies].any(axis=1)
        values = monomials((inputs - shift) / scale, exponents[used])
        lengths = np.linalg.norm(values, axis=0)
        lengths[lengths == 0] = 1.0
        left, singular, right = np.linalg.svd(values / lengths, full_matrices=False)
        rank = int((singular > singular[0] / _MOST_CONDITION).sum())
        to_terms = np.zeros((len(exponents), rank))
        to_terms[used] = right[:rank].T / singular[:rank] / lengths[:, None]
        # A direction that is faint but real would be free too, and no bound would hold without it.
        is_resolved = rank == len(singular) or rank == exact_rank(
            np.unique(inputs * varies, axis=0), exponents[used]
        )
        return _PolynomialSpan(left[:, :rank], to_terms, shift, scale, exponents, is_resolved)

    def check_size(self, d: int) -> None:
        if (count := math.comb(self.degree + d, self.degree)) > MAX_TERMS:
            raise InputError(
                f"a polynomial of degree {self.degree} in {d} inputs has {count:,} terms, "
                f"past the limit of {MAX_TERMS}; " + _LOWER + ", or use fewer inputs"
            )

    def check(self, inputs: Array, X: Array) -> None:
        if not self.span(inputs, X).is_resolved:
            raise InputError(
                f"polynomials of degree {self.degree} are too nearly dependent on these inputs for "
                "double precision; " + _LOWER + ", drop far outliers, or drop an input that the "
                "others determine"
            )


_BY_NAME = {part.argument: part for part in (Nothing(), Constant(), Affine())}


def as_free_part(free: object) -> FreePart:
    if isinstance(free, Polynomial):
        return next((part for part in _BY_NAME.values() if part.degree == free.degree), free)
    if isinstance(free, str | None) and free in _BY_NAME:
        return _BY_NAME[free]
    choices = f" must be one of {', '.join(map(repr, _BY_NAME))} or varspace.Polynomial(degree)"
    raise InputError(option("free") + choices + f", not {free!r}")


def from_json(stored: Any) -> Any:
    """The argument `free`."""
    if isinstance(stored, dict) and stored["kind"] == "polynomial":
        return Polynomial(stored["degree"])
    return stored
