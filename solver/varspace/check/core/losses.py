"""The losses. Each gives a lower end from a dual, and an upper end from a network.

The lower ends are in chapter 3, docs/mathematics/duality.md, and the upper ends in chapter 4,
docs/mathematics/upper-end.md. Here f_i is the value of a network f at row i, and λ is the penalty.
With several outputs f_i is a vector, and products and squares are summed over the outputs.
To add a loss, write a subclass of `Loss` or of `Penalised`, and list it in LOSSES.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from flint import arb, fmpq

from varspace.check.core import duality, repair
from varspace.check.core.entries import Entry
from varspace.check.core.exact import above, balls, below, rational, rationals
from varspace.check.core.intervals import Array
from varspace.check.core.network import Evaluation
from varspace.check.core.outputs import squared_length, times
from varspace.check.core.problem import Problem
from varspace.check.core.witness import Witness


@dataclass(frozen=True)
class Loss(ABC):
    """Its fields are the numbers in the file's section "loss". No objective may be below 0."""

    takes_labels: ClassVar[bool] = False  # then each y_i is ±1, and each y_i·q_i is at least 0
    takes_classes: ClassVar[bool] = False  # then each y_i has a 1 at its class, and otherwise 0

    @property
    def takes_several_outputs(self) -> bool:
        return False

    @classmethod
    def read(cls, stored: Entry) -> Self:
        """Unless a loss says otherwise, each of its fields is a finite number of at least 0."""
        names = [field.name for field in fields(cls)]
        entries = stored.section("kind", *names)
        return cls(**{name: entries[name].number(least=0) for name in names})

    def orthogonal(self, problem: Problem, dual: Array) -> Array:
        """Rationals near these doubles that are orthogonal to the free part, and suit the loss."""
        if self.takes_classes:
            return duality.orthogonal_for_classes(problem, dual)
        if self.takes_labels:
            return duality.orthogonal_for_labels(problem, dual)
        return duality.orthogonal(problem, dual)

    @abstractmethod
    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """A ball that holds a lower bound on the objective of every network f.

        `dual` has a rational q_i for each row, `height` is a positive and finite H, and every f has
        Σ q_i·f_i ≤ H·‖f‖.
        """

    @abstractmethod
    def upper_end(self, problem: Problem, network: Evaluation, witness: Witness) -> arb:
        """A ball that holds an upper bound on the objective of a network that meets the loss."""


class Pooled(NamedTuple):
    """The rows of each input as one (Lemma 3.3).

    Rows with one input share their value f_j, so Σ ω_i·(y_i − f_i)² is the scatter plus
    Σ mass_j·(mean_j − f_j)². The cross terms vanish, since each mean is the weighted one.
    """

    masses: Array  # the total weight at each input, as rationals
    means: Array  # the weighted mean of the targets there, as rationals
    scatter: arb  # Σ ω_i·(y_i − mean)²

    @staticmethod
    def of(problem: Problem) -> "Pooled":
        y = rationals(problem.y)
        weights = rationals(problem.row_weights)
        masses = problem.totals(weights)
        means = times(1 / masses, problem.totals(times(weights, y)))
        deviations = y - means[problem.input_of_row]
        return Pooled(masses, means, scatter=balls(times(weights, deviations**2)).sum())

    def gain(self, totals: Array) -> arb:
        """Σ q_j·mean_j"""
        return balls(totals * self.means).sum()

    def square(self, totals: Array) -> arb:
        """Σ q_j²/mass_j"""
        return balls(times(1 / self.masses, totals * totals)).sum()


