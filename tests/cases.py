"""The named problems, and the data families that several test files use."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def named(file):
    return json.loads((ROOT / "problems" / f"{file}.json").read_text(encoding="utf-8"))


def name_of(case):
    return case["name"]


def wave(n, seed=0):
    random = np.random.default_rng(seed)
    x = (np.linspace(-1, 1, n) + random.uniform(-0.3, 0.3, n) / n).clip(-1, 1)
    return x, np.sin(3 * x) + 0.1 * random.normal(size=n)


def surface(n, d, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, d))
    return X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, -1])
