"""A problem: the data, the class of networks, the free part and the loss."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON, FIT, ROUNDING
from varspace.model.activations.activation import Activation, formulas_of
from varspace.model.activations.formulas import Formulas
from varspace.model.free.base import FreePart, FreeSpan, spans_of, without
from varspace.model.losses import Loss, Penalised, as_argument
from varspace.model.losses.misfit import Constraint, Misfit
from varspace.model.network.network import Network, free_terms_of, with_constant_added, with_ones
from varspace.model.network.neurons import Neurons
from varspace.model.outputs import length, lengths, principal_axes
from varspace.model.ties import are_whole
from varspace.model.weights import Ball, ParameterSet, family_of

Bias = tuple[float, float] | str | None

_OFFSET_ULPS = 4
_FAR = 64  # times their span: from there on, the rounding of biases begins to cost digits
_MOST_SPAN_RATIO = 1e3  # between two inputs, before one hides the other from every neuron
_MATCHED_SIZES = (1e-2, 10.0)  # of w·x beside b, within which kinks can lie among the data


@dataclass(frozen=True, eq=False)
class Reading:
    """The data as the user gave them, and how the problem departs from those; see reading.py."""

    X: Array
    y: Array
    dependent_inputs: tuple[int, ...] = ()  # columns that the free part leaves out
    y_shift: float | Array = 0.0  # taken from each output, and carried by the free constant
    classes: tuple[str, ...] | None = None  # their names, if y was given as labels of classes


@dataclass(frozen=True, eq=False)
class Problem:
    """The arguments of `solve` that define the minimum, under the same names.

    X and y are the data as they are read: inputs that tie are equal, and y is centred.
    With several outputs, y has a column for each; see outputs.py.
    """

    X: Array
    y: Array
    activation: Activation
    depth: int
    weights: Ball
    bias: Bias  # None where the weight set bounds b itself
    free: FreePart
    loss: Loss
    sample_weight: Array | None  # positive; None if the weights would change nothing
    rescale: bool
    reading: Reading
    is_centred: bool = False  # whether far inputs are shifted to 0, where that changes no minimum

    @property
    def options(self) -> dict[str, Any]:
        """As users pass them to `solve`."""
        weights = self.sample_weight
        return {
            "activation": self.activation,
            "depth": self.depth,
            "weights": self.weights,
            "bias": self.bias,
            "free": self.free.argument,
            "loss": as_argument(self.loss),
            "rescale": self.rescale,
        } | ({} if weights is None else {"sample_weight": tuple(weights.tolist())})

    @cached_property
    def misfit(self) -> Misfit:
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        return self.loss.misfit(self.y, weights)

    @property
    def y_shift(self) -> float | Array:
        return self.reading.y_shift

    @property
    def has_several_outputs(self) -> bool:
        return self.y.ndim > 1

    @property
    def dependent_inputs(self) -> tuple[int, ...]:
        return self.reading.dependent_inputs

    @cached_property
    def X_as_rounded(self) -> Array:
        """X, whose size shows how coarsely it was rounded. Whole numbers were not rounded at all,
        so those are measured from their least."""
        return np.where(are_whole(self.X), self.X - self.X.min(axis=0), self.X)

    @cached_property
    def input_map(self) -> tuple[Array, Array]:
        """The shift and the scale of each input."""
        lowest = self.X.min(axis=0)
        if self.rescale:
            spans = spans_of(self.X)
            return (lowest + self.X.max(axis=0)) / 2, np.where(spans > 0, spans / 2, 1.0)
        if not (self.is_centred and self._ignores_shifts):
            return np.zeros(self.d), np.ones(self.d)
        spans = spans_of(self.X_as_rounded)
        spans = np.where(spans > 0, spans, spans.max() or np.inf)
        # The m-th power loses m times the digits. From two spans on, the subtraction is exact.
        far = max(_FAR ** (1 / self.sigma.power), 2.0)
        return np.where(np.abs(lowest) > far * spans, lowest, 0.0), np.ones(self.d)

    @property
    def _ignores_shifts(self) -> bool:
        """Whether the minimum is the same wherever the origin lies.

        With every bias, a neuron of degree m costs ‖w‖^m wherever among the data its kink lies.
        Beyond the data, moving its kink changes it by a polynomial of degree m − 1.
        """
        degree = self.sigma.degree
        if degree is None or self.depth > 2 or self.bias != "cover":
            return False
        return self.free.degree >= degree - 1

    @property
    def d(self) -> int:
        return self.X.shape[1]

    @property
    def sigma(self) -> Formulas:
        return formulas_of(self.activation)

    @cached_property
    def inputs(self) -> Array:
        """X as the first layer sees it."""
        shift, scale = self.input_map
        return (self.X - shift) / scale

    @cached_property
    def design(self) -> Array:
        return with_ones(self.inputs)

    @cached_property
    def distinct_design(self) -> tuple[Array, Indices]:
        """The distinct rows of `design` in sorted order, and each row's place among them."""
        design, place = np.unique(self.design, axis=0, return_inverse=True)
        return design, place.ravel()

    @property
    def has_ties(self) -> bool:
        """Whether two rows have the same input."""
        first_input = np.sort(self.inputs[:, 0], kind="stable")
        if np.diff(first_input).all():  # far quicker than sorting whole rows
            return False
        return len(self.distinct_design[0]) < len(self.y)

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
    def free_inputs(self) -> tuple[Array, Array]:
        """`inputs` and `X_as_rounded` for the free part, to which a dependent input is 0."""
        is_kept = ~np.isin(np.arange(self.d), self.dependent_inputs)
        return self.inputs * is_kept, self.X_as_rounded * is_kept

    @cached_property
    def free_span(self) -> FreeSpan:
        return self.free.span(*self.free_inputs)

    @property
    def free_basis(self) -> Array:
        """Orthonormal columns that span the unpenalised part on the data."""
        return self.free_span.basis

    @property
    def width_bounds(self) -> tuple[int, ...]:
        """rank·N^(L − ℓ) for each hidden layer ℓ."""
        n = len(self.y)
        return tuple(self.rank * n ** (self.depth - layer) for layer in range(1, self.depth))

    @cached_property
    def rank(self) -> int:
        """Of the targets, up to rounding, and at least 1."""
        if not self.has_several_outputs:
            return 1
        # Rounding may hide in the targets a direction that shows in their remainder.
        each = (self.reading.y, self.remainder)
        return max(1, *(principal_axes(rows, self.rounding).shape[1] for rows in each))

    @cached_property
    def remainder(self) -> Array:
        """What the free part leaves of y."""
        return without(self.free_basis, self.y)

    @property
    def is_free_of_neurons(self) -> bool:
        """Whether y is the free part alone, up to rounding."""
        return bool(lengths(self.remainder).max() <= self.rounding)

    @property
    def has_hinge_atoms(self) -> bool:
        """Whether an atom is a function of one input with one knot, and W×B a rectangle with 0."""
        is_plain = self.d == 1 and self.parameters.is_box and self.parameters.is_convex_with_zero
        return is_plain and self.depth == 2 and self.sigma.degree == 1

    @property
    def hinges_fit_anything(self) -> bool:
        """Whether hinge atoms and the free part can take any values at distinct inputs."""
        box = self.parameters
        left, right = self.sigma.at_zero
        vanish_at_zero = left == 0 and box.high == 0 and not self.free.has_constant
        return left != right and box.low < box.high and not (vanish_at_zero and 0 in self.inputs)

    @property
    def has_shared_hinges(self) -> bool:
        """Whether several outputs have a banded programme."""
        has_squares = self.has_several_outputs and not self.loss.takes_classes
        return has_squares and self.has_hinge_atoms and self.hinges_fit_anything

    @property
    def connects_the_dots(self) -> bool:
        """Whether the broken line through the data is a minimiser, since lines are free and all
        knots among the data have one price."""
        if not (self.has_hinge_atoms and self.loss.interpolates and self.free.degree == 1):
            return False
        box = self.parameters
        return bool(box.weight_support(self.inputs).max() <= min(box.high, -box.low))

    @property
    def is_badly_scaled(self) -> bool:
        """Whether some input is far larger or smaller than the biases can match."""
        if self.rescale:
            return False
        spans = spans_of(self.X)
        if (spans > 0).any() and spans.max() > _MOST_SPAN_RATIO * spans[spans > 0].min():
            return True
        size = np.abs(self.inputs).max() * self.weights.radius / self.parameters.extent[-1]
        least, most = _MATCHED_SIZES
        return self.bias != "cover" and size > 0 and not least < size < most

    @cached_property
    def feasibility_tolerance(self) -> float:
        """The largest violation that still counts as a fit.

        A large free part must not widen it, beyond the rounding of that part's own terms. A sum
        of the rows' errors gets as much room as their Euclidean norm would imply.
        """
        summed = 1.0
        if isinstance(self.misfit, Constraint):
            summed = max(1.0, self.misfit.excess_slope / math.sqrt(len(self.y)))
        most = summed * (FIT * float(lengths(self.y).max()) + 4 * self._rounding_of_offset)
        if not self.free_basis.shape[1] or self.loss.takes_labels:
            return most
        span = self.free_span
        terms = np.abs(span.values(self.design)) @ lengths(span.terms_of(self.y))
        rounding = 4 * self.rounding + ROUNDING * terms.max()  # room beyond `is_free_of_neurons`
        return min(most, summed * float(FIT * lengths(self.remainder).max() + rounding))

    @property
    def rounding(self) -> float:
        """The misfit that rounding alone can leave when the free part is exact."""
        return ROUNDING * float(lengths(self.y).max()) + self._rounding_of_offset

    @cached_property
    def _rounding_of_offset(self) -> float:
        """What the targets lost when they were written far from 0, unless they are whole."""
        if not np.any(self.y_shift):
            return 0.0
        offsets = np.where(are_whole(self.reading.y), 0.0, self.y_shift)
        return _OFFSET_ULPS * EPSILON * length(offsets)

    def network(self, neurons: Neurons, output: Array, terms: Array) -> Network:
        """The network with these atoms and weights; `terms` are those of the free part."""
        first = neurons.rows[0]
        shift, scale = self.input_map
        network = Network(
            self.activation,
            (first[:, :-1] + 0.0, *neurons.rows[1:]),
            first[:, -1] + 0.0,
            neurons.scales,
            output,
            input_shift=shift,
            input_scale=scale,
            **self.free_span.arguments(terms),
        )
        return with_constant_added(network, self.y_shift)

    def free_terms(self, network: Network) -> Array:
        """As `network` took them."""
        return free_terms_of(with_constant_added(network, -self.y_shift))

    def fitted(self, network: Network) -> Array:
        """The network's values on the data, measured as y is.

        Far from 0, its free constant is rounded too coarsely for `tol`. That constant costs
        nothing, so the best one within its last place is taken.
        """
        if not np.any(self.y_shift):
            return network(self.X)
        values = with_constant_added(network, -self.y_shift)(self.X)
        best = self.misfit.centres(self.y - values, np.zeros(len(values), np.intp))
        last_place = EPSILON * np.abs(self.y_shift)
        return values + best.clip(-last_place, last_place)

    def repair_cost(self, dual: Array, fitted: Array) -> float:
        """The norm that it takes to meet the constraint exactly, as a dual of height 1 shows it.

        A network g that mends the residual y − f has ‖g‖ ≥ p·g, and the constraint bounds p·g from
        below just as it bounds p·f. Between inputs that nearly tie, p is large enough for a
        residual of 1e-9 to matter.
        """
        rounding = EPSILON * float(
            np.vdot(np.abs(dual), np.abs(fitted))
        )  # of the values themselves
        gain = float(np.vdot(dual, self.y - fitted)) - rounding
        if self.loss.is_penalised or not gain > 0:
            return 0.0
        return self.misfit.dual_value(dual, gain, 1.0)

    def at_depth(self, depth: int) -> "Problem":
        """A class of fewer layers whose first layer sees the same inputs."""
        return replace(self, depth=depth, is_centred=False)

    def with_penalty(self, penalty: float) -> "Problem":
        """A constraint has none to change."""
        if not isinstance(self.loss, Penalised):
            return self
        return replace(self, loss=replace(self.loss, penalty=penalty))

    def with_targets(self, y: Array, loss: Loss | None = None) -> "Problem":
        """The same inputs with other targets, of any number of outputs, which are taken as read."""
        reading = Reading(self.reading.X, y, self.dependent_inputs)
        return replace(self, y=y, loss=loss or self.loss, reading=reading)

    def on_rows(self, rows: Indices) -> "Problem":
        """The same class of networks on fewer rows, in the units that the first layer sees."""
        X = self.inputs[rows]
        y = self.y[rows]
        return replace(
            self,
            X=X,
            y=y,
            bias=None if self.bias is None else (self.parameters.low, self.parameters.high),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            rescale=False,
            is_centred=False,
            reading=Reading(X, y, self.dependent_inputs),
        )
