"""From the kernels' log of a closed tree to the named arrays of docs/reference/witnesses.md."""

from array import array
from collections.abc import Iterator

import numpy as np

from varspace.bounds.base import Witness
from varspace.bounds.cones.kernels import state
from varspace.bounds.cones.tree import ConeTree
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, TERM_ULPS

_LEAF = -1
_ULPS_PER_TERM = 8  # the checker's rounding and the kernels', with the three parts of a leaky term


def witness_of(tree: ConeTree) -> Witness:
    reader = _Reader(tree)
    for kind, entries in _records(tree):
        reader.read(kind, entries)
    return reader.witness()


def _records(tree: ConeTree) -> Iterator[tuple[int, Array]]:
    """Each record's kind and the rest of it. Empties the log, so that it is not held twice."""
    while tree.log:
        log = tree.log.pop(0)
        at = 0
        while at < len(log):
            kind = int(log[at])
            at += 1
            length = 0
            if kind == state.TERM_SPLIT:
                length = 1
            elif kind == state.MULTIPLIERS:
                length = 2 + int(log[at + 1])
            elif kind < 0:
                length = 2 + int(log[at] + log[at + 1])
            if kind == state.CORNER_LEAF:
                length += int(log[at + 1]) + tree.cover.width
            yield kind, log[at : at + length]
            at += length


class _Reader:
    """The log is depth first, and the witness breadth first. Splits on terms become the high bits
    of a block's number, so that a tree without boxes is one leaf."""

    def __init__(self, tree: ConeTree) -> None:
        self._tree = tree
        self._width = tree.cover.width
        faces = np.tile(tree.cover.faces(tree.has_boxes), (2, 1))
        # The depth, centre and half-widths of each box to come, and the high bits within this box.
        self._boxes = [(0, face, 1.0 - abs(face)) for face in faces[::-1]]
        self._patterns = [0]
        # For each box:
        self._depths: list[int] = []
        self._axes: list[int] = []
        self._cuts: list[float] = []
        # For each leaf:
        self._open: list[bytes] = []
        self._by_corners: list[bool] = []
        self._planes: list[Array] = []
        # For each claim. There may be millions, so they are packed.
        self._leaves = array("i")
        self._blocks = array("q")
        self._alphas = array("d")
        self._numbered = 0  # how many blocks have their high bits

    def read(self, kind: int, entries: Array) -> None:
        if kind == state.TERM_SPLIT:
            pattern = 2 * self._patterns.pop()
            self._patterns += [pattern + 1, pattern]
        elif kind == state.MULTIPLIERS:
            self._add_claim(int(entries[0]), entries[2:])
        else:
            self._number_blocks(entries)
            if not self._patterns:
                self._patterns = [0]
                self._add_box(kind, entries)

    def _add_claim(self, block: int, alphas: Array) -> None:
        self._blocks.append(block)
        self._leaves.append(len(self._planes))
        self._alphas.frombytes(alphas.tobytes())

    def _number_blocks(self, entries: Array) -> None:
        """The terms that were split off come above the convex terms that the leaf has left."""
        if pattern := self._patterns.pop():
            high_bits = pattern << (int(entries[0]) - state.BLOCK_BITS)
            new = slice(self._numbered, None)
            self._blocks[new] = array("q", (high_bits | block for block in self._blocks[new]))
        self._numbered = len(self._blocks)

    def _add_box(self, kind: int, entries: Array) -> None:
        depth, centre, half = self._boxes.pop()
        self._depths.append(depth)
        self._axes.append(max(kind, _LEAF))
        self._cuts.append(centre[max(kind, 0)])
        if kind >= 0:
            step = half * (np.arange(self._width) == kind) / 2
            self._boxes += [(depth + 1, centre + sign * step, half - step) for sign in (1, -1)]
        else:
            self._add_leaf(kind == state.CORNER_LEAF, entries)

    def _add_leaf(self, by_corners: bool, entries: Array) -> None:
        tree = self._tree
        concave = int(entries[1])
        end = 2 + int(entries[0]) + concave
        is_open = np.full(len(tree.cover.sources), not tree.has_boxes)
        is_open[entries[2:end].astype(int)] = True
        plane = np.zeros(self._width)
        if by_corners:
            self._add_claim(0, entries[end : end + concave])
            plane = entries[-self._width :] * tree.goal
        self._open.append(np.packbits(is_open).tobytes())
        self._by_corners.append(by_corners)
        self._planes.append(plane)

    def witness(self) -> Witness:
        tree = self._tree
        cover = tree.cover
        order = np.argsort(self._depths, kind="stable")
        is_leaf = np.equal(self._axes, _LEAF)
        leaf_order = np.argsort(np.compress(is_leaf, self._depths), kind="stable")
        packed = np.frombuffer(b"".join(self._open), np.uint8).reshape(len(self._planes), -1)
        ulps = _ULPS_PER_TERM * (len(cover.sources) + self._width) + TERM_ULPS
        return {
            "rows": cover.sources,
            "goal": np.array(tree.bound + ulps * EPSILON * cover.range),
            "frame": cover.frame if tree.has_boxes else np.eye(self._width),
            "has_faces": np.array(tree.has_boxes),
            "axes": np.array(self._axes, np.int8)[order],
            "cuts": np.array(self._cuts)[order][~is_leaf[order]],
            "open": packed[leaf_order],
            "by_corners": np.array(self._by_corners)[leaf_order],
            "planes": np.array(self._planes)[leaf_order],
            "leaves": np.argsort(leaf_order).astype(np.int32)[np.asarray(self._leaves)],
            "blocks": np.asarray(self._blocks),
            "alphas": np.asarray(self._alphas),
        }
