"""How a saved fit says that its data were read. The enclosure is for the problem so read.

A reading may make inputs equal that differ by rounding alone, and it may leave inputs out of the
free part. Either changes the minimum, so whoever quotes the enclosure must quote the reading too.
"""

from typing import Any

import numpy as np

from varspace.check.arithmetic import Array
from varspace.check.witness import Refusal

_ROUNDING = 2.0**-46  # of the largest value in a column: the most that a tie may move an input
_LITERAL: dict[str, Any] = {"ties": [], "dependent_inputs": []}


def _reading(stored: dict[str, Any]) -> dict[str, Any]:
    """Before format version 3, the data were read as they stand."""
    return dict(stored.get("reading", _LITERAL))


def with_ties(stored: dict[str, Any], X: Array) -> Array:
    """The inputs, with each entry that the reading names replaced by the value that it gives."""
    read = X.copy()
    for row, column, value in _reading(stored)["ties"]:
        if row not in range(X.shape[0]) or column not in range(X.shape[1]):
            raise Refusal("its reading names an input that is not there")
        read[row, column] = value
    if not (abs(read - X) <= _ROUNDING * abs(X).max(axis=0)).all():
        raise Refusal("its reading moves an input by more than rounding")
    return read


def free_inputs(stored: dict[str, Any], d: int) -> tuple[int, ...]:
    """The columns in which the free part may vary."""
    dependent = _reading(stored)["dependent_inputs"]
    if not set(dependent) <= set(range(d)):
        raise Refusal("its reading names an input that is not there")
    return tuple(column for column in range(d) if column not in dependent)


def in_words(document: dict[str, Any]) -> str:
    """A phrase that follows "With", or nothing if the data were read as they stand."""
    reading = _reading(document["problem"])
    phrases = []
    if count := len(np.unique([row for row, _, _ in reading["ties"]])):
        rows = "1 row" if count == 1 else f"{count:,} rows"
        phrases.append(f"the inputs of {rows} moved by rounding error, to tie with others")
    if dependent := reading["dependent_inputs"]:
        numbers = ", ".join(str(column + 1) for column in dependent)
        phrases.append(f"input{'s' * (len(dependent) > 1)} {numbers} left out of the free part")
    return " and ".join(phrases)
