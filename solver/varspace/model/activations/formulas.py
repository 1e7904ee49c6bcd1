"""The record of what is known about an activation. catalogue.py fills it for the built-in ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.kernels.families import Family

Slopes = tuple[float, float]
"""A function t ↦ slope·t with one slope left of 0 and one right of it."""

Jet = tuple[Array, Array, Array]
Envelope = Callable[[Array, Array], tuple[Array, Array]]

_LINEAR_BELOW = 1e-100  # far below where t² matters, and far above where it underflows
_ENTRIES_AT_ONCE = 2**20  # a few hundredths of a second in the kernel


@dataclass(frozen=True)
class Formulas:
    """Everything that search and proofs need to know about one σ."""

    value: Callable[[Array], Array]
    jet: Callable[[Array], Jet]  # σ, σ′ and σ″, each in C order; it may load Numba
    at_zero: Slopes  # σ_0
    at_infinity: Slopes  # σ_∞
    lipschitz: float  # inf when there is none, or none is known
    degree: int | None = None  # of positive homogeneity; then scales do nothing
    parity: Literal[-1, 0, 1] = 0  # σ(−t) = parity·σ(t); 0 for neither
    curvature_at_zero: Slopes = (0.0, 0.0)  # σ″ just left and right of 0
    # For intervals [low, high]: bounds on max σ′ − min σ′, and on |σ‴| away from 0.
    envelope: Envelope | None = None
    fourth: float = math.inf  # bounds |σ⁗| away from 0
    linear_below: float = _LINEAR_BELOW  # σ = σ_0 to rounding for smaller |t|
    # These two are known for every built-in σ that is not homogeneous.
    tail: float | None = None  # bounds sup |σ − σ_∞|
    defects: tuple[float, float] | None = None  # bound |D| and |D|/z², where D = zσ′(z) − σ(z)
    slope_variation: float | None = None  # κ = |σ′(−∞)| + total variation of σ′, rounded up
    stated_growth: float | None = None  # the Λ that a user gives for their own σ
    stand_in: "StandIn | None" = None  # for a user's σ with a stated bound on σ⁗

    @property
    def variation_growth(self) -> float | None:
        """Λ = (κ + |σ′(∞)|)/2, rounded up: the most that σ multiplies a variation of slopes by."""
        if self.slope_variation is None:
            return self.stated_growth
        return rounded_up((Fraction(self.slope_variation) + abs(Fraction(self.at_infinity[1]))) / 2)

    @property
    def kinks(self) -> list[tuple[float, Slopes]]:
        """The scale and slopes of each member σ_s that is piecewise linear and not zero."""
        if self.degree is not None:
            return [(1.0, self.at_zero)] if self.degree == 1 else []
        limits = [(0.0, self.at_zero), (math.inf, self.at_infinity)]
        return [(scale, slopes) for scale, slopes in limits if any(slopes)]

    @property
    def power(self) -> int:
        """σ_s(c·t) = c^power·σ_cs(t) for c > 0."""
        return self.degree or 1

    @property
    def is_linear(self) -> bool:
        return self.degree == 1 and self.at_zero[0] == self.at_zero[1]

    @property
    def vanishes_below_zero(self) -> bool:
        """At every scale."""
        return self.degree is not None and self.at_zero[0] == 0

    def effective(self, scales: Array) -> Array:
        """The scales as networks hold them: 1 where they do nothing."""
        return scales if self.degree is None else np.ones_like(scales, float)

    def can_move(self, scales: Array) -> Mask:
        """Which of these scales would change their neuron if they changed a little."""
        return (scales > 0) & (scales < np.inf) & (self.degree is None)

    def shapes(self, scales: Array) -> tuple[Mask, Mask]:
        """Which σ_s are piecewise linear, and which of those are linear."""
        kinked, linear = np.zeros((2, len(scales)), bool)
        for scale, (left, right) in self.kinks:
            kinked |= scales == scale
            linear |= (scales == scale) & (left == right)
        return kinked, linear

    def on_range(self, reach: Array) -> tuple[Array, float]:
        """For |t_i| ≤ reach_i: a bound on each |σ_s(t_i)|, and a Lipschitz constant for all."""
        if self.power > 1:
            return reach**self.power, self.power * reach.max() ** (self.power - 1)
        return np.where(reach > 0, reach * self.lipschitz, 0.0), self.lipschitz


@dataclass(frozen=True, eq=False)
class StandIn:
    """A spline within `error`·|z| of σ, or of −σ, and so within `error`·|t| at every scale."""

    sigma: Formulas
    pieces: Array  # as kernels/jets.py takes them
    error: float


def rounded_up(exact: Fraction) -> float:
    nearest = float(exact)
    return nearest if nearest >= exact else math.nextafter(nearest, math.inf)


def kink(slopes: Slopes, t: Array) -> Array:
    """The piecewise linear function with these slopes."""
    left, right = slopes
    on_right = t if right == 1 else right * t
    if left == 0 < right:
        values = np.clip(on_right, 0.0, np.inf)  # three times as fast as a maximum with 0
    else:
        larger = np.maximum if left <= right else np.minimum
        values = larger(left * t if left else 0.0, on_right)
    values += 0.0  # −0 becomes 0
    return values


@dataclass(frozen=True)
class CompiledJet:
    """The jet of a built-in σ, by the code and the parameters that kernels/jets.py knows it by."""

    family: Family
    parameters: tuple[float, float] = (0.0, 0.0)

    def __call__(self, z: Array) -> Jet:
        from varspace.kernels.jets import fill

        flat = np.require(z, float, ["C", "W"]).ravel()
        jet = np.empty((3, len(flat)))
        for start in range(0, len(flat), _ENTRIES_AT_ONCE):
            part = slice(start, start + _ENTRIES_AT_ONCE)
            fill(int(self.family), *self.parameters, flat[part], *jet[:, part])
        value, first, second = jet.reshape(3, *np.shape(z))
        return value, first, second
