"""A box of the smooth tree against the cone over W×B, where that is not the whole space.

With ρ = ‖w‖, the cone has the sides b − low·ρ ≥ 0 and high·ρ − b ≥ 0. The sphere has both, and a
ball has the one at an end of B that faces 0.
"""

import math

import numpy as np

from varspace.bounds.boxes.kernels.layout import Array, Model
from varspace.kernels.compiler import inner_kernel
from varspace.kernels.geometry import Geometry
from varspace.kernels.sets import norm

_SIDE_ROUNDING = 64 * float(np.finfo(np.float64).eps)  # it also covers sums with its multiples


@inner_kernel
def place_sides(geometry: Geometry, n: int, model: Model) -> int:
    """Fill in an affine function above each side that cuts the box, and make the others inf.
    Returns a side that the whole box lies beyond, or −1."""
    order = geometry.order
    ball = geometry.size
    is_hollow = geometry.is_hollow
    centre = model.centre
    half = model.half
    sides = model.sides
    for which in range(2):
        sign = 1.0 - 2 * which
        factor = -sign * (geometry.high if which else geometry.low)
        sides[which, 0] = np.inf
        if order > 2 or not (is_hollow or factor < 0):  # the faces of a box lie in its cone
            continue
        length = norm(centre, ball, order)
        width = norm(half, ball, order)
        sag = width * width / (2 * length) if factor > 0 else 0.0  # of ρ above its tangent
        size = abs(centre[ball]) + half[ball] + abs(factor) * (length + width + sag)
        value = sign * centre[ball] + factor * (length + sag) + _SIDE_ROUNDING * size
        reach = 0.0
        for k in range(1, n + 1):
            axis = model.axes[k]
            slope = sign if axis == ball else 0.0
            if axis < ball:
                normal = centre[axis] / length if order == 2 else math.copysign(1.0, centre[axis])
                slope = factor * normal
            sides[which, k] = slope * half[axis]
            reach += abs(sides[which, k])
        if value + reach < 0:
            return which
        if value < reach:
            sides[which, 0] = value
    return -1


@inner_kernel
def _step_into_cone(geometry: Geometry, n: int, model: Model, u: Array) -> float:
    """From the centre onto the side that it lies beyond. Returns ρ there: 0 if the centre is in the
    cone, and inf if the step leaves the box."""
    centre = model.centre
    half = model.half
    ball = geometry.size
    for k in range(1, n + 1):
        u[k] = 0.0
    for which in range(2):
        if model.sides[which, 0] == np.inf:
            continue
        length = norm(centre, ball, geometry.order)
        bias = centre[ball]
        on_side = (geometry.high if which else geometry.low) * length
        if (1 - 2 * which) * (bias - on_side) >= 0:
            continue
        ratio = 1.0 if half[ball] > 0 else bias / on_side  # b moves if it can, and else w
        for k in range(1, n):
            axis = model.axes[k]
            u[k] = (on_side - bias if axis == ball else (ratio - 1) * centre[axis]) / half[axis]
            if not abs(u[k]) <= 1:
                return np.inf
        return ratio * length if half[ball] > 0 or n > ball else np.inf
    return 0.0


@inner_kernel
def atom_height(geometry: Geometry, power: int, n: int, kinked: int, model: Model) -> float:
    """About |p·a| for an atom in the box, from below: at the centre, or else on the cone beside it.
    An upper bound on −F is a lower bound on F."""
    u = model.row
    affine = model.affine
    squares = model.squares
    kinks = model.kinks
    length = _step_into_cone(geometry, n, model, u)
    if length == np.inf:
        return 0.0
    moved = n if length > 0 else 0
    at_kinks = 0.0
    height = -np.inf
    for j in range(kinked):
        t = kinks[j, 0]
        for k in range(1, moved):
            t += kinks[j, k] * u[k]
        at_kinks += model.kink_facts[j].weight * max(t, 0.0)
    for side in range(2):
        above = affine[side, 0] + (1 - 2 * side) * at_kinks
        form = 0.0
        for k in range(1, moved):
            above += affine[side, k] * u[k]
            for j in range(1, k + 1):
                form += squares[side, k, j] * u[k] * u[j] * (0.5 if j == k else 1.0)
        height = max(height, -above - form / model.centre[model.axes[n]])
    return height / (length**power if length > 0 else model.tangents[0, 0])
