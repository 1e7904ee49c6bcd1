"""From an estimator's parameters and rows to the arguments of `solve`, and back."""

import numbers
import warnings
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import (
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from varspace.common.checks import Array, as_choice
from varspace.common.errors import InputError, StoppedWarning
from varspace.common.settings import Settings
from varspace.engine.api import solve
from varspace.estimators.masks import refuse_masked
from varspace.model.losses import Logistic, Loss, Penalised, Softmax
from varspace.model.posing import pose
from varspace.model.problem import Problem
from varspace.model.ties import groups_of, tied
from varspace.model.weights import family_of

CLASS_OPTIONS = ("activation", "depth", "weights", "bias", "free", "rescale")
EFFORT_OPTIONS = ("proof", "backend", "tol", "time_limit")


class _Stopped(StoppedWarning, ConvergenceWarning):
    """Filters for either see it."""


class VariationEstimator(BaseEstimator):
    _losses: ClassVar[tuple[type[Penalised], ...]]

    loss = "squared"  # the first release's pickles have none

    def _loss_class(self, y: Array) -> type[Penalised]:
        """With a column of y for each class, the logistic loss is the softmax loss."""
        by_name = {each.kind: each for each in self._losses}
        chosen = by_name[as_choice(self.loss, "loss", by_name)]
        return Softmax if chosen is Logistic and y.ndim > 1 else chosen

    def _options(self) -> dict[str, Any]:
        """Those of `solve`, but for the loss. A `RandomState` gives a new seed each time."""
        options = {name: getattr(self, name) for name in (*CLASS_OPTIONS, *EFFORT_OPTIONS)}
        if isinstance(self.bias, str) and self.bias == "auto":
            options["bias"] = "cover" if family_of(self.weights).takes_bias else None
        return options | {"seed": _seed(self.random_state)}

    def _posed(self, X: Array, y: Array, weights: Array, options: dict[str, Any]) -> Problem:
        """The problem that `_solve` would solve with a penalty of 1."""
        X, y, weights = merged_rows(X, y, weights)
        chosen = {name: options[name] for name in CLASS_OPTIONS}
        return pose(X, y, loss=self._loss_class(y)(1.0), sample_weight=weights, **chosen)

    def _solve(
        self, X: Array, y: Array, weights: Array, loss: Loss | None, options: dict[str, Any]
    ) -> None:
        if loss is not None and loss.takes_weights:
            X, y, weights = merged_rows(X, y, weights)
        else:  # a constraint holds in a row however often the row is repeated
            weights = np.sign(weights)
        with warnings.catch_warnings(action="ignore", category=StoppedWarning):
            self.solution_ = solve(
                X, y, loss=loss, sample_weight=weights, progress=False, **options
            )
        if hasattr(self, "feature_names_in_"):
            self.solution_ = replace(self.solution_, x_names=tuple(self.feature_names_in_))
        self.network_ = self.solution_.network
        self.norm_ = self.solution_.norm
        if self.solution_.status == "stopped":
            self._warn_of_a_stop("the fit")

    def _name_the_outputs(self, names: tuple[str, ...] | None) -> None:
        if self.solution_.y.ndim > 1:
            self.solution_ = replace(self.solution_, y_names=names)

    def _warn_of_a_stop(self, what: str) -> None:
        warnings.warn(
            f"{what} was stopped before it converged (time_limit={self.time_limit} seconds); "
            "raise time_limit, tol or penalty",
            _Stopped,
            stacklevel=4,
        )

    def _values(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "network_")
        refuse_masked(X=X)
        return self.network_(validate_data(self, X, reset=False))


class Regressor(RegressorMixin, VariationEstimator):
    """What the two regressors share."""

    def _data(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """With flat targets for one output, as `solve` has them."""
        points, targets = validate_data(self, X, y, y_numeric=True, multi_output=True)
        if sparse.issparse(targets):
            raise InputError("y is sparse; pass y.toarray()")
        if targets.ndim > 1 and targets.shape[1] == 1:
            return points, column_or_1d(targets, warn=self.loss != "squared")
        if targets.ndim > 1 and self.loss == "absolute":
            raise InputError(
                f'y has {targets.shape[1]} targets, but loss="absolute" takes one; use '
                'loss="squared", or fit them apart with sklearn.multioutput.MultiOutputRegressor'
            )
        return points, targets

    def predict(self, X: ArrayLike) -> Array:
        return self._values(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination R² of the predictions."""
        refuse_masked(y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss == "squared"
        return tags


def search_settings(options: dict[str, Any]) -> Settings:
    """For the work of choosing a penalty, which needs no proof."""
    effort = {name: options[name] for name in (*EFFORT_OPTIONS, "seed")}
    return replace(Settings(**effort), proof="none")


def merged_rows(X: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each distinct row once, with its total weight, and sorted unless all those are 1.

    scikit-learn expects whole weights and repeated rows to predict alike. Minimisers differ away
    from the data and `tol` is loose, so that holds only if both pose the very same problem.
    """
    kept = weights > 0
    X = np.asarray(X, float)[kept]
    y = np.asarray(y, float)[kept]
    weights = weights[kept]
    keys = np.column_stack([groups_of(X), y + 0.0])
    _, first, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(y) and (weights == 1).all():
        return X, y, weights
    totals = np.bincount(place.ravel(), weights).astype(float)
    return tied(X)[first] + 0.0, y[first] + 0.0, totals


def _seed(state: Any) -> int:
    """A whole number is the seed of `solve` itself, so that both give the same network."""
    if isinstance(state, numbers.Integral):
        return int(state)
    return int(check_random_state(state).randint(2**31 - 1))
