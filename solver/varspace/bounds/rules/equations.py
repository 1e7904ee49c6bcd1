"""The Newton equations in one side's own unknowns, for one level of rules and for several.

Their matrix H has a block for each cluster. Within that block, the rules of a path meet only those
of the path before it and of its continuations. So Cholesky's method fills nothing in if it takes
the longest paths first.
"""

from typing import Protocol

import numpy as np
from scipy.linalg import block_diag

from varspace.bounds.rules.arrow import Links, cheaper_elimination, inverse_root
from varspace.bounds.rules.branch import Branch, Families, Unknowns
from varspace.bounds.rules.majorant import SIGNS, Path
from varspace.common.checks import Array


class Equations(Protocol):
    def between_sums(self) -> Array:
        """The sum of each cluster's H⁻¹ between its tops, in the places of their sums."""

    def solve(self, forces: dict[Path, Unknowns]) -> dict[Path, Unknowns]:
        """The unknowns that H takes to these."""


def equations_of(branches: dict[Path, Branch], ratios: dict[Path, Families]) -> Equations:
    """`ratios` holds each constraint's multiplier over its slack."""
    first = next(iter(branches))
    if len(branches) == 1:
        return OneLevel(first, branches[first], ratios[first])
    return Nested(first, branches, ratios)


class OneLevel:
    def __init__(self, path: Path, branch: Branch, ratio: Families) -> None:
        self._path = path
        self._branch = branch
        kind = cheaper_elimination(branch.shape[1], *branch.columns.shape[1:])
        self._elimination = kind(branch.columns, ratio.links, ratio.ceilings)

    def between_sums(self) -> Array:
        branch = self._branch
        count = branch.atom_count
        edges = self._elimination.edges
        places = branch.clusters.places
        matrix = np.zeros((branch.of_dual.shape[1],) * 2)
        matrix[:count, :count] = self._elimination.core
        matrix[count:, :count] = branch.to_rows @ edges[:, :, :count].reshape(-1, count)
        matrix[:count, count:] = matrix[count:, :count].T
        corner = matrix[count:, count:]
        np.add.at(corner, (places[:, :, None], places[:, None, :]), edges[:, :, count:])
        return matrix

    def solve(self, forces: dict[Path, Unknowns]) -> dict[Path, Unknowns]:
        return {self._path: Unknowns(*self._elimination.solve(*forces[self._path]))}


