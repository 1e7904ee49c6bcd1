"""Targets with zeros, as the values of one ReLU neuron in the last layer.

For y ≥ 0, ReLU(u) = y asks only that u = y where y is positive, and u ≤ 0 elsewhere. So the best
such neuron of depth 3 solves a convex problem of depth 2. Neither pricing nor descent finds it
exactly: a neuron that is nearly right needs others to repair it, and each of those holds it in
place. Targets of both signs are the difference of two such neurons.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.messages import Message
from varspace.model.losses.base import Loss
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.linear import Limits
from varspace.model.network.network import Network, neurons_of
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem

_LEAST_ZEROS = 0.1  # of the rows; with fewer, the plain fit of depth 2 is nearly the same
_PRICE = 1e4  # in norm, for falling short by the size of an atom: above the dual of any narrow fit


@dataclass(frozen=True, eq=False)
class _AtMostZero(Limits):
    """f = y where y > 0, and f ≤ 0 where y = 0."""

    price: float

    @property
    def intervals(self) -> tuple[Array, Array]:
        return np.where(self.y > 0, self.y, -np.inf), self.y

    def excess(self, residual: Array) -> float:
        return float(self.misses(self.y - residual).max())

    def conic_form(self) -> ConicForm:
        """The programme needs a slack in every row, so f may fall short of y at a high price."""
        slacks = sparse.eye_array(len(self.y))
        return ConicForm.of(self.y, slacks=slacks, price=np.where(self.y > 0, self.price, 0.0))


@dataclass(frozen=True)
class _Rectified(Loss):
    price: float

    kind = "rectified"

    def misfit(self, y: Array, weights: Array) -> Limits:
        return _AtMostZero(y, weights, radius=0.0, has_labels=False, price=self.price)

    def describe(self) -> str:
        return "interpolation after ReLU"

    @classmethod
    def usage(cls) -> Message:
        return Message("no option")


def problems_of_inputs(problem: Problem) -> Iterator[Problem]:
    """That of u, for the positive and for the negative targets. Under ReLU^m, u^m = y."""
    sigma = problem.sigma
    is_plain = problem.loss.interpolates and not problem.free.has_constant
    if problem.has_several_outputs or not (
        is_plain and problem.depth == 3 and sigma.vanishes_below_zero
    ):
        return
    y = np.where(np.abs(problem.y) > problem.rounding, problem.y, 0.0)
    if np.mean(y == 0) < _LEAST_ZEROS:
        return
    loss = _Rectified(_PRICE / float(problem.parameters.reach(problem.design).max()))
    for part in (np.maximum(y, 0.0), np.maximum(-y, 0.0)):
        if part.any():
            yield problem.at_depth(2).with_targets(part ** (1 / sigma.power), loss)


def rectified(network: Network) -> Neurons:
    """The atom ReLU(u/‖u‖), for a network u."""
    return neurons_of(network).topped(network.output[None] / network.norm)
