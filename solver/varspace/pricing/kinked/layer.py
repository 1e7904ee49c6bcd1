"""A layer of kinked σ, whose p·a is linear on each cell of the data's hyperplanes."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array
from varspace.model import arrangement
from varspace.model.network.neurons import Neurons, concatenate, union
from varspace.model.outputs import heights
from varspace.model.problem import Problem
from varspace.pricing.base import facing
from varspace.pricing.first_layer import FirstLayer
from varspace.pricing.kinked.smoothed import Path, Smoothed, SmoothedLength
from varspace.pricing.selection import FEW_ROWS

_MANY_INPUTS = 4  # with fewer, the arrangement's vertices are the best starts
_STOCK_ENTRIES = 4e6
_ENTRIES_IN_CACHE = 2**14
_SHORTLIST = 10  # times as many vertices as are wanted, of which some are drawn at random
_DICTIONARY_ENTRIES = 5e7  # the most work of listing
_ROWS_PER_VERTEX = 200  # the work of finding one vertex

_LEAST_SAMPLES = 200
_MOST_WIDE_STEPS = 16
_EXACT_ACCURACY = 1e-6  # from here on, a narrow network's atoms take exact steps too
_ROUGH_ACCURACY = 6e-4
_ROWS_AT_FULL_ACCURACY = 25
_COARSEST = 50.0
_LEAST_EXACT_STARTS = 8
_EFFORT_FOR_SEVERAL_OUTPUTS = 4


class _Plan(NamedTuple):
    """Samples climb with their kinks smoothed. The best of them go on beside neighbours of the
    active atoms, and then beside those atoms themselves. Exact steps come last. The counts and
    lengths were tuned on the benchmark."""

    samples: int
    wide: Path
    finalists: int
    neighbours: int
    near: Path
    fine: Path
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
    def has_many_maxima(self) -> bool:
        return self.problem.d >= _MANY_INPUTS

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
        normals = _normals_through(self.problem.inputs[points])
        theta = self.problem.parameters.to_boundary(np.vstack([normals, -normals]))[0]
        columns = design.T / self._landscape.size
        values = np.empty((len(theta), len(design)), np.float32)
        size = math.ceil(_ENTRIES_IN_CACHE / len(design))
        for start in range(0, len(theta), size):
            values[start : start + size] = self.sigma.value(theta[start : start + size] @ columns)
        return theta, values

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
        return concatenate(sampled, Neurons.shallow(theta[chosen]))

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """With many inputs or rows, |p·a| has more maxima than exact steps can afford to visit."""
        slopes = self.sigma.at_zero
        if slopes[0] == slopes[1] or not (self.problem.d >= _MANY_INPUTS or self._is_long):
            return super().price(dual, active, accuracy, effort)
        plan = self._plan(accuracy, effort)
        parameters = self.problem.parameters
        extent = parameters.extent
        kind = Smoothed if dual.ndim == 1 else SmoothedLength
        smoothed = kind(self._landscape, slopes, dual, self.clock)

        samples = self.sample(self.random.integers(len(dual), size=plan.samples))
        xi = smoothed.ascend(samples.rows[0] / extent, plan.wide)[: plan.finalists]
        if len(active):
            copies = active.take(self.random.integers(len(active), size=plan.neighbours))
            xi = np.vstack([xi, self.perturb(copies).rows[0] / extent])
        xi = np.vstack([smoothed.ascend(xi, plan.near), active.rows[0] / extent])
        found = parameters.to_boundary(smoothed.ascend(xi, plan.fine) * extent)[0]
        if not plan.exact_starts:
            return Neurons.shallow(found)

        best = np.vstack([active.rows[0], found[: plan.exact_starts]])
        duals = facing(self.values(Neurons.shallow(best)), dual)
        theta = self._ascend_kink(slopes, duals, best, accuracy, are_close=True)
        return Neurons.shallow(np.vstack([theta, found]))

    def _plan(self, accuracy: float, effort: int) -> _Plan:
        """Several outputs have more maxima, and a round of their programme costs more."""
        if not self.is_narrow:
            return self._wide_plan(accuracy, effort)
        if not self.problem.has_several_outputs:
            return self._narrow_plan(accuracy, effort)
        if len(self.problem.y) <= FEW_ROWS:
            return self._wide_plan(accuracy, effort)
        return self._narrow_plan(accuracy, _EFFORT_FOR_SEVERAL_OUTPUTS * effort)

    def _wide_plan(self, accuracy: float, effort: int) -> _Plan:
        """A rough fit needs many different atoms, which short steps keep apart. Later it needs the
        few high maxima that are left, which long steps find."""
        n, d = self.problem.X.shape
        least = max(n, _LEAST_SAMPLES)
        if accuracy > _ROUGH_ACCURACY and effort == 1:
            return _Plan(
                samples=2 * least,
                wide=Path.wide(0.12, 0.06, 5),
                finalists=3 * n // 2,
                neighbours=n,
                near=Path.wide(0.08, 0.03, 6),
                fine=Path.fine(0.03, 5e-3, 6),
                exact_starts=0,
            )
        longest = float(np.clip(0.011 * math.sqrt(n), 0.1, 0.35))  # more rows, more low maxima
        return _Plan(
            samples=effort * least * 2 * min(2 + d // 3, 6),
            wide=Path.wide(longest, longest / 6, min(4 + d, _MOST_WIDE_STEPS)),
            finalists=3 * n * min(effort, 2) // 2,
            neighbours=effort * n // 2,
            near=Path.wide(longest / 6, 0.015, 3),
            fine=Path.fine(0.02, 1e-3, 10),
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
            wide=Path.wide(0.3, 0.06, wide_steps),
            finalists=breadth * size // 3,
            neighbours=breadth * size // 3,
            near=Path.wide(0.06, 0.03, 3),
            fine=Path.fine(0.03, 1e-3, 9),
            exact_starts=size if is_fine else 0,
        )


def _normals_through(points: Array) -> Array:
    """Rows (w, b) with w·x + b = 0 at each pair of points in the plane, or triple in space."""
    edges = points[:, 1:] - points[:, :1]
    edges /= np.abs(edges).max(initial=0.0) or 1.0
    if points.shape[2] == 2:
        weights = edges[:, 0, ::-1] * [1.0, -1.0]
    else:
        weights = np.cross(edges[:, 0], edges[:, 1])
    return np.column_stack([weights, -np.einsum("ki,ki->k", weights, points[:, 0])])
