"""The metric entropy of B_L on a sample. docs/mathematics/complexity.md derives its bounds."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist
from scipy.special import log_ndtr

from varspace.bounds.rounding import ranges
from varspace.common.checks import Array, Indices, as_count, as_number
from varspace.common.clock import Clock
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.common.threads import one_blas_thread
from varspace.common.tolerances import EPSILON, ROUNDING
from varspace.engine.routes import atoms_for
from varspace.model.activations.activation import Activation
from varspace.model.network.network import Network, neurons_of
from varspace.model.network.neurons import Neurons, distinct_rows, union
from varspace.model.network.normal_form import normal_form_fault
from varspace.model.problem import Bias, Problem
from varspace.model.weights import Ball
from varspace.pricing.deep.layer import lifted
from varspace.theory.complexity.peeling import peeling_bound, unit_ball
from varspace.theory.figures import Figure, table
from varspace.theory.trained.layers import length

_MOST_CANDIDATES = 5_000  # their distances fill a square matrix
_ATOMS_PER_LAYER = 400  # the largest are kept, since small ones lie within ε of each other
_FRESH_ATOMS = 200  # drawn at each depth, beside the search's first dictionary
_LEAST_LUCK = 0.2  # sizes are ranked after a random factor from here to 1, for variety
_MOST_MIXED = 4  # mixtures of more atoms crowd around 0
_CONCENTRATION = 0.5  # of a mixture's Dirichlet shares; below 1, one atom tends to lead
_CANDIDATES_PER_PURE = 4  # one candidate in so many is a single atom, an extreme point of the ball
_CANDIDATES_PER_MEMBER = 4  # with fewer to choose from, a packing is limited by their number
_INSIDE = 1 - _MOST_MIXED * EPSILON  # keeps the rounded sum of the shares at most 1
_PAST_DIAMETER = 3.0  # scaled values are at most 2 apart; the cap keeps ε² from overflowing
_CANCELLATION = 1000 * ROUNDING  # of |u|² + |v|² − 2u·v, each a sum over thousands of rows


@dataclass(frozen=True, eq=False, repr=False)
class MetricEntropy:
    """Bounds on log P(ε), where P(ε) is the most functions of B_L that are more than ε apart."""

    upper: float
    packing: tuple[Network, ...]  # in normal form, of norm at most 1
    separation: float  # their least distance, recomputed from the networks; inf for one network
    epsilon: float
    candidates: int

    @property
    def lower(self) -> float:
        return math.log(len(self.packing))

    @property
    def figures(self) -> tuple[Figure, ...]:
        return (
            Figure("log P(ε) ≥", self.lower, "proven bound"),
            Figure("log P(ε) ≤", self.upper, "proven bound"),
            Figure("networks in the packing", len(self.packing), "exact"),
            Figure("their least distance", self.separation, "exact"),
        )

    @printable
    def __repr__(self) -> str:
        notes = ["Distances are root-mean-square over the points, and logarithms are natural."]
        if _CANDIDATES_PER_MEMBER * len(self.packing) > self.candidates:
            notes.append("The packing uses many of the candidates; more of them would enlarge it.")
        first = self.packing[0]
        title = f"Metric entropy: {first.activation}, depth {first.depth}, ε = {self.epsilon:g}"
        return table(title, self.figures, notes)


def metric_entropy(
    X: ArrayLike,
    epsilon: float,
    activation: str | Activation = "relu",
    depth: int = 2,
    *,
    candidates: int = 2000,
    seed: int = 0,
    weights: str | Ball = "l2",
    bias: Bias = None,
    rescale: bool = False,
) -> MetricEntropy:
    """Bound the log packing number of B_L, in the root-mean-square distance on the points X.

    The packing is chosen among `candidates` random networks. Other options are as in `solve`.
    """
    problem = unit_ball(
        X, activation=activation, depth=depth, weights=weights, bias=bias, rescale=rescale
    )
    epsilon = as_number(epsilon, option("epsilon"), low=0, strict=True)
    candidates = as_count(candidates, option("candidates"), 2, _MOST_CANDIDATES)
    random = np.random.default_rng(as_count(seed, option("seed"), 0))
    with one_blas_thread():
        atoms = _atoms(problem, random)
        mixes = _mixes(len(atoms), candidates, random)
        chosen = _spread_out(mixes @ atoms.values(problem.sigma, problem.design).T, epsilon)
        packing = tuple(
            problem.network(atoms.take(mix != 0), mix[mix != 0], np.zeros(problem.d + 1))
            for mix in mixes[chosen]
        )
        separation = _recheck(problem, packing, epsilon)
    return MetricEntropy(_upper_bound(problem, epsilon), packing, separation, epsilon, candidates)


def _upper_bound(problem: Problem, epsilon: float) -> float:
    n = len(problem.X)
    reach = ranges(problem)[0]
    if 2 * length(reach) / math.sqrt(n) <= epsilon:
        return 0.0
    with np.errstate(over="ignore"):
        cells = np.ceil(2 * reach[distinct_rows(problem.inputs)[0]] / epsilon)
    by_width = -log_ndtr(-math.sqrt(2 * n) * peeling_bound(problem) / epsilon)
    return float(min(np.log(np.maximum(cells, 1.0)).sum(), by_width))


def _atoms(problem: Problem, random: np.random.Generator) -> Neurons:
    """Random atoms of each depth, lifted to the last: deep ones drawn directly tend to be small."""
    atoms = None
    for depth in range(2, problem.depth + 1):
        search = atoms_for(replace(problem, depth=depth), int(random.integers(2**32)), Clock())
        fresh = union(
            search.first_atoms, search.sample(random.integers(len(problem.X), size=_FRESH_ATOMS))
        )
        atoms = fresh if atoms is None else union(lifted(problem, atoms), fresh)
        sizes = length(search.values(atoms), axis=0) * random.uniform(_LEAST_LUCK, 1.0, len(atoms))
        atoms = atoms.take(np.argsort(-sizes)[:_ATOMS_PER_LAYER])
    assert atoms is not None
    return atoms


def _mixes(atoms: int, count: int, random: np.random.Generator) -> Array:
    """Rows of ℓ¹ norm at most 1: signed atoms, then mixtures of a few."""
    mixes = np.zeros((count, atoms))
    shape = (count, _MOST_MIXED)
    shares = random.dirichlet(np.full(_MOST_MIXED, _CONCENTRATION), count) * random.choice(
        [-1, 1], shape
    )
    np.put_along_axis(mixes, random.integers(atoms, size=shape), shares * _INSIDE, axis=1)
    pure = np.kron(np.eye(atoms), [[1.0], [-1.0]])[: max(2, count // _CANDIDATES_PER_PURE)]
    mixes[: len(pure)] = pure
    return mixes


def _spread_out(values: Array, epsilon: float) -> Indices:
    """Rows more than ε apart. The outermost go first, since they exclude the fewest others."""
    size = float(np.abs(values).max()) or 1.0
    values = values / (size * math.sqrt(values.shape[1]))
    products = values @ values.T
    squares = products.diagonal()
    least = min(epsilon / size, _PAST_DIAMETER) ** 2 + _CANCELLATION
    is_clear = np.ones(len(values), bool)
    chosen = []
    for row in np.argsort(-squares):
        if is_clear[row]:
            chosen.append(row)
            is_clear &= squares + squares[row] - 2 * products[row] > least
    return np.array(chosen)


def _recheck(problem: Problem, packing: tuple[Network, ...], epsilon: float) -> float:
    """The least distance, from nothing but the networks that the user gets."""
    values = np.array([network(problem.X) for network in packing])
    size = float(np.abs(values).max()) or 1.0
    separation = size * pdist(values / size).min(initial=math.inf) / math.sqrt(len(problem.X))
    if not separation > epsilon or any(
        network.norm > 1 or normal_form_fault(neurons_of(network), problem.parameters)
        for network in packing
    ):
        raise ArithmeticError("the packing failed its check; please report this, with the data")
    return float(separation)
