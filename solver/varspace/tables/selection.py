"""From a table to the arrays of a fit or a prediction, with an account of what was used."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varspace.common.checks import Array, Indices, as_choice, as_count, as_flag, frozen
from varspace.common.errors import InputError
from varspace.common.frames import are_given
from varspace.common.messages import message_of, option, spelled
from varspace.model import outputs
from varspace.model.ties import groups_of
from varspace.tables import roles
from varspace.tables.arguments import DECIMAL, DROP_MISSING, INPUTS, SEPARATOR, SKIP, TARGET
from varspace.tables.cells import SAVE_THE_VALUES, UNSAVED_FORMULA, is_number
from varspace.tables.classes import as_codes, list_of_classes
from varspace.tables.roles import Key, Keys
from varspace.tables.summaries import LONGEST_BLOCK, Summary, find_summary
from varspace.tables.table import (
    MOST_LISTED_COLUMNS,
    SAMPLE_ROWS,
    Column,
    Table,
    counted,
    listed,
    places,
    quoted,
)
from varspace.tables.targets import default_target
from varspace.tables.uncertainties import without_uncertainties

_CLASSES = spelled("classes=True", "--loss softmax")


@dataclass(frozen=True, eq=False)
class Points:
    """Inputs of shape (N, d). `lines` gives each row's place in the file, counted from 1."""

    X: Array
    x_names: tuple[str, ...]
    lines: Indices
    notes: tuple[str, ...]
    unit: str

    def locate(self, rows: Iterable[int]) -> str:
        """'lines 3 and 7' for rows of X, such as those of an InputError."""
        return places(self.unit, self.lines[list(rows)])


@dataclass(frozen=True, eq=False)
class Dataset(Points):
    """Inputs with a target of shape (N,), and perhaps a positive weight for each row.

    T targets have shape (N, T), and `y_names` in place of `y_name`. Classes may be text.
    """

    y: NDArray[Any]
    y_name: str | None
    sample_weight: Array | None = None
    y_names: tuple[str, ...] | None = None


def select(
    table: Table,
    *,
    x: Keys | None = None,
    y: Keys | None = None,
    drop_missing: bool = False,
    ties: str | None = None,
    sample_weight: Key | None = None,
    summary_rows: str | None = None,
    classes: bool = False,
) -> Dataset:
    """The data to fit. `x`, `y` and `sample_weight` take names or numbers from 1.

    The target defaults to the last column, and the inputs to all others that do not label the
    rows. `ties="mean"` merges rows with equal inputs; otherwise they pass, conflicting or not.
    Rows of weight 0 are left out, and merged rows get their weighted mean and their total weight.
    Rows that look like totals or means are refused, unless `summary_rows` is "drop" or "keep".
    `y` may list several targets. With `classes`, a single one holds labels, which may be text.
    """
    ties = as_choice(ties, option("ties"), (None, "mean"))
    classes = as_flag(classes, option("classes"))
    if classes and ties:
        raise InputError("classes have no mean; leave out " + option("ties"))
    notes = list(table.notes)
    labels = None
    with _attributed(table):
        data, summary = _split_off_summary(table, summary_rows)
        inputs, targets, weights = _choose_columns(data, x, y, sample_weight, notes)
        if classes and len(targets) == 1:
            targets[0], labels = as_codes(targets[0])
        elif len(targets) == 1:
            _refuse_class_names(data, targets[0])
        used = [*inputs, *targets, *weights]
        if summary:
            _settle_summary(table, summary, used, summary_rows, drop_missing, notes)
        values, lines = _complete_rows(data, used, drop_missing, notes)
        if weights:
            values, lines = _weighted_rows(data, weights[0], values, lines, notes)
    X = values[:, : len(inputs)]
    Y = values[:, len(inputs) : len(inputs) + len(targets)]
    masses = values[:, -1] if weights else np.ones(len(X))
    if ties:
        X, Y, masses, lines = _average_ties(X, Y, masses, lines, notes)
    names = tuple(column.name for column in inputs)
    by = "".join(f", weighted by {column.name}" for column in weights)
    y_names = tuple(column.name for column in targets)
    is_single = len(targets) == 1
    noun = "target" if is_single else "targets"
    notes.insert(0, f"{_usage(names, lines)}, and the {noun} {listed(y_names)}{by}.")
    Y = frozen(Y[:, 0] if is_single else Y)
    if labels is not None:
        notes.insert(1, list_of_classes(labels[np.unique(Y).astype(int)]))
    return Dataset(
        X=frozen(X),
        x_names=names,
        lines=lines,
        notes=tuple(notes),
        unit=table.unit,
        y=Y if labels is None else labels[Y.astype(int)],
        y_name=y_names[0] if is_single else None,
        y_names=None if is_single else y_names,
        sample_weight=frozen(masses) if weights else None,
    )


