"""The constraints that hold one side's majorant to 1 on some atoms of depth 2.

For the side ±, ±p·σ(u) = slope·p·u + bend·p·u⁺. Each cluster has the gains g_A of its patterns, a
top z_k for each atom u_k, and a share v_j of each of its terms:

    links      z_k ≥ g_A·u_k,   and g_Aj ≥ v_j where u_j may be positive
    ceilings   g_Aj ≤ 0 unless u_j is positive
    sums       slope·p·u_k + Σ_C z_k ≤ 1,   and bend·p_j ≤ Σ_C v_j

So −v_j is the top of the column −e_j, and shares need no code of their own. Where a pattern leaves
a gain free, a far limit stands in. That keeps the programme bounded, and its arrays rectangular.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from varspace.bounds.rules.arrow import cheaper_elimination, inverse_root
from varspace.bounds.rules.clusters import Clusters
from varspace.common.checks import Array, Indices
from varspace.master.blocks import Block, Step

# A member needs no gains but v_j and 0. Others would only fit the atoms at hand, so leaving these
# has a cost, of so many usual values.
_MEMBER_COST = 30.0
_LEAST_PRODUCT = 0.03  # of their mean, when the method resumes


class Sizes(NamedTuple):
    """What to expect of the answer, in the programme's units."""

    value: float  # the usual size of one side's part of a fitted value
    far: float  # no gain needs to be larger


class Families(NamedTuple):
    """Views of a vector with an entry for each constraint."""

    links: Array  # (clusters, patterns, atoms + terms)
    ceilings: Array  # (clusters, patterns, terms)
    sums: Array  # the atoms', and then the rows'


