"""Proven covers of the family {σ_s}, in the largest difference on [−1, 1].

docs/mathematics/complexity.md derives every constant.
"""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.model.activations.activation import Activation, formulas_of

# The sizes M that are tried: 8 to each doubling, up to 2⁴⁰, since any of them gives a valid bound.
_DOUBLINGS = 40
_SIZES_PER_DOUBLING = 8
_SIZES: Array = np.unique(
    np.round(np.exp2(np.linspace(0.0, _DOUBLINGS, _DOUBLINGS * _SIZES_PER_DOUBLING + 1)))
)


def covers(activation: Activation) -> tuple[Array, Array]:
    """log M and η for several covers, whose functions have the Lipschitz constant of σ."""
    sigma = formulas_of(activation)
    if sigma.degree is not None:
        return np.zeros(1), np.zeros(1)
    if sigma.defects is not None:
        # The curve s ↦ σ_s has length at most 2·sqrt(A·B), for the defects A and B.
        # M points along it cover it.
        return np.log(_SIZES), math.sqrt(math.prod(sigma.defects)) / _SIZES
    # Only the Lipschitz constant is known: zigzags of k steps on each side of 0.
    return _SIZES * math.log(4), sigma.lipschitz / _SIZES
