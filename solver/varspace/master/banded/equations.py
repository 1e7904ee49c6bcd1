"""The Newton equations of a chain, by a banded LU factorisation.

Normal equations would square a condition number that already grows like N², so states and weights
stay among the unknowns. The free part and the ball's rank-one term form a small border.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from varspace.common.checks import Array, Indices
from varspace.master.form import SolverFailure
from varspace.master.interior import NewtonEquations, Terms


class BandedEquations(NewtonEquations):
    """The form's first rows are data points, each at one of `nodes`; its later rows the chain's.

    `atoms` and `states` have the chain's own rows, with one for each node, at `places`. The chain
    `is_stiff` if its unknowns may differ by many orders of magnitude.
    """

    def __init__(
        self,
        atoms: sparse.csc_array,
        states: sparse.csc_array,
        places: Indices,
        nodes: Indices,
        slacks: sparse.csr_array,
        free_part: Array,
        is_stiff: bool,
    ) -> None:
        self._is_stiff = is_stiff
        self._states = states.T.tocsr()
        self._nodes = nodes
        self._free_part = free_part
        self._squared_slacks = slacks[: len(nodes)].power(2)
        self._count = int(nodes.max()) + 1
        # A weight that enters one row only adds to that row's diagonal, and loses nothing.
        self._is_folded = np.diff(atoms.indptr) <= 1
        self._folded = atoms[:, self._is_folded].tocsr()
        self._folded_squares = self._folded.power(2)
        linked = sparse.hstack([states, atoms[:, ~self._is_folded]]).tocoo()
        self._rows = len(places)
        size = linked.shape[1]
        centres = np.bincount(linked.col, places[linked.row], size) / np.bincount(linked.col)
        self._order = np.argsort(np.append(places, centres), kind="stable")
        self._rank = np.argsort(self._order)
        rows = self._rank[linked.row]
        columns = self._rank[self._rows + linked.col]
        self._width = int(np.abs(rows - columns).max())
        rows, columns = np.hstack([[rows, columns], [columns, rows]])  # the matrix is symmetric
        self._entries = (2 * self._width + rows - columns, columns), np.tile(linked.data, 2)
        self._links = sparse.csr_array((self._entries[1], (rows, columns)), (len(self._order),) * 2)
        self._band = np.zeros((3 * self._width + 1, len(self._order)), order="F")

    def factorise(self, terms: Terms) -> None:
        n = len(self._nodes)
        self._terms = terms
        self._softness = terms.softness[:n] + self._squared_slacks @ terms.give
        # Rows at one node act like springs side by side. Only interpolation has rigid ones.
        stiffness = 1 / self._softness if self._softness.any() else np.ones(n)
        totals = np.bincount(self._nodes, stiffness)
        self._shares = stiffness / totals[self._nodes]
        self._stiffness = stiffness
        self._anchors = self._stiffest_rows()[self._nodes]
        of_rows = self._folded_squares @ terms.emphasis[self._is_folded]
        of_rows[: self._count] += self._softness.any() / totals
        of_states = np.zeros(self._states.shape[0])
        diagonal = np.concatenate([of_rows, of_states, -1 / terms.emphasis[~self._is_folded]])
        self._diagonal = diagonal[self._order]
        band = self._band
        width = self._width
        band[:] = 0.0
        band[self._entries[0]] = self._entries[1]
        band[2 * width] = diagonal[self._order]
        self._lu, self._pivots, failed = lapack.dgbtrf(band, width, width, overwrite_ab=1)
        if failed:
            raise SolverFailure("the banded equations are singular")
        spikes = [] if terms.spike is None else [terms.spike[:n]]
        self._border = np.column_stack([self._free_part, *spikes])
        padding = np.zeros(self._rows - self._count)
        at_rest = np.zeros(len(of_states))
        self._responses = [
            self._solve_band(np.append(column, padding), at_rest) for column in self._border.T
        ]
        self._schur = np.array([step[:n] @ self._border for step, _ in self._responses])
        if spikes:
            self._schur[-1, -1] -= 1.0

    def _at_nodes(self, values: Array, shares: Array | float = 1.0) -> Array:
        n = len(self._nodes)
        return np.append(np.bincount(self._nodes, shares * values[:n]), values[n:])

    def _stiffest_rows(self) -> Indices:
        """One for each node."""
        greatest = np.zeros(self._count)
        np.maximum.at(greatest, self._nodes, self._stiffness)
        rows = np.flatnonzero(self._stiffness == greatest[self._nodes])
        stiffest = np.zeros(self._count, int)
        stiffest[self._nodes[rows]] = rows
        return stiffest

    def _deviations(self, values: Array) -> Array:
        """From the mean at each node. Stiff springs would enlarge the rounding of a whole value,
        so the mean is taken of the differences from the node's stiffest row."""
        offsets = values - values[self._anchors]
        return offsets - np.bincount(self._nodes, self._shares * offsets)[self._nodes]

    def _refined(self, right: Array) -> Array:
        """The band's solution. Pivoting leaves errors that are small only beside the largest
        unknown, and one step of iterative refinement makes each small beside its own terms."""

        def solved(right: Array) -> Array:
            return lapack.dgbtrs(self._lu, self._width, self._width, right, self._pivots)[0]

        whole = solved(right)
        if not self._is_stiff:
            return whole
        return whole + solved(right - self._links @ whole - self._diagonal * whole)

    def _solve_band(self, missing: Array, stray: Array) -> tuple[Array, Array]:
        """Without the border: Δp, and the whole solution at the nodes."""
        pooled = self._at_nodes(missing, self._shares)
        nodes = self._nodes
        n = len(self._nodes)
        right = np.zeros(len(self._order))
        right[: self._rows] = pooled
        right[self._rows :][: len(stray)] = -stray
        whole = self._refined(right[self._order])[self._rank]
        own = self._shares * whole[nodes] + self._stiffness * self._deviations(missing[:n])
        return np.append(own, whole[self._count : self._rows]), whole

    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        n = len(self._nodes)
        free = self._free_part.shape[1]
        step, whole = self._solve_band(missing, self._states @ self._at_nodes(dual))
        amounts = step[:n] @ self._border
        amounts[:free] += dual[:n] @ self._free_part
        if self._responses:
            amounts = np.linalg.solve(self._schur, amounts)
        for amount, (of_step, of_whole) in zip(amounts, self._responses, strict=True):
            step = step - amount * of_step
            whole = whole - amount * of_whole
        at_rows, states, weights = np.split(whole, [self._rows, self._rows + self._states.shape[0]])
        tilt = np.empty(len(self._is_folded))
        tilt[self._is_folded] = at_rows @ self._folded
        tilt[~self._is_folded] = weights / self._terms.emphasis[~self._is_folded]
        return step, tilt, np.append(states, amounts[:free])
