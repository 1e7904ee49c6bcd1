"""Closing a node exactly: for every pattern A of its open convex terms, an α in [0, 1] with

    support(g + Σ_A r_i − Σ_j α_j·r_j) ≤ level,   j over the open concave terms.

Each α is tried on a whole block of patterns. Subgradient steps mend it for the worst that is left,
and the active-set method takes over where they fail. Work is counted in nanoseconds.
"""

import math
import sys

import numpy as np

from varspace.bounds.cones.kernels.state import (
    BLOCK_BITS,
    CEILING,
    GAIN,
    HEAD,
    IS_BOX,
    IS_HIGH,
    LEVEL,
    LOGGED,
    MULTIPLIERS,
    PATTERN_STEPS,
    SUSPECT,
    VECTORS,
    WORK,
    Array,
    Function,
    Scratch,
)  # fmt: skip
from varspace.concave.kernels.over_weights import Workspace, maximise_some
from varspace.kernels import sets
from varspace.kernels.compiler import inlined, inner_kernel, integer
from varspace.kernels.geometry import Geometry

TINY = 1e-300  # keeps a divisor from 0
_AIM = 0.15  # steps aim this far below the level, so that α serves other patterns too


@inner_kernel
def share(value: float) -> float:
    """Clipped to [0, 1]; NaN gives 0."""
    return min(value, 1.0) if value > 0 else 0.0


@inlined
def solve(f: Function, s: Scratch, work: Workspace) -> None:
    """The concave programme with gain `vectors[0]` and penalties `alphas[2]`, from `vectors[1]`.
    Leaves ξ there, and α in `alphas[3]`."""
    maximise_some(
        work, f.geometry, s.vectors[0:1], s.alphas[2:3], s.vectors[1:2], s.alphas[3:4],
        bool(integer(0)), 0.0, -np.inf, integer(0), integer(sys.maxsize),
    )  # fmt: skip
    s.marks[WORK] += 1500 + 12 * f.rows.size + 60 * len(f.linear) ** 2


@inner_kernel
def _supports(table: Array, base: Array, geometry: Geometry, count: int, out: Array) -> None:
    """support(base + each of the first `count` columns of the table)."""
    order, size = geometry[0], int(geometry[1])
    for i in range(count):
        out[i] = 0.0
    for k in range(size):
        shift = base[k]
        if order == 2:
            for i in range(count):
                out[i] += (table[k, i] + shift) * (table[k, i] + shift)
        elif order == 1:
            for i in range(count):
                out[i] = max(out[i], abs(table[k, i] + shift))
        else:
            for i in range(count):
                out[i] += abs(table[k, i] + shift)
    for i in range(count if order == 2 else 0):
        out[i] = math.sqrt(out[i])
    if size < len(base):
        shift, low, high = base[size], geometry[2], geometry[3]
        for i in range(count):
            out[i] += max(low * (table[size, i] + shift), high * (table[size, i] + shift))


@inner_kernel
def subgradient(vector: Array, size: int, order: float, out: Array) -> float:
    """Of the norm of the first `size` entries, which is returned."""
    length, is_taken = sets.norm(vector, size, order), False
    inverse = 1 / length if length > 0 else 0.0
    for k in range(size):
        if order == 2:
            out[k] = vector[k] * inverse
        elif order == 1 or (abs(vector[k]) == length and not is_taken):
            out[k], is_taken = 1.0 if vector[k] > 0 else -1.0 if vector[k] < 0 else 0.0, True
        else:
            out[k] = 0.0
    return length


@inner_kernel
def dual_order(order: float) -> float:
    return np.inf if order == 1 else 2.0 if order == 2 else 1.0


