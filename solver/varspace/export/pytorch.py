"""A network as a PyTorch module. PyTorch is imported on first use."""

from collections.abc import Callable
from functools import cache
from typing import Any

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.export.plain import PlainNetwork, to_plain
from varspace.model.activation import formulas_of, is_built_in
from varspace.model.network import Network


def to_torch(
    network: Network | PlainNetwork, *, activation: Callable[[Any], Any] | None = None
) -> Any:
    """A trainable float64 torch.nn.Module that maps shape (n, d) to (n,), as the network does.

    For your own σ, pass it again as `activation`, written for tensors.
    """
    plain = network if isinstance(network, PlainNetwork) else to_plain(network)
    if is_built_in(plain.activation) != (activation is None):
        raise InputError(
            "pass activation= a function of tensors for your own σ, and leave it out for a "
            f"built-in one; this network uses {plain.activation}"
        )
    return module_class()(plain, activation)


@cache
def module_class() -> type:
    """Made on first use, since PyTorch is optional."""
    try:
        import torch
    except ImportError as error:
        raise ImportError("to_torch needs PyTorch: install it, or use to_plain") from error

    def parameter(values: Array) -> Any:
        return torch.nn.Parameter(torch.tensor(values))

    class TorchNetwork(torch.nn.Module):
        def __init__(self, plain: PlainNetwork, function: Callable[[Any], Any] | None) -> None:
            super().__init__()
            sigma = formulas_of(plain.activation)
            self.name, self.settings = plain.activation.name, dict(plain.activation.parameters)
            self.function = function
            self.slopes = {"zero": sigma.at_zero, "infinity": sigma.at_infinity}
            self.weights = torch.nn.ParameterList(map(parameter, plain.weights))
            self.bias = parameter(plain.biases[0])
            self.intercept = parameter(plain.biases[-1])
            # An absent affine part must not appear in training.
            self.linear = parameter(plain.linear).requires_grad_(bool(plain.linear.any()))
            for k, labels in enumerate(plain.labels):
                for label in self.slopes:
                    self.register_buffer(f"{label}_{k}", torch.tensor(labels == label))

        def forward(self, X: Any) -> Any:
            function = self.function or _torch_function(self.name, **self.settings)
            z = X @ self.weights[0].T + self.bias
            for k in range(len(self.weights) - 1):
                h = function(z)
                for label, (left, right) in self.slopes.items():
                    limit = torch.where(z > 0, right * z, left * z)
                    h = torch.where(getattr(self, f"{label}_{k}"), limit, h)
                z = h @ self.weights[k + 1].T
            return (z + self.intercept)[..., 0] + X @ self.linear

    # Pickles name the class by its public place.
    TorchNetwork.__module__, TorchNetwork.__qualname__ = "varspace.export", "TorchNetwork"
    return TorchNetwork


def _torch_function(name: str, alpha: float = 0.0, m: float = 1) -> Callable[[Any], Any]:
    """A built-in σ for tensors. Those not listed have the same name in torch.nn.functional."""
    import torch
    from torch.nn import functional

    def softplus(z: Any) -> Any:
        # Subtracting log 2 would cancel at the small scales that stand in for σ_0.
        rise = torch.where(z > 0, z, 0.0)
        return rise + torch.log1p(torch.expm1(z - 2 * rise) / 2)

    own: dict[str, Callable[[Any], Any]] = {
        "leaky_relu": lambda z: functional.leaky_relu(z, alpha),
        "abs": torch.abs,
        "relu_power": lambda z: torch.relu(z) ** m,
        "elu": lambda z: functional.elu(z, alpha),
        "softplus": softplus,
        "bent_identity": lambda z: z * (1 + z / (2 * (torch.hypot(z, torch.ones_like(z)) + 1))),
        "sigmoid": lambda z: torch.tanh(z / 2) / 2,
        "arctan": torch.atan,
    }
    return own[name] if name in own else getattr(functional, name)
