"""A parsed file, and the words that messages use for its parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from varspace.common import limits
from varspace.common.checks import Array, Indices
from varspace.common.errors import InputError
from varspace.io import npz

MAX_COLUMNS = 16_384  # as in a spreadsheet
LINES_PER_ROW = 3  # room for titles and empty lines, before the rows themselves can be counted
SAMPLE_ROWS = 100  # enough to tell a table's layout, and more than any title takes
MOST_LISTED = 8  # so that a message stays on a line or two
MOST_LISTED_COLUMNS = 20  # users choose from this list, so it is longer
_LONGEST_QUOTE = 40  # characters; enough to recognise a line by


@dataclass(frozen=True, eq=False)
class Column:
    """`values` is NaN where a cell is missing or is text; `text` holds the latter by row.

    `words` holds those read as 1, 0 or missing that may also name a class: true, false and none.
    """

    number: int  # the position in the file, from 1
    heading: str  # empty if the file gives none
    values: Array
    text: Mapping[int, str] = field(default_factory=dict)
    words: Mapping[int, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.heading or f"column {self.number}"

    @property
    def label(self) -> str:
        return f"column {self.number}" + (f" ({quoted(self.heading)})" if self.heading else "")

    def take(self, rows: Indices) -> "Column":
        """The column of these rows alone."""

        def kept(cells: Mapping[int, str]) -> dict[int, str]:
            return {new: cells[old] for new, old in enumerate(rows.tolist()) if old in cells}

        return replace(self, values=self.values[rows], text=kept(self.text), words=kept(self.words))


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of a file. `lines` gives each row's place in it, counted from 1."""

    columns: tuple[Column, ...]
    lines: Indices
    notes: tuple[str, ...] = ()
    unit: str = "line"  # sheets and arrays have rows instead
    source: str = "the table"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def has_header(self) -> bool:
        return any(column.heading for column in self.columns)

    def without(self, rows: Sequence[int]) -> "Table":
        """The table less these rows, and less any unnamed column that only they filled."""
        kept = np.delete(np.arange(len(self.lines)), rows)
        columns = (column.take(kept) for column in self.columns)
        filled = (c for c in columns if c.heading or c.text or not np.isnan(c.values).all())
        return replace(self, columns=tuple(filled), lines=self.lines[kept])


def check_size(n_rows: int, n_cells: int, n_columns: int = 0) -> None:
    """Refuse a table that is past the limits; callers ask before they allocate."""
    for count, most, what in (
        (n_rows, limits.MAX_ROWS_ON_A_LINE, "rows"),
        (n_cells, npz.most_entries(), "cells"),
        (n_columns, MAX_COLUMNS, "columns"),
    ):
        if count > most:
            raise InputError(f"the table has more than {most:,} {what}; save a part of it")


def check_bytes(n_bytes: int, what: str) -> None:
    if n_bytes > limits.MAX_FILE_BYTES:
        raise InputError(too_large(what))


def too_large(what: str) -> str:
    return f"{what} is larger than {limits.MAX_FILE_BYTES / 2**20:g} MiB; save a part of the data"


def counts_rows(values: Array) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..."""
    return values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values)))


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], most: int = MOST_LISTED) -> str:
    """'a', 'a and b' or 'a, b and 5 more'."""
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def places(unit: str, lines: Iterable[int], most: int = MOST_LISTED) -> str:
    """'line 3' or 'lines 3, 5 and 8'."""
    words = [str(line) for line in lines]
    return f"{unit}{'' if len(words) == 1 else 's'} {listed(words, most)}"
