"""The built-in activations. A smooth σ is σ_∞ plus a gap, which is written in a = |z|."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from flint import arb, arb_series

from varspace.check.arithmetic import BITS, above
from varspace.check.precision import precision
from varspace.check.witness import CheckerFault

Gap = Callable[[Any, int], Any]  # of a ball or a power series a, and the sign of z
with precision(BITS):
    _MINUS_LN2 = -arb(2).log()
    _HALF_PI = arb.pi() / 2


@dataclass(frozen=True, eq=False)
class Activation:
    left: float  # the slopes of σ_∞
    right: float
    lipschitz: float
    variation: float  # at least |σ′(−∞)| plus the total variation of σ′
    gap: Gap | None = None  # None if σ is σ_∞ to this `power`
    limits: tuple[Any, Any] = (0, 0)  # of the gap at ∓∞, towards which it is monotone from a = 6 on
    power: int = 1

    @property
    def is_kinked(self) -> bool:  # then `right` is 1
        return self.gap is None and self.power == 1

    def series(self, z: arb, side: int, terms: int) -> list[arb]:
        """The gap's Taylor coefficients at z, by its formula on that side of 0."""
        if self.gap is None:
            raise CheckerFault("it asked for the series of an activation that has no gap")
        found = self.gap(arb_series([side * z, side], prec=terms), side)
        if found.prec < terms:  # the missing coefficients would read as 0
            raise CheckerFault(f"python-flint gave {found.prec} terms of a series, not {terms}")
        return [found[k] for k in range(terms)]

    @cached_property
    @precision(BITS)
    def at_zero(self) -> tuple[list[arb], list[arb]]:
        """σ′ left and right of 0, and then σ″."""
        if self.gap is None:
            return [arb(self.left), arb(int(self.power == 1))], [arb(0), arb(2 * (self.power == 2))]
        before, after = (self.series(arb(0), side, 3) for side in (-1, 1))
        return [before[1] + self.left, after[1] + self.right], [2 * before[2], 2 * after[2]]

    def __call__(self, t: arb, scale: float) -> arb:
        """σ_s(t)"""
        left, right = self.at_zero[0] if self.gap and scale == 0 else (self.left, self.right)
        kink = (left * t.min(0) + right * t.max(0)) ** self.power
        if self.gap is None or scale in (0, float("inf")) or t == 0:
            return kink
        gaps = [self.gap(abs(t) * scale, side) for side in (-1, 1) if not side * t < 0]
        return kink + gaps[0].union(gaps[-1]) / scale


@precision(BITS)
def _kinked(left: float) -> Activation:
    return Activation(left, 1.0, max(abs(left), 1.0), above(abs(arb(left)) + abs(1 - arb(left))))


@cache
@precision(BITS)
def _elu(left: float, right: float) -> Activation:
    def gap(a: Any, side: int) -> Any:
        return ((-a).exp() - 1) * arb(left * (side < 0))

    variation = above(left + abs(arb(right) - left))
    return Activation(0.0, right, max(left, right), variation, gap, (-left, 0))


def _mish(a: Any, side: int) -> Any:
    e = (-a).exp()
    return -2 * a * e * e / (1 + 2 * e * (1 + e)) if side > 0 else -a * (1 - 2 / (e * (e + 2) + 2))


@precision(BITS)
def _odd(slope: float, limit: Any, half: Callable[[Any], Any]) -> Activation:
    """σ_∞ is 0, and σ′ rises to `slope` at 0 and then falls."""
    return Activation(0.0, 0.0, slope, 2 * slope, lambda a, side: side * half(a), (-limit, limit))


RELU = _kinked(0.0)
_FIXED = {
    "relu": RELU,
    "abs": _kinked(-1.0),
    "gelu": Activation(0.0, 1.0, 1.129, 1.5157, lambda a, _: -a * (a / arb(2).sqrt()).erfc() / 2),
    "silu": Activation(0.0, 1.0, 1.1, 1.3994, lambda a, _: -a * (-a).exp() / (1 + (-a).exp())),
    "mish": Activation(0.0, 1.0, 1.089, 1.4021, _mish),
    "selu": _elu(1.0507009873554805 * 1.6732632423543772, 1.0507009873554805),
    "softplus": Activation(
        0, 1, 1, 1, lambda a, _: ((1 + (-a).exp()) / 2).log(), (_MINUS_LN2,) * 2
    ),
    "bent_identity": Activation(
        0.5, 1.5, 1.5, 1.5, lambda a, _: (1 / ((a * a + 1).sqrt() + a) - 1) / 2, (-0.5, -0.5)
    ),
    "tanh": _odd(1.0, 1, lambda a: 2 / (1 + (-2 * a).exp()) - 1),
    "sigmoid": _odd(0.25, 0.5, lambda a: (2 / (1 + (-a).exp()) - 1) / 2),
    "arctan": _odd(1.0, _HALF_PI, lambda a: a.atan()),
    "softsign": _odd(1.0, 1, lambda a: 1 - 1 / (1 + a)),
}


def activation(name: str, parameters: Mapping[str, float]) -> Activation | None:
    if name == "relu_power" and (m := parameters["m"]) >= 1 and m == int(m):
        return Activation(0.0, 1.0, 1.0, 1.0, power=int(m))
    if name in ("elu", "leaky_relu") and (alpha := float(parameters["alpha"])) >= 0:
        return _elu(alpha, 1.0) if name == "elu" and alpha else _kinked(alpha)
    return _FIXED.get(name)
