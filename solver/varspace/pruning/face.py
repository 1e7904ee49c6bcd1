"""The search for a narrow point on the face of all minimisers, at depth 2.

Where p·a is level along a flat part of W×B, a kinked neuron can move at no cost. It is then a mix
of the tight atoms at the corners of that piece. If those of several pieces are dependent, weight
can flow between them until one is empty. A piece costs one neuron, however many corners it uses.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, TINY
from varspace.master.form import SolverFailure
from varspace.master.rows import are_independent
from varspace.model.free.base import without
from varspace.model.network.neurons import Neurons, concatenate
from varspace.model.problem import Problem
from varspace.pruning import merge
from varspace.pruning.active import ActiveRows
from varspace.pruning.refit import Fit

if TYPE_CHECKING:
    from varspace.master.backends.with_highs import LinearProgramme

_TIGHT = 100 * FIT  # how far a height may fall short of 1
_NEAR = 1e-3  # in unit coordinates: closer atoms are samples of one maximum
_ON_KINK = 100 * FIT
_DEPENDENT = 10 * FIT  # a singular value of atoms of length 1
_INVOLVED = 1e-5  # an atom's entry in a dependence of length 1
_EMPTY = FIT / 10  # of the norm
_STRAY_COST = 0.1  # of weight outside the pieces in use, beside that in the piece to be emptied
_MOST_WORK = 2e7  # the entries of a programme, times the pieces that are tried


def narrower(
    active: ActiveRows, fit: Fit, candidates: Neurons, clock: Clock
) -> Iterator[tuple[Neurons, Array]]:
    """Last layers with their weights that are equal to the fit, the narrowest first."""
    problem = active.problem
    others = _other_tight_atoms(problem, fit, candidates)
    if not len(others):
        return
    neurons = concatenate(fit.neurons, others)
    atoms = np.hstack([fit.atoms, others.values(problem.sigma, problem.design)])
    signs = np.append(np.sign(fit.weights), np.sign(fit.dual @ atoms[:, len(fit.neurons) :]))
    clock.check_before(2 * fit.seconds * (len(neurons) / len(fit.neurons)) ** 2)
    flows = _level(_dependences(active, atoms * signs, len(fit.neurons)))
    if not flows.size:
        return

    norm = np.abs(fit.weights).sum()
    masses = np.pad(np.abs(fit.weights), (0, len(others))) / norm
    compatible, _ = next(merge.compatibility(problem, neurons, signs[None], [_ON_KINK]))
    for found, groups in reversed(list(_emptied(masses, flows, compatible, clock))):
        used = found > 0
        weights = norm * (signs * found)[None, used]
        merged, outgoing = merge.merged(problem, neurons.take(used), weights, groups[used])
        yield merged, outgoing[0]


def _other_tight_atoms(problem: Problem, fit: Fit, candidates: Neurons) -> Neurons:
    """The kinked candidates that are tight, but for near copies of the fit's and of one another."""
    candidates = candidates.take(problem.sigma.shapes(candidates.scales[0])[0])
    heights = np.abs(fit.dual @ candidates.values(problem.sigma, problem.design))
    order = np.argsort(-heights)
    candidates = candidates.take(order[np.abs(heights[order] - 1) <= _TIGHT])

    points = np.vstack([fit.neurons.rows[0], candidates.rows[0]]) / problem.parameters.extent
    squares = (points * points).sum(axis=1)
    own = len(fit.neurons)
    distances = squares[own:, None] + squares - 2 * points[own:] @ points.T
    return candidates.take(~np.tril(distances < _NEAR**2, own - 1).any(axis=1))


