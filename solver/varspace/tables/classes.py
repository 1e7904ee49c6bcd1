"""A target whose cells name classes."""

import math
import re
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varspace.tables.table import MOST_LISTED_COLUMNS, Column, listed, quoted

# What a spreadsheet shows for a formula that failed, or that has no value.
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def as_codes(column: Column) -> tuple[Column, NDArray[Any]]:
    """The column with a number from 0 for each class, and the labels that those stand for.

    The labels are numbers if all cells are, so that 10 comes after 9. Otherwise they are text.
    """
    errors = {row: cell for row, cell in column.text.items() if _SPREADSHEET_ERROR.fullmatch(cell)}
    names = _names(column, errors)
    labels: dict[int, Any] = {}
    for row, value in enumerate(column.values.tolist()):
        if row in names:
            labels[row] = unicodedata.normalize("NFC", names[row])  # an accent has two spellings
        elif math.isfinite(value):
            labels[row] = _spelled(value) if names else value
    classes, places = np.unique(np.array(list(labels.values()), object), return_inverse=True)
    codes = column.values.copy()
    codes[list(labels)] = places
    return replace(column, values=codes, text=errors), classes


def list_of_classes(labels: NDArray[Any]) -> str:
    """A note in which a misspelled class shows up as one more."""
    words = [quoted(label) if isinstance(label, str) else _spelled(label) for label in labels]
    return f"Its classes are {listed(words, MOST_LISTED_COLUMNS)}."


def _spelled(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")


def _names(column: Column, errors: dict[int, str]) -> dict[int, str]:
    """The cells that name a class in words. Only beside other text is "none" one of them."""
    text = {row: cell for row, cell in column.text.items() if row not in errors}
    words = column.words.items()
    return text | {row: word for row, word in words if text or word.lower() != "none"}
