"""The banded programme over all ramps as a master, and its way to a narrow network."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from varspace.atoms.line import ChainMaster
from varspace.atoms.ramps import layers
from varspace.atoms.ramps.layers import RampList
from varspace.atoms.ramps.split import Half, to_a_vertex
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST
from varspace.master.banded.chain import Chain
from varspace.master.banded.programme import ChainOptimum
from varspace.model.charts import Chart
from varspace.model.network import neurons_of
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers.ramps import RampSweep
from varspace.pruning.pruned import Pruned
from varspace.pruning.pruner import slid

_PRUNED_ROWS = 40  # up to here, the general pruner costs little
_SAME_PLACE = 4 * FINEST  # of the span: the dual across a smaller gap, 1/gap, drowns in rounding
_SAME_VALUE = 0.5  # of the slack of a fit


def _nodes(problem: Problem, places: Array) -> tuple[Indices, Indices]:
    """A row for each node in increasing order, and each row's node. To interpolate, rows that
    nearly coincide share one, if a polyline through one of them fits the others anyway."""
    order = np.argsort(places, kind="stable")
    is_same = (gaps := np.diff(places[order])) == 0
    if problem.loss.interpolates:
        is_far, rises = gaps > _SAME_PLACE * gaps.sum(), np.abs(np.diff(problem.y[order]))
        slopes, before = np.pad(rises[is_far] / gaps[is_far], 1), np.cumsum(is_far)
        misses = rises + gaps * np.maximum(slopes[before], slopes[before + 1])
        is_same |= ~is_far & (misses <= _SAME_VALUE * problem.slack)
    nodes = np.empty(len(order), np.intp)
    nodes[order] = np.append(0, np.cumsum(~is_same))
    return np.unique(nodes, return_index=True)[1], nodes


class BandedRamps(ChainMaster):
    def __init__(self, problem: Problem, chart: Chart, clock: Clock) -> None:
        inputs = problem.inputs[:, 0]
        rows, nodes = _nodes(problem, places := chart.places(inputs))
        super().__init__(RampSweep(problem), places[rows], nodes, clock)
        self._chart, self._gains = chart, chart.gains(inputs[rows])
        self._unit = float(np.median(self._gains))
        self._quotients: list[Indices] = []

    @property
    def size(self) -> int:
        """Two ramps for each pair of nodes, and 1 ± x′."""
        return len(self._x) * (len(self._x) - 1) + 2

    def _chain(self) -> Chain:
        """For each half, the terms of `Half` as weights, and q as states."""
        n, chain = len(self._x), Chain(len(self._x))
        for side in (1, -1):
            order, along = np.arange(n)[::side], side * self._x[::side]
            shares, q = np.diff(along) / (1 + along[1:]), chain.states()
            first, excess, bends = (
                chain.unknowns(costs / self._unit)
                for costs in (np.ones(1), shares / 2, np.ones(n) / 2)
            )
            q_rows, bend_rows = chain.rows(order), chain.rows(order)
            chain.put(order, q, (1 + along) * self._gains[order] / self._unit)
            chain.running_sums(q_rows, q)
            chain.put(q_rows[:1], first, 1.0)
            chain.put(q_rows[1:], excess, shares)
            chain.put(bend_rows, bends, -1.0)
            chain.put(bend_rows[:-1], excess, 1.0)
            chain.put(bend_rows[1:], excess, shares - 1)
            self._quotients.append(q)
        return chain

    @cached_property
    def _ramps(self) -> RampList:
        values, is_knot = self._straightened(self.optimum, self._gains, np.zeros(0, np.intp))
        knots, x, values = np.flatnonzero(is_knot), self._x[is_knot], values[is_knot]
        of_g, of_h = (self.optimum.unknowns[q] / self._unit for q in self._quotients[:2])
        of_g, of_h, is_left = of_g[knots], of_h[::-1][knots], x <= 0
        # What the solver has missed goes to the half that is further from its end.
        missed = (values - (1 + x) * of_g - (1 - x) * of_h) / (1 + np.abs(x))
        g = Half(1 + x, np.diff(x), of_g + missed * ~is_left)
        h = Half(1 - x[::-1], np.diff(x)[::-1], (of_h + missed * is_left)[::-1])
        to_a_vertex(g, h, self._clock)
        parts = []
        for side, half in ((1, g), (-1, h)):
            (starts, ends, weights), places = half.ramps(), x[::side]
            ranks = knots if side > 0 else len(self._x) - 1 - knots[::-1]
            lengths = side * (places[ends] - places[starts])
            shares = np.where(starts < 0, 1.0, lengths / np.where(starts < 0, 1.0, half.u[ends]))
            rank = np.where(starts < 0, -1, ranks[starts])
            parts.append((np.full(len(ends), float(side)), rank, places[ends], shares, weights))
        ramps = RampList(*map(np.concatenate, zip(*parts, strict=True)))
        return ramps.take(self._matter(2 * np.abs(ramps.weights) * ramps.share * self._gains.max()))

    def ramp_neurons(self) -> Neurons:
        """The ramps of a minimiser, in the chart's own class."""
        return layers.ramp_neurons(self._ramps, self._chart)

    def _networks(self, optimum: ChainOptimum) -> Iterator[Pruned]:
        """The narrowest depth that holds the ramps is pruned, and then carried up."""
        problem, depth = self.problem, self._chart.ramp_depth
        assert depth is not None
        atoms = layers.ramp_neurons(self._ramps, self._chart, depth)
        overhang = float(problem.parameters.gauge(atoms.rows[0]).max(initial=1.0))
        theta = (atoms.rows[0] / overhang).clip(*problem.parameters.corners)
        atoms, shallow = (
            Neurons((theta, *atoms.rows[1:]), atoms.scales),
            replace(problem, depth=depth),
        )

        def carried(neurons: Neurons, output: Array, terms: Array) -> Pruned:
            network = problem.network(*layers.carried(neurons, output, problem.depth), terms)
            return Pruned.of(problem, network, atoms.widths + network.widths[depth - 1 :])

        neurons, output = layers.merged(self._ramps, atoms)
        parts = neurons, output * overhang, problem.free_span.to_terms @ optimum.free
        yield carried(*parts)
        if len(problem.y) <= _PRUNED_ROWS and len(output):
            best = Pruned.of(shallow, shallow.network(*parts), atoms.widths)
            for network in (
                each.network for each in slid(shallow, best, optimum.dual, self._clock)
            ):
                yield carried(neurons_of(network), network.output, problem.free_terms(network))
