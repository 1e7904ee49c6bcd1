"""Which atoms come into the working dictionary, and which stay.

Counts are multiples of the *dimension*: about how many atoms it takes to hold the dual in place.
To interpolate that is N. Under a noisy loss it follows the width of the network. With several
outputs it can be a multiple of N.
"""

from typing import NamedTuple

import numpy as np

from varspace.common import limits
from varspace.common.checks import Array, Indices
from varspace.common.tolerances import FINEST, FIT
from varspace.master.dikin import DikinEllipsoid
from varspace.master.form import SolverFailure
from varspace.master.programme import Optimum
from varspace.model.outputs import lengths
from varspace.model.problem import Problem


class TooWide(SolverFailure):
    """Search would need more atoms than memory is likely to hold."""


class Count(NamedTuple):
    multiple: float
    constant: int

    def of(self, dimension: int) -> int:
        return int(self.multiple * dimension) + self.constant


class Policy(NamedTuple):
    """The counts were tuned on the benchmark."""

    added: Count
    kept: Count
    most_spare: int  # kept beyond that, up to twice the dimension


# A linear programme has many optimal duals, and atoms that carry no weight decide among them.
_FOR_FEW_INPUTS = Policy(Count(1, 60), Count(3, 150), 400)
_FOR_MANY_INPUTS = Policy(Count(2, 60), Count(3, 150), 50)  # fresh atoms are worth more than old
_MANY_INPUTS = 4
_FOR_FEW_BINDING_ROWS = Policy(Count(1, 30), Count(2, 50), 0)  # a step costs N·atoms²
# A smooth loss has one dual, and its basic answer needs only the atoms in use.
_FOR_BASIC_ANSWERS = Policy(Count(1.5, 20), Count(1.25, 20), 0)
_FOR_SEVERAL_OUTPUTS = Policy(Count(1, 60), Count(2, 60), 0)
_FOR_CLASSES = Policy(Count(1, 10), Count(1.5, 15), 0)  # a step costs classes·atoms³

FEW_ROWS = 150  # up to here, a dictionary that can interpolate costs little
_LEAST_DIMENSION = 30
_WIDE_SHARE = 1 / 3  # of the rows: where more bind, search does best as if all did
_KEPT_BY_LEVERAGE = 3  # times the dimension
_FAINT = 10 * FIT  # of the largest weight: what an interior point leaves on unused atoms
_SAME_MAXIMUM = (10 * FINEST, 100 * FIT)  # the range of distances at which atoms count as one
_SAME_MAXIMUM_SHARE = 1e-3  # of the excess height, within that range


def policy_for(problem: Problem, optimum: Optimum) -> Policy:
    if problem.loss.takes_classes:
        return _FOR_CLASSES
    if problem.has_several_outputs:
        return _FOR_SEVERAL_OUTPUTS
    if optimum.is_basic:
        return _FOR_BASIC_ANSWERS
    if optimum.binding_rows is not None and dimension_of(problem, optimum) < len(problem.y):
        return _FOR_FEW_BINDING_ROWS
    return _FOR_MANY_INPUTS if problem.d >= _MANY_INPUTS else _FOR_FEW_INPUTS


def first_dimension(problem: Problem) -> int:
    n = len(problem.y)
    if problem.loss.takes_classes:
        return min(_LEAST_DIMENSION, n)
    return n if problem.loss.interpolates or n <= FEW_ROWS else _LEAST_DIMENSION


def dimension_of(problem: Problem, optimum: Optimum) -> int:
    """A vertex has as many atoms in use as it has rows that bind."""
    n = len(problem.y)
    if problem.has_several_outputs:
        holding = 0 if optimum.leverages is None else round(float(optimum.leverages.sum()))
        return max(holding, n if problem.loss.interpolates else min(_LEAST_DIMENSION, n))
    if optimum.is_basic:
        return min(max(int(np.count_nonzero(optimum.weights)), _LEAST_DIMENSION), n)
    if problem.loss.interpolates or n <= FEW_ROWS:
        return n
    in_use = optimum.binding_rows or len(heaviest(optimum.weights, n))
    is_wide = in_use > _WIDE_SHARE * n and n <= limits.MAX_ROWS
    return n if is_wide else max(in_use, _LEAST_DIMENSION)


def most_dimension(rows: int) -> int:
    """On data too long to interpolate."""
    return limits.MAX_ROWS_TIMES_WIDTH // rows


def check_dimension(problem: Problem, dimension: int) -> None:
    rows = len(problem.y)
    if rows > limits.MAX_ROWS and dimension > most_dimension(rows):
        raise TooWide


def heaviest(weights: Array, count: int) -> Indices:
    """At most this many, without an interior point's faint remainder."""
    sizes = lengths(weights)
    order = np.argsort(-sizes)[:count]
    return order[sizes[order] > _FAINT * sizes.max(initial=0.0)]


def highest_distinct(heights: Array, marks: Array, floor: float, count: int) -> Indices:
    """Up to `count` atoms above the floor. Many starts reach the same maximum, and atoms are told
    apart by their `marks`, which are of order 1."""
    order = np.argsort(-heights)
    order = order[heights[order] > floor]
    resolution = np.clip(_SAME_MAXIMUM_SHARE * (heights.max(initial=0.0) - 1), *_SAME_MAXIMUM)
    first = np.unique(np.round(marks[order] / resolution), return_index=True)[1]
    return order[np.sort(first)][:count]


def least_idle(slack: Array, needed: Indices, count: int) -> Indices:
    """Those that are needed, and then the tightest, in their own order."""
    idleness = slack.copy()
    idleness[needed] = -1.0
    return np.sort(np.argsort(idleness)[:count])


def with_most_leverage(ellipsoid: DikinEllipsoid, values: Array, dimension: int) -> Indices:
    """They hold the dual. Without them, crowds of near copies would push out lone atoms that the
    fit needs, and search would cycle."""
    return np.argsort(-ellipsoid.leverage(values))[: _KEPT_BY_LEVERAGE * dimension]
