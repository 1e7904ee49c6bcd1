"""Kinked σ at any depth, by the multipliers of the semidefinite bound.

docs/proofs.md derives the six facts, and docs/witnesses.md the form that they add up to. A neuron
has the input u = r − s and the output z. Each row of a matrix is a linear form in v = (1, ξ, r) for
the first layer, and in v = (1, s, r) for the others.
"""

from dataclasses import replace

import numpy as np

from varspace.check.arithmetic import Array, Interval, joined
from varspace.check.problem import Problem, WeightSet
from varspace.check.witness import Witness, require

_MOST_ROWS = 1000


def height(problem: Problem, rows: Array, dual: Array, witness: Witness) -> float:
    sigma, weights, n, last = problem.sigma, problem.weights, len(rows), problem.depth - 2
    require(sigma.is_kinked and n <= _MOST_ROWS, "the semidefinite bound does not apply")
    lengths, unit = witness.floats("lengths", n), witness.floats("unit")
    require((lengths > 0).all() and unit > 0, "its divisors are not positive")
    # Dividing the rows by their lengths, and σ by its steepest slope, only rescales the atoms.
    design = problem.design[rows] / lengths[:, None]
    left, right = (Interval(slope) / sigma.lipschitz for slope in (sigma.left, 1))
    objective = Interval(dual) * lengths * Interval(sigma.lipschitz) ** (last + 1) / unit
    growth, totals = (abs(right - left) + abs(left) + right) / 2, []
    for name, linear in (("plus", objective), ("minus", -objective)):
        # What is left to bound is ±linear·z + ‖aboveᵀz‖² + carried·(the majorant of z).
        total, above, carried = Interval(0), np.zeros((n, 0)), Interval(np.zeros(n))
        for k in range(last, -1, -1):
            layer = _Layer(weights, design, lengths, is_first=not k)
            own, r, s = replace(witness, prefix=f"{witness.prefix}{name}_{k + 1}_"), *layer.parts
            u, size, z = r - s, r + s, r * right - s * left
            mean, jensen = own.floats("mean", n) * (k > 0), own.floats("jensen", n, None) * (k > 0)
            require(jensen.shape[1] <= 2 * n, "its factor is too wide")
            convex = own.floats("convex", 3, n, n)
            convex = np.where(np.eye(n), convex, np.maximum(convex, 0))
            sums, kept, passed = Interval(convex).T.sum(), jensen.T @ u, above.T @ z
            majorant = (size * abs(right - left) + u * (abs(left) - right)) / 2
            handed = mean @ u - carried @ majorant - sums[0] @ size - (sums[1] - sums[2]) @ u
            squares = kept.T @ kept - passed.T @ passed
            signs = [1] if k == last else [1, -1]
            forms = [squares + layer.one.T * (handed - linear @ z * sign) for sign in signs]
            total += max(layer.share(form, own, i, len(signs)) for i, form in enumerate(forms))
            total += Interval(weights.reach(convex @ design).ravel()).sum() * growth**k
            linear, above, carried = Interval(mean), jensen, carried * growth + sums.T.sum()
        totals.append((total * unit).high)
    return float(max(totals))


class _Layer:
    """What is known of one neuron by itself."""

    def __init__(
        self, weights: WeightSet, design: Interval, lengths: Array, is_first: bool
    ) -> None:
        self.weights, self.is_first, n, d = weights, is_first, len(lengths), weights.d
        eye, kind, (low, high) = np.eye(d + 1), weights.kind, np.array(weights.corners)[..., None]
        balls = np.array({"joint": [eye.sum(0)], "linf": eye}.get(kind, [1 - eye[d], eye[d]]))
        rows = joined([design, eye[: d * (kind == "l1")]])  # for the further rows, r + s is |ξ_k|
        # ‖r‖² + ‖s‖² ≤ energy in every layer, since no slope is above 1. So Σ trace_k·v_k² ≤ 1.
        energy = Interval((balls * (rows.T @ rows).norm(1)).max(axis=1)).sum().high
        reach = weights.reach(rows)
        if is_first:
            one, xi, r = np.split(np.eye(d + 2 + len(reach)), [1, d + 2])
            s, flat = r - rows @ xi, slice({"linf": 0, "joint": d + 1}.get(kind, d), None)
            sides = [(high * one - xi)[flat], (xi - low * one)[flat]]
            sides += [one - (r + s)[n:].T.sum()] if kind == "l1" else []
            self.trace = (Interval(xi.sum(0)) / len(balls) + Interval(r.sum(0)) / energy) / 2
            self.balls, self.ranges = balls @ xi, np.append(np.ones(d + 2), reach)
        else:
            one, minus, r = np.split(np.eye(1 + 2 * n), [1, 1 + n])
            s, sides, self.trace = Interval(minus), [], Interval(1 - one[0]) / energy
            self.balls, self.ranges = r[:0], np.concatenate([[1], reach[:n], reach[:n]])
            longer = np.maximum.outer(lengths, lengths)
            own, other = lengths[:, None] / longer, lengths * (1 - np.eye(n)) / longer
            limits = weights.reach(design[:, None] * own[..., None] - design * other[..., None])
            self.steps = own, other, limits  # |own·u_i − other·u_j| ≤ limit
        self.one, self.signed, self.kinks = one, joined([r, s, one, *sides]), len(r)
        self.parts = Interval(r[:n]), s[:n]

    def share(self, form: Interval, witness: Witness, i: int, count: int) -> float:
        """A bound on −vᵀ·form·v, from the i-th of `count` sets of multipliers."""
        witness.tick()
        m, size = self.signed.middle.shape
        n, pairs = len(self.parts[0].middle), np.arange(self.kinks)
        given = witness.floats("products", count, m, m)[i]
        products, xi = np.maximum(given, 0), slice(1, self.weights.d + 2)
        products[pairs, pairs + self.kinks] = given[pairs, pairs + self.kinks]  # r_i·s_i = 0
        given, tilts = witness.floats("tilts", count, m, size)[i], np.zeros((m, size))
        tilts[:, xi] = given[:, xi] * self.is_first
        tilts[:, 0] = np.maximum(given[:, 0], self.weights.support(Interval(-tilts[:, xi])))
        form -= self.signed.T @ (products @ self.signed + tilts)
        if not self.is_first:
            steepness = np.maximum(witness.floats("steepness", count, 2 * n, n)[i], 0)
            u = self.parts[0] - self.parts[1]
            for sign, part, half in zip((1, -1), self.parts, np.split(steepness, 2), strict=True):
                own, other, limits = (Interval(half) * factor for factor in self.steps)
                change = own.sum()[:, None] * u - other @ u
                form -= part.T @ (limits.sum()[:, None] * self.one - change * sign)
        balls = Interval(np.maximum(witness.floats("balls", count, len(self.balls))[i], 0))
        shift, level = max(witness.floats("shift", count)[i], 0), witness.floats("level", count)[i]
        form += (balls @ self.balls + self.trace * shift + self.one[0] * level) * np.eye(size)
        form = (form + form.T) / 2
        # Any factor's square is semidefinite, so only what it misses of the form is charged.
        values, vectors = np.linalg.eigh(np.where(np.isfinite(form.middle), form.middle, 0))
        factor = Interval(vectors * np.sqrt(np.maximum(values, 0)))
        missed = self.ranges @ abs(form - factor @ factor.T) @ self.ranges
        return float((balls.sum() + shift + level + missed).high)
