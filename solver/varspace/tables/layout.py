"""Tell the title, the header and the data apart.

A line is a title only if it could be neither the header nor a damaged row of data. Where it could
be, the reader stops and names the option that decides.
"""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.tables.arguments import DECIMAL, ENCODING, HEADER, SEPARATOR, SKIP
from varspace.tables.cells import is_number, is_text, parse_columns
from varspace.tables.comments import settle_comments, uncommented
from varspace.tables.shape import Shape, entries, filled, has_number, is_wordy, shape_of
from varspace.tables.splitting import SPACE, Grid, Row, split_line
from varspace.tables.table import SAMPLE_ROWS, Column, Table, check_size, counted, places, quoted
from varspace.tables.units import holds_units

# A first name like these belongs to a column of labels, which R would have left without one.
_NAME_OF_LABELS = re.compile(
    r"(.*[\W_])?(date(time)?|time(stamp)?|day|week|month|quarter|year|period|id|index|idx|n[or]?"
    r"|row|obs|names?|label|key|code|sample|subject|patient|case|item|run|trial|step|group|site"
    r"|station|city|state|country|region|species|model)\W*",
    re.IGNORECASE,
)
_SEPARATORS = {SPACE: "spaces", "\t": "tabs", ",": "commas", ";": "semicolons"}


def arrange(
    grid: Grid, *, header: bool | None, find_title: bool, decimal: str | None, notes: list[str]
) -> Table:
    """The table in a grid of cells."""
    grid = settle_comments(grid, notes)
    rows = _without_footer(grid, notes)
    shape = shape_of(rows)
    if shape is None:
        raise InputError(
            "there are no rows of numbers; give a text table with one point a line, and check "
            + SEPARATOR
            + ", "
            + SKIP
            + " and "
            + ENCODING
        )
    start = _end_of_title(grid, shape, header) if find_title else 0
    if start:
        _refuse_table_in_title(grid, rows[:start], len(rows) - start)
        notes.append(f"Skipped the title, up to {grid.unit} {rows[start - 1].line}.")
    names, body = _take_header(grid, rows[start:], shape, header, decimal)
    if names and body and _is_units(body[0], Row(0, names, "")):
        notes.append(f"Skipped the units in {grid.unit} {body[0].line}.")
        body = body[1:]
    if not body:
        raise InputError(
            "there are no rows of data below the header; check " + SKIP + " and " + HEADER
        )
    if not names:
        notes.append(f"There is no header: the data start at {grid.unit} {body[0].line}.")
    if comments := [row.line for row in grid.comments if row.line > body[0].line]:
        notes.append(f"Skipped comments among the data, {places(grid.unit, comments)}.")
    check_size(len(body), len(body) * shape.width)
    cells = list(zip(*_rectangle(grid, body, shape, names), strict=True))
    lines = [row.line for row in body]
    parsed = parse_columns(
        cells, lines, decimal=decimal, separator=grid.separator, unit=grid.unit, notes=notes
    )
    headings = [" ".join(name.split()) for name in names] + [""] * shape.width
    columns = tuple(
        Column(place + 1, headings[place], *parsed[place])
        for place in range(shape.width)
        if headings[place] or "".join(cells[place]).strip()
    )
    return Table(columns, np.array(lines, dtype=np.intp), tuple(notes), grid.unit)


def _is_units(row: Row, above: Row | None) -> bool:
    names = above if above and not has_number(above) else None
    all_pure_numbers = {cell.strip() for cell in row.cells} - {""} == {"-"}
    return all_pure_numbers or (any(map(is_text, row.cells)) and holds_units(row, names))


def _without_footer(grid: Grid, notes: list[str]) -> list[Row]:
    """The rows, less any closing remarks that an empty line sets apart."""
    rows = grid.rows
    end = len(rows)
    while end and is_wordy(rows[end - 1]):
        end -= 1
    if not 0 < end < len(rows) or rows[end].line == rows[end - 1].line + 1:
        return rows
    if any(entries(row) == entries(rows[end - 1]) for row in rows[end:]):
        return rows
    notes.append(f"Skipped the footer, {places(grid.unit, (row.line for row in rows[end:]))}.")
    return rows[:end]


