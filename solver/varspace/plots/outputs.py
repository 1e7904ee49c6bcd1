"""Several outputs: a curve or a panel for each, and the neurons that they share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import softmax

from varspace.common import checks
from varspace.common.tolerances import FIT
from varspace.model.outputs import by_output, lengths
from varspace.plots import labels, legends, marks, page, sections, subjects, ticks
from varspace.plots.curves import centres_of, draw_centres
from varspace.plots.labels import Entry
from varspace.plots.legends import Look
from varspace.plots.sections import Box, Sample
from varspace.plots.style import BLUE, GREY, ORANGE, SILVER
from varspace.plots.subjects import Subject

_SAMPLES = 801  # about one for each dot across a column at 300 dpi
_MOST_OUTPUTS = 12  # in one figure
_LARGEST_GRIDS = {"column": (4, 1), "page": (4, 3)}  # a panel needs room for its colour bar
_TALLEST_BAR = 0.46  # of the distance between two outputs' lines, so that no two bars touch
_NARROWEST = 8  # neurons for which there is room, so that a lone bar is no block


def curves(
    subject: Subject, sample: Sample, ax: Axes | None, look: Look, *, box: Box | None, neurons: bool
) -> Axes:
    """For one input. Classes show their probabilities, and each point at 1 in its own."""
    ranges = sections.ranges_of(sample, [0], box)
    low, high = ranges[0]
    points, is_on = sections.data_within(sample, sample.X[0], [0], ranges)
    centres, scales = centres_of(subject.network, low, high)
    grid = np.unique(np.concatenate([np.linspace(low, high, _SAMPLES), points[:, 0], centres]))
    values = subject.function(grid[:, None])
    if subject.has_classes:
        values = softmax(values, axis=1)

    with page.drawing(ax) as ax:
        keys: list[Entry] = []
        for place, name in enumerate(subject.output_names[:_MOST_OUTPUTS]):
            marked = marks.of_an_output(place, look.color)
            line = {"color": marked["color"], "linestyle": subject.line} | look.style
            marks.plot(ax, grid, values[:, place], {"gid": "fit"} | line)
            own = points[:, [0, 1 + place]]
            chosen = own[:, 1] == 1 if subject.has_classes else is_on
            marks.draw_data(
                ax, own[chosen], is_on[chosen], marker=marked["marker"], colour=marked["color"]
            )
            keys.append((labels.key(**(marked | line)), labels.literal(name)))
        if subject.outputs > _MOST_OUTPUTS:
            keys.append((None, f"of {subject.outputs:,} outputs"))
        if neurons and len(centres):
            keys += draw_centres(ax, centres, scales, subject.is_proven, GREY)
        ax.set_xlim(low, high)
        quantity = "probability" if subject.has_classes else "outputs"
        labels.name_axes(ax, sections.input_labels(sample)[0], quantity)
        claim = labels.key(color=GREY, linestyle=look.style.get("linestyle", subject.line))
        legends.add(ax, look, [(claim, subject.claim)], keys, detail=subject.detail)
        return ax


def grid_for(outputs: int, size: str) -> np.ndarray:
    """Empty panels for so many outputs, or for as many as fit on a page."""
    most_rows, most_columns = _LARGEST_GRIDS[size]
    count = min(outputs, most_rows * most_columns)
    rows = math.ceil(count / most_columns)
    return page.axes(size, panels=(rows, math.ceil(count / rows)))


def panels(subject: Subject, ax: Any, draw: Callable[..., Axes], label: str | None) -> Axes:
    """`draw` fills a panel for each output, of these axes or a new page. Returns the first."""
    grid = grid_for(subject.outputs, "page") if ax is None else np.array(ax, object)
    if not grid.ndim:  # one axes has room for one output
        subjects.check_one_output(subject)
    count = min(subject.outputs, grid.size)
    for place, name in enumerate(subject.output_names[:count]):
        title = labels.literal(name) if label is None else f"{label}: {labels.literal(name)}"
        if count < subject.outputs:
            title += f" ({place + 1} of {subject.outputs:,})"
        draw(subjects.output(subject, place), grid.flat[place], label=title)
    return grid.flat[0]


def sharing(
    solution: Any,
    ax: Axes | None = None,
    *,
    most: int = 40,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """Which outputs each neuron of the last layer serves: a bar for each of its output weights.

    Each output has a line, and the `most` heaviest neurons run along it, the heaviest first. All
    bars have one scale. `style` goes on to Matplotlib's `bar`.
    """
    look = legends.look(label, color, legend)
    subject = subjects.subject_of(solution)
    output = subjects.network_of(subject).output
    most = checks.as_count(most, "most", 1)
    heaviest = np.argsort(-lengths(output), kind="stable")[:most]
    weights = by_output(output[heaviest])[:_MOST_OUTPUTS]
    heights = _TALLEST_BAR * weights / (np.abs(weights).max(initial=0.0) or 1.0)

    with page.drawing(ax) as ax:
        keys: list[Entry] = []
        for sign, usual, words in ((1, BLUE, "weight > 0"), (-1, ORANGE, "weight < 0")):
            rows, columns = np.nonzero(sign * heights > FIT)
            colour = look.color or usual
            face = colour if subject.is_proven else "white"
            paint = {"color": face, "edgecolor": colour, "linewidth": 0.6, "gid": "weight"}
            with legends.passed_on(style):
                bars = ax.bar(columns + 1, heights[rows, columns], bottom=-rows, **(paint | style))
            keys += [(bar, words) for bar in bars[:1]]
        lines = -np.arange(len(weights))
        for level in lines:
            ax.axhline(level, color=SILVER, linewidth=0.5, zorder=0.5)
        ax.set_yticks(lines)
        labels.name_ticks(ax.yaxis, list(map(labels.literal, subject.output_names)))
        ticks.at_counts(ax.xaxis, range(1, max(len(heaviest), 1) + 1))
        ax.set(xlim=(0.3, max(len(heaviest), _NARROWEST) + 0.7), ylim=(0.45 - len(lines), 0.55))
        labels.name_axes(
            ax,
            _caption("neurons, by weight", len(heaviest), len(output)),
            _caption("outputs", len(lines), subject.outputs),
        )
        legends.add(ax, look, [(None, subject.claim)], keys, detail=subject.detail)
        return ax


def _caption(words: str, shown: int, total: int) -> str:
    return words if shown == total else f"{words} ({shown} of {total:,})"
