"""Orthonormal rows for an atom matrix. Without them, close inputs cost every solver its digits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, qr, svd

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.model.free.base import without

_RANK_ULPS = 4  # a singular value within this many roundings of the atoms counts as 0
_MOST_CONDITION = 3e6  # a Cholesky factor squares it, which still leaves three digits

# Rows² × atoms per second. Nothing can interrupt these steps, so none is begun that would overrun.
PRODUCT_SPEED = 2e10
_TRIANGULAR_SPEED = 7e9
_SINGULAR_SPEED = 2.5e9


@dataclass(frozen=True)
class Rows:
    """`transform @ A` is `orthonormal`, for an atom matrix A with the free part projected out."""

    transform: Array
    orthonormal: Array
    span: Array | None  # an orthonormal basis of the range of A, unless that is everything

    def hold(self, atoms: Array, free: Array) -> bool:
        """Whether these further atoms lie in the range of A too."""
        if self.span is None or self.span.shape[1] + free.shape[1] >= len(atoms):
            return True
        outside = without(self.span, without(free, atoms))
        return bool(np.linalg.norm(outside) <= _RANK_ULPS * EPSILON * np.linalg.norm(atoms))

    @cached_property
    def singular(self) -> Array:
        """The singular values of A, for `singular_rows`."""
        return 1 / np.linalg.norm(self.transform, axis=1)


def _check_time(clock: Clock | None, shape: tuple[int, ...], speed: float) -> None:
    if clock is not None:
        clock.check_before(min(shape) ** 2 * max(shape) / speed)


def singular_rows(atoms: Array, free: Array, clock: Clock | None = None) -> Rows:
    """By the singular value decomposition, leaving out directions that are only rounding."""
    _check_time(clock, atoms.shape, _SINGULAR_SPEED)
    projected = without(free, atoms)
    n, m = projected.shape
    square = qr(projected.T, mode="r", check_finite=False)[0][:n].T if m > 2 * n else projected
    try:
        left, singular, _ = np.linalg.svd(square, full_matrices=False)
    except np.linalg.LinAlgError:
        left, singular, _ = svd(square, full_matrices=False, lapack_driver="gesvd")
    kept = singular > _RANK_ULPS * EPSILON * np.linalg.norm(atoms)
    span = without(free, left[:, kept])
    transform = span.T / singular[kept, None]
    return Rows(transform, transform @ projected, span)


def inverse_factor(gram: Array) -> Array | None:
    """Of Cholesky's, where the conditioning allows it."""
    factor, failed = lapack.dpotrf(gram, lower=1)
    if failed:
        return None
    inverse = lapack.dtrtri(factor, lower=1)[0]
    return inverse if np.linalg.norm(inverse) * np.linalg.norm(factor) < _MOST_CONDITION else None


def _inverse_factor_by_reflections(atoms: Array) -> Array | None:
    """The same for A·Aᵀ, without squaring the condition. No singular value of A lies below
    1/‖inverse‖, so where that is above rounding, `singular_rows` would keep every row too."""
    factor = qr(atoms.T, mode="raw", check_finite=False)[1].T
    inverse, failed = lapack.dtrtri(factor, lower=1)
    rounding = _RANK_ULPS * EPSILON * np.linalg.norm(atoms)
    return inverse if not failed and blas.dnrm2(inverse.ravel("K")) * rounding < 1 else None


def are_independent(atoms: Array, free: Array) -> bool:
    """Plainly so, of each other and of the free part. It is several times cheaper than a rank."""
    if atoms.shape[1] + free.shape[1] > len(atoms):
        return False
    columns = np.hstack([atoms / (np.abs(atoms).max() or 1.0), free])
    return inverse_factor(columns.T @ columns) is not None


def orthonormal_rows(atoms: Array, free: Array, clock: Clock | None = None) -> Rows:
    """By a triangular factor where they are plainly independent, which is several times faster."""
    if not free.shape[1] and atoms.shape[1] >= len(atoms):
        _check_time(clock, atoms.shape, PRODUCT_SPEED)
        inverse = inverse_factor(atoms @ atoms.T)
        if inverse is None:
            _check_time(clock, atoms.shape, _TRIANGULAR_SPEED)
            inverse = _inverse_factor_by_reflections(atoms)
        if inverse is not None:
            rows = blas.dtrmm(1.0, inverse, atoms.T, side=1, lower=1, trans_a=1).T
            return Rows(inverse, rows, None)
    return singular_rows(atoms, free, clock)
