"""How far the dual of a programme can move, and what that says about its atoms.

An interior point has the normal matrix M = Σ emphasis_j·a_j·a_jᵀ, and the dual is free to move
within an ellipsoid ΔpᵀMΔp ≤ const. A few random moves in it estimate every product aᵀM⁻¹a′.
"""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import TINY
from varspace.master.rows import orthonormal_rows
from varspace.model.outputs import units

MOVES = 24  # they give lengths to about 15%, which is enough to rank atoms


@dataclass(frozen=True)
class DikinEllipsoid:
    moves: Array  # one in each row; with several outputs, each is a matrix
    emphasis: Array

    @staticmethod
    def draws(random: np.random.Generator, size: int) -> Array:
        return random.normal(size=(MOVES, size))

    @staticmethod
    def of(
        atoms: Array, emphasis: Array, free: Array, random: np.random.Generator, clock: Clock
    ) -> "DikinEllipsoid":
        transform = orthonormal_rows(atoms * np.sqrt(emphasis), free, clock).transform
        return DikinEllipsoid(DikinEllipsoid.draws(random, len(transform)) @ transform, emphasis)

    def leverage(self, atoms: Array) -> Array:
        """How much of the dual each of the programme's own atoms holds, up to a common factor."""
        return self.emphasis * np.square(self.moves @ atoms).sum(axis=0)

    def deepest(
        self, atoms: Array, dual: Array, excess: Array, count: int, alike: float
    ) -> Indices:
        """Up to `count` of these atoms that cut deepest into the ellipsoid. No two of them have a
        cosine above `alike` under M⁻¹, since those would hold the dual in the same way."""
        from varspace.kernels.selection import unlike

        if dual.ndim == 1:
            responses = atoms.T @ self.moves.T
        else:  # ‖Pᵀa‖ changes by the part of ΔPᵀa that lies along Pᵀa
            responses = np.einsum("jkt,kt->kj", atoms.T @ self.moves, units(atoms.T @ dual))
        responses /= np.abs(responses).max(initial=0.0) + TINY
        lengths = np.sqrt(np.einsum("ki,ki->k", responses, responses)) + TINY
        order = np.argsort(-excess / lengths)
        directions = (responses[order] / lengths[order, None]).astype(np.float32)
        return order[unlike(directions, alike, count)]
