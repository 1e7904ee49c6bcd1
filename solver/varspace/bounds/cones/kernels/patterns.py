"""Closing a node exactly: for every pattern A of its open convex terms, an α in [0, 1] with

    support(g + Σ_A r_i − Σ_j α_j·r_j) ≤ level,   j over the open concave terms (Lemma 9.5).

Each α is tried on a whole block of patterns. Subgradient steps mend it for the worst that is left,
and the active-set method takes over where they fail.
"""

import math

import numpy as np

from varspace.bounds.cones.kernels.state import (
    BLOCK_BITS,
    MULTIPLIERS,
    Array,
    Function,
    Node,
    Patterns,
    Record,
    Scratch,
)
from varspace.bounds.cones.kernels.steps import (
    TINY,
    closing_level,
    dual_order,
    keep_alphas,
    share,
    solve,
    step_alphas,
    subgradient,
)
from varspace.concave.kernels.over_weights import Workspace
from varspace.kernels.arrays import Indices
from varspace.kernels.compiler import inner_kernel
from varspace.kernels.geometry import Geometry

_STEPS = 6  # for one pattern, before its programme is solved
_AIM = 0.15  # steps aim this far below the level, so that α serves other patterns too


@inner_kernel
def _tabulate(rows: Array, terms: Indices, convex: Indices, bits: int, sums: Array) -> None:
    """Column i of `sums` is Σ r over the convex terms that the binary digits of i name."""
    for k in range(len(sums)):
        sums[k, 0] = 0.0
    for bit in range(bits):
        term = terms[convex[bit]]
        for k in range(len(sums)):
            for i in range(1 << bit):
                sums[k, np.uint64((1 << bit) + i)] = sums[k, i] + rows[term, k]


@inner_kernel
def _supports(sums: Array, base: Array, geometry: Geometry, count: int, out: Array) -> None:
    """support(base + each of the first `count` columns of `sums`)."""
    order = geometry.order
    size = geometry.size
    for i in range(count):
        out[i] = 0.0
    for k in range(size):
        shift = base[k]
        if order == 2:
            for i in range(count):
                out[i] += (sums[k, i] + shift) * (sums[k, i] + shift)
        elif order == 1:
            for i in range(count):
                out[i] = max(out[i], abs(sums[k, i] + shift))
        else:
            for i in range(count):
                out[i] += abs(sums[k, i] + shift)
    if order == 2:
        for i in range(count):
            out[i] = math.sqrt(out[i])
    if size < len(base):
        shift = base[size]
        low = geometry.low
        high = geometry.high
        for i in range(count):
            out[i] += max(low * (sums[size, i] + shift), high * (sums[size, i] + shift))


@inner_kernel
def _subtract(shared: Array, rows: Array, alphas: Array, count: int, base: Array) -> None:
    """base = shared − Σ α_j·r_j."""
    for k in range(len(base)):
        base[k] = shared[k]
    for j in range(count):
        alpha = alphas[j]
        if alpha > 0:
            for k in range(len(base)):
                base[k] -= alpha * rows[j, k]


@inner_kernel
def _strike_off(heights: Array, is_open: Array, count: int, level: float) -> tuple[bool, int]:
    """The patterns that pass. Returns whether there are any, and the highest one left, or −1."""
    passed = 0.0
    highest = -1
    top = -1.0
    for i in range(count):
        passes = is_open[i] if heights[i] <= level else 0.0
        passed += passes
        is_open[i] -= passes
        if is_open[i] and not heights[i] <= top:
            highest = i
            top = heights[i]
    return passed > 0, highest


@inner_kernel
def _log_claim(log: Array, tally: Record, block: int, alphas: Array, count: int) -> None:
    at = tally.logged
    log[at] = MULTIPLIERS
    log[at + 1] = block
    log[at + 2] = count
    for j in range(count):
        log[at + 3 + j] = alphas[j]
    tally.logged = at + 3 + count


@inner_kernel
def _find_directions(
    space: Patterns, worst: int, xi: Array, alphas: Array, count: int, directions: Array
) -> tuple[float, float]:
    """At the ξ that attains a pattern's support, that support falls with α_j at the rate r_j·ξ.

    Returns the pattern's true value at ξ, and how fast its support falls along the directions.
    """
    value = space.heights[worst]
    slope = 0.0
    for j in range(count):
        t = 0.0
        for k in range(len(xi)):
            t += space.concave[j, k] * xi[k]
        loss = max(t, 0.0) - alphas[j] * t
        directions[j] = t * space.rates[j] if loss > 0 else 0.0
        value -= loss
        slope += t * directions[j]
    return value, slope


