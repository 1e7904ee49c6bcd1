"""Kinked σ at depth 2 with one input, in near-linear time: docs/mathematics/one-input.md."""

from varspace.bounds.line.sweep import Sweep
from varspace.common.checks import Array
from varspace.line.hinges.banded import BandedHinges
from varspace.line.hinges.slope_changes import SlopeChanges
from varspace.model.problem import Problem
from varspace.pricing.kinked.layer import KinkedLayer
from varspace.pricing.masters import Master


class Hinges(KinkedLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.has_hinge_atoms

    def exact_master(self) -> Master | None:
        if self.problem.loss.interpolates and not self.problem.free.is_curved:
            return SlopeChanges(self.problem, self.clock)
        return BandedHinges(self.problem, self.clock) if self.problem.hinges_fit_anything else None

    def exact_heights(self, duals: Array) -> Array:
        listed = super().exact_heights(duals)
        return Sweep(self.problem).heights(duals, self.clock) if listed is None else listed
