"""The scale s from 0 to ∞: where the neurons lie on it, and what it does to σ."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import Collection

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.model.activations.activation import Activation, as_activation, formulas_of
from varspace.model.network.network import path_weights
from varspace.plots import labels, legends, marks, sections, shading, subjects, ticks
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.style import BLACK, BLUE, GREY, ORANGE
from varspace.results.outcome import problem_of

_TICKS = {0.0: "0", np.inf: "∞", 1.0: "1", 0.1: "0.1", 10.0: "10", 0.01: "0.01", 100.0: "100"}
_MOST_SCALES = 12  # shades of one colour that can be told apart


def neurons(
    solution: Any,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The first layer's neurons by bias and scale. A marker's area grows with its weight.

    It takes what `fit` does, if that has neurons. `style` goes on to Matplotlib's `scatter`.
    """
    look = legends.look(label, color, legend)
    subject = subjects.subject_of(solution)
    network = subjects.network_of(subject)
    weights = path_weights(network)[0]
    heights = sections.compact(network.scales[0])
    areas = 8 + 62 * weights / (weights.max(initial=0) or 1)
    groups = [(np.ones(len(weights), bool), "o", look.color or BLUE, "first-layer neuron")]
    if network.depth == 2 and subject.outputs == 1:
        groups = [
            (network.output > 0, "^", look.color or BLUE, "v > 0"),
            (network.output < 0, "v", look.color or ORANGE, "v < 0"),
        ]
    with drawing(ax) as ax:
        entries: list[Entry] = []
        for chosen, marker, colour, words in groups:
            if chosen.any():
                face = colour if subject.is_proven else "white"
                usual = {
                    "s": areas[chosen],
                    "marker": marker,
                    "facecolor": face,
                    "edgecolor": colour,
                    "linewidth": 0.8,
                    "zorder": 3,
                    "gid": "neurons",
                }
                with legends.passed_on(style):
                    marked = usual | normalize_kwargs(style, Collection)
                    ax.scatter(network.bias[chosen], heights[chosen], **marked)
                handle = labels.key(
                    marker=marked["marker"], color=colour, markerfacecolor=face, linestyle=""
                )
                entries.append((handle, words))
        for end in (0, 1):
            ax.axhline(end, color=GREY, linewidth=0.6, linestyle=marks.DOTTED)
        ticks.name(ax.yaxis, {float(sections.compact(s)): name for s, name in _TICKS.items()})
        ax.set_ylim(-0.07, 1.07)
        if subject.solution is not None:
            parameters = problem_of(subject.solution).parameters
            ax.set_xlim(sections.span(np.array([parameters.low, parameters.high]), 0.06))
        labels.name_axes(ax, "bias $b$", "scale $s$")
        legends.add(ax, look, [(None, subject.claim)], entries, detail=subject.detail)
        return ax


def activation(
    sigma: str | Activation,
    ax: Axes | None = None,
    *,
    scales: Iterable[float] = (0.5, 1, 2, 5),
    reach: float = 2.0,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """σ_s on [−reach, reach] for these `scales`, between the limits σ_0 and σ_∞."""
    look = legends.look(label, color, legend, **style)
    sigma = as_activation(sigma)
    reach = checks.as_number(reach, "reach", low=0, strict=True)
    finite = np.unique(checks.finite_array(scales, "scales"))
    if (finite <= 0).any() or len(finite) > _MOST_SCALES:
        raise InputError(
            f"scales must be up to {_MOST_SCALES} numbers above 0; the limits are always drawn"
        )
    t = np.linspace(-1, 1, 401) * reach
    with drawing(ax) as ax:
        entries: list[Entry] = []
        if formulas_of(sigma).degree:
            entries.append(
                (ax.plot(t, sigma(t), color=look.color or BLUE)[0], "every s from 0 to ∞")
            )
        else:
            shades = colormaps["Blues"](np.linspace(0.4, 0.95, len(finite)))
            if look.color:
                shades = shading.shades(look.color)(np.linspace(0.85, 0, len(finite)))
            for scale, shade in zip(finite, shades, strict=True):
                (line,) = ax.plot(t, sigma(t, scale), color=shade, linewidth=1)
                entries.append((line, f"s = {scale:g}"))
            (zero,) = ax.plot(t, sigma(t, 0), "s-", color=ORANGE, markevery=100, markersize=3)
            (top,) = ax.plot(t, sigma(t, np.inf), "D-", color=BLACK, markevery=100, markersize=3)
            entries = [(zero, "s = 0"), *entries, (top, "s = ∞")]
        for line, _ in entries:
            line.set(**look.style)
        labels.name_axes(ax, "$t$", f"normalized {labels.typed(str(sigma))}")
        legends.add(ax, look, entries)
        return ax