def select_inputs(
    table: Table,
    names: Sequence[str] | None,
    d: int,
    *,
    x: Keys | None = None,
    drop_missing: bool = False,
    summary_rows: str | None = None,
) -> Points:
    """The d inputs at which to evaluate a fit whose inputs were called `names`.

    Columns are matched by name. If the fit or the table has no names they are taken in order,
    provided that there are exactly d. `x` overrides both.
    """
    d = as_count(d, "d", 1)
    notes = list(table.notes)
    unnamed = not are_given(names)
    with _attributed(table):
        data, summary = _split_off_summary(table, summary_rows)
        if x is None and (unnamed or not data.has_header):
            inputs = roles.candidates(data, [], notes)
            roles.note_possible_indices(data, inputs, notes)
            if d > 1:
                notes.append("The columns were matched by position.")
        else:
            inputs = _by_name(data, names or ()) if x is None else roles.find_all(data, x)
            _note_unused(data, inputs, notes)
        if len(inputs) != d:
            raise InputError(
                f"the fit takes {counted(d, 'input')}"
                + (f" ({listed(names)})" if names else "")
                + " but "
                + ("the table" if x is None else INPUTS)
                + f" gives {len(inputs)}; "
                "list the columns in the fit's order with " + INPUTS
            )
        if summary:
            _settle_summary(table, summary, inputs, summary_rows, drop_missing, notes)
        X, lines = _complete_rows(data, inputs, drop_missing, notes)
    used = tuple(column.name for column in inputs)
    return Points(frozen(X), used, lines, (f"{_usage(used, lines)}.", *notes), table.unit)


def _choose_columns(
    table: Table, x: Keys | None, y: Keys | None, sample_weight: Key | None, notes: list[str]
) -> tuple[list[Column], list[Column], list[Column]]:
    """The inputs, the targets, and a list that holds the column of weights if there is one."""
    inputs = [] if x is None else roles.find_all(table, x)
    weights = [] if sample_weight is None else [roles.find(table, sample_weight, "sample_weight")]
    if y is None:
        others = tuple(column for column in table.columns if column not in weights)
        targets = [default_target(replace(table, columns=others or table.columns), inputs, notes)]
    else:
        targets = roles.find_all(table, y, "y")
    if both := [target for target in targets if target in inputs]:
        raise InputError(f"{both[0].label} is both input and target; take it out of " + INPUTS)
    if weights and weights[0] in (*inputs, *targets):
        role = "the target" if weights[0] in targets else "an input"
        raise InputError(
            f"{weights[0].label} is {role}; give "
            + option("sample_weight")
            + " a column of its own"
        )
    if x is None:
        inputs = _default_inputs(table, targets, weights, notes)
    else:
        _note_unused(table, [*inputs, *targets, *weights], notes)
    return inputs, targets, weights


def _refuse_class_names(table: Table, target: Column) -> None:
    """Names that repeat, and no numbers, are likelier to be classes than a mistake."""
    names = list(target.text.values())
    are_names = all(name[:1].isalpha() for name in names) and np.isnan(target.values).all()
    if are_names and 1 < len(set(names)) < len(names):
        raise InputError(
            f"{table.unit} {table.lines[min(target.text)]}, {target.label}: cannot read "
            f"{quoted(names[0])} as a number; if it names a class, pass "
            + _CLASSES
            + ", or else choose another target with "
            + TARGET
        )


