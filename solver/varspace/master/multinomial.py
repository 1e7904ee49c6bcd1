"""The curvature of the softmax loss, and the best free part under that loss."""

import math

import numpy as np
from scipy import special

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.model.free.base import without
from varspace.model.losses.softmax import SoftmaxTerms, solve_laplacian
from varspace.model.outputs import times

_MOST_STEPS = 100
_CURVED_SPREAD = 16.0  # among a row's values, up to which every class has some curvature
_GROWTH = 4.0  # from stage to stage; a power of 2, so that scaling is exact
_ROUGH = 1e-6
_SHARES = 0.5 ** np.arange(50)  # of a Newton step, in the order in which they are tried


class Curvature:
    """For each row, the matrix diag(m) − m·mᵀ/Σm of its masses m.

    For the loss itself, the masses are the row's probabilities times its weight.
    """

    def __init__(self, masses: Array) -> None:
        self._masses = masses
        self._shares = masses / masses.sum(axis=1, keepdims=True)
        self._heaviest = (np.arange(len(masses)), masses.argmax(axis=1))

    def times(self, values: Array) -> Array:
        """One mass can dwarf the others, so values are measured from that of its class."""
        centred = values - values[self._heaviest][:, None]
        centred -= np.einsum("it,it->i", self._shares, centred)[:, None]
        centred *= self._masses
        return centred

    @property
    def diagonals(self) -> Array:
        others = self._shares.copy()
        others[self._heaviest] = 0.0
        complements = 1 - self._shares
        complements[self._heaviest] = others.sum(axis=1)
        return self._masses * complements

    def links(self, columns: Array) -> Array:
        """Σ m_s·m_t/Σm·a·aᵀ over the rows a, with the axes (s, column, t, column)."""
        roots = np.sqrt(self._masses.sum(axis=1, keepdims=True))
        products = (self._shares * roots)[:, :, None] * columns[:, None, :]
        flat = products.reshape(len(columns), -1)
        return (flat.T @ flat).reshape(2 * products.shape[1:])


def with_best_of(basis: Array, misfit: SoftmaxTerms, values: Array) -> Array:
    """The values plus the best combination of an orthonormal basis.

    On large values the loss is nearly piecewise linear, and Newton's method finds no curvature
    unless it starts close by. So they are first shrunk, and each answer starts the next larger one.
    """
    fitted = without(basis, values)
    spread = float(np.ptp(fitted, axis=1).max())
    stages = math.ceil(math.log(max(spread / _CURVED_SPREAD, 1.0), _GROWTH))
    fitted = fitted / _GROWTH**stages
    for _ in range(stages):
        fitted = _GROWTH * _by_newton(basis, misfit, fitted, _ROUGH)
    return _by_newton(basis, misfit, fitted, EPSILON)


def _by_newton(basis: Array, misfit: SoftmaxTerms, fitted: Array, accuracy: float) -> Array:
    """Until a step gains no more than this share of the loss."""
    for _ in range(_MOST_STEPS):
        descent = basis.T @ misfit.dual_at(fitted) * misfit.penalty
        curvature = Curvature(times(misfit.weights, special.softmax(fitted, axis=1)))
        step = solve_laplacian(curvature.links(basis), descent)
        change = basis @ step
        gain = float(np.vdot(step, descent))
        value = misfit.misses(fitted).sum()
        for share in _SHARES:
            trial = fitted + share * change
            if misfit.misses(trial).sum() <= value * (1 + ROUNDING) - share * gain / 4:
                fitted = trial
                break
        if not share * gain > accuracy * value:
            break
    return fitted
