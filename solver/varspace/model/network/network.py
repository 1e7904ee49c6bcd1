"""A network in normal form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from varspace.common import limits
from varspace.common.checks import Array, as_number, finite_array, frozen, real_array
from varspace.common.errors import InputError
from varspace.common.frames import Names, are_given, by_name
from varspace.common.printing import printable
from varspace.model.activations.activation import Activation, as_activation, formulas_of
from varspace.model.free.monomials import PolynomialTerms, as_polynomial_terms
from varspace.model.network import pieces, sorted_sums
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import by_output, lengths

_ENTRIES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Network:
    """An immutable network. With Z = (X − input_shift) / input_scale it computes

        h = σ_{scales[0]}(Z @ weights[0].T + bias)
        h = σ_{scales[k]}(h @ weights[k].T)      for each later layer k
        f = h @ output + Z @ linear + intercept + polynomial(Z)

    A scale of exactly 0.0 or inf marks a limiting neuron. Later layers may be given as SciPy sparse
    arrays, and `weights` leaves them so only where they would have over 100 million entries.
    `polynomial` is None, or has the arrays `shift`, `scale`, `exponents` and `coefficients`. It
    may be given as a mapping of them.

    With T ≥ 2 outputs, `output` has shape (K, T). Then `intercept`, `linear`, the polynomial's
    coefficients and the values have a last axis of length T too.
    """

    activation: Activation
    weights: tuple[Array, ...]
    bias: Array
    scales: tuple[Array, ...]
    output: Array
    intercept: Any  # a float, or an array with an entry for each output
    linear: Array
    input_shift: Array
    input_scale: Array
    polynomial: PolynomialTerms | None

    def __init__(
        self,
        activation: str | Activation,
        weights: Sequence[ArrayLike],
        bias: ArrayLike,
        scales: Sequence[ArrayLike],
        output: ArrayLike,
        *,
        intercept: ArrayLike = 0.0,
        linear: ArrayLike | None = None,
        input_shift: ArrayLike | None = None,
        input_scale: ArrayLike | None = None,
        polynomial: PolynomialTerms | Mapping[str, ArrayLike] | None = None,
    ) -> None:
        layers = checked_layers(weights, bias, scales)
        d = layers.rows[0].shape[1] - 1

        output = _checked_output(output, len(layers))
        outputs = output.shape[1:]

        def filled(values: ArrayLike | None, name: str, default: float, *shape: int) -> Array:
            return _shaped(np.full(shape, default) if values is None else values, name, *shape)

        fields = {
            "activation": as_activation(activation),
            "_layers": tuple(map(_kept, (layers.rows[0][:, :-1], *layers.rows[1:]))),
            "bias": frozen(layers.rows[0][:, -1]),
            "scales": tuple(map(frozen, layers.scales)),
            "output": output,
            "intercept": _checked_intercept(intercept, outputs),
            "linear": filled(linear, "linear", 0.0, d, *outputs),
            "input_shift": filled(input_shift, "input_shift", 0.0, d),
            "input_scale": filled(input_scale, "input_scale", 1.0, d),
            "polynomial": as_polynomial_terms(polynomial, d, outputs),
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        if not (self.input_scale > 0).all():
            raise InputError("input_scale must be positive; use 1 for an input left as it is")

    @property
    def depth(self) -> int:
        """L: one more than the number of hidden layers."""
        return len(self.scales) + 1

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(map(len, self.scales))

    @property
    def norm(self) -> float:
        """Σ‖v_k‖₂ over the rows of `output`, which for one output is its ℓ¹ norm. It bounds the
        V_L norm of a network in normal form."""
        return float(lengths(self.output).sum())

    def __call__(self, X: ArrayLike) -> Array:
        """The values at points in the user's units, of shape (n, d), or (n,) when d = 1.

        A fit on named columns takes those of a data frame by name.
        """
        inputs = (self._points(X) - self.input_shift) / self.input_scale
        values = self._without_polynomial(inputs)
        return values if self.polynomial is None else values + self.polynomial(inputs)

    def _without_polynomial(self, inputs: Array) -> Array:
        sigma = formulas_of(self.activation)
        values = inputs @ self.linear + self.intercept
        if len(self.linear) == 1 and sigma.degree == 1:
            theta, *later = sparse_neurons_of(self).rows
            x = inputs[:, 0]
            lines = by_output(_affine_terms(self))
            each = zip(by_output(self.output), lines, strict=True)
            if not later:
                columns = [sorted_sums.evaluate(sigma.at_zero, theta, *own, x) for own in each]
                return np.column_stack(columns).reshape(values.shape)
            if pieces.are_few(later):
                columns = [pieces.evaluate(sigma.at_zero, theta, later, *own, x) for own in each]
                return np.column_stack(columns).reshape(values.shape)
        neurons = neurons_of(self)
        batch = max(1, _ENTRIES_AT_ONCE // max(1, *self.widths))
        for start in range(0, len(inputs), batch):
            design = with_ones(inputs[start : start + batch])
            values[start : start + batch] += neurons.values(sigma, design) @ self.output
        return values

    def _points(self, X: ArrayLike) -> Array:
        points = finite_array(by_name(X, names_of(self)), "X")
        d = len(self.linear)
        if points.ndim < 2 and (d == 1 or points.size == d):
            points = points.reshape(-1, d)
        if points.ndim != 2 or points.shape[1] != d:
            raise InputError(
                f"X has shape {points.shape} but the network has {d} inputs; pass shape (n, {d})"
            )
        return points

    @printable
    def __repr__(self) -> str:
        outputs = "".join(f"{count} outputs, " for count in self.output.shape[1:])
        return (
            f"<Network: {self.activation}, depth {self.depth}, widths {self.widths}, {outputs}"
            f"norm {self.norm:.7g}>"
        )

    def __getattr__(self, name: str) -> Any:
        """`weights` is filled in on first use, since a long sparse layer is huge as a matrix."""
        if name != "weights":
            raise AttributeError(f"'Network' object has no attribute {name!r}")
        object.__setattr__(self, name, tuple(map(_filled, self._layers)))
        return self.weights

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_layers"}
        return state | {"weights": self._layers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = {name: value for name, value in state.items() if name != "_names"}
        Network.__init__(self, **arguments)  # unpickled arrays would be writeable
        object.__setattr__(self, "_names", state.get("_names"))


def names_of(network: Network) -> Names | None:
    """The names of the inputs, if it was fitted on named columns."""
    return vars(network).get("_names")


def with_names(network: Network, names: Names | None) -> Network:
    names = names if are_given(names) else None
    if names == names_of(network):
        return network
    named = object.__new__(Network)
    vars(named).update(vars(network), _names=names)
    return named


def reordered(network: Network, names: Names | None) -> Network:
    """The same function of inputs in the order `names`, if these are the network's own."""
    own = names_of(network)
    if own is None or names is None or own == names or sorted(set(own)) != sorted(names):
        return network
    order = [own.index(name) for name in names]
    state = network.__getstate__()
    first, *later = state["weights"]
    state |= {name: state[name][order] for name in ("linear", "input_shift", "input_scale")}
    if (terms := network.polynomial) is not None:
        state["polynomial"] = replace(
            terms,
            shift=terms.shift[order],
            scale=terms.scale[order],
            exponents=terms.exponents[:, order],
        )
    moved = object.__new__(Network)
    moved.__setstate__(state | {"weights": [first[:, order], *later], "_names": names})
    return moved