class Nested:
    """The factors for one path and its continuations. All tops are eliminated first.

    That leaves a matrix M between the rules, and a matrix T from the sums to the rules. The root R
    of this path has RᵀR = M⁻¹ between its own rules, once its continuations are eliminated too.
    """

    def __init__(
        self, path: Path, branches: dict[Path, Branch], ratios: dict[Path, Families]
    ) -> None:
        self._path = path
        self._branch = branches[path]
        self._ratio = ratios[path]
        self._links = Links(self._branch.columns, self._ratio.links)
        longer = [(*path, sign) for sign in SIGNS if (*path, sign) in branches]
        self._inner = [Nested(each, branches, ratios) for each in longer]

        reduced, from_tops = self._links.without_tops(self._ratio.ceilings)
        from_sums = [self._in_sums(from_tops)]
        for inner in self._inner:
            reduced += inner._between_outer_rules()
            from_sums.append(inner._to_outer_rules())
        self._roots = inverse_root(reduced)
        self._whitened = self._roots @ np.concatenate(from_sums, axis=2)

        # A link of a share reads g − right·f, and a ceiling reads g − left·f.
        self._of_floors, self._of_ceilings = self._by_term()
        branch = self._branch
        mixed = branch.right * self._of_floors + branch.left * self._of_ceilings
        self._coupling = -self._roots @ _term_by_term(mixed @ self._descent)
        floors = self._links.shares[..., branch.atom_count :]
        self._from_own_shares = branch.right * branch.gathered(floors)

    @property
    def _descent(self) -> Array:
        """With a 1 for each rule and the outer rule from which it descends."""
        patterns = self._branch.clusters.shape[1]
        return np.repeat(np.eye(self._branch.shape[1] // patterns), patterns, axis=0)

    def _by_term(self) -> tuple[Array, Array]:
        """The parts of M that the shares' links and the ceilings make. Neither joins two terms, so
        each has the shape (clusters, terms, histories, histories)."""
        own = slice(self._branch.atom_count, None)
        weights = self._ratio.links[..., own].mT
        of_floors = -weights[..., None] * self._links.shares[..., own].mT[..., None, :]
        np.einsum("...ii->...i", of_floors)[...] = self._links.net_weights[..., own].mT
        return of_floors, self._ratio.ceilings.mT[..., None] * np.eye(weights.shape[2])

    def _in_sums(self, array: Array) -> Array:
        """From a last axis with a cluster's tops, to one with the sums that they enter."""
        branch = self._branch
        count = branch.atom_count
        result = np.zeros((*array.shape[:2], branch.of_dual.shape[1]))
        result[..., :count] = array[..., :count]
        places = branch.clusters.places[:, None]
        np.put_along_axis(result[..., count:], places, array[..., count:], axis=2)
        return result

    def _between_outer_rules(self) -> Array:
        """What it adds to the outer path's M."""
        branch = self._branch
        own = branch.right**2 * self._of_floors + branch.left**2 * self._of_ceilings
        direct = _term_by_term(self._descent.T @ own @ self._descent)
        return direct - self._coupling.mT @ self._coupling

    def _to_outer_rules(self) -> Array:
        """The outer path's T, for the sums of this path and its continuations."""
        branch = self._branch
        result = -self._coupling.mT @ self._whitened
        count, histories, terms = self._from_own_shares.shape
        rules = np.arange(histories * terms).reshape(histories, terms)
        sums = branch.atom_count + branch.clusters.places[:, None]
        result[np.arange(count)[:, None, None], rules, sums] += self._from_own_shares
        return result

    def between_sums(self) -> Array:
        of_tops = np.diag(self._branch.summed(1 / self._links.totals))
        whitened = self._whitened.reshape(-1, self._whitened.shape[2])
        matrix = whitened.T @ whitened
        matrix += block_diag(of_tops, *(inner.between_sums() for inner in self._inner))
        return matrix

    def solve(self, forces: dict[Path, Unknowns]) -> dict[Path, Unknowns]:
        on_outer = self._forward(forces)
        return self._backward(forces, np.zeros_like(on_outer))

    def _forward(self, forces: dict[Path, Unknowns]) -> Array:
        """Returns the force that is left on the outer rules."""
        on_rules, on_tops = forces[self._path]
        reduced = on_rules + self._links.to_gains(on_tops / self._links.totals)
        reduced += sum(inner._forward(forces) for inner in self._inner)
        self._halfway = self._roots @ reduced.reshape(len(reduced), -1, 1)
        direct = self._from_own_shares * on_tops[:, None, self._branch.atom_count :]
        return direct - (self._coupling.mT @ self._halfway).reshape(direct.shape)

    def _backward(self, forces: dict[Path, Unknowns], outer: Array) -> dict[Path, Unknowns]:
        """Once the outer rules are known."""
        halfway = self._halfway - self._coupling @ outer.reshape(len(outer), -1, 1)
        rules = (self._roots.mT @ halfway).reshape(self._branch.shape)
        tops = (forces[self._path].tops + self._links.to_tops(rules)) / self._links.totals
        tops[:, self._branch.atom_count :] += (self._from_own_shares * outer).sum(axis=1)
        unknowns = {self._path: Unknowns(rules, tops)}
        for inner in self._inner:
            unknowns |= inner._backward(forces, rules)
        return unknowns


def _term_by_term(blocks: Array) -> Array:
    """Each cluster's matrix between two lists of rules, from a block for each term."""
    count, terms, these, those = blocks.shape
    matrices = np.zeros((count, these, terms, those, terms))
    np.einsum("catbt->ctab", matrices)[...] = blocks
    return matrices.reshape(count, these * terms, those * terms)
