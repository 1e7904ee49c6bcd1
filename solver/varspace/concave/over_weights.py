"""The concave step over W×B: many small programmes at once, by an interior-point method.

    maximise  c·θ − Σ_j a_j·ReLU(x_j·θ)   over θ in W×B,   a_j ≥ 0

For any 0 ≤ α ≤ a the maximum is at most support(c − Σ α_j·x_j). That bound is recomputed from α,
so it holds however the iteration fares.
"""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.weights import ParameterSet

_SIDES = np.array([1.0, -1.0])[:, None, None]


@dataclass(frozen=True)
class _Constraints:
    """W×B as θ = lift·ξ with matrix·ξ ≤ 1 and, if `curved` is not zero, Σ curved·ξ² ≤ 1."""

    lift: Array
    matrix: Array
    limit: Array
    curved: Array
    centre: Array

    def near(self, theta: Array) -> Array:
        """For each row θ of W×B, a column ξ close to it and strictly inside."""
        xi = np.sign(self.lift).T @ (theta / (np.abs(self.lift).max(axis=1) + 1e-300)).T
        is_part = (self.matrix[self.limit == 0] < 0).any(axis=0)  # such as w⁺ and w⁻
        xi[is_part] = np.maximum(xi[is_part], 0.0)
        return 0.95 * xi + 0.05 * self.centre[:, None]


def _constraints(parameters: ParameterSet) -> _Constraints:
    d, kind = parameters.d, parameters.kind
    lift = np.diag(parameters.extent)
    if kind == "joint":
        return _Constraints(
            lift, np.zeros((0, d + 1)), np.zeros(0), np.ones(d + 1), np.zeros(d + 1)
        )
    weights, bias, identity = lift[:, :d], lift[:, d:], np.eye(d)
    curved, centre = np.zeros(d), np.zeros(d)
    if parameters.is_box:
        matrix, limit = np.vstack([identity, -identity]), np.ones(2 * d)
    elif kind == "l2":
        matrix, limit, curved = np.zeros((0, d)), np.zeros(0), np.ones(d)
    else:  # w = w⁺ − w⁻ needs 2d + 1 constraints, not 2^d
        weights, curved = np.hstack([weights, -weights]), np.zeros(2 * d)
        matrix, limit = np.vstack([-np.eye(2 * d), np.ones(2 * d)]), np.eye(2 * d + 1)[-1]
        centre = np.full(2 * d, 1 / (2 * d + 1))
    if parameters.low == parameters.high:
        return _Constraints(weights, matrix, limit, curved, centre)
    low, high = np.array([parameters.low, parameters.high]) / parameters.extent[-1]
    ends = np.outer([1.0, -1.0], np.eye(len(centre) + 1)[-1])
    return _Constraints(
        np.hstack([weights, bias]),
        np.vstack([np.pad(matrix, ((0, 0), (0, 1))), ends]),
        np.append(limit, [high, -low]),
        np.append(curved, 0.0),
        np.append(centre, (low + high) / 2),
    )


class _Batch:
    """The programmes still running, one per column, as complementary pairs `primal` and `dual`.

    Their rows: t⁺ against a − α and t⁻ against α, for t = x_j·θ; then slacks against multipliers.
    """

    def __init__(self, rules: _Constraints, points: Array, linear: Array, penalties: Array) -> None:
        self.rules, self.points = rules, points @ rules.lift
        self.is_curved = bool(rules.curved.any())
        normals = np.vstack([self.points, rules.matrix])
        self.squares = (normals[:, :, None] * normals[:, None, :]).reshape(len(normals), -1)
        self.linear = rules.lift.T @ linear.T
        self.xi = np.repeat(rules.centre[:, None], len(linear), axis=1)
        size = np.abs(self.points).sum(axis=1, keepdims=True) + 1e-300
        push = np.abs(self.linear - self.points.T @ penalties.T / 2).max(axis=0)
        level = np.maximum(push, (size * penalties.T).mean(axis=0) if len(size) else 0.0) + 1e-300
        # Penalties of 0 would leave no interior; the bound uses the true ones.
        half = np.maximum(penalties.T, 1e-14 * level / size) / 2
        kinks = np.maximum(_SIDES * (self.points @ self.xi), 0.0) + level / half / 4
        slacks = self._slacks()
        self.primal = np.vstack([*kinks, slacks])
        self.dual = np.vstack([half, half, level / slacks])

    def restart(self, theta: Array) -> None:
        """Begin near these rows instead, with all complementary products equal and small."""
        n = len(self.points)
        level, costs = 1e-3 * self.primal[-1] * self.dual[-1], self.dual[:n] + self.dual[n : 2 * n]
        self.xi = self.rules.near(theta)
        inputs = self.points @ self.xi
        lean = np.abs(costs * inputs)
        far = (2 * level + lean + np.hypot(lean, 2 * level)) / (2 * costs)
        kinks = np.where(_SIDES * inputs > 0, far, level / (costs - level / far))
        self.primal = np.vstack([*kinks, self._slacks()])
        self.dual = level / self.primal

    @property
    def multipliers(self) -> Array:
        n = len(self.points)
        return self.dual[n : 2 * n].T

    @property
    def theta(self) -> Array:
        return (self.rules.lift @ self.xi).T

    def keep(self, running: np.ndarray) -> None:
        self.xi, self.linear = self.xi[:, running], self.linear[:, running]
        self.primal, self.dual = self.primal[:, running], self.dual[:, running]

    def _slacks(self) -> Array:
        flat = self.rules.limit[:, None] - self.rules.matrix @ self.xi
        return np.vstack([flat, 1 - self.rules.curved @ self.xi**2]) if self.is_curved else flat

    def advance(self) -> None:
        rules, points, primal, dual = self.rules, self.points, self.primal, self.dual
        n, k, flat = len(points), len(self.xi), len(rules.matrix)
        up, down, walls = slice(0, n), slice(n, 2 * n), slice(2 * n, None)
        ratio = primal / dual
        stiffness, wall_stiffness = 1 / (ratio[up] + ratio[down]), 1 / ratio[walls]
        normal = (np.vstack([stiffness, wall_stiffness[:flat]]).T @ self.squares).reshape(-1, k, k)
        tangent = 2 * rules.curved[:, None] * self.xi
        diagonal = np.einsum("kii->ki", normal)
        if self.is_curved:
            normal += (wall_stiffness[-1] * tangent).T[:, :, None] * tangent.T[:, None, :]
            diagonal += 2 * dual[-1][:, None] * rules.curved
        diagonal += 1e-15 * diagonal.max(axis=1, keepdims=True)
        factor = _cholesky(np.ascontiguousarray(normal.transpose(1, 2, 0)))

        def gather(forces: Array) -> Array:
            total = rules.matrix.T @ forces[:flat]
            return total + forces[-1] * tangent if self.is_curved else total

        pull = self.linear - points.T @ dual[down] - gather(dual[walls])
        overshoot = primal[walls] - self._slacks()

        def direction(change: Array) -> tuple[Array, Array, Array]:
            """The Newton step with primal_step = change − ratio·dual_step."""
            offset = change[up] - change[down]
            pressure = wall_stiffness * (change[walls] + overshoot)
            step = _back_substitute(
                factor, pull + points.T @ (stiffness * offset) - gather(pressure)
            )
            alpha = stiffness * (points @ step - offset)
            motion = rules.matrix @ step
            if self.is_curved:
                motion = np.vstack([motion, (tangent * step).sum(axis=0)])
            dual_step = np.vstack([-alpha, alpha, pressure + wall_stiffness * motion])
            return step, change - ratio * dual_step, dual_step

        step, primal_step, dual_step = direction(-primal)
        length = self._length(primal_step, dual_step)
        centre = np.maximum((1 - length) ** 2, 1e-3) * np.einsum("ik,ik->k", primal, dual)
        if self.is_curved:
            overshoot[-1] += length**2 * (rules.curved @ step**2)
        crossed = length * primal_step * dual_step
        step, primal_step, dual_step = direction((centre / len(primal) - crossed) / dual - primal)
        length = self._length(primal_step, dual_step)
        self.xi = self.xi + length * step
        self.primal, self.dual = primal + length * primal_step, dual + length * dual_step

    def _length(self, primal_step: Array, dual_step: Array) -> Array:
        steepest = np.minimum((primal_step / self.primal).min(0), (dual_step / self.dual).min(0))
        return 0.99 / np.maximum(0.99, -steepest)


