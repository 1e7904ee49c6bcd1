"""A polyline as g + h, where g is a mixture of ramps and h of mirrored ones."""

from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.compensated import exactly
from varspace.common.tolerances import NOISE
from varspace.master.form import SolverFailure


@dataclass
class Half:
    """g = u·q on nodes at distances u from the end where the ramps vanish, in increasing order.

    Its gauge is Σ costs·|terms|. The terms are the `first` q; on each gap, the `excess` of the
    slope of g over q; and at each inner node, the slope change. `is_zero` marks those that are held
    at 0. The terms are stored, since differences of q would lose the slope across a narrow gap.
    """

    u: Array
    gaps: Array
    first: float
    excess: Array

    def __post_init__(self) -> None:
        self.has_end = bool(self.u[0] == 0) and len(self.u) > 1  # then the first q means nothing
        if self.has_end:
            self.first += self.excess[0]
            self.excess = np.append(0.0, self.excess[1:])
        self.is_zero: Mask = self.terms == 0

    @property
    def shares(self) -> Array:
        """Of each gap in the distance to its far end."""
        return self.gaps / self.u[1:]

    @property
    def growth(self) -> Array:
        """At each node, q less the first q."""
        return exactly(self.shares * self.excess).running_sums().rounded()

    @property
    def terms(self) -> Array:
        bends = self.excess[1:] - (self.u[:-1] / self.u[1:] * self.excess)[:-1]
        return np.concatenate([[self.first], self.excess, bends])

    def chords(self, knots: Indices) -> "Half":
        """The half that joins these nodes, which include the ends, by straight lines."""
        gaps = _over_runs(self.gaps, knots)
        rises = _over_runs(self.shares * self.excess, knots)
        return Half(self.u[knots], gaps, self.first, rises / gaps * self.u[knots[1:]])

    @property
    def costs(self) -> Array:
        """The slope changes at the two ends are multiples of the terms of their gaps."""
        of_gaps = self.shares / 2
        of_gaps[:1] += 1 / 2
        of_gaps[-1:] += (1 - self.shares[-1:]) / 2
        return np.concatenate([[1.0], of_gaps, np.full(len(self.u[2:]), 1 / 2)])

    @property
    def on_ray(self) -> Mask:
        """The gaps on which g follows a ray from the end."""
        return self.is_zero[1 : len(self.u)]

    @property
    def bends(self) -> Mask:
        """The nodes that may be knots, the ends among them."""
        bends = np.ones(len(self.u), bool)
        bends[1:-1] = ~self.is_zero[len(self.u) :]
        return bends

    def ramps(self) -> tuple[Indices, Indices, Array]:
        """The start, end and weight of each ramp; a start of −1 stands for the atom u.

        A ramp has ω = u²·q′ = u(start) between its ends, so the level sets of ω are the ramps.
        """
        knots = np.flatnonzero(self.bends)
        omega = self.chords(knots).excess * self.u[knots[:-1]]
        # A term on a tiny gap is too rough to vouch for a long run, so the values must agree.
        rises = np.abs(self.gaps * self.excess)
        is_level = _over_runs(rises * ~self.on_ray, knots) <= NOISE * rises.sum()
        omega[is_level & (_over_runs(self.on_ray, knots) > 0)] = 0.0
        found = [] if self.is_zero[0] else [(-1, 0, float(self.first))]
        for sign in (1.0, -1.0):
            opened = [(0, 0.0)]  # starts and heights, rising
            heights = [*(sign * omega).clip(0).tolist(), 0.0]
            for knot, height in zip(knots.tolist(), heights, strict=True):
                start = knot
                while opened[-1][1] > height:
                    start, top = opened.pop()
                    thickness = top - max(opened[-1][1], height)
                    found.append((start, knot, sign * thickness / self.u[start]))
                if height > opened[-1][1]:
                    opened.append((start, height))
        starts, ends, weights = np.reshape(found, (-1, 3)).T
        return starts.astype(np.intp), ends.astype(np.intp), weights


def _over_runs(of_gaps: Array | Mask, knots: Indices) -> Array:
    """The sum between each knot and the next."""
    return np.add.reduceat(of_gaps, knots[:-1], dtype=float) if len(knots) > 1 else np.zeros(0)


def halves_of(value: float, slopes: Array, u: Array, g_first: float, h: Half) -> tuple[Half, Half]:
    """g and h for the polyline with this first value and these slopes, from a solver's h and its
    first q of g. Whatever the solver has missed goes to g.

    The first q's make a line a·(1 + x′) + b·(1 − x′). Where a and b differ in sign, they cancel on
    data that are narrow in the chart. A hinge at the first node costs the same and does not, so a
    and b are both kept between 0 and what gives the line's first value alone.
    """
    gaps = h.gaps[::-1]
    far = h.u[-1]
    of_line = value - far * h.growth[-1]
    tilt = g_first - h.first
    a = _towards((of_line + tilt * far) / 2, of_line, u[0])
    b = _towards((of_line - tilt * u[0]) / 2, of_line, far)
    h = replace(h, first=b)
    of_g = slopes + (b + h.growth[:-1] + h.excess)[::-1]
    values = a * u[0] + exactly(of_g * gaps).running_sums().rounded()
    q = np.append(a, values[1:] / u[1:])
    return Half(u, gaps, a, of_g - q[:-1]), h


def _towards(weight: float, value: float, atom: float) -> float:
    """The weight, kept between 0 and value/atom."""
    if atom == 0:
        return weight
    low, high = sorted((0.0, value / atom))
    return min(max(weight, low), high)


