"""Interpolation with d = 1 and kinked σ at depth 2, in near-linear time: docs/one-dimension.md."""

from varspace.atoms.hinges.master import SlopeChanges
from varspace.atoms.kinked import KinkedLayer
from varspace.atoms.master import Master
from varspace.model.problem import Problem


class Hinges(KinkedLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.is_on_a_line

    def exact_master(self) -> Master:
        return SlopeChanges(self.problem, self.clock)
