"""The rows of a study as CSV, and the columns of a width study."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from varspace.common.errors import InputError
from varspace.io.escapes import on_one_line
from varspace.io.output import csv_text
from varspace.results.outcome import STATUSES

Row = dict[str, Any]

# What the trials of one group share.
GROUP = ("family", "activation", "d", "depth", "outputs", "n")
SHARED = (
    "weights",
    "radius",
    "bias",
    "free",
    "loss",
    "rescale",
    "proof",
    "backend",
    "tol",
    "time_limit",
)
PER_LAYER = ("unmerged_width", "width", "bound", "sigma_0", "sigma_inf")
SHARPER = "ramp_bound"  # per layer; empty where it does not hold, and absent from the first format
PASSING = "passing"  # per layer
KINDS = ("sigma_0", "sigma_inf", PASSING)  # of neuron, counted in each layer
FAILED = "failed"

_LONGEST_LABEL = 500  # characters; an error's text must not swell the file
_FIRST_GROUP = ("family", "activation", "d", "depth", "n")
_HEAD = (*_FIRST_GROUP, "trial", "seed", "status", "norm", "lower_bound", "gap", "seconds")
_TAIL = (*SHARED, "fingerprint", "error")
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("family", "activation", "status", "version", *_TAIL), str),
    **dict.fromkeys(("norm", "lower_bound", "gap", "seconds", "radius", "tol"), float),
    **dict.fromkeys(("time_limit", "slack"), float),
    **dict.fromkeys(("objective", "function_bound"), float),
    **dict.fromkeys(("domain", "own_activation", "least_width_basis"), str),
    "rescale": lambda cell: bool(("false", "true").index(cell.lower())),
}


@dataclass(frozen=True)
class Layout:
    """The file of one kind of study."""

    kind: str
    key: tuple[str, ...]  # the columns that tell its solves apart
    has_header: Callable[[tuple[str, ...]], bool]  # of any format that was ever written
    completed: Callable[[Row], Row]  # a row as read; raises ValueError if it lacks a needed cell

    def identity(self, row: Row) -> tuple[Any, ...]:
        return tuple(row[name] for name in self.key)


def columns_for(depth: int) -> tuple[str, ...]:
    return _formats(depth)[-1]


def _formats(depth: int) -> list[tuple[str, ...]]:
    """The columns of each format that was ever written. Each adds to the one before."""
    layers = range(1, depth)
    first = _first_columns(depth)
    second = (*first, *(f"{SHARPER}_{layer}" for layer in layers))
    third = (*second, *(f"{PASSING}_{layer}" for layer in layers), "slack", "version")
    fourth = (*third, "outputs")
    return [first, second, third, fourth, (*fourth, "least_width", "least_width_basis")]


def _first_columns(depth: int) -> tuple[str, ...]:
    """Those of the first format, which every later one begins with."""
    layers = (f"{name}_{layer}" for layer in range(1, depth) for name in PER_LAYER)
    return (*_HEAD, *layers, *_TAIL)


def _depth_of(header: Iterable[str]) -> int:
    """The greatest that these columns can hold."""
    return 1 + sum(column.startswith("width_") for column in header)


def _is_header(header: tuple[str, ...]) -> bool:
    depth = _depth_of(header)
    return depth >= 2 and header in _formats(depth)


def _completed(row: Row) -> Row:
    row.setdefault("outputs", 1)  # of a format without that column
    if None in (*WIDTHS.identity(row), row["seed"]):
        raise ValueError
    if not 2 <= row["depth"] <= _depth_of(row):
        raise ValueError
    results = _first_columns(row["depth"])[: -len(_TAIL)]
    if row["status"] != FAILED and any(row[column] is None for column in results):
        raise ValueError
    return row


WIDTHS = Layout("a width study", (*GROUP, "trial"), _is_header, _completed)


def as_label(text: str) -> str:
    """Text that a CSV file keeps on one line and gives back unchanged."""
    return on_one_line(text).lstrip("=+-@ ")[:_LONGEST_LABEL] or "unnamed"


def as_csv(rows: Iterable[Row], columns: Sequence[str]) -> str:
    return csv_text(columns, (map(row.get, columns) for row in rows))


def parse(content: bytes, name: str, layouts: Sequence[Layout]) -> tuple[Layout, list[Row]]:
    """Which of these layouts a file has, and its rows.

    A last line without its end was torn, and is left out.
    """
    lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig", errors="replace"))
    header = tuple(column.strip('"') for column in lines[0].split(","))
    layout = next((each for each in layouts if each.has_header(header)), None)
    if layout is None:
        kinds = " or ".join(each.kind for each in layouts)
        raise InputError(
            f"{name} is not {kinds}, and is left as it is; choose another path, or give the file "
            "with the first line and the commas that the study wrote"
        )
    rows = []
    for number, line in enumerate(lines[1:-1], 2):
        try:
            if line.replace(",", "").strip():
                rows.append(layout.completed(_cells(header, line)))
        except (ValueError, csv.Error):
            raise InputError(
                f"line {number} of {name} is not a row of {layout.kind}; delete that line"
            ) from None
    return layout, rows


def _cells(header: Sequence[str], line: str) -> Row:
    cells = next(csv.reader([line], strict=True))
    row = {
        column: _PARSERS.get(column, _whole)(cell) if cell else None
        for column, cell in zip(header, cells, strict=True)
    }
    has_nan = any(isinstance(value, float) and math.isnan(value) for value in row.values())
    if has_nan or row["status"] not in (*STATUSES, FAILED):
        raise ValueError
    return row


def _whole(cell: str) -> int:
    """pandas writes 3.0 for 3 in a column that has empty cells."""
    return int(cell.removesuffix(".0"))


def grouped(rows: Iterable[Row], names: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups
