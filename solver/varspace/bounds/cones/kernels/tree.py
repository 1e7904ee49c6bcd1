"""Branch and bound on the nodes of `cone_state`. Work is counted in nanoseconds."""

from varspace.bounds.cones.kernels import corners as cone_corners
from varspace.bounds.cones.kernels import patterns as cone_patterns
from varspace.bounds.cones.kernels.climb import climb
from varspace.bounds.cones.kernels.patterns import TINY
from varspace.bounds.cones.kernels.state import (
    BLOCK_BITS,
    BOX_GAIN,
    CEILING,
    CENTRE,
    CLOSED_AT,
    CORNER_LEAF,
    COUNT,
    GAIN,
    HALF,
    HEAD,
    IS_BOX,
    IS_HIGH,
    LEVEL,
    LOGGED,
    MOST_PATTERN_BITS,
    PATTERN_LEAF,
    SAFE,
    SIDE,
    SUSPECT,
    TANGENT,
    TERM_SPLIT,
    UNSAFE,
    VECTORS,
    WORK,
    Array,
    Function,
    Scratch,
)  # fmt: skip
from varspace.concave.kernels.over_weights import Workspace
from varspace.kernels.compiler import inlined, inner_kernel, integer, kernel

_FEW_CONVEX = 3  # with no more open, a box that fails its corners is tried by patterns
_SMALL_BOX = 2.0**-6  # each halving below this allows one more: on a grid, many kinks meet
_STUBBORN_BOX = 2.0**-9  # a smaller one may hold a ridge above the goal that its corners miss
_LEAST_HALF = 2.0**-44  # centres are still exact, and halving further gains only rounding
_UNDECIDED = -9
_WHOLE_BITS = BLOCK_BITS + 3  # a few blocks share the cost of a node


@inner_kernel
def _sort_terms(f: Function, s: Scratch, node: Array) -> tuple[int, int]:
    """Decide the terms whose sign on the box is sure. Returns how many convex and concave ones
    stay open, which keep their order."""
    rows, box_rows, spans, (n, width) = f.rows, f.box_rows, s.spans, f.rows.shape
    terms, convex, concave, is_box = HEAD + VECTORS * width, 0, 0, node[IS_BOX] > 0
    centre, half = node[HEAD + CENTRE * width :], node[HEAD + HALF * width :]
    gain, box_gain = node[HEAD + GAIN * width :], node[HEAD + BOX_GAIN * width :]
    for place in range(int(node[COUNT])):
        term = int(node[terms + place])
        sign = node[SIDE] * f.signs[term]
        if is_box:
            slot, middle, radius = n - 1 - convex if sign > 0 else concave, 0.0, 0.0
            for k in range(width):
                span = box_rows[term, k] * half[k]
                middle, radius = middle + box_rows[term, k] * centre[k], radius + abs(span)
                spans[slot, k] = span
            spans[slot, width], spans[slot, width + 1] = middle, radius + f.errors[term]
            if abs(middle) > radius + f.errors[term]:
                for k in range(width if middle > 0 else 0):
                    gain[k] += sign * rows[term, k]
                    box_gain[k] += sign * box_rows[term, k]
                continue
        kept = convex + concave
        node[terms + kept], node[terms + n + kept] = term, node[terms + n + place]
        if sign > 0:
            s.convex[convex], convex = kept, convex + 1
        else:
            s.concave[concave], concave = kept, concave + 1
    s.marks[WORK] += 200 + node[COUNT] * (8 + is_box * 1.5 * width)
    node[COUNT] = convex + concave
    return convex, concave


@inner_kernel
def _log(f: Function, s: Scratch, node: Array, kind: int, convex: int, concave: int) -> None:
    """The kind; for a leaf, both counts and both lists of terms; for corners, α and n as well."""
    log, at, (n, width) = s.log, int(s.marks[LOGGED]), f.rows.shape
    terms = HEAD + VECTORS * width
    log[at], at = kind, at + 1
    if kind == TERM_SPLIT:
        log[at], at = node[terms + s.convex[convex - 1]], at + 1
    elif kind < 0:
        log[at], log[at + 1], at = convex, concave, at + 2
        for j in range(convex + concave):
            log[at], at = (
                node[terms + (s.convex[j] if j < convex else s.concave[j - convex])],
                at + 1,
            )
    if kind == CORNER_LEAF:
        for j in range(concave):
            log[at], at = node[terms + n + s.concave[j]], at + 1
        for k in range(width):
            log[at], at = node[HEAD + TANGENT * width + k], at + 1
    s.marks[LOGGED] = at


