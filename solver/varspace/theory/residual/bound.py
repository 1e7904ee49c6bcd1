"""A generalisation bound for residual ReLU networks: docs/mathematics/residual-networks.md."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import log_expit, logsumexp

from varspace.common.checks import Array, as_count, as_number, finite_array
from varspace.common.errors import InputError
from varspace.common.messages import joined, option
from varspace.common.printing import printable
from varspace.theory.figures import Figure, exp, risk_notes, table

_LOG_2 = math.log(2)
_MOST_WIDTH = 10**18  # fits a 64-bit integer


@dataclass(frozen=True, repr=False)
class ResidualBound:
    """With probability 1 − δ, risk − empirical risk ≤ `bound` for every network of the class.

    What grows exponentially with depth is kept as a natural logarithm. The properties that undo
    it give inf or 0 outside the range of floats.
    """

    log_hidden: tuple[float, ...]  # bounds on ‖h_0‖₂, …, ‖h_L‖₂
    log_Q: float
    log_plain_product: float
    log_K: float
    log_tau: float
    log_covering: float  # log N_τ
    terms: tuple[float, float, float]  # discretisation, complexity and confidence
    delta: float
    from_weights: bool = False  # the norms were read off a network, not fixed in advance

    @property
    def bound(self) -> float:
        return sum(self.terms)

    @property
    def vacuous(self) -> bool:
        """Whether the bound says nothing about a loss in [0, 1]."""
        return self.bound >= 1

    @property
    def hidden(self) -> tuple[float, ...]:
        return tuple(map(exp, self.log_hidden))

    @property
    def Q(self) -> float:
        return exp(self.log_Q)

    @property
    def plain_product(self) -> float:
        """Π a_l·b_l, which replaces Q without the skip connections."""
        return exp(self.log_plain_product)

    @property
    def K(self) -> float:
        return exp(self.log_K)

    @property
    def tau(self) -> float:
        return exp(self.log_tau)

    @property
    def figures(self) -> tuple[Figure, ...]:
        return (
            Figure.from_log("last hidden state ‖h_L‖₂", self.log_hidden[-1], "proven bound"),
            Figure.from_log("Q = Π (1 + a·b)", self.log_Q, "exact"),
            Figure.from_log("plain network's Π a·b", self.log_plain_product, "exact"),
            Figure.from_log("sensitivity to the weights K", self.log_K, "proven bound"),
            Figure.from_log("resolution τ", self.log_tau, "exact"),
            Figure("log covering number log N_τ", self.log_covering, "proven bound"),
            Figure("discretisation term", self.terms[0], "exact"),
            Figure("complexity term", self.terms[1], "exact"),
            Figure("confidence term", self.terms[2], "exact"),
            Figure(
                "risk − empirical risk",
                self.bound,
                "estimate" if self.from_weights else "proven bound",
            ),
        )

    @printable
    def __repr__(self) -> str:
        notes = risk_notes(self.delta, self.vacuous)
        if self.from_weights:
            notes.append(
                "The norms were read off the weights. The theorem needs them, and J, fixed in "
                "advance: for weights trained on the sample, the last figure is not proven."
            )
        return table(f"Residual network, blocks: {len(self.log_hidden) - 1}", self.figures, notes)


@dataclass(frozen=True)
class _Cover:
    """The parameters as a product of Euclidean balls."""

    dimensions: Array
    log_diameters: Array

    def log_size(self, log_tau: float) -> float:
        return float(self.dimensions @ np.logaddexp(0.0, self.log_diameters - log_tau))

    def log_decline(self, log_tau: float) -> float:
        """The logarithm of −d log N_τ / d log τ."""
        return float(logsumexp(np.log(self.dimensions) + log_expit(self.log_diameters - log_tau)))


def residual_bound(
    *,
    a: ArrayLike,
    b: ArrayLike,
    frobenius_a: ArrayLike,
    frobenius_b: ArrayLike,
    width: int,
    output_norm: float,
    input_radius: float,
    n: int | float,
    delta: float,
    loss_lipschitz: float = 1,
    tau: float | None = None,
) -> ResidualBound:
    """The bound for h_l = h_{l−1} + B_l·ReLU(A_l·h_{l−1}) and f = w·h_L, on `n` samples.

    `a` and `b` bound the spectral norms of A_l and B_l, one entry per block; a single number
    stands for every block. All the bounds must be fixed before the data are seen.
    `tau=None` takes the resolution τ that gives the least bound.
    """
    log_a, log_b, log_fa, log_fb = _per_block(
        a=a, b=b, frobenius_a=frobenius_a, frobenius_b=frobenius_b
    )
    m = float(as_count(width, option("width"), 1, _MOST_WIDTH))
    log_c = _log_positive(output_norm, option("output_norm"))
    log_radius = _log_positive(input_radius, option("input_radius"))
    log_lipschitz = _log_positive(loss_lipschitz, option("loss_lipschitz"))
    log_n = math.log(
        as_count(int(n) if isinstance(n, float) and n.is_integer() else n, option("n"), 1)
    )
    log_delta = _log_positive(delta, option("delta"))
    if log_delta >= 0:
        raise InputError(
            option("delta") + f" is a probability of failure, not {delta!r}; pass 0 < delta < 1"
        )

    log_q = np.logaddexp(0.0, log_a + log_b)
    log_growth = np.append(0.0, np.cumsum(log_q))
    log_shares = np.append(0.0, log_c + np.logaddexp(log_a, log_b) - log_q)
    log_k = float(log_radius + log_growth[-1] + logsumexp(log_shares))
    cover = _Cover(
        np.append(m, np.full(2 * len(log_q), m * m)), _LOG_2 + np.hstack([log_c, log_fa, log_fb])
    )
    log_slope = _LOG_2 + log_lipschitz + log_k
    log_tau = _best(cover, log_slope, log_n) if tau is None else _log_positive(tau, option("tau"))
    log_covering = cover.log_size(log_tau)
    root_of_inverse_n = math.exp(-log_n / 2)
    return ResidualBound(
        log_hidden=tuple((log_radius + log_growth).tolist()),
        log_Q=float(log_growth[-1]),
        log_plain_product=float((log_a + log_b).sum()),
        log_K=log_k,
        log_tau=log_tau,
        log_covering=log_covering,
        terms=(
            exp(log_slope + log_tau),
            2 * math.sqrt(2 * (_LOG_2 + log_covering)) * root_of_inverse_n,
            math.sqrt(-log_delta / 2) * root_of_inverse_n,
        ),
        delta=float(delta),
    )


def _best(cover: _Cover, log_slope: float, log_n: float) -> float:
    """The log τ at which the first term grows as fast as the second falls."""

    def log_ratio(log_tau: float) -> float:
        spread = math.log((_LOG_2 + cover.log_size(log_tau)) / 2) + log_n
        return log_slope + log_tau + spread / 2 - cover.log_decline(log_tau)

    # Its slope is at least 1/2, so it has one root, and that is within this reach of 0.
    reach = 2 * abs(log_ratio(0.0)) + 1
    return float(brentq(log_ratio, -reach, reach))


def _log_positive(value: Any, name: str) -> float:
    return math.log(as_number(value, name, low=0.0, strict=True))


def _per_block(**norms: ArrayLike) -> list[Array]:
    """The logarithms of the norm bounds, each with one entry per block."""
    arrays = {name: finite_array(values, option(name)) for name, values in norms.items()}
    for name, array in arrays.items():
        if array.ndim > 1 or not array.size or (array < 0).any():
            raise InputError(
                option(name) + " must hold one norm bound of at least 0 for each block"
            )
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        counts = joined(", ", (option(name) + f" has {count}" for name, count in lengths.items()))
        raise InputError("the numbers of blocks differ (" + counts + "); pass one entry per block")
    blocks = max(lengths.values(), default=1)
    with np.errstate(divide="ignore"):
        return [np.log(np.broadcast_to(array, blocks)) for array in arrays.values()]
