"""The softmax loss as a smooth function of the coefficients of given columns.

Adding one number to all outputs changes nothing. So coefficients have T − 1 entries, along
orthonormal *contrasts*: directions whose entries sum to 0.
"""

import numpy as np
from scipy import special
from scipy.linalg import helmert, lstsq

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.model.free.base import without
from varspace.model.losses.softmax import SoftmaxTerms

_MOST_STEPS = 100
_MOST_HALVINGS = 50


class Multinomial:
    """The loss over the penalty, at the fitted values offset + columns·coefficients·contrasts."""

    def __init__(self, misfit: SoftmaxTerms, columns: Array, offset: Array | float = 0.0) -> None:
        self._misfit = misfit
        self._columns = columns
        self._offset = offset
        self.contrasts = helmert(misfit.y.shape[1])  # one in each row

    def fitted(self, coefficients: Array) -> Array:
        return self._offset + self._columns @ coefficients @ self.contrasts

    def value(self, coefficients: Array) -> float:
        return float(self._misfit.misses(self.fitted(coefficients)).sum()) / self._misfit.penalty

    def descent(self, coefficients: Array) -> Array:
        """Minus the gradient: Pᵀa for each column a."""
        dual = self._misfit.dual_at(self.fitted(coefficients))
        return self._columns.T @ (dual @ self.contrasts.T)

    def hessian(self, coefficients: Array) -> Array:
        """Its axes are (contrast, column, contrast, column). A row's curvature is the covariance of
        the contrasts under its probabilities."""
        probabilities = special.softmax(self.fitted(coefficients), axis=1)
        shares = probabilities * (self._misfit.weights / self._misfit.penalty)[:, None]
        means = probabilities @ self.contrasts.T
        count, size = coefficients.shape
        hessian = np.empty((size, count, size, count))
        for first, contrast in enumerate(self.contrasts):
            deviations = shares * (contrast - means[:, [first]])
            covariances = deviations @ self.contrasts.T
            covariances -= deviations.sum(axis=1, keepdims=True) * means
            for second in range(first + 1):
                block = (self._columns.T * covariances[:, second]) @ self._columns
                hessian[first, :, second] = block
                hessian[second, :, first] = block
        return hessian

    def trusted_step(self, coefficients: Array, change: Array, step: float) -> float:
        """Halved until the loss leaves its tangent by at most 1.5 times its second-order term."""
        probabilities = special.softmax(self.fitted(coefficients), axis=1)
        moves = self._columns @ change @ self.contrasts
        moves -= (probabilities * moves).sum(axis=1, keepdims=True)
        weights = self._misfit.weights
        curvature = weights @ (probabilities * moves**2).sum(axis=1)
        for _ in range(_MOST_HALVINGS):
            # The first-order terms cancel, so they are left out.
            excess = (probabilities * (np.expm1(step * moves) - step * moves)).sum(axis=1)
            if weights @ np.log1p(excess) <= 0.75 * step**2 * curvature + ROUNDING**2:
                break
            step /= 2
        return step


def with_best_of(basis: Array, misfit: SoftmaxTerms, values: Array) -> Array:
    """The values plus the best combination of an orthonormal basis, by Newton's method."""
    # A large free part within the values would start the steps where the loss is flat.
    loss = Multinomial(misfit, basis, without(basis, values))
    coefficients = np.zeros((basis.shape[1], len(loss.contrasts)))
    for _ in range(_MOST_STEPS):
        descent = loss.descent(coefficients).T
        hessian = loss.hessian(coefficients).reshape(descent.size, -1)
        solution = lstsq(hessian, descent.ravel())[0]
        change = solution.reshape(len(descent), -1).T
        gain = float(np.vdot(descent.T, change))
        coefficients = coefficients + loss.trusted_step(coefficients, change, 1.0) * change
        if not gain > EPSILON * loss.value(coefficients):
            break
    return loss.fitted(coefficients)
