"""The programme whose dual finds the best graphs, on given edges and for given directions.

A *direction* is a θ in W×B, and u_m are the values at the nodes of the m-th one's linear function.
The primal writes the fitted values as f⁺ − f⁻ plus the free part, where each f is convex:

    minimise    Λ^(1 − L)·Σ mass_m + the cost of the loss
    edges       f_i − f_j ≤ Σ_m ½·(up_m − down_m)·(u_mi − u_mj)
    caps        up_m + down_m = mass_m,     up ≥ 0,     down ≥ 0.

Each node i of each graph has ups and downs of its own. The multipliers of the edges are the
conductances, and the dual asks that Λ^(L − 1)·J(u_m) ≤ 1. For a kinked σ, an edge to the ground is
an equation, so that f is positively homogeneous in (x, 1).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varspace.bounds.laplacians.equations import StarEquations, Stars
from varspace.bounds.laplacians.graphs import SIDES, Graphs, growth, may_be_negative, points_of
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.master.dense import WithBudget
from varspace.master.form import Form, Point
from varspace.master.interior import Method
from varspace.model.losses.conic import ConicForm
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Optimum:
    """In the problem's units. Nothing in it is proven."""

    dual: Array
    graphs: Graphs
    flows: Array  # the conductances times the lengths of their edges
    convex_parts: Array  # f⁺ and f⁻ at the nodes
    subgradients: Array  # by graph and node
    masses: Array


