"""The master for hinges that several outputs share: docs/mathematics/several-outputs.md."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from varspace.bounds.line.sweep import Sweep, corners, steepest
from varspace.common import limits
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import ROUNDING, SAME_OBJECTIVE
from varspace.line.flows import dual_from_flow
from varspace.line.hinges.layer import Layer, fitted, layer_of, mending
from varspace.line.hinges.mirrors import facing_one_way, without_faint_bends
from varspace.line.hinges.polyline import bending_points, through
from varspace.line.hinges.shared_programme import LineOptimum, Nodes, curves_of, solve_on_nodes
from varspace.line.hinges.slope_programme import Kinks, Programme
from varspace.line.tail import Draft, finished
from varspace.master.form import SolverFailure
from varspace.master.reach import REACHED, dual_without_neurons, free_part_alone
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import length, lengths, times, totals, units
from varspace.model.problem import Problem
from varspace.pricing.masters import Answer, Master
from varspace.pruning.groups import FAINT
from varspace.pruning.pruned import Pruned

# The band costs about 10·N·T³ where column generation costs N·K², for K neurons. An interpolant has
# N of them, but a noisy loss leaves so few that the band wins only with few outputs.
_BAND_OVER_DENSE = 10
_FEW_OUTPUTS = 4
_SMALL_BAND = 2e4  # N·T²: this costs little, and keeps more digits at close inputs
# Up to here, the general pruner costs little.
_PRUNED_NEURONS = 150
_PRUNED_VALUES = 1e6


class SharedHinges(Master):
    """The programme decides the weights and the fitted values. Then each output makes good its own
    rounding errors, as if it were the only one."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        super().__init__(problem, clock)
        self._x, self._rows, self._places = np.unique(
            problem.inputs[:, 0] + 0.0, return_index=True, return_inverse=True
        )

    @staticmethod
    def applies(problem: Problem) -> bool:
        if not problem.has_shared_hinges or len(np.unique(problem.inputs)) < 3:
            return False
        rows, outputs = problem.y.shape
        entries = rows * outputs**2
        is_better = outputs <= _FEW_OUTPUTS
        if problem.loss.interpolates:
            is_better |= entries <= _SMALL_BAND or _BAND_OVER_DENSE * outputs**3 <= rows**2
        return problem.connects_the_dots or (is_better and entries <= limits.MAX_BAND_ENTRIES)

    @property
    def size(self) -> int:
        return 2 * len(self._x) + 4

    # The programme

    @cached_property
    def _kept(self) -> Indices:
        """The nodes that matter. An interpolant may skip those that lie on a chord, unless the
        price of a knot changes its slope beside them."""
        problem = self.problem
        x = self._x
        if not problem.loss.interpolates or problem.free.is_curved:
            return np.arange(len(x))
        bends = bending_points(problem, x, problem.y[self._rows])
        if problem.connects_the_dots:
            return bends
        beside = np.searchsorted(x, np.append(corners(problem.parameters)[0], 0.0))
        return np.union1d(bends, (beside[:, None] + [-1, 0]).clip(0, len(x) - 1))

    @cached_property
    def _model(self) -> LeastSquares:
        """Of the rows. Its target lacks the free part, which might hide the neurons' share."""
        problem = self.problem
        if problem.loss.interpolates:
            y = problem.remainder if problem.free.is_curved else problem.y
            return LeastSquares(y, np.ones(len(y)))
        model = problem.misfit.least_squares(problem.y)
        assert model is not None
        return replace(model, target=problem.remainder)

    @cached_property
    def _scatter(self) -> Array:
        """Of the rows about the mean at their node, which no network can follow."""
        target = self._model.target
        if len(self._x) == len(target):
            return np.zeros_like(target)
        return target - self._model.means(target, self._places)

    @cached_property
    def _curves(self) -> Array:
        return curves_of(self.problem, self._x, self._rows)

    @cached_property
    def _nodes(self) -> Nodes:
        problem = self.problem
        model = self._model
        rows = self._rows[self._kept]
        curves = problem.free_basis[rows] @ self._curves
        if problem.loss.interpolates:
            return Nodes(
                self._x[self._kept], LeastSquares(model.target[rows], model.scales[rows]), curves
            )
        missed = length(times(model.scales, self._scatter))
        left = model.after_missing(missed, REACHED * problem.feasibility_tolerance)
        scales = np.sqrt(np.bincount(self._places, model.scales**2))
        means = (model.target - self._scatter)[rows]
        return Nodes(self._x, replace(left, target=means, scales=scales), curves)

    def _hinges(self) -> Layer:
        """An exact dictionary. Mirror images differ by a line, and for abs not at all, so then the
        steeper of the two serves."""
        problem = self.problem
        box = problem.parameters
        x = self._nodes.x
        left, right = problem.sigma.at_zero
        knots = np.union1d(x, corners(box)[0])
        if problem.free.has_slope:
            knots = knots[(x[0] < knots) & (knots < x[-1])]
        if problem.connects_the_dots:
            knots = x[1:-1]
        if problem.free.has_slope or left == -right:
            facing = np.where(steepest(box, knots, 1.0) >= steepest(box, knots, -1.0), 1.0, -1.0)
        else:
            facing = np.tile([1.0, -1.0], len(knots))
            knots = knots.repeat(2)
        vanishes = (left == 0) & np.where(facing > 0, knots >= x[-1], knots <= x[0])
        is_atom = (steepest(box, knots, facing) > 0) & ~vanishes
        kinks = Kinks(knots[is_atom], facing[is_atom], np.zeros(is_atom.sum()))
        return layer_of(problem, self._x, kinks)

    @cached_property
    def _optimum(self) -> LineOptimum:
        if self.problem.connects_the_dots:
            return _connected(self.problem, self._nodes, self._hinges())
        return solve_on_nodes(self.problem, self._nodes, self._hinges(), self.clock)

    @cached_property
    def _dual_without_neurons(self) -> Array | None:
        """The dual that shows the free part alone to be best, if it does."""
        if (dual := dual_without_neurons(self.problem)) is None:
            return None
        return dual if Sweep(self.problem).prove(dual, 1.0, self.clock).bound <= 1 else None

    def solve(self, accuracy: float) -> Answer:
        """The answer lists no neurons: they are made while pruning."""
        problem = self.problem
        none = Neurons.none(problem.d, problem.depth), problem.y[:0]
        if (dual := self._dual_without_neurons) is not None:
            return Answer(*none, dual, problem.misfit.objective(free_part_alone(problem), 0.0))
        optimum = self._optimum
        norm = float(lengths(optimum.layer.output).sum())
        if problem.loss.interpolates:
            return Answer(*none, self._dual_by_flows(optimum), norm)
        values = self._values(optimum)[self._places] + problem.free_basis @ self._free(optimum)
        return Answer(*none, self._dual_of_rows(optimum), problem.misfit.objective(values, norm))

    def _dual_by_flows(self, optimum: LineOptimum) -> Array:
        x = self._nodes.x
        slopes = times(1 / np.diff(x), np.diff(optimum.values, axis=0))
        bends = np.pad(np.diff(slopes, axis=0), ((1, 1), (0, 0)))
        columns = map(partial(dual_from_flow, x), optimum.flow.T, bends.T)
        return totals(self._rows[self._kept], np.column_stack([*columns]), len(self.problem.y))

    def _dual_of_rows(self, optimum: LineOptimum) -> Array:
        """Each is in proportion to its weight and its residual."""
        model = self._nodes.model
        at_nodes = times(1 / model.scales**2, optimum.dual)
        multiplier = model.multiplier(length(times(model.scales, at_nodes)))
        return times(self._model.scales**2, at_nodes[self._places] + self._scatter / multiplier)

    # From its answer to a network

    def _values(self, optimum: LineOptimum) -> Array:
        """Those that the neurons and a free line must take, at every node."""
        problem = self.problem
        if not problem.loss.interpolates:
            return optimum.values
        return problem.y[self._rows] - problem.free_basis[self._rows] @ self._free(optimum)

    def _free(self, optimum: LineOptimum) -> Array:
        """The rest of the fit, as coefficients on the free basis."""
        problem = self.problem
        taken_out = problem.free_basis.T @ (problem.y - self._model.target)
        return taken_out + self._curves @ optimum.curved

    def prune(self, answer: Answer) -> Iterator[Pruned]:
        problem = self.problem
        if self._dual_without_neurons is not None:
            terms = problem.free_span.terms_of(free_part_alone(problem))
            network = problem.network(answer.neurons, answer.weights, terms)
            yield Pruned.of(problem, network, network.widths)
            return
        optimum = self._without_faint(self._optimum)
        draft = self._draft(optimum)
        targets = self._values(optimum) + problem.free_basis[self._rows] @ self._free(optimum)
        mend = partial(self._mending, targets)
        yield from finished(problem, draft, mend, answer.dual, self.clock, self._may_narrow(draft))

    def _may_narrow(self, draft: Draft) -> bool:
        """Whether the general pruner is worth its time. The line that connects the dots is the
        only minimiser, unless two neighbouring changes of its slope are aligned."""
        count = len(draft.output)
        if count > _PRUNED_NEURONS or count * len(self.problem.y) > _PRUNED_VALUES:
            return False
        turns = lengths(np.diff(units(draft.output), axis=0))
        return not self.problem.connects_the_dots or bool((turns**2 < ROUNDING).any())

    def _without_faint(self, optimum: LineOptimum) -> LineOptimum:
        """At the optimum ‖v‖·(1 − ‖Pᵀa‖) = 0, so the smaller factor is the one that vanishes."""
        problem = self.problem
        layer = optimum.layer
        if problem.loss.interpolates:
            return replace(optimum, layer=without_faint_bends(problem, layer, optimum.slacks))
        sizes = lengths(layer.output)
        with self.clock.child(self.clock.remaining / 2):  # the rest is for making the network
            for share in FAINT:
                is_kept = sizes > share * optimum.slacks * sizes.max()
                if is_kept.all():
                    break
                with suppress(SolverFailure):  # too few are left to meet the constraint
                    fewer = solve_on_nodes(problem, self._nodes, layer.take(is_kept), self.clock)
                    if fewer.objective <= optimum.objective * (1 + SAME_OBJECTIVE):
                        return fewer
        return optimum

    def _draft(self, optimum: LineOptimum) -> Draft:
        problem = self.problem
        shared = facing_one_way(problem, optimum.layer, self.clock)  # in the order of its knots
        count = len(shared.knots)
        layers = []
        lines = []
        for weights, values in zip(shared.output.T, self._values(optimum).T, strict=True):
            self.clock.check()
            single = problem.with_targets(values[self._places])
            line = through(self._x, values, self._rows, self._kept)
            programme = Programme(single, line, self.clock)
            layer, affine = fitted(problem, line, programme, replace(shared, output=weights))
            layers.append(layer)
            lines.append(problem.free_span.from_affine(affine))

        theta, output = _side_by_side([(own.theta[count:], own.output[count:]) for own in layers])
        theta = np.vstack([shared.theta, theta])
        output = np.vstack([np.column_stack([own.output[:count] for own in layers]), output])
        terms = np.column_stack(lines) + problem.free_span.to_terms @ self._free(optimum)
        return Draft(problem, Neurons.shallow(theta), output, terms, (len(output),))

    def _mending(self, targets: Array, reached: Array) -> tuple[Neurons, Array]:
        parts = []
        for y, wanted, got in zip(self.problem.y.T, targets.T, reached.T, strict=True):
            single = self.problem.with_targets(y)
            line = through(self._x, wanted, self._rows, self._kept)
            neurons, weights = mending(single, line, wanted, self.clock, got)
            parts.append((neurons.rows[0], weights))
        theta, output = _side_by_side(parts)
        return Neurons.shallow(theta), output


