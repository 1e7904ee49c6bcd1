"""Ψ and the four representation costs of a plain network whose only biases are the first layer's.

docs/mathematics/trained-networks.md derives each bound.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax, xlogy

from varspace.common.checks import Array
from varspace.model.weights import ParameterSet
from varspace.theory.figures import exp
from varspace.theory.trained.layers import Layer, length


@dataclass(frozen=True)
class Cost:
    """A representation cost R, which is exact, and the proven bound it puts on the V_L norm.

    `bound` is None where R bounds nothing, and inf where the bound is past the largest float.
    """

    name: str
    value: float
    bound: float | None


def product_norm(layers: list[Layer], gauges: Array, power: int) -> float:
    """Ψ: the path norm with every neuron as costly as the costliest of its layer."""
    cost = gauges.max(initial=0.0)
    widest = [np.abs(layer.matrix).sum(axis=1).max(initial=0.0) for layer in layers[1:-1]]
    for factor in (*widest, _output_norm(layers)):
        cost = factor * cost**power if factor else 0.0
    return float(cost)


def _output_norm(layers: list[Layer]) -> np.floating:
    """Σ‖v_k‖₂ over the columns of the last matrix."""
    return length(layers[-1].outer, axis=0).sum()


def representation_costs(
    layers: list[Layer], parameters: ParameterSet, power: int
) -> dict[str, Cost]:
    depth = len(layers)
    first = layers[0]
    output = layers[-1].outer
    matrices = [layer.matrix for layer in layers]
    squares = length(np.array([length(first.bias), *map(length, matrices)])) ** 2
    rows = sum(length(matrix, axis=1).sum() for matrix in matrices[:-1])
    bartolucci = length(first.bias) + rows + _output_norm(layers)

    incoming = [np.column_stack([first.outer, first.bias]), *(x.outer for x in layers[1:-1])]
    outgoing = [*(layer.inner for layer in layers[1:-1]), output]
    parhi_nowak = 0.0
    shenouda = 0.0
    for u, v in zip(incoming, outgoing, strict=True):
        sizes = length(u, axis=1)
        parhi_nowak += sizes.sum() if v is None else np.abs(v).sum(axis=0) @ sizes
        shenouda += sizes.sum() if v is None else length(v, axis=0) @ sizes

    stretch = _stretch(parameters)

    def by_layers(cost: float, root: int) -> float:
        return _largest_product(cost, depth, power, root, stretch)

    def by_blocks(cost: float) -> float | None:
        # For ReLU^m, (u, v) → (tu, v/t) keeps the cost and multiplies the function by t^(m−1).
        return _largest_product(cost, depth - 1, 1, 1, stretch) if power == 1 else None

    return {
        "squares": Cost("sum of squared weights", float(squares), by_layers(squares, 2)),
        "bartolucci": Cost("Bartolucci et al.", float(bartolucci), by_layers(bartolucci, 1)),
        "parhi_nowak": Cost("Parhi and Nowak", float(parhi_nowak), by_blocks(parhi_nowak)),
        "shenouda": Cost("Shenouda et al.", float(shenouda), by_blocks(shenouda)),
    }


def _largest_product(total: float, count: int, power: int, root: int, stretch: float) -> float:
    """max κ^(e_1)·Π n_ℓ^(e_ℓ) subject to Σ n_ℓ^root = total, where e_ℓ = power^(count − ℓ)."""
    if total == 0:
        return 0.0
    log_exponents = math.log(power) * np.arange(count - 1, -1, -1)
    shares = softmax(log_exponents)
    mean = (math.log(total) + xlogy(shares, shares).sum()) / root + shares[0] * math.log(stretch)
    return exp(mean * np.exp(log_exponents).sum())


def _stretch(parameters: ParameterSet) -> float:
    """A κ with gauge(θ) ≤ κ·‖θ‖₂ wherever the gauge is finite."""
    of_weights = parameters.d ** max(1 / parameters.order - 1 / 2, 0.0) / parameters.radius
    if parameters.is_hollow:  # where the gauge is finite, w alone sets it
        return of_weights
    return max([of_weights, *(1 / end for end in (-parameters.low, parameters.high) if end > 0)])
