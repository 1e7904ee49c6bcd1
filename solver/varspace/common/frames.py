"""The names of a data frame's columns, and its columns by name. No frame library is imported."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from varspace.common.checks import real_array
from varspace.common.errors import InputError

Names = tuple[str, ...]

_MOST_LISTED = 20  # users choose from this list, yet it has to stay on a few lines


def are_given(names: Sequence[str] | None) -> bool:
    """False also for the stand-ins of a file without a header."""
    return not all(re.fullmatch(r"column \d+", name) for name in names or ())


def column_names(X: Any) -> Names | None:
    """Those of a frame, or the name of a series. Labels that count from 0 are no names."""
    if labels := _labels(X):
        return None if labels == list(range(len(labels))) else tuple(map(str, labels))
    name = getattr(X, "name", None)
    return (str(name),) if isinstance(name, str) else None


def by_name(X: Any, names: Names | None, what: str = "X") -> Any:
    """The columns `names` of X in that order, or X itself unless both sides have names."""
    if names is None:
        return X
    # A series is a row of a frame if its index holds names, and otherwise a column.
    index = [] if _labels(X) or not hasattr(X, "iloc") else X.index
    is_row = len(index) and isinstance(index[0], str) and (len(names) > 1 or names[0] in index)
    given = tuple(map(str, index)) if is_row else column_names(X)
    if given is None or given == names:
        return X
    places = _places(given, names, what)
    if is_row:
        return X.iloc[places]
    if not (labels := _labels(X)):
        return X
    return np.column_stack([real_array(X[labels[place]], what) for place in places])


def _labels(X: Any) -> list[Any]:
    # Arrow's `columns` are the data, and a pandas frame may have a column called column_names.
    return list(getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", ()))


def _places(given: Names, names: Names, what: str) -> list[int]:
    # A file's header loses its stray spaces when varspace reads it, but not when pandas does.
    tidy = [" ".join(name.split()) for name in given]
    matches = {
        name: [
            place for place, other in enumerate(given if name in given else tidy) if other == name
        ]
        for name in names
    }
    if missing := [name for name, places in matches.items() if not places]:
        raise InputError(
            f"{what} has no column {_listed(missing)}, which the fit takes as input; it has "
            f"{_listed(given)}. Rename the columns, or pass a plain array in the fit's order"
        )
    if repeated := [name for name in matches if len(matches[name]) > 1 or names.count(name) > 1]:
        raise InputError(
            f"several columns are named {_listed(repeated)}, so {what} cannot be matched to the "
            "fit by name; pass a plain array in the fit's order"
        )
    return [matches[name][0] for name in names]


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(map(repr, names[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")
