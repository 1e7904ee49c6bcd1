"""Sets W×B of every kind, and vectors to try them on."""

import numpy as np
import pytest

from varspace.model.weights import SETS as FAMILIES

SETS = [
    *(
        FAMILIES[kind](radius, low, high, d)
        for kind in ("l2", "l1", "linf")
        for radius, low, high, d in [(1, -1, 1, 1), (2.5, -0.5, 3, 3), (0.4, 0, 2, 2), (1, 0, 0, 2)]
    ),
    FAMILIES["joint"](1, -1, 1, 1),
    FAMILIES["joint"](2.5, -2.5, 2.5, 3),
]
every = pytest.mark.parametrize("box", SETS, ids=lambda s: f"{s.kind}-{s.d}-[{s.low},{s.high}]")


def vectors(box, count=24, seed=0):
    """Random vectors of several sizes, with zeros and ties among them."""
    rng = np.random.default_rng(seed)
    drawn = rng.normal(size=(count, box.d + 1)) * rng.choice([0.1, 1, 5], (count, 1))
    return np.vstack([drawn, np.round(drawn[:8]), np.zeros(box.d + 1), np.eye(box.d + 1)])