def _end_of_title(grid: Grid, shape: Shape, header: bool | None) -> int:
    """The index of the header, or of the first row of data if there is none."""
    rows = grid.rows
    first = next((index for index, row in enumerate(rows) if shape.fits(row)), 0)
    while first and (
        not is_wordy(rows[first - 1])
        or _is_units(rows[first - 1], rows[first - 2] if first > 1 else None)
    ):
        first -= 1
    if not first:
        return 0
    index = first - 1
    words = rows[index]
    if not _names(words, shape, grid.separator):
        set_apart = rows[first].line > words.line + 1 and grid.separator == SPACE
        if not set_apart and entries(words) > 1:
            return index  # a header of the wrong width, which is reported later
        # Words amid a header and its data are a damaged row, not a title.
        above = rows[index - 1] if index else None
        if above and above.line == words.line - 1 and _names(above, shape, grid.separator):
            return index - 1
        return first
    above = rows[index - 1] if index else None
    rival = above and above.line == words.line - 1 and entries(above) >= max(entries(words), 2)
    if above and rival and len(above.cells) == len(words.cells) and header is not False:
        raise InputError(
            f"{places(grid.unit, [above.line, words.line])} ({quoted(words.raw)}) could each be "
            "the header; pass "
            + option("skip", above.line)
            + " if the second is. If it holds units, put each in brackets, as in (s), or start it "
            "with #; otherwise correct or remove it"
        )
    return index


def _refuse_table_in_title(grid: Grid, title: list[Row], n_rows_below: int) -> None:
    """A title with more rows of numbers than follow it may be the data, above their summary."""

    def form(row: Row) -> list[bool]:
        return list(map(is_number, row.cells))

    for numeric, run in itertools.groupby(title, form):
        rows = list(run)
        if sum(numeric) > 1 and len(rows) > max(n_rows_below - 1, 2):
            raise InputError(
                f"there are two tables, one from {grid.unit} {rows[0].line} and one after "
                f"{grid.unit} {title[-1].line}; remove the second, or pass "
                + option("skip", title[-1].line)
                + " to read it alone"
            )


def _readings(row: Row, separator: str) -> Iterator[list[str]]:
    """The ways in which a line may list names."""
    yield row.cells
    if separator in (SPACE, "\t"):
        words = split_line(row.raw, SPACE)
        if words and words[0].endswith(":"):
            yield words[1:]  # "Data:  y  x"
        yield re.split(r"\s{2,}|\t", row.raw.strip())
        yield re.split(r"\s+(?![\s(\[])", row.raw.strip())  # "time (s) height (m)"


def _names(row: Row, shape: Shape, separator: str) -> list[str]:
    """A name for each column, or none if the row has too many or too few."""
    labelled = separator == SPACE and row.raw.split()[:1] == ["Data:"]
    for cells in _readings(row, separator):
        whole = shape.filled <= len(cells) and 0 < filled(cells) <= shape.width
        # A spreadsheet pads a title to the width of the table.
        padded = filled(cells) == 1 < shape.filled
        if whole and not padded and not (labelled and cells is row.cells):
            return cells
    if len(row.cells) == shape.width - 1 and _starts_with_row_names(row, shape, separator):
        return ["", *row.cells]  # as R's write.table writes it
    return []


def _starts_with_row_names(header: Row, shape: Shape, separator: str) -> bool:
    """Whether it is plainly the first column that has no name. Otherwise any name may be lost."""
    firsts = [row.cells[0].strip() for row in shape.sample]
    if len(set(firsts)) < len(firsts):
        return False
    are_whole = all(re.fullmatch("[0-9]{1,9}", cell) for cell in firsts)
    could_name_them = _NAME_OF_LABELS.fullmatch(header.cells[0].strip()) and 1 in shape.numeric
    if header.raw.startswith('"') and all(map(_is_quoted_as_by_r, shape.sample)):
        return are_whole or not could_name_them
    # Under two names, 1,2,5 is as likely to be 1 and 2.5 with a decimal comma.
    if all(re.fullmatch(r"[-0-9]+(,[-0-9]+)+", row.raw) for row in shape.sample):
        return False
    if could_name_them or shape.width <= 2:
        return False
    if are_whole:
        return _counts_from_one(header, shape.sample)
    # R's own writers of CSV leave an empty name above the row names.
    return separator in (SPACE, "\t") and all(cell[:1].isalpha() for cell in firsts)


def _is_quoted_as_by_r(row: Row) -> bool:
    """R quotes a row's name and its text, but no number."""
    numbers = filter(is_number, row.cells[1:])
    rest = row.raw[len(row.cells[0]) + len('""') :]
    return row.raw.startswith('"') and not all(f'"{number}"' in rest for number in numbers)


