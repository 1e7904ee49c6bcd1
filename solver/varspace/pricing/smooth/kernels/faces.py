"""The face of W×B on which one vector ξ moves, in unit coordinates.

A face is a list `free` of the coordinates that may change, and orthonormal rows `normals` over that
list, which steps must be orthogonal to.
"""

import math

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import inner_kernel
from varspace.kernels.geometry import Geometry
from varspace.kernels.sets import norm

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@inner_kernel
def face(
    xi: Array,
    push: Array,
    geometry: Geometry,
    touching: float,
    zero: float,
    free: Indices,
    normals: Array,
) -> tuple[int, int, float]:
    """Write down the face that ξ is pushed against, as `Landscape.face` finds it.

    Returns the numbers of free coordinates and of normals, and the curvature of the ball.
    Within `touching` of a face ξ is on it, and a coordinate of at most `zero` is 0.
    """
    order = geometry.order
    ball = geometry.size
    force = 0.0
    for j in range(ball):
        force += push[j] * xi[j]
    is_pressed = force >= 0 or geometry.is_hollow  # the sphere holds ξ from inside too
    against = order != math.inf and is_pressed and norm(xi, ball, order) >= 1 - touching
    size = 0
    square = 0.0
    for j in range(len(xi)):
        is_held = False
        normal = 0.0
        if j >= ball or order == math.inf:
            low = geometry.low if j >= ball else -1.0
            high = geometry.high if j >= ball else 1.0
            at_top = xi[j] >= high - touching and push[j] >= 0
            at_bottom = xi[j] <= low + touching and push[j] <= 0
            is_held = at_top or at_bottom
        elif against and order == 2:
            normal = xi[j]
        elif against:
            at_zero = abs(xi[j]) <= zero
            is_held = at_zero and abs(push[j]) <= force
            normal = math.copysign(1.0, push[j] if at_zero else xi[j])
        if not is_held:
            free[size] = j
            normals[0, size] = normal
            size += 1
            square += normal * normal
    if not square > 0:
        return size, 0, 0.0
    for a in range(size):
        normals[0, a] /= math.sqrt(square)
    return size, 1, force if order == 2 else 0.0


@inner_kernel
def pin(
    xi: Array,
    columns: Array,
    pinned: Mask,
    dependent: float,
    free: Indices,
    size: int,
    normals: Array,
    count: int,
) -> int:
    """Move ξ along its face until ξ·columns[:, i] = 0 at each pinned i, and add normals that keep
    it so. Returns the new number of normals.

    A point is passed over if at most the share `dependent` of its squared length lies in the face.
    """
    for i in range(len(pinned)):
        if not pinned[i] or count == size:
            continue
        t = 0.0
        whole = 0.0
        rest = 0.0
        for j in range(len(xi)):
            t += xi[j] * columns[j, i]
            whole += columns[j, i] * columns[j, i]
        for a in range(size):
            normals[count, a] = columns[free[a], i]
        for row in range(count):
            overlap = 0.0
            for a in range(size):
                overlap += normals[row, a] * normals[count, a]
            for a in range(size):
                normals[count, a] -= overlap * normals[row, a]
        for a in range(size):
            rest += normals[count, a] * normals[count, a]
        if rest > dependent * whole:
            for a in range(size):
                xi[free[a]] -= normals[count, a] * (t / rest)
                normals[count, a] /= math.sqrt(rest)
            count += 1
    return count


@inner_kernel
def hold_blocked(
    xi: Array, step: Array, push: Array, geometry: Geometry, touching: float, zero: float
) -> bool:
    """Whether the step runs into an edge that the push had freed a coordinate from. The push on
    each such coordinate becomes 0, so that `face` holds it."""
    order = geometry.order
    ball = geometry.size
    is_blocked = False
    for j in range(len(xi)):
        if not step[j] * push[j] < 0:
            continue
        if j >= ball or order == math.inf:
            low = geometry.low if j >= ball else -1.0
            high = geometry.high if j >= ball else 1.0
            at_edge = xi[j] >= high - touching if step[j] > 0 else xi[j] <= low + touching
        else:
            at_edge = order == 1 and abs(xi[j]) <= zero
        if at_edge:
            push[j] = 0.0
            is_blocked = True
    return is_blocked


@inner_kernel
def share_on_face(xi: Array, step: Array, geometry: Geometry, zero: float) -> float:
    """The share of a step that can be taken before a face of the ℓ¹ ball ends; 1 on other sets."""
    share = 1.0
    if geometry.order == 1:
        for j in range(geometry.size):
            if abs(xi[j]) > zero and xi[j] * (xi[j] + share * step[j]) < 0:
                share = -xi[j] / step[j]
    return share