def _default_inputs(
    table: Table, targets: list[Column], weights: list[Column], notes: list[str]
) -> list[Column]:
    """All other columns, but for those that label the rows or hold a target's error bars."""
    taken = [*targets, *weights]
    roles.refuse_doubtful_labels(table, taken)
    inputs = roles.candidates(table, taken, notes)
    inputs = without_uncertainties(inputs, targets, notes)
    roles.note_possible_indices(table, inputs, notes)
    if not inputs:
        raise InputError(
            f"no column is left as an input beside {listed([each.label for each in targets])}; "
            + _remedy_for_no_input(table, targets)
        )
    return inputs


def _remedy_for_no_input(table: Table, targets: list[Column]) -> str:
    if len(table.columns) > len(targets):
        return "the others were skipped, so name one with " + INPUTS + " if it is an input"
    if len(targets) > 1:
        return "take one out of " + TARGET
    return "give at least two columns, and check " + SEPARATOR


def _split_off_summary(table: Table, summary_rows: str | None) -> tuple[Table, Summary | None]:
    """The table without the rows that look like a summary, and those rows."""
    if as_choice(summary_rows, option("summary_rows"), (None, "drop", "keep")) == "keep":
        return table, None
    summary = find_summary(table)
    return table.without(summary.rows) if summary else table, summary


def _settle_summary(
    table: Table,
    summary: Summary,
    used: Sequence[Column],
    summary_rows: str | None,
    drop_missing: bool,
    notes: list[str],
) -> None:
    """Leave the summary out if the user said so, or would drop it for its gaps. Otherwise ask."""
    where = places(table.unit, table.lines[summary.rows], most=LONGEST_BLOCK)
    what = f"a summary of the other rows (their {listed(summary.statistics)})"
    numbers = {column.number for column in used}
    values = [column.values[summary.rows] for column in table.columns if column.number in numbers]
    have_gaps = np.isnan(values).any(axis=0).all()
    if summary_rows is None and not (drop_missing and have_gaps):
        verb = "looks" if len(summary.rows) == 1 else "look"
        raise InputError(
            f"{where} {verb} like {what}; pass "
            + option("summary_rows", "drop")
            + " if that is so, or "
            + option("summary_rows", "keep")
            + " if all rows are data"
        )
    notes.append(f"Dropped {where}, as {what}.")


@contextlib.contextmanager
def _attributed(table: Table) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{table.source}: " + message_of(error)) from None


def _usage(names: Sequence[str], lines: Indices) -> str:
    noun = "input" if len(names) == 1 else "inputs"
    return f"Used {counted(len(lines), 'row')} with the {noun} {listed(names, MOST_LISTED_COLUMNS)}"


def _note_unused(table: Table, used: Sequence[Column], notes: list[str]) -> None:
    if unused := [column.name for column in table.columns if column not in used]:
        notes.append(f"Left out {listed(unused)}.")


def _by_name(table: Table, names: Sequence[str]) -> list[Column]:
    columns: list[Column] = []
    for name in names:
        matches = roles.named(table, name)
        if len(matches) != 1 or matches[0] in columns:
            raise InputError(
                f"{'no single' if matches else 'no'} column is named {quoted(name)}, an input of "
                f"the fit; {roles.overview(table)}. Rename one, or list them in order with "
                + INPUTS
            )
        columns += matches
    return columns


