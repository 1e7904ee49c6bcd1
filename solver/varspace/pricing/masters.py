"""What the driver asks of a master, and the masters that need no pricing."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from varspace.bounds.schedule import Schedule
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import SAME_OBJECTIVE
from varspace.master.choice import programme_for
from varspace.master.reach import OutOfReach, with_best_free_part
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem
from varspace.pruning.groups import pruner_for
from varspace.pruning.pruned import Pruned


@dataclass(frozen=True)
class Answer:
    """A combination of atoms, and a dual p with |p·a| ≤ 1 on the master's atoms. Unverified."""

    neurons: Neurons
    weights: Array
    dual: Array
    objective: float


@dataclass(frozen=True)
class Subclass:
    """A simpler problem whose networks are, through `embed`, networks of this one."""

    problem: Problem
    embed: Callable[[Neurons], Neurons]
    is_worth_proving: bool  # proofs find what search misses, but only some are cheap


class Master(ABC):
    """The defaults suit one that holds every atom from the start, and so needs one round."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem = problem
        self.clock = clock
        self.dual = np.zeros_like(problem.y)  # the one to prove
        self.height = 1.0  # the greatest |p·a| seen for that dual
        self.objective = math.inf  # the least so far
        self.unpruned: Answer | None = None  # the best answer, until the driver has pruned it
        self.round_seconds = 0.0  # of the last programme, which tells how long pruning will take

    @property
    @abstractmethod
    def size(self) -> int:
        """How many atoms it holds."""

    @abstractmethod
    def solve(self, accuracy: float) -> Answer:
        """Raises `OutOfReach` if nothing fits, and `SolverFailure`."""

    @abstractmethod
    def prune(self, answer: Answer) -> Iterator[Pruned]:
        """Ever narrower networks from an answer, so that a stop at any moment leaves one."""

    @property
    def active_atoms(self) -> int:
        """At most how many atoms an answer needs."""
        return len(self.problem.y)

    @property
    def out_of_reach(self) -> OutOfReach | None:
        """What all its atoms together missed, if it then went on with some of them."""
        return None

    def rounds(self, schedule: Schedule) -> Iterator[float]:
        """Works until nothing more is to be gained. After each round of pricing, it yields the
        lower bound that would hold if search had found the highest atom."""
        if self.objective == math.inf:
            self.answered(SAME_OBJECTIVE)
        yield from ()

    def answered(self, accuracy: float) -> Answer:
        """`solve`, keeping the answer unless it is worse than an earlier one."""
        started = self.clock.elapsed
        with self.clock.stage("master"):
            answer = self.solve(accuracy)
        self.round_seconds = self.clock.elapsed - started
        if answer.objective >= self.objective * (1 + accuracy):
            self.objective += self._hidden_cost(answer.dual)
        if answer.objective < self.objective * (1 + accuracy):
            self.unpruned = answer
            self.dual = answer.dual
            self.objective = min(answer.objective, self.objective)
        return answer

    def _hidden_cost(self, dual: Array) -> float:
        """What the best answer lacks of its constraint, priced by a later dual. A loose solve can
        owe a low objective to a small violation that is dear to repair."""
        problem = self.problem
        best = self.unpruned
        if best is None or problem.loss.is_penalised:
            return 0.0
        values = best.neurons.values(problem.sigma, problem.design) @ best.weights
        repaired = best.objective + problem.repair_cost(dual, with_best_free_part(problem, values))
        return max(repaired - self.objective, 0.0)

    def other_duals(self) -> Iterable[Array]:
        """Duals besides its own that may give a bound at no cost."""
        return ()

    def subclasses(self) -> list[Subclass]:
        """With their optima among its atoms, a result is never worse than the theory says."""
        return []

    def add(self, atoms: Neurons) -> None:  # noqa: B027
        """Consider these atoms too."""

    def learns_from_pruning(self, best: Pruned, before: float) -> bool:
        """Whether the pruned network shows a way on. `before` was the objective until then."""
        return False

    def learns_from_proof(self, violators: Neurons) -> bool:
        """Whether it has taken in atoms that broke a proof, and so has more rounds to run."""
        return False


class FixedDictionary(Master):
    """The best combination of these atoms and no others."""

    def __init__(
        self,
        problem: Problem,
        clock: Clock,
        atoms: Callable[[], Neurons],
        backend: str,
        other_duals: Callable[[], Iterable[Array]],
    ) -> None:
        super().__init__(problem, clock)
        self._atoms = atoms
        self._backend = backend
        self._other_duals = other_duals
        self._size = 0

    @property
    def size(self) -> int:
        return self._size

    def solve(self, accuracy: float) -> Answer:
        problem = self.problem
        atoms = union(self._atoms())
        self._size = len(atoms)
        programme = programme_for(problem, self._backend, self.clock)
        optimum = programme.solve(atoms.values(problem.sigma, problem.design), accuracy)
        return Answer(atoms, optimum.weights, optimum.dual, optimum.objective)

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        """Merged neurons would not be of the dictionary."""
        yield pruner_for(
            self.problem, answer.neurons, answer.weights, answer.dual, self.clock
        ).result()

    def other_duals(self) -> Iterable[Array]:
        return self._other_duals()
