"""What both tests of a node share: the level to pass, and steps in the multipliers α."""

import sys

import numpy as np

from varspace.bounds.cones.kernels.state import Array, Function, Record, Scratch
from varspace.concave.kernels.over_weights import Workspace, maximise_some
from varspace.kernels import sets
from varspace.kernels.arrays import Indices
from varspace.kernels.compiler import inner_kernel

TINY = 1e-300  # keeps a divisor from 0


@inner_kernel
def closing_level(tally: Record, head: Record) -> float:
    return tally.ceiling if head.is_high else tally.level


@inner_kernel
def share(value: float) -> float:
    """Clipped to [0, 1]; NaN gives 0."""
    return min(value, 1.0) if value > 0 else 0.0


@inner_kernel
def step_alphas(alphas: Array, directions: Array, count: int, length: float) -> None:
    for j in range(count):
        alphas[j] = share(alphas[j] + length * directions[j])


@inner_kernel
def keep_alphas(alphas: Array, places: Indices, count: int, of_node: Array) -> None:
    """In the node, where its children start from them and the log finds them."""
    for j in range(count):
        of_node[places[j]] = alphas[j]


@inner_kernel
def subgradient(vector: Array, size: int, order: float, out: Array) -> float:
    """Of the norm of the first `size` entries, which is returned."""
    length = sets.norm(vector, size, order)
    inverse = 1 / length if length > 0 else 0.0
    is_taken = False
    for k in range(size):
        if order == 2:
            out[k] = vector[k] * inverse
        elif order == 1 or (abs(vector[k]) == length and not is_taken):
            out[k] = 1.0 if vector[k] > 0 else -1.0 if vector[k] < 0 else 0.0
            is_taken = True
        else:
            out[k] = 0.0
    return length


@inner_kernel
def dual_order(order: float) -> float:
    return np.inf if order == 1 else 2.0 if order == 2 else 1.0


@inner_kernel
def solve(f: Function, s: Scratch, solver: Workspace) -> None:
    """The scratch's programme, exactly, from its point. Leaves the best ξ and α there."""
    maximise_some(
        solver,
        f.geometry,
        s.programme.gains,
        s.programme.penalties,
        s.programme.points,
        s.programme.multipliers,
        False,
        0.0,
        -np.inf,
        0,
        sys.maxsize,
    )
    s.tally.work += 1500 + 12 * f.rows.size + 60 * len(f.linear) ** 2
