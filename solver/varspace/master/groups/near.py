"""The conditions at the optimum under interpolation, `Squared` and `Within`."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.master.groups.cones import Cones, Scaling, Vectors
from varspace.master.groups.interior import Conditions, Point, Solver
from varspace.model.outputs import length, lengths

_RIDGES = np.append(0.0, np.geomspace(EPSILON**2, 1e4, 127))  # over the design's stiffness
_STRIDE = 8  # through those, before bisection
_FIRST_RESIDUAL = 0.8  # of the ridge fit's, so that the ball's cone starts well inside


class Equations(Protocol):
    def solve(self, right: Array) -> tuple[Array, Array]:
        """The change of the design's own unknowns, and `along` as `Scaling` defines it."""


class RidgeFit(NamedTuple):
    weights: Array
    residual: Array
    own: Array  # the design's unknowns for these weights, with a dual of 0


class Design(ABC):
    """Linear equations between the weights V and unknowns of its own, which begin with the dual P.

    There is one equation for each of those unknowns. The first ones are the data's, and their
    residual is what the loss sees. Any later ones must hold exactly.
    """

    target: Array  # the right sides
    data: slice  # the rows of P
    stiffness: float  # about the square of the atoms' largest singular value

    @abstractmethod
    def left_sides(self, weights: Array, own: Array) -> Array: ...

    @abstractmethod
    def slopes(self, own: Array) -> Array:
        """Pᵀa for each atom."""

    @abstractmethod
    def equations(self, scaling: Scaling, ridge: float) -> Equations:
        """Newton's, in which the data's rows have the further term ridge·ΔP."""

    @abstractmethod
    def ridge_fit(self, ridge: float) -> RidgeFit:
        """The least ‖residual‖² + ridge·‖V‖²."""


class NearTheTarget(Conditions):
    """A·V + penalty·P + E = target, with g = AᵀP. The point's own unknowns are the design's.

    E is 0 unless there is a radius. Then one more cone has v = radius·P and g = E/radius.
    """

    def __init__(self, design: Design, penalty: float, radius: float) -> None:
        self._design = design
        self._data = design.data
        self._shape = design.target[design.data].shape
        self._penalty = penalty
        self._radius = radius

    def start(self) -> Point:
        """From ridge regression, which meets a constraint and shows how large the weights are."""
        weights, residual, own = self._design.ridge_fit(self._first_ridge())
        sizes = lengths(weights)
        usual = sizes.max()
        cones = [Cones(sizes + usual, weights, np.zeros_like(weights))]
        if self._radius:
            inside = _FIRST_RESIDUAL * residual.reshape(1, -1) / self._radius
            cones.append(Cones(np.array([usual]), np.zeros_like(inside), inside))
        return Point(tuple(cones), own)

    def _first_ridge(self) -> float:
        """The largest that is not too soft. It is sought from above, since with a far smaller one
        the equations may be singular."""
        if not (self._penalty or self._radius):
            return 0.0
        ridges = _RIDGES * self._design.stiffness
        for low in range(len(ridges) - _STRIDE, -1, -_STRIDE):
            if not self._is_too_soft(ridges[low]):
                break
        return ridges[
            bisect.bisect(ridges, False, low + 1, low + _STRIDE, key=self._is_too_soft) - 1
        ]

    def _is_too_soft(self, ridge: float) -> bool:
        weights, residual, _ = self._design.ridge_fit(ridge)
        if self._penalty:
            return bool(ridge * lengths(weights).max() > self._penalty / 2)
        return length(residual) > self._radius

    def _missing(self, point: Point) -> Array:
        missing = self._design.target - self._design.left_sides(point.cones[0].v, point.own)
        missing[self._data] -= self._penalty * point.own[self._data]
        for ball in point.cones[1:]:
            missing[self._data] -= self._radius * ball.g.reshape(self._shape)
        return missing

    def figures(self, point: Point) -> tuple[float, float]:
        norm = float(lengths(point.cones[0].v).sum())
        missing = self._missing(point)
        if not self._penalty:
            return norm, abs(float(np.vdot(point.own, missing)))
        later = slice(self._shape[0], None)
        of_later = abs(float(np.vdot(point.own[later], missing[later])))
        missing = missing[self._data]
        residual = missing + self._penalty * point.own[self._data]
        loss = float(np.vdot(residual, residual)) / (2 * self._penalty)
        return norm + loss, float(np.vdot(missing, missing)) / (2 * self._penalty) + of_later

    def linearised(self, point: Point, scalings: Sequence[Scaling]) -> Solver:
        ridge = self._radius**2 / scalings[1].eta[0] if self._radius else self._penalty
        equations = self._design.equations(scalings[0], ridge)
        solve = partial(self._step, equations, scalings[0], ridge)
        missing = self._missing(point)
        if not self._radius:
            return lambda shifts: solve(shifts[0], missing)
        return self._with_the_ball(solve, scalings, ridge, missing)

    def _step(
        self, equations: Equations, scaling: Scaling, ridge: float, shift: Vectors, missing: Array
    ) -> Point:
        """For A·ΔV + ridge·ΔP = missing, refined once."""
        own = np.zeros_like(missing)
        along = np.zeros(len(shift.head))
        weights = shift.tail
        for _ in range(2):
            left = missing - self._design.left_sides(weights, own)
            left[self._data] -= ridge * own[self._data]
            more_own, more_along = equations.solve(left)
            own = own + more_own
            along = along + more_along
            change = scaling.given_slopes(shift, self._design.slopes(own), along)
            weights = change.v
        return Point((change,), own)

    def _with_the_ball(
        self, solve: "partial[Point]", scalings: Sequence[Scaling], ridge: float, missing: Array
    ) -> Solver:
        """The ball's ΔE is ridge·(ΔP − share·(w·ΔP)·w), less a shift. The term of rank 1 takes one
        more solve (Sherman and Morrison)."""
        atoms, ball = scalings
        w = self._in_the_data(ball.w)
        no_shift = Vectors(np.zeros_like(atoms.eta), np.zeros_like(atoms.w))
        response = solve(no_shift, ridge * ball.share[0] * w)
        stiffness = 1 - float(np.vdot(w, response.own))

        def step(shifts: Sequence[Vectors]) -> Point:
            pushed = self._radius * self._in_the_data(ball.slopes_for(shifts[1].tail))
            change = solve(shifts[0], missing + pushed)
            change = change.moved(response, float(np.vdot(w, change.own)) / stiffness)
            weights = self._radius * change.own[self._data].reshape(1, -1)
            return Point((*change.cones, ball.given_weights(shifts[1], weights)), change.own)

        return step

    def _in_the_data(self, of_ball: Array) -> Array:
        """Right sides that are 0 in the later equations."""
        rows = np.zeros_like(self._design.target)
        rows[self._data] = of_ball.reshape(self._shape)
        return rows