def _cholesky(matrices: Array) -> Array:
    """Lower factors of matrices stacked along the last axis; LAPACK is slow on many tiny ones."""
    for j in range(len(matrices)):
        floor = 1e-16 * matrices[j, j]
        matrices[j:, j] -= np.einsum("ijk,jk->ik", matrices[j:, :j], matrices[j, :j])
        matrices[j, j] = np.maximum(matrices[j, j], floor)
        matrices[j:, j] /= np.sqrt(matrices[j, j])
    return matrices


def _back_substitute(factor: Array, vectors: Array) -> Array:
    for j in range(len(factor)):
        vectors[j] /= factor[j, j]
        vectors[j + 1 :] -= factor[j + 1 :, j] * vectors[j]
    for j in reversed(range(len(factor))):
        vectors[j] /= factor[j, j]
        vectors[:j] -= factor[j, :j] * vectors[j]
    return vectors


def maximise(
    parameters: ParameterSet,
    points: Array,
    linear: Array,
    penalties: Array,
    *,
    accuracy: float,
    ignore_below: float = -np.inf,
    starts: Array | None = None,
) -> tuple[Array, Array]:
    """For each row c of `linear` and a of `penalties`: the best θ found, and an upper bound.

    A programme ends when the two are within `accuracy`, or its bound is at most `ignore_below`.
    Good `starts` save a third of the iterations.
    """
    best, bounds = parameters.maximiser(linear), parameters.support(linear)
    running = np.flatnonzero(bounds > ignore_below)
    # A term that vanishes on all of W×B would break the iteration; it keeps α = 0.
    reach = parameters.reach(points)
    counted = reach > 1e-100 * reach.max(initial=0.0)
    if not counted.any() or not running.size:
        return best, bounds
    penalties = np.broadcast_to(penalties, (len(linear), len(points)))[:, counted]
    points = points[counted]
    values = np.full(len(linear), -np.inf)
    with np.errstate(all="ignore"):  # a programme that breaks down keeps its last valid bound
        batch = _Batch(_constraints(parameters), points, linear[running], penalties[running])
        if starts is not None:
            batch.restart(starts[running])
        for _ in range(40):
            batch.advance()
            gain, cost = linear[running], penalties[running]
            theta = parameters.project(batch.theta)
            value = np.einsum("ki,ki->k", gain, theta)
            value -= np.einsum("kj,kj->k", cost, np.maximum(theta @ points.T, 0.0))
            better = value > values[running]
            best[running[better]], values[running[better]] = theta[better], value[better]
            bound = parameters.support(gain - np.clip(batch.multipliers, 0.0, cost) @ points)
            bound = bounds[running] = np.fmin(bounds[running], bound)
            unfinished = (bound > ignore_below) & (bound - values[running] > accuracy)
            unfinished &= np.einsum("ik,ik->k", batch.primal, batch.dual) > 1e-3 * accuracy
            if not unfinished.all():
                running = running[unfinished]
                batch.keep(unfinished)
            if not running.size:
                break
    return best, bounds
