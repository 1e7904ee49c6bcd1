"""Trust-region Newton ascent of many neurons at once, over their weights and finite scales."""

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, NOISE
from varspace.model.landscape import DEPENDENT, Landscape
from varspace.model.weights.base import TOUCHING

# s times the largest input. Beyond these the limits, which are priced exactly, take over.
_SOFTEST = 1e-4  # σ_s is σ_0 to four digits, and its derivative by τ has lost as many
_SHARPEST = 1 / NOISE  # the bend of σ_s is then as narrow as the noise in its inputs

_ENTRIES_AT_ONCE = 2**15  # inputs and Hessians of a batch of neurons: they stay in the cache
_MOST_RIDGES = 3  # each costs another ascent, and few summits lie on more
_NEAR_RIDGE = 0.02  # of the largest input: a kink further off is not what stalled the steps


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
    """Raise duals[k]·σ_s(Xξ) from each start. Returns ξ, s and the values reached.

    Steps keep the inputs at `pinned` points 0.
    """
    from varspace.pricing.smooth.kernels.newton import Rules, advance

    (count, n), points, size = xi.shape, duals.shape[1], landscape.size
    has_scale, geometry = landscape.sigma.degree is None, landscape.unit.geometry
    rules = Rules(
        has_scale, size, _SOFTEST / size, _SHARPEST / size, float(accuracy),
        TOUCHING, FINEST, DEPENDENT,
    )  # fmt: skip
    xi, scales, values = np.array(xi, float, order="C"), np.array(scales, float), np.empty(count)
    # At the largest accepted sizes a batch is one neuron, whose round takes a tenth of a second.
    batch = max(_ENTRIES_AT_ONCE // (points + n * n), 1)
    for start in range(0, count, batch):
        part = slice(start, start + batch)
        here, trials, trial_scales = landscape.of(part), xi[part].copy(), scales[part].copy()
        active = len(trials)
        held = np.zeros((active, 0), bool) if pinned is None else np.array(pinned[part], order="C")
        given = here.columns, np.array(duals[part], float, order="C"), held, geometry, rules
        gradients, hessians = np.empty((active, n + 1)), np.empty((active, n + 1, n + 1))
        best = xi[part], scales[part], values[part], gradients, hessians, np.empty(active)
        z = here.inputs(trials * trial_scales[:, None] if has_scale else trials)
        tried = np.arange(active), trials, trial_scales, np.empty(active), z
        for step in range(steps + 1):
            clock.check()
            jet = landscape.sigma.jet(z[:active])
            active = advance(*given, *best, *tried, *jet, step == 0, step == steps)
            if not active:
                break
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
    for ridges in range(1, min(landscape.unit.d, len(duals.T), _MOST_RIDGES) + 1):
        distance = np.abs(landscape.inputs(best[0]))
        distance[duals * (right - left) >= 0] = np.inf
        nearest = np.partition(distance, ridges - 1, axis=1)[:, ridges - 1 : ridges]
        pinned = distance <= np.minimum(nearest, _NEAR_RIDGE * landscape.size)
        start = landscape.pin(best[0], landscape.unit.face(best[0], 0 * best[0])[0], pinned)[0]
        trial = ascend(
            landscape, duals, *landscape.retract(start, best[1]),
            steps=steps // 2, accuracy=accuracy, clock=clock, pinned=pinned,
        )  # fmt: skip
        better = trial[2] > best[2]
        for whole, part in zip(best, trial, strict=True):
            whole[better] = part[better]
    return best
