"""What the masters of banded programmes share: from the interior point's values to few knots."""

import bisect
import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from varspace.bounds.base import Prover
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import ROUNDING, SAME_OBJECTIVE
from varspace.line.flows import dual_of_rows, within_linear_atoms
from varspace.line.tail import mending_tolerance
from varspace.master.banded.chain import Chain
from varspace.master.banded.solve import ChainOptimum, solve_chain, typical_bend
from varspace.master.reach import REACHED, dual_without_neurons, free_part_alone
from varspace.model.losses.linear import Limits
from varspace.model.network.neurons import Neurons
from varspace.pricing.masters import Answer, Master
from varspace.pruning.pruned import Pruned

_STEPS_TO_THE_CENTRE = 2**40


class ChainMaster(Master):
    """`x` holds the nodes in increasing order, and row i of the problem lies at nodes[i]."""

    def __init__(self, sweep: Prover, x: Array, nodes: Indices, clock: Clock) -> None:
        super().__init__(sweep.problem, clock)
        self._sweep = sweep
        self._x = x
        self._nodes = nodes

    @abstractmethod
    def _chain(self) -> Chain: ...

    @abstractmethod
    def _flow(self, optimum: ChainOptimum) -> Array:
        """The sum of the dual from each node on, as the chain's multipliers hold it."""

    @abstractmethod
    def _networks(self, optimum: ChainOptimum) -> Iterator[Pruned]:
        """As `prune`, for an optimum that has neurons."""

    @cached_property
    def _dual_without_neurons(self) -> Array | None:
        """The dual that shows the free part alone to be best, if it does."""
        if (dual := dual_without_neurons(self.problem)) is None:
            return None
        return dual if self._sweep.prove(dual, 1.0, self.clock).bound <= 1 else None

    @cached_property
    def optimum(self) -> ChainOptimum:
        level = typical_bend(self.problem, self._x, self._nodes)
        return solve_chain(self.problem, self._chain(), self._nodes, level, self.clock)

    def solve(self, accuracy: float) -> Answer:
        """The answer lists no neurons: they are made while pruning."""
        problem = self.problem
        none = Neurons.none(problem.d, problem.depth), np.zeros(0)
        if (dual := self._dual_without_neurons) is not None:
            fitted = free_part_alone(problem)
            return Answer(*none, dual, problem.misfit.objective(fitted, 0.0))
        return Answer(*none, within_linear_atoms(problem, self._dual()), self.optimum.objective)

    def _dual(self) -> Array:
        optimum = self.optimum
        flow = self._flow(optimum).copy()
        flow[0] *= not self.problem.free.has_constant
        slopes = np.diff(optimum.values - self._curved) / np.diff(self._x)
        bends = np.diff(slopes, prepend=slopes[:1].sum(), append=slopes[-1:].sum())
        return dual_of_rows(self._x, flow, self._nodes, optimum.dual, bends)

    def other_duals(self) -> Iterator[Array]:
        """Short of the optimum, the flow does not yet agree with the rows' own multipliers."""
        if "optimum" in vars(self):
            yield self.optimum.dual

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        if self._dual_without_neurons is None:
            yield from self._networks(self.optimum)
            return
        problem = self.problem
        terms = problem.free_span.to_terms @ (free_part_alone(problem) @ problem.free_basis)
        network = problem.network(answer.neurons, answer.weights, terms)
        yield Pruned.of(problem, network, network.widths)

    @cached_property
    def _value_tolerance(self) -> float:
        """How far all fitted values may move without harm to the fit or to the objective."""
        optimum = self.optimum
        worth = self.problem.misfit.norm_price * float(np.abs(optimum.dual).sum())
        tolerance = SAME_OBJECTIVE * optimum.objective / worth if worth else math.inf
        return min(tolerance, mending_tolerance(self.problem))

    @cached_property
    def _curved(self) -> Array:
        """The free part at the nodes, unless it is a line, which chords can follow."""
        values = np.zeros(len(self._x))
        if self.problem.free.is_curved:
            values[self._nodes] = self.problem.free_basis @ self.optimum.free
        return values

    def _straightened(self, optimum: ChainOptimum, held: Indices) -> tuple[Array, Mask]:
        """The fitted values less `_curved`, and few knots between which chords fit as well.

        An interior point bends a little at every node, and much wherever minimisers differ. Chords
        never cost more, but for those across the nodes that are `held`.
        """
        from varspace.line.kernels import knots

        problem = self.problem
        free = self._curved
        values = optimum.values - free
        low = values.copy()
        high = values.copy()
        if isinstance(problem.misfit, Limits):
            limits = problem.misfit.intervals
            low[:] = -np.inf
            high[:] = np.inf
            np.maximum.at(low, self._nodes, limits[0] - free[self._nodes])
            np.minimum.at(high, self._nodes, limits[1] - free[self._nodes])
            values = np.clip(values, np.minimum(low, high), np.maximum(low, high))
        else:
            values = values + self._step_into_the_ball(values + free)
            low[:] = high[:] = values
        tolerance = np.maximum(self._value_tolerance, ROUNDING * np.abs(values))
        low -= tolerance
        high += tolerance
        low[held] = np.inf
        high[held] = -np.inf
        return values, knots(self._x, values, low, high)

    def _step_into_the_ball(self, fitted: Array) -> Array:
        """The least step towards the closest fit that meets the constraint, found by bisection.

        The solver's errors are small only beside its largest unknown, which may be a steep slope.
        """
        misfit = self.problem.misfit
        y = self.problem.y
        step = np.zeros(len(fitted))
        if misfit.violation(fitted[self._nodes]) <= REACHED * self.problem.feasibility_tolerance:
            return step
        step[self._nodes] = misfit.centres(y, self._nodes) - fitted[self._nodes]

        def fits(share: float) -> bool:
            return misfit.violation((fitted + share * step)[self._nodes]) == 0

        shares = range(_STEPS_TO_THE_CENTRE)
        least = bisect.bisect(shares, False, key=lambda k: fits(k / _STEPS_TO_THE_CENTRE))
        return step * (least / _STEPS_TO_THE_CENTRE)

    def _matter(self, effects: Array, weights: Array) -> Mask:
        """All neurons but the faintest, whose effects on the values together stay in tolerance.

        Rounding alone may do as much, but not to a neuron whose weight shows in the norm: that one
        sets the slope across a narrow gap.
        """
        is_light = weights <= SAME_OBJECTIVE * weights.sum()
        rounding = ROUNDING * float(np.abs(self.optimum.values).max())
        order = np.argsort(effects)
        most = np.maximum(self._value_tolerance, rounding * is_light[order])
        kept = np.ones(len(effects), bool)
        kept[order[np.cumsum(effects[order]) <= most]] = False
        return kept
