"""Seeds for a deep solve: the optima of smaller depth, and ReLU's when σ_∞ is ReLU.

With them among its atoms, a result is never worse than the theory says it should be.
"""

from dataclasses import replace

import numpy as np

from varspace.atoms.deep import lifted
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.engine.generation import Generation
from varspace.master.form import SolverFailure
from varspace.master.programme import OutOfReach
from varspace.model.activation import Activation
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem


class Ladder:
    """Solves the seed problems one after another, and can be resumed after a stop."""

    def __init__(self, problem: Problem, settings: Settings, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self._settings = replace(
            settings, proof="auto" if settings.proof == "full" else settings.proof
        )
        self._relu = Activation("relu")
        self.solved: dict[tuple[Activation, int], Neurons | None] = {}
        self._running: dict[tuple[Activation, int], Generation] = {}

    def seeds(self, activation: Activation, depth: int, search: bool) -> list[Neurons]:
        """Atoms for that problem. Without `search`, what is known so far is only lifted."""
        problem, seeds = replace(self._problem, activation=activation, depth=depth), []
        if depth == 2:
            return []
        if (below := self._optimum(activation, depth - 1, search)) is not None:
            seeds.append(lifted(problem, below))
        left, right = problem.sigma.at_infinity
        if problem.sigma.degree is None and left == 0 < right:
            relu = self._optimum(self._relu, depth, search)
            if relu is not None:
                seeds.append(Neurons(relu.rows, tuple(np.full(k, np.inf) for k in relu.widths)))
        return seeds

    def _optimum(self, activation: Activation, depth: int, search: bool) -> Neurons | None:
        key = (activation, depth)
        if key not in self.solved:
            problem = replace(self._problem, activation=activation, depth=depth)
            seeds = self.seeds(activation, depth, search)
            if key not in self._running:
                # Proofs repair what search misses, and for a kinked σ they are cheap.
                proof = self._settings.proof if problem.sigma.degree == 1 else "none"
                self._running[key] = Generation(
                    problem, replace(self._settings, proof=proof), self._clock
                )
                for atoms in (self._running[key].search.start(), *seeds):
                    self._running[key].add(atoms)
            self.solved[key] = self._finished(self._running[key], search)
        return self.solved[key]

    def _finished(self, generation: Generation, search: bool) -> Neurons | None:
        problem = generation.problem
        try:
            if search:
                generation.run(_rounds(problem, self._problem.depth))
            elif not generation.history:
                generation.solve_master(1e-6)
        except (OutOfReach, SolverFailure):
            pass  # a deeper class may still fit
        generation.prune()
        return generation.best.fit.neurons if generation.best else None


def _rounds(problem: Problem, final_depth: int) -> int:
    """A count, so that the seeds leave most of the default time to the final depth."""
    n = len(problem.y)
    if problem.depth == 2:
        return int(np.clip(2e6 / n**2, 8, 60))
    return int(np.clip(1e5 / (n**2 * (final_depth - 2)), 3, 40))
