"""The misfit Σ ω_i·(log Σ_t exp f_it − f_i·y_i), where the row y_i marks its class with a 1.

A dual is P = ω·(Y − Q), where each row of Q is a distribution. So each of its rows sums to 0, and
is positive only at its own class.
"""

import math
from functools import cached_property

import numpy as np
from scipy import linalg, special

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import EPSILON, ROUNDING, TINY
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.entropy import Entropic

_LIFT = 16 * EPSILON  # of the diagonal, so that rounding leaves a Laplacian invertible


def solve_laplacian(links: Array, right: Array) -> Array:
    """The C with Σ_t links[s, :, t]·(C_s − C_t) = right_s for each class s, whose rows sum to 0.

    C and `right` have a row for each function and a column for each class. The blocks that link a
    class to itself are ignored, so nothing cancels in the matrix. It is singular, since one vector
    may be added to all C_s. So the class with the strongest links is held at 0.
    """
    functions, classes = right.shape
    each = np.arange(classes)
    matrix = -links
    matrix[each, :, each] = 0.0
    matrix[each, :, each] = -matrix.sum(axis=2)
    matrix = matrix.reshape(right.size, right.size)

    strongest = matrix.diagonal().reshape(classes, functions).sum(axis=1).argmax()
    is_moved = np.repeat(each != strongest, functions)
    matrix = matrix[np.ix_(is_moved, is_moved)]
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + _LIFT) + TINY)
    solution = np.zeros(right.size)
    solution[is_moved] = linalg.lu_solve(linalg.lu_factor(matrix), right.T.ravel()[is_moved])
    by_class = solution.reshape(classes, functions).T
    return by_class - by_class.mean(axis=1, keepdims=True)


class SoftmaxTerms(Entropic):
    @cached_property
    def _is_wrong(self) -> Mask:
        return self.y == 0

    def _of_wrong_classes(self, entries: Array) -> Array:
        return entries[self._is_wrong].reshape(len(self.y), -1)

    def _leads(self, values: Array) -> Array:
        """Of each wrong class over the row's own."""
        return self._of_wrong_classes(values) - values[~self._is_wrong][:, None]

    def misses(self, fitted: Array) -> Array:
        """As log(1 + Σ odds of the wrong classes), which keeps the digits of a tiny loss."""
        leads = self._leads(fitted)
        top = leads.max(axis=1)
        odds = np.exp(leads - top[:, None]).sum(axis=1)
        return self.weights * np.logaddexp(0.0, top + np.log(odds))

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

    def made_orthogonal(self, errors: Array, basis: Array) -> Array:
        """The error of row i in class t changes by itself times b_i·(C_t − C_own), for the row b_i
        of the basis. So the conditions on C are those of a Laplacian among the classes."""
        functions = basis.shape[1]
        if not functions:
            return errors
        dual = self.dual_with(errors)
        classes = dual.shape[1]
        links = np.empty((classes, functions, classes, functions))
        for own in range(classes):
            rows = np.flatnonzero(self.y[:, own])
            links[own] = np.tensordot(basis[rows], -dual[rows, :, None] * basis[rows, None], (0, 0))
        levels = basis @ solve_laplacian(links + links.transpose(2, 3, 0, 1), basis.T @ dual)
        return errors * (1 + self._leads(levels))
