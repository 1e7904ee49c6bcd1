"""PyTorch's Hardtanh and ReLU6. They are not built in, so they are imported as a σ of your own."""

from functools import cache, partial

import numpy as np

from varspace.common.errors import InputError
from varspace.model.activations.activation import Activation

LIMITS = {"hardtanh": (-1.0, 1.0), "relu6": (0.0, 6.0)}


@cache  # activations are equal only if they share their function
def hardtanh(low: float, high: float) -> Activation:
    """t clipped to [low, high]. Its slope goes from 0 to 1 and back, so both constants are 1."""
    if not low <= 0 <= high:
        raise InputError(
            f"Hardtanh({low:g}, {high:g}) is not 0 at 0; use limits with min_val ≤ 0 ≤ max_val, "
            "and move the difference into the biases"
        )
    names = {limits: name for name, limits in LIMITS.items()}
    name = names.get((low, high), f"hardtanh[{low:g}, {high:g}]")
    return Activation(name, partial(np.clip, a_min=low, a_max=high), lipschitz=1, variation=1)
