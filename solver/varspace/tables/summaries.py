"""Find rows that summarise the others, such as totals and means, by their numbers and place.

Summaries stand in a block at the end of a table, at its top, or after each group of rows. Each
such reading has a score in bits: the evidence of the numbers, less what the reading needs to be
believed. It needs little if a label or an empty line sets the block apart, and much otherwise.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.tables.coincidences import Data
from varspace.tables.labels import Labels, Standing, labels_of
from varspace.tables.table import SAMPLE_ROWS, Column, Table, counts_rows

# Plain data reach b bits with a chance of at most about 2^−b.
_BITS_NEEDED = {Standing.APART: 1.0, Standing.NAMED: 6.0, Standing.ALIKE: 13.0}
# A row joins a block only on evidence of its own, unless its label sets it apart.
_BITS_TO_JOIN = {Standing.APART: 0.0, Standing.NAMED: 2.0, Standing.ALIKE: 5.0}
_BITS_FOR_THE_TOP = 4.0  # more, since summaries stand there less often, and controls more often
LONGEST_BLOCK = 12  # rows
_LONGEST_SUBTOTAL = 4  # rows after a group, with the grand total
_MOST_GROUPS = 20  # that are examined; the others are taken to be like them
_MOST_COLUMNS = 12  # that are examined; more would only take longer


class Summary(NamedTuple):
    """Rows of a table, counted from 0, and the statistics that they were seen to hold."""

    score: float
    rows: list[int]
    statistics: list[str]


def find_summary(table: Table) -> Summary | None:
    """The likeliest reading of some rows as a summary, if it is likelier than plain data."""
    numbers = _numbers(table)
    if numbers is None:
        return None
    downwards = np.arange(len(table.lines))
    with np.errstate(all="ignore"):  # a statistic that overflows matches nothing
        readings = [
            *_closing_blocks(table, numbers, downwards, 0.0),
            *_closing_blocks(table, numbers, downwards[::-1], _BITS_FOR_THE_TOP),
            *_subtotals(table, numbers),
        ]
    return max((reading for reading in readings if reading.score > 0), default=None)


def _numbers(table: Table) -> Array | None:
    """The columns of numbers side by side. A running number beside two others is no evidence."""
    columns = [c.values for c in table.columns if np.count_nonzero(np.isfinite(c.values)) > 2]
    measured = [values for values in columns if not counts_rows(values)]
    if len(measured) > 1:
        columns = measured
    # A wide table may have a summary in a few columns only.
    columns.sort(key=lambda values: int(np.isnan(values[[0, -1]]).sum()))
    return np.column_stack(columns[:_MOST_COLUMNS]) if columns else None


def _closing_blocks(
    table: Table, numbers: Array, order: Indices, extra_bits: float
) -> Iterator[Summary]:
    """The readings in which the last rows, in this order, summarise all the others."""
    for length in range(1, min(LONGEST_BLOCK, len(order) - 2) + 1):
        data = order[:-length]
        block = order[-length:]
        standings = _standings(table, data, block)
        bits, statistics = _evidence(numbers[data], numbers[block], standings)
        if _follows_a_gap(table.lines[order], len(data)):
            standings = [Standing.APART]
        if len(data) > 2 or min(standings) > Standing.ALIKE:
            score = bits - _bits_needed(standings) - extra_bits
            yield Summary(score, sorted(block.tolist()), statistics)


def _bits_needed(standings: list[Standing]) -> float:
    """What a block needs. Its first row must differ from the data, and the others may follow it."""
    return _BITS_NEEDED[standings[0]] + sum(_BITS_TO_JOIN[standing] for standing in standings[1:])


def _standings(table: Table, data: Indices, block: Indices) -> list[Standing]:
    """For each row of the block, how far its most telling label sets it apart."""
    near = data[-SAMPLE_ROWS:].tolist()
    standings = [Standing.ALIKE] * len(block)
    for column in _label_columns(table, block):
        labels = Labels(labels_of(column, near))
        own = labels.standings(labels_of(column, block.tolist()))
        standings = list(map(max, standings, own))
    return standings


def _label_columns(table: Table, rows: Indices) -> list[Column]:
    """The columns that hold text or nothing in one of these rows."""
    columns = (column for column in table.columns if np.isnan(column.values[rows]).any())
    return list(itertools.islice(columns, _MOST_COLUMNS))


def _follows_a_gap(lines: Indices, start: int) -> bool:
    """Whether more lines lie empty before this row than anywhere among the rows before it."""
    steps = np.abs(np.diff(lines[: start + 1]))
    return bool(steps[-1] > steps[:-1].max())


def _evidence(rows: Array, block: Array, standings: list[Standing]) -> tuple[float, list[str]]:
    """The bits of evidence that the block summarises the rows, and the statistics seen in it."""
    data = Data(rows)
    bits = 0.0
    statistics: list[str] = []
    for row, standing in zip(block, standings, strict=True):
        odds, statistic = data.odds(row, is_apart=standing is Standing.APART)
        if statistic in statistics:
            continue  # nobody writes a statistic twice, but data repeat themselves
        bits += math.log2(odds)
        if statistic:
            statistics.append(statistic)
    return bits, statistics


def _subtotals(table: Table, numbers: Array) -> Iterator[Summary]:
    """The readings in which the last rows, and those labelled like them, each close a group."""
    rows = np.arange(len(table.lines))
    for column in _label_columns(table, rows[-_LONGEST_SUBTOTAL:]):
        words = [label.split() or [""] for label in labels_of(column, rows.tolist())]
        for length in range(1, _LONGEST_SUBTOTAL + 1):
            closing = set(itertools.chain(*words[-length:]))
            is_closing = np.array([not closing.isdisjoint(label) for label in words])
            if reading := _groups_with_summaries(numbers, is_closing):
                yield reading


def _groups_with_summaries(numbers: Array, is_closing: np.ndarray) -> Summary | None:
    """The reading in which each run of the marked rows summarises the rows since the last run."""
    changes = np.flatnonzero(np.diff(is_closing)) + 1
    if is_closing[0] or len(changes) < 3:
        return None
    runs = np.split(numbers, changes[: 2 * _MOST_GROUPS])[: 2 * _MOST_GROUPS]
    bits = []
    statistics: list[str] = []
    for group, block in zip(runs[::2], runs[1::2], strict=True):
        if len(block) > _LONGEST_SUBTOTAL:
            return None
        evidence, seen = _evidence(group, block, [Standing.NAMED] * len(block))
        bits.append(evidence)
        statistics += seen
    if len(statistics) < 2:
        return None
    score = sum(bits) - _BITS_NEEDED[Standing.NAMED]
    return Summary(score, np.flatnonzero(is_closing).tolist(), list(dict.fromkeys(statistics)))
