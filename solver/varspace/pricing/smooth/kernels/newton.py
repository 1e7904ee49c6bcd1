"""One round of trust-region Newton ascent of p·σ_s(Xξ) in (ξ, τ = log s), for many neurons.

The caller evaluates σ between rounds, so the same code serves every σ.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.kernels import sets
from varspace.kernels.arrays import Indices, MaskMatrix, Matrix, Stack, Vector
from varspace.kernels.compiler import blas_kernel, inner_kernel, kernel
from varspace.kernels.geometry import Geometry
from varspace.pricing.smooth.kernels import faces
from varspace.pricing.smooth.kernels.trust_region import best_step

Array = NDArray[np.float64]

_FIRST_STEP = 0.5  # along each axis, in s·t and in τ: σ′ changes over distances of about 1
_GROWTH = 2.0  # the next radius over the last step, if that rose
_SHRINKAGE = 0.25  # and if it fell
_LONGEST_STRETCH = 2.0  # of τ in one step; the model is quadratic in τ, but s is exponential
_MOST_FACES = 3  # tried for one step: each costs a factorisation, and few steps need more


class Rules(NamedTuple):
    """What all neurons of one ascent share."""

    geometry: Geometry
    has_scale: bool  # if not, σ is homogeneous and s stays as it is
    size: float  # the largest input
    softest: float  # steps keep s between these two
    sharpest: float
    accuracy: float  # a neuron stops when its next step promises no more
    touching: float  # these three are the tolerances of `faces`
    zero: float
    dependent: float


class Batch(NamedTuple):
    """The functions that K neurons climb."""

    columns: Stack  # Xᵀ: (1, n, N) for all neurons, or (K, n, N)
    duals: Matrix
    pinned: MaskMatrix  # the points whose inputs stay 0; it may have no columns


class Iterates(NamedTuple):
    """Each neuron's best point so far, with the quadratic model there and its trust region."""

    xi: Matrix
    scales: Vector
    values: Vector
    gradients: Matrix
    hessians: Stack
    radii: Vector


class Trials(NamedTuple):
    """The point that each neuron tries next."""

    xi: Matrix
    scales: Vector
    lengths: Vector  # of the steps that lead there
    running: Indices  # begins with the neurons that have not stopped
    z: Matrix  # row r holds s·Xξ for neuron running[r]


class _Scratch(NamedTuple):
    push: Array  # the gradient in ξ, less what an edge blocks
    free: Indices  # with `normals`, the face
    normals: Array
    force: Array  # with `stiffness`, the model over the free coordinates
    stiffness: Array
    move: Array  # the step over the free coordinates
    step: Array  # the step in (ξ, τ)


@blas_kernel
def _expand(
    columns: Array,
    dual: Array,
    s: float,
    z: Array,
    jet: tuple[Array, Array, Array],
    gradient: Array,
    hessian: Array,
    weights: Array,
    sums: Array,
) -> None:
    """The derivatives of p·σ(z)/s in (ξ, τ), where z = s·Xξ. The last two arrays are scratch.

    ∂ξ = Σ p·σ′·x          ∂τ = Σ p·(zσ′ − σ)/s
    ∂ξξ = Σ p·s·σ″·xxᵀ     ∂ξτ = Σ p·z·σ″·x         ∂ττ = Σ p·z²·σ″/s − ∂τ
    """
    value, first, second = jet
    n, points = columns.shape
    by_scale = twice_by_scale = 0.0
    for i in range(points):
        mixed = dual[i] * second[i] * z[i]
        weights[n, i] = mixed
        weights[n + 1, i] = dual[i] * first[i]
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
    gradient[n] = by_scale / s
    hessian[n, n] = (twice_by_scale - by_scale) / s


