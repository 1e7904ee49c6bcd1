"""The value p·σ_s(Xθ) of a neuron as a function of its parameters, and the faces it moves on.

Coordinates are ξ = θ/extent, which puts the set in the unit cube, and τ = log s.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array, Indices, Mask
from varspace.common.tolerances import FINEST, NOISE, TINY
from varspace.model.activations.activation import normalized
from varspace.model.activations.formulas import Formulas, kink
from varspace.model.weights import ParameterSet
from varspace.model.weights.base import TOUCHING
from varspace.model.weights.catalogue import L1

DEPENDENT = NOISE
"""A pinned point with at most this share of its squared length in a face cannot narrow it."""

_MOST_SQUARED = 32  # coordinates up to which the products x_i·x_iᵀ are small enough to keep


class Jets(NamedTuple):
    """The atom a = σ(st)/s, and its derivatives by its input t and by τ. Each is (K, N)."""

    value: Array
    by_t: Array
    by_tau: Array
    by_t_t: Array
    by_t_tau: Array
    by_tau_tau: Array


class Face(NamedTuple):
    """A face of W×B for each of K neurons."""

    projector: Array  # (K, n, n), onto the directions that stay on it
    curvature: Array  # (K, n), which it adds to each coordinate of minus the Hessian


@dataclass(frozen=True)
class Landscape:
    """Neurons over `features`: (N, n) if they share their inputs, (K, N, n) if each has its own."""

    sigma: Formulas
    features: Array
    unit: ParameterSet

    @staticmethod
    def first_layer(sigma: Formulas, design: Array, parameters: ParameterSet) -> "Landscape":
        return Landscape(sigma, design * parameters.extent, parameters.in_unit_coordinates())

    @staticmethod
    def over_atoms(sigma: Formulas, pool: Array, columns: Indices) -> "Landscape":
        """Neuron k sees the pool's columns[k]. Its last coordinate is a bias fixed at 0."""
        features = np.pad(pool.T[columns].transpose(0, 2, 1), ((0, 0), (0, 0), (0, 1)))
        return Landscape(sigma, features, L1(1.0, 0.0, 0.0, columns.shape[1]))

    @cached_property
    def size(self) -> float:
        """The largest input that a neuron can get."""
        return float(self.unit.reach(self.features).max()) or 1.0

    @cached_property
    def _squares(self) -> Array:
        products = self.features[:, :, None] * self.features[:, None, :]
        return products.reshape(len(self.features), -1)

    @cached_property
    def columns(self) -> Array:
        """The features as kernels take them: (1, n, N) or (K, n, N)."""
        return np.array(np.swapaxes(self.features, -1, -2), order="C", ndmin=3)

    def of(self, neurons: Indices | Mask | slice) -> "Landscape":
        return self if self.features.ndim == 2 else replace(self, features=self.features[neurons])

    def inputs(self, xi: Array) -> Array:
        """t = Xξ, of shape (K, N)."""
        if self.features.ndim == 2:
            return xi @ self.features.T
        return (self.features @ xi[:, :, None])[:, :, 0]

    def pull(self, weights: Array) -> Array:
        """Σ_i weights_ki·x_i"""
        if self.features.ndim == 2:
            return weights @ self.features
        return (weights[:, None, :] @ self.features)[:, 0]

    def gram(self, weights: Array) -> Array:
        """Σ_i weights_ki·x_i·x_iᵀ"""
        n = self.features.shape[-1]
        if self.features.ndim == 2 and n <= _MOST_SQUARED:
            return (weights @ self._squares).reshape(-1, n, n)
        return np.swapaxes(self.features * weights[:, :, None], 1, 2) @ self.features

    def atoms(self, xi: Array, scales: Array) -> Array:
        """σ_s(Xξ), of shape (K, N)."""
        return normalized(self.sigma, self.inputs(xi), scales[:, None])

    def jets(self, xi: Array, scales: Array) -> Jets:
        """With z = st: a_t = σ′, a_τ = (zσ′ − σ)/s, a_tt = sσ″, a_tτ = zσ″, a_ττ = t·a_tτ − a_τ."""
        t = self.inputs(xi)
        sigma = self.sigma
        if sigma.degree is not None:
            value, first, second = sigma.jet(t)
            return Jets(value, first, 0 * t, second, 0 * t, 0 * t)
        is_limit = (scales == 0) | (scales == np.inf)
        s = np.where(is_limit, 1.0, scales)[:, None]
        z = s * t
        value, first, second = sigma.jet(z)
        by_tau = (z * first - value) / s
        mixed = z * second
        jets = Jets(value / s, first, by_tau, s * second, mixed, t * mixed - by_tau)
        if is_limit.any():
            for part in (jets.by_tau, jets.by_t_t, jets.by_t_tau, jets.by_tau_tau):
                part[is_limit] = 0.0
            for end, (left, right) in ((0.0, sigma.at_zero), (np.inf, sigma.at_infinity)):
                at_end = scales == end
                jets.value[at_end] = kink((left, right), t[at_end])
                jets.by_t[at_end] = np.where(t[at_end] > 0, right, left)
        return jets

    def expansion(self, duals: Array, jets: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        """p·a with its gradient and Hessian in (ξ, τ)."""
        terms = Jets(*(duals * part for part in jets))
        n = self.features.shape[-1]
        gradient = np.column_stack([self.pull(terms.by_t), terms.by_tau.sum(axis=1)])
        hessian = np.empty((len(gradient), n + 1, n + 1))
        hessian[:, :n, :n] = self.gram(terms.by_t_t)
        hessian[:, :n, n] = hessian[:, n, :n] = self.pull(terms.by_t_tau)
        hessian[:, n, n] = terms.by_tau_tau.sum(axis=1)
        return terms.value.sum(axis=1), gradient, hessian

    def has_kink(self, scales: Array) -> Mask:
        """Whether each neuron's slope jumps at 0."""
        sigma = self.sigma
        at_zero, at_infinity = (ends[0] != ends[1] for ends in (sigma.at_zero, sigma.at_infinity))
        return np.where(scales == np.inf, at_infinity, at_zero)

    def face(self, xi: Array, push: Array) -> Face:
        """The face that each ξ is pushed against. With no push, it lies in all that ξ touches."""
        unit = self.unit
        low, high = unit.corners
        held = (xi >= high - TOUCHING) & (push >= 0) | (xi <= low + TOUCHING) & (push <= 0)
        normal = np.zeros_like(xi)
        curvature = np.zeros_like(xi)
        if not unit.is_box:
            ball = slice(unit.geometry.size)
            force = np.einsum("ki,ki->k", push[:, ball], xi[:, ball])[:, None]
            against = (unit.gauges(xi)[0][:, None] >= 1 - TOUCHING) & (force >= 0)
            against |= unit.is_hollow
            parts = _on_surface(unit, xi[:, ball], push[:, ball], force)
            held[:, ball], normal[:, ball], curvature[:, ball] = (against * part for part in parts)
            lengths = np.linalg.norm(normal, axis=1, keepdims=True)
            normal /= np.where(lengths > 0, lengths, 1.0)
        projector = -normal[:, :, None] * normal[:, None, :]
        np.einsum("kii->ki", projector)[...] += ~held
        return Face(projector, curvature)

    def pin(self, xi: Array, projector: Array, pinned: Mask) -> tuple[Array, Array]:
        """ξ moved to make the inputs at pinned points 0, and faces narrowed to keep them 0.

        The move is the least-squares one within the face: (PGP)⁺·PGξ, for the projector P and the
        Gram matrix G of the pinned points at length 1.
        """
        if not pinned.any():
            return xi, projector
        weights = pinned / np.maximum((self.features**2).sum(axis=-1), TINY)
        stiffness, axes = np.linalg.eigh(projector @ self.gram(weights) @ projector)
        is_held = stiffness > DEPENDENT
        give = np.where(is_held, 1 / np.where(is_held, stiffness, 1.0), 0.0)
        force = self.pull(weights * self.inputs(xi))[:, None, :] @ projector @ axes
        shift = (axes @ (give * force[:, 0])[:, :, None])[:, :, 0]
        return xi - shift, projector - (axes * is_held[:, None, :]) @ np.swapaxes(axes, 1, 2)

    def retract(self, xi: Array, scales: Array) -> tuple[Array, Array]:
        """Onto the boundary, by σ_s(c·t) = c·σ_cs(t) from inside."""
        xi, gauge = self.unit.to_boundary(self.unit.project(xi))
        return xi, self.sigma.effective(scales * gauge)


def _on_surface(
    unit: ParameterSet, inside: Array, push: Array, force: Array
) -> tuple[Mask, Array, Array]:
    """On the ball's surface: the coordinates held fixed, the normal and the curvature.

    `force` is push·ξ, the multiplier of the ball. On the ℓ¹ ball, a coordinate stays at 0 unless
    its push exceeds that.
    """
    if unit.order == 1:
        at_zero = np.abs(inside) <= FINEST
        held = at_zero & (np.abs(push) <= force)
        return held, np.sign(np.where(at_zero, push, inside)) * ~held, np.zeros_like(force)
    is_curved = not unit.is_polytope  # the sphere of one input is two points
    return np.zeros(inside.shape, bool), inside, force * is_curved


def with_scale(projector: Array, curvature: Array, scale_moves: Mask) -> tuple[Array, Array]:
    """A face's projector and curvature, extended to (ξ, τ)."""
    count, size = curvature.shape
    extended, bend = np.zeros((2, count, size + 1, size + 1))
    extended[:, :-1, :-1] = projector
    extended[:, -1, -1] = scale_moves
    bend[:, range(size), range(size)] = curvature
    return extended, bend
