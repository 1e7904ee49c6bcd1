"""The semidefinite bound on the height of a given dual, and the search for the best dual."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varspace.bounds.base import Certificate, Height, Progress, Prover, Task, Witness
from varspace.bounds.rounding import ranges
from varspace.bounds.rules.prover import Rules
from varspace.bounds.semidefinite.certify import Multipliers, certify
from varspace.bounds.semidefinite.effort import Effort
from varspace.bounds.semidefinite.layers import Relaxation
from varspace.bounds.semidefinite.moments import Moments
from varspace.bounds.semidefinite.programmes import for_dual, for_height
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.losses import duals
from varspace.model.problem import Problem

# The relaxation has the rows where p is above this share of its largest entry. Repairing a dual
# leaves rounding on the others, which their ranges bound.
_NEGLIGIBLE = 1e-10
_KEPT_ENTRY = 10 * _NEGLIGIBLE  # so a row that served the search is there for `prove` too
_FEWEST_ITERATIONS = 100  # a shorter pass seldom beats the formulas
_FIRST_PASS = 400  # iterations, where there is no budget
_MOST_PASSES = 9  # the last has 100,000 iterations
_MOST_GAIN_LEFT = 4  # times that of the last two passes; with error ∝ 1/iterations it is a third
_LEAST_HEIGHT = 1e-6  # of Σ|p_i|·range_i: a lower goal says nothing of the programme's scale

_SHORTEST_PASS = 700  # iterations; rather than have fewer, rows are left out
_FEWEST_ROWS = 12  # a smaller subset seldom beats the formulas
_SETTLED = 1e-3  # the relative gain of a pass below which no further one is run
# The share of the objective that the relaxation seldom exceeds, up to each number of inputs.
_CEILINGS = ((1, 0.5), (5, 0.7), (math.inf, 0.95))
_CEILING_BESIDE_RULES = 0.8  # where decision rules have got that far, it has always proven less
_FEW_INPUTS = 4  # up to here, the tight provers do better at depth 2
_MANY_INPUTS = 8


@dataclass(frozen=True)
class _Plan:
    """H is stored higher by the share `room`. `verify` has no multipliers, and must find some for
    that height. With this room it does so long before the solver has converged, on any machine."""

    seconds: float  # estimated, for the first pass
    passes: int
    room: float


DEFAULT_PLAN = _Plan(10.0, 1, 5e-3)
_FULL_PLAN = _Plan(90.0, 8, 2e-3)


@dataclass(frozen=True)
class _Split:
    """A dual's totals on the distinct rows that matter, and a bound for the rest of it."""

    rows: Indices  # in `Problem.distinct_design`
    totals: Array
    rest: float


