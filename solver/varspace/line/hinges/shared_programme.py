"""The group programme over hinges, as equations along the line.

Each node j has the value f_j of the network there, and its slope s_j just beyond. The equations

    f_j = f_(j−1) + gap·s_(j−1) + what knots within the gap add,
    s_j = s_(j−1) + the bends at the knots up to x_j

link only neighbours, and divide by no gap. At the first node, all neurons add to f and to s. Those
two equations are the border, and a free constant or a free slope does away with one of them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, ROUNDING
from varspace.line.hinges.layer import Layer
from varspace.master.form import SolverFailure
from varspace.master.groups.banded import BandedDesign
from varspace.master.groups.interior import minimise
from varspace.master.groups.near import NearTheTarget
from varspace.model.activations.formulas import kink
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.outputs import lengths, times
from varspace.model.problem import Problem

_ACCURACY = FINEST / 10  # faint weights must be too faint to matter

# The unknowns come in blocks with one for each node, and then the curved free functions. Each is
# the multiplier of the equation in its row.
_DUAL, _FLOW, _POTENTIAL, _VALUE, _SLOPE = range(5)
_ALONG_THE_BAND = np.array([2, 0, 1, 3, 4])  # the order within a node that makes it narrowest


@dataclass(frozen=True)
class Nodes:
    """Distinct inputs in rising order, and what the loss asks there."""

    x: Array
    model: LeastSquares
    curves: Array  # the free functions beyond the lines, in columns


@dataclass(frozen=True)
class LineOptimum:
    layer: Layer
    slacks: Array  # 1 − ‖Pᵀa‖ for each of its neurons
    values: Array  # at the nodes, without the curves
    curved: Array  # the coefficients of those
    dual: Array
    flow: Array  # the sum of the dual from each node on
    objective: float  # in the units of the norm, and less a constant


def solve_on_nodes(problem: Problem, nodes: Nodes, hinges: Layer, clock: Clock) -> LineOptimum:
    """Over these neurons, whatever their weights are. Raises `SolverFailure`."""
    x = nodes.x
    model = nodes.model
    n = len(x)
    span = x[-1] - x[0]
    size = span * float(np.abs(hinges.theta[:, 0]).max())  # of an atom
    target = times(model.scales, model.target)
    unit = _size_of_weights(nodes)

    in_use = _in_use(problem, n, nodes.curves.shape[1])
    atoms = sparse.csc_array(_atoms(problem, x, hinges)[in_use] / size)
    links = _links(nodes)[in_use][:, in_use]
    places = np.add.outer(_ALONG_THE_BAND, 5.0 * np.arange(n))
    places[[_FLOW, _POTENTIAL], 0] = np.inf
    places = np.append(places, np.full(nodes.curves.shape[1], np.inf))[in_use]
    design = BandedDesign(atoms, links, places, in_use < _VALUE * n, target / unit, clock)

    conditions = NearTheTarget(design, model.penalty / unit / size, model.radius / unit)
    try:
        start = conditions.start()
    except np.linalg.LinAlgError as error:
        raise SolverFailure("these hinges cannot meet the constraint") from error
    point = minimise(conditions, start, _ACCURACY, clock)

    own = np.zeros((5 * n + nodes.curves.shape[1], target.shape[1]))
    own[in_use] = point.own
    blocks = own[: 5 * n].reshape(5, n, -1)
    cones = point.cones[0]
    return LineOptimum(
        layer=Layer(hinges.theta, cones.v * (unit / size), hinges.knots),
        slacks=1 - lengths(cones.g),
        values=unit * blocks[_VALUE],
        curved=unit * own[5 * n :],
        dual=times(model.scales, blocks[_DUAL]) / size,
        flow=blocks[_FLOW] / size,
        objective=conditions.figures(point)[0] * (unit / size),
    )


def _size_of_weights(nodes: Nodes) -> float:
    """Roughly, for atoms of size 1. The band's pivots are chosen well only in this unit."""
    model = nodes.model
    largest = float(lengths(times(model.scales, model.target)).max())
    if model.penalty or model.radius:
        return largest
    slopes = lengths(np.diff(model.target, axis=0)) / np.diff(nodes.x)
    return max(largest, float(np.ptp(nodes.x) * slopes.max()))


def _in_use(problem: Problem, n: int, curves: int) -> Indices:
    """Of the unknowns and their equations. The slope beyond the last node is of no interest."""
    is_used = np.ones((5, n), bool)
    is_used[[_POTENTIAL, _SLOPE], -1] = False
    is_used[_FLOW, 0] = not problem.free.has_constant
    is_used[_POTENTIAL, 0] = not problem.free.has_slope
    return np.flatnonzero(np.append(is_used, np.ones(curves, bool)))


def _atoms(problem: Problem, x: Array, hinges: Layer) -> sparse.csr_array:
    """What a unit weight adds to the value and to the slope, at the first node and at the first one
    from its knot on. Slopes are per span."""
    left, right = problem.sigma.at_zero
    n = len(x)
    span = x[-1] - x[0]
    w = hinges.theta[:, 0]
    bends = np.abs(w) * (right - left)
    reached = np.searchsorted(x, hinges.knots)
    first_values = kink((left, right), w * (x[0] - hinges.knots))
    first_slopes = w * np.where(w > 0, left, right) + bends * (reached == 0)

    bends = bends * ((reached > 0) & (reached < n))
    reached = np.minimum(reached, n - 1)
    rises = bends * (x[reached] - hinges.knots)
    first = np.zeros_like(reached)
    rows = [
        _FLOW * n + first,
        _POTENTIAL * n + first,
        _FLOW * n + reached,
        _POTENTIAL * n + reached,
    ]
    entries = np.concatenate([first_values, span * first_slopes, rises, span * bends])
    columns = np.tile(np.arange(len(w)), len(rows))
    shape = (5 * n + problem.free_basis.shape[1], len(w))
    atoms = sparse.csr_array((entries, (np.concatenate(rows), columns)), shape)
    atoms.eliminate_zeros()
    return atoms


def _links(nodes: Nodes) -> sparse.csr_array:
    """The terms of the equations in the values, the slopes and the curves; and their transpose,
    which makes the flow and the potential the running sums of the dual."""
    x = nodes.x
    n = len(x)
    scales = nodes.model.scales
    steps = sparse.eye_array(n, k=-1) - sparse.eye_array(n)
    gaps = sparse.diags_array(np.diff(x) / (x[-1] - x[0]), offsets=-1)
    curves = sparse.csr_array(times(scales, nodes.curves))
    terms = sparse.block_array(
        [[sparse.diags_array(scales), None, curves], [steps, gaps, None], [None, steps, None]]
    )
    return sparse.csr_array(sparse.block_array([[None, terms], [terms.T, None]]))


def curves_of(problem: Problem, x: Array, rows: Indices) -> Array:
    """Coefficients on the problem's free basis, of orthonormal functions that together with the
    lines span the free part on these rows."""
    basis = problem.free_basis[rows]
    if not problem.free.is_curved:
        return np.zeros((basis.shape[1], 0))
    lines = np.linalg.qr(np.column_stack([np.ones(len(x)), x - x[0]]))[0]
    _, singular, axes = np.linalg.svd(basis - lines @ (lines.T @ basis), full_matrices=False)
    count = min(basis.shape[1] - 2, np.count_nonzero(singular > ROUNDING))
    return axes[:count].T / singular[:count]
