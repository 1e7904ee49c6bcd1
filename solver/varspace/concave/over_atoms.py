"""The concave step over the hull of a pool of atoms: many simplex walks at once.

    maximise  linear·c + Σ_i f_i(u_i)   over  u = pool·c,  ‖c‖₁ ≤ 1

Each f_i has the slope left_i below 0 and right_i ≤ left_i above. For any q between the slopes the
maximum is at most max |linear + q·pool|. One matrix product prices all the walks together.
"""

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock

_PIVOT = 1e-9


class Walks:
    """One basis per walk. The constraints are pool·c − u = jitter and Σ|c| + slack = 1.

    A basic variable is a u_i, coded as ~i; or an atom, coded as its column, with a sign. The slack
    is an atom of sign 0. The jitter breaks the ties that the zeros of ReLU atoms would cause.
    """

    def __init__(self, pool: Array, count: int, random: np.random.Generator) -> None:
        self.pool, n = pool, len(pool)
        self._size = np.abs(pool).max(initial=0.0) or 1.0
        jitter = 1e-11 * random.uniform(1, 2, n)
        self.inverse = np.tile(np.diag(np.append(-np.ones(n), 1.0)), (count, 1, 1))
        self.levels = np.tile(np.append(-jitter, 1.0), (count, 1))
        self.codes = np.tile(np.append(~np.arange(n), 0), (count, 1))
        self.signs = np.tile(np.append(-np.ones(n), 0.0), (count, 1))  # for u_i, its side of 0
        self.slopes = np.zeros((count, n))  # q

    def coefficients(self) -> Array:
        """Each walk's c, without the jitter."""
        weights = np.where(self.codes >= 0, self.signs * np.maximum(self.inverse[:, :, -1], 0), 0)
        weights[np.abs(weights) < 1e-13] = 0.0  # degenerate basic variables are 0 up to rounding
        result = np.zeros((len(weights), self.pool.shape[1]))
        walks = np.arange(len(weights))[:, None]
        np.add.at(result, (walks, np.maximum(self.codes, 0)), weights)
        return result / np.maximum(np.abs(result).sum(axis=1, keepdims=True), 1.0)

    def run(self, left: Array, right: Array, clock: Clock, linear: Array | None = None) -> None:
        """Go on from the current bases to the optimum for these slopes. `pool` may have grown."""
        count, n = self.slopes.shape
        pool, running = self.pool / self._size, np.arange(count)
        left, right = (np.broadcast_to(side, (count, n)) * self._size for side in (left, right))
        # One more column, so that atoms can be looked up like the u_i.
        low, high = (np.pad(side, ((0, 0), (0, 1))) for side in (left, right))
        state = [self.inverse, self.levels, self.codes, self.signs]
        for remaining in reversed(range(10 * n + 30)):
            clock.check()
            inverse, _, codes, signs = state
            walks, rows = np.arange(len(running)), np.where(codes < 0, ~codes, n)
            lefts, rights = (side[running[:, None], rows] for side in (low, high))
            costs = np.where(signs > 0, rights, lefts)
            if linear is not None:
                costs += (codes >= 0) * signs * linear[running[:, None], np.maximum(codes, 0)]
            prices = (costs[:, None, :] @ inverse)[:, 0]
            slopes, level = -prices[:, :n], prices[:, n]
            scores = slopes @ pool if linear is None else slopes @ pool + linear[running]
            atom = np.abs(scores).argmax(axis=1)
            score = scores[walks, atom]
            # Candidates: the best atom, the slack, and each u_i upwards or downwards.
            gains = np.column_stack(
                [np.abs(score) - level, -level, right[running] - slopes, slopes - left[running]]
            )
            weighted = gains.copy()
            weighted[:, 2:] *= 0.05  # a u_i seldom moves far, so its gain counts for less
            choice = weighted.argmax(axis=1)
            gain = gains[walks, choice]
            going = (gain > 1e-10 * np.abs(level) + 1e-14 * np.abs(costs).sum(axis=1)) & (
                remaining > 0
            )
            if not going.all():
                done = running[~going]
                self.slopes[done] = np.clip(slopes[~going], right[done], left[done]) / self._size
                stored = (self.inverse, self.levels, self.codes, self.signs)
                for whole, part in zip(stored, state, strict=True):
                    whole[done] = part[~going]
                state, running = [part[going] for part in state], running[going]
                if not running.size:
                    return
            bends = np.where(codes < 0, lefts - rights, np.inf)[going]
            entering = _entering(pool, choice[going], atom[going], score[going])
            _pivot(state, *entering, gain[going], bends)


def _entering(
    pool: Array, choice: Indices, atom: Indices, score: Array
) -> tuple[Array, Indices, Array]:
    """The entering variables' columns, codes and signs."""
    n = len(pool)
    is_atom, row = choice < 2, (choice - 2) % max(n, 1)
    sign = np.where(is_atom, np.sign(score) * (choice == 0), np.where(choice - 2 < n, 1.0, -1.0))
    column = np.column_stack([pool.T[atom] * (sign * is_atom)[:, None], is_atom])
    column[~is_atom, row[~is_atom]] = -sign[~is_atom]
    return column, np.where(is_atom, atom, ~row), sign


def _pivot(
    state: list[np.ndarray], column: Array, code: Indices, sign: Array, gain: Array, bends: Array
) -> None:
    """A long step: pass kinks for as long as the objective still rises."""
    inverse, levels, codes, signs = state
    walks = np.arange(len(code))
    fall = (inverse @ column[:, :, None])[:, :, 0]
    side = np.where(codes < 0, signs, 1.0)
    nearing = fall * side > _PIVOT
    speed = np.where(nearing, fall * side, 1.0)
    distance = np.where(nearing, np.maximum(levels * side, 0.0) / speed, np.inf)
    order = distance.argsort(axis=1)
    spent = np.take_along_axis(np.where(nearing, speed * bends, 0.0), order, axis=1).cumsum(axis=1)
    stops = spent >= gain[:, None]
    stuck = ~stops.any(axis=1)  # only by rounding; such a walk repeats its basis and runs out
    leaving = order[walks, stops.argmax(axis=1)]
    length = np.where(stuck, 0.0, distance[walks, leaving])
    signs[(distance < length[:, None]) & (codes < 0)] *= -1
    levels -= length[:, None] * fall
    # A u_i is stored with its true sign, and the entering column was oriented by `sign`.
    orientation = np.where(code < 0, sign, 1.0)
    pivot_row = inverse[walks, leaving] / np.where(stuck, np.inf, fall[walks, leaving])[:, None]
    inverse -= fall[:, :, None] * pivot_row[:, None, :]
    moved = walks[~stuck], leaving[~stuck]
    inverse[moved] = (orientation[:, None] * pivot_row)[~stuck]
    levels[moved] = (orientation * length)[~stuck]
    codes[moved], signs[moved] = code[~stuck], sign[~stuck]
