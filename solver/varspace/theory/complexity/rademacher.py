"""The empirical Rademacher complexity of B_L, measured by the pricing oracle."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import limits
from varspace.common.checks import Array, as_count, frozen
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.engine.heights import highest_atoms
from varspace.model.activations.activation import Activation
from varspace.model.arrangement import subset_masks
from varspace.model.problem import Bias
from varspace.model.weights import Ball
from varspace.theory.complexity.peeling import peeling_bound, range_bound, unit_ball
from varspace.theory.figures import Figure, Kind, table
from varspace.theory.trained.layers import length


@dataclass(frozen=True, eq=False, repr=False)
class Rademacher:
    """R_N = E h_L(ε)/N over random signs ε."""

    estimate: float  # the mean of `values`
    standard_error: float  # of the choice of signs alone; 0 when they are `enumerated`
    bound: float  # proven, by peeling layers; inf for your own σ without a Lipschitz constant
    range_bound: float  # proven, from the largest values at the points; lower on few points
    exact: bool  # whether every value is proven to `tol`; if not, they are from below
    enumerated: bool  # whether `signs` holds every sign vector, up to ε ↔ −ε
    stopped: bool  # whether the time limit cut a search or a proof short
    n: int
    depth: int
    activation: Activation
    signs: Array  # one ε per row
    values: Array  # h_L(ε)/N as attained by an atom
    upper_values: Array  # proven bounds on h_L(ε)/N

    @property
    def figures(self) -> tuple[Figure, ...]:
        kind: Kind = "exact" if self.exact and self.enumerated else "estimate"
        return (
            Figure("R_N" if self.exact else "R_N, from below", self.estimate, kind),
            Figure("standard error", self.standard_error, kind),
            Figure("R_N ≤ peeling bound", self.bound, "proven bound"),
            Figure("R_N ≤ mean range", self.range_bound, "proven bound"),
        )

    @printable
    def __repr__(self) -> str:
        count = len(self.signs)
        notes = [
            f"The mean is over all {count:,} sign vectors, up to ε ↔ −ε."
            if self.enumerated
            else f"The mean is over {count:,} random sign vectors.",
            "The highest atom is proven for each."
            if self.exact
            else "The highest atoms come from search and are not all proven. With proven bounds "
            f"in their place, the mean is {self.upper_values.mean():.7g}.",
        ]
        if self.stopped:
            notes.append(
                "The time limit cut the work short; raise "
                + option("time_limit")
                + ", or lower "
                + option("samples")
                + "."
            )
        title = f"Rademacher complexity: {self.activation}, depth {self.depth}, {self.n:,} points"
        return table(title, self.figures, notes)


def rademacher(
    X: ArrayLike,
    activation: str | Activation = "relu",
    depth: int = 2,
    *,
    samples: int = 200,
    seed: int = 0,
    weights: str | Ball = "l2",
    bias: Bias = None,
    rescale: bool = False,
    proof: str = "auto",
    tol: float = 1e-6,
    time_limit: float = 60.0,
) -> Rademacher:
    """Estimate and bound the empirical Rademacher complexity of the unit ball B_L on the points X.

    The mean is over `samples` random sign vectors, which depend only on `seed` and N, or over all
    2^(N−1) if there are no more. proof="auto" proves the highest atoms when that is quick, "full"
    wherever a method exists, and "none" skips it. Other options are as in `solve`.
    """
    problem = unit_ball(
        X, activation=activation, depth=depth, weights=weights, bias=bias, rescale=rescale
    )
    settings = Settings(proof=proof, tol=tol, time_limit=time_limit, seed=seed)
    n = len(problem.X)
    samples = as_count(
        samples, option("samples"), 2, min(limits.MAX_ATOMS, limits.MAX_MATRIX_ENTRIES // n)
    )
    enumerated = 2 ** (n - 1) <= samples
    if enumerated:
        flips = subset_masks(np.arange(2 ** (n - 1)), n)
    else:
        flips = np.random.default_rng(settings.seed).random((samples, n)) < 0.5
    signs = np.where(flips, -1.0, 1.0)
    with one_blas_thread():
        heights = highest_atoms(problem, signs, settings)
    values = np.array([height.found for height in heights]) / n
    spread = 0.0 if enumerated else float(length(values - values.mean()))
    return Rademacher(
        estimate=float(values.mean()),
        standard_error=spread / math.sqrt(samples * (samples - 1)),
        bound=peeling_bound(problem),
        range_bound=range_bound(problem),
        exact=all(height.is_proven for height in heights),
        enumerated=enumerated,
        stopped=any(height.is_stopped for height in heights),
        n=n,
        depth=problem.depth,
        activation=problem.activation,
        signs=frozen(signs),
        values=frozen(values),
        upper_values=frozen([height.bound / n for height in heights]),
    )
