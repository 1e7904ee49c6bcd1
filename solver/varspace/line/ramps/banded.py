"""The banded programmes over all ramps as masters, and their way to a narrow network."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varspace.bounds.line.ramps import RampSweep
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.compensated import dot
from varspace.line.chain_master import ChainMaster
from varspace.line.flows import dual_from_flow
from varspace.line.hinges.polyline import polyline
from varspace.line.ramps import layers
from varspace.line.ramps.layers import RampList
from varspace.line.ramps.nodes import Knots, Nodes
from varspace.line.ramps.split import Half, halves_of, to_a_vertex
from varspace.line.tail import Draft, finished, mending_knots, mending_tolerance
from varspace.master.banded.chain import Chain
from varspace.master.banded.solve import ChainOptimum, solve_equations
from varspace.model.charts import Chart
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pruning.pruned import Pruned

_PRUNED_ROWS = 40  # up to here, the general pruner costs little


@dataclass(frozen=True)
class _Unknowns:
    """Of one half in a chain, in the half's own order. See `Half`."""

    q: Indices
    excess: Indices


@dataclass(frozen=True)
class _Curve:
    """What the neurons are to compute: a polyline with knots at some of the chain's nodes."""

    knots: Indices
    values: Array
    slopes: Array  # in x
    terms: Array  # of the free part that goes with it

    @staticmethod
    def less_a_line(knots: Indices, x: Array, fitted: Array, terms: Array) -> "_Curve":
        """What the free line with this slope and intercept leaves of the fitted values.

        The first value anchors all the others, so it is exact even where the line's terms cancel.
        """
        slope, intercept = terms
        values = fitted - (slope * x + intercept)
        values[0] = dot(np.array([fitted[0], -slope, -intercept]), np.array([1.0, x[0], 1.0]))
        return _Curve(knots, values, np.diff(fitted) / np.diff(x) - slope, terms)


def _add_halves(
    chain: Chain, nodes: Nodes, rows: Indices, factors: Array, unit: float, has_lines: bool
) -> list[_Unknowns]:
    """Add g and h, and put g + h into the rows: its first value and its slopes, times `factors`.

    On a gap, a half has the slope q + excess, and its q grows by share·excess. It starts from 0
    unless the atoms 1 ± x′ take part, and is then measured by how far it can grow.
    """
    n = chain.nodes
    halves = []
    for side in (1, -1):
        order = np.arange(n)[::side]
        u = nodes.distances(side)
        shares = nodes.gaps[::side] / u[::side][1:]
        q = chain.states()
        q_unit = 1.0 if has_lines else min(float(shares.sum()), 1.0) or 1.0
        excess = chain.unknowns(shares / 2 / unit)
        bends = chain.unknowns(np.ones(n) / 2 / unit)

        q_rows = chain.rows(order)
        chain.running_sums(q_rows, q)
        if has_lines:
            chain.put(q_rows[:1], chain.unknowns(np.ones(1) / unit), 1.0)
        chain.put(q_rows[1:], excess, shares / q_unit)

        bend_rows = chain.rows(order)
        chain.put(bend_rows, bends, -1.0)
        chain.put(bend_rows[:-1], excess, 1.0)
        chain.put(bend_rows[1:], excess, shares - 1)

        chain.put(rows[:1], q[::side][:1], factors[0] * u[0] * q_unit)
        chain.put(rows[1:][::side], q[:-1], side * factors[1:][::side] * q_unit)
        chain.put(rows[1:][::side], excess, side * factors[1:][::side])
        halves.append(_Unknowns(q, excess))
    return halves


def ramp_master(problem: Problem, chart: Chart, clock: Clock) -> "RampMaster":
    if problem.loss.interpolates and not problem.free.is_curved:
        return RampsThroughSlopes(problem, chart, clock)
    return RampsUnderLoss(problem, chart, clock)


