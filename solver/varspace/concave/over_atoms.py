"""The concave step over the hull of a pool of atoms, by the simplex method.

    maximise  linear·c + Σ_i f_i(u_i)   over  u = pool·c,  ‖c‖₁ ≤ 1

Each f_i has the slope left_i below 0 and right_i ≤ left_i above. For any q between the slopes the
maximum is at most max |linear + q·pool|.
"""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE, ROUNDING
from varspace.kernels.slices import plain, steps_per_call

_SHIFT = FINEST / 10  # of each kink, to break the ties that the zeros of ReLU atoms would cause
# Only rounding could make a walk cycle. Most end in a pivot or two for each row.
_PIVOTS_PER_ROW, _PIVOTS_BESIDES = 30, 100
_CHAIN = 32  # walks that hand on one basis, before a new one ends the build-up of its rounding


class Walks:
    """One basis for each of `count` programmes, laid out as in kernels/over_atoms.py."""

    def __init__(self, pool: Array, count: int, random: np.random.Generator) -> None:
        self.pool, n = pool, len(pool)
        self._size = np.abs(pool).max(initial=0.0) or 1.0
        shifts = _SHIFT * random.uniform(1, 2, n)
        self._inverses = np.zeros((count, n + 1, n + 1))
        np.einsum("kii->ki", self._inverses)[...] = np.append(-np.ones(n), 1.0)
        self._levels = np.tile(np.append(-shifts, 1.0), (count, 1))
        self._codes = np.tile(np.append(~np.arange(n), 0).astype(np.int64), (count, 1))
        self._signs = np.tile(np.append(-np.ones(n), 0.0), (count, 1))
        self.slopes = np.zeros((count, n))  # q

    def coefficients(self) -> Array:
        """Each walk's c, without the shifts."""
        weights = np.where(self._codes >= 0, self._signs * np.maximum(self._inverses[:, -1], 0), 0)
        weights[np.abs(weights) < NOISE] = 0.0  # degenerate basic variables are 0 up to rounding
        result = np.zeros((len(weights), self.pool.shape[1]))
        walks, places = np.nonzero(weights)
        np.add.at(result, (walks, self._codes[walks, places]), weights[walks, places])
        return result / np.maximum(np.abs(result).sum(axis=1, keepdims=True), 1.0)

    def run(self, left: Array, right: Array, clock: Clock, linear: Array | None = None) -> None:
        """Go on from the current bases to the optimum for these slopes. `pool` may have grown."""
        from varspace.kernels.over_atoms import walk_some

        count, n = shape = self.slopes.shape
        pool, slopes = plain(self.pool / self._size), np.zeros(shape)
        left, right = (np.broadcast_to(side, shape) for side in (left, right))
        lefts, rights = plain(left * self._size), plain(right * self._size)
        linears, chain = np.zeros((count, 0)), 1
        if linear is not None:
            linears = plain(np.broadcast_to(linear, (count, pool.shape[1])))
            # Neighbouring patterns differ in few terms, so their optimal bases are close.
            chain = _CHAIN
        pivots_left = np.full(count, _PIVOTS_PER_ROW * n + _PIVOTS_BESIDES, np.int64)
        steps, done = steps_per_call(pool.size + (n + 1) ** 2), 0
        while done < count:
            clock.check()
            done = walk_some(
                pool, linears, lefts, rights, self._inverses, self._levels, self._codes,
                self._signs, slopes, pivots_left, chain, FINEST, ROUNDING, done, steps,
            )  # fmt: skip
        self.slopes = np.clip(slopes / self._size, right, left)
