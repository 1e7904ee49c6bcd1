"""Which programme serves a loss."""

from varspace.common.clock import Clock
from varspace.master.groups.softmax import GroupSoftmax
from varspace.master.groups.squares import GroupSquares
from varspace.master.interpolating import Interpolating
from varspace.master.programme import Programme
from varspace.master.rowwise import Rowwise
from varspace.master.smooth import Smooth
from varspace.master.working_rows import WorkingRows
from varspace.model.problem import Problem


def programme_for(problem: Problem, backend: str, clock: Clock) -> Programme:
    if problem.loss.takes_classes:
        return GroupSoftmax(problem, backend, clock)
    if problem.has_several_outputs:
        return GroupSquares(problem, backend, clock)
    if problem.loss.interpolates:
        return Interpolating(problem, backend, clock)
    if problem.misfit.least_squares(problem.remainder) is not None:
        return Smooth(problem, backend, clock)
    if WorkingRows.applies(problem):
        return WorkingRows(problem, backend, clock)
    return Rowwise(problem, backend, clock)
