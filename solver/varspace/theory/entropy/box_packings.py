"""Lower bounds on the log packing number of B_L on a box: docs/mathematics/entropy.md.

`problem` is the class on the box's farthest corner.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import FINEST, ROUNDING
from varspace.model.activations.formulas import Slopes
from varspace.model.problem import Problem
from varspace.theory.domain import Domain
from varspace.theory.entropy.lattice import counts_up_to, log_count_above, log_count_below

_MOST_ATOMS = 2.0**40
_MOST_STEPS = 2.0**52  # whole numbers are exact up to here
_LONGEST_DISTANCE = 8  # times the number of atoms; a longer code gains nothing that shows
_SHORT = 1 - FINEST  # keeps a distance that rounding has lengthened from passing ε
_HIGHEST_POWER = 32  # beyond it, the bump of a power is lost in the rounding of its own terms
_CORNER_SHARES = np.linspace(0.0, 1.0, 65)  # the sides of a small box in the corner
_WEIGHT_SHARES = 2.0 ** (np.arange(-8, 9) / 4)  # around the weight whose knots just span the box
_CELL_ENDS = 2.0 ** (np.arange(-8, 25) / 8)  # τ: where a cell ends, in the argument of σ
_RIEMANN_POINTS = np.arange(64) / 64


@dataclass(frozen=True, eq=False)
class Families:
    """Sets of functions a_1, …, a_n in B_L with ‖Σ y_i·a_i‖_p ≥ height·‖y‖_order for every y."""

    n: Array
    log_heights: Array
    order: float


def lower_bounds(problem: Problem, box: Domain, eps: float, order: float) -> dict[str, float]:
    """Each bound that applies, by name."""
    with np.errstate(over="ignore", divide="ignore"):
        count = np.ceil(2 * _SHORT * largest_atom(problem, box, order) / eps)
        bounds = {"multiples": math.log(max(float(count), 1.0))}
        # Bumps along many inputs add up in L², which higher orders do not see.
        found = [("bumps", bumps(problem, box, each)) for each in {order, min(order, 2.0)}]
        for name, families in (*found, ("waves", waves(problem, box, order))):
            if families is not None:
                bounds[name] = max(bounds.get(name, 0.0), _by_codes(families, eps))
    return bounds


def _by_codes(families: Families, eps: float) -> float:
    """Gilbert and Varshamov's bound, for integer y with ‖y‖₁ ≤ steps that are `distances` apart."""
    n = families.n[:, None]
    exponent = 1 / families.order
    distances = counts_up_to(_LONGEST_DISTANCE * _MOST_ATOMS, 2)
    lengths = np.maximum(distances**exponent, distances * n ** (exponent - 1))
    ratios = _SHORT * lengths * np.exp(families.log_heights - math.log(eps))[:, None]
    n, distances, steps = np.broadcast_arrays(n, distances, np.ceil(ratios) - 1)
    useful = (steps >= distances) & (distances <= _LONGEST_DISTANCE * n)
    n = n[useful]
    distances = distances[useful]
    steps = np.minimum(steps[useful], _MOST_STEPS)
    return float((log_count_below(n, steps) - log_count_above(n, distances - 1)).max(initial=0.0))


def chains(problem: Problem) -> set[Slopes]:
    """Each t ↦ g(±g(… ±g(t))), with a piecewise linear σ_s as the g of each hidden layer."""
    found = {(1.0, 1.0)}
    for layer in range(problem.depth - 1):
        inputs = found | {(-left, -right) for left, right in found if layer}
        found = {
            (left * (above if left < 0 else below), right * (above if right > 0 else below))
            for left, right in inputs
            for _, (below, above) in problem.sigma.kinks
        }
    return found


def _power(problem: Problem) -> int:
    return problem.sigma.power ** (problem.depth - 1)


def _jump(problem: Problem) -> float:
    """The largest change of slope of a chain."""
    return max((abs(right - left) for left, right in chains(problem)), default=0.0)


def largest_atom(problem: Problem, box: Domain, order: float) -> float:
    """At most the Lᵖ norm of some chain of an affine function."""
    centres = problem.X - _CORNER_SHARES[:, None] * box.half_sides
    design = np.column_stack([centres, np.ones(len(centres))])
    support = problem.parameters.support
    above = np.maximum(support(design), 0.0)
    below = np.maximum(support(-design), 0.0)
    if problem.sigma.power > 1:
        values = above ** _power(problem)
    else:
        left, right = np.abs(list(chains(problem))).max(axis=0)
        values = np.maximum(left * below, right * above)
    return float((values * _CORNER_SHARES ** (problem.d / order)).max())


