"""A network as a PyTorch module. PyTorch is imported on first use."""

import importlib
from collections.abc import Callable
from typing import Any

from varspace.common.errors import InputError
from varspace.export.plain import PlainNetwork, to_plain
from varspace.model.activations.activation import is_built_in
from varspace.model.network.network import Network


def to_torch(
    network: Network | PlainNetwork, *, activation: Callable[[Any], Any] | None = None
) -> Any:
    """A trainable float64 torch.nn.Module that maps shape (n, d) to (n,), or (n, T) for T outputs.

    For your own σ, pass it again as `activation`, written for tensors.
    """
    plain = network if isinstance(network, PlainNetwork) else to_plain(network)
    if is_built_in(plain.activation) != (activation is None):
        raise InputError(
            "pass activation= a function of tensors for your own σ, and leave it out for a "
            f"built-in one; this network uses {plain.activation}"
        )
    return module_class()(plain, activation)


def module_class(name: str = "TorchNetwork") -> type:
    """Imported on first use, since PyTorch is optional."""
    try:
        module = importlib.import_module("varspace.export.torch_module")
    except ImportError as error:
        raise ImportError("to_torch needs PyTorch: install it, or use to_plain") from error
    return getattr(module, name)
