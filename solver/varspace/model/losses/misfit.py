"""A loss applied to targets y: a convex function of the fitted values, with its dual."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.outputs import inner, lengths


@dataclass(frozen=True, eq=False)
class Misfit(ABC):
    """A subclass is either a `Constraint` or a sum of `Terms`.

    With several outputs, y and p are matrices, and p·y sums over all their entries.

    A dual p is orthogonal to the free part, and its `gain` is a lower bound on p·y. Where rounding
    leaves p at some distance from an orthogonal dual, `dual_slope` times that has been taken off.
    """

    y: Array
    weights: Array  # the sample weights ω

    @cached_property
    def shares(self) -> Array:
        """The weights over the heaviest."""
        return self.weights / self.weights.max()

    @property
    @abstractmethod
    def norm_price(self) -> float:
        """What a unit of norm adds to the objective."""

    @abstractmethod
    def objective(self, fitted: Array, norm: float) -> float: ...

    @abstractmethod
    def violation(self, fitted: Array) -> float:
        """How far the fitted values are from meeting the constraint, if there is one."""

    @abstractmethod
    def misses(self, fitted: Array) -> Array:
        """For each row, a figure that is larger the worse it is fitted, and 0 at best."""

    @abstractmethod
    def conic_form(self) -> ConicForm:
        """The misfit itself. One that has `least_squares` may give any form near it whose duals
        meet its conditions, since only relaxations then ask."""

    def least_squares(self, fitted: Array) -> LeastSquares | None:
        """If it is smooth, its second-order model at these values."""
        return None

    @abstractmethod
    def centres(self, values: Array, groups: Indices) -> Array:
        """For each row, the one number that best stands for the values of its group."""

    @property
    def dual_signs(self) -> Array | None:
        """The sign that each entry of a dual must have, if any."""
        return None

    @property
    def dual_limits(self) -> tuple[Array, Array] | None:
        """The box that holds every dual of height 1, if there is one."""
        return None

    def imbalance(self, dual: Array) -> float:
        """A bound on the distance from p to the linear conditions that the misfit itself sets."""
        return 0.0

    def dual_slope(self) -> float:
        """A Lipschitz constant in p of p·y and whatever the misfit takes from it."""
        return float(np.linalg.norm(self.y))

    @abstractmethod
    def dual_value(self, dual: Array, gain: float, height: float) -> float:
        """The lower bound from the best multiple of p, given h_L(p) ≤ height and gain > 0."""

    @abstractmethod
    def height_for(self, dual: Array, gain: float, bound: float) -> float:
        """The largest height at which `dual_value` reaches `bound`; 0 if there is none."""


class Constraint(Misfit):
    """The residual y − f must lie in a convex set, and the objective is the norm."""

    @property
    def norm_price(self) -> float:
        return 1.0

    def objective(self, fitted: Array, norm: float) -> float:
        return norm

    def violation(self, fitted: Array) -> float:
        return self.excess(self.y - fitted)

    def misses(self, fitted: Array) -> Array:
        return self.weights * lengths(self.y - fitted)

    @abstractmethod
    def excess(self, residual: Array) -> float:
        """How far the residual lies outside the set, as measured on the heaviest row."""

    @property
    def excess_slope(self) -> float:
        """The most that the excess rises when each fitted value moves by 1."""
        return 1.0

    @abstractmethod
    def support(self, dual: Array) -> float:
        """At least p·r for every residual r in the set."""

    def dual_value(self, dual: Array, gain: float, height: float) -> float:
        """‖f‖·height ≥ p·f = p·y − p·r."""
        gain -= self.support(dual)
        if not gain > 0:
            return 0.0
        return gain / height if height > 0 else math.inf

    def height_for(self, dual: Array, gain: float, bound: float) -> float:
        return self.dual_value(dual, gain, 1.0) / bound


@dataclass(frozen=True, eq=False)
class Terms(Misfit):
    """The objective is the sum of the `misses`, plus `penalty` times the norm."""

    penalty: float

    @property
    def norm_price(self) -> float:
        return self.penalty

    def objective(self, fitted: Array, norm: float) -> float:
        return float(self.misses(fitted).sum() + self.penalty * norm)

    def violation(self, fitted: Array) -> float:
        return 0.0

    def _most_multiple(self, height: float) -> float:
        """Of a dual of this height: no atom may rise above the penalty."""
        return self.penalty / height if height > 0 else math.inf

    def _distance(self, dual: Array, gain: float) -> float:
        """The furthest that the exactly orthogonal dual can be from p, given this gain."""
        taken_off = max(inner(dual, self.y) - gain, 0.0)
        return taken_off / float(np.linalg.norm(self.y[dual != 0]))
