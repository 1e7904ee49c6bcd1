"""Column generation: the programme and pricing in turn, until they agree or stall."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from varspace.bounds.rounding import of_order_one
from varspace.bounds.schedule import Schedule
from varspace.common.checks import Array
from varspace.common.settings import Settings
from varspace.common.tolerances import FINEST, FIT
from varspace.master.reach import OutOfReach
from varspace.model.losses.duals import repaired
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons, union
from varspace.pricing.base import AtomSet
from varspace.pricing.columns import Columns
from varspace.pricing.masters import Answer, Master, Subclass
from varspace.pricing.selection import FEW_ROWS
from varspace.pruning.groups import pruner_for
from varspace.pruning.pruned import Pruned

# How `tol` is spent, in shares of it.
_SEARCH_GAP = 0.5  # search ends at this gap
_UNPROVEN_GAP = 0.2  # or at this one times the atom set's coarseness, if no proof can follow
_MASTER_ACCURACY = 0.01
# To be rid of faint and repeated inner neurons. Under a kinked σ a proof may follow, so the room
# is also at most half the gap at which search has ended.
_ROOM_FOR_PRUNING_KINKED = 5.0
_ROOM_FOR_PRUNING_SMOOTH = 50.0

_COARSEST_GAP = 1e-3  # at which a search ends that no proof can follow
_LOOSEST = 3e-2  # the programme's first accuracy: a central dual prices far better than a vertex
_ACCURACY_PER_EXCESS = 0.03  # later ones follow the excess of the highest atom over 1
_PRICING_ACCURACY = 0.1  # of the programme's
_FOR_PRUNING = 10 * FIT  # a looser answer spreads weight over atoms that the optimum leaves out
_EXACT_TOL = 1e-5  # for a smaller `tol`, the programme goes all the way to the tolerance of a fit
_HARD_SEARCH = 4  # times the usual starts, before search may claim to find nothing
_PATIENCE_BEFORE_PROOF = 12  # rounds without progress: a proof needs the dual to settle as well
# Down to this gap a smooth loss gains in every round, so search has this share of its patience.
_ROUGH_GOAL = 1e-4
_PATIENCE_WHEN_SMOOTH = 0.4
_SWING = 4  # a gap this many times the last shows that the dual swings
_INERTIA = 0.85  # the last dual's share of a blend
_MOST_RESUMPTIONS = 30


@dataclass(frozen=True)
class _Priced:
    """An answer, the better atoms found for it, and the height and bound that they suggest."""

    answer: Answer
    atoms: Neurons
    height: float
    estimate: float

    @property
    def gap(self) -> float:
        return 1 - self.estimate / self.answer.objective if self.answer.objective else 0.0


@dataclass
class _Record:
    """The objective and the gap when search last made progress, and the rounds since."""

    objective: float = math.inf
    gap: float = math.inf
    idle_rounds: int = 0
    last_stall: float = math.inf  # the objective at which it was last about to give up

    def update(self, priced: _Priced, least_gain: float) -> None:
        objective = priced.answer.objective
        if objective < self.objective * (1 - least_gain) or priced.gap < self.gap / 2:
            self.objective = objective
            self.gap = priced.gap
            self.idle_rounds = 0
        else:
            self.idle_rounds += 1


class ColumnGeneration(Master):
    def __init__(self, atoms: AtomSet, settings: Settings) -> None:
        super().__init__(atoms.problem, atoms.clock)
        tol = settings.tol
        self._atoms = atoms
        self._columns = Columns(atoms, settings.backend)
        self._tol = tol
        self._finest_goal = max(_SEARCH_GAP * tol, 3 * FINEST)
        self._tightest = max(min(_MASTER_ACCURACY * tol, FIT if tol < _EXACT_TOL else 1.0), FINEST)

        self._accuracy = _LOOSEST
        self._goal = math.inf  # the gap at which search ends, and the least gain that is progress
        self._settled: _Priced | None = None  # the last round, once search has ended
        self._resumptions = 0

    @property
    def out_of_reach(self) -> OutOfReach | None:
        return self._columns.out_of_reach

    @property
    def size(self) -> int:
        return len(self._columns)

    @property
    def active_atoms(self) -> int:
        return self._columns.dimension

    def solve(self, accuracy: float) -> Answer:
        return self._columns.solve(accuracy)

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        pruner = pruner_for(self.problem, answer.neurons, answer.weights, answer.dual, self.clock)
        yield pruner.result()
        is_kinked = self.problem.sigma.degree == 1
        pruner.simplify(self._room, may_polish=not is_kinked or self._is_worth_polishing_kinks)
        yield pruner.result()

    @property
    def _is_rough(self) -> bool:
        return self._finest_goal >= _ROUGH_GOAL

    @property
    def _room(self) -> float | None:
        """For pruning. On many rows, rewiring would take longer than all of a rough search."""
        if self.problem.sigma.degree != 1:
            return _ROOM_FOR_PRUNING_SMOOTH * self._tol
        if self._is_rough and len(self.problem.y) > FEW_ROWS:
            return None
        return min(_ROOM_FOR_PRUNING_KINKED * self._tol, self._goal / 2)

    @property
    def _is_worth_polishing_kinks(self) -> bool:
        """Such Newton steps are dear, and gain little among many rows or under a rough dual. A deep
        network that is not narrow needs them to fit again after its inner layers have changed."""
        if self._atoms.is_narrow:
            return not self._is_rough and len(self.problem.y) <= FEW_ROWS
        return not self._is_rough or self.problem.depth > 2

    def other_duals(self) -> Iterable[Array]:
        return self._atoms.other_duals()

    def subclasses(self) -> list[Subclass]:
        return self._atoms.subclasses()

    def add(self, atoms: Neurons) -> None:
        self._columns.add(atoms)

    def rounds(self, schedule: Schedule) -> Iterator[float]:
        if self._settled is not None:
            if self._goal_at(self._settled.answer, schedule) >= self._goal:
                return
            self._resume(self._settled.atoms)  # a proof has come within reach

        record = _Record()
        last = None
        while True:
            answer = self.answered(self._accuracy)
            self._goal = self._goal_at(answer, schedule)
            priced, height = self._price_well(answer, last, schedule)
            record.update(priced, self._goal)
            yield priced.estimate
            if self._has_ended(priced, record, schedule):
                if (found := self._way_on(priced, record)) is None:
                    break
                priced = found
            with self.clock.stage("master"):
                self._columns.exchange(answer, priced.atoms, is_stalled=record.idle_rounds > 1)
            accuracy = min(self._accuracy, _ACCURACY_PER_EXCESS * (height - 1))
            self._accuracy = max(accuracy, self._tightest)
            last = priced

        if self._accuracy > _FOR_PRUNING:
            self.answered(_FOR_PRUNING)
        self._settled = priced
        self.dual = priced.answer.dual
        self.height = priced.height

    def learns_from_pruning(self, best: Pruned, before: float) -> bool:
        settled = self._settled
        if settled is None:
            return False
        if not best.fits and self._columns.leave_out_the_largest():
            self._settled = None
            self.objective = math.inf
            return True
        # Where search had stalled, the Newton steps of pruning may get further.
        before = min(before, settled.answer.objective)
        has_gained = settled.gap > self._goal and best.objective < before * (1 - self._goal)
        return has_gained and self._resume(union(settled.atoms, neurons_of(best.network)))

    def learns_from_proof(self, violators: Neurons) -> bool:
        if self._settled is None:
            return False
        with self.clock.stage("pricing"):
            atoms = self._columns.improved(self.dual, violators)
        return atoms is not None and self._resume(union(self._settled.atoms, atoms))

    def _resume(self, atoms: Neurons) -> bool:
        """Returns whether search goes on, with these atoms."""
        self._resumptions += 1
        if self._settled is None or self._resumptions >= _MOST_RESUMPTIONS:
            return False
        with self.clock.stage("master"):
            self._columns.exchange(self._settled.answer, atoms, is_stalled=False)
        self._settled = None
        self._accuracy = self._tightest
        return True

    def _goal_at(self, answer: Answer, schedule: Schedule) -> float:
        """The last digits cost most of the rounds, and only a proof has a use for them."""
        coarse = min(_UNPROVEN_GAP * self._tol * self._atoms.coarseness, _COARSEST_GAP)
        if coarse <= self._finest_goal or schedule.can_close(answer.dual, self.active_atoms):
            return self._finest_goal
        return coarse

    def _has_ended(self, priced: _Priced, record: _Record, schedule: Schedule) -> bool:
        is_spent = not len(priced.atoms) and self._accuracy <= self._tightest
        if priced.gap <= self._goal or is_spent:
            return True
        patience = self._atoms.patience
        if self._columns.has_basic_answer and self._goal >= _ROUGH_GOAL:
            patience = math.ceil(_PATIENCE_WHEN_SMOOTH * patience)
        if record.idle_rounds < patience:
            return False
        if record.idle_rounds >= _PATIENCE_BEFORE_PROOF:
            return True
        return not schedule.can_close(priced.answer.dual, self.active_atoms)

    def _price_well(
        self, answer: Answer, last: _Priced | None, schedule: Schedule
    ) -> tuple[_Priced, float]:
        """The round's result, and the height by which to choose the next accuracy."""
        priced = self._price(answer, effort=1)
        height = priced.height
        if last is not None:
            priced = self._steadied(priced, last)
        if priced.gap <= self._goal and not schedule.is_quick(answer.dual, self.active_atoms):
            priced = self._price_hard(priced.answer, self._goal)
            height = priced.height
        return priced, height

    def _price_hard(self, answer: Answer, gap: float) -> _Priced:
        """Until it shows a wider gap than this one."""
        for _ in range(self._atoms.hard_searches):
            priced = self._price(answer, _HARD_SEARCH)
            if priced.gap > gap:
                break
        return priced

    def _way_on(self, priced: _Priced, record: _Record) -> _Priced | None:
        """Where high atoms are easily missed, a search that has stalled looks hard for them too. It
        does so again only if that has lowered the objective."""
        has_gained = priced.answer.objective < record.last_stall * (1 - self._goal)
        if self._atoms.hard_searches == 1 or priced.gap <= self._goal or not has_gained:
            return None
        record.last_stall = priced.answer.objective
        record.idle_rounds = 0
        found = self._price_hard(priced.answer, _SWING * priced.gap)
        return found if found.gap > _SWING * priced.gap else None

    def _price(self, answer: Answer, effort: int) -> _Priced:
        problem = self.problem
        with self.clock.stage("pricing"):
            accuracy = max(_PRICING_ACCURACY * self._accuracy, FINEST)
            atoms, height = self._columns.price(answer, accuracy, effort)
            dual = repaired(problem.misfit, answer.dual, problem.free_basis)
            dual, scaled_height = of_order_one(dual, height)
            gain = float(np.vdot(dual, problem.y))
            estimate = problem.misfit.dual_value(dual, gain, scaled_height) if gain > 0 else 0.0
        return _Priced(answer, atoms, height, estimate)

    def _steadied(self, priced: _Priced, last: _Priced) -> _Priced:
        """Where tiny weights decide the dual, it swings long after the objective has settled. Then
        the best is taken of the new dual, the last and their blend."""
        answer = priced.answer
        last = replace(last, answer=replace(answer, dual=last.answer.dual))
        if not 0 < _SWING * last.gap < priced.gap:
            return priced
        dual = _INERTIA * last.answer.dual / max(last.height, 1.0) + (1 - _INERTIA) * answer.dual
        blend = self._price(replace(answer, dual=dual), effort=1)
        best = min(priced, last, blend, key=lambda each: each.gap)
        return replace(best, atoms=union(priced.atoms, blend.atoms))
