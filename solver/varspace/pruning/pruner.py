"""The order of the pruning steps. A step stands only if the result still fits and costs no more."""

import math
from collections.abc import Iterator

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, NEGLIGIBLE_REPAIR, NOISE, SAME_OBJECTIVE, TINY
from varspace.descent.cost import Aim
from varspace.descent.soft import SoftNetwork
from varspace.master.form import SolverFailure
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons
from varspace.model.network.normal_form import last_row_set
from varspace.model.problem import Problem
from varspace.pruning import inner, merge
from varspace.pruning.basic import basic_weights
from varspace.pruning.jointly import consolidated
from varspace.pruning.pruned import Pruned
from varspace.pruning.refit import Fit, refit, refit_keeping_signs, slide, stays_above, unchanged
from varspace.pruning.target import target_of

_SLIDING_ENTRIES = 2e7  # rows × parameters
_MOST_PASSES = 4
_WIDE_STEP = 3  # in the logarithm of the neurons' sizes: those below it may all be needless
# Shares of the slack of a fit. A step may leave the usual, or double what it found up to the most.
_NEGLIGIBLE, _USUAL, _MOST = 0.01, 0.05, 0.5
# An interior point stops short of a kink or a limit, by more the less that it matters. So each is
# tried from these distances, the boldest first.
_NEAR_KINKS = (1e-4, 1e-6, FIT, NOISE)
_NEAR_LIMITS = (1e-3, 1e-5, FIT)
_TIED = SAME_OBJECTIVE / 100  # of fits along a slide, the last that is this low is the most settled
_FAINT, _HARMLESS = 1e-3, 1e-5  # a weight beside its slack; and its effect beside max |y|


