"""The one route to a lower bound: a dual p that meets the loss's constraints, and a proven H."""

import math
from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.tolerances import EPSILON
from varspace.master.rows import without
from varspace.model import losses
from varspace.model.losses import Margin, Squared
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers import boxes, cheap, deep_patterns, line, patterns
from varspace.provers.height import Height, ranges, rounding_margin

METHODS = {
    "none": "no argument beyond 0",
    "lipschitz": "the Lipschitz constant",
    "variation": "the total variation of slopes",
    "patterns": "exact pricing over every activation pattern",
    "line": "exact pricing over every knot",
    "boxes": "branch and bound over weights, biases and scales",
}

# The work, by `proof` option, past which a method is not tried: about 15 seconds, or an hour.
_PATTERN_WORK = {"auto": 3e7, "full": 3e9}
_BOX_WORK = {"auto": 2e8, "full": math.inf}

# H is stored this much higher, so that another machine's rounding reproves it.
_PORTABILITY = 1e-9
_STALL = 3e-8  # and this, if the goal allows, where a second interior-point run may end short
_UNDERFLOW = 1e-200  # of max |p|: relative margins say nothing about subnormal numbers


@dataclass(frozen=True)
class Certificate:
    """h_L(dual) ≤ height, by the named method."""

    method: str
    dual: Array
    height: float

    @staticmethod
    def trivial(problem: Problem) -> "Certificate":
        return Certificate("none", np.zeros(len(problem.y)), 0.0)


def admissible(problem: Problem, dual: Array) -> Array:
    """The dual nudged to be orthogonal to the free part and, for Margin, to have the signs of y."""
    basis, y = problem.free_basis, problem.y
    if not isinstance(problem.loss, Margin):
        return without(basis, dual)
    size = np.maximum(dual * y, 0.0)
    for _ in range(3 if basis.shape[1] and size.any() else 0):
        size = np.maximum(size, 1e3 * EPSILON * np.linalg.norm(size))
        root = np.sqrt(size)
        size = size - root * np.linalg.lstsq(basis.T * root * y, (size * y) @ basis)[0]
    return np.maximum(size, 0.0) * y


def _allowances(problem: Problem, dual: Array) -> tuple[float, float]:
    """What rounding can add to H, and take from the dual's objective."""
    distance = problem.distance_from_orthogonal(dual)
    if isinstance(problem.loss, Margin) and (dual * problem.y).min() < distance:
        return math.inf, math.inf  # the exactly orthogonal dual might have a wrong sign
    reach = float(np.linalg.norm(ranges(problem)[0])) * distance if distance else 0.0
    size = np.linalg.norm(problem.y) + getattr(problem.loss, "radius", 0.0) * len(dual) ** 0.5
    slip = distance * size + 4 * EPSILON * np.abs(dual) @ np.abs(problem.y)
    return rounding_margin(problem, dual) + reach, float(slip)


def lower_bound(problem: Problem, certificate: Certificate) -> float:
    """The bound on the objective that follows from a certificate."""
    dual = certificate.dual
    if not dual.any():
        return 0.0
    height = certificate.height + _UNDERFLOW * float(np.abs(dual).max())
    if certificate.method == "line":
        return line.lower_bound(problem, dual, height)
    margin, slip = _allowances(problem, dual)
    if not (height := height + margin) < math.inf:
        return 0.0
    return losses.dual_value(problem.loss, problem.y, dual, height, slip)


def height_needed(problem: Problem, dual: Array, bound: float) -> float:
    """The largest proven height from which this dual gives `bound`; at most 0 if there is none."""
    margin, slip = _allowances(problem, dual)
    loss, y = problem.loss, problem.y
    if isinstance(loss, Squared):
        gain, square = float(dual @ y) - slip, float(dual @ dual)
        room = gain**2 - 2 * square * bound
        height = loss.penalty * (gain + math.sqrt(room)) / (2 * bound) if room >= 0 else 0.0
    else:
        height = losses.dual_value(loss, y, dual, 1.0, slip) / bound
    return (height - margin) / (1 + 2 * _PORTABILITY)


def cheap_certificate(problem: Problem, duals: list[Array]) -> Certificate:
    """The best of the bounds that need no search, on these duals and the classical ones."""
    found = [Certificate.trivial(problem)]
    for candidate in (*duals, *cheap.simple_duals(problem)):
        dual = admissible(problem, candidate)
        for method in ("lipschitz", "variation") if dual.any() else ():
            height = measure(problem, method, dual, 0.0, Clock()).bound * (1 + 1e-12)
            if height < math.inf:
                found.append(Certificate(method, dual, height))
    bounds = [lower_bound(problem, certificate) for certificate in found]
    return found[int(np.argmax(np.where(np.isfinite(bounds), bounds, 0.0)))]


def full_method(problem: Problem, dual: Array, proof: str) -> str | None:
    """The method that can close the gap with the effort that `proof` allows, if any."""
    sigma = problem.sigma
    if proof == "none" or not dual.any():
        return None
    if sigma.degree == 1 and problem.depth <= 3:
        work = (patterns if problem.depth == 2 else deep_patterns).work(problem, dual)
        return "patterns" if work <= _PATTERN_WORK[proof] else None
    if sigma.envelope is None or problem.depth > 2:
        return None
    rows = len(patterns.merged_rows(problem, dual)[1])
    most_rows = {1: 1000, 2: 150, 3: 12} if proof == "auto" else dict.fromkeys(range(7), 10**6)
    return "boxes" if rows <= most_rows.get(problem.d, 0) else None


def measure(
    problem: Problem, method: str, dual: Array, goal: float, clock: Clock, proof: str = "full"
) -> Height:
    """A proven bound on h_L(dual), which need be no lower than `goal`."""
    if method == "lipschitz":
        return Height(cheap.lipschitz_height(problem, dual))
    if method == "variation":
        return Height(cheap.variation_height(problem, dual))
    if method == "line":
        return Height(line.height(problem, dual))
    if not patterns.merged_rows(problem, dual)[1].size:
        return Height(0.0)
    if method == full_method(problem, dual, "full") == "boxes":
        return boxes.height(problem, dual, goal, clock, _BOX_WORK[proof])
    if method == full_method(problem, dual, "full") == "patterns":
        return (patterns if problem.depth == 2 else deep_patterns).height(
            problem, dual, goal, clock
        )
    return Height(math.inf)


def prove(
    problem: Problem, method: str, dual: Array, goal: float, clock: Clock, proof: str
) -> tuple[Certificate, Neurons | None]:
    """A certificate for an admissible dual, and the atoms that stood in the way of the goal."""
    height = measure(problem, method, dual, goal, clock, proof)
    if not height.bound < math.inf:
        return Certificate.trivial(problem), height.violators
    bound = height.bound
    if method == "patterns" and problem.depth == 2 and patterns.work(problem, dual):
        bound = max(bound, min(bound * (1 + _STALL), goal))
    return Certificate(method, dual, bound * (1 + _PORTABILITY)), height.violators
