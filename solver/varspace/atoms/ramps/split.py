"""A polyline as g + h, where g is a mixture of ramps and h of mirrored ones."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import NOISE
from varspace.master.form import SolverFailure


@dataclass
class Half:
    """g = u·q on nodes at distances u from the end where the ramps vanish, in increasing order.

    Its gauge is Σ costs·|terms|. The terms are the first q; on each gap, the slope of g less q; and
    at each inner node, the slope change. `is_zero` marks those that are held at 0.
    """

    u: Array
    gaps: Array
    q: Array

    def __post_init__(self) -> None:
        self.has_end = bool(self.u[0] == 0) and len(self.u) > 1  # then the first q means nothing
        self.q = self.settled(self.q)
        self.is_zero: Mask = self.terms(self.q) == 0

    def settled(self, q: Array) -> Array:
        return np.append(q[1], q[1:]) if self.has_end else q

    @property
    def shares(self) -> Array:
        """Of each gap in the distance to its far end."""
        return self.gaps / self.u[1:]

    def terms(self, q: Array) -> Array:
        excess = np.diff(q) / self.shares
        return np.concatenate([q[:1], excess, excess[1:] - ((1 - self.shares) * excess)[:-1]])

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
        runs = np.add.reduceat(self.gaps, knots[:-1]) if len(knots) > 1 else np.zeros(0)
        omega = np.diff(self.q[knots]) * self.u[knots[:-1]] * self.u[knots[1:]] / runs
        # A term on a tiny gap is too rough to vouch for a long run, so the values must agree.
        is_level = np.abs(np.diff(self.q[knots])) <= NOISE * np.abs(self.u * self.q).max()
        omega[is_level & (np.diff(np.append(0, np.cumsum(self.on_ray))[knots]) > 0)] = 0.0
        found = [] if self.is_zero[0] else [(-1, 0, float(self.q[0]))]
        for sign in (1.0, -1.0):
            opened = [(0, 0.0)]  # starts and heights, rising
            for knot, height in zip(
                knots.tolist(), [*(sign * omega).clip(0).tolist(), 0.0], strict=True
            ):
                start = knot
                while opened[-1][1] > height:
                    start, top = opened.pop()
                    thickness = top - max(opened[-1][1], height)
                    found.append((start, knot, sign * thickness / self.u[start]))
                if height > opened[-1][1]:
                    opened.append((start, height))
        starts, ends, weights = np.reshape(found, (-1, 3)).T
        return starts.astype(np.intp), ends.astype(np.intp), weights


def to_a_vertex(g: Half, h: Half, clock: Clock) -> None:
    """Move value between the halves, never uphill, until they have at most N ramps together.

    A move is a polyline δ that is added to g and taken from h. It keeps every zero term if it bends
    only where both halves do, and follows a ray wherever one of them does. Rays tie such nodes
    into groups, each with one degree of freedom. Every third group can move at once, and goes on
    until another term vanishes. h runs from right to left.
    """
    n, turn = len(g.u), 0
    while n > 1:
        clock.check()
        knots = np.flatnonzero(g.bends & h.bends[::-1])
        groups, shape, is_free = _groups(g, h, knots)
        if not is_free.any():
            return
        moves, turn = is_free & (np.arange(len(is_free)) % 3 == turn % 3), turn + 1
        mover = np.where(moves[groups], groups, -1)  # of each knot, and then of each gap
        mover_of_gap = np.repeat(np.maximum(mover[:-1], mover[1:]), np.diff(knots))
        along = np.append(0.0, np.cumsum(g.gaps))
        delta = np.interp(along, along[knots], shape * (mover >= 0))
        is_knot = np.bincount(knots, minlength=n) > 0
        halves = [
            _Move(g, delta, mover_of_gap, is_knot),
            _Move(h, -delta[::-1], mover_of_gap[::-1], is_knot[::-1]),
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
    groups, logs = np.append(0, np.cumsum(~(of_g | of_h))), np.append(0.0, np.cumsum(logs))
    shape = np.exp(logs - logs[np.searchsorted(groups, groups)])
    return groups, shape, np.bincount(groups, is_fixed) == 0


class _Move:
    """What δ does to one half: the terms that change, and the group that changes each."""

    def __init__(self, half: Half, delta: Array, mover_of_gap: Indices, is_knot: Mask) -> None:
        self._half, self._rise = half, half.settled(delta / np.where(half.u > 0, half.u, 1.0))
        around = np.concatenate([mover_of_gap[:1], mover_of_gap, mover_of_gap[-1:]])
        self._mover_of_node = np.maximum(around[:-1], around[1:])
        of_bends = np.where(is_knot, self._mover_of_node, -1)[1:-1]
        movers, changes = np.concatenate([around[:-1], of_bends]), half.terms(self._rise)
        self._changed = np.flatnonzero((movers >= 0) & ~half.is_zero & (changes != 0))
        self.movers, self._changes = movers[self._changed], changes[self._changed]
        self._terms = half.terms(half.q)[self._changed]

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
        half.q = half.q + self._rise * np.append(directions * steps, 0.0)[self._mover_of_node]
