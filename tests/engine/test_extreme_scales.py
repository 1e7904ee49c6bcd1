"""Bounds and statuses stay true where sizes differ by many orders of magnitude."""

import json

import numpy as np
import pytest

import varspace
from varspace.bounds.base import Certificate
from varspace.bounds.catalogue import prover_for
from varspace.bounds.cones.prover import Cones
from varspace.bounds.rounding import rounding_margin
from varspace.common.clock import Clock
from varspace.common.digits import rounded_down, rounded_up
from varspace.model.posing import pose


@pytest.mark.parametrize("size", [1e-9, 1e-13, 1e-16, 1e12])
@pytest.mark.parametrize("depth", [2, 3])
def test_without_biases_the_size_of_x_does_not_matter(depth, size):
    random = np.random.default_rng(1)
    X, y = random.uniform(-1, 1, (6, 2)), random.normal(size=6)
    plain, scaled = (
        varspace.solve(X * c, y * c, depth=depth, weights="linf", bias=(0, 0)) for c in (1, size)
    )
    assert scaled.status == "optimal"
    assert scaled.lower_bound <= plain.norm <= scaled.norm * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_one_far_row_does_not_scramble_the_patterns(seed):
    random = np.random.default_rng(seed)
    X, dual = random.uniform(-1, 1, (20, 2)), random.normal(size=20)
    dual -= dual.mean()

    def height(X, dual):
        return Cones(pose(X, dual)).prove(dual, 1e-3, Clock())

    near = pose(X, dual)
    best = np.abs(dual @ height(X, dual).violators.values(near.sigma, near.design)).max()
    for far in (1e-32, -1e-32):
        assert height(np.vstack([X, [1e20, -1e20]]), np.append(dual, far)).bound >= best - 1e-9


@pytest.mark.parametrize("method", ["patterns", "line"])
def test_a_subnormal_dual_proves_nothing(method):
    problem = pose([0, 0, 1.4], [0, 0, 1], bias=(0, 0))
    dual = np.array([0.5, 0, 5e-324])
    prover = prover_for(Certificate(method, dual, 0.0), problem)
    assert prover.lower_bound(dual, prover.prove(dual, 1.0, Clock()).bound) <= 1 / 1.4


@pytest.mark.parametrize("activation", ["relu", "gelu"])
@pytest.mark.parametrize("d", [1, 2])
def test_a_large_free_part_does_not_hide_the_rest_of_y(d, activation):
    X, y = np.random.default_rng(0).uniform(-1, 1, (6, d)), np.array([0, 1, -1, 0, 2, 0.5])
    plain = varspace.solve(X, y, activation, free="constant", tol=1e-4)
    offset = varspace.solve(X, y + 1e9, activation, free="constant", tol=1e-4)
    assert offset.norm == pytest.approx(plain.norm, rel=1e-4)
    assert offset.residual < 1e-4


def test_timestamps_do_not_close_the_gap():
    steps = np.arange(8.0)
    y = steps + 0.017 * np.array([0, 1, -1, 0, 1, 0, -1, 1])
    fit = varspace.solve(1.7e12 + steps, y, free="affine", loss=varspace.Squared(1e3))
    assert fit.gap == pytest.approx(1 - fit.lower_bound / fit.objective)


def test_a_file_cannot_excuse_its_misfit_by_a_large_linear_part(tmp_path):
    x, path = np.linspace(-1, 1, 5), tmp_path / "fit.json"
    varspace.solve(np.c_[x, x], np.abs(x), free="affine", loss=varspace.Squared(1e3)).save(path)
    document = json.loads(path.read_text(encoding="utf-8"))
    document["network"].update(linear=[2.0**60, -(2.0**60)], intercept=0.0)
    document["result"].update(objective=1.25, residual=1.0)
    path.write_text(json.dumps(document), encoding="utf-8")
    assert varspace.verify(path).failed == ("status",)


def test_columns_that_differ_by_an_offset_are_dependent():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 6))
    near, far = (
        varspace.solve(np.c_[x, 0.1 * x + c], y, free="affine", rescale=True) for c in (0, 1000)
    )
    assert far.norm == pytest.approx(near.norm, rel=1e-6)


def test_printed_bounds_stay_bounds():
    assert (rounded_down(2 / 3, 3), rounded_up(1 / 3, 3)) == ("0.666", "0.334")
    assert rounded_up(4.062500000000001, 7) == "4.062501"
    assert rounded_up(np.inf) == "inf"
    bound = varspace.theory.residual_bound(
        a=[0.5] * 4, b=0.5, frobenius_a=0.75**0.5, frobenius_b=0.75**0.5, width=3, output_norm=1,
        input_radius=1, n=10**6, delta=0.05,
    )  # fmt: skip
    assert bound.bound > 0.07914236
    assert "0.07914237" in str(bound)


def test_the_margin_covers_an_underflow_that_later_layers_magnify():
    steep, small = varspace.Activation("leaky_relu", alpha=1e100), varspace.Ball("l2", 1e-100)
    X, dual = [[1, 0], [0, 1e-230]], np.array([0.0, 1.0])
    problem = pose(X, dual, activation=steep, depth=3, weights=small, bias=(0, 0))
    assert rounding_margin(problem, dual) >= 1e-130  # α²·r·x, which an atom reaches
