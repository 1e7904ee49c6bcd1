"""Ascent of neurons that mix the atoms of a pool."""

from abc import ABC, abstractmethod

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, TINY
from varspace.concave.over_atoms import SimplexBatch
from varspace.model.activations.formulas import Formulas, Slopes
from varspace.model.landscape import Landscape
from varspace.model.network.neurons import distinct_rows, mixed
from varspace.pricing.smooth import ascent as newton

# The counts were tuned on the benchmark.
_NEW_COLUMNS = 3  # offered to a smooth neuron at each pass
_MOST_COLUMNS = 16  # that it moves
_WHOLE_NEURONS = 0.9  # the share of neurons that move all their columns
_NEWTON_STEPS = 10
_NEAR_THE_KINK = 0.2  # of the largest input
_TURNED = 0.4  # a term turns if it is this easy to turn, beside the easiest


class Ascent(ABC):
    """Neurons σ_s(pool·c) that climb, and can go on after the pool has grown."""

    rows: Array  # c
    scales: Array
    slopes: Array  # the dual q for the layer below: a new atom helps if |q·a| beats the pool's best

    @abstractmethod
    def run(self, pool: Array) -> None: ...


class KinkedAscent(Ascent):
    """Each run fixes which convex terms are active, and takes some `pivots` on the concave rest."""

    def __init__(
        self,
        limit: tuple[float, Slopes],
        duals: Array,
        rows: Array,
        pool: Array,
        pivots: int,
        random: np.random.Generator,
        clock: Clock,
    ) -> None:
        scale, (left, right) = limit
        inputs = mixed(pool, rows).T
        inputs = np.where(inputs == 0, random.choice([-1.0, 1.0], (len(inputs), 1)), inputs)
        self._left = left * duals
        self._right = right * duals
        self._is_right = inputs > 0
        self._vary_repeated_patterns(np.abs(inputs), random)
        distinct = distinct_rows(self._slopes()[0])[0]
        self._left = self._left[distinct]
        self._right = self._right[distinct]
        self._is_right = self._is_right[distinct]
        self._simplex = SimplexBatch(pool, len(distinct), random, pivots)
        self._clock = clock
        self._simplex.start_near(rows[distinct])
        self.scales = np.full(len(distinct), scale)
        self._heights = np.zeros(len(distinct))
        self._has_turned = np.ones(len(distinct), bool)

    def _vary_repeated_patterns(self, sizes: Array, random: np.random.Generator) -> None:
        """Starts with one pattern have one programme, so all but the first try a pattern nearby.
        That finds maxima that no change of the weights leads to."""
        gains = np.maximum(self._right - self._left, 0.0)
        ease = gains / (sizes / sizes.max(axis=1, keepdims=True) + _NEAR_THE_KINK)
        ease *= random.exponential(size=ease.shape)
        ease[distinct_rows(self._slopes()[0])[0]] = 0.0
        self._is_right ^= ease > _TURNED * ease.max(axis=1, keepdims=True)

    def _slopes(self) -> tuple[Array, Array]:
        """Left and right of 0, once each convex term is the line of its side in the pattern."""
        convex = self._right > self._left
        fixed = np.where(self._is_right, self._right, self._left)
        return np.where(convex, fixed, self._left), np.where(convex, fixed, self._right)

    def run(self, pool: Array) -> None:
        simplex = self._simplex
        busy = self._has_turned
        new = pool[:, simplex.pool.shape[1] :]
        if new.size:
            busy = busy | (np.abs(simplex.slopes @ new).max(axis=1) > self._heights)
            simplex.use(pool)
        if busy.any():
            simplex.solve(*self._slopes(), self._clock, busy=busy)
            inputs = simplex.inputs()
            self._heights = (inputs * np.where(inputs > 0, self._right, self._left)).sum(axis=1)
            # Where the input is 0 both patterns are as good so far: try the other one next.
            turns = np.where(inputs == 0, busy[:, None], (inputs > 0) != self._is_right)
            turns &= self._right > self._left
            self._is_right ^= turns
            self._has_turned = np.count_nonzero(turns, axis=1) > 0
        self.rows = simplex.coefficients()
        self.slopes = simplex.slopes


class SmoothAscent(Ascent):
    """Each run takes Newton steps on a neuron's own inputs and the few atoms it wants most."""

    def __init__(
        self,
        sigma: Formulas,
        duals: Array,
        rows: Array,
        scales: Array,
        accuracy: float,
        clock: Clock,
    ) -> None:
        self._sigma = sigma
        self._duals = duals
        self.rows = rows
        self.scales = scales
        self._accuracy = accuracy
        self._clock = clock

    def _find_slopes(self, pool: Array) -> None:
        """q = p·σ′(s·u), at the inputs u = pool·c."""
        self.slopes = self._duals * self._sigma.jet(self.scales[:, None] * (self.rows @ pool.T))[1]

    def run(self, pool: Array) -> None:
        self.rows = np.pad(self.rows, ((0, 0), (0, pool.shape[1] - self.rows.shape[1])))
        self._find_slopes(pool)
        wanted = np.abs(self.slopes @ pool)
        priority = np.where(self.rows != 0, 2 + np.abs(self.rows), wanted / (wanted.max() + TINY))
        fan_in = int(np.quantile((self.rows != 0).sum(axis=1), _WHOLE_NEURONS))
        slots = min(fan_in, len(pool), _MOST_COLUMNS) + _NEW_COLUMNS
        columns = np.argsort(-priority, axis=1)[:, :slots]
        landscape = Landscape.over_atoms(self._sigma, pool, columns)
        xi = np.pad(np.take_along_axis(self.rows, columns, axis=1), ((0, 0), (0, 1)))
        xi, self.scales, _ = newton.ascend(
            landscape,
            self._duals,
            *landscape.retract(xi, self.scales),
            steps=_NEWTON_STEPS,
            accuracy=self._accuracy,
            clock=self._clock,
        )
        self.rows = np.zeros_like(self.rows)
        np.put_along_axis(
            self.rows, columns, np.where(np.abs(xi) > FINEST, xi, 0.0)[:, :-1], axis=1
        )
        self._find_slopes(pool)
