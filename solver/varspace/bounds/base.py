"""The interface of a bound, and the one route from a proven height to a lower bound."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

import numpy as np

from varspace.bounds import rounding
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST
from varspace.model.losses.duals import repaired
from varspace.model.network.network import Network
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import by_output, totals
from varspace.model.problem import Problem

NO_METHOD = "none"

# H is stored this much higher, so that another machine's rounding proves it again.
ROOM_FOR_A_SEARCH = 10 * FINEST
ROOM_FOR_A_FORMULA = FINEST / 100

Witness = dict[str, np.ndarray]
"""Named arrays. docs/reference/witnesses.md gives those of each method."""


@dataclass(frozen=True)
class Certificate:
    """h_L(dual) ≤ height, by the named method.

    `evidence` is what the method found beside the dual, if that is costly to find and small enough
    to save. Its arrays hold flags, integers or finite doubles. Like a witness, they speak of the
    dual `of_order_one`. Only an array named "rows" may hold rows of the problem, and the others
    count places in that one.

    With several outputs the dual is a matrix P, and h_L(P) is the largest ‖Pᵀa‖₂. If there are
    `directions`, all of this speaks of the problem's `Projection` onto them.
    """

    method: str
    dual: Array
    height: float
    evidence: Witness = field(default_factory=dict)
    directions: Array | None = None

    @staticmethod
    def trivial(problem: Problem) -> "Certificate":
        return Certificate(NO_METHOD, np.zeros_like(problem.y), 0.0)

    def of_order_one(self) -> "Certificate":
        dual, height = rounding.of_order_one(self.dual, self.height)
        return replace(self, dual=dual, height=height)

    def among(self, rows: Indices, count: int) -> "Certificate":
        """For a problem of `count` rows, from the certificate of these among them."""
        evidence = dict(self.evidence)
        if "rows" in evidence:
            evidence["rows"] = rows[evidence["rows"]]
        return replace(self, dual=totals(rows, self.dual, count), evidence=evidence)


@dataclass(frozen=True)
class Incumbent:
    """The best fit so far, and the dual of the master that it came from."""

    network: Network
    fitted: Array
    objective: float
    dual: Array
    wanted: float  # the lower bound that would close the gap
    least_height: float  # that is worth proving for the dual, since search has seen nearly as much
    active_atoms: int  # at most how many reach the dual's height
    is_restricted: bool = False  # to a dictionary, so that the gap may be the network's fault


@dataclass(frozen=True)
class Subfit:
    """The result of a solve within a bound."""

    incumbent: Incumbent
    certificate: Certificate
    is_proven: bool
    spent: float


class Subsolver(Protocol):
    def __call__(
        self, problem: Problem, tol: float, budget: float, start: Neurons | None = None
    ) -> Subfit | None:
        """Solves a smaller problem. None if that needs no neurons, or nothing was found to fit.

        From the `start` of a fit of the same class, it tries only proofs that can close the gap.
        """


@dataclass(frozen=True)
class Task:
    """What a bound is given for one turn.

    Budgets and costs are in nominal seconds. These come from counts and never from the clock, so
    that a solve can be repeated.
    """

    fit: Incumbent
    proven: float  # the best lower bound so far
    budget: float
    is_full: bool  # whether the budget is beyond the default one
    clock: Clock
    provers: "Sequence[Prover]"
    solve: Subsolver | None


@dataclass(frozen=True)
class Progress:
    """A bound reports as it goes, so that a stop loses nothing."""

    certificate: Certificate | None = None
    violators: Neurons | None = None  # atoms that break the proof, and so belong in the master
    spent: float = 0.0


class Bound(ABC):
    """One method on one problem. It lives as long as the solve, so it may keep what it learns."""

    takes_several_outputs: ClassVar[bool] = False  # if not, it is never asked about such a problem

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.cores = 1  # that it may use

    @staticmethod
    @abstractmethod
    def applies(problem: Problem) -> bool: ...

    def is_promising(self, task: Task) -> bool:
        """Whether it should have a turn when no proof that the budget affords closes the gap."""
        return False

    @abstractmethod
    def attempt(self, task: Task) -> Iterator[Progress]: ...


@dataclass(frozen=True)
class Height:
    """A proven bound on h_L(p) before rounding is allowed for, possibly inf; and any atoms found
    above the goal."""

    bound: float
    violators: Neurons | None = None
    spent: float = 0.0


class Prover(Bound):
    """A bound that proves the height of a given dual, so `verify` can prove it again."""

    method: ClassVar[str]  # its name in saved fits
    description: ClassVar[str]  # completes "proven by …"
    is_tight: ClassVar[bool] = True  # whether it can reach h_L(p) itself
    searches: ClassVar[bool] = True  # whether it works towards a goal; if not, it is a formula
    trades_height: ClassVar[bool] = False  # for cost; see `forecast`
    former_methods: ClassVar[tuple[str, ...]] = ()  # saved fits that name these are its to verify
    large_kernels: ClassVar[tuple[str, ...]] = ()  # a helper compiles these while search runs

    @abstractmethod
    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """A bound on h_L(dual), which need be no lower than `goal`, at a `cost` within `budget`."""

    def attempt(self, task: Task) -> Iterator[Progress]:
        """On the master's dual."""
        dual = self.repaired(task.fit.dual)
        if not dual.any():
            return
        goal = max(self.goal(dual, task.fit.wanted), task.fit.least_height) if self.searches else 0
        yield from self.reports(dual, goal, task.clock, task.budget)

    def reports(self, dual: Array, goal: float, clock: Clock, budget: float) -> Iterator[Progress]:
        """As `certified`. A prover that is stopped may report what it has, before it raises."""
        yield self.certified(dual, goal, clock, budget)

    def goal(self, dual: Array, wanted: float) -> float:
        """The height to aim for, so that what is stored gives this lower bound."""
        return self.height_for(dual, wanted) / (1 + 2 * ROOM_FOR_A_SEARCH)

    def certified(self, dual: Array, goal: float, clock: Clock, budget: float) -> Progress:
        height = self.prove(dual, goal, clock, budget)
        room = ROOM_FOR_A_SEARCH if self.searches else ROOM_FOR_A_FORMULA
        certificate = Certificate(self.method, dual, height.bound * (1 + room))
        return Progress(certificate, height.violators, height.spent)

    def forecast(
        self, dual: Array, goal: float, highest: float, clock: Clock, budget: float
    ) -> Height:
        """If it `trades_height`: the height, not yet proven, that `prove` should reach within a
        budget too small for the goal. It is inf if that would be above `highest`."""
        return Height(math.inf)

    def witness(self, dual: Array, height: float, clock: Clock) -> Witness:
        """What a checker needs to derive h_L(dual) ≤ height without searching.

        It can be large, so it is made only on request. A sweep needs none. The dual has been
        through `of_order_one`, as the checker's has.
        """
        return {}

    def recheck(self, certificate: Certificate, clock: Clock) -> float:
        """The height that `verify` finds for a certificate that is `of_order_one`.

        A prover that saves evidence derives it from that, without searching. Anyone may have
        edited the evidence, so the answer must hold whatever it is, and may be inf.
        """
        return self.prove(certificate.dual, certificate.height, clock).bound

    def witness_of(self, certificate: Certificate, clock: Clock) -> Witness:
        """As `witness`, with the evidence at hand. Raises ValueError if that proves too little."""
        return self.witness(certificate.dual, certificate.height, clock)

    def can_recheck(self, certificate: Certificate) -> bool:
        """A saved fit may name a search that is hopeless for its problem."""
        if certificate.evidence or not self.is_tight:
            return True
        return self.cost(certificate.dual, len(certificate.dual)) < math.inf

    def cost(self, dual: Array, active_atoms: int) -> float:
        """Of reaching the height of a dual with this many atoms there; inf if that is hopeless."""
        return 0.0

    @property
    def holds_from_depth(self) -> int | None:
        """The least depth from which on its heights hold at every depth, if there is one."""
        return None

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
        height += margin + rounding.UNDERFLOW
        if not (gain > 0 and height < math.inf):
            return 0.0
        return self.problem.misfit.dual_value(dual, gain, height)

    def height_for(self, dual: Array, bound: float) -> float:
        """The largest height from which this dual gives `bound`; at most 0 if there is none."""
        dual, unit = rounding.of_order_one(dual, 1.0)
        gain, margin = rounding.allowances(self.problem, dual)
        if not gain > 0:
            return 0.0
        return (self.problem.misfit.height_for(dual, gain, bound) - margin) / unit


def least_depth(problem: Problem, *factors: float | None) -> int | None:
    """`holds_from_depth`, for a height that each further layer multiplies by one of these."""
    if problem.is_centred and problem.input_map[0].any() and not problem.rescale:
        return None  # shifting the inputs keeps the minimum only at depth 2
    if all(factor == 1 for factor in factors):
        return 2
    return problem.depth if all(factor and factor <= 1 for factor in factors) else None


def prover_of(certificate: Certificate, provers: Sequence[Prover]) -> Prover | None:
    """The one among these that could have made it."""
    for prover in provers:
        if certificate.method in (prover.method, *prover.former_methods):
            return prover
    return None


def merged_rows(problem: Problem, dual: Array) -> tuple[Array, Array]:
    """The distinct rows (x, 1) that p touches, and its total on each."""
    design, place = problem.distinct_design
    total = totals(place, dual, len(design))
    is_touched = by_output(total).any(axis=0)
    return design[is_touched], total[is_touched]


def first_rows(problem: Problem, dual: Array) -> Indices:
    """A row of the data for each of `merged_rows`."""
    design, place = problem.distinct_design
    is_touched = by_output(totals(place, dual, len(design))).any(axis=0)
    return np.unique(place, return_index=True)[1][is_touched]
