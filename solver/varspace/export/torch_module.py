"""The module that `to_torch` returns. Both torch.export and TorchScript compile its `forward`."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.export.plain import PlainNetwork
from varspace.model.activations.activation import formulas_of
from varspace.model.free.monomials import PolynomialTerms

_RECORD = "activation_"  # starts the key under which a state dict records σ


def _parameter(values: Array) -> Any:
    return torch.nn.Parameter(torch.tensor(values))


class TorchPolynomial(torch.nn.Module):
    def __init__(self, terms: PolynomialTerms) -> None:
        super().__init__()
        self.coefficients = _parameter(terms.coefficients)
        for name in ("shift", "scale", "exponents"):
            self.register_buffer(name, torch.tensor(getattr(terms, name)))

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        u = (X - self.shift) / self.scale
        return (u.unsqueeze(-2) ** self.exponents).prod(-1) @ self.coefficients


class TorchNetwork(torch.nn.Module):
    _version = 2  # PyTorch notes it in a state dict; version 1 has no polynomial

    def __init__(self, plain: PlainNetwork, function: Callable[[Any], Any] | None) -> None:
        super().__init__()
        sigma = formulas_of(plain.activation)
        self.name = plain.activation.name
        self.settings = dict(plain.activation.parameters)
        self.function = function
        self.slopes = {"zero": sigma.at_zero, "infinity": sigma.at_infinity}
        self.weights = torch.nn.ParameterList(map(_parameter, plain.weights))
        self.bias = _parameter(plain.biases[0])
        self.intercept = _parameter(plain.biases[-1])
        # An absent affine part must not appear in training.
        self.linear = _parameter(plain.linear).requires_grad_(bool(plain.linear.any()))
        # A list of none or one, which adds nothing to the state dict when it is empty.
        terms = [] if plain.polynomial is None else [plain.polynomial]
        self.polynomial = torch.nn.ModuleList(map(TorchPolynomial, terms))
        for k, labels in enumerate(plain.labels):
            for label in self.slopes:
                self.register_buffer(f"{label}_{k}", torch.tensor(labels == label))
        self._describe_sigma()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # The first release's pickles lack these parts.
        self._describe_sigma()
        self._modules.setdefault("polynomial", torch.nn.ModuleList())

    def _describe_sigma(self) -> None:
        """As attributes of types that TorchScript knows, and as an entry of the state dict."""
        self._alpha, self._m = (float(self.settings.get(name, 1)) for name in ("alpha", "m"))
        self._limits = [(float(left), float(right)) for left, right in self.slopes.values()]
        settings = (f"{name}={float(value)!r}" for name, value in self.settings.items())
        self._label = " ".join([self.name, *settings])
        if self.function is not None:
            self._label += " (own)"
        # In the key too, since a scripted module compares only keys and shapes.
        self._key = _RECORD + re.sub(r"\W", "_", self._label, flags=re.ASCII)
        text = torch.tensor(list(self._label.encode()), dtype=torch.uint8, device=self.bias.device)
        self.register_buffer(self._key, text)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        for key, text in state.items():
            if key.startswith(prefix + _RECORD):
                label = bytes(text.byte().tolist()).decode(errors="replace")
                if label != self._label:
                    raise InputError(
                        f"the state dict is of a network with the activation {label}, but this "
                        f"module has {self._label}; load it into a module with the same one"
                    )
        # The first release recorded no σ. `state` is PyTorch's own copy.
        state.setdefault(prefix + self._key, self.get_buffer(self._key))
        super()._load_from_state_dict(state, prefix, *others)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        X = X.to(self.bias.dtype)
        masks: list[torch.Tensor] = []  # for each layer, of σ_0 and then of σ_∞
        for name, mask in self.named_buffers():
            if name.startswith("zero_") or name.startswith("infinity_"):
                masks.append(mask)
        z = X
        for k, matrix in enumerate(self.weights):
            if k == 0:
                z = X @ matrix.T + self.bias
            else:
                h = self._sigma(z)
                for place, (left, right) in enumerate(self._limits):
                    limit = torch.where(z > 0, right * z, left * z)
                    h = torch.where(masks[2 * (k - 1) + place], limit, h)
                z = h @ matrix.T
        values = z + self.intercept
        if self.linear.dim() == 1:  # one output has no axis of its own
            values = values[..., 0]
        values = values + X @ self.linear
        for terms in self.polynomial:
            values = values + terms(X)
        return values

    def _sigma(self, z: torch.Tensor) -> torch.Tensor:
        if self.function is not None:
            return self.function(z)
        return _built_in(z, self.name, self._alpha, self._m)


# Pickles name the classes by their public place.
TorchNetwork.__module__ = TorchPolynomial.__module__ = "varspace.export"


def _built_in(z: torch.Tensor, name: str, alpha: float, m: float) -> torch.Tensor:
    """A chain of tests, since TorchScript has no tables of functions."""
    if name == "relu":
        return torch.relu(z)
    if name == "leaky_relu":
        return functional.leaky_relu(z, alpha)
    if name == "abs":
        return torch.abs(z)
    if name == "relu_power":
        return torch.relu(z) ** m
    if name == "elu":
        return functional.elu(z, alpha)
    if name == "selu":
        return functional.selu(z)
    if name == "gelu":
        return functional.gelu(z)
    if name == "silu":
        return functional.silu(z)
    if name == "mish":
        return functional.mish(z)
    if name == "softsign":
        return functional.softsign(z)
    if name == "softplus":
        # Subtracting log 2 would cancel at the small scales that stand in for σ_0.
        rise = torch.where(z > 0, z, 0.0)
        return rise + torch.log1p(torch.expm1(z - 2 * rise) / 2)
    if name == "bent_identity":
        return z * (1 + z / (2 * (torch.hypot(z, torch.ones_like(z)) + 1)))
    if name == "tanh":
        return torch.tanh(z)
    if name == "sigmoid":
        return torch.tanh(z / 2) / 2
    if name == "arctan":
        return torch.atan(z)
    raise NotImplementedError(name)
