"""The working dictionary of column generation, and which atoms come into it and go."""

import math
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import FINEST, FIT
from varspace.master.choice import programme_for
from varspace.master.dikin import DikinEllipsoid
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.master.rows import PRODUCT_SPEED
from varspace.model.network.neurons import Neurons, join, union
from varspace.pricing.base import AtomSet, facing
from varspace.pricing.masters import Answer

# Counts of atoms, as a multiple of N and a constant. They were tuned on the benchmark.
_MANY_INPUTS = 4  # from here on, fresh atoms are worth more than old ones
_MOST_ADDED = {False: (1, 60), True: (2, 60)}
_MOST_KEPT = (3, 150)
_MOST_SPARE = {False: 400, True: 50}  # kept beyond that, up to 2N
_KEPT_BY_LEVERAGE = 3  # times N
_SAMPLES_TOWARDS_REACH = (2, 50)
_STALLED_GROWTH, _MOST_WHEN_STALLED = 1.3, 1200

_SMALL_ATOMS = 0.1  # the quantile of their sizes
_WIDEST_RANGE = 1e3  # an atom no more than this times as large as those does no harm
_CEILING_STEP = 1e3  # by which the largest size allowed falls each time
_FIRST_WORK = 5  # times N³: the least that the first atoms and their programme take
_MOST_REACHES = 12  # rounds of pricing against what the atoms miss, before the data is refused
_ROUGH_ACCURACY = 1e-3  # of those rounds: any atom that is not orthogonal will do
_FAINT = 10 * FIT  # of the largest weight: what an interior point leaves on unused atoms
_SAME_SUMMIT = (10 * FINEST, 100 * FIT)  # the range of distances at which atoms count as one
_SAME_SUMMIT_SHARE = 1e-3  # of the excess height, within that range


def _count(rule: tuple[int, int], n: int) -> int:
    return rule[0] * n + rule[1]


def _sizes(values: Array) -> Array:
    return np.abs(values).max(axis=0, initial=0.0)


