"""The neurons that a minimiser of depth 2 may use, as far as search finds them.

One tight vector on the data may be a whole family of neurons, which differ elsewhere. At a given
point, the extremes of a kinked family are its corners and its members that bend at that point.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from varspace.band.corners import ON_A_KINK, with_corners
from varspace.band.terms import Terms
from varspace.common.checks import Array, Indices, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT, TINY
from varspace.engine.routes import atoms_for
from varspace.model import outputs
from varspace.model.network.network import neurons_of
from varspace.model.network.neurons import Neurons, concatenate, union
from varspace.model.problem import Problem, Reading
from varspace.pricing.base import facing
from varspace.pricing.tight import TightAtoms, tight_atoms
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_FRESH_STARTS = 1000
_FRESH_VALUES = 1_000_000  # starts times rows
_MOST_PROBES = 12  # of the points, towards which neurons are moved
_PAIRS_AT_ONCE = 2**22
_MOST_PAIRS = 200_000  # beyond this they are sampled
_TILT = 1e-5  # the change of a height that sends an ascent to the far end of its family
_PARALLEL = 10 * _TILT  # relative to the radius: two w this close belong to parallel kinks
_NEAR_A_KINK = 100 * FIT  # of a neuron's largest input on the data


class Crossings(NamedTuple):
    """Neurons between two terms of one family: (1 − share)·first + share·second."""

    first: Indices
    second: Indices
    shares: Array

    def take(self, chosen: Indices) -> "Crossings":
        return Crossings(self.first[chosen], self.second[chosen], self.shares[chosen])

    def mix(self, values: Array) -> Array:
        """Of anything that has an entry for each term along its last axis."""
        return (1 - self.shares) * values[..., self.first] + self.shares * values[..., self.second]


class Families:
    """`terms` begins with the fit's own neurons. `points` are in the first layer's units."""

    def __init__(self, fit: Solution, points: Array, clock: Clock) -> None:
        problem = problem_of(fit)
        self._problem = problem
        self._dual = fit.dual
        own = neurons_of(fit.network)
        neurons = own
        self.tolerance = FIT
        if fit.dual.any():  # otherwise no atom has any height
            tight = tight_atoms(problem, own, fit.dual, clock)
            neurons = tight.neurons
            if not tight.is_listed:
                neurons = _completed(problem, tight, fit.dual, points, clock)
            neurons = _with_both_signs(problem, neurons)
            self.tolerance = tight.tolerance
        self.terms = Terms(neurons, self._directions(neurons, fit.network.output))
        self._bends = _bends(problem, neurons)
        self._pairs = _pairs(problem, self.terms, self.tolerance, clock)

    def _directions(self, neurons: Neurons, output: Array) -> Array:
        """Those of Pᵀa. Where one of the fit's own does as well, that is taken, since weight can
        only flow between neurons whose directions agree exactly."""
        problem = self._problem
        own = outputs.by_output(outputs.units(output)).T
        products = neurons.values(problem.sigma, problem.design).T @ self._dual
        directions = outputs.by_output(outputs.units(products)).T
        if len(own):
            known = np.vstack([own, -own])
            cosines = directions @ known.T
            is_known = cosines.max(axis=1) >= 1 - self.tolerance
            directions[is_known] = known[cosines.argmax(axis=1)[is_known]]
            directions[: len(own)] = own
        return directions

    def bending_at(self, point: Array, pull: Array) -> Crossings:
        """The members with their kink at this point that lower pull·f(point).

        σ(θ·x) is convex in θ if its slope rises. So with a positive weight, the member between two
        others is lower at x than their mix, and with a negative weight it is higher.
        """
        inputs = self.terms.neurons.rows[0] @ np.append(point, 1.0)
        helps = self._bends * (self.terms.directions @ pull) > 0
        first, second = self._pairs
        is_crossed = (inputs[first] * inputs[second] < 0) & helps[first]
        first = first[is_crossed]
        second = second[is_crossed]
        return Crossings(first, second, inputs[first] / (inputs[first] - inputs[second]))

    def terms_of(self, crossings: Crossings) -> Terms:
        ends = self.terms.take(crossings.first)
        between = crossings.mix(self.terms.neurons.rows[0].T).T
        theta = self._problem.parameters.to_boundary(between)[0]
        return Terms(Neurons.shallow(theta, ends.neurons.scales[0]), ends.directions)


def _completed(
    problem: Problem, tight: TightAtoms, dual: Array, points: Array, clock: Clock
) -> Neurons:
    """The tight neurons that search found, with the extreme members of their families."""
    own = tight.neurons.take(np.arange(tight.own))
    fresh = _from_fresh_starts(problem, dual, clock)
    found = tight_atoms(problem, own, dual, clock, union(tight.neurons, fresh), effort=1).neurons
    moved = _moved_towards(problem, found, dual, points, clock)
    more = tight_atoms(problem, own, dual, clock, known=moved, effort=0)
    return with_corners(
        problem, _aligned(problem, more, dual), more.own, dual, more.tolerance, clock
    )


def _from_fresh_starts(problem: Problem, dual: Array, clock: Clock) -> Neurons:
    """A solve needs only enough tight atoms to fit. On symmetric data there are many times more."""
    count = min(_FRESH_STARTS, math.ceil(_FRESH_VALUES / len(dual)))
    atoms = atoms_for(problem, 0, clock)
    starts = atoms.promising(dual, count)
    return atoms.climb(facing(atoms.values(starts), dual), starts, FINEST)


def _bends(problem: Problem, neurons: Neurons) -> Array:
    """By how much the slope of each neuron rises at its kink; 0 unless it is piecewise linear."""
    bends = np.zeros(len(neurons))
    for scale, (left, right) in problem.sigma.kinks:
        bends[neurons.scales[0] == scale] = right - left
    return bends


def _pairs(problem: Problem, terms: Terms, tolerance: float, clock: Clock) -> Indices:
    """Two rows, for the pairs of kinked terms in one family. No row of the data is on opposite
    sides of their kinks, so there a neuron between them is the same mix of their values."""
    theta = terms.neurons.rows[0]
    scales = terms.neurons.scales[0]
    is_kinked = _bends(problem, terms.neurons) != 0
    inputs = theta @ problem.design.T
    margins = ON_A_KINK * np.abs(inputs).max(axis=1, keepdims=True)
    sides = np.where(np.abs(inputs) > margins, np.sign(inputs), 0).astype(np.float32)
    is_off = np.abs(sides)
    pairs = []
    random = np.random.default_rng(0)
    batches = np.array_split(np.arange(len(terms)), 1 + len(terms) ** 2 // _PAIRS_AT_ONCE)
    for batch in batches:
        clock.check()
        agree = sides[batch] @ sides.T == is_off[batch] @ is_off.T
        agree &= terms.directions[batch] @ terms.directions.T >= 1 - tolerance
        agree &= (scales[batch, None] == scales) & is_kinked
        places, second = np.nonzero(agree & (batch[:, None] < np.arange(len(terms))))
        chosen = random.permutation(len(places))[: _MOST_PAIRS // len(batches)]
        first = batch[places[chosen]]
        second = second[chosen]
        is_flat = _is_on_the_boundary(problem, (theta[first] + theta[second]) / 2)
        pairs.append(np.stack([first, second])[:, is_flat])
    return np.hstack(pairs)


def _is_on_the_boundary(problem: Problem, theta: Array) -> Mask:
    """Where W×B is round or hollow, its boundary lacks the neurons between two of its own."""
    parameters = problem.parameters
    distances = np.abs(parameters.to_boundary(theta)[0] - theta) / parameters.extent
    return distances.max(axis=1) <= ON_A_KINK


def _aligned(problem: Problem, tight: TightAtoms, dual: Array) -> Neurons:
    """The tight neurons, with nearly parallel kinks made parallel.

    On a round W, a family is a kink that slides between two rows while w stays. Each ascent ends
    at a slightly different w, and weight can only flow between members that share theirs exactly.
    """
    found = tight.neurons
    is_kinked = problem.sigma.shapes(found.scales[0])[0]
    is_own = np.arange(len(found)) < tight.own
    if problem.parameters.is_polytope or not is_kinked.any():
        return found
    members, w = _shared_weights(problem, found.rows[0][:, :-1], np.flatnonzero(is_kinked), is_own)
    moved = _turned(problem, found.take(members), w)
    heights = outputs.heights(moved.values(problem.sigma, problem.design), dual)
    is_tight = heights >= 1 - tight.tolerance
    stays = ~is_own & ~np.isin(np.arange(len(found)), members[is_tight])
    return concatenate(found.take(is_own), union(found.take(stays), moved.take(is_tight)))


def _with_both_signs(problem: Problem, neurons: Neurons) -> Neurons:
    """For σ = abs, θ and −θ are one neuron, and search keeps either. A family needs them alike."""
    if problem.sigma.parity != 1 or not problem.sigma.kinks:
        return neurons
    mirrors = Neurons.shallow(-neurons.rows[0], neurons.scales[0])
    return concatenate(neurons, mirrors.take(_is_on_the_boundary(problem, mirrors.rows[0])))


def _shared_weights(
    problem: Problem, w: Array, kinked: Indices, is_own: Mask
) -> tuple[Indices, Array]:
    """Pairs of a neuron and a w that it nearly has: ± that of each of the fit's own neurons, which
    cannot move, or else that of the first such neuron."""
    both_ways = np.stack([w[kinked], -w[kinked]], axis=1).reshape(-1, problem.d)
    owners = kinked.repeat(2)
    radius = _PARALLEL * problem.parameters.radius
    members = []
    places = []
    for member, near in zip(
        kinked, KDTree(both_ways).query_ball_point(w[kinked], radius), strict=True
    ):
        chosen = [place for place in near if is_own[owners[place]]] or [min(near)]
        members += [member] * len(chosen)
        places += chosen
    return np.array(members), both_ways[places]


def _turned(problem: Problem, neurons: Neurons, w: Array) -> Neurons:
    """With these weights. A kink that passes through a row still does."""
    theta = neurons.rows[0]
    inputs = np.abs(theta @ problem.design.T)
    nearest = problem.inputs[inputs.argmin(axis=1)]
    is_at_a_row = inputs.min(axis=1) <= _NEAR_A_KINK * inputs.max(axis=1)
    b = np.where(is_at_a_row, -np.einsum("kd,kd->k", w, nearest), theta[:, -1])
    return Neurons.shallow(problem.parameters.project(np.column_stack([w, b])), neurons.scales[0])


def _moved_towards(
    problem: Problem, neurons: Neurons, dual: Array, points: Array, clock: Clock
) -> Neurons:
    """Ascents from tight neurons, under the dual with a slight weight on one further point.

    That leaves an isolated maximum nearly in place. In a family it finds the member that is highest
    or lowest there, also where the data cannot tell the members apart.
    """
    probes = _far_apart(points, problem.inputs)
    atoms = atoms_for(_with_further_rows(problem, probes), 0, clock)
    n = len(dual)
    moved = []
    for row in range(n, n + len(probes)):
        for sign in (1.0, -1.0):
            count = min(len(neurons), max(n // 2, _MOST_PROBES))
            starts = neurons.take(atoms.random.permutation(len(neurons))[:count])
            if count:
                values = atoms.values(starts)
                duals = np.pad(facing(values[:n], dual), ((0, 0), (0, len(probes))))
                duals[:, row] = sign * _TILT / (np.abs(values).max(axis=0) + TINY)
                moved.append(atoms.climb(duals, starts, FINEST))
    return union(*moved, neurons)  # of near copies that are equally high, the first is kept


def _far_apart(points: Array, inputs: Array) -> Array:
    """A few of the points. Each is the farthest from the data's centre and from those before it."""
    distances = np.linalg.norm(points - inputs.mean(axis=0), axis=1)
    chosen = []
    for _ in range(min(len(points), _MOST_PROBES)):
        chosen.append(points[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)


def _with_further_rows(problem: Problem, points: Array) -> Problem:
    """The same class of networks, for a search that needs no targets."""
    plain = problem.on_rows(np.arange(len(problem.y)))
    X = np.vstack([plain.X, points])
    y = np.zeros(len(X))
    return replace(plain, X=X, y=y, sample_weight=None, reading=Reading(X, y))
