"""The rows of a width study: their columns, their form as CSV, and a summary."""

import csv
import html
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from varspace.common.errors import InputError
from varspace.common.printing import printable
from varspace.files.output import csv_text

Row = dict[str, Any]

GROUP = ("family", "activation", "d", "depth", "n")  # what the trials of one group share
SHARED = (
    "weights", "radius", "bias", "free", "loss", "rescale", "proof", "backend", "tol", "time_limit",
)  # fmt: skip
PER_LAYER = ("unmerged_width", "width", "bound", "sigma_0", "sigma_inf")
SHARPER = "ramp_bound"  # per layer; empty where it does not hold, and absent from the first format
FAILED = "failed"

_LONGEST_LABEL = 500  # characters; an error's text must not swell the file
_HEAD = (*GROUP, "trial", "seed", "status", "norm", "lower_bound", "gap", "seconds")
_TAIL = (*SHARED, "fingerprint", "error")
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("family", "activation", "status", *_TAIL), str),
    **dict.fromkeys(("norm", "lower_bound", "gap", "seconds", "radius", "tol"), float),
    "time_limit": float,
    "rescale": lambda cell: bool(("False", "True").index(cell)),
}


def columns_for(depth: int) -> tuple[str, ...]:
    return (*_first_columns(depth), *(f"{SHARPER}_{layer}" for layer in range(1, depth)))


def _first_columns(depth: int) -> tuple[str, ...]:
    """Those of the first format, which every later one begins with."""
    layers = (f"{name}_{layer}" for layer in range(1, depth) for name in PER_LAYER)
    return (*_HEAD, *layers, *_TAIL)


def identity(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in (*GROUP, "trial"))


def as_label(text: str) -> str:
    """Text that a CSV file keeps on one line and gives back unchanged."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split()).lstrip("=+-@ ")[:_LONGEST_LABEL] or "unnamed"


def as_csv(rows: Iterable[Row], columns: Sequence[str]) -> str:
    return csv_text(columns, (map(row.get, columns) for row in rows))


def parse(content: bytes, name: str) -> list[Row]:
    """The rows of a study's file. A last line without its end was torn, and is left out."""
    lines = content.decode("utf-8-sig", errors="replace").split("\n")
    header = tuple(lines[0].rstrip("\r").split(","))
    depth = 1 + sum(column.startswith("width_") for column in header)
    if depth < 2 or header not in (_first_columns(depth), columns_for(depth)):
        raise InputError(f"{name} is not a width study, and is left as it is; choose another path")
    rows = []
    for number, line in enumerate(lines[1:-1], 2):
        try:
            if line.strip():
                rows.append(_row(header, next(csv.reader([line], strict=True)), depth))
        except (ValueError, csv.Error):
            raise InputError(
                f"line {number} of {name} is not a row of a width study; delete that line"
            ) from None
    return rows


def _row(header: Sequence[str], cells: list[str], most_depth: int) -> Row:
    row: Row = {
        column: _PARSERS.get(column, int)(cell) if cell else None
        for column, cell in zip(header, cells, strict=True)
    }
    if None in (*identity(row), row["seed"], row["status"]) or not 2 <= row["depth"] <= most_depth:
        raise ValueError
    results = _first_columns(row["depth"])[: -len(_TAIL)]
    if row["status"] != FAILED and any(row[column] is None for column in results):
        raise ValueError
    return row


@dataclass(frozen=True, repr=False)
class Study:
    """One row per solve, as a dict with the keys in `columns`; cells that do not apply are None.

    `pandas.DataFrame(study.rows)` gives a data frame.
    """

    rows: tuple[Row, ...]
    columns: tuple[str, ...]

    @property
    def failures(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row["status"] == FAILED)

    @printable
    def __repr__(self) -> str:
        header = (*GROUP, "trials", "proven", "failed", "median", "widest", "bound", "by ramps")
        table = [header, *map(_summary, grouped(self.rows, GROUP).values())]
        if not any(cells[-1] for cells in table[1:]):
            table = [cells[:-1] for cells in table]
        sizes = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(map(str.ljust, cells, sizes)).rstrip() for cells in table)
        return "\n".join([*lines, "", _CAVEAT])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


_CAVEAT = "Widths are per hidden layer, after pruning: upper bounds on the least width."


def study_of(rows: Iterable[Row]) -> Study:
    ordered = sorted(rows, key=identity)
    columns = columns_for(max((row["depth"] for row in ordered), default=2))
    return Study(tuple({name: row.get(name) for name in columns} for row in ordered), columns)


def grouped(rows: Iterable[Row], names: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups


def _summary(rows: list[Row]) -> tuple[str, ...]:
    solved = [row for row in rows if row["status"] != FAILED]
    proven = sum(row["status"] == "optimal" for row in rows)

    def per_layer(name: str, reduce: Callable[[list[int]], float]) -> str:
        layers = range(1, rows[0]["depth"]) if solved else ()
        values = (reduce([row[f"{name}_{layer}"] for row in solved]) for layer in layers)
        return ", ".join(str(value).removesuffix(".0") for value in values)

    counts = (*(rows[0][name] for name in GROUP), len(rows), proven, len(rows) - len(solved))
    widths = per_layer("width", statistics.median), per_layer("width", max)
    is_sharper = all(row[f"{SHARPER}_1"] is not None for row in solved)
    bounds = per_layer("bound", max), per_layer(SHARPER, max) if is_sharper else ""
    return (*map(str, counts), *widths, *bounds)
