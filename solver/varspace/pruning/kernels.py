"""The pivots of Carathéodory's reduction."""

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.arrays import Indices, Matrix, Vector
from varspace.kernels.compiler import inner_kernel, kernel

Array = NDArray[np.float64]

_LEVEL = 1e-12  # a slope of the norm this small is rounding, and counts as downhill
_LEAST_PIVOT = 1e-11  # of its column: a smaller entry is rounding
_LEAST_CHANGE = 1e-200  # of a weight: the step to its zero would overflow


@kernel
def eliminate(values: Vector, basis: Indices, block: Indices, tableau: Matrix) -> Indices:
    """Make each atom of the block vanish or enter the basis; row k of the tableau reproduces
    block[k] from the basis. Returns, for each place in the basis, the last k to enter, or −1."""
    entered = np.full(len(basis), -1)
    for position in range(len(block)):
        column = tableau[position]
        leaving = _shift(values, basis, block[position], column)
        if leaving < 0:
            continue
        for later in range(position + 1, len(block)):
            ratio = tableau[later, leaving] / column[leaving]
            for place in range(len(basis)):
                tableau[later, place] -= ratio * column[place]
            tableau[later, leaving] = ratio
        basis[leaving] = block[position]
        entered[leaving] = position
    return entered


@inner_kernel
def _shift(values: Array, basis: Indices, atom: int, column: Array) -> int:
    """Trade weight between an atom and the basis that reproduces it, downhill in ℓ¹, until one
    weight vanishes. Returns its place in the basis, or −1 if it is the atom's."""
    own = values[atom]
    slope = -abs(values[atom])
    largest = 0.0
    for place in range(len(basis)):
        basic = values[basis[place]]
        change = column[place] * own
        slope += abs(change) if basic == 0 else change if basic > 0 else -change
        largest = max(largest, abs(column[place]))
    shrinks = slope <= _LEVEL * abs(own)
    rate = own if shrinks else -own
    step = np.inf
    leaving = -1
    for place in range(len(basis)):
        basic = values[basis[place]]
        change = column[place] * rate
        blocks = not shrinks if basic == 0 else (basic > 0) != (change > 0)
        counts = abs(column[place]) > _LEAST_PIVOT * largest
        moves = abs(change) > _LEAST_CHANGE * abs(basic)
        if blocks and counts and moves and abs(basic / change) < step:
            step = abs(basic / change)
            leaving = place
    if leaving < 0 or (shrinks and step >= 1):
        rate = own
        step = 1.0
        leaving = -1
    for place in range(len(basis)):
        values[basis[place]] += step * column[place] * rate
    values[atom] = own - step * rate
    if leaving >= 0:
        values[basis[leaving]] = 0.0
    return leaving
