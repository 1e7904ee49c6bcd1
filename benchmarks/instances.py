"""The benchmark's problems, what is known of their minima, and the targets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    activation: str
    n: int
    d: int
    depth: int = 2
    penalty: float | None = None  # of the squared loss; None interpolates

    def __str__(self) -> str:
        depth = f" depth {self.depth}" if self.depth > 2 else ""
        loss = "" if self.penalty is None else f" Squared({self.penalty:g})"
        return f"{self.activation} ({self.n}, {self.d}){depth}{loss}"

    @property
    def key(self) -> str:
        """The name by which the command selects it."""
        return f"{self.activation}-{self.n}-{self.d}-L{self.depth}"

    @property
    def weights(self) -> str:
        return "joint" if self.activation == "relu" and self.d > 1 else "l2"

    def data(self) -> tuple[Array, Array]:
        random, n = np.random.default_rng(0), self.n
        if self.d == 1:
            x = (np.linspace(-1, 1, n) + random.uniform(-0.3, 0.3, n) / n).clip(-1, 1)
            return x[:, None], np.sin(3 * x) + 0.1 * random.normal(size=n)
        X = random.uniform(-1, 1, (n, self.d))
        return X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, -1])


@dataclass(frozen=True)
class NormTarget:
    """A norm to reach where no proof is in reach, and the options with which varspace tries."""

    norm: float
    tol: float
    time_limit: float = 60.0


NORM_TARGETS = {
    Case("relu", 100, 5): NormTarget(12.891, tol=1e-4),
    Case("relu", 300, 5): NormTarget(15.990, tol=1e-3),
    Case("relu", 1000, 10): NormTarget(15.89, tol=1e-2, time_limit=600.0),
}

# From slow, separate methods. Errors below KNOWN_TO are the rounding of these figures.
MINIMA = {
    Case("relu", 12, 2): 8.7594756,
    Case("relu", 100, 2): 20.087277,
    Case("gelu", 8, 1): 8.390148,
    Case("gelu", 30, 1): 60.37551,
    Case("gelu", 100, 1): 924.5684,
}
KNOWN_TO = 1e-7
BEST_KNOWN = {
    Case("gelu", 30, 2): 10.7492,
    Case("relu", 100, 5): 12.8902,
    Case("relu", 300, 5): 15.9879,
    Case("relu", 1000, 10): 15.886,
}
