"""A fit along a line: the whole of it for d = 1, and slices for more inputs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from varspace.common.checks import Array
from varspace.model.activations.activation import formulas_of
from varspace.model.network.network import Network, neurons_of, with_ones
from varspace.plots import labels, legends, marks, sections, subjects
from varspace.plots.band import along_a_line, draw_along_a_line
from varspace.plots.labels import Entry
from varspace.plots.legends import Look
from varspace.plots.page import drawing
from varspace.plots.sections import Box, Inputs, Sample
from varspace.plots.style import BLUE, GREY
from varspace.plots.subjects import Data, Subject

_SAMPLES = 801  # about one for each dot across a column at 300 dpi
_SLICE_SAMPLES = 241
_MARK_EVERY = 48  # samples, for five markers on a slice; each slice starts elsewhere
_MOST_SLICES = 5  # more lines cannot be told apart


def curve(
    subject: Subject,
    sample: Sample,
    ax: Axes | None,
    look: Look,
    *,
    box: Box | None,
    neurons: bool,
    terms: bool,
    band: bool | None,
) -> Axes:
    """The function of one input, with its data. `plots.fit` explains the options."""
    ranges = sections.ranges_of(sample, [0], box)
    low, high = ranges[0]
    points, is_on = sections.data_within(sample, sample.X[0], [0], ranges)
    centres, scales = centres_of(subject.network, low, high)
    grid = np.unique(np.concatenate([np.linspace(low, high, _SAMPLES), points[:, 0], centres]))
    values = subject.function(grid[:, None])
    spread = along_a_line(subject, band, ranges[0], is_boxed=box is not None)
    summed = subjects.network_of(subject) if terms else None

    with drawing(ax) as ax:
        style = {"color": look.color or BLUE, "linestyle": subject.line, "gid": "fit"}
        line = marks.plot(ax, grid, values, style | look.style)
        entries = marks.draw_data(ax, points, is_on)
        if spread is not None:
            entries.append(draw_along_a_line(ax, subject, spread, values, look.color))
        if summed is not None and summed.widths[-1]:
            entries.append((_draw_terms(ax, summed, grid), "terms of the sum"))
        if neurons and len(centres):
            entries += draw_centres(ax, centres, scales, subject.is_proven, look.color)
        ax.set_xlim(low, high)
        labels.name_axes(ax, sections.input_labels(sample)[0], sections.target_label(sample))
        legends.add(ax, look, [(line, subject.claim)], entries, detail=subject.detail)
        return ax


def centres_of(network: Network | None, low: float, high: float) -> tuple[Array, Array]:
    """Where in [low, high] a first-layer neuron's input is 0, and those neurons' scales."""
    if network is None:
        return np.empty(0), np.empty(0)
    weights, bias = sections.first_layer(network)
    with np.errstate(all="ignore"):  # a constant neuron has no centre
        centres = -bias / weights[:, 0]
    is_inside = (low <= centres) & (centres <= high)
    return centres[is_inside], network.scales[0][is_inside]


def draw_centres(
    ax: Axes, centres: Array, scales: Array, is_proven: bool, colour: str | None
) -> list[Entry]:
    """Marks along the bottom."""
    ax.margins(y=0.12)
    entries: list[Entry] = []
    for chosen, style, name in marks.kinds_of_neuron(scales, is_proven, colour):
        at = centres[chosen]
        (rug,) = ax.plot(
            at,
            np.full(len(at), 0.035),
            transform=ax.get_xaxis_transform(),
            markersize=3.2,
            gid="neurons",
            rasterized=len(at) > marks.MOST_MARKERS,
            **style,
        )
        entries.append((rug, name))
    return entries


def _draw_terms(ax: Axes, network: Network, grid: Array) -> LineCollection:
    grid = grid[:: 1 + len(grid) // (2 * _SAMPLES)]
    design = with_ones((grid[:, None] - network.input_shift) / network.input_scale)
    atoms = neurons_of(network).values(formulas_of(network.activation), design)
    paths = [np.column_stack([grid, term]) for term in (atoms * network.output).T]
    lines = LineCollection(paths, colors=GREY, linewidths=0.4, zorder=1, gid="terms")
    ax.add_collection(lines, autolim=False)  # terms that cancel can dwarf the fit
    return lines


def slices(
    solution: Any,
    ax: Axes | None = None,
    *,
    inputs: Inputs | None = None,
    at: ArrayLike | None = None,
    box: Box | None = None,
    data: Data | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The fit along each of `inputs`, with the others held `at` a point, by default their medians.

    Without `inputs`, the five along which the fit varies most. One input is drawn in its own units,
    with the data. The other arguments are as for `fit`.
    """
    look = legends.look(label, color, legend, **style)
    subject, sample = subjects.alone(solution, data, box)
    names = sections.input_labels(sample)
    point = sections.anchor(sample, at)
    columns = list(range(len(names))) if inputs is None else sections.columns_of(sample, inputs)
    ranges = sections.ranges_of(sample, columns, box, margin=0)
    curves = {
        k: sections.values_along(
            subject.function, point, [k], np.linspace(low, high, _SLICE_SAMPLES)
        )
        for k, (low, high) in zip(columns, ranges, strict=True)
    }
    if inputs is None:
        columns = sorted(sorted(columns, key=lambda k: -np.ptp(curves[k]))[:_MOST_SLICES])

    with drawing(ax) as ax:
        if len(columns) == 1:  # markers would pass for data
            low, high = ranges[0]
            x = np.linspace(low, high, _SLICE_SAMPLES)
            plain = _slice_style(subject, 0, look) | {"marker": ""}
            line = marks.plot(ax, x, curves[columns[0]], plain | look.style)
            entries = marks.draw_data(ax, *sections.data_within(sample, point, columns, ranges))
            across = names[columns[0]]
            if box is not None:
                ax.set_xlim(low, high)
        else:
            x = np.linspace(0, 1, _SLICE_SAMPLES)
            entries = []
            for index, k in enumerate(columns):
                line = marks.plot(ax, x, curves[k], _slice_style(subject, index, look) | look.style)
                entries.append((line, names[k]))
            line = labels.key(color=GREY, linestyle=look.style.get("linestyle", subject.line))
            across = "position in its range"
        labels.name_axes(ax, across, sections.target_label(sample))
        legends.add(ax, look, [(line, subject.claim)], entries, detail=subject.detail)
        return ax


def _slice_style(subject: Subject, index: int, look: Look) -> dict[str, Any]:
    style = marks.series(index, look.color) | {
        "linestyle": subject.line,
        "markevery": (6 + 9 * index % _MARK_EVERY, _MARK_EVERY),
        "markersize": 3.5,
        "gid": "slice",
    }
    return style if subject.is_proven else style | marks.HOLLOW
