"""Ascent of first-layer neurons whose activation is piecewise linear."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.concave import over_weights as concave
from varspace.kernels.slices import plain, steps_per_call
from varspace.model.activations.formulas import Slopes
from varspace.model.network.neurons import distinct_rows
from varspace.model.weights import ParameterSet
from varspace.model.weights.base import TOUCHING

# Gradient steps, in unit coordinates: from across many cells of the arrangement to within one.
_LONGEST_STEP = 0.1
_SHORTEST_STEP = 0.002
# More inputs make longer zigzags, up to where further steps cost more than the concave step saves.
_STEPS_BESIDES = 4
_STEPS_PER_INPUT = 2
_MOST_STEPS = 20
_TANGENT_STEPS = 4  # on the sphere's rim; each squares the distance to a vertex
_STARTS_AT_ONCE = 64  # there, since each adds two points that all must carry


class _Concave(NamedTuple):
    """For each row, the function gains·θ − Σ_j penalties_j·ReLU(x_j·θ)."""

    gains: Array
    penalties: Array

    def take(self, rows: Indices) -> "_Concave":
        return _Concave(self.gains[rows], self.penalties[rows])

    def values(self, design: Array, theta: Array) -> Array:
        penalty = (self.penalties * (theta @ design.T).clip(0)).sum(axis=1)
        return (self.gains * theta).sum(axis=1) - penalty


@dataclass(frozen=True)
class Ascent:
    """Climbs p·σ(Xθ) = linear·θ + Σ_j bends_j·ReLU(x_j·θ) over θ in W×B."""

    parameters: ParameterSet
    design: Array
    accuracy: float
    clock: Clock

    def run(
        self, slopes: Slopes, duals: Array, theta: Array, floor: float, are_close: bool = False
    ) -> Array:
        """Gradient steps, which are cheap but stall on kinks, unless the starts `are_close` to
        their maxima; then the exact concave step, given up where it cannot rise above `floor`."""
        left, right = slopes
        linear = left * duals @ self.design
        bends = (right - left) * duals
        if left == right:
            return self.parameters.maximiser(linear)
        if not are_close:
            theta = self._gradient_steps(linear, bends, theta)
        # Each convex term gives way to its tangent at θ, which leaves a concave function below.
        gains = linear + (np.maximum(bends, 0.0) * (theta @ self.design.T > 0)) @ self.design
        distinct = distinct_rows(gains)[0]
        below = _Concave(gains[distinct], np.maximum(-bends[distinct], 0.0))
        return self.parameters.to_boundary(self._concave_step(below, theta[distinct], floor))[0]

    def _gradient_steps(self, linear: Array, bends: Array, theta: Array) -> Array:
        """For each row, the best point on a short path of projected gradient steps."""
        from varspace.pricing.kinked.kernels import on_boundary

        extent = self.parameters.extent
        geometry = self.parameters.geometry
        count = min(_STEPS_BESIDES + _STEPS_PER_INPUT * self.parameters.d, _MOST_STEPS)
        lengths = np.geomspace(_LONGEST_STEP, _SHORTEST_STEP, count)
        columns = plain((self.design * extent).T)
        linear = plain(linear * extent)
        bends = plain(bends)
        xi = plain(theta / extent)
        size = steps_per_call(count * columns.size)
        for start in range(0, len(xi), size):
            self.clock.check()
            batch = slice(start, start + size)
            on_boundary(columns, geometry, linear[batch], bends[batch], lengths, xi[batch])
        return xi * extent

    def _concave_step(self, below: _Concave, starts: Array, floor: float) -> Array:
        """The maximum over the hull of W×B, or a point of W×B where the hull's is not in it."""
        theta, bounds = concave.maximise(
            self.parameters.hull,
            self.design,
            below.gains,
            below.penalties,
            accuracy=self.accuracy,
            ignore_below=floor,
            starts=starts,
            clock=self.clock,
        )
        if self.parameters.is_hollow:
            is_short = self.parameters.gauges(theta)[0] < 1 - TOUCHING
            short = np.flatnonzero(is_short & (bounds > floor))
            for rows in np.split(short, range(_STARTS_AT_ONCE, len(short), _STARTS_AT_ONCE)):
                theta[rows] = self._on_sphere(below.take(rows), starts[rows])
        return theta

    def _on_sphere(self, below: _Concave, theta: Array) -> Array:
        """Concave steps near θ, for programmes whose best w in the ball is short.

        The cone low·‖w‖ ≤ b ≤ high·‖w‖ gives way to its tangent planes at θ. Each is one more
        concave kink, with a penalty steeper than the programme's slope in b.
        """
        sphere = self.parameters
        wide = replace(sphere.hull, low=min(sphere.low, 0.0), high=max(sphere.high, 0.0))
        walls = np.diag(2 * (np.abs(below.gains[:, -1]) + below.penalties.sum(axis=1)))
        upwards = np.eye(sphere.d + 1)[-1]
        best = theta.copy()
        highest = np.full(len(theta), -np.inf)
        for step in range(_TANGENT_STEPS + 1):
            if step:
                length = sphere.normals(theta)[0]
                planes = [sphere.low * length - upwards, upwards - sphere.high * length]
                theta, _ = concave.maximise(
                    wide,
                    np.vstack([self.design, *planes]),
                    below.gains,
                    np.hstack([below.penalties, walls, walls]),
                    accuracy=self.accuracy,
                    starts=theta,
                    clock=self.clock,
                )
            theta = sphere.project(theta)
            values = below.values(self.design, theta)
            best[values > highest] = theta[values > highest]
            highest = np.maximum(values, highest)
        return best
