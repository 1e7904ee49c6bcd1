"""How many integer vectors with n entries have an ℓ¹ norm of at most K: N(n, K).

docs/mathematics/entropy.md derives both bounds. Arguments are whole numbers, held as floats.
"""

import math

import numpy as np
from scipy.special import betaln, logsumexp

from varspace.common.checks import Array

_NEIGHBOURS = np.arange(-8, 9)  # the terms around the largest one, which are all of a small sum
_BELOW = 1 - 1e-7  # betaln subtracts log-gammas up to a million times the size of its result


def log_count_above(n: Array, radius: Array) -> Array:
    """At least log N(n, radius)."""
    ratio = np.where(radius > 0, radius, 1.0) / n
    return np.where(radius > 0, radius * np.arcsinh(1 / ratio) + n * np.arcsinh(ratio), 0.0)


def log_count_below(n: Array, radius: Array) -> Array:
    """At most log N(n, radius): some of the terms of Σ 2^i·C(n, i)·C(radius, i)."""
    n = n[..., None]
    radius = radius[..., None]
    nonzero = np.round(2 * n * radius / (n + radius + np.hypot(n, radius))) + _NEIGHBOURS
    kept = np.clip(nonzero, 0, np.minimum(n, radius))
    terms = kept * math.log(2) + _log_binomial(n, kept) + _log_binomial(radius, kept)
    return _BELOW * logsumexp(np.where(kept == nonzero, terms, -np.inf), axis=-1)


def _log_binomial(n: Array, k: Array) -> Array:
    return -np.log1p(n) - betaln(n - k + 1, k + 1)


def counts_up_to(most: float, per_doubling: int) -> Array:
    """Whole numbers from 1 to `most`, in steps of about the factor 2^(1/per_doubling)."""
    powers = np.exp2(np.arange(math.ceil(per_doubling * math.log2(most)) + 1) / per_doubling)
    return np.unique(np.minimum(np.round(powers), most))
