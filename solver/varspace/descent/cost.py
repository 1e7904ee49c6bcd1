"""What descent lowers: the norm, plus a quadratic charge for missing the data."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import TINY
from varspace.descent.soft import SoftNetwork
from varspace.model.losses.linear import Limits
from varspace.model.problem import Problem

_CORNER_PER_BLUR = 1 / 6
_SHARPEST_CORNER = 1e-9


@dataclass(frozen=True)
class Aim:
    """An interval for each fitted value, which a penalised loss holds with some `softness`."""

    low: Array
    high: Array
    softness: Array | float = 0.0

    @staticmethod
    def of(problem: Problem, fitted: Array, dual: Array) -> "Aim":
        """The loss as it acts near an answer of the master with these values and this dual."""
        misfit = problem.misfit
        if isinstance(misfit, Limits):
            return Aim(*misfit.intervals)
        if (model := misfit.least_squares(fitted)) is not None:
            multiplier = model.multiplier(float(np.linalg.norm(dual / model.scales)))
            return Aim(model.target, model.target, multiplier / model.scales**2)
        # Any other loss gives way to a quadratic with its slope, and as far to go as y is missed.
        softness = float(np.linalg.norm(problem.y - fitted) / (np.linalg.norm(dual) or 1.0))
        return Aim(fitted + softness * dual, fitted + softness * dual, softness)

    def missed(self, fitted: Array) -> Array:
        return np.clip(fitted, self.low, self.high) - fitted


@dataclass(frozen=True)
class Cost:
    """norm + Σ missed²/(2·softness), for networks whose kinks are blurred by `blur`."""

    aim: Aim
    softness: Array
    blur: float

    @staticmethod
    def near(aim: Aim, problem: Problem, norm: float, looseness: float, blur: float) -> "Cost":
        """A minimiser of about this norm misses y by about `looseness` of it, along y."""
        length = float(problem.remainder @ problem.remainder)
        return Cost(
            aim, np.maximum(np.full(len(aim.low), looseness * length / norm), aim.softness), blur
        )

    def tightened(self, network: SoftNetwork, tighter: float, sharper: float) -> "Cost":
        """The next of a series that ends at the problem itself."""
        aim, problem = self.aim, network.problem
        if problem.misfit.least_squares(network.fitted):  # its multiplier or model has moved
            aim = Aim.of(problem, network.fitted, aim.missed(network.fitted) / self.softness)
        return Cost(aim, np.maximum(tighter * self.softness, aim.softness), sharper * self.blur)

    def gauge(self, network: SoftNetwork) -> tuple[Array, Array, Array]:
        """Of each first-layer row: the gauge with its corner rounded off, the gradient of that,
        and a vector whose outer square bounds the curvature of the corner."""
        parameters, theta = network.problem.parameters, network.rows[0]
        gauges, normals = parameters.gauges(theta), parameters.normals(theta)
        apart, across = gauges[0] - gauges[-1], normals[0] - normals[-1]
        total, corner = gauges[0] + gauges[-1], max(_CORNER_PER_BLUR * self.blur, _SHARPEST_CORNER)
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
        missed = self.aim.missed(network.fitted)
        return float(self.of_rows(network)[-1][0] + missed @ (missed / self.softness) / 2)
