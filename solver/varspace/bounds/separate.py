"""Several outputs, each bounded by itself: ‖Pᵀa‖² = Σ_t (p_t·a)² ≤ Σ_t h_L(p_t)².

So every prover for one output serves. The evidence holds a certificate for each column of P, up to
a multiple. docs/mathematics/several-outputs.md gives the argument.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varspace.bounds.base import (
    ROOM_FOR_A_FORMULA,
    Certificate,
    Height,
    Progress,
    Prover,
    Task,
    Witness,
    prover_of,
)
from varspace.bounds.rounding import UNDERFLOW, of_order_one, ranges, rounding_margin
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.model.losses import Interpolation, Squared
from varspace.model.losses.squares import Ellipsoid, Squares
from varspace.model.network.network import neurons_of
from varspace.model.outputs import heights, length
from varspace.model.problem import Problem

_GOOD_ENOUGH = 0.9  # of the objective: this bound is seldom higher
_TOL = 1e-2  # of each output's own bound: far less than separating them loses
_MOST_RAISES = 4  # of a goal that some atom beats
# Solves times N², at depth 2, and the fewest solves: the whole takes about as long as the fit.
_SOLVED_ENTRIES = 2e4
_FEWEST_SOLVES = 2
_DEARER_PER_LAYER = 5


@dataclass(frozen=True)
class Part:
    """A column of P is about `multiple` times this certificate's dual, which is of order one."""

    certificate: Certificate
    multiple: float

    @staticmethod
    def of(certificate: Certificate, multiple: float = 1.0) -> "Part":
        """For the column that is this multiple of any certificate's dual."""
        return Part(certificate.of_order_one(), multiple / of_order_one(certificate.dual, 1.0)[1])

    @property
    def column(self) -> Array:
        return self.multiple * self.certificate.dual


def evidence_of(parts: dict[int, Part], unit: float) -> Witness:
    """By column and method. P has been multiplied by `unit` to be of order one."""
    evidence: Witness = {}
    for column, part in parts.items():
        certificate = part.certificate
        own = {
            "dual": certificate.dual,
            "height": np.array(certificate.height),
            "multiple": np.array(part.multiple * unit),
        }
        own |= {f"evidence/{name}": array for name, array in certificate.evidence.items()}
        evidence |= {f"{column}/{certificate.method}/{name}": own[name] for name in own}
    return evidence


def parts_in(certificate: Certificate) -> dict[int, Part]:
    """The inverse of `evidence_of`. Columns whose entries are malformed are left out."""
    by_prefix: dict[tuple[str, str], Witness] = {}
    for key, array in certificate.evidence.items():
        column, method, name = (*key.split("/", 2), "", "")[:3]
        by_prefix.setdefault((column, method), {})[name] = array

    rows, count = certificate.dual.shape
    columns = {str(column): column for column in range(count)}
    parts = {}
    for (column, method), own in by_prefix.items():
        shapes = [own[name].shape for name in ("dual", "height", "multiple") if name in own]
        if column in columns and shapes == [(rows,), (), ()]:
            inner = {
                name.removeprefix("evidence/"): array
                for name, array in own.items()
                if name.startswith("evidence/")
            }
            height = max(float(own["height"]), 0.0)
            proven = Certificate(method, own["dual"].astype(float), height, inner)
            parts[columns[column]] = Part.of(proven, float(own["multiple"]))
    return parts


class Separate(Prover):
    """`provers_for` gives the provers of a problem with one output."""

    method = "separate"
    description = "a bound on each output by itself"
    takes_several_outputs = True
    is_tight = False

    def __init__(
        self, problem: Problem, provers_for: Callable[[Problem], Sequence[Prover]]
    ) -> None:
        super().__init__(problem)
        self._provers_for = provers_for

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.has_several_outputs

    @cached_property
    def single(self) -> Problem:
        """The same atoms with one output. Heights depend on neither targets nor loss."""
        return self.problem.with_targets(self.problem.y[:, 0], Interpolation())

    def provers(self) -> Sequence[Prover]:
        """New ones, since a prover may keep what it has learnt of one column."""
        return self._provers_for(self.single)

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        return Height(self._joined(dual, self._by_formulas(dual, clock)).height)

    def certified(self, dual: Array, goal: float, clock: Clock, budget: float) -> Progress:
        return Progress(self._joined(dual, self._by_formulas(dual, clock)))

    def recheck(self, certificate: Certificate, clock: Clock) -> float:
        parts = parts_in(certificate)
        proven = {column: self._rechecked(part, clock) for column, part in parts.items()}
        return self._height(certificate.dual, parts, proven)

    def _rechecked(self, part: Part, clock: Clock) -> float:
        prover = prover_of(part.certificate, self.provers())
        if prover is None or not prover.can_recheck(part.certificate):
            return math.inf
        prover.cores = self.cores
        return prover.recheck(part.certificate, clock) if part.certificate.dual.any() else 0.0

    def _by_formulas(self, dual: Array, clock: Clock) -> dict[int, Part]:
        formulas = [prover for prover in self.provers() if not prover.searches]
        parts = {}
        for column in np.flatnonzero(dual.any(axis=0)).tolist():
            tried = (prover.certified(dual[:, column], 0.0, clock, 0.0) for prover in formulas)
            parts[column] = Part.of(_lowest(*(each.certificate for each in tried)))
        return parts

    def _joined(self, dual: Array, parts: dict[int, Part]) -> Certificate:
        scaled, unit = of_order_one(dual, 1.0)
        in_units = {t: Part(part.certificate, part.multiple * unit) for t, part in parts.items()}
        stated = {column: part.certificate.height for column, part in parts.items()}
        height = self._height(scaled, in_units, stated) / unit * (1 + ROOM_FOR_A_FORMULA)
        return Certificate(self.method, dual, height, evidence_of(parts, unit))

    def _height(self, dual: Array, parts: dict[int, Part], proven: dict[int, float]) -> float:
        """From the heights that are proven for the parts. What a column has beyond its part meets
        the largest values of any atom."""
        reach = ranges(self.problem)[0]
        of_columns = []
        for column, entries in enumerate(dual.T):
            height = 0.0
            if (part := parts.get(column)) is not None:
                margin = rounding_margin(self.single, part.certificate.dual) + UNDERFLOW
                height = abs(part.multiple) * (proven[column] + margin)
                entries = np.abs(entries - part.column) + EPSILON * np.abs(part.column)
            used = entries != 0
            of_columns.append(height + float(np.abs(entries[used]) @ reach[used]))
        height = math.hypot(*of_columns) * (1 + len(dual) * EPSILON)
        return math.inf if math.isnan(height) else height


