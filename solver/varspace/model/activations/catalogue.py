"""The built-in activations: their values, and the bounds that proofs rest on.

docs/mathematics/activations.md derives each envelope, docs/mathematics/export.md each tail and
docs/mathematics/complexity.md the defects.
Every formula keeps its relative accuracy near 0. Values are in NumPy, so that evaluating a network
needs no Numba; derivatives are in kernels/jets.py.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from varspace.common.checks import Array
from varspace.kernels.families import Family
from varspace.model.activations.formulas import (
    CompiledJet,
    Envelope,
    Formulas,
    Jet,
    Slopes,
    kink,
    rounded_up,
)

_FARTHEST = 1e50  # a bound from here on holds further out too, and a⁴ does not overflow yet
_UNDERFLOW = 600.0  # e^−a is still far from the subnormal numbers, which are slow
_MISH_IS_LINEAR = 100.0  # to rounding, beyond this z; and e^2z does not overflow yet


def _kink_jet(slopes: Slopes, z: Array) -> Jet:
    slope = np.where(z > 0, slopes[1], slopes[0])
    return z * slope, slope, np.zeros_like(z)


def _variation(left: float, right: float) -> float:
    """Of a slope that goes from 0 straight to `left`, and then to `right`."""
    return rounded_up(abs(Fraction(left)) + abs(Fraction(right) - Fraction(left)))


def kinked(left: float, right: float = 1.0) -> Formulas:
    """A positively homogeneous σ of degree 1."""
    slopes = (left, right)
    parity: Literal[-1, 0, 1] = -1 if left == right else 1 if left == -right else 0
    return Formulas(
        value=partial(kink, slopes),
        jet=partial(_kink_jet, slopes),
        at_zero=slopes,
        at_infinity=slopes,
        lipschitz=max(abs(left), abs(right)),
        degree=1,
        parity=parity,
        slope_variation=_variation(left, right),
    )


def _from_tails(tails: Callable[[Array], tuple[Array, Array]], slope_range: float) -> Envelope:
    """An envelope from bounds that hold on each half-line |z| ≥ a."""

    def envelope(low: Array, high: Array) -> tuple[Array, Array]:
        distance = np.clip(np.maximum(low, -high), 0.0, _FARTHEST)
        spread, third = tails(distance)
        return np.where(distance > 0, spread, slope_range), third

    return envelope


def _decay(a: Array) -> Array:
    """At least e^(−a); stopping short of underflow keeps it fast and valid."""
    return np.exp(-np.minimum(a, _UNDERFLOW))


def relu_power(m: int) -> Formulas:
    if m == 1:
        return kinked(0.0)

    def envelope(low: Array, high: Array) -> tuple[Array, Array]:
        top = np.maximum(high, 0.0)
        return m * top ** (m - 1), m * (m - 1) * (m - 2) * top ** max(m - 3, 0) * (high > 0)

    return Formulas(
        value=lambda z: np.maximum(z, 0.0) ** m,
        jet=CompiledJet(Family.RELU_POWER, (float(m), 0.0)),
        at_zero=(0.0, 0.0),
        at_infinity=(0.0, 0.0),
        lipschitz=math.inf,
        degree=m,
        curvature_at_zero=(0.0, 2.0 * (m == 2)),
        envelope=envelope,
    )


def gelu() -> Formulas:
    def tails(a: Array) -> tuple[Array, Array]:
        bell = _decay(a * a / 2)
        third = np.minimum(0.78, 0.4 * bell * np.maximum(5.2, a * a * a))
        return bell * (0.5 + 0.4 * np.maximum(a, 1.0)), third

    bend = math.sqrt(2 / math.pi)
    return Formulas(
        value=lambda z: z * ndtr(z),
        jet=CompiledJet(Family.GELU),
        at_zero=(0.5, 0.5),
        at_infinity=(0.0, 1.0),
        lipschitz=1.129,
        curvature_at_zero=(bend, bend),
        envelope=_from_tails(tails, 1.258),
        fourth=1.6,
        tail=0.4,
        defects=(bend / math.e, bend / 2),
        slope_variation=1.5157,
    )


def silu() -> Formulas:
    def tails(a: Array) -> tuple[Array, Array]:
        decay = _decay(a)
        return (1 + np.maximum(a, 1.0)) * decay, np.minimum(1.0, (3 + a) * decay)

    return Formulas(
        value=lambda z: z * expit(z),
        jet=CompiledJet(Family.SILU),
        at_zero=(0.5, 0.5),
        at_infinity=(0.0, 1.0),
        lipschitz=1.1,
        curvature_at_zero=(0.5, 0.5),
        envelope=_from_tails(tails, 1.2),
        fourth=2.0,
        tail=1 / math.e,
        defects=(1 / 2, 1 / 4),
        slope_variation=1.3994,
    )


def mish() -> Formulas:
    # tanh(log(1 + e)) = 1 − 2/D with e = exp(z) and D = e² + 2e + 2.
    def value(z: Array) -> Array:
        e = np.exp(np.minimum(z, _MISH_IS_LINEAR))
        return z * (e * (e + 2) / (e * (e + 2) + 2))

    def tails(a: Array) -> tuple[Array, Array]:
        decay = _decay(a)
        return (1 + np.maximum(a, 1.0)) * decay, np.minimum(6.25, (9 + 5 * a) * decay)

    return Formulas(
        value=value,
        jet=CompiledJet(Family.MISH),
        at_zero=(0.6, 0.6),
        at_infinity=(0.0, 1.0),
        lipschitz=1.089,
        curvature_at_zero=(0.64, 0.64),
        envelope=_from_tails(tails, 1.46),
        fourth=122.0,
        tail=1 / math.e,
        defects=(1.3 / 2, 1.3 / 4),
        slope_variation=1.4021,
    )


def elu(alpha: float, gain: float = 1.0) -> Formulas:
    if alpha == 0:
        return kinked(0.0, gain)
    left = gain * alpha

    def value(z: Array) -> Array:
        return np.where(z > 0, gain * z, left * np.expm1(np.minimum(z, 0.0)))

    def envelope(low: Array, high: Array) -> tuple[Array, Array]:
        tail = np.where(low > 0, 0.0, left * _decay(np.maximum(-high, 0.0)))
        return np.where((low <= 0) & (high >= 0), max(gain, left), tail), tail

    return Formulas(
        value=value,
        jet=CompiledJet(Family.ELU, (left, gain)),
        at_zero=(left, gain),
        at_infinity=(0.0, gain),
        lipschitz=max(gain, left),
        curvature_at_zero=(left, 0.0),
        envelope=envelope,
        fourth=left,
        tail=left,
        defects=(left, left / 2),
        slope_variation=_variation(left, gain),
    )


def selu() -> Formulas:
    return elu(1.6732632423543772848170429916717, 1.0507009873554804934193349852946)


def softplus() -> Formulas:
    def value(z: Array) -> Array:
        return np.maximum(z, 0.0) + np.log1p(np.expm1(-np.abs(z)) / 2)

    def tails(a: Array) -> tuple[Array, Array]:
        decay = _decay(a)
        return decay, np.minimum(0.0963, decay)

    return Formulas(
        value=value,
        jet=CompiledJet(Family.SOFTPLUS),
        at_zero=(0.5, 0.5),
        at_infinity=(0.0, 1.0),
        lipschitz=1.0,
        curvature_at_zero=(0.25, 0.25),
        envelope=_from_tails(tails, 1.0),
        fourth=0.25,
        tail=math.log(2),
        defects=(math.log(2), 1 / 8),
        slope_variation=1.0,
    )


def bent_identity() -> Formulas:
    def value(z: Array) -> Array:
        return z * (1 + z / (2 * (np.hypot(z, 1.0) + 1)))

    def tails(a: Array) -> tuple[Array, Array]:
        square = 1 + a * a
        return 0.5 / square, np.minimum(0.43, 1.5 / (square * square))

    return Formulas(
        value=value,
        jet=CompiledJet(Family.BENT_IDENTITY),
        at_zero=(1.0, 1.0),
        at_infinity=(0.5, 1.5),
        lipschitz=1.5,
        curvature_at_zero=(0.5, 0.5),
        envelope=_from_tails(tails, 1.0),
        fourth=1.5,
        tail=0.5,
        defects=(1 / 2, 1 / 4),
        slope_variation=1.5,
    )


def tanh(rate: float = 1.0) -> Formulas:
    """rate·tanh(rate·t); the centred sigmoid is rate = 1/2."""
    slope = rate * rate

    def tails(a: Array) -> tuple[Array, Array]:
        sech_squared = np.minimum(1.0, 4 * _decay(2 * rate * a))
        return slope * sech_squared, slope * slope * np.minimum(2.0, 4 * sech_squared)

    return Formulas(
        value=lambda z: rate * np.tanh(rate * z),
        jet=CompiledJet(Family.TANH, (rate, 0.0)),
        at_zero=(slope, slope),
        at_infinity=(0.0, 0.0),
        lipschitz=slope,
        parity=-1,
        envelope=_from_tails(tails, slope),
        fourth=7 * rate**5,
        tail=rate,
        defects=(rate, 2 * rate**3 / 3**1.5),
        slope_variation=2 * slope,
    )


def arctan() -> Formulas:
    def tails(a: Array) -> tuple[Array, Array]:
        first = 1 / (1 + a * a)
        return first, np.minimum(2.0, 6 * first * first)

    return Formulas(
        value=np.arctan,
        jet=CompiledJet(Family.ARCTAN),
        at_zero=(1.0, 1.0),
        at_infinity=(0.0, 0.0),
        lipschitz=1.0,
        parity=-1,
        envelope=_from_tails(tails, 1.0),
        fourth=6.0,
        tail=math.pi / 2,
        defects=(math.pi / 2, 3**1.5 / 16),
        slope_variation=2.0,
    )


def softsign() -> Formulas:
    def tails(a: Array) -> tuple[Array, Array]:
        first = 1 / (1 + a) ** 2
        return first, 6 * first * first

    return Formulas(
        value=lambda z: z / (1 + np.abs(z)),
        jet=CompiledJet(Family.SOFTSIGN),
        at_zero=(1.0, 1.0),
        at_infinity=(0.0, 0.0),
        lipschitz=1.0,
        parity=-1,
        curvature_at_zero=(2.0, -2.0),
        envelope=_from_tails(tails, 1.0),
        fourth=24.0,
        tail=1.0,
        defects=(1.0, 1.0),
        slope_variation=2.0,
    )


class Entry(NamedTuple):
    build: Callable[..., Formulas]
    defaults: dict[str, float]  # of its parameters


CATALOGUE = {
    "relu": Entry(lambda: kinked(0.0), {}),
    "leaky_relu": Entry(lambda alpha: kinked(alpha), {"alpha": 0.01}),
    "abs": Entry(lambda: kinked(-1.0), {}),
    "relu_power": Entry(relu_power, {"m": 2}),
    "gelu": Entry(gelu, {}),
    "silu": Entry(silu, {}),
    "mish": Entry(mish, {}),
    "elu": Entry(elu, {"alpha": 1.0}),
    "selu": Entry(selu, {}),
    "softplus": Entry(softplus, {}),
    "bent_identity": Entry(bent_identity, {}),
    "tanh": Entry(tanh, {}),
    "sigmoid": Entry(lambda: tanh(0.5), {}),
    "arctan": Entry(arctan, {}),
    "softsign": Entry(softsign, {}),
}
