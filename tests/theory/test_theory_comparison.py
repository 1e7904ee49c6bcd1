"""Trained networks against the minimum, and minima across activations and depths."""

import numpy as np
import pytest

from trained_networks import CLASSES, random_network
from varspace import ACTIVATIONS, InfeasibleError, InputError, Margin, Squared, Within, solve
from varspace.model.losses import LOSSES
from varspace.theory import compare_norms, compare_with_minimum, import_network

SPIKE = [-1, -0.25, 0, 0.25, 1], [0, 0, 0.25, 0, 0]


def check_the_chain_of_bounds(activation, depth, seed):
    rng, d = np.random.default_rng(seed), 1 + (seed % 2 and activation == "relu")
    trained = import_network(
        *random_network(rng, depth, d), activation=activation, **CLASSES[seed % len(CLASSES)]
    )
    X = rng.uniform(-1, 1, (4, d))
    result = compare_with_minimum(trained, X, tol=1e-3)
    # The solver caps its bound by its own network, so only an unseeded solve tests the bound.
    alone = solve(X, result.fit.y, tol=1e-3, **result.fit.options)
    assert alone.lower_bound <= result.compressed.norm * (1 + 1e-9)
    chain = [result.fit.lower_bound, result.fit.norm, result.compressed.norm, trained.path_norm]
    chain = np.array([*chain, trained.product_norm])
    assert (chain[:-1] <= chain[1:] * (1 + 1e-9)).all()
    values = trained.network(X)
    for network in (result.compressed, result.fit.network):
        assert np.abs(network(X) - values).max() <= 1e-8 * np.abs(values).max()
        assert network.widths[-1] <= 4


@pytest.mark.parametrize(("seed", "activation"), list(enumerate(ACTIVATIONS)))
def test_lower_bound_minimum_pruned_path_and_product_norms_are_in_order(activation, seed):
    check_the_chain_of_bounds(activation, 2, seed)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("depth", [3, 4])
def test_the_order_holds_for_deep_relu(depth, seed):
    check_the_chain_of_bounds("relu", depth, seed)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "activation"), list(enumerate(ACTIVATIONS)))
def test_the_order_holds_for_every_deep_activation(activation, seed):
    check_the_chain_of_bounds(activation, 3 + seed % 2, seed)


def test_a_network_that_wastes_two_thirds_of_its_norm():
    trained = import_network([[[1], [2]], [4, -1]], activation="relu")  # 2·ReLU(x), at Φ = 6
    result = compare_with_minimum(trained, [-1, 0, 1])
    assert result.excess == pytest.approx((3, 3))
    assert (result.compressed.widths, result.fit.widths) == ((1,), (1,))
    assert (result.compressed.norm, result.compression_error) == pytest.approx((2, 0))
    assert "(2,) as trained" in str(result)


def test_labels_and_a_penalty_give_the_objective():
    # One point: f(1) = 2 at Φ = 6. An atom reaches 2 there, so the best f(1) is y − penalty/2.
    trained = import_network([[[1], [2]], [4, -1]], activation="relu")
    result = compare_with_minimum(trained, [1], [3], loss=Squared(1))
    assert (result.objective, result.violation, result.compression_error) == pytest.approx(
        (6.5, 0, 0)
    )
    assert result.excess == pytest.approx([6.5 / (0.125 + 1.25)] * 2, rel=1e-5)
    assert "objective / minimum ≥" in str(result)
    assert "agree" not in str(result)


@pytest.mark.parametrize(
    ("y", "loss", "violation", "minimum"),
    [(1, Margin(), 0, 0.5), (-1, Margin(), 3, 0.5), (3, Within(2), 0, 0.5), (3, None, 1, 1.5)],
)
def test_a_broken_constraint_is_reported(y, loss, violation, minimum):
    trained = import_network([[[1], [2]], [4, -1]], activation="relu")
    result = compare_with_minimum(trained, [1], [y], loss=loss)
    assert result.violation == violation
    assert result.excess == pytest.approx([6 / minimum] * 2, rel=1e-5)
    assert ("breaks the constraint" in str(result)) == bool(violation)


@pytest.mark.parametrize(
    "loss", [each(0.1) for each in LOSSES.values() if each.is_penalised], ids=str
)
def test_no_network_beats_the_minimum_of_a_penalised_loss(loss):
    rng = np.random.default_rng(0)
    matrices, biases = random_network(rng, 2, 2)
    if loss.takes_classes:  # an output for each
        matrices = [matrices[0], np.outer([-1, 1], matrices[1])]
        biases = [biases[0], None]
    trained = import_network(matrices, biases, activation="relu")
    X, y = rng.uniform(-1, 1, (6, 2)), rng.choice([-1, 1], 6)
    result = compare_with_minimum(trained, X, y, loss=loss)
    assert result.fit.objective == pytest.approx(solve(X, y, loss=loss).objective, rel=1e-5)
    assert 1 < result.excess[0] <= result.excess[1] < 1.001 * result.excess[0]


