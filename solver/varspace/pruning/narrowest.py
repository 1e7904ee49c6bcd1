"""The search for the fewest neurons within a slack of a network's objective."""

from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import SAME_OBJECTIVE
from varspace.descent.cost import Cost, Target
from varspace.descent.growth import grown
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import Continuation, descend
from varspace.master.choice import programme_for
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons
from varspace.model.network.normal_form import normal_form_fault
from varspace.model.problem import Problem
from varspace.pruning.pruned import Pruned
from varspace.pruning.pruner import Pruner
from varspace.pruning.remove import removals, without

# The counts and shares were tuned on the benchmark.
_FIRST_SHARE = 0.12  # of the neurons, which are taken out at once
_MOST_REFUSALS = 5  # of single neurons in a row
_STEPS = 10  # after a removal, and as many after new weights have come in
_BACK_TO_KINKS = Continuation(stages=4, steps=12, tighter=0.15, sharper=0.35)


class Search:
    """Its networks have an objective between `floor` and (1 + slack) times that of `start`."""

    def __init__(
        self, problem: Problem, start: Pruned, dual: Array, floor: float, slack: float, clock: Clock
    ) -> None:
        self._problem = problem
        self._start = start
        self._dual = dual
        self._floor = floor
        self._slack = slack
        self._clock = clock
        self._random = np.random.default_rng(0)
        # What descent may lose to a loose fit and to smoothed kinks, and the gain that it still
        # works for, are shares of the slack.
        self._looseness = float(np.clip(0.001 * slack, 1e-8, 1e-4))
        self._smoothing = float(np.clip(0.1 * slack, 1e-5, 1e-2))
        self._gain = float(np.clip(0.003 * slack, 1e-7, 1e-3))

    def networks(self) -> Iterator[Pruned]:
        """Ever narrower ones. Many neurons go at once, and fewer whenever the result is refused."""
        problem = self._problem
        best = self._start
        if not best.network.norm:
            return
        network = self._soft_start()
        target = Target.of(problem, best.fitted, self._dual)
        cost = Cost.near(target, problem, best.network.norm, self._looseness, self._smoothing)
        room = self._slack * best.objective / problem.misfit.norm_price
        ceiling = cost(self._recovered(network, cost)) + room

        count = network.size
        refusals = 0
        ranked = removals(network, cost, self._clock)
        while refusals < min(_MOST_REFUSALS, len(ranked)):
            count = min(count, int(_FIRST_SHARE * network.size) + 1)
            trial = self._recovered(without(network, ranked[refusals:], count), cost)
            pruned = None
            if cost(trial) <= ceiling:
                trial = self._sharp(trial, cost)
                pruned = self._pruned(trial.neurons)
            if pruned is not None and self._improves(pruned, best):
                best = pruned
                yield best
                network = trial
                refusals = 0
                ranked = removals(network, cost, self._clock) if network.size else []
            elif count > 1:
                count //= 2
            else:
                refusals += 1

    def _soft_start(self) -> SoftNetwork:
        problem = self._problem
        output = self._start.network.output
        neurons = neurons_of(self._start.network)
        of_free_part = self._start.fitted - neurons.values(problem.sigma, problem.design) @ output
        return SoftNetwork.of(problem, neurons, output, of_free_part @ problem.free_basis)

    def _recovered(self, network: SoftNetwork, cost: Cost) -> SoftNetwork:
        """After descent, in which the neurons may also take inputs that they did not have."""
        network = descend(network, cost, _STEPS, self._gain, self._clock)
        if not network.size:
            return network
        network = grown(network, cost, self._random, has_new_neurons=False)
        return descend(network, cost, _STEPS, self._gain, self._clock)

    def _sharp(self, network: SoftNetwork, cost: Cost) -> SoftNetwork:
        """Descent has already settled under this cost, so the way back begins with the next."""
        cost = _BACK_TO_KINKS.next_cost(network, cost)
        return _BACK_TO_KINKS.run(network, cost, self._gain, self._clock)

    def _pruned(self, neurons: Neurons) -> Pruned | None:
        """The best network of these neurons, if any fits."""
        problem = self._problem
        atoms = neurons.values(problem.sigma, problem.design)
        try:
            optimum = programme_for(problem, "auto", self._clock).solve(atoms, SAME_OBJECTIVE)
            pruner = Pruner(problem, neurons, optimum.weights, optimum.dual, self._clock)
            return pruner.result(self._start.unmerged_widths)
        except (OutOfReach, SolverFailure):
            return None

    def _improves(self, pruned: Pruned, best: Pruned) -> bool:
        return (
            pruned.fits
            and self._floor <= pruned.objective <= (1 + self._slack) * self._start.objective
            and sum(pruned.network.widths) < sum(best.network.widths)
            and normal_form_fault(neurons_of(pruned.network), self._problem.parameters) is None
        )
