"""Where the driver leaves a wide gap, the semidefinite relaxation finds a dual of its own."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.settings import Settings
from varspace.engine.driver import Driver
from varspace.model.problem import Problem
from varspace.bounds.schedule import Certificate
from varspace.bounds.semidefinite.effort import Effort
from varspace.bounds.semidefinite.prover import Semidefinite

_SECONDS = {"auto": 10.0, "full": 90.0}  # estimated, for the first pass
_KEPT_SHARE = 0.15  # of the time limit
_SHORTEST_PASS = 700  # iterations; rather than have fewer, rows are left out
_FEWEST_ROWS = 12  # a smaller subset seldom beats the formulas
_MOST_PASSES = 8  # under "full"
_SETTLED = 1e-3  # the relative gain of a pass below which no further one is run
# H is stored this much higher. `verify` has no multipliers, and must find some for this height:
# with this room it does so long before the solver has converged, on any machine.
_ROOM = {"auto": 5e-3, "full": 2e-3}

# The share of the objective that the relaxation seldom exceeds, up to each number of inputs.
_CEILINGS = ((1, 0.5), (5, 0.7), (math.inf, 0.95))
_FEW_INPUTS = 4  # up to here, the tight provers do better at depth 2


def bound_by_relaxation(driver: Driver, settings: Settings) -> None:
    problem, best = driver.problem, driver.best
    if best is None or not best.fits or (norm := float(np.abs(best.network.output).sum())) == 0:
        return
    if not _expects_gain(problem, driver.bound.value / best.objective, settings):
        return
    order = np.argsort(-np.abs(driver.dual), kind="stable")
    left = max(driver.bound.budget - driver.bound.spent, 0.0)
    seconds = _SECONDS | {"auto": min(_SECONDS["auto"], left)}
    quick = _row_count(problem, seconds["auto"])
    runs = [(quick, "auto", 1)]
    if settings.proof == "full":
        most = _row_count(problem, _SECONDS["full"])
        runs = [*(runs if most > quick else []), (most, "full", _MOST_PASSES)]
    prover = Semidefinite(problem)
    with driver.clock.stage("proof"):
        for count, proof, passes in runs:
            if not (iterations := Effort.of(problem, count).iterations(seconds[proof])):
                continue
            points, highest, before = np.sort(order[:count]), 0.0, -math.inf
            for dual, height, ends_pass in prover.best_duals(
                points, norm, iterations, passes, driver.clock
            ):
                driver.bound.adopt(Certificate(prover.method, dual, height * (1 + _ROOM[proof])))
                highest = max(highest, prover.lower_bound(dual, height))
                if ends_pass and highest <= before * (1 + _SETTLED):
                    break
                before = highest if ends_pass else before


def seconds_to_keep(driver: Driver, settings: Settings) -> float:
    """From a deep search, which may well use up the time and leave only the cheap bounds."""
    is_deep_search = driver.master.is_priced and driver.problem.depth > 2
    if not (is_deep_search and _expects_gain(driver.problem, 0.0, settings)):
        return 0.0
    return min(_SECONDS["auto"], _KEPT_SHARE * settings.time_limit)


def relaxed_height(
    problem: Problem, dual: Array, found: float, bound: float, share: float, settings: Settings,
    clock: Clock,
) -> float:  # fmt: skip
    """For found ≤ h_L(dual) ≤ bound, a bound that may be lower. Under "auto" it gets only this
    share of the effort."""
    if not (found > 0 and _expects_gain(problem, found / bound, settings)):
        return bound
    budget = _SECONDS["auto"] * (share if settings.proof == "auto" else 1.0)
    return min(bound, Semidefinite(problem).prove(dual, found, clock, budget).bound)


def _expects_gain(problem: Problem, proven: float, settings: Settings) -> bool:
    """When this share of the objective is proven already."""
    if settings.proof == "none" or not Semidefinite.applies(problem):
        return False
    if settings.proof == "full" and problem.depth > 2:
        return proven < (1 - settings.tol) / (1 + _ROOM["full"])
    if not settings.refine or (problem.depth == 2 and problem.d <= _FEW_INPUTS):
        return False
    return proven < next(ceiling for inputs, ceiling in _CEILINGS if problem.d <= inputs)


def _row_count(problem: Problem, seconds: float) -> int:
    """The most rows on which a pass of useful length takes no more than these seconds; or 0."""

    def is_affordable(rows: int) -> bool:
        effort = Effort.of(problem, rows)
        return effort.iterations(seconds) >= max(
            min(_SHORTEST_PASS, effort.iterations(math.inf)), 1
        )

    count = 0
    while count < len(problem.y) and is_affordable(count + 1):
        count += 1
    return count if count >= min(len(problem.y), _FEWEST_ROWS) else 0
