"""A proven bound on how far a network moves, on a box, when its limits get finite scales."""

from typing import Any

import numpy as np

from varspace.common.checks import Array, finite_array
from varspace.common.errors import InputError
from varspace.common.frames import by_name
from varspace.common.messages import option
from varspace.common.tolerances import ROUNDING
from varspace.model.activations.activation import formulas_of, is_built_in
from varspace.model.free.monomials import monomials
from varspace.model.network.network import Network, names_of
from varspace.model.outputs import by_output, length

# Of the summed sizes of a network's terms. Their errors partly cancel, so less than a term's worst.
_LIKELY_ROUNDING = ROUNDING / 4


def first_layer(network: Network) -> tuple[Array, Array]:
    """Its weights and biases on inputs in the user's units."""
    weights = network.weights[0] / network.input_scale
    return weights, network.bias - weights @ network.input_shift


def as_corners(box: Any, network: Network) -> Array:
    d = len(network.linear)
    if isinstance(box, tuple | list | np.ndarray) and np.iterable(box) and len(box) == 2:
        ends = [finite_array(by_name(end, names_of(network), "box"), "box") for end in box]
        if all(end.shape in ((), (d,)) for end in ends) and (ends[0] <= ends[1]).all():
            return np.array([np.broadcast_to(end, d) for end in ends])
    raise InputError(
        f"box must be a pair (low, high) with low ≤ high, each a number or one per input ({d})"
    )


def check_provable(network: Network, corners: Array, error: float) -> None:
    if not is_built_in(network.activation):
        raise InputError(
            f"no rate is known at which {network.activation} nears its limits, so nothing can be "
            "proven on a box; pass points, to measure the error there"
        )
    # The proof is in exact arithmetic, so a claim below the rounding of the sums would mislead.
    lipschitz = formulas_of(network.activation).lipschitz
    inputs = (np.abs(corners).max(axis=0) + np.abs(network.input_shift)) / network.input_scale
    sizes = np.abs(network.weights[0]) @ inputs + np.abs(network.bias)
    for matrix in (*network.weights[1:], network.output.T):
        sizes = np.abs(matrix) @ (lipschitz * sizes)
    if (terms := network.polynomial) is not None:
        seen = (corners - network.input_shift) / network.input_scale
        reach = np.abs(seen - terms.shift).max(axis=0, keepdims=True) / terms.scale
        sizes = sizes + monomials(reach, terms.exponents)[0] @ np.abs(terms.coefficients)
    sizes = sizes + inputs @ np.abs(network.linear) + np.abs(network.intercept)
    rounding = _LIKELY_ROUNDING * length(sizes)
    if error < rounding:
        raise InputError(
            option("error", error) + " is below the rounding of this network on the box, about "
            f"{rounding:.2g}; allow a larger error"
        )


def proven_distance(network: Network, corners: Array, step: float) -> float:
    """A bound on the box for the change when scales 0 and ∞ become `step` and 1/`step`."""
    sigma = formulas_of(network.activation)
    assert sigma.envelope is not None  # every built-in σ with distinct limits has both
    assert sigma.tail is not None
    bend = max(map(abs, sigma.curvature_at_zero))
    first, bias = first_layer(network)
    low, high = corners
    reach = np.abs(first @ (low + high) / 2 + bias) + np.abs(first) @ (high - low) / 2
    drift = np.zeros(len(first))  # bounds the change of each neuron's input, as reach does its size
    above = (*network.weights[1:], by_output(network.output))
    for scales, matrix in zip(network.scales, above, strict=True):
        z = step * reach
        with np.errstate(over="ignore"):
            taylor = reach * z * (bend / 2 + sigma.envelope(-z, z)[1] * z / 6)
        own = np.select([scales == 0, scales == np.inf], [taylor, sigma.tail * step], 0.0)
        with np.errstate(invalid="ignore"):
            drift = np.abs(matrix) @ (sigma.lipschitz * drift + own)
        reach = np.abs(matrix) @ (sigma.lipschitz * reach)
    return length(drift)
