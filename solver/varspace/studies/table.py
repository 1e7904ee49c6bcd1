"""The rows of a width study: their columns, and their form as CSV."""

import csv
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from varspace.common.errors import InputError
from varspace.io.escapes import on_one_line
from varspace.io.output import csv_text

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
    "rescale": lambda cell: bool(("False", "True").index(cell)),
}


def columns_for(depth: int) -> tuple[str, ...]:
    return _formats(depth)[-1]


def _formats(depth: int) -> list[tuple[str, ...]]:
    """The columns of each format that was ever written. Each adds to the one before."""
    layers = range(1, depth)
    first = _first_columns(depth)
    second = (*first, *(f"{SHARPER}_{layer}" for layer in layers))
    third = (*second, *(f"{PASSING}_{layer}" for layer in layers), "slack", "version")
    return [first, second, third, (*third, "outputs")]


def _first_columns(depth: int) -> tuple[str, ...]:
    """Those of the first format, which every later one begins with."""
    layers = (f"{name}_{layer}" for layer in range(1, depth) for name in PER_LAYER)
    return (*_HEAD, *layers, *_TAIL)


def identity(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in (*GROUP, "trial"))


def as_label(text: str) -> str:
    """Text that a CSV file keeps on one line and gives back unchanged."""
    return on_one_line(text).lstrip("=+-@ ")[:_LONGEST_LABEL] or "unnamed"


def as_csv(rows: Iterable[Row], columns: Sequence[str]) -> str:
    return csv_text(columns, (map(row.get, columns) for row in rows))


def parse(content: bytes, name: str) -> list[Row]:
    """The rows of a study's file. A last line without its end was torn, and is left out."""
    lines = content.decode("utf-8-sig", errors="replace").split("\n")
    header = tuple(lines[0].rstrip("\r").split(","))
    depth = 1 + sum(column.startswith("width_") for column in header)
    if depth < 2 or header not in _formats(depth):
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
    row.setdefault("outputs", 1)  # of a format without that column
    if None in (*identity(row), row["seed"], row["status"]) or not 2 <= row["depth"] <= most_depth:
        raise ValueError
    results = _first_columns(row["depth"])[: -len(_TAIL)]
    if row["status"] != FAILED and any(row[column] is None for column in results):
        raise ValueError
    return row


def grouped(rows: Iterable[Row], names: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups
