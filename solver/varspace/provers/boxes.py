"""Branch and bound over (w, b) and all of s in [0, ∞], for σ with derived derivative bounds."""

import itertools
from dataclasses import replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.landscape import Landscape
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers import taylor
from varspace.provers.excess import bound_excess
from varspace.provers.height import Height
from varspace.provers.patterns import merged_rows

_ENTRIES_AT_ONCE = 16_000  # keeps the work in the cache
_MOST_OPEN = 3_000_000
_RADII = (0.0, 1 / 16, 1 / 4, 1.0, 4.0, np.inf)


class Boxes:
    """Boxes in (ξ, r), with ξ on the surface of the cube around W×B and inputs in [−1, 1]."""

    def __init__(self, problem: Problem, dual: Array) -> None:
        design, total = merged_rows(problem, dual)
        landscape = Landscape.first_layer(problem.sigma, design, problem.parameters)
        self._parameters, self._size = problem.parameters, landscape.size
        self._degree = problem.sigma.degree or 1
        self.landscape = replace(landscape, features=landscape.features / self._size)
        self.dual = total * self._size**self._degree

    def cover(self) -> tuple[Array, Array]:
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
        excess, values, blame = np.empty(len(low)), np.empty(len(low)), np.empty_like(low)
        batch = max(32, _ENTRIES_AT_ONCE // len(self.dual))
        for kind, build in ((is_soft, taylor.soft_model), (~is_soft, taylor.finite_model)):
            rows = np.flatnonzero(kind)
            for start in range(0, len(rows), batch):
                part = rows[start : start + batch]
                model = build(self.landscape, self.dual, low[part], high[part])
                excess[part] = bound_excess(model, self.landscape, low[part], high[part], goal)
                values[part], blame[part] = model.value, model.blame + 1e-4 * np.abs(model.slope)
        widths = (high - low)[:, :-1]
        if not unit.is_box:
            blame[:, :-1] += goal * widths**2 / 8
        values = np.abs(values) / unit.gauge((low + high)[:, :-1] / 2) ** self._degree
        return np.where(np.isnan(excess), np.inf, excess), values, blame.argmax(axis=1)

    def atoms(self, low: Array, high: Array) -> Neurons:
        """The atoms at the centres."""
        centre = (low + high) / 2
        theta, gauge = self._parameters.to_boundary(centre[:, :-1] * self._parameters.extent)
        scales = 1.0 if self.landscape.sigma.degree else gauge / centre[:, -1] / self._size
        return Neurons.shallow(theta, scales)


def split(low: Array, high: Array, axes: np.ndarray) -> tuple[Array, Array]:
    """Both halves of each box. Bands that touch r = 0 or r = ∞ are cut geometrically."""
    every = np.arange(len(low))
    start, end = low[every, axes], high[every, axes]
    cut = np.where(end == np.inf, 4 * start, (start + end) / 2)
    cut = np.where((axes == low.shape[1] - 1) & (start == 0), end / 4, cut)
    upper_low, lower_high = low.copy(), high.copy()
    upper_low[every, axes] = lower_high[every, axes] = cut
    return np.vstack([low, upper_low]), np.vstack([lower_high, high])


def height(problem: Problem, dual: Array, goal: float, clock: Clock, budget: float) -> Height:
    """`goal` itself if every box passes. Otherwise the bound of the partly explored tree, when an
    atom beats the goal, `budget` values have been computed or time is up."""
    boxes = Boxes(problem, dual)
    low, high = boxes.cover()
    inherited = np.full(len(low), np.inf)
    waiting: list[np.ndarray] = [low[:0], high[:0], inherited[:0], np.zeros(0, np.intp)]
    spent = 0
    while True:
        excess, values, axes = boxes.examine(low, high, goal)
        spent += len(low) * (len(boxes.dual) + 20) + 20_000
        excess = np.minimum(excess, inherited)
        fresh = (low, high, excess, axes)
        waiting = [np.concatenate([a, b[excess > 0]]) for a, b in zip(waiting, fresh, strict=True)]
        count = len(waiting[0])
        best = np.argsort(-values)[: min(int((values > goal).sum()), 100)]
        worst = float(waiting[2].max(initial=0.0))
        # A tree that closes within its budget is far below this excess early on.
        gives_up = spent >= budget or (spent > budget / 10 and worst > 1e3 * goal)
        if best.size or not 0 < count < _MOST_OPEN or gives_up or clock.remaining <= 0:
            # The gauge is at least 1 on the cube's surface, so an excess adds at most itself.
            return Height(goal + worst, boxes.atoms(low[best], high[best]))
        # The worst boxes go first, so that stopping early leaves the best bound.
        taken = min(
            count, max(count // 8, 400_000 // len(boxes.dual)), 4_000_000 // len(boxes.dual)
        )
        order = np.argpartition(-waiting[2], taken - 1)
        low, high, inherited, axes = (part[order[:taken]] for part in waiting)
        waiting = [part[order[taken:]] for part in waiting]
        low, high = split(low, high, axes)
        inherited = np.tile(inherited, 2)
