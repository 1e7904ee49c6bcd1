"""Carathéodory's reduction: the same values from independent atoms, at no greater ℓ¹ norm."""

import numpy as np
from scipy.linalg import lapack, lu_factor, lu_solve

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import FIT, NOISE
from varspace.master.rows import orthonormal_rows

_BLOCK = 64  # columns that are updated at every pivot
_LEAST_EMPHASIS = FIT / 10  # of the largest weight: keeps light atoms fit to complete a basis
_LEVEL = 10 * NOISE  # a slope of the norm this small counts as downhill
_LEAST_PIVOT = 100 * NOISE  # of its column
_LEAST_CHANGE = 1e-200  # of a weight: the step to its zero would overflow


def basic_weights(atoms: Array, weights: Array, free: Array) -> Array:
    """Weights with at most rank(atoms) nonzeros; the values change only by a free part."""
    support = np.flatnonzero(weights)
    support = support[np.argsort(np.abs(weights[support]), kind="stable")]
    result = np.zeros_like(weights)
    if not support.size:
        return result
    rows = orthonormal_rows(atoms[:, support], free).orthonormal
    values, rank = weights[support], len(rows)
    if not rank:
        return result
    # Pivoting on the weighted atoms starts from a basis that already carries most of the weight.
    emphasis = np.abs(values) + _LEAST_EMPHASIS * np.abs(values).max()
    order = np.arange(len(values))
    for row, other in enumerate(lapack.dgetrf((rows * emphasis).T)[1]):
        order[[row, other]] = order[[other, row]]
    basis, rest = order[:rank], np.sort(order[rank:])
    per_factorisation = max(rank // 2, 2 * _BLOCK)
    for start in range(0, len(rest), per_factorisation):
        waiting = rest[start : start + per_factorisation]
        tableau = lu_solve(lu_factor(rows[:, basis]), rows[:, waiting]).T.copy()
        while waiting.size:
            tableau = _eliminate(values, basis, waiting[:_BLOCK], tableau)
            waiting = waiting[_BLOCK:]
    result[support] = values
    return result


def _eliminate(values: Array, basis: Indices, block: Indices, tableau: Array) -> Array:
    """Pivot on the atoms of the tableau's first rows. Returns the rest of it, in the new basis."""
    own, rest = tableau[: len(block)].copy(), tableau[len(block) :]
    entered: dict[int, int] = {}
    for position, atom in enumerate(block):
        leaving = _shift(values, basis, atom, own[position])
        if leaving is not None:
            column, later = own[position], own[position + 1 :]
            ratios = later[:, leaving] / column[leaving]
            later -= ratios[:, None] * column
            later[:, leaving] = ratios
            basis[leaving], entered[leaving] = atom, position
    if entered and rest.size:
        places, columns = list(entered), tableau[list(entered.values())]
        shares = np.linalg.solve(columns[:, places].T, rest[:, places].T).T
        rest -= shares @ columns
        rest[:, places] = shares
    return rest


def _shift(values: Array, basis: Indices, atom: int, column: Array) -> int | None:
    """Trade weight between an atom and the basis that reproduces it, downhill in ℓ¹, until one
    weight vanishes. Returns its place if that was in the basis."""
    basic, own = values[basis], values[atom]
    change = column * own  # of the basic weights, as the atom's weight goes to 0
    slope = np.where(basic == 0, np.abs(change), np.sign(basic) * change).sum() - abs(own)
    shrinks = slope <= _LEVEL * abs(own)
    if not shrinks:
        change = -change
    blocking = np.abs(column) > _LEAST_PIVOT * np.abs(column).max()
    blocking &= (basic * change < 0) | ((basic == 0) & (not shrinks))
    blocking &= np.abs(change) > _LEAST_CHANGE * np.abs(basic)
    limits = np.where(blocking, np.abs(basic) / np.where(blocking, np.abs(change), 1.0), np.inf)
    leaving = int(limits.argmin())
    if limits[leaving] == np.inf or (shrinks and limits[leaving] >= 1):
        values[basis], values[atom] = basic + column * own, 0.0
        return None
    step = limits[leaving]
    values[basis], values[atom] = basic + step * change, own * (1 - step if shrinks else 1 + step)
    values[basis[leaving]] = 0.0
    return leaving
