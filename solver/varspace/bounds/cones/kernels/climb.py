"""From a candidate for a high atom to the local maximum above it, by exact concave steps."""

from varspace.bounds.cones.kernels.state import Array, Function, Node, Programme, Record, Scratch
from varspace.bounds.cones.kernels.steps import solve
from varspace.concave.kernels.over_weights import Workspace
from varspace.kernels import sets
from varspace.kernels.compiler import inner_kernel
from varspace.kernels.geometry import Geometry

_MOST_CLIMBS = 20  # each changes the pattern; a few are usual
_SAME_HEIGHT = 1e-11  # maxima that differ by less count as one
_SHRUNK = 0.5  # the length of a w that the bias has pulled well inside W
_ROOM = 1e-8  # of the ceiling over an atom: far below any useful `tol`, and far above rounding


@inner_kernel
def _value(f: Function, tally: Record, xi: Array, inputs: Array) -> float:
    """F at ξ, which is first moved onto the boundary. Leaves each r_j·ξ in `inputs`."""
    sets.to_boundary(xi, f.geometry)
    total = 0.0
    for j in range(len(inputs)):
        inputs[j] = 0.0
    for k in range(len(xi)):
        component = xi[k]
        total += f.linear[k] * component
        for j in range(len(inputs)):
            inputs[j] += f.columns[k, j] * component
    for j in range(len(inputs)):
        total += f.signs[j] * max(inputs[j], 0.0)
    tally.work += 60 + len(inputs) + 0.15 * f.columns.size
    return total


@inner_kernel
def _stretch(xi: Array, geometry: Geometry) -> bool:
    """Past a short end of B, a corner shrinks to almost nothing. Its w may be high at that end, so
    it gets the length 1. Returns whether ξ has changed."""
    size = geometry.size
    length = sets.norm(xi, size, geometry.order)
    if size == len(xi) or not 0 < length < _SHRUNK:
        return False
    for k in range(size):
        xi[k] /= length
    return True


@inner_kernel
def _pose_minorant(f: Function, side: float, inputs: Array, programme: Programme) -> None:
    """±F with each convex term replaced by its tangent at ξ. That is concave, lies below ±F, and
    touches it at ξ."""
    for k in range(len(f.linear)):
        programme.gains[0, k] = side * f.linear[k]
    for j in range(len(f.signs)):
        programme.penalties[0, j] = 1.0 if side * f.signs[j] < 0 else 0.0
        if side * f.signs[j] > 0 and inputs[j] > 0:
            for k in range(len(f.linear)):
                programme.gains[0, k] += f.rows[j, k]


@inner_kernel
def _report(found: Array, tally: Record, xi: Array, value: float) -> None:
    """Unless this atom is known. If there is no room, the lowest makes way."""
    lowest = 0
    for i in range(tally.found):
        if abs(found[i, -1] - value) <= _SAME_HEIGHT * value:
            return
        if found[i, -1] < found[lowest, -1]:
            lowest = i
    place = lowest
    if tally.found < len(found):
        place = tally.found
        tally.found += 1
    for k in range(len(xi)):
        found[place, k] = xi[k]
    found[place, -1] = value


@inner_kernel
def check_candidate(
    f: Function, s: Scratch, solver: Workspace, node: Node, is_forced: bool
) -> None:
    """If the programme's point is too high for this node, report the local maximum above it and
    raise the ceiling. If it `is_forced`, only that maximum need be too high."""
    tally = s.tally
    side = node.head.side
    xi = s.programme.points[0]
    limit = tally.ceiling if node.head.is_high else tally.goal
    value = side * _value(f, tally, xi, s.inputs)
    if not value > limit and _stretch(xi, f.geometry):
        value = side * _value(f, tally, xi, s.inputs)
    if value > limit or is_forced:
        for _ in range(_MOST_CLIMBS):
            _pose_minorant(f, side, s.inputs, s.programme)
            solve(f, s, solver)
            before = value
            value = max(value, side * _value(f, tally, xi, s.inputs))
            if not value > before * (1 + _SAME_HEIGHT):
                break
    if value > limit:
        node.head.is_high = 1
        tally.ceiling = max(tally.ceiling, value * (1 + _ROOM))
        _report(s.found, tally, xi, value)
