"""The Rademacher complexity of B_L, bounded by peeling layers: docs/mathematics/complexity.md."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.bounds.rounding import ranges
from varspace.common.checks import Array, as_sample
from varspace.common.errors import InputError
from varspace.common.limits import MAX_ROWS
from varspace.common.tolerances import ROUNDING
from varspace.model.posing import pose_literally
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet
from varspace.model.weights.norms import norm
from varspace.theory.covers import covers
from varspace.theory.trained.layers import length

_ROUNDING = 1 + 100 * ROUNDING  # keeps a bound above its sums over rows and products over layers


def unit_ball(X: ArrayLike, **options: Any) -> Problem:
    """B_L on the points X, checked as `solve` checks it."""
    if (n := len(as_sample(X))) > MAX_ROWS:  # `solve` takes more only where a programme is banded
        raise InputError(f"X has {n:,} rows, past the limit of {MAX_ROWS:,} here; use a subsample")
    return pose_literally(X, np.zeros(n), **options)


def peeling_bound(problem: Problem, copies: int = 1) -> float:
    """A bound on R_N for the problem's points, each taken `copies` times. It may be inf."""
    errors, widths = peeling_terms(problem)
    return float((errors + widths / math.sqrt(copies)).min())


def peeling_terms(problem: Problem) -> tuple[Array, Array]:
    """For each cover of the scales: how far B_L can be from the networks that use only that cover,
    and the bound on R_N for those networks."""
    n = len(problem.X)
    hidden = problem.depth - 1
    reach = problem.parameters.reach(problem.design)
    product = ranges(problem)[1]
    if not reach.any():
        return np.zeros(1), np.zeros(1)
    if not math.isfinite(product):
        return np.zeros(1), np.full(1, math.inf)
    log_sizes, errors = covers(problem.activation)
    # Each layer's π_ℓ·η_ℓ is the same, so one size of cover serves them all.
    approximation = hidden * reach.max() * errors / problem.sigma.lipschitz
    deviation = np.sqrt(2 * hidden * (math.log(2) + log_sizes)) * length(reach)
    width = (mean_support(problem.parameters, problem.design) + deviation) / n
    with np.errstate(over="ignore"):
        return product * approximation * _ROUNDING, product * width * _ROUNDING


def range_bound(problem: Problem) -> float:
    """The mean over the points of a bound on |f(x_i)|, which bounds R_N too."""
    return float(ranges(problem)[0].mean()) * _ROUNDING


def mean_support(parameters: ParameterSet, design: Array) -> float:
    """A bound on the mean of support(Σ ε_i·(x_i, 1)) over random signs ε.

    By Jensen's inequality, the mean of ‖Σ ε_i·v_i‖₂ is at most √(Σ ‖v_i‖₂²). That serves for the
    whole vector, or for each coordinate. Massart's lemma bounds the largest coordinate.
    """
    if not parameters.takes_bias:
        return parameters.radius * float(norm(design.ravel(), 2))
    columns = norm(design[:, :-1].T, 2)
    dual_norm = float(norm(columns, 2) if parameters.order <= 2 else columns.sum())
    if parameters.order == 1:
        by_massart = math.sqrt(2 * math.log(2 * parameters.d)) * float(columns.max())
        dual_norm = min(dual_norm, by_massart)
    of_bias = (parameters.high - parameters.low) / 2 * math.sqrt(len(design))
    return parameters.radius * dual_norm + of_bias
