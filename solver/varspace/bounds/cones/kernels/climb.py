"""From a point that the tree suspects to the summit above it, by exact concave steps."""

from varspace.bounds.cones.kernels.patterns import solve
from varspace.bounds.cones.kernels.state import (
    CEILING,
    FOUND,
    GOAL,
    IS_HIGH,
    SIDE,
    WORK,
    Array,
    Function,
    Scratch,
)
from varspace.concave.kernels.over_weights import Workspace
from varspace.kernels import sets
from varspace.kernels.compiler import inlined, inner_kernel

_MOST_CLIMBS = 20  # each changes the pattern; a few are usual
_SAME_HEIGHT = 1e-11  # summits that differ by less count as one
_SHRUNK = 0.5  # the length of a w that the bias has pulled well inside W
_ROOM = 1e-8  # of the ceiling over an atom: far below any useful `tol`, and far above rounding


@inner_kernel
def _value(f: Function, s: Scratch, side: float) -> float:
    """±F at `vectors[1]`, moved onto the boundary. Leaves each r_j·ξ in `alphas[3]`."""
    xi, inputs, columns, signs, total = s.vectors[1], s.alphas[3], f.columns, f.signs, 0.0
    sets.to_boundary(xi, f.geometry)
    for j in range(len(inputs)):
        inputs[j] = 0.0
    for k in range(len(xi)):
        component = xi[k]
        total += f.linear[k] * component
        for j in range(len(inputs)):
            inputs[j] += columns[k, j] * component
    for j in range(len(inputs)):
        total += signs[j] * max(inputs[j], 0.0)
    s.marks[WORK] += 60 + len(inputs) + 0.15 * columns.size
    return side * total


@inlined
def climb(f: Function, s: Scratch, work: Workspace, node: Array, is_forced: bool) -> None:
    """If `vectors[1]` is too high for this node, report its summit and raise the ceiling. If it
    `is_forced`, only the summit need be too high."""
    side, marks, width = node[SIDE], s.marks, len(f.linear)
    value, limit = _value(f, s, side), marks[CEILING if node[IS_HIGH] else GOAL]
    if not value > limit and width > f.geometry[1]:
        # Past a short end of B, a corner shrinks to almost nothing. Its w may be high at that end.
        xi, size = s.vectors[1], width - 1
        length = sets.norm(xi, size, f.geometry[0])
        if 0 < length < _SHRUNK:
            for k in range(size):
                xi[k] /= length
            value = _value(f, s, side)
    if not (value > limit or is_forced):
        return
    for _ in range(_MOST_CLIMBS):
        for k in range(width):
            s.vectors[0, k] = side * f.linear[k]
        for j in range(len(f.signs)):
            s.alphas[2, j] = 1.0 if side * f.signs[j] < 0 else 0.0
            for k in range(width if side * f.signs[j] > 0 and s.alphas[3, j] > 0 else 0):
                s.vectors[0, k] += f.rows[j, k]
        solve(f, s, work)
        before, value = value, max(value, _value(f, s, side))
        if not value > before * (1 + _SAME_HEIGHT):
            break
    if not value > limit:
        return
    node[IS_HIGH], marks[CEILING] = 1.0, max(marks[CEILING], value * (1 + _ROOM))
    count = place = int(marks[FOUND])
    for i in range(count):
        if abs(s.found[i, width] - value) <= _SAME_HEIGHT * value:
            return
    if count < len(s.found):
        marks[FOUND] += 1
    else:  # the lowest makes way
        place = 0
        for i in range(count):
            place = i if s.found[i, width] < s.found[place, width] else place
    for k in range(width):
        s.found[place, k] = s.vectors[1, k]
    s.found[place, width] = value