def to_a_vertex(g: Half, h: Half, clock: Clock) -> None:
    """Move value between the halves, never uphill, until they have at most N ramps together.

    A move is a polyline δ that is added to g and taken from h. It keeps every zero term if it bends
    only where both halves do, and follows a ray wherever one of them does. Rays tie such nodes
    into groups, each with one degree of freedom. Every third group can move at once, and goes on
    until another term vanishes. h runs from right to left.
    """
    n = len(g.u)
    turn = 0
    while n > 1:
        clock.check()
        knots = np.flatnonzero(g.bends & h.bends[::-1])
        groups, shape, is_free = _groups(g, h, knots)
        if not is_free.any():
            return
        moves = is_free & (np.arange(len(is_free)) % 3 == turn % 3)
        turn = turn + 1
        mover = np.where(moves[groups], groups, -1)  # of each knot, and then of each gap
        mover_of_gap = np.repeat(np.maximum(mover[:-1], mover[1:]), np.diff(knots))
        values, slopes = _polyline(g, h, knots, shape * (mover >= 0))
        is_knot = np.bincount(knots, minlength=n) > 0
        halves = [
            _Move(g, values, slopes, mover_of_gap, is_knot),
            _Move(h, -values[::-1], slopes[::-1], mover_of_gap[::-1], is_knot[::-1]),
        ]
        count = len(is_free)
        downhill = np.where(sum(move.slopes(count) for move in halves) > 0, -1.0, 1.0)
        steps = np.full(count, np.inf)
        for move in halves:
            np.minimum.at(steps, move.movers, move.limits(downhill))
        if not np.isfinite(steps[moves]).all():
            raise SolverFailure("rounding hides which term vanishes first")
        for move in halves:
            move.take(downhill, np.where(moves, steps, 0.0))


def _polyline(g: Half, h: Half, knots: Indices, at_knots: Array) -> tuple[Array, Array]:
    """δ at all nodes, and its slope on all gaps. On a ray, the slope needs no difference."""
    slopes = np.diff(at_knots) / _over_runs(g.gaps, knots)
    of_g = _over_runs(g.on_ray, knots) > 0
    of_h = _over_runs(h.on_ray[::-1], knots) > 0
    slopes[of_g] = (at_knots[1:] / g.u[knots[1:]])[of_g]
    slopes[of_h] = -(at_knots[:-1] / h.u[::-1][knots[:-1]])[of_h]
    runs = np.repeat(np.arange(len(slopes)), np.diff(knots))
    along = exactly(g.gaps).running_sums()
    offsets = (along[:-1] + along[knots[runs]] * -1.0).rounded()
    return np.append(at_knots[runs] + slopes[runs] * offsets, at_knots[-1]), slopes[runs]


def _groups(g: Half, h: Half, knots: Indices) -> tuple[Indices, Array, Mask]:
    """Each knot's group, δ at the knots up to a factor for each group, and which are free."""
    of_g, of_h = (np.logical_or.reduceat(rays, knots[:-1]) for rays in (g.on_ray, h.on_ray[::-1]))
    is_fixed = np.zeros(len(knots), bool)
    for half, rays, fixed in ((g, of_g, is_fixed), (h, of_h[::-1], is_fixed[::-1])):
        fixed[0] |= half.has_end
        rays[0] &= not half.has_end  # δ vanishes at the end, so it follows a ray anyway
        fixed[int(half.has_end)] |= half.is_zero[0]
    is_fixed[:-1] |= of_g & of_h
    logs = np.zeros(len(knots) - 1)
    for u, rays in ((g.u[knots], of_g), (h.u[::-1][knots], of_h)):
        logs[rays] = np.log(u[1:][rays] / u[:-1][rays])
    groups = np.append(0, np.cumsum(~(of_g | of_h)))
    logs = np.append(0.0, np.cumsum(logs))
    shape = np.exp(logs - logs[np.searchsorted(groups, groups)])
    return groups, shape, np.bincount(groups, is_fixed) == 0


class _Move:
    """What δ does to one half: the terms that change, and the group that changes each."""

    def __init__(
        self, half: Half, values: Array, slopes: Array, mover_of_gap: Indices, is_knot: Mask
    ) -> None:
        self._half = half
        q = values / np.where(half.u > 0, half.u, 1.0)
        self._rise = Half(half.u, half.gaps, q[0], slopes - q[:-1])
        around = np.concatenate([mover_of_gap[:1], mover_of_gap, mover_of_gap[-1:]])
        self._mover_of_gap = mover_of_gap
        of_bends = np.where(is_knot, np.maximum(around[:-1], around[1:]), -1)[1:-1]
        movers = np.concatenate([around[:-1], of_bends])
        changes = self._rise.terms
        self._changed = np.flatnonzero((movers >= 0) & ~half.is_zero & (changes != 0))
        self.movers = movers[self._changed]
        self._changes = changes[self._changed]
        self._terms = half.terms[self._changed]

    def slopes(self, count: int) -> Array:
        rates = self._half.costs[self._changed] * np.sign(self._terms) * self._changes
        return np.bincount(self.movers, rates, count).astype(float)

    def limits(self, directions: Array) -> Array:
        """The step at which each term vanishes."""
        steps = -self._terms / (self._changes * directions[self.movers])
        return np.where(steps >= 0, steps, np.inf)

    def take(self, directions: Array, steps: Array) -> None:
        half = self._half
        half.is_zero[self._changed[self.limits(directions) <= steps[self.movers]]] = True
        lengths = np.append(directions * steps, 0.0)[self._mover_of_gap]
        half.first += self._rise.first * lengths[0]
        half.excess = half.excess + self._rise.excess * lengths
