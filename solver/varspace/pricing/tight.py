"""The tight atoms of a fit of depth 2: those with |p·a| = 1 under its dual p.

If p is optimal, every minimiser uses only these, each with the sign of p·a. They form isolated
points and, for a kinked σ, also flat pieces: the parts of a face of W×B on which no row changes its
side of the kink. A flat piece is given by points that span it, as a rule its corners.

With several outputs, ‖Pᵀa‖ takes the place of |p·a|, and the direction of Pᵀa that of its sign.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT, TINY
from varspace.model import arrangement, outputs
from varspace.model.activations.formulas import kink
from varspace.model.network import sorted_sums
from varspace.model.network.neurons import Neurons, concatenate, union
from varspace.model.problem import Problem
from varspace.pricing.base import AtomSet, facing
from varspace.pricing.kinked.layer import KinkedLayer
from varspace.pricing.smooth.layer import PowerLayer, SmoothLayer

# The fit's own neurons are tight, so they show the error of a height. The tolerance is a multiple.
_PER_ERROR = 4.0
_LEAST_TOLERANCE = 10 * FIT
_MOST_TOLERANCE = 1e-4

_LISTED_ENTRIES = 2e8  # the most work of listing, in values of atoms
_ROWS_PER_VERTEX = 200  # the work of finding one vertex
_ENTRIES_AT_ONCE = 2**21
_TILT = 1e-5  # the change of a height that sends an ascent to a corner of its flat piece

# Distances in unit coordinates, and between values of length 1.
_SAME = 1e-6
_NEAR = 3e-3  # a height is level at its maximum, so an ascent ends only this close to it
_FLAT = 1e-3  # times a chord's squared length: how far it may sag below a round surface


@dataclass(frozen=True)
class TightAtoms:
    """neurons    the fit's own, in their order, and then the others, with near copies joined
    own        how many are the fit's own
    signs      of p·a, and so of each atom's weight in a minimiser
    values     of the atoms on the data, one in each column
    tolerance  an atom counts as tight if |p·a| ≥ 1 − tolerance
    is_listed  whether an exact dictionary was gone through. If not, search may have missed some
    """

    neurons: Neurons
    own: int
    signs: Array
    values: Array
    tolerance: float
    is_listed: bool


def tight_atoms(
    problem: Problem,
    neurons: Neurons,
    dual: Array,
    clock: Clock,
    known: Neurons | None = None,
    effort: int = 4,
) -> TightAtoms:
    """`neurons` are the fit's, and `known` are further candidates. Without an exact list, `effort`
    is the number of rounds of search, each about as long as two rounds of pricing."""
    errors = np.abs(_heights(problem, neurons, dual, clock) - 1)
    tolerance = _PER_ERROR * errors.max(initial=0.0)
    tolerance = float(np.clip(tolerance, _LEAST_TOLERANCE, _MOST_TOLERANCE))

    def extended(found: Neurons, candidates: Neurons) -> Neurons:
        candidates = union(candidates, _mirrored(problem, candidates))
        heights = _heights(problem, candidates, dual, clock)
        order = np.argsort(-heights, kind="stable")
        tight = candidates.take(order[heights[order] >= 1 - tolerance])
        return _with_new(problem, found, tight, clock)

    found = extended(neurons, neurons if known is None else union(neurons, known))
    listed = _exact_list(problem, dual, 1 - 2 * tolerance)
    if listed is not None:
        found = extended(found, listed)
    else:
        atoms = _atom_set(problem, clock)
        for _ in range(effort):
            found = extended(found, union(*_ascents(atoms, found, dual)))
    values = found.values(problem.sigma, problem.design)
    signs = outputs.units(values.T @ dual)
    return TightAtoms(found, len(neurons), signs, values, tolerance, listed is not None)


def _heights(problem: Problem, atoms: Neurons, dual: Array, clock: Clock) -> Array:
    """|p·a| for each atom."""
    count = math.ceil(len(atoms) * len(dual) / _ENTRIES_AT_ONCE)
    heights = []
    for batch in np.array_split(np.arange(len(atoms)), max(count, 1)):
        clock.check()
        values = atoms.take(batch).values(problem.sigma, problem.design)
        heights.append(outputs.heights(values, dual))
    return np.nan_to_num(np.concatenate(heights))


def _mirrored(problem: Problem, atoms: Neurons) -> Neurons:
    """σ(t) − σ(−t) is often a multiple of t, to which p is often orthogonal."""
    return Neurons.shallow(problem.parameters.to_boundary(-atoms.rows[0])[0], atoms.scales[0])


def _exact_list(problem: Problem, dual: Array, level: float) -> Neurons | None:
    """The corners of all flat pieces, for a kinked σ and a polytope W×B, unless there are many.
    Those lower than `level` may be left out."""
    parameters = problem.parameters
    if problem.sigma.degree != 1 or not parameters.is_polytope:
        return None
    design = problem.distinct_design[0]
    count = arrangement.vertex_work(parameters, len(design))
    if problem.d > 1 and count * (len(problem.y) + _ROWS_PER_VERTEX) > _LISTED_ENTRIES:
        return None
    theta = parameters.to_boundary(arrangement.exact_dictionary(parameters, design))[0]
    if problem.d == 1:
        theta = theta[_heights_on_a_line(problem, theta, dual) >= level]
    return Neurons.shallow(theta)


def _heights_on_a_line(problem: Problem, theta: Array, dual: Array) -> Array:
    """In near-linear time. Σ p_i·σ(w·x_i + b) is |w| times the value at b/|w| of the network whose
    neurons are (1, ±x_i), with the output weights p."""
    slopes = problem.sigma.at_zero
    w, b = theta.T
    columns = outputs.by_output(dual)
    products = np.outer(kink(slopes, b), columns.sum(axis=1))  # right where w = 0
    for sign in (1.0, -1.0):
        faces = sign * w > 0
        sizes = np.abs(w[faces])
        rows = np.column_stack([np.ones(len(dual)), sign * problem.design[:, 0]])
        for output, p in enumerate(columns):
            sums = sorted_sums.evaluate(slopes, rows, p, np.zeros(2), b[faces] / sizes)
            products[faces, output] = sizes * sums
    return outputs.lengths(products)


def _atom_set(problem: Problem, clock: Clock) -> AtomSet:
    def below(problem: Problem) -> NoReturn:
        raise AssertionError("a first layer has no atoms below it")

    kind = next(each for each in (KinkedLayer, PowerLayer, SmoothLayer) if each.applies(problem))
    return kind(problem, np.random.default_rng(0), clock, below, is_inner=False)


def _ascents(atoms: AtomSet, found: Neurons, dual: Array) -> Iterator[Neurons]:
    """From fresh starts and neighbours; and from tight atoms under a slightly tilted dual, which
    leaves an isolated maximum nearly in place and moves any other to a corner of its flat piece."""
    random = atoms.random
    starts = found.take(random.permutation(len(found))[: 2 * len(dual)])
    atoms.dimension = int(np.clip(2 * len(starts), 1, len(dual)))
    yield atoms.price(dual, starts, FINEST)
    if len(starts) and atoms.sigma.kinks:
        values = atoms.values(starts)
        sizes = np.linalg.norm(values, axis=0)[:, None] + TINY
        tilts = _TILT * random.normal(size=values.T.shape) / sizes
        yield atoms.climb(facing(values, dual) + tilts, starts, FINEST)


def _with_new(problem: Problem, found: Neurons, candidates: Neurons, clock: Clock) -> Neurons:
    """`found`, and then each candidate that is no near copy of an atom before it."""
    every = concatenate(found, candidates)
    values = every.values(problem.sigma, problem.design)
    units = (values / (np.linalg.norm(values, axis=0) + TINY)).T
    is_kept = np.arange(len(every)) < len(found)
    size = max(_ENTRIES_AT_ONCE // max(len(every), 1), 1)
    for start in range(len(found), len(every), size):
        clock.check()
        batch = np.arange(start, min(start + size, len(every)))
        cosines = np.abs(units[batch] @ units[: batch[-1]].T)
        place, earlier = np.nonzero(cosines > 1 - _NEAR**2 / 2)
        is_copy = np.zeros((len(batch), len(every)), bool)
        is_copy[place, earlier] = _are_copies(
            problem, every.take(batch[place]), every.take(earlier)
        )
        for atom, copies in zip(batch, is_copy, strict=True):
            is_kept[atom] = not (copies & is_kept).any()
    return every.take(is_kept)


def _are_copies(problem: Problem, first: Neurons, second: Neurons) -> Mask:
    """Of pairs that nearly agree on the data. Two points of a flat piece are different atoms,
    however close they are, and so are two that differ away from the data."""
    sigma = problem.sigma
    parameters = problem.parameters
    one = first.rows[0]
    other = second.rows[0]
    is_kinked, is_linear = sigma.shapes(first.scales[0])
    is_own_mirror = is_linear | (sigma.parity != 0)
    is_turned = is_own_mirror & ((one * other / parameters.extent**2).sum(axis=1) < 0)
    other = np.where(is_turned[:, None], -other, other)

    distance = np.linalg.norm((one - other) / parameters.extent, axis=1)
    is_flat = is_kinked & (first.scales[0] == second.scales[0])
    if not parameters.is_polytope:
        lengths = parameters.gauges(np.stack([one, other, (one + other) / 2]))[0]
        sag = (lengths[0] + lengths[1]) / 2 - lengths[2]
        is_flat &= (lengths[2] < 1 - _NEAR**2) | (sag <= _FLAT * distance**2)
    return distance < np.where(is_flat, _SAME, _NEAR)
