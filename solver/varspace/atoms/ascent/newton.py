"""Trust-region Newton ascent of many neurons at once, over their weights and finite scales."""

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.model.landscape import Landscape, with_scale

# s times the largest input. Beyond these the limits, which are priced exactly, take over.
_SOFTEST, _SHARPEST = 1e-4, 1e13


def ascend(
    landscape: Landscape,
    duals: Array,
    xi: Array,
    scales: Array,
    *,
    steps: int,
    accuracy: float,
    clock: Clock,
    pinned: Mask | None = None,
) -> tuple[Array, Array, Array]:
    """Raise duals[k]·σ_s(Xξ) from each start. Returns ξ, s and the values reached."""
    size, has_scale = landscape.size, landscape.sigma.degree is None
    xi, scales = xi.copy(), scales.copy()
    values, gradients, hessians = landscape.expansion(duals, landscape.jets(xi, scales))
    radii, running = np.full(len(xi), 0.5), np.arange(len(xi))
    for _ in range(steps):
        clock.check()
        here, start, gradient = landscape.of(running), xi[running], gradients[running]
        projector, curvature = here.unit.face(start, gradient[:, :-1])
        if pinned is not None:
            start, projector = here.pin(start, projector, pinned[running])
        projector, bend = with_scale(projector, curvature, np.full(len(running), has_scale))
        # Steps are measured by how far they move s·t, which suits soft and sharp neurons alike.
        sharpness = np.maximum(scales[running] * size, 1.0) if has_scale else 1.0
        projector[:, :, :-1] /= np.reshape(sharpness, (-1, 1, 1))
        transposed = np.swapaxes(projector, 1, 2)
        stiffness, axes = np.linalg.eigh(transposed @ (bend - hessians[running]) @ projector)
        basis = projector @ axes
        force = (gradient[:, None, :] @ basis)[:, 0]
        resistance = np.maximum(stiffness, np.abs(force) / radii[running, None]) + 1e-300
        move = force / resistance
        step = (basis @ move[:, :, None])[:, :, 0]
        worthwhile = np.einsum("ki,ki->k", force, move) > accuracy
        running, start, step = running[worthwhile], start[worthwhile], step[worthwhile]
        if not running.size:
            break

        here = landscape.of(running)
        step *= landscape.unit.share_on_face(start, step[:, :-1])
        stretched = scales[running] * np.exp(np.clip(step[:, -1], -2, 2))
        trial, trial_scales = here.retract(start + step[:, :-1], stretched)
        if has_scale:
            trial_scales = np.clip(trial_scales, _SOFTEST / size, _SHARPEST / size)
        value, gradient, hessian = here.expansion(duals[running], here.jets(trial, trial_scales))
        rose = value > values[running]
        moved = running[rose]
        xi[moved], scales[moved] = trial[rose], trial_scales[rose]
        values[moved], gradients[moved], hessians[moved] = (
            value[rose],
            gradient[rose],
            hessian[rose],
        )
        length = np.abs(move[worthwhile]).max(axis=1)
        radii[running] = np.where(rose, np.maximum(radii[running], 2 * length), length / 4)
    return xi, scales, values


def ascend_past_kinks(
    landscape: Landscape,
    duals: Array,
    xi: Array,
    scales: Array,
    *,
    steps: int,
    accuracy: float,
    clock: Clock,
) -> tuple[Array, Array, Array]:
    """`ascend`; and where σ′ jumps, go on along the ridges on which Newton steps stall."""
    best = ascend(landscape, duals, xi, scales, steps=steps, accuracy=accuracy, clock=clock)
    left, right = landscape.sigma.at_zero
    if left == right:
        return best
    for ridges in range(1, min(landscape.unit.d, len(duals.T), 3) + 1):
        distance = np.abs(landscape.inputs(best[0]))
        distance[duals * (right - left) >= 0] = np.inf
        nearest = np.partition(distance, ridges - 1, axis=1)[:, ridges - 1 : ridges]
        pinned = distance <= np.minimum(nearest, 0.02 * landscape.size)
        start = landscape.pin(best[0], landscape.unit.face(best[0], 0 * best[0])[0], pinned)[0]
        trial = ascend(
            landscape, duals, *landscape.retract(start, best[1]),
            steps=steps // 2, accuracy=accuracy, clock=clock, pinned=pinned,
        )  # fmt: skip
        better = trial[2] > best[2]
        for whole, part in zip(best, trial, strict=True):
            whole[better] = part[better]
    return best
