"""A validated problem: the data, the class of networks and the loss."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks, limits
from varspace.common.checks import Array, Indices
from varspace.common.errors import InputError
from varspace.common.messages import name_rows
from varspace.common.tolerances import EPSILON
from varspace.model import losses
from varspace.model.activation import Activation, as_activation, formulas_of
from varspace.model.formulas import Formulas
from varspace.model.losses import Loss, Margin, Squared, Within
from varspace.model.network import Network, with_ones
from varspace.model.neurons import Neurons
from varspace.model.weights import Ball, ParameterSet, as_ball, family_of

FIT_TOLERANCE = 1e-8
"""A network fits if it violates the loss's constraint by at most this times max |y|."""

Bias = tuple[float, float] | str | None


@dataclass(frozen=True, eq=False)
class Problem:
    """The arguments of `solve` that define the minimum, under the same names."""

    X: Array
    y: Array
    activation: Activation
    depth: int
    weights: Ball
    bias: Bias  # None only for the joint ball
    free: str | None
    loss: Loss
    rescale: bool

    @cached_property
    def _input_map(self) -> tuple[Array, Array]:
        if not self.rescale:
            return np.zeros(self.d), np.ones(self.d)
        low, high = self.X.min(axis=0), self.X.max(axis=0)
        return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)

    @property
    def d(self) -> int:
        return self.X.shape[1]

    @property
    def sigma(self) -> Formulas:
        return formulas_of(self.activation)

    @cached_property
    def inputs(self) -> Array:
        """X as the first layer sees it."""
        shift, scale = self._input_map
        return (self.X - shift) / scale

    @cached_property
    def design(self) -> Array:
        return with_ones(self.inputs)

    @cached_property
    def parameters(self) -> ParameterSet:
        """W×B."""
        radius = self.weights.radius
        whole = family_of(self.weights)(radius, -radius, radius, self.d)
        if isinstance(self.bias, tuple):
            return replace(whole, low=self.bias[0], high=self.bias[1])
        if self.bias == "cover":
            cover = float(whole.weight_support(self.inputs).max())
            return replace(whole, low=-cover, high=cover)
        return whole

    @cached_property
    def _free_part(self) -> tuple[Array, Array]:
        n, d = self.X.shape
        if self.free is None:
            return np.zeros((n, 0)), np.zeros((d + 1, 0))
        basis, to_theta = np.full((n, 1), n**-0.5), np.eye(d + 1)[:, -1:] * n**-0.5
        if self.free == "constant":
            return basis, to_theta
        # Shifting by a data point first is exact for clustered inputs, however far out they lie.
        shifted = self.inputs - self.inputs[0]
        mean, size = shifted.mean(axis=0), np.abs(shifted).max(axis=0)
        size = np.where(size > 0, size, 1.0)
        left, singular, right = np.linalg.svd((shifted - mean) / size, full_matrices=False)
        # A column far from 0 was rounded coarsely beside its spread.
        spans = np.ptp(self.X, axis=0)
        coarseness = (np.abs(self.X).max(axis=0)[spans > 0] / spans[spans > 0]).max(initial=1.0)
        kept = singular > 8 * EPSILON * min(coarseness, 1e4) * max(n, d) ** 0.5 * singular[0]
        slopes = right[kept].T / singular[kept] / size[:, None]
        affine = np.vstack([slopes, -(self.inputs[0] + mean) @ slopes])
        return np.hstack([basis, left[:, kept]]), np.hstack([to_theta, affine])

    @property
    def free_basis(self) -> Array:
        """Orthonormal columns that span the unpenalised part on the data."""
        return self._free_part[0]

    def distance_from_orthogonal(self, dual: Array) -> float:
        """A bound on the distance from p to a vector exactly orthogonal to the free part."""
        if self.free is None:
            return 0.0
        to_theta, terms = self._free_part[1], self.design * dual[:, None]
        sums = np.array([math.fsum(column) for column in terms.T])
        doubt = EPSILON * (
            np.abs(terms).sum(axis=0) * (np.arange(self.d + 1) < self.d) + np.abs(sums)
        )
        return 2 * float(np.linalg.norm(np.abs(sums @ to_theta) + doubt @ np.abs(to_theta)))

    @property
    def width_bounds(self) -> tuple[int, ...]:
        """N^(L − ℓ) for each hidden layer ℓ."""
        return tuple(len(self.y) ** (self.depth - layer) for layer in range(1, self.depth))

    @cached_property
    def remainder(self) -> Array:
        """What the free part leaves of y."""
        remainder = self.y
        for _ in range(2):  # the second pass removes what cancellation left of the first
            remainder = remainder - self.free_basis @ (remainder @ self.free_basis)
        return remainder

    @property
    def is_free_of_neurons(self) -> bool:
        """Whether y is the free part alone, up to rounding."""
        return bool(np.abs(self.remainder).max() <= self.rounding)

    @cached_property
    def slack(self) -> float:
        """The largest violation that still counts as a fit.

        A large free part must not widen it, beyond the rounding of that part's own terms.
        """
        most = FIT_TOLERANCE * float(np.abs(self.y).max())
        if self.free is None or isinstance(self.loss, Margin):
            return most
        terms = np.abs(self.design) @ np.abs(self._free_part[1] @ (self.y @ self.free_basis))
        rounding = 4 * self.rounding + 64 * EPSILON * terms.max()
        return min(most, float(FIT_TOLERANCE * np.abs(self.remainder).max() + rounding))

    @property
    def rounding(self) -> float:
        """The misfit that rounding alone can leave when the free part is exact."""
        return 64 * EPSILON * float(np.abs(self.y).max())

    def network(self, neurons: Neurons, output: Array, free: Array) -> Network:
        """The network with these atoms and weights, and coefficients `free` on `free_basis`."""
        first, affine = neurons.rows[0], self._free_part[1] @ free
        shift, scale = self._input_map
        return Network(
            self.activation, (first[:, :-1] + 0.0, *neurons.rows[1:]), first[:, -1] + 0.0,
            neurons.scales, output,
            intercept=float(affine[-1]), linear=affine[:-1], input_shift=shift, input_scale=scale,
        )  # fmt: skip

    def on_rows(self, rows: Indices) -> "Problem":
        """The same class of networks on fewer rows, in the units that the first layer sees."""
        bias = None if self.bias is None else (self.parameters.low, self.parameters.high)
        return replace(self, X=self.inputs[rows], y=self.y[rows], bias=bias, rescale=False)


