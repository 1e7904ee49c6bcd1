"""Several fits in one picture."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.frames import column_names
from varspace.common.messages import option
from varspace.model.network.network import Network, names_of, reordered
from varspace.plots import labels, legends, marks, planes, sections, shading
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.sections import Inputs, Sample
from varspace.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution
from varspace.studies.grids import values_of
from varspace.theory.trained.network import TrainedNetwork

# Neither black nor a dot, which are the data's. Neighbours differ in lightness.
_COLOURS = (BLUE, ORANGE, RED, SKY, GREEN, PURPLE)
_MARKERS = "s^DvPX*<"
_SAMPLES = 801
_MARK_SPACING = 0.42  # of the panel's diagonal
# In points. Later lines are thinner, so that equal curves all show.
_WIDEST = 1.7
_THINNEST = 0.9
_FEW_LEVELS = 4  # more lines of several fits cannot be followed


class _Subject(NamedTuple):
    label: str
    function: Callable[[Array], Array]
    network: Network | None = None
    solution: Solution | None = None


def compare(
    fits: Mapping[Any, Any],
    ax: Axes | None = None,
    *,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    inputs: Inputs | None = None,
    at: ArrayLike | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
) -> Axes:
    """Solutions, networks and functions overlaid, from a mapping of labels to them.

    data    (X, y) to draw; by default those of the solutions
    inputs  one input for curves along it, or two for level lines; the others are held `at` a point
    color   one colour, or a list with one for each
    """
    subjects = _subjects(fits)
    is_each = isinstance(color, list | tuple) and not all(isinstance(c, int | float) for c in color)
    if is_each and len(color) != len(subjects):
        raise InputError(
            f"color lists {len(color)} colours for {len(subjects)} fits; give one each"
        )
    look = legends.look(label, None if is_each else color, legend)
    colours = [legends.look(None, c, legend).color for c in color] if is_each else None
    sample, has_data = _sample(subjects, data)
    subjects = [_on(sample, subject) for subject in subjects]
    d = sample.X.shape[1]
    solutions = [s.solution for s in subjects if s.solution]
    classifies = bool(solutions) and all(problem_of(s).loss.takes_labels for s in solutions)
    if inputs is None:
        inputs = (0, 1) if d == 2 or (d > 2 and classifies) else (0,)
    columns = sections.columns_of(sample, inputs)
    point = sections.anchor(sample, at)
    if len(columns) > 2:
        raise InputError(option("inputs") + f" must name one input or two, not {len(columns)}")
    styles = [
        _style(subject, k, len(subjects), colours[k] if colours else look.color)
        for k, subject in enumerate(subjects)
    ]
    with drawing(ax) as ax:
        if len(columns) == 1:
            keys = _curves(ax, subjects, styles, sample, columns[0], point, has_data)
        else:
            keys = _level_lines(ax, subjects, styles, sample, columns, point, has_data, classifies)
        own = [(labels.key(**style), _words(s)) for s, style in zip(subjects, styles, strict=True)]
        legends.add(ax, look, own, keys + _proof_keys(solutions))
        return ax


def _subjects(fits: Any) -> list[_Subject]:
    if not isinstance(fits, Mapping) or not fits:
        raise InputError(
            "compare needs a dict of labels to solutions or networks, such as "
            "{'ReLU': first, 'GELU': second}"
        )
    if len(fits) > len(_MARKERS):
        raise InputError(
            f"{len(fits)} curves cannot be told apart; compare at most {len(_MARKERS)} in a panel"
        )
    subjects = []
    for key, value in fits.items():
        network = value.network if isinstance(value, Solution | TrainedNetwork) else value
        if not callable(network):
            raise InputError(
                f"compare takes solutions, networks and functions, but {key!r} is of type "
                f"{type(value).__name__}"
            )
        # The dict of solve_depths has bare depths for keys.
        is_depth = isinstance(key, int) and key == getattr(network, "depth", None)
        subjects.append(
            _Subject(
                f"L = {key}" if is_depth else labels.shortened(key),
                network,
                network if isinstance(network, Network) else None,
                value if isinstance(value, Solution) else None,
            )
        )
    return subjects


def _sample(subjects: list[_Subject], data: Any) -> tuple[Sample, bool]:
    """The points that set the picture's extent, each once, and whether they are data."""
    solutions = [subject.solution for subject in subjects if subject.solution]
    networks = [subject.network for subject in subjects if subject.network]
    if len(sizes := {len(network.linear) for network in networks}) > 1:
        raise InputError(f"the fits have {sorted(sizes)} inputs; compare fits of the same inputs")
    names = next((s.x_names for s in solutions if s.x_names), None)
    names = names or next(filter(None, map(names_of, networks)), None)
    y_name = next((s.y_name for s in solutions if s.y_name), None)
    if data is not None:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise InputError("data must be a pair (X, y)")
        X = checks.as_inputs(data[0])
        if sizes - {X.shape[1]}:
            raise InputError(f"data has {X.shape[1]} inputs but the fits have {min(sizes)}")
        y = checks.as_targets(data[1], len(X))
        return Sample(X, y, column_names(data[0]) or names, y_name), True
    if solutions:
        blocks = [np.column_stack([s.X[:, _order(s.x_names, names)], s.y]) for s in solutions]
        rows = np.unique(np.vstack(blocks), axis=0)
        return Sample(rows[:, :-1], rows[:, -1], names, y_name), True
    if not networks:
        raise InputError("functions alone do not say where to draw them; pass data=(X, y)")
    first = reordered(networks[0], names)
    corners = first.input_shift + np.outer([-1, 1], first.input_scale)
    return Sample(corners, np.zeros(2), names, y_name), False


