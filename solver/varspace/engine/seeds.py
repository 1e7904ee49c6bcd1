"""First atoms for a solve: the optima of its atom set's subclasses, and a trained network."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.pricing.base import AtomSet, Subclass
from varspace.engine.routes import atoms_for, master_for
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.descent.cost import Aim
from varspace.descent.training import trained
from varspace.engine.driver import Driver
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach, with_best_free_part
from varspace.model.activations.activation import Activation
from varspace.model.network.network import Network, neurons_of
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem

# Rounds times N², and the least and most rounds: the seeds leave most of the time to the solve.
_SHALLOW_ROUNDS, _DEEP_ROUNDS = (2e6, 8, 60), (1e5, 3, 40)

# With fewer rows, in all or for each first-layer weight, pricing alone finds the narrow networks.
_LEAST_ROWS, _ROWS_PER_WEIGHT = 64, 8
_STARTS, _STARTS_OF_SEEDS = 4, 2  # of training
_ROUGH_ACCURACY = 1e-2

Key = tuple[Activation, int]


def _key(problem: Problem) -> Key:
    return problem.activation, problem.depth


class Seeds:
    """Solves each subclass once."""

    def __init__(self, problem: Problem, settings: Settings, clock: Clock) -> None:
        self._problem = problem
        self._inner_layers, self._clock = problem.depth - 2, clock
        self._given: dict[Key, Network] = {}
        self._settings = replace(settings, proof="auto") if settings.proof == "full" else settings
        self._optima: dict[Key, Neurons | None] = {}
        self._drivers: dict[Key, Driver] = {}

    def know(self, problem: Problem, optimum: Network) -> None:
        """A fit of this class or of a subclass. It is of no use if it has its own origin."""
        if (optimum.input_shift == self._problem.input_map[0]).all():
            self._given[_key(problem)] = optimum

    def known(self, problem: Problem) -> Neurons | None:
        network = self._given.get(_key(problem))
        return None if network is None else neurons_of(network)

    @property
    def networks(self) -> list[Network]:
        """The fits at hand that have the problem's activation."""
        found = (driver.best.network for driver in self._drivers.values() if driver.best)
        networks = (*self._given.values(), *found)
        return [each for each in networks if each.activation == self._problem.activation]

    def solve_shallowest(self) -> None:
        """Depth 2 is quick, and its fit can be carried up if nothing deeper is found."""
        if self._problem.depth > 2 and not self.networks:
            shallow = self._problem.at_depth(2)
            self._solved(shallow, is_worth_proving=shallow.sigma.degree == 1)

    def prune_the_unfinished(self) -> None:
        """After a stop, where no subclass has a network yet."""
        for driver in self._drivers.values():
            if not self.networks:
                driver.prune()

    def give_to(self, driver: Driver, starts: int = _STARTS) -> None:
        for subclass in driver.atoms.subclasses():
            if (optimum := self._optimum(subclass)) is not None:
                driver.master.add(subclass.embed(optimum))
        rows, d = driver.problem.X.shape
        if driver.atoms.subclasses() and rows >= max(_LEAST_ROWS, _ROWS_PER_WEIGHT * (d + 1)):
            with suppress(OutOfReach, SolverFailure):
                _train(driver, starts)

    def at_hand(self, atoms: AtomSet) -> list[Neurons]:
        """After a stop: the best that is known of each subclass, carried up with no search."""
        return [
            subclass.embed(neurons)
            for subclass in atoms.subclasses()
            for neurons in self._best_so_far(subclass.problem)
        ]

    def _best_so_far(self, problem: Problem) -> list[Neurons]:
        if (given := self.known(problem)) is not None:
            return [given]
        if (key := _key(problem)) not in self._optima:
            driver = self._drivers.get(key)
            found = driver.neurons_in_use() if driver and driver.history else None
            parts = [found] if found else self.at_hand(atoms_for(problem, 0, self._clock))
            self._optima[key] = union(*parts) if parts else None
        return [] if (optimum := self._optima[key]) is None else [optimum]

    def _optimum(self, subclass: Subclass) -> Neurons | None:
        if (given := self.known(subclass.problem)) is not None:
            return given
        if (key := _key(subclass.problem)) not in self._optima:
            best = self._solved(subclass.problem, subclass.is_worth_proving).best
            self._optima[key] = None if best is None else neurons_of(best.network)
        return self._optima[key]

    def _solved(self, problem: Problem, is_worth_proving: bool) -> Driver:
        if (key := _key(problem)) in self._drivers:
            return self._drivers[key]
        settings = self._settings if is_worth_proving else replace(self._settings, proof="none")
        atoms = atoms_for(problem, settings.seed, self._clock)
        driver = self._drivers[key] = Driver(atoms, master_for(atoms, settings), settings)
        if driver.master.is_priced:
            self.give_to(driver, _STARTS_OF_SEEDS)
        with suppress(OutOfReach, SolverFailure):  # the larger class may still fit
            driver.run(self._rounds(driver))
        with suppress(SolverFailure):
            driver.prune()
        return driver

    def _rounds(self, driver: Driver) -> int:
        """A count, since the clock must decide nothing."""
        is_deep = bool(driver.atoms.subclasses())
        work, least, most = _DEEP_ROUNDS if is_deep else _SHALLOW_ROUNDS
        sharing = self._inner_layers if is_deep else 1
        return int(np.clip(work / sharing / len(driver.problem.y) ** 2, least, most))


def _train(driver: Driver, starts: int) -> None:
    problem, atoms = driver.problem, driver.atoms
    answer = driver.solve_master(_ROUGH_ACCURACY)
    if not (norm := float(np.abs(answer.weights).sum())):
        return
    fitted = with_best_free_part(problem, atoms.values(answer.neurons) @ answer.weights)
    aim = Aim.of(problem, fitted, answer.dual)
    with driver.clock.stage("pricing"):
        for network in trained(problem, aim, norm, starts, atoms.random, driver.clock):
            driver.master.add(network.neurons)
