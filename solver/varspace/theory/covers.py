"""Proven covers of the family {σ_s}, in the largest difference on [−1, 1].

docs/complexity.md derives every constant.
"""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.model.activation import Activation, formulas_of, is_built_in

# With D(z) = zσ′(z) − σ(z): bounds on sup |D| and on sup |D|/z².
_DEFECTS = {
    "gelu": (2 / (math.e * math.sqrt(2 * math.pi)), 1 / math.sqrt(2 * math.pi)),
    "silu": (1 / 2, 1 / 4),
    "mish": (1.3 / 2, 1.3 / 4),
    "softplus": (math.log(2), 1 / 8),
    "bent_identity": (1 / 2, 1 / 4),
    "tanh": (1.0, 2 / 3**1.5),
    "sigmoid": (1 / 2, 1 / (4 * 3**1.5)),
    "arctan": (math.pi / 2, 3**1.5 / 16),
    "softsign": (1.0, 1.0),
}
_SIZES: Array = np.unique(np.round(np.exp2(np.linspace(0.0, 40.0, 321))))


def defects(activation: Activation) -> tuple[float, float]:
    """The two bounds on D, for a built-in σ that is not homogeneous."""
    if activation.name in ("elu", "selu"):
        left = formulas_of(activation).at_zero[0]
        return left, left / 2
    return _DEFECTS[activation.name]


def covers(activation: Activation) -> tuple[Array, Array]:
    """log M and η for several covers, whose functions have the Lipschitz constant of σ."""
    sigma = formulas_of(activation)
    if sigma.degree is not None:
        return np.zeros(1), np.zeros(1)
    if is_built_in(activation):
        # The curve s ↦ σ_s has length at most 2·sqrt(A·B); M points along it cover it.
        return np.log(_SIZES), math.sqrt(math.prod(defects(activation))) / _SIZES
    # Only the Lipschitz constant is known: zigzags of k steps on each side of 0.
    return _SIZES * math.log(4), sigma.lipschitz / _SIZES
