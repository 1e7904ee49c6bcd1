"""Equations along a line, written down block by block."""

from functools import cached_property

import numpy as np
from scipy import sparse

from varspace.common.checks import Array, Indices


class Chain:
    """The first rows give the value at each node, and all later rows must vanish.

    An unknown with a cost is an atom's weight. One without is a state, such as a value or a slope.
    No equation should divide by a gap between nodes, so that close inputs do no harm.
    """

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self.values = np.arange(nodes)
        self.places = np.arange(nodes)  # the node of each row
        self.costs = np.zeros(0)
        self._entries: list[list[np.ndarray]] = []

    def rows(self, places: Indices) -> Indices:
        """New equations, one at each of these nodes."""
        self.places = np.append(self.places, places)
        return np.arange(len(self.places) - len(places), len(self.places))

    def unknowns(self, costs: Array) -> Indices:
        self.costs = np.append(self.costs, costs)
        return np.arange(len(self.costs) - len(costs), len(self.costs))

    def states(self) -> Indices:
        """One for each node."""
        return self.unknowns(np.zeros(self.nodes))

    def put(self, rows: Indices, unknowns: Indices, coefficients: Array | float) -> None:
        self._entries.append(list(np.broadcast_arrays(rows, unknowns, coefficients)))

    def running_sums(self, rows: Indices, states: Indices) -> None:
        """Make each state the one before it plus whatever else is put into its row."""
        self.put(rows, states, -1.0)
        self.put(rows[1:], states[:-1], 1.0)

    @cached_property
    def matrix(self) -> sparse.csc_array:
        rows, unknowns, coefficients = map(np.concatenate, zip(*self._entries, strict=True))
        shape = len(self.places), len(self.costs)
        matrix = sparse.csc_array((coefficients, (rows, unknowns)), shape)
        matrix.eliminate_zeros()
        return matrix
