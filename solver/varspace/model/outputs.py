"""Arithmetic that is the same for one output and for several.

Targets, fitted values, duals and output weights have one row for each point or neuron. With one
output a row is a number, and the array is flat. With T outputs it is a vector, and the array has T
columns. The Euclidean length of a row then takes the place of the absolute value.
"""

import math

import numpy as np

from varspace.common.checks import Array, Indices


def lengths(rows: Array) -> Array:
    if rows.ndim == 1:
        return np.abs(rows)
    return np.sqrt(np.einsum("kt,kt->k", rows, rows))


def units(rows: Array) -> Array:
    """Each row over its length, which for a number is its sign. A row of 0 stays."""
    if rows.ndim == 1:
        return np.sign(rows)
    sizes = lengths(rows)
    return rows / np.where(sizes > 0, sizes, 1.0)[:, None]


def heights(values: Array, dual: Array) -> Array:
    """|p·a|, or ‖Pᵀa‖, for each column a of the values."""
    return lengths(values.T @ dual)


def times(factors: Array, rows: Array) -> Array:
    """Each row multiplied by its own factor."""
    return (rows.T * factors).T


def by_output(rows: Array) -> Array:
    """With one flat array for each output."""
    return rows[None] if rows.ndim == 1 else rows.T


def totals(groups: Indices, rows: Array, count: int) -> Array:
    """The sum of the rows in each of `count` groups."""
    sums = np.array([np.bincount(groups, each, count) for each in by_output(rows)], float)
    return sums.T.reshape(count, *rows.shape[1:])


def inner(first: Array, second: Array) -> float:
    """The sum of the rounded products of all entries, itself rounded only once."""
    return math.fsum((first * second).ravel())


def length(rows: Array) -> float:
    """Of all entries together, without overflow or underflow."""
    return math.hypot(*rows.ravel())


def principal_axes(rows: Array, rounding: float) -> Array:
    """The fewest orthonormal columns whose span is within `rounding` of every row of a matrix.
    The first holds the most, and the largest entry of each is positive."""
    axes = np.linalg.svd(rows, full_matrices=False)[2]
    axes = times(np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]), axes).T
    left_out = np.hypot.accumulate(np.abs(rows @ axes)[:, ::-1], axis=1)
    return axes[:, : np.count_nonzero(left_out.max(axis=0) > rounding)]
