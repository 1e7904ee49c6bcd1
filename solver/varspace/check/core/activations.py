"""The built-in activations. Chapters 1 and 12, docs/mathematics/problem.md and activations.md.

A smooth σ is its limit σ_∞ plus a bounded *gap*. Each formula for a gap is written in a = |z|, so
that no exponential in it overflows. The constants are those of Lemma 12.1. The checker does not
derive them: they have to be trusted, or compared with the formulas.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from flint import arb, arb_series

from varspace.check.core.errors import CheckerFault
from varspace.check.core.exact import above
from varspace.check.core.precision import BITS, precision

LEFT = -1  # the side of 0 on which z lies
RIGHT = 1

Gap = Callable[[Any, int], Any]
"""σ(z) − σ_∞(z), from a = |z| as a ball or a power series, and from the side of z."""


class Sides(NamedTuple):
    left: Any
    right: Any


@dataclass(frozen=True, eq=False)
class Activation:
    left: float  # β₋, the slope of σ_∞ left of 0
    right: float  # β₊, its slope right of 0. If there is a gap, β₋ ≤ β₊; if there is none, β₊ = 1
    lipschitz: float  # Lip, at least the largest |σ′|. For ReLU^m it is that of ReLU
    variation: float  # κ, at least |β₋| plus the total variation of σ′. It is not used for ReLU^m
    gap: Gap | None = None  # None if σ is σ_∞ to the power m
    gap_limits: Sides = Sides(0, 0)  # noqa: RUF009  # at ∓∞; the gap is monotone for |z| ≥ 6
    power: int = 1  # m

    @property
    def is_smooth(self) -> bool:
        return self.gap is not None

    @property
    def is_kinked(self) -> bool:
        """Whether σ(t) = β₋·t + (1 − β₋)·ReLU(t)."""
        return self.gap is None and self.power == 1

    @property
    def is_linear(self) -> bool:
        return self.is_kinked and self.left == 1

    def gap_series(self, z: arb, side: int, terms: int) -> list[arb]:
        """The first Taylor coefficients of the gap at z, by its formula on this side of 0."""
        if self.gap is None:
            raise CheckerFault("it asked for the series of an activation that has no gap")
        a = arb_series([side * z, side], prec=terms)  # |z + h| as a power series in h
        series = self.gap(a, side)
        if series.prec < terms:  # the missing coefficients would read as 0
            raise CheckerFault(f"python-flint gave {series.prec} terms of a series, not {terms}")
        return [series[k] for k in range(terms)]

    @cached_property
    @precision(BITS)
    def slopes_at_zero(self) -> Sides:
        """σ′(−0) and σ′(+0), as balls."""
        if self.is_kinked:
            return Sides(arb(self.left), arb(1))
        if not self.is_smooth:  # ReLU^m with m ≥ 2
            return Sides(arb(0), arb(0))
        left = self.left + self.gap_series(arb(0), LEFT, 2)[1]
        right = self.right + self.gap_series(arb(0), RIGHT, 2)[1]
        return Sides(left, right)

    @cached_property
    @precision(BITS)
    def bends_at_zero(self) -> Sides:
        """σ″(−0) and σ″(+0), as balls."""
        if not self.is_smooth:
            return Sides(arb(0), arb(2 if self.power == 2 else 0))
        left = 2 * self.gap_series(arb(0), LEFT, 3)[2]
        right = 2 * self.gap_series(arb(0), RIGHT, 3)[2]
        return Sides(left, right)

    def __call__(self, t: arb, scale: float) -> arb:
        """σ_s(t) = σ_∞(t) + gap(s·t)/s, and σ_0 has the slopes of σ at 0 (Lemma 1.1).

        This is σ(s·t)/s, since σ_∞ is homogeneous. If the ball t holds 0, its number may lie on
        either side, so the result holds the values of both formulas.
        """
        if self.gap is None:
            return _broken_line(t, self.left, self.right) ** self.power
        if scale == 0:
            return _broken_line(t, self.slopes_at_zero.left, self.slopes_at_zero.right)
        limit = _broken_line(t, self.left, self.right)
        if scale == math.inf or t == 0:
            return limit
        possible_sides = [side for side in (LEFT, RIGHT) if not side * t < 0]
        gaps = [self.gap(abs(t) * scale, side) for side in possible_sides]
        return limit + gaps[0].union(gaps[-1]) / scale


def _broken_line(t: arb, left: Any, right: Any) -> arb:
    return left * t.min(0) + right * t.max(0)


def _gelu_gap(a: Any, side: int) -> Any:
    """z·Φ(z) − ReLU(z) = −a·Φ(−a)"""
    return -a * (a / arb(2).sqrt()).erfc() / 2


def _silu_gap(a: Any, side: int) -> Any:
    """z·logistic(z) − ReLU(z) = −a·logistic(−a)"""
    return -a * (-a).exp() / (1 + (-a).exp())


def _mish_gap(a: Any, side: int) -> Any:
    """z·tanh(log(1 + e^z)) − ReLU(z), where the tanh is 1 − 2/(e^2z + 2·e^z + 2)"""
    e = (-a).exp()
    if side == RIGHT:
        return -2 * a * e * e / (1 + 2 * e * (1 + e))
    return -a * (1 - 2 / (e * (e + 2) + 2))


def _softplus_gap(a: Any, side: int) -> Any:
    """log(1 + e^z) − log 2 − ReLU(z)"""
    return ((1 + (-a).exp()) / 2).log()


def _bent_identity_gap(a: Any, side: int) -> Any:
    """(√(z² + 1) − 1)/2 + z − (z + |z|/2)"""
    return (1 / ((a * a + 1).sqrt() + a) - 1) / 2


def _tanh_gap(a: Any, side: int) -> Any:
    return side * (2 / (1 + (-2 * a).exp()) - 1)


def _sigmoid_gap(a: Any, side: int) -> Any:
    """logistic(z) − 1/2"""
    return side * ((2 / (1 + (-a).exp()) - 1) / 2)


def _arctan_gap(a: Any, side: int) -> Any:
    return side * a.atan()


def _softsign_gap(a: Any, side: int) -> Any:
    return side * (1 - 1 / (1 + a))


@precision(BITS)
def _kinked(left: float) -> Activation:
    """σ′ jumps from `left` to 1."""
    variation = above(abs(arb(left)) + abs(1 - arb(left)))
    return Activation(left, 1.0, lipschitz=max(abs(left), 1.0), variation=variation)


@cache
@precision(BITS)
def _exponential(height: float, right: float) -> Activation:
    """σ is height·(e^z − 1) left of 0, so σ′ rises from 0 to `height` and then jumps to `right`."""

    def gap(a: Any, side: int) -> Any:
        return ((-a).exp() - 1) * arb(height if side == LEFT else 0)

    lipschitz = max(height, right)
    variation = above(height + abs(arb(right) - height))
    return Activation(0.0, right, lipschitz, variation, gap, gap_limits=Sides(-height, 0))


def _bounded(gap: Gap, slope: float, limit: Any) -> Activation:
    """σ is odd and tends to `limit`, so σ_∞ is 0. σ′ rises to `slope` at 0, and then falls."""
    limits = Sides(-limit, limit)
    return Activation(0.0, 0.0, lipschitz=slope, variation=2 * slope, gap=gap, gap_limits=limits)


RELU = _kinked(0.0)

_SELU_GAIN = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772

with precision(BITS):
    _WITHOUT_PARAMETERS = MappingProxyType({
        "relu": RELU,
        "abs": _kinked(-1.0),
        "gelu": Activation(0.0, 1.0, lipschitz=1.129, variation=1.5157, gap=_gelu_gap),
        "silu": Activation(0.0, 1.0, lipschitz=1.1, variation=1.3994, gap=_silu_gap),
        "mish": Activation(0.0, 1.0, lipschitz=1.089, variation=1.4021, gap=_mish_gap),
        "selu": _exponential(_SELU_GAIN * _SELU_ALPHA, _SELU_GAIN),
        "softplus": Activation(
            0.0, 1.0, lipschitz=1.0, variation=1.0, gap=_softplus_gap,
            gap_limits=Sides(-arb(2).log(), -arb(2).log()),
        ),
        "bent_identity": Activation(
            0.5, 1.5, lipschitz=1.5, variation=1.5, gap=_bent_identity_gap,
            gap_limits=Sides(-0.5, -0.5),
        ),
        "tanh": _bounded(_tanh_gap, slope=1.0, limit=1),
        "sigmoid": _bounded(_sigmoid_gap, slope=0.25, limit=0.5),
        "arctan": _bounded(_arctan_gap, slope=1.0, limit=arb.pi() / 2),
        "softsign": _bounded(_softsign_gap, slope=1.0, limit=1),
    })  # fmt: skip

PARAMETERS = MappingProxyType({"leaky_relu": ("alpha",), "elu": ("alpha",), "relu_power": ("m",)})
"""Their names, for each activation that has any."""

_POWERS = range(1, 101)


def activation(name: str, parameters: Mapping[str, float]) -> Activation | None:
    """The activation of this name, or None if the checker has no formula for it."""
    if name == "relu_power" and parameters["m"] in _POWERS:
        return Activation(0.0, 1.0, lipschitz=1.0, variation=1.0, power=int(parameters["m"]))
    if name == "leaky_relu" and parameters["alpha"] >= 0:
        return _kinked(float(parameters["alpha"]))
    if name == "elu" and parameters["alpha"] == 0:
        return RELU
    if name == "elu" and parameters["alpha"] > 0:
        return _exponential(float(parameters["alpha"]), 1.0)
    return _WITHOUT_PARAMETERS.get(name)
