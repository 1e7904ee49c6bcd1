import contextlib
import pickle
import subprocess
import sys
from dataclasses import replace
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import load_diabetes, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

import varspace
from cases import surface, wave
from varspace import estimators
from varspace.estimators import VariationClassifier, VariationRegressor, VariationRegressorCV

BOTH = [VariationRegressor, VariationClassifier]
TENT = np.arange(-2.0, 4.0)[:, None], [0, 0, 1, 1, 0, 0]


def conforms(estimator):
    results = check_estimator(estimator, on_skip=None)
    return sum(result["status"] == "passed" for result in results) >= 45


def test_check_estimator_on_a_classifier_of_little_effort():
    assert conforms(VariationClassifier(penalty=20.0, tol=0.3))


def test_the_quick_checks_on_a_regressor_of_little_effort():
    # These fit 200 points in 10 dimensions, and are left to the slow test.
    slow = {"check_regressors_train", "check_regressors_int", "check_regressor_data_not_an_array"}
    ran = 0
    for estimator, check in estimator_checks_generator(VariationRegressor(penalty=20.0, tol=0.3)):
        if check.func.__name__ not in slow:
            with contextlib.suppress(SkipTest):
                check(estimator)
                ran += 1
    assert ran >= 40


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        VariationRegressor(), VariationClassifier(), VariationClassifier(loss="logistic"),
        VariationClassifier(loss="hinge"), VariationRegressorCV(8, 2),
    ],
    ids=repr,
)  # fmt: skip
def test_check_estimator_with_the_defaults(estimator):
    assert conforms(estimator.set_params(time_limit=np.inf))  # a busy machine must not stop a fit


def test_no_penalty_interpolates_with_the_published_norm():
    model = VariationRegressor(0, free="affine", tol=1e-7, proof="auto").fit(*TENT)
    assert model.norm_ == pytest.approx(4, rel=1e-7)
    assert model.solution_.status == "optimal"
    assert model.predict(TENT[0]) == pytest.approx(TENT[1], abs=1e-8)


@pytest.mark.parametrize(("weights", "bias"), [("l2", "cover"), ("joint", None)])
def test_the_regressor_is_solve(weights, bias):
    X, y = surface(10, 2)
    model = VariationRegressor(0.05, weights=weights, random_state=3).fit(X, y)
    fit = varspace.solve(
        X, y, weights=weights, bias=bias, free="constant", loss=varspace.Squared(0.05),
        proof="none", tol=1e-2, seed=3,
    )  # fmt: skip
    assert np.array_equal(model.predict(X), fit.network(X))


def test_a_large_penalty_predicts_the_mean():
    assert VariationRegressor(1e6).fit(*TENT).predict([[0.5], [9]]) == pytest.approx([1 / 3] * 2)


@pytest.mark.parametrize("state", [None, np.random.RandomState(0)])
def test_the_defaults_fit_data_far_from_the_origin(state):
    x, y = wave(30)
    X = 2000 + 10 * x[:, None]
    assert VariationRegressor(random_state=state).fit(X, y).score(X, y) > 0.95


def test_no_penalty_gives_the_hard_margin():
    # Rising by 2 over a distance of 4 takes slope 1/2.
    model = VariationClassifier(0, tol=1e-7).fit([[-2], [2]], ["no", "yes"])
    assert model.norm_ == pytest.approx(0.5, rel=1e-6)
    assert model.decision_function([[-2], [2]]) == pytest.approx([-1, 1], rel=1e-6)
    assert model.predict([[2], [-2]]).tolist() == ["yes", "no"]


@pytest.mark.parametrize(("y", "words"), [([0, 1, 2], "OneVsRest"), ([1, 1, 1], "one class")])
def test_the_hinge_loss_needs_two_classes(y, words):
    with pytest.raises(varspace.InputError, match=words):
        VariationClassifier(loss="hinge").fit([[0], [1], [2]], y)


@pytest.mark.parametrize("kind", BOTH)
def test_grid_search_over_a_pipeline_rejects_the_penalty_that_silences(kind):
    x, y = wave(24)
    y = y if kind is VariationRegressor else np.where(np.abs(x) < 0.5, "in", "out")
    name = f"{kind.__name__.lower()}__penalty"
    search = GridSearchCV(
        make_pipeline(StandardScaler(), kind()), {name: [1e3, 0.03]},
        cv=KFold(3, shuffle=True, random_state=0), error_score="raise",
    ).fit(x[:, None], y)  # fmt: skip
    assert search.best_params_ == {name: 0.03}
    assert search.best_score_ > 0.8


