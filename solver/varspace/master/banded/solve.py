"""A chain under a loss and a free part: scaled into the conic form, solved, and scaled back."""

import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import NOISE, ROUNDING
from varspace.master import interior
from varspace.master.banded.chain import Chain
from varspace.master.banded.equations import BandedEquations
from varspace.master.dense import WithBudget
from varspace.master.form import Form, Point
from varspace.master.models import Iterate, Newton
from varspace.model.free.base import without
from varspace.model.losses.catalogue import Within
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.problem import Problem

_STIFF = 1e3  # times the level that noise has on an even grid
_ACCURACY = 10 * NOISE  # as far as rounding allows: faint weights must be too faint to matter


@dataclass(frozen=True)
class ChainOptimum:
    """All in the problem's units."""

    unknowns: Array
    values: Array  # at the nodes, with the free part
    free: Array  # on the problem's free basis
    dual: Array
    objective: float
    multipliers: Array  # of all the chain's rows


@dataclass(frozen=True)
class _ChainForm(Form):
    """The atoms are sparse and have costs, and the states and the free part are free unknowns."""

    def equation_error(self, point: Point, missing: Array) -> float:
        """Beside the largest unknown, since slopes can be far larger than values."""
        size = max(np.abs(point.weights).max(), np.abs(point.free).max(initial=1.0))
        return float(super().equation_error(point, missing) / size)


def typical_bend(problem: Problem, x: Array, nodes: Indices) -> float:
    """About the mean slope change of a minimiser, for values and a span of 1; at least 1.

    It is the interpolant's, unless a penalty makes that dearer than the free part alone.
    """
    loss = problem.loss
    y = np.bincount(nodes, problem.remainder) / np.bincount(nodes)
    unit = np.abs(y).max() or 1.0
    span = x[-1] - x[0] or 1.0
    slopes = np.diff(y / unit) / (np.diff(x) / span)
    level = float(np.abs(np.diff(slopes, prepend=0, append=0)).mean())
    if loss.is_penalised:
        norm = (
            problem.misfit.objective(problem.y - problem.remainder, 0.0) / problem.misfit.norm_price
        )
        level = min(level, norm * problem.parameters.radius * span / unit)
    return max(level, 1.0)


def solve_chain(
    problem: Problem, chain: Chain, nodes: Indices, level: float, clock: Clock
) -> ChainOptimum:
    """Row i of the problem lies at nodes[i]. `level` is about the largest weight that fitting
    values of order 1 could take. A penalised loss gets an answer even if time runs out."""
    solve = partial(_solve, problem, chain, nodes, level, clock)
    if problem.loss.interpolates or problem.misfit.least_squares(problem.y) is None:
        return solve(None, _ACCURACY)[1]
    return Newton[ChainOptimum](problem, clock).run(solve, _ACCURACY)


def _solve(
    problem: Problem,
    chain: Chain,
    nodes: Indices,
    level: float,
    clock: Clock,
    model: LeastSquares | None,
    accuracy: float,
) -> tuple[Iterate, ChainOptimum]:
    """Under the model, if there is one, in place of the loss.

    A model sees the rows at one node as one row, with their mean target and their total weight.
    Kept apart, they would need a huge dual to move against each other within a tiny radius.
    """
    loss = problem.loss
    y = problem.y
    target = problem.remainder
    is_pooled = loss.interpolates or model is not None
    rows = np.unique(nodes, return_index=True)[1] if is_pooled else np.arange(len(y))
    # The best free part is taken out first, or a large one would hide the neurons' share.
    if model is None:
        cone = loss.misfit(y[rows], problem.misfit.weights[rows]).conic_form()
        offset = np.pad((y - target)[rows], (0, len(cone.target) - len(rows)))
        cone = replace(cone, target=cone.target - offset)
    else:
        left = target + (model.target - y)
        scales = model.scales
        means = model.means(left, nodes)
        scatter = left - means  # at one node, which no network can follow
        least_room = ROUNDING * float(np.abs(target).max())
        model = model.after_missing(math.hypot(*scales * scatter), least_room)
        masses = np.bincount(nodes, scales**2)
        cone = model.conic_form(means[rows])
        cone = replace(cone, softness=cone.softness / masses, radii=cone.radii / np.sqrt(masses))
    unit = float(np.abs(target).max())
    basis = problem.free_basis[rows]
    # Close inputs whose targets differ by more than a tiny radius need a steep slope. The error
    # pauses at that difference while the dual grows to match it.
    radius = loss.radius if isinstance(loss, Within) and loss.radius else math.inf
    detail = max(radius / (unit or 1.0), _ACCURACY)
    solved = _minimise(
        chain, cone, nodes[rows], basis, unit, level, accuracy, clock, loss.is_penalised, detail
    )

    if model is None:
        dual = np.zeros(len(y))
        dual[rows] = solved.dual
    else:
        dual = scales**2 * (solved.dual / masses)[nodes]
        dual += scales**2 * scatter / (model.multiplier(math.hypot(*dual / scales)) or math.inf)
    coefficients = solved.free + (y - target) @ problem.free_basis
    values = solved.values + np.bincount(nodes, y - target) / np.bincount(nodes)
    fitted = values[nodes]
    objective = problem.misfit.objective(fitted, solved.objective)
    optimum = replace(solved, values=values, free=coefficients, dual=dual, objective=objective)
    return Iterate(fitted, solved.objective), optimum


