"""From a user's arguments to a Problem, or to a message on what is wrong with them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks, limits
from varspace.common.checks import Array, Indices
from varspace.common.errors import InputError
from varspace.common.messages import name_rows, option
from varspace.model.activations.activation import Activation, as_activation
from varspace.model.charts import charts, exact_chart
from varspace.model.classes import as_classes, check_free_part
from varspace.model.free.polynomial import Polynomial, as_free_part
from varspace.model.losses import Absolute, Loss, Softmax, Squared, Within, as_loss
from varspace.model.losses.linear import Budget
from varspace.model.problem import Bias, Problem, Reading
from varspace.model.reading import read
from varspace.model.sample_weight import as_sample_weight, as_taken_by
from varspace.model.weights import Ball, as_ball, family_of


def pose(X: ArrayLike, y: ArrayLike, **options: Any) -> Problem:
    """The problem that `solve` solves for these arguments."""
    problem = read(pose_literally(X, y, **options))
    problem.free.check(*problem.free_inputs)
    return problem


def pose_literally(
    X: ArrayLike,
    y: ArrayLike,
    *,
    activation: str | Activation = "relu",
    depth: int = 2,
    weights: str | Ball = "l2",
    bias: Any = None,
    free: str | Polynomial | None = None,
    loss: Loss | None = None,
    sample_weight: ArrayLike | None = None,
    rescale: bool = False,
) -> Problem:
    """Check a user's arguments and copy them into a Problem, but for rows of weight 0."""
    inputs = checks.as_sample(X)
    ball = as_ball(weights)
    loss = as_loss(loss)
    row_weights = as_sample_weight(sample_weight, len(inputs))
    kept = np.flatnonzero(row_weights)
    targets, classes = _as_targets(y, len(inputs), kept, loss)
    given = Reading(checks.frozen(inputs[kept]), checks.frozen(targets), classes=classes)
    problem = Problem(
        given.X,
        given.y,
        as_activation(activation),
        checks.as_count(depth, option("depth"), 2, limits.MAX_DEPTH),
        ball,
        _as_bias(bias, ball),
        as_free_part(free),
        loss,
        as_taken_by(loss, row_weights[kept]),
        checks.as_flag(rescale, "rescale"),
        given,
    )
    _check_size(problem)
    _check_magnitudes(problem)
    problem.free.check_size(problem.d)
    if loss.takes_classes:
        check_free_part(problem)
    if problem.loss.takes_labels and (wrong := kept[np.abs(problem.y) != 1]).size:
        raise InputError(
            problem.loss.usage()
            + " needs labels −1 and 1, but y has others in "
            + name_rows(wrong)
            + "; recode them, for 0/1 labels as 2*y - 1",
            wrong,
        )
    return problem


def check_one_output(problem: Problem, what: str) -> None:
    """For whatever has no form for several."""
    if problem.has_several_outputs:
        raise InputError(
            f"{what} takes a problem with one output, but this has {problem.y.shape[1]}; fit one "
            "column of y for it"
        )


def _as_targets(
    y: ArrayLike, n_rows: int, kept: Indices, loss: Loss
) -> tuple[Array, tuple[str, ...] | None]:
    """Of the rows that are kept; and the names of the classes, if y names any."""
    if loss.takes_classes:
        return as_classes(y, n_rows, kept)
    targets = checks.as_targets(y, n_rows)[kept]
    if targets.ndim == 1 or loss.takes_several_outputs:
        return targets, None
    several = f"y has {targets.shape[1]} outputs, but {loss.describe()} takes one: "
    if loss.takes_labels:
        raise InputError(
            several + "its label is a sign; for several classes, use " + Softmax.usage()
        )
    raise InputError(
        several + "outputs that share neurons need a loss that sees only the Euclidean length of "
        "the residuals; interpolate, or use " + Squared.usage() + " or " + Within.usage()
    )


def _as_bias(bias: Any, ball: Ball) -> Bias:
    if not family_of(ball).takes_bias:
        if bias is not None:
            together = " bounds the bias together with w; leave out "
            raise InputError(option("weights", ball.kind) + together + option("bias"))
        return None
    if bias is None:
        return (-1.0, 1.0)
    if isinstance(bias, str) and bias == "cover":
        return "cover"
    is_sequence = isinstance(bias, tuple | list) or (isinstance(bias, np.ndarray) and bias.ndim)
    if not is_sequence or len(bias) != 2:
        raise InputError(f"bias must be None, 'cover' or a pair (low, high), not {bias!r}")
    low, high = (checks.as_number(end, "each end of " + option("bias")) + 0.0 for end in bias)
    if low > high:
        raise InputError(option("bias", (low, high)) + " is empty; pass low ≤ high")
    return (low, high)


def _check_size(problem: Problem) -> None:
    n = len(problem.X)
    if n > limits.MAX_ROWS and n > (most := _most_rows(problem)):
        remedy: str = "fit a subsample"
        if problem.loss.interpolates and n <= limits.MAX_NOISY_ROWS:
            remedy += ", or allow for noise with " + Squared.usage()
        raise InputError(f"X has {n:,} rows, past the limit of {most:,} here; " + remedy)
    loss = problem.loss
    most = limits.MAX_BUDGET_ROWS
    if n > most and isinstance(problem.misfit, Budget):
        raise InputError(
            f"X has {n:,} rows, past the limit of {most:,} for a {loss.describe()}; fit a "
            "subsample, or get the same fits from " + Absolute.usage()
        )


def _most_rows(problem: Problem) -> int:
    """With one input, some classes have a programme that takes near-linear time. Elsewhere a loss
    that allows for noise keeps the network narrow, and the cost follows its width."""
    if problem.has_several_outputs:
        return _most_rows_of_several_outputs(problem)
    if problem.has_hinge_atoms and problem.loss.interpolates and not problem.free.is_curved:
        return limits.MAX_ROWS_ON_A_LINE
    is_banded = problem.hinges_fit_anything if problem.has_hinge_atoms else exact_chart(problem)
    return limits.MAX_BANDED_ROWS if is_banded else most_dense_rows(problem)


def _most_rows_of_several_outputs(problem: Problem) -> int:
    most = most_dense_rows(problem)
    if problem.depth > 2 and charts(problem):
        return min(most, limits.MAX_RAMP_PAIR_ROWS)
    if not problem.has_shared_hinges:
        return most
    if problem.connects_the_dots:
        return limits.MAX_ROWS_ON_A_LINE
    banded = min(limits.MAX_BANDED_ROWS, limits.MAX_BAND_ENTRIES // problem.y.shape[1] ** 2)
    return max(most, banded)


def most_dense_rows(problem: Problem) -> int:
    """For column generation."""
    return limits.MAX_ROWS if problem.loss.interpolates else limits.MAX_NOISY_ROWS


def _check_magnitudes(problem: Problem) -> None:
    sizes = {
        "X": (np.abs(problem.X).max(), "change its units"),
        "y": (np.abs(problem.y).max(), "change its units"),
        "sample_weight": (problem.misfit.weights.max(), "multiply the weights by a common factor"),
        "the radius of W": (problem.weights.radius, "change the units of X instead"),
    }
    if isinstance(problem.bias, tuple):
        sizes["bias"] = (max(map(abs, problem.bias)), "change the units of X instead")
    if (power := problem.sigma.power) > 1:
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
