"""Merged cells. A workbook stores a value in the first cell only, but shows it for them all."""

from typing import NamedTuple

from varspace.tables.cells import is_number, is_text
from varspace.tables.splitting import Row
from varspace.tables.table import check_size
from varspace.tables.units import holds_units


class Merge(NamedTuple):
    """A block of merged cells. Its rows and columns count from 0."""

    rows: range
    columns: range


def spread_merged(cells: list[list[str]], merges: list[Merge]) -> None:
    """Write the value of each merged block into the cells of the table that it covers.

    A row or column with nothing of its own only makes its neighbour taller or wider, so it stays
    empty. Text spreads down, as a label or a name does, but not across, as a title would.
    """
    if not merges:
        return
    width = max(map(len, cells), default=0)
    check_size(0, width * len(cells))
    for row in cells:
        row.extend([""] * (width - len(row)))
    merges = _within(merges, len(cells), width)
    values = [_take_value(cells, merge) for merge in merges]
    own = [Row(number, row.copy(), "") for number, row in enumerate(cells)]
    used_columns = {place for row in cells for place, cell in enumerate(row) if cell.strip()}
    for merge, value in zip(merges, values, strict=True):
        columns = [place for place in merge.columns if place in used_columns]
        if not is_number(value) or _stands_alone(own, merge):
            columns = columns[:1]
        for number in merge.rows:
            if _takes(own[number], value, own[merge.rows[0]]):
                for place in columns:
                    cells[number][place] = value


def _within(merges: list[Merge], height: int, width: int) -> list[Merge]:
    """The blocks cut down to the cells in use, since one may cover a whole column."""
    cut = [
        Merge(
            range(merge.rows.start, min(merge.rows.stop, height)),
            range(merge.columns.start, min(merge.columns.stop, width)),
        )
        for merge in merges
    ]
    check_size(0, sum(len(merge.rows) * len(merge.columns) for merge in cut))
    return [merge for merge in cut if merge.rows and merge.columns]


def _take_value(cells: list[list[str]], merge: Merge) -> str:
    """The value that the block shows. Values that merging hid from view are erased."""
    top = merge.rows[0]
    left = merge.columns[0]
    value = cells[top][left]
    for number in merge.rows:
        for place in merge.columns:
            cells[number][place] = ""
    cells[top][left] = value
    return value


def _stands_alone(own: list[Row], merge: Merge) -> bool:
    """Whether the block is all that its row holds, as a year is that heads a table."""
    return sum(bool(cell.strip()) for cell in own[merge.rows[0]].cells) == 1


def _takes(row: Row, value: str, top: Row) -> bool:
    """Whether the row gets the value. A row of units under a merged name does not."""
    if not "".join(row.cells).strip():
        return False
    if row is top or not is_text(value) or any(map(is_number, row.cells)):
        return True
    return not holds_units(row, top)
