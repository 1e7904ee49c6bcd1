"""The order of the pruning steps. A step stands only if the result still fits and costs no more."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import partial

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, NEGLIGIBLE_REPAIR, NOISE, SAME_OBJECTIVE, TINY
from varspace.descent.cost import Target
from varspace.descent.soft import SoftNetwork
from varspace.model.network.neurons import Neurons
from varspace.model.network.normal_form import last_row_set
from varspace.model.problem import Problem
from varspace.pruning import face, inner, merge, remove
from varspace.pruning.active import active_rows
from varspace.pruning.mirrors import Fold
from varspace.pruning.polish import Attempt, can_polish, polish, stays_above
from varspace.pruning.pruned import Pruned
from varspace.pruning.reduce import basic_weights, complementary_weights
from varspace.pruning.refit import Fit, System, refit_keeping_signs, unchanged
from varspace.pruning.repair import Rises
from varspace.pruning.rewiring import rewired

_MOST_PASSES = 4
_WORTH_A_PASS = 0.02  # of the neurons
# Shares of the feasibility tolerance. A step may leave the usual violation, or double the one that
# it found up to the most.
_NEGLIGIBLE_VIOLATION = 0.01
_USUAL_VIOLATION = 0.05
_MOST_VIOLATION = 0.5
# An interior point stops short of a kink or a limit, by more the less that it matters. So each is
# tried from these distances, the boldest first.
_NEAR_KINKS = (1e-4, 1e-6, FIT, NOISE)
_NEAR_LIMITS = (1e-3, 1e-5, FIT)
_MARGIN = 3.0  # by which an estimate must rule out a refit
_FAINT = 10 * FIT  # of the norm
_DEAREST_RISE = 10 * NEGLIGIBLE_REPAIR  # of the objective
_TIED = SAME_OBJECTIVE / 100  # of a polish's fits, the last that is this low is the most settled


class Repair(Enum):
    """The ways to make a proposal fit again, in the order in which they are tried."""

    REFIT = auto()  # new output weights
    POLISH = auto()  # the last layer also moves, towards the optimum
    RESTORE = auto()  # it moves as little as it can, which serves where the dual is not unique


class Pruner:
    """`fit` is valid at every moment, so time can run out between any two steps."""

    def __init__(
        self, problem: Problem, neurons: Neurons, weights: Array, dual: Array, clock: Clock
    ) -> None:
        """Reduces the combination to the atoms that it needs, and moves none of them."""
        self._problem = problem
        self._clock = clock
        self._may_polish = True
        self._rises = Rises(problem)
        self._dual = dual  # the master's, which has seen every difference between the rows
        self._ceiling = math.inf  # no step may raise the objective above it
        self._given = neurons  # those that the reduction leaves out may be tight too
        self._reduce(neurons, weights)
        with self._clock.child():
            self._remove_smallest([Repair.REFIT])
        self.unmerged_widths = self.fit.neurons.widths

    def simplify(self, room: float | None = 0.0, may_polish: bool = True) -> None:
        """Snap, merge, remove and polish, which leaves the dictionary that the atoms came from. To
        be rid of faint and repeated inner neurons, the objective may rise by this share. With None,
        those stay."""
        self._may_polish = may_polish
        with self._clock.child():
            if self._simplify_folded():
                return
            self._simplify_last_layer()
            if len(self.fit.neurons):
                self._simplify_inner_layers()
                self._try(self.fit.neurons, self.fit.weights, [Repair.POLISH, Repair.RESTORE])
            if self._problem.depth > 2 and room is not None:
                self._spend(room)

    def result(self, unmerged_widths: tuple[int, ...] | None = None) -> Pruned:
        problem = self._problem
        fit = self.fit
        network = problem.network(fit.neurons, fit.weights, problem.free_span.to_terms @ fit.free)
        return Pruned.of(problem, network, unmerged_widths or self.unmerged_widths)

    def _reduce(self, neurons: Neurons, weights: Array) -> None:
        """To a first fit, whose atoms are independent."""
        problem = self._problem
        neurons = neurons.take(weights != 0)
        weights = weights[weights != 0]
        atoms = neurons.values(problem.sigma, problem.design)
        if problem.misfit.least_squares(problem.y):
            weights = complementary_weights(problem, atoms, weights, self._dual)
        weights = basic_weights(atoms, weights, problem.free_basis, self._clock)
        self._active, weights = active_rows(problem, atoms, weights, self._clock)
        neurons = inner.with_small_fan_in(problem, neurons.take(weights != 0))
        self._accept(self._first_fit(neurons, weights[weights != 0]))

    # Judging a proposal

    def _first_fit(self, neurons: Neurons, weights: Array) -> Fit:
        """The better of these weights and their refit. If they fit, the clock may forbid that."""
        given = unchanged(self._active, neurons, weights, self._dual)
        needs_refit = given.violation > _MOST_VIOLATION * self._problem.feasibility_tolerance
        if not (needs_refit or self._clock.allows(given.seconds)):
            return given
        refitted = refit_keeping_signs(self._active, neurons, weights, self._dual, self._clock)
        return min(refitted, given, key=self._faults)

    def _faults(self, fit: Fit) -> tuple[float, float, float]:
        """In the order in which they matter; a negligible one decides nothing."""
        violation = max(fit.violation, _NEGLIGIBLE_VIOLATION * self._problem.feasibility_tolerance)
        repair_share = self._repair_cost(fit) / (fit.objective + TINY)
        return violation, max(repair_share, NEGLIGIBLE_REPAIR), fit.objective

    def _repair_cost(self, fit: Fit) -> float:
        return self._problem.repair_cost(self._dual, fit.fitted)

    def _misses_a_rise(self, fit: Fit) -> bool:
        """Whether it gives up a difference between close rows, which p·r may hide by chance."""
        cost = self._rises.cost_of_missing(fit.fitted, fit.objective)
        if cost <= _DEAREST_RISE * fit.objective:
            return False
        return cost > self._rises.cost_of_missing(self.fit.fitted, self.fit.objective)

    def _is_acceptable(self, fit: Fit) -> bool:
        """A step may not save norm by leaving a residual that is dear to repair."""
        tolerance = self._problem.feasibility_tolerance
        doubled = min(2 * self.fit.violation, _MOST_VIOLATION * tolerance)
        allowed = max(_USUAL_VIOLATION * tolerance, doubled)
        if not (fit.violation <= allowed and fit.objective <= self._ceiling):
            return False
        if self._misses_a_rise(fit):
            return False
        most = max(NEGLIGIBLE_REPAIR * fit.objective, self._repair_cost(self.fit))
        return self._repair_cost(fit) <= most

    def _accept(self, fit: Fit) -> None:
        """What a fit owes to its residual stays in the ceiling, or no exact one would pass."""
        self.fit = fit
        owed = min(self._repair_cost(fit), NEGLIGIBLE_REPAIR * fit.objective)
        self._ceiling = min(self._ceiling, (fit.objective + owed) * (1 + SAME_OBJECTIVE))

    def _try(self, neurons: Neurons, weights: Array, repairs: Iterable[Repair] = Repair) -> bool:
        """Accept the proposal after the first of these repairs that makes it acceptable."""
        if Repair.POLISH in repairs:
            self._clock.check()
        self._clock.check_before(self.fit.seconds)
        neurons = inner.with_small_fan_in(self._problem, neurons, self._clock)
        if not (self._may_polish and can_polish(neurons, len(self._problem.y))):
            repairs = [repair for repair in repairs if repair is Repair.REFIT]
        with np.errstate(all="ignore"):  # a wild proposal is simply refused
            for repair in repairs:
                attempt = self._attempt(repair, neurons, weights)
                acceptable = [fit for fit in attempt.fits if self._is_acceptable(fit)]
                if acceptable:
                    least = min(fit.objective for fit in acceptable)
                    tied = [fit for fit in acceptable if fit.objective <= least * (1 + _TIED)]
                    self._accept(tied[-1])
                    return True
                if attempt.is_hopeless:
                    break
        return False

    def _attempt(self, repair: Repair, neurons: Neurons, weights: Array) -> Attempt:
        active = self._active
        dual = self.fit.dual
        try:
            if repair is Repair.REFIT:
                fits = [System(active, neurons, weights).fit(dual)]
                return Attempt(fits, stays_above(self._ceiling, fits))
            optimise = repair is Repair.POLISH
            return polish(active, neurons, weights, dual, self._ceiling, self._clock, optimise)
        except np.linalg.LinAlgError:  # LAPACK's singular values do not always converge
            return Attempt([], is_hopeless=False)

    # The last layer

    def _simplify_folded(self) -> bool:
        """All the steps, up to mirror images. Returns whether that has given a fit."""
        fold = Fold.of(self._problem, self.fit, self._dual)
        if fold is None:
            return False
        self._clock.check_before(self.fit.seconds)
        folded = copy.copy(self)
        folded._problem = fold.folded
        folded._active = replace(self._active, problem=fold.folded)
        folded._given = fold.facing_one_way(self._given, np.ones(len(self._given)))[0]
        neurons, weights = fold.facing_one_way(self.fit.neurons, self.fit.weights)
        atoms = neurons.values(fold.folded.sigma, fold.folded.design)
        weights = basic_weights(atoms, weights, fold.folded.free_basis, self._clock)
        kept = weights != 0
        folded._accept(unchanged(folded._active, neurons.take(kept), weights[kept], self.fit.dual))
        folded.simplify(may_polish=self._may_polish)
        unfolded = fold.unfolded(folded.fit, self._clock)
        if unfolded is None or len(unfolded[0]) > len(self.fit.neurons):
            return False
        return self._try(*unfolded, [Repair.REFIT, Repair.RESTORE])

    def _simplify_last_layer(self) -> None:
        left_by: dict[Callable[[], None], Fit] = {}  # a step has nothing to add to its own result
        for _ in range(_MOST_PASSES):
            before = self._complexity()
            for step in (self._snap, self._merge, self._merge_mirrors, self._remove_smallest):
                if len(self.fit.neurons) and left_by.get(step) is not self.fit:
                    step()
                    left_by[step] = self.fit
            if self._complexity() == before:
                break
        while self._cross_the_face():
            self._merge()
            self._remove_smallest()

    def _cross_the_face(self) -> bool:
        """Returns whether it has found a narrower minimiser."""
        problem = self._problem
        if problem.depth > 2 or not (problem.sigma.kinks and len(self.fit.neurons) > 1):
            return False
        proposals = face.narrower(self._active, self.fit, self._given, self._clock)
        return any(self._try(*proposal) for proposal in proposals)

    def _complexity(self) -> tuple[int, int]:
        """How many neurons the last layer has, and how many of them have a finite scale."""
        scales = self.fit.neurons.scales[-1]
        return len(scales), int(((scales > 0) & (scales < np.inf)).sum())

    def _snap(self) -> None:
        """Use σ_0 or σ_∞ wherever the limit serves as well."""
        for snapped in merge.at_limits(self._problem, self.fit.neurons, _NEAR_LIMITS):
            if self._try(snapped, self.fit.weights):
                return

    def _merge(self, mirrors: bool = False) -> None:
        """Merge neighbours into true neurons, for as long as some grouping is accepted."""
        while len(self.fit.neurons):
            self._clock.check_before(self.fit.seconds)
            if not any(self._try(*proposal) for proposal in self._mergers(mirrors)):
                return

    def _merge_mirrors(self) -> None:
        """Also align each neuron with its mirror image, from which it often differs by an affine
        function that others can supply."""
        problem = self._problem
        rows = last_row_set(self.fit.neurons, problem.parameters)
        if rows.is_symmetric and not problem.sigma.parity:
            self._merge(mirrors=True)

    def _mergers(self, mirrors: bool) -> Iterator[tuple[Neurons, Array]]:
        """Narrower last layers with their weights, the boldest of each kind first."""
        problem = self._problem
        fit = self.fit
        neurons, outgoing = merge.unmirrored(problem, fit.neurons, fit.weights[None, :])
        sides = np.sign(outgoing[0])
        if mirrors:
            neurons, outgoing = merge.oriented(neurons, outgoing[0])
        for groups in self._groupings(neurons, outgoing.sum(axis=0), sides):
            # Groups that hold no mirror images have been tried without `mirrors`.
            apart = len(np.unique(2 * groups + (outgoing[1] != 0))) if mirrors else len(groups)
            if len(np.unique(groups)) == apart:
                continue
            merged, weights = merge.merged(problem, neurons, outgoing, groups)
            if mirrors:
                merged = merge.with_mirror_images(merged)
            atoms = merged.values(problem.sigma, problem.design)
            weights = basic_weights(atoms, weights.ravel(), problem.free_basis, self._clock)
            # Faint neurons mostly make up for what the near copies missed, and go with them.
            is_strong = np.abs(weights) > _FAINT * np.abs(weights).sum()
            if 0 < is_strong.sum() < np.count_nonzero(weights):
                yield merged.take(is_strong), weights[is_strong]
            if np.count_nonzero(weights) < len(fit.neurons):
                yield merged.take(weights != 0), weights[weights != 0]

    def _groupings(self, neurons: Neurons, weights: Array, sides: Array) -> Iterator[Indices]:
        problem = self._problem
        yield from _distinct(merge.exact_groups(problem, neurons, weights[None, :], _NEAR_KINKS))
        if problem.sigma.degree != 1 or problem.depth > 2:
            hills = merge.hill_groups(problem, neurons, weights, self.fit.dual)
            yield from _distinct([hills, *merge.close_groups(problem, neurons, sides)])

    def _remove_smallest(self, repairs: Iterable[Repair] = Repair) -> None:
        """Remove the neurons of the last layer that the others can replace."""
        if self._problem.sigma.degree == 1 and self._has_one_dual:
            repairs = [repair for repair in repairs if repair is not Repair.RESTORE]
        count = 0
        while len(self.fit.neurons):
            fit = self.fit
            for kept in remove.without_the_smallest(fit, count):
                hopeful = list(repairs)
                if self._is_beyond_a_refit(np.setdiff1d(np.arange(len(fit.neurons)), kept)):
                    hopeful.remove(Repair.REFIT)
                if self._try(fit.neurons.take(kept), fit.weights[kept], hopeful):
                    count = len(fit.neurons) - len(kept)
                    break
            else:
                return

    @property
    def _has_one_dual(self) -> bool:
        """Whether the neurons have weights enough to fix it. No move that a polish does not find
        then keeps the objective."""
        weights = sum(map(np.count_nonzero, self.fit.neurons.rows))
        return bool(self._dual.any()) and weights >= len(self._problem.y)

    def _is_beyond_a_refit(self, dropped: Indices) -> bool:
        """Without these neurons, the active rows are missed by a further distance δ. That leaves a
        violation of about δ/√N or more, or under a smooth loss it costs δ²/2λ in norm."""
        problem = self._problem
        fit = self.fit
        if fit.factor is None:
            return False
        distance = fit.factor.distance(dropped, fit.weights) / _MARGIN
        if distance <= math.sqrt(len(problem.y)) * problem.feasibility_tolerance:
            return False
        if problem.loss.interpolates:
            return True
        room = (self._ceiling - fit.objective) / problem.misfit.norm_price
        return fit.factor.penalty > 0 and distance**2 > 2 * fit.factor.penalty * room

    # The layers below it

    def _simplify_inner_layers(self) -> None:
        for layer in reversed(range(self._problem.depth - 2)):
            left_by: dict[object, Fit] = {}
            for propose in inner.STEPS:
                fit = self.fit
                if left_by.get(propose) is fit:
                    continue
                inner_layer = inner.InnerLayer(self._problem, fit.neurons, layer, self._clock)
                for neurons in propose(inner_layer):
                    if self._try(neurons, fit.weights):
                        break
                left_by[propose] = self.fit

    def _spend(self, room: float) -> None:
        """The steps that may raise the objective, together by this share."""
        problem = self._problem
        ceiling = self._ceiling * (1 + room)
        layers = range(problem.depth - 2) if problem.sigma.degree == 1 else ()
        while True:
            for layer in layers:
                self._repeat(partial(self._rewire, layer), ceiling)
            before = sum(self.fit.neurons.widths)
            self._repeat(self._remove_copies, ceiling)
            if not (layers and sum(self.fit.neurons.widths) < (1 - _WORTH_A_PASS) * before):
                return

    def _repeat(self, step: Callable[[], bool], ceiling: float) -> None:
        """While it gains. Each fit that is accepted lowers the ceiling, so that is raised again."""
        self._ceiling = ceiling
        while len(self.fit.neurons) and step():
            self._ceiling = ceiling

    def _remove_copies(self) -> bool:
        """Returns whether the network has become narrower."""
        fit = self.fit
        network = SoftNetwork.of(self._problem, fit.neurons, fit.weights, fit.free)
        with np.errstate(all="ignore"):
            target = Target.of(self._problem, network.fitted, fit.dual)
            for fewer in remove.without_copies(network, target, self._clock):
                if 0 < fewer.size < network.size and self._try(fewer.neurons, fewer.rows[-1][0]):
                    return True
        return False

    def _rewire(self, layer: int) -> bool:
        """Returns whether the network has become so much narrower that another pass may pay."""
        fit = self.fit
        network = SoftNetwork.of(self._problem, fit.neurons, fit.weights, fit.free)
        room = max(self._ceiling / fit.objective - 1 - SAME_OBJECTIVE, 0.0)
        with np.errstate(all="ignore"):
            fewer = rewired(network, layer, room, self._clock)
        if not (0 < fewer.size < network.size and self._try(fewer.neurons, fewer.rows[-1][0])):
            return False
        return fewer.size < (1 - _WORTH_A_PASS) * network.size


def _distinct(groupings: Iterable[Indices]) -> Iterable[Indices]:
    return {groups.tobytes(): groups for groups in groupings}.values()