class Programme:
    """The nodes after the ground are at `rows`, and every row at one of those inputs takes part.

    `mass` is a guess at Σ mass_m, which sets the units.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Indices,
        neighbours: Indices,
        directions: Array,
        mass: float,
        most_steps: int,
    ) -> None:
        self._problem = problem
        self._rows = rows
        self._neighbours = neighbours
        self._directions = directions
        self._mass = mass
        self._data_rows, places = _rows_at(problem, rows)
        part = problem.on_rows(self._data_rows)
        self._free_basis = part.free_basis[np.unique(places, return_index=True)[1]]

        values = points_of(problem, rows) @ directions.T
        self._size = float(np.abs(values).max())
        self._stars = _stars(problem, values / self._size, neighbours)
        free_slopes = _free_slopes(self._stars, self._free_basis)
        loss = _conic_form(part, mass * self._size, mass / growth(problem), self._stars)
        self._form = _form(loss, self._stars, free_slopes, places)
        self._equations = StarEquations(
            self._stars, free_slopes, places, loss.slacks[: len(places)], most_steps
        )
        self._has_budget = part.misfit.conic_form().has_budget

    @property
    def steps(self) -> int:
        return self._equations.steps

    def solve(self, accuracy: float, clock: Clock) -> Optimum:
        form = self._form
        equations = WithBudget(self._equations, form.cone.slacks) if self._has_budget else None
        masses = np.full(len(self._directions), 2.0)  # since each slack starts at 1
        level = 1 / len(self._stars.neighbours)
        method = Method.cold(form, equations or self._equations, masses, level)
        return self._in_own_units(method.run(accuracy, clock))

    def _in_own_units(self, point: Point) -> Optimum:
        problem = self._problem
        shape = self._neighbours.shape
        unit = growth(problem) * self._size
        of_data, flows, _ = np.split(point.dual, np.cumsum([len(self._data_rows), np.prod(shape)]))
        dual = np.bincount(self._data_rows, of_data / unit, len(problem.y)).astype(float)
        flows = np.where(self._stars.has_slack.ravel(), np.maximum(flows, 0.0), flows).reshape(
            shape
        )
        conductances = flows / (unit * self._stars.lengths.reshape(shape))

        second, fitted, coefficients = np.split(point.free, np.array([1, 2]) * len(self._rows))
        first = second + fitted - self._free_basis @ coefficients
        convex_parts = np.pad([first, second], ((0, 0), (1, 0))) * (self._mass * self._size)
        count = len(self._directions)
        up, down = point.slack[-2 * count * shape[0] * shape[1] :].reshape(2, *shape[:2], count)
        return Optimum(
            dual=dual,
            graphs=Graphs(self._rows, self._neighbours, conductances),
            flows=flows,
            convex_parts=convex_parts,
            subgradients=(up - down) @ self._directions * (self._mass / 2),
            masses=point.weights * self._mass,
        )


def _rows_at(problem: Problem, rows: Indices) -> tuple[Indices, Indices]:
    """The rows that have the input of one of these, and for each the place of that one."""
    if problem.loss.interpolates:  # rows at one input say the same
        return rows, np.arange(len(rows))
    design, input_of_row = problem.distinct_design
    place_of_input = np.full(len(design), -1)
    place_of_input[input_of_row[rows]] = np.arange(len(rows))
    places = place_of_input[input_of_row]
    return np.flatnonzero(places >= 0), places[places >= 0]


def _stars(problem: Problem, values: Array, neighbours: Indices) -> Stars:
    """An edge's length is the most by which a direction's function changes along it."""
    edges = neighbours.shape[2]
    has_slack = ~may_be_negative(problem, neighbours).reshape(-1, edges)
    steps = (values[:, None] - values[neighbours]).reshape(-1, edges, values.shape[1])
    lengths = np.abs(steps).max(axis=2)
    lengths[lengths == 0] = 1.0
    slopes = steps / (2 * lengths[:, :, None])
    return Stars(neighbours.reshape(-1, edges), has_slack, lengths, slopes)


def _free_slopes(stars: Stars, free_basis: Array) -> sparse.csr_array:
    """The slopes on the edges, from g = f⁻, the fitted values h, and the free part's coefficients.

    With f⁺ = g + h − the free part, the loss sees h alone.
    """
    identity = sparse.eye_array(len(free_basis))
    blocks = [[identity, identity, sparse.csr_array(-free_basis)], [identity, None, None]]
    return sparse.csr_array(stars.gradient() @ sparse.block_array(blocks))


def _conic_form(part: Problem, of_rows: float, of_norm: float, stars: Stars) -> ConicForm:
    """The loss in these units, with a row for each edge and each cap after those of the data."""
    cone = part.misfit.conic_form()
    # The best free part is taken out first, or a large one would hide the neurons' share.
    offset = np.pad(part.y - part.remainder, (0, len(cone.target) - len(part.y)))
    count, edges, directions = stars.slopes.shape
    cone = replace(cone, target=cone.target - offset)
    return cone.lengthened(len(part.y), count * (edges + directions), of_rows, of_norm)


def _form(loss: ConicForm, stars: Stars, free_slopes: sparse.csr_array, places: Indices) -> Form:
    """The masses are its atoms. After the loss's slacks come the edges', the ups and the downs."""
    count, edges, directions = stars.slopes.shape
    diagonal = (stars.slopes, np.arange(count), np.arange(count + 1))
    slopes = sparse.bsr_array(diagonal, (count * edges, count * directions)).tocsr()
    caps = sparse.eye_array(count * directions, format="csr")

    def among_all_rows(block: sparse.csr_array, first: int) -> sparse.csr_array:
        below = len(loss.target) - first - block.shape[0]
        starts = np.pad(block.indptr, (first, below), mode="edge")
        shape = (len(loss.target), block.shape[1])
        return sparse.csr_array((block.data, block.indices, starts), shape)

    columns = [
        -sparse.eye_array(count * edges, format="csr")[:, stars.has_slack.ravel()],
        sparse.vstack([slopes, caps], format="csr"),
        sparse.vstack([-slopes, caps], format="csr"),
    ]
    slacks = [loss.slacks, *(among_all_rows(block, len(places)) for block in columns)]
    added = sum(block.shape[1] for block in columns)
    cone = replace(
        loss,
        slacks=sparse.hstack(slacks, format="csr"),
        price=np.append(loss.price, np.zeros(added)),
        ceiling=np.append(loss.ceiling, np.full(added, np.inf)),
    )
    of_masses = -sparse.kron(np.ones((count, 1)), sparse.eye_array(directions), format="csr")
    atoms = among_all_rows(of_masses, len(places) + count * edges)
    fitted = sparse.eye_array(free_slopes.shape[1], format="csr")[count // len(SIDES) - 1 + places]
    free = among_all_rows(sparse.vstack([fitted, -free_slopes], format="csr"), 0)
    return Form(atoms, cone, np.ones(directions), free)
