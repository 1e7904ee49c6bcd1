"""Plain weights for σ itself: scales and the input map folded in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varspace.common.checks import Array, as_number, frozen
from varspace.common.digits import rounded_up
from varspace.common.errors import InputError
from varspace.common.frames import by_name
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.export.distance import as_corners, check_provable, first_layer, proven_distance
from varspace.model.activations.activation import Activation, formulas_of
from varspace.model.free.monomials import PolynomialTerms
from varspace.model.network.network import Network, names_of, neurons_of
from varspace.model.outputs import by_output, lengths

_MOST_HALVINGS = 200  # scales from 1e-60 to 1e60: beyond them a few layers' weights overflow


@dataclass(frozen=True, eq=False, repr=False)
class PlainNetwork:
    """Weights without scales, on inputs in the user's units. Starting from h = X it computes

        h = σ(h @ weights[k].T + biases[k])      for each hidden layer k
        f = h @ weights[-1][0] + biases[-1][0] + X @ linear + polynomial(X)

    where a neuron labelled "zero" or "infinity" uses σ_0 or σ_∞ in place of σ. With T ≥ 2 outputs,
    the last layer has T rows and `linear` has T columns, and all of them are used.
    """

    activation: Activation
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    labels: tuple[NDArray[np.str_], ...]  # "sigma", "zero" or "infinity" for each hidden neuron
    linear: Array
    error: float = 0.0  # the distance from the exported network
    error_kind: Literal["exact", "proven bound", "measured"] = "exact"
    x_names: tuple[str, ...] | None = None  # of the inputs in order, if the fit had names
    polynomial: PolynomialTerms | None = None

    def __call__(self, X: ArrayLike) -> Array:
        scales = [np.select([x == "zero", x == "infinity"], [0, np.inf], 1) for x in self.labels]
        outputs = self.linear.shape[1:]
        return Network(
            self.activation,
            self.weights[:-1],
            self.biases[0],
            scales,
            self.weights[-1].T if outputs else self.weights[-1][0],
            intercept=self.biases[-1] if outputs else self.biases[-1][0],
            linear=self.linear,
            polynomial=self.polynomial,
        )(by_name(X, self.x_names))

    @printable
    def __repr__(self) -> str:
        limits = sum(int((labels != "sigma").sum()) for labels in self.labels)
        error = {
            "exact": "exact",
            "proven bound": f"error ≤ {rounded_up(self.error, 3)}, proven on the box",
            "measured": f"error {self.error:.3g}, measured on the points only",
        }[self.error_kind]
        outputs = "".join(f"{count} outputs, " for count in self.linear.shape[1:])
        return (
            f"<PlainNetwork: {self.activation}, widths {tuple(map(len, self.labels))}, "
            f"{outputs}limiting neurons {limits}, {error}>"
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
    For several outputs, that is the Euclidean length of the move.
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
    error = as_number(error, option("error"), low=0.0, strict=True)
    corners = None if box is None else as_corners(box, network)
    values = None if points is None else network(points)
    if values is not None and not values.size:
        raise InputError("points is empty; pass at least one point to measure the error on")
    if all((labels == "sigma").all() for labels in kept.labels):
        return kept
    if corners is not None:
        check_provable(network, corners, error)
    least = math.inf
    for halvings in range(_MOST_HALVINGS):
        step = 0.5**halvings  # powers of 2 scale the weights without rounding
        scales = [np.select([s == 0, s == np.inf], [step, 1 / step], s) for s in network.scales]
        if corners is not None:
            distance = proven_distance(network, corners, step)
        elif points is not None and values is not None:
            distance = float(lengths(_folded(network, scales)(points) - values).max())
        if distance <= error:
            kind: Any = "measured" if corners is None else "proven bound"
            return replace(_folded(network, scales), error=distance, error_kind=kind)
        least = min(least, distance)
    raise InputError(
        f"finite scales reach an error of {least:.3g}, not {error:g}; allow a larger error"
    )


def _folded(network: Network, scales: Sequence[Array]) -> PlainNetwork:
    """σ_s(t) = σ(st)/s: multiply what enters a neuron by s, and divide what leaves it."""
    scales = list(map(formulas_of(network.activation).effective, scales))
    labels = [np.select([s == 0, s == np.inf], ["zero", "infinity"], "sigma") for s in scales]
    gains = [np.where(x == "sigma", s, 1.0) for x, s in zip(labels, scales, strict=True)]
    with np.errstate(over="ignore", invalid="ignore"):
        first, bias = first_layer(network)
        weights = [
            into[:, None] * (matrix / out_of)
            for into, matrix, out_of in zip(
                [*gains, np.ones(1)],
                [first, *neurons_of(network).rows[1:], by_output(network.output)],
                [np.ones(1), *gains],
                strict=True,
            )
        ]
        linear = (network.linear.T / network.input_scale).T
        intercept = np.atleast_1d(network.intercept - network.input_shift @ linear)
        biases = [gains[0] * bias, *(np.zeros(len(gain)) for gain in gains[1:]), intercept]
    if not all(np.isfinite(array).all() for array in (*weights, *biases, linear)):
        raise InputError(
            "the plain weights overflow; set extreme scales to exactly 0 or inf, or export with "
            "a larger error"
        )
    for array in labels:
        array.flags.writeable = False
    return PlainNetwork(
        network.activation,
        tuple(map(frozen, weights)),
        tuple(map(frozen, biases)),
        tuple(labels),
        frozen(linear),
        x_names=names_of(network),
        polynomial=_polynomial(network),
    )


def _polynomial(network: Network) -> PolynomialTerms | None:
    """Of inputs in the user's units. It keeps a shift and a scale: expanded, it would cancel."""
    if (terms := network.polynomial) is None:
        return None
    shift = network.input_shift + terms.shift * network.input_scale
    return replace(terms, shift=frozen(shift), scale=frozen(terms.scale * network.input_scale))
