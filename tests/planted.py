"""Data from small ReLU networks in normal form, whose norm bounds the minimum from above.

`python tests/planted.py 0 60` solves those seeds, and prints each norm over the planted one.
"""

import itertools
import sys

import numpy as np

import varspace


def relu(t):
    return np.maximum(t, 0)


def grid(side, d):
    return np.array(list(itertools.product(np.linspace(-1, 1, side), repeat=d)))


def scattered(n, d, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n, d))


def pyramid(X, height):
    """(height − ‖x‖₁)₊, from 2d hinges and a constant."""
    return relu(height - np.abs(X).sum(axis=1)), 2 * X.shape[1] + height


def corner(X):
    """(1 − Σ (x_k)₊)₊, from d hinges and a constant."""
    return relu(1 - relu(X).sum(axis=1)), X.shape[1] + 1


def planted(seed, outputs=1):
    """X, y, the depth and the norm. Half are single neurons, which few networks can match."""
    random = np.random.default_rng(seed)
    depth, d, is_grid, is_single = 3 + seed % 2, 2 + seed // 2 % 3, seed // 6 % 2, seed // 12 % 2
    X = grid({2: 15, 3: 6, 4: 3}[d], d) if is_grid else scattered(random.integers(60, 251), d, seed)
    while True:
        directions = random.normal(size=(random.integers(3, 7), d))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        values = relu(X @ directions.T + random.uniform(-0.8, 0.8, len(directions)))
        values, shares = np.column_stack([values, np.ones(len(X))]), []
        for width in [*random.integers(2, 4, depth - 3), 1 if is_single else random.integers(2, 4)]:
            rows = random.normal(size=(width, values.shape[1]))
            values = relu(values @ (rows / np.abs(rows).sum(axis=1, keepdims=True)).T)
            shares += list((values > 0).mean(axis=0))
        if min(shares) > 0.15 and max(shares) < 0.85:  # every neuron bends among the data
            output = random.uniform(0.5, 1.5, values.shape[1]) * random.choice([-1, 1], width)
            if outputs == 1:
                return X, values @ output, depth, np.abs(output).sum()
            turns = random.normal(size=(width, outputs))
            turns /= np.linalg.norm(turns, axis=1, keepdims=True)
            return X, values * output @ turns, depth, np.abs(output).sum()


def searched(seed, outputs=1):
    """A default solve, ended once it has matched the planted norm; and that norm."""
    X, y, depth, norm = planted(seed, outputs)

    def stop_if_matched(latest):
        if latest.objective <= norm:
            raise KeyboardInterrupt

    try:
        return varspace.solve(X, y, depth=depth, progress=stop_if_matched), norm
    except varspace.Interrupted as stop:
        return stop.fit, norm


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        fit, norm = searched(seed)
        seconds = sum(fit.stats["seconds"].values())
        print(
            seed, fit.X.shape, f"{fit.norm / norm:.4f}", fit.widths, f"{seconds:.0f} s", flush=True
        )
