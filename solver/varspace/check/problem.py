"""The problem whose minimum is enclosed. Every double of the saved fit is an exact number."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from flint import arb

from varspace.check.activations import Activation, activation
from varspace.check.arithmetic import Array, Interval, U, above, ball, below, joined, rational
from varspace.check.witness import Refusal

_ORDERS = {"l1": (1, math.inf), "l2": (2, 2), "linf": (math.inf, 1), "joint": (2, 2)}  # and duals
_DEGREES = {None: -1, "constant": 0, "affine": 1}
LABELLED, PENALISED = ("margin", "hinge", "logistic"), ("squared", "absolute", "hinge", "logistic")
_ENTRIES = {"X", "y", "x_names", "y_name", "sample_weight"}
_ENTRIES |= {"activation", "depth", "weights", "bias", "free", "loss", "rescale"}


@dataclass(frozen=True)
class WeightSet:
    """W×B. Bounds on heights work in ξ = θ/extent, which puts it in the cube [−1, 1]^(d + 1)."""

    kind: str
    d: int
    radius: float
    low: float  # B lies within these ends, and holds the inner ones. They differ for "cover"
    high: float
    inner: tuple[float, float]

    @staticmethod
    def covering(kind: str, radius: float, inputs: Array) -> "WeightSet":
        """B = [−C, C], where C is the largest w·x."""
        sizes, order = abs(ball(inputs)), _ORDERS[kind][1]
        if order == 2:
            sizes = np.sqrt((sizes * sizes).sum(axis=1))
        sizes = (sizes.sum(axis=1) if order == 1 else sizes.ravel()) * arb(radius)
        outer, inner = max(map(above, sizes)), max(map(below, sizes))
        return WeightSet(kind, inputs.shape[1], radius, -outer, outer, (-inner, inner))

    @cached_property
    def extent(self) -> Array:
        return np.append(np.full(self.d, self.radius), max(self.high, -self.low))

    @cached_property
    def corners(self) -> tuple[Array, Array]:
        """Of a box around the set, in ξ."""
        size, ones = self.extent[-1] or 1.0, np.ones(self.d)
        low, high = below(arb(self.low) / size), above(arb(self.high) / size)
        return np.append(-ones, low), np.append(ones, high)

    def support(self, vectors: Interval) -> Array:
        """At least sup v·ξ, for each v along the last axis. A missing last entry is 0."""
        if self.kind == "joint":
            return vectors.norm(2)
        of_weights, bias = (
            vectors[..., : self.d].norm(_ORDERS[self.kind][1]),
            vectors[..., self.d :],
        )
        of_bias = np.maximum(*((bias * corner[-1]).high for corner in self.corners))
        return (Interval(of_weights) + of_bias.sum(axis=-1)).high

    def reach(self, vectors: Interval) -> Array:
        """At least sup |v·ξ|."""
        return np.maximum(self.support(vectors), self.support(-vectors))

    def gauge(self, theta: Array) -> Array:
        """For each row θ, a number c with θ in c·(W×B); ∞ if there is none."""
        scaled, bias = Interval(theta) / self.radius, theta[:, -1]
        if self.kind == "joint":
            return scaled.norm(2)
        of_bias = (Interval(abs(bias)) / abs(np.where(bias > 0, *self.inner[::-1]))).high
        return np.maximum(scaled[:, :-1].norm(_ORDERS[self.kind][0]), np.where(bias, of_bias, 0))


@dataclass(frozen=True)
class Problem:
    inputs: Array  # the distinct rows that the first layer sees, in lexicographic order
    rows: Array  # those of the data whose weight is above 0; the others are dropped
    place: Array  # of each of them among the inputs
    y: Array
    row_weights: Array
    sigma: Activation
    depth: int
    weights: WeightSet
    degree: int  # of the free polynomials; −1 if there are none
    loss: dict[str, Any]  # interpolation is a radius of 0 in ℓ∞

    @cached_property
    def design(self) -> Interval:
        """The rows a_i = (x_i, 1)·extent, so that a neuron's input is a_i·ξ."""
        return joined([self.inputs, np.ones((len(self.inputs), 1))], 1) * self.weights.extent

    @cached_property
    def ranges(self) -> tuple[Array, float]:
        """A bound on all atoms at each input, and the product of the layers' Lipschitz bounds."""
        reach, product, m = Interval(self.weights.reach(self.design)), Interval(1), self.sigma.power
        for _ in range(self.depth - 1):
            product = product * self.sigma.lipschitz * m * Interval(reach.high.max()) ** (m - 1)
            reach = reach**m * self.sigma.lipschitz
        return reach.high, float(product.high)

    @cached_property
    def monomials(self) -> Array:
        """The free functions at the inputs, as rationals, one in each column."""
        x, (n, d) = rational(self.inputs), self.inputs.shape
        terms = (
            c for k in range(self.degree + 1) for c in combinations_with_replacement(range(d), k)
        )
        columns = [x[:, list(term)].prod(axis=1, initial=rational(1)) for term in terms]
        return np.array(columns, object).reshape(-1, n).T

    def totals(self, values: Array) -> Array:
        """Of a number for each row of the data, at each distinct input."""
        found = np.full(len(self.inputs), 0 * values[0])
        np.add.at(found, self.place, values)
        return found


