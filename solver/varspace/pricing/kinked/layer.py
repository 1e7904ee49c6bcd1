"""A layer of kinked σ, whose p·a is linear on each cell of the data's hyperplanes."""

import math
from functools import cached_property

import numpy as np

from varspace.common.checks import Array
from varspace.model import arrangement
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.pricing.base import facing
from varspace.pricing.first_layer import FirstLayer
from varspace.pricing.kinked.smoothed import Smoothed

_MANY_INPUTS = 4  # with fewer, the arrangement's vertices are the best starts
_STOCK_ENTRIES = 4e6
_SHORTLIST = 10  # times as many vertices as are wanted, of which some are drawn at random
_DICTIONARY_ENTRIES = 5e7  # the most work of listing
_ROWS_PER_VERTEX = 200  # the work of finding one vertex

# With many inputs: a wide ascent of many samples with their kinks smoothed, then a fine one of the
# best, then exact steps. The counts and the step lengths were tuned on the benchmark.
_LEAST_SAMPLES = 200
_MOST_SAMPLES_PER_ROW = 12
_MOST_WIDE_STEPS = 22
_WIDE_STEPS = (0.1, 0.02)
_FINE_STEPS = np.geomspace(0.02, 1e-3, 12)
_ROWS_AT_FULL_ACCURACY = 25
_COARSEST = 50.0
_LEAST_EXACT_STARTS = 8


class KinkedLayer(FirstLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.sigma.degree == 1

    @property
    def coarseness(self) -> float:
        """With many inputs, the one highest of many maxima overstates what the objective lacks."""
        n, d = self.problem.X.shape
        if d < _MANY_INPUTS:
            return 1.0
        return float(np.clip((n / _ROWS_AT_FULL_ACCURACY) ** 3, 1.0, _COARSEST))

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
        sampled = super().promising(dual, count)
        if self._vertices is not None or not 1 < self.problem.d < _MANY_INPUTS:
            return sampled
        theta, values = self._stock
        heights = np.abs(values @ (dual / (np.abs(dual).max() or 1.0)).astype(np.float32))
        size = min(_SHORTLIST * count, len(heights) - 1)
        best = np.argpartition(-heights, size)[:size]
        best = best[np.argsort(-heights[best])]
        chosen = np.append(best[:count], self.random.permutation(best[count:])[:count])
        return union(sampled, Neurons.shallow(theta[chosen]))

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """With many inputs, |p·a| has more maxima than exact steps can afford to visit."""
        n, d = self.problem.X.shape
        slopes = self.sigma.at_zero
        random = self.random
        if slopes[0] == slopes[1] or d < _MANY_INPUTS:
            return super().price(dual, active, accuracy, effort)
        parameters = self.problem.parameters
        extent = self.problem.parameters.extent
        count = effort * max(n, _LEAST_SAMPLES) * 2 * min(2 + d // 3, _MOST_SAMPLES_PER_ROW // 2)
        starts = [self.sample(random.integers(n, size=count))]
        if len(active):
            copies = random.integers(len(active), size=effort * n // 3)
            starts.append(self.perturb(active.take(copies)))

        # A wide ascent of all the starts, a fine one of the best, and exact steps for a few.
        smoothed = Smoothed(self._landscape, slopes, dual, self.clock)
        wide = np.geomspace(*_WIDE_STEPS, min(2 + 2 * d, _MOST_WIDE_STEPS))
        xi = smoothed.ascend(np.vstack([atoms.rows[0] for atoms in starts]) / extent, wide)
        xi = np.vstack([xi[: 2 * n * min(effort, 2)], active.rows[0] / extent])
        found = smoothed.ascend(xi, _FINE_STEPS) * extent
        best = np.vstack([active.rows[0], found[: effort * n + _LEAST_EXACT_STARTS]])
        duals = facing(dual @ self.values(Neurons.shallow(best)), dual)
        theta = self._ascend_kink(slopes, duals, best, accuracy, are_close=True)
        return Neurons.shallow(np.vstack([theta, parameters.to_boundary(found)[0]]))
