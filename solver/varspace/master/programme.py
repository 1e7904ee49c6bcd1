"""The best combination of given atoms, as a dictionary changes from round to round.

There is one subclass for each kind of loss. Each scales its problem into the conic form and back.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.master.dikin import DikinEllipsoid
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Optimum:
    """Weights v and a dual p with |p·a| ≤ 1 on the given atoms. Neither is verified yet.

    Where a loose solve leaves a violation, the objective includes what the dual says it is worth.
    """

    weights: Array
    dual: Array
    objective: float
    fitted: Array | None = None  # with the free part, where the cone's slacks decide that
    is_basic: bool = False  # whether the atoms in use are few and independent
    binding_rows: int | None = None  # about how many, if the loss is piecewise linear
    leverages: Array | None = None  # with several outputs, how much of the dual each atom holds


class Programme(ABC):
    def __init__(self, problem: Problem, backend: str, clock: Clock) -> None:
        self._problem = problem
        self._backend = backend
        self._clock = clock
        self.can_grow = False  # whether `OutOfReach` would bring more atoms, and so may be hasty
        self._kept: Indices | None = None  # which atoms of the last solve begin the next

    def solve(self, atoms: Array, accuracy: float) -> Optimum:
        """The atoms begin with those of the last call, as far as they were kept. Raises
        `OutOfReach` if no combination of them fits, and `SolverFailure`."""
        kept = self._kept
        self._kept = None
        optimum = self._solve(atoms, kept, accuracy)
        self._kept = np.arange(atoms.shape[1])
        return optimum

    def keep(self, kept: Indices) -> None:
        """In rising order. Those past the atoms of the last solve are yet to come."""
        if self._kept is not None:
            self._kept = self._kept[kept[kept < len(self._kept)]]

    @abstractmethod
    def _solve(self, atoms: Array, kept: Indices | None, accuracy: float) -> Optimum:
        """`kept` is None if there is no last answer to go on from."""

    def ellipsoid(self, random: np.random.Generator) -> DikinEllipsoid | None:
        """That of the last answer, where it costs next to nothing."""
        return None


def largest_entry(atoms: Array) -> float:
    return max(float(atoms.max(initial=0.0)), -float(atoms.min(initial=0.0))) or 1.0
