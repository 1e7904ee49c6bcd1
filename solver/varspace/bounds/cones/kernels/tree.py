"""Branch and bound on the nodes of `state`: examine a node, split it, and descend."""

import numpy as np

from varspace.bounds.cones.kernels.climb import check_candidate
from varspace.bounds.cones.kernels.corners import close_by_corners
from varspace.bounds.cones.kernels.patterns import close_by_patterns
from varspace.bounds.cones.kernels.state import (
    BLOCK_BITS,
    CORNER_LEAF,
    HEAD,
    MOST_PATTERN_BITS,
    PATTERN_LEAF,
    TERM_SPLIT,
    Array,
    Function,
    Node,
    OpenTerms,
    Record,
    Scratch,
)
from varspace.bounds.cones.kernels.steps import TINY, closing_level
from varspace.concave.kernels.over_weights import Workspace
from varspace.kernels.arrays import Matrix
from varspace.kernels.compiler import inlined, inner_kernel, outer_kernel

_FEW_CONVEX = 3  # with no more open, a box that fails its corners is tried by patterns
_SMALL_BOX = 2.0**-6  # each halving below this allows one more: on a grid, many kinks meet
_STUBBORN_BOX = 2.0**-9  # a smaller one may hold a ridge above the goal that its corners miss
_LEAST_HALF = 2.0**-44  # centres are still exact, and halving further gains only rounding
_WHOLE_BITS = BLOCK_BITS + 3  # a few blocks share the cost of a node
_HEAD_SIZE = HEAD.itemsize // 8  # in doubles


@inlined  # a call would return a copy of the head
def _node_in(row: Array, n: int, width: int) -> Node:
    vectors = row[_HEAD_SIZE:]
    lists = vectors[5 * width :]
    return Node(
        head=row[:_HEAD_SIZE].view(HEAD)[0],
        centre=vectors[:width],
        half=vectors[width : 2 * width],
        plane=vectors[2 * width : 3 * width],
        gain=vectors[3 * width : 4 * width],
        box_gain=vectors[4 * width : 5 * width],
        terms=lists[:n].view(np.int64),
        alphas=lists[n:],
    )


@inner_kernel
def _sort_terms(f: Function, node: Node, terms: OpenTerms) -> tuple[int, int]:
    """Decide the terms whose sign on the box is sure. Returns how many convex and concave ones
    stay open, which keep their order."""
    n, width = f.rows.shape
    side = node.head.side
    is_box = node.head.is_box
    convex = 0
    concave = 0
    for place in range(node.head.count):
        term = node.terms[place]
        sign = side * f.signs[term]
        if is_box:
            slot = n - 1 - convex if sign > 0 else concave
            middle = 0.0
            radius = 0.0
            for k in range(width):
                span = f.box_rows[term, k] * node.half[k]
                middle += f.box_rows[term, k] * node.centre[k]
                radius += abs(span)
                terms.spans[slot, k] = span
            radius += f.errors[term]
            terms.middles[slot] = middle
            terms.radii[slot] = radius
            if middle > radius:
                for k in range(width):
                    node.gain[k] += sign * f.rows[term, k]
                    node.box_gain[k] += sign * f.box_rows[term, k]
            if abs(middle) > radius:
                continue
        kept = convex + concave
        node.terms[kept] = term
        node.alphas[kept] = node.alphas[place]
        if sign > 0:
            terms.convex[convex] = kept
            convex += 1
        else:
            terms.concave[concave] = kept
            concave += 1
    node.head.count = convex + concave
    return convex, concave


@inner_kernel
def _most_convex(half: float) -> int:
    """How many may be open, for a box of this half-width to be tried by patterns."""
    most = _FEW_CONVEX
    while half < _SMALL_BOX and most < MOST_PATTERN_BITS:
        half *= 2
        most += 1
    return most


