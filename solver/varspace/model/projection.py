"""Several outputs, seen along a few orthonormal directions U.

If a network f has the outputs Y in view, then f·U has Y·U, with no greater norm and no greater
loss. So every lower bound on the projected problem holds for the whole. If U spans the rows of Y,
less its free part, the two minima are equal. One direction leaves a problem with one output.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varspace.common.checks import Array
from varspace.common.compensated import exactly, product
from varspace.common.tolerances import EPSILON
from varspace.model.losses import Within
from varspace.model.network.network import Network, sparse_neurons_of
from varspace.model.outputs import by_output, length, lengths, principal_axes, times
from varspace.model.problem import Problem

_ULPS = 8  # of a norm, and of the few products with it


@dataclass(frozen=True, eq=False)
class Projection:
    whole: Problem
    directions: Array  # (T, r). Rounding, or whoever edits a file, leaves them not orthonormal.

    @cached_property
    def problem(self) -> Problem:
        """Its radius allows for the rounding of its targets."""
        problem = self.whole.with_targets(self._squeezed(self._targets))
        if not isinstance(problem.loss, Within) or problem.loss.interpolates:
            return problem
        radius = problem.loss.radius * self._stretch + self._weighted_error
        return replace(problem, loss=Within(radius * (1 + _ULPS * EPSILON)))

    def lower_bound(self, bound: float, dual: Array, height: float) -> float:
        """On the whole objective, from the projected problem's by this dual and height.

        Under a penalty, the root of twice the objective moves no further than the targets. To
        interpolate, p·y moves by at most Σ‖p_i‖·‖error_i‖.
        """
        if self.whole.loss.is_penalised:
            root = max(math.sqrt(2 * max(bound, 0.0)) - self._weighted_error, 0.0)
            bound = root**2 / 2
        elif self.whole.loss.interpolates and bound > 0:
            moved = float(np.hypot.reduce(np.abs(by_output(dual))) @ self._errors)
            bound = max(bound - moved / height, 0.0) if height > 0 else 0.0
        return bound / self._stretch**2 * (1 - _ULPS * EPSILON)

    def projected(self, rows: Array) -> Array:
        return self._squeezed(rows @ self.directions)

    def lifted(self, rows: Array) -> Array:
        return rows.reshape(len(rows), self.directions.shape[1]) @ self.directions.T

    def projected_network(self, network: Network) -> Network:
        terms = self.projected(self.whole.free_terms(network))
        return self.problem.network(
            sparse_neurons_of(network), self.projected(network.output), terms
        )

    def lifted_network(self, network: Network) -> Network:
        """In the other directions, the free part alone fits the targets."""
        rest = self.whole.y - self.lifted(self.problem.y)
        terms = self.lifted(self.problem.free_terms(network)) + self.whole.free_span.terms_of(rest)
        return self.whole.network(sparse_neurons_of(network), self.lifted(network.output), terms)

    def _squeezed(self, rows: Array) -> Array:
        return rows[:, 0] if self.directions.shape[1] == 1 else rows

    @cached_property
    def _targets(self) -> Array:
        """Y·U in twice the precision, since a dual can magnify its errors a millionfold."""
        y = self.whole.y
        total = exactly(np.zeros((len(y), self.directions.shape[1])))
        for column, row in zip(y.T, self.directions, strict=True):
            total += product(column[:, None], row[None, :])
        return total.rounded()

    @cached_property
    def _errors(self) -> Array:
        """For each row, a bound on its distance from the exact Y·U."""
        sizes = np.abs(self.whole.y) @ np.abs(self.directions)
        of_the_rests = 4 * (len(self.directions) * EPSILON) ** 2
        return lengths(EPSILON * np.abs(self._targets) + of_the_rests * sizes)

    @cached_property
    def _weighted_error(self) -> float:
        return length(times(np.sqrt(self.whole.misfit.weights), self._errors))

    @cached_property
    def _stretch(self) -> float:
        """At least 1, and at least the spectral norm of U: UᵀU has no eigenvalue beyond the
        largest sum along one of its rows."""
        directions = self.directions
        sizes = np.abs(directions).T @ np.abs(directions)
        sums = np.abs(directions.T @ directions) + (len(directions) + _ULPS) * EPSILON * sizes
        return math.sqrt(max(float(sums.sum(axis=1).max()), 1.0))


def onto_principal_axes(problem: Problem) -> Projection | None:
    """None if there is one output, or nothing for neurons to fit. Classes keep their own axes."""
    if not problem.has_several_outputs or problem.loss.takes_classes:
        return None
    axes = principal_axes(problem.remainder, problem.rounding)
    if problem.has_shared_hinges and axes.shape[0] == axes.shape[1]:
        # Nothing is gained by turning these, and huge weights at close inputs would lose their fit.
        axes = np.eye(len(axes))
    return Projection(problem, np.ascontiguousarray(axes)) if axes.size else None