def _order(own: tuple[str, ...] | None, names: tuple[str, ...] | None) -> list[int] | slice:
    """The columns called `own`, in the order of `names` if those are the same names."""
    if own and names and sorted(set(own)) == sorted(names):
        return [own.index(name) for name in names]
    return slice(None)


def _on(sample: Sample, subject: _Subject) -> _Subject:
    """With a function that takes the sample's columns."""
    if subject.network:
        return subject._replace(function=reordered(subject.network, sample.x_names))
    return subject._replace(function=lambda X: values_of(subject.function, X))


def _style(subject: _Subject, index: int, count: int, colour: str | None) -> dict[str, Any]:
    colour = colour or _COLOURS[index % len(_COLOURS)]
    is_proven = subject.solution is not None and marks.is_proven(subject.solution)
    return {
        "color": colour,
        "linestyle": marks.line_of(subject.solution) if subject.solution else marks.DOTTED,
        "linewidth": _WIDEST + (_THINNEST - _WIDEST) * (index / (count - 1) if count > 1 else 0.6),
        "marker": _MARKERS[index],
        "markersize": 3.4,
        "markeredgewidth": 0.8,
        "markerfacecolor": colour if is_proven else "white",
    }


def _words(subject: _Subject) -> str:
    return subject.label + (f", {marks.norm_of(subject.network)}" if subject.network else "")


def _proof_keys(solutions: list[Solution]) -> list[Entry]:
    kinds = {marks.claim(fit): marks.line_of(fit) for fit in solutions}
    return [
        (labels.key(color=GREY, linestyle=line), words) for words, line in sorted(kinds.items())
    ]


def _staggered(index: int, count: int) -> tuple[float, float]:
    return _MARK_SPACING * (index + 0.5) / count, _MARK_SPACING


def _curves(
    ax: Axes,
    subjects: list[_Subject],
    styles: list[dict[str, Any]],
    sample: Sample,
    column: int,
    point: Array,
    has_data: bool,
) -> list[Entry]:
    x = sample.X[:, column]
    grid = np.union1d(np.linspace(*sections.span(x), _SAMPLES), x)
    for index, (subject, style) in enumerate(zip(subjects, styles, strict=True)):
        values = sections.values_along(subject.function, point, [column], grid)
        ax.plot(grid, values, markevery=_staggered(index, len(subjects)), gid="fit", **style)
    ax.set_xlim(grid[0], grid[-1])
    labels.name_axes(ax, sections.input_names(sample)[column], sections.target_name(sample))
    is_on = sections.lie_on(sample, point, [column])
    return marks.draw_data(ax, np.column_stack([x, sample.y]), is_on) if has_data else []


def _level_lines(
    ax: Axes,
    subjects: list[_Subject],
    styles: list[dict[str, Any]],
    sample: Sample,
    columns: list[int],
    point: Array,
    has_data: bool,
    classifies: bool,
) -> list[Entry]:
    plane = planes.plane_of(sample, columns, point)
    heights = [sections.values_along(s.function, point, columns, *plane.mesh) for s in subjects]
    low, high = sections.span(sample.y if has_data and np.ptp(sample.y) else np.array(heights), 0)
    if classifies:
        step = 1.0
        levels = np.zeros(1)
    else:
        spanning = shading.levels_of(low, high, _FEW_LEVELS)
        step = spanning[1] - spanning[0]
        levels = spanning[(low < spanning) & (spanning < high)]
    for index, (values, style) in enumerate(zip(heights, styles, strict=True)):
        for line in planes.level_lines(ax, plane, values, levels, step):
            ax.plot(*line.T, markevery=_staggered(index, len(subjects)), gid="fit", **style)
    keys: list[Entry] = [
        (None, "lines at f = " + ", ".join(f"{v:zg}" for v in levels).replace("-", "−"))
    ]
    if has_data:
        keys += (
            planes.draw_classes(ax, plane, True) if classifies else planes.draw_points(ax, plane)
        )
    planes.frame(ax, plane)
    return keys
