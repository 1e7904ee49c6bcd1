"""h_2(p) for kinked σ, by listing every activation pattern. It shares no tree with the prover."""

import itertools
import math
import random

import numpy as np

from varspace.bounds.base import merged_rows
from varspace.bounds.rules.majorant import sides_of
from varspace.common.tolerances import EPSILON, TINY
from varspace.concave import over_weights
from varspace.model.activations.formulas import kink
from varspace.model.arrangement import subset_masks, subsets

_BITS, _JITTER_BITS = 120, 56
_ENTRIES_AT_ONCE = 2**21
_SPARE_PATTERNS = 8  # listing all subsets may give this many times more than there are cells
_PRODUCT_ULPS = 4  # per term of a product of rounded rows; within that, integers decide the sign


def height(problem, dual):
    """The greatest |p·a| that an atom attains, and a bound on it."""
    parameters, attained, bound = problem.parameters, 0.0, 0.0
    design, totals = merged_rows(problem, dual)
    for linear, bends in sides_of(problem.sigma, totals):
        convex, concave = bends > 0, bends < 0
        patterns = sign_patterns(unit_rows(parameters, design[convex]))
        active = np.unpackbits(patterns, axis=1, count=int(convex.sum()))
        gains = linear @ design + (active * bends[convex]) @ design[convex]
        theta, bounds = over_weights.maximise(
            parameters, design[concave], gains, -bends[concave], accuracy=0.0
        )
        values = dual @ kink(problem.sigma.at_zero, problem.design @ theta.T)
        attained, bound = max(attained, np.abs(values).max()), max(bound, bounds.max())
    return attained, bound


def _cofactors(rows):
    """For stacks of n − 1 rows in n dimensions, a vector orthogonal to them. Exact on integers."""
    n = rows.shape[-1]
    minors = {(): np.ones(len(rows), rows.dtype)}
    for k in range(n - 1):
        minors = {
            columns: sum(
                (-1) ** j * rows[:, k, column] * minors[columns[:j] + columns[j + 1 :]]
                for j, column in enumerate(columns)
            )
            for columns in itertools.combinations(range(n), k + 1)
        }
    others = (tuple(k for k in range(n) if k != j) for j in range(n))
    return np.column_stack([(-1) ** j * minors[columns] for j, columns in enumerate(others)])


def unit_rows(parameters, design):
    """The same hyperplanes, exactly, for W×B stretched to about a unit cube, with entries of order
    1. An absolute error in a row is then small beside every atom's size at that point."""
    rows = np.ldexp(design, np.frexp(parameters.extent)[1])
    rows[:, -1] *= parameters.low < parameters.high
    return np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])


def _cell_count(points, d):
    return 2 * sum(math.comb(points - 1, k) for k in range(d + 1))


def _lists_all_subsets(points, d):
    """Where that is less work than listing the cells, and gives not many more patterns."""
    if points <= d + 1:
        return True
    return 2**points <= min(math.comb(points, d) * 2**d, _SPARE_PATTERNS * _cell_count(points, d))


def sign_patterns(design):
    """Every pattern (x_i·θ > 0)_i, as rows of packed bits.

    The list is exact, in integer arithmetic, for points moved by 2^−64 of each column's size into
    general position. So lattices and collinear points need no special case.
    """
    count, n = design.shape
    if _lists_all_subsets(count, n - 1):
        return np.packbits(subset_masks(np.arange(2**count), count), axis=1)
    size = np.abs(design).max(axis=0)
    unit = np.ldexp(design, _BITS - np.frexp(size)[1])
    for attempt in itertools.count():
        draw = random.Random(attempt).getrandbits
        exact = np.array([[int(x) + draw(_JITTER_BITS) for x in row] for row in unit], object)
        if (patterns := _patterns_in_general_position(exact)) is not None:
            return patterns
    raise AssertionError("unreachable")


def _patterns_in_general_position(exact):
    """Each cell touches a ray where n − 1 hyperplanes meet. None if n of them meet."""
    count, n = exact.shape
    rounded, meetings = (exact / 2**_BITS).astype(float), subsets(count, n - 1)
    sides = subset_masks(np.arange(2 ** (n - 1)), n - 1)
    batch, found = max(1, _ENTRIES_AT_ONCE // count), []
    for start in range(0, len(meetings), batch):
        chosen = meetings[start : start + batch]
        rays, members = _cofactors(exact[chosen]), (np.arange(len(chosen))[:, None], chosen)
        rough = (rays / 2 ** (_BITS * (n - 1))).astype(float)
        products = rough @ rounded.T
        errors = _PRODUCT_ULPS * n * EPSILON * (np.abs(rough) @ np.abs(rounded).T)
        unsure = np.abs(products) <= errors + TINY
        unsure[members] = False
        positive = products > 0
        ray, point = np.nonzero(unsure)
        settled = (rays[ray] * exact[point]).sum(axis=1)
        if (settled == 0).any():
            return None
        positive[ray, point] = settled > 0
        cells = []
        for side in sides:
            positive[members] = side
            cells += [np.packbits(positive, axis=1), np.packbits(~positive, axis=1)]
        found.append(_distinct(np.vstack(cells)))
    return _distinct(np.vstack(found))


def _distinct(packed):
    width = packed.shape[1]
    return np.unique(packed.view(f"V{width}")).view(np.uint8).reshape(-1, width)
