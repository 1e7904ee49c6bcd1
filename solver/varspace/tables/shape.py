"""What the rows of data look like, judged at the end of the file, far from any title."""

import re
from collections import Counter
from dataclasses import dataclass

from varspace.tables.cells import is_number, is_text
from varspace.tables.splitting import Row
from varspace.tables.table import SAMPLE_ROWS, check_size


@dataclass(frozen=True)
class Shape:
    """What the last rows of data look like."""

    sample: list[Row]
    width: int
    filled: int  # the width without the empty columns at the end
    numeric: frozenset[int]

    def fits(self, row: Row) -> bool:
        """Whether the row has numbers, and text only where the rows of data have none."""
        text = {place for place, cell in enumerate(row.cells) if is_text(cell)}
        alike = len(row.cells) == self.width and not text & self.numeric
        return has_number(row) and (alike or not text)


def shape_of(rows: list[Row]) -> Shape | None:
    """The shape of the last rows that have numbers, or None if no row has any."""
    sample: list[Row] = []
    for row in reversed(rows):
        if has_number(row):
            sample.append(row)
        elif len(sample) > 1 and is_wordy(row):
            break
        if len(sample) == SAMPLE_ROWS:
            break
    if not sample:
        return None
    sample.reverse()
    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    check_size(0, 0, width)
    sample = [row for row in sample if len(row.cells) == width]
    numeric = frozenset(
        place
        for place, cells in enumerate(zip(*(row.cells for row in sample), strict=True))
        if any(map(is_number, cells))
    )
    return Shape(sample, width, max(filled(row.cells) for row in sample), numeric)


def has_number(row: Row) -> bool:
    return any(map(is_number, row.cells))


def is_wordy(row: Row) -> bool:
    """Whether the row holds words, and no numbers, whole or damaged like 1;2 or 3.5x."""
    text = list(filter(is_text, row.cells))
    damaged = all(re.match(r"\W*\d", cell) and not re.search(r"[^\W\d]{3}", cell) for cell in text)
    errors = all(re.fullmatch(r"#[A-Z/0]+[!?]", cell) for cell in text)
    return not (damaged or errors or has_number(row))


def filled(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def entries(row: Row) -> int:
    """The number of cells that are not empty."""
    return sum(bool(cell.strip()) for cell in row.cells)
