"""The two proven bounds on the metric entropy of B_L on a box."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import labels, legends, marks, ticks
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.style import GREY
from varspace.theory.entropy.on_a_box import DomainEntropy

_UPPER: dict[str, Any] = {"linewidth": 1.2}
_LOWER: dict[str, Any] = {"linewidth": 0.5}
_MARKER_SHARES = (0.65, 0.45)  # of the usual size, for the upper and the lower bound
_BAND_OPACITY = 0.07  # several bands overlap


def entropy(
    results: Iterable[DomainEntropy],
    ax: Axes | None = None,
    *,
    against: str = "eps",
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """Results of `theory.domain_entropy` `against` "eps" or "depth". log P(ε) lies in each band.

    The axis is logarithmic, so a bound of 0 or inf is left out.
    """
    look = legends.look(label, color, legend, **style)
    checks.as_choice(against, option("against"), ("eps", "depth"))
    listed = marks.as_list(results, "results of varspace.theory.domain_entropy")
    if not all(isinstance(result, DomainEntropy) for result in listed):
        raise InputError(
            "this figure needs results of varspace.theory.domain_entropy, and no others"
        )
    if not any(0 < bound < math.inf for r in listed for bound in (r.lower, r.upper)):
        raise InputError("every bound is 0, so there is nothing to draw; lower " + option("eps"))
    series: dict[tuple[str, ...], list[DomainEntropy]] = {}
    for result in sorted(listed, key=lambda result: getattr(result, against)):
        series.setdefault(_settings(result, against), []).append(result)
    varying = [k for k, words in enumerate(zip(*series, strict=True)) if len(set(words)) > 1]
    with drawing(ax) as ax:
        entries: list[Entry] = []
        for index, (settings, members) in enumerate(series.items()):
            marked = marks.series(index, look.color) | look.style
            x = [getattr(result, against) for result in members]
            bounds = np.array([(result.lower, result.upper) for result in members]).T
            lower, upper = np.where((bounds > 0) & (bounds < np.inf), bounds, np.nan)
            ax.fill_between(
                x, lower, upper, color=marked["color"], alpha=_BAND_OPACITY, linewidth=0
            )
            large, small = marks.nested(index, len(series))["markersize"] * np.array(_MARKER_SHARES)
            marks.plot(ax, x, upper, _UPPER | {"gid": "upper", "markersize": large} | marked)
            marks.plot(ax, x, lower, {"gid": "lower", "markersize": small} | marked | _LOWER)
            differing = [settings[k] for k in varying]
            entries.append((labels.key(**marked), ", ".join(differing or settings[:4])))
        ax.set(xscale="log" if against == "eps" else "linear", yscale="log")
        if against == "eps":
            ticks.logarithmically(ax.xaxis)
        else:
            ticks.at_counts(ax.xaxis, (result.depth for result in listed))
        ticks.logarithmically(ax.yaxis)
        labels.name_axes(ax, "distance $ε$" if against == "eps" else "depth $L$", r"$\log P(ε)$")
        keys = [(labels.key(color=GREY, **_UPPER), "upper bound")]
        keys.append((labels.key(color=GREY, **_LOWER), "lower bound"))
        legends.add(ax, look, entries, keys)
        return ax


def _settings(result: DomainEntropy, against: str) -> tuple[str, ...]:
    """All that sets a series apart, in words. The first four name a single series."""
    sides = [f"[{low:g}, {high:g}]" for low, high in zip(*result.box, strict=True)]
    return (
        labels.typed(str(result.activation)),
        f"L = {result.depth}" if against == "eps" else f"ε = {result.eps:g}",
        f"d = {result.d}",
        f"p = {result.ord:g}".replace("inf", "∞"),
        "×".join(sides if len(set(sides)) > 1 else sides[:1]),
        f"{result.weights.kind} of radius {result.weights.radius:g}",
        "b with w" if result.bias is None else f"B = [{result.bias[0]:g}, {result.bias[1]:g}]",
    )
