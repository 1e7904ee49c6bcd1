"""From `cv` and `groups` to the rows that each fold trains on and holds out."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold, KFold, check_cv

from varspace.common.checks import Array, Indices
from varspace.common.errors import InputError
from varspace.engine.validation import Split


def splits_of(cv: Any, X: Array, y: Array, weights: Array, groups: ArrayLike | None) -> list[Split]:
    """The splits as row numbers, less those with no weight on one side."""
    labels = None if groups is None else _as_groups(groups, len(X))
    splits = [
        (_as_rows(training, len(X)), _as_rows(held_out, len(X)))
        for training, held_out in _splitter(cv, X, y, labels).split(X, y, labels)
    ]
    if labels is not None:
        _refuse_parted_groups(splits, labels)
    splits = [split for split in splits if all(weights[rows].any() for rows in split)]
    if not splits:
        raise InputError(
            "no split has a positive weight both in training and in validation; "
            "give more rows a weight, or change cv"
        )
    return splits


def _as_groups(groups: ArrayLike, n_rows: int) -> NDArray[Any]:
    """One label for each row."""
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"groups has shape {labels.shape}; pass one label per row, shape ({n_rows},)"
        )
    return labels.ravel()


def _splitter(cv: Any, X: Array, y: Array, groups: NDArray[Any] | None) -> Any:
    """A number of folds keeps each group whole, so there is at most one per group.

    Without groups, its folds are runs of rows. But a run of sorted rows could only be predicted by
    extrapolation, so those are shuffled.
    """
    if not isinstance(cv, numbers.Integral | None):
        return check_cv(cv)
    if groups is None:
        runs = check_cv(cv)
        return KFold(runs.n_splits, shuffle=True, random_state=0) if _are_sorted(X, y) else runs
    n_groups = len(set(groups.tolist()))
    if n_groups < 2:
        raise InputError("groups has only one label; pass at least two, or leave groups out")
    return GroupKFold(min(check_cv(cv).get_n_splits(), n_groups))


def _are_sorted(X: Array, y: Array) -> bool:
    """Whether some input, or the target, only rises or only falls. A constant does neither."""
    steps = np.diff(np.column_stack([X, y]).astype(float), axis=0)
    return bool(((steps > 0).any(axis=0) != (steps < 0).any(axis=0)).any())


def _as_rows(chosen: Any, n_rows: int) -> Indices:
    """The row numbers that one side of a split gives, by number or as a boolean mask."""
    try:
        return np.arange(n_rows)[list(chosen) if isinstance(chosen, tuple) else chosen].ravel()
    except IndexError as error:
        raise InputError(
            f"a split in cv does not fit the {n_rows} rows ({error}); "
            "pass row numbers, or a boolean mask with one entry per row"
        ) from error


def _refuse_parted_groups(splits: list[Split], groups: NDArray[Any]) -> None:
    """A group on both sides of a split would make small penalties look better than they are."""
    for training, held_out in splits:
        if parted := set(groups[training].tolist()) & set(groups[held_out].tolist()):
            raise InputError(
                f"cv puts the group {min(parted, key=str)!r} both in training and in validation; "
                "pass a number of folds or a splitter such as GroupKFold, or leave groups out"
            )
