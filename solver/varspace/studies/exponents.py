"""How fast a width grows: the exponent of a power law, with a confidence interval."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.studies import table
from varspace.studies.table import Row

AGAINST = {"n": "N", "d": "d", "depth": "L", "outputs": "T"}  # with their letters
CONFIDENCE = 0.95


class PowerLaw(NamedTuple):
    """width ≈ factor·x^exponent. One trial gives no interval."""

    exponent: float
    low: float | None
    high: float | None
    factor: float
    trials: int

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


def power_law(series: list[Row], against: str, layer: int) -> PowerLaw | None:
    """Each trial gives one slope of log width on log x, and Student's t an interval for the mean.

    Trials are independent, so this holds although the scatter changes with x, and although all
    depths of a trial share their data. A stopped solve is wide only because it is unfinished.
    """
    column = f"width_{layer}"
    usable = [row for row in series if row[column] and row["status"] != "stopped"]
    x = sorted({row[against] for row in usable})
    whole = [rows for rows in table.grouped(usable, ["trial"]).values() if len(rows) == len(x)]
    if len(x) < 2 or not whole:
        return None
    widths = np.array([[row[column] for row in rows] for rows in whole])
    slopes, intercepts = np.polyfit(np.log(x), np.log(widths).T, 1)
    mean = float(slopes.mean())
    count = len(whole)
    factor = float(np.exp(intercepts.mean()))
    if count == 1:
        return PowerLaw(mean, None, None, factor, count)
    error = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * slopes.std(ddof=1) / count**0.5)
    return PowerLaw(mean, mean - error, mean + error, factor, count)
