"""The ℓ¹ programme in slope changes.

A neuron is mass·σ(facing·(x − knot)). The slope change at a point fixes the total mass there, and
leaves only which way it faces. Those choices meet in two rows, the value and the slope at the first
point, so runs of knots share one variable until the dual or a fraction tells them apart. The ends,
the corners of W×B and the points next to their knots keep their own rows and columns.
"""

from dataclasses import dataclass

import numpy as np

from varspace.bounds.line.sweep import corners, steepest
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE, TINY
from varspace.line.flows import dual_from_flow
from varspace.line.hinges.polyline import Polyline
from varspace.master.backends.with_highs import LinearProgramme
from varspace.model.activations.formulas import kink
from varspace.model.problem import Problem

_PARTS = 32  # into which a block splits
_REGRET = FINEST  # the share of its cost that a block may waste
_MOST_RETREAT = 0.1
_LEAST_LENGTH = 1e-6  # of the atoms' reach, as the unit of the row of values


@dataclass(frozen=True)
class Kinks:
    knots: Array
    facing: Array
    mass: Array


class Programme:
    def __init__(self, problem: Problem, line: Polyline, clock: Clock) -> None:
        self._problem = problem
        self._line = line
        self._clock = clock
        self._left, self._right = problem.sigma.at_zero
        self._bend = self._right - self._left
        x = line.x
        knots, facing = corners(problem.parameters)
        if problem.free.has_constant:  # beyond the data, moving a knot only adds a constant
            ends = knots.clip(x[0], x[-1])
            knots = np.where(self._price(ends, facing) <= self._price(knots, facing), ends, knots)
        near = np.searchsorted(x, knots)[:, None] + [-1, 0]
        named = np.union1d(near.clip(0, len(x) - 1), [0, len(x) - 1])
        self._named = named[1:-1] if self._bend else named[:0]
        knots = np.concatenate([knots, x[named], x[named]])
        facing = np.append(facing, np.repeat([1.0, -1.0], len(named)))
        # Mirror neurons differ by an affine function, and for abs not at all.
        self._turns = not problem.free.has_slope and self._left != -self._right
        usable = np.isfinite(self._price(knots, facing))
        usable &= self._turns | (facing == self._cheaper(knots))
        self._knots, self._facing = np.unique(np.stack([knots, facing])[:, usable], axis=1)
        self._is_row = np.array(
            [not problem.free.has_constant, not problem.free.has_slope and len(x) > 1]
            + [True] * len(self._named)
        )
        self._columns = self._named_columns()
        reach = np.abs(self._columns[0] / self._price(self._knots, self._facing)).max()
        length = max(x[-1] - x[0], _LEAST_LENGTH * reach / problem.parameters.radius) or 1.0
        self._row_units = np.append(length, np.ones(len(self._is_row) - 1))[self._is_row]
        self._multipliers = np.zeros(len(self._is_row))

    def _price(self, knots: Array, facing: Array | float) -> Array:
        """The norm of a unit of mass; inf where B has no room."""
        with np.errstate(divide="ignore"):
            return 1 / steepest(self._problem.parameters, knots, facing)

    def _cheaper(self, knots: Array) -> Array:
        return np.where(self._price(knots, 1.0) <= self._price(knots, -1.0), 1.0, -1.0)

    def _slope_before(self, facing: Array | float) -> Array:
        return np.where(np.greater(facing, 0), self._left, -self._right)

    def _named_columns(self) -> Array:
        x = self._line.x
        knots = self._knots

        def past(gaps: Indices) -> Array:
            """The share of each gap that lies beyond each knot."""
            start = x[gaps, None]
            end = x[gaps + 1, None]
            return (end - knots.clip(start, end)) / (end - start)

        value = kink((self._left, self._right), self._facing * (x[0] - knots))
        slope = self._slope_before(self._facing)
        if len(x) > 1:
            slope = slope + self._bend * past(np.array([0]))[0]
        return np.vstack([value, slope, self._bend * (past(self._named) - past(self._named - 1))])

    def _first_rows(self, knots: Array, slopes: Array) -> Array:
        """The value and slope at the first point of lines through these knots."""
        return np.stack([slopes * (self._line.x[0] - knots), slopes])

    def _moment(self, knots: Array) -> Array:
        return self._multipliers[0] * (self._line.x[0] - knots) + self._multipliers[1]

    def solve(self) -> Kinks:
        line = self._line
        is_plain = (line.changes != 0) & np.isfinite(self._price(line.x, self._cheaper(line.x)))
        is_plain[self._named] = False
        # One sign after the other, since a block's knots must gain from turning alike.
        plain = np.concatenate([np.flatnonzero(is_plain & (s * line.changes > 0)) for s in (1, -1)])
        plain = plain if self._bend else plain[:0]
        knots = line.x[plain]
        mass = line.changes[plain] / self._bend
        facing = self._cheaper(knots)
        target = np.append([line.y[0], line.first_slope], line.changes[self._named])
        target[:2] -= self._first_rows(knots, mass * self._slope_before(facing)).sum(axis=1)
        movable = np.isfinite(self._price(knots, -facing)) & self._turns
        turned = np.zeros(len(knots))
        named, turned[movable] = self._turn(
            Kinks(knots[movable], facing[movable], mass[movable]), target
        )
        masses = np.concatenate([self._exact(named), mass * (1 - turned), mass * turned])
        used = masses != 0
        return Kinks(
            np.concatenate([self._knots, knots, knots])[used],
            np.concatenate([self._facing, facing, -facing])[used],
            masses[used],
        )

    def _turn(self, kinks: Kinks, target: Array) -> tuple[Array, Array]:
        """The named neurons' masses, and the share of each of these kinks that is turned round."""
        knots = kinks.knots
        facing = kinks.facing
        size = np.abs(kinks.mass)
        price = self._price(knots, facing)
        extra = (self._price(knots, -facing) - price) * size
        swing = self._slope_before(-facing) - self._slope_before(facing)
        moves = self._first_rows(knots, kinks.mass * swing)
        starts = np.diff(np.sign(kinks.mass), prepend=0) != 0
        starts = _split(starts, np.ones(starts.sum(), bool))
        while True:
            named, shares, self._multipliers = self._solve_blocks(
                target, moves, extra, size, starts
            )
            first = np.flatnonzero(starts)
            block = np.cumsum(starts) - 1
            loss = extra - self._multipliers[:2] @ moves
            regret = np.maximum(loss * shares[block], -loss * (1 - shares[block]))
            mixed = np.add.reduceat(regret - _REGRET * price * size, first) > 0
            finer = _split(starts, mixed) | (mixed[block] & np.diff(loss > 0, prepend=False))
            if (finer == starts).all():
                break
            starts = finer
        # The dual is final. A fraction would put two neurons on every knot of its block.
        turned = np.zeros(len(knots))
        left = np.arange(len(knots))
        while True:
            block = np.cumsum(starts) - 1
            turned[left] = shares[block]
            is_open = ((shares > 0) & (shares < 1))[block]
            if starts[is_open].all():
                return named, turned
            settled = left[~is_open]
            target = target.copy()
            target[:2] -= moves[:, settled] @ turned[settled]
            left = left[is_open]
            starts = starts[is_open]
            starts = _split(starts, np.ones(starts.sum(), bool))
            named, shares, _ = self._solve_blocks(
                target, moves[:, left], extra[left], size[left], starts
            )

    def _solve_blocks(
        self, target: Array, moves: Array, extra: Array, size: Array, starts: Mask
    ) -> tuple[Array, Array, Array]:
        """The named neurons' masses, each block's turned share, and the rows' multipliers."""
        self._clock.check()
        first = np.flatnonzero(starts)
        count = len(self._knots)
        rows = self._is_row
        totals = np.add.reduceat(size, first)
        multipliers = np.zeros(len(rows))
        goal = target[rows] / self._row_units
        radius = self._problem.parameters.radius
        if not goal.any():
            return np.zeros(count), np.zeros(len(first)), multipliers
        unit = np.abs(goal).max()
        prices = radius * self._price(self._knots, self._facing)
        blocks = np.zeros((len(rows), len(first)))
        blocks[:2] = np.add.reduceat(moves, first, axis=1) / totals
        atoms = self._columns / prices
        matrix = np.hstack([atoms, -atoms, blocks])[rows] / self._row_units[:, None]
        ceiling = np.append(np.full(2 * count, np.inf), totals / unit)
        costs = np.append(np.ones(2 * count), radius * np.add.reduceat(extra, first) / totals)
        # Far from 0, a neuron that bends among the data is too small for the solver's tolerances.
        sizes = np.abs(matrix).max(axis=0)
        sizes = np.where(sizes > 0, np.minimum(sizes, 1.0), 1.0)
        limits = np.zeros(len(ceiling)), ceiling * sizes
        programme = LinearProgramme(matrix / sizes, (goal / unit, goal / unit), limits, self._clock)
        values, dual = programme.minimise(costs / sizes)
        values = values / sizes
        multipliers[rows] = dual / self._row_units / radius
        room = np.minimum(values, ceiling - values)
        is_noise = room * np.abs(matrix).max(axis=0) <= NOISE
        named = np.where(is_noise, 0.0, values)[: 2 * count].reshape(2, count)
        shares = (values / ceiling)[2 * count :].clip(0, 1)
        shares = np.where(is_noise[2 * count :], shares.round(), shares)
        return (named[0] - named[1]) * unit / prices, shares, multipliers

    def _exact(self, masses: Array) -> Array:
        """With the slope changes that were too small for the solver's tolerance."""
        for point, row in zip(self._named, self._columns[2:], strict=True):
            missing = self._line.changes[point] - row @ masses
            here = np.flatnonzero(self._knots == self._line.x[point])
            if here.size and abs(missing) > NOISE * np.abs(row) @ np.abs(masses):
                prices = self._price(self._knots[here], self._facing[here])
                masses[here[np.lexsort((prices, masses[here] == 0))[0]]] += missing / self._bend
        return masses

    def straight(self, value: float, slope: float) -> Kinks:
        """The cheapest named neurons that add this line, but for the free part's share of it."""
        target = np.append([value, slope], np.zeros(len(self._named)))
        none = np.zeros(0)
        masses = self._solve_blocks(target, np.zeros((2, 0)), none, none, none > 0)[0]
        return Kinks(self._knots[masses != 0], self._facing[masses != 0], masses[masses != 0])

    def dual(self) -> Array:
        """p at the distinct points, after `solve`: the second differences of its potential R."""
        x = self._line.x
        changes = self._line.changes
        moment = self._moment(self._line.x)
        low = np.full(len(x), -np.inf)
        high = np.full(len(x), np.inf)
        for facing in (1.0, -1.0) if self._bend else ():
            centre = -self._slope_before(facing) * moment / self._bend
            room = self._price(x, facing) / abs(self._bend)
            low = np.maximum(low, centre - room)
            high = np.minimum(high, centre + room)
        is_set = (changes != 0) & np.isfinite(high)
        potential = np.where(changes > 0, high, low)
        potential[is_set] -= _retreat(changes[is_set] * (high - low)[is_set]) * (high - low)[is_set]
        potential[self._named] = self._multipliers[2:]
        potential[0] = moment[0]
        potential[-1] = 0.0
        is_set[self._named] = is_set[[0, -1]] = True
        between = np.interp(x, x[is_set], potential[is_set]).clip(low, high)
        potential = np.where(is_set, potential, between)
        flow = np.append(self._multipliers[0], -np.diff(potential) / np.diff(x))
        return dual_from_flow(x, flow, changes)


def _retreat(gains: Array) -> Array:
    """The share of its range by which R stays inside its limit at knots with these signed gains.

    In all it costs FINEST of the bound. Beside a steep gap the other knots gain next to nothing, so
    they get room for the rounding of that gap's huge dual.
    """
    sizes = np.abs(gains)
    shares = FINEST * sizes.sum() / max(len(sizes), 1) / np.maximum(sizes, TINY)
    return np.sign(gains) * np.minimum(shares, _MOST_RETREAT)


def _split(starts: Mask, chosen: Mask) -> Mask:
    """Blocks, marked by their first members, with the chosen ones cut into equal parts."""
    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=len(starts))
    finer = starts.copy()
    finer[first[chosen, None] + lengths[chosen, None] * np.arange(_PARTS) // _PARTS] = True
    return finer
