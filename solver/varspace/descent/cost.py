"""What descent lowers: the norm, plus a quadratic charge for missing the data."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import TINY
from varspace.descent.soft import SoftNetwork
from varspace.model.losses.linear import Limits
from varspace.model.problem import Problem

_CORNER_PER_SMOOTHING = 1 / 6
_SHARPEST_CORNER = 1e-9


@dataclass(frozen=True)
class Target:
    """An interval for each fitted value, which a penalised loss holds with some `softness`."""

    low: Array
    high: Array
    softness: Array | float = 0.0

    @staticmethod
    def of(problem: Problem, fitted: Array, dual: Array) -> "Target":
        """The loss as it acts near an answer of the master with these values and this dual."""
        misfit = problem.misfit
        if isinstance(misfit, Limits):
            return Target(*misfit.intervals)
        if (model := misfit.least_squares(fitted)) is not None:
            multiplier = model.multiplier(float(np.linalg.norm(dual / model.scales)))
            return Target(model.target, model.target, multiplier / model.scales**2)
        # Any other loss gives way to a quadratic with its slope, and as far to go as y is missed.
        softness = float(np.linalg.norm(problem.y - fitted) / (np.linalg.norm(dual) or 1.0))
        return Target(fitted + softness * dual, fitted + softness * dual, softness)

    def missed(self, fitted: Array) -> Array:
        return np.clip(fitted, self.low, self.high) - fitted


@dataclass(frozen=True)
class Cost:
    """norm + Σ missed²/(2·softness), for networks whose kinks are smoothed by `smoothing`."""

    target: Target
    softness: Array
    smoothing: float

    @staticmethod
    def near(
        target: Target, problem: Problem, norm: float, looseness: float, smoothing: float
    ) -> "Cost":
        """A minimiser of about this norm misses y by about `looseness` of it, along y."""
        length = float(problem.remainder @ problem.remainder)
        softness = np.full(len(target.low), looseness * length / norm)
        return Cost(target, np.maximum(softness, target.softness), smoothing)

    def tightened(self, network: SoftNetwork, tighter: float, sharper: float) -> "Cost":
        """The next of a series that ends at the problem itself."""
        target = self.target
        problem = network.problem
        if problem.misfit.least_squares(network.fitted):  # its multiplier or model has moved
            target = Target.of(
                problem, network.fitted, target.missed(network.fitted) / self.softness
            )
        return Cost(
            target, np.maximum(tighter * self.softness, target.softness), sharper * self.smoothing
        )

    def gauge(self, network: SoftNetwork) -> tuple[Array, Array, Array]:
        """Of each first-layer row: the gauge with its corner rounded off, the gradient of that,
        and a vector whose outer square bounds the curvature of the corner.

        The gauge is max(a, b) = (a + b + |a − b|)/2, in which |a − b| becomes
        √((a − b)² + corner²·(a + b)²).
        """
        parameters = network.problem.parameters
        theta = network.rows[0]
        gauges = parameters.gauges(theta)
        normals = parameters.normals(theta)
        apart = gauges[0] - gauges[-1]
        across = normals[0] - normals[-1]
        total = gauges[0] + gauges[-1]
        corner = max(_CORNER_PER_SMOOTHING * self.smoothing, _SHARPEST_CORNER)
        root = np.hypot(apart, corner * total)[:, None] + TINY
        along = (normals[0] + normals[-1]) * (1 + corner**2 * total[:, None] / root)
        gradient = (along + apart[:, None] / root * across) / 2
        return (total + root[:, 0]) / 2, gradient, across / np.sqrt(2 * root)

    def of_rows(self, network: SoftNetwork) -> list[Array]:
        """For each row, the norm of its input, with that gauge."""
        costs = [self.gauge(network)[0]]
        for rows in network.rows[1:]:
            costs.append(np.abs(rows) @ costs[-1] ** network.problem.sigma.power)
        return costs

    def __call__(self, network: SoftNetwork) -> float:
        missed = self.target.missed(network.fitted)
        return float(self.of_rows(network)[-1][0] + missed @ (missed / self.softness) / 2)