@inner_kernel
def _propose(
    batch: Batch, best: Iterates, k: int, rules: Rules, scratch: _Scratch, xi: Array
) -> tuple[float, float]:
    """Move ξ from neuron k's best point by the model's best step on its face, and back onto the
    boundary. Returns the new s and the step's length, which is 0 if it is not worth taking."""
    push, free, normals, force, stiffness, move, step = scratch
    geometry = rules.geometry
    columns = batch.columns[k if len(batch.columns) > 1 else 0]
    n = len(xi)
    s = best.scales[k]
    # Steps are measured by how far they move s·t, which suits soft and sharp neurons alike.
    unit = 1 / max(s * rules.size, 1.0) if rules.has_scale else 1.0
    for j in range(n):
        push[j] = best.gradients[k, j]

    for _ in range(_MOST_FACES):
        size, count, curvature = faces.face(
            xi, push, geometry, rules.touching, rules.zero, free, normals
        )
        count = faces.pin(xi, columns, batch.pinned[k], rules.dependent, free, size, normals, count)
        if rules.has_scale:  # τ is one more free coordinate
            free[size] = n
            for row in range(count):
                normals[row, size] = 0.0
            size += 1
        for a in range(size):
            j = free[a]
            along = unit if j < n else 1.0
            force[a] = best.gradients[k, j] * along
            for b in range(size):
                across = unit if free[b] < n else 1.0
                stiffness[a, b] = -best.hessians[k, j, free[b]] * along * across
            if j < geometry.size:
                stiffness[a, a] += curvature * unit * unit
        gain, length = best_step(stiffness, force, size, normals, count, best.radii[k], move, step)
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


@inner_kernel
def _accept_or_reject(best: Iterates, trials: Trials, k: int, value: float, is_first: bool) -> bool:
    """A trial that rose becomes the best point and widens the trust region. One that fell narrows
    it, and goes back. Either way both points are equal afterwards. Returns whether it rose."""
    n = best.xi.shape[1]
    if is_first or value > best.values[k]:
        best.values[k] = value
        best.scales[k] = trials.scales[k]
        if is_first:
            best.radii[k] = _FIRST_STEP * math.sqrt(n + 1)
        else:
            best.radii[k] = max(best.radii[k], _GROWTH * trials.lengths[k])
        for j in range(n):
            best.xi[k, j] = trials.xi[k, j]
        return True
    best.radii[k] = _SHRINKAGE * trials.lengths[k]
    for j in range(n):
        trials.xi[k, j] = best.xi[k, j]
    return False


@kernel
def advance(
    batch: Batch,
    rules: Rules,
    best: Iterates,
    trials: Trials,
    jet: tuple[Matrix, Matrix, Matrix],
    is_first: bool,
    is_last: bool,
) -> int:
    """Accept or reject each running neuron's trial, and propose its next. Returns how many go on.

    `jet` holds σ, σ′ and σ″ at the running neurons' rows of `trials.z`.
    """
    _, n, points = batch.columns.shape
    value, first, second = jet
    z = trials.z
    weights = np.empty((n + 2, points))
    sums = np.empty((n + 2, n))
    scratch = _Scratch(
        push=np.empty(n + 1),
        free=np.empty(n + 1, np.intp),
        normals=np.empty((n + 1, n + 1)),
        force=np.empty(n + 1),
        stiffness=np.empty((n + 1, n + 1)),
        move=np.empty(n + 1),
        step=np.empty(n + 1),
    )
    going_on = 0
    for row in range(len(value)):
        k = trials.running[row]
        columns = batch.columns[k if len(batch.columns) > 1 else 0]
        dual = batch.duals[k]
        s = trials.scales[k] if rules.has_scale else 1.0
        height = 0.0
        for i in range(points):
            height += dual[i] * value[row, i]
        has_risen = _accept_or_reject(best, trials, k, height / s, is_first)
        if is_last:
            continue
        if has_risen:
            own = (value[row], first[row], second[row])
            _expand(
                columns, dual, s, z[row], own, best.gradients[k], best.hessians[k], weights, sums
            )

        xi = trials.xi[k]
        trials.scales[k], trials.lengths[k] = _propose(batch, best, k, rules, scratch, xi)
        if trials.lengths[k] > 0:
            s = trials.scales[k] if rules.has_scale else 1.0
            for i in range(points):
                z[going_on, i] = 0.0
            for j in range(n):
                weight = s * xi[j]
                for i in range(points):
                    z[going_on, i] += weight * columns[j, i]
            trials.running[going_on] = k
            going_on += 1
    return going_on