def test_the_solution_keeps_the_column_names():
    frame = pd.DataFrame({"dose": TENT[0][:, 0]})
    assert VariationRegressor().fit(frame, TENT[1]).solution_.x_names == ("dose",)


def test_a_stopped_fit_warns(monkeypatch):
    def stopped(*data, **options):
        return replace(varspace.solve(*data, **options), status="stopped")

    monkeypatch.setattr(estimators.base, "solve", stopped)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        VariationRegressor().fit(*TENT)


def test_the_extra_is_named_when_scikit_learn_is_missing():
    code = "import sys; sys.modules['sklearn'] = None; import varspace.estimators"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].startswith("ImportError")
    assert "varspace[sklearn]" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "model",
    [
        VariationRegressor(),
        VariationRegressor(loss="absolute"),
        VariationRegressor(0),
        VariationClassifier(loss="hinge"),
        VariationClassifier(loss="logistic"),
    ],
    ids=repr,
)
def test_whole_weights_are_repeated_rows(model):
    (X, y), counts = surface(10, 2), np.array([2, 0, 1, 3, 1, 1, 0, 2, 1, 4])
    y = np.sign(y) if isinstance(model, VariationClassifier) else y
    weighted = model.fit(X, y, sample_weight=counts).network_(X)
    assert model.fit(X.repeat(counts, axis=0), y.repeat(counts)).network_(X[counts > 0]) == (
        pytest.approx(weighted[counts > 0], abs=1e-8)
    )


def test_probabilities_without_neurons_are_those_of_logistic_regression():
    X, y = surface(30, 2)
    labels, weights = np.where(y > 0, "up", "down"), np.linspace(0.5, 2, 30)
    ours = VariationClassifier(1e3, loss="logistic", free="affine").fit(X, labels, weights)
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(X, labels, weights)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-6)


def test_only_the_logistic_loss_has_probabilities():
    others = [{}, {"loss": "hinge"}, {"loss": "logistic", "penalty": 0}]
    assert not any(hasattr(VariationClassifier(**options), "predict_proba") for options in others)
    with pytest.raises(varspace.InputError, match="'squared', 'absolute', not 'logistic'"):
        VariationRegressor(loss="logistic").fit(*TENT)


def test_a_pickle_of_the_first_release_has_the_squared_loss():
    model = VariationClassifier().fit(*TENT)
    del model.loss
    content = pickle.dumps(model)
    assert b"fixed_penalty" not in content
    assert pickle.loads(content).get_params()["loss"] == "squared"


def test_the_validation_loss_is_that_of_separate_fits():
    (x, y), folds = wave(20), KFold(2, shuffle=True, random_state=0)
    X, penalties = x[:, None], [0.01, 3.0, 0.2]
    model = VariationRegressorCV(penalties, folds).fit(X, y)
    assert model.penalties_.tolist() == [3.0, 0.2, 0.01]
    for penalty, loss in zip(model.penalties_, model.validation_loss_, strict=True):
        values = cross_val_predict(VariationRegressor(penalty / 2), X, y, cv=folds)
        assert loss == pytest.approx(np.mean((values - y) ** 2) / 2, rel=1e-6)
    assert model.penalty_ == model.penalties_[model.validation_loss_.argmin()]
    assert np.array_equal(model.predict(X), VariationRegressor(model.penalty_).fit(X, y).predict(X))


@pytest.mark.slow
def test_the_path_ends_early_on_noise_and_needs_no_neurons_for_a_constant():
    X, y = np.random.default_rng(0).normal(size=(2, 40, 1))
    model = VariationRegressorCV().fit(X, y[:, 0])
    assert len(model.penalties_) < 30
    assert model.penalty_ > model.penalties_[0] / 5
    assert VariationRegressorCV().fit(X, np.full(40, 3.0)).predict([[7.0]]) == pytest.approx([3])


