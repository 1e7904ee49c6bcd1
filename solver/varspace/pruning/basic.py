"""Carathéodory's reduction: the same values from independent atoms, at no greater ℓ¹ norm."""

import numpy as np
from scipy.linalg import lapack, lu_factor, lu_solve

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.rows import PRODUCT_SPEED, are_independent, orthonormal_rows

_BLOCK = 64  # columns that are updated at every pivot
_WORK_PER_ATOM, _WORK_TO_FINISH = 3, 2  # times rank², and times rank³ with the refit that follows
_LEAST_EMPHASIS = FIT / 10  # of the largest weight: keeps light atoms fit to complete a basis


def basic_weights(atoms: Array, weights: Array, free: Array, clock: Clock | None = None) -> Array:
    """Weights with at most rank(atoms) nonzeros; the values change only by a free part.

    When time runs short, the basis so far takes over from the other atoms, whatever that costs.
    """
    clock = clock or Clock()
    support = np.flatnonzero(weights)
    support = support[np.argsort(np.abs(weights[support]), kind="stable")]
    result = np.zeros_like(weights)
    if not support.size:
        return result
    if are_independent(used := atoms[:, support], free):
        return weights.copy()
    rows = orthonormal_rows(used, free, clock).orthonormal
    values, rank = weights[support], len(rows)
    if not rank:
        return result
    if rank == len(values):
        return weights.copy()
    to_finish = _WORK_TO_FINISH * rank**3 / PRODUCT_SPEED
    clock.check_before(rank**2 * len(values) / PRODUCT_SPEED / 2 + to_finish)
    # Pivoting on the weighted atoms starts from a basis that already carries most of the weight.
    emphasis = np.abs(values) + _LEAST_EMPHASIS * np.abs(values).max()
    order = np.arange(len(values))
    for row, other in enumerate(lapack.dgetrf((rows * emphasis).T)[1]):
        order[[row, other]] = order[[other, row]]
    basis, rest = order[:rank], np.sort(order[rank:])
    per_factorisation = max(rank // 2, 2 * _BLOCK)
    for start in range(0, len(rest), per_factorisation):
        waiting, factors = rest[start : start + per_factorisation], lu_factor(rows[:, basis])
        if not clock.allows(_WORK_PER_ATOM * rank**2 * len(waiting) / PRODUCT_SPEED + to_finish):
            values[basis] += lu_solve(factors, rows[:, rest[start:]] @ values[rest[start:]])
            values[rest[start:]] = 0.0
            break
        tableau = lu_solve(factors, rows[:, waiting]).T.copy()
        while waiting.size:
            tableau = _eliminate(values, basis, waiting[:_BLOCK], tableau)
            waiting = waiting[_BLOCK:]
    result[support] = values
    return result


def _eliminate(values: Array, basis: Indices, block: Indices, tableau: Array) -> Array:
    """Pivot on the atoms of the tableau's first rows. Returns the rest of it, in the new basis."""
    from varspace.pruning.kernels import eliminate

    rest = tableau[len(block) :]
    entered = eliminate(values, basis, block, tableau[: len(block)].copy())
    if (places := np.flatnonzero(entered >= 0)).size and rest.size:
        columns = tableau[entered[places]]
        shares = np.linalg.solve(columns[:, places].T, rest[:, places].T).T
        rest -= shares @ columns
        rest[:, places] = shares
    return rest