class RampMaster(ChainMaster):
    """`_x` is the input, with the sign that makes it rise with x′."""

    _halves: list[_Unknowns]

    def __init__(self, problem: Problem, chart: Chart, clock: Clock) -> None:
        self._sign = -1 if chart.side > 0 else 1
        x, nodes = np.unique(self._sign * problem.inputs[:, 0] + 0.0, return_inverse=True)
        super().__init__(RampSweep(problem), x, nodes, clock)
        self._chart = chart
        self._points = Nodes(chart, self._sign * x)
        self._in_chain = np.arange(len(x))  # the nodes at which the programme may bend

    @property
    def size(self) -> int:
        """Two ramps for each pair of nodes, and 1 ± x′."""
        return len(self._x) * (len(self._x) - 1) + 2

    @property
    def _unit(self) -> float:
        """A weight of 1 is this much in the chain."""
        return 1.0

    @property
    @abstractmethod
    def _curve(self) -> _Curve: ...

    @abstractmethod
    def _targets(self) -> Array:
        """What the whole network is to compute at each node."""

    def _mirrored_half(self, knots: Knots) -> Half:
        """The chords of the programme's h between the curve's knots."""
        nodes = self._points.take(self._in_chain)
        unknowns = self.optimum.unknowns / self._unit
        h = self._halves[1]
        whole = Half(
            nodes.distances(-1)[::-1], nodes.gaps[::-1], unknowns[h.q[0]], unknowns[h.excess]
        )
        chords = whole.chords(len(nodes.x) - 1 - self._curve.knots[::-1])
        return Half(knots.distances(-1)[::-1], knots.gaps[::-1], chords.first, chords.excess)

    @cached_property
    def _ramps(self) -> RampList:
        curve = self._curve
        places = self._in_chain[curve.knots]
        knots = Knots(self._points.take(places))
        g_first = self.optimum.unknowns[self._halves[0].q[0]] / self._unit
        h = self._mirrored_half(knots)
        g, h = halves_of(
            *knots.polyline(curve.values, curve.slopes), knots.distances(1), g_first, h
        )
        to_a_vertex(g, h, self.clock)
        ramps = self._listed(g, h, knots, places)
        highest = np.where(ramps.facing > 0, g.u[-1], h.u[-1]) * self._points.gains.max()
        sizes = np.abs(ramps.weights)
        return ramps.take(self._matter(sizes * ramps.share * highest, sizes))

    def _mending(self, fitted: Array) -> tuple[Neurons, Array]:
        """Light ramps that take the fitted values to the targets."""
        missed = self._targets()
        missed[self._nodes] -= fitted
        places = mending_knots(self.problem, self._x, missed)
        nodes = self._points.take(places)
        knots = Knots(nodes)
        slopes = np.diff(missed[places]) / np.diff(nodes.x)
        h = Half(knots.distances(-1)[::-1], knots.gaps[::-1], 0.0, np.zeros(len(slopes)))
        g, h = halves_of(*knots.polyline(missed[places], slopes), knots.distances(1), 0.0, h)
        ramps = self._listed(g, h, knots, places)
        light, cost = self._atoms(ramps)
        return light, cost * ramps.weights

    def _listed(self, g: Half, h: Half, knots: Knots, places: Indices) -> RampList:
        """The ramps of both halves, whose knots lie at these of the nodes.

        Ramps that start at neighbouring ranks are merged, which takes their starts to lie on the
        data. Where rounding has moved them noticeably, no ranks are neighbours.
        """
        steepest = max(np.abs(half.terms).sum() for half in (g, h))
        error = steepest * np.abs(knots.shifts * self._points.gains[places]).max()
        spacing = 1 if error <= mending_tolerance(self.problem) else 2
        of_g = self._of_half(g, 1, knots.coefficients, spacing * places)
        mirrored = spacing * (len(self._x) - 1 - places[::-1])
        return of_g + self._of_half(h, -1, knots.coefficients[::-1], mirrored)

    def _of_half(self, half: Half, facing: int, coefficients: Array, ranks: Indices) -> RampList:
        starts, ends, weights = half.ramps()
        is_bent = starts >= 0
        lengths = facing * (coefficients[ends] - coefficients[starts]) / self._chart.unit
        shares = np.divide(lengths, half.u[ends], out=np.ones(len(ends)), where=is_bent)
        rests = np.divide(half.u[starts], half.u[ends], out=np.zeros(len(ends)), where=is_bent)
        ranks = np.where(is_bent, ranks[starts], -1)
        facings = np.full(len(ends), float(facing))
        return RampList(facings, ranks, coefficients[ends], shares, rests, weights)

    def ramp_neurons(self) -> Neurons:
        """The ramps of a minimiser, in the chart's own class."""
        return layers.ramp_neurons(self._ramps, self._chart)

    def _atoms(self, ramps: RampList) -> tuple[Neurons, float]:
        """The ramps in the narrowest depth of the class that holds them, and what each costs."""
        box = self.problem.parameters
        assert self._chart.ramp_depth is not None
        atoms = layers.ramp_neurons(ramps, self._chart, self._chart.ramp_depth)
        overhang = float(box.gauge(atoms.rows[0]).max(initial=1.0))
        theta = (atoms.rows[0] / overhang).clip(*box.corners)
        return Neurons((theta, *atoms.rows[1:]), atoms.scales), overhang

    def _networks(self, optimum: ChainOptimum) -> Iterator[Pruned]:
        atoms, cost = self._atoms(self._ramps)
        neurons, output = layers.merged(self._ramps, atoms)
        is_carried = atoms.depth < self.problem.depth
        shallow = replace(self.problem, depth=atoms.depth) if is_carried else self.problem
        draft = Draft(shallow, neurons, cost * output, self._curve.terms, atoms.widths)
        prune = len(self.problem.y) <= _PRUNED_ROWS
        yield from finished(self.problem, draft, self._mending, optimum.dual, self.clock, prune)


