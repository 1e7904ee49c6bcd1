"""The interface of a prover, and the one route from a proven height to a lower bound."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.losses.duals import repaired
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.bounds import rounding

Witness = dict[str, np.ndarray]
"""Named arrays. docs/reference/witnesses.md gives those of each method."""


@dataclass(frozen=True)
class Height:
    """A proven bound on h_L(p) before rounding is allowed for, possibly inf; and any atoms found
    above the goal, which belong in the master."""

    bound: float
    violators: Neurons | None = None
    spent: float = 0.0  # to be taken from the solve's budget, in the unit of `cost`


class Prover(ABC):
    """One method on one problem. It lives as long as the solve, so it may keep what it learns."""

    method: ClassVar[str]  # its name in saved fits
    description: ClassVar[str]  # completes "proven by …"
    is_tight: ClassVar[bool] = True  # whether it can reach h_L(p) itself
    searches: ClassVar[bool] = True  # whether it works towards a goal; if not, it is a formula
    is_elastic: ClassVar[bool] = False  # whether it trades height for cost; see `forecast`
    former_methods: ClassVar[tuple[str, ...]] = ()  # saved fits that name these are its to verify

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.cores = 1  # that it may use

    @staticmethod
    @abstractmethod
    def applies(problem: Problem) -> bool: ...

    @abstractmethod
    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """A bound on h_L(dual), which need be no lower than `goal`, at a `cost` within `budget`."""

    def forecast(
        self, dual: Array, goal: float, highest: float, clock: Clock, budget: float
    ) -> Height:
        """If it `is_elastic`: the height, not yet proven, that `prove` should reach within a budget
        too small for the goal. It is inf if that would be above `highest`."""
        return Height(math.inf)

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        """What a checker needs to derive h_L(dual) ≤ height without searching.

        It can be large, so it is made only on request. A sweep needs none. The dual has been
        through `of_order_one`, as the checker's has.
        """
        return {}

    def cost(self, dual: Array, summits: int) -> float:
        """About the seconds for a dual with this many atoms at its height; inf if it is hopeless.

        It comes from counts, never from the clock, so that a solve can be repeated.
        """
        return 0.0

    @property
    def is_quick(self) -> bool:
        """Whether it finds missed atoms about as cheaply as a harder search would."""
        return self.is_tight

    def repaired(self, dual: Array) -> Array:
        """The dual nudged to meet the conditions of `lower_bound`."""
        return repaired(self.problem.misfit, dual, self.problem.free_basis)

    def lower_bound(self, dual: Array, height: float) -> float:
        """The bound on the objective that follows from h_L(dual) ≤ height, rounding included."""
        dual, height = rounding.of_order_one(dual, height)
        gain, margin = rounding.allowances(self.problem, dual)
        if not (gain > 0 and (height := height + margin + rounding.UNDERFLOW) < math.inf):
            return 0.0
        return self.problem.misfit.dual_value(dual, gain, height)

    def height_for(self, dual: Array, bound: float) -> float:
        """The largest height from which this dual gives `bound`; at most 0 if there is none."""
        dual, unit = rounding.of_order_one(dual, 1.0)
        gain, margin = rounding.allowances(self.problem, dual)
        if not gain > 0:
            return 0.0
        return (self.problem.misfit.height_for(dual, gain, bound) - margin) / unit


def merged_rows(problem: Problem, dual: Array) -> tuple[Array, Array]:
    """The distinct rows (x, 1) that p touches, and its total on each."""
    design, place = problem.distinct_design
    total = np.bincount(place, dual, len(design)).astype(float)
    return design[total != 0], total[total != 0]


def first_rows(problem: Problem, dual: Array) -> Indices:
    """A row of the data for each of `merged_rows`."""
    place = problem.distinct_design[1]
    return np.unique(place, return_index=True)[1][np.bincount(place, dual) != 0]