@pytest.mark.slow
def test_the_path_goes_on_while_few_neurons_do_harm():
    random = np.random.default_rng(1)
    X = random.uniform(-1, 1, (60, 1))
    model = VariationRegressorCV().fit(X, np.sin(15 * X[:, 0]) + 0.1 * random.normal(size=60))
    assert model.validation_loss_[5] > model.validation_loss_[0]
    assert model.score(X, np.sin(15 * X[:, 0])) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("split", range(3))
def test_cross_validation_keeps_up_with_ridge_on_the_diabetes_data(split):
    data = load_diabetes(return_X_y=True)
    X, X_test, y, y_test = train_test_split(*data, train_size=150, random_state=split)
    ours, ridge = (
        kind().fit(X, y).score(X_test, y_test) for kind in (VariationRegressorCV, RidgeCV)
    )
    assert ours > ridge - 0.05


EVERY = [VariationRegressor(), VariationClassifier(), VariationRegressorCV([1.0, 0.1], 2)]


@pytest.mark.parametrize("model", EVERY, ids=repr)
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("container", [np.ma.array, list])
def test_masked_values_are_refused(model, name, container):
    data = {"X": TENT[0].copy(), "y": np.array(TENT[1]), "sample_weight": np.ones(6)}
    data[name][4] = -9999
    data[name] = container(np.ma.masked_equal(data[name], -9999))
    with pytest.raises(varspace.InputError, match=f"{name} has masked values in row 4"):
        model.fit(**data)


@pytest.mark.parametrize("model", EVERY, ids=repr)
def test_masks_in_prediction_and_scoring(model):
    X, y = TENT
    plain = model.fit(X, y).predict(X)
    assert np.array_equal(model.fit(np.ma.array(X), np.ma.array(y)).predict(np.ma.array(X)), plain)
    with pytest.raises(varspace.InputError, match="X has masked"):
        model.predict(np.ma.masked_equal(X, 0))
    with pytest.raises(varspace.InputError, match="y has masked"):
        model.score(X, np.ma.masked_equal(y, 1))


def test_rows_that_differ_by_rounding_are_merged():
    model = VariationRegressor().fit([[3 * 0.1], [0], [0.3], [1]], [2, 0, 2, 1])
    weighted = VariationRegressor().fit([[0], [0.3], [1]], [0, 2, 1], sample_weight=[1, 2, 1])
    assert model.solution_.X.tolist() == [[0], [0.3], [1]]
    assert model.solution_.objective == weighted.solution_.objective


GROUPS = np.array(list("abc") * 4)


def validation_loss(cv, **arguments):
    x, y = wave(12)
    return VariationRegressorCV([1.0, 0.1], cv).fit(x[:, None], y, **arguments).validation_loss_


def folds_by_group():
    return [(np.flatnonzero(label != GROUPS), np.flatnonzero(label == GROUPS)) for label in "abc"]


@pytest.mark.parametrize("cv", [3, 5, GroupKFold(3), LeaveOneGroupOut()], ids=repr)
def test_a_group_stays_in_one_fold(cv):
    assert validation_loss(cv, groups=GROUPS) == pytest.approx(validation_loss(folds_by_group()))


def test_a_pipeline_routes_the_groups():
    x, y = wave(12)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(VariationRegressorCV([1.0, 0.1], LeaveOneGroupOut()))
        pipeline.fit(x[:, None], y, groups=GROUPS)
    assert pipeline[-1].validation_loss_ == pytest.approx(validation_loss(folds_by_group()))


@pytest.mark.parametrize("container", [np.array, list, pd.Series])
def test_a_split_may_be_a_pair_of_masks(container):
    masks = [(container(label != GROUPS), container(label == GROUPS)) for label in "abc"]
    assert np.array_equal(validation_loss(masks), validation_loss(folds_by_group()))


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (list(KFold(3).split(GROUPS)), GROUPS, "both in training and in validation"),
        (3, GROUPS[:5], "one label per row"),
        (3, np.zeros(12), "only one label"),
        ([(np.ones(5, bool), np.ones(5, bool))], None, "does not fit the 12 rows"),
    ],
)
def test_splits_that_do_not_fit_are_refused(cv, groups, message):
    with pytest.raises(varspace.InputError, match=message):
        validation_loss(cv, groups=groups)


def noisy_wave(n=40):
    x, y = wave(n)
    return x[:, None], y + 0.2 * np.random.default_rng(0).normal(size=n)


