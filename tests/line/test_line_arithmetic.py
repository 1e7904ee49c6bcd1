"""Sorted sums and the certificate "line", against exact rational arithmetic."""

import json
from fractions import Fraction

import numpy as np
import pytest

from cases import wave
from varspace import Ball, Network, solve, verify
from varspace.bounds.line.sweep import Sweep
from varspace.common.clock import Clock
from varspace.common.compensated import product, running_sums
from varspace.results.outcome import certificate_of, problem_of

LEFT = {"relu": 0.0, "leaky_relu": 0.01, "abs": -1.0}


def exact(values):
    return np.array([Fraction(value) for value in values], object)


def sigma(activation, inner):
    return np.where(inner > 0, inner, Fraction(LEFT[activation]) * inner)


def test_products_are_exact_and_sums_within_their_error():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 300)) * 10.0 ** random.integers(-20, 20, (2, 300))
    result = product(a, b)
    assert (exact(result.lead) + exact(result.rest) == exact(a) * exact(b)).all()
    values = np.concatenate([a, b, -a])
    sums, error = running_sums(values)
    errors = np.abs(exact(sums[1:]) - np.cumsum(exact(values)))
    assert (errors <= exact(2.0**-52 * np.abs(sums[1:]) + error)).all()
    assert error < 1e-26 * np.abs(values).sum()


@pytest.mark.parametrize("activation", LEFT)
def test_networks_are_evaluated_exactly_despite_huge_weights(activation):
    random = np.random.default_rng(1)
    w, b = np.tile(random.uniform(-1, 1, (2, 20)), 2)
    w[[0, 1, 20, 21]], b[20:] = 0.0, b[20:] + 1e-12
    v = np.repeat([1e12, -1e12], 20)
    network = Network(activation, [w[:, None]], b, [np.ones(40)], v, linear=[0.3], intercept=2)
    x = np.append(random.uniform(-3, 3, 30), -b[w != 0] / w[w != 0])
    inner = np.outer(exact(x), exact(w)) + exact(b)
    expected = sigma(activation, inner) @ exact(v) + Fraction(0.3) * exact(x) + 2
    assert network(x) == pytest.approx(expected.astype(float), rel=1e-15, abs=1e-15)
    assert network([]).shape == (0,)


@pytest.mark.parametrize("activation", LEFT)
@pytest.mark.parametrize("free", [None, "constant", "affine"])
@pytest.mark.parametrize("disturbance", [0, 1e-13, 1e-3])
def test_the_bound_holds_in_exact_arithmetic(activation, free, disturbance):
    x, y = wave(14)
    x[5] = x[4] + 1e-7
    fit = solve(x, y + 3, activation, weights=Ball("l2", 0.7), bias=(-0.3, 0.5), free=free)
    dual = certificate_of(fit).dual * (1 + disturbance * np.random.default_rng(0).normal(size=14))
    points, radius, ends = exact(x), Fraction(0.7), exact([-0.3, 0.5])
    theta = [(w, b) for w in (radius, -radius) for b in (*ends, *(-w * points))]
    theta += [(-b / t, b) for b in ends for t in points]
    w, b = np.array([(w, b) for w, b in theta if abs(w) <= radius and ends[0] <= b <= ends[1]]).T
    atoms, p = sigma(activation, np.outer(points, w) + b), exact(dual)
    height, true_height = (
        Sweep(problem_of(fit)).prove(dual, 0, Clock()).bound,
        np.abs(p @ atoms).max(),
    )
    assert true_height <= Fraction(height) <= true_height * (1 + 1e-10)
    if free == "affine":
        p[-1] -= p @ (points - points[0]) / (points[-1] - points[0])
    if free:
        p[0] -= p.sum()
    bound = Sweep(problem_of(fit)).lower_bound(dual, height)
    assert Fraction(bound) <= max(p @ exact(fit.y) / np.abs(p @ atoms).max(), 0)
    assert disturbance or bound >= fit.norm * (1 - 1e-7)


@pytest.mark.parametrize("change", ["dual", "height", "loss"])
def test_verify_redoes_the_proof(tmp_path, change):
    path = tmp_path / "fit.json"
    solve(*wave(50)).save(path)
    document = json.loads(path.read_text())
    if change == "dual":
        document["certificate"]["dual"][20] += 1e-3
    elif change == "height":
        document["certificate"]["height"] /= 2
        document["result"]["lower_bound"] *= 2
    else:  # the method says nothing about a noisy fit
        document["problem"]["loss"] = {"kind": "within", "radius": 0.1, "ord": 2}
    path.write_text(json.dumps(document))
    assert "lower bound" in verify(path).failed