def knot_ranges(problem: Problem, box: Domain) -> tuple[Array, Array, Array]:
    """Weights w, and for each input j and each w the interval of knots z in the box for which
    w·(x_j − z) is in B_1. It is empty where its start is past its end."""
    line = replace(problem.parameters, d=1)
    spanning = np.minimum(line.extent[-1] / problem.X.T, 2 * line.radius)
    sizes = np.column_stack([spanning * _WEIGHT_SHARES, np.full(problem.d, line.radius)])
    wanted = np.hstack([sizes, -sizes])
    low, high = (
        line.project(np.stack([wanted, np.full_like(wanted, end)], axis=-1))
        for end in (line.low, line.high)
    )
    weights = low[..., 0]
    # Only a segment with one w is sure to lie in W×B, which need not be convex.
    is_segment = (weights == high[..., 0]) & (weights != 0)
    knots = -np.stack([low[..., 1], high[..., 1]]) / np.where(is_segment, weights, 1.0)
    start = np.maximum(knots.min(axis=0), box.low[:, None])
    return (
        weights,
        start,
        np.where(is_segment, np.minimum(knots.max(axis=0), box.high[:, None]), start),
    )


def bumps(problem: Problem, box: Domain, order: float) -> Families | None:
    """For each count of inputs and of cells along each: one atom in the middle of each cell."""
    height = bump_height(problem)
    power = _power(problem)
    weights, start, end = knot_ranges(problem, box)
    usable = end > start
    if height <= 0 or not usable.any():
        return None
    halves = np.where(usable, (end - start) / 2, 1.0)
    merits = (
        power * np.log(np.abs(weights) * halves) + np.log(halves / box.half_sides[:, None]) / order
    )
    merits = -np.sort(-np.where(usable, merits, -np.inf).max(axis=1))
    inputs = counts_up_to(usable.any(axis=1).sum(), 2)[:, None]
    cells = counts_up_to(_MOST_ATOMS, 4)
    log_heights = (
        math.log(height)
        + merits[inputs.astype(int) - 1]
        - (power + 1 / order) * np.log(cells)
        - max(2 / order - 1, 0.0) * np.log(inputs)
    )
    return Families((inputs * cells).ravel(), log_heights.ravel(), order)


def bump_height(problem: Problem) -> float:
    """H: the mean of an atom against the signs ψ on its cell [−1, 1], less what the other cells
    see of it. It is not positive if σ has no such atom."""
    sigma = problem.sigma
    if sigma.power > 1:
        return _power_height(_power(problem))
    if any(sigma.at_infinity):
        return _jump(problem) * _power_height(1)
    return sigma.at_zero[1] ** (problem.depth - 2) * step_height(problem)[1]


def _power_height(power: int) -> float:
    """|½·∫ t₊^power·ψ| on [−1, 1], where ψ is the sign of Chebyshev's U of degree power + 1."""
    if power > _HIGHEST_POWER:
        return 0.0
    ends = np.maximum(np.cos(np.pi * np.arange(power + 3) / (power + 2)), 0.0)
    pieces = -np.diff(ends ** (power + 1)) / (power + 1)
    return abs(float(pieces[::2].sum() - pieces[1::2].sum())) / 2 - ROUNDING


def step_height(problem: Problem) -> tuple[float, float]:
    """The best τ and its height, for a σ that is odd, increasing and bounded."""
    value = problem.sigma.value
    tail = problem.sigma.tail
    assert tail is not None
    means = value(_CELL_ENDS[:, None] * _RIEMANN_POINTS).mean(axis=1)
    heights = (means - (tail - value(_CELL_ENDS))) / _CELL_ENDS
    return float(_CELL_ENDS[heights.argmax()]), float(heights.max())


def wave_reach(problem: Problem, box: Domain) -> float:
    """ρ: every ρ·(u·(x − centre)/half_sides + z) with ‖u‖₁ ≤ 1 and |z| ≤ 1 is in ±B_1."""
    line = replace(problem.parameters, d=1)
    if line.project(np.zeros((1, 2))).any():  # the sets that hold 0 are convex
        return 0.0
    slopes = 1 / box.half_sides
    centres = (box.low + box.high) / 2
    vertices = np.array([np.column_stack([slopes, z - slopes * centres]) for z in (-1.0, 1.0)])
    return 1 / float(np.minimum(line.gauge(vertices), line.gauge(-vertices)).max())


def waves(problem: Problem, box: Domain, order: float) -> Families | None:
    """For each highest frequency: a cosine for each integer vector up to it."""
    size = _jump(problem) * wave_reach(problem, box)
    if not size:
        return None
    frequencies = counts_up_to(_MOST_ATOMS, 4)
    vectors = np.exp(log_count_below(np.full_like(frequencies, problem.d), frequencies))
    n = np.minimum(np.ceil((vectors - 1) / 2), _MOST_ATOMS)
    exponent = min(1 - 1 / order, 1 / 2)
    log_heights = math.log(size) + np.log(2 ** (exponent - 1) / (4 * np.pi * frequencies**2))
    return Families(n, log_heights, 1 / exponent if exponent else math.inf)