def test_the_automatic_penalty_is_the_one_that_is_used():
    X, y = noisy_wave()
    model = VariationRegressor().fit(X, y)
    given = VariationRegressor(model.penalty_).fit(X, y)
    assert given.penalty_ == model.penalty_
    assert np.array_equal(given.predict(X), model.predict(X))
    with pytest.raises(varspace.InputError, match='"auto" or a number'):
        VariationRegressor("best").fit(X, y)


@pytest.mark.parametrize(("loss", "power"), [("squared", 1), ("absolute", 0)])
@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_the_automatic_penalty_follows_the_units_of_y(loss, power, factor):
    X, y = noisy_wave()
    plain = VariationRegressor(loss=loss).fit(X, y)
    moved = VariationRegressor(loss=loss).fit(X, factor * (y + 100))
    assert moved.penalty_ == pytest.approx(plain.penalty_ * factor**power, rel=1e-6)
    assert moved.predict(X) / factor - 100 == pytest.approx(plain.predict(X), abs=1e-3)


@pytest.mark.parametrize(
    ("frequency", "noise", "outliers", "least"),
    [(3, 0, 0, 0.995), (3, 0.3, 0, 0.95), (15, 0.1, 0, 0.9), (3, 0.1, 10, 0.95)],
)
def test_the_automatic_penalty_recovers_a_wave(frequency, noise, outliers, least):
    random = np.random.default_rng(1)
    x = np.linspace(-1, 1, 80)
    y = np.sin(frequency * x) + noise * random.normal(size=80) + outliers * (np.arange(80) % 9 == 4)
    model = VariationRegressor(loss="absolute" if outliers else "squared").fit(x[:, None], y)
    between = (x[1:] + x[:-1]) / 2
    assert model.score(between[:, None], np.sin(frequency * between)) > least


@pytest.mark.parametrize("seed", [0, 2])
def test_gross_outliers_neither_hide_a_surface_nor_get_fitted(seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (600, 2))
    signal = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])
    y = signal[:100] + 0.1 * random.normal(size=100)
    is_outlier = random.random(100) < 0.15
    y[is_outlier] += 50 * random.normal(size=is_outlier.sum())
    model = VariationRegressor(loss="absolute").fit(X[:100], y)
    assert model.score(X[100:], signal[100:]) > 0.8


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize(
    ("X", "y"),
    [([[1.0]], [2.0]), ([[0], [1]], [1, 3]), ([[0], [1], [2]], [5, 5, 5]), ([[1], [1]], [0, 2])],
)
def test_the_automatic_penalty_on_next_to_no_data(X, y, loss):
    values = VariationRegressor(loss=loss).fit(X, y).predict(X)
    assert min(y) - 1e-6 <= values.min() <= values.max() <= max(y) + 1e-6


@pytest.mark.parametrize("split", range(3))
def test_the_default_keeps_up_with_ridge_on_the_diabetes_data(split):
    data = load_diabetes(return_X_y=True)
    X, X_test, y, y_test = train_test_split(*data, train_size=200, random_state=split)
    ours, ridge = (
        make_pipeline(StandardScaler(), kind()).fit(X, y).score(X_test, y_test)
        for kind in (VariationRegressor, RidgeCV)
    )
    assert ours > ridge - 0.05


@pytest.mark.parametrize("loss", ["squared", "hinge", "logistic"])
def test_the_default_classifier_finds_a_curved_boundary(loss):
    X, y = make_moons(500, noise=0.2, random_state=0)
    ours = VariationClassifier(loss=loss).fit(X[:80], y[:80]).score(X[80:], y[80:])
    assert ours > LogisticRegression().fit(X[:80], y[:80]).score(X[80:], y[80:]) + 0.04


def test_a_number_of_folds_shuffles_only_sorted_rows():
    X, y = noisy_wave(20)
    order = np.random.default_rng(0).permutation(20)

    def losses(rows, cv):
        return VariationRegressorCV([1.0, 0.1], cv).fit(X[rows], y[rows]).validation_loss_.tolist()

    assert losses(order, 4) == losses(order, KFold(4))
    rising = np.argsort(X[:, 0])
    assert losses(rising, 4) == losses(rising, KFold(4, shuffle=True, random_state=0))
