"""The lower end, by weak duality.

If q is orthogonal to the free part and |q·a| ≤ H for all atoms a, then every network f has
q·f(X) ≤ H·norm(f). Each loss turns that into a bound on its objective.
"""

import math

import numpy as np
from flint import arb

from varspace.check.arithmetic import Array, above, ball, below, matrix, rational, solution
from varspace.check.problem import LABELLED, Problem
from varspace.check.witness import Witness


def orthogonal(problem: Problem, dual: Array) -> Array:
    """Rationals near the dual that are exactly orthogonal to the free part.

    Each entry moves in proportion to its room, so that under labels it keeps its sign.
    """
    room = problem.row_weights
    if problem.loss["kind"] in LABELLED:
        room = np.maximum(dual * problem.y, 0.0)
        dual = room * problem.y
    dual, room, free = rational(dual), rational(room), problem.monomials
    # The normal equations of least squares, which always have a solution.
    columns = np.column_stack([free * problem.totals(room)[:, None], problem.totals(dual)])
    return dual - room * (free @ solution(matrix(free.T) * matrix(columns)))[problem.place]


def lower_end(problem: Problem, dual: Array, height: float, witness: Witness) -> float:
    """From an orthogonal dual of this height."""
    kind, y, weights = problem.loss["kind"], rational(problem.y), rational(problem.row_weights)
    if kind == "squared":
        return _squared(problem, dual, height)
    if not dual.any() or height == math.inf or (kind in LABELLED and (dual * y < 0).any()):
        return 0.0
    gain, height = arb(dual @ y), max(height, math.ulp(0.0))
    if kind in ("margin", "within"):
        value = (gain if kind == "margin" else _within(problem, dual, y, weights)) / height
        return max(below(value), 0.0)
    # Any multiple of the dual serves whose height is at most the penalty.
    multiple = below(arb(problem.loss["penalty"]) / height)
    shares = abs(dual) / weights  # of the steepest slope of each row's loss
    multiple = max(min(multiple, below(1 / shares.max())), 0.0)
    if kind != "logistic":
        return max(below(multiple * gain), 0.0)
    shares = shares * rational(np.clip(witness.floats("multiple"), 0.0, multiple))
    entropies = [-sum(s * arb(s).log() for s in (share, 1 - share) if s) for share in shares]
    return max(below(ball(weights) @ entropies), 0.0)


def _within(problem: Problem, dual: Array, y: Array, weights: Array) -> arb:
    """A lower bound on q·f over the fitted values f in the ball around y."""
    radius, order = rational(problem.loss["radius"]), problem.loss["ord"]
    if order != 2:
        length = (abs(dual) / weights).max() if order == 1 else abs(dual).sum()
        return arb(dual @ y - radius * length)
    means, masses, scatter = _pooled(problem)
    totals = problem.totals(dual)
    left = arb(max(above(radius * radius - scatter), 0.0))
    return ball(totals * means).sum() - (left * ball(totals * totals / masses).sum()).sqrt()


def _squared(problem: Problem, dual: Array, height: float) -> float:
    """Half the scatter, plus the dual objective of the pooled problem at the best multiple."""
    means, masses, scatter = _pooled(problem)
    totals = problem.totals(dual)
    value = scatter / 2
    if totals.any() and height < math.inf:
        gain = arb(totals @ means)
        square = ball(totals * totals / masses).sum()
        most = below(arb(problem.loss["penalty"]) / max(height, math.ulp(0.0)))
        multiple = max(min(most, below(gain / square)), 0.0)
        value += multiple * (gain - multiple * square / 2)
    return max(below(value), 0.0)


def _pooled(problem: Problem) -> tuple[Array, Array, arb]:
    """The mean target and the total weight at each input, and the scatter Σω·(y − mean)².

    Rows with one input share f, so Σω·(y − f)² is the scatter plus Σ mass·(mean − f)².
    """
    y, weights = rational(problem.y), rational(problem.row_weights)
    masses = problem.totals(weights)
    means = problem.totals(weights * y) / masses
    return means, masses, ball(weights * (y - means[problem.place]) ** 2).sum()
