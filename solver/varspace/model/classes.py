"""Labels of classes, as a matrix with a column for each class and a single 1 in each row."""

from typing import Any

import numpy as np

from varspace.common import checks, limits
from varspace.common.checks import Array, Indices
from varspace.common.errors import InputError
from varspace.common.messages import name_rows, option
from varspace.model.losses import Softmax, Squared
from varspace.model.problem import Problem


def as_classes(y: Any, n_rows: int, kept: Indices) -> tuple[Array, tuple[str, ...] | None]:
    """The matrix for the rows that are kept, and the names of their classes in sorted order.

    A matrix that is given as such has no names.
    """
    shape = checks.shape_of(y) or (n_rows,)
    checks.check_targets(shape, n_rows)
    if shape[1:] not in ((), (1,)):
        return _checked_matrix(checks.as_targets(y, n_rows), kept), None
    try:
        classes, place = np.unique(_checked_labels(y, n_rows, kept), return_inverse=True)
    except TypeError:
        raise InputError(
            "y mixes labels of several types; pass only numbers or only text"
        ) from None
    if len(classes) < 2:
        raise InputError(Softmax.usage() + " needs at least two classes, but y has one")
    _check_count(len(kept), len(classes))
    return np.eye(len(classes))[place.ravel()], tuple(map(str, classes.tolist()))


def _check_count(rows: int, classes: int) -> None:
    if classes > limits.MAX_OUTPUTS:
        raise InputError(
            f"y has {classes:,} classes, past the limit of {limits.MAX_OUTPUTS:,}; merge some, or "
            "fit numbers with " + Squared.usage()
        )
    checks.check_count_of_targets(rows, classes)


def check_free_part(problem: Problem) -> None:
    """Whether it separates some classes is a linear programme, unless it is only a constant. Each
    free function sets a condition for each class, on each row's error in each class."""
    rows, classes = problem.y.shape
    functions = problem.free_basis.shape[1]
    if functions > 1 and rows * classes**2 * functions > limits.MAX_MATRIX_ENTRIES:
        raise InputError(
            f"{rows:,} rows times the square of {classes} classes times {functions} free functions "
            f"is past the limit of {limits.MAX_MATRIX_ENTRIES:,}; pass "
            + option("free", "constant") + ", or fit a subsample"
        )  # fmt: skip


def _checked_matrix(y: Array, kept: Indices) -> Array:
    rows = y[kept]
    is_marked = np.isin(rows, (0, 1)).all(axis=1) & (rows.sum(axis=1) == 1)
    if (wrong := kept[~is_marked]).size:
        raise InputError(
            Softmax.usage() + " needs a single 1 among zeros in each row of a matrix, but y has "
            "others in " + name_rows(wrong) + "; pass one label per row",
            wrong,
        )  # fmt: skip
    return rows


def _checked_labels(y: Any, n_rows: int, kept: Indices) -> np.ndarray:
    """Text, flags or whole numbers."""
    entries = np.array(y.tolist() if hasattr(y, "tolist") else y, object)
    checks.check_targets(entries.shape, n_rows)
    labels = entries.ravel()[kept]
    if (wrong := kept[[not _is_label(label) for label in labels]]).size:
        raise InputError(
            Softmax.usage() + " needs text or whole numbers as labels, but y has others in "
            + name_rows(wrong) + "; drop or fill them, or fit numbers with " + Squared.usage(),
            wrong,
        )  # fmt: skip
    is_float = [isinstance(label, float | np.floating) for label in labels]
    labels[is_float] = [int(label) for label in labels[is_float]]
    return labels


def _is_label(label: object) -> bool:
    if isinstance(label, float | np.floating):
        return bool(label.is_integer())
    return isinstance(label, str | int | np.integer | np.bool_)
