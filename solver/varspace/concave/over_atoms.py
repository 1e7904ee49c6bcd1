"""The concave step over the hull of a pool of atoms, by the simplex method.

    maximise  linear·c + Σ_i f_i(u_i)   over  u = pool·c,  ‖c‖₁ ≤ 1

Each f_i has the slope left_i below 0 and right_i ≤ left_i above. For any q between the slopes the
maximum is at most max |linear + q·pool|.
"""

from typing import Any

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE, ROUNDING
from varspace.kernels.slices import plain, steps_per_call
from varspace.model.network.neurons import mixed

_SHIFT = FINEST / 10  # of each kink, to break the ties that the zeros of ReLU atoms would cause
# Only rounding could make a solve cycle. Most end in a pivot or two for each row.
_PIVOTS_PER_ROW = 30
_PIVOTS_BESIDES = 100
_CHAIN = 32  # programmes that hand on one basis, before a new one ends the build-up of its rounding
_MOST_ATOMS = 30  # in one neuron of a search, so that a basis takes N numbers for each and not N²


class SimplexBatch:
    """`count` programmes over one pool, each with a basis from which its next solve goes on.

    A search gives the `most_pivots` of a solve. It may stop short in other ways too: it ranks the
    pool in single precision, and mixes few atoms.
    """

    def __init__(
        self, pool: Array, count: int, random: np.random.Generator, most_pivots: int | None = None
    ) -> None:
        from varspace.concave.kernels.simplex import Basis

        n = len(pool)
        is_search = most_pivots is not None
        self._precision = np.float32 if is_search else np.float64
        self._pivots = most_pivots or _PIVOTS_PER_ROW * n + _PIVOTS_BESIDES
        self._size = np.abs(pool).max(initial=0.0) or 1.0
        self.use(pool)
        self._shifts = _SHIFT * random.uniform(1, 2, n)
        rows = min(n, _MOST_ATOMS if is_search else n) + 2
        self._bases = Basis(
            inverse=np.empty((count, rows, n + 1)),
            owners=np.empty((count, rows), np.int64),
            levels=np.empty((count, n + 1)),
            codes=np.empty((count, n + 1), np.int64),
            signs=np.empty((count, n + 1)),
        )
        self._start_at_zero(np.arange(count))
        self.slopes = np.zeros((count, n))  # q

    def _start_at_zero(self, programmes: Indices) -> None:
        """At c = 0, the basis holds each u_i = −shift_i, and the slack at 1."""
        n = len(self.pool)
        bases = self._bases
        bases.inverse[programmes, 0] = np.eye(1, n + 1, n)
        bases.owners[programmes] = -1
        bases.owners[programmes, 0] = n
        bases.levels[programmes] = np.append(-self._shifts, 1.0)
        bases.codes[programmes] = np.append(~np.arange(n), 0)
        bases.signs[programmes] = np.append(-np.ones(n), 0.0)

    def start_near(self, mixes: Array) -> None:
        """Before the first solve: from a vertex near each of these c, if one is easy to find."""
        from varspace.concave.kernels.simplex import enter

        bases = self._bases
        enter(self._atoms, plain(mixes), plain(mixed(self._atoms.T, mixes).T), bases)
        is_infeasible = ((bases.codes >= 0) & (bases.levels < 0)).any(axis=1)
        self._start_at_zero(np.flatnonzero(is_infeasible))

    def use(self, pool: Array) -> None:
        """A pool that begins with the atoms of the last."""
        self.pool = pool
        self._atoms = plain(pool.T / self._size)
        self._ranked: Any = self._atoms.astype(self._precision, copy=False)

    @property
    def _unshifted_levels(self) -> Array:
        """Without the shifts, the right-hand side is the unit vector of Σ|c| + slack = 1. So the
        levels are that constraint's column of the inverse, which is stored first."""
        return self._bases.inverse[:, 0]

    def coefficients(self) -> Array:
        """Each programme's c."""
        codes = self._bases.codes
        weights = np.where(codes >= 0, self._bases.signs * np.maximum(self._unshifted_levels, 0), 0)
        weights[np.abs(weights) < NOISE] = 0.0  # degenerate basic variables are 0 up to rounding
        weights /= np.maximum(np.abs(weights).sum(axis=1, keepdims=True), 1.0)
        result = np.zeros((len(weights), self.pool.shape[1]))
        programmes, places = np.nonzero(weights)
        np.add.at(result, (programmes, codes[programmes, places]), weights[programmes, places])
        return result

    def inputs(self) -> Array:
        """Each programme's u."""
        codes = self._bases.codes
        inputs = np.zeros(codes.shape)  # the last column takes the atoms
        places = np.where(codes < 0, ~codes, len(self.pool))
        np.put_along_axis(inputs, places, self._unshifted_levels, axis=1)
        return np.where(np.abs(inputs) < NOISE, 0.0, inputs * self._size)[:, :-1]

    def solve(
        self,
        left: Array,
        right: Array,
        clock: Clock,
        linear: Array | None = None,
        busy: Mask | None = None,
    ) -> None:
        """The `busy` programmes go on from their bases to the optimum for these slopes."""
        from varspace.concave.kernels.simplex import Objective, Rules, solve_some

        count = len(self.slopes)
        left = np.broadcast_to(left, self.slopes.shape)
        right = np.broadcast_to(right, self.slopes.shape)
        if linear is None:
            linears = np.zeros((count, 0))
            chain = 1
        else:
            linears = plain(np.broadcast_to(linear, (count, len(self._atoms))))
            # Neighbouring patterns differ in few terms, so their optimal bases are close.
            chain = _CHAIN
        objectives = Objective(linears, plain(left * self._size), plain(right * self._size))
        rules = Rules(accuracy=FINEST, rounding=ROUNDING, chain=chain)
        pivots_left = np.full(count, self._pivots, np.int64)
        if busy is not None:
            pivots_left[~busy] = -1

        slopes = self.slopes * self._size
        steps = steps_per_call(self._atoms.size // 4 + self._bases.inverse[:1].size)
        done = 0
        while done < count:
            clock.check()
            done = solve_some(
                self._atoms,
                self._ranked,
                objectives,
                self._bases,
                slopes,
                pivots_left,
                rules,
                done,
                steps,
            )
        self.slopes = np.clip(slopes / self._size, right, left)
