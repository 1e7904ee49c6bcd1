"""The concave step over W×B, solved exactly by an active-set method.

    maximise  c·θ − Σ_j a_j·ReLU(x_j·θ)   over θ in W×B,   a_j ≥ 0

For any 0 ≤ α ≤ a the maximum is at most support(c − Σ α_j·x_j). That bound is recomputed here from
α, so it holds whatever the kernel does.
"""

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.kernels.slices import plain, steps_per_call
from varspace.model.weights import ParameterSet

_PASSES_OVER_BASIS = 8  # in one step, which also passes once over the points


def maximise(
    parameters: ParameterSet,
    points: Array,
    linear: Array,
    penalties: Array,
    *,
    accuracy: float,
    ignore_below: float = -np.inf,
    starts: Array | None = None,
    clock: Clock | None = None,
) -> tuple[Array, Array]:
    """For each row c of `linear` and a of `penalties`: the best θ found, and an upper bound.

    A programme ends when the two are within `accuracy`, or equal up to rounding, or when its bound
    is at most `ignore_below`. Without `starts`, each begins where the one before it ended.
    """
    from varspace.concave.kernels import over_weights as kernels

    extent = parameters.extent
    geometry = parameters.geometry
    clock = clock or Clock()
    gains = plain(linear * extent)
    penalties = plain(np.atleast_2d(penalties))
    xi = np.zeros(gains.shape) if starts is None else plain(starts / extent)
    alphas = np.zeros((len(gains), len(points)))
    work = kernels.workspace(plain(points * extent), geometry)
    steps = steps_per_call(work.rows.size + _PASSES_OVER_BASIS * work.basis.size)
    done = 0
    while done < len(gains):
        clock.check()
        done = kernels.maximise_some(
            work,
            geometry,
            gains,
            penalties,
            xi,
            alphas,
            starts is None,
            float(accuracy),
            float(ignore_below),
            done,
            steps,
        )
    bounds = parameters.support(linear - np.clip(alphas, 0.0, penalties) @ points)
    return parameters.project(xi * extent), bounds
