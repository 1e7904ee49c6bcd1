"""How fast a width grows: the exponent of a power law, with a confidence interval."""

import statistics
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.studies import table
from varspace.studies.table import Row

Range = tuple[float, float]

AGAINST = {"n": "N", "d": "d", "depth": "L", "outputs": "T"}  # with their letters
CONFIDENCE = 0.95
FEW_NEURONS = 8  # below this, one neuron more or less changes a width by over an eighth
NEAR_THE_CAP = 0.8  # of the width's bound


class PowerLaw(NamedTuple):
    """width ≈ factor·x^exponent, for x from `smallest` to `largest`. One trial gives no interval.

    `near_floor` says that the width is still near its floor at the smallest x.
    """

    exponent: float
    low: float | None
    high: float | None
    factor: float
    trials: int
    smallest: int
    largest: int
    near_floor: bool

    def __str__(self) -> str:
        text = f"{self.exponent:z.2f}"
        return text if self.low is None else f"{text} [{self.low:z.2f}, {self.high:z.2f}]"


def others(against: str) -> tuple[str, ...]:
    """The settings that stay fixed along a series."""
    checks.as_choice(against, option("against"), AGAINST)
    return tuple(name for name in table.GROUP if name != against)


def series_of(
    rows: Iterable[Row], against: str, layer: int, depth: int | None = None
) -> dict[tuple[Any, ...], list[Row]]:
    """The solved trials that have this layer, by their `others`, each in order of `against`."""
    column = f"width_{checks.as_count(layer, option('layer'), 1)}"
    fixed = others(against)
    solved = [row for row in rows if row.get(column) is not None]
    if depth is not None:
        depth = checks.as_count(depth, option("depth"), 2)
        solved = [row for row in solved if row["depth"] == depth]
    if not solved:
        place = f"layer {layer}" + ("" if depth is None else f" at depth {depth}")
        raise InputError(f"no solved trial of the study has a {place}; see its depths and failures")
    return table.grouped(sorted(solved, key=lambda r: [r[k] for k in (*fixed, against)]), fixed)


def as_range(over: Any) -> Range | None:
    """Its upper end may be infinite."""
    if over is None:
        return None
    ends = checks.real_array(over, option("over"))
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InputError(
            option("over")
            + " must be the least and the greatest value to use, as in "
            + option("over", (16, 256))
            + f", not {over!r}"
        )
    return float(ends[0]), float(ends[1])


def power_law(
    series: list[Row], against: str, layer: int, over: Range | None = None
) -> PowerLaw | None:
    """Each trial gives one slope of log width on log x, and Student's t an interval for the mean.

    Trials are independent, so this holds although the scatter changes with x, and although all
    depths of a trial share their data. A stopped solve is wide only because it is unfinished.
    """
    column = f"width_{layer}"
    usable = [row for row in series if row[column] and row["status"] != "stopped"]
    if over is not None:
        usable = [row for row in usable if over[0] <= row[against] <= over[1]]
    groups = list(table.grouped(usable, [against]).values())
    if len(groups) < 2:
        return None
    at_floor = _sizes_near_the_floor(groups, layer) if against == "n" else 0
    skipped = 0
    if against == "n" and over is None:
        skipped = min(max(at_floor, _sizes_near_the_cap(groups, layer)), len(groups) - 2)
    x = [group[0][against] for group in groups[skipped:]]
    trials = table.grouped((row for group in groups[skipped:] for row in group), ["trial"])
    widths = [[row[column] for row in rows] for rows in trials.values() if len(rows) == len(x)]
    if not widths:
        return None
    slopes, intercepts = np.polyfit(np.log(x), np.log(widths).T, 1)
    factor = float(np.exp(intercepts.mean()))
    return PowerLaw(*_mean(slopes), factor, len(widths), x[0], x[-1], at_floor > skipped)


def _mean(slopes: checks.Array) -> tuple[float, float | None, float | None]:
    """With the ends of its confidence interval."""
    mean = float(slopes.mean())
    count = len(slopes)
    if count == 1:
        return mean, None, None
    error = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * slopes.std(ddof=1) / count**0.5)
    return mean, mean - error, mean + error


def _sizes_near_the_floor(groups: list[list[Row]], layer: int) -> int:
    """At how many of the smallest sizes the median width is a few neurons, and has yet to grow.

    There a constant number of neurons passes for growth: N − 2 has the slope 1.6 from 4 to 8.
    """
    widths = [statistics.median(row[f"width_{layer}"] for row in group) for group in groups]
    return _leading(width < min(FEW_NEURONS, widths[-1]) for width in widths)


def _sizes_near_the_cap(groups: list[list[Row]], layer: int) -> int:
    """At how many of the smallest sizes the width follows a bound that it later leaves.

    There the slope is the bound's. A width that never leaves its bound does grow like it.
    """
    shares = [statistics.median(_share_of_the_cap(row, layer) for row in group) for group in groups]
    if shares[-1] > NEAR_THE_CAP:
        return 0
    return _leading(share > NEAR_THE_CAP for share in shares)


def _share_of_the_cap(row: Row, layer: int) -> float:
    bound = row[f"bound_{layer}"]
    return row[f"width_{layer}"] / min(bound, row.get(f"{table.SHARPER}_{layer}") or bound)


def _leading(flags: Iterable[bool]) -> int:
    """How many are true before the first that is false."""
    return [*flags, False].index(False)
