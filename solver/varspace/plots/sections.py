"""Coordinates for drawing: their names, lines and planes through the inputs, and the scale s."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.checks import Array, Mask
from varspace.common.errors import InputError
from varspace.common.frames import are_given, by_name
from varspace.common.messages import option
from varspace.common.tolerances import ROUNDING
from varspace.model.network.network import Network
from varspace.plots import labels
from varspace.results.solution import Solution

Inputs = Iterable[int | str]
Box = ArrayLike  # one range (low, high), or one for each input

_ON_A_SLICE = 1e-9  # of an input's range: a point this near differs by rounding alone
_NARROWEST = 100 * ROUNDING  # relative to its ends; Matplotlib cannot tick a narrower axis


class Sample(NamedTuple):
    """Data under the names that a Solution has for them."""

    X: Array
    y: Array
    x_names: tuple[str, ...] | None
    y_name: str | None
    is_data: bool = True  # if not, X only says where to draw


def input_names(solution: Solution | Sample) -> tuple[str, ...]:
    """Those by which `inputs` picks them."""
    d = solution.X.shape[1]
    return solution.x_names or (("x",) if d == 1 else tuple(f"x{k + 1}" for k in range(d)))


def input_labels(sample: Solution | Sample) -> list[str]:
    if sample.x_names:
        return list(map(labels.literal, sample.x_names))
    d = sample.X.shape[1]
    return ["$x$"] if d == 1 else [f"$x_{{{k + 1}}}$" for k in range(d)]


def target_label(sample: Solution | Sample) -> str:
    return labels.literal(sample.y_name) if sample.y_name else "$y$"


def ranges_of(sample: Sample, columns: list[int], box: Box | None, margin: float = 0.05) -> Array:
    """A row (low, high) for each of these columns: from the box, or else around the data."""
    if box is None:
        return np.array([span(sample.X[:, k], margin) for k in columns])
    ranges = checks.as_ranges(box, option("box"))
    d = sample.X.shape[1]
    if len(ranges) == d:
        return ranges[columns]
    if len(ranges) not in (1, len(columns)):
        raise InputError(
            option("box") + f" has {len(ranges)} ranges, but there are {d} inputs; "
            "pass one range, or one for each input"
        )
    return np.broadcast_to(ranges, (len(columns), 2))


def data_within(
    sample: Sample, point: Array, columns: list[int], ranges: Array
) -> tuple[Array, Mask]:
    """The data in the picture, as rows of these columns and y; and which lie on the slice."""
    coordinates = sample.X[:, columns]
    is_inside = (ranges[:, 0] <= coordinates) & (coordinates <= ranges[:, 1])
    is_shown = is_inside.all(axis=1) & sample.is_data
    rows = np.column_stack([coordinates, sample.y])
    return rows[is_shown], lie_on(sample, point, columns)[is_shown]


def span(values: Array, margin: float = 0.05) -> tuple[float, float]:
    """An interval around the values, which has a length even if they are all equal."""
    low = float(values.min())
    high = float(values.max())
    room = margin * (high - low) if high > low else abs(high) / 2 or 1.0
    room = max(room, _NARROWEST * max(-low, high))
    return low - room, high + room


def columns_of(solution: Solution | Sample, inputs: Any) -> list[int]:
    """Inputs given by name or by position from 0, as positions."""
    names = input_names(solution)
    listed = (
        list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    )
    columns = [
        names.index(checks.as_choice(entry, "an input's name", names))
        if isinstance(entry, str)
        else checks.as_count(entry, "an input's position", 0, len(names) - 1)
        for entry in listed
    ]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(
            option("inputs") + f" must name at least one input and none twice, not {listed}"
        )
    return columns


def anchor(solution: Solution | Sample, at: ArrayLike | None) -> Array:
    """Where the inputs that are not drawn are held."""
    if at is None:
        return np.median(solution.X, axis=0)
    at = by_name(at, solution.x_names if are_given(solution.x_names) else None, "at")
    point = np.atleast_1d(checks.finite_array(at, option("at")))
    d = solution.X.shape[1]
    if point.shape != (d,):
        raise InputError(
            option("at") + f" has shape {point.shape}; pass one point, with {d} entries"
        )
    return point


def lie_on(solution: Solution | Sample, point: Array, columns: list[int]) -> Mask:
    """Which data lie on the line or plane along these columns through `point`."""
    is_near = np.abs(solution.X - point) <= _ON_A_SLICE * np.ptp(solution.X, axis=0)
    return np.delete(is_near, columns, axis=1).all(axis=1)


def values_along(
    function: Callable[[Array], Array], point: Array, columns: list[int], *grids: Array
) -> Array:
    """The function where these columns run over the grids, and the others stay at `point`."""
    points = np.tile(point, (grids[0].size, 1))
    points[:, columns] = np.column_stack([grid.ravel() for grid in grids])
    values = function(points)
    return values.reshape(*grids[0].shape, *values.shape[1:])


def first_layer(network: Network) -> tuple[Array, Array]:
    """The first layer's w and b in the user's units."""
    weights = network.weights[0] / network.input_scale
    return weights, network.bias - weights @ network.input_shift


def compact(scales: ArrayLike) -> Array:
    """[0, ∞] mapped onto [0, 1], with 0.1, 1 and 10 at the quarters."""
    with np.errstate(divide="ignore"):
        return 0.5 + np.arctan(np.log10(scales)) / np.pi


def expanded(places: Array) -> Array:
    """The inverse of `compact`."""
    with np.errstate(over="ignore", under="ignore"):
        return 10 ** np.tan(np.pi * (places - 0.5))
