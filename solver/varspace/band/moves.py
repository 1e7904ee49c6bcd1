"""The moves from a fit that leave its objective as it is, as a linear programme.

Weight may flow between tight terms and the free part. The fitted values must stay, except in rows
where the loss is piecewise linear and the dual leaves one of its slacks at no cost. Then the
objective changes by Σ (1 − height)·Δweight, which is next to nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from varspace.band import rows
from varspace.band.families import Families
from varspace.band.neighbours import neighbours_of
from varspace.band.terms import Terms
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, ROUNDING
from varspace.master.backends.with_highs import LinearProgramme
from varspace.model.losses.linear import Budget, Limits, Slopes
from varspace.model.network.network import with_ones
from varspace.model.outputs import lengths
from varspace.model.problem import Problem
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_UNSEEN = 0.1  # of the residual that still fits: what a move may leave in the fixed rows
_TOLERANCE = FIT / 10  # of the programme
# The cost of a shift, in multiples of what it gains by itself. So a neuron shifts only to let
# weight flow, and not to widen the band by what is merely within the tolerance.
_TOLL = 10.0
_CROSSINGS_AT_ONCE = 8
_MOST_CROSSINGS = 500  # that a programme holds from earlier points, before it is begun again


@dataclass(frozen=True)
class Move:
    """The changes of the terms' weights, and of the coefficients of `free_basis`."""

    terms: Terms
    weights: Array
    free: Array


@dataclass(frozen=True)
class _Slacks:
    """Those of the loss's conic form that may change: Δf + matrix·Δu = 0 with low ≤ Δu ≤ high.
    A budget for all rows adds the condition spare[0] ≤ shares·Δu ≤ spare[1]."""

    matrix: sparse.csr_array
    low: Array
    high: Array
    shares: Array  # one row for each budget
    spare: tuple[Array, Array]


def _open_slacks(problem: Problem, fitted: Array, dual: Array, tolerance: float) -> _Slacks:
    """A slack may change if its price is what the dual offers for it."""
    n = fitted.size
    if problem.loss.interpolates or not isinstance(problem.misfit, Limits | Slopes | Budget):
        none = np.zeros(0)
        return _Slacks(sparse.csr_array((n, 0)), none, none, np.zeros((0, 0)), (none, none))
    cone = problem.misfit.conic_form()
    slacks = sparse.csr_array(cone.slacks)
    matrix = slacks[:n]  # with one entry ±1 in each column
    shares = slacks[n:].toarray()
    amounts = np.clip(matrix.T @ (cone.target[:n] - fitted), 0.0, cone.ceiling)
    offers = matrix.T @ dual
    prices = cone.price + (offers / shares).max(axis=1) @ shares
    is_open = np.abs(prices - offers) <= tolerance * np.abs(dual).max()
    spare = np.maximum(cone.target[n:] - shares @ amounts, 0.0)
    least = np.full(len(spare), 0.0 if dual.any() else -np.inf)  # a budget that binds stays used
    low = -amounts[is_open]
    high = (cone.ceiling - amounts)[is_open]
    return _Slacks(matrix[:, is_open], low, high, shares[:, is_open], (least, spare))


@dataclass
class _Walk:
    """A programme that goes on from its last answer, and the terms of its columns."""

    programme: LinearProgramme
    terms: Terms


