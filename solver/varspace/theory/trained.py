"""Import a trained network, and measure it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common.checks import as_choice, as_flag
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.engine.api import prune
from varspace.model.activation import Activation, as_activation, formulas_of
from varspace.model.network import Network
from varspace.model.posing import pose
from varspace.model.weights import Ball
from varspace.theory import normal_form
from varspace.theory.costs import Cost, product_norm, representation_costs
from varspace.theory.figures import Figure, table
from varspace.theory.layer_files import read_layers
from varspace.theory.layers import Layer, checked_layers
from varspace.theory.sequential import is_module, read_sequential


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """A plain network's normal form and norms. Constant neurons count in all of them."""

    network: Network  # the same function, in normal form
    widths: tuple[int, ...]  # as trained, without constant neurons
    weights: Ball
    bias: tuple[float, float] | None  # None for the joint ball
    free: str | None
    product_norm: float  # Ψ
    costs: dict[str, Cost]

    @property
    def path_norm(self) -> float:
        """Φ, a proven bound on the V_L norm."""
        return self.network.norm

    @property
    def constant_neurons(self) -> int:
        """How many hidden layers, from the first on, end in an added constant neuron."""
        return sum(self.network.widths) - sum(self.widths)

    def compress(self, X: ArrayLike, *, time_limit: float = 60.0) -> Network:
        """By pruning alone: a narrow network with the same values on X, and a norm of at most Φ."""
        return prune(self.network, X, weights=self.weights, bias=self.bias, time_limit=time_limit)

    @property
    def figures(self) -> tuple[Figure, ...]:
        figures = [
            Figure("V_L norm ≤ path norm Φ", self.path_norm, "proven bound"),
            Figure("V_L norm ≤ product norm Ψ", self.product_norm, "proven bound"),
        ]
        for cost in self.costs.values():
            figures.append(Figure(f"cost: {cost.name}", cost.value, "exact"))
            if cost.bound is not None:
                figures.append(Figure(f"V_L norm by {cost.name}", cost.bound, "proven bound"))
        return tuple(figures)

    @printable
    def __repr__(self) -> str:
        network, notes = self.network, []
        interval = "" if self.bias is None else f" and B = [{self.bias[0]:g}, {self.bias[1]:g}]"
        shape = "sphere" if self.weights.kind == "sphere" else f"{self.weights.kind} ball"
        notes.append(
            f"The V_L norm is for the {shape} of radius {self.weights.radius:g}{interval}."
        )
        if self.constant_neurons:
            notes.append(
                "Only first-layer biases are in the definition. Later ones, with the offset of an "
                "uncentred activation, are carried exactly by constant neurons (w = 0), which "
                f"count in every figure: the widths become {network.widths}."
            )
        if self.free:
            notes.append(f"The output bias {network.intercept:.7g} is free, and is in no figure.")
        if unbounded := [cost.name for cost in self.costs.values() if cost.bound is None]:
            notes.append(f"With a power, no bound follows from {' or from '.join(unbounded)}")
        title = (
            f"Trained network: {network.activation}, depth {network.depth}, widths {self.widths}"
        )
        return table(title, self.figures, notes)


def import_network(
    model: Any,
    biases: Sequence[ArrayLike | None] | None = None,
    *,
    activation: str | Activation | None = None,
    centred: bool = False,
    inner: Sequence[ArrayLike | None] | None = None,
    weights: str | Ball = "l2",
    bias: tuple[float, float] | None = None,
    free: str | None = None,
) -> TrainedNetwork:
    """Convert a plain network with one output to normal form, and compute its norms.

    `model` is a list of matrices of shape (outputs, inputs) with the output layer last, the path
    of an .npz file with arrays W1, b1, W2, …, or a torch.nn.Sequential. With a list, `biases` has
    a vector or None per matrix, and `inner` a bottleneck matrix or None between hidden layers.
    "sigmoid" and "softplus" mean the usual functions, unless `centred`.

    `weights` and `bias` choose W and B as in `solve`; free="constant" exempts the output bias.
    """
    as_choice(free, option("free"), (None, "constant"))
    if isinstance(bias, str):
        raise InputError(option("bias", bias) + " is not an interval; pass a pair (low, high)")
    # W and B are read as `solve` reads them; one point stands in for the data.
    problem = pose([0.0], [0.0], weights=weights, bias=bias)
    layers, sigma = _read(model, biases, inner, activation, as_flag(centred, option("centred")))
    widths = tuple(len(layer.outer) for layer in layers[:-1])
    parameters = replace(problem.parameters, d=layers[0].outer.shape[1])
    power = formulas_of(sigma).power

    if not centred:
        layers = normal_form.centre(layers, normal_form.OFFSETS.get(sigma.name, 0.0))
    intercept = 0.0
    if free:
        intercept = float(layers[-1].bias[0])
        layers[-1] = replace(layers[-1], bias=np.zeros(1))
    with np.errstate(over="ignore", invalid="ignore"):  # Φ is checked; looser bounds may be inf
        chain = normal_form.constant_neurons(layers, sigma, parameters)
        layers = normal_form.without_later_biases(layers, chain)
        gauges = normal_form.first_gauges(layers[0], parameters)
        return TrainedNetwork(
            normal_form.normal_form(layers, chain, gauges, sigma, intercept, parameters),
            widths,
            problem.weights,
            None if problem.bias is None else (parameters.low, parameters.high),
            free,
            product_norm(layers, gauges, power),
            representation_costs(layers, parameters, power),
        )


def _read(
    model: Any, biases: Any, inner: Any, activation: str | Activation | None, centred: bool
) -> tuple[list[Layer], Activation]:
    is_path = isinstance(model, str | os.PathLike)
    if (is_path or is_module(model)) and (biases is not None or inner is not None):
        raise InputError("a file or module holds all its arrays; leave out biases and inner")
    if is_module(model):
        layers, found = read_sequential(model)
        if centred or (activation is not None and as_activation(activation) != found):
            raise InputError(
                f"the module uses PyTorch's {found}; leave out "
                + option("activation")
                + " and "
                + option("centred")
            )
        return layers, found
    layers = read_layers(Path(model)) if is_path else checked_layers(model, biases, inner)
    if activation is None:
        raise InputError(
            "weights do not say which σ they are for; pass it, as " + option("activation", "relu")
        )
    return layers, as_activation(activation)
