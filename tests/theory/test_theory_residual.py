"""The residual-network bound against worked numbers, mpmath and real networks."""

import math

import mpmath as mp
import numpy as np
import pytest

from varspace import InputError
from varspace.theory import ResidualNetwork, residual_bound

WORKED = {
    "a": [0.5, 0.5], "b": [0.5, 0.5], "frobenius_a": [1, 1], "frobenius_b": [1, 1], "width": 3,
    "output_norm": 1, "input_radius": 1, "n": 100_000, "delta": 0.05,
}  # fmt: skip


def test_the_worked_example():
    result = residual_bound(**WORKED, tau=0.001)
    assert (result.K, result.Q, result.plain_product) == pytest.approx((4.0625, 1.5625, 0.0625))
    assert result.hidden == pytest.approx((1, 1.25, 1.5625))
    assert result.log_covering == pytest.approx(296.4547, abs=5e-5)
    assert result.bound == pytest.approx(0.166176, abs=5e-7)
    assert not result.vacuous
    assert str(result).splitlines()[10].split()[-3:] == [f"{result.bound:.7g}", "proven", "bound"]


@pytest.mark.parametrize("blocks", [1, 4, 1000])
def test_logarithms_agree_with_the_formulas_in_high_precision(blocks):
    a, b, fa, fb = np.random.default_rng(0).uniform(0.5, 4, (4, blocks))
    result = residual_bound(
        a=a, b=b, frobenius_a=fa, frobenius_b=fb, width=7, output_norm=2.5, input_radius=0.3,
        n=10**9, delta=0.01, loss_lipschitz=3,
    )  # fmt: skip
    tau, q = mp.exp(result.log_tau), [mp.mpf(x) for x in 1 + a * b]
    K = 0.3 * mp.fprod(q) * (1 + 2.5 * np.sum((a + b) / (1 + a * b)))
    log_n = 7 * mp.log(1 + 5 / tau) + 49 * mp.fsum(mp.log(1 + 2 * f / tau) for f in [*fa, *fb])
    terms = (6 * K * tau, 2 * mp.sqrt(2 * (mp.log(2) + log_n) / 1e9), mp.sqrt(mp.log(100) / 2e9))
    assert result.log_K == pytest.approx(float(mp.log(K)), rel=1e-13)
    assert result.terms == pytest.approx(tuple(map(float, terms)), rel=1e-10)


def test_the_chosen_resolution_beats_a_fine_grid():
    rng = np.random.default_rng(1)
    for n in (1, 1000, 10**12):
        options = WORKED | {"a": rng.uniform(0, 3, 2), "n": n}
        best = residual_bound(**options)
        taus = [*np.geomspace(1e-12, 1e4, 60), best.tau * 0.999, best.tau * 1.001]
        assert best.bound < min(residual_bound(**options, tau=tau).bound for tau in taus)


def test_great_depth_prints_without_overflow_and_says_it_is_vacuous():
    options = WORKED | {"a": [3] * 1000, "b": 3, "frobenius_a": 4, "frobenius_b": 4}
    result = residual_bound(**options)
    assert result.log_Q == pytest.approx(1000 * math.log(10))
    assert 1 < result.bound < math.inf
    assert " 1e+1000 " in str(result)
    assert "vacuous" in str(result)
    assert residual_bound(**options, tau=0.1).bound == math.inf


def test_zero_blocks_are_the_identity():
    result = residual_bound(**WORKED | {"a": 0, "b": 0, "frobenius_a": 0, "frobenius_b": 0}, tau=1)
    assert (result.Q, result.K, result.plain_product) == (1, 1, 0)
    assert result.log_covering == pytest.approx(3 * math.log(3))


