"""The set W×B of the first layer's weights and biases. Chapter 1, docs/mathematics/problem.md.

Bounds on heights work in the coordinates ξ = (w, b)/extent, in which W×B is a subset Θ of the
cube [−1, 1]^(d + 1).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb

from varspace.check.core.errors import Refusal
from varspace.check.core.exact import above, balls, below
from varspace.check.core.intervals import Array, Interval, Range

ORDERS = {"l1": 1, "l2": 2, "linf": math.inf, "sphere": 2, "joint": 2}
"""Of the norm that defines each kind of set. For "joint" it is a norm of (w, b) together."""

_DUAL_ORDERS = {1: math.inf, 2: 2, math.inf: 1}


@dataclass(frozen=True)
class WeightSet:
    kind: str  # a key of ORDERS
    radius: float  # R
    d: int  # the number of inputs
    outer_biases: Range  # doubles whose interval holds B; the lower end takes these for B
    inner_biases: Range  # doubles whose interval lies in B; the upper end takes these

    @property
    def order(self) -> float:
        return ORDERS[self.kind]

    @property
    def is_sphere(self) -> bool:
        """The sphere lies in its ball, so a bound on a height need not tell the two apart."""
        return self.kind == "sphere"

    @property
    def largest_bias(self) -> float:
        """max |B|"""
        return max(self.outer_biases.high, -self.outer_biases.low)

    @cached_property
    def extent(self) -> Array:
        """R for each weight, and max |B| for the bias."""
        return np.append(np.full(self.d, self.radius), self.largest_bias)

    @cached_property
    def box(self) -> Range:
        """The lowest and the highest corner of a box around Θ. If B is {0}, ξ ends in 0."""
        unit = self.largest_bias or 1.0
        lowest_bias = below(arb(self.outer_biases.low) / unit)
        highest_bias = above(arb(self.outer_biases.high) / unit)
        ones = np.ones(self.d)
        return Range(np.append(-ones, lowest_bias), np.append(ones, highest_bias))

    def support(self, vectors: Interval) -> Array:
        """At least the largest v·ξ over Θ, for each v along the last axis (Lemma 1.2).

        The weights give at most the dual norm of their part of v, by Hölder's inequality, and the
        bias gives most at an end of its interval. A v with only d entries has 0 for the bias.
        """
        if self.kind == "joint":
            return vectors.norm(2)
        of_weights = vectors[..., : self.d].norm(_DUAL_ORDERS[self.order])
        bias_entry = vectors[..., self.d :]  # its last axis has one entry or none
        at_low_end = (bias_entry * self.box.low[-1]).high
        at_high_end = (bias_entry * self.box.high[-1]).high
        of_bias = np.maximum(at_low_end, at_high_end).sum(axis=-1)
        return (Interval(of_weights) + of_bias).high

    def reach(self, vectors: Interval) -> Array:
        """At least the largest |v·ξ| over Θ."""
        return np.maximum(self.support(vectors), self.support(-vectors))


def with_biases(kind: str, radius: float, d: int, biases: Range) -> WeightSet:
    """For a B whose ends are doubles."""
    return WeightSet(kind, radius, d, outer_biases=biases, inner_biases=biases)


def covering(kind: str, radius: float, inputs: Array) -> WeightSet:
    """For B = [−C, C], where C is the largest w·x over W and the inputs.

    C need not be a double, so it is rounded both ways. That is valid by Lemma 1.3: a larger B has
    more networks, so its minimum is no higher, and a smaller B has fewer.
    """
    largest_products = norms(inputs, _DUAL_ORDERS[ORDERS[kind]]) * arb(radius)
    outer = max(map(above, largest_products))
    if outer == math.inf:
        raise Refusal("its covering biases are beyond the doubles")
    inner = max(map(below, largest_products))
    return WeightSet(kind, radius, inputs.shape[1], Range(-outer, outer), Range(-inner, inner))


def norms(rows: Array, order: float) -> Array:
    """The ℓ¹, ℓ² or ℓ∞ norm of each row of doubles, as a ball."""
    if order == 1:
        return balls(abs(rows)).sum(axis=1)
    if order == 2:
        entries = balls(rows)
        return np.sqrt((entries * entries).sum(axis=1))
    return balls(abs(rows).max(axis=1))
