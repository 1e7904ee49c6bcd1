"""What is known of one neuron in each hidden layer, as linear forms in a vector v with v_0 = 1.

A neuron with input t on the data has r = ReLU(t), s = ReLU(−t) and output z = right·r − left·s.
In the first layer v = (1, ξ, r), with ξ = θ/extent; in later ones v = (1, s, r).
"""

import os
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.problem import Problem
from varspace.model.weights.norms import norm

CUTS = os.environ.get("CUTS", "")
# Of each row (x, 1) after scaling. Any length is valid; near this one SCS converges fastest.
_ROW_LENGTH = float(os.environ.get("G", 2.0))


@dataclass(frozen=True)
class Layer:
    """Matrices have a form in each row. The first layer has no `inputs`, later ones no `balls`."""

    signed: Array  # never negative: each r_i, then each s_i, then 1, then the flat sides of W×B
    kinks: int  # the number of r_i; and r_i·s_i = 0
    inputs: Array
    outputs: Array
    balls: Array  # rows c with Σ c_k·v_k² ≤ 1
    trace_weights: Array  # Σ trace_weights_k·v_k² ≤ 1, and all but the first are positive

    @property
    def size(self) -> int:
        return self.signed.shape[1]


@dataclass(frozen=True)
class Relaxation:
    """An atom is `units` times the last layer's outputs."""

    layers: list[Layer]
    lengths: Array  # by which the rows were divided
    units: Array

    @staticmethod
    def of(problem: Problem, design: Array) -> "Relaxation":
        """On these rows (x, 1), at none of which all atoms vanish."""
        parameters, slopes = problem.parameters, np.array(problem.sigma.at_zero)
        rows, steepest = design * parameters.extent, np.abs(slopes).max()
        if parameters.low == parameters.high == 0:
            rows[:, -1] = 0.0
        lengths = norm(rows, 2) / _ROW_LENGTH
        first, energy = _first_layer(problem, rows / lengths[:, None], slopes / steepest)
        later = [_later_layer(len(rows), slopes / steepest, energy)] * (problem.depth - 2)
        return Relaxation([first, *later], lengths, lengths * steepest ** (problem.depth - 1))


def _first_layer(problem: Problem, rows: Array, slopes: Array) -> tuple[Layer, float]:
    """Also a bound on ‖t‖², which holds in every layer since no slope is above 1."""
    (n, size), balls = rows.shape, problem.parameters.balls()
    normals, bends, offsets = problem.parameters.flat_sides()
    bent = bends.any(axis=0)
    rows = np.vstack([rows, np.eye(size)[bent]])  # |ξ_k| is r + s for one more row
    one, xi, r = np.split(np.eye(1 + size + len(rows)), [1, 1 + size])
    s = r - rows @ xi
    sides = offsets[:, None] * one - normals @ xi - bends[:, bent] @ (r + s)[n:]
    # A symmetric matrix lies below the diagonal matrix of its absolute row sums.
    energy = float((balls * np.abs(rows.T @ rows).sum(axis=1)).max(axis=1).sum())
    weights = np.concatenate([[0.0], np.full(size, 1 / len(balls)), np.full(len(r), 1 / energy)])
    outputs = (slopes[1] * r - slopes[0] * s)[:n]
    if "r" in CUTS:
        reach = problem.parameters.in_unit_coordinates().reach(rows)
        sides = np.vstack([sides, reach[:, None] * one - r - s])
    layer = Layer(np.vstack([r, s, one, sides]), len(r), r[:0], outputs, balls @ xi, weights / 2)
    return layer, energy


def _later_layer(n: int, slopes: Array, energy: float) -> Layer:
    one, s, r = np.split(np.eye(1 + 2 * n), [1, 1 + n])
    outputs, weights = slopes[1] * r - slopes[0] * s, (1 - one[0]) / energy
    return Layer(np.vstack([r, s, one]), n, r - s, outputs, r[:0], weights)
