"""The constraints on the rules of one path.

The path's majorant lies above the outer one, composed with ±σ. Let `left` and `right` be the slopes
of ±σ, and let f be the outer rule from which a rule g descends. The first level has f = 0. Each
cluster has its rules, a top z_k for each atom u_k, and a share v_j of each of its terms:

    links      z_k ≥ g·u_k,   and g_j − right·f_j ≥ v_j where u_j may be positive
    ceilings   g_j − left·f_j ≤ 0 unless u_j is positive
    sums       slope·p·u_k + Σ_C z_k ≤ 1,   and bend·p_j ≤ Σ_C v_j

Here slope·p·u + bend·p·u⁺ is what becomes of the linear part. Only the last level has atoms.

So −v_j is the top of the column −e_j, and shares need no code of their own. Where a pattern leaves
a gain free, a far limit stands in. That keeps the programme bounded, and its arrays rectangular.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.majorant import Path
from varspace.common.checks import Array

# At the first level, a member needs no gains but v_j and 0. Others would only fit the atoms at
# hand, so leaving these has a cost, of so many usual values.
_MEMBER_COST = 30.0


class Sizes(NamedTuple):
    """What to expect of the first level's answer, in the programme's units."""

    value: float  # the usual size of one side's part of a fitted value
    far: float  # no gain needs to be larger


class Families(NamedTuple):
    """Views of a vector with an entry for each constraint."""

    links: Array  # (clusters, histories, atoms + terms)
    ceilings: Array  # (clusters, histories, terms)
    sums: Array  # the atoms', and then the rows'


class Unknowns(NamedTuple):
    """A branch's own, or anything else that has an entry for each."""

    rules: Array  # (clusters, histories, terms)
    tops: Array  # (clusters, atoms + terms)


class Branch:
    """The linear map from the unknowns to the constraints, and its transpose."""

    def __init__(
        self, clusters: Clusters, path: Path, slopes: tuple[float, float], atoms: Array
    ) -> None:
        """`slopes` are those of σ, and `atoms` has a column u_k for each."""
        self.clusters = clusters
        self.atoms = atoms
        self._level = len(path)
        left, right = slopes
        self.left = path[-1] * left
        self.right = path[-1] * right
        count, patterns, terms = clusters.shape
        rows, self.atom_count = atoms.shape
        self.shape = (count, patterns**self._level, terms)

        of_shares = np.broadcast_to(-np.eye(terms), (count, terms, terms))
        self.columns = np.concatenate([atoms[clusters.places], of_shares], axis=2)
        outer_slope = math.prod(sign * left for sign in path[:-1])
        of_rows = (self.right - self.left) * np.eye(rows)
        self.of_dual = outer_slope * np.hstack([self.left * atoms, of_rows])
        self.to_rows = sparse.eye_array(rows, format="csr")[clusters.places.ravel()].T

    @property
    def size(self) -> int:
        """How many constraints it has."""
        count, histories, terms = self.shape
        return count * histories * (self.atom_count + 2 * terms) + self.of_dual.shape[1]

    def zeros(self) -> Unknowns:
        return Unknowns(np.zeros(self.shape), np.zeros(self.columns.shape[::2]))

    def split(self, vector: Array) -> Families:
        count, histories, terms = self.shape
        links_end = count * histories * (self.atom_count + terms)
        ceilings_end = links_end + count * histories * terms
        return Families(
            vector[:links_end].reshape(count, histories, -1),
            vector[links_end:ceilings_end].reshape(self.shape),
            vector[ceilings_end:],
        )

    def start(self, sizes: Sizes) -> Array:
        """Three rows: the constraints' usual multipliers, their costs and their far limits. The
        multipliers spread a norm of 1 evenly over atoms and histories."""
        histories = self.shape[1]
        repeats = (histories // self.clusters.shape[1], 1)
        is_positive = np.tile(self.clusters.is_positive, repeats)
        is_negative = np.tile(~self.clusters.may_be_positive, repeats)
        growth = (abs(self.left) + abs(self.right - self.left)) ** (self._level - 1)
        mass = 1 / max(self.atom_count, 1)
        value = sizes.value / growth
        each = value / histories
        usual = self._filled(mass / histories, each, each, mass, value)
        member_cost = _MEMBER_COST * each if self._level == 1 else 0.0
        costs = member_cost * self._filled(0.0, is_positive, is_negative, 0.0, 0.0)
        far_limits = sizes.far * growth * self._filled(0.0, is_negative, is_positive, 0.0, 0.0)
        return np.stack([usual, costs, far_limits])

    def near_limits(self) -> Array:
        return self._filled(0.0, 0.0, 0.0, 1.0, 0.0)

    def _filled(
        self, links: float, floors: ArrayLike, ceilings: ArrayLike, atoms: float, rows: float
    ) -> Array:
        """With these values for the links of atoms and of shares, and so on."""
        vector = np.empty(self.size)
        families = self.split(vector)
        families.links[..., : self.atom_count] = links
        families.links[..., self.atom_count :] = floors
        families.ceilings[...] = ceilings
        families.sums[: self.atom_count] = atoms
        families.sums[self.atom_count :] = rows
        return vector

    def summed(self, tops: Array) -> Array:
        """Over the clusters, for each atom and then for each row."""
        of_rows = self.to_rows @ tops[:, self.atom_count :].ravel()
        return np.append(tops[:, : self.atom_count].sum(axis=0), of_rows)

    def spread(self, sums: Array) -> Array:
        """The transpose of `summed`."""
        of_atoms = np.broadcast_to(sums[: self.atom_count], (self.shape[0], self.atom_count))
        return np.hstack([of_atoms, sums[self.atom_count :][self.clusters.places]])

    def inherited(self, outer: Array) -> Array:
        """For each rule, the outer one from which it descends."""
        return np.repeat(outer, self.clusters.shape[1], axis=1)

    def gathered(self, array: Array) -> Array:
        """The transpose of `inherited`."""
        return array.reshape(len(array), -1, *self.clusters.shape[1:]).sum(axis=2)

    def write_slacks(self, own: Unknowns, outer: Array, totals: Array, out: Families) -> None:
        """What the unknowns, the outer rules and p add to the limit of each constraint."""
        inherited = self.inherited(outer)
        np.subtract(own.tops[:, None], own.rules @ self.columns, out=out.links)
        out.links[..., self.atom_count :] -= self.right * inherited
        out.ceilings[...] = self.left * inherited - own.rules
        out.sums[...] = -self.summed(own.tops) - totals @ self.of_dual

    def on_own(self, multipliers: Families) -> Unknowns:
        """The transpose of `write_slacks`, for the branch's own unknowns."""
        on_rules = -(multipliers.links @ self.columns.mT) - multipliers.ceilings
        return Unknowns(on_rules, multipliers.links.sum(axis=1) - self.spread(multipliers.sums))

    def on_outer(self, multipliers: Families) -> Array:
        """And for the outer rules."""
        floors = multipliers.links[..., self.atom_count :]
        return self.gathered(self.left * multipliers.ceilings - self.right * floors)
