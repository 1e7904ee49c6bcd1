"""h_L(p) itself: found by search and, where possible, proven.

It is the inverse of the least norm with p·f = 1, so the driver finds it with a master of one row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from varspace.bounds.catalogue import provers_for
from varspace.bounds.rounding import rounding_margin
from varspace.bounds.schedule import BUDGETS, Schedule
from varspace.bounds.semidefinite.prover import DEFAULT_PLAN, Semidefinite
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.common.tolerances import FINEST
from varspace.engine.driver import Driver
from varspace.engine.routes import atoms_for
from varspace.model import outputs
from varspace.model.free.base import Nothing
from varspace.model.losses import Interpolation
from varspace.model.network.neurons import Neurons, concatenate, union
from varspace.model.problem import Problem
from varspace.pricing.base import AtomSet
from varspace.pricing.masters import Answer, Master
from varspace.pruning.pruned import Pruned

_DUALS_AT_ONCE = 16  # they climb together, and each sees the atoms that the others reach


@dataclass(frozen=True)
class Highest:
    """found ≤ h_L(p) ≤ bound, and an atom attains `found`. The bound may be inf."""

    found: float
    bound: float
    is_proven: bool  # whether they agree to `tol`, or to rounding
    is_stopped: bool  # whether the time limit cut the search or the proof short


class _OneRow(Master):
    """min ‖v‖₁ subject to p·f = p·p, for p = y. The highest atom takes all the weight."""

    size = 1
    active_atoms = 1

    def __init__(self, atoms: AtomSet, problem: Problem, leader: Neurons, accuracy: float) -> None:
        super().__init__(problem, atoms.clock)
        self._atoms, self._leader, self._accuracy = atoms, leader, accuracy
        self.found = 0.0
        self.add(leader)

    def _heights(self, atoms: Neurons) -> Array:
        return np.nan_to_num(np.abs(self.problem.y @ self._atoms.values(atoms)))

    def add(self, atoms: Neurons) -> None:
        if (heights := self._heights(atoms)).max() > self.found:
            self._leader, self.found = (
                atoms.take(np.array([heights.argmax()])),
                float(heights.max()),
            )

    def solve(self, accuracy: float) -> Answer:
        p = self.problem.y
        norm = float(p @ p) / self.found
        return Answer(self._leader, np.array([norm]), p / self.found, norm)

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        network = self.problem.network(answer.neurons, answer.weights, np.zeros(self.problem.d + 1))
        yield Pruned(network, answer.objective, 0.0, True, network.widths, self.problem.y)

    def learns_from_proof(self, violators: Neurons) -> bool:
        before = self.found
        self.add(self._atoms.highest(self.dual[None], self._accuracy, violators))
        if self.found > before:
            self.objective = math.inf
        return self.found > before


def highest_atoms(problem: Problem, duals: Array, settings: Settings) -> list[Highest]:
    """For each row of `duals`, within one time limit. The problem's y, loss and free part play no
    role."""
    problem = replace(problem, loss=Interpolation(), free=Nothing())
    atoms = atoms_for(problem, settings.seed, Clock(settings.time_limit))
    batches = np.split(duals, range(_DUALS_AT_ONCE, len(duals), _DUALS_AT_ONCE))
    if (heights := atoms.exact_heights(duals)) is not None:
        return [
            Highest(height, height + rounding_margin(problem, dual), True, False)
            for dual, height in zip(duals, heights.tolist(), strict=True)
        ]
    accuracy, leaders, is_late = FINEST, [], []
    for batch in batches:
        leaders.append(atoms.highest(batch, accuracy))
        is_late += [atoms.clock.remaining <= 0] * len(batch)
    is_affordable = _cost_of_all(problem, duals) <= BUDGETS[settings.proof][-1]
    for_driver = settings if is_affordable else replace(settings, proof="none")
    results, starts = [], concatenate(*leaders)
    for row, dual in enumerate(duals):
        master = _OneRow(atoms, replace(problem, y=dual), starts.take(np.array([row])), accuracy)
        result = _proven(master, for_driver)
        results.append(replace(result, is_stopped=True) if is_late[row] else result)
    # Last, so that the time limit cuts this before any search.
    return [
        _relaxed(problem, dual, result, 1 / len(duals), settings, atoms.clock)
        for dual, result in zip(duals, results, strict=True)
    ]


def highest_found(problem: Problem, dual: Array, settings: Settings) -> float:
    """The greatest |p·a|, or ‖Pᵀa‖, that is found for one dual."""
    if dual.ndim == 1:
        return highest_atoms(problem, dual[None], settings)[0].found
    atoms = atoms_for(problem, settings.seed, Clock(settings.time_limit))
    candidates = atoms.first_atoms
    found = 0.0
    idle = 0
    with atoms.clock.child():
        while idle < atoms.patience:
            heights = np.nan_to_num(outputs.heights(atoms.values(candidates), dual))
            idle = 0 if heights.max() > found * (1 + FINEST) else idle + 1
            found = float(heights.max())
            leaders = candidates.take(np.argsort(-heights)[:_DUALS_AT_ONCE])
            atoms.clock.check()
            candidates = union(leaders, atoms.price(dual / (found or 1.0), leaders, FINEST))
    return found


def _relaxed(
    problem: Problem, dual: Array, known: Highest, share: float, settings: Settings, clock: Clock
) -> Highest:
    """With the semidefinite bound. By default, each dual gets only this share of its effort."""
    is_full = settings.proof == "full"
    if known.is_proven or settings.proof == "none" or not Semidefinite.applies(problem):
        return known
    prover = Semidefinite(problem)
    if not (known.found > 0 and prover.may_exceed(known.found / known.bound, is_full)):
        return known
    with clock.child() as child:
        budget = DEFAULT_PLAN.seconds * (1.0 if is_full else share)
        bound = prover.prove(dual, known.found, clock, budget).bound
    if child.was_cut:
        return replace(known, is_stopped=True)
    bound = min(known.bound, bound + rounding_margin(problem, dual))
    return replace(known, bound=bound, is_proven=bound <= known.found * (1 + settings.tol))


def _cost_of_all(problem: Problem, duals: Array) -> float:
    tight = (prover for prover in provers_for(problem) if prover.is_tight)
    return min(
        (sum(p.cost(dual, _OneRow.active_atoms) for dual in duals) for p in tight), default=0.0
    )


def _proven(master: _OneRow, settings: Settings) -> Highest:
    problem = master.problem
    clock = master.clock
    schedule = Schedule(problem, BUDGETS[settings.proof][-1:], clock)
    schedule.try_formulas([problem.y])
    clock.has_cut_work = False
    if master.found > 0:
        Driver(master, schedule, settings).run()
    # Every dual that the driver has tried is a multiple of p, up to the rounding of its entries.
    certificate, margin = schedule.certificate, rounding_margin(problem, problem.y)
    multiple = float(np.abs(certificate.dual).max() / np.abs(problem.y).max())
    bound = certificate.height / multiple if multiple else math.inf
    is_proven = bound <= master.found * (1 + settings.tol) + margin < math.inf
    return Highest(
        master.found, max(bound + 2 * margin, master.found), is_proven, clock.has_cut_work
    )
