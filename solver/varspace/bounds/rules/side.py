"""The constraints that hold one side's majorants to 1 on some atoms of depth 2, as one block of the
interior-point method. It has a branch for each path that begins with its sign."""

import numpy as np

from varspace.bounds.rules.arrow import inverse_root
from varspace.bounds.rules.branch import Branch, Families, Sizes, Unknowns
from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.equations import equations_of
from varspace.bounds.rules.majorant import Path, paths_from
from varspace.common.checks import Array, Indices
from varspace.master.blocks import Block, Level, Step

_LEAST_PRODUCT = 0.03  # of their mean, when the method resumes


class Side(Block):
    """The constraints' multipliers are `primal`, and their slacks are `dual`."""

    def __init__(
        self,
        clusters: Clusters,
        slopes: tuple[float, float],
        atoms: dict[Path, Array],
        sizes: Sizes,
        gap: float,
    ) -> None:
        """At 0, with about this duality gap. `atoms` has columns for each whole path."""
        self.clusters = clusters
        self.atoms = atoms
        self._slopes = slopes
        self._sizes = sizes
        whole, columns = next(iter(atoms.items()))
        self._branches = {
            path: Branch(clusters, path, slopes, atoms.get(path, columns[:, :0]))
            for path in paths_from(whole[:1], len(whole))
        }
        branches = self._branches.values()
        self._of_dual = np.hstack([branch.of_dual for branch in branches])
        self._ends = np.cumsum([branch.size for branch in branches])
        self._ends_of_sums = np.cumsum([branch.of_dual.shape[1] for branch in branches])
        self._own = {path: branch.zeros() for path, branch in self._branches.items()}

        usual, self._costs, far_limits = np.hstack([branch.start(sizes) for branch in branches])
        self._limits = far_limits + np.concatenate([branch.near_limits() for branch in branches])
        level = gap / len(usual)
        self.dual = np.maximum(level / (usual + self._costs), far_limits)
        self.primal = level / self.dual

    def gains(self) -> dict[Path, Array]:
        """What each rule adds to the linear part of the outer one."""
        return {
            path: self._own[path].rules
            - branch.left * branch.inherited(self._outer(self._own, path))
            for path, branch in self._branches.items()
        }

    def masses(self) -> dict[Path, Array]:
        """The multiplier of each atom: how much of the norm the relaxation puts on it."""
        primal = self._split(self.primal)
        return {path: primal[path].sums[: atoms.shape[1]] for path, atoms in self.atoms.items()}

    def _outer(self, own: dict[Path, Unknowns], path: Path) -> Array:
        count, _, terms = self.clusters.shape
        return own[path[:-1]].rules if len(path) > 1 else np.zeros((count, 1, terms))

    def _split(self, vector: Array) -> dict[Path, Families]:
        parts = zip(self._branches.items(), np.split(vector, self._ends[:-1]), strict=True)
        return {path: branch.split(part) for (path, branch), part in parts}

    def _sums(self, families: dict[Path, Families]) -> Array:
        return np.concatenate([each.sums for each in families.values()])

    def _slacks(self, own: dict[Path, Unknowns], totals: Array) -> Array:
        """What these unknowns add to the limit of each constraint."""
        vector = np.empty(len(self._limits))
        for path, families in self._split(vector).items():
            self._branches[path].write_slacks(own[path], self._outer(own, path), totals, families)
        return vector

    def linearise(self, totals: Array) -> Array:
        """Eliminates the side's own unknowns. Returns its part B·S⁻¹·Bᵀ of the matrix for p, where
        B takes p into the sums, and S is their Schur complement."""
        self._error = self._slacks(self._own, totals)
        self._error += self._limits - self.dual
        self._ratio = self.primal / self.dual
        ratio = self._split(self._ratio)
        self._equations = equations_of(self._branches, ratio)
        complement = self._equations.between_sums()
        np.einsum("ii->i", complement)[...] += 1 / self._sums(ratio)
        self._root = inverse_root(complement)
        self._whitened = self._root @ self._of_dual.T
        return self._whitened.T @ self._whitened

    def offset(self, level: Level, guess: Step | None) -> Array:
        """The side's part of the fitted values after the step, if p stood still."""
        self._offset = self._wanted_change(level, guess) / self.dual - self._ratio * self._error
        moved = self._split(self.primal + self._offset - self._costs)
        self._forces: dict[Path, Unknowns] = {}
        for path, branch in self._branches.items():
            self._forces[path] = branch.on_own(moved[path])
            self._outer(self._forces, path)[...] += branch.on_outer(moved[path])
        own = self._equations.solve(self._forces)
        sums = [branch.summed(own[path].tops) for path, branch in self._branches.items()]
        self._pull = self._root @ np.concatenate(sums)
        return self._of_dual @ self._sums(moved) + self._pull @ self._whitened

    def step(self, change: Array) -> Step:
        """`change` is that of the totals of p."""
        of_all_sums = (self._pull + self._whitened @ change) @ self._root
        parts = np.split(of_all_sums, self._ends_of_sums[:-1])
        of_sums = dict(zip(self._branches, parts, strict=True))
        forces = {
            path: Unknowns(on_rules, on_tops - self._branches[path].spread(of_sums[path]))
            for path, (on_rules, on_tops) in self._forces.items()
        }
        self._own_step = self._equations.solve(forces)
        of_slacks = self._slacks(self._own_step, change)
        primal = self._offset - self._ratio * of_slacks
        # Where a sum binds, its ratio is huge and would magnify the rounding of its slack.
        offset = self._split(self._offset)
        for path, families in self._split(primal).items():
            families.sums[...] = offset[path].sums + of_sums[path]
        return Step(primal, of_slacks + self._error)

    def move(self, step: Step, forward: float, backward: float) -> None:
        """Along the last `step`."""
        super().move(step, forward, backward)
        for path, (of_rules, of_tops) in self._own_step.items():
            rules, tops = self._own[path]
            self._own[path] = Unknowns(rules + backward * of_rules, tops + backward * of_tops)

    def resumed(
        self,
        kept: dict[Path, Indices],
        new: dict[Path, Array],
        totals: Array,
        share: float,
        gap: float,
    ) -> "Side":
        """With these atoms kept and the new ones after them. It lies this `share` of the way back
        to a start with that gap, which frees the constraints that were about to bind."""
        atoms = {
            path: np.hstack([old[:, kept[path]], new[path]]) for path, old in self.atoms.items()
        }
        side = Side(self.clusters, self._slopes, atoms, self._sizes, gap)
        primal = []
        dual = []
        for path, branch in side._branches.items():
            own_kept = kept.get(path, np.zeros(0, int))
            own, own_primal, own_dual = self._carried(path, own_kept, branch, totals)
            side._own[path] = Unknowns((1 - share) * own.rules, (1 - share) * own.tops)
            primal.append(own_primal)
            dual.append(own_dual)
        side.primal = share * side.primal + (1 - share) * np.concatenate(primal)
        side.dual = share * side.dual + (1 - share) * np.concatenate(dual)
        side._raise_low_products()
        return side

    def _carried(
        self, path: Path, kept: Indices, branch: Branch, totals: Array
    ) -> tuple[Unknowns, Array, Array]:
        """A path's unknowns, multipliers and slacks, for a branch whose first atoms are the kept
        ones. A new atom enters with no mass, and with each top on its highest link."""
        old_count = self._branches[path].atom_count
        new = slice(len(kept), branch.atom_count)

        def carried(array: Array, of_new: Array | float) -> Array:
            """From an array whose last axis begins with the old atoms."""
            of_new = np.broadcast_to(of_new, (*array.shape[:-1], new.stop - new.start))
            return np.concatenate([array[..., kept], of_new, array[..., old_count:]], axis=-1)

        def joined(old: Array, links: Array | float, sums: Array | float) -> Array:
            before = self._split(old)[path]
            parts = carried(before.links, links), before.ceilings, carried(before.sums, sums)
            return np.concatenate(parts, axis=None)

        own = self._own[path]
        values = own.rules @ branch.columns[..., new]
        tops = values.max(axis=1)
        room = np.maximum(1 - totals @ branch.of_dual[:, new] - tops.sum(axis=0), 0.0)
        primal = joined(self.primal, 0.0, 0.0)
        dual = joined(self.dual, tops[:, None] - values, room)
        return Unknowns(own.rules, carried(own.tops, tops)), primal, dual

    def _raise_low_products(self) -> None:
        products = self.primal * self.dual
        factors = np.sqrt(np.maximum(_LEAST_PRODUCT * products.mean() / products, 1.0))
        self.primal *= factors
        self.dual *= factors
