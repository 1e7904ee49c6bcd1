"""What is known of one neuron in each hidden layer, as linear forms in a vector v with v_0 = 1.

A neuron with input u on the data has r = ReLU(u), s = ReLU(−u) and output z = right·r − left·s.
In the first layer v = (1, ξ, r), with ξ = θ/extent; in later ones v = (1, s, r).

Its input also has a majorant c: a function of the row that makes c + |u|, c + u and c − u convex.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TERM_ULPS
from varspace.model.arrangement import facets
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet
from varspace.model.weights.norms import norm

Matrix = Any  # sparse


@dataclass(frozen=True)
class Layer:
    """Matrices have a form in each row."""

    signed: Array  # never negative: each r_i, then each s_i, then 1, then the flat sides of W×B
    kinks: int  # the number of r_i; and r_i·s_i = 0
    inputs: Array
    outputs: Array
    convex: Array  # |u|, u and −u, stacked
    majorant: Array  # the output's majorant is this plus `Relaxation.carry` times the input's
    steepness: Matrix  # never negative: N forms for each r_i and s_i to multiply; later layers only
    balls: Array  # rows c with Σ c_k·v_k² ≤ 1; only the first layer has any
    trace_weights: Array  # Σ trace_weights_k·v_k² ≤ 1, and all but the first are positive

    @property
    def size(self) -> int:
        return self.signed.shape[1]


@dataclass(frozen=True)
class Relaxation:
    """An atom is `units` times the last layer's outputs."""

    layers: list[Layer]
    balls: Array  # rows c with Σ c_k·ξ_k² ≤ 1
    rows: Array  # the first layer's input is rows·ξ
    lengths: Array  # by which the rows were divided
    units: Array
    parts: Array  # 2z is these times the convex c + |u|, c + u and c − u

    def signs(self, index: int) -> tuple[int, ...]:
        """Of the weight with which a neuron of this layer enters the next, or else the atom."""
        return (1, -1) if index + 1 < len(self.layers) else (1,)

    @property
    def carry(self) -> float:
        return float(np.abs(self.parts).sum() / 2)

    @property
    def growth(self) -> float:
        """From each layer to the next, of the subgradients of its convex functions."""
        return float(max(self.parts[self.parts > 0].sum(), -self.parts[self.parts < 0].sum()))

    @staticmethod
    def of(problem: Problem, design: Array) -> "Relaxation":
        """On these rows (x, 1), at none of which all atoms vanish."""
        parameters = problem.parameters
        slopes = np.array(problem.sigma.at_zero)
        rows = design * parameters.extent
        steepest = np.abs(slopes).max()
        if parameters.low == parameters.high == 0:
            rows[:, -1] = 0.0
        lengths = norm(rows, 2)
        rows = rows / lengths[:, None]
        left, right = slopes / steepest
        n = len(rows)
        first, energy = _first_layer(parameters, rows, left, right)
        one, s, r = np.split(np.eye(1 + 2 * n), [1, 1 + n])
        later = _layer(r, s, one, n, left, right, r[:0], (1 - one[0]) / energy)
        later = replace(later, steepness=_steepness(parameters, rows, lengths, later.inputs))
        layers = [first, *[later] * (problem.depth - 2)]
        units = steepest ** (problem.depth - 1)
        parts = np.array([right - left, left, -right])
        return Relaxation(layers, _balls(parameters), rows, lengths, lengths * units, parts)


def _balls(parameters: ParameterSet) -> Array:
    """Rows c of zeros and ones with Σ c_k·ξ_k² ≤ 1 on W×B, in unit coordinates. Each coordinate is
    in exactly one."""
    identity = np.eye(parameters.d + 1)
    if parameters.order > 2:
        return identity
    if parameters.takes_bias:
        return np.array([1 - identity[-1], identity[-1]])
    return np.ones((1, parameters.d + 1))


def flat_sides(parameters: ParameterSet) -> tuple[Array, Array, Array]:
    """G, K and h with Gξ + K·|ξ| ≤ h on W×B, in unit coordinates. With `_balls` they describe its
    hull, and unlike its facets they are few."""
    unit = parameters.in_unit_coordinates()
    if unit.order > 2:
        normals, offsets = facets(unit)
        return normals, 0 * normals, offsets
    of_bias = np.eye(unit.d + 1)[-1]
    ends = 2 if unit.takes_bias else 0
    normals = np.outer([1.0, -1.0], of_bias)[:ends]
    bends = 0 * normals
    offsets = np.array([unit.high, -unit.low])[:ends]
    if unit.order == 1:  # Σ|w_k| ≤ 1
        normals = np.vstack([normals, 0 * of_bias])
        bends = np.vstack([bends, 1 - of_bias])
        offsets = np.append(offsets, 1.0)
    return normals, bends, offsets


def _steepness(parameters: ParameterSet, rows: Array, lengths: Array, inputs: Array) -> Matrix:
    """No input changes between two rows, or from 0 to a row, by more than an affine one can.

    For each i and j, the room that this leaves for u_i above u_j; and then for u_i below u_j.
    """
    n = len(rows)
    i, j = np.indices((n, n)).reshape(2, -1)
    longer = np.maximum(lengths[i], lengths[j])
    own = lengths[i] / longer
    other = (i != j) * lengths[j] / longer
    places = np.tile(np.arange(n * n), 2), np.append(i, j)
    differences = sparse.csr_array((np.append(own, -other), places), (n * n, n))
    limits = parameters.in_unit_coordinates().reach(differences @ rows)
    limits += (TERM_ULPS + rows.shape[1]) * EPSILON * (abs(differences) @ np.abs(rows).sum(axis=1))
    constant = sparse.csr_array(limits[:, None]) @ sparse.eye_array(1, inputs.shape[1])
    changes = differences @ sparse.csr_array(inputs)
    return sparse.vstack([constant - changes, constant + changes], format="csr")


def _first_layer(
    parameters: ParameterSet, rows: Array, left: float, right: float
) -> tuple[Layer, float]:
    """Also a bound on ‖u‖², which holds in every layer since no slope is above 1."""
    n, size = rows.shape
    balls = _balls(parameters)
    normals, bends, offsets = flat_sides(parameters)
    bent = bends.any(axis=0)
    rows = np.vstack([rows, np.eye(size)[bent]])  # |ξ_k| is r + s for one more row
    one, xi, r = np.split(np.eye(1 + size + len(rows)), [1, 1 + size])
    s = r - rows @ xi
    sides = offsets[:, None] * one - normals @ xi - bends[:, bent] @ (r + s)[n:]
    # A symmetric matrix lies below the diagonal matrix of its absolute row sums.
    energy = float((balls * np.abs(rows.T @ rows).sum(axis=1)).max(axis=1).sum())
    weights = np.concatenate([[0.0], np.full(size, 1 / len(balls)), np.full(len(r), 1 / energy)])
    others = np.vstack([one, sides])
    return _layer(r, s, others, n, left, right, balls @ xi, weights / 2), energy


def _layer(
    r: Array,
    s: Array,
    others: Array,
    n: int,
    left: float,
    right: float,
    balls: Array,
    trace_weights: Array,
) -> Layer:
    inputs = (r - s)[:n]
    sizes = (r + s)[:n]
    majorant = (abs(right - left) * sizes + (abs(left) - abs(right)) * inputs) / 2
    return Layer(
        np.vstack([r, s, others]),
        len(r),
        inputs,
        (right * r - left * s)[:n],
        np.array([sizes, inputs, -inputs]),
        majorant,
        sparse.csr_array((0, r.shape[1])),
        balls,
        trace_weights,
    )
