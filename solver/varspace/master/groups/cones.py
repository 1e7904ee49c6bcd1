"""Pairs of points in second-order cones, and their scaling after Nesterov and Todd.

A pair is x = (t, v) with ‖v‖ < t, and z = (1, −g) with ‖g‖ < 1. At the optimum x·z = t − v·g is 0.
For an atom a, v is its row of output weights and g is Pᵀa.
"""

from dataclasses import dataclass

import numpy as np

from varspace.common.checks import Array
from varspace.model.outputs import lengths


def _dots(first: Array, second: Array) -> Array:
    return np.einsum("kt,kt->k", first, second)


@dataclass(frozen=True)
class Vectors:
    """One in each cone: a number, and the rest."""

    head: Array
    tail: Array

    def times(self, other: "Vectors") -> "Vectors":
        """The Jordan product x∘z = (x·z, x₀·z₁ + z₀·x₁)."""
        head = self.head * other.head + _dots(self.tail, other.tail)
        return Vectors(head, self.head[:, None] * other.tail + other.head[:, None] * self.tail)


@dataclass(frozen=True)
class Cones:
    """Several pairs of one size, or a change in them."""

    t: Array
    v: Array
    g: Array

    @property
    def gap(self) -> float:
        return float(self.t.sum() - np.vdot(self.v, self.g))

    @property
    def degree(self) -> float:
        """The gap on the central path, over μ."""
        return len(self.t)

    def scaling(self) -> "Scaling":
        return Scaling(self)

    def moved(self, change: "Cones", step: float) -> "Cones":
        return Cones(self.t + step * change.t, self.v + step * change.v, self.g + step * change.g)


class Scaling:
    """The matrices W with W·z = W⁻¹·x, for which W² = η·(2·w·wᵀ − diag(1, −1, …, −1)).

    Newton's equations for x∘z = μ are Δx + W²·Δz = shift. Their lower part is

        Δv = shift + η·Δg + along·w,    where along = 2·η·(w·Δg).

    So each cone adds a multiple of the identity and one term of rank 1, whatever its size.
    """

    def __init__(self, cones: Cones) -> None:
        """Raises `FloatingPointError` if rounding has taken a point to the edge of its cone."""
        self._cones = cones
        of_v = lengths(cones.v)
        of_g = lengths(cones.g)
        if not ((of_v < cones.t) & (of_g < 1)).all():
            raise FloatingPointError
        self._size_of_x = np.sqrt((cones.t - of_v) * (cones.t + of_v))
        self._size_of_z = np.sqrt((1 - of_g) * (1 + of_g))
        self.eta = self._size_of_x / self._size_of_z

        self._determinant = self._size_of_x * self._size_of_z  # of W·z
        cosh = np.maximum((cones.t - _dots(cones.v, cones.g)) / self._determinant, 1.0)
        divisor = np.sqrt(2 + 2 * cosh) * self._size_of_x
        self._head = (cones.t + self.eta) / divisor
        self.w = (cones.v + self.eta[:, None] * cones.g) / divisor[:, None]
        self.share = 2 / (1 + 2 * _dots(self.w, self.w))  # (I + 2·w·wᵀ)⁻¹ = I − share·w·wᵀ

        root = np.sqrt(self._determinant)
        gamma = np.sqrt((1 + cosh) / 2)
        x_head = cones.t / self._size_of_x
        z_head = 1 / self._size_of_z
        of_x = (gamma + z_head) / self._size_of_x
        of_z = (gamma + x_head) / self._size_of_z
        tail = of_x[:, None] * cones.v - of_z[:, None] * cones.g
        self._middle = Vectors(root * gamma, tail * (root / (x_head + z_head + 2 * gamma))[:, None])

    def given_slopes(self, shift: Vectors, slopes: Array, along: Array) -> Cones:
        """The change with this Δg. `along` is huge times tiny, so the caller solves for it."""
        weights = shift.tail + self.eta[:, None] * slopes + along[:, None] * self.w
        return Cones(shift.head + along * self._head, weights, slopes)

    def given_weights(self, shift: Vectors, weights: Array) -> Cones:
        """The change with this Δv."""
        moved = weights - shift.tail
        along = self.share * _dots(self.w, moved)
        return Cones(shift.head + along * self._head, weights, self.slopes_for(moved))

    def slopes_for(self, moved: Array) -> Array:
        """The Δg that moves v so far beyond its shift."""
        along = self.share * _dots(self.w, moved)
        return (moved - along[:, None] * self.w) / self.eta[:, None]

    def to_the_optimum(self) -> Vectors:
        """The shift for x∘z = 0."""
        return Vectors(-self._cones.t, -self._cones.v)

    def to_the_path(self, mu: float, trial: Cones) -> Vectors:
        """The shift for x∘z = μ, with the second-order term of a trial step (Mehrotra)."""
        cones = self._cones
        of_x, of_z = self._scaled(trial)
        second_order = self._stretched(self._over_the_middle(of_x.times(of_z)), 1.0)
        pull = mu / self._size_of_z**2
        return Vectors(
            pull - cones.t - second_order.head,
            pull[:, None] * cones.g - cones.v - second_order.tail,
        )

    def longest_step(self, change: Cones) -> float:
        """Before x or z leaves its cone."""
        steepest = max(self._inverse_step(each) for each in self._scaled(change))
        return 1 / steepest if steepest > 0 else np.inf

    def _scaled(self, change: Cones) -> tuple[Vectors, Vectors]:
        """W⁻¹·Δx and W·Δz."""
        of_z = Vectors(np.zeros(len(change.t)), -change.g)
        return self._stretched(Vectors(change.t, change.v), -1.0), self._stretched(of_z, 1.0)

    def _stretched(self, vectors: Vectors, power: float) -> Vectors:
        """W or W⁻¹ times these, for a power of 1 or −1."""
        along = _dots(self.w, vectors.tail)
        factor = np.sqrt(self.eta) ** power
        head = self._head * vectors.head + power * along
        tail = vectors.tail + (power * vectors.head + along / (1 + self._head))[:, None] * self.w
        return Vectors(factor * head, factor[:, None] * tail)

    def _over_the_middle(self, vectors: Vectors) -> Vectors:
        """The u with (W·z)∘u = vectors."""
        middle = self._middle
        head = (middle.head * vectors.head - _dots(middle.tail, vectors.tail)) / self._determinant
        return Vectors(head, (vectors.tail - head[:, None] * middle.tail) / middle.head[:, None])

    def _inverse_step(self, change: Vectors) -> float:
        """For a scaled change. A Lorentz map takes W·z to (1, 0), from where a step (ρ₀, ρ₁) meets
        the edge at the length 1/(‖ρ₁‖ − ρ₀)."""
        middle = self._middle
        root = np.sqrt(self._determinant)
        head = (middle.head * change.head - _dots(middle.tail, change.tail)) / root
        tail = change.tail - ((head + change.head) / (middle.head + root))[:, None] * middle.tail
        return float(((lengths(tail) - head) / root).max())
