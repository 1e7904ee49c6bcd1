"""Exact pricing where atoms are hinges: compare those at the data and at the corners of W×B.

Where W×B is a rectangle that holds 0, the sweep proves as much with finer margins. There this
names the atoms that break a proof, and serves the saved fits that name it.
"""

import math

import numpy as np

from varspace.bounds.base import Height, Prover
from varspace.bounds.line.sweep import sums_by_output
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model import arrangement
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import by_output
from varspace.model.problem import Problem

_MOST_VIOLATORS = 2000


class Knots(Prover):
    method = "patterns"
    description = "exact pricing over every activation pattern"
    takes_several_outputs = True

    @staticmethod
    def applies(problem: Problem) -> bool:
        is_shallow_kinked = problem.depth == 2 and problem.sigma.degree == 1
        return is_shallow_kinked and problem.d == 1 and problem.parameters.is_polytope

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        theta, heights = heights_of_knots(self.problem, dual)
        violators = theta[spread_above(goal, heights, _MOST_VIOLATORS)]
        return Height(float(heights.max()), Neurons.shallow(violators))


def heights_of_knots(problem: Problem, dual: Array) -> tuple[Array, Array]:
    """The rows θ of an exact dictionary for the inputs that the dual touches, and a bound on
    ‖Pᵀa‖ for each. Rounding their knots is left to the margin that every prover has."""
    inputs = problem.inputs[by_output(dual).any(axis=0), 0]
    theta = arrangement.line_vertices(problem.parameters, inputs)
    w, b = theta.T
    left, right = problem.sigma.at_zero
    before = np.where(w > 0, left, -right)  # the slope left of the knot, over |w|
    heights = np.zeros(len(theta))
    for sums in sums_by_output(problem, dual):
        potential, moment, error = sums.at(-b / w)
        values = (right - left) * potential + before * moment
        heights = np.hypot(heights, np.abs(values) + 2 * (abs(left) + abs(right)) * error)
    return theta, np.abs(w) * heights


def spread_above(floor: float, heights: Array, count: int) -> Indices:
    """Up to `count` of the atoms above the floor, which are listed along a line. The highest would
    be a crowd of near copies. So these are the peaks, and then others at even steps."""
    padded = np.pad(heights, 1)
    is_peak = (heights >= padded[:-2]) & (heights >= padded[2:])
    peaks = np.flatnonzero(is_peak & (heights > floor))
    peaks = peaks[np.argsort(-heights[peaks], kind="stable")[:count]]
    others = np.flatnonzero(~is_peak & (heights > floor))
    steps = np.linspace(0, len(others), min(count - len(peaks), len(others)), endpoint=False)
    return np.append(peaks, others[steps.astype(np.intp)])