@inlined
def _examine(f: Function, s: Scratch, work: Workspace, node: Array, first: Array) -> bool:
    """Whether the node is split. Its lower half then goes to `first`, and it becomes the upper."""
    (n, width), marks, logged = f.rows.shape, s.marks, s.marks[LOGGED]
    terms, half, kind = HEAD + VECTORS * width, HEAD + HALF * width, _UNDECIDED
    convex = concave = integer(0)
    rise, is_heard = f.rounding * marks[CEILING] + TINY, False
    while kind == _UNDECIDED:
        convex, concave = _sort_terms(f, s, node)
        kind, most, marks[SUSPECT] = TERM_SPLIT, _WHOLE_BITS, 0.0
        level = marks[CEILING if node[IS_HIGH] else LEVEL]
        is_forced = False
        if node[IS_BOX]:
            kind, most = cone_corners.close(f, s, node, convex, concave), _FEW_CONVEX
            size = node[half + kind] if kind >= 0 else 1.0
            is_forced = size < _STUBBORN_BOX and not is_heard
            while size < _SMALL_BOX and most < MOST_PATTERN_BITS:
                size, most = 2 * size, most + 1
        # A corner's suspect is heard first, since the patterns would put their own in its place.
        is_waiting = is_forced or (marks[SUSPECT] > 0 and not is_heard)
        if kind != CORNER_LEAF and convex <= most and not is_waiting:
            if cone_patterns.close(f, s, work, node, convex, concave):
                kind = PATTERN_LEAF
                break
            marks[LOGGED] = logged
        if marks[SUSPECT] or is_forced:
            climb(f, s, work, node, is_forced)
        if marks[CEILING if node[IS_HIGH] else LEVEL] > level:
            kind, is_heard = _UNDECIDED, False
        elif is_waiting:
            kind, is_heard = _UNDECIDED, True
        elif (kind >= 0 and node[half + kind] <= _LEAST_HALF) or (
            kind == TERM_SPLIT and marks[SUSPECT]
        ):  # only rounding stands in the way, and no split can help
            marks[CEILING], rise = max(marks[CEILING], level + rise), 2 * rise
            node[IS_HIGH], kind = 1.0, _UNDECIDED
    if len(s.log):
        _log(f, s, node, kind, convex, concave)
    if kind in (CORNER_LEAF, PATTERN_LEAF):
        if not (kind == CORNER_LEAF and marks[CLOSED_AT] <= marks[SAFE]):
            row, marks[UNSAFE] = int(marks[UNSAFE]), marks[UNSAFE] + 1
            for k in range(s.unsafe.shape[1] if row < len(s.unsafe) else 0):
                s.unsafe[row, k] = node[k]
        return False
    term = 0
    if kind == TERM_SPLIT:  # the largest convex term leaves the list
        term, node[COUNT] = int(node[terms + s.convex[convex - 1]]), node[COUNT] - 1
        for j in range(terms + s.convex[convex - 1], terms + int(node[COUNT])):
            node[j], node[j + n] = node[j + 1], node[j + n + 1]
        node[IS_HIGH] = 0.0
    else:
        node[half + kind] /= 2
    for j in range(terms + int(node[COUNT])):
        first[j] = node[j]
    for j in range(terms + n, terms + n + int(node[COUNT])):
        first[j] = node[j]
    if kind == TERM_SPLIT:
        for k in range(width):
            node[HEAD + GAIN * width + k] += f.rows[term, k]
    else:
        first[HEAD + CENTRE * width + kind] -= node[half + kind]
        node[HEAD + CENTRE * width + kind] += node[half + kind]
    return True


@kernel
def descend(
    f: Function,
    s: Scratch,
    work: Workspace,
    stack: Array,
    count: int,
    until: float,
    log_end: int,
    is_shallow: bool,
) -> int:
    """Depth first from the last of `count` rows, until that much work is done, or the stack or the
    log is full. Returns the number left.

    If it `is_shallow`, nodes stand in the even rows, and each is examined once. Its halves stay in
    that row and the next. A closed node gets the side 0.
    """
    while 0 < count < len(stack) and s.marks[WORK] < until and s.marks[LOGGED] <= log_end:
        is_split = _examine(f, s, work, stack[count - 1], stack[count])
        stack[count - 1, SIDE] *= is_split
        count += -2 if is_shallow else 1 if is_split else -1
    return count