def _complete_rows(
    table: Table, columns: Sequence[Column], drop_missing: bool, notes: list[str]
) -> tuple[Array, Indices]:
    """The values of the columns side by side, all finite, and their lines."""
    drop_missing = as_flag(drop_missing, option("drop_missing"))
    for column in columns:
        _check_numeric(table, column)
    values = np.column_stack([column.values for column in columns])
    missing = np.isnan(values)
    gaps = missing.any(axis=1)
    if gaps.any():
        where = places(table.unit, table.lines[gaps])
        if not drop_missing:
            row, place = np.argwhere(missing)[0]
            others = f" (values are missing in {where})" if gaps.sum() > 1 else ""
            raise InputError(
                f"{table.unit} {table.lines[row]}, {columns[place].label} has no value{others}; "
                "fill in what is missing, or pass " + DROP_MISSING + " to leave such rows out"
            )
        if gaps.all():
            raise InputError("every row has a missing value; choose fewer columns with " + INPUTS)
        notes.append(f"Dropped {counted(int(gaps.sum()), 'row')} with missing values: {where}.")
    return values[~gaps], table.lines[~gaps]


def _check_numeric(table: Table, column: Column) -> None:
    def fault(row: int, problem: str) -> InputError:
        return InputError(f"{table.unit} {table.lines[row]}, {column.label}: " + problem)

    no_numbers = np.isnan(column.values).all()
    for row, cell in column.text.items():
        if cell == UNSAVED_FORMULA:
            raise fault(row, f"the formula has no saved value; {SAVE_THE_VALUES}")
        if is_number(cell):
            remedy = "write all numbers in one style, and check " + DECIMAL + " and " + SEPARATOR
        elif no_numbers:
            remedy = (
                "convert the column to plain numbers, or choose others with "
                + INPUTS
                + " and "
                + TARGET
            )
        else:
            remedy = "correct it, or write NA and pass " + DROP_MISSING
            if row < SAMPLE_ROWS and not table.has_header:
                remedy += ", or pass " + SKIP + " with the number of lines above the table"
            elif row == 0:
                remedy += ". If this is a row of units, start it with #"
        raise fault(row, f"cannot read {quoted(cell)} as a number; " + remedy)
    if no_numbers:
        raise InputError(
            f"{column.label} is empty; fill it, or choose others with " + INPUTS + " and " + TARGET
        )
    if (infinite := np.flatnonzero(np.isinf(column.values))).size:
        raise fault(infinite[0], "the value is infinite or too large; correct or remove it")


def _weighted_rows(
    table: Table, column: Column, values: Array, lines: Indices, notes: list[str]
) -> tuple[Array, Indices]:
    """Those whose weight, which is the last of the values, is positive."""
    if (is_negative := values[:, -1] < 0).any():
        where = places(table.unit, lines[is_negative])
        raise InputError(f"{where}, {column.label}: a weight must be at least 0; 0 drops the row")
    if not (kept := values[:, -1] > 0).any():
        raise InputError(f"{column.label} is 0 in every row; give some row a positive weight")
    if not kept.all():
        where = places(table.unit, lines[~kept])
        notes.append(f"Dropped {counted(int((~kept).sum()), 'row')} of weight 0: {where}.")
    return values[kept], lines[kept]


def _average_ties(
    X: Array, y: Array, weights: Array, lines: Indices, notes: list[str]
) -> tuple[Array, Array, Array, Indices]:
    """One row for each distinct point, where it first appears. y has a column for each target."""
    group = groups_of(X)
    _, first, sizes = np.unique(group, return_index=True, return_counts=True)
    if len(first) == len(X):
        return X, y, weights, lines
    conflicting = outputs.totals(group, y != y[first][group], len(first)) > 0
    totals = np.bincount(group, weights)
    # Dividing first cannot overflow, and a repeated value stays exactly what it was.
    parts = y / (totals[group] / weights)[:, None]
    means = np.where(conflicting, outputs.totals(group, parts, len(first)), y[first])
    notes.append(
        f"Averaged {counted(int(sizes[sizes > 1].sum()), 'row')} with equal inputs into "
        f"{np.count_nonzero(sizes > 1):,}, of which {int(conflicting.any(axis=1).sum()):,} had "
        "different targets."
    )
    order = np.argsort(first)
    return X[first[order]], means[order], totals[order].astype(float), lines[first[order]]
