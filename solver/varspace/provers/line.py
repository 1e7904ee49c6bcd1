"""Exact pricing for d = 1 and kinked σ at depth 2, in one sweep. docs/one-dimension.md derives it.

With the flow F = Σ p_i over x_i > t, the potential R(t) = Σ p_i·max(x_i − t, 0) and the moment
M(t) = Σ p_i·(x_i − t), every atom's p·a is a combination of R and M at its knot. Entries of p are
as large as 1/gap and cancel, while R is of the size of the answer, so errors are bounded in R.
"""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.compensated import running_sums
from varspace.common.tolerances import EPSILON
from varspace.model.problem import Problem, is_on_a_line
from varspace.model.weights import ParameterSet


def steepest(box: ParameterSet, knots: Array, facing: Array | float) -> Array:
    """The largest c with c·facing·(1, −knot) in W×B, for facing = ±1."""
    room = np.where(facing * knots < 0, box.high, abs(box.low))
    with np.errstate(all="ignore"):
        return np.where(knots == 0, box.radius, np.minimum(box.radius, room / np.abs(knots)))


def corners(box: ParameterSet) -> tuple[Array, Array]:
    """The knot and facing of each corner of W×B."""
    facing = np.array([1.0, 1.0, -1.0, -1.0])
    return -facing * np.array([box.low, box.high] * 2) / box.radius + 0.0, facing


class _Sweep:
    """F and R for a dual, with bounds on their errors."""

    def __init__(self, problem: Problem, dual: Array) -> None:
        self.order = np.argsort(problem.inputs[:, 0], kind="stable")
        self.x = problem.inputs[self.order, 0]
        sums, self.doubt = running_sums(dual[self.order[::-1]])
        self.flow = sums[::-1]  # entry j is F just left of x_j, and the last is 0
        self.total, self.span = float(self.flow[0]), float(self.x[-1] - self.x[0])
        steps = self.flow[1:-1] * np.diff(self.x)
        sums, doubt = running_sums(steps[::-1])
        self.potential = sums[::-1]
        # A step is rounded three times, and its sum once.
        self.error = 3 * EPSILON * float(np.abs(steps).sum()) + self.doubt * self.span + doubt

    def at(self, knots: Array) -> tuple[Array, Array, Array]:
        """R, M, and a bound on the error of each."""
        right = np.searchsorted(self.x, knots)
        nearest = np.minimum(right, len(self.x) - 1)
        offset, lever = self.x[nearest] - knots, self.x[0] - knots
        potential = self.potential[nearest] + self.flow[right] * offset
        moment = self.potential[0] + self.total * lever
        sizes = np.abs(potential) + np.abs(self.flow[right] * offset) + np.abs(moment)
        sizes += np.abs(self.total * lever)
        doubt = self.doubt * (np.abs(offset) + np.abs(lever))
        return potential, moment, self.error + doubt + 8 * EPSILON * sizes

    def drift(self, knots: Array) -> Array:
        """How far R and M can move when these knots move by a rounding error."""
        shift = EPSILON * np.abs(knots)
        starts = np.searchsorted(self.x, knots - shift)
        ends = np.searchsorted(self.x, knots + shift, side="right")
        flows = [np.abs(self.flow[i : j + 1]).max() for i, j in zip(starts, ends, strict=True)]
        return shift * (np.array(flows) + abs(self.total) + self.doubt)


def height(problem: Problem, dual: Array) -> float:
    """A bound on h_2(p), rounding included: the largest |p·a| over the exact dictionary."""
    if not is_on_a_line(problem):
        return math.inf
    sweep, box = _Sweep(problem, dual), problem.parameters
    left, right = problem.sigma.at_zero

    def highest(knots: Array, facing: float, drift: Array | float) -> float:
        potential, moment, error = sweep.at(knots)
        values = np.abs((right - left) * potential + (left if facing > 0 else -right) * moment)
        values += 2 * (abs(left) + abs(right)) * (error + drift)
        return float((values * steepest(box, knots, facing)).max())

    knots = corners(box)[0]
    is_exact = math.frexp(box.radius)[0] == 0.5  # dividing by a power of 2 does not round
    drift = 0.0 if is_exact else sweep.drift(knots)
    found = [highest(t, s, d) for t, d in ((sweep.x, 0.0), (knots, drift)) for s in (1.0, -1.0)]
    return float(np.max(found)) * (1 + 8 * EPSILON)


def lower_bound(problem: Problem, dual: Array, height: float) -> float:
    """p·y / H, for the dual that masses at the two end points make orthogonal to the free part."""
    if not is_on_a_line(problem):
        return 0.0
    sweep, lipschitz = _Sweep(problem, dual), problem.sigma.lipschitz
    y = problem.y[sweep.order]
    rises = np.diff(y, prepend=0.0)
    terms = sweep.flow[:-1] * rises
    if not np.abs(terms).sum() < math.inf:
        return 0.0
    slip = 3 * EPSILON * np.abs(terms).sum() + sweep.doubt * np.abs(rises).sum()
    if problem.free is not None:
        mass = 2 * (abs(sweep.total) + sweep.doubt)
        slip += mass * abs(y[0])
        height += mass * lipschitz * float(problem.parameters.reach(problem.design[sweep.order[0]]))
    if problem.free == "affine" and sweep.span > 0:
        moment = 2 * (abs(sweep.potential[0]) + sweep.error)
        slip += moment * abs(y[-1] - y[0]) / sweep.span
        height += moment * lipschitz * problem.parameters.radius
    gain = math.fsum(terms.tolist()) - slip
    return float(gain / height * (1 - 4 * EPSILON)) if gain > 0 and height > 0 else 0.0
