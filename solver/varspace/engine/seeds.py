"""First atoms for a solve: the optima of its atom set's subclasses, and a trained network."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.atoms.base import Subclass
from varspace.atoms.choice import atoms_for, master_for
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.descent.cost import Aim
from varspace.descent.training import trained
from varspace.engine.driver import Driver
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach, with_best_free_part
from varspace.model.activation import Activation
from varspace.model.network import neurons_of
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem

HURRIED_ACCURACY = 1e-6
"""Of the one master that is solved after a stop."""

# Rounds times N², and the least and most rounds: the seeds leave most of the time to the solve.
_SHALLOW_ROUNDS, _DEEP_ROUNDS = (2e6, 8, 60), (1e5, 3, 40)

# With fewer rows, in all or for each first-layer weight, pricing alone finds the narrow networks.
_LEAST_TRAINED_ROWS, _TRAINED_ROWS_PER_WEIGHT = 64, 8
_STARTS = 4  # of training
_ROUGH_ACCURACY = 1e-2

Key = tuple[Activation, int]


def _key(problem: Problem) -> Key:
    return problem.activation, problem.depth


class Seeds:
    """Solves each subclass once, and can be resumed after a stop."""

    def __init__(self, problem: Problem, settings: Settings, clock: Clock) -> None:
        self._inner_layers, self._clock = problem.depth - 2, clock
        self._settings = replace(settings, proof="auto") if settings.proof == "full" else settings
        self._optima: dict[Key, Neurons | None] = {}
        self._drivers: dict[Key, Driver] = {}

    def know(self, problem: Problem, optimum: Neurons) -> None:
        self._optima[_key(problem)] = optimum

    def known(self, problem: Problem) -> Neurons | None:
        return self._optima.get(_key(problem))

    def give_to(self, driver: Driver, in_a_hurry: bool = False) -> None:
        """In a hurry, nothing is searched for: what is known so far is only carried up."""
        for subclass in driver.atoms.subclasses():
            if (key := _key(subclass.problem)) not in self._optima:
                self._optima[key] = self._optimum(subclass, in_a_hurry)
            if (optimum := self._optima[key]) is not None:
                driver.master.add(subclass.embed(optimum))
        if driver.atoms.subclasses() and not in_a_hurry:
            self._train(driver)

    def _train(self, driver: Driver) -> None:
        problem, random = driver.problem, driver.atoms.random
        if len(problem.y) < max(_LEAST_TRAINED_ROWS, _TRAINED_ROWS_PER_WEIGHT * (problem.d + 1)):
            return
        with suppress(OutOfReach, SolverFailure):
            answer = driver.solve_master(_ROUGH_ACCURACY)
            fitted = with_best_free_part(
                problem, driver.atoms.values(answer.neurons) @ answer.weights
            )
            aim, norm = Aim.of(problem, fitted, answer.dual), float(np.abs(answer.weights).sum())
            with self._clock.stage("pricing"):
                for network in (
                    trained(problem, aim, norm, _STARTS, random, self._clock) if norm else ()
                ):
                    driver.master.add(network.neurons)

    def _optimum(self, subclass: Subclass, in_a_hurry: bool) -> Neurons | None:
        problem, settings = subclass.problem, self._settings
        if (driver := self._drivers.get(_key(problem))) is None:
            settings = settings if subclass.is_worth_proving else replace(settings, proof="none")
            atoms = atoms_for(problem, settings.seed, self._clock)
            driver = Driver(atoms, master_for(atoms, settings), settings)
            self._drivers[_key(problem)] = driver
        if driver.master.is_priced:
            self.give_to(driver, in_a_hurry)
        with suppress(OutOfReach, SolverFailure):  # the larger class may still fit
            if not in_a_hurry:
                driver.run(self._rounds(driver))
            elif not driver.history:
                driver.solve_master(HURRIED_ACCURACY)
        with suppress(SolverFailure):
            driver.prune()
        return None if driver.best is None else neurons_of(driver.best.network)

    def _rounds(self, driver: Driver) -> int:
        """A count, since the clock must decide nothing."""
        is_deep = bool(driver.atoms.subclasses())
        work, least, most = _DEEP_ROUNDS if is_deep else _SHALLOW_ROUNDS
        sharing = self._inner_layers if is_deep else 1
        return int(np.clip(work / sharing / len(driver.problem.y) ** 2, least, most))
