"""The programme in slope changes as a master, and its way to a narrow network."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from varspace.common.tolerances import ROUNDING
from varspace.line.flows import within_linear_atoms
from varspace.line.hinges.layer import Layer, draft_of, fitted, layer_of, mending, merged
from varspace.line.hinges.polyline import Polyline, polyline
from varspace.line.hinges.slope_programme import Programme
from varspace.line.tail import Draft, finished
from varspace.master.reach import REACHED, OutOfReach
from varspace.model import arrangement
from varspace.model.activations.formulas import kink
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pricing.masters import Answer, Master
from varspace.pruning.pruned import Pruned

_MERGE_ALL_POINTS = 5_000  # up to here, merging heavy neurons too is tried first
_PRUNED_ROWS = 40  # up to here, the general pruner costs little


class SlopeChanges(Master):
    @cached_property
    def _line(self) -> Polyline:
        return polyline(self.problem)

    @cached_property
    def _programme(self) -> Programme:
        return Programme(self.problem, self._line, self.clock)

    @cached_property
    def _unmerged(self) -> Layer:
        layer = layer_of(self.problem, self._line.x, self._programme.solve())
        # The programme's rounding leaves neurons that show in neither the norm nor the values.
        weights = np.abs(layer.output)
        ends = np.abs(layer.theta @ [self._line.x[[0, -1]], [1, 1]]).max(axis=1)
        is_light = weights <= ROUNDING * weights.sum()
        return layer.take(~is_light | (weights * ends > ROUNDING * np.abs(self._line.y).max()))

    @property
    def size(self) -> int:
        """Two hinges at each point, and the corners of W×B."""
        return 2 * len(self._line.x) + 4

    def solve(self, accuracy: float) -> Answer:
        _check_reach(self.problem)
        layer = self._unmerged
        dual = np.zeros(len(self.problem.y))
        dual[self._line.rows] = self._programme.dual()
        dual = within_linear_atoms(self.problem, dual)
        norm = float(np.abs(layer.output).sum())
        return Answer(Neurons.shallow(layer.theta), layer.output, dual, norm)

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        problem = self.problem
        line = self._line
        draft = self._boldest_draft()
        mend = partial(mending, problem, line, line.y, self.clock)
        has_fewest_knots = problem.bias == "cover" and problem.free.has_slope
        prune = len(problem.y) <= _PRUNED_ROWS and len(draft.output) > 1 and not has_fewest_knots
        yield from finished(problem, draft, mend, answer.dual, self.clock, prune)

    def _boldest_draft(self) -> Draft:
        """With heavy neurons merged too, unless the rounding of their knots spoils the fit."""
        problem = self.problem
        if len(self._line.x) <= _MERGE_ALL_POINTS:
            draft = self._draft(spare_heavy=False)
            if len(draft.output) <= len(problem.y) and draft.measured.fits:
                return draft
        return self._draft(spare_heavy=True)

    def _draft(self, spare_heavy: bool) -> Draft:
        layer = merged(self.problem, self._line.x, self._unmerged, spare_heavy)
        layer, affine = fitted(self.problem, self._line, self._programme, layer)
        return draft_of(self.problem, layer, affine, self._unmerged)


def _check_reach(problem: Problem) -> None:
    """Refuse data outside the span of the atoms. Only three kinds of class have any."""
    box = problem.parameters
    left, right = problem.sigma.at_zero
    y = problem.y
    if problem.hinges_fit_anything:
        return
    if left == right or box.low == box.high:  # linear neurons, or all knots at 0
        corners = arrangement.line_vertices(box, np.zeros(0))
        atoms = kink((left, right), problem.design @ corners.T)
        span = np.hstack([atoms / (np.abs(atoms).max() or 1.0), problem.free_basis])
        missed = y - span @ np.linalg.lstsq(span, y)[0]
    else:  # every neuron vanishes at 0
        missed = y * (problem.inputs[:, 0] == 0)
    if (distance := float(np.abs(missed).max())) > REACHED * problem.feasibility_tolerance:
        raise OutOfReach(missed, distance)
