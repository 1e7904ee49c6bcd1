"""Tell comments from data that merely hold a comment sign. The table's shape decides.

A sign after the last column starts a comment. A sign at the start of a line does too, unless the
line has the table's shape and the sign stands in a column of labels, as in a sample named #2.
"""

import re

from varspace.tables.cells import is_number, is_text
from varspace.tables.shape import Shape, filled, has_number, is_wordy, shape_of
from varspace.tables.splitting import SPACE, Grid, Row, comment_text, split_line
from varspace.tables.table import SAMPLE_ROWS, places

# Where a comment may start in a cell. This leaves alone 5 %, http://, #DIV/0! and 1.#INF.
_SIGN = re.compile(r"(?<![^\s\d])#(?!N/A|[A-Z/0]+[!?]|#+$)|(?<!\S)(?:%|//)")
_DATE_OR_TIME = re.compile(r"\s*\d+[-/.:]\w+[-/.:\w +]*")


def settle_comments(grid: Grid, notes: list[str]) -> Grid:
    """The grid without the comments that follow rows, and with the rows that seemed comments."""
    labelled = _labelled_rows(_without_closing_comments(grid))
    if not labelled:
        return _without_closing_comments(grid)
    notes.append(
        f"Read {places(grid.unit, (row.line for row in labelled))} as data, since the comment "
        "sign is part of a label; delete what is not data."
    )
    lines = {row.line for row in labelled}
    comments = [row for row in grid.comments if row.line not in lines]
    rows = sorted(grid.rows + labelled)
    return _without_closing_comments(grid._replace(rows=rows, comments=comments))


def uncommented(row: Row, separator: str) -> Row:
    """A comment as the row that it would be without its sign."""
    text = comment_text(row.raw) or ""
    return Row(row.line, split_line(text, separator or ","), text)


def _without_closing_comments(grid: Grid) -> Grid:
    """The grid with each row cut where a comment follows the table's last column."""
    if not any(map(_has_sign, grid.rows)):
        return grid
    last_rows = grid.rows[-2 * SAMPLE_ROWS :]
    shape = shape_of([_without_plain_comment(row, grid.separator) for row in last_rows])
    if shape is None:
        return grid
    rows = [_cut_to_shape(row, shape) if _has_sign(row) else row for row in grid.rows]
    return grid._replace(rows=rows)


def _has_sign(row: Row) -> bool:
    return "#" in row.raw or "%" in row.raw or "//" in row.raw


def _comment_start(cells: list[str], place: int) -> int | None:
    """Where in this cell a comment may start. A percent sign starts one only if words follow."""
    sign = _SIGN.search(cells[place])
    if sign is None:
        return None
    rest = "".join(cells[place:])[sign.end() :]
    if sign[0] == "%" and not any(map(str.isalpha, rest)):
        return None
    return sign.start()


def _without_plain_comment(row: Row, separator: str) -> Row:
    """The row without a comment that is plain whatever the shape, so that the shape shows.

    A comment is plain if it follows a number, and either no number follows it or its sign stands
    free in the line.
    """
    cells = row.cells
    for place, cell in enumerate(cells):
        start = _comment_start(cells, place)
        if start is None:
            continue
        head = cell[:start].strip()
        before = [*cells[:place], head]
        after = cells[place + 1 :]
        follows_number = is_number(head) if head else any(map(is_number, before))
        is_free = bool(head) or (separator == SPACE and not comment_text(cell))
        if follows_number and (is_free or not any(map(is_number, after))):
            return row._replace(cells=before)
    return row


def _cut_to_shape(row: Row, shape: Shape) -> Row:
    """The row without a comment that starts in its last column or right after it."""
    cells = row.cells
    last = shape.filled - 1
    if len(cells) <= last:
        return row
    beyond = [place for place in range(last + 1, len(cells)) if cells[place].strip()]
    start = _comment_start(cells, last)
    head = cells[last][:start].strip()
    # In a last column of text the sign may be part of the text, unless the row is too long.
    if start is not None and head and (beyond or not is_text(head)):
        kept = [*cells[:last], head]
    elif beyond and _starts_comment(cells, beyond[0]):
        kept = cells[: last + 1]
    else:
        return row
    return row._replace(cells=kept + [""] * (shape.width - len(kept)))


def _starts_comment(cells: list[str], place: int) -> bool:
    start = _comment_start(cells, place)
    return start is not None and not cells[place][:start].strip()


def _labelled_rows(grid: Grid) -> list[Row]:
    """The lines below the header that start with a comment sign and yet are rows of data."""
    if not grid.comments:
        return []
    shape = shape_of(grid.rows)
    if shape is None:
        return _rows_if_all_are_labelled(grid)
    header = _header_line(grid, shape)
    return [
        row
        for row in grid.comments
        if row.line > header and _is_labelled_row(row, shape, grid.separator)
    ]


def _rows_if_all_are_labelled(grid: Grid) -> list[Row]:
    """The rows of a table whose labels all start with a sign, such as #1, #2 and #3."""
    return [row for row in grid.comments if has_number(row) and _is_glued(row)]


def _header_line(grid: Grid, shape: Shape) -> int:
    """The last line of words above the data, or 0 if there is none."""
    first = shape.sample[0].line
    for row in grid.rows:
        if shape.fits(row):
            first = row.line
            break
    return max((row.line for row in grid.rows if row.line < first and is_wordy(row)), default=0)


def _is_labelled_row(comment: Row, shape: Shape, separator: str) -> bool:
    """Whether the line has the table's shape, with its sign in a column of labels."""
    cells = _cut_to_shape(comment, shape).cells
    if len(cells) < shape.filled or filled(cells) > shape.width:
        return False
    place = next(place for place, cell in enumerate(cells) if cell.strip())
    label = comment_text(cells[place]) or ""
    if separator == SPACE and not label:
        return False
    if not _holds_labels([row.cells[place] for row in shape.sample], label):
        return False
    values = [cell for at, cell in enumerate(cells) if at in shape.numeric and at != place]
    if not any(map(is_text, values)):
        return any(map(is_number, values)) or (_is_glued(comment) and bool(separator))
    # A damaged row must be reported like any other, while prose stays a comment.
    return _is_glued(comment) and any(map(is_number, values))


def _is_glued(comment: Row) -> bool:
    """Whether the line goes on right after its sign, as a label does and prose does not."""
    return bool((comment_text(comment.raw) or "")[:1].strip())


def _holds_labels(column: list[str], label: str) -> bool:
    """Whether the column holds text of which this label could be one more.

    Text that only closes a column of numbers, such as Total, does not count. Nor is a date or a
    time among others a label: with a sign before it, it is a row commented out.
    """
    numbers = [row for row, cell in enumerate(column) if is_number(cell)]
    text = list(filter(is_text, column[: numbers[-1]] if numbers else column))
    return bool(text) and not all(map(_DATE_OR_TIME.fullmatch, [*text, label]))
