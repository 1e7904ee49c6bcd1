"""The part of a network that costs nothing: none, a constant, or an affine function."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from varspace.common.checks import Array, as_choice
from varspace.common.messages import option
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


@dataclass(frozen=True)
class FreeSpan:
    """The free part on the data: `basis` is orthonormal, and equals [X, 1] @ `to_affine`."""

    basis: Array
    to_affine: Array

    def distance_from_orthogonal(self, design: Array, dual: Array) -> float:
        """A bound on the distance from p to a vector exactly orthogonal to the free part."""
        if not self.basis.shape[1]:
            return 0.0
        terms = design * dual[:, None]
        sums = np.array([math.fsum(column) for column in terms.T])
        errors = EPSILON * np.abs(sums)
        errors[:-1] += EPSILON * np.abs(terms[:, :-1]).sum(axis=0)  # products with 1 are exact
        along = np.abs(sums @ self.to_affine) + errors @ np.abs(self.to_affine)
        return 2 * float(np.linalg.norm(along))  # the basis is orthonormal only to rounding


@dataclass(frozen=True)
class FreePart(ABC):
    argument: ClassVar[str | None]  # as users pass it to `solve`
    has_constant: ClassVar[bool]
    has_slope: ClassVar[bool]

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


class Nothing(FreePart):
    argument, has_constant, has_slope = None, False, False

    def span(self, inputs: Array, X: Array) -> FreeSpan:
        return FreeSpan(np.zeros((len(inputs), 0)), np.zeros((inputs.shape[1] + 1, 0)))

    def describe(self) -> list[str]:
        return []


class Constant(FreePart):
    argument, has_constant, has_slope = "constant", True, False

    def span(self, inputs: Array, X: Array) -> FreeSpan:
        n, d = inputs.shape
        return FreeSpan(np.full((n, 1), n**-0.5), np.eye(d + 1)[:, -1:] * n**-0.5)


class Affine(FreePart):
    argument, has_constant, has_slope = "affine", True, True

    def span(self, inputs: Array, X: Array) -> FreeSpan:
        # Shifting by a data point first is exact for clustered inputs, however far out they lie.
        spans, constant = spans_of(X), Constant().span(inputs, X)
        shifted = (inputs - inputs[0]) * (spans > 0)
        mean, size = shifted.mean(axis=0), np.abs(shifted).max(axis=0)
        size = np.where(size > 0, size, 1.0)
        left, singular, right = np.linalg.svd((shifted - mean) / size, full_matrices=False)
        # A column far from 0 was rounded coarsely beside its spread.
        coarseness = np.abs(X).max(axis=0) / np.where(spans > 0, spans, np.inf)
        roundings = np.maximum(np.linalg.norm(right * coarseness, axis=1), singular[0])
        kept = singular > _RANK_ULPS * EPSILON * max(X.shape) ** 0.5 * roundings
        right = right * (spans > 0)
        slopes = right[kept].T / singular[kept] / size[:, None]
        to_affine = np.vstack([slopes, -(inputs[0] + mean) @ slopes])
        return FreeSpan(
            np.hstack([constant.basis, left[:, kept]]), np.hstack([constant.to_affine, to_affine])
        )


FREE_PARTS = {part.argument: part for part in (Nothing(), Constant(), Affine())}


def as_free_part(free: object) -> FreePart:
    return FREE_PARTS[as_choice(free, option("free"), FREE_PARTS)]