def test_hidden_states_and_perturbed_outputs_stay_within_their_bounds():
    rng = np.random.default_rng(2)
    for _ in range(60):
        m, blocks, tau = rng.integers(1, 4), rng.integers(1, 5), rng.choice([1e-3, 0.3])
        A, B = rng.normal(size=(2, blocks, m, m)) * rng.choice([0.1, 1])
        w, J, X = rng.normal(size=m), rng.normal(size=(m, 2)), rng.normal(size=(40, 2))
        J, X = J / np.linalg.norm(J, 2), 2 * X / np.linalg.norm(X, axis=1)[:, None]
        steps, step = rng.normal(size=(2, blocks, m, m)), rng.normal(size=m)
        dA, dB = tau * steps / np.linalg.norm(steps, axis=(2, 3), keepdims=True)
        pair = [
            ResidualNetwork(*weights, input_radius=2, embedding=J)
            for weights in ((A, B, w), (A + dA, B + dB, w + tau * step / np.linalg.norm(step)))
        ]
        first, second = (network.norms() for network in pair)
        both = {key: np.maximum(first[key], second[key]) for key in first}
        result = residual_bound(**both, n=40, delta=0.1, tau=tau)
        sizes = np.linalg.norm(pair[0].hidden_states(X), axis=2).max(axis=1)
        assert (sizes <= np.array(result.hidden) * (1 + 1e-13)).all()
        assert np.abs(pair[0](X) - pair[1](X)).max() <= result.K * tau


def test_a_positive_scalar_network_attains_the_growth_and_the_sensitivity():
    def network(shift):
        blocks = np.full((2, 1, 1), 0.5 - shift)
        return ResidualNetwork(blocks, blocks, [1 - shift], input_radius=1)

    assert network(0)([1, -1]) == pytest.approx([1.5625, -1])
    assert (network(0)([1]) - network(1e-7)([1])) / 1e-7 == pytest.approx(4.0625, rel=1e-6)


def test_a_network_gives_its_norms_and_does_not_call_the_result_proven():
    network = ResidualNetwork([np.diag([3, 4])], [np.eye(2)], [5, 12], input_radius=2)
    assert [float(np.squeeze(x)) for x in network.norms().values()] == pytest.approx(
        [4, 1, 5, 2**0.5, 2, 13, 2]
    )
    result = network.bound(np.ones((50, 2)), delta=0.1)
    assert result.bound == residual_bound(**network.norms(), n=50, delta=0.1).bound
    assert result.figures[-1].kind == "estimate"
    assert "fixed in advance" in " ".join(str(result).split())


def test_data_outside_the_ball_are_refused_by_row():
    network = ResidualNetwork([np.eye(2)], [np.eye(2)], [1, 1], input_radius=1)
    for use in (network, network.hidden_states, lambda X: network.bound(X, delta=0.1)):
        with pytest.raises(InputError, match="raise input_radius") as refusal:
            use([[0.6, 0.8], [0.8, 0.8]])
        assert refusal.value.rows == (1,)


@pytest.mark.parametrize(
    "change",
    [
        {"a": [0.5] * 3}, {"a": []}, {"b": [-1, 1]}, {"b": [[1, 1]]}, {"frobenius_a": np.nan},
        {"width": 0}, {"width": 2.5}, {"n": 0}, {"n": 1.5}, {"delta": 0}, {"delta": 1}, {"tau": 0},
        {"output_norm": -1}, {"input_radius": np.inf}, {"loss_lipschitz": "1"},
    ],
)  # fmt: skip
def test_bad_settings_are_refused_by_name(change):
    with pytest.raises(InputError, match=rf"\b{next(iter(change))} (must|has|is)"):
        residual_bound(**WORKED | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.eye(2)}, "one 2×2 matrix per block"),
        ({"A": [np.eye(2), np.eye(3)]}, "rectangular"),
        ({"B": [np.eye(2)] * 2}, "one of each"),
        ({"output": [[1, 1]]}, "pass a vector"),
        ({"embedding": 1.001 * np.eye(2)}, "divide it"),
        ({"embedding": np.eye(3)}, "give it shape"),
    ],
)
def test_bad_residual_networks_are_refused(change, message):
    good = {"A": [np.eye(2)], "B": [np.eye(2)], "output": [1, 1], "input_radius": 1}
    with pytest.raises(InputError, match=message):
        ResidualNetwork(**good | change)
