"""Orthonormal rows for an atom matrix. Without them, close inputs cost every solver its digits."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack, qr, svd

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON


@dataclass(frozen=True)
class Rows:
    """`transform @ A` is `orthonormal`, for an atom matrix A with the free part projected out."""

    transform: Array
    orthonormal: Array
    span: Array | None  # an orthonormal basis of the range of A, unless that is everything


def without(basis: Array, vectors: Array) -> Array:
    """The part of each column that is orthogonal to an orthonormal basis."""
    if basis.shape[1]:
        for _ in range(2):  # the second pass removes what cancellation left of the first
            vectors = vectors - basis @ (basis.T @ vectors)
    return vectors


def singular_rows(atoms: Array, free: Array) -> Rows:
    """By the singular value decomposition, leaving out directions that are only rounding."""
    projected = without(free, atoms)
    n, m = projected.shape
    square = qr(projected.T, mode="r", check_finite=False)[0][:n].T if m > 2 * n else projected
    try:
        left, singular, _ = np.linalg.svd(square, full_matrices=False)
    except np.linalg.LinAlgError:
        left, singular, _ = svd(square, full_matrices=False, lapack_driver="gesvd")
    kept = singular > 4 * EPSILON * np.linalg.norm(atoms)
    span = without(free, left[:, kept])
    transform = span.T / singular[kept, None]
    return Rows(transform, transform @ projected, span)


def orthonormal_rows(atoms: Array, free: Array) -> Rows:
    """By a Cholesky factor where the conditioning allows it, which is several times faster."""
    if not free.shape[1] and atoms.shape[1] >= len(atoms):
        gram = atoms @ atoms.T
        factor, failed = lapack.dpotrf(gram, lower=1)
        if not failed:
            inverse = lapack.dtrtri(factor, lower=1)[0]
            if np.linalg.norm(inverse) * np.linalg.norm(factor) < 3e6:
                rows = blas.dtrmm(1.0, inverse, atoms.T, side=1, lower=1, trans_a=1).T
                return Rows(inverse, rows, None)
    return singular_rows(atoms, free)