class RampsThroughSlopes(RampMaster):
    """Interpolation, stated in slopes, so that a narrow gap counts as much as a wide one."""

    def __init__(self, problem: Problem, chart: Chart, clock: Clock) -> None:
        super().__init__(problem, chart, clock)
        line = polyline(problem)
        is_knot = line.changes != 0
        is_knot[[0, -1]] = True
        self._in_chain = np.flatnonzero(is_knot[:: self._sign])
        self._rows = line.rows[:: self._sign][self._in_chain]
        self._bends = line.changes[:: self._sign][self._in_chain]
        self._knots = self._points.take(self._in_chain)
        self._y = problem.y[self._rows]
        self._slopes = np.diff(self._y) / np.diff(self._knots.x)

    def _chain(self) -> Chain:
        chain = Chain(len(self._rows))
        self._halves = _add_halves(
            chain, self._knots, chain.values, np.ones(chain.nodes), 1.0, True
        )
        return chain

    def _observed(self, values: Array, slopes: Array) -> Array:
        """What the chain's first rows are for this polyline."""
        return np.append(values[0] / self._knots.gains[0], self._knots.slopes(values, slopes))

    @cached_property
    def optimum(self) -> ChainOptimum:
        """Its `free` holds the free part's slope and intercept."""
        x = self._knots.x
        ones = np.ones(len(x))
        lines = np.column_stack([self._observed(x, ones[1:]), self._observed(ones, 0 * ones[1:])])
        is_free = np.array(
            [self.problem.free.has_slope and len(x) > 1, self.problem.free.has_constant]
        )
        chain = self._chain()
        target = self._observed(self._y, self._slopes)
        solved = solve_equations(chain, target, lines[:, is_free], self.clock)
        free = np.zeros(2)
        free[is_free] = solved.free
        flow = self._flow(solved)
        flow[0] *= not self.problem.free.has_constant
        dual = np.zeros(len(self.problem.y))
        dual[self._rows] = dual_from_flow(self._sign * x, flow, self._bends)
        return replace(solved, values=self._y, free=free, dual=dual)

    def _flow(self, optimum: ChainOptimum) -> Array:
        return self._knots.flow(optimum.multipliers[0], optimum.multipliers[1 : len(self._rows)])

    def _dual(self) -> Array:
        return self.optimum.dual

    def _targets(self) -> Array:
        targets = np.empty(len(self._x))
        targets[self._nodes] = self.problem.y
        return targets

    @cached_property
    def _curve(self) -> _Curve:
        return _Curve.less_a_line(
            np.arange(len(self._y)), self._knots.x, self._y, self.optimum.free
        )


