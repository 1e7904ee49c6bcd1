"""The benchmark's problems, what is known of their minima, and the targets."""

from dataclasses import dataclass
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

from varspace import Logistic, Margin, Squared

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    activation: str
    n: int
    d: int
    depth: int = 2
    penalty: float | None = None  # None asks for an exact fit
    has_default_weights: bool = False  # otherwise ReLU has those that the peers can pose
    layout: str = "uniform"  # of several inputs; or "grid", "collinear" or "pyramid"
    seed: int = 0
    outputs: int = 1  # more need several inputs
    noise: float = 0.0  # its deviation, with several inputs
    has_labels: bool = False  # the signs of y, under the logistic loss or else with a margin

    def __str__(self) -> str:
        depth = f" depth {self.depth}" if self.depth > 2 else ""
        loss = " Margin" if self.has_labels else ""
        if self.penalty is not None:
            loss = f" {type(self.loss).__name__}({self.penalty:g})"
        layout = "" if self.layout == "uniform" else f" {self.layout}"
        outputs = f" with {self.outputs} outputs" if self.outputs > 1 else ""
        return f"{self.activation} ({self.n}, {self.d}){outputs}{depth}{loss}{layout}"

    @property
    def key(self) -> str:
        """The name by which the command selects it."""
        return f"{self.activation}-{self.n}-{self.d}-L{self.depth}"

    @property
    def loss(self) -> Logistic | Margin | Squared | None:
        if self.penalty is None:
            return Margin() if self.has_labels else None
        return Logistic(self.penalty) if self.has_labels else Squared(self.penalty)

    @property
    def weights(self) -> str:
        is_joint = self.activation == "relu" and self.d > 1 and not self.has_default_weights
        return "joint" if is_joint else "l2"

    def data(self) -> tuple[Array, Array]:
        random, n = np.random.default_rng(self.seed), self.n
        if self.d == 1:
            x = (np.linspace(-1, 1, n) + random.uniform(-0.3, 0.3, n) / n).clip(-1, 1)
            return x[:, None], np.sin(3 * x) + 0.1 * random.normal(size=n)
        if self.layout == "pyramid":  # a whole grid, with targets of its own
            line = np.linspace(-1, 1, round(n ** (1 / self.d)))
            X = np.array(list(product(line, repeat=self.d)))
            return X, np.maximum(1 - 2 * np.abs(X).sum(axis=1), 0.0)
        X = random.uniform(-1, 1, (n, self.d))
        if self.layout == "grid":  # distinct points of the coarsest grid that has enough
            side = next(side for side in count(3) if side**self.d >= n)
            cells = np.unravel_index(random.choice(side**self.d, n, False), (side,) * self.d)
            X = np.linspace(-1, 1, side)[np.column_stack(cells)]
        if self.layout == "collinear":  # the second input nearly repeats the first
            X[:, 1] = 0.99 * X[:, 0] + 0.01 * X[:, 1]
        t = np.arange(self.outputs)
        Y = np.sin(3 * X[:, :1] + t) * np.cos((2 + t / 4) * X[:, -1:])
        Y += self.noise * random.normal(size=Y.shape)
        Y = np.sign(Y) if self.has_labels else Y
        return X, Y if self.outputs > 1 else Y[:, 0]


@dataclass(frozen=True)
class NormTarget:
    """A norm to reach, proven or not, and the options with which varspace tries."""

    norm: float
    tol: float = 1e-6
    time_limit: float = 60.0
    proof: str = "auto"


NORM_TARGETS = {
    Case("relu", 100, 5): NormTarget(12.891, proof="none"),
    Case("relu", 300, 5): NormTarget(15.990, tol=1e-3, proof="none"),
    Case("relu", 1000, 10): NormTarget(15.89, tol=3e-3, time_limit=600.0, proof="none"),
}


def _usual(activation: str, depth: int, n: int, d: int, layout: str = "uniform") -> Case:
    return Case(activation, n, d, depth, has_default_weights=True, layout=layout)


def noisy_case(n: int, d: int, seed: int = 0) -> Case:
    return Case("relu", n, d, penalty=n / 1000, has_default_weights=True, seed=seed, noise=0.1)


OPTIMAL = 1 - 1e-6
# The share of the norm to certify with default effort; 0 is only reported.
REACH = {
    _usual("relu", 2, 500, 2): OPTIMAL,
    _usual("relu", 2, 300, 3): OPTIMAL,
    _usual("relu", 2, 200, 4): OPTIMAL,
    _usual("relu", 2, 100, 5): OPTIMAL,
    _usual("relu", 2, 60, 7): 0.95,
    _usual("relu", 2, 300, 5): 0.90,
    _usual("relu", 2, 60, 10): 0.70,
    _usual("relu", 2, 60, 30): 0.70,
    _usual("relu", 2, 216, 3, "grid"): 0.0,
    _usual("relu", 2, 100, 5, "grid"): 0.0,
    _usual("relu", 2, 100, 5, "collinear"): 0.0,
    _usual("relu", 2, 60, 10, "collinear"): 0.0,
    _usual("gelu", 2, 200, 1): OPTIMAL,
    _usual("tanh", 2, 60, 2): OPTIMAL,
    _usual("gelu", 2, 30, 3): 0.70,
    _usual("gelu", 2, 40, 5): 0.65,
    _usual("gelu", 2, 27, 3, "grid"): 0.0,
    _usual("relu", 3, 60, 1): OPTIMAL,
    _usual("relu", 3, 200, 1): OPTIMAL,
    _usual("relu", 4, 20, 1): OPTIMAL,
    _usual("relu", 6, 40, 1): OPTIMAL,
    _usual("leaky_relu", 4, 20, 1): 0.99,
    _usual("gelu", 3, 12, 1): 0.65,
    _usual("tanh", 3, 12, 1): 0.65,
    _usual("softplus", 4, 12, 1): 0.85,
    _usual("relu", 3, 30, 2): 0.90,
    _usual("relu", 3, 100, 2): 0.86,
    _usual("relu", 3, 300, 2): 0.78,
    _usual("relu", 3, 60, 3): 0.81,
    _usual("relu", 3, 30, 5): 0.83,
    _usual("relu", 3, 81, 2, "pyramid"): 0.99,
    _usual("relu", 4, 16, 2): 0.78,
    _usual("relu", 4, 100, 2): 0.79,
    _usual("relu", 6, 30, 2): 0.76,
    _usual("softplus", 3, 30, 2): 0.69,
    _usual("tanh", 3, 30, 2): 0.53,
    _usual("gelu", 3, 30, 2): 0.49,
}
FULL_REACH = {
    _usual("relu", 2, 60, 7): OPTIMAL,
    _usual("relu", 2, 300, 5): 0.99,
    _usual("relu", 2, 60, 10): 0.92,
    _usual("relu", 2, 60, 30): 0.94,
    _usual("gelu", 2, 30, 3): 0.999,
    _usual("relu", 3, 30, 2): 0.97,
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
