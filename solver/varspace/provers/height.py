"""What every proof method returns, and the allowance for rounding that they share."""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem


@dataclass(frozen=True)
class Height:
    """A proven bound on h_L(p) before rounding is allowed for, possibly inf; and any atoms found
    above the goal, which belong in the master."""

    bound: float
    violators: Neurons | None = None


def ranges(problem: Problem) -> tuple[Array, float]:
    """A bound on |a_i| over all atoms for each row, and the product Π of the layers' Lipschitz
    constants. Both may be inf."""
    reach, product, sigma = problem.parameters.reach(problem.design), np.float64(1), problem.sigma
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(problem.depth - 1):
            if sigma.degree is not None and sigma.degree > 1:
                product *= sigma.degree * reach.max() ** (sigma.degree - 1)
                reach = reach**sigma.degree
            else:
                product *= sigma.lipschitz
                reach = np.where(reach > 0, reach * sigma.lipschitz, 0.0)
    return reach, float(product)


def rounding_margin(problem: Problem, dual: Array) -> float:
    """Added to every computed H: the worst case of a sum of its terms, each off by 64 ulps."""
    used = dual != 0
    return float(
        (used.sum() + 64 + problem.d) * EPSILON * np.abs(dual[used]) @ ranges(problem)[0][used]
    )
