"""The programme for limits on each of many rows, of which few bind.

It is solved on the rows that are nearest to their limits. That relaxes it, so an answer that keeps
all other rows within their limits is the answer to the whole, with a dual that is 0 there.
"""

from dataclasses import replace

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.master.programme import Optimum, Programme
from varspace.master.reach import REACHED, OutOfReach
from varspace.master.rowwise import Rowwise
from varspace.model.losses.linear import Limits
from varspace.model.problem import Problem

_MANY_ROWS = 10_000  # with fewer, going on from the last answer on all rows is faster
_ROWS_PER_ATOM = 2  # in the first working set of a solve
_SPARE_ROWS = 200


class WorkingRows(Programme):
    _room: Array | None = None  # of each row within its limits, under the last answer

    @staticmethod
    def applies(problem: Problem) -> bool:
        return isinstance(problem.misfit, Limits) and len(problem.y) > _MANY_ROWS

    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        problem = self._problem
        misfit = problem.misfit
        assert isinstance(misfit, Limits)
        low, high = misfit.intervals
        rows = self._first_rows(_ROWS_PER_ATOM * atoms.shape[1] + _SPARE_ROWS)
        while True:
            optimum = self._solve_on(rows, atoms, accuracy)
            fitted = self._on_all_rows(optimum, rows, atoms)
            self._room = np.minimum(fitted - low, high - fitted)
            is_broken = self._room < -REACHED * problem.feasibility_tolerance
            is_broken[rows] = False
            if not is_broken.any():
                return replace(optimum, dual=self._padded(optimum.dual, rows), fitted=fitted)
            rows = np.union1d(rows, self._entering(np.flatnonzero(is_broken), len(rows) // 2))

    def _first_rows(self, count: int) -> Indices:
        """Some from all over, since the tightest may all lie in one place."""
        rows = _spread(np.arange(len(self._problem.y)), count // 2)
        return rows if self._room is None else np.union1d(rows, np.argsort(self._room)[:count])

    def _entering(self, broken: Indices, count: int) -> Indices:
        """The worst of these rows, and for the same reason some from all over."""
        assert self._room is not None
        worst = broken[np.argsort(self._room[broken])[: count // 2]]
        return np.append(worst, _spread(broken, count // 2))

    def _solve_on(self, rows: Indices, atoms: Array, accuracy: float) -> Optimum:
        programme = Rowwise(self._problem.on_rows(rows), self._backend, self._clock)
        programme.can_grow = self.can_grow
        try:
            return programme.solve(atoms[rows], accuracy)
        except OutOfReach as failure:
            raise OutOfReach(self._padded(failure.direction, rows), failure.violation) from None

    def _on_all_rows(self, optimum: Optimum, rows: Indices, atoms: Array) -> Array:
        """The fitted values, with the free part that the working rows have been given."""
        assert optimum.fitted is not None
        basis = self._problem.free_basis
        values = atoms @ optimum.weights
        return values + basis @ np.linalg.lstsq(basis[rows], optimum.fitted - values[rows])[0]

    def _padded(self, entries: Array, rows: Indices) -> Array:
        padded = np.zeros(len(self._problem.y))
        padded[rows] = entries
        return padded


def _spread(rows: Indices, count: int) -> Indices:
    """Up to `count` of them, evenly spaced."""
    return rows[np.unique(np.linspace(0, len(rows) - 1, count).astype(int))]