def only_output(network: Network, place: int) -> Network:
    """The function that is one of its several outputs. All neurons stay."""
    state = network.__getstate__()
    state |= {name: state[name][..., place] for name in ("output", "linear")}
    state["intercept"] = float(network.intercept[place])
    if (terms := network.polynomial) is not None:
        state["polynomial"] = replace(terms, coefficients=terms.coefficients[:, place])
    single = object.__new__(Network)
    single.__setstate__(state)
    return single


def free_terms_of(network: Network) -> Array:
    """The coefficients of its polynomial, or else its slopes and its intercept."""
    if network.polynomial is not None:
        return network.polynomial.coefficients
    return _affine_terms(network)


def _affine_terms(network: Network) -> Array:
    return np.concatenate([network.linear, [network.intercept]])


def with_constant_added(network: Network, constant: float | Array) -> Network:
    """It joins the free polynomial's constant term if there is one, and otherwise the intercept."""
    if not np.any(constant):
        return network
    moved = object.__new__(Network)
    vars(moved).update(vars(network))
    terms = network.polynomial
    if terms is None or terms.exponents[0].any():
        intercept = _checked_intercept(network.intercept + constant, network.output.shape[1:])
        vars(moved).update(intercept=intercept)
    else:
        coefficients = np.concatenate([terms.coefficients[:1] + constant, terms.coefficients[1:]])
        vars(moved).update(polynomial=replace(terms, coefficients=frozen(coefficients)))
    return moved


