"""The fewest neurons that search can find within a slack of a solution's objective."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.common import checks, limits
from varspace.common.clock import Clock
from varspace.common.errors import InputError, Interrupted, StoppedWarning
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.common.tolerances import SAME_OBJECTIVE
from varspace.descent import thinning
from varspace.descent.cost import Aim, Cost
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import descend, sharpened
from varspace.master.choice import programme_for
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.model.network.network import neurons_of
from varspace.model.network.normal_form import normal_form_fault
from varspace.pruning.pruned import Pruned
from varspace.pruning.pruner import Pruner
from varspace.results.outcome import Round, problem_of
from varspace.results.solution import Solution

# As shares of the slack, and their ranges: what descent may lose to a loose fit and to blurred
# kinks, and the gain that it still works for. They were tuned on the benchmark.
_LOOSENESS, _BLUR, _GAIN = (0.001, 1e-8, 1e-4), (0.1, 1e-5, 1e-2), (0.003, 1e-7, 1e-3)
_FIRST_SHARE = 0.12  # of the neurons, which are taken out at once
_MOST_REFUSALS = 5  # of single neurons in a row
_STAGES, _STEPS, _TIGHTER, _SHARPER = 4, 12, 0.15, 0.35  # on the way back to sharp kinks


def narrowest(fit: Solution, slack: float = 1e-3, *, time_limit: float = 60.0) -> Solution:
    """A solution of the same problem with as few neurons, over all layers, as search can find.

    Its objective is at most (1 + slack) times that of `fit`, whose lower bound it keeps. So its
    status is "optimal" only if its own gap is within `tol`. That no narrower network exists is not
    proven. If the time limit ends the search, it warns with `StoppedWarning`.
    """
    if not isinstance(fit, Solution):
        raise InputError(f"narrowest takes a Solution from solve or load, not {type(fit).__name__}")
    slack = checks.as_number(slack, option("slack"), low=0)
    check_rows(len(fit.y))
    search = _Search(fit, slack, Clock(Settings(time_limit=time_limit).time_limit))
    try:
        with (
            one_blas_thread(),
            np.errstate(all="ignore"),
            suppress(np.linalg.LinAlgError),
            search.clock.child(),
        ):
            search.run()
    except KeyboardInterrupt:
        raise Interrupted(search.solution(is_stopped=True)) from None
    if search.clock.has_cut_work:
        limit = option("time_limit", time_limit)
        warnings.warn(
            StoppedWarning(limit + " ended the search for a narrower network"), stacklevel=2
        )
    return search.solution(search.clock.has_cut_work)


def check_rows(rows: int) -> None:
    if rows > limits.MAX_ROWS:
        raise InputError(
            f"the search for a narrower network takes at most {limits.MAX_ROWS:,} rows, not "
            f"{rows:,}; fit a subsample"
        )


class _Search:
    def __init__(self, fit: Solution, slack: float, clock: Clock) -> None:
        self._fit, self._problem, self._slack, self.clock = fit, problem_of(fit), slack, clock
        self._random = np.random.default_rng(0)
        self._best: Pruned | None = None
        self._gain = self._share(_GAIN)

    def _share(self, rule: tuple[float, float, float]) -> float:
        return float(np.clip(rule[0] * self._slack, *rule[1:]))

    def run(self) -> None:
        problem, network = self._problem, self._fit.network
        if not network.norm:
            return
        neurons, fitted = neurons_of(network), problem.fitted(network)
        free = (
            fitted - neurons.values(problem.sigma, problem.design) @ network.output
        ) @ problem.free_basis
        aim = Aim.of(problem, fitted, self._fit.dual)
        cost = Cost.near(aim, problem, network.norm, self._share(_LOOSENESS), self._share(_BLUR))
        self._thin(SoftNetwork.of(problem, neurons, network.output, free), cost)

    def _thin(self, network: SoftNetwork, cost: Cost) -> None:
        """Take out many neurons at once, and fewer whenever the result is refused."""
        room = self._slack * self._fit.objective / self._problem.misfit.norm_price
        ceiling = cost(self._recovered(network, cost)) + room
        count, refusals = network.size, 0
        ranked = thinning.removals(network.blurred(cost.blur), cost)
        while refusals < min(_MOST_REFUSALS, len(ranked)):
            count = min(count, int(_FIRST_SHARE * network.size) + 1)
            trial = self._recovered(thinning.without(network, ranked[refusals:], count), cost)
            if cost(trial) <= ceiling and self._keeps(trial := self._sharp(trial, cost)):
                network, refusals = trial, 0
                ranked = thinning.removals(network.blurred(cost.blur), cost) if network.size else []
            elif count > 1:
                count //= 2
            else:
                refusals += 1

    def _recovered(self, network: SoftNetwork, cost: Cost) -> SoftNetwork:
        return thinning.recovered(network, cost, self._gain, self._random, self.clock)

    def _sharp(self, network: SoftNetwork, cost: Cost) -> SoftNetwork:
        for _ in range(_STAGES):
            cost = cost.tightened(network, _TIGHTER, _SHARPER)
            network = descend(network, cost, _STEPS, self._gain, self.clock)
        return sharpened(network, cost.aim, self.clock)

    def _keeps(self, network: SoftNetwork) -> bool:
        """Whether its neurons give the narrowest network so far that is within the slack."""
        problem, fit, neurons = self._problem, self._fit, network.neurons
        try:
            atoms = neurons.values(problem.sigma, problem.design)
            optimum = programme_for(problem, "auto", self.clock).solve(atoms, SAME_OBJECTIVE)
            pruner = Pruner(problem, neurons, optimum.weights, optimum.dual, self.clock)
            pruned = pruner.result(fit.unmerged_widths)
        except (OutOfReach, SolverFailure):
            return False
        is_kept = (
            pruned.fits
            # Below a proven bound, a network would owe that to its residual.
            and fit.lower_bound <= pruned.objective <= (1 + self._slack) * fit.objective
            and sum(pruned.network.widths) < sum((self._best or fit).network.widths)
            and normal_form_fault(neurons_of(pruned.network), problem.parameters) is None
        )
        self._best = pruned if is_kept else self._best
        return is_kept

    def solution(self, is_stopped: bool) -> Solution:
        fit, best = self._fit, self._best
        if best is None:
            return replace(fit, status="stopped") if is_stopped and fit.status != "optimal" else fit
        status = "stopped" if is_stopped else "converged" if fit.status == "optimal" else fit.status
        if (
            fit.status != "restricted"
            and best.objective - fit.lower_bound <= fit.tol * best.objective
        ):
            status = "optimal"
        last = Round(best.objective, min(fit.history[-1].estimate, best.objective), fit.lower_bound)
        return replace(fit, network=best.network, status=status, history=(*fit.history, last))
