"""The minimisers of depth 2 that search finds. Each is a network, and is checked as one."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from varspace.band.face import free_functions, room_in_an_ellipsoid
from varspace.band.families import Families
from varspace.band.moves import Move, Moves
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import InputError, NumericalError
from varspace.common.settings import Settings
from varspace.common.tolerances import FIT, NOISE, SAME_OBJECTIVE
from varspace.engine.run import run
from varspace.master.backends.with_highs import Unbounded
from varspace.model.network.network import Network, neurons_of, with_names, with_ones
from varspace.pruning.pruned import Pruned
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_MOST_ENTRIES = 20_000_000  # fitted values times neurons: the programmes are dense
_MOST_RISE = 100 * FIT  # of the objective; the default `tol`
_SAFE_SHARE = 0.99  # of the longest move that passes, so that rounding cannot fail it
_SHARPENING_SHARE = 0.5  # of the time limit


@dataclass(frozen=True, eq=False)
class Minimiser:
    """A network that reaches one end of a band, with figures that are recomputed from it.

    They mean what they do in a `Solution`, and `gap` is to the lower bound of the fit.
    """

    network: Network
    norm: float
    objective: float
    residual: float
    gap: float


class SearchedFace:
    """`points` are those that will be asked for, in the units that the first layer sees."""

    def __init__(self, solution: Solution, points: Array, clock: Clock) -> None:
        if (entries := solution.y.size * solution.widths[0]) > _MOST_ENTRIES:
            raise InputError(
                f"the search for minimisers takes at most {_MOST_ENTRIES:,} targets times neurons, "
                f"not {entries:,}; fit a subsample"
            )
        self._solution = solution
        self._clock = clock
        self._problem = problem_of(solution)
        fit = _sharpened(solution, clock)
        self._start = Pruned.of(self._problem, fit.network, ())
        self._families = Families(fit, points, clock)
        self._moves = Moves(fit, self._families, clock)
        self._room = room_in_an_ellipsoid(self._problem)

    def lowest(self, point: Array, pull: Array) -> Minimiser | None:
        """The one with the least pull·f(point), or None if there is no least."""
        self._clock.check()
        if self._is_undetermined(point):
            return None
        if self._room:
            return self._checked(self._within_the_ellipsoid(point, pull))
        try:
            move = self._moves.lowest(point, pull)
        except Unbounded:
            return None
        return self._checked(move)

    def _is_undetermined(self, point: Array) -> bool:
        """Whether some free function vanishes on the data, but not at this point."""
        problem = self._problem
        inputs = problem.free_inputs[0]
        seen = point * ~np.isin(np.arange(problem.d), problem.dependent_inputs)
        at_point = free_functions(problem, seen[None])[0]
        rank = problem.free_basis.shape[1]
        if rank == len(at_point):
            return False
        fixed = np.linalg.svd(free_functions(problem, inputs), full_matrices=False)[2][:rank]
        missed = at_point - fixed.T @ (fixed @ at_point)
        return bool(np.linalg.norm(missed) > FIT * np.linalg.norm(at_point))

    def _within_the_ellipsoid(self, point: Array, pull: Array) -> Move:
        """The fit is then the weighted least-squares one, without neurons. With G the weighted
        Gram matrix of the free basis, g·c is least over cᵀGc ≤ room² along −G⁻¹g."""
        problem = self._problem
        basis = problem.free_basis
        gains = problem.free_span.values(with_ones(point[None]))[0] @ problem.free_span.to_terms
        along = np.linalg.solve(basis.T @ (problem.misfit.shares[:, None] * basis), gains)
        step = -self._room * along / (math.sqrt(gains @ along) or 1.0)
        terms = self._families.terms
        return Move(terms, np.zeros(len(terms)), np.outer(step, pull))

    def _checked(self, move: Move) -> Minimiser:
        """As much of the move as keeps the fit and the objective.

        Both the violation and the objective are convex along it, so their chords give a share that
        passes. The figures are those of the network that is returned.
        """
        problem = self._problem
        start = self._start
        end = Pruned.of(problem, self._network(move, 1.0), ())
        # Without neurons, an objective of 0 is met only to the accuracy of a fit.
        noise = 0.0 if start.network.norm else problem.feasibility_tolerance
        limits = (
            (start.violation, end.violation, max(problem.feasibility_tolerance, start.violation)),
            (start.objective, end.objective, start.objective * (1 + _MOST_RISE) + noise),
        )
        shares = [(most - old) / (new - old) for old, new, most in limits if new > most]
        if shares:
            end = Pruned.of(problem, self._network(move, _SAFE_SHARE * min(shares)), ())
        residual = float(problem.loss.residuals(problem.y, end.fitted).max())
        excess = end.objective - self._solution.lower_bound
        gap = excess / end.objective if excess > noise else 0.0
        network = with_names(end.network, self._solution.x_names)
        return Minimiser(network, network.norm, end.objective, residual, gap)

    def _network(self, move: Move, share: float) -> Network:
        problem = self._problem
        before = self._moves.weights
        weights = np.pad(before, (0, len(move.terms) - len(before))) + share * move.weights
        is_used = np.abs(weights) > NOISE * np.abs(weights).max(initial=0.0)
        terms = move.terms.take(is_used)
        output = weights[is_used, None] * terms.directions
        free = problem.free_terms(self._start.network)
        change = share * problem.free_span.to_terms @ move.free
        shape = (len(terms), *problem.y.shape[1:])
        return problem.network(
            terms.neurons, output.reshape(shape), free + change.reshape(free.shape)
        )


def _sharpened(solution: Solution, clock: Clock) -> Solution:
    """The fit solved again from its own neurons, to more digits and without a proof.

    Only an accurate dual tells which atoms are tight, and the fit may also have been stopped,
    restricted or narrowed.
    """
    problem = problem_of(solution)
    seconds = _SHARPENING_SHARE * clock.allowance
    settings = Settings(proof="none", tol=SAME_OBJECTIVE, time_limit=seconds)
    start = None if problem.has_hinge_atoms else neurons_of(solution.network)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            sharp = run(problem, settings, start)
    except (NumericalError, TimeoutError):
        return solution
    is_unfinished = sharp.status == "stopped" and solution.status == "optimal"
    is_worse = sharp.objective > solution.objective * (1 + _MOST_RISE)
    return solution if is_unfinished or is_worse else sharp