def test_integer_sample_weights_are_repeated_rows():
    trained = import_network([[[1], [2]], [4, -1]], activation="relu")
    x, y, counts = np.array([-1, 0, 0.5, 1]), np.array([1, 0, 9, 1]), [2, 1, 0, 3]
    weighted = compare_with_minimum(trained, x, y, loss=Squared(0.1), sample_weight=counts)
    repeated = compare_with_minimum(trained, x.repeat(counts), y.repeat(counts), loss=Squared(0.1))
    assert weighted.objective == pytest.approx(repeated.objective)
    assert weighted.excess == pytest.approx(repeated.excess, rel=1e-5)


def test_a_loss_needs_fitting_labels():
    trained = import_network([[[1]], [2]], activation="relu")
    for labels, message in ((None, "needs the labels"), ([0, 1], "2\\*y - 1"), ([1], "one y per")):
        with pytest.raises(InputError, match=message):
            compare_with_minimum(trained, [0, 1], labels, loss=Margin())


@pytest.mark.slow
def test_training_with_weight_decay_approaches_the_minimum():
    import torch

    torch.manual_seed(0)
    X, decay = torch.linspace(-1, 1, 8)[:, None], 0.01
    y, nn = torch.sin(3 * X), torch.nn
    model = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 1, bias=False))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay)
    for _ in range(1500):
        optimiser.zero_grad()
        nn.MSELoss()(model(X), y).backward()
        optimiser.step()
    trained = import_network(model.state_dict(), activation="relu", weights="joint")
    result = compare_with_minimum(trained, X, y, loss=Squared(len(X) * decay / 2))
    with torch.no_grad():
        squares = sum(float((weight**2).sum()) for weight in model.parameters())
        in_training = float(nn.MSELoss()(model(X), y)) + decay / 2 * squares
    assert result.objective == pytest.approx(len(X) / 2 * in_training, rel=1e-3)
    assert 1 <= result.excess[0] <= result.excess[1] < 1.05


def test_a_free_output_bias_stays_free():
    trained = import_network([[[1]], [2]], [None, 50], activation="relu", free="constant")
    assert compare_with_minimum(trained, [-1, 0, 1]).excess == pytest.approx((1, 1))


def test_networks_that_vanish_on_the_points():
    dead = import_network([[[1]], [2]], activation="relu")
    assert compare_with_minimum(dead, [-1, -2]).excess == (np.inf, np.inf)
    zero = import_network([[[0]], [0]], activation="relu")
    assert compare_with_minimum(zero, [1, 2]).excess == (1, 1)


def test_pruning_alone_narrows_a_wide_network():
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=shape) for shape in ((60, 2), (40, 60), (1, 40))]
    trained, X = import_network(matrices, activation="tanh"), rng.uniform(-1, 1, (4, 2))
    narrow = trained.compress(X)
    np.testing.assert_allclose(narrow(X), trained.network(X), rtol=1e-7)
    assert narrow.norm <= trained.path_norm
    assert narrow.widths[0] <= 16
    assert narrow.widths[1] <= 4


def test_depth_saturates_on_a_spike():
    result = compare_norms(*SPIKE, ["relu", "abs", "relu"], depth=4)
    assert len(result.fits) == 6
    assert [result["relu", depth].norm for depth in (2, 3, 4)] == pytest.approx([4, 2.25, 2.25])
    low, high = result.ratio(("relu", 2), ("relu", 3))
    assert low <= 4 / 2.25 <= high < low * (1 + 1e-5)
    assert result["abs", 2].norm == pytest.approx(solve(*SPIKE, "abs").norm)
    assert "1.7778" in str(result)
    assert {figure.kind for figure in result.figures} == {"proven bound"}
    with pytest.raises(InputError, match="no solution for"):
        result["gelu", 2]


def test_an_activation_that_cannot_fit_does_not_cost_the_others():
    X, y = [-1, 1], [1, 1]  # without biases, tanh gives odd functions only
    result = compare_norms(X, y, ["tanh", "relu"], bias=(0, 0))
    assert result["relu", 2].norm == pytest.approx(2)
    assert "No result for tanh" in str(result)
    with pytest.raises(InfeasibleError):
        compare_norms(X, y, "tanh", bias=(0, 0))


def test_bad_comparisons_are_refused():
    trained = import_network([[[1]], [2]], activation="relu")
    for call, message in [
        (lambda: compare_with_minimum(trained.network, [0]), "import the network first"),
        (lambda: compare_with_minimum(trained, [[0, 1]]), "1 inputs"),
        (lambda: compare_with_minimum(trained, [0], tol=2), "tol"),
        (lambda: compare_norms(*SPIKE, []), "name what to compare"),
        (lambda: compare_norms(*SPIKE, activation="gelu"), "name what to compare"),
        (lambda: compare_norms(*SPIKE, ["relu", "rleu"]), "activation must be"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
