"""From text to rows of cells."""

import csv
import re
from typing import NamedTuple

import numpy as np

from varspace.common.errors import InputError
from varspace.tables.arguments import SEPARATOR
from varspace.tables.cells import is_number
from varspace.tables.table import LINES_PER_ROW, SAMPLE_ROWS, check_size

SPACE = " "  # as a separator: any run of white space

_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
# A spreadsheet's error value, such as #N/A or #DIV/0!, starts a row of data and not a comment.
_COMMENT = re.compile(r"\s*(?:(?!#N/A|#[A-Z/0]+[!?]|##+[,;\t])#+|%+|//)")
# After a number, a sign starts a comment if a space follows it or no further digit does.
_CLOSING_COMMENT = re.compile(r"(?<=\d)(?:\s*#|\s+%|\s+//)(?: .*|\D*)$")
_RULE = re.compile(r"(?=.*(?:---|===))[-=+|:\s]+|```\w*\s*")
_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?!\S)|(\S+)')
_LONGEST_CELL = 50  # lines; a quote that stays open for longer is a stray one
_SAMPLE_WIDTH = 5_000  # characters of a line that show its separator, however long it is


class Row(NamedTuple):
    line: int
    cells: list[str]
    raw: str


class Grid(NamedTuple):
    """The rows of a file that are not empty, and apart from them the lines of comments."""

    rows: list[Row]
    comments: list[Row]
    separator: str  # empty for a sheet
    unit: str = "line"


def as_separator(value: object) -> str:
    separator = _NAMED.get(value.lower(), value) if isinstance(value, str) else ""
    if len(separator) != 1 or separator.isalnum() or separator in '"\r\n\0.+-':
        raise InputError(
            SEPARATOR
            + f" must be one character such as , ; or |, or 'tab' or 'space', not {value!r}"
        )
    return separator


def comment_text(line: str) -> str | None:
    """What follows the comment sign, or None if the line is not a comment."""
    match = _COMMENT.match(line)
    return line[match.end() :] if match else None


def split_text(text: str, separator: str | None, decimal: str | None, skip: int) -> Grid:
    """The rows and comments of a text, after its first `skip` lines."""
    lines = _lines(text)
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        separator = separator or as_separator(hint[1])
        skip = max(skip, 1)
    separator = separator or _likeliest_separator(lines[skip:], decimal)
    check_size(0, _count_separators(text, separator))
    grid = Grid([], [], separator)
    used = skip
    for number, line in enumerate(lines, 1):
        start = line.lstrip()[:1]
        if number <= used or not start or (start in "-=+|:`" and _RULE.fullmatch(line)):
            continue
        if start in "#%/" and comment_text(line) is not None:
            grid.comments.append(Row(number, split_line(line, separator), line))
            continue
        if line.count('"') % 2 and separator != SPACE:
            line = _whole_record(lines[number - 1 : number + _LONGEST_CELL], separator)
            used = number + line.count("\n")
        cells = split_line(line, separator)
        if "".join(cells).strip():
            grid.rows.append(Row(number, cells, line))
    return grid


def _lines(text: str) -> list[str]:
    """The lines, whatever ends them, without the invisible marks that open and close a file."""
    text = text.lstrip("\ufeff").rstrip("\x1a")
    for ending in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(ending, "\n")
    check_size(text.count("\n") // LINES_PER_ROW, 0)
    return text.split("\n")


def _count_separators(text: str, separator: str) -> int:
    if separator != SPACE:
        return text.count(separator)
    blank = np.frombuffer(text.encode(errors="replace"), np.uint8) <= ord(SPACE)
    return int(np.count_nonzero(blank[1:] > blank[:-1]))


def split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == SPACE else separator)
    if separator == SPACE:
        return [inside or bare for inside, bare in _WORD.findall(line)]
    tidy = line.replace(f'" {separator}', f'"{separator}').rstrip(" ")
    return _quoted_cells(tidy, separator) or line.split(separator)


def _quoted_cells(record: str, separator: str) -> list[str] | None:
    """None if the quotes do not pair up. They then stay in the cells, where they show as text."""
    try:
        return next(csv.reader([record], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _whole_record(lines: list[str], separator: str) -> str:
    """The first line, with those that continue a quoted cell. A stray quote swallows nothing."""
    if _quoted_cells(lines[0], separator) is None:
        for end, line in enumerate(lines[1:], 2):
            if line.count('"') % 2:
                record = "\n".join(lines[:end])
                return record if _quoted_cells(record, separator) else lines[0]
    return lines[0]


def _likeliest_separator(lines: list[str], decimal: str | None) -> str:
    """The one that puts the most digits into numbers, judged at the end, far from any title.

    Lines that start with a comment sign count only if no others hold numbers, since every label
    may start with one.
    """
    separators = ("\t", ";", "|", SPACE, ",") if decimal == "," else ("\t", ";", ",", "|", SPACE)
    for with_comments in (False, True):
        sample = _last_lines(lines, with_comments=with_comments)
        merits = {separator: _merit(separator, sample) for separator in separators}
        if any(digits for _, digits in merits.values()):
            break
    return max(separators, key=merits.__getitem__)  # the first wins a tie


def _last_lines(lines: list[str], *, with_comments: bool) -> list[str]:
    """The last lines that hold a digit, without the comments that close them."""
    sample: list[str] = []
    for line in reversed(lines):
        if re.search("[0-9]", line) and (with_comments or comment_text(line) is None):
            sample.append(_CLOSING_COMMENT.sub("", line[:_SAMPLE_WIDTH]))
            if len(sample) == SAMPLE_ROWS:
                break
    return sample


def _merit(separator: str, sample: list[str]) -> tuple[bool, int]:
    """Whether the separator is beyond doubt, and how many digits it puts into numbers."""
    digits = 0
    parted = 0
    for line in sample:
        cells = [cell.strip() for cell in split_line(line, separator)]
        # A tab or semicolon that only indents or ends the line separates nothing.
        parts = sum(map(bool, cells)) if separator in "\t;" else len(cells)
        if parts > 1 or separator == SPACE:
            numbers = [c for c in cells if is_number(c) and (separator != "," or " " not in c)]
            digits += sum(map(str.isdigit, "".join(numbers)))
            parted += bool(numbers)
    # Tabs and semicolons are rarely anything else, unlike the spaces and commas in labels.
    is_telling = separator in "\t;" and 2 * parted > len(sample)
    return is_telling and not _has_spaced_numbers(sample), digits


def _has_spaced_numbers(sample: list[str]) -> bool:
    """Whether some line parts its numbers by spaces alone. Typed tables mix tabs with spaces."""
    bare = (line.split() for line in sample if "\t" not in line)
    return any(len(words) > 1 and all(map(is_number, words)) for words in bare)
