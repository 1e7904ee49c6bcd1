"""Kinked σ at any depth, by the multipliers of the semidefinite bound.

docs/proofs.md derives the six facts, and docs/witnesses.md the form that they add up to. A neuron's
input is u = r − s, and matrices have in each row a linear form in v = (1, ξ, r) for the first
layer, and in v = (1, s, r) for the others.
"""

import math
from dataclasses import replace

import numpy as np

from varspace.check.arithmetic import Array, Interval, joined
from varspace.check.problem import Problem, WeightSet
from varspace.check.witness import Witness, require

_MOST_ROWS = 1000


def height(problem: Problem, rows: Array, dual: Array, witness: Witness) -> float:
    sigma, weights, n = problem.sigma, problem.weights, len(rows)
    require(sigma.is_kinked and n <= _MOST_ROWS, "the semidefinite bound does not apply")
    lengths, unit = witness.floats("lengths", n), witness.floats("unit")
    require((lengths > 0).all() and unit > 0, "its divisors are not positive")
    # Dividing the rows by their lengths, and σ by its steepest slope, only rescales the atoms.
    design, slopes = (
        problem.design[rows] / lengths[:, None],
        Interval([sigma.left, 1]) / sigma.lipschitz,
    )
    objective = Interval(dual) * lengths * Interval(sigma.lipschitz) ** (problem.depth - 1) / unit
    layers = [_Layer(weights, design, lengths, slopes, not k) for k in range(problem.depth - 1)]
    growth, totals = (abs(slopes[1] - slopes[0]) + abs(slopes).sum()) / 2, []
    for name, linear in (("plus", objective), ("minus", -objective)):
        # What is left to bound is ±linear·z + ‖aboveᵀz‖² + carried·(the majorant of z).
        total, above, carried = Interval(0), np.zeros((n, 0)), Interval(np.zeros(n))
        for k, layer in reversed(list(enumerate(layers))):
            own = replace(witness, prefix=f"{witness.prefix}{name}_{k + 1}_")
            mean, jensen = own.floats("mean", n) * (k > 0), own.floats("jensen", n, None) * (k > 0)
            require(jensen.shape[1] <= 2 * n, "its factor is too wide")
            convex = own.floats("convex", 3, n, n)
            convex = Interval(np.where(np.eye(n), convex, np.maximum(convex, 0)))
            sums, kept, passed = convex.T.sum(), jensen.T @ layer.u, above.T @ layer.z
            handed = mean @ layer.u - carried @ layer.majorant
            handed -= sums[0] @ layer.size + (sums[1] - sums[2]) @ layer.u
            shared, signs = (
                kept.T @ kept - passed.T @ passed,
                (1,) if layer is layers[-1] else (1, -1),
            )
            total += max(
                layer.share(
                    shared + layer.one.T * (handed - linear @ layer.z * sign), own, i, len(signs)
                )
                for i, sign in enumerate(signs)
            )
            total += Interval(weights.reach(convex @ design).ravel()).sum() * growth**k
            linear, above, carried = Interval(mean), jensen, carried * growth + sums.T.sum()
        totals.append((total * unit).high)
    return float(max(totals))


