"""Kinked σ at depth 2 with one input, in near-linear time: docs/mathematics/one-input.md."""

from varspace.bounds.line.knots import Knots, heights_of_knots, spread_above
from varspace.bounds.line.sweep import Sweep
from varspace.common.checks import Array
from varspace.line.hinges.banded import BandedHinges
from varspace.line.hinges.shared import SharedHinges
from varspace.line.hinges.slope_changes import SlopeChanges
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pricing.kinked.layer import KinkedLayer
from varspace.pricing.masters import Master


class Hinges(KinkedLayer):
    @staticmethod
    def applies(problem: Problem) -> bool:
        return Knots.applies(problem) if problem.has_several_outputs else problem.has_hinge_atoms

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """Where several outputs have no banded programme, one sweep still prices every knot."""
        if dual.ndim == 1:
            return super().price(dual, active, accuracy, effort)
        theta, heights = heights_of_knots(self.problem, dual)
        return Neurons.shallow(theta[spread_above(1.0, heights, self.dimension)])

    def exact_master(self) -> Master | None:
        if self.problem.has_several_outputs:
            is_banded = SharedHinges.applies(self.problem)
            return SharedHinges(self.problem, self.clock) if is_banded else None
        if self.problem.loss.interpolates and not self.problem.free.is_curved:
            return SlopeChanges(self.problem, self.clock)
        return BandedHinges(self.problem, self.clock) if self.problem.hinges_fit_anything else None

    def exact_heights(self, duals: Array) -> Array:
        listed = super().exact_heights(duals)
        return Sweep(self.problem).heights(duals, self.clock) if listed is None else listed
