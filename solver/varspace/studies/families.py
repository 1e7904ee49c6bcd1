"""Seeded data sets with inputs in [−1, 1]^d."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from varspace.common import checks, limits
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option

Family = Callable[..., tuple[ArrayLike, ArrayLike]]  # of n, d, a generator, and perhaps `outputs`
Data = tuple[Array, Array]

# These define the families: a study on file resumes only while they stay as they are.
_WITHIN_CELL = (0.2, 0.8)  # where a point may lie, so that two are at least 0.8/N apart
_WAVES = 3
_FREQUENCIES = (1, 4)  # from a third of a period across the box to more than one
_NOISE = 0.1
_TEACHER_WIDTH = 3
_TEACHER_BIASES = (-0.7, 0.7)  # so that every kink crosses the box well inside
_INDEXED_AXES = 40  # the cells of more axes could not be numbered in 64 bits


def _scattered(n: int, d: int, random: Generator) -> Array:
    """A Latin hypercube, kept off the cells' edges: near ties would dominate the norm."""
    cells = random.permuted(np.tile(np.arange(n), (d, 1)), axis=1).T
    return 2 * (cells + random.uniform(*_WITHIN_CELL, (n, d))) / n - 1


def _directions(count: int, d: int, random: Generator) -> Array:
    vectors = random.normal(size=(d, count))
    return vectors / np.linalg.norm(vectors, axis=0)


def _cells(n: int, d: int, random: Generator) -> tuple[Array, Array]:
    """n distinct points of the coarsest lattice that has as many, and their whole coordinates."""
    side = max(2, int(n ** (1 / d)))
    while side**d < n:
        side += 1
    indexed = min(d, _INDEXED_AXES)
    chosen = np.unravel_index(random.choice(side**indexed, n, replace=False), (side,) * indexed)
    cells = np.column_stack([*chosen, random.integers(side, size=(n, d - indexed))])
    return 2 * cells / (side - 1) - 1, cells.astype(float)


def _waves(X: Array, random: Generator) -> Array:
    frequencies = _directions(_WAVES, X.shape[1], random) * random.uniform(*_FREQUENCIES, _WAVES)
    return np.sin(X @ frequencies + random.uniform(0, 2 * np.pi, _WAVES)).sum(axis=1) / 2


def _smooth(n: int, d: int, random: Generator, outputs: int = 1) -> Data:
    X = _scattered(n, d, random)
    return X, np.column_stack([_waves(X, random) for _ in range(outputs)])


def _noisy(n: int, d: int, random: Generator, outputs: int = 1) -> Data:
    X, y = _smooth(n, d, random, outputs)
    return X, y + _NOISE * random.normal(size=y.shape)


def _random(n: int, d: int, random: Generator, outputs: int = 1) -> Data:
    return _scattered(n, d, random), random.choice([-1.0, 1.0], (n, outputs))


def _zigzag(n: int, d: int, random: Generator) -> Data:
    X = _scattered(n, d, random)
    return X[np.argsort(X[:, 0])], np.resize([1.0, -1.0], n)


def _lattice(n: int, d: int, random: Generator, outputs: int = 1) -> Data:
    return _cells(n, d, random)[0], random.normal(size=(n, outputs))


def _parity(n: int, d: int, random: Generator) -> Data:
    X, cells = _cells(n, d, random)
    return X, (-1.0) ** cells.sum(axis=1)


def _teacher(n: int, d: int, random: Generator, outputs: int = 1) -> Data:
    X = _scattered(n, d, random)
    weights = _directions(_TEACHER_WIDTH, d, random)
    hidden = np.maximum(X @ weights + random.uniform(*_TEACHER_BIASES, _TEACHER_WIDTH), 0)
    if outputs == 1:
        units = random.choice([-1.0, 1.0], _TEACHER_WIDTH)
    else:
        units = _directions(_TEACHER_WIDTH, outputs, random).T
    return X, hidden @ units / _TEACHER_WIDTH


_BUILT_IN: dict[str, Family] = {
    "smooth": _smooth,
    "noisy": _noisy,
    "random": _random,
    "zigzag": _zigzag,
    "lattice": _lattice,
    "parity": _parity,
    "teacher": _teacher,
}

FAMILIES = tuple(_BUILT_IN)
"""The names of the built-in data families."""


def as_family(family: Any) -> str | Family:
    return family if callable(family) else checks.as_choice(family, option("family"), FAMILIES)


def name_of(family: str | Family) -> str:
    if isinstance(family, str):
        return family
    function = getattr(family, "func", family)  # through functools.partial
    return getattr(function, "__name__", type(function).__name__)


def as_shape(n: Any, d: Any) -> tuple[int, int]:
    d = checks.as_count(d, option("d"), 1, limits.MAX_INPUTS)
    most = limits.MAX_ROWS_ON_A_LINE if d == 1 else limits.MAX_ROWS
    return checks.as_count(n, option("n"), 1, most), d


def as_outputs(value: Any) -> int:
    return checks.as_count(value, option("outputs"), 1, limits.MAX_OUTPUTS)


def with_outputs(family: str | Family, outputs: int) -> Family:
    """Its function of n, d and a generator, for so many outputs."""
    generate = _BUILT_IN[family] if isinstance(family, str) else family
    if outputs == 1:
        return generate
    if not _takes_outputs(generate):
        able = ", ".join(name for name, each in _BUILT_IN.items() if _takes_outputs(each))
        raise InputError(
            f"the family {name_of(family)} has one output; for several, choose from {able}, or "
            "write a family that takes the keyword outputs"
        )
    return partial(generate, outputs=outputs)


def _takes_outputs(generate: Family) -> bool:
    try:
        inspect.signature(generate).bind_partial(outputs=2)
    except (TypeError, ValueError):
        return False
    return True


def data(family: str | Family, n: int, d: int = 1, seed: int = 0, outputs: int = 1) -> Data:
    """X of shape (n, d) and y, from a name in `FAMILIES` or a function (n, d, random) → (X, y).

    For several `outputs`, y has a column for each, and the function gets their number by keyword.
    """
    family = as_family(family)
    n, d = as_shape(n, d)
    outputs = as_outputs(outputs)
    generate = with_outputs(family, outputs)
    made = generate(n, d, np.random.default_rng(checks.as_count(seed, option("seed"), 0)))
    if not isinstance(made, tuple | list) or len(made) != 2:
        raise InputError(f"the family {name_of(family)} must return a pair (X, y)")
    X = checks.as_inputs(made[0])
    if X.shape != (n, d):
        raise InputError(
            f"the family {name_of(family)} gave X of shape {X.shape}; return shape ({n}, {d})"
        )
    y = checks.as_targets(made[1], n)
    if y.size != n * outputs:
        raise InputError(
            f"the family {name_of(family)} gave y of shape {y.shape}, but "
            + option("outputs", outputs)
            + " was asked for; return a column for each output"
        )
    return X, y
