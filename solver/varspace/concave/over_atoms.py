"""The concave step over the hull of a pool of atoms, by the simplex method.

    maximise  linear·c + Σ_i f_i(u_i)   over  u = pool·c,  ‖c‖₁ ≤ 1

Each f_i has the slope left_i below 0 and right_i ≤ left_i above. For any q between the slopes the
maximum is at most max |linear + q·pool|.
"""

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE, ROUNDING
from varspace.kernels.slices import plain, steps_per_call

_SHIFT = FINEST / 10  # of each kink, to break the ties that the zeros of ReLU atoms would cause
# Only rounding could make a walk cycle. Most end in a pivot or two for each row.
_PIVOTS_PER_ROW, _PIVOTS_BESIDES = 30, 100
_PIVOTS_OF_A_SEARCH = 25  # in one run: more take longer, and find no better atoms
_CHAIN = 32  # walks that hand on one basis, before a new one ends the build-up of its rounding
_MOST_ATOMS = 30  # in one neuron of a search, so that a basis takes N numbers for each and not N²


class Walks:
    """One basis for each of `count` programmes, laid out as in concave/kernels/simplex.py.

    A search may stop a little short: it ranks the pool in single precision, mixes few atoms
    and takes few pivots.
    """

    def __init__(
        self, pool: Array, count: int, random: np.random.Generator, is_search: bool = False
    ) -> None:
        n, self._precision = len(pool), np.float32 if is_search else np.float64
        self._pivots = _PIVOTS_OF_A_SEARCH if is_search else _PIVOTS_PER_ROW * n + _PIVOTS_BESIDES
        self._size = np.abs(pool).max(initial=0.0) or 1.0
        self.use(pool)
        self._shifts = _SHIFT * random.uniform(1, 2, n)
        rows = min(n, _MOST_ATOMS if is_search else n) + 2
        self._inverses, self._owners = np.empty((count, rows, n + 1)), np.full((count, rows), -1)
        self._codes = np.empty((count, n + 1), np.int64)
        self._levels, self._signs = np.empty((2, count, n + 1))
        self._start_at_zero(np.arange(count))
        self.slopes = np.zeros((count, n))  # q

    def _start_at_zero(self, walks: Indices) -> None:
        n = len(self.pool)
        self._inverses[walks, 0], self._owners[walks] = np.eye(1, n + 1, n), -1
        self._owners[walks, 0], self._levels[walks] = n, np.append(-self._shifts, 1.0)
        self._codes[walks] = np.append(~np.arange(n), 0)
        self._signs[walks] = np.append(-np.ones(n), 0.0)

    def start_near(self, mixes: Array) -> None:
        """Before the first run: from a vertex near each of these c, where that is easy to find."""
        from varspace.concave.kernels.simplex import enter

        enter(
            self._atoms, plain(mixes), mixes @ self._atoms, self._inverses, self._owners,
            self._levels, self._codes, self._signs,
        )  # fmt: skip
        self._start_at_zero(np.flatnonzero(((self._codes >= 0) & (self._levels < 0)).any(axis=1)))

    def use(self, pool: Array) -> None:
        """A pool that begins with the atoms of the last."""
        self.pool, self._atoms = pool, plain(pool.T / self._size)
        self._ranked = self._atoms.astype(self._precision, copy=False)

    def coefficients(self) -> Array:
        """Each walk's c, without the shifts."""
        weights = np.where(self._codes >= 0, self._signs * np.maximum(self._inverses[:, 0], 0), 0)
        weights[np.abs(weights) < NOISE] = 0.0  # degenerate basic variables are 0 up to rounding
        weights /= np.maximum(np.abs(weights).sum(axis=1, keepdims=True), 1.0)
        result = np.zeros((len(weights), self.pool.shape[1]))
        walks, places = np.nonzero(weights)
        np.add.at(result, (walks, self._codes[walks, places]), weights[walks, places])
        return result

    def inputs(self) -> Array:
        """Each walk's u, without the shifts."""
        inputs = np.zeros(self._codes.shape)  # the last column takes the atoms
        places = np.where(self._codes < 0, ~self._codes, len(self.pool))
        np.put_along_axis(inputs, places, self._inverses[:, 0], axis=1)
        return np.where(np.abs(inputs) < NOISE, 0.0, inputs * self._size)[:, :-1]

    def run(
        self,
        left: Array,
        right: Array,
        clock: Clock,
        linear: Array | None = None,
        busy: Mask | None = None,
    ) -> None:
        """The `busy` walks go on from their bases to the optimum for these slopes."""
        from varspace.concave.kernels.simplex import walk_some

        shape, count = self.slopes.shape, len(self.slopes)
        pool, slopes = self._ranked, self.slopes * self._size
        left, right = (np.broadcast_to(side, shape) for side in (left, right))
        lefts, rights = plain(left * self._size), plain(right * self._size)
        linears, chain = np.zeros((count, 0)), 1
        if linear is not None:
            linears = plain(np.broadcast_to(linear, (count, len(pool))))
            # Neighbouring patterns differ in few terms, so their optimal bases are close.
            chain = _CHAIN
        pivots_left = np.full(count, self._pivots, np.int64)
        if busy is not None:
            pivots_left[~busy] = -1
        steps, done = steps_per_call(pool.size // 4 + self._inverses[:1].size), 0
        while done < count:
            clock.check()
            done = walk_some(
                self._atoms, pool, linears, lefts, rights, self._inverses, self._owners,
                self._levels, self._codes, self._signs, slopes, pivots_left, chain, FINEST,
                ROUNDING, done, steps,
            )  # fmt: skip
        self.slopes = np.clip(slopes / self._size, right, left)