def _lowest(*certificates: Certificate | None) -> Certificate:
    """Of those for one dual."""
    return min((each for each in certificates if each is not None), key=lambda each: each.height)


class SeparateFormulas(Separate):
    searches = False


class SeparateProofs(Separate):
    _is_exhausted = False  # whether a larger budget would add nothing

    def is_promising(self, task: Task) -> bool:
        fit = task.fit
        has_room = task.proven < _GOOD_ENOUGH * fit.objective
        return has_room and not (self._is_exhausted or fit.is_restricted)

    def attempt(self, task: Task) -> Iterator[Progress]:
        if self.problem.loss.takes_classes:
            return self._on_the_masters_dual(task)
        return self._by_solving_each(task)

    def _by_solving_each(self, task: Task) -> Iterator[Progress]:
        """The best duals for this bound are those of the outputs' own problems. Each gets the share
        of the height that its output has of the network's weights, and the heaviest come first."""
        assert task.solve is not None
        sizes = np.abs(task.fit.network.output).sum(axis=0)
        columns = np.argsort(-sizes)[: min(np.count_nonzero(sizes), self._most_solves(task))]
        shares = sizes / (length(sizes[columns]) or 1.0)
        dual = np.zeros_like(self.problem.y)
        parts: dict[int, Part] = {}
        self._is_exhausted = len(columns) == np.count_nonzero(sizes)
        for column in columns.tolist():
            problem = self._own_problem(column, shares[column], task.fit.dual)
            solved = task.solve(problem, _TOL, task.budget / len(columns))
            if solved is None or not solved.certificate.height > 0:
                continue
            self._is_exhausted &= solved.is_proven
            certificate = solved.certificate.of_order_one()
            parts[column] = Part(certificate, _best_multiple(problem, certificate))
            dual[:, column] = parts[column].column
            yield Progress(self._joined(dual.copy(), parts), spent=solved.spent)

    def _most_solves(self, task: Task) -> int:
        problem = self.problem
        if task.is_full:
            return problem.y.shape[1]
        cost = len(problem.y) ** 2 * _DEARER_PER_LAYER ** (problem.depth - 2)
        return max(int(_SOLVED_ENTRIES / cost), _FEWEST_SOLVES)

    def _own_problem(self, column: int, share: float, dual: Array) -> Problem:
        """A radius acts as the penalty that has the same minimiser."""
        misfit = self.problem.misfit
        y = self.problem.y[:, column]
        if not isinstance(misfit, Squares | Ellipsoid):
            return self.problem.with_targets(y)
        multiplier = misfit.model.multiplier(length(dual.T / misfit.model.scales))
        return self.problem.with_targets(y, Squared(share * multiplier * misfit.weights.max()))

    def _on_the_masters_dual(self, task: Task) -> Iterator[Progress]:
        """The softmax loss ties the columns of its dual together, so they stay as they are."""
        dual = self.repaired(task.fit.dual)
        parts = self._by_formulas(dual, task.clock)
        problem = self.problem
        values = neurons_of(task.fit.network).values(problem.sigma, problem.design)
        for column in parts:
            entries = dual[:, column]
            seen = float(heights(values, entries).max(initial=0.0))
            for progress in self._proofs(entries, seen, task.budget / len(parts), task):
                known = parts[column].multiple * parts[column].certificate.height
                if progress.certificate is not None and progress.certificate.height < known:
                    parts[column] = Part.of(progress.certificate)
                yield Progress(self._joined(dual, parts), spent=progress.spent)

    def _proofs(self, dual: Array, seen: float, budget: float, task: Task) -> Iterator[Progress]:
        """For one column, from a goal just above the highest atom that is known."""
        for prover in self.provers():
            cost = prover.cost(dual, task.fit.active_atoms) if prover.searches else math.inf
            if not (seen > 0 and ((prover.is_tight and cost <= budget) or prover.trades_height)):
                continue
            for _ in range(_MOST_RAISES):
                progress = prover.certified(dual, seen * (1 + _TOL), task.clock, budget)
                yield progress
                budget = max(budget - progress.spent, 0.0)
                if not (progress.violators and budget):
                    break
                values = progress.violators.values(self.problem.sigma, self.problem.design)
                seen = max(seen, float(heights(values, dual).max()))


def _best_multiple(problem: Problem, certificate: Certificate) -> float:
    """Of an output's own dual. To interpolate, the best heights are in proportion to the bounds."""
    dual = certificate.dual
    gain = float(dual @ problem.y)
    if not problem.loss.is_penalised:
        return gain / certificate.height / certificate.height
    misfit = problem.misfit
    return min(gain / float(dual**2 @ (1 / misfit.weights)), misfit.norm_price / certificate.height)
