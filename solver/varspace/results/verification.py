"""Recheck a solution from its data, network and dual alone, trusting no stored figure."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from varspace.bounds.base import NO_METHOD
from varspace.bounds.catalogue import methods, prover_for
from varspace.check.core.sentence import lower_end_in_digits, sentence
from varspace.common.checks import Array, as_flag
from varspace.common.clock import Clock
from varspace.common.digits import rounded_down
from varspace.common.errors import InputError
from varspace.common.messages import joined, option
from varspace.common.printing import printable
from varspace.common.settings import Settings
from varspace.common.threads import all_cores
from varspace.common.tolerances import NOISE, ROUNDING, SAME_OBJECTIVE
from varspace.model.activations.activation import Activation, is_built_in
from varspace.model.network.network import sparse_neurons_of
from varspace.model.network.normal_form import normal_form_fault
from varspace.model.pooling import pooled
from varspace.results import storage
from varspace.results.enclosure import Enclosure, enclosure_of, refuse_own_activation
from varspace.results.outcome import (
    certificate_of,
    certified_problem,
    figures,
    problem_of,
    projection_of,
)
from varspace.results.solution import Solution
from varspace.results.storage import FilePath

_ROUNDING = 100 * NOISE  # relative differences that another machine's arithmetic explains


class Check(NamedTuple):
    claim: str  # "normal form", "residual", "norm", "lower bound" or "status"
    holds: bool
    detail: str


class _Proof(NamedTuple):
    bound: float
    height_holds: bool
    words: str  # how it was found, or why not
    is_exact: bool = False


@dataclass(frozen=True)
class Verification:
    """True if every claim holds. `enclosure` holds the minimum, whether they do or not."""

    checks: tuple[Check, ...]
    enclosure: tuple[float, float] | None = None  # only from the exact check
    reading: str = ""  # how the data were read, if not as they stand

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(check.claim for check in self.checks if not check.holds)

    @property
    def ok(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    @printable
    def __repr__(self) -> str:
        lines = (
            f"{'ok' if check.holds else 'FAILED':6}  {check.claim}: " + check.detail
            for check in self.checks
        )
        if self.enclosure is None:
            return joined("\n", lines)
        return joined("\n", [*lines, sentence(*self.enclosure, self.reading)])


def verify(
    fit: Solution | FilePath,
    activation: Activation | None = None,
    *,
    time_limit: float = 3600.0,
    exact: bool = False,
    witness: FilePath | None = None,
) -> Verification:
    """Recompute the normal form, the residual, the norm and the lower bound, proof included.

    `fit` is a solution or a saved file. A proof not redone within `time_limit` seconds fails.

    With `exact`, an independent and rigorous checker derives the lower bound, and the result has an
    `enclosure` of the minimum. `witness` is a file that spares it the prover: it is read if it
    exists, and otherwise written.
    """
    clock = Clock(Settings(time_limit=time_limit).time_limit)
    if not as_flag(exact, "exact") and witness is not None:
        raise InputError(
            option("witness") + " serves the exact check; add " + option("exact", True)
        )
    if isinstance(fit, Solution):
        saved = storage.encode(fit) if exact else b""
        stated = figures(fit)
    else:
        saved = storage.read_bytes(fit)
        document = storage.document_in(saved, fit)
        if exact:
            refuse_own_activation(document)
        fit = Solution(**storage.decode(document, fit, activation))
        stated = document["result"]
    with np.errstate(all="ignore"):  # altered numbers may overflow; the checks then fail
        found = enclosure_of(fit, saved, witness, clock) if exact else None
        proof = _proven_again(fit, clock) if found is None else _proven_exactly(fit, found)
        checks = (_normal_form(fit), *_figures(fit, stated), *_bound(fit, stated, proof))
    if found is None:
        return Verification(checks)
    return Verification(checks, (found.low, found.high), found.reading)


def _agrees(stated: Any, value: float, tolerance: float) -> bool:
    is_number = isinstance(stated, int | float) and abs(stated) <= sys.float_info.max
    return bool(is_number and abs(stated - value) <= tolerance < math.inf)


def _normal_form(fit: Solution) -> Check:
    problem = problem_of(fit)
    network = fit.network
    shift, scale = problem.input_map
    fault = normal_form_fault(sparse_neurons_of(network), problem.parameters)
    if network.linear.any() and not problem.free.has_slope:
        fault = "the network has a linear part, which the problem does not leave free"
    if np.any(network.intercept) and not problem.free.has_constant:
        fault = "the network has an intercept, which the problem does not leave free"
    if (shift != network.input_shift).any() or (scale != network.input_scale).any():
        fault = "the network rescales its inputs differently from the problem"
    return Check("normal form", fault is None, fault or "every neuron's row lies in its set")


def _figures(fit: Solution, stated: dict[str, Any]) -> Iterator[Check]:
    problem = problem_of(fit)
    violation = problem.misfit.violation(problem.fitted(fit.network))
    fits = math.isfinite(fit.residual) and violation <= problem.feasibility_tolerance
    detail = f"{fit.residual:.3g}" + ("" if fits else ", so the network does not fit the data")
    tolerance = problem.feasibility_tolerance + ROUNDING * float(np.abs(fit.y).max())
    if not (agrees := _agrees(stated.get("residual"), fit.residual, tolerance)):
        detail += f"; the file says {stated.get('residual')}"
    yield Check("residual", fits and agrees, detail)
    wrong = [
        f"the {name} is {getattr(fit, name)!r}, but the file says {stated.get(name)!r}"
        for name in ("norm", "objective", "widths", "width_bounds")
        if not (
            stated.get(name) == list(getattr(fit, name))
            if name.startswith("width")
            else _agrees(stated.get(name), getattr(fit, name), _objective_tolerance(fit, name))
        )
    ]
    yield Check(
        "norm", not wrong, wrong[0] if wrong else f"{fit.norm:.9g}, with widths {fit.widths}"
    )


def _objective_tolerance(fit: Solution, name: str) -> float:
    if name == "objective" and problem_of(fit).loss.is_penalised:
        return SAME_OBJECTIVE * fit.objective + len(fit.y) * problem_of(fit).rounding ** 2
    return _ROUNDING * fit.norm


def _reproof(fit: Solution, clock: Clock) -> tuple[float, bool]:
    """The lower bound that the certificate proves, and whether its stated height holds."""
    problem = certified_problem(fit)
    stored = certificate_of(fit)
    pool = pooled(problem)
    if stored.method == NO_METHOD or not stored.dual.any():
        constant = 0.0 if pool is None else pool.lower_bound(0.0)
        return _on_all_outputs(fit, constant, stored.dual, 0.0), True
    if (prover := prover_for(stored, problem)) is None:
        return 0.0, False
    scaled = stored.of_order_one()
    dual = scaled.dual
    goal = scaled.height
    if not prover.can_recheck(scaled):
        return 0.0, False
    prover.cores = all_cores()
    # The stored height is only the goal: what counts is the height that comes back.
    height = prover.recheck(scaled, clock)
    proven = prover.lower_bound(dual, height)
    if pool is not None and (of_pool := prover_for(stored, pool.problem)) is not None:
        proven = max(proven, pool.lower_bound(of_pool.lower_bound(dual, height)))
    proven = _on_all_outputs(fit, proven, dual, height)
    return proven if math.isfinite(proven) else 0.0, bool(height <= goal * (1 + _ROUNDING))


def _on_all_outputs(fit: Solution, bound: float, dual: Array, height: float) -> float:
    """From a bound on the problem of which the certificate speaks."""
    projection = projection_of(fit)
    return bound if projection is None else projection.lower_bound(bound, dual, height)


def _proven_again(fit: Solution, clock: Clock) -> _Proof:
    words = f"by {methods()[certificate_of(fit).method]}"
    if not is_built_in(activation := problem_of(fit).activation):
        words += f", resting on the constants stated for {activation}"
    proven = 0.0
    height_holds = False
    with clock.child():
        proven, height_holds = _reproof(fit, clock)
    if not height_holds and clock.remaining <= 0:
        words = "as time ran out; raise " + option("time_limit")
    return _Proof(proven, height_holds, words)


def _proven_exactly(fit: Solution, found: Enclosure) -> _Proof:
    """The stated height holds if the checker has confirmed all that would follow from it."""
    if found.remark:
        return _Proof(found.low, False, "as " + found.remark)
    stored = certificate_of(fit)
    words = "by the rigorous checker"
    prover = prover_for(stored, certified_problem(fit)) if stored.dual.any() else None
    implied = 0.0 if prover is None else prover.lower_bound(stored.dual, stored.height)
    implied = _on_all_outputs(fit, implied, stored.dual, stored.height)
    return _Proof(found.low, implied <= found.low * (1 + _ROUNDING), words, is_exact=True)


def _bound(fit: Solution, stated: dict[str, Any], proof: _Proof) -> Iterator[Check]:
    proven, height_holds, detail, is_exact = proof
    if not (holds := fit.lower_bound <= proven * (1 + _ROUNDING)):
        detail = f"the file says {fit.lower_bound!r}, but only {proven!r} is proven, " + detail
    elif not (holds := fit.lower_bound <= fit.objective * (1 + _ROUNDING)):
        detail = f"the file says {fit.lower_bound!r}, which is above its own network's objective"
    elif not height_holds:
        detail = f"the certificate's height {certificate_of(fit).height!r} is not proven " + detail
    else:
        in_digits = lower_end_in_digits if is_exact else rounded_down
        detail = f"{in_digits(min(fit.lower_bound, proven))}, proven again {detail}"
    yield Check("lower bound", holds and height_holds, detail)
    gap = fit.gap if holds else replace(fit, lower_bound=proven).gap
    supported = fit.status != "optimal" or gap <= fit.tol + _ROUNDING
    detail = f"{fit.status}, with gap {gap:.2g} against tol {fit.tol:g}"
    if fit.status == "optimal" and proven > fit.objective * (1 + max(fit.tol, _ROUNDING)):
        supported = False
        detail += f"; but the minimum is at least {rounded_down(proven)}, so the network owes "
        detail += "its objective to its residual"
    if not (agrees := _agrees(stated.get("gap"), gap, SAME_OBJECTIVE)):
        detail += f"; the file says the gap is {stated.get('gap')}"
    yield Check("status", supported and agrees, detail)
