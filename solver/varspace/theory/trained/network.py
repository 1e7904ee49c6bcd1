"""Import a trained network, and measure it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common.checks import Array, as_flag
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.engine.api import prune
from varspace.model.activations.activation import Activation, as_activation, formulas_of
from varspace.model.activations.torch_modules import is_compiled, is_module
from varspace.model.free.polynomial import Polynomial, as_free_part
from varspace.model.network.network import Network
from varspace.model.posing import pose
from varspace.model.weights import Ball
from varspace.theory.figures import Figure, table
from varspace.theory.trained import normal_form
from varspace.theory.trained.costs import Cost, product_norm, representation_costs
from varspace.theory.trained.layer_files import read_file
from varspace.theory.trained.layers import Source, checked_layers, shape_of_a_value
from varspace.theory.trained.named_arrays import is_exported_state, read_named, read_plain
from varspace.theory.trained.sequential import (
    HARDTANH_LIMITS,
    hardtanh,
    read_activation,
    read_sequential,
)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """A plain network's normal form and norms. Constant neurons count in all of them."""

    network: Network  # the same function, in normal form
    widths: tuple[int, ...]  # as trained, without constant neurons
    weights: Ball
    bias: tuple[float, float] | None  # None for the joint ball
    free: str | Polynomial | None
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
        network = self.network
        notes = []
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
        if network.polynomial is not None:
            notes.append("The polynomial is free, and is in no figure.")
        elif network.linear.any():
            notes.append("The affine part is free, and is in no figure.")
        elif self.free and network.output.ndim > 1:
            notes.append("The output biases are free, and are in no figure.")
        elif self.free:
            notes.append(f"The output bias {network.intercept:.7g} is free, and is in no figure.")
        if unbounded := [cost.name for cost in self.costs.values() if cost.bound is None]:
            notes.append(f"With a power, no bound follows from {' or from '.join(unbounded)}")
        title = (
            f"Trained network: {network.activation}, depth {network.depth}, widths {self.widths}"
        )
        title += "".join(f", {count} outputs" for count in network.output.shape[1:])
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
    free: str | Polynomial | None = None,
) -> TrainedNetwork:
    """Convert a plain network to normal form, and compute its norms.

    `model` is a list of matrices of shape (outputs, inputs) with the output layer last, the path
    of an .npz file with arrays W1, b1, W2, …, a torch.nn.Sequential, a state dict, or anything
    that varspace exported. With a list, `biases` has a vector or None per matrix, and `inner` a
    bottleneck matrix or None between hidden layers.

    `activation` is as in `solve`, or "hardtanh", "relu6" or a PyTorch module. "sigmoid" and
    "softplus" mean the usual functions, unless `centred`.

    `weights`, `bias` and `free` are as in `solve`. Any free part exempts the output bias. An
    export with an affine part or a polynomial has that free by default.
    """
    if isinstance(bias, str):
        raise InputError(option("bias", bias) + " is not an interval; pass a pair (low, high)")
    # W and B are read as `solve` reads them; one point stands in for the data.
    problem = pose([0.0], [0.0], weights=weights, bias=bias)
    source = _read(model, biases, inner)
    layers = source.layers
    sigma = _activation(source, activation, as_flag(centred, option("centred")))
    free = _free_part(source, free)
    widths = tuple(len(layer.outer) for layer in layers[:-1])
    parameters = replace(problem.parameters, d=layers[0].outer.shape[1])
    power = formulas_of(sigma).power

    if not (centred or source.is_centred):
        layers = normal_form.centre(layers, normal_form.OFFSETS.get(sigma.name, 0.0))
    intercept: float | Array = 0.0
    if free:
        last = layers[-1]
        intercept = last.bias if shape_of_a_value(layers) else float(last.bias[0])
        layers = [*layers[:-1], replace(last, bias=np.zeros_like(last.bias))]
    with np.errstate(over="ignore", invalid="ignore"):  # Φ is checked; looser bounds may be inf
        chain = normal_form.constant_neurons(layers, sigma, parameters)
        layers = normal_form.without_later_biases(layers, chain)
        gauges = normal_form.first_gauges(layers[0], parameters)
        return TrainedNetwork(
            normal_form.normal_form(layers, chain, gauges, sigma, intercept, parameters, source),
            widths,
            problem.weights,
            None if problem.bias is None else (parameters.low, parameters.high),
            free,
            product_norm(layers, gauges, power),
            representation_costs(layers, parameters, power),
        )


def _read(model: Any, biases: Any, inner: Any) -> Source:
    is_path = isinstance(model, str | os.PathLike)
    is_ours = type(model).__module__.startswith("varspace.export")  # which we may not import
    is_of_torch = is_module(model) or is_compiled(model)
    if not (is_path or is_ours or is_of_torch or isinstance(model, Mapping)):
        return Source(checked_layers(model, biases, inner))
    if biases is not None or inner is not None:
        raise InputError(
            "a file, module or state dict holds all its arrays; leave out biases and inner, and "
            "pass any activation by keyword"
        )
    if is_path:
        return read_file(model)
    if isinstance(model, Mapping):
        return read_named(model, "the mapping")
    if is_compiled(model):
        return _read_compiled(model)
    if not is_ours:
        return read_sequential(model)
    return read_named(model.state_dict(), "the module") if is_module(model) else read_plain(model)


def _read_compiled(model: Any) -> Source:
    """Its graph is not read, so it serves only if it was compiled from `to_torch`."""
    state = model.state_dict() if is_module(model) else model.state_dict
    if not is_exported_state(state):
        raise InputError(
            f"cannot read the layers of this {type(model).__name__}; pass the model that it was "
            "compiled from or, if that only applies its Linear layers in order with one activation "
            "between each two, its state dict and the activation"
        )
    return read_named(state, "the module")


def _free_part(source: Source, given: Any) -> str | Polynomial | None:
    """The argument `free`. It must hold what the source adds to its neurons."""
    degree = -1 if source.linear is None else 1
    if source.polynomial is not None:
        degree = max(degree, source.polynomial.degree)
    part = as_free_part(given)
    if part.degree >= degree:
        return part.argument
    if given is not None:
        raise InputError(
            f"the network has a free part of degree {degree}, which "
            + option("free", given)
            + " does not hold; leave out "
            + option("free")
        )
    return as_free_part(Polynomial(degree)).argument


def _activation(source: Source, given: Any, centred: bool) -> Activation:
    """The σ that the source records, or else the one that is given."""
    if is_module(given):
        given = read_activation(given)
    elif isinstance(given, str) and given in HARDTANH_LIMITS:
        given = hardtanh(*HARDTANH_LIMITS[given])
    sigma = source.activation if given is None else as_activation(given)
    if sigma is None:
        raise InputError(
            "weights do not say which σ they are for; pass it, as " + option("activation", "relu")
        )
    if source.activation not in (None, sigma) or (centred and source.is_centred is False):
        raise InputError(
            f"the model says that it uses {source.activation}; leave out "
            + option("activation")
            + " and "
            + option("centred")
        )
    return sigma
