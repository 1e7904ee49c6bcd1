"""The Newton equations of the programme, with the unknowns of each star eliminated first.

A *star* is one node of one graph, with its edges. Its slacks meet the rest of the programme only
through the values at its nodes and through the masses. So a small factorisation for each star
leaves a positive definite system with one or two unknowns for each node.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from varspace.bounds.laplacians.graphs import GROUND, SIDES
from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import EPSILON
from varspace.master.form import SolverFailure
from varspace.master.interior import NewtonEquations, Terms

_RIDGE = 100 * EPSILON  # of a diagonal, against pivots that rounding would make negative


@dataclass(frozen=True)
class Stars:
    """The stars of the first graph and then of the second, each with the same number of edges.

    Differences along an edge are divided by its length, so they are slopes.
    """

    neighbours: Indices  # by star and edge
    has_slack: Mask  # an edge that has none is an equation, with a multiplier of either sign
    lengths: Array
    slopes: Array  # of half of each direction's function; by star, edge and direction

    @property
    def nodes(self) -> int:
        """With the ground."""
        return len(self.neighbours) // len(SIDES)

    @property
    def members(self) -> Indices:
        """Each star's centre and then its neighbours, among the nodes of both graphs."""
        centres = np.arange(len(self.neighbours))
        first_nodes = centres // self.nodes * self.nodes
        return np.column_stack([centres, self.neighbours + first_nodes[:, None]])

    def gradient(self) -> sparse.csr_array:
        """From values at the nodes of both graphs, without the grounds, to slopes on the edges."""
        members = self.members
        ends = np.stack(np.broadcast_arrays(members[:, :1], members[:, 1:]), axis=2)
        entries = SIDES / self.lengths[:, :, None]
        starts = 2 * np.arange(self.lengths.size + 1)
        shape = (self.lengths.size, len(members))
        matrix = sparse.csr_array((entries.ravel(), ends.ravel(), starts), shape)
        return matrix[:, np.arange(len(members)) % self.nodes != GROUND]


