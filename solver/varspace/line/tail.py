"""The last steps of every route for one input: carry up, mend what rounding has cost, and prune."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, NEGLIGIBLE_REPAIR
from varspace.line.stacking import beside, carried
from varspace.master.reach import REACHED
from varspace.model.losses.misfit import Constraint
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import lengths
from varspace.model.problem import Problem
from varspace.pruning.groups import pruner_for
from varspace.pruning.pruned import Pruned

Mending = Callable[[Array], tuple[Neurons, Array]]
"""From a network's fitted values, light neurons and their weights that add what it misses. The
last bits of heavy neurons, and of the free part far from 0, are too coarse for that."""

_MOST_MENDINGS = 3  # each gains as many digits as the narrowest gap leaves to a double


@dataclass(frozen=True)
class Draft:
    """A route's network, at the least depth that holds its atoms."""

    problem: Problem
    neurons: Neurons
    output: Array
    terms: Array  # of the free part
    unmerged_widths: tuple[int, ...]

    def carried_to(self, problem: Problem) -> "Draft":
        if problem is self.problem:
            return self
        neurons, output = carried(self.neurons, self.output, problem.depth)
        return replace(self, problem=problem, neurons=neurons, output=output)

    @cached_property
    def measured(self) -> Pruned:
        network = self.problem.network(self.neurons, self.output, self.terms)
        unmerged = self.unmerged_widths + network.widths[len(self.unmerged_widths) :]
        return Pruned.of(self.problem, network, tuple(map(max, unmerged, network.widths)))


def finished(
    problem: Problem, draft: Draft, mending: Mending, dual: Array, clock: Clock, prune: bool
) -> Iterator[Pruned]:
    """The draft as a network that fits. With `prune`, then a narrower one if there is any."""
    deep = draft.carried_to(problem)
    best = deep.measured
    needs_mending = not best.fits
    for _ in range(_MOST_MENDINGS):
        if best.fits:
            break
        light, weights = carried(*mending(best.fitted), problem.depth)
        output = np.concatenate([deep.output, weights])
        deep = replace(deep, neurons=beside(deep.neurons, light), output=output)
        best = deep.measured
    yield best

    if not (prune and len(draft.output)):
        return
    if draft.problem.depth == problem.depth:
        yield from _narrower(problem, best, dual, clock)
    elif not needs_mending:  # carried up together, light neurons would be lost among the heavy
        for pruned in _narrower(draft.problem, draft.measured, dual, clock):
            network = pruned.network
            terms = problem.free_terms(network)
            narrow = replace(draft, neurons=neurons_of(network), output=network.output, terms=terms)
            yield narrow.carried_to(problem).measured


def _narrower(problem: Problem, best: Pruned, dual: Array, clock: Clock) -> Iterator[Pruned]:
    """What the general pruner makes of a network, if that is narrower and otherwise its equal."""
    network = best.network
    pruner = pruner_for(problem, neurons_of(network), network.output.copy(), dual, clock)
    pruner.simplify()
    other = pruner.result(best.unmerged_widths)
    # One that is lower than a minimiser owes that to its residual.
    is_equal = abs(other.objective - best.objective) <= FIT * best.objective
    is_narrower = sum(other.network.widths) < sum(network.widths)
    is_better = is_equal and is_narrower and _keeps_slopes(problem, best, other)
    if other.fits and (is_better or not best.fits):
        yield other


def _keeps_slopes(problem: Problem, best: Pruned, other: Pruned) -> bool:
    """Across a narrow gap, a change of values that the pruner does not notice can be worth much of
    an interpolant's norm."""
    if not problem.loss.interpolates:
        return True
    x, rows = np.unique(problem.inputs[:, 0], return_index=True)
    changes = lengths(np.diff((other.fitted - best.fitted)[rows], axis=0)) / np.diff(x)
    most = NEGLIGIBLE_REPAIR * best.objective * problem.parameters.radius
    return bool(changes.max(initial=0.0) <= most)


def mending_tolerance(problem: Problem) -> float:
    """How far all fitted values may move without harm to the fit."""
    if not isinstance(problem.misfit, Constraint):
        return math.inf
    return REACHED * problem.feasibility_tolerance / problem.misfit.excess_slope


def mending_knots(problem: Problem, x: Array, missed: Array) -> Indices:
    """Few nodes, the ends among them, whose chords pass near enough to all that is missed."""
    from varspace.line.kernels import knots

    tolerance = mending_tolerance(problem)
    return np.flatnonzero(knots(x, missed, missed - tolerance, missed + tolerance))
