"""Widths, norms and complexities as N, d and the depth grow, beside their bounds."""

from collections.abc import Iterable, Sequence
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
from varspace.studies import exponents, refinement, table
from varspace.studies.refinement import NormStudy
from varspace.studies.study import Study, share
from varspace.studies.table import Row
from varspace.theory.complexity.rademacher import Rademacher

_WORDS = {
    "family": "{}",
    "activation": "{}",
    "d": "d = {}",
    "depth": "L = {}",
    "outputs": "T = {}",
    "n": "N = {}",
}
_ACROSS = {"n": "points $N$", "d": "inputs $d$", "depth": "depth $L$", "outputs": "outputs $T$"}
_SHARES = dict(zip(table.KINDS, ("σ₀", "σ∞", "passing"), strict=True))
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_BOUND: dict[str, Any] = {"linewidth": 0.6, "zorder": 1}
_OVERHANG = 1.15  # of a bound, before the first N
_MOST_BARS_SHIFT = 0.1  # relative to n: the room in which the series' bars stand side by side


def widths(
    study: Study,
    ax: Axes | None = None,
    *,
    layer: int = 1,
    depth: int | None = None,
    against: str = "n",
    over: tuple[float, float] | None = None,
    show: str = "width",
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The greatest pruned width of a hidden `layer` `against` a setting, and its bound.

    That is "n", "d", "depth" or "outputs". A thin bar reaches down to the least over the trials,
    and the legend gives the exponent of `study.exponents` with the values that it used, which
    `over` chooses. `depth` picks one depth of the study. `show` may also be "sigma_0", "sigma_inf"
    or "passing", for the share of such neurons.
    """
    if not isinstance(study, Study):
        raise InputError(
            "this figure needs a Study, from varspace.studies.widths or varspace.studies.load, "
            f"not {type(study).__name__}"
        )
    look = legends.look(label, color, legend, **style)
    checks.as_choice(show, option("show"), ("width", *_SHARES))
    over = exponents.as_range(over)
    series = exponents.series_of(study.rows, against, layer, depth)
    rows = [row for members in series.values() for row in members]
    if show != "width" and share(rows, show, layer) is None:
        raise InputError(f"the study has no count of {show} neurons; solve it again, in a new file")
    with drawing(ax) as ax:
        own: list[Entry] = []
        proofs: list[bool] = []
        names = _names(list(series), exponents.others(against))
        for index, (members, name) in enumerate(zip(series.values(), names, strict=True)):
            marked = marks.series(index, look.color) | look.style
            sized = marks.nested(index, len(series)) | marked
            if show == "width":
                proven = _draw_widths(ax, members, against, layer, sized)
                name += _exponent(exponents.power_law(members, against, layer, over), against)
            else:
                proven = _draw_shares(ax, members, against, show, layer, sized)
            proofs += proven
            own.append((marks.series_key(marked, proven), name))
        ax.set_xscale("linear" if against == "depth" else "log")
        ticks.at_counts(ax.xaxis, (row[against] for row in rows))
        keys = marks.proof_keys(proofs, "proven norm")
        if show == "width":
            keys = _draw_bounds(ax, list(series.values()), against, layer, look.color) + keys
            ticks.count_logarithmically(ax, min(row[f"width_{layer}"] for row in rows) == 0)
        else:
            ax.set_ylim(-4, 104)
        quantity = "max width," if show == "width" else f"% {_SHARES[show]} in"
        labels.name_axes(ax, _ACROSS[against], f"{quantity} layer {layer}")
        legends.add(ax, look, own, keys)
        return ax


def _exponent(law: exponents.PowerLaw | None, against: str) -> str:
    """For the legend."""
    if law is None:
        return ""
    used = f"for {exponents.AGAINST[against]} = {law.smallest}–{law.largest}"
    remark = ", near the floor" if law.near_floor else ""
    return f": exponent {law} {used}{remark}".replace("-", "−")


def _draw_widths(
    ax: Axes, rows: list[Row], against: str, layer: int, marked: dict[str, Any]
) -> list[bool]:
    groups = table.grouped(rows, [against])
    column = f"width_{layer}"
    x = np.ravel(list(groups))
    least = [min(row[column] for row in group) for group in groups.values()]
    greatest = []
    proven = []
    for group in groups.values():
        width = max(row[column] for row in group)
        greatest.append(width)
        proven.append(any(row["status"] == "optimal" for row in group if row[column] == width))
    ax.vlines(x, least, greatest, color=marked["color"], linewidth=0.6)
    marks.draw_values(ax, x, greatest, proven, marked)
    return proven


def _draw_shares(
    ax: Axes, rows: list[Row], against: str, kind: str, layer: int, marked: dict[str, Any]
) -> list[bool]:
    groups = table.grouped(rows, [against])
    shares = np.array([share(group, kind, layer) for group in groups.values()], float)
    proven = [all(row["status"] == "optimal" for row in group) for group in groups.values()]
    marks.draw_values(ax, np.ravel(list(groups)), 100 * shares, proven, marked)
    return proven


def _draw_bounds(
    ax: Axes, series: list[list[Row]], against: str, layer: int, colour: str | None
) -> list[Entry]:
    """The theorem's, and that by ramps where it holds for every trial and is lower."""
    bound = f"bound_{layer}"
    sharper = f"{table.SHARPER}_{layer}"
    rows = [row for members in series for row in members]

    def draw(column: str, chosen: list[list[Row]], **marked: Any) -> None:
        """Grey, unless each series has a line of its own."""
        lines = {
            _greatest(members, against, column): index
            for index, members in enumerate(chosen)
            if members
        }
        for line, index in lines.items():
            shade = marks.series(index, colour)["color"] if 1 < len(lines) == len(chosen) else GREY
            ax.plot(*zip(*line, strict=True), marker="_", color=shade, **_BOUND, **marked)

    if against == "n" and all(row["outputs"] == 1 for row in rows):
        sizes = [row["n"] for row in rows]
        x = np.geomspace(min(sizes) / _OVERHANG, max(sizes), 30)
        for power in sorted({row["depth"] - layer for row in rows}):
            ax.plot(x, x**power, color=GREY, gid="bound", **_BOUND)
            name = "N" + str(power).translate(_SUPERSCRIPTS) if power > 1 else "N"
            ax.annotate(
                name,
                (x[-1], x[-1] ** power),
                (5, 0),
                textcoords="offset points",
                va="center",
                color=GREY,
                size="small",
            )
    else:
        draw(bound, series, gid="bound")
    lower = []
    for members in series:
        groups = table.grouped(members, [against]).values()
        held = [row for group in groups if all(r.get(sharper) for r in group) for row in group]
        lower.append(held if any(row[sharper] < row[bound] for row in held) else [])
    draw(sharper, lower, linestyle="-.", gid="ramp bound")
    keys = [(labels.key(color=GREY, **_BOUND), "theorem's bound")]
    if any(lower):
        keys.append((labels.key(color=GREY, linestyle="-.", **_BOUND), "bound by ramps"))
    return keys


def _greatest(rows: list[Row], against: str, column: str) -> tuple[tuple[int, float], ...]:
    """The points of a line. A bound differs between trials if the rank of their targets does."""
    groups = table.grouped(rows, [against])
    return tuple((x, float(max(row[column] for row in group))) for (x,), group in groups.items())


def _names(keys: Sequence[tuple[Any, ...]], fields: Sequence[str]) -> list[str]:
    """Each series by what sets it apart, or a single one by all that is worth saying."""
    varying = [k for k in range(len(fields)) if len({key[k] for key in keys}) > 1]
    telling = [k for k, field in enumerate(fields) if (field, keys[0][k]) != ("outputs", 1)]
    return [
        ", ".join(_WORDS[fields[k]].format(labels.literal(str(key[k]))) for k in varying or telling)
        for key in keys
    ]


def norms(
    study: NormStudy,
    ax: Axes | None = None,
    *,
    show: str = "norm",
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The "norm" on each grid of `studies.norms`, or its "ratio" to that of the first class.

    A bar spans what is proven of an unproven value. Under a penalty the objective is drawn.
    """
    if not isinstance(study, NormStudy):
        raise InputError(
            f"this figure needs a result of varspace.studies.norms, not {type(study).__name__}"
        )
    look = legends.look(label, color, legend, **style)
    solved = [row for row in study.rows if row["status"] != table.FAILED]
    if not solved:
        raise InputError("no solve of the study has succeeded; see its failures")
    classes = list(table.grouped(solved, refinement.SERIES))
    names = dict(zip(classes, _names(classes, refinement.SERIES), strict=True))
    if checks.as_choice(show, option("show"), ("norm", "ratio")) == "ratio":
        rows = list(study.ratios().rows)
        quantity = f"ratio to {names[classes[0]]}"
    else:
        rows = [_with_range(row) for row in solved]
        quantity = f"{study.quantity} on the grid"
    with drawing(ax) as ax:
        own: list[Entry] = []
        barred = list(table.grouped((row for row in rows if not row["proven"]), refinement.SERIES))
        for key, members in table.grouped(rows, refinement.SERIES).items():
            x, values, low, high, proven = (
                np.array([row[name] for row in members])
                for name in ("n", show, "low", "high", "proven")
            )
            index = classes.index(key)
            marked = marks.series(index, look.color) | look.style
            marks.draw_values(ax, x, values, proven, marks.nested(index, len(classes)) | marked)
            place = barred.index(key) - (len(barred) - 1) / 2 if key in barred else 0
            shift = 1 + _MOST_BARS_SHIFT * place / max(len(barred), 4)
            marks.draw_ranges(ax, x[~proven] * shift, low[~proven], high[~proven], marked["color"])
            own.append((marks.series_key(marked, proven), names[key]))
        ax.set_xscale("log")
        ticks.at_counts(ax.xaxis, (row["n"] for row in rows))
        if min(row[show] for row in rows) > 0:  # so that a power of n is a straight line
            _at_least_an_octave(ax)
        labels.name_axes(ax, "points a side $n$", quantity)
        proofs = [row["proven"] for row in rows]
        keys = marks.proof_keys(proofs)
        if not all(proofs):
            keys.append(marks.range_key())
        legends.add(ax, look, own, keys)
        return ax


def _with_range(row: Row) -> Row:
    """A norm's row, with the columns in which a ratio's row says what is proven."""
    proven = row["status"] == "optimal"
    found = row["objective"]
    return row | {"norm": found, "low": row["lower_bound"], "high": found, "proven": proven}


def _at_least_an_octave(ax: Axes) -> None:
    """A logarithmic y axis on which a norm that levels off looks level."""
    ax.set_yscale("log")
    low, high = ax.yaxis.get_data_interval()
    room = max(1.0, 2 * low / high) ** 0.5
    ax.yaxis.set_data_interval(low / room, high * room)
    ticks.logarithmically(ax.yaxis)


def complexity(
    results: Iterable[Rademacher],
    ax: Axes | None = None,
    *,
    against: str = "n",
    bounds: bool = True,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """Results of `theory.rademacher` `against` "n" or "depth", with their standard errors.

    `bounds` adds the proven peeling bound of each series, as a thin line.
    """
    look = legends.look(label, color, legend, **style)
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
        own: list[Entry] = []
        for index, (members, name) in enumerate(
            zip(series.values(), _names(list(series), fields), strict=True)
        ):
            marked = marks.series(index, look.color) | look.style
            x = [getattr(result, against) for result in members]
            values, errors = np.array([(r.estimate, r.standard_error) for r in members]).T
            ax.vlines(x, values - errors, values + errors, color=marked["color"], linewidth=0.8)
            exact = list(map(_is_exact, members))
            marks.draw_values(ax, x, values, exact, marks.nested(index, len(series)) | marked)
            if bounds:
                limits = [result.bound for result in members]
                thin = {"linewidth": 0.5, "markersize": 2, "gid": "bound"}
                marks.plot(ax, x, limits, marked | thin)
            own.append((marks.series_key(marked, exact), name))
        ax.set(xscale="log" if against == "n" else "linear", yscale="log")
        ticks.at_counts(ax.xaxis, (getattr(result, against) for result in listed))
        ticks.logarithmically(ax.yaxis)
        labels.name_axes(ax, _ACROSS[against], "Rademacher complexity")
        keys = marks.proof_keys(list(map(_is_exact, listed)), "exact", "estimate")
        if bounds:
            key = labels.key(color=GREY, linewidth=0.5, marker="o", markersize=2)
            keys.append((key, "proven bound"))
        legends.add(ax, look, own, keys)
        return ax


def _is_exact(result: Rademacher) -> bool:
    return result.exact and result.enumerated