class Semidefinite(Prover):
    method = "semidefinite"
    description = "a semidefinite relaxation"
    is_tight = False
    _has_run_in_full = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1

    def is_promising(self, task: Task) -> bool:
        if task.is_full and self._has_run_in_full:
            return False
        if task.fit.is_restricted and not task.is_full:
            return False
        if self._is_beaten_by_laplacians:
            return False
        share = task.proven / task.fit.objective
        has_rules = self.problem.depth == 3 and Rules.applies(self.problem)
        if has_rules and share >= _CEILING_BESIDE_RULES:
            return False
        return self.may_exceed(share, task.is_full)

    @property
    def _is_beaten_by_laplacians(self) -> bool:
        """They lose the factor Λ in each layer, and converge slowly with many inputs."""
        problem = self.problem
        has_no_growth = problem.sigma.variation_growth == 1
        return problem.depth > 3 and has_no_growth and problem.d < _MANY_INPUTS

    def may_exceed(self, share: float, is_full: bool) -> bool:
        """Whether it can be expected to prove more than this share of the minimum."""
        problem = self.problem
        if is_full and problem.depth > 2:
            return share < 1 / (1 + _FULL_PLAN.room)
        if problem.depth == 2 and problem.d <= _FEW_INPUTS:
            return False
        return share < next(ceiling for inputs, ceiling in _CEILINGS if problem.d <= inputs)

    def attempt(self, task: Task) -> Iterator[Progress]:
        """It finds a dual of its own, on the rows where the master's is largest."""
        plan = _FULL_PLAN if task.is_full else DEFAULT_PLAN
        self._has_run_in_full = task.is_full
        seconds = min(plan.seconds, task.budget)
        count = _row_count(self.problem, seconds)
        iterations = Effort.of(self.problem, count).iterations(seconds)
        norm = task.fit.network.norm
        if not (iterations and norm):
            return
        yield Progress(spent=seconds)
        points = np.sort(np.argsort(-np.abs(task.fit.dual), kind="stable")[:count])
        highest = 0.0
        before = -math.inf
        for dual, height, ends_pass in self.best_duals(
            points, norm, iterations, plan.passes, task.clock
        ):
            yield Progress(Certificate(self.method, dual, height * (1 + plan.room)))
            highest = max(highest, self.lower_bound(dual, height))
            if ends_pass and highest <= before * (1 + _SETTLED):
                break
            before = highest if ends_pass else before

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """With no budget it goes on until it reaches the goal, or clearly never will."""
        return Height(self._proof(dual, goal, clock, budget)[0])

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        return self._proof(dual, height, clock, math.inf)[1]

    def best_duals(
        self, points: Indices, norm: float, iterations: int, passes: int, clock: Clock
    ) -> Iterator[tuple[Array, float, bool]]:
        """Duals that rest on these points, as the solver goes. Each comes with a proven height, and
        with whether it ends a pass. `norm` is about the minimum."""
        problem = self.problem
        design, place = self.problem.distinct_design
        part = problem.on_rows(points)
        has_range = ranges(problem)[0][points] > 0
        if not len(rows := np.unique(place[points[has_range]])):
            return
        relaxation = Relaxation.of(problem, design[rows])
        schedule = Effort.of(problem, len(rows)).schedule(iterations, passes)
        own = np.where(has_range, np.searchsorted(rows, place[points]), -1)
        for guess in for_dual(part, relaxation, own, norm, schedule, clock):
            dual = self._extended(part, points, guess.dual)
            split = self._split(dual, rows)
            height = max(
                certify(relaxation, sign * split.totals * relaxation.units, side)[0]
                for sign, side in zip((1, -1), guess.sides, strict=True)
            )
            yield dual, height + split.rest, guess.ends_pass

    def _extended(self, part: Problem, points: Indices, entries: Array) -> Array:
        """A repaired dual for all points, which is negligible exactly off these ones."""
        for _ in range(2):  # the second repair is too slight to bring an entry back to 0
            entries = _raised(duals.repaired(part.misfit, entries, part.free_basis), part.y)
        dual = self.repaired(np.bincount(points, entries, len(self.problem.y)).astype(float))
        entries = _raised(dual[points], part.y, _KEPT_ENTRY / 2)
        ceiling = _NEGLIGIBLE / 2 * np.abs(entries).max()
        dual = np.clip(dual, -ceiling, ceiling)
        dual[points] = entries
        return dual

    def _split(self, dual: Array, rows: Indices | None = None) -> _Split:
        design, place = self.problem.distinct_design
        reach = ranges(self.problem)[0]
        if rows is None:
            matters = np.abs(dual) > _NEGLIGIBLE * np.abs(dual).max()
            rows = np.unique(place[matters & (reach > 0)])
        others = ~np.isin(place, rows) & (dual != 0)
        totals = np.bincount(place, dual, len(design))[rows].astype(float)
        return _Split(rows, totals, float(np.abs(dual[others]) @ reach[others]))

    def _proof(
        self, dual: Array, goal: float, clock: Clock, budget: float
    ) -> tuple[float, Witness]:
        design, place = self.problem.distinct_design
        split = self._split(dual)
        effort = Effort.of(self.problem, len(split.rows))
        witness: Witness = {"rows": np.unique(place, return_index=True)[1][split.rows]}
        if not split.totals.any():
            return split.rest, {"rows": witness["rows"][:0]}
        if budget < math.inf and effort.iterations(budget) >= _FEWEST_ITERATIONS:
            schedule = effort.schedule(effort.iterations(budget))
        elif budget == math.inf and effort.is_feasible:
            schedule = effort.schedule(_FIRST_PASS, _MOST_PASSES)
        else:
            return math.inf, {}
        relaxation = Relaxation.of(self.problem, design[split.rows])
        moments = Moments(relaxation)
        scaled = split.totals * relaxation.units
        if not (size := float(np.abs(scaled).sum())) < math.inf:
            return math.inf, {}
        unit = min(max(goal, _LEAST_HEIGHT * size), size)
        witness |= {"lengths": relaxation.lengths, "unit": np.array(unit)}
        highest = 0.0
        for name, side in (("plus", scaled / unit), ("minus", -scaled / unit)):
            guesses = for_height(moments, side, schedule, clock)
            enough = max((goal - split.rest) / unit, highest)
            height, layers = _lowest(relaxation, side, guesses, enough)
            highest = max(highest, height)
            for number, layer in enumerate(layers, 1):
                witness |= {f"{name}_{number}_{k}": v for k, v in layer.arrays().items()}
        return highest * unit + split.rest, witness


def _row_count(problem: Problem, seconds: float) -> int:
    """The most rows on which a pass of useful length takes no more than these seconds; or 0."""

    def is_affordable(rows: int) -> bool:
        effort = Effort.of(problem, rows)
        useful = max(min(_SHORTEST_PASS, effort.iterations(math.inf)), 1)
        return effort.iterations(seconds) >= useful

    count = 0
    while count < len(problem.y) and is_affordable(count + 1):
        count += 1
    return count if count >= min(len(problem.y), _FEWEST_ROWS) else 0


def _raised(dual: Array, y: Array, least: float = _KEPT_ENTRY) -> Array:
    """With no entry negligible. Those that were take the sign of y, as a margin asks."""
    floor = least * np.abs(dual).max()
    return np.where(np.abs(dual) < floor, np.copysign(floor, y), dual)


def _lowest(
    relaxation: Relaxation,
    dual: Array,
    guesses: Iterator[tuple[list[Multipliers], bool]],
    goal: float,
) -> tuple[float, list[Multipliers]]:
    """The best that the guesses prove, until one reaches the goal or they have settled above it."""
    best: tuple[float, list[Multipliers]] = math.inf, []
    by_pass = [math.inf, math.inf]
    for guess, ends_pass in guesses:
        best = min(best, certify(relaxation, dual, guess), key=lambda proof: proof[0])
        if best[0] <= goal:
            break
        if ends_pass:
            if best[0] - goal > _MOST_GAIN_LEFT * (by_pass[-2] - best[0]):
                break
            by_pass.append(best[0])
    return best