@inner_kernel
def _examine(f: Function, s: Scratch, solver: Workspace, node: Node) -> tuple[int, int, int]:
    """What the node becomes, and its numbers of open convex and concave terms.

    It is tried by its corners, and then by patterns. A test that fails may leave a candidate for a
    high atom. If checking that raises the node's level, the tests begin again.
    """
    tally = s.tally
    head = node.head
    logged = tally.logged
    rise = f.rounding * tally.ceiling + TINY
    is_checked = False
    while True:
        tally.work += 200 + head.count * (8 + head.is_box * 1.5 * len(f.linear))
        convex, concave = _sort_terms(f, node, s.terms)
        level = closing_level(tally, head)
        kind = TERM_SPLIT
        most = _WHOLE_BITS
        half = 1.0
        has_candidate = False
        if head.is_box:
            kind, has_candidate = close_by_corners(f, s, node, convex, concave)
            if kind == CORNER_LEAF:
                break
            half = node.half[kind]
            most = _most_convex(half)
        is_forced = half < _STUBBORN_BOX and not is_checked
        # A corner's candidate is checked first, since patterns would put their own in its place.
        is_waiting = is_forced or (has_candidate and not is_checked)
        if convex <= most and not is_waiting:
            if close_by_patterns(f, s, solver, node, convex, concave):
                kind = PATTERN_LEAF
                break
            has_candidate = True
            tally.logged = logged
        if has_candidate or is_forced:
            check_candidate(f, s, solver, node, is_forced)
        if closing_level(tally, head) > level:
            is_checked = False
        elif is_waiting:
            is_checked = True
        elif half <= _LEAST_HALF or (kind == TERM_SPLIT and has_candidate):
            # Only rounding stands in the way, and no split can help.
            tally.ceiling = max(tally.ceiling, level + rise)
            head.is_high = 1
            rise *= 2
        else:
            break
    return kind, convex, concave


@inner_kernel
def _log(
    log: Array, tally: Record, node: Node, terms: OpenTerms, kind: int, convex: int, concave: int
) -> None:
    """The kind. Then for a split on a term, that term; for a leaf, both counts and both lists of
    terms; and for a leaf that its corners close, α and n as well."""
    at = tally.logged
    log[at] = kind
    at += 1
    if kind == TERM_SPLIT:
        log[at] = node.terms[terms.convex[convex - 1]]
        at += 1
    elif kind < 0:
        log[at] = convex
        log[at + 1] = concave
        at += 2
        for j in range(convex + concave):
            log[at] = node.terms[terms.convex[j] if j < convex else terms.concave[j - convex]]
            at += 1
    if kind == CORNER_LEAF:
        for j in range(concave):
            log[at] = node.alphas[terms.concave[j]]
            at += 1
        for k in range(len(node.plane)):
            log[at] = node.plane[k]
            at += 1
    tally.logged = at


@inner_kernel
def _copy(row: Array, count: int, n: int, out: Array) -> None:
    """A node, without the room of the terms that are not open."""
    alphas = len(row) - n
    for j in range(alphas - n + count):
        out[j] = row[j]
    for j in range(alphas, alphas + count):
        out[j] = row[j]


@inner_kernel
def _split(f: Function, s: Scratch, node: Node, pair: Array, kind: int, convex: int) -> None:
    """The node in the first of these two rows becomes its upper half, and the other its lower."""
    n, width = f.rows.shape
    if kind == TERM_SPLIT:  # the largest convex term is positive in one half, and 0 in the other
        place = s.terms.convex[convex - 1]
        term = node.terms[place]
        node.head.count -= 1
        node.head.is_high = 0
        for j in range(place, node.head.count):
            node.terms[j] = node.terms[j + 1]
            node.alphas[j] = node.alphas[j + 1]
        _copy(pair[0], node.head.count, n, pair[1])
        for k in range(width):
            node.gain[k] += f.rows[term, k]
    else:
        middle = node.centre[kind]
        node.half[kind] /= 2
        node.centre[kind] = middle - node.half[kind]
        _copy(pair[0], node.head.count, n, pair[1])
        node.centre[kind] = middle + node.half[kind]


@outer_kernel
def descend(
    f: Function,
    s: Scratch,
    solver: Workspace,
    stack: Matrix,
    count: int,
    most_work: float,
    most_logged: int,
    is_shallow: bool,
) -> int:
    """Depth first from the last of `count` rows, until that much work is done, or the stack, the
    log or the list of unsafe leaves is full. Returns the number left.

    If it `is_shallow`, nodes stand in the even rows, and each is examined once. Its halves stay in
    that row and the next. A closed node gets the side 0.
    """
    tally = s.tally
    n, width = f.rows.shape
    while 0 < count < len(stack) and tally.work < most_work and tally.logged <= most_logged:
        node = _node_in(stack[count - 1], n, width)
        kind, convex, concave = _examine(f, s, solver, node)
        if len(s.log):
            _log(s.log, tally, node, s.terms, kind, convex, concave)
        if kind >= 0 or kind == TERM_SPLIT:
            _split(f, s, node, stack[count - 1 :], kind, convex)
            count += -2 if is_shallow else 1
            continue
        is_safe = kind == CORNER_LEAF and tally.closed_at <= tally.safe
        if len(s.unsafe) and not is_safe:
            for k in range(s.unsafe.shape[1]):
                s.unsafe[tally.unsafe, k] = stack[count - 1, k]
            tally.unsafe += 1
        node.head.side = 0.0
        count -= 2 if is_shallow else 1
        if 0 < len(s.unsafe) == tally.unsafe:
            break
    return count