@dataclass(frozen=True)
class Within(Loss):
    """The least ‖f‖ with a residual y − f of at most r. Interpolation is r = 0.

    The residual is measured by Σ ω_i·|y_i − f_i|, by √(Σ ω_i·(y_i − f_i)²) or by max |y_i − f_i|.
    """

    radius: float  # r
    order: float  # 1, 2 or ∞

    @classmethod
    def read(cls, stored: Entry) -> Self:
        entries = stored.section("kind", "radius", "ord")
        radius = entries["radius"].number(least=0)
        order = entries["ord"].number_or_inf(least=1)
        if order not in (1, 2, math.inf):
            entries["ord"].refuse('1, 2 or "inf"')
        return cls(radius, order if radius else math.inf)  # at r = 0, all norms say the same

    @property
    def takes_several_outputs(self) -> bool:
        return self.order == 2 or self.radius == 0

    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """‖f‖ ≥ (the least q·f over the values f within r of y)/H (Lemma 3.4).

        By Hölder's inequality, q·f = q·y − q·(y − f) is at least q·y less r times the dual norm of
        q. In ℓ² the rows are pooled first, which leaves r² less the scatter for the residual.
        """
        radius = rational(self.radius)
        if self.order == 2:
            pooled = Pooled.of(problem)
            totals = problem.totals(dual)
            squared_radius = max(above(radius * radius - pooled.scatter), 0.0)
            least = pooled.gain(totals) - (squared_radius * pooled.square(totals)).sqrt()
            return least / height
        dual_norm = _shares(problem, dual).max() if self.order == 1 else abs(dual).sum()
        return arb((dual * rationals(problem.y)).sum() - radius * dual_norm) / height

    def upper_end(self, problem: Problem, network: Evaluation, witness: Witness) -> arb:
        """The norm of the network, plus that of a repair (Lemma 4.7).

        The network misses the constraint by rounding. Some correction of its values meets it, and a
        repair is a second network that takes those values. The norm of a sum is at most the sum of
        the norms.
        """
        spare = repair.spare_columns(problem, witness)
        if spare is not None:
            network = repair.with_spare_output(network, spare, witness)
        if self.order == math.inf:
            correction = self._nearest_correction(problem, network.values)
        else:
            correction = self._stated_correction(problem, network.values, witness)
        if correction is None:
            return arb(math.inf)
        return network.norm + repair.cost(problem, correction, spare)

    def _nearest_correction(self, problem: Problem, values: Array) -> Array | None:
        """It leaves a value that all rows of its input allow, and moves any other to the nearest
        double that they allow. It is None if there is no such double."""
        y = balls(problem.y)
        is_allowed = np.ones(values.shape, bool)
        is_near = abs(values[problem.input_of_row] - y) <= self.radius
        np.logical_and.at(is_allowed, problem.input_of_row, is_near)

        lowest = np.full(values.shape, -np.inf)
        highest = np.full(values.shape, np.inf)
        np.maximum.at(lowest, problem.input_of_row, np.vectorize(above)(y - self.radius))
        np.minimum.at(highest, problem.input_of_row, np.vectorize(below)(y + self.radius))
        if not (is_allowed | (lowest <= highest)).all():
            return None
        nearest = balls(np.clip(values.astype(float), lowest, highest))
        return np.where(is_allowed, arb(0), nearest - values)

    def _stated_correction(self, problem: Problem, values: Array, witness: Witness) -> Array | None:
        """The witness's correction, or else 0, if the constraint is sure to hold with it."""
        correction = balls(np.zeros(values.shape))
        if witness.has("correction"):
            correction = balls(witness.floats("correction", *values.shape))
        residual = (values + correction)[problem.input_of_row] - balls(problem.y)
        power = int(self.order)
        total = times(balls(problem.row_weights), abs(residual) ** power).sum()
        is_met = total <= arb(self.radius) ** power
        return correction if is_met else None


INTERPOLATION = Within(radius=0.0, order=math.inf)


@dataclass(frozen=True)
class Margin(Loss):
    """The least ‖f‖ with every y_i·f_i ≥ 1."""

    takes_labels = True

    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """‖f‖ ≥ q·y/H (Lemma 3.5), since q_i·f_i = (y_i·q_i)·(y_i·f_i) ≥ y_i·q_i."""
        return arb(dual @ rationals(problem.y)) / height

    def upper_end(self, problem: Problem, network: Evaluation, witness: Witness) -> arb:
        """The norm over the least margin (Lemma 4.6): f over that margin meets the constraint."""
        margins = network.values[problem.input_of_row] * balls(problem.y)
        least = min(map(below, margins))
        return network.norm / least if least > 0 else arb(math.inf)


@dataclass(frozen=True)
class Penalised(Loss):
    """The least Σ ω_i·row_loss(f_i, y_i) + λ·‖f‖.

    Every lower end starts from Lemma 3.6: if 0 ≤ c ≤ λ/H, then λ·‖f‖ ≥ c·q·f. So the objective is
    at least the sum, over the rows, of the least that ω_i·row_loss(v, y_i) + c·q_i·v can be.
    """

    penalty: float  # λ

    @abstractmethod
    def row_loss(self, f: Any, y: Any) -> arb:
        """Of balls, or of vectors of balls if there are several outputs."""

    def upper_end(self, problem: Problem, network: Evaluation, witness: Witness) -> arb:
        """The network's own objective (Lemma 4.5), since there is no constraint to meet."""
        row_losses = map(self.row_loss, network.values[problem.input_of_row], balls(problem.y))
        return balls(problem.row_weights) @ list(row_losses) + network.norm * self.penalty

    def multiple(self, height: float, wanted: Any) -> float:
        """A double c with 0 ≤ c ≤ λ/H, which is near `wanted` if it can be, and not above it."""
        largest = below(arb(self.penalty) / height)
        return max(min(largest, below(wanted)), 0.0)

    def multiple_within_weights(self, problem: Problem, dual: Array, height: float) -> float:
        """The largest such c for which every c·|q_i| is at most ω_i."""
        largest_share = _shares(problem, dual).max()
        return self.multiple(height, 1 / largest_share) if largest_share else 0.0

    def stated_multiple(
        self, problem: Problem, dual: Array, height: float, witness: Witness
    ) -> fmpq:
        """Under an entropy the largest such c need not be the best, so the witness may name a
        smaller one."""
        c = self.multiple_within_weights(problem, dual, height)
        if witness.has("multiple"):
            c = float(np.clip(witness.floats("multiple"), 0.0, c))
        return rational(c)


