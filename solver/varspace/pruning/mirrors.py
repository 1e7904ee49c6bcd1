"""Pruning up to mirror images, chiefly at depth 2.

For ReLU^m, σ(t) + (−1)^m·σ(−t) = t^m. GELU, SiLU and others obey the same with m = 1, at every
scale. So turning a neuron round, from θ to −θ, changes the network by a polynomial of degree m.
With many neurons such changes can make up any small polynomial at no cost, and the optimal dual is
orthogonal to them all. Each neuron's weight can then be shared in any way with its mirror image.

So the problem is *folded*: those polynomials become its free part, and every neuron faces one way.
That problem has the same minimum, and its minimisers hardly differ. *Unfolding* turns neurons round
until they supply the polynomial, for which at most one neuron per coefficient must face both ways.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT, TINY
from varspace.descent.soft import SoftNetwork
from varspace.master.form import SolverFailure
from varspace.model.free.base import without
from varspace.model.free.polynomial import Polynomial, as_free_part
from varspace.model.network.neurons import Neurons, concatenate
from varspace.model.problem import Problem
from varspace.pruning.refit import Fit

_LEVEL = 1e-4  # the most by which a height may differ from that of the mirror image
_MOST_LISTED = 30  # neurons, of which each half has 2^15 ways to face
_OPPOSITE = -0.99  # the cosine between the inputs of near mirror images
_WHOLE = FIT / 10  # a share this near to 0 or 1 is taken for it


@dataclass(frozen=True)
class Fold:
    problem: Problem
    folded: Problem

    @staticmethod
    def of(problem: Problem, fit: Fit, dual: Array) -> "Fold | None":
        """If the mirror images of the fit's neurons are tight too, and differ by polynomials that
        are not yet free."""
        sigma = problem.sigma
        terms = math.comb(problem.d + sigma.power, problem.d)
        if problem.depth > 2 or not problem.parameters.is_symmetric or sigma.parity:
            return None
        if problem.free.degree >= sigma.power or terms >= len(fit.neurons):
            return None
        changes = _changes(problem, fit.neurons, fit.atoms)
        if not dual.any() or np.abs(dual @ changes).max() > _LEVEL:
            return None
        free = as_free_part(Polynomial(sigma.power))
        folded = replace(problem, free=free, is_centred=bool(problem.input_map[0].any()))
        if np.abs(without(folded.free_basis, changes)).max() > FINEST * np.abs(changes).max():
            return None
        return Fold(problem, folded)

    def facing_one_way(self, neurons: Neurons, weights: Array) -> tuple[Neurons, Array]:
        """With a positive input in the first row. Neurons that could merge agree on its sign."""
        is_turned = neurons.rows[0] @ self.problem.design[0] < 0
        rows = np.where(is_turned[:, None], -neurons.rows[0], neurons.rows[0])
        signs = np.where(is_turned, _mirror_sign(self.problem), 1.0)
        return Neurons.shallow(rows, neurons.scales[0]), signs * weights

    def unfolded(self, fit: Fit, clock: Clock) -> tuple[Neurons, Array] | None:
        """Neurons and weights with the values and the norm of a fit of the folded problem.

        Neuron k hands the share t_k of its weight to its mirror image. These must meet
        Σ t_k·v_k·change_k = the fit's polynomial, up to the problem's own free part.
        """
        problem = self.problem
        polynomials = self.folded.free_basis
        axes, sizes, _ = np.linalg.svd(without(problem.free_basis, polynomials), False)
        axes = axes[:, sizes > 0.5]  # each is 0 or 1
        columns = axes.T @ _changes(problem, fit.neurons, fit.atoms) * fit.weights
        size = np.abs(columns).max(initial=0.0) or 1.0
        columns /= size
        target = axes.T @ polynomials @ fit.free / size

        # Data with more rows than parameters may come from a network that splits no weight.
        is_special = fit.neurons.rows[0].size < len(problem.y) and problem.loss.interpolates
        shares = _whole_shares(columns, target) if is_special else None
        if shares is None and (shares := _basic_shares(columns, target, clock)) is None:
            return None
        weights = np.append(1 - shares, _mirror_sign(problem) * shares) * np.tile(fit.weights, 2)
        both = concatenate(fit.neurons, _turned(fit.neurons))
        return both.take(weights != 0), weights[weights != 0]


def with_whole_neurons(network: SoftNetwork) -> SoftNetwork | None:
    """A small deep network with each pair of near mirror images in its first layer as one neuron.
    All face the way that changes the next layer's inputs least, which is seldom by nothing."""
    problem = network.problem
    if problem.sigma.parity or not problem.parameters.is_symmetric:
        return None
    joined = _with_pairs_joined(network)
    theta, outgoing, *later = joined.rows
    if joined.size == network.size or len(theta) > _MOST_LISTED // 2:
        return None
    turned = joined.with_rows([-theta, outgoing, *later])
    changes = (turned.values[1] - joined.values[1])[:, None, :] * outgoing
    axes, triangle = np.linalg.qr(changes.reshape(-1, len(theta)))
    missing = (network.inputs[1] - joined.inputs[1]).ravel() @ axes
    best = np.linalg.norm(_subset_sums(triangle) - missing, axis=1).argmin()
    is_turned = best >> np.arange(len(theta)) & 1
    return joined.with_rows([theta * (1 - 2 * is_turned[:, None]), outgoing, *later])


