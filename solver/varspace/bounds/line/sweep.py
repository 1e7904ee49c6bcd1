"""Exact pricing for d = 1 and kinked σ at depth 2, in one sweep: docs/mathematics/line.md.

With the flow F = Σ p_i over x_i > t, the potential R(t) = Σ p_i·max(x_i − t, 0) and the moment
M(t) = Σ p_i·(x_i − t), every atom's p·a is a combination of R and M at its knot. Entries of p are
as large as 1/gap and cancel, while R is of the size of the answer, so errors are bounded in R.

With several outputs, each column of the dual has its own sums. ‖Pᵀa‖ is convex in a, so the same
knots decide.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from varspace.bounds.base import Height, Prover
from varspace.bounds.rounding import (
    GAIN_ULPS,
    UNDERFLOW,
    of_order_one,
    orthogonal_allowances,
    ranges,
)
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.compensated import dot, running_sums
from varspace.common.tolerances import EPSILON, FINEST
from varspace.model.activations.formulas import Slopes
from varspace.model.losses import duals
from varspace.model.outputs import by_output
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet

_FORMULA_ULPS = 8  # more than the roundings in any one formula below


def steepest(box: ParameterSet, knots: Array, facing: Array | float) -> Array:
    """The largest c with c·facing·(1, −knot) in W×B, for facing = ±1."""
    room = np.where(facing * knots < 0, box.high, abs(box.low))
    with np.errstate(all="ignore"):
        return np.where(knots == 0, box.radius, np.minimum(box.radius, room / np.abs(knots)))


def corners(box: ParameterSet) -> tuple[Array, Array]:
    """The knot and facing of each corner of W×B."""
    facing = np.array([1.0, 1.0, -1.0, -1.0])
    return -facing * np.array([box.low, box.high] * 2) / box.radius + 0.0, facing


class Sums:
    """F and R for a dual, with bounds on their errors."""

    def __init__(self, problem: Problem, dual: Array) -> None:
        self.order = np.argsort(problem.inputs[:, 0], kind="stable")
        self.x = problem.inputs[self.order, 0]
        sums, self.flow_error = running_sums(dual[self.order[::-1]])
        self.flow = sums[::-1]  # entry j is F just left of x_j, and the last is 0
        self.total = float(self.flow[0])
        self.span = float(self.x[-1] - self.x[0])
        steps = self.flow[1:-1] * np.diff(self.x)
        sums, lost = running_sums(steps[::-1])
        self.potential = sums[::-1]
        self.moment_at_zero = dot(dual, problem.inputs[:, 0])
        # A step is rounded three times, and its sum once.
        self.error = 3 * EPSILON * float(np.abs(steps).sum()) + self.flow_error * self.span + lost

    def at(self, knots: Array) -> tuple[Array, Array, Array]:
        """R, M, and a bound on the error of each."""
        right = np.searchsorted(self.x, knots)
        nearest = np.minimum(right, len(self.x) - 1)
        offset = self.x[nearest] - knots
        lever = self.x[0] - knots
        potential = self.potential[nearest] + self.flow[right] * offset
        moment = self.potential[0] + self.total * lever
        sizes = np.abs(potential) + np.abs(self.flow[right] * offset) + np.abs(moment)
        sizes += np.abs(self.total * lever)
        carried = self.flow_error * (np.abs(offset) + np.abs(lever))
        error = self.error + carried + _FORMULA_ULPS * EPSILON * sizes
        # Between 0 and far data, R is M or 0, and M is small beside the terms above.
        is_left = knots < self.x[0]
        from_zero, its_error = self.moment_about(knots)
        is_closer = (is_left | (knots > self.x[-1])) & (its_error < error)
        moment = np.where(is_closer, from_zero, moment)
        potential = np.where(is_closer, from_zero * is_left, potential)
        return potential, moment, np.where(is_closer, its_error, error)

    def moment_about(self, knots: Array) -> tuple[Array, Array]:
        """M(t) = M(0) − t·Σp, and a bound on its error."""
        sizes = abs(self.moment_at_zero) + np.abs(self.total * knots)
        error = _FORMULA_ULPS * EPSILON * sizes + self.flow_error * np.abs(knots)
        return self.moment_at_zero - self.total * knots, error

    def drift(self, knots: Array) -> Array:
        """How far R and M can move when these knots move by a rounding error."""
        shift = EPSILON * np.abs(knots)
        starts = np.searchsorted(self.x, knots - shift)
        ends = np.searchsorted(self.x, knots + shift, side="right")
        flows = [np.abs(self.flow[i : j + 1]).max() for i, j in zip(starts, ends, strict=True)]
        return shift * (np.array(flows) + abs(self.total) + self.flow_error)


def sums_by_output(problem: Problem, dual: Array) -> list[Sums]:
    return [Sums(problem, column) for column in by_output(dual)]


def hinge_height(box: ParameterSet, slopes: Slopes, columns: Sequence[Sums]) -> float:
    """The largest |p·a| over the exact dictionary of depth 2, rounding included."""
    left, right = slopes

    def highest(knots: Array, drifts: bool) -> Iterator[float]:
        potential, moment, error = np.stack([sums.at(knots) for sums in columns], axis=1)
        if drifts:
            error += np.array([sums.drift(knots) for sums in columns])
        error *= 2 * (abs(left) + abs(right))
        for facing, slope in ((1.0, left), (-1.0, -right)):
            values = np.abs((right - left) * potential + slope * moment) + error
            yield float((np.hypot.reduce(values) * steepest(box, knots, facing)).max())

    knots = corners(box)[0]
    is_exact = math.frexp(box.radius)[0] == 0.5  # dividing by a power of 2 does not round
    found = [*highest(columns[0].x, False), *highest(knots, not is_exact)]
    return float(np.max(found)) * (1 + (_FORMULA_ULPS + len(columns) - 1) * EPSILON)


class Sweep(Prover):
    method = "line"
    description = "exact pricing over every knot"
    searches = False
    takes_several_outputs = True

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.has_hinge_atoms

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        problem = self.problem
        columns = sums_by_output(problem, dual)
        return Height(hinge_height(problem.parameters, problem.sigma.at_zero, columns))

    def heights(self, rows: Array, clock: Clock) -> Array:
        return np.array([self.prove(dual, 0.0, clock).bound for dual in rows])

    @property
    def _sums_by_parts(self) -> bool:
        """Masses at the two ends can make p orthogonal to a line, but to no higher polynomial."""
        return self.problem.loss.interpolates and not self.problem.free.is_curved

    def repaired(self, dual: Array) -> Array:
        """One that was made from its flow stays as it is: projecting would spoil the cancellation
        in it. Under a free constant, its sum is negligible even beside its least entry."""
        problem = self.problem
        if self._sums_by_parts:
            return dual
        if problem.has_several_outputs:
            return super().repaired(dual)
        least = np.abs(dual[dual != 0]).min(initial=math.inf)
        if self._is_free_of_lines and abs(math.fsum(dual)) <= FINEST * least:
            return duals.repaired(problem.misfit, dual, np.zeros((len(dual), 0)))
        return super().repaired(dual)

    @property
    def _is_free_of_lines(self) -> bool:
        """Whether the free part is a constant or a line."""
        return self.problem.free.has_constant and not self.problem.free.is_curved

    def _allowances(self, dual: Array) -> tuple[float, float]:
        """As `orthogonal_allowances`, but sharp for far data and for narrow gaps.

        On the rows where p is not 0, its projection onto the lines is s/n + m·(x − x̄)/Σ(x − x̄)²,
        for s = Σp and m = Σp·(x − x̄). Against an atom, the first term gives s times its mean, and
        the second m times its least-squares slope, which is a mean of slopes of chords.
        """
        problem = self.problem
        used = np.flatnonzero(dual)
        if problem.has_several_outputs or not (self._is_free_of_lines and used.size):
            return orthogonal_allowances(problem, dual)
        p = dual[used]
        x = problem.inputs[used, 0]
        y = problem.y[used]
        span = float(np.ptp(x))
        mass = 2 * abs(math.fsum(p))
        distance = mass / math.sqrt(len(p))
        moved = mass * float(ranges(problem)[0].max())
        if problem.free.has_slope and span > 0:
            moment = (
                2 * abs(dot(np.append(p, -p), np.append(x, np.full(len(x), x[0])))) + mass * span
            )
            distance += moment / span * math.sqrt(2)
            moved += moment * problem.sigma.lipschitz * problem.parameters.radius
        if duals.room(problem.loss.misfit(y, problem.misfit.weights[used]), p) < distance:
            return orthogonal_allowances(problem, dual)
        error = distance * problem.misfit.dual_slope()
        error += GAIN_ULPS * EPSILON * float(np.abs(p) @ np.abs(y))
        return math.fsum(p * y) - error, moved

    def lower_bound(self, dual: Array, height: float) -> float:
        """The height allows for its own rounding."""
        dual, height = of_order_one(dual, height)
        if self._sums_by_parts:
            return self._bound_by_parts(dual, height + UNDERFLOW)
        gain, moved = self._allowances(dual)
        height += moved + UNDERFLOW
        return self.problem.misfit.dual_value(dual, gain, height) if gain > 0 else 0.0

    def _bound_by_parts(self, dual: Array, height: float) -> float:
        """p·y/H, with the terms of all outputs."""
        each = map(self._by_parts, by_output(dual), by_output(self.problem.y))
        gains, moves = zip(*each, strict=True)
        gain = math.fsum(gains)
        height += math.fsum(moves)
        return float(gain / height * (1 - _FORMULA_ULPS * EPSILON)) if gain > 0 else 0.0

    def _by_parts(self, dual: Array, y: Array) -> tuple[float, float]:
        """For one output, a lower bound on p·y = Σ F_j·(y_j − y_(j − 1)), and what H must gain.
        Masses at the two ends make p orthogonal to the free part, and are charged to both."""
        problem = self.problem
        box = problem.parameters
        lipschitz = problem.sigma.lipschitz
        sums = Sums(problem, dual)
        y = y[sums.order]
        moved = 0.0
        rises = np.diff(y, prepend=0.0)
        terms = sums.flow[:-1] * rises
        if not np.abs(terms).sum() < math.inf:
            return -math.inf, 0.0
        error = 3 * EPSILON * np.abs(terms).sum() + sums.flow_error * np.abs(rises).sum()
        if problem.free.has_constant:
            mass = 2 * (abs(sums.total) + sums.flow_error)
            error += mass * abs(y[0])
            moved += mass * lipschitz * float(box.reach(problem.design[sums.order[0]]))
        if problem.free.has_slope and sums.span > 0:
            from_zero, its_error = sums.moment_about(sums.x[:1])
            most = min(abs(sums.potential[0]) + sums.error, abs(from_zero[0]) + its_error[0])
            moment = 2 * most
            error += moment * abs(y[-1] - y[0]) / sums.span
            moved += moment * lipschitz * box.radius
        return math.fsum(terms.tolist()) - error, moved
