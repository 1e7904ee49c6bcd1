"""What the masters of banded programmes share: from the interior point's values to few knots."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from varspace.atoms.master import Answer, Master
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import ROUNDING, SAME_OBJECTIVE
from varspace.master.banded.chain import Chain
from varspace.master.banded.programme import ChainOptimum, solve_chain
from varspace.master.reach import REACHED, dual_without_neurons, free_part_alone
from varspace.model.neurons import Neurons
from varspace.provers.base import Prover
from varspace.pruning.pruned import Pruned


def typical_bend(x: Array, y: Array) -> float:
    """The mean slope change of the interpolant, for values of order 1; at least 1."""
    changes = np.diff(np.diff(y / (np.abs(y).max() or 1.0)) / np.diff(x), prepend=0, append=0)
    return max(float(np.abs(changes).mean()), 1.0)


class ChainMaster(Master):
    """`x` holds the nodes in increasing order, and row i of the problem lies at nodes[i]."""

    def __init__(self, sweep: Prover, x: Array, nodes: Indices, clock: Clock) -> None:
        super().__init__(sweep.problem)
        self._sweep, self._x, self._nodes, self._clock = sweep, x, nodes, clock

    @property
    def _length_unit(self) -> float:
        """Of the slopes in the chain."""
        return 1.0

    @abstractmethod
    def _chain(self) -> Chain: ...

    @abstractmethod
    def _networks(self, optimum: ChainOptimum) -> Iterator[Pruned]:
        """As `prune`, for an optimum that has neurons."""

    @cached_property
    def _dual_without_neurons(self) -> Array | None:
        """The dual that shows the free part alone to be best, if it does."""
        if (dual := dual_without_neurons(self.problem)) is None:
            return None
        return dual if self._sweep.prove(dual, 1.0, self._clock).bound <= 1 else None

    @cached_property
    def optimum(self) -> ChainOptimum:
        problem = self.problem
        at_nodes = np.bincount(self._nodes, problem.remainder) / np.bincount(self._nodes)
        level = typical_bend(self._x / self._length_unit, at_nodes)
        return solve_chain(problem, self._chain(), self._nodes, level, self._clock)

    def solve(self, accuracy: float) -> Answer:
        """The answer lists no neurons: they are made while pruning."""
        problem = self.problem
        none = Neurons.none(problem.d, problem.depth), np.zeros(0)
        if (dual := self._dual_without_neurons) is not None:
            fitted = free_part_alone(problem)
            return Answer(*none, dual, problem.loss.objective(problem.y, fitted, 0.0))
        return Answer(*none, self.optimum.dual, self.optimum.objective)

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        if self._dual_without_neurons is None:
            yield from self._networks(self.optimum)
            return
        problem = self.problem
        terms = problem.free_span.to_terms @ (free_part_alone(problem) @ problem.free_basis)
        network = problem.network(answer.neurons, answer.weights, terms)
        yield Pruned.of(problem, network, network.widths)

    @cached_property
    def _leeway(self) -> float:
        """How far each fitted value may move without harm to the fit or to the objective."""
        problem, loss, optimum = self.problem, self.problem.loss, self.optimum
        worth = loss.norm_price * float(np.abs(optimum.dual).sum())
        leeway = SAME_OBJECTIVE * optimum.objective / worth if worth else math.inf
        if not loss.is_penalised:
            leeway = min(leeway, REACHED * problem.slack / loss.violation_slope(len(problem.y)))
        return max(leeway, ROUNDING * float(np.abs(optimum.values).max()))

    def _free_values(self, optimum: ChainOptimum) -> Array:
        """At the nodes."""
        values = np.empty(len(self._x))
        values[self._nodes] = self.problem.free_basis @ optimum.free
        return values

    def _straightened(
        self, optimum: ChainOptimum, gains: Array | float, held: Indices
    ) -> tuple[Array, Mask]:
        """The neurons' values over `gains`, and few knots between which chords fit as well.

        An interior point bends a little at every node, and much wherever minimisers differ. Chords
        never cost more, but for those across the nodes that are `held`.
        """
        from varspace.kernels.chords import knots

        problem, free, values = self.problem, self._free_values(optimum), optimum.values
        low, high = values.copy(), values.copy()
        if (limits := problem.loss.row_limits(problem.y)) is not None:
            low[:], high[:] = -np.inf, np.inf
            np.maximum.at(low, self._nodes, limits[0] - free[self._nodes])
            np.minimum.at(high, self._nodes, limits[1] - free[self._nodes])
            values = np.clip(values, np.minimum(low, high), np.maximum(low, high))
        low, high = low - self._leeway, high + self._leeway
        low[held], high[held] = np.inf, -np.inf
        return values / gains, knots(self._x, values / gains, low / gains, high / gains)

    def _matter(self, effects: Array) -> Mask:
        """All neurons but the faintest, whose effects add up to no more than the leeway."""
        order = np.argsort(effects)
        kept = np.ones(len(effects), bool)
        kept[order[np.cumsum(effects[order]) <= self._leeway]] = False
        return kept
