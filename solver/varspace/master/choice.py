"""Which programme serves a loss."""

from varspace.common.clock import Clock
from varspace.master.interpolating import Interpolating
from varspace.master.programme import Programme
from varspace.master.rowwise import Rowwise
from varspace.master.smooth import Smooth
from varspace.model.problem import Problem


def programme_for(problem: Problem, backend: str, clock: Clock) -> Programme:
    if problem.loss.interpolates:
        return Interpolating(problem, backend, clock)
    if problem.misfit.least_squares(problem.remainder) is not None:
        return Smooth(problem, backend, clock)
    return Rowwise(problem, backend, clock)