class RampsUnderLoss(RampMaster):
    """The values at the nodes are unknowns too. Lengths are in spans of x′.

    With a free constant, a hinge at the first node does all that 1 ± x′ can between the corners.
    """

    _tilt: Indices | None = None

    @cached_property
    def _span(self) -> float:
        return float(self._points.gaps.sum()) or 1.0

    @cached_property
    def _unit(self) -> float:
        return float(np.median(self._points.gains)) * self._span

    def _chain(self) -> Chain:
        n = len(self._x)
        chain = Chain(n)
        values = chain.states()
        chain.put(chain.values, values, self._points.gains * self._span / self._unit)
        links = chain.rows(np.arange(n))
        has_lines = not self.problem.free.has_constant
        lengths = self._points.gaps / self._span
        factors = np.append(1.0 if has_lines else 1 / self._span, lengths)
        chain.put(links[:1], values[:1], -factors[0] * self._span)
        chain.put(links[1:], values[1:], -1.0)
        chain.put(links[1:], values[:-1], 1.0)
        self._halves = _add_halves(chain, self._points, links, factors, self._unit, has_lines)
        if self._chart.side and self.problem.free.degree == 0:
            self._tilt = self._add_tilt(chain, links, lengths)
        return chain

    def _add_tilt(self, chain: Chain, links: Indices, lengths: Array) -> Indices:
        """Add the atom 1 of the chart, less the free constant that makes it 0 at the first node.

        That is 1 − x′/x′₀, whose values do not cancel against the free part's on far data. Its
        slope is the unknown that is returned.
        """
        first_place = self._chart.box.high / self._points.gains[0]
        tilt = chain.unknowns(np.array([first_place / self._unit]))
        slopes = chain.states()
        rows = chain.rows(chain.values)
        chain.running_sums(rows, slopes)
        chain.put(rows[:1], tilt, 1.0)
        chain.put(links[1:], slopes[:-1], lengths)
        return tilt

    def _flow(self, optimum: ChainOptimum) -> Array:
        links = self._unit * optimum.multipliers[len(self._x) : 2 * len(self._x)]
        return self._points.flow(links[0], links[1:] * self._points.gaps / self._span)

    @cached_property
    def _straight(self) -> tuple[Array, Mask]:
        return self._straightened(self.optimum, np.zeros(0, np.intp))

    def _targets(self) -> Array:
        values, is_knot = self._straight
        return np.interp(self._x, self._x[is_knot], values[is_knot]) + self._curved

    @cached_property
    def _curve(self) -> _Curve:
        values, is_knot = self._straight
        knots = np.flatnonzero(is_knot)
        terms = self.problem.free_span.to_terms @ self.optimum.free
        x = self._points.x[knots]
        if self.problem.free.is_curved:
            return _Curve(knots, values[knots], np.diff(values[knots]) / np.diff(x), terms)
        if self._tilt is not None:
            terms[-1] += self.optimum.unknowns[self._tilt][0] / self._unit * self._chart.box.high
        return _Curve.less_a_line(knots, x, values[knots], terms)
