"""Pruning for several outputs, where a neuron is an atom a with a direction u among the outputs.

The steps are those for one output. But a refit solves the group programme, since the directions
must turn, and neurons merge only if their directions nearly agree.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT, ROUNDING
from varspace.master.choice import programme_for
from varspace.master.form import SolverFailure
from varspace.master.reach import REACHED, OutOfReach, with_best_free_part
from varspace.master.rows import PRODUCT_SPEED, orthonormal_rows
from varspace.model.free.base import without
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import heights, lengths, times, units
from varspace.model.problem import Problem
from varspace.pruning import inner, merge
from varspace.pruning.layer import LastLayer
from varspace.pruning.polish import AT_KINK, Attempt, tangents
from varspace.pruning.pruner import Pruner, Repair
from varspace.pruning.reduce import basic_weights
from varspace.pruning.refit import Fit

FAINT = (1.0, 1e-3)  # of the largest weight, times the atom's reduced cost; the boldest first
_LEAST_COSINES = (1 - 1e-3, 1 - 1e-5, 1 - FIT, 1 - ROUNDING)  # between directions that may merge
_DEPENDENT = 1e-12  # of the largest eigenvalue
_NEAR_KINK = 1e-6
_MOST_STEPS = 6  # Gauss–Newton has converged by then, or will not
_LONGEST_STEP = 0.3  # in unit coordinates and log s: a merged neuron is nearer than that
_EIGENVALUE_WORK = 20  # times the cube of the size


def pruner_for(
    problem: Problem, neurons: Neurons, weights: Array, dual: Array, clock: Clock
) -> Pruner:
    kind = GroupPruner if problem.has_several_outputs else Pruner
    return kind(problem, neurons, weights, dual, clock)


class GroupPruner(Pruner):
    def _reduce(self, neurons: Neurons, weights: Array) -> None:
        self._accept(self._measured(neurons, weights))
        with self._clock.child():
            self._remove_faint()
            self._remove_faint()  # the refit has told the rest apart more sharply
            self._remove_dependent()
        neurons = self.fit.neurons
        weights = self.fit.weights
        if len(neurons) > self._problem.y.size:  # the bound must hold even if no refit does
            columns = self._projected_atoms()[:, None, :] * units(weights).T
            neurons, weights = self._basic(columns.reshape(-1, len(neurons)))
        self._accept(self._measured(inner.with_small_fan_in(self._problem, neurons), weights))

    def _remove_faint(self) -> None:
        """At the optimum ‖v‖·(1 − ‖Pᵀa‖) = 0, so the smaller factor is the one that vanishes."""
        fit = self.fit
        sizes = lengths(fit.weights)
        reduced_costs = 1 - heights(fit.atoms, fit.dual)
        for share in FAINT:
            kept = sizes > share * reduced_costs * sizes.max(initial=0.0)
            if kept.all() or self._try(fit.neurons.take(kept), fit.weights[kept], [Repair.REFIT]):
                return

    def _remove_dependent(self) -> None:
        """Carathéodory's reduction on the columns a ⊗ u, whose Gram matrix is (AᵀA)∘(U·Uᵀ).

        Its eigenvectors stand for their N·T rows. That loses half of the digits, but the directions
        have no more, and a refit follows.
        """
        fit = self.fit
        if len(fit.neurons) < 2:
            return
        self._clock.check_before(_EIGENVALUE_WORK * len(fit.neurons) ** 3 / PRODUCT_SPEED)
        atoms = orthonormal_rows(fit.atoms, self._problem.free_basis, self._clock).orthonormal
        directions = units(fit.weights)
        values, vectors = np.linalg.eigh((atoms.T @ atoms) * (directions @ directions.T))
        is_spanned = values > _DEPENDENT * values.max()
        if not is_spanned.all():
            self._try(*self._basic(vectors[:, is_spanned].T), [Repair.REFIT])

    def _projected_atoms(self) -> Array:
        return without(self._problem.free_basis, self.fit.atoms)

    def _basic(self, columns: Array) -> tuple[Neurons, Array]:
        """With the same directions, and only independent ones of these columns."""
        fit = self.fit
        none = np.zeros((len(columns), 0))
        sizes = basic_weights(columns, lengths(fit.weights), none, self._clock)
        return fit.neurons.take(sizes != 0), times(sizes, units(fit.weights))[sizes != 0]

    def _measured(self, neurons: Neurons, weights: Array, dual: Array | None = None) -> Fit:
        """These very weights, with the best free part."""
        problem = self._problem
        atoms = neurons.values(problem.sigma, problem.design)
        values = atoms @ weights
        free = problem.free_basis.T @ (with_best_free_part(problem, values) - values)
        solution = np.vstack([weights, free])
        return Fit.of(problem, neurons, atoms, solution, self._dual if dual is None else dual)

    def _attempt(self, repair: Repair, neurons: Neurons, weights: Array) -> Attempt:
        """Under a penalty or a radius, new weights make up for any small change. To interpolate
        with fewer neurons than rows, the neurons must move as well."""
        problem = self._problem
        with suppress(np.linalg.LinAlgError, SolverFailure, OutOfReach):
            if repair is Repair.REFIT:
                return Attempt([self._refitted(neurons)], is_hopeless=True)
            if repair is Repair.RESTORE and problem.loss.interpolates:
                restored = _restored(problem, neurons, weights, self._clock)
                return Attempt([self._refitted(restored)], is_hopeless=True)
        return Attempt([], is_hopeless=False)

    def _refitted(self, neurons: Neurons) -> Fit:
        problem = self._problem
        atoms = neurons.values(problem.sigma, problem.design)
        optimum = programme_for(problem, "auto", self._clock).solve(atoms, FINEST)
        return self._measured(neurons, optimum.weights, optimum.dual)

    def _mergers(self, mirrors: bool) -> Iterator[tuple[Neurons, Array]]:
        problem = self._problem
        fit = self.fit
        neurons, outgoing = merge.unmirrored(problem, fit.neurons, fit.weights.T)
        tried = set()
        for groups in self._groupings_along(neurons, outgoing):
            if len(np.unique(groups)) < len(groups) and groups.tobytes() not in tried:
                tried.add(groups.tobytes())
                merged, weights = merge.merged(problem, neurons, outgoing, groups)
                yield merged, weights.T

    def _simplify_folded(self) -> bool:
        """Turning neurons round changes the polynomials of all outputs together."""
        return False

    def _cross_the_face(self) -> bool:
        """Tight atoms merge only if their directions agree too."""
        return False

    def _merge_mirrors(self) -> None:
        """Mirror images that can stand in for one another are dependent."""
        self._remove_dependent()

    def _groupings_along(self, neurons: Neurons, outgoing: Array) -> Iterator[Indices]:
        for cosine in _LEAST_COSINES:
            yield from merge.exact_groups(self._problem, neurons, outgoing, [_NEAR_KINK], cosine)
        yield from merge.close_groups(self._problem, neurons, units(outgoing.T))

    def _spend(self, room: float) -> None:
        """Descent and rewiring take one output."""


def _restored(problem: Problem, neurons: Neurons, weights: Array, clock: Clock) -> Neurons:
    """The last layer after the least moves that bring the targets within its span, by Gauss–Newton.

    A move along the tangent c of a neuron changes the fit by c·uᵀ. So the normal equations have the
    matrix (CᵀC)∘(U·Uᵀ), for the parts of the tangents that new weights cannot supply.
    """
    layer = LastLayer.of(problem, neurons, AT_KINK).on_kinks()
    last = np.inf
    for _ in range(_MOST_STEPS):
        neurons = layer.neurons()
        atoms = without(problem.free_basis, neurons.values(problem.sigma, problem.design))
        inverse = np.linalg.pinv(atoms)
        weights = weights + inverse @ (problem.remainder - atoms @ weights)
        missing = problem.remainder - atoms @ weights
        violation = lengths(missing).max()
        if not REACHED**3 * problem.feasibility_tolerance < violation < last / 2:
            break
        last = violation

        moves, columns = tangents(layer, lengths(weights), np.zeros(len(atoms)))
        is_movable = moves.any(axis=1)
        clock.check_before(_EIGENVALUE_WORK * int(is_movable.sum()) ** 3 / PRODUCT_SPEED)
        columns = without(problem.free_basis, columns.T)
        columns -= atoms @ (inverse @ columns)
        directions = units(weights)[np.nonzero(is_movable)[0]]
        matrix = (columns.T @ columns) * (directions @ directions.T)
        amounts = np.zeros(is_movable.shape)
        right = ((columns.T @ missing) * directions).sum(axis=1)
        amounts[is_movable] = np.linalg.lstsq(matrix, right, rcond=100 * ROUNDING)[0]
        step = np.einsum("kij,kj->ki", moves, amounts)
        if not np.abs(step).max() < _LONGEST_STEP:
            break
        layer = layer.moved(step)
    return neurons
