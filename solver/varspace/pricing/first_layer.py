"""What atom sets of depth 2 share: (w, b) on the boundary of W×B, bending at the data."""

from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.model import arrangement
from varspace.model.activations.formulas import Slopes, kink
from varspace.model.landscape import Landscape
from varspace.model.network.neurons import Neurons, concatenate, union
from varspace.pricing.base import AtomSet
from varspace.pricing.kinked import ascent as kinked
from varspace.pricing.smooth import ascent as newton

# The counts and spreads were tuned on the benchmark.
_LEAST_SAMPLES = 32
_LISTED_ENTRIES = 3e6  # an exact dictionary of up to this many values beats searching
_MOST_LISTED_INPUTS = 3
_SAMPLE_SPREAD = 0.7  # of a sample's kink about its anchor, in steps to the nearest neighbour
_UNANCHORED = 0.2  # the share of samples that lie anywhere
_PERTURBATIONS = (0.01, 0.5)  # their least and greatest length, in unit coordinates
_MIRRORED = 0.15  # a mirror neuron differs by an affine function, so it is often nearly as good
_NEWTON_STEPS = 12
_DIFFERENCES_PER_SECOND = 1e9
_DIFFERENCES_AT_ONCE = 2**16
_LANDMARKS = 150
_MOST_LISTED_KNOTS = 1000  # with one input, for a narrow network
# The atoms in use reach 1. Only a layer above has a use for those that come close.
_USEFUL_HEIGHT = 0.9999
_USEFUL_INNER_HEIGHT = 0.98


