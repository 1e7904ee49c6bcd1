"""What the master, pruning, proofs, files and the command ask of a loss.

The defaults suit a constraint on the fitted values, under which the objective is the norm.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from varspace.common.checks import Array
from varspace.common.messages import Message
from varspace.model.free import without
from varspace.model.losses.cone import Cone


@dataclass(frozen=True)
class Flag:
    """One setting of a loss on the command line: a number, or one of `choices`."""

    name: str
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Loss(ABC):
    kind: ClassVar[str]  # its name in saved fits and after --loss
    flags: ClassVar[tuple[Flag, ...]] = ()
    is_penalised: ClassVar[bool] = False  # whether the objective is more than the norm
    takes_labels: ClassVar[bool] = False  # whether y must be ±1

    # The primal side.

    @abstractmethod
    def cone(self, y: Array) -> Cone: ...

    @abstractmethod
    def violation(self, y: Array, fitted: Array) -> float:
        """How far the fitted values are from meeting the constraint."""

    def objective(self, y: Array, fitted: Array, norm: float) -> float:
        return norm

    @property
    def norm_price(self) -> float:
        """What a unit of norm adds to the objective."""
        return self.objective(np.zeros(0), np.zeros(0), 1.0)

    def residual(self, y: Array, fitted: Array) -> float:
        """The figure that a solution reports under that name."""
        return float(np.abs(fitted - y).max())

    def shortfall(self, y: Array, fitted: Array) -> float:
        """How far the fitted values are from the best that there are; 0 if nothing can gain."""
        return self.violation(y, fitted)

    @property
    def interpolates(self) -> bool:
        return False

    def row_limits(self, y: Array) -> tuple[Array, Array] | None:
        """The interval allowed to each f(x_i), if that is all that the loss asks."""
        return None

    # A radial loss sees only ‖f(X) − y‖₂. So its rows may be rotated, and at the optimum the
    # residual is a multiple of the dual.

    @property
    def is_radial(self) -> bool:
        return False

    def after_missing(self, distance: float, least_room: float = 0.0) -> "Loss":
        """The radial loss that is left once a part of y of this length is out of reach."""
        return self

    def widened(self, distance: float) -> "Loss":
        """The radial loss that accepts whatever this one does, for targets moved that far."""
        return self

    def multiplier(self, dual_length: float) -> float:
        """The λ with y − f = λ·p at the optimum of a radial loss; 0 for the others."""
        return 0.0

    # The dual side. p is orthogonal to the free part, and `gain` is a lower bound on p·y.

    def repaired(self, y: Array, dual: Array, free_basis: Array) -> Array:
        """A dual nearby that is orthogonal to the free part and meets the loss's conditions."""
        return without(free_basis, dual)

    def dual_room(self, y: Array, dual: Array) -> float:
        """How far p can move and still meet the loss's conditions; negative if it breaks them."""
        return math.inf

    def dual_slope(self, y: Array) -> float:
        """A Lipschitz constant in p of p·y and whatever the loss takes from it."""
        return float(np.linalg.norm(y))

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        """The lower bound from the best multiple of p, given h_L(p) ≤ height and gain > 0."""
        return gain / height if height > 0 else math.inf

    def height_for(self, y: Array, dual: Array, gain: float, bound: float) -> float:
        """The largest height at which `dual_value` reaches `bound`; 0 if there is none."""
        return self.dual_value(y, dual, gain, 1.0) / bound

    # Words, files and flags.

    @abstractmethod
    def describe(self) -> str:
        """For the title of a summary."""

    @classmethod
    @abstractmethod
    def usage(cls) -> Message:
        """How to ask for this loss."""

    @abstractmethod
    def tie_fault(self, violation: float, slack: float) -> str | None:
        """What follows from rows with one x and different y, which force this violation."""

    def remedy(self, violation: float) -> str:
        """A clause on what would be feasible, when the closest fit has this violation."""
        return ""

    @property
    def argument(self) -> "Loss | None":
        """As users pass it to `solve`."""
        return self

    def to_json(self) -> dict[str, Any] | None:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"kind": self.kind} | {k: "inf" if v == math.inf else v for k, v in settings.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{k: math.inf if v == "inf" else v for k, v in stored.items() if k != "kind"})

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        """`given` holds those of its `flags` that were typed."""
        return cls(**given)