def pose(
    X: ArrayLike,
    y: ArrayLike,
    *,
    activation: str | Activation = "relu",
    depth: int = 2,
    weights: str | Ball = "l2",
    bias: Any = None,
    free: str | None = None,
    loss: Loss = None,
    rescale: bool = False,
) -> Problem:
    """Check a user's arguments and copy them into a Problem."""
    inputs = checks.as_inputs(X)
    ball = as_ball(weights)
    if not isinstance(loss, Squared | Within | Margin | None):
        raise InputError(
            "loss must be None, varspace.Squared(penalty), varspace.Within(radius) or "
            f"varspace.Margin(), not {loss!r}"
        )
    problem = Problem(
        checks.frozen(inputs),
        checks.frozen(checks.as_targets(y, len(inputs))),
        as_activation(activation),
        checks.as_count(depth, "depth", 2, limits.MAX_DEPTH),
        ball,
        _as_bias(bias, ball),
        checks.as_choice(free, "free", (None, "constant", "affine")),
        loss,
        checks.as_flag(rescale, "rescale"),
    )
    _check_size(problem)
    _check_magnitudes(problem)
    if isinstance(loss, Margin) and (wrong := np.flatnonzero(np.abs(problem.y) != 1)).size:
        raise InputError(
            f"Margin needs labels −1 and 1, but y has others in {name_rows(wrong)}; "
            "recode them, for 0/1 labels as 2*y - 1",
            wrong,
        )
    return problem


def is_on_a_line(problem: Problem) -> bool:
    """Whether the problem is a sparse programme in the slope changes."""
    return (
        problem.d == 1
        and problem.depth == 2
        and problem.sigma.degree == 1
        and problem.weights.kind != "joint"
        and losses.interpolates(problem.loss)
    )


def is_badly_scaled(problem: Problem) -> bool:
    """Whether some input is far larger or smaller than the biases can match."""
    if problem.rescale:
        return False
    spans = np.ptp(problem.inputs, axis=0)
    if (spans > 0).any() and spans.max() > 1e3 * spans[spans > 0].min():
        return True
    size = np.abs(problem.inputs).max() * problem.weights.radius / problem.parameters.extent[-1]
    return problem.bias != "cover" and size > 0 and not 1e-2 < size < 10


def _as_bias(bias: Any, ball: Ball) -> Bias:
    if not family_of(ball).takes_bias:
        if bias is not None:
            raise InputError("weights='joint' bounds the bias together with w; leave out bias")
        return None
    if bias is None:
        return (-1.0, 1.0)
    if isinstance(bias, str) and bias == "cover":
        return "cover"
    is_sequence = isinstance(bias, tuple | list) or (isinstance(bias, np.ndarray) and bias.ndim)
    if not is_sequence or len(bias) != 2:
        raise InputError(f"bias must be None, 'cover' or a pair (low, high), not {bias!r}")
    low, high = (checks.as_number(end, "each end of bias") + 0.0 for end in bias)
    if not low <= 0 <= high:
        raise InputError(f"bias=({low:g}, {high:g}) must hold 0; pass low ≤ 0 ≤ high")
    return (low, high)


def _check_size(problem: Problem) -> None:
    n, d = problem.X.shape
    if d > limits.MAX_INPUTS:
        raise InputError(
            f"X has {d:,} columns, past the limit of {limits.MAX_INPUTS}; "
            "check that rows are points, or reduce the dimension"
        )
    most = limits.MAX_ROWS_ON_A_LINE if is_on_a_line(problem) else limits.MAX_ROWS
    if n > most:
        raise InputError(f"X has {n:,} rows, past the limit of {most:,} here; fit a subsample")


def _check_magnitudes(problem: Problem) -> None:
    sizes = {
        "X": (np.abs(problem.X).max(), "change its units"),
        "y": (np.abs(problem.y).max(), "change its units"),
        "the radius of W": (problem.weights.radius, "change the units of X instead"),
    }
    if isinstance(problem.bias, tuple):
        sizes["bias"] = (max(map(abs, problem.bias)), "change the units of X instead")
    if (power := problem.sigma.degree or 1) > 1:
        reach = float(problem.parameters.reach(problem.design).max()) or 1.0
        if abs(math.log10(reach)) * power ** (problem.depth - 1) > math.log10(limits.MAX_MAGNITUDE):
            raise InputError(
                f"at depth {problem.depth}, {problem.activation} takes these inputs outside the "
                f"limits {1 / limits.MAX_MAGNITUDE:g} to {limits.MAX_MAGNITUDE:g}; scale the "
                "inputs, W or B so that max |w·x + b| is near 1, or lower the depth"
            )
    for name, (size, remedy) in sizes.items():
        if size and not 1 / limits.MAX_MAGNITUDE <= size <= limits.MAX_MAGNITUDE:
            raise InputError(
                f"{name} has magnitude {size:.3g}, outside the limits {1 / limits.MAX_MAGNITUDE:g} "
                f"to {limits.MAX_MAGNITUDE:g}; {remedy}"
            )
