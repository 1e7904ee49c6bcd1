"""The softmax loss in the coefficients of given columns.

Adding one number to all outputs changes nothing. So coefficients have T − 1 entries, along
orthonormal *contrasts*: directions whose entries sum to 0.
"""

from functools import cache

import numpy as np
from scipy import special
from scipy.linalg import helmert, lstsq

from varspace.common.checks import Array, frozen
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.model.free.base import without
from varspace.model.losses.softmax import SoftmaxTerms
from varspace.model.outputs import times

_MOST_STEPS = 100
_SHARES = 0.5 ** np.arange(50)  # of a Newton step, in the order in which they are tried


@cache
def contrasts_for(classes: int) -> Array:
    """One in each row."""
    return frozen(helmert(classes))


def centred(values: Array, masses: Array) -> Array:
    """Each row less its mean under that row's masses."""
    return values - (masses * values).sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)


def hessian(columns: Array, masses: Array) -> Array:
    """With the axes (contrast, column, contrast, column). A row's curvature is the scatter of the
    contrasts under its masses, which for the loss itself are its probabilities."""
    contrasts = contrasts_for(masses.shape[1])
    means = times(1 / masses.sum(axis=1), masses @ contrasts.T)
    size = len(contrasts)
    count = columns.shape[1]
    matrix = np.empty((size, count, size, count))
    for first, contrast in enumerate(contrasts):
        deviations = masses * (contrast - means[:, [first]])
        scatter = deviations @ contrasts.T - deviations.sum(axis=1, keepdims=True) * means
        for second in range(first + 1):
            block = (columns.T * scatter[:, second]) @ columns
            matrix[first, :, second] = block
            matrix[second, :, first] = block
    return matrix


def with_best_of(basis: Array, misfit: SoftmaxTerms, values: Array) -> Array:
    """The values plus the best combination of an orthonormal basis, by Newton's method."""
    contrasts = contrasts_for(values.shape[1])
    # A large free part within the values would start the steps where the loss is flat.
    fitted = without(basis, values)
    for _ in range(_MOST_STEPS):
        descent = contrasts @ misfit.dual_at(fitted).T @ basis * misfit.penalty
        matrix = hessian(basis, times(misfit.weights, special.softmax(fitted, axis=1)))
        step = lstsq(matrix.reshape(descent.size, -1), descent.ravel())[0]
        change = basis @ step.reshape(descent.shape).T @ contrasts
        gain = step @ descent.ravel()
        value = misfit.misses(fitted).sum()
        for share in _SHARES:
            trial = fitted + share * change
            if misfit.misses(trial).sum() <= value * (1 + ROUNDING) - share * gain / 4:
                fitted = trial
                break
        if not share * gain > EPSILON * value:
            break
    return fitted
