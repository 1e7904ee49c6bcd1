"""Refuse masked entries, as `solve` does. scikit-learn would use the values under the mask."""

from typing import Any

import numpy as np

from varspace.common.errors import InputError
from varspace.common.messages import name_rows


def refuse_masked(**arrays: Any) -> None:
    """Raise an error that names the masked rows of the first array to have any."""
    for name, values in arrays.items():
        if rows := _masked_rows(values):
            raise InputError(
                f"{name} has masked values in " + name_rows(rows) + "; drop or fill them", rows
            )


def _masked_rows(values: Any) -> list[int]:
    """The rows with a masked entry, in a masked array or in a list made from one."""
    if isinstance(values, list | tuple):
        return [row for row, entry in enumerate(values) if _is_masked(entry)]
    if not np.ma.isMaskedArray(values):
        return []
    return np.unique(np.nonzero(np.atleast_1d(np.ma.getmaskarray(values)))[0]).tolist()


def _is_masked(row: Any) -> bool:
    cells = row if isinstance(row, list | tuple) else [row]
    return any(np.ma.isMaskedArray(cell) and _masked_rows(cell) for cell in cells)
