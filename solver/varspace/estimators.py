"""scikit-learn estimators around `solve`. See docs/scikit-learn.md."""

import numbers
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varspace.common.checks import Array, check_sample_size
from varspace.common.errors import InputError
from varspace.engine.api import solve
from varspace.model.activation import Activation
from varspace.model.losses import Loss, Margin, Squared
from varspace.model.problem import Bias
from varspace.model.weights import Ball, family_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError(
        "varspace.estimators needs scikit-learn 1.6 or later; install the extra varspace[sklearn]"
    ) from error

__all__ = ["VariationClassifier", "VariationRegressor"]


class _VariationEstimator(BaseEstimator):
    def __init__(
        self,
        penalty: float = 0.1,
        *,
        activation: str | Activation = "relu",
        depth: int = 2,
        weights: str | Ball = "l2",
        bias: Bias = "auto",
        free: str | None = "constant",
        rescale: bool = False,
        proof: str = "none",
        backend: str = "auto",
        tol: float = 1e-2,
        time_limit: float = 60.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.penalty = penalty
        self.activation = activation
        self.depth = depth
        self.weights = weights
        self.bias = bias
        self.free = free
        self.rescale = rescale
        self.proof = proof
        self.backend = backend
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state

    def _solve(self, X: Array, y: Array, unpenalised: Loss | None) -> Self:
        options = self.get_params(deep=False)
        penalty, state = options.pop("penalty"), options.pop("random_state")
        if isinstance(self.bias, str) and self.bias == "auto":
            options["bias"] = "cover" if family_of(self.weights).takes_bias else None
        loss = unpenalised if penalty == 0 else Squared(penalty)
        self.solution_ = solve(X, y, loss=loss, seed=_seed(state), **options)
        if hasattr(self, "feature_names_in_"):
            self.solution_ = replace(self.solution_, x_names=tuple(self.feature_names_in_))
        self.network_, self.norm_ = self.solution_.network, self.solution_.norm
        if self.solution_.status == "stopped":
            warnings.warn(
                f"the fit was stopped before it converged (time_limit={self.time_limit} seconds); "
                "raise time_limit, tol or penalty",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _values(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "network_")
        return self.network_(validate_data(self, X, reset=False))


def _seed(state: Any) -> int:
    """A whole number is the seed of `solve` itself, so that both give the same network."""
    if isinstance(state, numbers.Integral):
        return int(state)
    return int(check_random_state(state).randint(2**31 - 1))


class VariationRegressor(RegressorMixin, _VariationEstimator):
    """The network that minimises ½·Σ(f(x_i) − y_i)² + penalty·norm; `penalty=0` interpolates.

    The other parameters are those of `varspace.solve`, with `random_state` for its seed.
    `bias="auto"` is "cover", unless the weights are "joint". Fitting sets `solution_`, `network_`
    and `norm_`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_sample_size(X)
        points, targets = validate_data(self, X, y, y_numeric=True)
        return self._solve(points, targets, unpenalised=None)

    def predict(self, X: ArrayLike) -> Array:
        return self._values(X)


class VariationClassifier(ClassifierMixin, _VariationEstimator):
    """The sign of a `VariationRegressor` on two classes coded as −1 and 1.

    `penalty=0` gives instead the network of least norm with y_i·f(x_i) ≥ 1. The parameters and
    attributes are the regressor's, and `classes_[1]` is the class coded as 1.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_sample_size(X)
        points, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(classes)} classes; "
                "wrap the estimator in sklearn.multiclass.OneVsRestClassifier"
            )
        if len(classes) < 2:
            raise InputError("y has only one class; pass rows of two classes")
        self._solve(points, 2.0 * codes - 1, unpenalised=Margin())
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The network's values, positive for `classes_[1]`."""
        return self._values(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
