"""PyTorch modules as activations. Whoever has one has imported PyTorch, so this file does not."""

import copy
import sys
from typing import Any

import numpy as np

from varspace.common.checks import Array

_PLAIN = {
    "ReLU": "relu", "SiLU": "silu", "Mish": "mish", "SELU": "selu", "Tanh": "tanh",
    "Softsign": "softsign",
}  # fmt: skip
_UNCENTRED = {"Sigmoid": "sigmoid", "Softplus": "softplus"}


def is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def _stock_name(module: Any) -> str | None:
    """None for a subclass or a module with hooks, which can compute anything."""
    kind = type(module).__name__
    is_stock = type(module) is getattr(sys.modules["torch"].nn, kind, None)
    return kind if is_stock and not (module._forward_hooks or module._forward_pre_hooks) else None


def built_in(module: Any) -> tuple[str, dict[str, float]] | None:
    """The name and parameters of the built-in activation that it computes, if there is one."""
    kind = _stock_name(module)
    if kind in _PLAIN:
        return _PLAIN[kind], {}
    if kind == "GELU" and module.approximate == "none":
        return "gelu", {}
    if kind == "LeakyReLU":
        name, alpha = "leaky_relu", module.negative_slope
    elif kind == "PReLU" and module.weight.numel() == 1:
        name, alpha = "leaky_relu", module.weight.item()
    elif kind == "ELU" or (kind == "CELU" and module.alpha == 1):
        name, alpha = "elu", module.alpha
    else:
        return None
    return (name, {"alpha": alpha}) if alpha >= 0 else None


def centred_form(module: Any) -> str | None:
    """The built-in activation that has the same σ_s, once σ(0) is taken off."""
    return _UNCENTRED.get(_stock_name(module) or "")


class ModuleFunction:
    """A module on NumPy arrays: a copy of it as it is now, in double precision."""

    def __init__(self, module: Any) -> None:
        self._module = copy.deepcopy(module).cpu().double()

    def __call__(self, z: Array) -> Array:
        torch = sys.modules["torch"]
        try:
            with torch.no_grad():
                return np.asarray(self._module(torch.from_numpy(np.ascontiguousarray(z, float))))
        except (RuntimeError, IndexError) as error:  # how PyTorch refuses a shape
            raise ValueError(str(error)) from error
