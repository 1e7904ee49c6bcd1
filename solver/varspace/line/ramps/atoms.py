"""ReLU and leaky ReLU at depth 3 and beyond, with one input: docs/mathematics/one-input.md."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from varspace.bounds.line.knots import spread_above
from varspace.bounds.line.ramps import RampSweep
from varspace.common.checks import Array
from varspace.line.ramps.banded import ramp_master
from varspace.line.ramps.layers import ramp_neurons
from varspace.line.ramps.listing import highest_ramps
from varspace.master.form import SolverFailure
from varspace.model.charts import charts, exact_chart
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.pricing.deep.layer import DeepLayer
from varspace.pricing.masters import Master


class Ramps(DeepLayer):
    """Where the ramps are not the atoms, they still give a bound and first atoms."""

    @staticmethod
    def applies(problem: Problem) -> bool:
        return RampSweep.applies(problem)

    def exact_master(self) -> Master | None:
        chart = exact_chart(self.problem)
        if chart is None or self.problem.has_several_outputs:
            return None
        return ramp_master(self.problem, chart, self.clock)

    def exact_heights(self, duals: Array) -> Array | None:
        sweep = RampSweep(self.problem)
        return sweep.heights(duals, self.clock) if sweep.is_tight else None

    def price(self, dual: Array, active: Neurons, accuracy: float, effort: int = 1) -> Neurons:
        """Several outputs have no banded programme, but their ramps can still be listed."""
        chart = exact_chart(self.problem)
        if chart is None or dual.ndim == 1:
            return super().price(dual, active, accuracy, effort)
        assert chart.ramp_depth is not None
        ramps = highest_ramps(chart, self.problem.inputs[:, 0], dual)
        ramps = ramps.take(spread_above(1.0, ramps.weights, self.dimension))
        if not len(ramps.weights):
            return Neurons.none(1, self.problem.depth)
        theta, *later = ramp_neurons(ramps, chart, chart.ramp_depth).rows
        box = self.problem.parameters
        atoms = Neurons.shallow((theta / box.gauge(theta).max(initial=1.0)).clip(*box.corners))
        for rows in later:
            atoms = atoms.topped(rows.toarray())  # type: ignore[attr-defined]
        return self._deepened(atoms)

    @cached_property
    def _relaxations(self) -> list[tuple[Array, Neurons]]:
        """The dual and the ramps of a minimiser, in each chart."""
        solved = []
        has_master = not (self.problem.is_free_of_neurons or self.problem.has_several_outputs)
        for chart in charts(self.problem) if has_master else []:
            with suppress(SolverFailure):  # search does not depend on them
                master = ramp_master(self.problem, chart, self.clock)
                solved.append((master.optimum.dual, master.ramp_neurons()))
        return solved

    def other_duals(self) -> Iterator[Array]:
        yield from super().other_duals()
        yield from (dual for dual, _ in self._relaxations)

    def _start(self) -> Neurons:
        return union(
            super()._start(), *(self._in_the_class(ramps) for _, ramps in self._relaxations)
        )

    def _in_the_class(self, ramps: Neurons) -> Neurons:
        """Multiples of the ramps, from first-layer neurons moved onto the boundary of W×B."""
        theta, rows = ramps.rows
        theta, gauge = self.problem.parameters.to_boundary(theta)
        rows = rows.toarray() * gauge  # type: ignore[attr-defined]
        atoms = Neurons.shallow(theta).topped(rows / np.abs(rows).sum(axis=1, keepdims=True))
        return self._deepened(atoms)

    def _deepened(self, atoms: Neurons) -> Neurons:
        while atoms.depth < self.problem.depth:
            atoms = atoms.topped(np.eye(len(atoms)))
        return atoms
