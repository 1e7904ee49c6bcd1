"""The set in which each layer's rows must lie: W×B for the first, the unit ℓ¹ ball for the rest."""

import numpy as np

from varspace.common.checks import Array
from varspace.model.network.neurons import Neurons
from varspace.model.weights import ParameterSet
from varspace.model.weights.base import OUTSIDE


class Mixtures:
    """The rows of a later layer."""

    is_symmetric = True

    def gauge(self, rows: Array) -> Array:
        return abs(rows).sum(axis=1)

    def to_boundary(self, rows: Array) -> tuple[Array, Array]:
        gauge = self.gauge(rows)
        gauge[gauge == 0] = 1.0
        return rows / gauge[:, None], gauge


def last_row_set(neurons: Neurons, parameters: ParameterSet) -> ParameterSet | Mixtures:
    return Mixtures() if neurons.rows[1:] else parameters


def normal_form_fault(neurons: Neurons, parameters: ParameterSet) -> str | None:
    """In words, the first neuron whose row lies outside its set."""
    for layer, rows in enumerate(neurons.rows):
        if not (layer or parameters.is_convex_with_zero):  # a small gauge says nothing then
            apart = np.abs(parameters.project(rows) - rows)
            outside = np.flatnonzero(~(apart <= OUTSIDE * parameters.extent).all(axis=1))
            if outside.size:
                return (
                    f"neuron {outside[0]} of hidden layer 1 lies {apart[outside[0]].max():.3g} "
                    f"away from W×B, which is {parameters.describe()}"
                )
            continue
        sizes = (Mixtures() if layer else parameters).gauge(rows)
        outside = np.flatnonzero(~(sizes <= 1 + OUTSIDE))
        if outside.size:
            where = "the unit ℓ¹ ball" if layer else "W×B"
            return (
                f"neuron {outside[0]} of hidden layer {layer + 1} lies outside {where} "
                f"by a factor of {sizes[outside[0]]:.12g}"
            )
    return None
