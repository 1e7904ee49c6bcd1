"""The one conic form in which every loss states what it asks of the fitted values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from varspace.common.checks import Array


@dataclass(frozen=True)
class ConicForm:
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

    @staticmethod
    def of(
        target: Array,
        *,
        softness: Array | float = 0.0,
        radii: Array | float = 0.0,
        slacks: Any = None,
        price: Array | float = 0.0,
        ceiling: Array | float = np.inf,
    ) -> "ConicForm":
        """Terms that are left out vanish, and single numbers hold for every entry."""
        slacks = np.zeros((len(target), 0)) if slacks is None else slacks
        per_row, per_slack = np.ones(len(target)), np.ones(slacks.shape[1])
        return ConicForm(
            target, softness * per_row, radii * per_row, slacks, price * per_slack,
            ceiling * per_slack,
        )  # fmt: skip

    @cached_property
    def is_quadratic(self) -> bool:
        return bool(self.softness.any())

    @cached_property
    def has_ball(self) -> bool:
        return bool(self.radii.any())

    @property
    def has_slacks(self) -> bool:
        return len(self.price) > 0

    @cached_property
    def has_budget(self) -> bool:
        """Whether the last row is no point's, but sums the slacks of the others."""
        return bool((self.slacks != 0).sum() > len(self.price))

    @cached_property
    def _transposed_slacks(self) -> Any:
        return self.slacks.T  # SciPy would build it anew for every product

    def pressure(self, dual: Array) -> Array:
        """slacksᵀp: what the dual offers for a unit of each slack."""
        return self._transposed_slacks @ dual

    def slack_gains(self, dual: Array) -> Array:
        return np.maximum(self.pressure(dual) - self.price, 0.0)

    def dual_objective(self, dual: Array) -> float:
        """For a dual that no slack without a ceiling gains from."""
        value = self.target @ dual
        if self.is_quadratic:
            value -= self.softness @ dual**2 / 2
        if self.has_ball:
            value -= np.linalg.norm(self.radii * dual)
        if self.has_slacks:
            is_capped = self.ceiling < np.inf
            value -= self.ceiling[is_capped] @ self.slack_gains(dual)[is_capped]
        return float(value)

    def lengthened(self, n: int, count: int, of_rows: float, of_norm: float) -> "ConicForm":
        """Sparse, with `count` further equations after the first n, and with rows and norm
        divided by these."""
        slacks, places = sparse.csr_array(self.slacks), np.full(count, n)
        blocks = [slacks[:n], sparse.csr_array((count, slacks.shape[1])), slacks[n:]]
        return ConicForm(
            np.insert(self.target / of_rows, places, 0.0),
            np.insert(self.softness / of_rows * (of_norm / of_rows), places, 0.0),
            np.insert(self.radii / of_rows, places, 0.0),
            sparse.vstack(blocks, format="csr"),
            self.price * (of_rows / of_norm),
            self.ceiling / of_rows,
        )

    def in_units(self, of_rows: Array, of_norm: float) -> "ConicForm":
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
        return ConicForm(
            self.target / of_rows,
            self.softness / of_rows * (of_norm / of_rows),
            self.radii / of_rows,
            slacks * of_slacks / of_rows[:, None],
            self.price * (of_slacks / of_norm),
            self.ceiling / of_slacks,
        )