class Columns:
    def __init__(self, atoms: AtomSet, backend: str) -> None:
        problem = atoms.problem
        n = len(problem.y)
        self.problem = problem
        self._atoms = atoms
        self._clock = atoms.clock
        self._backend = backend
        self._programme = programme_for(problem, backend, atoms.clock)

        self._neurons = Neurons.none(problem.d, problem.depth)
        self._values = np.zeros((n, 0))
        self._slack = np.zeros(0)  # 1 − |p·a|, averaged over recent rounds
        self._known_ellipsoid: DikinEllipsoid | None = None
        self._accuracy = math.inf
        self._ceiling = math.inf  # on the size of an atom
        self._needs_first_atoms = True

        has_many_inputs = problem.d >= _MANY_INPUTS
        self._most_added = _count(_MOST_ADDED[has_many_inputs], n)
        self._most_kept = _count(_MOST_KEPT, n) + min(2 * n, _MOST_SPARE[has_many_inputs])

    def __len__(self) -> int:
        return len(self._neurons)

    def solve(self, accuracy: float) -> Answer:
        """While the atoms cannot fit the data, price against what they miss."""
        if self._needs_first_atoms:
            self._clock.check_before(_FIRST_WORK * len(self.problem.y) ** 3 / PRODUCT_SPEED)
            self.add(self._atoms.first_atoms)
            self._needs_first_atoms = False
        reaches = 0
        while True:
            try:
                return self._solve(accuracy)
            except (OutOfReach, SolverFailure) as failure:
                reaches += 1
                if isinstance(failure, OutOfReach) and reaches <= _MOST_REACHES:
                    self._reach_towards(failure.direction)
                elif not self.leave_out_the_largest():
                    raise

    def _solve(self, accuracy: float) -> Answer:
        optimum = self._programme.solve(self._values, accuracy)
        self._known_ellipsoid, self._accuracy = None, accuracy
        return Answer(self._neurons, optimum.weights, optimum.dual, optimum.objective)

    def leave_out_the_largest(self) -> bool:
        """Give up the atoms that are far larger than the rest. Returns whether there were any.

        Far from 0, a neuron that bends among the data is tiny beside the others. Those can then
        serve only by cancelling one another, in digits that a double does not have.
        """
        sizes = _sizes(self._values)
        if not sizes.any():
            return False
        small = np.quantile(sizes[sizes > 0], _SMALL_ATOMS)
        if not sizes.max() > _WIDEST_RANGE * small:
            return False
        self._ceiling = sizes.max() / _CEILING_STEP
        self._keep(np.flatnonzero(sizes <= self._ceiling))
        self._programme = programme_for(self.problem, self._backend, self._clock)
        return True

    def _reach_towards(self, direction: Array) -> None:
        atoms, count = self._atoms, _count(_SAMPLES_TOWARDS_REACH, len(direction))
        samples = atoms.sample(np.resize(np.argsort(-np.abs(direction)), count))
        dual = direction / (float(np.abs(direction @ atoms.values(samples)).max()) or 1.0)
        none = Neurons.none(self.problem.d, self.problem.depth)
        self.add(
            self._best_of(union(samples, atoms.price(dual, none, _ROUGH_ACCURACY)), dual, 0)[0]
        )

    def price(self, answer: Answer, accuracy: float, effort: int) -> tuple[Neurons, float]:
        active = self._neurons.take(self._active(answer.weights))
        found = self._atoms.price(answer.dual, active, accuracy, effort)
        known = float(np.abs(answer.dual @ self._values).max())
        values = self._atoms.values(found)
        heights = np.nan_to_num(np.abs(answer.dual @ values))
        if self._ceiling < math.inf:
            heights[_sizes(values) > self._ceiling] = 0.0
        better = np.flatnonzero(heights > known * (1 + FINEST))
        if better.size:
            ellipsoid, excess = self._ellipsoid(answer), heights[better] - min(known, 1.0)
            better = better[ellipsoid.deepest(values[:, better], excess, self._most_added)]
        return found.take(better), float(heights.max(initial=known))

    def _ellipsoid(self, answer: Answer) -> DikinEllipsoid:
        """That of the last programme solved."""
        random = self._atoms.random
        self._known_ellipsoid = self._known_ellipsoid or self._programme.ellipsoid(random)
        if self._known_ellipsoid is None:
            emphasis = 1 / (self._slack_at(answer.dual) + self._accuracy / 10)
            free = self.problem.free_basis
            self._known_ellipsoid = DikinEllipsoid.of(
                self._values, emphasis, free, random, self._clock
            )
        return self._known_ellipsoid

    def _slack_at(self, dual: Array) -> Array:
        return np.maximum(1 - np.abs(dual @ self._values), 0.0)

    def improved(self, dual: Array, violators: Neurons) -> Neurons | None:
        """The atoms to add after a proof has failed on these; None if no more can be added."""
        if self._ceiling < math.inf:
            return None
        starts = self._best_of(violators, dual, 0.0)[0]
        climbed = self._atoms.climb(facing(dual @ self._atoms.values(starts), dual), starts, FINEST)
        return self._best_of(union(starts, climbed), dual, 1.0)[0]

    def _active(self, weights: Array) -> Indices:
        """The heaviest atoms, at most N, without an interior point's faint remainder."""
        sizes = np.abs(weights)
        heaviest = np.argsort(-sizes)[: len(self.problem.y)]
        return heaviest[sizes[heaviest] > _FAINT * sizes.max(initial=0.0)]

    @cached_property
    def _probe(self) -> Array:
        """Atoms that differ almost surely differ in their products with it."""
        return np.random.default_rng(0).normal(size=len(self.problem.y))

    def _best_of(self, atoms: Neurons, dual: Array, floor: float) -> tuple[Neurons, float]:
        """The highest distinct atoms above `floor`, and the greatest |p·a| of all."""
        values = self._atoms.values(atoms)
        heights = np.nan_to_num(np.abs(dual @ values))
        heights[_sizes(values) > self._ceiling] = 0.0
        order, height = np.argsort(-heights), float(heights.max(initial=0.0))
        order = order[heights[order] > floor]
        # Many starts reach the same summit.
        marks = np.abs(self._probe @ values)[order] / (np.abs(values).max(initial=0.0) or 1.0)
        resolution = np.clip(_SAME_SUMMIT_SHARE * (height - 1), *_SAME_SUMMIT)
        distinct = np.sort(np.unique(np.round(marks / resolution), return_index=True)[1])
        return atoms.take(order[distinct][: self._most_added]), height

    def add(self, atoms: Neurons) -> None:
        self._atoms.check_time_to_join(atoms)
        neurons, (old, _) = join([self._neurons, atoms])
        first = np.unique(old, return_index=True)[1]
        new = neurons.take(np.arange(len(first), len(neurons)))
        held = self._values.T if len(first) == len(self) else self._values.T[first]
        values = np.vstack([held, self._atoms.values(new).T]).T
        self._programme.keep(first)
        self._hold(neurons, values, np.append(self._slack[first], np.zeros(len(new))))

    def _hold(self, neurons: Neurons, values: Array, slack: Array) -> None:
        self._neurons, self._values, self._slack = neurons, values, slack

    def exchange(self, answer: Answer, atoms: Neurons, is_stalled: bool) -> None:
        if is_stalled:  # with few neurons in the optimum, slack atoms are what holds p
            grown = min(int(_STALLED_GROWTH * self._most_kept), _MOST_WHEN_STALLED)
            self._most_kept = max(self._most_kept, grown)
        self._drop_idle(answer)
        self.add(atoms)

    def _drop_idle(self, answer: Answer) -> None:
        """Drop the atoms that have been far from tight for a while.

        Those with high leverage in the interior-point method's normal equations stay. Otherwise
        crowds of near copies push out lone atoms that the fit needs, and the loop cycles.
        """
        self._slack = (self._slack + self._slack_at(answer.dual)) / 2
        if len(self) <= self._most_kept:
            return
        idleness, leverage = self._slack.copy(), self._ellipsoid(answer).leverage(self._values)
        idleness[np.argsort(-leverage)[: _KEPT_BY_LEVERAGE * len(answer.dual)]] = -1.0
        idleness[self._active(answer.weights)] = -1.0
        self._keep(np.sort(np.argsort(idleness)[: self._most_kept]))

    def _keep(self, kept: Indices) -> None:
        self._programme.keep(kept)
        self._hold(self._neurons.take(kept), self._values.T[kept].T, self._slack[kept])