def _dependences(active: ActiveRows, atoms: Array, own: int) -> Array:
    """Orthonormal columns z for which atoms·z is a free part on the active rows. The first `own`
    atoms are independent, so each z follows from its other entries."""
    matrix = active.rows @ atoms
    sizes = np.linalg.norm(matrix, axis=0) + TINY
    matrix /= sizes
    free = active.rows @ active.problem.free_basis
    if are_independent(matrix, free):
        return np.zeros((len(sizes), 0))
    known = np.hstack([matrix[:, :own], free])
    span, triangle = np.linalg.qr(known)
    outside = np.linalg.qr(without(span, matrix[:, own:]), mode="r")
    _, singular, right = np.linalg.svd(outside)
    of_others = right[np.count_nonzero(singular > _DEPENDENT) :].T
    if not of_others.size:
        return of_others
    of_own = -np.linalg.lstsq(triangle, span.T @ matrix[:, own:] @ of_others)[0][:own]
    return np.linalg.qr(np.vstack([of_own, of_others]) / sizes[:, None])[0]


def _level(flows: Array) -> Array:
    """Those that leave the norm as it is. Atoms that are only nearly tight give others."""
    costs = flows.sum(axis=0)
    if np.linalg.norm(costs) <= _DEPENDENT:
        return flows
    return flows @ np.linalg.qr(costs[:, None], mode="complete")[0][:, 1:]


def _emptied(
    masses: Array, flows: Array, compatible: Mask, clock: Clock
) -> Iterator[tuple[Array, Indices]]:
    """Ever fewer pieces, as masses + flows·z ≥ 0 with each atom's piece. A linear programme
    empties each piece in turn, the lightest first, as far as it can into the others."""
    is_involved = np.linalg.norm(flows, axis=1) > _INVOLVED
    face = _Face(masses, flows * is_involved[:, None], clock)
    groups = _pieces(masses, compatible, np.arange(len(masses)))
    tried = np.flatnonzero(is_involved & (masses > 0))
    for atom in tried[np.argsort(masses[tried])][: int(_MOST_WORK / flows.size)]:
        clock.check()
        is_leaving = groups == groups[atom]
        staying = masses * ~is_leaving
        is_lone = is_leaving & ~compatible[staying > 0].any(axis=0)
        if not (masses[is_leaving].any() and face.may_empty(is_lone)):
            continue
        homes = _pieces(staying, compatible, groups)
        is_stray = ~np.isin(homes, homes[staying > 0])
        trial = face.cheapest(np.where(is_stray, np.where(is_leaving, 1.0, _STRAY_COST), 0.0))
        pieces = _pieces(trial, compatible, homes)
        if len(np.unique(pieces[trial > 0])) < len(np.unique(groups[masses > 0])):
            masses = trial
            groups = pieces
            yield masses, groups


class _Face:
    """The masses + flows·z that are not negative."""

    def __init__(self, masses: Array, flows: Array, clock: Clock) -> None:
        self._masses = masses
        self._flows = flows
        self._clock = clock

    def may_empty(self, atoms: Mask) -> bool:
        """Whether some flow empties these atoms, whatever it leaves on the others."""
        flows = self._flows[atoms]
        masses = self._masses[atoms]
        axes, sizes, _ = np.linalg.svd(flows, full_matrices=False)
        left = without(axes[:, sizes > _INVOLVED], masses)
        return bool(np.linalg.norm(left) <= _INVOLVED * np.linalg.norm(masses))

    def cheapest(self, costs: Array) -> Array:
        try:
            flow = self._programme.minimise_again(costs @ self._flows)[0]
        except SolverFailure:
            return self._masses
        masses = self._masses + self._flows @ flow
        return np.where(masses > _EMPTY, masses, 0.0)

    @cached_property
    def _programme(self) -> "LinearProgramme":
        from varspace.master.backends.with_highs import LinearProgramme

        rows = self._flows.any(axis=1)
        limits = -self._masses[rows], np.full(rows.sum(), np.inf)
        unbounded = np.full(self._flows.shape[1], np.inf)
        programme = LinearProgramme(self._flows[rows], limits, (-unbounded, unbounded), self._clock)
        programme.favour_short_runs()
        return programme


def _pieces(masses: Array, compatible: Mask, groups: Indices) -> Indices:
    """Groups that can merge. The atoms in use come first, and keep to their groups if they can."""
    return merge.cliques(compatible, np.lexsort((groups, masses == 0)))
