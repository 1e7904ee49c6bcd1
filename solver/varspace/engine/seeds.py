"""A deep solve starts from the optima of simpler classes, and from a trained network.

So it is never worse than the theory says, and if time runs out, a simpler network is at hand.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varspace.bounds.schedule import DEFAULT_BUDGET, Schedule
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.descent.cost import Target
from varspace.descent.training import trained
from varspace.engine.driver import Driver
from varspace.engine.rectified import problems_of_inputs, rectified
from varspace.engine.routes import atoms_for, master_for
from varspace.master.reach import with_best_free_part
from varspace.model.activations.activation import Activation
from varspace.model.carrying import carried_up
from varspace.model.network.network import Network, neurons_of
from varspace.model.outputs import by_output, length
from varspace.model.problem import Problem
from varspace.pricing.generation import ColumnGeneration
from varspace.pricing.masters import Answer

_STARTS = 4  # of training
_STARTS_OF_SEEDS = 2
_TRAINED_OUTPUTS = 3
# With fewer rows, in all or for each first-layer weight, pricing alone finds the narrow networks.
_LEAST_ROWS = 64
_ROWS_PER_WEIGHT = 8
# Rounds times N², and the least and most rounds: the seeds leave most of the time to the solve.
_SHALLOW_ROUNDS = (2e6, 8, 60)
_DEEP_ROUNDS = (1e5, 3, 40)
_ROUNDS_OF_AN_INPUT = 60  # of a single neuron, which is of use only if it is exact

Key = tuple[Activation, int]


def _key(problem: Problem) -> Key:
    return problem.activation, problem.depth


@dataclass(frozen=True)
class Seed:
    network: Network
    dual: Array


class Seeds:
    """Solves each subclass once."""

    def __init__(self, problem: Problem, settings: Settings, clock: Clock) -> None:
        self._problem = problem
        self._settings = settings
        self._clock = clock
        self._given: dict[Key, Seed] = {}
        self._drivers: dict[Key, Driver] = {}

    def know(self, problem: Problem, seed: Seed) -> None:
        """A fit of this class or of a subclass. It is of no use if it has its own origin."""
        if (seed.network.input_shift == self._problem.input_map[0]).all():
            self._given[_key(problem)] = seed

    def give_to(self, driver: Driver, starts: int = _STARTS) -> None:
        master = driver.master
        if (own := self._given.get(_key(master.problem))) is not None:
            master.add(neurons_of(own.network))
        for subclass in master.subclasses():
            network = self._optimum(subclass.problem, subclass.is_worth_proving)
            self._clock.check()
            if network is not None:
                master.add(subclass.embed(neurons_of(network)))
        if self._is_worth_training(driver):
            self._add_single_neurons(driver)
            self._train(driver, starts)

    @staticmethod
    def _is_worth_training(driver: Driver) -> bool:
        """A class has no loss of its own to train on."""
        rows, d = driver.problem.X.shape
        is_long = rows >= max(_LEAST_ROWS, _ROWS_PER_WEIGHT * (d + 1))
        is_deep = bool(driver.master.subclasses())
        return is_deep and is_long and not driver.problem.loss.takes_classes

    def solve_shallowest(self) -> None:
        """Depth 2 is quick, and its fit can be carried up if nothing deeper is found."""
        if self._problem.depth > 2 and not (self._given or self._drivers):
            shallow = self._problem.at_depth(2)
            self._optimum(shallow, is_worth_proving=False)

    def prune_the_unfinished(self, seconds: float) -> None:
        """After a stop."""
        for driver in self._drivers.values():
            driver.prune(seconds)

    def at_hand(self) -> Iterator[Seed]:
        """The fits so far, as networks of the problem's own class."""
        seeds = list(self._given.values())
        seeds += [Seed(d.best.network, d.dual) for d in self._drivers.values() if d.best]
        for seed in seeds:
            network = carried_up(seed.network, self._problem)
            if network is not None:
                yield Seed(network, seed.dual)

    def _optimum(self, problem: Problem, is_worth_proving: bool) -> Network | None:
        key = _key(problem)
        if key in self._given:
            return self._given[key].network
        if key not in self._drivers:
            self._solve(problem, is_worth_proving)
        best = self._drivers[key].best
        return None if best is None else best.network

    def _solve(self, problem: Problem, is_worth_proving: bool) -> None:
        settings = self._settings
        budget = DEFAULT_BUDGET if is_worth_proving and settings.proof != "none" else 0.0
        master = master_for(problem, settings, self._clock)
        driver = Driver(master, Schedule(problem, (budget,), self._clock), settings)
        self._drivers[_key(problem)] = driver
        self.give_to(driver, _STARTS_OF_SEEDS)
        driver.run(self._rounds(problem))

    def _rounds(self, problem: Problem) -> int:
        """A count, since the clock must decide nothing."""
        work, least, most = _DEEP_ROUNDS if problem.depth > 2 else _SHALLOW_ROUNDS
        sharing = self._problem.depth - 2 if problem.depth > 2 else 1
        return int(np.clip(work / sharing / len(problem.y) / problem.y.size, least, most))

    def _add_single_neurons(self, driver: Driver) -> None:
        for problem in problems_of_inputs(driver.problem):
            atoms = atoms_for(problem, self._settings.seed, self._clock)
            schedule = Schedule(problem, (0.0,), self._clock)
            inner = Driver(ColumnGeneration(atoms, self._settings), schedule, self._settings)
            inner.run(_ROUNDS_OF_AN_INPUT)
            self._clock.check()
            if inner.incumbent is not None:
                driver.master.add(rectified(inner.incumbent.network))

    def _train(self, driver: Driver, starts: int) -> None:
        problem = driver.problem
        answer = driver.rough_answer()
        if answer is None or not answer.weights.any():
            return
        values = answer.neurons.values(problem.sigma, problem.design) @ answer.weights
        fitted = with_best_free_part(problem, values)
        random = np.random.default_rng([self._settings.seed, problem.depth])
        with self._clock.stage("pricing"):
            for single, target, norm in _each_output(problem, fitted, answer):
                for network in trained(single, target, norm, starts, random, self._clock):
                    driver.master.add(network.neurons)


def _each_output(
    problem: Problem, fitted: Array, answer: Answer
) -> Iterator[tuple[Problem, Target, float]]:
    """Training takes one output, with the norm of a network that fits it. Outputs that share their
    neurons show them each by itself, so the first few principal axes serve."""
    norms = np.abs(by_output(answer.weights)).sum(axis=1)
    if not problem.has_several_outputs:
        yield problem, Target.of(problem, fitted, answer.dual), float(norms[0])
        return
    model = problem.misfit.least_squares(fitted)
    softness: Array | float = 0.0
    if model is not None and not problem.loss.interpolates:
        softness = model.multiplier(length(answer.dual.T / model.scales)) / model.scales**2
    for y, norm in zip(problem.y.T[:_TRAINED_OUTPUTS], norms, strict=False):
        if norm > 0:
            share = norm / length(norms)  # of the dual's height, and so of the penalty
            yield problem.with_targets(y), Target(y, y, share * softness), float(norm)
