"""Seeded concave programmes over W×B, most of them degenerate."""

from typing import NamedTuple

import numpy as np

from varspace.model.weights import SETS, ParameterSet

BIASES = [(-1, 1), (-1, 1), (0, 0), (0, 1), (-2, 0), (-0.5, 2), (-1e-7, 1e-7), (-1e5, 1e5)]
CONVEX = [family for family in SETS.values() if not family.is_hollow]


class Programmes(NamedTuple):
    parameters: ParameterSet
    points: np.ndarray
    gains: np.ndarray
    penalties: np.ndarray

    def values(self, theta):
        bends = self.penalties * np.maximum(theta @ self.points.T, 0)
        return (self.gains * theta).sum(axis=1) - bends.sum(axis=1)

    def sizes(self):
        """Of the terms that are summed, to which rounding is proportional."""
        reach = self.parameters.reach
        return reach(self.gains) + self.penalties @ reach(self.points)


def inputs(random, n, d):
    lattice = random.integers(-2, 3, (n, d)) / 2
    return [
        random.uniform(-1, 1, (n, d)),
        lattice,
        random.integers(-1, 2, (n, d)).astype(float),
        np.outer(random.integers(-4, 5, n) / 4, random.normal(size=d)) + lattice[:1],  # collinear
        lattice * (random.random((n, 1)) < 0.5),  # many at the origin
        np.eye(d)[random.integers(d, size=n)] * random.choice([-1, 1], (n, 1)),  # tangent kinks
        lattice + 10.0 ** random.integers(-15, -4) * random.normal(size=(n, d)),
        lattice * 10.0 ** random.integers(-6, 3, d),
    ][random.integers(8)]


def draw(seed, count=8, dimensions=(1, 2, 2, 3, 3, 5, 10, 50), is_scaled=True):
    random = np.random.default_rng(seed)
    family = CONVEX[seed % len(CONVEX)]
    d, n = int(random.choice(dimensions)), int(random.choice([1, 3, 8, 20, 60, 150]))
    radius, spread, weight = (
        10.0 ** random.choice([0, 0, 0, 0, 0, -6, 6, -60, 60], 3) if is_scaled else np.ones(3)
    )
    low, high = BIASES[random.integers(len(BIASES) - (0 if is_scaled else 2))]
    unit = radius * spread if random.random() < 0.7 else 1.0
    ends = (low * unit, high * unit) if family.takes_bias else (-radius, radius)
    points = np.column_stack([inputs(random, n, d) * spread, np.ones(n)])
    whole = random.integers(0, 3, n).astype(float)
    penalties = [whole, random.exponential(size=n), 10 ** random.uniform(-9, 0, n)][seed // 4 % 3]
    # Gains at or near Σ α·x leave the optimum on many kinks at once, or make it 0.
    shares = random.integers(0, 3, (count, n)) / 2 if seed % 5 < 3 else random.random((count, n))
    offsets = np.column_stack([inputs(random, count, d) * spread, random.integers(-1, 2, count)])
    offsets *= random.choice([0, 1e-9, 1e-3, 1, 1, 1, 5], (count, 1))
    gains = (shares * penalties) @ points + offsets
    return Programmes(family(radius, *ends, d), points, gains * weight, penalties * weight)
