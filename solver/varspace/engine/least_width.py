"""How many neurons every minimiser of depth 2 needs, as far as the tight atoms show it.

A minimiser uses only tight atoms. Sort those into the finest classes whose spans are independent,
with each flat piece inside one class. The fitted values then have one share in each span, the same
for all minimisers, and a share that is not 0 needs a neuron of that class. If all the atoms are
independent, each is a class, and every minimiser has the fit's weights.

This holds modulo any space of functions. Modulo the polynomials by which mirror images differ,
the two count as one atom, and no longer tie all classes together.
"""

import math

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.sparse import coo_array

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.threads import one_blas_thread
from varspace.common.tolerances import FIT, TINY
from varspace.model.free.base import without
from varspace.model.free.polynomial import Polynomial, as_free_part
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons
from varspace.model.problem import Problem
from varspace.pricing.tight import TightAtoms, tight_atoms
from varspace.pruning import merge
from varspace.results.least_width import LISTED, SEARCHED, LeastWidth
from varspace.results.outcome import Outcome, problem_of

_MOST_ROWS = 1000
_EFFORT = 2
_ON_KINK = 100 * FIT
_DEPENDENT = 10 * FIT  # what is left of an atom of length 1 outside the span of others
_INVOLVED = 1e-5  # its coefficient on one of those


def by_tight_atoms(fit: Outcome) -> LeastWidth | None:
    """For an optimal fit under a loss that gives all minimisers the same values on the data."""
    problem = problem_of(fit)
    has_one_fit = problem.loss.interpolates or problem.misfit.least_squares(problem.y) is not None
    if fit.status != "optimal" or not has_one_fit or len(problem.y) > _MOST_ROWS:
        return None
    with one_blas_thread(), np.errstate(all="ignore"):
        tight = tight_atoms(problem, neurons_of(fit.network), fit.dual, Clock(), effort=_EFFORT)
        if (fit.dual @ tight.values * tight.signs).min() < 1 - tight.tolerance:
            return None  # the fit's own neurons show that its dual is too coarse
        pieces = _pairs_in_one_piece(problem, tight)
        terms = tight.values[:, : tight.own] * fit.network.output
        count = max(_classes_in_use(tight, pieces, terms, each) for each in _ignored(problem))
    return LeastWidth(count, LISTED if tight.is_listed else SEARCHED)


def _ignored(problem: Problem) -> list[Array]:
    """Orthonormal bases of the spaces to count modulo. Each holds the free part."""
    power = problem.sigma.power
    if problem.free.degree >= power or math.comb(problem.d + power, power) >= len(problem.y):
        return [problem.free_basis]
    return [problem.free_basis, as_free_part(Polynomial(power)).span(*problem.free_inputs).basis]


def _pairs_in_one_piece(problem: Problem, tight: TightAtoms) -> Indices:
    """In two rows. Under an even σ, an atom stands for its mirror image too."""
    neurons = tight.neurons
    signs = tight.signs
    if problem.sigma.parity == 1:
        rows = np.vstack([neurons.rows[0], -neurons.rows[0]])
        neurons = Neurons.shallow(rows, np.tile(neurons.scales[0], 2))
        signs = np.tile(signs, 2)
    compatible, _ = next(merge.compatibility(problem, neurons, signs[None], [_ON_KINK]))
    return np.array(np.nonzero(compatible)) % len(tight.neurons)


def _classes_in_use(tight: TightAtoms, pieces: Indices, terms: Array, ignored: Array) -> int:
    """`terms` holds the values of each of the fit's neurons, times its weight."""
    from scipy.sparse import csgraph  # slow to load

    count = len(tight.neurons)
    atoms = without(ignored, tight.values) / (np.linalg.norm(tight.values, axis=0) + TINY)
    first, second = np.hstack([pieces, _dependent_pairs(atoms)])
    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    classes = csgraph.connected_components(graph, directed=False)[1][: tight.own]
    shares = without(ignored, terms) @ (classes[:, None] == np.unique(classes))
    least = _DEPENDENT * np.linalg.norm(terms, axis=0).max()
    return int((np.linalg.norm(shares, axis=0) > least).sum())


def _dependent_pairs(atoms: Array) -> Indices:
    """Each atom outside a basis, with each atom of the basis that it takes to reproduce it. The
    classes that these pairs join are the same for every basis."""
    triangle, order = qr(atoms, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > _DEPENDENT).sum())
    coefficients = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    inside, outside = np.nonzero(np.abs(coefficients) > _INVOLVED)
    return np.array([order[inside], order[rank + outside]])