class FirstLayer(AtomSet):
    """Scales are 1 unless a subclass draws them."""

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape.first_layer(self.sigma, self.problem.design, self.problem.parameters)

    def _neighbours(self, rows: Indices) -> Array:
        """The step from each of these points to the nearest other one. A narrow network does not
        tell single rows apart, so then that is the nearest of a few landmarks."""
        inputs = self.problem.inputs
        if not (self.is_narrow and len(inputs) > _LANDMARKS):
            return self._nearest_steps[rows]
        landmarks = inputs[:: len(inputs) // _LANDMARKS] - inputs[0]
        points = inputs[rows] - inputs[0]
        distances = np.square(landmarks).sum(axis=1) - 2 * points @ landmarks.T
        # The very nearest may be the point itself.
        return landmarks[np.argpartition(distances, 1, axis=1)[:, 1]] - points

    @cached_property
    def _nearest_steps(self) -> Array:
        inputs = self.problem.inputs
        steps = np.empty_like(inputs)
        size = max(_DIFFERENCES_AT_ONCE // inputs.size, 1)
        for start in range(0, len(inputs), size):
            self.clock.check_before(inputs.size * (len(inputs) - start) / _DIFFERENCES_PER_SECOND)
            offsets = inputs - inputs[start : start + size, None]
            distances = np.einsum("kij,kij->ki", offsets, offsets)
            nearest = np.where(distances > 0, distances, np.inf).argmin(axis=1)
            steps[start : start + size] = offsets[np.arange(len(offsets)), nearest]
        return steps

    @cached_property
    def _vertices(self) -> Array | None:
        """Rows θ that are an exact dictionary for every kink, where that is small."""
        parameters = self.problem.parameters
        design = self.problem.design
        work = arrangement.vertex_work(parameters, len(design)) * len(design)
        is_small = parameters.d <= _MOST_LISTED_INPUTS and work < _LISTED_ENTRIES
        is_short_line = parameters.d == 1 and not (
            self.is_narrow and len(design) > _MOST_LISTED_KNOTS
        )
        if parameters.is_polytope and (is_short_line or is_small):
            return parameters.to_boundary(arrangement.exact_dictionary(parameters, design))[0]
        return None

    @cached_property
    def _vertex_values(self) -> dict[Slopes, Array]:
        assert self._vertices is not None
        inputs = self.problem.design @ self._vertices.T
        return {slopes: kink(slopes, inputs) for _, slopes in self.sigma.kinks}

    def _through(self, points: Array, directions: Array) -> Array:
        """Rows θ on the boundary with w along each direction, and w·x + b = 0 at each point."""
        theta = np.column_stack([directions, -np.einsum("ki,ki->k", directions, points)])
        return self.problem.parameters.to_boundary(theta)[0]

    def _across_gaps(self, rows: Indices, share: float) -> Array:
        """Two opposite rows θ per point, whose kinks lie this share of the way to its neighbour."""
        steps = self._neighbours(rows)
        apart = np.where(steps.any(axis=1, keepdims=True), steps, 1.0)
        apart = apart / np.abs(apart).max(axis=1, keepdims=True)
        points = self.problem.inputs[rows] + share * steps
        return self._through(np.tile(points, (2, 1)), np.vstack([apart, -apart]))

    @property
    def _axes(self) -> Array:
        identity = np.eye(self.problem.d + 1)
        return self.problem.parameters.to_boundary(np.vstack([identity, -identity]))[0]

    def _start(self) -> Neurons:
        rows = self._first_anchors()
        parts = [self.sample(np.resize(rows, max(len(rows) // 2, _LEAST_SAMPLES)))]
        for scale, (left, right) in self.sigma.kinks:
            parts.append(Neurons.shallow(self._axes, scale))
            if left != right:
                listed = self._vertices if self.problem.d == 1 and not self.is_narrow else None
                theta = self._across_gaps(rows, 0.0) if listed is None else listed
                parts.append(Neurons.shallow(theta, scale))
        return union(*parts)

    def sample(self, anchors: Indices) -> Neurons:
        random = self.random
        parameters = self.problem.parameters
        count = len(anchors)
        offsets = self._neighbours(anchors) * random.normal(0, _SAMPLE_SPREAD, (count, 1))
        directions = random.normal(size=(count, parameters.d))
        theta = self._through(self.problem.inputs[anchors] + offsets, directions)
        anywhere = random.random(count) < _UNANCHORED
        free = random.normal(size=(anywhere.sum(), parameters.d + 1)) * parameters.extent
        theta[anywhere] = parameters.to_boundary(free)[0]
        return Neurons.shallow(theta)

    def perturb(self, atoms: Neurons) -> Neurons:
        random = self.random
        parameters = self.problem.parameters
        theta = atoms.rows[0]
        least, most = np.log(_PERTURBATIONS)
        spread = np.exp(random.uniform(least, most, (len(theta), 1)))
        noise = random.normal(size=theta.shape) * spread * parameters.extent / theta.shape[1] ** 0.5
        if parameters.is_symmetric:
            theta = theta * np.where(random.random((len(theta), 1)) < _MIRRORED, -1.0, 1.0)
        return Neurons.shallow(parameters.to_boundary(theta + noise)[0], atoms.scales[0])

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """Active atoms surround a maximum, so those halfway to it make the mesh finer at once."""
        found = super().price(dual, active, accuracy, effort)
        if not len(active) or not len(found):
            return found
        return concatenate(found, self._halfway(active, found))

    def _halfway(self, atoms: Neurons, maxima: Neurons) -> Neurons:
        """From each atom to the nearest maximum, in unit coordinates and log s."""
        parameters = self.problem.parameters
        own = atoms.scales[0]
        pairs = own[:, None], maxima.scales[0]
        with np.errstate(all="ignore"):
            apart = np.where(np.equal(*pairs), 0.0, np.log(np.divide(*pairs)) ** 2)
        here, there = (each.rows[0] / parameters.extent for each in (atoms, maxima))
        nearest = (apart + np.square(there).sum(axis=1) - 2 * here @ there.T).argmin(axis=1)
        theta = (atoms.rows[0] + maxima.rows[0][nearest]) / 2
        scales = maxima.scales[0][nearest]
        is_finite = self.sigma.can_move(scales) & self.sigma.can_move(own)
        scales[is_finite] = np.sqrt(scales[is_finite] * own[is_finite])
        return Neurons.shallow(parameters.to_boundary(theta)[0], scales)

    def _climb_kinks(self, duals: Array, theta: Array, accuracy: float) -> list[Neurons]:
        """Among the members σ_s that are piecewise linear."""
        return [
            Neurons.shallow(self._climb_kink(slopes, duals, theta, accuracy), scale)
            for scale, slopes in self.sigma.kinks
        ]

    def _climb_kink(self, slopes: Slopes, duals: Array, theta: Array, accuracy: float) -> Array:
        if self._vertices is None or slopes[0] == slopes[1]:
            return self._ascend_kink(slopes, duals, theta, accuracy)
        if (np.abs(duals) == np.abs(duals[0])).all():
            heights = np.abs(duals[0] @ self._vertex_values[slopes])
            return self._vertices[np.argsort(-heights)[: 2 * len(theta)]]
        return self._vertices[np.abs(duals @ self._vertex_values[slopes]).argmax(axis=1)]

    def _ascend_kink(
        self, slopes: Slopes, duals: Array, theta: Array, accuracy: float, are_close: bool = False
    ) -> Array:
        floor = _USEFUL_INNER_HEIGHT if self._is_inner else _USEFUL_HEIGHT
        ascent = kinked.Ascent(self.problem.parameters, self.problem.design, accuracy, self.clock)
        return ascent.run(slopes, duals, theta, floor, are_close)

    def _climb_by_newton(
        self, duals: Array, theta: Array, scales: Array, accuracy: float
    ) -> Neurons:
        parameters = self.problem.parameters
        xi, scales, _ = newton.ascend_past_kinks(
            self._landscape,
            duals,
            theta / parameters.extent,
            scales,
            steps=_NEWTON_STEPS,
            accuracy=accuracy,
            clock=self.clock,
        )
        return Neurons.shallow(parameters.project(xi * parameters.extent), scales)
