"""A plain network rewritten in normal form, as docs/mathematics/trained-networks.md derives it."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import name_rows, option
from varspace.model.activations.activation import Activation, formulas_of
from varspace.model.network.network import Network, with_names
from varspace.model.weights import ParameterSet
from varspace.theory.trained.layers import Layer, Source, shape_of_a_value

_WIDEN = "; widen " + option("bias") + ", as in " + option("bias", (-1, 1))
_FILL = (
    "; the sphere has no neuron with a short w, such as the constant one that carries later "
    "biases, so widen " + option("bias") + " or pass " + option("weights", "l2")
)
OFFSETS = {"sigmoid": 0.5, "softplus": math.log(2)}
"""What the usual form of an activation adds to the centred one."""


@dataclass(frozen=True)
class Constant:
    """A neuron of constant value, with its one weight (in the first layer, its bias)."""

    weight: float
    scale: float
    value: float


def centre(layers: list[Layer], offset: float) -> list[Layer]:
    """The layers for σ that compute what these do for σ + offset."""
    later = (replace(x, bias=x.bias + offset * x.matrix.sum(axis=1)) for x in layers[1:])
    return [layers[0], *later]


def constant_neurons(
    layers: list[Layer], activation: Activation, parameters: ParameterSet
) -> list[Constant]:
    """One for each hidden layer below the last layer that has a bias, each of cost 1."""
    needed = max((k for k, layer in enumerate(layers) if layer.bias.any()), default=0)
    chain: list[Constant] = []
    flat = np.outer([parameters.low, parameters.high], np.eye(parameters.d + 1)[-1])
    if needed and np.isinf(parameters.gauge(flat)).all():
        raise InputError(
            f"{parameters.describe()} allows no neuron with w = 0, to carry the biases after the "
            "first layer; choose a ball for "
            + option("weights")
            + ", or for an output bias "
            + option("free", "constant")
        )
    for _ in range(needed):
        below = chain[-1].value if chain else 1.0
        weights = (1.0, -1.0) if chain else (max(parameters.high, 0.0), min(parameters.low, 0.0))
        candidates = (
            Constant(weight, scale, float(activation(weight * below, scale)))
            for scale, weight in itertools.product((1.0, 0.0, math.inf), weights)
        )
        # The larger the constant, the smaller the weights that make biases of it.
        chain.append(max(candidates, key=lambda neuron: abs(neuron.value)))
        if chain[-1].value == 0:
            raise InputError(
                f"with B = [{parameters.low:g}, {parameters.high:g}], {activation} has no constant "
                "neuron to carry the biases after the first layer" + _WIDEN
            )
    return chain


def without_later_biases(layers: list[Layer], chain: list[Constant]) -> list[Layer]:
    """The same function, with the constant neurons appended to their layers."""
    carried = []
    for k, layer in enumerate(layers):
        outer = layer.outer
        inner = layer.inner
        if 0 < k <= len(chain):
            outer = np.column_stack([outer, layer.bias / chain[k - 1].value])
            inner = None if inner is None else block_diag(inner, 1.0)
        if k < len(chain):
            outer = np.vstack([outer, np.zeros(outer.shape[1])])
            outer[-1, -1] = chain[k].weight if k else 0.0
        first_bias = np.append(layer.bias, [neuron.weight for neuron in chain[:1]])
        carried.append(Layer(outer, np.zeros(len(outer)) if k else first_bias, inner))
    return carried


def first_gauges(first: Layer, parameters: ParameterSet) -> Array:
    """g: the gauge of each (w, b) in W×B."""
    theta = np.column_stack([first.outer, first.bias])
    size = _or_one(np.abs(theta).max(axis=1))  # keeps the squares of tiny rows from underflowing
    gauges = size * parameters.gauge(theta / size[:, None])
    if (outside := np.flatnonzero(np.isinf(gauges))).size:
        raise InputError(
            f"no multiple of W×B ({parameters.describe()}) holds the first layer's weights and "
            "bias in " + name_rows(outside) + (_FILL if parameters.is_hollow else _WIDEN),
            outside,
        )
    return gauges


def normal_form(
    layers: list[Layer],
    chain: list[Constant],
    gauges: Array,
    activation: Activation,
    intercept: float | Array,
    parameters: ParameterSet,
    source: Source,
) -> Network:
    """Divide each neuron's input by its cost c, by σ_s(z) = c·σ_cs(z/c) or σ(z) = c^m·σ(z/c)."""
    sigma = formulas_of(activation)
    rows = []
    scales = []
    row = np.column_stack([layers[0].outer, layers[0].bias])
    costs = gauges
    for k, above in enumerate(layers[1:]):
        rows.append(row / _or_one(costs)[:, None])
        own = np.ones(len(costs))
        if source.scales is not None:
            own[: len(source.scales[k])] = source.scales[k]
        scales.append(sigma.effective(own * _or_one(costs)))
        if k < len(chain):
            scales[-1][-1] = chain[k].scale
        row = above.matrix * costs**sigma.power
        costs = np.abs(row).sum(axis=1)
        _check_finite(costs, k + 2)
    first = np.where(gauges[:, None] > 0, rows[0], parameters.project(rows[0]))  # 0 may be outside
    network = Network(
        activation,
        [first[:, :-1], *rows[1:]],
        first[:, -1],
        scales,
        row.T if shape_of_a_value(layers) else row[0],
        intercept=intercept,
        linear=source.linear,
        polynomial=source.polynomial,
    )
    _check_finite(network.norm, len(layers))
    return with_names(network, source.names)


def _check_finite(costs: float | Array, layer: int) -> None:
    if not np.isfinite(costs).all():
        raise InputError(
            f"the path norm overflows at layer {layer}; scale the weights down, or enlarge W×B"
        )


def _or_one(values: Array) -> Array:
    return np.where(values > 0, values, 1.0)
