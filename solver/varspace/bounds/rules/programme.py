"""The best dual that some clusters can hold to height 1 on some atoms, by Mehrotra's method.

It maximises the dual objective of the loss's conic form, over duals orthogonal to the free part,
under the constraints of the two sides. Each side eliminates its own unknowns, which leaves Newton
equations in p alone. No iterate needs to be exact, since its height is proven afterwards.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from varspace.bounds.rules.arrow import inverse_root, times_inverse
from varspace.bounds.rules.branch import Sizes
from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.majorant import SIGNS, Path
from varspace.bounds.rules.side import Side
from varspace.common.checks import Array, Indices
from varspace.common.tolerances import ROUNDING
from varspace.master.blocks import Ball, Block, Slacks, Step, total_gap_after
from varspace.model.problem import Problem

_VALUE = 4.0  # times a fitted value: the two sides' parts of it mostly cancel
_FAR = 10.0  # times the largest entry of a good dual
_FIRST_GAP = 3.0  # of each side, where the objective is about 1
_RESUMED_GAP = 0.5
_TO_BOUNDARY = 0.95  # the share of the longest step that is taken
_LEAST_CENTRING = 0.05  # no step aims below this share of the gap
# Of the gap. Counted as one pair among thousands, the ball would be neared too soon.
_BALL_SHARE = 0.1


class _Direction(NamedTuple):
    steps: dict[Block, Step]
    dual: Array
    forward: float
    backward: float


class Scaled:
    """The problem in the programme's units, in which the objective and each row's range are 1."""

    def __init__(self, problem: Problem, ranges: Array, objective: float, totals: Array) -> None:
        """At each distinct input, `ranges` has about the largest atom of depth 2, and `totals` has
        a dual of height 1 that is about the best."""
        self.problem = problem
        self.ranges = ranges
        entries = np.abs(totals * ranges)
        left, right = problem.sigma.at_zero
        bend = abs(right - left)
        # That dual meets the fitted values in about 1.
        value = _VALUE / (bend * max(float(entries.sum()), 1.0))
        self.sizes = Sizes(value, far=_FAR * bend * float(entries.max(initial=1.0)))

        place = problem.distinct_design[1]
        self._units = self.ranges[place]
        norm = objective / problem.misfit.norm_price
        cone = problem.misfit.conic_form()
        dense = replace(cone, slacks=sparse.csr_array(cone.slacks).toarray())
        cone = dense.in_units(norm * self._units, norm)
        self.cone = replace(cone, slacks=sparse.csr_array(cone.slacks))

        extra = len(cone.target) - len(place)
        to_totals = sparse.eye_array(len(ranges), format="csr")[place].T
        self.to_totals = sparse.hstack([to_totals, np.zeros((len(ranges), extra))], format="csr")
        free = np.pad(problem.free_basis / self._units[:, None], ((0, extra), (0, 0)))
        self.basis = np.linalg.qr(free, mode="complete")[0][:, free.shape[1] :]

    def unscaled(self, dual: Array) -> Array:
        return dual[: len(self._units)] / self._units


class Programme:
    """An iterate, and the steps that take it along the central path."""

    def __init__(
        self, scaled: Scaled, clusters: Sequence[Clusters], atoms: dict[Path, Array]
    ) -> None:
        """Each side has its clusters, and each whole path has its atoms."""
        self._scaled = scaled
        self._cone = scaled.cone
        slopes = scaled.problem.sigma.at_zero
        self.sides = []
        for sign, own_clusters in zip(SIGNS, clusters, strict=True):
            own_atoms = {path: columns for path, columns in atoms.items() if path[0] == sign}
            self.sides.append(Side(own_clusters, slopes, own_atoms, scaled.sizes, _FIRST_GAP))
        self.dual = np.zeros(len(self._cone.target))
        self._start_loss(_FIRST_GAP)
        self._infeasibility = _FIRST_GAP

    def _start_loss(self, gap: float) -> None:
        cone = self._cone
        degree = sum(side.degree for side in self.sides) / 2
        level = gap / degree
        self._slacks = Slacks.cold(cone, level) if cone.has_slacks else None
        self._ball = Ball(len(cone.target), _BALL_SHARE * degree, level) if cone.has_ball else None
        self._of_loss = [block for block in (self._slacks, self._ball) if block is not None]

    @property
    def totals(self) -> Array:
        return self._scaled.to_totals @ self.dual

    @property
    def gap(self) -> float:
        return sum(block.gap for block in (*self.sides, *self._of_loss))

    @property
    def error(self) -> float:
        """About how far the objective is from the best on these atoms."""
        return max(self.gap, self._infeasibility)

    def resume(self, kept: dict[Path, Indices], new: dict[Path, Array], share: float) -> None:
        """For other atoms, from this `share` of the way back to the start."""
        totals = self.totals
        self.sides = [side.resumed(kept, new, totals, share, _RESUMED_GAP) for side in self.sides]
        before = self._of_loss
        self._start_loss(_RESUMED_GAP)
        for old, block in zip(before, self._of_loss, strict=True):
            block.primal = share * block.primal + (1 - share) * old.primal
            block.dual = share * block.dual + (1 - share) * old.dual
        self.dual = (1 - share) * self.dual
        self._infeasibility += share

    def advance(self, least_gap: float) -> None:
        """A step straight at the optimum shows how far along the path the real one can aim.

        Raises SolverFailure once rounding has taken over.
        """
        self._factorise()
        guess = self._direction(0.0, {})
        gap = self.gap
        gap_after = total_gap_after(guess.steps, guess.forward, guess.backward)
        wanted_gap = max((gap_after / gap) ** 2, _LEAST_CENTRING, min(least_gap / gap, 1.0)) * gap
        degree = sum(block.degree for block in guess.steps)
        self._move(self._direction(wanted_gap / degree, guess.steps))

    def _factorise(self) -> None:
        cone = self._cone
        to_totals = self._scaled.to_totals
        of_sides = sum(side.linearise(self.totals) for side in self.sides)
        matrix = to_totals.T @ of_sides @ to_totals + np.diag(cone.softness)
        if self._slacks is not None:
            give = self._slacks.linearise(cone.pressure(self.dual))
            matrix += ((cone.slacks * give) @ cone.slacks.T).toarray()
        if self._ball is not None:
            scaling = self._ball.linearise()
            spike = cone.radii * scaling.spike
            matrix += np.diag(scaling.level * cone.radii**2) - np.outer(spike, spike)
        basis = self._scaled.basis
        reduced = basis.T @ matrix @ basis
        # Tied rows may trade their entries of p at no cost.
        reduced += ROUNDING * reduced.diagonal().max(initial=0.0) * np.eye(len(reduced))
        self._root = inverse_root(reduced)

    def _direction(self, level: float, guess: dict[Block, Step]) -> _Direction:
        """Newton's step to the point of the central path at this level."""
        cone = self._cone
        fitted = sum(side.offset(level, guess.get(side)) for side in self.sides)
        missing = cone.target - cone.softness * self.dual - fitted @ self._scaled.to_totals
        if self._slacks is not None:
            offset = self._slacks.offset(level, guess.get(self._slacks))
            missing -= cone.slacks @ (self._slacks.slack + offset)
        if self._ball is not None:
            offset = self._ball.offset(level, guess.get(self._ball))
            missing -= cone.radii * (self._ball.primal[1:] + offset)

        basis = self._scaled.basis
        dual = basis @ times_inverse(self._root, missing @ basis)
        totals = self._scaled.to_totals @ dual
        steps: dict[Block, Step] = {side: side.step(totals) for side in self.sides}
        if self._slacks is not None:
            steps[self._slacks] = self._slacks.step(cone.pressure(dual))
        if self._ball is not None:
            steps[self._ball] = self._ball.step(-cone.radii * dual)

        steepness = [block.steepness(step) for block, step in steps.items()]
        forward, backward = (
            _TO_BOUNDARY / max(_TO_BOUNDARY, *side) for side in zip(*steepness, strict=True)
        )
        return _Direction(steps, dual, forward, backward)

    def _move(self, direction: _Direction) -> None:
        forward = direction.forward
        backward = direction.backward
        if self._cone.is_quadratic:  # p is then a primal unknown too
            forward = backward = min(forward, backward)
        for block, step in direction.steps.items():
            block.move(step, forward, backward)
        self.dual = self.dual + backward * direction.dual
        self._infeasibility *= 1 - min(forward, backward)
