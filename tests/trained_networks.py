"""Random plain networks, and the classes in which their norms are measured."""

import itertools

from varspace import Ball

CLASSES = [
    {},
    {"weights": "joint"},
    {"weights": Ball("joint", 0.3)},
    {"weights": Ball("l1", 0.5), "bias": (-0.2, 3)},
    {"weights": Ball("linf", 4), "bias": (-2, 5)},
]


def random_network(rng, depth, d=3):
    sizes = [d, *rng.integers(1, 5, depth - 1), 1]
    size = rng.choice([0.2, 1.0])
    matrices = [
        size * rng.normal(size=(rows, columns)) * (rng.random((rows, 1)) < 0.9)
        for columns, rows in itertools.pairwise(sizes)
    ]
    return matrices, [rng.normal(size=len(m)) * (rng.random() < 0.6) for m in matrices]
