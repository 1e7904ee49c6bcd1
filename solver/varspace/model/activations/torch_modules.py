"""PyTorch modules as activations. Whoever has one has imported PyTorch, so this file does not."""

import copy
import sys
from typing import Any

import numpy as np

from varspace.common.checks import Array

NAMES = {
    "ReLU": "relu",
    "LeakyReLU": "leaky_relu",
    "GELU": "gelu",
    "SiLU": "silu",
    "Mish": "mish",
    "ELU": "elu",
    "SELU": "selu",
    "Softplus": "softplus",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "Softsign": "softsign",
}
"""Of the built-in activations, by the module that computes each up to a constant."""

_UNCENTRED = ("Sigmoid", "Softplus")
_ALPHAS = {"LeakyReLU": "negative_slope", "ELU": "alpha"}


def is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def is_compiled(value: Any) -> bool:
    """Whether it came from torch.export or TorchScript."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    kinds = (torch.export.ExportedProgram, torch.fx.GraphModule, torch.jit.ScriptModule)
    return isinstance(value, kinds)


def is_stock(module: Any) -> bool:
    return type(module) is getattr(sys.modules["torch"].nn, type(module).__name__, None)


def has_hooks(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def parameters_of(module: Any) -> dict[str, float]:
    """Those of the activation that `NAMES` gives for it."""
    attribute = _ALPHAS.get(type(module).__name__)
    return {} if attribute is None else {"alpha": getattr(module, attribute)}


def _stock_name(module: Any) -> str | None:
    """None for a subclass or a module with hooks, which can compute anything."""
    return type(module).__name__ if is_stock(module) and not has_hooks(module) else None


def built_in(module: Any) -> tuple[str, dict[str, float]] | None:
    """The name and parameters of the built-in activation that it computes, if there is one."""
    kind = _stock_name(module)
    if kind in _UNCENTRED or (kind == "GELU" and module.approximate != "none"):
        return None
    if kind in NAMES:
        name = NAMES[kind]
        parameters = parameters_of(module)
    elif kind == "PReLU" and module.weight.numel() == 1:
        name = "leaky_relu"
        parameters = {"alpha": module.weight.item()}
    elif kind == "CELU" and module.alpha == 1:
        name = "elu"
        parameters = {"alpha": module.alpha}
    else:
        return None
    return (name, parameters) if parameters.get("alpha", 0) >= 0 else None


def centred_form(module: Any) -> str | None:
    """The built-in activation that has the same σ_s, once σ(0) is taken off."""
    return NAMES[kind] if (kind := _stock_name(module)) in _UNCENTRED else None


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
