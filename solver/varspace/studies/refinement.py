"""What the norms on finer and finer grids say about a function."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from varspace.common import checks
from varspace.common.digits import MOST_DIGITS, at_least, enclosed
from varspace.common.errors import InputError
from varspace.io.output import PathLike
from varspace.io.tabulation import Number, Tabulation
from varspace.results.minima import DIGITS_NOTE
from varspace.results.solution import Solution
from varspace.studies import table
from varspace.studies.networks import Fits, Networks
from varspace.studies.study import Summarised, plain
from varspace.studies.table import FAILED, Layout, Row

SERIES = ("activation", "depth")

_SETTING = (*SERIES, "d", "n", "points")
_FIRST_COLUMNS = (*_SETTING, "status", "norm", "lower_bound", "gap", "error")  # of the first format
COLUMNS = (
    *_FIRST_COLUMNS,
    "objective",
    "function_bound",
    "seconds",
    "domain",
    "seed",
    *table.SHARED,
    "fingerprint",
    "own_activation",
    "version",
)

_DIGITS = 4
# A norm that diverges, even as slowly as log n, gains as much from each halving of the spacing as
# from the one before. One that converges like 1/n gains half as much. These lie between the two.
_KEEPS_GAINING = 0.9
_GAINS_LESS = 0.7
_LEAST_EXPONENT = 0.2  # below it, a bounded norm that is slow to settle looks the same
_FLAT = 0.01  # a relative gain per halving that no plot would show


def _completed(row: Row) -> Row:
    # The first format knew only interpolation.
    row.setdefault("objective", row["norm"])
    row.setdefault("function_bound", row["lower_bound"])
    needed = list(_SETTING)
    if row["status"] != FAILED:
        needed += ["norm", "objective", "lower_bound", "function_bound", "gap"]
    if any(row[name] is None for name in needed) or row["n"] < 2:
        raise ValueError
    return dict.fromkeys(COLUMNS) | row


def _is_header(header: tuple[str, ...]) -> bool:
    return header in (_FIRST_COLUMNS, COLUMNS)


NORMS = Layout(
    "a study of norms",
    (*SERIES, "n"),
    _is_header,
    _completed,
)


@dataclass(frozen=True, eq=False, repr=False)
class NormStudy(Summarised):
    """The norm of one function, by activation, depth and grid.

    rows  a dict for each solve: activation, depth, d, n (a side), points, status, norm,
          objective, lower_bound, gap, error, the function_bound that it proves, and the options
    fits  the solutions, as in `fits["relu", 3, 17]`

    Under a penalty, the tables and the plot show the objective in place of the norm.
    """

    rows: tuple[Row, ...]
    fits: Mapping[tuple[str, int, int], Solution]

    @property
    def failures(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row["status"] == FAILED)

    @property
    def quantity(self) -> str:
        """What was minimised: the "norm", or under a penalty the "objective"."""
        is_penalised = any("penalty=" in (row["loss"] or "") for row in self.rows)
        return "objective" if is_penalised else "norm"

    def to_csv(self, path: PathLike | None = None) -> str:
        """Every row, as `studies.load` reads it, also written to a given `path`."""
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
            + (f" The {self.quantity} found {row['trend']} (no proof)." if row["trend"] else "")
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
            | {"lower_bound": max(row["function_bound"] for row in series)}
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
        bases = {row["n"]: row for row in first if row["objective"]}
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
        note = f"Each {self.quantity} over that of {base}. A bracket is rounded outwards."
        return Tabulation(rows, _by_grid(cells), [note, *self._conditions()])

    def _solved(self) -> list[Row]:
        return [row for row in self.rows if row["status"] != FAILED]

    def _conditions(self) -> list[str]:
        own = {row["activation"] for row in self.rows if row["own_activation"]}
        losses = {row["loss"] for row in self.rows if row["loss"]}
        return [
            *(
                f"Each grid's minimum is that of the {self.quantity} under {loss}, with a mean "
                "over the points in place of any sum."
                for loss in sorted(losses)
            ),
            *(
                f"The bounds for {name} rest on the constants stated for it."
                for name in sorted(own)
            ),
        ]


def norm_study(rows: Iterable[Row], networks: Networks) -> NormStudy:
    """The activations keep their order, and within each the depths and the grids rise."""
    ordered = [
        {name: row.get(name) for name in COLUMNS}
        for alike in table.grouped(rows, ["activation"]).values()
        for row in sorted(alike, key=_key)
    ]
    solved = {_key(row): row for row in ordered if row["status"] != FAILED}
    return NormStudy(tuple(ordered), Fits(networks, solved))


def _bounds(row: Row) -> tuple[float, float]:
    low, high = sorted([row["lower_bound"], row["objective"]])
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
        "ratio": top["objective"] / bottom["objective"],
        "low": math.nextafter(least / above, 0),
        "high": math.nextafter(most / below, math.inf) if below else math.inf,
        "proven": top["status"] == bottom["status"] == "optimal",
    }


def _growth(series: list[Row]) -> dict[str, Any]:
    norms = [row["objective"] for row in series[-3:]]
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
