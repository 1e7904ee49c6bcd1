"""The minimum never falls when a point is added, so a proof on fewer rows bounds it.

Where the whole is out of reach, the budget goes to whichever promises more: a close bound on
well-chosen rows, or a loose one on all of them.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.engine.routes import atoms_for, master_for
from varspace.common.checks import Array, Indices
from varspace.common.settings import Settings
from varspace.engine.driver import PROOF_GAP, Driver
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach, free_part_alone, has_minimum
from varspace.model.network.network import neurons_of
from varspace.bounds.schedule import BUDGETS

_LEAST_BUDGET = 3.0  # seconds: choosing rows takes about as long
_FIRST_SHARE = 0.02  # of the budget, for a small proof that a stop cannot take away
# Of a budget, for the expected cost. That can be off by half, and the last rows add little to the
# bound, while a tree that must be cut short loses much.
_PROOF_SHARE = 0.5
_ROUGH_TOL, _FINE_TOL = 3e-2, 1e-3  # while rows are chosen, and for the bound: a row is worth more
_NEAR_AFTER_PROOF = 0.01  # a gap that proofs on all rows have left, and that fewer would not beat
_EXCHANGES = 8  # the minimum hardly rises after these
_SMALL_GAIN = 3e-3  # about the error of a rough solve: exchanges end after two that gain less
_EXCHANGED_SHARE = 0.2  # of the rows, in the first exchange; it falls to nothing in the last
_MOST_REFUSED = 50  # rows in a row that are too costly, before the rest are taken to be so too


def bound_by_subsets(driver: Driver, settings: Settings) -> None:
    bound, best = driver.bound, driver.best
    near = _NEAR_AFTER_PROOF if bound.spent else 0.0
    if best is None or bound.value >= best.objective * (1 - max(settings.tol, near)):
        return
    subsets = _Subsets(driver, settings)
    if subsets.budget < _LEAST_BUDGET or any(p.is_tight for p in bound.affordable(driver.dual)):
        return
    with suppress(OutOfReach, SolverFailure):
        subsets.prove(driver.dual, _FIRST_SHARE)
    dual, value = driver.dual, 0.0
    with suppress(OutOfReach, SolverFailure):
        dual, value = subsets.choose()
    wanted = best.objective * (1 - PROOF_GAP * settings.tol)
    is_done = bound.prove_loosely(driver.dual, wanted, max(value, bound.value))
    if not is_done and value > bound.value:
        with suppress(OutOfReach, SolverFailure):
            subsets.prove(dual, 1.0)


class _Subsets:
    """Solves on some of the rows, each starting from the atoms of the one before."""

    def __init__(self, driver: Driver, settings: Settings) -> None:
        assert driver.best is not None
        self._whole, self._settings, self._network = driver, settings, driver.best.network
        self._objective = driver.best.objective
        self._fitted = driver.best.fitted

    @property
    def budget(self) -> float:
        """What is left. A prover that is not elastic gets subsets only at full effort."""
        if self._whole.bound.is_elastic:
            return self._whole.bound.elastic_budget
        return BUDGETS["auto"] if self._settings.proof == "full" else 0.0

    def affordable(self, dual: Array, budget: float) -> Indices:
        """The rows with the largest entries of p, as far as a proof can afford them."""
        kept, refused = np.zeros(len(dual)), 0
        for row in np.argsort(-np.abs(dual))[: np.count_nonzero(dual)]:
            kept[row] = dual[row]
            if self._whole.bound.least_cost(kept) <= _PROOF_SHARE * budget:
                refused = 0
                continue
            kept[row], refused = 0.0, refused + 1
            if refused > _MOST_REFUSED:
                break
        return np.flatnonzero(kept)

    def _solve(self, rows: Indices, tol: float, budget: float) -> Driver:
        whole = self._whole
        proof = self._settings.proof if budget else "none"
        settings = replace(self._settings, proof=proof, tol=max(tol, self._settings.tol))
        atoms = atoms_for(whole.problem.on_rows(rows), settings.seed, whole.clock)
        part = Driver(atoms, master_for(atoms, settings), settings)
        part.bound.budget = budget
        part.master.add(neurons_of(self._network))
        try:
            part.run()
        finally:  # what is proven outlasts a stop
            certificate = part.bound.certificate
            whole.bound.adopt(replace(certificate, dual=self._padded(rows, certificate.dual)))
            whole.bound.spent += part.bound.spent
        if part.best is not None:
            self._network = part.best.network
            self._fitted = self._network(whole.problem.inputs)
        return part

    def _padded(self, rows: Indices, dual: Array) -> Array:
        return np.bincount(rows, dual, len(self._whole.problem.y)).astype(float)

    def _is_posed(self, rows: Indices) -> bool:
        """Whether these rows have a minimum and may need a neuron, as the driver assumes."""
        if not len(rows):
            return False
        part = self._whole.problem.on_rows(rows)
        return (
            has_minimum(part) and part.loss.shortfall(part.y, free_part_alone(part)) > part.rounding
        )

    def prove(self, dual: Array, share: float) -> None:
        """On as many of this dual's rows as that share of the budget affords."""
        if self._is_posed(rows := self.affordable(dual, share * self.budget)):
            self._solve(rows, _FINE_TOL, min(2 * share, 1) * self.budget)  # room for a second round

    def choose(self) -> tuple[Array, float]:
        """The dual of affordable rows with a high minimum, and about that minimum.

        The rows that the subset's network misses most come in, and those with the least p go.
        """
        chosen, highest, idle, budget = self._whole.dual, 0.0, 0, self.budget
        rows = self.affordable(chosen, budget)
        for share in np.linspace(_EXCHANGED_SHARE, 0, _EXCHANGES + 1):
            if not self._is_posed(rows) or (part := self._solve(rows, _ROUGH_TOL, 0)).best is None:
                break
            value, dual = part.best.objective, self._padded(rows, part.dual)
            idle = 0 if value > highest * (1 + _SMALL_GAIN) else idle + 1
            if value > highest and self._whole.bound.least_cost(dual) <= budget:
                chosen, highest = dual, value
            if not share or idle > 1 or highest >= self._objective * (1 - _SMALL_GAIN):
                break
            misses = self._misses()
            misses[rows] = 0.0
            count = min(int(np.ceil(share * len(rows))), np.count_nonzero(misses))
            rows = np.union1d(rows, np.argsort(-misses)[:count])
            rows = self.affordable(
                self._padded(rows, self._solve(rows, _ROUGH_TOL, 0).dual), budget
            )
        return chosen, highest

    def _misses(self) -> Array:
        """How far the latest network is from what the loss asks at each row."""
        problem = self._whole.problem
        return problem.misfit.misses(self._fitted)
