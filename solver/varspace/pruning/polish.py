"""Newton polish: Newton's method on the optimality conditions, in which the last layer moves too.

With K neurons of m parameters each, a step takes about N·(K·m)·min(N, K·m) operations.
"""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT, NOISE, SAME_OBJECTIVE, TINY
from varspace.model.free.base import without
from varspace.model.landscape import with_scale
from varspace.model.network.neurons import Neurons
from varspace.pruning.active import ActiveRows
from varspace.pruning.layer import LastLayer
from varspace.pruning.refit import OPERATIONS_PER_SECOND, Fit, System

# Inputs this small, relatively, are held at a kink: while optimising, and while only restoring.
_NEAR_KINK = 100 * FIT
AT_KINK = 10 * NOISE
_MOST_ENTRIES = 2e7  # rows × parameters
_REFITS_PER_STEP = 3  # singular values take this much longer than a refit of the same size
_MOST_STEPS = 8  # Newton's method has converged by then, or will not
_LONGEST_STEP = 3.0  # in unit coordinates and log s; beyond it the expansion means nothing
_LAST_STEP = FIT  # the next would be about its square
_HOPELESS = 1e-4  # of the norm: later steps do not win back a first that loses more
_FAR_TOO_DEAR = 1e-2  # of the objective: weights that pass through 0, which no polish undoes
_STALLED = 0.1  # of the excess over the ceiling, for the change in one step
_LEAST_STIFFNESS = 10 * FIT  # keeps steps finite along directions that p·a does not notice
_FLAT = 1e-4  # a stiffness that may be only the error of the dual
_OFF_THE_FACE = 10 * FINEST  # what a projector leaves of a direction that it removes


@dataclass(frozen=True)
class Attempt:
    """The fits along the way, and whether there is no hope of one under the ceiling."""

    fits: list[Fit]
    is_hopeless: bool


@dataclass(frozen=True)
class _Step:
    """Moves have a row for each neuron, in (ξ, log s)."""

    move: Array
    correction: Array  # the part of the move that makes the rows hold again
    weights: Array
    dual: Array


def can_polish(neurons: Neurons, rows: int) -> bool:
    """Whether the last layer has anything to move, and its Jacobian fits into memory."""
    fan_in = int((neurons.rows[-1] != 0).sum(axis=1).max(initial=0))
    return fan_in > 0 and rows * len(neurons) * (fan_in + 2) <= _MOST_ENTRIES


def polish(
    active: ActiveRows,
    neurons: Neurons,
    weights: Array,
    dual: Array,
    ceiling: float,
    clock: Clock,
    optimise: bool,
) -> Attempt:
    """In search of an objective of at most `ceiling`. Without `optimise`, the neurons make only the
    smallest move that meets the active rows again."""
    near = _NEAR_KINK if optimise else AT_KINK
    layer = LastLayer.of(active.problem, neurons, near).on_kinks()
    first_dual = dual
    fits: list[Fit] = []
    last_length = math.inf
    for _ in range(_MOST_STEPS):
        clock.check()
        system = System(active, layer.neurons(), weights)
        fit = system.fit(dual)
        fits.append(fit)
        if stays_above(ceiling, fits):
            return Attempt(fits, is_hopeless=True)
        if last_length < _LAST_STEP or _has_settled(fits):
            break
        if not system.penalty:
            dual = fit.dual
        step = _newton_step(system, layer, fit, weights, dual, optimise, clock)
        if len(fits) == 1 and _loses_too_much(fit, layer.moved(step.correction), first_dual):
            return Attempt(fits, is_hopeless=True)
        length = float(np.abs(step.move).max())
        if not NOISE < length < min(_LONGEST_STEP, 2 * last_length):
            break
        layer = layer.moved(step.move)
        weights = step.weights
        dual = step.dual
        last_length = length
    return Attempt(fits, is_hopeless=False)


def stays_above(ceiling: float, fits: list[Fit]) -> bool:
    """Whether the first fit is far too dear, or else the latest has all but stopped falling."""
    if len(fits) == 1:
        return fits[0].objective > ceiling * (1 + _FAR_TOO_DEAR)
    return abs(fits[-2].objective - fits[-1].objective) < _STALLED * (fits[-1].objective - ceiling)


def _loses_too_much(fit: Fit, moved: LastLayer, dual: Array) -> bool:
    """By weak duality, a fit costs what its neurons lose in height, weighted, above the minimum."""
    lost = dual @ fit.atoms - moved.landscape.atoms(moved.xi, moved.scales) @ dual
    return bool(fit.weights @ lost > _HOPELESS * np.abs(fit.weights).sum())


def _has_settled(fits: list[Fit]) -> bool:
    """Whether the steps only drift along directions that the fit does not notice."""
    if len(fits) < 2 or fits[-1].violation < fits[-2].violation / 4:
        return False
    before = fits[-2].atoms * fits[-2].weights
    after = fits[-1].atoms * fits[-1].weights
    change = np.abs(after - before).max(initial=0.0)
    return bool(change <= SAME_OBJECTIVE * np.abs(after).max(initial=0.0))


