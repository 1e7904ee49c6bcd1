"""The built-in activations: values, derivatives, and the bounds that proofs rest on.

docs/proofs.md derives each envelope. Every formula keeps its relative accuracy near 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import entr, expit, ndtr

from varspace.common.checks import Array

Slopes = tuple[float, float]
"""A function t ↦ slope·t with one slope left of 0 and one right of it."""

Jet = tuple[Array, Array, Array]
Envelope = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Formulas:
    """Everything that search and proofs need to know about one σ."""

    value: Callable[[Array], Array]
    jet: Callable[[Array], Jet]  # σ, σ′ and σ″
    at_zero: Slopes  # σ_0
    at_infinity: Slopes  # σ_∞
    lipschitz: float  # inf when there is none, or none is known
    degree: int | None = None  # of positive homogeneity; then scales do nothing
    parity: Literal[-1, 0, 1] = 0  # σ(−t) = parity·σ(t); 0 for neither
    curvature_at_zero: Slopes = (0.0, 0.0)  # σ″ just left and right of 0
    # For intervals [low, high]: bounds on max σ′ − min σ′, and on |σ‴| away from 0.
    envelope: Envelope | None = None
    # A line that stays below σ everywhere, as (slope, offset), with a slope near the one asked for.
    line_below: Callable[[Array], tuple[Array, Array]] | None = None
    linear_below: float = 1e-100  # σ = σ_0 to rounding for smaller |t|

    @property
    def kinks(self) -> list[tuple[float, Slopes]]:
        """The scale and slopes of each member σ_s that is piecewise linear and not zero."""
        if self.degree is not None:
            return [(1.0, self.at_zero)] if self.degree == 1 else []
        limits = [(0.0, self.at_zero), (math.inf, self.at_infinity)]
        return [(scale, slopes) for scale, slopes in limits if any(slopes)]


def kink(slopes: Slopes, t: Array) -> Array:
    """The piecewise linear function with these slopes."""
    return t * np.where(t > 0, slopes[1], slopes[0]) + 0.0


def _kink_jet(slopes: Slopes, z: Array) -> Jet:
    slope = np.where(z > 0, slopes[1], slopes[0])
    return z * slope, slope, np.zeros_like(z)


def kinked(left: float, right: float = 1.0) -> Formulas:
    """A positively homogeneous σ of degree 1."""
    slopes = (left, right)
    parity: Literal[-1, 0, 1] = -1 if left == right else 1 if left == -right else 0
    return Formulas(
        partial(kink, slopes), partial(_kink_jet, slopes), slopes, slopes,
        lipschitz=max(abs(left), abs(right)), degree=1, parity=parity,
    )  # fmt: skip


def _from_tails(tails: Callable[[Array], tuple[Array, Array]], slope_range: float) -> Envelope:
    """An envelope from bounds that hold on each half-line |z| ≥ a."""

    def envelope(low: Array, high: Array) -> tuple[Array, Array]:
        distance = np.clip(np.maximum(low, -high), 0.0, 1e50)
        spread, third = tails(distance)
        return np.where(distance > 0, spread, slope_range), third

    return envelope


def _decay(a: Array) -> Array:
    """At least e^(−a); stopping short of underflow keeps it fast and valid."""
    return np.exp(-np.minimum(a, 600.0))


def relu_power(m: int) -> Formulas:
    if m == 1:
        return kinked(0.0)

    def jet(z: Array) -> Jet:
        positive = np.maximum(z, 0.0)
        lower = positive ** (m - 2) * (z > 0)
        return lower * positive**2, m * lower * positive, m * (m - 1) * lower

    def envelope(low: Array, high: Array) -> tuple[Array, Array]:
        top = np.maximum(high, 0.0)
        return m * top ** (m - 1), m * (m - 1) * (m - 2) * top ** max(m - 3, 0) * (high > 0)

    return Formulas(
        lambda z: np.maximum(z, 0.0) ** m, jet, (0.0, 0.0), (0.0, 0.0), math.inf,
        degree=m, curvature_at_zero=(0.0, 2.0 * (m == 2)), envelope=envelope,
    )  # fmt: skip


def gelu() -> Formulas:
    def jet(z: Array) -> Jet:
        square = z * z
        cumulative, density = ndtr(z), _decay(square / 2) / math.sqrt(2 * math.pi)
        return z * cumulative, cumulative + z * density, density * (2 - square)

    def tails(a: Array) -> tuple[Array, Array]:
        bell = _decay(a * a / 2)
        third = np.minimum(0.78, 0.4 * bell * np.maximum(5.2, a * a * a))
        return bell * (0.5 + 0.4 * np.maximum(a, 1.0)), third

    bend = math.sqrt(2 / math.pi)
    return Formulas(
        lambda z: z * ndtr(z), jet, (0.5, 0.5), (0.0, 1.0), 1.129,
        curvature_at_zero=(bend, bend), envelope=_from_tails(tails, 1.258),
    )  # fmt: skip


def silu() -> Formulas:
    def jet(z: Array) -> Jet:
        gate = expit(z)
        rate = gate * expit(-z)
        return z * gate, gate + z * rate, rate * (2 + z * (1 - 2 * gate))

    def tails(a: Array) -> tuple[Array, Array]:
        decay = _decay(a)
        return (1 + np.maximum(a, 1.0)) * decay, np.minimum(1.0, (3 + a) * decay)

    return Formulas(
        lambda z: z * expit(z), jet, (0.5, 0.5), (0.0, 1.0), 1.1,
        curvature_at_zero=(0.5, 0.5), envelope=_from_tails(tails, 1.2),
    )  # fmt: skip


def mish() -> Formulas:
    # tanh(log(1 + e)) = 1 − 2/D with e = exp(z) and D = e² + 2e + 2.
    def value(z: Array) -> Array:
        e = np.exp(np.minimum(z, 100.0))
        return z * (e * (e + 2) / (e * (e + 2) + 2))

    def jet(z: Array) -> Jet:
        e = np.exp(np.minimum(z, 100.0))
        denominator = e * (e + 2) + 2
        gate, growth = e * (e + 2) / denominator, 2 * e * (e + 1) / denominator
        rate = 2 * growth / denominator
        return z * gate, gate + z * rate, rate * (2 + z * (1 + e / (e + 1) - 2 * growth))

    def tails(a: Array) -> tuple[Array, Array]:
        decay = _decay(a)
        return (1 + np.maximum(a, 1.0)) * decay, np.minimum(6.25, (9 + 5 * a) * decay)

    return Formulas(
        value, jet, (0.6, 0.6), (0.0, 1.0), 1.089,
        curvature_at_zero=(0.64, 0.64), envelope=_from_tails(tails, 1.46),
    )  # fmt: skip


def elu(alpha: float, gain: float = 1.0) -> Formulas:
    if alpha == 0:
        return kinked(0.0, gain)
    left = gain * alpha

    def value(z: Array) -> Array:
        return np.where(z > 0, gain * z, left * np.expm1(np.minimum(z, 0.0)))

    def jet(z: Array) -> Jet:
        bend = np.where(z > 0, 0.0, left * np.exp(np.minimum(z, 0.0)))
        return value(z), np.where(z > 0, gain, bend), bend

    def envelope(low: Array, high: Array) -> tuple[Array, Array]:
        tail = np.where(low > 0, 0.0, left * _decay(np.maximum(-high, 0.0)))
        return np.where((low <= 0) & (high >= 0), max(gain, left), tail), tail

    def line_below(slope: Array) -> tuple[Array, Array]:
        slope = np.clip(slope, 1e-30, gain)
        touching = np.minimum(np.log(slope / left), 0.0)
        return slope, value(touching) - slope * touching

    return Formulas(
        value, jet, (left, gain), (0.0, gain), max(gain, left),
        curvature_at_zero=(left, 0.0), envelope=envelope, line_below=line_below,
    )  # fmt: skip


def selu() -> Formulas:
    return elu(1.6732632423543772848170429916717, 1.0507009873554804934193349852946)


def softplus() -> Formulas:
    def value(z: Array) -> Array:
        return np.maximum(z, 0.0) + np.log1p(np.expm1(-np.abs(z)) / 2)

    def jet(z: Array) -> Jet:
        gate = expit(z)
        return value(z), gate, gate * expit(-z)

    def tails(a: Array) -> tuple[Array, Array]:
        decay = _decay(a)
        return decay, np.minimum(0.0963, decay)

    def line_below(slope: Array) -> tuple[Array, Array]:
        slope = np.clip(slope, 0.0, 1.0)
        return slope, entr(slope) + entr(1 - slope) - math.log(2)

    return Formulas(
        value, jet, (0.5, 0.5), (0.0, 1.0), 1.0,
        curvature_at_zero=(0.25, 0.25), envelope=_from_tails(tails, 1.0), line_below=line_below,
    )  # fmt: skip


def bent_identity() -> Formulas:
    def value(z: Array) -> Array:
        return z * (1 + z / (2 * (np.hypot(z, 1.0) + 1)))

    def jet(z: Array) -> Jet:
        inverse = 1 / np.sqrt(z * z + 1)
        return value(z), 1 + z * inverse / 2, inverse * inverse * inverse / 2

    def tails(a: Array) -> tuple[Array, Array]:
        square = 1 + a * a
        return 0.5 / square, np.minimum(0.43, 1.5 / (square * square))

    def line_below(slope: Array) -> tuple[Array, Array]:
        slope = np.clip(slope, 0.5, 1.5)
        return slope, np.sqrt((1.5 - slope) * (slope - 0.5)) - 0.5

    return Formulas(
        value, jet, (1.0, 1.0), (0.5, 1.5), 1.5,
        curvature_at_zero=(0.5, 0.5), envelope=_from_tails(tails, 1.0), line_below=line_below,
    )  # fmt: skip


def tanh(rate: float = 1.0) -> Formulas:
    """rate·tanh(rate·t); the centred sigmoid is rate = 1/2."""
    slope = rate * rate

    def jet(z: Array) -> Jet:
        level, decay = np.tanh(rate * z), _decay(2 * rate * np.abs(z))
        first = 4 * slope * decay / (1 + decay) ** 2
        return rate * level, first, -2 * rate * level * first

    def tails(a: Array) -> tuple[Array, Array]:
        sech_squared = np.minimum(1.0, 4 * _decay(2 * rate * a))
        return slope * sech_squared, slope * slope * np.minimum(2.0, 4 * sech_squared)

    return Formulas(
        lambda z: rate * np.tanh(rate * z), jet, (slope, slope), (0.0, 0.0), slope,
        parity=-1, envelope=_from_tails(tails, slope),
    )  # fmt: skip


def arctan() -> Formulas:
    def jet(z: Array) -> Jet:
        first = 1 / (1 + z * z)
        return np.arctan(z), first, -2 * z * first * first

    def tails(a: Array) -> tuple[Array, Array]:
        first = 1 / (1 + a * a)
        return first, np.minimum(2.0, 6 * first * first)

    return Formulas(
        np.arctan, jet, (1.0, 1.0), (0.0, 0.0), 1.0, parity=-1, envelope=_from_tails(tails, 1.0)
    )


def softsign() -> Formulas:
    def jet(z: Array) -> Jet:
        inverse = 1 / (1 + np.abs(z))
        first = inverse * inverse
        return z * inverse, first, np.where(z > 0, -2.0, 2.0) * first * inverse

    def tails(a: Array) -> tuple[Array, Array]:
        first = 1 / (1 + a) ** 2
        return first, 6 * first * first

    return Formulas(
        lambda z: z / (1 + np.abs(z)), jet, (1.0, 1.0), (0.0, 0.0), 1.0,
        parity=-1, curvature_at_zero=(2.0, -2.0), envelope=_from_tails(tails, 1.0),
    )  # fmt: skip


CATALOGUE: dict[str, tuple[Callable[..., Formulas], dict[str, float]]] = {
    "relu": (lambda: kinked(0.0), {}),
    "leaky_relu": (lambda alpha: kinked(alpha), {"alpha": 0.01}),
    "abs": (lambda: kinked(-1.0), {}),
    "relu_power": (relu_power, {"m": 2}),
    "gelu": (gelu, {}),
    "silu": (silu, {}),
    "mish": (mish, {}),
    "elu": (elu, {"alpha": 1.0}),
    "selu": (selu, {}),
    "softplus": (softplus, {}),
    "bent_identity": (bent_identity, {}),
    "tanh": (tanh, {}),
    "sigmoid": (lambda: tanh(0.5), {}),
    "arctan": (arctan, {}),
    "softsign": (softsign, {}),
}
"""Each name's builder and the defaults of its parameters."""
