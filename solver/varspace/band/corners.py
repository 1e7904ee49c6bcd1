"""The corners of the families of kinked neurons, by a walk along their edges.

A family is a part of a flat face of W×B on which the height is 1. It is bounded by the rim of that
face, and by the planes θ·(x_i, 1) = 0 on which a row lies at the kink. An ascent finds one member,
and from there the edges lead to every corner.
"""

from collections import deque

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, NOISE
from varspace.model import outputs
from varspace.model.activations.formulas import Slopes, kink
from varspace.model.network.neurons import Neurons, concatenate
from varspace.model.problem import Problem

ON_A_KINK = FIT / 10  # of a neuron's largest input on the data

# Lengths in unit coordinates.
_SAME = FIT
_SHORTEST_EDGE = 100 * FIT
_HALVINGS = 50
_MOST_BASES = 24
# Many inputs can give a family countless corners, so the walk has a budget.
_LEAST_VISITS = 200
_VISITS_PER_ROW = 10


def with_corners(
    problem: Problem, neurons: Neurons, own: int, dual: Array, tolerance: float, clock: Clock
) -> Neurons:
    """The first `own` neurons, the corners of all families, and whatever is not kinked.

    Other members are mixes of corners on the data, and are left out.
    """
    scales = neurons.scales[0]
    is_own = np.arange(len(neurons)) < own
    parts = [neurons.take(is_own | ~problem.sigma.shapes(scales)[0])]
    for scale, slopes in problem.sigma.kinks:
        walk = _Walk(problem, slopes, dual, 1 - tolerance, clock)
        starts = neurons.rows[0][scales == scale]
        parts.append(Neurons.shallow(walk.corners_from(starts), scale))
    return concatenate(*parts)


def _key(xi: Array) -> bytes:
    return (np.round(xi / _SAME) + 0.0).tobytes()


class _Walk:
    """It works in unit coordinates. An atom is tight if its height is at least `level`."""

    def __init__(
        self, problem: Problem, slopes: Slopes, dual: Array, level: float, clock: Clock
    ) -> None:
        self._extent = problem.parameters.extent
        self._set = problem.parameters.in_unit_coordinates()
        self._design = problem.design * self._extent
        self._slopes = slopes
        self._dual = dual
        self._level = level
        self._clock = clock
        self._random = np.random.default_rng(0)

    def corners_from(self, theta: Array) -> Array:
        known = {_key(xi): xi for xi in theta / self._extent}
        waiting = deque(known.values())
        most = _LEAST_VISITS + _VISITS_PER_ROW * len(self._design)
        corners = []
        for _ in range(most):
            if not waiting:
                break
            self._clock.check()
            xi = waiting.popleft()
            ends, is_inside = self._edges_from(xi)
            new = {key: end for end in ends if (key := _key(end)) not in known}
            has_room = len(known) + len(new) <= 2 * most or not new
            if has_room:
                known |= new
                waiting.extend(new.values())
            if not (is_inside and has_room):
                corners.append(xi)
        corners.extend(waiting)
        return np.reshape(corners, (-1, len(self._extent))) * self._extent

    def _edges_from(self, xi: Array) -> tuple[Array, bool]:
        """The far ends of the tight edges, and whether ξ is a mix of two of them on the data."""
        inputs = self._design @ xi
        is_on = np.abs(inputs) <= ON_A_KINK * np.abs(inputs).max()
        directions = self._directions(np.vstack([self._facets(xi), self._design[is_on]]))
        directions = np.vstack([directions, -directions])
        speeds = self._design @ directions.T
        approaches = (inputs[:, None] * speeds < 0) & ~is_on[:, None]
        to_a_kink = np.where(
            approaches, -inputs[:, None] / np.where(approaches, speeds, 1.0), np.inf
        )
        steps = to_a_kink.min(axis=0).clip(max=2 * len(xi))  # no chord of the cube is longer

        is_edge = self._holds(xi + _SHORTEST_EDGE * directions)
        is_edge &= self._is_tight(inputs[:, None] + np.minimum(steps, _SHORTEST_EDGE) * speeds)
        steps[is_edge] = self._within_the_set(xi, directions[is_edge], steps[is_edge])
        is_edge &= self._is_tight(inputs[:, None] + steps * speeds) & (steps >= _SHORTEST_EDGE)
        ends = self._set.project(xi + steps[is_edge, None] * directions[is_edge])
        # A row where p is 0 can cross the kink at no cost, but its value then bends at ξ.
        is_straight = (np.abs(speeds[is_on]) <= NOISE * np.abs(speeds).max(axis=0)).all(axis=0)
        return ends, bool((is_edge & is_straight).reshape(2, -1).all(axis=0).any())

    def _facets(self, xi: Array) -> Array:
        """The normals of the flat sides of W×B that pass through ξ, and of an ℓ¹ ball's creases."""
        axes = np.eye(len(xi))
        w = xi[:-1]
        normals = [axes[:0]]
        if self._set.takes_bias and min(xi[-1] - self._set.low, self._set.high - xi[-1]) <= _SAME:
            normals.append(axes[-1:])
        if self._set.is_box:
            normals.append(axes[:-1][np.abs(w) >= 1 - _SAME])
        elif self._set.order == 1 and np.abs(w).sum() >= 1 - _SAME:
            is_zero = np.abs(w) <= _SAME
            normals += [axes[:-1][is_zero], np.append(np.sign(w) * ~is_zero, 0.0)[None]]
        return np.vstack(normals)

    def _directions(self, planes: Array) -> Array:
        """Unit vectors along all these planes; or at a vertex, along all but one of a basis of
        them. A kink may also slide while w stays on a round surface."""
        size = planes.shape[1]
        planes = planes / np.linalg.norm(planes, axis=1, keepdims=True)
        singular, right = np.linalg.svd(np.vstack([planes, np.zeros(size)]))[1:]
        rank = int((singular > _SAME).sum())
        directions = right[rank:]
        if rank == size:
            # Where more planes meet than a vertex needs, each basis has edges of its own.
            tries = 1 if len(planes) == size else min(len(planes) * size, _MOST_BASES)
            bases = [self._random.permutation(planes)[:size] for _ in range(tries)]
            directions = np.vstack([np.linalg.pinv(basis).T for basis in bases])
        directions = np.vstack([directions, np.eye(size)[-1]])
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def _holds(self, xi: Array) -> Mask:
        return np.abs(self._set.project(xi) - xi).max(axis=1) <= NOISE

    def _is_tight(self, inputs: Array) -> Mask:
        return outputs.heights(kink(self._slopes, inputs), self._dual) >= self._level

    def _within_the_set(self, xi: Array, directions: Array, steps: Array) -> Array:
        """Each step, or by halving the longest part of it that stays in W×B."""
        is_whole = self._holds(xi + steps[:, None] * directions)
        inside = np.where(is_whole, steps, 0.0)
        outside = steps
        for _ in range(0 if is_whole.all() else _HALVINGS):
            middle = (inside + outside) / 2
            holds = self._holds(xi + middle[:, None] * directions)
            inside = np.where(holds, middle, inside)
            outside = np.where(holds, outside, middle)
        return inside
