"""A network as a graph."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from varspace.common import checks
from varspace.common.checks import Array, Indices
from varspace.common.tolerances import TINY
from varspace.model.network.network import Network, path_weights
from varspace.model.outputs import by_output
from varspace.plots import labels, legends, marks, page, sections, subjects
from varspace.plots.labels import Entry
from varspace.plots.style import BLACK, BLUE, ORANGE

_MOST_NAMES = 12  # inputs whose names fit beside the graph
_LARGEST_NODE = 6.0  # points
_LAYER_HEIGHT = 95  # points; nodes shrink so that a layer's do not overlap
_MOST_THICK_EDGES = 50  # more would merge into a blot
_IN_A_GRID = 0.8  # a panel's height, beside that of a lone figure
_WORD_INCHES = 0.56  # for each layer, if its caption is to have words
_TIE_DIGITS = 9  # pulls that differ by rounding keep their order, on every machine


def network(
    solution: Any,
    ax: Axes | None = None,
    *,
    most: int = 24,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """Inputs, neurons and output, with edges as thick as their weights and the limits marked.

    A layer shows its `most` heaviest neurons, and its label says so if it has more. It takes what
    `fit` does, if that has neurons. `style` is for their markers.
    """
    look = legends.look(label, color, legend, **style)
    subject = subjects.subject_of(solution)
    net = subjects.network_of(subject)
    most = checks.as_count(most, "most", 1)
    last = by_output(net.output)
    hidden = path_weights(net)
    heaviness = [hidden[0] @ np.abs(net.weights[0]), *hidden, np.abs(last).sum(axis=1)]
    shown = [np.sort(np.argsort(-weights, kind="stable")[:most]) for weights in heaviness]
    matrices = [
        matrix[np.ix_(shown[k + 1], shown[k])] for k, matrix in enumerate((*net.weights, last))
    ]
    places = _places(matrices, shown)
    with page.drawing(ax) as ax:
        shrink = _IN_A_GRID if page.panel_of(ax) else 1
        size = min(_LARGEST_NODE, shrink * _LAYER_HEIGHT / max(map(len, shown)))
        entries: dict[str, object] = {}
        for k, scales in enumerate(net.scales, 1):
            kinds = marks.kinds_of_neuron(scales[shown[k]], subject.is_proven, look.color)
            for chosen, marked, name in kinds:
                if name == "neuron":
                    marked["marker"] = "o"  # as is usual in a graph
                marked |= look.style
                heights = places[k][chosen]
                ax.plot(
                    np.full(len(heights), k),
                    heights,
                    **({"markersize": size, "gid": name} | marked),
                )
                entries[name] = labels.key(**marked)
        for k in (0, net.depth):
            ax.plot(np.full(len(places[k]), k), places[k], "o", color=BLACK, markersize=0.7 * size)
        names = sections.input_labels(subjects.sample_of([subject], None, None))
        ax.set_yticks(places[0] if len(shown[0]) <= shrink * _MOST_NAMES else [])
        labels.name_ticks(ax.yaxis, [names[k] for k in shown[0]])
        ax.set_xticks(range(net.depth + 1))
        has_room = page.inches_across(ax) >= _WORD_INCHES * (net.depth + 1)
        labels.name_ticks(ax.xaxis, _captions(net, shown, has_room), 8 if has_room else 5)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.set(xlim=(-0.04 * net.depth, 1.08 * net.depth), ylim=(0, 1))
        keys: list[Entry] = [(handle, name) for name, handle in entries.items()]
        keys += _draw_edges(ax, matrices, places)
        legends.add(ax, look, [(None, subject.claim)], keys, detail=subject.detail, drop=2.8)
        return ax


def _places(matrices: list[Array], shown: list[Indices]) -> list[Array]:
    """Heights in (0, 1). Neurons lie near those that they feed, so that few edges cross."""
    outputs = len(shown[-1])
    places = [1 - (np.arange(outputs) + 0.5) / outputs]
    for layer in reversed(range(len(matrices))):
        weights = np.abs(matrices[layer])
        count = len(shown[layer])
        pull = places[0] @ weights / np.maximum(weights.sum(axis=0), TINY)
        order = np.argsort(-pull.round(_TIE_DIGITS), kind="stable") if layer else np.arange(count)
        places.insert(0, 1 - (np.argsort(order) + 0.5) / max(count, 1))
    return places


def _captions(net: Network, shown: list[Indices], has_room: bool) -> list[str]:
    totals = (len(net.linear), *net.widths, len(by_output(net.output)))
    counts = [
        str(total) if len(kept) == total else f"{len(kept)} of {total}"
        for kept, total in zip(shown, totals, strict=True)
    ]
    outputs = "" if (count := counts.pop()) == "1" else f"{count} "
    free = " + free" if net.linear.any() or np.any(net.intercept) or net.polynomial else ""
    if not has_room:
        return [*counts, outputs + "out" + free]
    return [
        "1 input" if counts[0] == "1" else f"{counts[0]} inputs",
        *(f"width {count}" for count in counts[1:]),
        (outputs + "outputs" if outputs else "output") + free,
    ]


def _draw_edges(ax: Axes, matrices: list[Array], places: list[Array]) -> list[Entry]:
    entries: list[Entry] = []
    for sign, colour, words in ((1, BLUE, "weight > 0"), (-1, ORANGE, "weight < 0")):
        segments = []
        widths = []
        for k, matrix in enumerate(matrices):
            thickest = 1.6 if np.count_nonzero(matrix) < _MOST_THICK_EDGES else 0.7
            for to, source in zip(*np.nonzero(sign * matrix > 0), strict=True):
                segments.append([(k, places[k][source]), (k + 1, places[k + 1][to])])
                widths.append(0.25 + thickest * abs(matrix[to, source]) / np.abs(matrix).max())
        if segments:
            ax.add_collection(
                LineCollection(segments, colors=colour, linewidths=widths, zorder=1, gid=words),
                autolim=False,
            )
            entries.append((labels.key(color=colour, linewidth=1.6), words))
    return entries
