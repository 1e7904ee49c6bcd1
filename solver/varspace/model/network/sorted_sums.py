"""A shallow kinked network with one input, evaluated without a matrix of points by neurons."""

import numpy as np

from varspace.common.checks import Array
from varspace.common.compensated import Compensated, exactly, product
from varspace.model.activations.formulas import Slopes

_POINTS_AT_ONCE = 2**14  # keeps the temporaries in cache


def evaluate(slopes: Slopes, theta: Array, output: Array, line: Array, x: Array) -> Array:
    """Σ output·σ(w·x + b) + line[0]·x + line[1].

    Between knots the function is a line, whose coefficients are running sums over the neurons.
    Close inputs give huge weights that cancel, so the sums are compensated.
    """
    passes = _first_past_knot(theta)
    order = np.argsort(passes, kind="stable")
    passes = passes[order]
    theta = theta[order]
    output = output[order]
    rising = np.where(theta[:, 0] == 0, theta[:, 1], theta[:, 0]) > 0
    before = np.where(rising, *slopes)
    after = np.where(rising, *slopes[::-1])

    def coefficient(column: int) -> Compensated:
        terms = product(output, theta[:, column])
        behind = (terms * after).running_sums()
        ahead = (terms * before)[::-1].running_sums()
        return behind + ahead[::-1] + exactly(line[column : column + 1])

    slope = coefficient(0)
    intercept = coefficient(1)
    values = np.empty(len(x))
    for start in range(0, len(x), _POINTS_AT_ONCE):
        batch = slice(start, start + _POINTS_AT_ONCE)
        piece = np.searchsorted(passes, x[batch], side="right")
        values[batch] = (slope[piece] * x[batch] + intercept[piece]).rounded()
    return values


def _first_past_knot(theta: Array) -> Array:
    """The least float at or beyond each −b/w; −∞ for a constant neuron."""
    w, b = theta.T
    with np.errstate(all="ignore"):
        knots = np.where(w == 0, -np.inf, -b / w)
        short = (product(w, knots) + exactly(b)).rounded() * np.sign(w) < 0
    return np.where(short, np.nextafter(knots, np.inf), knots)
