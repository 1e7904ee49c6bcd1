"""A design whose equations link only near neighbours, but for a few: A·V + L·U = target.

A and L are sparse, and the same for every output. L is symmetric. Newton's equations in U have the
matrix L ⊗ I + Σ_k (a_k·a_kᵀ) ⊗ S_k, with S = η·(I + 2·w·wᵀ) for each atom. It is a band with a
border, so its cost grows in proportion to the rows, and with the cube of the outputs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.master.groups.cones import Scaling
from varspace.master.groups.near import Design, RidgeFit

_BAND_SPEED = 2e9  # operations per second


class BandedDesign(Design):
    """`places` orders the equations along the band, and is inf for those of the border. The band
    must be regular by itself. `is_dual` marks the unknowns that are multipliers."""

    def __init__(
        self,
        atoms: sparse.csc_array,
        links: sparse.csr_array,
        places: Array,
        is_dual: Mask,
        data: Array,
        clock: Clock,
    ) -> None:
        self.data = slice(len(data))
        self.target = np.pad(data, ((0, len(places) - len(data)), (0, 0)))
        self.stiffness = float(len(data) * atoms.shape[1])
        self._atoms = atoms
        self._links = links
        self._is_dual = is_dual
        self._clock = clock
        self._layout = _Layout.of(atoms, links, places, len(data))

    def left_sides(self, weights: Array, own: Array) -> Array:
        return self._atoms @ weights + self._links @ own

    def slopes(self, own: Array) -> Array:
        return self._atoms.T @ own

    def equations(self, scaling: Scaling, ridge: float) -> "_Equations":
        w = scaling.w
        blocks = np.einsum("k,ks,kt->kst", 2 * scaling.eta, w, w)
        every = np.arange(w.shape[1])
        blocks[:, every, every] += scaling.eta[:, None]
        return _Equations(self, scaling, _Factors(self._layout, blocks, ridge, self._clock))

    def ridge_fit(self, ridge: float) -> RidgeFit:
        """Its matrix is the same for every output."""
        blocks = np.ones((self._atoms.shape[1], 1, 1))
        factors = _Factors(self._layout, blocks, ridge, self._clock)
        own = np.hstack([factors.solve(column[:, None]) for column in self.target.T])
        return RidgeFit(self.slopes(own), ridge * own[self.data], own * ~self._is_dual[:, None])


@dataclass(frozen=True)
class _Equations:
    design: BandedDesign
    scaling: Scaling
    factors: "_Factors"

    def solve(self, right: Array) -> tuple[Array, Array]:
        own = self.factors.solve(right)
        along = np.einsum("kt,kt->k", self.design.slopes(own), self.scaling.w)
        return own, 2 * self.scaling.eta * along


@dataclass(frozen=True)
class _Layout:
    """Where the entries of the matrix for one output lie. Rows and columns are counted in `order`,
    in which the border comes last."""

    order: Indices
    length: int  # of the band
    links: sparse.coo_array
    soft: Indices  # the rows that have the ridge
    rows: Indices  # of the entries to which atoms add
    columns: Indices
    products: sparse.csr_array  # for each of those entries, the a_row·a_column of each atom

    @staticmethod
    def of(atoms: sparse.csc_array, links: sparse.csr_array, places: Array, soft: int) -> "_Layout":
        order = np.argsort(places, kind="stable")
        entries = sparse.coo_array(sparse.csr_array(atoms)[order])
        owners = sparse.csr_array((np.ones(entries.nnz), (np.arange(entries.nnz), entries.col)))
        first, second = sparse.coo_array(owners @ owners.T).coords  # entries of one atom

        shape = (len(order), len(order))
        flat = np.ravel_multi_index((entries.row[first], entries.row[second]), shape)
        distinct, place = np.unique(flat, return_inverse=True)
        values = entries.data[first] * entries.data[second]
        products = sparse.csr_array(
            (values, (place, entries.col[first])), (len(distinct), atoms.shape[1])
        )
        rows, columns = np.unravel_index(distinct, shape)
        return _Layout(
            order=order,
            length=int(np.isfinite(places).sum()),
            links=sparse.coo_array(links[order][:, order]),
            soft=np.flatnonzero(order < soft),
            rows=rows,
            columns=columns,
            products=products,
        )

    def width(self, outputs: int) -> int:
        """How far the band reaches to either side of the diagonal."""

        def reach(rows: Indices, columns: Indices) -> int:
            is_inside = np.maximum(rows, columns) < self.length
            return int((rows - columns).max(initial=0, where=is_inside))

        of_links = reach(self.links.row, self.links.col) * outputs
        return max(of_links, (reach(self.rows, self.columns) + 1) * outputs - 1)


class _Factors:
    """The band's LU factors, and the Schur complement of the border."""

    def __init__(self, layout: _Layout, blocks: Array, ridge: float, clock: Clock) -> None:
        """Raises `LinAlgError` if the band is singular."""
        outputs = blocks.shape[1]
        self._order = layout.order
        self._length = layout.length * outputs
        self._width = layout.width(outputs)
        clock.check_before(4 * self._length * self._width**2 / _BAND_SPEED)

        size = len(layout.order) * outputs
        band = np.zeros((3 * self._width + 1, self._length), order="F")
        self._border = np.zeros((size, size - self._length), order="F")

        def add(
            rows: Indices, columns: Indices, values: Array, within: tuple[Indices, ...]
        ) -> None:
            """At these entries for one output, and at the places `within` the block of each."""
            is_border = columns >= layout.length
            is_band = np.maximum(rows, columns) < layout.length
            rows = rows[:, None] * outputs + within[0]
            columns = columns[:, None] * outputs + within[1]
            self._border[rows[is_border], columns[is_border] - self._length] += values[is_border]
            diagonals = 2 * self._width + (rows - columns)[is_band]
            band[diagonals, columns[is_band]] += values[is_band]

        diagonal = np.diag_indices(outputs)
        add(layout.links.row, layout.links.col, layout.links.data[:, None], diagonal)
        add(layout.soft, layout.soft, np.full((len(layout.soft), 1), ridge), diagonal)
        of_atoms = layout.products @ blocks.reshape(len(blocks), -1)
        add(layout.rows, layout.columns, of_atoms, np.divmod(np.arange(outputs**2), outputs))

        self._lu, self._pivots, failed = lapack.dgbtrf(
            band, self._width, self._width, overwrite_ab=1
        )
        if failed:
            raise np.linalg.LinAlgError("the band is singular")
        self._side, corner = np.split(self._border, [self._length])
        self._responses = self._of_band(self._side) if self._side.size else self._side
        self._schur = corner - self._side.T @ self._responses

    def _of_band(self, right: Array) -> Array:
        return lapack.dgbtrs(self._lu, self._width, self._width, right, self._pivots)[0]

    def solve(self, right: Array) -> Array:
        for_band, for_border = np.split(right[self._order].ravel(), [self._length])
        of_band = self._of_band(for_band)
        of_border = np.linalg.solve(self._schur, for_border - of_band @ self._side)
        ordered = np.append(of_band - self._responses @ of_border, of_border)
        solution = np.empty_like(right)
        solution[self._order] = ordered.reshape(right.shape)
        return solution