class Moves:
    """The unknowns are the changes of the slacks, of the free part and of the weights, in units
    that make them of order 1."""

    def __init__(self, fit: Solution, families: Families, clock: Clock) -> None:
        problem = problem_of(fit)
        neighbours = neighbours_of(problem, families.terms, fit.dual, clock)
        terms = families.terms.joined(neighbours.terms)
        self._terms = terms
        self._tolls = np.pad(_TOLL * neighbours.distances, (len(families.terms), 0))
        self._problem = problem
        self._families = families
        self._clock = clock
        self.weights = np.pad(lengths(fit.network.output), (0, len(terms) - fit.widths[0]))

        columns = terms.columns(problem, problem.design)
        self._size = float(np.abs(columns).max(initial=0.0)) or 1.0
        self._weight_unit = fit.norm or (float(np.abs(problem.y).max()) or 1.0) / self._size
        self._value_unit = self._weight_unit * self._size
        self._free = np.kron(problem.free_basis, np.eye(terms.directions.shape[1]))
        values = np.hstack([self._free, columns / self._size])

        fitted = problem.fitted(fit.network)
        self._slacks = _open_slacks(problem, fitted, fit.dual, families.tolerance)
        self._is_open = abs(self._slacks.matrix).sum(axis=1) > 0
        self._unseen = max(_UNSEEN * problem.feasibility_tolerance / self._value_unit, ROUNDING)
        fixed = _in_a_basis(values[~self._is_open], self._unseen)
        budgets = np.zeros((len(self._slacks.shares), values.shape[1]))
        matrix = np.vstack([fixed, values[self._is_open], budgets])
        self._of_free, self._of_terms = np.split(matrix, [self._free.shape[1]], axis=1)
        self._walks: dict[tuple[float, ...], _Walk] = {}

    def _begun(self) -> _Walk:
        slacks = self._slacks
        unit = self._value_unit
        lower_rows = sparse.vstack([slacks.matrix[self._is_open], slacks.shares])
        count = len(self._of_terms)
        fixed_rows = sparse.csr_array((count - lower_rows.shape[0], len(slacks.low)))
        zeros = np.zeros(count - len(slacks.shares))
        least, most = (np.append(zeros, end / unit) for end in slacks.spare)
        programme = LinearProgramme(
            sparse.vstack([fixed_rows, lower_rows]),
            (least, most),
            (slacks.low / unit, slacks.high / unit),
            self._clock,
            _TOLERANCE,
        )
        programme.favour_short_runs()  # scaling would also magnify the smallest coordinates
        programme.add_columns(self._of_free, rows.above(np.full(self._of_free.shape[1], -np.inf)))
        programme.add_columns(self._of_terms, rows.above(-self.weights / self._weight_unit))
        return _Walk(programme, self._terms)

    def lowest(self, point: Array, pull: Array) -> Move:
        """The move that most lowers pull·f(point). Raises `Unbounded` if there is none.

        Neurons that bend at the point come in for as long as their reduced cost is negative. They
        are 0 there, so that cost is minus what the multipliers offer for their columns.
        """
        key = tuple(pull)
        most = len(self.weights) + _MOST_CROSSINGS
        if key not in self._walks or len(self._walks[key].terms) > most:
            self._walks[key] = self._begun()
        walk = self._walks[key]
        crossings = self._families.bending_at(point, pull)
        while True:
            changes, multipliers = self._solved(walk, point, pull)
            offers = crossings.mix(multipliers @ self._of_terms)
            order = np.argsort(-offers)
            count = min(int((offers > FIT).sum()), _CROSSINGS_AT_ONCE)
            if not count:
                break
            entering = crossings.take(order[:count])
            crossings = crossings.take(order[count:])
            walk.programme.add_columns(entering.mix(self._of_terms), rows.above(np.zeros(count)))
            walk.terms = walk.terms.joined(self._families.terms_of(entering))
        changes = self._refined(walk.terms, changes)
        of_free, of_terms = np.split(changes[len(self._slacks.low) :], [self._of_free.shape[1]])
        coefficients = self._value_unit * of_free.reshape(len(of_free) // len(pull), len(pull))
        return Move(walk.terms, self._weight_unit * of_terms, coefficients)

    def _refined(self, terms: Terms, changes: Array) -> Array:
        """The programme meets its rows only to its tolerance, which many large weights magnify.
        So least squares take up what it left. Each term changes in proportion to its weight, which
        thus keeps its sign."""
        problem = self._problem
        refined = changes.copy()
        ends = np.cumsum([len(self._slacks.low), self._free.shape[1]])
        of_slacks, of_free, of_terms = np.split(refined, ends)
        weights = np.pad(self.weights, (0, len(terms) - len(self.weights))) / self._weight_unit
        involved = np.flatnonzero(weights + np.abs(of_terms))
        columns = terms.take(involved).columns(problem, problem.design) / self._size
        left = self._slacks.matrix @ of_slacks + self._free @ of_free + columns @ of_terms[involved]
        if np.abs(left).max() > self._unseen:
            held = (weights + of_terms)[involved].clip(0)
            steps = np.linalg.lstsq(np.hstack([self._free, columns * held]), -left, FIT)[0]
            of_free += steps[: len(of_free)]
            of_terms[involved] += held * steps[len(of_free) :]
        return refined

    def _solved(self, walk: _Walk, point: Array, pull: Array) -> tuple[Array, Array]:
        """The unknowns and the rows' multipliers."""
        problem = self._problem
        design = with_ones(point[None])
        free = problem.free_span.values(design)[0] @ problem.free_span.to_terms
        of_terms = pull @ walk.terms.columns(problem, design) / self._size
        of_terms[: len(self._tolls)] += np.abs(of_terms).max(initial=1.0) * self._tolls
        cost = np.concatenate([np.zeros(len(self._slacks.low)), np.kron(free, pull), of_terms])
        if not cost.any():
            return cost, np.zeros(len(self._of_terms))
        return walk.programme.minimise_again(cost / np.abs(cost).max())


def _in_a_basis(columns: Array, unseen: float) -> Array:
    """Each column's coordinates in a basis of the columns, which are mostly 0.

    Directions with a singular value of at most `unseen` are left out.
    """
    _, singular, right = np.linalg.svd(columns, full_matrices=False)
    right = right[singular > unseen]
    if not len(right):
        return right
    basis = qr(right, mode="r", pivoting=True)[1][: len(right)]
    return rows.without_noise(np.linalg.solve(right[:, basis], right))
