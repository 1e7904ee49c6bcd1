"""The interface of an atom set, and the search that all of them share: choose starts and climb."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from varspace.bounds.classical import classical_duals
from varspace.bounds.line.variation import variation_duals
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.model import outputs
from varspace.model.network.neurons import Neurons, concatenate
from varspace.model.outputs import times
from varspace.model.problem import Problem
from varspace.pricing.masters import Master, Subclass

# The counts were tuned on the benchmark.
_LEAST_STARTS = 16  # of each kind
_TRIES = 4  # draws of which the best becomes one start
_MOST_TRIES = 8
_SAMPLED_VALUES = 2e5  # more draws are made while they need no more values than this
_RESPONSES_PER_ROW = 8  # samples drawn for the layer above
_RESPONSES_BESIDES = 100
_MOST_RESPONSES = 1000
_EXPLORING = 3  # one dual in this many is also answered from afar
_STARTS_TOGETHER = 24  # of each kind, when several duals climb at once
_LEAST_GROUPS = 3
_FRESH_TRIES = 40
_MOST_ROUNDS = 60
_JOINED_PER_SECOND = 1e7  # entries of a layer


class AtomSet(ABC):
    """`build` gives the atom set of another problem, for the layer below."""

    patience = 5  # rounds without progress after which a search has converged

    @property
    def coarseness(self) -> float:
        """Where no proof is in reach, search ends at this many times its usual gap."""
        return 1.0

    @property
    def hard_searches(self) -> int:
        """How many in a row must find nothing, before search ends."""
        return 1

    @property
    def has_many_maxima(self) -> bool:
        """Whether |p·a| has far more of them than one round can bring in."""
        return False

    def __init__(
        self,
        problem: Problem,
        random: np.random.Generator,
        clock: Clock,
        build: Callable[[Problem], "AtomSet"],
        is_inner: bool,
    ) -> None:
        self.problem = problem
        self.sigma = problem.sigma
        self.random = random
        self.clock = clock
        self._build = build
        self._is_inner = is_inner
        self.dimension = len(problem.y)  # about how many atoms hold the dual; see selection.py
        self._first_atoms: dict[int, Neurons] = {}

    @property
    def is_narrow(self) -> bool:
        """Whether the network has far fewer neurons than there are rows. Search then follows its
        width, and need not tell single rows apart."""
        return self.dimension < len(self.problem.y)

    @staticmethod
    @abstractmethod
    def applies(problem: Problem) -> bool: ...

    @abstractmethod
    def _start(self) -> Neurons: ...

    @abstractmethod
    def sample(self, anchors: Indices) -> Neurons:
        """One random atom per anchor, bending near that row of the data."""

    @abstractmethod
    def perturb(self, atoms: Neurons) -> Neurons:
        """A random neighbour of each atom."""

    @abstractmethod
    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        """Atoms that raise duals[k]·a from starts[k]; any number of them, in any order."""

    @property
    def first_atoms(self) -> Neurons:
        """A few sharp atoms at the data. They can interpolate, unless it `is_narrow`."""
        if self.dimension not in self._first_atoms:
            self._first_atoms[self.dimension] = self._start()
        return self._first_atoms[self.dimension]

    def _first_anchors(self) -> Indices:
        """The rows at which the first atoms bend."""
        n = len(self.problem.y)
        return self.random.choice(n, self.dimension, False) if self.is_narrow else np.arange(n)

    def exact_master(self) -> Master | None:
        """A programme over all the atoms at once, if there is one."""
        return None

    def exact_heights(self, duals: Array) -> Array | None:
        """h_L of each row, up to rounding, if that needs no search."""
        return None

    def other_duals(self) -> Iterator[Array]:
        """Duals for which a prover that needs no search does well."""
        yield from classical_duals(self.problem)
        if not self.problem.loss.interpolates:  # there the classical ones do as well
            yield from variation_duals(self.problem, self.clock)

    def subclasses(self) -> list[Subclass]:
        """With their optima among its atoms, a result is never worse than the theory says."""
        return []

    def values(self, atoms: Neurons) -> Array:
        return atoms.values(self.sigma, self.problem.design)

    def check_time_to_join(self, atoms: Neurons) -> None:
        self.clock.check_before(atoms.rows[-1].size / _JOINED_PER_SECOND)

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """Atoms with a large |p·a|, from the active ones, their neighbours and fresh samples."""
        starts = self._starts(dual, active, effort, self.dimension // 2)
        return self.climb(facing(self.values(starts), dual), starts, accuracy)

    def _starts(self, dual: Array, active: Neurons, effort: int, neighbours: int) -> Neurons:
        starts = [active, self.promising(dual, effort * max(_LEAST_STARTS, self.dimension // 3))]
        if len(active):
            count = effort * max(_LEAST_STARTS, neighbours)
            copies = self.random.integers(len(active), size=count)
            starts.append(self._neighbours_of(active, copies, dual))
        return concatenate(*starts)

    def _neighbours_of(self, atoms: Neurons, copies: Indices, dual: Array) -> Neurons:
        return self._best_of(_TRIES, self.perturb(atoms.take(copies.repeat(_TRIES))), dual)

    def respond(self, duals: Array, hints: Neurons, accuracy: float) -> Neurons:
        """For the layer above: atoms with a large |duals[k]·a|, near hints[k] or anywhere."""
        n = duals.shape[1]
        count = min(_RESPONSES_PER_ROW * self.dimension + _RESPONSES_BESIDES, _MOST_RESPONSES)
        samples = self.sample(self.random.integers(n, size=count))
        explorers = duals[::_EXPLORING]
        best = np.abs(explorers @ self.values(samples)).argmax(axis=1)
        atoms = concatenate(hints, samples.take(best))
        duals = np.vstack([duals, explorers])
        return self._climb_facing(duals, atoms, accuracy)

    def _climb_facing(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        products = np.einsum("ki,ik->k", duals, self.values(starts))
        return self.climb(times(np.where(products < 0, -1.0, 1.0), duals), starts, accuracy)

    def promising(self, dual: Array, count: int) -> Neurons:
        """The best of several samples at each of `count` anchors, which keeps the starts apart."""
        tries = int(np.clip(_SAMPLED_VALUES / (count * len(dual)), _TRIES, _MOST_TRIES))
        anchors = np.resize(self.random.choice(len(dual), min(count, len(dual)), False), count)
        return self._best_of(tries, self.sample(anchors.repeat(tries)), dual)

    def _best_of(self, tries: int, atoms: Neurons, dual: Array) -> Neurons:
        found = outputs.heights(self.values(atoms), dual).reshape(-1, tries)
        return atoms.take(found.argmax(axis=1) + tries * np.arange(len(found)))

    def highest(self, duals: Array, accuracy: float, starts: Neurons | None = None) -> Neurons:
        """For each dual, the highest atom found in the time. Each sees what the others reach."""

        def best_of(candidates: Neurons) -> tuple[Neurons, Array]:
            heights = np.nan_to_num(np.abs(duals @ self.values(candidates)))
            return candidates.take(heights.argmax(axis=1)), heights.max(axis=1)

        leaders, found = best_of(starts or self._starts_for_highest(duals, accuracy))
        idle = np.zeros(len(duals), int)
        with self.clock.child():
            for _ in range(_MOST_ROUNDS):
                busy = np.flatnonzero(idle < leaders.depth)
                if not busy.size:
                    break
                self.clock.check()
                targets = duals[busy] / np.where(found > 0, found, 1.0)[busy, None]
                reached = self._climb_around(targets, leaders.take(busy), accuracy)
                leaders, heights = best_of(concatenate(leaders, reached))
                idle = np.where(heights > found * (1 + FIT), 0, idle + 1)
                found = heights
        return leaders

    def _starts_for_highest(self, duals: Array, accuracy: float) -> Neurons:
        return self.first_atoms

    def _climb_around(self, duals: Array, leaders: Neurons, accuracy: float) -> Neurons:
        """From each dual's leader, and the best of several groups of neighbours and samples."""
        count, n = duals.shape
        groups = max(_LEAST_GROUPS, _STARTS_TOGETHER // count)
        parts = [leaders]
        near = self.perturb(leaders.take(np.tile(np.arange(count), _TRIES * groups)))
        for atoms in (near, self.sample(self.random.integers(n, size=_FRESH_TRIES * groups))):
            heights = np.abs(duals @ self.values(atoms)).reshape(count, groups, -1)
            chosen = heights.argmax(axis=2) + heights.shape[2] * np.arange(groups)
            parts.append(atoms.take(chosen.T.ravel()))
        targets = np.tile(duals, (1 + 2 * groups, 1))
        return self._climb_facing(targets, concatenate(*parts), accuracy)


def facing(values: Array, dual: Array) -> Array:
    """For each column a of the values, the dual of one output that it agrees with most: ±p, or
    P·u with u along Pᵀa.

    ‖Pᵀa‖ is the largest (P·u)·a over unit vectors u. So a climb with this u raises it, and the next
    round of pricing, which starts from the atoms in use, turns u again.
    """
    products = values.T @ dual
    if dual.ndim == 1:
        return np.where(products < 0, -1.0, 1.0)[:, None] * dual
    products[~products.any(axis=1)] = 1.0
    return outputs.units(products) @ dual.T