def with_ones(inputs: Array) -> Array:
    """The design matrix [X, 1]."""
    return np.column_stack([inputs, np.ones(len(inputs))])


def neurons_of(network: Network) -> Neurons:
    if any(map(sparse.issparse, network.weights)):
        raise InputError(
            f"a network of widths {network.widths} is past the limit of "
            f"{limits.MAX_MATRIX_ENTRIES:,} weights per layer for this; fit a subsample"
        )
    first = np.column_stack([network.weights[0], network.bias])
    return Neurons((first, *network.weights[1:]), network.scales)


def sparse_neurons_of(network: Network) -> Neurons:
    """With the later layers as sparse matrices, at any size. They are only for reading."""
    first, *later = network._layers
    rows = np.column_stack([first, network.bias]), *map(sparse.csr_array, later)
    return Neurons(rows, network.scales)


def _kept(layer: Any) -> Any:
    return layer if sparse.issparse(layer) else frozen(layer)


def _filled(layer: Any) -> Any:
    if not sparse.issparse(layer):
        return layer
    if layer.shape[0] * layer.shape[1] > limits.MAX_MATRIX_ENTRIES:
        return layer.copy()
    matrix = layer.toarray()
    matrix.flags.writeable = False
    return matrix


def _checked_layer(layer: Any, number: int) -> Any:
    if not (number and sparse.issparse(layer) and layer.ndim == 2):
        return finite_array(layer, f"weights[{number}]")
    layer = sparse.csr_array(layer, copy=True)
    layer.data = finite_array(layer.data, f"weights[{number}]")
    layer.sum_duplicates()
    layer.eliminate_zeros()
    return layer


def checked_layers(
    weights: Sequence[ArrayLike], bias: ArrayLike, scales: Sequence[ArrayLike]
) -> Neurons:
    """Hidden layers from a user's arrays, with shapes that fit together."""
    if not all(isinstance(part, list | tuple) for part in (weights, scales)) or not (
        0 < len(weights) == len(scales)
    ):
        raise InputError("weights and scales must be lists with one array per hidden layer")
    rows = [_checked_layer(layer, k) for k, layer in enumerate(weights)]
    checked = [real_array(layer, f"scales[{k}]") for k, layer in enumerate(scales)]
    for k, layer in enumerate(rows):
        if layer.ndim != 2 or (layer.shape[1] != rows[k - 1].shape[0] if k else not layer.shape[1]):
            raise InputError(
                f"weights[{k}] has shape {layer.shape}; give it one row per neuron and one column "
                f"per {'neuron of the layer before' if k else 'input'}"
            )
        if checked[k].shape != layer.shape[:1] or not (checked[k] >= 0).all():
            raise InputError(
                f"scales[{k}] must hold {layer.shape[0]} values in [0, ∞], one per neuron"
            )
    rows[0] = np.column_stack([rows[0], _shaped(bias, "bias", len(rows[0]))])
    return Neurons(tuple(rows), tuple(checked))


def _checked_output(values: ArrayLike, width: int) -> Array:
    output = finite_array(values, "output")
    if output.shape[:1] != (width,) or output.ndim > 2 or output.shape[1:] in ((0,), (1,)):
        raise InputError(
            f"output has shape {output.shape}; it must have shape ({width},), or ({width}, T) for "
            "T ≥ 2 outputs"
        )
    return frozen(output)


def _checked_intercept(values: ArrayLike, outputs: tuple[int, ...]) -> float | Array:
    """One number may stand for every output."""
    if not outputs:
        return as_number(values, "intercept")
    intercept = finite_array(values, "intercept")
    return _shaped(
        intercept if intercept.ndim else np.full(outputs, intercept), "intercept", *outputs
    )


def _shaped(values: ArrayLike, name: str, *shape: int) -> Array:
    array = finite_array(values, name)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}; it must have shape {shape}")
    return frozen(array)


def path_weights(network: Network) -> list[Array]:
    """How much each neuron matters, by layer: its sum over paths to the output of Π|weight|.

    A vector of output weights counts with its length.
    """
    weights = [lengths(network.output)]
    for layer in reversed(network.weights[1:]):
        weights.insert(0, weights[0] @ np.abs(layer))
    return weights
