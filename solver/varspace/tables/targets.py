"""Choose the target when the user names none, and ask where the header leaves a doubt."""

import re
from collections.abc import Sequence

import numpy as np

from varspace.common.errors import InputError
from varspace.tables import roles
from varspace.tables.arguments import INPUTS, TARGET
from varspace.tables.roles import loose
from varspace.tables.table import Column, Table, counts_rows, quoted
from varspace.tables.uncertainties import may_be_uncertainty

_LEAST_COUNT = 5  # rows; fewer may well count 1, 2, 3 by chance
_NAMES_OF_TARGETS = ("y", "z", "f", "target", "response", "output", "label")


def default_target(table: Table, inputs: Sequence[Column], notes: list[str]) -> Column:
    """The last column, unless the names say plainly that y is the response to x."""
    columns = [c for c in table.columns if c in inputs or not roles.is_index(table, c)]
    free = [column for column in columns if column not in inputs]
    if not free:
        raise InputError(
            f"no column is left for the target; {roles.overview(table)}. Check "
            + INPUTS
            + " and "
            + TARGET
        )
    last = free[-1]
    _refuse_skipped_rival(table, last, inputs)
    called_y = [column for column in free if loose(column.heading) == "y"]
    if called_y and last not in called_y:
        y = called_y[0]
        if len(called_y) == 1 and _responds_to_x(table, y, inputs, free):
            notes.append(
                f"The target is {y.label} because of its name; " + TARGET + " chooses another."
            )
            return y
        if inputs or not _is_coordinate(y, free):
            raise _doubt(y, last)
        notes.append(
            f"The target is the last column, so {quoted(y.name)} is an input; "
            + TARGET
            + " chooses another."
        )
    if len(free) > 1 and last is not columns[-1] and not called_y:
        raise InputError("the last column is an input, so choose the target with " + TARGET)
    if len(free) > 1 and len(columns) > 2 and (reason := _reason_to_doubt(table, last)):
        raise _doubt(free[-2], last, f", which {reason}")
    return last


def _doubt(earlier: Column, later: Column, remark: str = "") -> InputError:
    return InputError(
        f"the target could be {earlier.label} or {later.label}{remark}; choose it with "
        + TARGET
        + ", and the inputs with "
        + INPUTS
    )


def _refuse_skipped_rival(table: Table, last: Column, inputs: Sequence[Column]) -> None:
    """A later column was skipped as row numbers, but may be a measurement like a price index."""
    for column in table.columns:
        is_later = column.number > last.number and column not in inputs
        if is_later and roles.may_be_measured(table, column):
            raise _doubt(last, column, ", which may only label the rows")


def _responds_to_x(
    table: Table, y: Column, inputs: Sequence[Column], free: Sequence[Column]
) -> bool:
    """Whether the inputs are all named x, x1, x2 or the like, and no z competes with y."""
    others = [loose(column.heading) for column in (inputs or free) if column is not y]
    has_rival = bool(inputs) and "z" in map(loose, table.names)
    return not has_rival and all(re.fullmatch(r"x[._]?\d*", name) for name in others)


def _is_coordinate(y: Column, columns: Sequence[Column]) -> bool:
    """Whether y is plainly a coordinate beside x: there is a z too, or the two form a grid."""
    by_name = {loose(column.heading): column for column in columns}
    if "x" not in by_name:
        return False
    if "z" in by_name:
        return True
    n_points = len(np.unique(np.column_stack([by_name["x"].values, y.values]), axis=0))
    n_across = len(np.unique(by_name["x"].values))
    n_down = len(np.unique(y.values))
    return min(n_across, n_down) > 1 and n_points == n_across * n_down


def _reason_to_doubt(table: Table, last: Column) -> str:
    """Why the last of three or more columns may not be the target. It is empty if nothing does."""
    if not table.has_header or loose(last.heading) in _NAMES_OF_TARGETS:
        return ""
    if not last.heading:
        return "has no name"
    if may_be_uncertainty(last, table.columns):
        return "is named like an uncertainty"
    if len(last.values) >= _LEAST_COUNT and counts_rows(last.values):
        return "counts the rows"
    return ""
