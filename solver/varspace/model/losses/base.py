"""What the master, pruning, proofs, files and the command ask of a loss.

The defaults suit a constraint on the fitted values, under which the objective is the norm.
"""

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.messages import Message
from varspace.model.free import without
from varspace.model.losses.cone import Cone
from varspace.model.losses.radial import Radial


def _medians(y: Array, weights: Array, groups: Indices) -> Array:
    """For each row, the weighted median of its group."""
    order = np.lexsort((y, groups))
    totals = np.bincount(groups, weights)
    sizes = np.bincount(groups)
    ends = np.cumsum(sizes)
    middles = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - totals / 2)
    return y[order[middles.clip(ends - sizes, ends - 1)]][groups]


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
    needs_overlap: ClassVar[bool] = (
        False  # whether classes that the free part splits have no minimum
    )

    # Sample weights ω. The loss of a problem holds them, and the user's own does not.

    sample_weight: Array | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def takes_weights(self) -> bool:
        """Whether a positive weight changes anything."""
        return False

    def weighted(self, sample_weight: Array | None) -> Self:
        loss = copy.copy(self)
        object.__setattr__(loss, "sample_weight", sample_weight)
        return loss

    def on_rows(self, rows: Indices) -> Self:
        return self if self.sample_weight is None else self.weighted(self.sample_weight[rows])

    def weights_for(self, y: Array) -> Array:
        return np.ones(len(y)) if self.sample_weight is None else self.sample_weight

    @property
    def heaviest(self) -> float:
        return 1.0 if self.sample_weight is None else float(self.sample_weight.max())

    def shares_for(self, y: Array) -> Array:
        """The weights over the heaviest."""
        return self.weights_for(y) / self.heaviest

    # The primal side.

    @abstractmethod
    def cone(self, y: Array) -> Cone:
        """The loss itself. One that has a `radial_form` may give any cone near it whose duals meet
        its conditions, since only relaxations then ask."""

    @abstractmethod
    def violation(self, y: Array, fitted: Array) -> float:
        """How far the fitted values are from meeting the constraint."""

    def objective(self, y: Array, fitted: Array, norm: float) -> float:
        return norm

    @property
    def norm_price(self) -> float:
        """What a unit of norm adds to the objective."""
        return self.objective(np.zeros(0), np.zeros(0), 1.0)

    def with_norm_price(self, price: float) -> Self:
        """A constraint has no price to change."""
        return self

    def residuals(self, y: Array, fitted: Array) -> Array:
        return np.abs(fitted - y)

    def residual(self, y: Array, fitted: Array) -> float:
        """The figure that a solution reports under that name."""
        return float(self.residuals(y, fitted).max())

    def shortfall(self, y: Array, fitted: Array) -> float:
        """How far the fitted values are from the best that there are; 0 if nothing can gain."""
        return self.violation(y, fitted)

    def misses(self, y: Array, fitted: Array) -> Array:
        """For each row, a figure that is larger the worse it is fitted."""
        low, high = self.row_limits(y) or (y, y)
        return self.weights_for(y) * np.abs(fitted - np.clip(fitted, low, high))

    def violation_slope(self, n: int) -> float:
        """The most that the violation rises when each of n fitted values moves by 1."""
        return 1.0

    def closest_on_ties(self, y: Array, groups: Indices) -> Array:
        """The best fitted values that are equal within each group: its weighted mean under a
        radial loss, its weighted median under one with `slopes`, and otherwise its midrange."""
        if self.is_radial and (radial := self.radial_form(y, y)) is not None:
            return radial.means(y, groups)
        if self.slopes(y) is not None:
            return _medians(y, self.shares_for(y), groups)
        low, high = np.full(groups.max() + 1, np.inf), np.full(groups.max() + 1, -np.inf)
        np.minimum.at(low, groups, y)
        np.maximum.at(high, groups, y)
        return ((low + high) / 2)[groups]

    @property
    def interpolates(self) -> bool:
        return False

    def row_limits(self, y: Array) -> tuple[Array, Array] | None:
        """The interval allowed to each f(x_i), if that is all that the loss asks."""
        return None

    def slopes(self, y: Array) -> tuple[Array, Array] | None:
        """(low, high), if the loss sees only Σ max(low_i·r_i, high_i·r_i), for r = y − f."""
        return None

    # A radial loss sees only ‖√ω∘(f(X) − y)‖₂. So once scaled, its rows may be rotated, and at the
    # optimum the residual is a multiple of the dual. Only the `loss` of a `Radial` need answer the
    # last three questions.

    @property
    def is_radial(self) -> bool:
        return False

    def radial_form(self, y: Array, fitted: Array) -> Radial | None:
        """Of a radial loss, itself. Of another smooth one, its second-order model at `fitted`."""
        return None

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
    # Where rounding leaves p at some distance from an orthogonal dual, `dual_slope` times that has
    # been taken off the gain.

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

    def tie_fault(self, violation: float) -> str:
        """What follows from rows with one x and different y, which force this violation."""
        return "no function meets the constraint"

    def remedy(self, violation: float) -> str:
        """A clause on what would be feasible, when the closest fit has this violation."""
        return ""

    @property
    def argument(self) -> "Loss | None":
        """As users pass it to `solve`."""
        return self.weighted(None)

    def to_json(self) -> dict[str, Any] | None:
        settings = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        return {"kind": self.kind} | {k: "inf" if v == math.inf else v for k, v in settings.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{k: math.inf if v == "inf" else v for k, v in stored.items() if k != "kind"})

    @classmethod
    def from_flags(cls, given: dict[str, Any]) -> Self:
        """`given` holds those of its `flags` that were typed."""
        return cls(**given)
