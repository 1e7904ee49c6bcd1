"""A user's weights on the rows. Rows of weight 0 leave before the problem is posed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.errors import ErrorAboutRows, InputError
from varspace.common.messages import Message, Rows, message_of, name_rows, option, parts_of
from varspace.model.losses import Loss, Squared

_NAME = option("sample_weight")
MAX_RATIO = 1e12
"""Between positive weights. A lighter row is lost in the rounding of the heaviest."""


def as_sample_weight(sample_weight: Any, n_rows: int) -> Array:
    """One weight per row, some of them positive."""
    if sample_weight is None:
        return np.ones(n_rows)
    shape = checks.shape_of(sample_weight)
    if shape in ((n_rows,), ()):
        weights = checks.real_array(sample_weight, "sample_weight")
        shape = weights.shape
    if shape != (n_rows,):
        raise InputError(_NAME + f" has shape {shape}; pass one weight per row, shape ({n_rows},)")
    wrong = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if wrong.size:
        raise InputError(
            _NAME
            + " is negative, infinite or NaN in "
            + name_rows(wrong)
            + "; pass finite weights of at least 0, where 0 drops a row",
            wrong,
        )
    if not weights.any():
        raise InputError(_NAME + " is zero in every row; give some row a positive weight")
    light = np.flatnonzero((weights > 0) & (weights < weights.max() / MAX_RATIO))
    if light.size:
        raise InputError(
            _NAME + " in " + name_rows(light) + f" is past the limit of {1 / MAX_RATIO:g} times "
            "the largest weight; set such weights to 0",
            light,
        )
    return weights


def as_taken_by(loss: Loss, weights: Array) -> Array | None:
    """These positive weights, or None if they change nothing."""
    if not loss.takes_weights and np.ptp(weights):
        raise InputError(
            f"under {loss.describe()} every row must hold whatever its weight, so "
            + _NAME
            + " can only drop rows; pass 0 or 1 for each, or use "
            + Squared.usage()
        )
    matter = loss.takes_weights and not loss.interpolates and (weights != 1).any()
    return checks.frozen(weights) if matter else None


@contextmanager
def rows_as_given(sample_weight: Any) -> Iterator[None]:
    """Errors about the rows that were kept name them as the user counts them."""
    try:
        yield
    except ErrorAboutRows as error:
        if sample_weight is None:
            raise
        kept = np.flatnonzero(checks.real_array(sample_weight, "sample_weight"))
        parts = (
            name_rows(kept[list(part.numbers)]) if isinstance(part, Rows) else part
            for part in parts_of(message_of(error))
        )
        error.args = (Message(*parts),)
        error.rows = tuple(kept[list(error.rows)].tolist())
        raise
