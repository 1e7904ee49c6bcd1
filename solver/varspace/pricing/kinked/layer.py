"""A layer of kinked σ, whose p·a is linear on each cell of the data's hyperplanes."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array
from varspace.model import arrangement
from varspace.model.network.neurons import Neurons, union
from varspace.model.outputs import heights
from varspace.model.problem import Problem
from varspace.pricing.base import facing
from varspace.pricing.first_layer import FirstLayer
from varspace.pricing.kinked.smoothed import Smoothed, SmoothedLength
from varspace.pricing.selection import FEW_ROWS

_MANY_INPUTS = 4  # with fewer, the arrangement's vertices are the best starts
_STOCK_ENTRIES = 4e6
_SHORTLIST = 10  # times as many vertices as are wanted, of which some are drawn at random
_DICTIONARY_ENTRIES = 5e7  # the most work of listing
_ROWS_PER_VERTEX = 200  # the work of finding one vertex

_LEAST_SAMPLES = 200
_MOST_WIDE_STEPS = 22
_EXACT_ACCURACY = 1e-6  # from here on, a narrow network's atoms take exact steps too
_ROWS_AT_FULL_ACCURACY = 25
_COARSEST = 50.0
_LEAST_EXACT_STARTS = 8
_EFFORT_FOR_SEVERAL_OUTPUTS = 4


class _Plan(NamedTuple):
    """A wide ascent of many starts with their kinks smoothed, a fine one of the best of them and of
    the active atoms, and then exact steps. The counts and lengths were tuned on the benchmark."""

    samples: int
    neighbours: int  # of the active atoms
    wide_steps: Array
    finalists: int
    fine_steps: Array
    exact_starts: int  # besides the active atoms; with 0, there are no exact steps


class KinkedLayer(FirstLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1

    @property
    def coarseness(self) -> float:
        """With many inputs, the one highest of many maxima overstates what the objective lacks."""
        n, d = self.problem.X.shape
        if d < _MANY_INPUTS and not self._is_long:
            return 1.0
        return float(np.clip((n / _ROWS_AT_FULL_ACCURACY) ** 3, 1.0, _COARSEST))

    @property
    def _is_long(self) -> bool:
        """Whether each neuron spans so many rows that its height is nearly smooth."""
        return self.is_narrow and len(self.problem.y) > FEW_ROWS

    def exact_heights(self, duals: Array) -> Array | None:
        parameters = self.problem.parameters
        design = self.problem.design
        if not parameters.is_polytope or parameters.d > _MANY_INPUTS:
            return None
        count = arrangement.vertex_work(parameters, len(design))
        if count * (len(design) + _ROWS_PER_VERTEX) > _DICTIONARY_ENTRIES:
            return None
        theta = arrangement.exact_dictionary(parameters, design)
        values = self.values(Neurons.shallow(parameters.to_boundary(theta)[0]))
        batches = np.array_split(duals, math.ceil(len(duals) * len(theta) / _STOCK_ENTRIES))
        return np.concatenate([np.abs(batch @ values).max(axis=1) for batch in batches])

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        return union(*self._climb_kinks(duals, starts.rows[0], accuracy))

    @cached_property
    def _stock(self) -> tuple[Array, np.ndarray]:
        """Hyperplanes through d points each, and their atoms, in single precision."""
        design = self.problem.design
        d = self.problem.d
        self.clock.check()
        count = int(_STOCK_ENTRIES / len(design))
        if math.comb(len(design), d) <= count:
            points = arrangement.subsets(len(design), d)
        else:
            points = self.random.integers(len(design), size=(count, d))
        normals = np.linalg.qr(design[points].transpose(0, 2, 1), mode="complete")[0][:, :, -1]
        theta = self.problem.parameters.to_boundary(np.vstack([normals, -normals]))[0]
        return theta, self.sigma.value(theta @ design.T / self._landscape.size).astype(np.float32)

    def promising(self, dual: Array, count: int) -> Neurons:
        """Narrow maxima lie near the arrangement's vertices; samples miss them."""
        if self._vertices is not None and dual.ndim > 1:
            # A climb would find the best of them only for the u that it starts with.
            listed = heights(self._vertex_values[self.sigma.at_zero], dual)
            return Neurons.shallow(self._vertices[np.argsort(-listed)[: 4 * count]])
        sampled = super().promising(dual, count)
        if self._vertices is not None or not 1 < self.problem.d < _MANY_INPUTS:
            return sampled
        theta, values = self._stock
        found = heights(values.T, (dual / (np.abs(dual).max() or 1.0)).astype(np.float32))
        size = min(_SHORTLIST * count, len(found) - 1)
        best = np.argpartition(-found, size)[:size]
        best = best[np.argsort(-found[best])]
        chosen = np.append(best[:count], self.random.permutation(best[count:])[:count])
        return union(sampled, Neurons.shallow(theta[chosen]))

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """With many inputs or rows, |p·a| has more maxima than exact steps can afford to visit."""
        slopes = self.sigma.at_zero
        if slopes[0] == slopes[1] or not (self.problem.d >= _MANY_INPUTS or self._is_long):
            return super().price(dual, active, accuracy, effort)
        plan = self._plan(accuracy, effort)
        parameters = self.problem.parameters
        extent = parameters.extent

        starts = [self.sample(self.random.integers(len(dual), size=plan.samples))]
        if len(active):
            copies = self.random.integers(len(active), size=plan.neighbours)
            starts.append(self.perturb(active.take(copies)))
        kind = Smoothed if dual.ndim == 1 else SmoothedLength
        smoothed = kind(self._landscape, slopes, dual, self.clock)
        xi = np.vstack([atoms.rows[0] for atoms in starts]) / extent
        xi = smoothed.ascend(xi, plan.wide_steps)
        xi = np.vstack([xi[: plan.finalists], active.rows[0] / extent])
        found = parameters.to_boundary(smoothed.ascend(xi, plan.fine_steps) * extent)[0]
        if not plan.exact_starts:
            return Neurons.shallow(found)

        best = np.vstack([active.rows[0], found[: plan.exact_starts]])
        duals = facing(self.values(Neurons.shallow(best)), dual)
        theta = self._ascend_kink(slopes, duals, best, accuracy, are_close=True)
        return Neurons.shallow(np.vstack([theta, found]))

    def _plan(self, accuracy: float, effort: int) -> _Plan:
        """Several outputs have more maxima, and a round of their programme costs more."""
        if not self.is_narrow:
            return self._wide_plan(effort)
        if not self.problem.has_several_outputs:
            return self._narrow_plan(accuracy, effort)
        if len(self.problem.y) <= FEW_ROWS:
            return self._wide_plan(effort)
        return self._narrow_plan(accuracy, _EFFORT_FOR_SEVERAL_OUTPUTS * effort)

    def _wide_plan(self, effort: int) -> _Plan:
        n, d = self.problem.X.shape
        return _Plan(
            samples=effort * max(n, _LEAST_SAMPLES) * 2 * min(2 + d // 3, 6),
            neighbours=effort * n // 3,
            wide_steps=np.geomspace(0.1, 0.02, min(2 + 2 * d, _MOST_WIDE_STEPS)),
            finalists=2 * n * min(effort, 2),
            fine_steps=np.geomspace(0.02, 1e-3, 12),
            exact_starts=effort * n + _LEAST_EXACT_STARTS,
        )

    def _narrow_plan(self, accuracy: float, effort: int) -> _Plan:
        """The last digits need a far wider search than the first."""
        is_fine = accuracy < _EXACT_ACCURACY
        size = effort * self.dimension
        breadth = 2 if is_fine else 1
        wide_steps = min(1 + breadth * self.problem.d, _MOST_WIDE_STEPS)
        return _Plan(
            samples=2 * breadth**2 * size,
            neighbours=breadth * size // 2,
            wide_steps=np.geomspace(0.2, 0.03, wide_steps),
            finalists=breadth * size // 2,
            fine_steps=np.geomspace(0.03, 1e-3, 10),
            exact_starts=size if is_fine else 0,
        )
