"""Whether a width measures the problem: search seeds must agree, and planted networks come back."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

import varspace
from instances import Array
from report import Target

_SEEDS = 4
_SAME_NORM = 1e-6


def _wave(X: Array) -> Array:
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])


_TARGETS: dict[str, Callable[[Array, np.random.Generator], Array]] = {
    "wave": lambda X, random: _wave(X),
    "noisy wave": lambda X, random: _wave(X) + 0.1 * random.normal(size=len(X)),
    "noise": lambda X, random: random.normal(size=len(X)),
    "bump": lambda X, random: np.exp(-3 * (X**2).sum(axis=1)),
    "cone": lambda X, random: np.linalg.norm(X - 0.2, axis=1),
}


@dataclass(frozen=True)
class Sample:
    """A target on uniform points of the cube."""

    target: str
    n: int
    d: int
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        return f"{self.target} ({self.n}, {self.d}){options}"

    def sizes(self, data_seed: int) -> list[int]:
        """The sum of the widths, for each seed of the search."""
        print(self, file=sys.stderr, flush=True)
        random = np.random.default_rng(data_seed)
        X = random.uniform(-1, 1, (self.n, self.d))
        y = _TARGETS[self.target](X, random)
        fits = (varspace.solve(X, y, seed=seed, **self.options) for seed in range(_SEEDS))
        return [sum(fit.widths) for fit in fits]


# A sample's place in its list is the seed of its data.
SHALLOW = (
    Sample("wave", 201, 2),
    Sample("wave", 50, 2),
    Sample("wave", 150, 2),
    Sample("wave", 300, 2),
    Sample("bump", 80, 2),
    Sample("bump", 200, 2),
    Sample("noise", 60, 2),
    Sample("noise", 150, 2),
    Sample("noisy wave", 100, 2),
    Sample("noisy wave", 250, 2),
    Sample("cone", 120, 2),
    Sample("wave", 60, 3),
    Sample("bump", 100, 3),
    Sample("noisy wave", 80, 3),
    Sample("wave", 100, 2, {"activation": "leaky_relu"}),
    Sample("bump", 100, 2, {"weights": "l1"}),
    Sample("noisy wave", 120, 2, {"free": "affine"}),
    Sample("noisy wave", 200, 2, {"loss": varspace.Squared(0.01)}),
    Sample("wave", 50, 2, {"activation": "gelu"}),
    Sample("noisy wave", 50, 2, {"activation": "tanh"}),
    Sample("wave", 100, 2, {"weights": "linf"}),
)
_MOST_ON_THE_FIRST = 143

# No proof closes at this depth, and the lower bounds change no width.
_DEEP = {"depth": 3, "proof": "none"}
DEEP = (
    Sample("wave", 30, 2, _DEEP),
    Sample("noise", 30, 2, _DEEP),
    Sample("bump", 30, 2, _DEEP),
    Sample("noisy wave", 30, 3, _DEEP),
    Sample("cone", 30, 2, _DEEP),
    Sample("bump", 30, 3, _DEEP),
)


def _grid(side: int, d: int) -> Array:
    return np.array(list(product(np.linspace(-1, 1, side), repeat=d)))


def _pyramid(X: Array, height: float) -> Array:
    return np.maximum(height - np.abs(X).sum(axis=1), 0.0)


@dataclass(frozen=True)
class Planted:
    """A ReLU network of depth 3, sampled on a grid."""

    name: str
    function: Callable[[Array], Array]
    side: int
    d: int
    norm: float
    widths: tuple[int, ...]

    def target(self) -> Target:
        print(self.name, file=sys.stderr, flush=True)
        X = _grid(self.side, self.d)
        fit = varspace.solve(X, self.function(X), depth=3, proof="none", time_limit=math.inf)
        is_as_narrow = sum(fit.widths) <= sum(self.widths)
        # The planted network need not be a minimiser, and then its size says nothing.
        is_met = fit.norm <= self.norm * (1 + _SAME_NORM if is_as_narrow else 1 - _SAME_NORM)
        subject = f"{self.name} on {' × '.join([str(self.side)] * self.d)}"
        wanted = f"{self.norm:.9g} with {self.widths}, or a lower norm"
        return Target(subject, wanted, f"{fit.norm:.9g} with {fit.widths}", is_met)


def _teacher(seed: int) -> Planted:
    """Five random neurons that feed one, which is on at 30% to 85% of the points."""
    random = np.random.default_rng(seed)
    X = _grid(6, 3)
    while True:
        weights = random.normal(size=(5, 3))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        biases = random.uniform(-0.6, 0.6, 5)
        mix = random.uniform(0.5, 1.5, 5) * random.choice([-1, 1], 5)
        inputs = np.maximum(X @ weights.T + biases, 0.0) @ mix
        if 0.3 < np.mean(inputs > 0) < 0.85 and np.mean(inputs < 0) > 0.1:
            break
    y = np.maximum(inputs, 0.0)
    return Planted(f"teacher {seed}", lambda X: y, 6, 3, float(np.abs(mix).sum()), (5, 1))


SMALL = Planted("(1 − ‖x‖₁)₊", lambda X: _pyramid(X, 1), 9, 2, 5, (5, 1))
PLANTED = (
    Planted("(1 − 2‖x‖₁)₊", lambda X: 2 * _pyramid(X, 0.5), 17, 2, 9, (5, 1)),
    Planted("(1 − 2‖x‖₁)₊", lambda X: 2 * _pyramid(X, 0.5), 9, 3, 13, (7, 1)),
    Planted("(1 − ‖x‖₁)₊", lambda X: _pyramid(X, 1), 7, 3, 7, (7, 1)),
    Planted("(1 − |x₁| − |x₂|)₊", lambda X: _pyramid(X[:, :2], 1), 7, 3, 5, (5, 1)),
    Planted("two pyramids", lambda X: _pyramid(X, 1) + _pyramid(X, 0.5), 13, 2, 9.5, (5, 2)),
    Planted("a crater", lambda X: _pyramid(X, 1) - _pyramid(X, 0.5), 13, 2, 9.5, (5, 2)),
    *map(_teacher, range(20, 26)),
)


def agreement(sample: Sample, sizes: list[int], share: float) -> Target:
    measured = f"{', '.join(map(str, sizes))}: {max(sizes) / min(sizes) - 1:.1%}"
    is_met = max(sizes) <= (1 + share) * min(sizes)
    return Target(str(sample), f"seeds agree within {share:.0%}", measured, is_met)


def shallow_targets() -> list[Target]:
    sizes = [sample.sizes(number) for number, sample in enumerate(SHALLOW)]
    widest = max(sizes[0])
    wanted = f"every width ≤ {_MOST_ON_THE_FIRST}"
    first = Target(str(SHALLOW[0]), wanted, str(widest), widest <= _MOST_ON_THE_FIRST)
    return [first, *(agreement(*each, 0.03) for each in zip(SHALLOW, sizes, strict=True))]


def deep_targets() -> list[Target]:
    return [agreement(sample, sample.sizes(number), 0.1) for number, sample in enumerate(DEEP)]


def targets(quick: bool) -> list[Target]:
    if quick:
        sample = Sample("wave", 20, 2)
        return [agreement(sample, sample.sizes(0), 0.03), SMALL.target()]
    return [*shallow_targets(), *deep_targets(), *(each.target() for each in PLANTED)]
