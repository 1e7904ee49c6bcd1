"""The data and the class of networks. Chapter 1, docs/mathematics/problem.md.

The index i runs over the N rows of the data, and j over the n distinct inputs. Every double is an
exact number.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from varspace.check.core.activations import Activation
from varspace.check.core.exact import rational, rationals
from varspace.check.core.intervals import Array, Interval, concatenate
from varspace.check.core.weights import WeightSet


@dataclass(frozen=True)
class Problem:
    inputs: Array  # the distinct x_j that the first layer sees, in lexicographic order
    input_of_row: Array  # the j of each row i
    y: Array  # the target of each row: a number, or a vector if there are several outputs
    row_weights: Array  # the ω_i, all above 0
    sigma: Activation
    depth: int  # L; there are L − 1 hidden layers
    weights: WeightSet
    free_degree: int  # of the free polynomials, or −1 if nothing is free
    free_inputs: tuple[int, ...]  # the columns that they may use

    @property
    def outputs(self) -> tuple[int, ...]:
        """The shape of one target: () for one output, and (T,) for several."""
        return self.y.shape[1:]

    @cached_property
    def design(self) -> Interval:
        """The rows A_j = (x_j, 1)·extent, so that a first-layer neuron has the input A_j·ξ."""
        ones = np.ones((len(self.inputs), 1))
        return concatenate([self.inputs, ones], axis=1) * self.weights.extent

    @cached_property
    def ranges_by_layer(self) -> list[Interval]:
        """Bounds at each x_j on the input of each hidden layer, and last on the atoms (Lemma 5.1).

        The first layer's input is at most reach(A_j) in size. Then |σ_s(u)| ≤ Lip·|u|^m, and a
        mixture of neurons is no larger than the largest of them.
        """
        ranges = [Interval(self.weights.reach(self.design))]
        for _ in range(self.depth - 1):
            ranges.append(ranges[-1] ** self.sigma.power * self.sigma.lipschitz)
        return ranges

    @cached_property
    def ranges(self) -> Array:
        """The ρ_j: every atom a has |a_j| ≤ ρ_j."""
        return self.ranges_by_layer[-1].high

    @cached_property
    def monomials(self) -> Array:
        """The free functions at the inputs, as rationals. Each is a column, in order of degree."""
        x = rationals(self.inputs)
        columns = [
            x[:, list(factors)].prod(axis=1, initial=rational(1))
            for degree in range(self.free_degree + 1)
            for factors in combinations_with_replacement(self.free_inputs, degree)
        ]
        return np.array(columns, object).reshape(-1, len(x)).T

    def totals(self, values: Array) -> Array:
        """From a number or a vector for each row, their sum at each distinct input."""
        zero = 0 * values[0]  # a double or a rational, as the values are
        sums = np.full((len(self.inputs), *values.shape[1:]), zero)
        np.add.at(sums, self.input_of_row, values)
        return sums


def shifted_exactly(inputs: Array, shift: Array) -> Array | None:
    """The inputs less the shift. It is None if the shift is 0, or if a difference is no double."""
    differences = inputs - shift
    if not shift.any() or not np.isfinite(differences).all():
        return None
    is_exact = rationals(differences) + rationals(shift) == rationals(inputs)
    return differences if is_exact.all() else None
