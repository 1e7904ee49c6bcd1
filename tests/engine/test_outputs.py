"""Several outputs that share their neurons: minima against closed forms and CVXPY."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import ortho_group

import varspace
from oracles import group_lasso
from oracles.brute_force import evaluate, line_atoms
from oracles.direct_models import free_columns
from planted import searched
from varspace import Softmax, Squared, Within, penalty_path, solve, solve_depths, verify
from varspace.model.carrying import carried_up
from varspace.model.posing import pose

LINE = np.sort(np.random.default_rng(0).uniform(-1, 1, 12))
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, 12)
LABELS = np.array([0, 1, 2, 0, 0, 1, 2, 2, 1, 0, 2, 1])
LOSSES = [None, Squared(0.05), Within(1.0), Softmax(0.03)]


def noise(n, d, outputs, seed=0):
    random = np.random.default_rng(seed)
    return random.uniform(-1, 1, (n, d)), random.normal(size=(n, outputs))


def targets_for(loss, n):
    return np.eye(3)[LABELS[:n]] if isinstance(loss, Softmax) else noise(n, 1, 3)[1]


def assert_sound(fit):
    """The figures follow from the public arrays, and `verify` agrees."""
    network = fit.network
    assert network.output.shape == (fit.widths[-1], fit.y.shape[1])
    assert fit.dual.shape == fit.y.shape
    assert fit.norm == pytest.approx(np.linalg.norm(network.output, axis=1).sum(), rel=1e-14)
    assert all(np.less_equal(fit.widths, fit.width_bounds))
    if network.polynomial is None:
        assert evaluate(network, fit.X) == pytest.approx(network(fit.X), rel=1e-9, abs=1e-9)
    if fit.options["loss"] is None:
        assert network(fit.X) == pytest.approx(fit.y, abs=1e-8 * np.abs(fit.y).max())
    assert verify(fit).failed == ()


@pytest.mark.parametrize("outputs", [2, 3, 10, 100])
def test_one_input_connects_the_dots(outputs):
    X, Y = noise(25, 1, outputs, seed=outputs)
    x = np.sort(X[:, 0])
    slopes = np.diff(Y, axis=0) / np.diff(x)[:, None]
    fit = solve(x, Y, bias="cover", free="affine")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(np.linalg.norm(np.diff(slopes, axis=0), axis=1).sum(), 1e-8)
    assert fit.widths == (23,)
    assert fit.network((x[1:] + x[:-1]) / 2) == pytest.approx((Y[1:] + Y[:-1]) / 2, abs=1e-7)
    assert_sound(fit)


@pytest.mark.parametrize("free", [None, "affine", varspace.Polynomial(2)], ids=str)
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_each_loss_matches_cvxpy_on_the_hinges(loss, free):
    Y = targets_for(loss, 12)
    weights = None if loss is None else WEIGHTS
    fit = solve(LINE, Y, loss=loss, free=free, sample_weight=weights)
    atoms = line_atoms("relu", LINE)
    expected = group_lasso.minimum(atoms, free_columns(LINE, free), Y, loss, weights)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert_sound(fit)


@pytest.mark.parametrize("depth", [3, 5])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_each_loss_matches_cvxpy_on_the_ramps(loss, depth):
    Y = targets_for(loss, 12)
    fit = solve(LINE, Y, depth=depth, loss=loss)
    expected = group_lasso.minimum(group_lasso.ramp_atoms(LINE), np.zeros((12, 0)), Y, loss)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert_sound(fit)


@pytest.mark.parametrize("activation", ["relu", "abs"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_each_loss_matches_cvxpy_with_two_inputs(loss, activation):
    X = noise(9, 2, 1)[0]
    Y = targets_for(loss, 9)
    fit = solve(X, Y, activation, weights="linf", loss=loss, free="constant")
    expected = group_lasso.minimum(group_lasso.cube_atoms(activation, X), np.ones((9, 1)), Y, loss)
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert fit.lower_bound > 0.5 * expected
    assert_sound(fit)


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (1, {"depth": 4}),
        (1, {"activation": "gelu"}),
        (2, {}),
        (2, {"loss": Within(0.5), "free": "constant"}),
        (2, {"loss": Squared(0.1), "free": "affine"}),
    ],
)
def test_targets_of_rank_one_have_the_minimum_of_one_output(d, options):
    X, y = noise(10, d, 1)
    direction = np.array([2.0, -3.0, 0.0, 6.0]) / 7
    alone = solve(X, y, **options)
    fit = solve(X, y * direction, **options)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(alone.objective, rel=1e-7)
    assert fit.stats["proof"] == alone.stats["proof"]
    assert fit.width_bounds == alone.width_bounds
    assert_sound(fit)


def test_one_column_is_one_output():
    X, y = noise(8, 1, 1)
    fit = solve(X, y)
    assert fit.y.shape == fit.dual.shape == fit.network(X).shape == (8,)
    assert fit.norm == solve(X, y[:, 0]).norm


@pytest.mark.parametrize("loss", [None, Squared(0.1), Within(1.0)], ids=str)
def test_rotating_the_outputs_changes_nothing(loss):
    X, Y = noise(12, 2, 2)
    rotation = ortho_group.rvs(5, random_state=0)[:2]
    fit = solve(X, Y, loss=loss, proof="none")
    rotated = solve(X, Y @ rotation, loss=loss, proof="none")
    assert rotated.objective == pytest.approx(fit.objective, rel=1e-6)
    assert rotated.width_bounds == fit.width_bounds == (24,)
    assert rotated.network(X) == pytest.approx(fit.network(X) @ rotation, abs=1e-3)
    assert_sound(rotated)


@pytest.mark.parametrize(
    ("n", "d", "outputs", "seed"), [(30, 2, 2, 0), (40, 2, 6, 1), (40, 3, 3, 2), (25, 4, 2, 3)]
)
def test_a_teachers_norm_is_never_exceeded(n, d, outputs, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(3, d))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    output = random.normal(size=(3, outputs))
    teacher = varspace.Network("relu", [rows], random.uniform(-0.4, 0.4, 3), [np.ones(3)], output)
    X = random.uniform(-1, 1, (n, d))
    fit = solve(X, teacher(X), proof="none")
    assert fit.norm <= teacher.norm * (1 + 1e-6)
    assert_sound(fit)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::varspace.StoppedWarning")
@pytest.mark.parametrize("seed", [0, 10])
def test_no_deep_teacher_beats_the_search(seed):
    fit, norm = searched(seed, outputs=3)
    assert fit.norm <= 1.001 * norm
    assert fit.network(fit.X) == pytest.approx(fit.y, abs=1e-8)


def test_sharing_costs_less_than_separate_fits_and_more_than_their_length():
    X, Y = noise(10, 2, 3)
    separate = np.array([solve(X, y).norm for y in Y.T])
    assert np.linalg.norm(separate) < solve(X, Y, proof="none").norm < separate.sum()


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "gelu"},
        {"activation": "tanh", "free": "affine"},
        {"activation": "relu_power", "weights": "sphere", "bias": "cover"},
        {"activation": "leaky_relu", "weights": "joint", "depth": 3},
        {"weights": "l1", "loss": Squared(0.05), "rescale": True},
    ],
    ids=str,
)
def test_other_classes_fit_with_a_bound_from_each_output(options):
    fit = solve(*noise(6, 2, 2), **options, tol=1e-4)
    assert fit.lower_bound > 0.3 * fit.objective
    assert_sound(fit)


def test_many_outputs_converge():
    fit = solve(*noise(20, 5, 25), proof="none", tol=1e-2)
    assert fit.status == "converged"
    assert fit.width_bounds == (400,)
    assert_sound(fit)


def test_depth_never_raises_the_minimum():
    fits = solve_depths(*noise(6, 2, 2), 3, proof="none", tol=1e-4)
    assert fits[3].norm <= fits[2].norm * (1 + 1e-8)
    assert fits[3].width_bounds == (72, 12)
    assert_sound(fits[3])


@pytest.mark.parametrize("activation", ["relu", "abs", "gelu"])
def test_a_shallow_fit_is_carried_up_with_its_values(activation):
    X, Y = noise(5, 2, 3)
    shallow = solve(X, Y, activation, free="constant", proof="none", tol=1e-3).network
    deep = carried_up(shallow, pose(X, Y, activation=activation, depth=4, free="constant"))
    assert deep.depth == 4
    assert deep(X) == pytest.approx(Y, abs=1e-8)


def test_ctrl_c_leaves_a_fit_of_all_outputs():
    def interrupt(entry):
        raise KeyboardInterrupt

    with pytest.raises(varspace.Interrupted) as stop:
        solve(*noise(10, 2, 3), progress=interrupt)
    assert stop.value.fit.status == "stopped"
    assert_sound(stop.value.fit)


@pytest.mark.parametrize("loss", [Squared, Softmax])
def test_a_path_starts_where_the_first_neuron_comes_in(loss):
    X = noise(12, 2, 1)[0]
    Y = targets_for(loss(1.0), 12)
    path = penalty_path(X, Y, 3, ratio=0.1, loss=loss, free="constant", proof="none")
    first = path[0].options["loss"].penalty
    assert path[0].norm == 0 < path[1].norm < path[2].norm
    assert solve(X, Y, loss=loss(0.999 * first), free="constant", proof="none").norm > 0
    for fit in path:
        assert_sound(fit)


def test_two_classes_are_the_logistic_loss():
    """The two outputs are ±f/2, whose weights have the length |v|/√2."""
    labels = np.where(LABELS == 0, 1, -1)
    logistic = solve(LINE, labels, loss=varspace.Logistic(0.1 / np.sqrt(2)), free="constant")
    fit = solve(LINE, labels, loss=Softmax(0.1), free="constant")
    assert fit.objective == pytest.approx(logistic.objective, rel=1e-6)


def test_classes_are_sorted_and_named():
    names = np.array(["oak", "ash", "elm", "yew"])
    weights = np.append(np.ones(11), 0.0)
    fit = solve(LINE, names[[*LABELS[:11], 3]], loss=Softmax(1e-3), sample_weight=weights)
    assert fit.y_names == ("ash", "elm", "oak")
    assert [fit.y_names[k] for k in fit.network(fit.X).argmax(axis=1)] == list(names[LABELS[:11]])
    own = (softmax(fit.network(fit.X), axis=1) * fit.y).sum(axis=1)
    assert fit.residual == pytest.approx(1 - own.min())
    assert solve(fit.X, fit.y, **fit.options).objective == fit.objective


def test_an_offset_of_any_output_changes_only_its_constant():
    Y = np.round(targets_for(None, 12) * 1024) / 1024  # so that adding the offsets is exact
    fit = solve(LINE, Y, free="constant")
    shifted = solve(LINE, Y + np.array([1e9, 0.0, -3e6]), free="constant")
    assert shifted.status == "optimal"
    assert shifted.norm == pytest.approx(fit.norm, rel=1e-7)
    assert verify(shifted)


@pytest.mark.parametrize("loss", [Squared(0.05), Within(5.0), Softmax(0.03)], ids=str)
def test_tied_inputs_match_cvxpy(loss):
    x = np.append(LINE[:8], np.nextafter(LINE[:4], 1))
    tied = np.append(LINE[:8], LINE[:4])
    Y = targets_for(loss, 12)
    fit = solve(x, Y, loss=loss, sample_weight=WEIGHTS)
    expected = group_lasso.minimum(line_atoms("relu", tied), np.zeros((12, 0)), Y, loss, WEIGHTS)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert_sound(fit)


def test_a_dependent_input_has_no_free_term():
    X, Y = noise(8, 2, 2)
    shares = np.column_stack([X, 1 - X[:, 0] / 3 - X[:, 1] / 7])
    fit = solve(shares, Y, free="affine", proof="none")
    assert np.count_nonzero(fit.network.linear.any(axis=1)) == 2
    assert_sound(fit)


def test_the_free_part_alone_needs_no_neurons():
    X, slopes = noise(6, 2, 3)
    fit = solve(X, X @ slopes[:2] + slopes[2], free="affine", depth=3)
    assert (fit.status, fit.norm, fit.widths) == ("optimal", 0, (0, 0))
    assert fit.network.linear == pytest.approx(slopes[:2])
    assert_sound(fit)


def test_a_dictionary_alone_is_one_group_lasso():
    X, Y = noise(6, 2, 2)
    dictionary = varspace.Grid(directions=8, biases=9).build(X)
    fit = solve(X, Y, dictionary=dictionary, refine=False, proof="none")
    expected = group_lasso.minimum(dictionary.values(X), np.zeros((6, 0)), Y)
    assert fit.status == "restricted"
    assert fit.norm == pytest.approx(expected, rel=1e-7)
    assert_sound(fit)


def test_pruning_leaves_at_most_one_neuron_for_each_value():
    X = noise(5, 2, 1)[0]
    rows, output = noise(80, 3, 2, seed=1)
    wide = varspace.Network("tanh", [rows[:, :2] / 2], rows[:, 2], [np.full(80, 3.0)], output)
    narrow = varspace.prune(wide, X)
    assert narrow.widths[0] <= 10
    assert narrow.norm <= wide.norm
    assert narrow(X) == pytest.approx(wide(X), abs=1e-7)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (np.ones((3, 2)), {"loss": varspace.Absolute(1)}, "Euclidean length"),
        (np.ones((3, 2)), {"loss": Within(1, 1)}, "Euclidean length"),
        (np.ones((3, 2)), {"loss": varspace.Hinge(1)}, "Softmax"),
        (np.eye(3), {"backend": "highs"}, "leave out backend"),
        (np.ones((3, 2, 2)), {}, r"\(N, T\)"),
        (np.ones((3, 1001)), {}, "limit of 1,000 outputs"),
        ([1, 1, 1], {"loss": Softmax(1)}, "at least two classes"),
        ([0, 0.5, 1], {"loss": Softmax(1)}, "whole numbers as labels, but y has others in row 1"),
        (["a", None, "b"], {"loss": Softmax(1)}, "others in row 1"),
        (["a", 1, "b"], {"loss": Softmax(1)}, "several types"),
        (np.ones((3, 2)), {"loss": Softmax(1)}, "a single 1"),
        ([0, 1, 2], {"loss": Softmax(1), "free": "affine"}, "has no minimum"),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_reason(y, options, words):
    with pytest.raises(varspace.InputError, match=words):
        solve([-1, 0, 1], y, **options)


def test_too_many_classes_are_refused_before_any_work():
    with pytest.raises(varspace.InputError, match="1,001 classes, past the limit of 1,000"):
        solve(np.arange(1001), np.arange(1001), loss=Softmax(1))
    with pytest.raises(varspace.InputError, match="20,000 rows times 600 outputs is past"):
        solve(np.arange(20_000), np.arange(20_000) % 600, loss=Softmax(1))
    X = noise(2000, 5, 1)[0]
    with pytest.raises(varspace.InputError, match="times 6 free functions is past the limit"):
        solve(X, np.arange(2000) % 100, loss=Softmax(1), free="affine")


def test_data_that_cannot_be_fitted_are_named():
    with pytest.raises(varspace.InfeasibleError, match="rows 0 and 2 have the same x"):
        solve([0, 1, 0], [[1, 2], [3, 4], [1, 5]])
    with pytest.raises(varspace.InfeasibleError, match="misses row 1"):
        solve([-1, 0, 1], [[1, 2], [3, 4], [1, 5]], bias=(0, 0))


def test_narrowest_says_that_it_takes_one_output():
    with pytest.raises(varspace.InputError, match="one output, but this has 3"):
        varspace.narrowest(solve([-1, 0, 1], np.eye(3)))


def clusters(n, classes, spread):
    random = np.random.default_rng(0)
    labels = np.arange(n) % classes
    return random.uniform(-1, 1, classes)[labels] + spread * random.normal(size=n), labels


def test_the_free_constant_suits_huge_outputs():
    """Nearly separated classes under a small penalty, where the loss has almost no curvature."""
    x, labels = clusters(40, 8, 0.02)
    fit = solve(x, labels, loss=Softmax(1e-6), free="constant")
    assert fit.status == "optimal"
    assert_sound(fit)