@inner_kernel
def close(f: Function, s: Scratch, work: Workspace, node: Array, convex: int, concave: int) -> bool:
    """Whether every pattern passes. If not, SUSPECT gets a bound that does not."""
    rows, geometry, marks, table, spans = f.rows, f.geometry, s.marks, s.table, s.spans
    (n, width), size, order = rows.shape, int(geometry[1]), dual_order(geometry[0])
    gain, xi, fixed, base = s.vectors[0], s.vectors[1], s.vectors[2], s.vectors[3]
    alpha, inputs, heights, is_open = s.alphas[0], s.alphas[1], s.lanes[0], s.lanes[1]
    terms, bits = HEAD + VECTORS * width, min(convex, BLOCK_BITS)
    for k in range(width):
        table[k, 0] = 0.0
    for bit in range(bits):
        term = int(node[terms + s.convex[bit]])
        for k in range(width):
            for i in range(1 << bit):
                table[k, np.uint64((1 << bit) + i)] = table[k, i] + rows[term, k]
    for j in range(concave):
        term, square = int(node[terms + s.concave[j]]), 0.0
        for k in range(width):
            spans[j, k] = rows[term, k]
            square += rows[term, k] * rows[term, k]
        alpha[j], spans[j, width] = node[terms + n + s.concave[j]], 1 / max(square, TINY)
    marks[WORK] += 150 + width * (0.7 * (1 << bits) + concave)
    for block in range(1 << (convex - bits)):
        for k in range(width):
            fixed[k] = node[HEAD + GAIN * width + k]
        for bit in range(convex - bits):
            for k in range(width if block >> bit & 1 else 0):
                fixed[k] += rows[int(node[terms + s.convex[bits + bit]]), k]
        for i in range(1 << bits):
            is_open[i] = 1.0
        worst, steps = -1, 0
        while True:
            for k in range(width):
                base[k] = fixed[k]
            for j in range(concave):
                multiplier = alpha[j]
                for k in range(width if multiplier > 0 else 0):
                    base[k] -= multiplier * spans[j, k]
            _supports(table, base, geometry, 1 << bits, heights)
            marks[WORK] += 130 + (1 << bits) * (2 + 0.12 * width) + concave * (9 + 0.8 * width)
            level, passed, highest, top = marks[CEILING if node[IS_HIGH] else LEVEL], 0.0, -1, -1.0
            for i in range(1 << bits):
                passes = is_open[i] if heights[i] <= level else 0.0
                passed, is_open[i] = passed + passes, is_open[i] - passes
                if is_open[i] and not heights[i] <= top:
                    highest, top = i, heights[i]
            if passed and len(s.log):
                at = int(marks[LOGGED])
                s.log[at], s.log[at + 1], s.log[at + 2] = MULTIPLIERS, block, concave
                marks[LOGGED] = at + 3 + concave
                for j in range(concave):
                    s.log[at + 3 + j] = alpha[j]
            if highest < 0:
                break
            if worst < 0 or not is_open[worst]:
                worst, steps = highest, 0
            elif steps > PATTERN_STEPS:
                marks[SUSPECT] = heights[worst]
                return False
            for k in range(width):
                gain[k] = base[k] + table[k, worst]
            subgradient(gain, size, order, xi)
            if size < width:
                xi[size] = geometry[3] if gain[size] > 0 else geometry[2]
            value, slope = heights[worst], 0.0
            for j in range(concave):
                t = 0.0
                for k in range(width):
                    t += spans[j, k] * xi[k]
                loss = max(t, 0.0) - alpha[j] * t
                inputs[j] = t * spans[j, width] if loss > 0 else 0.0
                value, slope = value - loss, slope + t * inputs[j]
            if value > level and node[IS_BOX]:  # no α can pass
                marks[SUSPECT] = heights[worst]
                return False
            steps += 1
            if steps <= PATTERN_STEPS and slope > 0:
                length = (heights[worst] - level * (1 - _AIM / steps)) / slope
                for j in range(concave):
                    alpha[j] = share(alpha[j] + length * inputs[j])
                continue
            for k in range(width):
                gain[k] = fixed[k] + table[k, worst]
            for j in range(n):
                s.alphas[2, j] = 0.0
            for j in range(concave):
                s.alphas[2, int(node[terms + s.concave[j]])] = 1.0
            solve(f, s, work)
            for j in range(concave):
                alpha[j] = share(s.alphas[3, int(node[terms + s.concave[j]])])
            steps = PATTERN_STEPS + 1
    for j in range(concave):
        node[terms + n + s.concave[j]] = alpha[j]
    return True
