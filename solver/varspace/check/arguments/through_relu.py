"""The bound through ReLU. Chapter 14, docs/mathematics/through-relu.md."""

from collections.abc import Callable
from dataclasses import replace

from flint import arb

from varspace.check.core.activations import RELU
from varspace.check.core.duality import Dual
from varspace.check.core.exact import above
from varspace.check.core.intervals import Interval
from varspace.check.core.problem import Problem, shifted_exactly
from varspace.check.core.weights import covering
from varspace.check.core.witness import Witness

SCOPE = "a smooth activation at depth 2"

HeightByName = Callable[[str, Problem, Dual, Witness], float]


def applies(problem: Problem) -> bool:
    return problem.depth == 2 and problem.sigma.is_smooth


def height(height_by: HeightByName, problem: Problem, dual: Dual, witness: Witness) -> float:
    """H = κ·H′ + |Σ q|·min (ρ_j + κ·ρ′_j), where H′ and ρ′ are for ReLU (Lemma 14.2).

    By Lemma 14.1, an atom is a constant plus κ times a mixture of ReLU atoms. The constant meets
    only Σ q, and at any one input it is the difference of the atom and that multiple of a mixture.
    """
    kappa = problem.sigma.variation
    relu = _relu_problem(problem, witness)
    of_relu = height_by(witness.text("method"), relu, dual, witness.part("relu_"))
    largest_constant = (Interval(relu.ranges) * kappa + problem.ranges).high.min()
    return above(arb(of_relu) * kappa + abs(dual.exact.sum()) * arb(largest_constant))


def _relu_problem(problem: Problem, witness: Witness) -> Problem:
    """ReLU with covering biases, from any origin, and a ball around W (Lemma 14.1).

    For t ≥ a, σ_s(t) is a constant plus σ_s′(a)·t + ∫ ReLU(t − c) dσ_s′(c) over c > a. Those
    weights add up to at most κ in size. On the data, t and each ReLU(t − c) are a constant plus an
    atom of this problem.
    """
    weights = problem.weights
    shifted = shifted_exactly(problem.inputs, witness.floats("shift", weights.d))
    inputs = problem.inputs if shifted is None else shifted
    kind = "l2" if weights.kind in ("joint", "sphere") else weights.kind
    return replace(
        problem, inputs=inputs, sigma=RELU, weights=covering(kind, weights.radius, inputs)
    )