class _Layer:
    """What is known of one neuron by itself."""

    def __init__(
        self, weights: WeightSet, design: Interval, lengths: Array, slopes: Interval, is_first: bool
    ) -> None:
        self.weights, self.is_first, n, d = weights, is_first, len(lengths), weights.d
        eye, (low, high) = np.eye(d + 1), weights.corners
        balls = {"joint": np.ones((1, d + 1)), "linf": eye}.get(
            weights.kind, np.array([1 - eye[d], eye[d]])
        )
        rows = joined([design, eye[: d * (weights.kind == "l1")]])  # r + s is then |ξ_k|
        # ‖r‖² + ‖s‖² ≤ energy in every layer, since no slope is above 1.
        energy = float(Interval((balls * (rows.T @ rows).norm(1)).max(axis=1)).sum().high)
        reach, sides = weights.reach(rows), []
        if is_first:
            one, xi, r = np.split(np.eye(d + 2 + len(reach)), [1, d + 2])
            s, self.balls = Interval(r) - rows @ xi, balls @ xi
            if weights.kind != "joint":
                first = d * (weights.kind != "linf")
                sides = [
                    high[first:, None] * one - xi[first:],
                    xi[first:] - low[first:, None] * one,
                ]
            if weights.kind == "l1":
                sides.append(Interval(one) - (s + r)[n:].T.sum())
            self.trace = (
                Interval(xi.sum(axis=0)) / len(balls) + Interval(r.sum(axis=0)) / energy
            ) / 2
            self.ranges = np.append(np.ones(d + 2), reach)
        else:
            one, minus, r = np.split(np.eye(1 + 2 * n), [1, 1 + n])
            s, self.balls, self.trace = Interval(minus), r[:0], Interval(1 - one[0]) / energy
            self.ranges = np.concatenate([[1.0], reach[:n], reach[:n]])
            longer = np.maximum.outer(lengths, lengths)
            self.own, self.other = lengths[:, None] / longer, lengths * (1 - np.eye(n)) / longer
            differences = design[:, None] * self.own[..., None] - design * self.other[..., None]
            self.limits = weights.reach(differences)
        self.one, self.signed, self.kinks = one, joined([r, s, one, *sides]), len(r)
        self.u, self.size = (r + -s)[:n], (s + r)[:n]
        self.z = (r * slopes[1] - s * slopes[0])[:n]
        turn, lean = abs(slopes[1] - slopes[0]), abs(slopes[0]) - abs(slopes[1])
        self.majorant = (self.size * turn + self.u * lean) / 2

    def share(self, form: Interval, witness: Witness, i: int, count: int) -> float:
        """A bound on −vᵀ·form·v, from the i-th of `count` sets of multipliers."""
        witness.tick()
        (m, size), n, d = self.signed.middle.shape, len(self.u.middle), self.weights.d
        given, pairs = witness.floats("products", count, m, m)[i], np.arange(self.kinks)
        products = np.maximum(given, 0)
        products[pairs, pairs + self.kinks] = given[pairs, pairs + self.kinks]  # r_i·s_i = 0
        given, tilts = witness.floats("tilts", count, m, size)[i], np.zeros((m, size))
        tilts[:, 1 : d + 2] = given[:, 1 : d + 2] if self.is_first else 0
        tilts[:, 0] = np.maximum(given[:, 0], self.weights.support(Interval(-tilts[:, 1 : d + 2])))
        form -= self.signed.T @ (products @ self.signed + tilts)
        if not self.is_first:
            steepness = np.maximum(witness.floats("steepness", count, 2 * n, n)[i], 0)
            for sign, half in ((1, slice(n)), (-1, slice(n, 2 * n))):
                own, other, limits = (
                    Interval(steepness[half]) * v for v in (self.own, self.other, self.limits)
                )
                change = own.sum()[:, None] * self.u - other @ self.u
                form -= self.signed[half].T @ (limits.sum()[:, None] * self.one - change * sign)
        balls = Interval(np.maximum(witness.floats("balls", count, len(self.balls))[i], 0))
        shift, level = max(witness.floats("shift", count)[i], 0), witness.floats("level", count)[i]
        form += (balls @ self.balls + self.trace * shift + self.one[0] * level) * np.eye(size)
        form = (form + form.T) / 2
        if not np.isfinite(form.middle).all():
            return math.inf
        # Any factor's square is semidefinite, so only what it misses of the form is charged.
        values, vectors = np.linalg.eigh(form.middle)
        factor = Interval(vectors * np.sqrt(np.maximum(values, 0)))
        missed = self.ranges @ abs(form - factor @ factor.T) @ self.ranges
        return float((balls.sum() + shift + level + missed).high)
