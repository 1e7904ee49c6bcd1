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
    order, ball, is_hollow = geometry[0], int(geometry[1]), geometry[4] > 0
    centre, half, sides = model.centre, model.half, model.sides
    for which in range(2):
        sign = 1.0 - 2 * which
        factor, sides[which, 0] = -sign * (geometry.high if which else geometry.low), np.inf
        if order > 2 or not (is_hollow or factor < 0):  # the faces of a box lie in its cone
            continue
        length, width = norm(centre, ball, order), norm(half, ball, order)
        sag = width * width / (2 * length) if factor > 0 else 0.0  # of ρ above its tangent
        size = abs(centre[ball]) + half[ball] + abs(factor) * (length + width + sag)
        value, reach = sign * centre[ball] + factor * (length + sag) + _SIDE_ROUNDING * size, 0.0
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
    centre, half, ball = model.centre, model.half, int(geometry[1])
    for k in range(1, n + 1):
        u[k] = 0.0
    for which in range(2):
        if model.sides[which, 0] == np.inf:
            continue
        length = norm(centre, ball, geometry[0])
        bias, on_side = centre[ball], (geometry.high if which else geometry.low) * length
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
    u, affine, squares, kinks = model.rows[0], model.affine, model.squares, model.kinks
    length = _step_into_cone(geometry, n, model, u)
    if length == np.inf:
        return 0.0
    moved, at_kinks, height = n if length > 0 else 0, 0.0, -np.inf
    for j in range(kinked):
        t = kinks[j, 0]
        for k in range(1, moved):
            t += kinks[j, k] * u[k]
        at_kinks += model.kink_facts[j, 0] * max(t, 0.0)
    for side in range(2):
        above, form = affine[side, 0] + (1 - 2 * side) * at_kinks, 0.0
        for k in range(1, moved):
            above += affine[side, k] * u[k]
            for j in range(1, k + 1):
                form += squares[side, k, j] * u[k] * u[j] * (0.5 if j == k else 1.0)
        height = max(height, -above - form / model.centre[model.axes[n]])
    return height / (length**power if length > 0 else model.tangents[0, 0])
