"""A floor under the bound for smooth σ, from a solve of the ReLU problem on the same data."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from varspace.common.clock import OutOfTime
from varspace.common.errors import InputError, Interrupted
from varspace.common.settings import Settings
from varspace.common.tolerances import FINEST
from varspace.engine.driver import Driver
from varspace.model.problem import Problem
from varspace.bounds.schedule import Certificate
from varspace.bounds.through_relu import ThroughRelu
from varspace.results.outcome import certificate_of
from varspace.results.solution import Solution

Solve = Callable[[Problem, Settings], Solution]

_GOOD_ENOUGH = 0.9  # of the objective: the floor is seldom higher
_TOL = 1e-3  # far less than the factor κ loses
_MOST_ROWS = 150  # those with the largest duals: with several inputs, more take too long
_MOST_SECONDS, _MOST_SHARE = 20.0, 0.2  # kept back from a proof that would use all the time
_ROOM = 1 + FINEST / 100  # so that another machine's rounding converts the height again


@contextmanager
def floor_through_relu(driver: Driver, settings: Settings, solve: Solve) -> Iterator[None]:
    """Around the driver's run. Adds the floor if the run leaves a wide gap."""
    clock = driver.clock
    if settings.proof == "none" or not (
        driver.master.is_priced and ThroughRelu.applies(driver.problem)
    ):
        yield
        return
    is_unbounded = settings.proof == "full" and clock.remaining < math.inf
    kept_back = min(_MOST_SECONDS, _MOST_SHARE * max(clock.remaining, 0.0)) * is_unbounded
    clock.postpone(-kept_back)
    try:
        yield
    except OutOfTime:
        clock.postpone(kept_back)
        _add_floor(driver, settings, solve)
        raise
    clock.postpone(kept_back)
    _add_floor(driver, settings, solve)


def _add_floor(driver: Driver, settings: Settings, solve: Solve) -> None:
    best, clock, prover = driver.best, driver.clock, ThroughRelu(driver.problem)
    enough = min(_GOOD_ENOUGH, 1 - settings.tol)
    if best is None or driver.bound.value >= enough * best.objective or clock.remaining <= 0:
        return
    rows = np.arange(len(driver.dual))
    if driver.problem.d > 1:
        rows = np.sort(np.argsort(-np.abs(driver.dual), kind="stable")[:_MOST_ROWS])
    brief = replace(settings, tol=max(settings.tol, _TOL), time_limit=clock.allowance)
    try:
        with clock.stage("proof"):
            fit = solve(prover.relu.on_rows(rows), brief)
    except Interrupted:
        raise KeyboardInterrupt from None  # it holds a fit of the wrong problem
    except TimeoutError:
        clock.has_cut_work = True
        return
    except InputError:
        return  # the ReLU problem was beyond the solvers, and the bound that there is stands
    clock.has_cut_work |= fit.status == "stopped"
    certificate, dual = certificate_of(fit), np.zeros(len(driver.dual))
    dual[rows] = certificate.dual
    if dual.any():
        height = prover.height_from(dual, certificate.height) * _ROOM
        driver.bound.adopt(Certificate(prover.method, dual, height))