class Side(Block):
    """The constraints' multipliers are `primal`, and their slacks are `dual`."""

    def __init__(
        self, clusters: Clusters, slope: float, bend: float, atoms: Array, sizes: Sizes, gap: float
    ) -> None:
        """At 0, with about this duality gap. `atoms` has a column u_k for each."""
        self.clusters = clusters
        self.atoms = atoms
        self._slope = slope
        self._bend = bend
        self._sizes = sizes
        count, _, terms = clusters.shape
        rows, self._count = atoms.shape

        of_shares = np.broadcast_to(-np.eye(terms), (count, terms, terms))
        self._columns = np.concatenate([atoms[clusters.places], of_shares], axis=2)
        self._of_dual = np.hstack([slope * atoms, bend * np.eye(rows)])
        self._to_rows = sparse.eye_array(rows, format="csr")[clusters.places.ravel()].T

        self.gains = np.zeros(clusters.shape)
        self._tops = np.zeros((count, self._count + terms))
        self._start(gap)

    def _start(self, gap: float) -> None:
        """The multipliers spread a norm of 1 evenly over atoms and patterns."""
        is_positive = self.clusters.is_positive
        is_negative = ~self.clusters.may_be_positive
        patterns = len(is_positive)
        mass = 1 / self._count
        value = self._sizes.value / patterns
        usual = self._filled(mass / patterns, value, value, mass, self._sizes.value)
        self._costs = _MEMBER_COST * value * self._filled(0.0, is_positive, is_negative, 0.0, 0.0)
        far_limits = self._sizes.far * self._filled(0.0, is_negative, is_positive, 0.0, 0.0)
        self._limits = far_limits + self._filled(0.0, 0.0, 0.0, 1.0, 0.0)

        level = gap / len(usual)
        self.dual = np.maximum(level / (usual + self._costs), far_limits)
        self.primal = level / self.dual

    def _filled(
        self,
        links: float,
        floors: ArrayLike,
        ceilings: ArrayLike,
        atoms: float,
        rows: float,
    ) -> Array:
        """With these values for the links of atoms and of shares, and so on."""
        count, patterns, terms = self.clusters.shape
        vector = np.empty(count * patterns * (self._count + 2 * terms) + self._of_dual.shape[1])
        families = self._split(vector)
        families.links[..., : self._count] = links
        families.links[..., self._count :] = floors
        families.ceilings[...] = ceilings
        families.sums[: self._count] = atoms
        families.sums[self._count :] = rows
        return vector

    def _split(self, vector: Array) -> Families:
        count, patterns, terms = self.clusters.shape
        links_end = count * patterns * (self._count + terms)
        ceilings_end = links_end + count * patterns * terms
        return Families(
            vector[:links_end].reshape(count, patterns, -1),
            vector[links_end:ceilings_end].reshape(count, patterns, terms),
            vector[ceilings_end:],
        )

    @property
    def masses(self) -> Array:
        """The multiplier of each atom: how much of the norm the relaxation puts on it."""
        return self._split(self.primal).sums[: self._count]

    def _summed(self, tops: Array) -> Array:
        """Over the clusters, for each atom and then for each row."""
        of_rows = self._to_rows @ tops[:, self._count :].ravel()
        return np.append(tops[:, : self._count].sum(axis=0), of_rows)

    def _spread(self, sums: Array) -> Array:
        """The transpose of `_summed`."""
        of_atoms = np.broadcast_to(sums[: self._count], (len(self.gains), self._count))
        return np.hstack([of_atoms, sums[self._count :][self.clusters.places]])

    def _slacks(self, gains: Array, tops: Array, totals: Array) -> Array:
        """What these unknowns add to the limit of each constraint."""
        vector = np.empty(len(self._limits))
        families = self._split(vector)
        np.subtract(tops[:, None], gains @ self._columns, out=families.links)
        families.ceilings[...] = -gains
        families.sums[...] = -self._summed(tops) - totals @ self._of_dual
        return vector

    def linearise(self, totals: Array) -> Array:
        """Eliminates the side's own unknowns. Returns its part B·S⁻¹·Bᵀ of the matrix for p, where
        B takes p into the sums, and S is their Schur complement."""
        self._error = self._slacks(self.gains, self._tops, totals)
        self._error += self._limits - self.dual
        self._ratio = self.primal / self.dual
        ratio = self._split(self._ratio)
        kind = cheaper_elimination(self.clusters.shape[1], *self._columns.shape[1:])
        self._elimination = kind(self._columns, ratio.links, ratio.ceilings)
        self._root = inverse_root(self._schur_complement(ratio.sums))
        self._whitened = self._root @ self._of_dual.T
        return self._whitened.T @ self._whitened

    def _schur_complement(self, ratio: Array) -> Array:
        """1/ratio, plus each cluster's H⁻¹ in the places of its tops."""
        count = self._count
        edges = self._elimination.edges
        places = self.clusters.places
        matrix = np.zeros((len(ratio), len(ratio)))
        matrix[:count, :count] = self._elimination.core
        matrix[count:, :count] = self._to_rows @ edges[:, :, :count].reshape(-1, count)
        matrix[:count, count:] = matrix[count:, :count].T
        corner = matrix[count:, count:]
        np.add.at(corner, (places[:, :, None], places[:, None, :]), edges[:, :, count:])
        np.einsum("ii->i", matrix)[...] += 1 / ratio
        return matrix

    def offset(self, level: float, guess: Step | None) -> Array:
        """The side's part of the fitted values after the step, if p stood still."""
        self._offset = self._wanted_change(level, guess) / self.dual - self._ratio * self._error
        moved = self._split(self.primal + self._offset - self._costs)
        self._on_gains = -(moved.links @ self._columns.mT) - moved.ceilings
        self._on_tops = moved.links.sum(axis=1) - self._spread(moved.sums)
        _, tops = self._elimination.solve(self._on_gains, self._on_tops)
        self._pull = self._root @ self._summed(tops)
        return self._of_dual @ moved.sums + self._pull @ self._whitened

    def step(self, change: Array) -> Step:
        """`change` is that of the totals of p."""
        of_sums = (self._pull + self._whitened @ change) @ self._root
        on_tops = self._on_tops - self._spread(of_sums)
        self._own_step = self._elimination.solve(self._on_gains, on_tops)
        of_slacks = self._slacks(*self._own_step, change)
        primal = self._offset - self._ratio * of_slacks
        # Where a sum binds, its ratio is huge and would magnify the rounding of its slack.
        self._split(primal).sums[...] = self._split(self._offset).sums + of_sums
        return Step(primal, of_slacks + self._error)

    def move(self, step: Step, forward: float, backward: float) -> None:
        """Along the last `step`."""
        super().move(step, forward, backward)
        self.gains = self.gains + backward * self._own_step[0]
        self._tops = self._tops + backward * self._own_step[1]

    def resumed(self, kept: Indices, new: Array, totals: Array, share: float, gap: float) -> "Side":
        """With these atoms kept and the new ones after them. It lies this `share` of the way back
        to a start with that gap, which frees the constraints that were about to bind."""
        atoms = np.hstack([self.atoms[:, kept], new])
        side = Side(self.clusters, self._slope, self._bend, atoms, self._sizes, gap)

        def carried(array: Array, of_new: Array | float) -> Array:
            """From an array whose last axis begins with the old atoms."""
            of_new = np.broadcast_to(of_new, (*array.shape[:-1], new.shape[1]))
            return np.concatenate([array[..., kept], of_new, array[..., self._count :]], axis=-1)

        def mixed(start: Array, old: Array, links: Array | float, sums: Array | float) -> Array:
            before = self._split(old)
            parts = carried(before.links, links), before.ceilings, carried(before.sums, sums)
            return share * start + (1 - share) * np.concatenate(parts, axis=None)

        # A new atom enters with no mass, and with each top on its highest link.
        values = self.gains @ new[self.clusters.places]
        tops = values.max(axis=1)
        room = np.maximum(1 - self._slope * totals @ new - tops.sum(axis=0), 0.0)
        side.gains = (1 - share) * self.gains
        side._tops = (1 - share) * carried(self._tops, tops)
        side.primal = mixed(side.primal, self.primal, 0.0, 0.0)
        side.dual = mixed(side.dual, self.dual, tops[:, None] - values, room)
        side._raise_low_products()
        return side

    def _raise_low_products(self) -> None:
        products = self.primal * self.dual
        factors = np.sqrt(np.maximum(_LEAST_PRODUCT * products.mean() / products, 1.0))
        self.primal *= factors
        self.dual *= factors