def _with_pairs_joined(network: SoftNetwork) -> SoftNetwork:
    """Those whose weights never differ in sign, so that no receiver's norm changes."""
    theta, outgoing, *later = (rows.copy() for rows in network.rows)
    units = network.inputs[0] / (np.linalg.norm(network.inputs[0], axis=0) + TINY)
    for one, other in np.argwhere(np.triu(units.T @ units < _OPPOSITE)):
        products = outgoing[:, one] * outgoing[:, other]
        if products.any() and products.min() >= 0:
            sizes = np.abs(outgoing[:, [one, other]]).sum(axis=0)
            theta[one] = (sizes[0] * theta[one] - sizes[1] * theta[other]) / sizes.sum()
            outgoing[:, one] += outgoing[:, other]
            outgoing[:, other] = 0.0
    return network.with_rows([theta, outgoing, *later]).trimmed()


def _turned(neurons: Neurons) -> Neurons:
    return Neurons.shallow(-neurons.rows[0], neurons.scales[0])


def _mirror_sign(problem: Problem) -> float:
    return -((-1.0) ** problem.sigma.power)


def _changes(problem: Problem, neurons: Neurons, atoms: Array) -> Array:
    """What turning each neuron round adds to the fitted values, for a unit of its weight."""
    return _mirror_sign(problem) * _turned(neurons).values(problem.sigma, problem.design) - atoms


def _basic_shares(columns: Array, target: Array, clock: Clock) -> Array | None:
    """A vertex of columns·t = target with 0 ≤ t ≤ 1, if there is one."""
    from varspace.master.backends.with_highs import LinearProgramme

    count = columns.shape[1]
    try:
        limits = np.zeros(count), np.ones(count)
        programme = LinearProgramme(columns, (target, target), limits, clock)
        shares = programme.minimise(np.linalg.norm(columns, axis=0))[0]
    except SolverFailure:
        return None
    return np.where(np.abs(shares - shares.round()) < _WHOLE, shares.round(), shares)


def _whole_shares(columns: Array, target: Array) -> Array | None:
    """A t of zeros and ones with columns·t = target, if there is one among few neurons.

    The sums over one half of the columns are sorted along a direction, and each sum over the other
    half looks up what it lacks.
    """
    count = columns.shape[1]
    if count > _MOST_LISTED:
        return None
    half = count // 2
    direction = np.random.default_rng(0).normal(size=len(target))
    offered = _subset_sums(columns[:, :half])
    lacking = target - _subset_sums(columns[:, half:])
    order = np.argsort(offered @ direction)
    places = offered[order] @ direction
    nearest = order[np.searchsorted((places[1:] + places[:-1]) / 2, lacking @ direction)]
    errors = np.linalg.norm(offered[nearest] - lacking, axis=1)
    best = errors.argmin()
    if errors[best] > FIT:
        return None
    return ((nearest[best] + (best << half)) >> np.arange(count) & 1).astype(float)


def _subset_sums(columns: Array) -> Array:
    """Row j is the sum of the columns whose bits are set in j."""
    sums = np.zeros((1, len(columns)))
    for column in columns.T:
        sums = np.vstack([sums, sums + column])
    return sums
