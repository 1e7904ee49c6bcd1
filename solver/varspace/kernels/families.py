"""The codes by which kernels tell the smooth activations apart. Loads no Numba."""

from enum import IntEnum, auto


class Family(IntEnum):
    """Activations whose formulas differ only in up to two parameters."""

    RELU_POWER = auto()
    GELU = auto()
    SILU = auto()
    MISH = auto()
    ELU = auto()
    SOFTPLUS = auto()
    BENT_IDENTITY = auto()
    TANH = auto()
    ARCTAN = auto()
    SOFTSIGN = auto()
    SPLINE = auto()  # stands in for a user's σ; its pieces come with the shape