def _connected(problem: Problem, nodes: Nodes, hinges: Layer) -> LineOptimum:
    """Each inner node has one neuron, which makes the change of slope there. The potential of the
    dual is the unit vector along that change, times the price of a unit change."""
    x = nodes.x
    y = nodes.model.target
    left, right = problem.sigma.at_zero
    bends = (right - left) * np.abs(hinges.theta[:, 0])
    changes = np.diff(times(1 / np.diff(x), np.diff(y, axis=0)), axis=0)
    potential = np.pad(times(1 / np.abs(bends), units(changes)), ((1, 1), (0, 0)))
    flow = np.pad(times(-1 / np.diff(x), np.diff(potential, axis=0)), ((1, 1), (0, 0)))
    weights = times(1 / bends, changes)
    return LineOptimum(
        layer=replace(hinges, output=weights),
        slacks=np.zeros(len(bends)),
        values=y,
        curved=y[:0],
        dual=-np.diff(flow, axis=0),
        flow=flow[:-1],
        objective=float(lengths(weights).sum()),
    )


def _side_by_side(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """One layer, from rows θ and weights for each output by itself."""
    thetas, weights = zip(*parts, strict=True)
    theta, place = np.unique(np.vstack(thetas) + 0.0, axis=0, return_inverse=True)
    owners = np.repeat(np.arange(len(parts)), [len(own) for own in weights])
    output = np.zeros((len(theta), len(parts)))
    np.add.at(output, (place.ravel(), owners), np.concatenate(weights))
    return theta, output
