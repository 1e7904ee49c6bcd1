"""A set of inputs fixed in advance: a Euclidean ball around 0, or a box."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from varspace.common import limits
from varspace.common.checks import Array, as_count, as_number, finite_array
from varspace.common.errors import InputError
from varspace.common.messages import name_rows, option
from varspace.common.tolerances import EPSILON
from varspace.model.weights import ParameterSet
from varspace.theory.layers import length

_ROUNDING_PER_INPUT = 4 * EPSILON  # each step of a length rounds, the user's as well as ours


@dataclass(frozen=True, eq=False)
class Domain:
    """The points of the box [low, high] whose length is at most `radius`; inf for a plain box."""

    low: Array
    high: Array
    radius: float

    def worst_point(self, parameters: ParameterSet) -> Array:
        """A point whose copies make every term of the peeling bound largest."""
        d = len(self.low)
        if self.radius == math.inf:
            return np.maximum(np.abs(self.low), np.abs(self.high))
        return self.radius * parameters.farthest_direction(d)

    def check_holds(self, X: Array) -> None:
        is_outside = ((self.low > X) | (self.high < X)).any(axis=1)
        is_outside |= length(X, axis=1) > self.radius * (1 + _ROUNDING_PER_INPUT * X.shape[1])
        if (outside := np.flatnonzero(is_outside)).size:
            raise InputError(
                f"X leaves {self} in " + name_rows(outside) + "; state a domain that holds every "
                "possible input, without reading it off the sample",
                outside,
            )

    def __str__(self) -> str:
        return "the box" if self.radius == math.inf else f"the ball of radius {self.radius:g}"


def as_domain(input_radius: Any, box: Any, d: Any) -> Domain:
    """`d` may be None if an end of the box has one entry per input."""
    if (input_radius is None) == (box is None):
        raise InputError("state the domain of the inputs: either input_radius=R or box=(low, high)")
    is_sequence = isinstance(box, tuple | list) or (isinstance(box, np.ndarray) and box.ndim)
    if box is None:
        radius, ends = as_number(input_radius, option("input_radius"), low=0, strict=True), []
    elif is_sequence and len(box) == 2:
        radius, ends = math.inf, [finite_array(end, "each end of box") for end in box]
    else:
        raise InputError(f"box must be a pair (low, high) of numbers or vectors, not {box!r}")
    d = max((end.size for end in ends if end.ndim), default=None) if d is None else d
    d = as_count(d, "the number of inputs d", 1, limits.MAX_INPUTS)
    if any(end.shape not in ((), (d,)) for end in ends):
        raise InputError(f"the ends of box do not fit {d} inputs; give each 1 or {d} numbers")
    low, high = (np.full(d, end) for end in ends or (-math.inf, math.inf))
    if (low > high).any():
        raise InputError("box is empty; pass (low, high) with low ≤ high for every input")
    return Domain(low, high, radius)
