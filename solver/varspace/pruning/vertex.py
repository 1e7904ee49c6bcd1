"""From an interior point to a vertex, by the simplex method on the few rows that may bind.

A row that does not bind has one slack strictly between its limits, and the objective is linear in
that slack. So all such rows can be added up into one. This relaxes the programme, and the answer is
that of the whole if every one of those slacks has stayed within its limits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST
from varspace.master.backends.choice import Solved, solve_checked
from varspace.master.form import Form, Point
from varspace.master.programme import Optimum
from varspace.master.reach import with_best_free_part
from varspace.master.rowwise import Rowwise
from varspace.model.losses.conic import ConicForm
from varspace.model.problem import Problem

_ROWS_PER_ATOM = 2  # in the first working set; about one for each atom binds at a vertex
_SPARE_ROWS = 100


class Vertex(Rowwise):
    """The programme of a piecewise linear loss, given values of the neurons near its optimum."""

    def __init__(self, problem: Problem, values: Array, clock: Clock) -> None:
        super().__init__(problem, "highs", clock)
        self._values = values

    def _start(self, atoms: Array, accuracy: float) -> Optimum:
        problem = self._problem
        n = len(atoms)
        count = _ROWS_PER_ATOM * atoms.shape[1] + _SPARE_ROWS
        if n <= count:
            return super()._start(atoms, accuracy)
        form = self._first_form(atoms)
        fitted = with_best_free_part(problem, self._values) - (problem.y - problem.remainder)
        basic = _BasicSlacks.at(form.cone, fitted / self._unit)
        is_working = np.zeros(n, bool)
        room = basic.room(fitted / self._unit)
        entering = np.argsort(room)[:count]
        while True:
            is_working[entering] = True
            point = _solve_relaxed(form, basic, is_working, accuracy, self._clock)
            room = basic.room(_fitted(form, point)[:n])
            violated = np.flatnonzero((room < -FINEST) & ~is_working)
            if not violated.size:
                return self._optimum(form, Solved(point))
            entering = violated[np.argsort(room[violated])[: is_working.sum()]]


@dataclass(frozen=True)
class _BasicSlacks:
    """For each row of the data, the slack u that takes up its residual: f + entry·u = target."""

    cone: ConicForm
    columns: Indices
    entries: Array

    @staticmethod
    def at(cone: ConicForm, fitted: Array) -> "_BasicSlacks":
        """Of a row's slacks, the one that these fitted values make largest."""
        n = len(fitted)
        slacks = sparse.csr_array(cone.slacks)[:n].tocoo()
        amounts = (cone.target[:n] - fitted)[slacks.row] / slacks.data
        order = np.lexsort((-amounts, slacks.row))
        largest = order[np.searchsorted(slacks.row[order], np.arange(n))]
        return _BasicSlacks(cone, slacks.col[largest], slacks.data[largest])

    def amounts(self, fitted: Array) -> Array:
        return (self.cone.target[: len(fitted)] - fitted) / self.entries

    def room(self, fitted: Array) -> Array:
        """How far each is from its nearer limit; negative beyond it."""
        amounts = self.amounts(fitted)
        return np.minimum(amounts, self.cone.ceiling[self.columns] - amounts)


def _fitted(form: Form, point: Point) -> Array:
    return form.atoms @ point.weights + form.free @ point.free


def _solve_relaxed(
    form: Form, basic: _BasicSlacks, is_working: Mask, accuracy: float, clock: Clock
) -> Point:
    """With the working rows, the budget's if there is one, and the weighted mean of the others.

    The weight w of a row is what its slack costs, in the objective or in the budget. Its slack is
    replaced by the mean U = Σ w·u / Σ w, which costs Σ w.
    """
    cone = form.cone
    n = len(is_working)
    slacks = sparse.csr_array(cone.slacks)
    resting = np.flatnonzero(~is_working)
    columns = basic.columns[resting]
    costs = cone.price[columns] + slacks[n:].sum(axis=0)[columns]
    shares = costs / (costs.sum() or 1.0)

    kept_rows = np.append(np.flatnonzero(is_working), np.arange(n, len(cone.target)))
    mean_row = np.zeros((1, len(cone.target)))
    mean_row[0, resting] = shares / basic.entries[resting]
    identity = sparse.eye_array(len(cone.target), format="csr")
    rows = sparse.vstack([sparse.csr_array(mean_row), identity[kept_rows]], format="csr")

    kept = np.unique(slacks[np.flatnonzero(is_working)].indices)
    mean_column = np.zeros(rows.shape[0])
    mean_column[0] = 1.0
    mean_column[1 + is_working.sum() :] = slacks[n:][:, columns].sum(axis=1)
    relaxed = ConicForm.of(
        rows @ cone.target,
        slacks=sparse.hstack([sparse.csr_array(mean_column[:, None]), rows @ slacks[:, kept]]),
        price=np.append(cone.price[columns].sum(), cone.price[kept]),
        ceiling=np.append(np.inf, cone.ceiling[kept]),
    )
    small = Form.of(rows @ form.atoms, relaxed, rows @ form.free)
    point = solve_checked(small, "highs", accuracy, clock).point

    slack = np.zeros(len(cone.price))
    slack[kept] = point.slack[1:]
    slack[columns] = basic.amounts(_fitted(form, point)[:n])[resting]
    return Point(point.weights, slack, point.ball, rows.T @ point.dual, point.free)
