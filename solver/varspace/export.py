"""A network as plain weights for σ itself, or as a PyTorch module. docs/export.md has the proof."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varspace.common.checks import Array, as_number, finite_array, frozen
from varspace.common.digits import rounded_up
from varspace.common.errors import InputError
from varspace.common.tolerances import EPSILON
from varspace.model.activation import Activation, formulas_of, is_built_in
from varspace.model.network import Network

__all__ = ["PlainNetwork", "to_plain", "to_torch"]

_MOST_HALVINGS = 200

# Bounds on sup |σ − σ_∞|. For ELU and SELU it is their slope just left of 0.
_TAILS = {
    "gelu": 0.4, "silu": 1 / math.e, "mish": 1 / math.e, "softplus": math.log(2),
    "bent_identity": 0.5, "tanh": 1.0, "sigmoid": 0.5, "arctan": math.pi / 2, "softsign": 1.0,
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class PlainNetwork:
    """Weights without scales, on inputs in the user's units. Starting from h = X it computes

        h = σ(h @ weights[k].T + biases[k])      for each hidden layer k
        f = h @ weights[-1][0] + biases[-1][0] + X @ linear

    where a neuron labelled "zero" or "infinity" uses σ_0 or σ_∞ in place of σ.
    """

    activation: Activation
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    labels: tuple[NDArray[np.str_], ...]  # "sigma", "zero" or "infinity" for each hidden neuron
    linear: Array
    error: float = 0.0  # the distance from the exported network
    error_kind: Literal["exact", "proven bound", "measured"] = "exact"

    def __call__(self, X: ArrayLike) -> Array:
        scales = [np.select([x == "zero", x == "infinity"], [0, np.inf], 1) for x in self.labels]
        return Network(
            self.activation, self.weights[:-1], self.biases[0], scales, self.weights[-1][0],
            intercept=self.biases[-1][0], linear=self.linear,
        )(X)  # fmt: skip

    def __repr__(self) -> str:
        limits = sum(int((labels != "sigma").sum()) for labels in self.labels)
        error = {
            "exact": "exact",
            "proven bound": f"error ≤ {rounded_up(self.error, 3)}, proven on the box",
            "measured": f"error {self.error:.3g}, measured on the points only",
        }[self.error_kind]
        return (
            f"<PlainNetwork: {self.activation}, widths {tuple(map(len, self.labels))}, "
            f"limiting neurons {limits}, {error}>"
        )


def to_plain(
    network: Network,
    *,
    error: float | None = None,
    points: ArrayLike | None = None,
    box: tuple[ArrayLike, ArrayLike] | None = None,
) -> PlainNetwork:
    """Fold the scales and the input map into the weights.

    Limiting neurons are kept and labelled. With `error`, they get finite scales instead, such that
    the values move by at most `error`: measured on `points`, or proven on `box=(low, high)`.
    """
    if not isinstance(network, Network):
        raise InputError(
            f"cannot export a {type(network).__name__}; pass a Network, as fit.network"
        )
    if (points is not None) + (box is not None) != (error is not None):
        raise InputError(
            "to replace limiting neurons pass error with either points or box; "
            "to keep them pass none of the three"
        )
    kept = _folded(network, network.scales)
    if error is None:
        return kept
    error = as_number(error, "error", low=0.0, strict=True)
    corners = None if box is None else _corners(box, len(network.linear))
    values = None if points is None else network(points)
    if values is not None and not values.size:
        raise InputError("points is empty; pass at least one point to measure the error on")
    if all((labels == "sigma").all() for labels in kept.labels):
        return kept
    if corners is not None:
        _check_provable(network, corners, error)
    least = math.inf
    for halvings in range(_MOST_HALVINGS):
        step = 0.5**halvings  # powers of 2 scale the weights without rounding
        scales = [np.select([s == 0, s == np.inf], [step, 1 / step], s) for s in network.scales]
        if corners is not None:
            distance = _proven_distance(network, corners, step)
        elif points is not None and values is not None:
            distance = float(np.abs(_folded(network, scales)(points) - values).max())
        if distance <= error:
            kind: Any = "measured" if corners is None else "proven bound"
            return replace(_folded(network, scales), error=distance, error_kind=kind)
        least = min(least, distance)
    raise InputError(
        f"finite scales reach an error of {least:.3g}, not {error:g}; allow a larger error"
    )


def _first_layer(network: Network) -> tuple[Array, Array]:
    """Its weights and biases on inputs in the user's units."""
    weights = network.weights[0] / network.input_scale
    return weights, network.bias - weights @ network.input_shift


