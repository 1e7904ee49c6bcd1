"""One round of trust-region Newton ascent of p·σ_s(Xξ) in (ξ, τ = log s), for many neurons.

The caller evaluates σ between rounds, so the same code serves every σ.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels import sets
from varspace.kernels.compiler import kernel
from varspace.pricing.smooth.kernels import faces
from varspace.pricing.smooth.kernels.trust_region import best_step

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_FIRST_STEP = 0.5  # along each axis, in s·t and in τ: σ′ changes over distances of about 1
_GROWTH, _SHRINKAGE = 2.0, 0.25  # the next radius over the last step, if it rose and if it fell
_LONGEST_STRETCH = 2.0  # of τ in one step; the model is quadratic in τ, but s is exponential
_MOST_FACES = 3  # tried for one step: each costs a factorisation, and few steps need more


class Rules(NamedTuple):
    """What all neurons of one ascent share."""

    has_scale: bool  # if not, σ is homogeneous and s stays as it is
    size: float  # the largest input
    softest: float  # steps keep s between these two
    sharpest: float
    accuracy: float  # a neuron stops when its next step promises no more
    touching: float  # these three are the tolerances of `faces`
    zero: float
    dependent: float


@kernel
def _expand(
    columns: Array, dual: Array, s: float, z: Array, value: Array, first: Array, second: Array,
    gradient: Array, hessian: Array, weights: Array, sums: Array,
) -> None:  # fmt: skip
    """The derivatives of p·σ(z)/s in (ξ, τ), where z = s·Xξ. The last two arrays are work space."""
    n, points = columns.shape
    by_scale = twice_by_scale = 0.0
    for i in range(points):
        mixed = dual[i] * second[i] * z[i]
        weights[n, i], weights[n + 1, i] = mixed, dual[i] * first[i]
        by_scale += dual[i] * (z[i] * first[i] - value[i])
        twice_by_scale += mixed * z[i]
    for j in range(n):
        for i in range(points):
            weights[j, i] = dual[i] * second[i] * s * columns[j, i]
    np.dot(weights, columns.T, sums)
    for j in range(n):
        gradient[j] = sums[n + 1, j]
        hessian[j, n] = hessian[n, j] = sums[n, j]
        for other in range(j + 1):
            hessian[j, other] = hessian[other, j] = sums[j, other]
    gradient[n], hessian[n, n] = by_scale / s, (twice_by_scale - by_scale) / s


@kernel
def _propose(
    xi: Array, s: float, gradient: Array, hessian: Array, radius: float,
    columns: Array, pinned: Mask, geometry: Array, rules: Rules,
    free: Indices, normals: Array, stiffness: Array, vectors: Array,
) -> tuple[float, float]:  # fmt: skip
    """Move ξ to its next trial. Returns the trial's s and the step's length, which is 0 if the step
    is not worth taking. The last four arrays are work space."""
    n, push, force, move, step = len(xi), vectors[0], vectors[1], vectors[2], vectors[3]
    # Steps are measured by how far they move s·t, which suits soft and sharp neurons alike.
    unit = 1 / max(s * rules.size, 1.0) if rules.has_scale else 1.0
    for j in range(n):
        push[j] = gradient[j]
    for _ in range(_MOST_FACES):
        size, count, curvature = faces.face(
            xi, push, geometry, rules.touching, rules.zero, free, normals
        )
        count = faces.pin(xi, columns, pinned, rules.dependent, free, size, normals, count)
        if rules.has_scale:
            free[size] = n
            for row in range(count):
                normals[row, size] = 0.0
            size += 1
        for a in range(size):
            j = free[a]
            along = unit if j < n else 1.0
            force[a] = gradient[j] * along
            for b in range(size):
                stiffness[a, b] = -hessian[j, free[b]] * along * (unit if free[b] < n else 1.0)
            if j < geometry[1]:
                stiffness[a, a] += curvature * unit * unit
        gain, length = best_step(stiffness, force, size, normals, count, radius, move, step)
        if not (gain > rules.accuracy and length < math.inf):
            return s, 0.0
        for j in range(n + 1):
            step[j] = 0.0
        for a in range(size):
            step[free[a]] = move[a] * (unit if free[a] < n else 1.0)
        if not faces.hold_blocked(xi, step, push, geometry, rules.touching, rules.zero):
            break

    share = faces.share_on_face(xi, step, geometry, rules.zero)
    for j in range(n):
        xi[j] += share * step[j]
    sets.project(xi, geometry)
    gauge = sets.to_boundary(xi, geometry)  # σ_s(c·t) = c·σ_cs(t)
    if rules.has_scale:
        s *= gauge * math.exp(min(max(share * step[n], -_LONGEST_STRETCH), _LONGEST_STRETCH))
        s = min(max(s, rules.softest), rules.sharpest)
    return s, length


@kernel
def advance(
    columns: Array, duals: Array, pinned: Mask, geometry: Array, rules: Rules,
    xi: Array, scales: Array, values: Array, gradients: Array, hessians: Array, radii: Array,
    running: Indices, trials: Array, trial_scales: Array, lengths: Array, z: Array,
    value: Array, first: Array, second: Array, is_first: bool, is_last: bool,
) -> int:  # fmt: skip
    """Accept or reject each running neuron's trial, and propose its next. Returns how many go on.

    `columns` is Xᵀ: (1, n, N) for all neurons, or (K, n, N). Neuron k's best point so far is in row
    k of the second line of arguments, and its trial in `trials`, `trial_scales` and `lengths`.
    Row r of `z` holds s·Xξ at the trial of neuron running[r], and the three arrays after it hold
    the jet of σ there. `running` and `z` are rewritten for the neurons that go on.
    """
    _, n, points = columns.shape
    weights, sums, vectors = np.empty((n + 2, points)), np.empty((n + 2, n)), np.empty((4, n + 1))
    normals, stiffness = np.empty((n + 1, n + 1)), np.empty((n + 1, n + 1))
    free, first_radius, going_on = np.empty(n + 1, np.intp), _FIRST_STEP * math.sqrt(n + 1), 0
    for row in range(len(value)):
        k = running[row]
        own, trial = columns[k if len(columns) > 1 else 0], trials[k]
        s, height = trial_scales[k] if rules.has_scale else 1.0, 0.0
        for i in range(points):
            height += duals[k, i] * value[row, i]
        if is_first or height / s > values[k]:
            values[k], scales[k] = height / s, trial_scales[k]
            radii[k] = first_radius if is_first else max(radii[k], _GROWTH * lengths[k])
            for j in range(n):
                xi[k, j] = trial[j]
            if not is_last:
                _expand(
                    own, duals[k], s, z[row], value[row], first[row], second[row],
                    gradients[k], hessians[k], weights, sums,
                )  # fmt: skip
        else:
            radii[k] = _SHRINKAGE * lengths[k]
            for j in range(n):
                trial[j] = xi[k, j]
        if is_last:
            continue
        trial_scales[k], lengths[k] = _propose(
            trial, scales[k], gradients[k], hessians[k], radii[k], own, pinned[k], geometry, rules,
            free, normals, stiffness, vectors,
        )  # fmt: skip
        if lengths[k] > 0:
            s = trial_scales[k] if rules.has_scale else 1.0
            for i in range(points):
                z[going_on, i] = 0.0
            for j in range(n):
                weight = s * trial[j]
                for i in range(points):
                    z[going_on, i] += weight * own[j, i]
            running[going_on], going_on = k, going_on + 1
    return going_on
