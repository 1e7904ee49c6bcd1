"""Find the columns that a user names, and choose them when the user does not."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.tables.arguments import INPUTS
from varspace.tables.splitting import comment_text
from varspace.tables.table import (
    MOST_LISTED,
    MOST_LISTED_COLUMNS,
    Column,
    Table,
    counts_rows,
    listed,
    quoted,
)

Key = str | int
Keys = Key | Sequence[Key]

_ROW_NAMES = re.compile(r"row[._]?names?|unnamed:0(\.\d+)?|\.\.\.1")
_ROW_NUMBERS = re.compile(r"#|id|idx|index|level_0|n[or]\.?|obs|row([._]?(id|no|num|number))?")
_ALSO_MEASURED = re.compile(r"#|idx|index|n[or]\.?|obs|row")
_REMARKS = re.compile(r"(name|note|remark|comment|description)s?")


def loose(name: str) -> str:
    """The name without case, spaces, or the apostrophe that guards a leading = in CSV."""
    return "".join(name.casefold().split()).lstrip("'")


def overview(table: Table) -> str:
    if not table.has_header:
        return f"the columns have no names and the last is number {table.columns[-1].number}"
    return f"the columns are {listed([quoted(name) for name in table.names], MOST_LISTED_COLUMNS)}"


def named(table: Table, name: str) -> list[Column]:
    """The columns with exactly this name, or failing that with nearly this name."""
    exact = [column for column in table.columns if column.name == name]
    return exact or [column for column in table.columns if loose(column.name) == loose(name)]


def find(table: Table, key: Key, argument: str) -> Column:
    """The one column with this name or number. "column 3" is always the third."""
    given = spelled(f"{argument}={key!r}", f"--{argument.replace('_', '-')} {key!r}")
    if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
        raise InputError(option(argument) + f" takes column names or numbers, not {key!r}")
    matches = named(table, key) if isinstance(key, str) else []
    if number := re.fullmatch(r"(column)?([0-9]{1,9})", loose(str(key))):
        placed = [column for column in table.columns if column.number == int(number[2])]
        matches = (matches or placed) if number[1] else list(dict.fromkeys(matches + placed))
    if not matches:
        raise InputError(
            given + f" is not a column; {overview(table)}. Give a name, or a number from 1"
        )
    if len(matches) > 1:
        raise InputError(
            given + f" could be {' or '.join(column.label for column in matches[:MOST_LISTED])}; "
            "give its position, as in " + option(argument, f"column{matches[0].number}")
        )
    return matches[0]


def find_all(table: Table, keys: Keys, argument: str = "x") -> list[Column]:
    """The inputs or the targets. A string lists them with commas, unless it is itself a name."""
    if isinstance(keys, str) and not named(table, keys):
        keys = keys.split(",")
    wanted: list[Any] = list(keys) if isinstance(keys, list | tuple | range) else [keys]
    columns = [find(table, key, argument) for key in wanted]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(
            option(argument) + f" must list at least one column, and each only once, not {keys!r}"
        )
    return columns


def is_index(table: Table, column: Column) -> bool:
    """Whether the column plainly labels the rows. Counting 0, 1, 2, ... is not enough."""
    name = loose(column.heading)
    values = column.values
    if _ROW_NAMES.fullmatch(name):
        return True
    first = column is table.columns[0]
    known = values[~np.isnan(values)]
    if _REMARKS.fullmatch(name) and not known.size:
        return True
    whole = bool(np.all(known == np.round(known)))
    if first and not name and table.has_header:
        return whole
    if _ROW_NUMBERS.fullmatch(name) and whole:
        return len(np.unique(known)) == len(known)
    labels = set(column.text.values())
    are_distinct = len(labels) == len(values)
    return first and are_distinct and 2 * sum(map(_is_label, labels)) > len(labels)


def _is_label(text: str) -> bool:
    """Whether the text starts as a name does, and not as a date or an amount like $5 or 5 kg."""
    return text[:1].isalpha() or not text[:1].isprintable() or comment_text(text) is not None


def may_be_measured(table: Table, column: Column) -> bool:
    """Whether a column that passes for row numbers could be a measurement instead.

    An index may be one of prices, NO a gas and obs an observation. Such a column is beyond doubt
    only if it comes first or holds the numbers of the rows.
    """
    return (
        bool(_ALSO_MEASURED.fullmatch(loose(column.heading)))
        and is_index(table, column)
        and column is not table.columns[0]
        and not column.text
        and not counts_rows(np.sort(column.values))
    )


def refuse_doubtful_labels(table: Table, taken: Sequence[Column]) -> None:
    """Ask for the inputs if one of the columns that would be skipped could be an input."""
    last = max(column.number for column in taken)
    for column in table.columns:
        if column.number < last and column not in taken and may_be_measured(table, column):
            raise InputError(
                f"{column.label} could be an input or label the rows; list the inputs with "
                + INPUTS
            )


def candidates(table: Table, taken: Sequence[Column], notes: list[str]) -> list[Column]:
    """The columns that are neither taken nor row labels."""
    columns = []
    for column in table.columns:
        if column not in taken:
            if is_index(table, column):
                notes.append(f"Skipped {column.label}, which labels the rows.")
            else:
                columns.append(column)
    return columns


def note_possible_indices(table: Table, inputs: Sequence[Column], notes: list[str]) -> None:
    """Point out the inputs that may be an index after all."""
    for column in inputs:
        unnamed = table.has_header and not column.heading
        if len(inputs) > 1 and (unnamed or (len(column.values) > 2 and counts_rows(column.values))):
            reason = "has no name" if unnamed else "counts the rows"
            notes.append(
                f"Used {column.label} as an input although it {reason}; "
                "if it is an index, leave it out with " + INPUTS + "."
            )
