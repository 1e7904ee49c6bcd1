"""The checked layers of a plain network, as it was trained."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varspace.common import limits
from varspace.common.checks import Array, finite_array
from varspace.common.errors import InputError
from varspace.model.activations.activation import Activation
from varspace.model.free.monomials import PolynomialTerms


@dataclass(frozen=True, eq=False)
class Layer:
    """h ↦ outer·inner·h + bias. An `inner` of None is the identity."""

    outer: Array
    bias: Array
    inner: Array | None = None

    @property
    def matrix(self) -> Array:
        return self.outer if self.inner is None else self.outer @ self.inner


@dataclass(frozen=True, eq=False)
class Source:
    """The layers, and whatever else the place that they came from says."""

    layers: list[Layer]
    activation: Activation | None = None
    is_centred: bool | None = None  # whether sigmoid and softplus are; None if it does not say
    scales: list[Array] | None = None  # of each hidden neuron: 1, or 0 or inf for a limit
    linear: Array | None = None  # the slopes of a free affine part
    names: tuple[str, ...] | None = None  # of the inputs
    polynomial: PolynomialTerms | None = None  # a free one


def checked_layers(
    matrices: Any, biases: Any, inner: Any, *, may_be_empty: bool = False
) -> list[Layer]:
    """One Layer per matrix, the output layer last, with shapes that fit together.

    The hidden layers of an export `may_be_empty`, since a free part can fit the data alone.
    """
    if not isinstance(matrices, list | tuple) or len(matrices) < 2:
        raise InputError(
            "a network needs a hidden layer and an output layer; pass a list of at least two "
            "weight matrices, the path of an .npz file, a state dict or a torch.nn.Sequential"
        )
    depth = len(matrices)
    biases = _per_layer(biases, "biases", depth, "weight matrix")
    factors = [None, *_per_layer(inner, "inner", depth - 2, "pair of hidden layers"), None]
    layers: list[Layer] = []
    for k, (matrix, bias, factor) in enumerate(zip(matrices, biases, factors, strict=True), 1):
        columns = len(layers[-1].outer) if layers else None
        if factor is not None:
            factor = _matrix(as_weights(factor, f"V{k - 1}"), f"V{k - 1}", columns)
            columns = len(factor)
        outer = as_weights(matrix, f"W{k}")
        outer = np.atleast_2d(outer) if k == depth else outer
        outer = _matrix(outer, f"W{k}", columns, may_be_empty)
        if k == depth and not 1 <= len(outer) <= limits.MAX_OUTPUTS:
            raise InputError(
                f"the last layer has {len(outer):,} outputs, outside the limits 1 to "
                f"{limits.MAX_OUTPUTS:,}; give its matrix one row for each output that you need"
            )
        shift = np.zeros(len(outer)) if bias is None else np.atleast_1d(as_weights(bias, f"b{k}"))
        if shift.shape != (len(outer),):
            raise InputError(
                f"b{k} has shape {shift.shape}; give it one entry per row of W{k}, ({len(outer)},)"
            )
        layers.append(Layer(outer, shift, factor))
    return layers


def shape_of_a_value(layers: list[Layer]) -> tuple[int, ...]:
    """() for one output, and (T,) for several."""
    count = len(layers[-1].outer)
    return () if count == 1 else (count,)


def as_weights(values: Any, name: str) -> Array:
    """A float64 copy of an array or tensor of finite numbers of usable size."""
    array = finite_array(values, name)
    if (size := np.abs(array).max(initial=0.0)) > limits.MAX_MAGNITUDE:
        raise InputError(
            f"{name} has an entry of size {size:.3g}, past the limit of {limits.MAX_MAGNITUDE:g}; "
            "change its units"
        )
    return array


def length(array: Array, axis: int | None = None) -> Any:
    """Euclidean norms, free of the underflow of squares."""
    return np.hypot.reduce(array, axis=axis, initial=0.0)


def _per_layer(values: Any, name: str, count: int, unit: str) -> list[Any]:
    if values is None:
        return [None] * count
    if not isinstance(values, list | tuple) or len(values) != count:
        raise InputError(
            f"{name} must be a list of length {count}, one entry per {unit}; "
            "put None where there is none"
        )
    return list(values)


def _matrix(array: Array, name: str, columns: int | None, may_be_empty: bool = False) -> Array:
    is_lacking = not array.size and not may_be_empty
    if array.ndim != 2 or is_lacking or columns not in (None, array.shape[1]):
        raise InputError(
            f"{name} has shape {array.shape}; give it shape (outputs, {columns or 'inputs'}). "
            "Matrices from Keras or scikit-learn need transposing"
        )
    return array
