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
from varspace.check.reading import free_inputs, with_ties
from varspace.check.witness import Refusal

_ORDERS, _DUALS = {"l1": 1, "l2": 2, "linf": math.inf}, {"l1": math.inf, "l2": 2, "linf": 1}
_DEGREES = {None: -1, "constant": 0, "affine": 1}
LABELLED = ("margin", "hinge", "logistic")
_LOSSES = {kind: {"penalty"} for kind in ("squared", "absolute", "hinge", "logistic")}
_LOSSES |= {"within": {"radius", "ord"}, "margin": set()}  # the numbers that each one has
_ENTRIES = {"activation", "depth", "weights", "bias", "free", "loss", "rescale", "sample_weight"}
_ENTRIES |= {"reading"}


def _norms(rows: Array, order: float) -> Array:
    """Of each row, as a ball."""
    if order == 2:
        return np.sqrt((ball(rows) * ball(rows)).sum(axis=1))
    return ball(abs(rows)).sum(axis=1) if order == 1 else ball(abs(rows).max(axis=1))


class WeightSet:
    """W×B. Bounds on heights work in ξ = θ/extent, which puts it in the cube [−1, 1]^(d + 1)."""

    def __init__(self, kind: str, radius: float, bias: Any, inputs: Array) -> None:
        # The sphere lies in its ball, so an argument need not tell them apart.
        self.kind, self.is_sphere = "l2" if kind == "sphere" else kind, kind == "sphere"
        self.d, self.radius, ones = inputs.shape[1], radius, np.ones(inputs.shape[1])
        if bias == "cover":  # B = [−C, C], where C is the largest w·x
            sizes = _norms(inputs, _DUALS[self.kind]) * arb(radius)
            outer, inner = ((-c, c) for c in (max(map(above, sizes)), max(map(below, sizes))))
        else:
            outer = inner = float(bias[0]), float(bias[1])
        (self.low, self.high), self.inner = outer, inner  # B lies in one, and holds the other
        self.extent = np.append(radius * ones, max(self.high, -self.low))
        low, high = (arb(end) / (self.extent[-1] or 1.0) for end in outer)
        self.corners = np.append(-ones, below(low)), np.append(ones, above(high))  # of a box, in ξ

    def support(self, vectors: Interval) -> Array:
        """At least sup v·ξ, for each v along the last axis. A missing last entry is 0."""
        if self.kind == "joint":
            return vectors.norm(2)
        of_weights, bias = vectors[..., : self.d].norm(_DUALS[self.kind]), vectors[..., self.d :]
        of_bias = np.maximum(*((bias * corner[-1]).high for corner in self.corners))
        return (Interval(of_weights) + of_bias.sum(axis=-1)).high

    def reach(self, vectors: Interval) -> Array:
        """At least sup |v·ξ|."""
        return np.maximum(self.support(vectors), self.support(-vectors))

    def placed(self, theta: Array) -> tuple[Array, Array]:
        """Rows of c·(W×B) and their c ≥ 0, as balls. They are the rows θ, but for any bias that
        no c allows. Rounding can do that to a neuron on the sphere, or at the end of B nearer 0."""
        (low, high), rows, order = self.inner, ball(theta), _ORDERS.get(self.kind, 2)
        sizes = _norms(theta if self.kind == "joint" else theta[:, :-1], order) / self.radius
        for k, bias in enumerate(rows[:, -1]):
            if not self.is_sphere:  # in a ball, c may be raised until B reaches the bias
                shares = [bias / end for end in (min(low, 0), max(high, 0)) if end]
                sizes[k] = arb(max(map(above, [sizes[k], *shares])))
            rows[k, -1] = bias.max(low * sizes[k]).min(high * sizes[k])
        return rows, sizes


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
    free_inputs: tuple[int, ...]  # the columns that they may use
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
        x, n = rational(self.inputs), len(self.inputs)
        powers = range(self.degree + 1)
        terms = [c for k in powers for c in combinations_with_replacement(self.free_inputs, k)]
        columns = [x[:, list(term)].prod(axis=1, initial=rational(1)) for term in terms]
        return np.array(columns, object).reshape(-1, n).T

    def totals(self, values: Array) -> Array:
        """Of a number for each row of the data, at each distinct input."""
        found = np.full(len(self.inputs), 0 * values[0])
        np.add.at(found, self.place, values)
        return found


def read(document: dict[str, Any]) -> Problem:
    """It refuses whatever the arguments of this package do not cover."""
    stored, named = document["problem"], document["problem"]["activation"]
    kind, radius = stored["weights"]["kind"], float(stored["weights"]["radius"])
    loss = stored["loss"] or {"kind": "within", "radius": 0, "ord": math.inf}
    numbers = {name: float(value) for name, value in loss.items() if name != "kind"}
    X, y, free = np.array(stored["X"], float), np.array(stored["y"], float), stored["free"]
    weights, depth = np.array(stored.get("sample_weight") or [1] * len(y), float), stored["depth"]
    bias = (-radius, radius) if kind == "joint" else stored["bias"]
    if not (named["built_in"] and (sigma := activation(named["name"], named["parameters"]))):
        raise Refusal("the checker has no formula for this activation")
    for is_covered, what in (
        (kind in (*_ORDERS, "joint", "sphere"), f"the weight set {kind!r}"),
        (bias == "cover" or bias[0] <= bias[1], "an empty interval of biases"),
        (set(numbers) == _LOSSES.get(loss["kind"]), "this loss"),
        (X.ndim == 2 and X.shape[:1] == y.shape == weights.shape, "data of these shapes"),
        (loss["kind"] not in LABELLED or (abs(y[weights > 0]) == 1).all(), "labels other than ±1"),
        (radius > 0 and min(*weights, *numbers.values(), depth - 2) >= 0, "these numbers"),
        (numbers.get("ord", 1) in _ORDERS.values(), "this norm of the residual"),
        (set(stored) <= _ENTRIES | {"X", "y", "x_names", "y_name"}, "entries newer than itself"),
    ):
        if not is_covered:
            raise Refusal(f"the checker has no argument for {what}")
    loss = loss | numbers | ({} if numbers.get("radius") else {"ord": math.inf})
    rows = np.flatnonzero(weights)
    X, y, weights = with_ties(stored, X)[rows], y[rows], weights[rows]
    degree = free["degree"] if isinstance(free, dict) else _DEGREES[free]
    if stored["rescale"]:  # the problem is on the rounded result
        low, high = X.min(axis=0), X.max(axis=0)
        is_constant = high - low <= 16 * U * abs(X).max(axis=0)
        X = (X - (low + high) / 2) / np.where(is_constant, 1.0, (high - low) / 2)
    elif depth == 2 and bias == "cover" and sigma.gap is None and degree >= sigma.power - 1:
        # With every knot and free polynomials of degree m − 1, no shift changes the minimum.
        X = shifted(X, np.array(document["network"]["input_shift"], float).reshape(X.shape[1]))
    inputs, place = np.unique(X + 0.0, axis=0, return_inverse=True)
    box = WeightSet(kind, radius, bias, inputs)
    used = free_inputs(stored, box.d)
    return Problem(inputs, rows, place.ravel(), y, weights, sigma, depth, box, degree, used, loss)


def shifted(inputs: Array, shift: Array) -> Array:
    """The inputs less the shift if no digit is lost, and otherwise the inputs."""
    moved = np.nan_to_num(inputs - shift)
    is_exact = shift.any() and (rational(moved) + rational(shift) == rational(inputs)).all()
    return moved if is_exact else inputs
