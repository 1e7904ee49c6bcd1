"""How much depth can gain at most: docs/mathematics/laplacians.md."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.bounds.base import Progress, Prover
from varspace.bounds.classical import classical_duals
from varspace.bounds.laplacians.prover import Laplacians
from varspace.bounds.line.variation import Variation, variation_duals
from varspace.bounds.lipschitz import Lipschitz
from varspace.bounds.schedule import BUDGETS
from varspace.common.clock import Clock
from varspace.common.errors import InputError, StoppedWarning
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.engine.api import split_options
from varspace.engine.failures import check_posed
from varspace.engine.run import run
from varspace.master.reach import needs_no_neurons
from varspace.model.activations.activation import Activation, formulas_of, is_built_in
from varspace.model.charts import exact_chart
from varspace.model.posing import check_one_output, pose
from varspace.model.problem import Problem
from varspace.model.sample_weight import rows_as_given
from varspace.results.outcome import ran_out_of_time

_DEPTH_OF_RAMPS = 4  # from which every class that ever has the ramps for atoms has them
_PLANNED_TIME = 0.9  # of the time left


def depth_floor(
    X: ArrayLike, y: ArrayLike, activation: str | Activation = "relu", **options: Any
) -> float:
    """A proven lower bound on the objective of every network, whatever its depth.

    Beside a fit of depth 2, it shows how much depth can gain at most. `options` are those of
    `solve` but depth, dictionary and refine. No network is searched for, so of the options on
    effort only `proof` and `time_limit` matter.

    Raises `InputError` unless the activation has Λ ≤ 1, where Λ is half the total variation of σ′
    with a 0 added at each end. Warns with `StoppedWarning` if the time limit ends it.
    """
    posed, settings = split_options("depth_floor", options, "depth")
    problem = pose(X, y, activation=activation, depth=2, **posed)
    check_one_output(problem, "depth_floor")
    if (reason := why_no_floor(problem.activation)) is not None:
        raise InputError(reason)
    with rows_as_given(posed.get("sample_weight")), one_blas_thread(), np.errstate(all="ignore"):
        check_posed(problem)
        floor, was_stopped = _floor(problem, settings)
    if was_stopped:
        message = option("time_limit", settings.time_limit) + " ended the search for a floor early"
        warnings.warn(StoppedWarning(message + "; a longer one may raise it"), stacklevel=2)
    return floor


def why_no_floor(activation: Activation) -> str | None:
    """None if no layer raises the seminorm on which the floor rests."""
    sigma = formulas_of(activation)
    growth = sigma.variation_growth
    remedy = "for a bound at one depth, take the lower_bound of a fit at that depth"
    if growth is None and not is_built_in(activation):
        return (
            f"a floor for every depth needs the constant Λ of {activation}; if that is at most 1, "
            "state it as Activation(name, function, variation=Λ)"
        )
    if growth is None:
        return f"{activation} has no floor for every depth, since its slope is unbounded; " + remedy
    if growth > 1:
        return (
            f"{activation} has no floor for every depth: it has Λ = {growth:.5g}, which is above "
            "1, and each further layer divides the proven bound by Λ; " + remedy
        )
    return None


def _floor(problem: Problem, settings: Settings) -> tuple[float, bool]:
    """The floor, and whether the time limit cut the work short."""
    if needs_no_neurons(problem):
        return 0.0, False
    deep = problem.at_depth(_DEPTH_OF_RAMPS)
    if exact_chart(deep) is not None:  # no depth has atoms beyond the ramps
        fit = run(deep, replace(settings, proof="none"))
        return fit.lower_bound, ran_out_of_time(fit)
    clock = Clock(settings.time_limit)
    floor = 0.0
    with clock.child():
        for bound in chain(_by_formulas(problem, clock), _by_graphs(problem, settings, clock)):
            floor = bound if floor < bound < math.inf else floor
    return floor, clock.has_cut_work


def _by_formulas(problem: Problem, clock: Clock) -> Iterator[float]:
    provers = [each(problem) for each in (Lipschitz, Variation) if each.applies(problem)]
    for dual in chain(classical_duals(problem), variation_duals(problem, clock)):
        for prover in provers:
            if prover.holds_from_depth == 2 and (repaired := prover.repaired(dual)).any():
                yield _lower_bound(prover, prover.certified(repaired, 0.0, clock, 0.0))


def _by_graphs(problem: Problem, settings: Settings, clock: Clock) -> Iterator[float]:
    if not Laplacians.applies(problem):
        return
    prover = Laplacians(problem)
    last_seconds = 0.0
    for budget in BUDGETS[settings.proof]:
        # The first pass is the same on every run. Later ones are cut to fit the time that is left.
        seconds = min(budget, _PLANNED_TIME * clock.remaining) if last_seconds else budget
        if seconds > last_seconds and prover.may_gain(seconds):
            for progress in prover.search(seconds, clock):
                yield _lower_bound(prover, progress)
        last_seconds = seconds


def _lower_bound(prover: Prover, progress: Progress) -> float:
    certificate = progress.certificate
    return 0.0 if certificate is None else prover.lower_bound(certificate.dual, certificate.height)
