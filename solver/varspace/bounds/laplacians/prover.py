"""The bound by graph Laplacians. It finds a dual of its own, and saves the graphs as evidence."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from varspace.bounds.base import (
    ROOM_FOR_A_SEARCH,
    Certificate,
    Height,
    Progress,
    Prover,
    Task,
    Witness,
    least_depth,
)
from varspace.bounds.laplacians.effort import most_nodes
from varspace.bounds.laplacians.graphs import Graphs, growth
from varspace.bounds.laplacians.search import Round, Search
from varspace.bounds.laplacians.zonotope import Cover, read_cover
from varspace.bounds.rounding import of_order_one, ranges
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_SETTLED = 3e-3  # the relative gain that further rounds could bring, below which none is run
_CEILING = 0.99  # the share of the objective that this bound seldom exceeds
_CEILING_AT_DEPTH_2 = 0.8
# Its share of the budget. Where other methods follow, that grows with the rows, since they can
# use only few.
_LEAST_SHARE = 0.15
_MOST_SHARE = 0.7
_SHARE_PER_ROW = 1.5e-3


class Laplacians(Prover):
    """|p·a| ≤ J(a) for a seminorm J that each layer raises by at most the factor Λ."""

    method = "laplacians"
    description = "graph Laplacians"
    is_tight = False
    _settled_nodes = 0  # on so many, more rounds would gain nothing

    @staticmethod
    def applies(problem: Problem) -> bool:
        """On a line, the variation of slopes is this bound, but for what a kink gains at the
        ground. A linear σ has its height by a formula."""
        sigma = problem.sigma
        is_new = not sigma.is_linear and (problem.d > 1 or sigma.degree == 1)
        return is_new and 0 < growth(problem) < math.inf

    @property
    def holds_from_depth(self) -> int | None:
        sigma = self.problem.sigma
        return least_depth(self.problem, sigma.variation_growth, sigma.lipschitz)

    def is_promising(self, task: Task) -> bool:
        if task.fit.is_restricted and not task.is_full:
            return False
        is_shallow = self.problem.depth == 2
        # There other methods prove more, and the bound through ReLU can recheck only those.
        if is_shallow and self.problem.sigma.degree == 1:
            return False
        ceiling = _CEILING_AT_DEPTH_2 if is_shallow else _CEILING
        return task.proven < ceiling * task.fit.objective and self.may_gain(self._seconds(task))

    def may_gain(self, seconds: float) -> bool:
        """Whether a search of these nominal seconds may beat the earlier ones."""
        return most_nodes(self.problem, seconds) > self._settled_nodes

    def _seconds(self, task: Task) -> float:
        others = [prover for prover in task.provers if prover is not self]
        has_rival = any(prover.is_promising(task) for prover in others)
        share = max(_SHARE_PER_ROW * len(self.problem.y), _LEAST_SHARE) if has_rival else 1.0
        return min(share, _MOST_SHARE) * task.budget

    def attempt(self, task: Task) -> Iterator[Progress]:
        return self.search(self._seconds(task), task.clock, task.fit.dual, task.proven)

    def search(
        self, seconds: float, clock: Clock, priority: Array | None = None, rival: float = 0.0
    ) -> Iterator[Progress]:
        """Certificates, until the programme's value shows that no later one would be much above
        them or above the `rival` bound. That value falls with new directions, but may rise with
        new edges."""
        search = Search(self.problem, seconds, priority, clock)
        reported = 0.0
        best = rival
        last_value = 0.0
        for found in search.rounds():
            dual = self.repaired(found.dual)
            certificate = self._certificate(dual, found) if dual.any() else None
            yield Progress(certificate, spent=search.spent - reported)
            reported = search.spent
            if certificate is None:
                return
            best = max(best, self.lower_bound(certificate.dual, certificate.height))
            value = self.lower_bound(dual, 1.0)
            if value <= (1 + _SETTLED) * min(best, last_value):
                self._settled_nodes = most_nodes(self.problem, seconds)
                return
            last_value = 0.0 if found.is_trial else value
        yield Progress(spent=search.spent - reported)

    def _certificate(self, dual: Array, found: Round) -> Certificate:
        dual, unit = of_order_one(dual, 1.0)
        graphs = replace(found.graphs, conductances=unit * found.graphs.conductances)
        height = graphs.height(self.problem, dual, unit * found.greatest) * (1 + ROOM_FOR_A_SEARCH)
        return Certificate(self.method, dual, height, graphs.arrays() | found.cover.arrays())

    def prove(self, dual: Array, goal: float, clock: Clock, budget: float = math.inf) -> Height:
        """Without graphs, every row is left to its range."""
        used = dual != 0
        return Height(float(np.abs(dual[used]) @ ranges(self.problem)[0][used]))

    def recheck(self, certificate: Certificate, clock: Clock) -> float:
        try:
            graphs, cover = self._read(certificate.evidence)
            greatest = cover.greatest(
                self.problem.parameters, graphs.generators(self.problem), clock
            )
        except (KeyError, ValueError):
            return math.inf
        height = graphs.height(self.problem, certificate.dual, greatest)
        return math.inf if math.isnan(height) else height

    def witness_of(self, certificate: Certificate, clock: Clock) -> Witness:
        if not self.recheck(certificate, clock) <= certificate.height:
            raise ValueError("the evidence does not prove the height")
        graphs, cover = self._read(certificate.evidence)
        generators = graphs.generators(self.problem)
        return graphs.arrays() | cover.witness(self.problem.parameters, generators)

    def _read(self, evidence: Witness) -> tuple[Graphs, Cover]:
        graphs = Graphs.read(self.problem, evidence)
        return graphs, read_cover(self.problem.parameters, graphs.stars, evidence)