def read(document: dict[str, Any]) -> Problem:
    stored, free = document["problem"], document["problem"]["free"]
    X, y = np.array(stored["X"], float), np.array(stored["y"], float)
    kind, radius = stored["weights"]["kind"], float(stored["weights"]["radius"])
    loss = stored["loss"] or {"kind": "within", "radius": 0.0}
    if loss["kind"] == "within":
        loss = loss | {"ord": float(loss["ord"]) if loss["radius"] else math.inf}
    if document["version"] > 2 or set(stored) - _ENTRIES:
        raise Refusal("the problem has entries that are newer than the checker")
    if loss["kind"] not in ("within", *LABELLED, *PENALISED):
        raise Refusal(f"the checker has no argument for the loss {loss['kind']!r}")
    if not (named := stored["activation"])["built_in"]:
        raise Refusal("it knows only the built-in activations; samples of your σ do not bound it")
    if kind not in _ORDERS:
        raise Refusal(f"the checker has no argument for the weight set {kind!r}")
    row_weights = np.array(stored.get("sample_weight") or np.ones(len(y)), float)
    rows = np.flatnonzero(row_weights > 0)
    X, y, row_weights = X[rows], y[rows], row_weights[rows]
    sigma, degree = activation(named["name"], named["parameters"]), _degree(free)
    seen = _seen(X, document, sigma.is_kinked and degree >= 0)
    inputs, place = np.unique(seen + 0.0, axis=0, return_inverse=True)
    if stored["bias"] == "cover":
        weights = WeightSet.covering(kind, radius, inputs)
    else:
        low, high = (-radius, radius) if kind == "joint" else map(float, stored["bias"])
        if not low <= 0 <= high:
            raise Refusal("the checker has no argument for an interval of biases that lacks 0")
        weights = WeightSet(kind, X.shape[1], radius, low, high, (low, high))
    depth = stored["depth"]
    return Problem(inputs, rows, place.ravel(), y, row_weights, sigma, depth, weights, degree, loss)


def _degree(free: Any) -> int:
    return free["degree"] if isinstance(free, dict) else _DEGREES[free]


def _seen(X: Array, document: dict[str, Any], is_kinked_with_constant: bool) -> Array:
    """X as the first layer sees it. Rescaled inputs are rounded, and the problem is on those."""
    stored, network = document["problem"], document["network"]
    shift, span = np.array(network["input_shift"], float), np.ptp(X, axis=0)
    if stored["rescale"]:
        scale = np.where(span > 16 * U * abs(X).max(axis=0), span / 2, 1.0)
        return (X - (X.min(axis=0) + X.max(axis=0)) / 2) / scale
    # With every knot and a free constant, an exact shift leaves the minimum as it is.
    if stored["depth"] == 2 and stored["bias"] == "cover" and is_kinked_with_constant:
        return shifted(X, shift)
    return X


def shifted(inputs: Array, shift: Array) -> Array:
    """The inputs less the shift if no digit is lost, and otherwise the inputs."""
    moved = inputs - shift
    is_exact = shift.any() and np.isfinite(moved).all()
    return (
        moved
        if is_exact and (rational(moved) + rational(shift) == rational(inputs)).all()
        else inputs
    )