class Pruner:
    """`fit` is valid at every moment, so time can run out between any two steps."""

    def __init__(
        self, problem: Problem, neurons: Neurons, weights: Array, dual: Array, clock: Clock
    ) -> None:
        self._problem, self._clock = problem, clock
        self._dual = dual  # the master's, which has seen every difference between the rows
        atoms = neurons.values(problem.sigma, problem.design)
        if problem.misfit.least_squares(problem.y):
            weights = _complementary(problem, atoms, weights, dual)
        weights = basic_weights(atoms, weights, problem.free_basis, clock)
        self._target, weights = target_of(problem, atoms, weights, clock)
        neurons, weights = neurons.take(weights != 0), weights[weights != 0]
        neurons = inner.with_small_fan_in(problem, neurons)
        fits = [unchanged(self._target, neurons, weights, dual)]
        if fits[0].violation > _MOST * problem.feasibility_tolerance or clock.allows(
            fits[0].seconds
        ):
            fits.insert(0, refit_keeping_signs(self._target, neurons, weights, dual, clock))
        self.fit = min(fits, key=self._faults)
        self._ceiling = math.inf
        self._accept(self.fit)
        with self._clock.child():
            self._drop(moving=False)
        self.unmerged_widths = self.fit.neurons.widths

    def simplify(self, room: float = 0.0) -> None:
        """Merge, snap and slide, which leaves the dictionary that the atoms came from. To be rid
        of faint and repeated inner neurons, the objective may rise by this share."""
        with self._clock.child():
            left_by: dict[object, Fit] = {}  # a step has nothing to add to its own result
            for _ in range(_MOST_PASSES):
                before = self._complexity()
                for step in (self._snap, self._merge, self._merge_mirrors, self._drop):
                    if len(self.fit.neurons) and left_by.get(step) is not self.fit:
                        step()
                        left_by[step] = self.fit
                if self._complexity() == before:
                    break
            if len(self.fit.neurons):
                self._simplify_inner_layers()
                self._try(self.fit.neurons, self.fit.weights, polish=True)
            if self._problem.depth > 2:
                ceiling = self._ceiling = self._ceiling * (1 + room)
                while len(self.fit.neurons) and self._consolidate():
                    self._ceiling = ceiling

    def result(self, unmerged_widths: tuple[int, ...] | None = None) -> Pruned:
        problem, fit = self._problem, self.fit
        if not np.isfinite(np.append(fit.weights, fit.free)).all():
            raise SolverFailure("the weights overflow")
        network = problem.network(fit.neurons, fit.weights, problem.free_span.to_terms @ fit.free)
        return Pruned.of(problem, network, unmerged_widths or self.unmerged_widths)

    def _complexity(self) -> tuple[int, int]:
        scales = self.fit.neurons.scales[-1]
        return len(scales), int(((scales > 0) & (scales < np.inf)).sum())

    def _accept(self, fit: Fit) -> None:
        self.fit = fit
        self._ceiling = min(self._ceiling, fit.objective * (1 + SAME_OBJECTIVE))

    def _repair_cost(self, fit: Fit) -> float:
        return self._problem.repair_cost(self._dual, fit.fitted)

    def _faults(self, fit: Fit) -> tuple[float, float, float]:
        """In the order in which they matter; a negligible one decides nothing."""
        violation = max(fit.violation, _NEGLIGIBLE * self._problem.feasibility_tolerance)
        repair_share = self._repair_cost(fit) / (fit.objective + TINY)
        return violation, max(repair_share, NEGLIGIBLE_REPAIR), fit.objective

    def _is_acceptable(self, fit: Fit) -> bool:
        """A step may not save norm by leaving a residual that is dear to repair."""
        slack = self._problem.feasibility_tolerance
        allowed = max(_USUAL * slack, min(2 * self.fit.violation, _MOST * slack))
        if not (fit.violation <= allowed and fit.objective <= self._ceiling):
            return False
        most = max(NEGLIGIBLE_REPAIR * fit.objective, self._repair_cost(self.fit))
        return self._repair_cost(fit) <= most

    def _try(
        self, neurons: Neurons, weights: Array, moving: bool = True, polish: bool = False
    ) -> bool:
        if moving:
            self._clock.check()
        self._clock.check_before(self.fit.seconds)
        problem, target, dual = self._problem, self._target, self.fit.dual
        neurons = inner.with_small_fan_in(problem, neurons)
        fan_in = (neurons.rows[-1] != 0).sum(axis=1).max(initial=0)
        moving &= fan_in > 0 and len(problem.y) * len(neurons) * (fan_in + 2) <= _SLIDING_ENTRIES
        with np.errstate(all="ignore"):  # a wild proposal is simply refused
            for optimise in (None, True, False)[polish : 3 if moving else 1]:
                try:
                    if optimise is None:
                        fits = [refit(target, neurons, weights, dual)]
                        is_hopeless = stays_above(self._ceiling, fits)
                    else:
                        fits, is_hopeless = slide(
                            target, neurons, weights, dual, optimise, self._ceiling, self._clock
                        )
                except np.linalg.LinAlgError:
                    continue
                if acceptable := [fit for fit in fits if self._is_acceptable(fit)]:
                    least = min(fit.objective for fit in acceptable)
                    self._accept([f for f in acceptable if f.objective <= least * (1 + _TIED)][-1])
                    return True
                if is_hopeless:
                    break
        return False

    def _drop(self, moving: bool = True) -> None:
        """Remove the neurons that the others can replace, the least needed first."""
        dropped = 0
        while len(self.fit.neurons):
            fit = self.fit
            needs = np.abs(fit.weights) * np.linalg.norm(fit.atoms, axis=0)
            order = np.argsort(needs)
            steps = np.diff(np.log(needs[order] + TINY))
            # Sizes only suggest what to try: all below the widest steps, twice the last, or one.
            cuts = [cut + 1 for cut in np.argsort(-steps)[:2] if steps[cut] > _WIDE_STEP]
            counts = {1, *cuts, int(np.clip(2 * dropped, 1, len(order)))}
            for count in sorted(counts, reverse=True):
                kept = np.sort(order[count:])
                if self._try(fit.neurons.take(kept), fit.weights[kept], moving):
                    dropped = count
                    break
            else:
                return

    def _merge(self, mirrors: bool = False) -> None:
        """Merge neighbours into true neurons. With `mirrors`, also align each neuron with its
        mirror image, from which it often differs by an affine function that others can supply."""
        problem, fit = self._problem, self.fit
        self._clock.check_before(fit.seconds)
        neurons, outgoing = merge.unmirrored(problem, fit.neurons, fit.weights[None, :])
        sides = np.sign(outgoing[0])
        if mirrors:
            neurons, outgoing = merge.oriented(neurons, outgoing[0])
        weights = outgoing.sum(axis=0)
        families = [merge.exact_groups(problem, neurons, weights[None, :], _NEAR_KINKS)]
        if problem.sigma.degree != 1 or problem.depth > 2:
            hills = [merge.hill_groups(problem, neurons, weights, fit.dual)]
            families.append(g for g in (*hills, *merge.close_groups(problem, neurons, sides)))
        for family in families:
            for groups in {groups.tobytes(): groups for groups in family}.values():
                # Groups that hold no mirror images have been tried without `mirrors`.
                apart = len(np.unique(2 * groups + (outgoing[1] != 0))) if mirrors else len(groups)
                if len(np.unique(groups)) < apart and self._try_groups(neurons, outgoing, groups):
                    return self._merge(mirrors) if len(self.fit.neurons) else None

    def _try_groups(self, neurons: Neurons, outgoing: Array, groups: Indices) -> bool:
        problem = self._problem
        neurons, outgoing = merge.merged(problem, neurons, outgoing, groups)
        if len(outgoing) == 2:
            rows, scales = neurons.rows[-1], neurons.scales[-1]
            neurons = neurons.below().topped(np.vstack([rows, -rows]), np.tile(scales, 2))
        atoms = neurons.values(problem.sigma, problem.design)
        weights = basic_weights(atoms, outgoing.ravel(), problem.free_basis)
        used = weights != 0
        return used.sum() < len(self.fit.neurons) and self._try(neurons.take(used), weights[used])

    def _merge_mirrors(self) -> None:
        problem = self._problem
        if (
            not problem.sigma.parity
            and last_row_set(self.fit.neurons, problem.parameters).is_symmetric
        ):
            self._merge(mirrors=True)

    def _snap(self) -> None:
        """Use σ_0 or σ_∞ wherever the limit serves as well."""
        neurons, tried = self.fit.neurons, 0
        nearest, distance = merge.limit_distances(self._problem, neurons)
        for limit in _NEAR_LIMITS:
            if (count := int((distance < limit).sum())) not in (0, tried):
                scales, tried = np.where(distance < limit, nearest, neurons.scales[-1]), count
                if self._try(neurons.below().topped(neurons.rows[-1], scales), self.fit.weights):
                    return

    def _consolidate(self) -> bool:
        problem, fit = self._problem, self.fit
        network = SoftNetwork.of(problem, fit.neurons, fit.weights, fit.free)
        with np.errstate(all="ignore"):
            for fewer in consolidated(
                network, Aim.of(problem, network.fitted, fit.dual), self._clock
            ):
                if 0 < fewer.size < network.size and self._try(fewer.neurons, fewer.rows[-1][0]):
                    return True
        return False

    def _simplify_inner_layers(self) -> None:
        for layer in reversed(range(self._problem.depth - 2)):
            left_by: dict[object, Fit] = {}
            for propose in inner.STEPS:
                if left_by.get(propose) is (fit := self.fit):
                    continue
                for neurons in propose(
                    inner.InnerLayer(self._problem, fit.neurons, layer, self._clock)
                ):
                    if self._try(neurons, fit.weights):
                        break
                left_by[propose] = self.fit


def slid(problem: Problem, best: Pruned, dual: Array, clock: Clock) -> Iterator[Pruned]:
    """A narrower network than this finished one, if the pruner finds one among its equals."""
    network = best.network
    pruner = Pruner(problem, neurons_of(network), network.output.copy(), dual, clock)
    pruner.simplify()
    other = pruner.result(best.unmerged_widths)
    # One that is lower than a minimiser owes that to its residual.
    is_equal = abs(other.objective - best.objective) <= FIT * best.objective
    is_narrower = sum(other.network.widths) < sum(network.widths)
    if other.fits and (not best.fits or (is_equal and is_narrower)):
        yield other


def _complementary(problem: Problem, atoms: Array, weights: Array, dual: Array) -> Array:
    """Under a smooth loss, without the atoms whose slack 1 − |p·a| shows that they are not needed,
    provided that the fitted values hardly notice."""
    faint = np.abs(weights) < (1 - np.abs(dual @ atoms)) * np.abs(weights).max(initial=0.0) * _FAINT
    is_harmless = np.abs(atoms @ (weights * faint)).max() <= _HARMLESS * np.abs(problem.y).max()
    return weights * ~faint if is_harmless else weights