def solve_equations(chain: Chain, target: Array, free: Array, clock: Clock) -> ChainOptimum:
    """The least norm at which the chain's first rows, plus a mix of the columns of `free`, equal
    the target. The dual is that of those rows."""
    basis, triangle = np.linalg.qr(free)
    left = without(basis, target)
    unit = float(np.abs(left).max()) or 1.0
    solved = _minimise(chain, ConicForm.of(left), chain.values, basis, unit, 1.0, _ACCURACY, clock)
    return replace(solved, free=np.linalg.solve(triangle, solved.free + target @ basis))


def _minimise(
    chain: Chain,
    cone: ConicForm,
    nodes: Indices,
    basis: Array,
    unit: float,
    level: float,
    accuracy: float,
    clock: Clock,
    is_penalised: bool = False,
    finest_detail: float = math.inf,
) -> ChainOptimum:
    """Row i of the cone is the chain's row nodes[i], and `unit` the size of its targets.

    The answer's objective is its norm.
    """
    n = len(nodes)
    is_atom = chain.costs > 0
    lengths = np.where(is_atom, abs(chain.matrix).max(axis=0).toarray().ravel(), 1.0)
    is_atom &= lengths > 0
    matrix = chain.matrix @ sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0))
    atoms = sparse.csc_array(matrix[:, is_atom])
    states = sparse.csc_array(matrix[:, chain.costs == 0])
    costs = chain.costs[is_atom] / lengths[is_atom]
    price = float(np.quantile(costs, 0.75, method="lower"))  # of an ordinary atom

    own_rows = np.append(nodes, np.arange(chain.nodes, len(chain.places)))
    cone = cone.lengthened(n, len(own_rows) - n, unit, unit * price)
    count = len(cone.target)
    of_atoms = atoms.tocsr()[own_rows]
    of_states = states.tocsr()[own_rows]
    of_atoms.resize(count, atoms.shape[1])
    of_states.resize(count, states.shape[1])
    border = sparse.csr_array(np.pad(basis, ((0, count - n), (0, 0))))
    form = _ChainForm(
        of_atoms, cone, costs / price, sparse.hstack([of_states, border], format="csr")
    )
    is_stiff = level > _STIFF * chain.nodes
    banded = BandedEquations(atoms, states, chain.places, nodes, cone.slacks, basis, is_stiff)
    equations = WithBudget(banded, cone.slacks) if count > len(own_rows) else banded
    method = interior.Method.cold(form, equations, np.zeros(len(costs)), level)
    # Under a penalty every iterate is an answer, so the deadline ends only this block.
    with clock.child() if is_penalised else nullcontext(), suppress(np.linalg.LinAlgError):
        method.run(accuracy, clock, finest_detail)
    point = method.best

    unknowns = np.zeros(len(chain.costs))
    unknowns[is_atom] = unit * point.weights / lengths[is_atom]
    unknowns[chain.costs == 0], coefficients = np.split(unit * point.free, [states.shape[1]])
    if is_penalised:
        fitted = (chain.matrix @ unknowns)[nodes] + basis @ coefficients
    else:  # the constraint's own unknowns are as small as its room, however steep the fit is
        in_ball = cone.radii * point.ball if cone.radii.any() else 0.0
        fitted = unit * (cone.target - cone.slacks @ point.slack - in_ball)[:n]
    values = np.bincount(nodes, fitted) / np.bincount(nodes)
    norm = float(chain.costs @ np.abs(unknowns))
    dual = price * point.dual[: len(own_rows)]
    multipliers = np.bincount(own_rows, dual).astype(float)
    return ChainOptimum(unknowns, values, coefficients, dual[:n], norm, multipliers)
