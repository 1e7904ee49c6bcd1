"""Pricing at depth 2: over (w, b) on the boundary of W×B, and s in [0, ∞]."""

import math
from functools import cached_property

import numpy as np

from varspace.atoms.ascent import kinked, newton
from varspace.atoms.ascent.smoothed import Scout
from varspace.atoms.base import Search, facing
from varspace.common.checks import Array
from varspace.model import arrangement
from varspace.model.formulas import Slopes, kink
from varspace.model.landscape import Landscape
from varspace.model.neurons import Neurons, union

_SCOUTED_INPUTS = 4  # with fewer, the arrangement's vertices are better starts
_SCOUTING_ACCURACY = 1e-4  # beyond this, exact steps follow the scouts
_STOCK_ENTRIES = 4e6
_LISTED_ENTRIES = 3e6  # an exact dictionary of up to this many values beats searching


class FirstLayerSearch(Search):
    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape.first_layer(self.sigma, self.problem.design, self.problem.parameters)

    @property
    def _floor(self) -> float:
        """The atoms in use reach 1. Only a layer above has a use for those that come close."""
        return 0.9999 if self.problem.depth == 2 else 0.98

    @cached_property
    def _neighbours(self) -> Array:
        """The step from each point to the nearest other one."""
        inputs = self.problem.inputs
        steps = np.empty_like(inputs)
        for row, point in enumerate(inputs):
            offsets = inputs - point
            distances = np.einsum("ij,ij->i", offsets, offsets)
            steps[row] = offsets[np.where(distances > 0, distances, np.inf).argmin()]
        return steps

    @cached_property
    def _spacing(self) -> Array:
        """How far apart a neuron's inputs at neighbouring points can be."""
        spacing = self.problem.parameters.weight_support(self._neighbours)
        return np.where(spacing > 0, spacing, self._landscape.size)

    @cached_property
    def _vertices(self) -> Array | None:
        parameters, design = self.problem.parameters, self.problem.design
        work = arrangement.vertex_work(parameters, len(design)) * len(design)
        if parameters.is_polytope and (
            parameters.d == 1 or (parameters.d < 4 and work < _LISTED_ENTRIES)
        ):
            return parameters.to_boundary(arrangement.exact_dictionary(parameters, design))[0]
        return None

    @cached_property
    def _vertex_values(self) -> dict[Slopes, Array]:
        assert self._vertices is not None
        inputs = self.problem.design @ self._vertices.T
        return {slopes: kink(slopes, inputs) for _, slopes in self.sigma.kinks}

    def _through(self, points: Array, directions: Array) -> Array:
        theta = np.column_stack([directions, -np.einsum("ki,ki->k", directions, points)])
        return self.problem.parameters.to_boundary(theta)[0]

    def start(self) -> Neurons:
        inputs, parameters = self.problem.inputs, self.problem.parameters
        n, d = inputs.shape
        corners = parameters.to_boundary(np.vstack([np.eye(d + 1), -np.eye(d + 1)]))[0]
        apart = np.where(self._neighbours.any(axis=1, keepdims=True), self._neighbours, 1.0)
        apart = np.vstack([apart, -apart]) / np.tile(np.abs(apart).max(axis=1), 2)[:, None]
        at_points = self._through(np.tile(inputs, (2, 1)), apart)
        parts = [self.sample(np.resize(np.arange(n), max(n // 2, 32)))]
        for scale, (left, right) in self.sigma.kinks:
            parts.append(Neurons.shallow(corners, scale))
            if left != right:
                listed = self._vertices if d == 1 else None
                parts.append(Neurons.shallow(at_points if listed is None else listed, scale))
        if self.sigma.degree is None and len(set(self.sigma.at_infinity)) == 1:
            between = self._through(np.tile(inputs + self._neighbours / 2, (2, 1)), apart)
            parts.append(Neurons.shallow(at_points, np.tile(2 / self._spacing, 2)))
            parts.append(Neurons.shallow(between[:n], 4 / self._spacing))
        elif not self.sigma.kinks:
            parts.append(Neurons.shallow(np.vstack([corners, at_points])))
        return union(*parts)

    def sample(self, anchors: np.ndarray) -> Neurons:
        random, parameters, count = self.random, self.problem.parameters, len(anchors)
        offsets = self._neighbours[anchors] * random.normal(0, 0.7, (count, 1))
        directions = random.normal(size=(count, parameters.d))
        theta = self._through(self.problem.inputs[anchors] + offsets, directions)
        anywhere = random.random(count) < 0.2
        free = random.normal(size=(anywhere.sum(), parameters.d + 1)) * parameters.extent
        theta[anywhere] = parameters.to_boundary(free)[0]
        if self.sigma.degree is not None:
            return Neurons.shallow(theta)
        softest, sharpest = np.log(0.5 / self._landscape.size), np.log(8 / self._spacing[anchors])
        return Neurons.shallow(theta, np.exp(softest + random.random(count) * (sharpest - softest)))

    @cached_property
    def _stock(self) -> tuple[Array, np.ndarray]:
        """Hyperplanes through d points each, and their kinked atoms, in single precision."""
        design, d = self.problem.design, self.problem.d
        count = int(_STOCK_ENTRIES / len(design))
        if math.comb(len(design), d) <= count:
            points = arrangement.subsets(len(design), d)
        else:
            points = self.random.integers(len(design), size=(count, d))
        normals = np.linalg.qr(design[points].transpose(0, 2, 1), mode="complete")[0][:, :, -1]
        theta = self.problem.parameters.to_boundary(np.vstack([normals, -normals]))[0]
        return theta, self.sigma.value(theta @ design.T / self._landscape.size).astype(np.float32)

    def promising(self, dual: Array, count: int) -> Neurons:
        """Narrow summits of a kinked σ lie near the arrangement's vertices; samples miss them."""
        sampled = super().promising(dual, count)
        if self.sigma.degree != 1 or self._vertices is not None or not 1 < self.problem.d < 4:
            return sampled
        theta, values = self._stock
        heights = np.abs(values @ (dual / (np.abs(dual).max() or 1.0)).astype(np.float32))
        best = np.argsort(-heights)[: 10 * count]
        chosen = np.append(best[:count], self.random.permutation(best[count:])[:count])
        return union(sampled, Neurons.shallow(theta[chosen]))

    def perturb(self, atoms: Neurons) -> Neurons:
        random, parameters = self.random, self.problem.parameters
        theta, scales = atoms.rows[0], atoms.scales[0]
        spread = np.exp(random.uniform(np.log(0.01), np.log(0.5), (len(theta), 1)))
        noise = random.normal(size=theta.shape) * spread * parameters.extent / theta.shape[1] ** 0.5
        if parameters.is_symmetric:
            # A mirror neuron differs by an affine function, so it is often nearly as good.
            theta = theta * np.where(random.random((len(theta), 1)) < 0.15, -1.0, 1.0)
        if self.sigma.degree is None:
            scales = self._finite(scales) * np.exp(random.normal(0, 0.7, len(theta)))
        return Neurons.shallow(parameters.to_boundary(theta + noise)[0], scales)

    def _finite(self, scales: Array) -> Array:
        """Scales that Newton steps can leave: the limits become soft and sharp neurons."""
        sharp = self.random.choice(4 / self._spacing, len(scales))
        return np.where(scales == np.inf, sharp, np.maximum(scales, 0.1 / self._landscape.size))

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        problem, (left, right) = self.problem, self.sigma.at_zero
        if self.sigma.degree != 1 or left == right or problem.d < _SCOUTED_INPUTS:
            return super().price(dual, active, accuracy, effort)
        n, parameters = len(dual), problem.parameters
        scout, extent = Scout(self._landscape, (left, right), dual, self.clock), parameters.extent
        count = effort * max(n, 200)
        starts = [self.sample(self.random.integers(n, size=count * min(2 + problem.d // 3, 6)))]
        if len(active):
            starts.append(self.perturb(active.take(self.random.integers(len(active), size=n // 3))))
        xi = np.vstack([atoms.rows[0] for atoms in starts]) / extent
        xi = scout.climb(xi, np.geomspace(0.1, 0.02, 2 + 2 * min(problem.d, 10)))[: 2 * n]
        xi = scout.climb(np.vstack([xi, active.rows[0] / extent]), np.geomspace(0.02, 5e-4, 24))
        found = Neurons.shallow(parameters.to_boundary(xi * extent)[0])
        if accuracy > _SCOUTING_ACCURACY:
            return found
        best = union(active, found.take(np.arange(min(len(found), n // 3 + 8))))
        theta = kinked.ascend(
            (left, right), parameters, problem.design, facing(dual @ self.values(best), dual),
            best.rows[0], accuracy, self._floor, self.clock, are_close=True,
        )  # fmt: skip
        return union(Neurons.shallow(theta), found)

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        parameters, theta = self.problem.parameters, starts.rows[0]
        found = [
            Neurons.shallow(self._climb_kinked(slopes, duals, theta, accuracy), scale)
            for scale, slopes in self.sigma.kinks
        ]
        if self.sigma.degree != 1:
            scales = starts.scales[0] if self.sigma.degree else self._finite(starts.scales[0])
            xi, scales, _ = newton.ascend_past_kinks(
                self._landscape, duals, theta / parameters.extent, scales,
                steps=12, accuracy=accuracy, clock=self.clock,
            )  # fmt: skip
            found.append(Neurons.shallow(parameters.project(xi * parameters.extent), scales))
        return union(*found)

    def _climb_kinked(self, slopes: Slopes, duals: Array, theta: Array, accuracy: float) -> Array:
        problem = self.problem
        if self._vertices is None or slopes[0] == slopes[1]:
            return kinked.ascend(
                slopes, problem.parameters, problem.design, duals, theta,
                accuracy, self._floor, self.clock,
            )  # fmt: skip
        if (np.abs(duals) == np.abs(duals[0])).all():
            heights = np.abs(duals[0] @ self._vertex_values[slopes])
            return self._vertices[np.argsort(-heights)[: 2 * len(theta)]]
        return self._vertices[np.abs(duals @ self._vertex_values[slopes]).argmax(axis=1)]
