"""From the kernels' log of a finished tree to the named arrays of docs/reference/witnesses.md."""

from array import array
from collections.abc import Iterator

import numpy as np

from varspace.bounds.base import Witness
from varspace.bounds.cones.kernels import state
from varspace.bounds.cones.search import ConeSearch
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TERM_ULPS

_LEAF = -1
_ULPS_PER_TERM = 8  # the checker's rounding and the kernels', with the three parts of a leaky term


def witness_of(search: ConeSearch) -> Witness:
    """The log is depth first, and the witness breadth first. Splits on terms become the high bits
    of a block's number, so that a tree without boxes is one leaf."""
    cover, width, n = search.cover, search.cover.width, len(search.cover.sources)
    faces = np.kron(np.eye(width), [[-1], [1]]) if search.has_boxes else np.zeros((1, width))
    waiting = [(0, face, 1.0 - abs(face)) for face in np.vstack([faces, faces])[::-1]]
    depths, axes, cuts, by_corners, is_open = [], [], [], [], []
    planes: list[Array] = []
    leaves, blocks, alphas, patterns = array("i"), array("q"), array("d"), [0]
    numbered = 0
    for kind, entries in _entries(search):
        if kind == state.TERM_SPLIT:
            pattern = 2 * patterns.pop()
            patterns += [pattern + 1, pattern]
            continue
        if kind == state.MULTIPLIERS:
            blocks.append(int(entries[0]))
            leaves.append(len(planes))
            alphas.frombytes(entries[2:].tobytes())
            continue
        if pattern := patterns.pop():
            high_bits = pattern << int(entries[0]) - state.BLOCK_BITS
            blocks[numbered:] = array("q", (high_bits | block for block in blocks[numbered:]))
        numbered = len(blocks)
        if patterns:
            continue
        patterns, (depth, centre, half) = [0], waiting.pop()
        depths.append(depth)
        axes.append(max(kind, _LEAF))
        cuts.append(centre[max(kind, 0)])
        if kind >= 0:
            step = half * (np.arange(width) == kind) / 2
            waiting += [(depth + 1, centre + sign * step, half - step) for sign in (1, -1)]
            continue
        concave, end = int(entries[1]), 2 + int(entries[0] + entries[1])
        terms = np.full(n, not search.has_boxes)
        terms[entries[2:end].astype(int)] = True
        if kind == state.CORNER_LEAF:
            blocks.append(0)
            leaves.append(len(planes))
            alphas.frombytes(entries[end : end + concave].tobytes())
        is_open.append(np.packbits(terms).tobytes())
        by_corners.append(kind == state.CORNER_LEAF)
        planes.append(entries[-width:] * search.goal if by_corners[-1] else np.zeros(width))
    order, is_leaf = np.argsort(depths, kind="stable"), np.equal(axes, _LEAF)
    leaf_order = np.argsort(np.compress(is_leaf, depths), kind="stable")
    rounding = (_ULPS_PER_TERM * (n + width) + TERM_ULPS) * EPSILON * cover.range
    return {
        "rows": cover.sources,
        "goal": np.array(search.height + rounding),
        "frame": cover.function.frame if search.has_boxes else np.eye(width),
        "has_faces": np.array(search.has_boxes),
        "axes": np.array(axes, np.int8)[order],
        "cuts": np.array(cuts)[order][~is_leaf[order]],
        "open": np.frombuffer(b"".join(is_open), np.uint8).reshape(len(planes), -1)[leaf_order],
        "by_corners": np.array(by_corners)[leaf_order],
        "planes": np.array(planes)[leaf_order],
        "leaves": np.argsort(leaf_order).astype(np.int32)[np.asarray(leaves)],
        "blocks": np.asarray(blocks),
        "alphas": np.asarray(alphas),
    }


def _entries(search: ConeSearch) -> Iterator[tuple[int, Array]]:
    """Each record's kind and the rest of it. Empties the log, so that it is not held twice."""
    while search.log:
        log, at = search.log.pop(0), 0
        while at < len(log):
            kind, at, length = int(log[at]), at + 1, 0
            if kind == state.TERM_SPLIT:
                length = 1
            elif kind == state.MULTIPLIERS:
                length = 2 + int(log[at + 1])
            elif kind < 0:
                length = 2 + int(log[at] + log[at + 1])
                length += (int(log[at + 1]) + search.cover.width) * (kind == state.CORNER_LEAF)
            yield kind, log[at : at + length]
            at += length
