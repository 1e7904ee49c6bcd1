"""The one rule for ties: inputs that differ by rounding alone are the same input.

Each column is treated by itself. Its values are sorted, and a run of them counts as one value in
either of two cases:

- they differ in their own last bits, as 0.3 and 3 * 0.1 do;
- they differ in the last bits of the column's largest value, as 0 and 3 * 0.1 − 0.3 do, and the
  next other value is a million times further away. Without that last condition, the small end of a
  logarithmic grid would become one point.

Beside one huge outlier, all the ordinary values would pass the second test. So such a run must also
be the lesser part of its column, and hold at most one round number.

Whole numbers have not been rounded, so a column of them has only exact ties.
"""

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import EPSILON, ROUNDING

_LAST_BITS = 8 * EPSILON  # four units in the last place, either way
_ISOLATION = 1e6
_ROUND_DIGITS = 3
_LARGEST_EXACT_INTEGER = 2.0**53


def tied(X: Array) -> Array:
    """X with the values of each run replaced by the one that is shortest to write."""
    return np.column_stack([_tied_column(column) for column in X.T])


def groups_of(X: Array) -> Indices:
    """For each row, a number that it shares with the rows that have the same input."""
    points = tied(X) + 0.0
    if points.shape[1] == 1:
        return np.unique(points[:, 0], return_inverse=True)[1]
    return np.unique(points, axis=0, return_inverse=True)[1].ravel()


def are_whole(X: Array) -> Mask:
    """Whether each column holds only whole numbers that a double stores exactly."""
    return ((np.rint(X) == X) & (np.abs(X) <= _LARGEST_EXACT_INTEGER)).all(axis=0)


def _tied_column(column: Array) -> Array:
    values = np.unique(column)
    rounding = ROUNDING * np.abs(values).max()
    if not (np.diff(values) <= rounding).any() or are_whole(column):
        return column
    read = values.copy()
    for first, last in (*_runs_in_last_bits(values), *_isolated_runs(values, rounding)):
        run = values[first : last + 1].tolist()
        read[first : last + 1] = min(run, key=lambda value: len(repr(value)))
    return read[np.searchsorted(values, column)]


def _runs(values: Array, widest: Array) -> Indices:
    """The first and last index of each chain of close values, if the whole chain is as close.

    `widest` is, for each value, the greatest distance that counts as close.
    """
    is_linked = np.diff(values) <= widest[1:]
    steps = np.diff(is_linked.astype(int), prepend=0, append=0)
    first = np.flatnonzero(steps > 0)
    last = np.flatnonzero(steps < 0)
    is_narrow = values[last] - values[first] <= np.maximum(widest[first], widest[last])
    return np.column_stack([first, last])[is_narrow]


def _runs_in_last_bits(values: Array) -> Indices:
    return _runs(values, _LAST_BITS * np.abs(values))


def _isolated_runs(values: Array, rounding: float) -> Indices:
    runs = _runs(values, np.full(len(values), rounding))
    first, last = runs.T
    gaps = np.pad(np.diff(values), 1, constant_values=np.inf)
    clearance = np.minimum(gaps[first], gaps[last + 1])
    width = values[last] - values[first]
    # A run that is the whole column has nothing beside it to show that it is narrow.
    is_isolated = (_ISOLATION * width <= clearance) & (clearance < np.inf)
    count = last - first + 1
    runs = runs[is_isolated & (count <= np.maximum(len(values) - count, 2))]
    return runs[np.array([_round_numbers(values[a : b + 1]) <= 1 for a, b in runs], bool)]


def _round_numbers(values: Array) -> int:
    return sum(float(f"{value:.{_ROUND_DIGITS}g}") == value for value in values.tolist())
