"""σ, σ′ and σ″ of the built-in smooth activations. Each keeps its relative accuracy near 0."""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.arrays import Vector
from varspace.kernels.compiler import inner_kernel, kernel
from varspace.kernels.families import Family

Array = NDArray[np.float64]
Jet = tuple[float, float, float]

_UNDERFLOW = 600.0  # e^−a counts as 0 beyond this, since subnormal products are slow
_MISH_IS_LINEAR = 100.0  # to rounding, beyond this z; and e^2z does not overflow yet


@inner_kernel
def _decay(a: float) -> float:
    return 0.0 if a > _UNDERFLOW else math.exp(-a)


@inner_kernel
def _decay_and_drop(a: float) -> tuple[float, float]:
    """e^−a and e^−a − 1, for a ≥ 0. Only the smaller needs an exponential of its own."""
    if a < math.log(2.0):
        drop = math.expm1(-a)
        return 1 + drop, drop
    decay = _decay(a)
    return decay, decay - 1


@inner_kernel
def _logistic(z: float, decay: float) -> tuple[float, float]:
    """Its value and slope, from e^−|z|."""
    upper = 1 / (1 + decay)
    return upper if z > 0 else decay * upper, decay * upper * upper


@inner_kernel
def _relu_power(z: float, m: float) -> Jet:
    if z <= 0:
        return 0.0, 0.0, 0.0
    lower = 1.0
    for _ in range(int(m) - 2):
        lower *= z
    return lower * z * z, m * lower * z, m * (m - 1) * lower


@inner_kernel
def _gelu(z: float) -> Jet:
    density = _decay(z * z / 2) * (1 / math.sqrt(2 * math.pi))
    if density == 0:
        return (z, 1.0, 0.0) if z > 0 else (0.0, 0.0, 0.0)
    cumulative = math.erfc(-z * math.sqrt(0.5)) / 2
    return z * cumulative, cumulative + z * density, density * (2 - z * z)


@inner_kernel
def _silu(z: float) -> Jet:
    gate, rate = _logistic(z, _decay(abs(z)))
    return z * gate, gate + z * rate, rate * (2 + z * (1 - 2 * gate))


@inner_kernel
def _mish(z: float) -> Jet:
    if z > _MISH_IS_LINEAR:
        return z, 1.0, 0.0
    # tanh(log(1 + e)) = 1 − 2/D with e = exp(z) and D = e² + 2e + 2.
    e = _decay(-z)
    inverse = 1 / (e * (e + 2) + 2)
    gate = e * (e + 2) * inverse
    growth = 2 * e * (e + 1) * inverse
    rate = 2 * growth * inverse
    return z * gate, gate + z * rate, rate * (2 + z * (1 + e / (e + 1) - 2 * growth))


@inner_kernel
def _elu(z: float, left: float, right: float) -> Jet:
    if z > 0:
        return right * z, right, 0.0
    decay, drop = _decay_and_drop(-z)
    return left * drop, left * decay, left * decay


@inner_kernel
def _softplus(z: float) -> Jet:
    decay, drop = _decay_and_drop(abs(z))
    gate, rate = _logistic(z, decay)
    return (z if z > 0 else 0.0) + math.log1p(drop / 2), gate, rate


@inner_kernel
def _bent_identity(z: float) -> Jet:
    root = math.hypot(z, 1.0)
    inverse = 1 / root
    return z * (1 + z / (2 * (root + 1))), 1 + z * inverse / 2, inverse * inverse * inverse / 2


@inner_kernel
def _tanh(z: float, rate: float) -> Jet:
    decay, drop = _decay_and_drop(2 * rate * abs(z))
    inverse = 1 / (1 + decay)
    value = math.copysign(rate * drop * inverse, z)
    first = 4 * rate * rate * decay * inverse
    return value, first * inverse, -2 * value * first * inverse


@inner_kernel
def _arctan(z: float) -> Jet:
    first = 1 / (1 + z * z)
    return math.atan(z), first, -2 * z * first * first


@inner_kernel
def _softsign(z: float) -> Jet:
    inverse = 1 / (1 + abs(z))
    first = inverse * inverse
    return z * inverse, first, (-2.0 if z > 0 else 2.0) * first * inverse


@inner_kernel
def jet(family: int, a: float, b: float, z: float) -> Jet:
    """At one z. `a` and `b` are the family's parameters."""
    if family == Family.GELU:
        return _gelu(z)
    if family == Family.TANH:
        return _tanh(z, a)
    if family == Family.RELU_POWER:
        return _relu_power(z, a)
    if family == Family.SILU:
        return _silu(z)
    if family == Family.MISH:
        return _mish(z)
    if family == Family.ELU:
        return _elu(z, a, b)
    if family == Family.SOFTPLUS:
        return _softplus(z)
    if family == Family.BENT_IDENTITY:
        return _bent_identity(z)
    if family == Family.ARCTAN:
        return _arctan(z)
    if family == Family.SOFTSIGN:
        return _softsign(z)
    return math.nan, math.nan, math.nan


@inner_kernel
def spline_jet(pieces: Array, z: float) -> Jet:
    """pieces[side, cell] holds the least |z| of a cell, and the coefficients of a cubic in the
    distance from there, the highest first. The cells are even in 1/√(1 + |z|)."""
    side = int(z > 0)
    count = pieces.shape[1]
    cell = min(int(count * (1 - 1 / math.sqrt(1 + abs(z)))), count - 1)
    x = abs(z) - pieces[side, cell, 0]
    cubic = pieces[side, cell, 1]
    square = pieces[side, cell, 2]
    linear = pieces[side, cell, 3]
    constant = pieces[side, cell, 4]
    value = ((cubic * x + square) * x + linear) * x + constant
    slope = (3 * cubic * x + 2 * square) * x + linear
    return value, slope if side else -slope, 6 * cubic * x + 2 * square


@kernel
def fill(
    family: int, a: float, b: float, z: Vector, value: Vector, first: Vector, second: Vector
) -> None:
    """The jet at each entry of a vector."""
    for i in range(len(z)):
        value[i], first[i], second[i] = jet(family, a, b, z[i])
