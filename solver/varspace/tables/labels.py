"""Whether a row's label sets it apart from the data. Only its form counts, not its meaning."""

import enum
import re
from collections.abc import Callable, Sequence

import numpy as np

from varspace.tables.table import Column

_NUMBER = "0"  # stands for every number, so that text or a gap among numbers is unlike them

# Traits of which a series of labels may share one: S1, S2, S3; or a, b, c; or all lower case.
_TRAITS: tuple[Callable[[str], object], ...] = (
    bool,
    lambda label: re.sub(r"\d+", "0", label),
    lambda label: any(map(str.isdigit, label)),
    lambda label: len(label) == 1 and label.isascii(),
    str.islower,
    str.isupper,
)


class Standing(enum.IntEnum):
    """How a row's label stands to the labels of the data."""

    ALIKE = 0  # it continues their series or repeats one of them, or there are no labels
    NAMED = 1  # it is one more name among names, and could be anything
    APART = 2  # it lacks a trait that they all share


def labels_of(column: Column, rows: Sequence[int]) -> list[str]:
    """The text of the cells in these rows. It is empty where a value is missing."""
    return [
        column.text.get(row, "" if np.isnan(column.values[row]) else _NUMBER)
        for row in map(int, rows)
    ]


class Labels:
    """The labels that one column gives to the rows of data."""

    def __init__(self, labels: list[str]) -> None:
        self._known = set(labels)
        self._are_groups = 2 * len(self._known) <= len(labels)
        values = ({trait(label) for label in self._known} for trait in _TRAITS)
        self._shared = [
            (trait, seen.pop())
            for trait, seen in zip(_TRAITS, values, strict=True)
            if len(seen) == 1
        ]

    def standings(self, block: list[str]) -> list[Standing]:
        """Those of some further rows. A label that they repeat names a group, not a statistic."""
        return [
            Standing.ALIKE if label and block.count(label) > 1 else self._standing(label)
            for label in block
        ]

    def _standing(self, label: str) -> Standing:
        if label in self._known:
            return Standing.ALIKE
        if self._known == {""}:
            return Standing.NAMED  # a lone remark may say anything
        if self._are_groups or any(trait(label) != value for trait, value in self._shared):
            return Standing.APART
        is_serial = (len(label) == 1 and label.isascii()) or label[-1:].isdigit()
        return Standing.ALIKE if is_serial else Standing.NAMED
