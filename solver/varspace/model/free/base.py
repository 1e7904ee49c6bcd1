"""The part of a network that costs nothing: none, a constant, an affine function, and what
they share with `Polynomial`."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from varspace.common.checks import Array
from varspace.common.compensated import product
from varspace.common.tolerances import EPSILON

_RANK_ULPS = 8  # a spread or a singular value within this many roundings of the inputs counts as 0


def spans_of(X: Array) -> Array:
    """The range of each column; 0 for one that is constant but for rounding."""
    spans = np.ptp(X, axis=0)
    return np.where(spans > _RANK_ULPS * EPSILON * np.abs(X).max(axis=0), spans, 0.0)


def without(basis: Array, vectors: Array) -> Array:
    """The part of each column that is orthogonal to an orthonormal basis."""
    if basis.shape[1]:
        for _ in range(2):  # the second pass removes what cancellation left of the first
            vectors = vectors - basis @ (basis.T @ vectors)
    return vectors


def moved_in_proportion(entries: Array, freedom: Array, functions: Array) -> Array:
    """Orthogonal to the rows of `functions`, by the least Σ change²/freedom."""
    root = np.sqrt(freedom)
    return entries - root * np.linalg.lstsq(functions * root, functions @ entries)[0]


@dataclass(frozen=True)
class FreeSpan:
    """The free part on the data: `basis` is orthonormal, and equals `values` @ `to_terms`.

    Terms are the coefficients that a network holds: here the slopes, and then the constant.
    With several outputs, each has a column of them.
    """

    basis: Array
    to_terms: Array

    def values(self, design: Array) -> Array:
        """Of each term's function, from the rows (x, 1)."""
        return design

    @property
    def roundings(self) -> Array:
        """The ulps in each function's value."""
        return np.zeros(len(self.to_terms))

    def distance_from_orthogonal(self, design: Array, dual: Array) -> float:
        """A bound on the distance from p to a vector exactly orthogonal to the free part."""
        if not self.basis.shape[1]:
            return 0.0
        if dual.ndim > 1:
            return math.hypot(*(self.distance_from_orthogonal(design, each) for each in dual.T))
        # Far from 0 these sums cancel, so the products keep their rounding errors.
        terms = product(self.values(design), dual[:, None])
        leads = np.array([math.fsum(column) for column in terms.lead.T])
        sums = leads + terms.rest.sum(axis=0)
        ulps = self.roundings + len(dual) * EPSILON
        errors = EPSILON * (np.abs(leads) + np.abs(sums) + ulps * np.abs(terms.lead).sum(axis=0))
        along = np.abs(sums @ self.to_terms) + errors @ np.abs(self.to_terms)
        return 2 * float(np.linalg.norm(along))  # the basis is orthonormal only to rounding

    def terms_of(self, values: Array) -> Array:
        """Of the free function that is nearest to these values."""
        return self.to_terms @ (self.basis.T @ values)

    def from_affine(self, affine: Array) -> Array:
        """The terms of the function with these slopes and this constant."""
        return affine

    def arguments(self, terms: Array) -> dict[str, Any]:
        """Those of `Network` that hold these terms."""
        return {"intercept": terms[-1] + 0.0, "linear": terms[:-1] + 0.0}


class FreePart(ABC):
    degree: int  # of the polynomials that it holds; −1 for none

    @property
    @abstractmethod
    def argument(self) -> Any:
        """As users pass it to `solve`."""

    @property
    def has_constant(self) -> bool:
        return self.degree >= 0

    @property
    def has_slope(self) -> bool:
        return self.degree >= 1

    @property
    def is_curved(self) -> bool:
        return self.degree >= 2

    def to_json(self) -> Any:
        return self.argument

    def check_size(self, d: int) -> None:  # noqa: B027
        """Refuse a number of inputs for which it has too many terms."""

    def check(self, inputs: Array, X: Array) -> None:  # noqa: B027
        """Refuse inputs on which it cannot be used."""

    @abstractmethod
    def span(self, inputs: Array, X: Array) -> FreeSpan:
        """On the inputs that the first layer sees. X is the user's, and shows their rounding."""

    def functions(self, points: Array) -> Array:
        """The values of a basis of the free functions, one per column."""
        columns = np.column_stack([points, np.ones(len(points))])
        return columns[:, [self.has_slope] * points.shape[1] + [self.has_constant]]

    def describe(self) -> list[str]:
        """For the title of a summary."""
        return [f"free {self.argument} part"]


@dataclass(frozen=True)
class Nothing(FreePart):
    argument = None
    degree = -1

    def span(self, inputs: Array, X: Array) -> FreeSpan:
        return FreeSpan(np.zeros((len(inputs), 0)), np.zeros((inputs.shape[1] + 1, 0)))

    def describe(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Constant(FreePart):
    argument = "constant"
    degree = 0

    def span(self, inputs: Array, X: Array) -> FreeSpan:
        n, d = inputs.shape
        return FreeSpan(np.full((n, 1), n**-0.5), np.eye(d + 1)[:, -1:] * n**-0.5)


@dataclass(frozen=True)
class Affine(FreePart):
    argument = "affine"
    degree = 1

    def span(self, inputs: Array, X: Array) -> FreeSpan:
        # Shifting by a data point first is exact for clustered inputs, however far out they lie.
        spans = spans_of(X)
        constant = Constant().span(inputs, X)
        shifted = (inputs - inputs[0]) * (spans > 0)
        mean = shifted.mean(axis=0)
        size = np.abs(shifted).max(axis=0)
        size = np.where(size > 0, size, 1.0)
        left, singular, right = np.linalg.svd((shifted - mean) / size, full_matrices=False)
        # A column far from 0 was rounded coarsely beside its spread.
        coarseness = np.abs(X).max(axis=0) / np.where(spans > 0, spans, np.inf)
        roundings = np.maximum(np.linalg.norm(right * coarseness, axis=1), singular[0])
        kept = singular > _RANK_ULPS * EPSILON * max(X.shape) ** 0.5 * roundings
        right = right * (spans > 0)
        slopes = right[kept].T / singular[kept] / size[:, None]
        to_terms = np.vstack([slopes, -(inputs[0] + mean) @ slopes])
        # A thin direction magnifies the rounding of the mean, which leaves it a constant part.
        drift = constant.basis.T @ left[:, kept]
        return FreeSpan(
            np.hstack([constant.basis, left[:, kept] - constant.basis @ drift]),
            np.hstack([constant.to_terms, to_terms - constant.to_terms @ drift]),
        )
