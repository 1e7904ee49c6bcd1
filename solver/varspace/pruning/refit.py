"""Make a few neurons fit again: new output weights, and Newton steps on the last layer."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON, FINEST, FIT, NOISE, SAME_OBJECTIVE, TINY
from varspace.model.free.base import without
from varspace.model.landscape import with_scale
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pruning.layer import LastLayer
from varspace.pruning.target import Target

_NEAR_KINK, _AT_KINK = 100 * FIT, 10 * NOISE  # inputs this small, relatively, are held at a kink
_OPERATIONS_PER_SECOND = 4e9
_WELL_CONDITIONED = FIT / 10  # a QR factorisation with no smaller pivot needs no singular values
_RANK = 4.5 * EPSILON  # a singular value below this share of the largest is rounding
_MOST_SLIDES = 8  # Newton's method has converged by then, or will not
_LONGEST_STEP = 3.0  # in unit coordinates and log s; beyond it the expansion means nothing
_HOPELESS = 1e-4  # of the norm: later steps do not win back a first that loses more
_FAR_TOO_DEAR = 1e-2  # of the objective: weights that pass through 0, which no slide undoes
_STALLED = 0.1  # of the excess over the ceiling, for the change in one step
_LEAST_STIFFNESS = 10 * FIT  # keeps steps finite along directions that p·a does not notice
_OFF_THE_FACE = 10 * FINEST  # what a projector leaves of a direction that it removes


@dataclass(frozen=True)
class Fit:
    """A combination of atoms, with figures recomputed from it."""

    neurons: Neurons
    weights: Array
    free: Array
    dual: Array
    objective: float
    violation: float
    atoms: Array = field(repr=False)
    fitted: Array = field(repr=False)

    @property
    def seconds(self) -> float:
        """About what a refit takes, during which the clock cannot be read."""
        return self.atoms.size * len(self.neurons) / _OPERATIONS_PER_SECOND


def _measured(
    problem: Problem, neurons: Neurons, atoms: Array, solution: Array, dual: Array
) -> Fit:
    """`solution` holds the weights, then the coefficients of the free part."""
    weights, free = np.split(solution, [len(neurons)])
    fitted = atoms @ weights + problem.free_basis @ free
    objective = problem.misfit.objective(fitted, float(np.abs(weights).sum()))
    violation = problem.misfit.violation(fitted)
    return Fit(neurons, weights, free, dual, objective, violation, atoms, fitted)


def unchanged(target: Target, neurons: Neurons, weights: Array, dual: Array) -> Fit:
    """These very weights, with the best free part."""
    problem = target.problem
    atoms = neurons.values(problem.sigma, problem.design)
    missing = target.values - target.rows @ (atoms @ weights)
    free = np.linalg.lstsq(target.rows @ problem.free_basis, missing)[0]
    return _measured(problem, neurons, atoms, np.append(weights, free), dual)


class _System:
    """The atoms and the free part on the binding rows, factorised."""

    def __init__(self, target: Target, atoms: Array, weights: Array) -> None:
        self.target, free = target, target.problem.free_basis
        columns = np.hstack([atoms, free])
        self.matrix = target.rows @ columns
        self.costs = np.append(np.sign(weights), np.zeros(free.shape[1])) - target.pull @ columns
        lengths = np.linalg.norm(self.matrix, axis=0)
        lengths[lengths == 0] = 1.0
        self.span, self.inverse = _factorised(self.matrix / lengths)
        self.inverse /= lengths[:, None]

    def solve(self, values: Array, start: Array) -> Array:
        for _ in range(2):
            start = start + self.inverse @ ((values - self.matrix @ start) @ self.span)
        return start

    def dual_near(self, dual: Array) -> Array:
        """The closest p that gives each atom the sign of its weight."""
        return dual + self.span @ ((self.costs - dual @ self.matrix) @ self.inverse)

    def penalty(self) -> float:
        """The λ with y − f = λ·p; 0 where the rows are met exactly."""
        model = self.target.model
        if model is None:
            return 0.0
        missed = float(np.linalg.norm(without(self.span, self.target.values)))
        return model.after_missing(missed).multiplier(
            float(np.linalg.norm(self.costs @ self.inverse))
        )


def _factorised(matrix: Array) -> tuple[Array, Array]:
    """Q with orthonormal columns and T, such that T·Qᵀ is the pseudo-inverse."""
    if 0 < matrix.shape[1] <= len(matrix):
        span, triangle = np.linalg.qr(matrix)
        if np.abs(triangle.diagonal()).min() > _WELL_CONDITIONED:
            return span, lapack.dtrtri(triangle)[0]
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    kept = singular > _RANK * singular.max(initial=0.0)
    return left[:, kept], right[kept].T / singular[kept]


def refit(target: Target, neurons: Neurons, weights: Array, dual: Array) -> Fit:
    """The best weights of the same signs for fixed neurons."""
    return _refit(target, neurons, weights, dual)[0]


def refit_keeping_signs(
    target: Target, neurons: Neurons, weights: Array, dual: Array, clock: Clock
) -> Fit:
    """`refit`, dropping the neurons whose weights would pass through 0 on the way.

    Under a smooth loss nothing else stops an interior point's faint weights from changing sign.
    """
    while True:
        fit, system = _refit(target, neurons, weights, dual)
        flips = fit.weights * weights < 0
        if not (system.penalty() and flips.any() and clock.allows(fit.seconds)):
            return fit
        shares = np.where(flips, weights / np.where(flips, weights - fit.weights, 1.0), np.inf)
        weights = weights + shares.min() * (fit.weights - weights)
        kept = (shares > shares.min()) & (weights != 0)
        neurons, weights = neurons.take(kept), weights[kept]


def _refit(target: Target, neurons: Neurons, weights: Array, dual: Array) -> tuple[Fit, _System]:
    problem = target.problem
    atoms = neurons.values(problem.sigma, problem.design)
    system = _System(target, atoms, weights)
    penalty, start = system.penalty(), np.append(weights, np.zeros(problem.free_basis.shape[1]))
    least_dual = system.dual_near(0 * target.values)
    solution = system.solve(target.values - penalty * least_dual, start)
    if penalty:
        dual = least_dual + without(system.span, target.values) / penalty
    else:
        dual = system.dual_near(target.on_rows(dual))
    return _measured(problem, neurons, atoms, solution, target.on_points(dual)), system


def slide(
    target: Target, neurons: Neurons, weights: Array, dual: Array, optimise: bool, ceiling: float,
    clock: Clock,
) -> tuple[list[Fit], bool]:  # fmt: skip
    """Newton's method on the optimality conditions: the fits along the way, and whether there is
    no hope of one that costs at most `ceiling`.

    Without `optimise`, only the smallest move that fits the data again.
    """
    problem, fits, previous, given = target.problem, [], math.inf, dual
    layer = LastLayer.of(problem, neurons, _NEAR_KINK if optimise else _AT_KINK).on_kinks()
    for _ in range(_MOST_SLIDES):
        clock.check()
        fit, system = _refit(target, layer.neurons(), weights, dual)
        fits.append(fit)
        if stays_above(ceiling, fits):
            return fits, True
        if not len(neurons) or not np.isfinite(fit.weights).all() or _has_settled(fits):
            break
        if not system.penalty():
            dual = fit.dual
        moves, columns = _tangents(layer, weights, dual * optimise)
        movable = moves.any(axis=1)
        reach, pulled = target.rows @ columns[movable].T, columns[movable] @ target.pull
        # min costs·v + ½‖ξ‖² with atoms·v + reach·ξ = y; a smooth loss adds √λ·I to `reach`.
        if penalty := system.penalty():
            reach = np.hstack([reach, math.sqrt(penalty) * np.eye(len(reach))])
        start = system.dual_near(target.on_rows(dual))
        drift = (start @ reach + np.pad(pulled, (0, reach.shape[1] - len(pulled)))) * optimise
        correction, change = _least_step_outside(system.span, reach, target.values, drift)
        dual = target.on_points(start + without(system.span, change) * optimise)
        step = drift + correction
        weights = system.solve(target.values - reach @ step, np.append(fit.weights, fit.free))
        weights = weights[: len(neurons)]
        along = np.zeros(movable.shape)
        along[movable] = step[: movable.sum()]
        step = np.einsum("kij,kj->ki", moves, along)
        length = float(np.abs(step).max())
        if len(fits) == 1:
            along[movable] = correction[: movable.sum()]
            if _is_hopeless(fit, layer.moved(np.einsum("kij,kj->ki", moves, along)), given):
                return fits, True
        if not NOISE < length < min(_LONGEST_STEP, 2 * previous):
            break
        layer, previous = layer.moved(step), length
    return fits, False


def stays_above(ceiling: float, fits: list[Fit]) -> bool:
    """Whether the first fit is far too dear, or else the latest has all but stopped falling."""
    if len(fits) == 1:
        return fits[0].objective > ceiling * (1 + _FAR_TOO_DEAR)
    return abs(fits[-2].objective - fits[-1].objective) < _STALLED * (fits[-1].objective - ceiling)


def _is_hopeless(fit: Fit, moved: LastLayer, dual: Array) -> bool:
    """By weak duality, a fit costs what its neurons lose in height, weighted, above the minimum."""
    lost = dual @ fit.atoms - moved.landscape.atoms(moved.xi, moved.scales) @ dual
    return bool(fit.weights @ lost > _HOPELESS * np.abs(fit.weights).sum())


def _has_settled(fits: list[Fit]) -> bool:
    """Whether the steps only drift along directions that the fit does not notice."""
    if len(fits) < 2 or fits[-1].violation < fits[-2].violation / 4:
        return False
    before, after = (fit.atoms * fit.weights for fit in fits[-2:])
    return bool(
        np.abs(after - before).max(initial=0.0) <= SAME_OBJECTIVE * np.abs(after).max(initial=0.0)
    )


def _least_step_outside(
    span: Array, reach: Array, values: Array, drift: Array
) -> tuple[Array, Array]:
    """`_least_step` towards reach·(drift + ξ) = values, in the directions that `span` lacks."""
    size, (n, rank) = float(np.linalg.norm(reach)), span.shape
    if 2 * rank <= n:
        outside = without(span, reach)
        return _least_step(outside, without(span, values) - outside @ drift, size)
    # With nearly as many neurons as rows, few directions are left, and a basis of them is small.
    lacking = np.linalg.qr(span, mode="complete")[0][:, rank:]
    outside = lacking.T @ reach
    step, change = _least_step(outside, values @ lacking - outside @ drift, size)
    return step, lacking @ change


def _least_step(matrix: Array, missing: Array, size: float) -> tuple[Array, Array]:
    """The least ξ with matrix·ξ = missing, and the least η with matrixᵀη = ξ."""
    if not matrix.any():
        return np.zeros(matrix.shape[1]), 0 * missing
    is_wide = matrix.shape[1] > len(matrix)
    square = np.transpose(np.linalg.qr(matrix.T, mode="r")) if is_wide else matrix
    left, singular, _ = np.linalg.svd(square, full_matrices=False)
    kept = singular > FIT * size
    along = (missing @ left[:, kept]) / singular[kept]
    step = along @ (left[:, kept].T @ matrix / singular[kept, None])
    return step, left[:, kept] @ (along / singular[kept])


def _tangents(layer: LastLayer, weights: Array, dual: Array) -> tuple[Array, Array]:
    """Per neuron, directions along its face scaled to unit cost, and how they change the fit."""
    landscape = layer.landscape
    jets = landscape.jets(layer.xi, layer.scales)
    _, gradient, hessian = landscape.expansion(np.sign(weights)[:, None] * dual, jets)
    projector = landscape.pin(layer.xi, landscape.face(layer.xi, 0 * layer.xi)[0], layer.pinned)[1]
    curvature = landscape.face(layer.xi, gradient[:, :-1])[1]
    if not landscape.unit.is_polytope:
        # At a kink the gradient is ambiguous, but the whole of p·a = 1 presses on a sphere.
        curvature[layer.pinned.any(axis=1)] = 1.0
    projector, bend = with_scale(projector, curvature, layer.has_scale)
    stiffness, axes = np.linalg.eigh(projector @ (bend - hessian) @ projector)
    is_flat = ~layer.has_scale & ~curvature.any(axis=1) & (landscape.sigma.power == 1)
    stiffness = np.abs(stiffness) + _LEAST_STIFFNESS + (not dual.any()) + is_flat[:, None]
    moves = projector @ axes / np.sqrt(stiffness * (np.abs(weights)[:, None] + TINY))[:, None, :]
    moves[
        np.broadcast_to(
            np.abs(projector @ axes).max(axis=1, keepdims=True) < _OFF_THE_FACE, moves.shape
        )
    ] = 0
    along = np.swapaxes(moves, 1, 2)
    columns = (along[:, :, :-1] @ np.swapaxes(landscape.features, -1, -2)) * jets[1][:, None, :]
    columns += along[:, :, -1:] * jets[2][:, None, :]
    return moves, columns * weights[:, None, None]