@inner_kernel
def _load_concave(f: Function, s: Scratch, node: Node, concave: int) -> None:
    for j in range(concave):
        term = node.terms[s.terms.concave[j]]
        square = 0.0
        for k in range(len(f.linear)):
            s.patterns.concave[j, k] = f.rows[term, k]
            square += f.rows[term, k] * f.rows[term, k]
        s.terms.alphas[j] = node.alphas[s.terms.concave[j]]
        s.patterns.rates[j] = 1 / max(square, TINY)


@inner_kernel
def _attain(geometry: Geometry, space: Patterns, worst: int, gain: Array, xi: Array) -> None:
    """ξ becomes a point of W×B that attains the support of this pattern."""
    size = geometry.size
    for k in range(len(xi)):
        gain[k] = space.base[k] + space.sums[k, worst]
    subgradient(gain, size, dual_order(geometry.order), xi)
    if size < len(xi):
        xi[size] = geometry.high if gain[size] > 0 else geometry.low


@inner_kernel
def _best_alphas(
    f: Function, s: Scratch, solver: Workspace, node: Node, worst: int, concave: int
) -> None:
    """For this pattern: the multipliers of max (g + Σ_A r_i)·ξ − Σ_j ReLU(r_j·ξ)."""
    for k in range(len(f.linear)):
        s.programme.gains[0, k] = s.patterns.shared[k] + s.patterns.sums[k, worst]
    for j in range(len(f.signs)):
        s.programme.penalties[0, j] = 0.0
    for j in range(concave):
        s.programme.penalties[0, node.terms[s.terms.concave[j]]] = 1.0
    solve(f, s, solver)
    for j in range(concave):
        s.terms.alphas[j] = share(s.programme.multipliers[0, node.terms[s.terms.concave[j]]])


@inner_kernel
def _close_block(
    f: Function, s: Scratch, solver: Workspace, node: Node, block: int, count: int, concave: int
) -> bool:
    """Whether each of its `count` patterns passes with some α."""
    space = s.patterns
    alphas = s.terms.alphas
    xi = s.programme.points[0]
    for i in range(count):
        space.is_open[i] = 1.0
    worst = -1
    steps = 0
    while True:
        _subtract(space.shared, space.concave, alphas, concave, space.base)
        _supports(space.sums, space.base, f.geometry, count, space.heights)
        s.tally.work += 130 + count * (2 + 0.12 * len(xi)) + concave * (9 + 0.8 * len(xi))
        level = closing_level(s.tally, node.head)
        has_served, highest = _strike_off(space.heights, space.is_open, count, level)
        if has_served and len(s.log):
            _log_claim(s.log, s.tally, block, alphas, concave)
        if highest < 0:
            return True
        if worst < 0 or not space.is_open[worst]:
            worst = highest
            steps = 0
        elif steps > _STEPS:  # even its best α has failed
            return False
        _attain(f.geometry, space, worst, s.programme.gains[0], xi)
        value, slope = _find_directions(space, worst, xi, alphas, concave, s.terms.directions)
        if value > level and node.head.is_box:  # no α can pass
            return False
        steps += 1
        if steps <= _STEPS and slope > 0:
            length = (space.heights[worst] - level * (1 - _AIM / steps)) / slope
            step_alphas(alphas, s.terms.directions, concave, length)
        else:
            _best_alphas(f, s, solver, node, worst, concave)
            steps = _STEPS + 1


@inner_kernel
def close_by_patterns(
    f: Function, s: Scratch, solver: Workspace, node: Node, convex: int, concave: int
) -> bool:
    """Whether every pattern passes. If not, the programme's point is a candidate."""
    width = len(f.linear)
    shared = s.patterns.shared
    bits = min(convex, BLOCK_BITS)
    _tabulate(f.rows, node.terms, s.terms.convex, bits, s.patterns.sums)
    _load_concave(f, s, node, concave)
    s.tally.work += 150 + width * (0.7 * (1 << bits) + concave)
    for block in range(1 << (convex - bits)):
        for k in range(width):
            shared[k] = node.gain[k]
        for bit in range(convex - bits):
            if block >> bit & 1:
                term = node.terms[s.terms.convex[bits + bit]]
                for k in range(width):
                    shared[k] += f.rows[term, k]
        if not _close_block(f, s, solver, node, block, 1 << bits, concave):
            return False
    keep_alphas(s.terms.alphas, s.terms.concave, concave, node.alphas)
    return True
