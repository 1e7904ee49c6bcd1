"""The misfit Σ ω_i·log(1 + exp(−y_i·f_i)), for labels y_i = ±1.

With q_i = p_i·y_i/ω_i in [0, 1], the dual's objective is Σ ω_i·entropy(q_i).
"""

import numpy as np
from scipy import sparse, special

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import TINY
from varspace.model.free.base import moved_in_proportion
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.entropy import Entropic, entropy_of_the_rest
from varspace.model.losses.least_squares import LeastSquares

_LONGEST_STEP = 1e3  # that one misclassified row may ask for; more would drown the other rows
_LEAST_CURVATURE = 1e-12  # of the greatest, so that every row keeps a finite softness
_CORNERS = np.concatenate([[0.0], special.expit(np.arange(-6.0, 7.0)), [1.0]])  # of q, in the form


def _entropy(q: Array) -> Array:
    return special.entr(q) + entropy_of_the_rest(q)


class LogisticTerms(Entropic):
    def misses(self, fitted: Array) -> Array:
        return self.weights * np.logaddexp(0.0, -self.y * fitted)

    def least_squares(self, fitted: Array) -> LeastSquares:
        margins = self.y * fitted
        q = special.expit(-margins)
        curvature = self.weights * q * np.maximum(special.expit(margins), 1 / _LONGEST_STEP)
        most = max(float(curvature.max()), TINY)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * most)
        target = fitted + self.y * self.weights * q / curvature
        return LeastSquares(target, np.sqrt(curvature / most), penalty=self.penalty / most)

    def conic_form(self) -> ConicForm:
        """That of the polygon inscribed in the entropy: a slack for each stretch of margins."""
        y = self.y
        margins = np.diff(_entropy(_CORNERS)) / np.diff(_CORNERS)
        slacks = sparse.hstack([sparse.diags_array(s * y) for s in (-1, *[1] * len(margins))])
        ceiling = np.concatenate([[np.inf], -np.diff(margins), [np.inf]]).repeat(len(y))
        price = np.outer(_CORNERS, self.weights).ravel() / self.penalty
        return ConicForm.of(y * margins[0], slacks=slacks, price=price, ceiling=ceiling)

    def centres(self, values: Array, groups: Indices) -> Array:
        return self.least_squares(0 * values).means(values, groups)

    @property
    def dual_signs(self) -> Array:
        return self.y

    @property
    def dual_limits(self) -> tuple[Array, Array]:
        ends = self.y * self.weights / self.penalty
        return np.minimum(ends, 0.0), np.maximum(ends, 0.0)

    def errors_of(self, dual: Array) -> Array:
        return (dual * self.y)[:, None]

    def dual_with(self, errors: Array) -> Array:
        return errors[:, 0] * self.y

    def free_conditions(self, basis: Array) -> Array:
        return basis.T * self.y

    def made_orthogonal(self, errors: Array, basis: Array) -> Array:
        return moved_in_proportion(errors[:, 0], errors[:, 0], self.free_conditions(basis))[:, None]
