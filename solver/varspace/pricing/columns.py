"""The working dictionary of column generation, and the programme over it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.tolerances import FINEST
from varspace.master.choice import programme_for
from varspace.master.dense import stacked
from varspace.master.dikin import DikinEllipsoid
from varspace.master.form import SolverFailure
from varspace.master.programme import Optimum
from varspace.master.reach import OutOfReach
from varspace.master.rows import PRODUCT_SPEED
from varspace.model.network.neurons import Neurons, join, union
from varspace.model.outputs import lengths
from varspace.pricing import selection
from varspace.pricing.base import AtomSet, facing
from varspace.pricing.masters import Answer
from varspace.pricing.selection import Count

_STALLED_GROWTH = 1.3  # of the dictionary, in each round without progress
_MOST_WHEN_STALLED = 1200
_FIRST_WORK = 20  # times N·dimension²: the least that a first programme and its pruning take
_ENTRIES_AT_ONCE = 2**21  # of the values of candidates

_SAMPLES_TOWARDS_REACH = Count(2, 50)
_MOST_REACHES = 12  # rounds of pricing against what the atoms miss, before the data are refused
_ROUGH_ACCURACY = 1e-3  # of those rounds: any atom that is not orthogonal will do

# Cosines from which two atoms count as one. Where maxima are few, close atoms pin each down sooner.
_ALIKE_AMONG_MANY = 0.955
_ALIKE_AMONG_FEW = 0.993

_GUIDE_INERTIA = 0.7  # the last guide's share of the next
_LEAST_GUIDED_ACCURACY = 8e-4  # of the programme: a finer dual is itself the best guide

_SMALL_ATOMS = 0.1  # the quantile of their sizes
_WIDEST_RANGE = 1e3  # an atom no more than this times as large as those does no harm
_CEILING_STEP = 1e3  # by which the largest size allowed falls each time


@dataclass(frozen=True)
class _Candidates:
    """Their heights |p·a|, and marks of order 1 in which atoms that differ almost surely do."""

    heights: Array
    marks: Array


class Columns:
    def __init__(self, atoms: AtomSet, backend: str) -> None:
        problem = atoms.problem
        self.problem = problem
        self._atoms = atoms
        self._clock = atoms.clock
        self._backend = backend
        self._programme = programme_for(problem, backend, atoms.clock)
        atoms.dimension = selection.first_dimension(problem)

        self._neurons = Neurons.none(problem.d, problem.depth)
        self._values = np.zeros((0, len(problem.y)))  # one atom in each row
        self._slack = np.zeros(0)  # 1 − |p·a|, averaged over recent rounds
        self._least_kept = 0  # grows while search stalls
        self._ceiling = math.inf  # on the size of an atom
        self._started_from = 0  # the dimension for which it has first atoms
        self.out_of_reach: OutOfReach | None = None  # what the atoms missed before any was left out

        # Of the last programme solved.
        self._optimum = Optimum(np.zeros(0), np.zeros_like(problem.y), math.inf)
        self._accuracy = math.inf
        self._known_ellipsoid: DikinEllipsoid | None = None
        self._last_guide: Array | None = None  # divided by its height

    def __len__(self) -> int:
        return len(self._neurons)

    @property
    def dimension(self) -> int:
        return self._atoms.dimension

    @property
    def has_basic_answer(self) -> bool:
        return self._optimum.is_basic

    def solve(self, accuracy: float) -> Answer:
        """While the atoms cannot fit the data, price against what they miss."""
        if not self._started_from:
            self._add_first_atoms()
        reaches = 0
        while True:
            try:
                return self._solve(accuracy)
            except (OutOfReach, SolverFailure) as failure:
                reaches += 1
                if isinstance(failure, OutOfReach) and reaches <= _MOST_REACHES:
                    self._reach_towards(failure.direction)
                    continue
                if isinstance(failure, OutOfReach) and self._ceiling == math.inf:
                    self.out_of_reach = failure
                if not self.leave_out_the_largest():
                    raise

    def _add_first_atoms(self) -> None:
        work = _FIRST_WORK * len(self.problem.y) * self.dimension**2
        self._clock.check_before(work / PRODUCT_SPEED)
        self.add(self._atoms.first_atoms)
        self._started_from = self.dimension

    def _solve(self, accuracy: float) -> Answer:
        self._programme.can_grow = self.dimension < len(self.problem.y)
        optimum = self._programme.solve(self._values.T, accuracy)
        self._optimum = optimum
        self._accuracy = accuracy
        self._known_ellipsoid = None
        self._atoms.dimension = selection.dimension_of(self.problem, optimum)
        return Answer(self._neurons, optimum.weights, optimum.dual, optimum.objective)

    def _reach_towards(self, direction: Array) -> None:
        """With twice the dimension, if that was below N."""
        atoms = self._atoms
        n = len(direction)
        atoms.dimension = min(2 * self.dimension, n)
        selection.check_dimension(self.problem, self.dimension)
        if self.dimension == n > self._started_from:
            self._add_first_atoms()
        count = _SAMPLES_TOWARDS_REACH.of(self.dimension)
        samples = atoms.sample(np.resize(np.argsort(-np.abs(direction)), count))
        dual = direction / (float(self._measured(samples, direction).heights.max()) or 1.0)
        none = Neurons.none(self.problem.d, self.problem.depth)
        climbed = atoms.price(dual, none, _ROUGH_ACCURACY)
        self.add(self._best_of(union(samples, climbed), dual, 0.0))

    def leave_out_the_largest(self) -> bool:
        """Give up the atoms that are far larger than the rest. Returns whether there were any.

        Far from 0, a neuron that bends among the data is tiny beside the others. Those can then
        serve only by cancelling one another, in digits that a double does not have.
        """
        sizes = np.abs(self._values).max(axis=1)
        if not sizes.any():
            return False
        small = np.quantile(sizes[sizes > 0], _SMALL_ATOMS)
        if not sizes.max() > _WIDEST_RANGE * small:
            return False
        self._ceiling = sizes.max() / _CEILING_STEP
        self.add(Neurons.none(self.problem.d, self.problem.depth), sizes <= self._ceiling)
        self._programme = programme_for(self.problem, self._backend, self._clock)
        return True

    def price(self, answer: Answer, accuracy: float, effort: int) -> tuple[Neurons, float]:
        """Atoms that would lower the objective, and the greatest |p·a| seen."""
        dual = answer.dual
        active = self._neurons.take(selection.heaviest(answer.weights, self.dimension))
        guide = self._guide(dual) if effort == 1 else dual
        found = self._atoms.price(guide, active, accuracy, effort)
        known = float(lengths(self._values @ dual).max())
        floor = known * (1 + FINEST)
        count = self._policy.added.of(self.dimension)
        if not self._has_central_dual:
            candidates = self._measured(found, dual)
            heights = candidates.heights
            better = selection.highest_distinct(heights, candidates.marks, floor, count)
            return found.take(better), float(heights.max(initial=known))

        values = self._atoms.values(found)
        heights = self._heights(values, dual)
        if self._is_guided:
            self._last_guide = guide / self._heights(values, guide).max(initial=1.0)
        better = np.flatnonzero(heights > floor)
        if better.size:
            excess = heights[better] - min(known, 1.0)
            alike = _ALIKE_AMONG_MANY if self._atoms.has_many_maxima else _ALIKE_AMONG_FEW
            ellipsoid = self._ellipsoid(dual)
            better = better[ellipsoid.deepest(values[:, better], dual, excess, count, alike)]
        return found.take(better), float(heights.max(initial=known))

    @property
    def _is_guided(self) -> bool:
        is_large = self.dimension > selection.FEW_ROWS and self._atoms.has_many_maxima
        return is_large and self._has_central_dual and self._accuracy > _LEAST_GUIDED_ACCURACY

    def _guide(self, dual: Array) -> Array:
        """The dual under which search climbs. A rough one is high wherever the dictionary has gaps,
        and is somewhere else in each round. Its running mean shows better where the optimum needs
        atoms. This is Wentges's smoothing."""
        if self._last_guide is None or not self._is_guided:
            return dual
        return _GUIDE_INERTIA * self._last_guide + (1 - _GUIDE_INERTIA) * dual

    def improved(self, dual: Array, violators: Neurons) -> Neurons | None:
        """The atoms to add after a proof has failed on these; None if no more can be added."""
        if self._ceiling < math.inf:
            return None
        starts = self._best_of(violators, dual, 0.0)
        climbed = self._atoms.climb(facing(self._atoms.values(starts), dual), starts, FINEST)
        return self._best_of(union(starts, climbed), dual, 1.0)

    def exchange(self, answer: Answer, atoms: Neurons, is_stalled: bool) -> None:
        """Add atoms, and drop those that have been far from tight for a while."""
        policy = self._policy
        dimension = self.dimension
        selection.check_dimension(self.problem, dimension)
        count = policy.kept.of(dimension) + min(2 * dimension, policy.most_spare)
        if is_stalled and not self._optimum.is_basic:  # slack atoms are then what holds p
            grown = int(_STALLED_GROWTH * max(count, self._least_kept))
            self._least_kept = min(grown, _MOST_WHEN_STALLED)
        count = max(count, self._least_kept)

        self._slack = (self._slack + self._slack_at(answer.dual)) / 2
        if len(self) <= count:
            self.add(atoms)
            return
        needed = selection.heaviest(answer.weights, dimension)
        if (leverages := self._optimum.leverages) is not None:
            needed = np.append(needed, np.argsort(-leverages)[: count - dimension])
        elif self._has_central_dual:
            ellipsoid = self._ellipsoid(answer.dual)
            holding = selection.with_most_leverage(ellipsoid, self._values.T, dimension)
            needed = np.append(needed, holding)
        is_kept = np.zeros(len(self), bool)
        is_kept[selection.least_idle(self._slack, needed, count)] = True
        self.add(atoms, is_kept)

    def add(self, atoms: Neurons, is_kept: Mask | None = None) -> None:
        """To those that are kept, which by default are all."""
        self._atoms.check_time_to_join(atoms)
        kept = np.arange(len(self)) if is_kept is None else np.flatnonzero(is_kept)
        held = self._neurons if is_kept is None else self._neurons.take(kept)
        neurons, (places, _) = join([held, atoms])
        kept = kept[np.unique(places, return_index=True)[1]]
        new = neurons.take(np.arange(len(kept), len(neurons)))
        self._values = stacked(self._values, kept, self._atoms.values(new).T)
        self._slack = np.append(self._slack[kept], np.zeros(len(new)))
        self._neurons = neurons
        self._programme.keep(kept)

    @property
    def _policy(self) -> selection.Policy:
        return selection.policy_for(self.problem, self._optimum)

    @property
    def _has_central_dual(self) -> bool:
        """Whether an interior point holds the dual, with a Dikin ellipsoid worth its cost."""
        if self.problem.has_several_outputs:
            return self._optimum.leverages is not None and not self.problem.loss.takes_classes
        return not self._optimum.is_basic and len(self.problem.y) <= max(len(self), self.dimension)

    def _ellipsoid(self, dual: Array) -> DikinEllipsoid:
        random = self._atoms.random
        self._known_ellipsoid = self._known_ellipsoid or self._programme.ellipsoid(random)
        if self._known_ellipsoid is None:
            emphasis = 1 / (self._slack_at(dual) + self._accuracy / 10)
            self._known_ellipsoid = DikinEllipsoid.of(
                self._values.T, emphasis, self.problem.free_basis, random, self._clock
            )
        return self._known_ellipsoid

    def _slack_at(self, dual: Array) -> Array:
        return np.maximum(1 - lengths(self._values @ dual), 0.0)

    def _heights(self, values: Array, dual: Array) -> Array:
        """0 for an atom that is too large to be used."""
        heights = np.nan_to_num(lengths(values.T @ dual))
        if self._ceiling < math.inf:
            heights[np.abs(values).max(axis=0) > self._ceiling] = 0.0
        return heights

    @cached_property
    def _probe(self) -> Array:
        return np.random.default_rng(0).normal(size=len(self.problem.y))

    def _measured(self, atoms: Neurons, dual: Array) -> _Candidates:
        heights = np.empty(len(atoms))
        marks = np.empty(len(atoms))
        size = max(_ENTRIES_AT_ONCE // len(dual), 1)
        for start in range(0, len(atoms), size):
            self._clock.check()
            batch = np.arange(start, min(start + size, len(atoms)))
            values = self._atoms.values(atoms if size >= len(atoms) else atoms.take(batch))
            heights[batch] = self._heights(values, dual)
            marks[batch] = np.nan_to_num(np.abs(self._probe @ values))
        return _Candidates(heights, marks / (marks.max(initial=0.0) or 1.0))

    def _best_of(self, atoms: Neurons, dual: Array, floor: float) -> Neurons:
        found = self._measured(atoms, dual)
        count = self._policy.added.of(self.dimension)
        return atoms.take(selection.highest_distinct(found.heights, found.marks, floor, count))
