"""As much of a proof as the budget affords, where the whole is out of reach.

The minimum never falls when a point is added, so a proof on fewer rows bounds it. The budget goes
to whichever promises more: a close bound on well-chosen rows, or a loose one on all of them.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from varspace.bounds.base import Bound, Certificate, Progress, Subfit, Task, prover_of
from varspace.common.checks import Array, Indices
from varspace.model.network.network import neurons_of
from varspace.model.outputs import lengths, totals
from varspace.model.problem import Problem

_LEAST_BUDGET = 3.0  # seconds: choosing rows takes about as long
_FIXED_BUDGET = 15.0  # of a full proof, for a prover that cannot trade height for cost
_FIRST_SHARE = 0.02  # of the budget, for a small proof that a stop cannot take away
# Of a budget, for the expected cost. That can be off by half, and the last rows add little to the
# bound, while a tree that must be cut short loses much.
_PROOF_SHARE = 0.5
_ROUGH_TOL = 3e-2  # while rows are chosen
_FINE_TOL = 1e-3  # for the bound: a row is worth more
_NEAR = 0.01  # a gap that a proof on fewer rows would not beat
_EXCHANGES = 8  # the minimum hardly rises after these
_SMALL_GAIN = 3e-3  # about the error of a rough solve: exchanges end after two that gain less
_EXCHANGED_SHARE = 0.2  # of the rows, in the first exchange; it falls to nothing in the last
_MOST_REFUSED = 50  # rows in a row that are too costly, before the rest are taken to be so too
_MOST_OFFERED = 2000  # rows: no budget affords more


class PartialProof(Bound):
    takes_several_outputs = True
    _has_spent_fixed_budget = False

    @staticmethod
    def applies(problem: Problem) -> bool:
        return True

    def is_promising(self, task: Task) -> bool:
        fit = task.fit
        if task.proven >= (1 - _NEAR) * fit.objective or self._budget(task) < _LEAST_BUDGET:
            return False
        has_proof = any(prover.is_tight or prover.trades_height for prover in task.provers)
        return has_proof and _least_cost(task, fit.dual) > task.budget

    def _budget(self, task: Task) -> float:
        if any(prover.trades_height for prover in task.provers):
            return task.budget
        is_open = task.is_full and not self._has_spent_fixed_budget
        return _FIXED_BUDGET if is_open else 0.0

    def attempt(self, task: Task) -> Iterator[Progress]:
        subsets = _Subsets(self.problem, replace(task, budget=self._budget(task)))
        self._has_spent_fixed_budget = True
        yield from subsets.prove(task.fit.dual, _FIRST_SHARE)
        dual, minimum = subsets.choose()
        is_done = yield from subsets.prove_loosely(max(minimum, subsets.proven))
        if not is_done and minimum > subsets.proven:
            yield from subsets.prove(dual, 1.0)


def _least_cost(task: Task, dual: Array) -> float:
    """Of a proof that can reach the height of this dual."""
    costs = (p.cost(dual, task.fit.active_atoms) for p in task.provers if p.is_tight)
    return min(costs, default=math.inf)


class _Subsets:
    """Solves on some of the rows, each starting from the atoms of the one before."""

    def __init__(self, problem: Problem, task: Task) -> None:
        self._problem = problem
        self._task = task
        self._left = task.budget
        self._network = task.fit.network
        self.proven = task.proven

    def prove(self, dual: Array, share: float) -> Iterator[Progress]:
        """On as many of this dual's rows as that share of the budget affords."""
        rows = self._affordable(dual, share * self._left)
        # Twice the share leaves room for a second round.
        part = self._solve(rows, _FINE_TOL, min(2 * share, 1) * self._left)
        if part is not None:
            self._left = max(self._left - part.spent, 0.0)
            yield Progress(self._for_all_rows(rows, part.certificate), spent=part.spent)

    def prove_loosely(self, rival: float) -> Generator[Progress, None, bool]:
        """On all rows, at the height that the budget buys, if that should beat `rival`."""
        task = self._task
        for prover in task.provers:
            if not (prover.trades_height and (dual := prover.repaired(task.fit.dual)).any()):
                continue
            if not (goal := prover.goal(dual, task.fit.wanted)) > 0:
                continue
            highest = prover.height_for(dual, rival) if rival > 0 else math.inf
            expected = prover.forecast(dual, goal, highest, task.clock, self._left)
            self._left = max(self._left - expected.spent, 0.0)
            yield Progress(spent=expected.spent)
            if expected.bound < highest:
                for progress in prover.reports(dual, goal, task.clock, self._left):
                    yield replace(progress, violators=None)
                return True
        return False

    def choose(self) -> tuple[Array, float]:
        """The dual of affordable rows with a high minimum, and about that minimum.

        The rows that the subset's network misses most come in, and those with the least p go.
        """
        chosen = self._task.fit.dual
        highest = 0.0
        idle = 0
        rows = self._affordable(chosen, self._left)
        for share in np.linspace(_EXCHANGED_SHARE, 0, _EXCHANGES + 1):
            if (part := self._solve(rows, _ROUGH_TOL, 0.0)) is None:
                break
            minimum = part.incumbent.objective
            dual = self._padded(rows, part.incumbent.dual)
            idle = 0 if minimum > highest * (1 + _SMALL_GAIN) else idle + 1
            if minimum > highest and _least_cost(self._task, dual) <= self._left:
                chosen = dual
                highest = minimum
            if not share or idle > 1 or highest >= self._task.fit.objective * (1 - _SMALL_GAIN):
                break
            rows = self._with_the_most_missed(rows, share)
            if (part := self._solve(rows, _ROUGH_TOL, 0.0)) is None:
                break
            rows = self._affordable(self._padded(rows, part.incumbent.dual), self._left)
        return chosen, highest

    def _affordable(self, dual: Array, budget: float) -> Indices:
        """The rows with the largest entries of p, as far as a proof can afford them."""
        kept = np.zeros_like(dual)
        sizes = lengths(dual)
        refused = 0
        for row in np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_OFFERED)]:
            self._task.clock.check()
            kept[row] = dual[row]
            if _least_cost(self._task, kept) <= _PROOF_SHARE * budget:
                refused = 0
                continue
            kept[row] = 0.0
            refused += 1
            if refused > _MOST_REFUSED:
                break
        return np.flatnonzero(lengths(kept))

    def _with_the_most_missed(self, rows: Indices, share: float) -> Indices:
        problem = self._problem
        misses = problem.misfit.misses(self._network(problem.inputs))
        misses[rows] = 0.0
        count = min(math.ceil(share * len(rows)), np.count_nonzero(misses))
        return np.union1d(rows, np.argsort(-misses)[:count])

    def _solve(self, rows: Indices, tol: float, budget: float) -> Subfit | None:
        solve = self._task.solve
        if solve is None or not len(rows):
            return None
        self._task.clock.check()
        part = solve(self._problem.on_rows(rows), tol, budget, neurons_of(self._network))
        if part is not None:
            self._network = part.incumbent.network
        return part

    def _padded(self, rows: Indices, dual: Array) -> Array:
        return totals(rows, dual, len(self._problem.y))

    def _for_all_rows(self, rows: Indices, certificate: Certificate) -> Certificate | None:
        """A formula can depend on rows where p is 0, so it is evaluated anew, as `verify` would."""
        certificate = certificate.among(rows, len(self._problem.y))
        prover = prover_of(certificate, self._task.provers)
        if prover is None:
            return None
        self.proven = max(self.proven, prover.lower_bound(certificate.dual, certificate.height))
        if prover.searches:
            return certificate
        return prover.certified(certificate.dual, 0.0, self._task.clock, 0.0).certificate
