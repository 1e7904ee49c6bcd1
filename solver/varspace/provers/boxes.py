"""Branch and bound over (w, b) and all of s in [0, ∞], for σ with derived derivative bounds."""

import itertools
import math
from dataclasses import replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.landscape import Landscape
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers import taylor
from varspace.provers.base import Height, Prover, merged_rows
from varspace.provers.excess import bound_excess

_ENTRIES_AT_ONCE = 16_000  # keeps the work in the cache
_LEAST_BATCH = 32
_MOST_OPEN = 3_000_000  # boxes, for the memory
_BAND_RATIO = 4.0
_RADII = (0.0, *_BAND_RATIO ** np.arange(-2, 2), np.inf)
_SLOPE_SHARE = 1e-4  # breaks ties between the coordinates of a box whose model is exact
_VALUES_PER_SECOND = 2e8 / 15
_OVERHEADS = 20, 20_000  # of a box and of a pass, in values
_VALUES_PER_PASS = 400_000, 4_000_000  # at least, and at most
_MOST_VIOLATORS = 100
_HOPELESS_EXCESS = 1e3  # times the goal: a tree that will close is below it early in its budget
# By d, the number of atoms at the height that take 15 seconds. Past d = 6 no tree closes.
_SUMMITS_IN_15_SECONDS = {1: 1000, 2: 150, 3: 12, 4: 0.5, 5: 0.5, 6: 0.5}
_ROWS_PER_SECOND = 2000  # with one input; each further input divides them by 8


