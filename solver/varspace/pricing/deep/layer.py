"""Pricing at depth L: over the hull of a pool of depth L − 1 atoms, which the layer below grows."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from varspace.common import limits
from varspace.common.checks import Array, Indices
from varspace.model import outputs
from varspace.model.activations.activation import Activation
from varspace.model.carrying import sharpest
from varspace.model.network.neurons import (
    Neurons,
    concatenate,
    entries,
    join,
    mixed,
    spread_columns,
    union,
)
from varspace.model.problem import Problem
from varspace.pricing.base import AtomSet, facing
from varspace.pricing.deep.ascent import Ascent, KinkedAscent, SmoothAscent
from varspace.pricing.masters import Subclass

# The counts and spreads were tuned on the benchmark.
_LEAST_POOL = 200
_POOL_PER_ROW = 2
# On many rows, a rough dual moves so far in a round that a long climb gains nothing on a short one.
_ROUGH_ACCURACY = 3e-5
_PIVOTS_TIMES_ROWS = 1000
_LEAST_ROUGH_PIVOTS = 4
_LEAST_FINE_PIVOTS = 12
_MOST_PIVOTS = 25
_ROUGH_NEIGHBOURS_PER_ROW = 1 / 6
_LEAST_ROUGH_NEIGHBOURS = 40
_ENTRIES_AT_ONCE = 2**19  # starts times rows: a simplex basis takes up to 32 numbers for each
# The range of a drawn scale times the largest input.
_SOFTEST = 0.5
_SHARPEST_PER_ROW = 4.0
_LEAST_MIXED_IN = 0.03  # of a neighbour's new input, beside the inputs that it has
_LEAST_INPUT = 1e-6  # beside the atoms that it is mixed from
_LINEAR_STARTS = 8  # one start in this many: a linear neuron has one optimum per dual
_ASKED_SHARE = 0.75  # of the neurons, which ask the layer below for atoms
_LEAST_ASKED = 16
_ROWS_AT_FULL_ACCURACY = 10
_DEPTH_AT_FULL_ACCURACY = 4
_COST_PER_LAYER = 5
_ROWS_PER_CLIMB = 5  # of a hard search: a neuron has more inputs to find among more rows
_MOST_CLIMBS = 6
_CLIMBING_ON = 0.7
_TIGHT = 1 - 1e-4
_ROWS_SEARCHED_HARDEST = 30
_LEAST_SIZE = 1 / limits.MAX_MAGNITUDE


class DeepLayer(AtomSet):
    patience = 12  # its inner layers must settle too

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.depth > 2

    @property
    def coarseness(self) -> float:
        """The last digits cost most of the rounds, and a round's work grows as N³."""
        return max(len(self.problem.y) / _ROWS_AT_FULL_ACCURACY, 1.0) ** 3 * self._cost_of_depth

    @property
    def _cost_of_depth(self) -> int:
        """Each further layer makes the last digits about this much dearer."""
        return _COST_PER_LAYER ** max(self.problem.depth - _DEPTH_AT_FULL_ACCURACY, 0)

    @property
    def hard_searches(self) -> int:
        """Local maxima multiply with the rows, and the highest can be easy to miss. Beyond a few
        dozen rows, or a few layers, the count falls again, which keeps their work the same."""
        if self.sigma.degree != 1:
            return 1
        rows = len(self.problem.y)
        rows = min(rows, _ROWS_SEARCHED_HARDEST**2 // rows)
        return max(round((rows / _ROWS_AT_FULL_ACCURACY) ** 3 / self._cost_of_depth), 1)

    @property
    def has_many_maxima(self) -> bool:
        return True

    @cached_property
    def _built_lower(self) -> AtomSet:
        return self._build(self.problem.at_depth(self.problem.depth - 1))

    @property
    def _lower(self) -> AtomSet:
        self._built_lower.dimension = self.dimension
        return self._built_lower

    @cached_property
    def _pool(self) -> Neurons:
        return self._lower.first_atoms

    def subclasses(self) -> list[Subclass]:
        """One layer less, and ReLU when σ_∞ is a multiple of it."""
        problem = self.problem
        left, right = self.sigma.at_infinity
        found = [Subclass(self._lower.problem, partial(lifted, problem), self.sigma.degree == 1)]
        if self.sigma.degree is None and left == 0 < right:
            found.append(Subclass(replace(problem, activation=Activation("relu")), sharpest, True))
        return found

    def _start(self) -> Neurons:
        rows = self._first_anchors()
        below = self._lower.first_atoms
        atoms = lifted(self.problem, below)
        atoms = atoms.take(np.arange(min(len(atoms), len(below))))
        self.check_time_to_join(atoms)
        return union(atoms, self.sample(rows.repeat(2)[:: 1 + len(rows) // _LEAST_POOL]))

    def _starts_for_highest(self, duals: Array, accuracy: float) -> Neurons:
        below = self._lower.highest(duals, accuracy)
        return concatenate(self.first_atoms, lifted(self.problem, below))

    def _draw_scales(self, rows: Array, pool: Array) -> Array:
        """Scales from nearly linear to nearly the limit, for neurons that mix the pool so."""
        if self.sigma.degree is not None:
            return np.ones(len(rows))
        inputs = mixed(pool, rows).T
        ends = np.log([_SOFTEST, _SHARPEST_PER_ROW * inputs.shape[1]])
        sharpness = self.random.uniform(ends[0], ends[1], len(inputs))
        sizes = np.maximum(np.abs(inputs).max(axis=1), _LEAST_SIZE)
        return np.exp(sharpness) / sizes

    def sample(self, anchors: Indices) -> Neurons:
        pool = self.values(self._pool)
        every = np.arange(len(anchors))
        first, second = self.random.integers(len(self._pool), size=(2, len(anchors)))
        # Two atoms mixed so that the input vanishes at the anchor; any mix if one vanishes already.
        mix = np.column_stack([pool[anchors, second], -pool[anchors, first]])
        mix = np.where(mix.all(axis=1, keepdims=True), mix, self.random.normal(size=mix.shape))
        signs = self.random.choice([-1.0, 1.0], (len(mix), 1))
        mix *= signs / np.abs(mix).sum(axis=1, keepdims=True)
        rows = np.zeros((len(anchors), len(self._pool)))
        rows[every, first] = mix[:, 0]
        rows[every, second] = mix[:, 1]
        return self._pool.topped(rows, self._draw_scales(rows, pool))

    def _over_pool(self, atoms: Neurons) -> tuple[Neurons, Array]:
        """The pool with the atoms' own inputs added, and the atoms' rows over that."""
        pool, (places, _) = join([atoms.below(), self._pool])
        return pool, spread_columns(atoms.rows[-1], places, len(pool))

    def perturb(self, atoms: Neurons) -> Neurons:
        random = self.random
        count = len(atoms)
        pool, rows = self._over_pool(atoms)
        values = self.values(pool)
        added = random.integers(len(pool), size=count)
        # Inputs are often far smaller than the atoms that they are mixed from.
        input_sizes = np.abs(mixed(values, rows)).max(axis=0)
        ratio = input_sizes / (np.abs(values[:, added]).max(axis=0) + _LEAST_SIZE)
        shares = np.exp(random.uniform(np.log(_LEAST_MIXED_IN), 0.0, count))
        shares *= np.clip(ratio, _LEAST_INPUT, 1.0)
        rows[np.arange(count), added] += shares * random.choice([-1.0, 1.0], count)
        rows /= np.maximum(np.abs(rows).sum(axis=1, keepdims=True), _LEAST_SIZE)
        return pool.topped(rows, self._finite(atoms.scales[-1], rows, values))

    def _neighbours_of(self, atoms: Neurons, copies: Indices, dual: Array) -> Neurons:
        if self.sigma.degree == 1:  # a kinked ascent turns some terms of each repeated start
            return atoms.take(copies)
        return super()._neighbours_of(atoms, copies, dual)

    def _finite(self, scales: Array, rows: Array, pool: Array) -> Array:
        return np.where((scales == 0) | (scales == np.inf), self._draw_scales(rows, pool), scales)

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """One climb brings a neuron about one new input. Atoms in use climb on in the next round,
        but a fresh start would be judged far below its maximum. So in a hard search, the most
        promising of those that are not yet tight climb on."""
        is_hard = effort > 1 and self.sigma.degree == 1
        climbs = min(len(dual) // _ROWS_PER_CLIMB, _MOST_CLIMBS) if is_hard else 0
        if self.hard_searches > 1:
            effort += climbs
        starts = self._starts(dual, active, effort, self._neighbour_count(accuracy))
        atoms = self.climb(facing(self.values(starts), dual), starts, accuracy)
        arrived = []
        for _ in range(climbs):
            values = self.values(atoms)
            heights = outputs.heights(values, dual)
            below = np.flatnonzero(heights < _TIGHT)
            if not below.size:
                break
            arrived.append(atoms.take(heights >= _TIGHT))
            best = below[np.argsort(-heights[below])[: math.ceil(_CLIMBING_ON * len(below))]]
            atoms = self.climb(facing(values[:, best], dual), atoms.take(best), accuracy)
        return union(*arrived, atoms) if arrived else atoms

    def _neighbour_count(self, accuracy: float) -> int:
        usual = self.dimension // 2
        if self.sigma.degree != 1 or accuracy <= _ROUGH_ACCURACY:
            return usual
        few = int(_ROUGH_NEIGHBOURS_PER_ROW * self.dimension)
        return min(usual, max(few, _LEAST_ROUGH_NEIGHBOURS))

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        least = _LEAST_ROUGH_PIVOTS if accuracy > _ROUGH_ACCURACY else _LEAST_FINE_PIVOTS
        pivots = min(max(_PIVOTS_TIMES_ROWS // self.dimension, least), _MOST_PIVOTS)
        if duals.size <= _ENTRIES_AT_ONCE:
            return self._climb(duals, starts, accuracy, pivots)
        batches = np.array_split(np.arange(len(duals)), math.ceil(duals.size / _ENTRIES_AT_ONCE))
        return union(*(self._climb(duals[k], starts.take(k), accuracy, pivots) for k in batches))

    def _climb(self, duals: Array, starts: Neurons, accuracy: float, pivots: int) -> Neurons:
        """Climb over the pool, let the layer below add the atoms that would help, and go on."""
        pool, rows = self._over_pool(starts)
        values = self.values(pool)
        ascents: list[Ascent] = []
        for limit in self.sigma.kinks:
            _, (left, right) = limit
            few = slice(None, None, _LINEAR_STARTS if left == right else 1)
            ascents.append(
                KinkedAscent(limit, duals[few], rows[few], values, pivots, self.random, self.clock)
            )
        if self.sigma.degree != 1:
            scales = self._finite(starts.scales[-1], rows, values)
            ascents.append(SmoothAscent(self.sigma, duals, rows, scales, accuracy, self.clock))
        for ascent in ascents:
            ascent.run(values)
        pool = self._grown(pool, values, ascents, len(duals), accuracy)
        values = np.hstack([values, self.values(pool.take(np.arange(values.shape[1], len(pool))))])
        for ascent in ascents:
            ascent.run(values)
        rows = np.vstack([ascent.rows for ascent in ascents])
        self._remember(pool, rows)
        atoms = pool.topped(rows, np.concatenate([ascent.scales for ascent in ascents]))
        return union(atoms.take(np.flatnonzero(rows.any(axis=1))))

    def _grown(
        self, pool: Neurons, values: Array, ascents: list[Ascent], count: int, accuracy: float
    ) -> Neurons:
        """The pool, followed by the atoms from below that some neuron prefers to all of it."""
        slopes = np.vstack([ascent.slopes for ascent in ascents])
        rows = np.vstack([ascent.rows for ascent in ascents])
        level = _highest_products(slopes, values)
        useful = np.flatnonzero(level > 0)
        if not useful.size:
            return pool
        asked = self.random.permutation(useful)[: max(_LEAST_ASKED, int(_ASKED_SHARE * count))]
        hints = pool.take(self._drawn_inputs(rows[asked]))
        offers = self._lower.respond(slopes[asked] / level[asked, None], hints, accuracy)
        gains = np.abs(slopes[useful] @ self.values(offers)) / level[useful, None]
        if not gains.size:
            return pool
        taken = np.unique(gains.argmax(axis=1)[gains.max(axis=1) > 1 + accuracy])
        return union(pool, offers.take(taken))

    def _drawn_inputs(self, rows: Array) -> Indices:
        """One input of each neuron, drawn in proportion to its weight."""
        receivers, sources, weights = entries(rows)
        order = np.argsort(np.abs(weights) / self.random.exponential(size=len(weights)))
        drawn = np.zeros(len(rows), np.intp)
        drawn[receivers[order]] = sources[order]  # of each neuron's entries, the last one stands
        return drawn

    def _remember(self, pool: Neurons, rows: Array) -> None:
        """Keep the atoms in use, then the most recently used, which are listed first."""
        unused = ~rows.any(axis=0)
        capacity = max(_LEAST_POOL, _POOL_PER_ROW * self.dimension)
        self._pool = pool.take(np.argsort(unused, kind="stable")[:capacity])


def _highest_products(slopes: Array, values: Array) -> Array:
    """max |q·a| over the atoms a, for each row q. Single precision picks the atom."""
    rough_slopes = (slopes / (np.abs(slopes).max(initial=0.0) or 1.0)).astype(np.float32)
    rough_values = (values / (np.abs(values).max() or 1.0)).astype(np.float32)
    best = np.abs(rough_slopes @ rough_values).argmax(axis=1)
    return np.abs(np.einsum("ki,ik->k", slopes, values[:, best]))


def lifted(problem: Problem, atoms: Neurons) -> Neurons:
    """Atoms one layer deeper that reproduce these on the data, as cheaply as σ's limits allow."""
    sigma = problem.sigma
    identity = np.eye(len(atoms))
    limits = sigma.kinks or [(1.0, (0.0, 1.0))]
    is_positive = (atoms.values(sigma, problem.design) >= 0).all(axis=0)
    steepest = max(limits, key=lambda limit: abs(limit[1][1]))[0]
    # κ(t) − κ(−t) is a multiple of t for any kink κ, and a linear limit needs no second neuron.
    scale, (left, right) = max(
        limits, key=lambda limit: (abs(sum(limit[1])), len(set(limit[1])) == 1)
    )
    signed = identity[~is_positive]
    signed = signed if left == right else np.vstack([signed, -signed])
    return union(atoms.topped(identity[is_positive], steepest), atoms.topped(signed, scale))
