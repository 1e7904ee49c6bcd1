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
from varspace.theory.trained.layers import length

_ROUNDING_PER_INPUT = 4 * EPSILON  # each step of a length rounds, the user's as well as ours


@dataclass(frozen=True, eq=False)
class Domain:
    """The points of the box [low, high] whose length is at most `radius`; inf for a plain box."""

    low: Array
    high: Array
    radius: float

    @property
    def half_sides(self) -> Array:
        return self.high / 2 - self.low / 2

    def worst_point(self, parameters: ParameterSet) -> Array:
        """A point whose copies make every term of the peeling bound largest."""
        d = len(self.low)
        if self.radius == math.inf:
            return np.maximum(np.abs(self.low), np.abs(self.high))
        # The unit vector x with the largest sup |w·x|: a diagonal for a cube, and else an axis.
        direction = np.full(d, d**-0.5) if parameters.order > 2 else np.eye(d)[0]
        return self.radius * direction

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
    if box is not None:
        return as_box(box, d)
    radius = as_number(input_radius, option("input_radius"), low=0, strict=True)
    everywhere = np.full(_as_dimension(d), math.inf)
    return Domain(-everywhere, everywhere, radius)


def as_box(box: Any, d: Any, default_d: int | None = None) -> Domain:
    is_sequence = isinstance(box, tuple | list) or (isinstance(box, np.ndarray) and box.ndim)
    if not is_sequence or len(box) != 2:
        raise InputError(f"box must be a pair (low, high) of numbers or vectors, not {box!r}")
    ends = [finite_array(end, "each end of box") for end in box]
    d = max((end.size for end in ends if end.ndim), default=default_d) if d is None else d
    d = _as_dimension(d)
    if any(end.shape not in ((), (d,)) for end in ends):
        raise InputError(f"the ends of box do not fit {d} inputs; give each 1 or {d} numbers")
    low, high = (np.full(d, end) for end in ends)
    if (low > high).any():
        raise InputError("box is empty; pass (low, high) with low ≤ high for every input")
    return Domain(low, high, math.inf)


def _as_dimension(d: Any) -> int:
    return as_count(d, "the number of inputs d", 1, limits.MAX_INPUTS)