class Cover:
    """Boxes in (ξ, r), with ξ on the surface of the cube around W×B and inputs in [−1, 1]."""

    def __init__(self, problem: Problem, dual: Array) -> None:
        design, total = merged_rows(problem, dual)
        landscape = Landscape.first_layer(problem.sigma, design, problem.parameters)
        self._parameters, self._size = problem.parameters, landscape.size
        self._degree = problem.sigma.power
        self.landscape = replace(landscape, features=landscape.features / self._size)
        self.dual = total * self._size**self._degree

    def first_boxes(self) -> tuple[Array, Array]:
        """The cube's faces that do not hold 0, split into orthants and bands of r."""
        low, high = self.landscape.unit.corners
        halves = [
            sorted({(end, 0.0) if end < 0 else (0.0, end) for end in ends if end}) or [(0.0, 0.0)]
            for ends in zip(low, high, strict=True)
        ]
        bands = [(1.0, 1.0)] if self.landscape.sigma.degree else list(itertools.pairwise(_RADII))
        boxes = [
            box
            for axis in range(len(low))
            for end in (low[axis], high[axis])
            if end
            for box in itertools.product(*halves[:axis], [(end, end)], *halves[axis + 1 :], bands)
        ]
        return np.array(boxes)[:, :, 0], np.array(boxes)[:, :, 1]

    def examine(self, low: Array, high: Array, goal: float) -> tuple[Array, Array, Array]:
        """For each box: by how much its atoms can exceed the goal, |p·a| at its centre, and the
        coordinate to split."""
        unit, is_soft = self.landscape.unit, high[:, -1] == np.inf
        excess, values, shares = np.empty(len(low)), np.empty(len(low)), np.empty_like(low)
        batch = max(_LEAST_BATCH, _ENTRIES_AT_ONCE // len(self.dual))
        for kind, build in ((is_soft, taylor.soft_model), (~is_soft, taylor.finite_model)):
            rows = np.flatnonzero(kind)
            for start in range(0, len(rows), batch):
                part = rows[start : start + batch]
                model = build(self.landscape, self.dual, low[part], high[part])
                excess[part] = bound_excess(model, self.landscape, low[part], high[part], goal)
                values[part], shares[part] = (
                    model.value,
                    model.error_shares + _SLOPE_SHARE * np.abs(model.slope),
                )
        widths = (high - low)[:, :-1]
        if not unit.is_box:
            shares[:, :-1] += goal * widths**2 / 8  # the gauge above its tangent
        values = np.abs(values) / unit.gauge((low + high)[:, :-1] / 2) ** self._degree
        return np.where(np.isnan(excess), np.inf, excess), values, shares.argmax(axis=1)

    def atoms(self, low: Array, high: Array) -> Neurons:
        """The atoms at the centres."""
        centre = (low + high) / 2
        theta, gauge = self._parameters.to_boundary(centre[:, :-1] * self._parameters.extent)
        scales = self.landscape.sigma.effective(gauge / centre[:, -1] / self._size)
        return Neurons.shallow(theta, scales)


def split(low: Array, high: Array, axes: np.ndarray) -> tuple[Array, Array]:
    """Both halves of each box. Bands that touch r = 0 or r = ∞ are cut geometrically."""
    every = np.arange(len(low))
    start, end = low[every, axes], high[every, axes]
    cut = np.where(end == np.inf, _BAND_RATIO * start, (start + end) / 2)
    cut = np.where((axes == low.shape[1] - 1) & (start == 0), end / _BAND_RATIO, cut)
    upper_low, lower_high = low.copy(), high.copy()
    upper_low[every, axes] = lower_high[every, axes] = cut
    return np.vstack([low, upper_low]), np.vstack([lower_high, high])


class Boxes(Prover):
    method, description = "boxes", "branch and bound over weights, biases and scales"

    @staticmethod
    def applies(problem: Problem) -> bool:
        is_small = problem.d in _SUMMITS_IN_15_SECONDS
        return problem.sigma.envelope is not None and problem.depth == 2 and is_small

    @property
    def is_quick(self) -> bool:
        return self.problem.d == 1

    def cost(self, dual: Array, summits: int) -> float:
        d, rows = self.problem.d, len(merged_rows(self.problem, dual)[1])
        around_summits = 15 * (min(summits, rows) / _SUMMITS_IN_15_SECONDS[d]) ** 2
        return max(around_summits, rows * 8 ** (d - 1) / _ROWS_PER_SECOND)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """`goal` itself if every box passes. Otherwise the bound of the partly explored tree, when
        an atom beats the goal, the budget is spent or time is up."""
        if not (rows := len(merged_rows(self.problem, dual)[1])):
            return Height(0.0)
        cover, spent = Cover(self.problem, dual), 0.0
        low, high = cover.first_boxes()
        inherited = np.full(len(low), np.inf)
        waiting: list[np.ndarray] = [low[:0], high[:0], inherited[:0], np.zeros(0, np.intp)]
        while True:
            excess, values, axes = cover.examine(low, high, goal)
            spent += (len(low) * (rows + _OVERHEADS[0]) + _OVERHEADS[1]) / _VALUES_PER_SECOND
            excess = np.minimum(excess, inherited)
            fresh = (part[excess > 0] for part in (low, high, excess, axes))
            waiting = list(map(np.concatenate, zip(waiting, fresh, strict=True)))
            count, worst = len(waiting[0]), float(waiting[2].max(initial=0.0))
            best = np.argsort(-values)[: min(int((values > goal).sum()), _MOST_VIOLATORS)]
            gives_up = spent >= budget or (spent > budget / 10 and worst > _HOPELESS_EXCESS * goal)
            if best.size or not 0 < count < _MOST_OPEN or gives_up or clock.remaining <= 0:
                # The gauge is at least 1 on the cube's surface, so an excess adds at most itself.
                return Height(goal + worst, cover.atoms(low[best], high[best]))
            # The worst eighth goes first, so that stopping early leaves the best bound.
            least, most = (values // rows for values in _VALUES_PER_PASS)
            taken = min(count, max(count // 8, least), most)
            order = np.argpartition(-waiting[2], taken - 1)
            low, high, inherited, axes = (part[order[:taken]] for part in waiting)
            waiting = [part[order[taken:]] for part in waiting]
            low, high = split(low, high, axes)
            inherited = np.tile(inherited, 2)
