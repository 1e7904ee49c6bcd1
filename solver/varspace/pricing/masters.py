"""What the driver asks of a master programme."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from varspace.common.checks import Array
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pruning.pruned import Pruned


@dataclass(frozen=True)
class Answer:
    """A combination of atoms, and a dual p with |p·a| ≤ 1 on the master's atoms. Unverified."""

    neurons: Neurons
    weights: Array
    dual: Array
    objective: float


class Master(ABC):
    """The defaults suit an exact programme: it holds every atom, so one round is all it needs."""

    is_priced = False  # whether search can find atoms that it lacks

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @property
    @abstractmethod
    def size(self) -> int:
        """How many atoms it holds."""

    @property
    def summits(self) -> int:
        """At most how many atoms an answer needs."""
        return len(self.problem.y)

    @abstractmethod
    def solve(self, accuracy: float) -> Answer:
        """Raises `OutOfReach` if nothing fits, and `SolverFailure`."""

    @abstractmethod
    def prune(self, answer: Answer) -> Iterator[Pruned]:
        """Ever narrower networks from an answer, so that a stop at any moment leaves one."""

    def other_duals(self) -> Iterable[Array]:
        """Duals besides its own that may give a bound at no cost."""
        return ()

    def add(self, atoms: Neurons) -> None:  # noqa: B027
        """Consider these atoms too."""

    def price(self, answer: Answer, accuracy: float, effort: int) -> tuple[Neurons, float]:
        """If it `is_priced`: atoms that would lower the objective, and the greatest |p·a| seen."""
        raise NotImplementedError

    def improved(self, dual: Array, violators: Neurons) -> Neurons | None:
        """The atoms to add after a proof failed on these; None if no more can be added."""
        return None

    def leave_out_the_largest(self) -> bool:
        """Give up the atoms that are far larger than the rest. Returns whether there were any.

        Far from 0, a neuron that bends among the data is tiny beside the others. Those can then
        serve only by cancelling one another, in digits that a double does not have.
        """
        return False

    def exchange(self, answer: Answer, atoms: Neurons, is_stalled: bool) -> None:
        """Add atoms, and drop what the answer shows to be useless."""
        self.add(atoms)