class StarEquations(NewtonEquations):
    """For the form of programme.py, whose rows are the data, the edges and the caps.

    Its free unknowns are the second convex part g and the fitted values h at each node, and the
    coefficients of the free part. They give the edges the slopes `free_slopes`. The rows of the
    data lie at `places` among the nodes, and have the loss's own `slacks`.
    """

    def __init__(
        self,
        stars: Stars,
        free_slopes: sparse.csr_array,
        places: Indices,
        slacks: sparse.csr_array,
        most_steps: int,
    ) -> None:
        self._stars = stars
        self._count = stars.nodes - 1
        self._places = places
        self._squared_slacks = slacks.power(2)
        self._of_free = free_slopes
        self._of_nodes = free_slopes[:, : 2 * self._count].T.tocsr()
        self._of_free_part = free_slopes[:, 2 * self._count :].toarray()
        members = stars.members
        self._entries = (members[:, :, None] * stars.nodes + members[:, None] % stars.nodes).ravel()
        self._most_steps = most_steps
        self.steps = 0

    def factorise(self, terms: Terms) -> None:
        if self.steps == self._most_steps:
            raise SolverFailure("the budget is spent")
        self.steps += 1
        self._emphasis = terms.emphasis
        of_loss, of_stars = np.split(terms.give, [self._squared_slacks.shape[1]])
        self._pool(terms.softness[: len(self._places)] + self._squared_slacks @ of_loss)
        try:
            self._factorise_stars(of_stars)
            matrix = self._reduced_matrix()
            self._factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError as error:
            raise SolverFailure("the equations of the graphs are singular") from error
        self._spike = terms.spike
        if terms.spike is not None:
            self._spike = terms.spike[: len(self._places)]
            self._response = self._solve_without_spike(terms.spike, 0 * terms.spike)

    def _pool(self, softness: Array) -> None:
        """Rows at one node act like springs side by side. Only interpolation has rigid ones."""
        self._is_rigid = not softness.any()
        self._stiffness = np.ones(len(softness)) if self._is_rigid else 1 / softness
        self._node_stiffness = np.bincount(self._places, self._stiffness)
        self._shares = self._stiffness / self._node_stiffness[self._places]

    def _factorise_stars(self, give: Array) -> None:
        """With the gives a and b of a direction's two parts and e of the edges' slacks, and with
        the slopes Q, eliminating the caps leaves a star the matrix C = Q·(4ab/(a + b))·Qᵀ + e."""
        slopes = self._stars.slopes
        stars, _, directions = slopes.shape
        of_edges, of_parts = np.split(give, [np.count_nonzero(self._stars.has_slack)])
        up, down = of_parts.reshape(2, stars, directions)
        self._cap_give = up + down
        self._tilted = slopes * ((up - down) / self._cap_give)[:, None]
        blocks = (slopes * (4 * up * down / self._cap_give)[:, None]) @ slopes.mT
        diagonals = np.einsum("rkk->rk", blocks)
        diagonals[self._stars.has_slack] += of_edges
        diagonals *= 1 + _RIDGE
        self._whitening = np.linalg.inv(np.linalg.cholesky(blocks))

    def _reduced_matrix(self) -> Array:
        """Σ VᵀC⁻¹V over the stars, where V gives their slopes from the unknowns. These are g, then
        h unless that is rigid, and then a border: the free part and the masses."""
        count = self._count
        inner = count if self._is_rigid else 2 * count
        stars, edges, directions = self._tilted.shape
        border = np.concatenate([self._of_free_part.reshape(stars, edges, -1), -self._tilted], 2)
        whitened = self._whitening @ border
        pulls = (self._whitening.mT @ whitened).reshape(stars * edges, -1)
        whitened = whitened.reshape(stars * edges, -1)

        matrix = np.zeros((inner + border.shape[2],) * 2)
        first, second = self._node_matrices()
        matrix[:count, :count] = first + second
        if not self._is_rigid:
            matrix[count:inner, :count] = first
            matrix[count:inner, count:inner] = first
        matrix[inner:, :inner] = (self._of_nodes @ pulls)[:inner].T
        matrix[inner:, inner:] = whitened.T @ whitened

        diagonal = np.einsum("kk->k", matrix)
        diagonal[count:inner] += self._node_stiffness[: inner - count]
        diagonal[-directions:] += 1 / self._emphasis + (1 / self._cap_give).sum(axis=0)
        diagonal *= 1 + _RIDGE
        return matrix

    def _node_matrices(self) -> Array:
        """For each graph, the part of that sum that joins its values at two nodes."""
        nodes = self._stars.nodes
        of_ends = -self._whitening / self._stars.lengths[:, None]
        whitened = np.concatenate([-of_ends.sum(axis=2, keepdims=True), of_ends], axis=2)
        sums = np.bincount(self._entries, (whitened.mT @ whitened).ravel(), len(SIDES) * nodes**2)
        return np.asarray(sums, float).reshape(len(SIDES), nodes, nodes)[:, 1:, 1:]

    def solve(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        """The ball's term of rank one is put back by the formula of Sherman and Morrison."""
        parts = self._solve_without_spike(missing, dual)
        if self._spike is None:
            return parts
        rows = len(self._spike)
        amount = self._spike @ parts[0][:rows] / (1 - self._spike @ self._response[0][:rows])
        step, heights, free = (a + amount * b for a, b in zip(parts, self._response, strict=True))
        return step, heights, free

    def _solve_without_spike(self, missing: Array, dual: Array) -> tuple[Array, Array, Array]:
        count = self._count
        stars, edges, directions = self._tilted.shape
        ends = np.cumsum([len(self._places), stars * edges])
        of_data, of_edges, of_caps = np.split(missing, ends)
        of_rows, conductances, _ = np.split(dual, ends)
        of_caps = of_caps.reshape(stars, directions)
        pooled = np.bincount(self._places, self._shares * of_data)
        charges = np.bincount(self._places, of_rows)

        # First h takes up all that the data miss, and then every unknown moves from there.
        free = np.zeros(self._of_free.shape[1])
        free[count : 2 * count] = pooled
        edge_step = self._edge_step(of_edges + self._of_free @ free, of_caps)
        forces = -(conductances + edge_step) @ self._of_free
        forces[count : 2 * count] += charges
        on_masses = -self._cap_step(edge_step, of_caps).sum(axis=0)
        moves = np.ones(len(free), bool)
        moves[count : 2 * count] = not self._is_rigid
        right = np.append(forces[moves], on_masses)
        solution = linalg.cho_solve(self._factor, right, check_finite=False)
        free[moves] += solution[:-directions]
        masses = solution[-directions:]

        of_caps = of_caps + masses
        edge_step = self._edge_step(of_edges + self._of_free @ free, of_caps)
        cap_step = self._cap_step(edge_step, of_caps)
        # The dual follows the first graph's charges, so a stiff row cannot magnify an error.
        at_nodes = (self._of_nodes @ (conductances + edge_step))[count:] - charges
        row_step = self._shares * at_nodes[self._places]
        row_step += self._stiffness * (of_data - pooled[self._places])
        step = np.concatenate([row_step, edge_step, cap_step.ravel()])
        return step, masses / self._emphasis, free

    def _edge_step(self, of_edges: Array, of_caps: Array) -> Array:
        """C⁻¹·(of_edges − Q·τ·of_caps), with τ = (a − b)/(a + b)."""
        right = of_edges.reshape(len(of_caps), -1, 1) - self._tilted @ of_caps[:, :, None]
        return (self._whitening.mT @ (self._whitening @ right)).ravel()

    def _cap_step(self, edge_step: Array, of_caps: Array) -> Array:
        """of_caps/(a + b) − τ·Qᵀ·edge_step"""
        pulled = edge_step.reshape(len(of_caps), 1, -1) @ self._tilted
        return of_caps / self._cap_give - pulled[:, 0]
