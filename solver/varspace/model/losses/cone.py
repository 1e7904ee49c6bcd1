"""The one conic form in which every loss states what it asks of the fitted values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from varspace.common.checks import Array


@dataclass(frozen=True)
class Cone:
    """The fitted values f, followed by zeros if there are more rows than points, must satisfy

        f + e + slacks·u + radii∘z = target,     0 ≤ u ≤ ceiling,     ‖z‖₂ ≤ 1,

    at the cost ½·Σ e_i²/softness_i + price·u, in units of the norm. The dual's objective is

        target·p − ½·Σ softness_i·p_i² − ‖radii∘p‖₂ − ceiling·max(slacksᵀp − price, 0).
    """

    target: Array
    softness: Array
    radii: Array
    slacks: Any  # a matrix; losses give sparse ones
    price: Array
    ceiling: Array
    slack_units: Array | float = 1.0  # the loss's own slacks are these times u

    @staticmethod
    def of(
        target: Array,
        *,
        softness: Array | float = 0.0,
        radii: Array | float = 0.0,
        slacks: Any = None,
        price: Array | float = 0.0,
        ceiling: Array | float = np.inf,
    ) -> "Cone":
        """Terms that are left out vanish, and single numbers hold for every entry."""
        slacks = np.zeros((len(target), 0)) if slacks is None else slacks
        per_row, per_slack = np.ones(len(target)), np.ones(slacks.shape[1])
        return Cone(
            target, softness * per_row, radii * per_row, slacks, price * per_slack,
            ceiling * per_slack,
        )  # fmt: skip

    def lengthened(self, n: int, count: int, of_rows: float, of_norm: float) -> "Cone":
        """Sparse, with `count` further equations after the first n, and with rows and norm
        divided by these."""
        slacks, places = sparse.csr_array(self.slacks), np.full(count, n)
        blocks = [slacks[:n], sparse.csr_array((count, slacks.shape[1])), slacks[n:]]
        return Cone(
            np.insert(self.target / of_rows, places, 0.0),
            np.insert(self.softness / of_rows * (of_norm / of_rows), places, 0.0),
            np.insert(self.radii / of_rows, places, 0.0),
            sparse.vstack(blocks, format="csr"),
            self.price * (of_rows / of_norm),
            self.ceiling / of_rows,
        )

    def along(self, basis: Array) -> "Cone":
        """With the rows of the points replaced by their combinations in the columns of `basis`.

        It is for cones that have only slacks, since the other terms would not stay diagonal.
        """
        n, slacks = len(basis), sparse.csr_array(self.slacks)
        target = np.append(self.target[:n] @ basis, self.target[n:])
        slacks = np.vstack([basis.T @ slacks[:n], slacks[n:].toarray()])
        return replace(self, target=target, softness=0 * target, radii=0 * target, slacks=slacks)

    def in_units(self, of_rows: Array, of_norm: float) -> "Cone":
        """With the first rows and the norm divided by these, and all else of order 1.

        The old dual is the new one times `of_norm` over `of_rows`.
        """
        n, slacks = len(of_rows), self.slacks
        lengths = np.abs(slacks[:n] / of_rows[:, None]).max(axis=0, initial=0.0)
        of_slacks = 1 / np.where(lengths > 0, lengths, lengths.max(initial=0.0) or 1.0)
        # A slack's unit must fit in the budget, or an error of no size in it would buy the others.
        for shares, budget in zip(slacks[n:], self.target[n:], strict=True):
            of_slacks /= np.maximum(np.abs(shares) * of_slacks / budget, 1.0)
        of_rows = np.append(of_rows, np.abs(slacks[n:] * of_slacks).max(axis=1, initial=0.0))
        return Cone(
            self.target / of_rows,
            self.softness / of_rows * (of_norm / of_rows),
            self.radii / of_rows,
            slacks * of_slacks / of_rows[:, None],
            self.price * (of_slacks / of_norm),
            self.ceiling / of_slacks,
            self.slack_units * of_slacks,
        )
