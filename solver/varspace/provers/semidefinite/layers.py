"""What is known of one neuron in each hidden layer, as linear forms in a vector v with v_0 = 1.

A neuron with input u on the data has r = ReLU(u), s = ReLU(−u) and output z = right·r − left·s.
In the first layer v = (1, ξ, r), with ξ = θ/extent; in later ones v = (1, s, r).

Its input also has a majorant c: a function of the row for which c + |u|, c + u and c − u are convex.
"""

import os
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet
from varspace.model.weights.norms import norm

CUTS = os.environ.get("CUTS", "")
# Of each row (x, 1) after scaling. Any length is valid; near this one SCS converges fastest.
_ROW_LENGTH = float(os.environ.get("G", 2.0))


@dataclass(frozen=True)
class Layer:
    """Matrices have a form in each row."""

    signed: Array  # never negative: each r_i, then each s_i, then 1, then the flat sides of W×B
    kinks: int  # the number of r_i; and r_i·s_i = 0
    inputs: Array
    outputs: Array
    convex: Array  # |u|, u and −u, stacked
    majorant: Array  # the output's majorant is this plus `Relaxation.carry` times the input's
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
    carry: float
    growth: float  # from each layer to the next, of the subgradients of its convex functions

    @staticmethod
    def of(problem: Problem, design: Array) -> "Relaxation":
        """On these rows (x, 1), at none of which all atoms vanish."""
        parameters, slopes = problem.parameters, np.array(problem.sigma.at_zero)
        rows, steepest = design * parameters.extent, np.abs(slopes).max()
        if parameters.low == parameters.high == 0:
            rows[:, -1] = 0.0
        lengths = norm(rows, 2) / _ROW_LENGTH
        rows, (left, right), n = rows / lengths[:, None], slopes / steepest, len(rows)
        first, energy = _first_layer(parameters, rows, left, right)
        one, s, r = np.split(np.eye(1 + 2 * n), [1, 1 + n])
        later = _layer(r, s, one, n, left, right, r[:0], (1 - one[0]) / energy)
        parts = np.array([right - left, left, -right])  # 2z in terms of c + |u|, c + u and c − u
        return Relaxation(
            [first, *[later] * (problem.depth - 2)], parameters.balls(), rows,
            lengths, lengths * steepest ** (problem.depth - 1), float(np.abs(parts).sum() / 2),
            float(max(parts[parts > 0].sum(), -parts[parts < 0].sum())),
        )  # fmt: skip


def _first_layer(
    parameters: ParameterSet, rows: Array, left: float, right: float
) -> tuple[Layer, float]:
    """Also a bound on ‖u‖², which holds in every layer since no slope is above 1."""
    (n, size), balls = rows.shape, parameters.balls()
    normals, bends, offsets = parameters.flat_sides()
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
    r: Array, s: Array, others: Array, n: int, left: float, right: float, balls: Array,
    trace_weights: Array,
) -> Layer:  # fmt: skip
    inputs, sizes = (r - s)[:n], (r + s)[:n]
    majorant = (abs(right - left) * sizes + (abs(left) - abs(right)) * inputs) / 2
    return Layer(
        np.vstack([r, s, others]), len(r), inputs, (right * r - left * s)[:n],
        np.array([sizes, inputs, -inputs]), majorant, balls, trace_weights,
    )  # fmt: skip
