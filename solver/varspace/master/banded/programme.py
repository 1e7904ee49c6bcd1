"""A chain under a loss and a free part: scaled into the conic form, solved, and scaled back."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock, OutOfTime
from varspace.common.tolerances import FIT, NOISE
from varspace.master import interior
from varspace.master.banded.chain import Chain
from varspace.master.banded.equations import BandedEquations
from varspace.master.dense import WithBudget
from varspace.master.form import Form, Point, SolverFailure
from varspace.master.newton import Iterate, Newton
from varspace.master.reach import REACHED
from varspace.model.losses.radial import Radial
from varspace.model.problem import Problem

_ACCURACY = 10 * NOISE  # as far as rounding allows: faint weights must be too faint to matter
_USELESS = 1000 * FIT  # an answer with a larger error is no answer


@dataclass(frozen=True)
class ChainOptimum:
    """All in the problem's units."""

    unknowns: Array
    values: Array  # of the neurons, at the nodes
    free: Array  # on the problem's free basis
    dual: Array
    objective: float


@dataclass(frozen=True)
class _ChainForm(Form):
    """The atoms are sparse and have costs, and the states and the free part are free unknowns."""

    def equation_error(self, point: Point, missing: Array) -> float:
        """Beside the largest unknown, since slopes can be far larger than values."""
        size = max(np.abs(point.weights).max(), np.abs(point.free).max(initial=1.0))
        return float(super().equation_error(point, missing) / size)


def solve_chain(
    problem: Problem, chain: Chain, nodes: Indices, level: float, clock: Clock
) -> ChainOptimum:
    """Row i of the problem lies at nodes[i]. `level` is about the largest weight that fitting
    values of order 1 could take. A penalised loss gets an answer even if time runs out."""
    solve = partial(_solve, problem, chain, nodes, level, clock)
    if problem.loss.interpolates or problem.loss.radial_form(problem.y, problem.y) is None:
        return solve(None, _ACCURACY)[1]
    return Newton[ChainOptimum](problem, clock).run(solve, _ACCURACY)


def _solve(
    problem: Problem, chain: Chain, nodes: Indices, level: float, clock: Clock,
    model: Radial | None, accuracy: float,
) -> tuple[Iterate, ChainOptimum]:  # fmt: skip
    """Under the model, if there is one, in place of the loss."""
    loss, y, target = problem.loss, problem.y, problem.remainder
    rows = np.unique(nodes, return_index=True)[1] if loss.interpolates else np.arange(len(y))
    # The best free part is taken out first, or a large one would hide the neurons' share.
    if model is None:
        cone = loss.cone(y[rows])
        offset = np.pad((y - target)[rows], (0, len(cone.target) - len(rows)))
        cone = replace(cone, target=cone.target - offset)
    else:
        left, scales = target + (model.target - y), model.scales
        scatter = left - model.means(left, nodes)  # at one node, which no network can follow
        loss = model.loss.after_missing(math.hypot(*scales * scatter), REACHED * problem.slack)
        cone = loss.cone(left - scatter)
        cone = replace(cone, softness=cone.softness / scales**2, radii=cone.radii / scales)
    is_atom, matrix, basis = chain.costs > 0, chain.matrix, problem.free_basis[rows]
    lengths = np.where(is_atom, abs(matrix).max(axis=0).toarray().ravel(), 1.0)
    is_atom &= lengths > 0
    matrix = matrix @ sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0))
    atoms, states = (sparse.csc_array(matrix[:, kept]) for kept in (is_atom, chain.costs == 0))
    costs, unit = chain.costs[is_atom] / lengths[is_atom], float(np.abs(target).max())
    price = float(np.quantile(costs, 0.75, method="lower"))  # of an ordinary atom

    own_rows = np.append(nodes[rows], np.arange(chain.nodes, len(chain.places)))
    cone = cone.lengthened(len(rows), len(own_rows) - len(rows), unit, unit * price)
    count, (of_atoms, of_states) = len(cone.target), (m.tocsr()[own_rows] for m in (atoms, states))
    of_atoms.resize(count, atoms.shape[1])
    of_states.resize(count, states.shape[1])
    border = sparse.csr_array(np.pad(basis, ((0, count - len(rows)), (0, 0))))
    form = _ChainForm(
        of_atoms, cone, costs / price, sparse.hstack([of_states, border], format="csr")
    )
    banded = BandedEquations(atoms, states, chain.places, nodes[rows], cone.slacks, basis)
    equations = WithBudget(banded, cone.slacks) if count > len(own_rows) else banded
    method = interior.Method.cold(form, equations, np.zeros(len(costs)), level)
    with suppress(*[OutOfTime] * loss.is_penalised, np.linalg.LinAlgError):
        method.run(accuracy, clock)
    point = method.best
    if not loss.is_penalised and form.error(point) > _USELESS:
        raise SolverFailure("the banded programme did not converge")

    unknowns, dual = np.zeros(len(chain.costs)), np.zeros(len(y))
    unknowns[is_atom] = unit * point.weights / lengths[is_atom]
    unknowns[chain.costs == 0], coefficients = np.split(unit * point.free, [states.shape[1]])
    dual[rows] = price * point.dual[: len(rows)]
    if model is not None and scatter.any():
        dual += scales**2 * scatter / (loss.multiplier(math.hypot(*dual / scales)) or math.inf)
    values = (chain.matrix @ unknowns)[: chain.nodes]
    coefficients = coefficients + (y - target) @ problem.free_basis
    fitted = values[nodes] + problem.free_basis @ coefficients
    iterate = Iterate(fitted, float(chain.costs @ np.abs(unknowns)))
    objective = problem.loss.objective(y, fitted, iterate.norm)
    return iterate, ChainOptimum(unknowns, values, coefficients, dual, objective)
