"""Far targets under the absolute loss.

While a residual keeps its sign, moving its target only adds a constant to the objective. So a
target that the fit does not reach may be pulled in, and the minimisers stay the same. Left where it
is, its term would use up the tolerance, and hide all the others in its rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array
from varspace.model.losses.linear import Slopes
from varspace.model.problem import Problem

_JUMP = 30  # between the sizes of two deviations in turn, beyond which the larger are outliers
_NEAREST_SHARE = 0.25  # of the deviations, which may be far smaller than the rest by chance
_REACHES = (4, 256, 65_536)  # times the last deviation before a jump: where outliers are put
_CLEARANCE = 0.99  # a fit that goes this share of the way to a target may be held back by it


@dataclass(frozen=True)
class PulledIn:
    """`problem` has its targets within `limit` of `centre`."""

    whole: Problem
    problem: Problem
    centre: float
    limit: float

    @property
    def constant(self) -> float:
        """What the whole objective has more, for a fit that reaches no moved target."""
        return self.whole.misfit.objective(self.problem.y, 0.0)

    def is_reached_by(self, fitted: Array) -> bool:
        outwards = np.sign(self.whole.y - self.problem.y)
        return bool((outwards * (fitted - self.centre) >= _CLEARANCE * self.limit).any())


def pulled_in(problem: Problem) -> Iterator[PulledIn]:
    """Ever wider limits on the targets. The first that its own fit does not reach is the one."""
    if problem.loss.takes_labels or not isinstance(problem.misfit, Slopes):
        return
    centre = float(np.quantile(problem.y, 0.5, method="lower")) * problem.free.has_constant
    deviations = np.abs(problem.y - centre)
    sizes = np.sort(deviations[deviations > 0])
    sizes = sizes[int(_NEAREST_SHARE * len(sizes)) :]
    for before in np.flatnonzero(sizes[1:] > _JUMP * sizes[:-1]):
        for reach in _REACHES:
            limit = float(reach * sizes[before])
            if limit < sizes[before + 1]:
                y = problem.y.clip(centre - limit, centre + limit)
                yield PulledIn(problem, replace(problem, y=y), centre, limit)
