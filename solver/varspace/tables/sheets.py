"""Excel's .xlsx workbooks."""

import io
from contextlib import closing
from typing import Any

from varspace.common.errors import InputError
from varspace.tables.arguments import SHEET, SKIP
from varspace.tables.cells import is_number, spell
from varspace.tables.splitting import Grid, Row, comment_text
from varspace.tables.table import LINES_PER_ROW, check_size, listed, quoted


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
        found: dict[str, Grid] = {}
        for page in chosen:
            grid = _grid(page, decimal or ".", skip)
            if any(is_number(cell) for row in grid.rows for cell in row.cells):
                found[page.title] = grid
            if len(found) > 1:
                titles = listed([quoted(page.title) for page in chosen])
                raise InputError(
                    "several sheets hold numbers; pass " + SHEET + f" with one of {titles}"
                )
    if not found:
        raise InputError(
            "found no numbers; check "
            + SHEET
            + " and "
            + SKIP
            + ", and if the cells are formulas, save the "
            "workbook from a spreadsheet program so that it holds their values"
        )
    title, grid = found.popitem()
    if len(pages) > 1:
        notes.append(f"Read the sheet {quoted(title)}.")
    return grid


def _grid(page: Any, decimal: str, skip: int) -> Grid:
    page.reset_dimensions()  # some programs record a wrong size, which would cut the data short
    grid = Grid([], [], separator="", unit="row")
    n_cells = 0
    for number, values in enumerate(page.iter_rows(values_only=True), 1):
        n_cells += len(values)
        check_size(number // LINES_PER_ROW, n_cells)
        cells = [_cell(value, decimal) for value in values]
        raw = ", ".join(filter(str.strip, cells))
        if number > skip and raw:
            if (comment := comment_text(raw)) is None:
                grid.rows.append(Row(number, cells, raw))
            else:
                grid.comments.append(Row(number, cells, comment))
    width = max((len(row.cells) for row in grid.rows), default=0)
    check_size(0, width * len(grid.rows))
    for row in grid.rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return grid


def _cell(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return spell(value, decimal)
    return "" if value is None else str(value)
