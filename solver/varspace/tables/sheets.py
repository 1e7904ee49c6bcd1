"""Excel's .xlsx workbooks."""

import io
import sys
from contextlib import closing
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse

from varspace.common.errors import InputError
from varspace.tables.arguments import SHEET, SKIP
from varspace.tables.cells import SAVE_THE_VALUES, UNSAVED_FORMULA, spell
from varspace.tables.comments import settle_comments
from varspace.tables.merges import Merge, spread_merged
from varspace.tables.shape import has_number
from varspace.tables.splitting import Grid, Row, comment_text
from varspace.tables.table import LINES_PER_ROW, MAX_COLUMNS, check_size, listed, places, quoted

_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


class _Unseen(NamedTuple):
    """What the values of a sheet do not show. Rows and columns count from 1."""

    unsaved: dict[int, list[int]]  # by row, the columns of formulas without a value
    only_zeros: bool  # there are formulas, and each has the value 0
    hidden_rows: set[int]
    hidden_columns: set[int]
    merges: list[Merge]


def read_sheet(
    data: bytes, sheet: str | int | None, decimal: str | None, skip: int, notes: list[str]
) -> Grid:
    """The sheet of that name or number, or else the only visible one that holds numbers."""
    import openpyxl  # slow to import, and rarely needed

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    with closing(book):
        pages = book.worksheets
        if sheet is None:
            chosen = [page for page in pages if page.sheet_state == "visible"]
        else:
            chosen = [page for page in pages if page.title.casefold() == str(sheet).casefold()]
            chosen = chosen or [page for at, page in enumerate(pages, 1) if str(at) == str(sheet)]
        if not chosen:
            titles = listed([quoted(page.title) for page in pages])
            raise InputError(
                f"there is no sheet {sheet!r}; pass " + SHEET + f" with one of {titles}"
            )
        found: dict[str, tuple[Grid, _Unseen]] = {}
        for page in chosen:
            unseen = _unseen(page)
            grid = _grid(page.title, _cells(page, unseen, decimal or "."), skip)
            if any(map(has_number, settle_comments(grid, []).rows)):
                found[page.title] = grid, unseen
            if len(found) > 1:
                titles = listed([quoted(page.title) for page in chosen])
                raise InputError(
                    "several sheets hold numbers; pass " + SHEET + f" with one of {titles}"
                )
    if not found:
        raise InputError("found no numbers; check " + SHEET + " and " + SKIP)
    title, (grid, unseen) = found.popitem()
    if len(pages) > 1:
        notes.append(f"Read the sheet {quoted(title)}.")
    notes += _remarks(grid, unseen)
    return grid


def _unseen(page: Any) -> _Unseen:
    """openpyxl streams either formulas or values, and never says what is hidden or merged."""
    from openpyxl.utils import coordinate_to_tuple

    unsaved: dict[int, list[int]] = {}
    rows: set[int] = set()
    columns: set[int] = set()
    are_zero: set[bool] = set()
    merges: list[Merge] = []
    number = 0
    n_cells = 0
    with page._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == _XML + "col" and _is_hidden(element, "width"):
                first = int(element.attrib["min"])
                last = int(element.attrib["max"])
                columns.update(range(max(first, 1), min(last, MAX_COLUMNS) + 1))
            if element.tag == _XML + "mergeCell":
                merges.append(_merge(element.attrib["ref"]))
            if element.tag != _XML + "row":
                continue
            number = int(float(element.get("r", number + 1)))
            column = 0
            n_cells += len(element)
            check_size(number // LINES_PER_ROW, n_cells)
            if _is_hidden(element, "ht"):
                rows.add(number)
            for cell in element:
                column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                if cell.find(_XML + "f") is not None:
                    value = cell.findtext(_XML + "v")
                    are_zero.add(value == "0")
                    # A formula may well give the empty text.
                    if value is None or (not value and cell.get("t") != "str"):
                        unsaved.setdefault(number, []).append(column)
            element.clear()
    return _Unseen(unsaved, are_zero == {True}, rows, columns, merges)


def _merge(reference: str) -> Merge:
    """The block that a reference like A2:A3 names. One like A:B has no bounds on its rows."""
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = range_boundaries(reference)
    rows = range((top or 1) - 1, bottom or sys.maxsize)
    columns = range((left or 1) - 1, right or MAX_COLUMNS)
    return Merge(rows, columns)


def _is_hidden(element: Any, size: str) -> bool:
    return element.get("hidden") in ("1", "true") or float(element.get(size, 1)) == 0


def _remarks(grid: Grid, unseen: _Unseen) -> list[str]:
    rows = [row.line for row in grid.rows if row.line in unseen.hidden_rows]
    columns = [
        column
        for column in sorted(unseen.hidden_columns)
        if any(any(row.cells[column - 1 : column]) for row in grid.rows)
    ]
    notes = [
        f"Read {places(unit, hidden)}, although hidden in the sheet; delete what is not data."
        for unit, hidden in (("row", rows), ("column", columns))
        if hidden
    ]
    if unseen.only_zeros:
        notes.append(
            "Every formula has the saved value 0, which some programs write without calculating; "
            "if that is wrong, recalculate the workbook in a spreadsheet program and save it."
        )
    return notes


def _cells(page: Any, unseen: _Unseen, decimal: str) -> list[list[str]]:
    """Every row of the sheet as text, with merged cells as the sheet shows them."""
    page.reset_dimensions()  # some programs record a wrong size, which would cut the data short
    rows = []
    n_cells = 0
    for number, values in enumerate(page.iter_rows(values_only=True), 1):
        n_cells += len(values)
        check_size(number // LINES_PER_ROW, n_cells)
        cells = [_cell(value, decimal) for value in values]
        for column in unseen.unsaved.get(number, ()):
            cells[column - 1] = UNSAVED_FORMULA
        rows.append(cells)
    spread_merged(rows, unseen.merges)
    return rows


def _grid(title: str, rows: list[list[str]], skip: int) -> Grid:
    """The rows after the first `skip` that are not empty, all made equally wide."""
    grid = Grid([], [], separator="", unit="row")
    for number, cells in enumerate(rows[skip:], skip + 1):
        raw = ", ".join(filter(str.strip, cells))
        row = Row(number, cells, raw)
        if comment_text(raw) is not None:
            grid.comments.append(row)
        # Beside numbers, unsaved formulas matter only if their column is used.
        elif UNSAVED_FORMULA in cells and not has_number(row):
            raise InputError(
                f"row {number} of the sheet {quoted(title)} holds formulas with no "
                f"saved value; {SAVE_THE_VALUES}, or pass " + SKIP + " or " + SHEET
                + " if it is no part of the table"
            )  # fmt: skip
        elif raw:
            grid.rows.append(row)
    kept = grid.rows + grid.comments
    width = max((len(row.cells) for row in kept), default=0)
    check_size(0, width * len(kept))
    for row in kept:
        row.cells.extend([""] * (width - len(row.cells)))
    return grid


def _cell(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return spell(value, decimal)
    return "" if value is None else str(value)