def _newton_step(
    system: System,
    layer: LastLayer,
    fit: Fit,
    weights: Array,
    dual: Array,
    optimise: bool,
    clock: Clock,
) -> _Step:
    """The solution of  A·v + J·ξ + λ·p = y,  Aᵀp = costs,  ξ = Jᵀp.

    J is the Jacobian of the fitted values in the move ξ, in units in which a move costs ½‖ξ‖². Put
    p = p₀ + η, where p₀ meets the second equation. Then η is orthogonal to the columns of A, and ξ
    is a drift Jᵀp₀ towards higher atoms plus a correction Jᵀη. Without `optimise`, p₀ counts as 0.
    """
    active = system.active
    directions, columns = tangents(layer, weights, dual * optimise)
    is_movable = directions.any(axis=1)
    jacobian = active.rows @ columns.T
    clock.check_before(
        _REFITS_PER_STEP * jacobian.size * min(jacobian.shape) / OPERATIONS_PER_SECOND
    )

    start = system.dual_near(active.on_rows(dual))
    drift = (start @ jacobian + columns @ active.pull) * optimise
    values = active.values - system.penalty * start * optimise
    correction, change = _least_step_outside(system, jacobian, values, drift)
    left = values - jacobian @ (drift + correction) - system.penalty * change
    solution = system.solve(left, np.append(fit.weights, fit.free))

    def of_neurons(amounts: Array) -> Array:
        along = np.zeros(is_movable.shape)
        along[is_movable] = amounts
        return np.einsum("kij,kj->ki", directions, along)

    return _Step(
        move=of_neurons(drift + correction),
        correction=of_neurons(correction),
        weights=solution[: len(weights)],
        dual=active.on_points(start + without(system.span, change) * optimise),
    )


def _least_step_outside(
    system: System, jacobian: Array, values: Array, drift: Array
) -> tuple[Array, Array]:
    """`_least_step` towards J·(drift + ξ) + λ·η = values, in the directions that A lacks."""
    span = system.span
    n, rank = span.shape
    noise = FIT * math.hypot(np.linalg.norm(jacobian), math.sqrt(n * system.penalty))
    if 2 * rank <= n:
        outside = without(span, jacobian)
        return _least_step(outside, without(span, values) - outside @ drift, system.penalty, noise)
    # With nearly as many neurons as rows, few directions are left, and a basis of them is small.
    lacking = np.linalg.qr(span, mode="complete")[0][:, rank:]
    outside = lacking.T @ jacobian
    step, change = _least_step(outside, values @ lacking - outside @ drift, system.penalty, noise)
    return step, lacking @ change


def _least_step(matrix: Array, missing: Array, penalty: float, noise: float) -> tuple[Array, Array]:
    """ξ = Mᵀη and η = (M·Mᵀ + λ·I)⁻¹·missing, without the eigenvalues up to noise².

    With M = U·S·Vᵀ, the inverse is U·(S² + λ)⁻¹·Uᵀ + (I − U·Uᵀ)/λ.
    """
    left = np.zeros((len(matrix), 0))
    singular = np.zeros(0)
    if matrix.any():
        is_wide = matrix.shape[1] > len(matrix)
        square = np.transpose(np.linalg.qr(matrix.T, mode="r")) if is_wide else matrix
        left, singular, _ = np.linalg.svd(square, full_matrices=False)
    roots = np.hypot(singular, math.sqrt(penalty))
    kept = roots > noise
    along = (missing @ left[:, kept]) / roots[kept]
    step = along @ (left[:, kept].T @ matrix / roots[kept, None])
    change = left[:, kept] @ (along / roots[kept])
    if math.sqrt(penalty) > noise and left.shape[1] < len(left):
        change += without(left, missing) / penalty
    return step, change


def tangents(layer: LastLayer, weights: Array, dual: Array) -> tuple[Array, Array]:
    """Per neuron, directions along its face scaled to unit cost; and in a row for each that is not
    0, how it changes the fit.

    A neuron of weight v that moves by δ loses the height δᵀHδ/2, which costs |v| times as much. So
    the directions are the axes of H, each divided by the root of |v| times its eigenvalue.
    """
    landscape = layer.landscape
    jets = landscape.jets(layer.xi, layer.scales)
    _, gradient, hessian = landscape.expansion(np.sign(weights)[:, None] * dual, jets)
    face = landscape.face(layer.xi, 0 * layer.xi)[0]
    projector = landscape.pin(layer.xi, face, layer.pinned)[1]
    curvature = landscape.face(layer.xi, gradient[:, :-1])[1]
    if not landscape.unit.is_polytope:
        # At a kink the gradient is ambiguous, but the whole of p·a = 1 presses on a sphere.
        curvature[layer.pinned.any(axis=1)] = 1.0
    projector, bend = with_scale(projector, curvature, layer.has_scale)
    stiffness, axes = np.linalg.eigh(projector @ (bend - hessian) @ projector)
    # Where no height is at stake, a move costs its squared length.
    is_flat = ~layer.has_scale[:, None] & (np.abs(stiffness) < _FLAT)
    if landscape.sigma.power == 1:  # on a round face, face.py finds such moves in less time
        is_flat &= ~curvature.any(axis=1, keepdims=True)
    stiffness = np.abs(stiffness) + _LEAST_STIFFNESS + (not dual.any()) + is_flat

    axes = projector @ axes
    is_on_face = np.abs(axes).max(axis=1, keepdims=True) >= _OFF_THE_FACE
    costs = stiffness * (np.abs(weights)[:, None] + TINY)
    directions = np.where(is_on_face, axes / np.sqrt(costs)[:, None, :], 0.0)

    neurons, places = np.nonzero(directions.any(axis=1))
    along = directions[neurons, :, places] * weights[neurons, None]
    features = landscape.features
    if features.ndim == 2:  # the same for all neurons
        columns = along[:, :-1] @ features.T
    else:
        columns = np.swapaxes(directions[:, :-1], 1, 2) @ np.swapaxes(features, 1, 2)
        columns = columns[neurons, places] * weights[neurons, None]
    columns *= jets[1][neurons]
    if layer.has_scale.any():
        columns += along[:, -1:] * jets[2][neurons]
    return directions, columns
