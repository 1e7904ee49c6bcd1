"""What the norms on finer and finer grids say about a function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varspace.common import checks
from varspace.common.digits import MOST_DIGITS, at_least, enclosed
from varspace.common.errors import InputError
from varspace.io.output import PathLike
from varspace.io.tabulation import Number, Tabulation
from varspace.model.activations.activation import Activation, is_built_in
from varspace.results.minima import DIGITS_NOTE
from varspace.results.solution import Solution
from varspace.studies import table
from varspace.studies.study import Summarised, plain
from varspace.studies.table import FAILED, Row

SERIES = ("activation", "depth")

_DIGITS = 4
# A norm that diverges, even as slowly as log n, gains as much from each halving of the spacing as
# from the one before. One that converges like 1/n gains half as much. These lie between the two.
_KEEPS_GAINING = 0.9
_GAINS_LESS = 0.7
_LEAST_EXPONENT = 0.2  # below it, a bounded norm that is slow to settle looks the same
_FLAT = 0.01  # a relative gain per halving that no plot would show


@dataclass(frozen=True, eq=False, repr=False)
class NormStudy(Summarised):
    """The norm of one function, by activation, depth and grid.

    rows  a dict for each solve: activation, depth, d, n (a side), points, status, norm,
          lower_bound, gap and error
    fits  the solutions, as in `fits["relu", 3, 17]`
    """

    rows: tuple[Row, ...]
    fits: Mapping[tuple[str, int, int], Solution]

    @property
    def failures(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row["status"] == FAILED)

    def to_csv(self, path: PathLike | None = None) -> str:
        """Every row, also written to a given `path`."""
        return self.summary().to_csv(path)

    def summary(self, digits: int = _DIGITS) -> Tabulation:
        """A line for each grid and a column for each class, to the digits that are proven."""
        digits = checks.as_count(digits, "digits", 1, MOST_DIGITS)
        cells = {_key(row): FAILED for row in self.rows} | {
            _key(row): Number(enclosed(*_bounds(row), digits, row["status"] == "optimal"))
            for row in self._solved()
        }
        notes = [DIGITS_NOTE, *self._conditions()]
        notes += [
            f"{name_of(row['activation'], row['depth'])}: the function's norm is at least "
            f"{at_least(row['lower_bound'], digits)}."
            + (f" The norm found {row['trend']} (no proof)." if row["trend"] else "")
            for row in self.trends().rows
        ]
        if self.failures:
            notes.append(f"The first failure is {self.failures[0]['error']}")
        return Tabulation(self.rows, _by_grid(cells), notes)

    def trends(self) -> Tabulation:
        """For each class: a proven lower bound on the function's norm, and how the norm goes on.

        `exponent` is the a of norm ∝ spacing^(−a) between the two finest grids. `trend` is "keeps
        growing", "levels off" or "has no clear trend", from the three finest. Both are estimates.
        """
        rows = [
            dict(zip(SERIES, key, strict=True))
            | {"lower_bound": max(row["lower_bound"] for row in series)}
            | _growth([row for row in series if row["status"] != "stopped"])
            for key, series in table.grouped(self._solved(), SERIES).items()
        ]
        printed: dict[str, Sequence[str]] = {
            name: [plain(row[name]) for row in rows] for name in SERIES
        }
        printed |= {
            "norm ≥": [Number(at_least(row["lower_bound"], _DIGITS)) for row in rows],
            "exponent": [
                Number("" if row["exponent"] is None else f"{row['exponent']:z.2f}") for row in rows
            ],
            "trend": [row["trend"] or "" for row in rows],
        }
        note = "The bound is proven for the function itself. Exponent and trend are estimates."
        return Tabulation(rows, printed, [note, *self._conditions()])

    def ratios(self) -> Tabulation:
        """Each class's norm over that of the first, by grid: `ratio` as found, in [`low`, `high`].

        Where two norms are equivalent the ratio stays between two constants, for every function.
        """
        first, *later = list(table.grouped(self._solved(), SERIES).values()) or [[]]
        bases = {row["n"]: row for row in first if row["norm"]}
        rows = [
            {name: row[name] for name in (*SERIES, "n")} | _quotient(row, bases[row["n"]])
            for series in later
            for row in series
            if row["n"] in bases
        ]
        if not rows:
            raise InputError(
                "a ratio needs two activations or depths that are solved on one grid, and a norm "
                "above 0; pass a list as activation or depth"
            )
        cells = {
            _key(row): Number(enclosed(row["low"], row["high"], _DIGITS, row["proven"]))
            for row in rows
        }
        base = name_of(first[0]["activation"], first[0]["depth"])
        note = f"Each norm over that of {base}. A bracket is rounded outwards."
        return Tabulation(rows, _by_grid(cells), [note, *self._conditions()])

    def _solved(self) -> list[Row]:
        return [row for row in self.rows if row["status"] != FAILED]

    def _conditions(self) -> list[str]:
        own = {fit.network.activation for fit in self.fits.values()}
        return sorted(
            f"The bounds for {sigma.name} rest on the constants stated for it."
            for sigma in own
            if not is_built_in(sigma)
        )


def norm_study(outcomes: Mapping[tuple[Activation, int, int], Solution | str], d: int) -> NormStudy:
    """From each setting's solution, or why it has none, with the coarser grids first.

    A lower bound holds on every grid that has the same data and more.
    """
    rows = []
    fits = {}
    for (sigma, depth, side), outcome in outcomes.items():
        row: Row = {"activation": str(sigma), "depth": depth, "d": d, "n": side, "points": side**d}
        row |= {k: getattr(outcome, k, None) for k in ("status", "norm", "lower_bound", "gap")}
        if isinstance(outcome, str):
            rows.append(row | {"status": FAILED, "error": outcome})
        else:
            fits[_key(row)] = outcome
            alike = (fit for key, fit in fits.items() if key[:2] == _key(row)[:2])
            bound = max(fit.lower_bound for fit in alike if _lies_within(fit, outcome))
            gap = min(outcome.gap, max(0.0, 1 - bound / outcome.norm)) if outcome.norm else 0.0
            rows.append(row | {"lower_bound": bound, "gap": gap, "error": None})
    return NormStudy(tuple(rows), fits)


def _lies_within(coarse: Solution, fine: Solution) -> bool:
    points = ({*map(tuple, np.column_stack([fit.X, fit.y]).tolist())} for fit in (coarse, fine))
    return coarse is fine or set.issubset(*points)


def _bounds(row: Row) -> tuple[float, float]:
    low, high = sorted([row["lower_bound"], row["norm"]])
    return low, high


def name_of(activation: str, depth: int) -> str:
    return f"{activation}, L = {depth}"


def _key(row: Row) -> tuple[str, int, int]:
    return row["activation"], row["depth"], row["n"]


def _by_grid(cells: Mapping[tuple[str, int, int], str]) -> dict[str, list[str]]:
    sides = sorted({side for _, _, side in cells})
    printed: dict[str, list[str]] = {"n": [Number(side) for side in sides]}
    for sigma, depth, _ in cells:
        printed[name_of(sigma, depth)] = [cells.get((sigma, depth, side), "") for side in sides]
    return printed


def _quotient(top: Row, bottom: Row) -> Row:
    least, most = _bounds(top)
    below, above = _bounds(bottom)
    return {
        "ratio": top["norm"] / bottom["norm"],
        "low": math.nextafter(least / above, 0),
        "high": math.nextafter(most / below, math.inf) if below else math.inf,
        "proven": top["status"] == bottom["status"] == "optimal",
    }


def _growth(series: list[Row]) -> dict[str, Any]:
    norms = [row["norm"] for row in series[-3:]]
    halvings = [math.log2(row["n"] - 1) for row in series[-3:]]
    gains = [
        (norms[k + 1] - norms[k]) / (halvings[k + 1] - halvings[k]) for k in range(len(norms) - 1)
    ]
    exponent = None
    trend = None
    if gains and min(norms[-2:]) > 0:
        exponent = math.log2(norms[-1] / norms[-2]) / (halvings[-1] - halvings[-2])
    if len(gains) == 2:
        trend = "has no clear trend"
        flat = _FLAT * norms[-1]
        if abs(gains[1]) <= flat:
            trend = "levels off"
        elif min(gains) > flat:
            # Per halving, since the gains of close grids are nearly equal whatever the function.
            kept = (gains[1] / gains[0]) ** (2 / (halvings[2] - halvings[0]))
            is_steep = (exponent or 0) >= _LEAST_EXPONENT
            trend = "keeps growing" if kept >= _KEEPS_GAINING and is_steep else trend
            trend = "levels off" if kept <= _GAINS_LESS else trend
    return {"exponent": exponent, "trend": trend}