@dataclass(frozen=True)
class Squared(Penalised):
    @property
    def takes_several_outputs(self) -> bool:
        return True

    def row_loss(self, f: Any, y: Any) -> arb:
        return squared_length(f - y) / 2

    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """The objective is at least scatter/2 + c·Σ q_j·mean_j − c²·Σ q_j²/2mass_j (Lemma 3.7).

        After pooling, mass·(mean − v)²/2 + c·q·v is least at v = mean − c·q/mass. The bound is a
        parabola in c, which is highest at gain/square.
        """
        pooled = Pooled.of(problem)
        totals = problem.totals(dual)
        gain = pooled.gain(totals)
        square = pooled.square(totals)
        c = self.multiple(height, gain / square) if totals.any() else 0.0
        return pooled.scatter / 2 + c * (gain - c * square / 2)


@dataclass(frozen=True)
class Absolute(Penalised):
    def row_loss(self, f: arb, y: arb) -> arb:
        return abs(f - y)

    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """The objective is at least c·q·y, if every c·|q_i| ≤ ω_i (Lemma 3.8).

        Then ω·|v − y| ≥ c·q·(y − v) for every v.
        """
        c = self.multiple_within_weights(problem, dual, height)
        return c * arb(dual @ rationals(problem.y))


@dataclass(frozen=True)
class Hinge(Absolute):
    """Its lower end is that of the absolute loss (Lemma 3.8).

    If 0 ≤ c·y·q ≤ ω, then ω·max(1 − y·v, 0) ≥ c·y·q·(1 − y·v) = c·q·(y − v) for every v.
    """

    takes_labels = True

    def row_loss(self, f: arb, y: arb) -> arb:
        return (1 - y * f).max(0)


@dataclass(frozen=True)
class Logistic(Penalised):
    takes_labels = True

    def row_loss(self, f: arb, y: arb) -> arb:
        return (-y * f).exp().log1p()

    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """The objective is at least Σ ω_i·entropy(π_i), if π_i = c·|q_i|/ω_i ≤ 1 (Lemma 3.9).

        The least of log(1 + e^−z) + π·z over all z is the entropy of the distribution (π, 1 − π).
        """
        c = self.stated_multiple(problem, dual, height, witness)
        probabilities = _shares(problem, dual) * c
        return balls(problem.row_weights) @ [_entropy([pi, 1 - pi]) for pi in probabilities]


@dataclass(frozen=True)
class Softmax(Penalised):
    takes_classes = True

    @property
    def takes_several_outputs(self) -> bool:
        return True

    def row_loss(self, f: Array, y: Array) -> arb:
        """log Σ_t exp(f_t − f·y), where f·y is the output of the row's own class."""
        return np.exp(f - f @ y).sum().log()

    def lower_end(self, problem: Problem, dual: Array, height: float, witness: Witness) -> arb:
        """The objective is at least Σ ω_i·entropy(Q_i), with Q_i = y_i − c·q_i/ω_i (Lemma 16.3).

        For a distribution Q, the least of log Σ exp v_t − Q·v over all v is the entropy of Q. If
        some Q_i is no distribution, the bound is 0.
        """
        c = self.stated_multiple(problem, dual, height, witness)
        rows = rationals(problem.y) - times(c / rationals(problem.row_weights), dual)
        if (rows < 0).any() or (rows.sum(axis=1) != 1).any():
            return arb(0)
        return balls(problem.row_weights) @ list(map(_entropy, rows))


def _shares(problem: Problem, dual: Array) -> Array:
    """|q_i|/ω_i, as rationals."""
    return times(1 / rationals(problem.row_weights), abs(dual))


def _entropy(distribution: Iterable[fmpq]) -> arb:
    """−Σ π·log π, where 0·log 0 is 0."""
    return -sum(pi * arb(pi).log() for pi in distribution if pi)


LOSSES: dict[str, type[Loss]] = {
    "within": Within,
    "margin": Margin,
    "squared": Squared,
    "absolute": Absolute,
    "hinge": Hinge,
    "logistic": Logistic,
    "softmax": Softmax,
}
"""By the "kind" that a saved fit gives."""
