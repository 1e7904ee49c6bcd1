"""The worst case of R_n over a domain, and the generalisation bound that follows.

docs/mathematics/complexity.md derives both.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common.checks import Array, as_count, as_inputs, as_number
from varspace.common.errors import InputError
from varspace.common.frames import by_name
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.model.activations.activation import Activation
from varspace.model.network.network import names_of
from varspace.model.problem import Problem
from varspace.model.weights import Ball
from varspace.pricing.dictionary import atoms_of
from varspace.results.solution import Solution
from varspace.theory.complexity.peeling import peeling_bound, unit_ball
from varspace.theory.domain import Domain, as_domain
from varspace.theory.figures import Figure, risk_notes, table
from varspace.theory.trained.network import TrainedNetwork

_MOST_POINTS = 10**18  # fits a 64-bit integer
_RADII_PER_DOUBLING = 4


@dataclass(frozen=True, repr=False)
class WorstCase:
    """R_n ≤ `bound` for every n points of the domain."""

    bound: float
    n: int
    depth: int
    activation: Activation

    @property
    def figures(self) -> tuple[Figure, ...]:
        return (Figure("R_n ≤ peeling bound", self.bound, "proven bound"),)

    @printable
    def __repr__(self) -> str:
        title = f"Worst case: {self.activation}, depth {self.depth}, any {self.n:,} points"
        return table(title, self.figures)


@dataclass(frozen=True, repr=False)
class GeneralisationBound:
    """With probability 1 − δ, risk − empirical risk ≤ `bound`."""

    norm: float  # of the network
    radius: float  # the first of the radii fixed in advance that holds it
    complexity: float  # the worst-case bound on R_n of the unit ball
    terms: tuple[float, float]  # complexity and confidence
    n: int
    delta: float

    @property
    def bound(self) -> float:
        return sum(self.terms)

    @property
    def vacuous(self) -> bool:
        """Whether the bound says nothing about a loss in [0, 1]."""
        return self.bound >= 1

    @property
    def figures(self) -> tuple[Figure, ...]:
        return (
            Figure("V_L norm", self.norm, "proven bound"),
            Figure("radius in the union bound", self.radius, "exact"),
            Figure("worst-case R_n of B_L", self.complexity, "proven bound"),
            Figure("complexity term", self.terms[0], "exact"),
            Figure("confidence term", self.terms[1], "exact"),
            Figure("risk − empirical risk", self.bound, "proven bound"),
        )

    @printable
    def __repr__(self) -> str:
        notes = [
            *risk_notes(self.delta, self.vacuous),
            "The samples must be independent. σ, the depth, W, B, the units of X, the domain and "
            "the loss must have been chosen before the data were seen.",
        ]
        return table(f"Generalisation from {self.n:,} samples", self.figures, notes)


def worst_case_rademacher(
    n: int,
    activation: str | Activation = "relu",
    depth: int = 2,
    *,
    input_radius: float | None = None,
    box: tuple[ArrayLike, ArrayLike] | None = None,
    d: int | None = None,
    weights: str | Ball = "l2",
    bias: tuple[float, float] | None = None,
) -> WorstCase:
    """Bound the Rademacher complexity of B_L on any n points of a domain in d dimensions.

    The domain is ‖x‖₂ ≤ `input_radius`, or `box` = (low, high), whose ends are numbers or vectors.
    """
    n = as_count(n, option("n"), 1, _MOST_POINTS)
    domain = as_domain(input_radius, box, d)
    problem = on_worst_point(domain, activation, depth, weights, bias)
    return WorstCase(peeling_bound(problem, n), n, problem.depth, problem.activation)


def generalisation_bound(
    fit: Solution | TrainedNetwork,
    X: ArrayLike | None = None,
    *,
    delta: float,
    input_radius: float | None = None,
    box: tuple[ArrayLike, ArrayLike] | None = None,
    loss_lipschitz: float = 1,
) -> GeneralisationBound:
    """Bound risk − empirical risk for a loss in [0, 1], with a union bound over the norm.

    `fit` comes from `solve`, or from `import_network` and then needs its training inputs X. The
    domain is as in `worst_case_rademacher`, and must hold every possible input.
    """
    if as_number(delta, option("delta"), low=0, strict=True) >= 1:
        raise InputError(option("delta") + f" is a probability of failure, so below 1, not {delta}")
    slope = as_number(loss_lipschitz, option("loss_lipschitz"), low=0, strict=True)
    points, options = _sample_and_class(fit, X)
    network = fit.network
    if network.output.ndim > 1:
        raise InputError(
            "the bound rests on the Rademacher complexity of functions with one output, but this "
            f"network has {network.output.shape[1]}; fit or import one output for it"
        )
    network(points[:1])  # refuses the wrong number of columns
    if isinstance(box, tuple | list):
        box = tuple(by_name(end, names_of(network), "box") for end in box)
    domain = as_domain(input_radius, box, points.shape[1])
    n = len(points)
    domain.check_holds(points)
    problem = on_worst_point(
        domain, network.activation, network.depth, options["weights"], options["bias"]
    )
    is_rescaled = network.input_shift.any() or (network.input_scale != 1).any()
    if options.get("rescale") or is_rescaled:
        raise InputError(
            option("rescale", True)
            + " reads the class of networks off the data, which voids the bound; "
            "scale X by constants known in advance, and fit again"
        )
    if options["free"] or network.intercept or network.linear.any():
        raise InputError(
            "no norm limits a free part, which voids the bound; leave out " + option("free")
        )
    atoms_of(network, problem, "the network")  # only in normal form does `norm` bound the V_L norm

    doublings = math.log2(slope) + math.log2(network.norm) if network.norm else 0.0
    step = max(0, math.ceil(_RADII_PER_DOUBLING * doublings))
    radius = network.norm * 2 ** (step / _RADII_PER_DOUBLING - doublings) if step else 1 / slope
    complexity = peeling_bound(problem, n)
    surprise = math.log((step + 1) * (step + 2)) - math.log(delta)
    terms = (2 * slope * radius * complexity, math.sqrt(surprise / (2 * n)))
    return GeneralisationBound(network.norm, radius, complexity, terms, n, float(delta))


def _sample_and_class(fit: Any, X: ArrayLike | None) -> tuple[Array, dict[str, Any]]:
    if isinstance(fit, Solution):
        if X is not None:
            raise InputError("a solution holds its own sample; leave out X")
        return fit.X, fit.options
    if not isinstance(fit, TrainedNetwork):
        raise InputError(
            f"fit must be a result of solve or import_network, not {type(fit).__name__}"
        )
    if X is None:
        raise InputError("an imported network does not know its sample; pass its training inputs X")
    points = as_inputs(by_name(X, names_of(fit.network)))
    return points, {"weights": fit.weights, "bias": fit.bias, "free": fit.free}


def on_worst_point(
    domain: Domain, activation: str | Activation, depth: int, weights: Any, bias: Any
) -> Problem:
    """B_L on the point of the domain where every bound is largest."""
    # σ comes later, since the sizes that a power reaches at this stand-in point mean nothing.
    checked = unit_ball([0.0], weights=weights, bias=bias)
    if checked.bias == "cover":
        raise InputError(
            option("bias", "cover")
            + " reads B off the data, which voids the bound; pass an interval "
            "(low, high) chosen in advance"
        )
    point = domain.worst_point(checked.parameters)
    problem = unit_ball([point], activation=activation, depth=depth, weights=weights, bias=bias)
    if problem.sigma.on_range(np.ones(1))[1] == math.inf:
        raise InputError(
            f"the bound needs a Lipschitz constant for {problem.activation}; state one, as in "
            "Activation(name, function, lipschitz=1)"
        )
    return problem
