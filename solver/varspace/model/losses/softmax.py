"""The misfit Σ ω_i·(log Σ_t exp f_it − f_i·y_i), where the row y_i marks its class with a 1.

A dual is P = ω·(Y − Q), where each row of Q is a distribution. So each of its rows sums to 0, and
is positive only at its own class.
"""

import math
from functools import cached_property

import numpy as np
from scipy import special

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import ROUNDING
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.entropy import Entropic


class SoftmaxTerms(Entropic):
    @cached_property
    def _is_wrong(self) -> Mask:
        return self.y == 0

    def _of_wrong_classes(self, entries: Array) -> Array:
        return entries[self._is_wrong].reshape(len(self.y), -1)

    def misses(self, fitted: Array) -> Array:
        """As log(1 + Σ odds of the wrong classes), which keeps the digits of a tiny loss."""
        leads = self._of_wrong_classes(fitted) - fitted[~self._is_wrong][:, None]
        return self.weights * np.logaddexp(0.0, np.logaddexp.reduce(leads, axis=1))

    def dual_at(self, fitted: Array) -> Array:
        """The P for which these fitted values are the best."""
        errors = self._of_wrong_classes(special.softmax(fitted, axis=1))
        return self.dual_with(self.weights[:, None] * errors) / self.penalty

    def conic_form(self) -> ConicForm:
        raise TypeError("the conic form holds one output")

    def centres(self, values: Array, groups: Indices) -> Array:
        raise TypeError("no finite value is best for a group that lacks a class")

    @property
    def dual_signs(self) -> Array:
        return 2 * self.y - 1

    def imbalance(self, dual: Array) -> float:
        """Taking its mean from each row moves it by its sum over √T."""
        return math.hypot(*map(math.fsum, dual)) * (1 + ROUNDING) / math.sqrt(dual.shape[1])

    def errors_of(self, dual: Array) -> Array:
        return -self._of_wrong_classes(dual)

    def dual_with(self, errors: Array) -> Array:
        dual = self.y * errors.sum(axis=1, keepdims=True)
        dual[self._is_wrong] = -errors.ravel()
        return dual

    def free_conditions(self, basis: Array) -> Array:
        """An error of row i in class t adds to P at the row's own class, and takes from it at t.
        The conditions for the last class follow from the others."""
        rows, wrong = np.nonzero(self._is_wrong)
        changes = self.y[rows] - np.eye(self.y.shape[1])[wrong]
        return np.einsum("ej,et->jte", basis[rows], changes[:, :-1]).reshape(-1, len(rows))