def _counts_from_one(header: Row, sample: list[Row]) -> bool:
    """The sample is the end of the table, so its first number may be as high as its place."""
    numbers = [int(row.cells[0]) for row in sample]
    is_in_reach = 1 <= numbers[0] <= sample[0].line - header.line
    return is_in_reach and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _take_header(
    grid: Grid, rows: list[Row], shape: Shape, header: bool | None, decimal: str | None
) -> tuple[list[str], list[Row]]:
    """The names, if any, and the rows of data."""
    top = rows[0]
    if header is False:
        return [], rows
    if not is_wordy(top) and (names := _commented_names(grid, top, shape)):
        return names, rows
    names = _names(top, shape, grid.separator)
    where = f"{grid.unit} {top.line} ({quoted(top.raw)})"
    numbered = [cell.strip() for cell in top.cells]
    counting = list(map(str, range(shape.width)))
    # pandas names its columns 0, 1, 2, ..., by default after an index that counts from 0.
    indexed = numbered == ["", *counting[:-1]]
    counts = indexed and all(row.cells[0] == str(at) for at, row in enumerate(rows[1:SAMPLE_ROWS]))
    if header or is_wordy(top) or counts:
        if not names:
            raise InputError(
                f"the header in {where} has {counted(filled(top.cells), 'name')} but the data "
                f"have {counted(shape.filled, 'column')}{_split_at(grid)}; name every column "
                "(rownames, for one that labels the rows), pass "
                + option("skip", top.line)
                + " if it is a title, or set "
                + SEPARATOR
                + " and "
                + DECIMAL
            )
        return names, rows[1:]
    # Without the index, 0,1 is a likely first point too, unless all other cells have decimals.
    floats = all(re.search("[.,]", cell) for row in rows[1:SAMPLE_ROWS] for cell in row.cells)
    by_pandas = numbered == counting and len(rows) > 1 and shape.width > (1 if floats else 2)
    if names and (indexed or by_pandas or (not shape.fits(top) and any(map(is_text, top.cells)))):
        raise InputError(
            f"{where} could be a header or a row of data; pass "
            + option("header", True)
            + " or "
            + spelled("header=False", "--no-header")
            + ", or "
            + option("skip", top.line)
            + " if it is a title"
        )
    if grid.separator == "," and shape.width == 2 and decimal is None:
        _refuse_split_decimals(grid, top, shape)
    return [], rows


def _refuse_split_decimals(grid: Grid, top: Row, shape: Shape) -> None:
    """One name above rows like 1,5 may head a single column with decimal commas."""
    above = [row for row in grid.rows if row.line == top.line - 1 and len(row.cells) == 1]
    if above and all(re.fullmatch(r"-?\d+,\d+", row.raw) for row in shape.sample):
        raise InputError(
            f"line {top.line} ({quoted(top.raw)}) could be one number or two; pass "
            + option("decimal", ",")
            + " for one, or "
            + option("skip", above[0].line)
            + " for two"
        )


def _commented_names(grid: Grid, top: Row, shape: Shape) -> list[str]:
    """The names in the last comment above the data, where numpy.savetxt puts them."""
    comments = [uncommented(row, grid.separator) for row in grid.comments if row.line < top.line]
    above = list(filter(is_wordy, comments))
    if len(above) > 1 and _is_units(above[-1], above[-2]):
        above.pop()
    if above:
        for separator in (grid.separator or ",", SPACE, ","):
            row = above[-1]._replace(cells=split_line(above[-1].raw, separator))
            for cells in _readings(row, separator):
                if shape.filled <= len(cells) <= shape.width:
                    return cells
    return []


def _rectangle(grid: Grid, body: list[Row], shape: Shape, names: list[str]) -> list[list[str]]:
    """The cells, with every row as wide as the table. Only empty ends are added or removed."""
    width = shape.width
    needed = max(shape.filled, filled(names))
    table = [row.cells for row in body]
    for index, cells in enumerate(table):
        if len(cells) != width:
            if len(cells) < needed or filled(cells) > width:
                row = body[index]
                skip = ", " + option("skip", row.line) + " if it is a title"
                raise InputError(
                    f"{grid.unit} {row.line} ({quoted(row.raw)}) has "
                    f"{counted(len(cells), 'field')} where other rows have {needed}"
                    f"{_split_at(grid)}; correct it (write NA for a missing value), remove it, "
                    "or pass " + SEPARATOR + ("" if names or index > SAMPLE_ROWS else skip)
                )
            table[index] = (cells + [""] * width)[:width]
    return table


def _split_at(grid: Grid) -> str:
    name = _SEPARATORS.get(grid.separator, grid.separator)
    return f" when split at {name}" if name else ""
