"""Close neighbours of the tight terms, through which a term can shift a little.

A height is level at its maximum, so a tight neuron is known only to half the digits of the dual.
Neurons that should be linearly dependent, as mirror images are on symmetric data, then miss that by
far more than a fit allows, and no weight could flow between them. A mix of neighbours makes up the
difference, and changes the objective only by its square.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from varspace.band.terms import Terms
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import FINEST, FIT, TINY
from varspace.engine.routes import atoms_for
from varspace.model import outputs
from varspace.model.network.neurons import Neurons, union
from varspace.model.problem import Problem

_SHIFT = 3e-4  # more than the error of a neuron, while its square is a tenth of the default `tol`
_LOWEST = 1 - 100 * FIT  # of a neighbour's height
_DISTANCES = (10 * FIT, 30 * _SHIFT)  # a nearer one is a copy, and a farther one another neuron
_MOST_NEIGHBOURS = 4000
_MOST_ENTRIES = 5_000_000  # fitted values times neighbours


class Neighbours(NamedTuple):
    terms: Terms
    distances: (
        Array  # from each to the nearest term on the data, beside the largest value of any term
    )


def neighbours_of(problem: Problem, terms: Terms, dual: Array, clock: Clock) -> Neighbours:
    """Two along each way in which a term can shift and stay tight, for the first terms."""
    ways = problem.d + terms.directions.shape[1]
    room = min(_MOST_NEIGHBOURS, _MOST_ENTRIES // dual.size) // (2 * ways)
    first = terms.take(np.arange(min(room, len(terms)) if dual.any() else 0))
    if not len(first):
        return Neighbours(first, np.zeros(0))
    found = reduce(Terms.joined, _turned(first), _shifted(problem, first, dual, clock))
    values = found.columns(problem, problem.design)
    is_tight = dual.ravel() @ values >= _LOWEST
    columns = terms.columns(problem, problem.design)
    distances = KDTree(columns.T).query(values[:, is_tight].T, p=np.inf)[0] / np.abs(columns).max()
    is_near = (_DISTANCES[0] < distances) & (distances < _DISTANCES[1])
    return Neighbours(found.take(is_tight).take(is_near), distances[is_near])


def _shifted(problem: Problem, terms: Terms, dual: Array, clock: Clock) -> Terms:
    """By ascents under tilted duals, which keep a kink on its rows and a neuron within W×B."""
    if problem.sigma.degree == 1 and problem.parameters.is_polytope:  # its vertices are exact
        return terms.take(np.arange(0))
    atoms = atoms_for(problem, 0, clock)
    by_row = dual.reshape(len(dual), -1)
    duals = terms.directions @ by_row.T
    ends = [
        atoms.climb(duals + sign * _SHIFT * tilts, terms.neurons, FINEST)
        for tilts in _tangents(problem, terms.neurons)
        for sign in (1, -1)
    ]
    neurons = union(terms.neurons.take(np.arange(0)), *ends)
    return Terms(neurons, outputs.units(atoms.values(neurons).T @ by_row))


def _tangents(problem: Problem, neurons: Neurons) -> Array:
    """For each neuron a, an orthogonal basis of the ways in which its values can turn, as
    (way, neuron, row). Each vector has the length 1/‖a‖. A longer θ stands for a larger scale."""
    theta = neurons.rows[0]
    steps = np.vstack([np.zeros(problem.d + 1), np.diag(_SHIFT * problem.parameters.extent)])
    moved = (Neurons.shallow(theta + step, neurons.scales[0]) for step in steps)
    values = np.stack([each.values(problem.sigma, problem.design).T for each in moved], axis=2)
    lengths = np.linalg.norm(values[:, :, :1], axis=1, keepdims=True) + TINY
    return np.moveaxis(np.linalg.qr(values)[0][:, :, 1:] / lengths, 2, 0)


def _turned(terms: Terms) -> list[Terms]:
    """With several outputs, the direction of an output weight is as uncertain as its neuron."""
    axes = np.eye(terms.directions.shape[1])
    steps = _SHIFT * np.vstack([axes, -axes])
    return [Terms(terms.neurons, outputs.units(terms.directions + step)) for step in steps]
