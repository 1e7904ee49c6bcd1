"""A network as plain weights for σ itself, or as a PyTorch module.

docs/mathematics/export.md derives the bound on the error.
"""

from varspace.export.plain import PlainNetwork, to_plain
from varspace.export.pytorch import module_class, to_torch

__all__ = ["PlainNetwork", "to_plain", "to_torch"]


def __getattr__(name: str) -> type:
    if name in ("TorchNetwork", "TorchPolynomial"):  # where pickle looks for them
        return module_class(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
