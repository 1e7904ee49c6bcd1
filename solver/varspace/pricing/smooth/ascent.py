"""Trust-region Newton ascent of many neurons at once, over their weights and finite scales."""

from typing import NamedTuple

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
_MOST_RIDGES = 3  # each costs another ascent, and few maxima lie on more
_NEAR_RIDGE = 0.02  # of the largest input: a kink further off is not what stalled the steps


class Reached(NamedTuple):
    """Where each neuron's ascent ended."""

    xi: Array
    scales: Array
    values: Array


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
) -> Reached:
    """Raise duals[k]·σ_s(Xξ) from each start. Steps keep the inputs at `pinned` points 0."""
    from varspace.pricing.smooth.kernels.newton import Batch, Iterates, Rules, Trials, advance

    rules = Rules(
        geometry=landscape.unit.geometry,
        has_scale=landscape.sigma.degree is None,
        size=landscape.size,
        softest=_SOFTEST / landscape.size,
        sharpest=_SHARPEST / landscape.size,
        accuracy=float(accuracy),
        touching=TOUCHING,
        zero=FINEST,
        dependent=DEPENDENT,
    )
    count, n = xi.shape
    xi = np.array(xi, float, order="C")
    scales = np.array(scales, float)
    values = np.empty(count)
    if pinned is None:
        pinned = np.zeros((count, 0), bool)
    # At the largest accepted sizes a batch is one neuron, whose round takes a tenth of a second.
    at_once = max(_ENTRIES_AT_ONCE // (duals.shape[1] + n * n), 1)
    for start in range(0, count, at_once):
        part = slice(start, start + at_once)
        here = landscape.of(part)
        running = len(xi[part])
        batch = Batch(
            columns=here.columns,
            duals=np.array(duals[part], float, order="C"),
            pinned=np.array(pinned[part], order="C"),
        )
        best = Iterates(
            xi=xi[part],
            scales=scales[part],
            values=values[part],
            gradients=np.empty((running, n + 1)),
            hessians=np.empty((running, n + 1, n + 1)),
            radii=np.empty(running),
        )
        trials = Trials(
            xi=best.xi.copy(),
            scales=best.scales.copy(),
            lengths=np.empty(running),
            running=np.arange(running),
            z=here.inputs(best.xi * best.scales[:, None] if rules.has_scale else best.xi),
        )
        for step in range(steps + 1):
            clock.check()
            jet = landscape.sigma.jet(trials.z[:running])
            running = advance(batch, rules, best, trials, jet, step == 0, step == steps)
            if not running:
                break
    return Reached(xi, scales, values)


def ascend_past_kinks(
    landscape: Landscape,
    duals: Array,
    xi: Array,
    scales: Array,
    *,
    steps: int,
    accuracy: float,
    clock: Clock,
) -> Reached:
    """`ascend`; and where σ′ jumps, go on along the ridges on which Newton steps stall."""
    best = ascend(landscape, duals, xi, scales, steps=steps, accuracy=accuracy, clock=clock)
    left, right = landscape.sigma.at_zero
    if left == right:
        return best
    for ridges in range(1, min(landscape.unit.d, len(duals.T), _MOST_RIDGES) + 1):
        # A ridge is the kink of a concave term. Pin the nearest ones.
        distance = np.abs(landscape.inputs(best.xi))
        distance[duals * (right - left) >= 0] = np.inf
        nearest = np.partition(distance, ridges - 1, axis=1)[:, ridges - 1 : ridges]
        pinned = distance <= np.minimum(nearest, _NEAR_RIDGE * landscape.size)
        face = landscape.face(best.xi, 0 * best.xi)
        on_ridges, _ = landscape.pin(best.xi, face.projector, pinned)
        trial = ascend(
            landscape,
            duals,
            *landscape.retract(on_ridges, best.scales),
            steps=steps // 2,
            accuracy=accuracy,
            clock=clock,
            pinned=pinned,
        )
        better = trial.values > best.values
        for whole, part in zip(best, trial, strict=True):
            whole[better] = part[better]
    return best
