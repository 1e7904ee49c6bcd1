"""Ascent of neurons that mix the atoms of a pool."""

from abc import ABC, abstractmethod

import numpy as np

from varspace.atoms.ascent import newton
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, TINY
from varspace.concave.over_atoms import Walks
from varspace.model.formulas import Formulas, Slopes
from varspace.model.landscape import Landscape

# The counts were tuned on the benchmark.
_NEW_COLUMNS = 3  # offered to a smooth neuron at each pass
_MOST_COLUMNS, _WHOLE_NEURONS = 16, 0.9  # that it moves; and the share of neurons that move all
_NEWTON_STEPS = 10


class Ascent(ABC):
    """Neurons σ_s(pool·c) that climb, and can go on after the pool has grown."""

    rows: Array  # c
    scales: Array
    slopes: Array  # the dual q for the layer below: a new atom helps if |q·a| beats the pool's best

    @abstractmethod
    def run(self, pool: Array) -> None: ...


class KinkedAscent(Ascent):
    def __init__(
        self, limit: tuple[float, Slopes], duals: Array, inputs: Array, walks: Walks, clock: Clock
    ) -> None:
        scale, (left, right) = limit
        self._left, self._right, self._inputs = left * duals, right * duals, inputs
        self._walks, self._clock, self.scales = walks, clock, np.full(len(duals), scale)

    def run(self, pool: Array) -> None:
        self._walks.pool, convex = pool, self._right > self._left
        for _ in range(2):
            fixed = np.where(self._inputs > 0, self._right, self._left)
            left, right = (np.where(convex, fixed, side) for side in (self._left, self._right))
            self._walks.run(left, right, self._clock)
            self.rows = self._walks.coefficients()
            inputs = self.rows @ pool.T
            # Where the input is 0 both patterns are as good so far: try the other one next.
            self._inputs = np.where(inputs == 0, -self._inputs, inputs)
        self.slopes = self._walks.slopes


class SmoothAscent(Ascent):
    def __init__(
        self,
        sigma: Formulas,
        duals: Array,
        rows: Array,
        scales: Array,
        accuracy: float,
        clock: Clock,
    ) -> None:
        self._sigma, self._duals, self.rows, self.scales = sigma, duals, rows, scales
        self._accuracy, self._clock = accuracy, clock

    def _find_slopes(self, pool: Array) -> None:
        self.slopes = self._duals * self._sigma.jet(self.scales[:, None] * (self.rows @ pool.T))[1]

    def run(self, pool: Array) -> None:
        self.rows = np.pad(self.rows, ((0, 0), (0, pool.shape[1] - self.rows.shape[1])))
        self._find_slopes(pool)
        # Newton steps on each neuron's own inputs, and the few atoms that it wants most.
        wanted = np.abs(self.slopes @ pool)
        priority = np.where(self.rows != 0, 2 + np.abs(self.rows), wanted / (wanted.max() + TINY))
        fan_in = int(np.quantile((self.rows != 0).sum(axis=1), _WHOLE_NEURONS))
        slots = min(fan_in, len(pool), _MOST_COLUMNS) + _NEW_COLUMNS
        columns = np.argsort(-priority, axis=1)[:, :slots]
        landscape = Landscape.over_atoms(self._sigma, pool, columns)
        xi = np.pad(np.take_along_axis(self.rows, columns, axis=1), ((0, 0), (0, 1)))
        xi, self.scales, _ = newton.ascend(
            landscape, self._duals, *landscape.retract(xi, self.scales),
            steps=_NEWTON_STEPS, accuracy=self._accuracy, clock=self._clock,
        )  # fmt: skip
        self.rows = np.zeros_like(self.rows)
        np.put_along_axis(
            self.rows, columns, np.where(np.abs(xi) > FINEST, xi, 0.0)[:, :-1], axis=1
        )
        self._find_slopes(pool)
