"""The metric entropy of B_L on a box, in Lᵖ."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.bounds.rounding import ranges
from varspace.common import limits
from varspace.common.checks import as_number
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.common.tolerances import FINEST, ROUNDING
from varspace.model.activations.activation import Activation, as_activation, is_built_in
from varspace.model.weights import Ball
from varspace.theory.complexity.generalisation import on_worst_point
from varspace.theory.domain import Domain, as_box
from varspace.theory.entropy.box_covers import upper_bounds
from varspace.theory.entropy.box_packings import lower_bounds
from varspace.theory.figures import Figure, table

_SMALLEST = 1 / limits.MAX_MAGNITUDE


@dataclass(frozen=True, repr=False)
class DomainEntropy:
    """Bounds on log P(ε), where P(ε) is the most functions of B_L that are more than ε apart."""

    lower_bounds: Mapping[str, float]  # by the name of each argument that applies
    upper_bounds: Mapping[str, float]
    eps: float
    ord: float
    activation: Activation
    depth: int
    box: tuple[tuple[float, ...], tuple[float, ...]]
    weights: Ball
    bias: tuple[float, float] | None  # None for the joint ball

    @property
    def lower(self) -> float:
        return max(self.lower_bounds.values())

    @property
    def upper(self) -> float:
        return min(self.upper_bounds.values())

    @property
    def d(self) -> int:
        return len(self.box[0])

    @property
    def figures(self) -> tuple[Figure, ...]:
        return (
            Figure("log P(ε) ≥", self.lower, "proven bound"),
            Figure("log P(ε) ≤", self.upper, "proven bound"),
        )

    @printable
    def __repr__(self) -> str:
        below = max(self.lower_bounds, key=self.lower_bounds.__getitem__)
        above = min(self.upper_bounds, key=self.upper_bounds.__getitem__)
        notes = [
            f"Distances are in Lᵖ with p = {self.ord:g}, for the uniform measure of mass 1. "
            "Logarithms are natural.",
            f"The best arguments are {below!r} from below and {above!r} from above.",
        ]
        if self.lower:
            notes.append(f"The bounds are a factor of {self.upper / self.lower:.3g} apart.")
        title = (
            f"Metric entropy on a box: {self.activation}, depth {self.depth}, d = {self.d}, "
            f"ε = {self.eps:g}"
        )
        return table(title, self.figures, notes)


def domain_entropy(
    eps: float,
    activation: str | Activation = "relu",
    depth: int = 2,
    box: tuple[ArrayLike, ArrayLike] = (-1, 1),
    d: int | None = None,
    ord: float = 2,
    *,
    weights: str | Ball = "l2",
    bias: tuple[float, float] | None = None,
) -> DomainEntropy:
    """Bound the log packing number of B_L in Lᵖ, for p = `ord` and the uniform measure on a box.

    The ends of `box` are numbers or vectors; `d` is 1 unless a vector says otherwise. `weights`
    and `bias` are as in `solve`.
    """
    eps = as_number(eps, option("eps"), low=_SMALLEST)
    order = _as_order(ord)
    domain = _with_volume(as_box(box, d, default_d=1))
    if not is_built_in(sigma := as_activation(activation)):
        raise InputError(
            f"the bounds rest on facts about σ that are not known for {sigma}; choose a built-in "
            "activation, or use metric_entropy on a sample"
        )
    problem = on_worst_point(domain, sigma, depth, weights, bias)
    if not ranges(problem)[0][0] <= limits.MAX_MAGNITUDE:
        raise InputError(
            f"on this box B_L may reach past the limit of {limits.MAX_MAGNITUDE:g}; make the box, "
            "W, B or the depth smaller"
        )
    # A power multiplies the rounding of w·x + b, and so of the size of the whole class.
    drift = (problem.sigma.power ** (problem.depth - 1) - 1) * ROUNDING
    above = upper_bounds(problem, domain, eps * (1 - drift), order)
    return DomainEntropy(
        lower_bounds(problem, domain, eps * (1 + drift), order),
        {name: bound * (1 + FINEST) for name, bound in above.items()},
        eps,
        order,
        sigma,
        problem.depth,
        (tuple(domain.low.tolist()), tuple(domain.high.tolist())),
        problem.weights,
        problem.bias if isinstance(problem.bias, tuple) else None,
    )


def _as_order(value: Any) -> float:
    if isinstance(value, numbers.Real) and value == math.inf:
        return math.inf
    return as_number(value, option("ord") + ", unless it is inf,", low=1)


def _with_volume(box: Domain) -> Domain:
    if (flat := np.flatnonzero(box.half_sides < _SMALLEST)).size:
        raise InputError(
            option("box") + f" has no width along input {flat[0] + 1} of {len(box.low)}; "
            "widen it, or leave that input out"
        )
    if max(np.abs(box.low).max(), np.abs(box.high).max()) > limits.MAX_MAGNITUDE:
        raise InputError(
            option("box") + f" reaches past the limit of {limits.MAX_MAGNITUDE:g}; change its units"
        )
    return box
