"""Arithmetic for any number of outputs. Chapter 16, docs/mathematics/several-outputs.md.

Targets, values, duals and output weights have a *row* for each point or neuron. With one output a
row is a number, and the array is flat. With several it is a vector, and its Euclidean length takes
the place of the absolute value.
"""

from typing import Any

import numpy as np
from flint import arb

from varspace.check.core.exact import above, balls
from varspace.check.core.intervals import Array


def by_output(rows: Array) -> Array:
    """With one flat array for each output."""
    return rows[None] if rows.ndim == 1 else rows.T


def times(factors: Array, rows: Array) -> Array:
    """Each row multiplied by its own factor."""
    return (rows.T * factors).T


def squared_length(row: Any) -> Any:
    """Of one row of rationals or of balls."""
    return row @ row if isinstance(row, np.ndarray) else row * row


def root_above(square: Any) -> float:
    """A double that is at least the root of this rational."""
    return above(arb(square).sqrt())


def lengths(rows: Array) -> Array:
    """Balls that hold the length of each row of doubles or of rationals."""
    entries = balls(rows)
    if rows.ndim == 1:
        return abs(entries)
    return np.array([squared_length(row).sqrt() for row in entries], object)
