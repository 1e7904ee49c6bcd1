"""What a solve found. Every figure about the network is recomputed from the network."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from varspace.bounds.base import Certificate
from varspace.bounds.catalogue import prover_for
from varspace.common.checks import Array, frozen
from varspace.common.frozen_dict import FrozenDict
from varspace.model.network.network import Network
from varspace.model.problem import Problem
from varspace.model.projection import Projection
from varspace.results.least_width import LeastWidth, by_knots

STATUSES = ("optimal", "converged", "restricted", "stopped")
STAGES = ("master", "pricing", "pruning", "proof")


class Round(NamedTuple):
    """The bounds on the minimum after one round of column generation."""

    objective: float  # the best so far
    estimate: float  # the lower bound if search had found the best atom; not proven
    lower_bound: float  # proven


class Effort(NamedTuple):
    atoms: int
    seconds: dict[str, float]
    ran_out: bool = False  # of time


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    _problem: Problem
    network: Network
    _certificate: Certificate
    lower_bound: float
    dual: Array
    status: str
    tol: float
    unmerged_widths: tuple[int, ...]
    history: tuple[Round, ...]
    x_names: tuple[str, ...] | None = None
    y_name: str | None = None
    _effort: Effort | None = None
    y_names: tuple[str, ...] | None = None  # of several outputs, or of the classes
    # What the tight atoms show, or else how to find that out: a solve should not wait for it.
    _by_tight_atoms: "LeastWidth | Callable[[Outcome], LeastWidth | None] | None" = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dual", frozen(self.dual))

    @property
    def X(self) -> Array:
        """The inputs, (N, d), in the user's units, without the rows of weight 0."""
        return self._problem.reading.X

    @property
    def y(self) -> Array:
        return self._problem.reading.y

    @property
    def options(self) -> dict[str, object]:
        """The arguments of `solve` that define the problem: `solve(X, y, **options)` repeats it."""
        return self._problem.options

    @property
    def stats(self) -> Mapping[str, Any]:
        """The work done: "rounds", "atoms" in the last master, the "proof", and "seconds" by stage.

        Files hold neither atoms nor times, so a loaded fit has None and no stages.
        """
        effort = self._effort
        seconds = {} if effort is None else dict.fromkeys(STAGES, 0.0) | effort.seconds
        return FrozenDict(
            {
                "rounds": max(len(self.history) - 1, 1),
                "atoms": None if effort is None else effort.atoms,
                "proof": self._certificate.method,
                "seconds": FrozenDict(seconds),
            }
        )

    @cached_property
    def _fitted(self) -> Array:
        """On the data as they are read."""
        return self._problem.fitted(self.network)

    @cached_property
    def _values(self) -> Array:
        """On the data as they were given."""
        problem = self._problem
        is_literal = not np.any(problem.y_shift) and np.array_equal(problem.X, self.X)
        return self._fitted if is_literal else self.network(self.X)

    @property
    def norm(self) -> float:
        """That of the network: the sum of the lengths of its output weights."""
        return self.network.norm

    @property
    def objective(self) -> float:
        """The norm; under a penalty, the weighted loss plus penalty·norm."""
        return self._problem.misfit.objective(self._fitted, self.norm)

    @property
    def residual(self) -> float:
        """max |f(x_i) − y_i|; for labels, the most by which y_i·f(x_i) falls short of 1."""
        return float(self._problem.loss.residuals(self.y, self._values).max())

    @property
    def gap(self) -> float:
        """(objective − lower_bound) / objective; 0 when both are 0."""
        problem = self._problem
        may_be_exact = problem.is_free_of_neurons or problem.loss.takes_labels
        residuals = problem.loss.residuals(problem.y, self._fitted)
        is_fitted = residuals.max() <= problem.feasibility_tolerance
        is_exact = may_be_exact and self.norm == 0 and is_fitted
        if self.objective == 0 or is_exact:
            return 0.0
        return max(0.0, (self.objective - self.lower_bound) / self.objective)

    @property
    def widths(self) -> tuple[int, ...]:
        """Neurons per hidden layer, the first layer first."""
        return self.network.widths

    @property
    def width_bounds(self) -> tuple[int, ...]:
        """The representer theorem's rank(y)·N^(L − ℓ) for each hidden layer ℓ."""
        return self._problem.width_bounds

    @cached_property
    def least_width(self) -> LeastWidth | None:
        """At depth 2 with one output: how many neurons every minimiser needs, if that is known."""
        width = self.widths[0]
        if self._problem.depth > 2 or self._problem.has_several_outputs or not width:
            return None
        knots = by_knots(self._problem, self.residual)
        if knots is not None and knots.at_least >= width:
            return knots._replace(at_least=width)
        tight = self._by_tight_atoms
        bounds = [knots, tight(self) if callable(tight) else tight]
        known = [each for each in bounds if each is not None and 0 < each.at_least <= width]
        return max(known, key=lambda each: each.at_least, default=None)


def problem_of(outcome: Outcome) -> Problem:
    """The inner form of the problem, which is not part of the public class."""
    return outcome._problem


def ran_out_of_time(outcome: Outcome) -> bool:
    return outcome.status == "stopped" and outcome._effort is not None and outcome._effort.ran_out


def certificate_of(outcome: Outcome) -> Certificate:
    return outcome._certificate


def projection_of(outcome: Outcome) -> Projection | None:
    """If its certificate speaks of the outputs along some directions."""
    directions = outcome._certificate.directions
    return None if directions is None else Projection(outcome._problem, directions)


def certified_problem(outcome: Outcome) -> Problem:
    """The one of which its certificate speaks."""
    projection = projection_of(outcome)
    return outcome._problem if projection is None else projection.problem


def bound_holds_from_depth(outcome: Outcome) -> int | None:
    """The least depth from which on the lower bound holds at every depth, if there is one."""
    prover = prover_for(outcome._certificate, certified_problem(outcome))
    return None if prover is None else prover.holds_from_depth


def rms_residual(outcome: Outcome) -> float:
    """The root of the weighted mean square of what `residual` is the largest of."""
    loss = outcome._problem.loss
    squares = loss.residuals(outcome.y, outcome._values) ** 2
    return math.sqrt(np.average(squares, weights=outcome._problem.sample_weight))


def figures(outcome: Outcome) -> dict[str, object]:
    """The headline figures as plain numbers and lists."""
    names = ("status", "norm", "objective", "lower_bound", "gap", "residual")
    lists = {"widths": list(outcome.widths), "width_bounds": list(outcome.width_bounds)}
    return {name: getattr(outcome, name) for name in names} | lists
