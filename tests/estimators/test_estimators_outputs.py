"""Several targets and more than two classes."""

import numpy as np
import pytest

import varspace
from varspace import InputError

pytest.importorskip("sklearn")

from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from varspace.estimators import VariationClassifier, VariationRegressor, VariationRegressorCV

X = np.linspace(-1, 1, 21)[:, None]
Y = np.abs(X) * [3, 4]
NOISY = Y + np.random.default_rng(0).normal(0, 0.1, Y.shape)
TREES = np.repeat(["oak", "ash", "elm"], 7)


def test_the_targets_share_one_neuron():
    regressor = VariationRegressor(0, free="affine", tol=1e-7).fit(X, Y)
    assert regressor.norm_ == pytest.approx(10)
    assert regressor.predict([[0.25]])[0] == pytest.approx([0.75, 1])


@pytest.mark.parametrize("regressor", [VariationRegressor(), VariationRegressorCV(6, cv=3)])
def test_a_chosen_penalty_takes_the_signal_and_ignores_rotations(regressor):
    assert regressor.fit(X, NOISY).score(X, Y) > 0.98
    penalty = regressor.penalty_
    assert regressor.fit(X, NOISY @ [[0.6, 0.8], [-0.8, 0.6]]).penalty_ == pytest.approx(penalty)


def test_a_single_column_is_one_target():
    assert VariationRegressor(0.1).fit(X, Y[:, :1]).predict(X).shape == (21,)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_largest_output_predicts(loss):
    classifier = VariationClassifier(loss=loss).fit(X, TREES)
    assert classifier.predict([[-0.8], [0], [0.8]]).tolist() == ["oak", "ash", "elm"]
    assert classifier.solution_.y_names == ("ash", "elm", "oak")


def test_the_logistic_loss_becomes_the_softmax_loss():
    classifier = VariationClassifier(0.1, loss="logistic", tol=1e-6).fit(X, TREES)
    fit = varspace.solve(X, TREES, loss=varspace.Softmax(0.1), bias="cover", free="constant")
    own = classifier.predict_proba(X)[classifier.classes_ == TREES[:, None]]
    assert -np.log(own).sum() + 0.1 * classifier.norm_ == pytest.approx(fit.objective, rel=1e-5)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (VariationClassifier(loss="hinge"), TREES, "OneVsRestClassifier"),
        (VariationClassifier(0), TREES, "OneVsRestClassifier"),
        (VariationRegressor(loss="absolute"), Y, "MultiOutputRegressor"),
    ],
)
def test_losses_for_one_output_are_refused(estimator, y, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_iris_and_wine_need_no_tuning(load, loss):
    pipeline = make_pipeline(StandardScaler(), VariationClassifier(loss=loss))
    assert cross_val_score(pipeline, *load(return_X_y=True)).mean() > 0.93
