"""The one conic form in which every loss states what it asks of the fitted values."""

from dataclasses import dataclass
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
    slacks: sparse.csr_array
    price: Array
    ceiling: Array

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
        slacks = sparse.csr_array((len(target), 0) if slacks is None else slacks)
        per_row, per_slack = np.ones(len(target)), np.ones(slacks.shape[1])
        return Cone(
            target, softness * per_row, radii * per_row, slacks, price * per_slack,
            ceiling * per_slack,
        )  # fmt: skip

    def in_units(self, of_rows: Array | float, of_norm: float) -> "Cone":
        """With rows and norm divided by these. The old dual is the new times norm over rows."""
        of_rows = of_rows * np.ones(len(self.target))
        of_slacks = float(of_rows.max(initial=0.0)) or 1.0
        slacks = self.slacks
        if slacks.nnz:
            slacks = sparse.csr_array(sparse.diags_array(of_slacks / of_rows) @ slacks)
        return Cone(
            self.target / of_rows,
            self.softness / of_rows * (of_norm / of_rows),
            self.radii / of_rows,
            slacks,
            self.price * (of_slacks / of_norm),
            self.ceiling / of_slacks,
        )