def _folded(network: Network, scales: Sequence[Array]) -> PlainNetwork:
    """σ_s(t) = σ(st)/s: multiply what enters a neuron by s, and divide what leaves it."""
    if formulas_of(network.activation).degree is not None:
        scales = [np.ones(len(s)) for s in scales]
    labels = [np.select([s == 0, s == np.inf], ["zero", "infinity"], "sigma") for s in scales]
    gains = [np.where(x == "sigma", s, 1.0) for x, s in zip(labels, scales, strict=True)]
    with np.errstate(over="ignore", invalid="ignore"):
        first, bias = _first_layer(network)
        weights = [
            into[:, None] * (matrix / out_of)
            for into, matrix, out_of in zip(
                [*gains, np.ones(1)],
                [first, *network.weights[1:], network.output[None, :]],
                [np.ones(1), *gains],
                strict=True,
            )
        ]
        linear = network.linear / network.input_scale
        intercept = np.array([network.intercept - linear @ network.input_shift])
        biases = [gains[0] * bias, *(np.zeros(len(gain)) for gain in gains[1:]), intercept]
    if not all(np.isfinite(array).all() for array in (*weights, *biases, linear)):
        raise InputError(
            "the plain weights overflow; set extreme scales to exactly 0 or inf, or export with "
            "a larger error"
        )
    for array in labels:
        array.flags.writeable = False
    return PlainNetwork(
        network.activation, tuple(map(frozen, weights)), tuple(map(frozen, biases)), tuple(labels),
        frozen(linear),
    )  # fmt: skip


def _corners(box: Any, d: int) -> Array:
    if isinstance(box, tuple | list | np.ndarray) and np.iterable(box) and len(box) == 2:
        ends = [finite_array(end, "box") for end in box]
        if all(end.shape in ((), (d,)) for end in ends) and (ends[0] <= ends[1]).all():
            return np.array([np.broadcast_to(end, d) for end in ends])
    raise InputError(
        f"box must be a pair (low, high) with low ≤ high, each a number or one per input ({d})"
    )


def _check_provable(network: Network, corners: Array, error: float) -> None:
    if not is_built_in(network.activation):
        raise InputError(
            f"no rate is known at which {network.activation} nears its limits, so nothing can be "
            "proven on a box; pass points, to measure the error there"
        )
    # The proof is in exact arithmetic, so a claim below the rounding of the sums would mislead.
    lipschitz = formulas_of(network.activation).lipschitz
    inputs = (np.abs(corners).max(axis=0) + np.abs(network.input_shift)) / network.input_scale
    sizes = np.abs(network.weights[0]) @ inputs + np.abs(network.bias)
    for matrix in (*network.weights[1:], network.output):
        sizes = np.abs(matrix) @ (lipschitz * sizes)
    rounding = 16 * EPSILON * (sizes + np.abs(network.linear) @ inputs + abs(network.intercept))
    if error < rounding:
        raise InputError(
            f"error={error:g} is below the rounding of this network on the box, about "
            f"{rounding:.2g}; allow a larger error"
        )


def _proven_distance(network: Network, corners: Array, step: float) -> float:
    """A bound on the box for the change when scales 0 and ∞ become `step` and 1/`step`."""
    sigma = formulas_of(network.activation)
    assert sigma.envelope is not None  # every built-in σ with distinct limits has one
    name, bend = network.activation.name, max(map(abs, sigma.curvature_at_zero))
    tail = sigma.at_zero[0] if name in ("elu", "selu") else _TAILS[name]
    first, bias = _first_layer(network)
    low, high = corners
    reach = np.abs(first @ (low + high) / 2 + bias) + np.abs(first) @ (high - low) / 2
    drift = np.zeros(len(first))  # bounds the change of each neuron's input, as reach does its size
    above = (*network.weights[1:], network.output[None, :])
    for scales, matrix in zip(network.scales, above, strict=True):
        z = step * reach
        with np.errstate(over="ignore"):
            taylor = reach * z * (bend / 2 + sigma.envelope(-z, z)[1] * z / 6)
        own = np.select([scales == 0, scales == np.inf], [taylor, tail * step], 0.0)
        with np.errstate(invalid="ignore"):
            drift = np.abs(matrix) @ (sigma.lipschitz * drift + own)
        reach = np.abs(matrix) @ (sigma.lipschitz * reach)
    return float(drift[0])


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
    return _module_class()(plain, activation)


@cache
def _module_class() -> type:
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

    TorchNetwork.__qualname__ = "TorchNetwork"
    return TorchNetwork


def __getattr__(name: str) -> type:
    if name == "TorchNetwork":  # where pickle looks for it
        return _module_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _torch_function(name: str, alpha: float = 0.0, m: float = 1) -> Callable[[Any], Any]:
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
