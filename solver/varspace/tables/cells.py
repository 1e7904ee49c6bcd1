"""What a cell holds: a number in one of its spellings, a missing value, or text."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.tables.table import quoted

# Stands for a formula without a value. It has the form of a spreadsheet's errors, which are data.
UNSAVED_FORMULA = "#FORMULA!"
SAVE_THE_VALUES = "open the workbook in a spreadsheet program and save it, which stores the values"

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", ".", "-", "--"}
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
_MAY_NAME_A_CLASS = ("true", "false", "none")
_SPACERS = "'’\u00a0\u2009\u202f "
_OTHER = {".": ",", ",": "."}
_PLAIN = {
    mark: str.maketrans(f"{mark}−–dD", ".--ee", other + _SPACERS) for mark, other in _OTHER.items()
}
_SPELLING = {
    mark: re.compile(
        rf"[-+−–]?(?:(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+−]?[0-9]+|[dD][-+][0-9]+)?"
        rf"|[1-9][0-9]{{0,2}}([{other}{_SPACERS}])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?)"
    )
    for mark, other in _OTHER.items()
}
_SAMPLE = 2000  # cells of a column that vote on the decimal mark
_TWO_READINGS = re.compile(r"[-+−–]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Parsed(NamedTuple):
    """A column's cells, as `Column` explains them."""

    values: Array
    text: dict[int, str]
    words: dict[int, str]


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    cell = cell.strip()
    return cell.lower() in _WORDS or any(form.fullmatch(cell) for form in _SPELLING.values())


def is_text(cell: str) -> bool:
    return cell.strip().lower() not in _MISSING and not is_number(cell)


def spell(number: float, decimal: str) -> str:
    """The number as a cell that reads back exactly, and in one way only."""
    text = repr(number)
    return (text + "0" if _TWO_READINGS.fullmatch(text) else text).replace(".", decimal)


def parse_columns(
    columns: Sequence[Sequence[str]],
    lines: Sequence[int],
    *,
    decimal: str | None,
    separator: str,
    unit: str,
    notes: list[str],
) -> list[Parsed]:
    """The fields of each column."""
    if decimal is None:
        decimal = _decimal_mark(columns, lines, separator, unit)
        if decimal == ",":
            notes.append("Commas in numbers were read as decimal marks.")
    # Between commas, "1 234" is more likely two fields with a separator forgotten.
    return [_parse(cells, decimal, spaced=separator != ",") for cells in columns]


def _parse(cells: Sequence[str], decimal: str, *, spaced: bool) -> Parsed:
    joined = "".join(cells)
    if joined.isascii() and "_" not in joined and _OTHER[decimal] not in joined:
        plain = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
        try:
            return Parsed(np.fromiter(map(float, plain), float, len(cells)), {}, {})
        except ValueError:
            pass  # the slow way finds out which cells are at fault
    values = np.full(len(cells), np.nan)
    text = {}
    words = {}
    for row, cell in enumerate(map(str.strip, cells)):
        if _SPELLING[decimal].fullmatch(cell) and (spaced or " " not in cell):
            values[row] = float(cell.translate(_PLAIN[decimal]))
        elif cell.lower() in _WORDS:
            values[row] = _WORDS[cell.lower()]
        elif cell.lower() not in _MISSING:
            text[row] = cell
        if cell.lower() in _MAY_NAME_A_CLASS:
            words[row] = cell
    return Parsed(values, text, words)


def _decimal_mark(
    columns: Sequence[Sequence[str]], lines: Sequence[int], separator: str, unit: str
) -> str:
    """The mark that the file's numbers show. A cell like 1,234 needs the others to settle it."""
    # Semicolons come from the countries where 1.234 is a thousand and more.
    if separator != ";" and not any("," in "".join(cells) for cells in columns):
        return "."
    votes = dict.fromkeys(_OTHER, 0)
    grouping: set[str] = set()  # the marks seen to separate thousands
    for cells in columns:
        telling = (cell for cell in map(str.strip, cells) if "," in cell or "." in cell)
        voters = (cell for cell in telling if not _TWO_READINGS.fullmatch(cell))
        for _, cell in zip(range(_SAMPLE), voters, strict=False):
            for mark, other in _OTHER.items():
                if _SPELLING[mark].fullmatch(cell):
                    votes[mark] += 1
                    grouping.update(other if other in cell else "")
    decimal = "," if votes[","] > votes["."] else "."
    ambiguous = {_OTHER[decimal]} - grouping
    if separator == ";" and not votes[decimal]:
        ambiguous.add(decimal)
    for number, cells in enumerate(columns, 1):
        for mark in sorted(ambiguous & set("".join(cells))):
            for line, cell in zip(lines, map(str.strip, cells), strict=True):
                if mark in cell and _TWO_READINGS.fullmatch(cell):
                    raise InputError(
                        f"{unit} {line}, column {number}: {quoted(cell)} may mean "
                        f"{cell.replace(',', '.')} or {cell.replace(mark, '')}; pass "
                        + option("decimal", mark)
                        + " for the first or "
                        + option("decimal", _OTHER[mark])
                        + " for the second"
                    )
    return decimal
