"""Widths and complexities as N and the depth grow, beside their bounds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import labels, marks
from varspace.plots.labels import Entry
from varspace.plots.style import GREY, drawing
from varspace.studies import table
from varspace.studies.table import Study
from varspace.theory.complexity import Rademacher

_SERIES = ("family", "activation", "d", "depth")
_WORDS = {"family": "{}", "activation": "{}", "d": "d = {}", "depth": "L = {}", "n": "N = {}"}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def widths(
    study: Study, ax: Axes | None = None, *, layer: int = 1, depth: int | None = None
) -> Axes:
    """The greatest pruned width of a hidden `layer` against N, and the theorem's bound.

    A thin bar reaches down to the least over the trials. `depth` picks one depth of the study.
    """
    if not isinstance(study, Study):
        raise InputError(
            "this figure needs a Study, from varspace.studies.widths or varspace.studies.load, "
            f"not {type(study).__name__}"
        )
    column = f"width_{checks.as_count(layer, option('layer'), 1)}"
    rows = [row for row in study.rows if row.get(column) is not None]
    if depth is not None:
        rows = [row for row in rows if row["depth"] == checks.as_count(depth, option("depth"), 2)]
    if not rows:
        place = f"layer {layer}" + ("" if depth is None else f" at depth {depth}")
        raise InputError(f"no solved trial of the study has a {place}; see its depths and failures")
    series, sizes = table.grouped(rows, _SERIES), sorted({row["n"] for row in rows})
    with drawing(ax) as ax:
        entries: list[Entry] = []
        proofs: list[bool] = []
        for index, (members, name) in enumerate(
            zip(series.values(), _names(list(series), _SERIES), strict=True)
        ):
            groups, style = table.grouped(members, ["n"]), marks.series(index)
            x = np.ravel(list(groups))
            least = [min(row[column] for row in group) for group in groups.values()]
            greatest, proven = zip(
                *(
                    max((row[column], row["status"] == "optimal") for row in group)
                    for group in groups.values()
                ),
                strict=True,
            )
            ax.vlines(x, least, greatest, color=style["color"], linewidth=0.6)
            marks.draw_values(ax, x, greatest, proven, style | marks.nested(index, len(series)))
            entries.append((labels.key(**style), name))
            proofs += proven
        ends = np.array([sizes[0] / 1.15, sizes[-1] * 1.15])
        for power in sorted({row["depth"] - layer for row in rows}):
            _draw_bound(ax, ends, power)
        sharper = _draw_sharper_bounds(ax, series.values(), layer)
        ax.set_xscale("log")
        labels.tick_counts(ax.xaxis, sizes)
        labels.count_logarithmically(ax, min(row[column] for row in rows) == 0)
        labels.name_axes(ax, "points N", f"greatest width of layer {layer}")
        bound = (labels.key(color=GREY, linewidth=0.8), "theorem's bound")
        labels.legend(ax, [*entries, bound, *sharper, *marks.proof_keys(proofs, "proven norm")])
        return ax


def _draw_sharper_bounds(ax: Axes, series: Iterable[list[table.Row]], layer: int) -> list[Entry]:
    """For each series whose every trial has the bound by ramps, where that is the lower one."""
    column = f"{table.SHARPER}_{layer}"
    style: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}
    lines = {
        tuple(sorted({(row["n"], row[column]) for row in rows}))
        for rows in series
        if all(row.get(column) for row in rows)
        and any(row[column] < row[f"bound_{layer}"] for row in rows)
    }
    for line in sorted(lines):
        ax.plot(*zip(*line, strict=True), marker="_", zorder=1, gid="ramp bound", **style)
    return [(labels.key(**style), "bound by ramps")] if lines else []


def _draw_bound(ax: Axes, ends: checks.Array, power: int) -> None:
    sizes = np.geomspace(ends[0], ends[1], 30)
    ax.plot(sizes, sizes**power, color=GREY, linewidth=0.8, zorder=1, gid="bound")
    name = "N" + str(power).translate(_SUPERSCRIPTS) * (power > 1)
    ax.annotate(
        name, (ends[1], ends[1] ** power), (2, 0), textcoords="offset points", va="center",
        color=GREY,
    )  # fmt: skip


def _names(keys: Sequence[tuple[Any, ...]], fields: Sequence[str]) -> list[str]:
    """Each series by what sets it apart, or a single one by everything."""
    varying = [k for k in range(len(fields)) if len({key[k] for key in keys}) > 1]
    return [
        ", ".join(_WORDS[fields[k]].format(key[k]) for k in varying or range(len(fields)))
        for key in keys
    ]


def complexity(
    results: Iterable[Rademacher],
    ax: Axes | None = None,
    *,
    against: str = "n",
    bounds: bool = True,
) -> Axes:
    """Results of `theory.rademacher` `against` "n" or "depth", with their standard errors.

    `bounds` adds the proven peeling bound of each series, as a thin line.
    """
    checks.as_choice(against, option("against"), ("n", "depth"))
    listed = marks.as_list(results, "results of varspace.theory.rademacher")
    if not all(isinstance(result, Rademacher) for result in listed):
        raise InputError("this figure needs results of varspace.theory.rademacher, and no others")
    bounds = checks.as_flag(bounds, "bounds") and any(np.isfinite(r.bound) for r in listed)
    fields = ("activation", "depth" if against == "n" else "n")
    series: dict[tuple[Any, ...], list[Rademacher]] = {}
    for result in sorted(listed, key=lambda result: getattr(result, against)):
        series.setdefault(tuple(getattr(result, name) for name in fields), []).append(result)
    with drawing(ax) as ax:
        entries: list[Entry] = []
        for index, (members, name) in enumerate(
            zip(series.values(), _names(list(series), fields), strict=True)
        ):
            style, x = marks.series(index), [getattr(result, against) for result in members]
            values, errors = np.array([(r.estimate, r.standard_error) for r in members]).T
            ax.vlines(x, values - errors, values + errors, color=style["color"], linewidth=0.8)
            exact = list(map(_is_exact, members))
            marks.draw_values(ax, x, values, exact, style | marks.nested(index, len(series)))
            if bounds:
                limits = [result.bound for result in members]
                ax.plot(x, limits, linewidth=0.5, markersize=2, gid="bound", **style)
            entries.append((labels.key(**style), name))
        ax.set(xscale="log" if against == "n" else "linear", yscale="log")
        labels.tick_counts(ax.xaxis, (getattr(result, against) for result in listed))
        labels.tick_plainly(ax.yaxis)
        labels.name_axes(ax, "points N" if against == "n" else "depth L", "Rademacher complexity")
        entries += marks.proof_keys(list(map(_is_exact, listed)), "exact", "estimate")
        thin = labels.key(color=GREY, linewidth=0.5, marker="o", markersize=2)
        labels.legend(ax, entries + [(thin, "proven bound")] * bounds)
        return ax


def _is_exact(result: Rademacher) -> bool:
    return result.exact and result.enumerated
