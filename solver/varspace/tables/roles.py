"""Find the columns that a user names, and choose them when the user does not."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.tables.arguments import INPUTS, TARGET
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


def find_all(table: Table, keys: Keys) -> list[Column]:
    """The inputs. A string lists them with commas, unless it is itself a name."""
    if isinstance(keys, str) and not named(table, keys):
        keys = keys.split(",")
    wanted: list[Any] = list(keys) if isinstance(keys, list | tuple | range) else [keys]
    columns = [find(table, key, "x") for key in wanted]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(
            INPUTS + f" must list at least one column, and each only once, not {keys!r}"
        )
    return columns


def is_index(table: Table, column: Column) -> bool:
    """Whether the column plainly labels the rows. Counting 0, 1, 2, ... is not enough."""
    name, values = loose(column.heading), column.values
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
    # Labels start with a letter, unlike numbers with a unit or a currency sign.
    labels = set(column.text.values())
    return first and len(labels) == len(values) and all(label[:1].isalpha() for label in labels)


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


def default_target(table: Table, inputs: Sequence[Column], notes: list[str]) -> Column:
    """The last column, unless the names say plainly that y is the response to x."""
    columns = [c for c in table.columns if c in inputs or not is_index(table, c)]
    free = [column for column in columns if column not in inputs]
    if not free:
        raise InputError(
            f"no column is left for the target; {overview(table)}. Check "
            + INPUTS
            + " and "
            + TARGET
        )
    called_y = [column for column in free if loose(column.heading) == "y"]
    if called_y and free[-1] not in called_y:
        y = called_y[0]
        others = [loose(column.heading) for column in (inputs or free) if column is not y]
        by_name = all(re.fullmatch(r"x[._]?\d*", name) for name in others)
        if by_name and len(called_y) == 1 and not (inputs and "z" in map(loose, table.names)):
            notes.append(
                f"The target is {y.label} because of its name; " + TARGET + " chooses another."
            )
            return y
        if "x" in others and not inputs:
            notes.append(
                f"The target is the last column, so {quoted(y.name)} is an input; "
                + TARGET
                + " chooses another."
            )
            return free[-1]
        raise InputError(
            f"the target could be {y.label} or {free[-1].label}; choose it with " + TARGET
        )
    if len(free) > 1 and free[-1] is not columns[-1] and not called_y:
        raise InputError("the last column is an input, so choose the target with " + TARGET)
    return free[-1]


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
