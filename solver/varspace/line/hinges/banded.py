"""The master for hinges under any loss: a banded programme decides the fitted values, and the
programme in slope changes then interpolates those."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from varspace.bounds.line.sweep import Sweep, corners, steepest
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.line.chain_master import ChainMaster
from varspace.line.hinges.layer import Layer, draft_of, fitted, layer_of, mending, merged
from varspace.line.hinges.polyline import through
from varspace.line.hinges.slope_programme import Programme
from varspace.line.tail import finished
from varspace.master.banded.chain import Chain
from varspace.master.banded.solve import ChainOptimum
from varspace.model.problem import Problem
from varspace.pruning.pruned import Pruned

_PRUNED_ROWS = 150  # up to here, the general pruner costs little


class BandedHinges(ChainMaster):
    def __init__(self, problem: Problem, clock: Clock) -> None:
        x, self._rows, nodes = np.unique(
            problem.inputs[:, 0] + 0.0, return_index=True, return_inverse=True
        )
        super().__init__(Sweep(problem), x, nodes, clock)

    @property
    def size(self) -> int:
        return 2 * len(self._x) + 4

    def _chain(self) -> Chain:
        """A neuron is a hinge that rises to the right plus one that rises to the left. Each kind
        has its own running slope and value, so that none reaches far. Lengths are in spans."""
        x = self._x
        box = self.problem.parameters
        left, right = self.problem.sigma.at_zero
        n = len(x)
        span = x[-1] - x[0] or 1.0
        at_corners, facing = corners(box)
        knots = np.concatenate([x, x, at_corners])
        facing = np.append(np.repeat([1.0, -1.0], n), facing)
        sizes = steepest(box, knots, facing)
        knots = knots[sizes > 0]
        facing = facing[sizes > 0]
        sizes = sizes[sizes > 0]
        chain = Chain(n)
        masses = chain.unknowns(1 / (sizes * span))
        for side in (1, -1):
            order = np.arange(n)[::side]
            along = side * x[::side]
            values = chain.states()
            slopes = chain.states()
            value_rows = chain.rows(order)
            slope_rows = chain.rows(order)
            chain.put(order, values, 1.0)
            chain.running_sums(value_rows, values)
            chain.running_sums(slope_rows, slopes)
            chain.put(value_rows[1:], slopes[:-1], np.diff(along) / span)
            first = np.searchsorted(along, side * knots)
            seen = np.flatnonzero(first < n)
            first = first[seen]
            rise = np.where(facing[seen] == side, right, -left)
            chain.put(slope_rows[first], masses[seen], rise)
            offsets = (along[first] - side * knots[seen]) / span
            chain.put(value_rows[first], masses[seen], rise * offsets)
        return chain

    def _flow(self, optimum: ChainOptimum) -> Array:
        """The multipliers of the first running values."""
        n = len(self._x)
        return optimum.multipliers[n : 2 * n]

    def _networks(self, optimum: ChainOptimum) -> Iterator[Pruned]:
        problem = self.problem
        x = self._x
        # The price of a knot changes its slope at the corners of W×B, and at 0.
        beside = np.searchsorted(x, np.append(corners(problem.parameters)[0], 0.0))
        held = (beside[:, None] + [-1, 0]).clip(0, len(x) - 1).ravel()
        values, is_knot = self._straightened(optimum, held)
        line = through(x, values, self._rows, np.flatnonzero(is_knot))
        line = replace(line, y=np.interp(x, x[is_knot], values[is_knot]))
        programme = Programme(problem, line, self.clock)
        unmerged = self._without_faint(layer_of(problem, x, programme.solve()))
        layer = merged(problem, x, unmerged, spare_heavy=True)
        layer, affine = fitted(problem, line, programme, layer)
        terms = problem.free_span.from_affine(affine)
        if problem.free.is_curved:
            terms = terms + problem.free_span.to_terms @ optimum.free
        draft = draft_of(problem, layer, terms, unmerged)
        mend = partial(mending, problem, line, line.y + self._curved, self.clock)
        prune = len(problem.y) <= _PRUNED_ROWS
        yield from finished(problem, draft, mend, optimum.dual, self.clock, prune)

    def _without_faint(self, layer: Layer) -> Layer:
        ends = np.abs(layer.theta @ [self._x[[0, -1]], [1, 1]]).max(axis=1)
        weights = np.abs(layer.output)
        return layer.take(self._matter(weights * self.problem.sigma.lipschitz * ends, weights))
