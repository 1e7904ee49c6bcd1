"""The named problems and the benchmark family, against their known answers."""

import numpy as np
import pytest

import varspace
from cases import name_of, named, surface, wave
from oracles.brute_force import assert_sound, evaluate
from varspace.bounds.catalogue import prover_for
from varspace.results.outcome import certificate_of, problem_of

ORDERS = {"l2": 2, "joint": 2, "l1": 1, "linf": np.inf}


@pytest.mark.parametrize("case", named("reference"), ids=name_of)
def test_reference_case(case):
    fit = varspace.solve(case["X"], case["y"], **case["options"])
    assert_sound(fit, ORDERS[case["options"].get("weights", "l2")])
    assert case["lower"] * (1 - 1e-9) <= fit.norm <= case["upper"] * (1 + 1e-6)
    # The reported bound is capped at our own norm, so check the one from the certificate.
    certificate = certificate_of(fit)
    prover = prover_for(certificate, problem_of(fit))
    bound = prover.lower_bound(certificate.dual, certificate.height)
    assert bound <= case["upper"] * (1 + 1e-12)
    assert fit.status == "optimal"


@pytest.mark.parametrize("case", named("best_known"), ids=name_of)
def test_best_known_networks_are_matched(case):
    fit = varspace.solve(case["X"], case["y"], **case["options"])
    assert_sound(fit, ORDERS[case["options"].get("weights", "l2")])
    assert fit.norm <= case["upper"] * (1 + 1e-9)
    if case["name"].startswith("gelu"):
        assert fit.norm < 0.99 * varspace.solve(case["X"], case["y"], depth=3).lower_bound
    if case["name"].startswith("relu"):
        shallower = varspace.solve(case["X"], case["y"], **case["options"] | {"depth": 3})
        assert shallower.norm == pytest.approx(case["one_layer_less"], rel=1e-6)
        assert fit.norm < 0.99 * shallower.lower_bound


@pytest.mark.parametrize("case", named("limiting"), ids=name_of)
def test_limiting_neurons(case):
    fit = varspace.solve(case["X"], case["y"], **case["options"])
    scales = fit.network.scales[0]
    assert fit.status == "optimal"
    if "scales" in case:
        assert fit.norm == pytest.approx(case["minimum"], rel=1e-12)
        assert scales.tolist() == [float(scale) for scale in case["scales"]]
    else:
        assert fit.norm == pytest.approx(case["minimum"], abs=5e-6)
        assert (scales == 0).any()
        assert ((scales > 0) & (scales < np.inf)).any()
    assert "limit σ_" in fit.summary()


@pytest.mark.parametrize("case", named("published"), ids=name_of)
def test_published_value(case):
    fit = varspace.solve(case["X"], case["y"], **case["options"])
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(case["minimum"], rel=1e-6)
    assert evaluate(fit.network, case["X"]) == pytest.approx(case["y"], abs=1e-8)


@pytest.mark.parametrize(
    ("n", "minimum", "width"), [(12, 8.7594756, 10), (30, 13.731543, 23), (100, 20.087277, 77)]
)
def test_relu_family_in_the_plane(n, minimum, width):
    fit = varspace.solve(*surface(n, 2), weights="joint")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(minimum, rel=1e-6)
    assert fit.widths[0] <= width < fit.unmerged_widths[0]


def test_relu_family_in_five_dimensions():
    fit = varspace.solve(*surface(100, 5), weights="joint")
    assert_sound(fit)
    assert fit.norm <= 12.8902
    assert fit.status == "optimal"
    assert "Not proven" in varspace.solve(*surface(30, 5), proof="none").summary()


@pytest.mark.parametrize(("n", "minimum"), [(8, 8.390148), (30, 60.37551), (100, 924.5684)])
def test_gelu_family_on_the_line(n, minimum):
    fit = varspace.solve(*wave(n), "gelu")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(minimum, rel=1e-6)
    assert fit.widths[0] < n


@pytest.mark.parametrize(("n", "minimum"), [(12, 7.7071), (30, 10.7492)])
def test_gelu_family_in_the_plane(n, minimum):
    fit = varspace.solve(*surface(n, 2), "gelu", tol=1e-4)
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(minimum, rel=1e-4)


@pytest.mark.parametrize(("n", "d"), [(200, 2), (30, 3), (20, 8)])
def test_relu_is_proven_at_size(n, d):
    assert varspace.solve(*surface(n, d), weights="joint").status == "optimal"


@pytest.mark.parametrize("activation", varspace.ACTIVATIONS)
def test_every_activation_is_proven_and_no_grid_does_better(activation):
    x, y = wave(30)
    fit = varspace.solve(x, y, activation)
    assert_sound(fit)
    assert fit.status == "optimal"
    grid = varspace.Grid(biases=201, scales=25)
    restricted = varspace.solve(x, y, activation, dictionary=grid, refine=False)
    assert fit.norm <= restricted.norm * (1 + 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("activation", varspace.ACTIVATIONS)
def test_every_activation_is_proven_in_the_plane(activation):
    assert varspace.solve(*surface(12, 2), activation).status == "optimal"


@pytest.mark.slow
def test_depth_three_is_proven_on_thirty_points():
    assert varspace.solve(*wave(30), depth=3).status == "optimal"
