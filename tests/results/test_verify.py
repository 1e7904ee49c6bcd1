"""verify must reject each forgery, and name the claim that fails."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cases import ROOT, wave
from varspace import InputError, Squared, load, solve, verify

SAVED = ROOT / "tests" / "saved"
PROVEN = ["relu-named", "tanh-zero-scale", "depth-3", "squared", "margin"]


@pytest.fixture
def failed(tmp_path):
    """The claims that fail once each entry, named as "network.output.0", is changed."""

    def forge(name, changes):
        document = json.loads((SAVED / f"v1-{name}.json").read_bytes())
        for place, change in changes.items():
            node = document
            *path, last = (int(key) if key.isdigit() else key for key in place.split("."))
            for key in path:
                node = node[key]
            node[last] = change(node[last]) if callable(change) else change
        (tmp_path / "fit.json").write_text(json.dumps(document))
        return verify(tmp_path / "fit.json").failed

    return forge


def times(factor):
    return lambda value: (np.array(value) * factor).tolist()


def plus(amount):
    return lambda value: (np.array(value) + amount).tolist()


@pytest.mark.parametrize("name", PROVEN)
class TestEveryKindOfProof:
    def test_an_untouched_file_passes(self, name, failed):
        assert failed(name, {}) == ()

    def test_an_altered_output_weight(self, name, failed):
        assert "norm" in failed(name, {"network.output.0": times(1 - 1e-6)})

    def test_altered_inner_weights(self, name, failed):
        assert "residual" in failed(name, {"network.weights.0": times(0.999)})

    def test_an_altered_target(self, name, failed):
        assert "residual" in failed(name, {"problem.y.1": lambda y: -y or 1.0})

    def test_an_altered_input(self, name, failed):
        # A point beyond the margin could move and leave every claim true.
        row = np.abs(load(SAVED / f"v1-{name}.json").dual).argmax()
        assert any("residual" in failed(name, {f"problem.X.{row}": plus(h)}) for h in (-3, 3))

    def test_a_raised_lower_bound(self, name, failed):
        assert "lower bound" in failed(name, {"result.lower_bound": times(1 + 2e-6)})

    @pytest.mark.parametrize("factor", [0, 0.5, 1 - 1e-5])
    def test_a_lowered_height(self, name, factor, failed):
        assert "lower bound" in failed(name, {"certificate.height": times(factor)})

    def test_a_lowered_height_that_would_justify_a_raised_bound(self, name, failed):
        changes = {"certificate.height": times(0.9), "result.lower_bound": times(1.001)}
        assert "lower bound" in failed(name, changes)

    @pytest.mark.parametrize("factor", [1e-320, 1e-162, 1e-30, 1e200])
    def test_a_dual_whose_squares_underflow_or_overflow(self, name, factor, failed):
        changes = dict.fromkeys(["certificate.dual", "certificate.height"], times(factor))
        assert "lower bound" in failed(name, changes | {"result.lower_bound": times(1.001)})

    @pytest.mark.parametrize("method", ["none", "lipschitz"])
    def test_a_method_that_does_not_give_the_bound(self, name, method, failed):
        assert "lower bound" in failed(name, {"certificate.method": method})


def test_a_forged_status(failed):
    assert load(SAVED / "v1-within.json").gap > 1e-3
    assert failed("within", {"result.status": "optimal"}) == ("status",)
    assert failed("within", {"result.gap": 0.0}) == ("status",)


def test_a_forged_tol(failed):
    assert load(SAVED / "v1-tanh-zero-scale.json").gap > 1e-10
    assert failed("tanh-zero-scale", {"result.tol": 1e-13}) == ("status",)
    with pytest.raises(InputError, match="below 1"):
        failed("within", {"result.status": "optimal", "result.tol": 5.0})


@pytest.mark.parametrize(
    ("entry", "value"), [("norm", 2.4), ("objective", 2.4), ("widths", [1, 1]), ("norm", None)]
)
def test_a_forged_figure(entry, value, failed):
    assert failed("depth-3", {f"result.{entry}": value}) == ("norm",)


def test_an_objective_that_overflows(failed):
    assert "norm" in failed("squared", {"network.bias.0": 1e200})


@pytest.mark.parametrize("place", ["network.input_scale", "network.weights.0"])
def test_the_same_function_made_cheaper_by_leaving_the_class(place, failed):
    changes = {"network.output": times(0.5), "network.bias": times(2)}
    changes[place] = times(0.5 if place.endswith("scale") else 2)
    found = failed("depth-3", changes)
    assert "normal form" in found
    assert "residual" not in found


def test_a_later_row_outside_its_ball(failed):
    assert "normal form" in failed("depth-3", {"network.weights.1.0.0.1": 1.5})


@pytest.mark.parametrize("free", [None, "constant"])
def test_a_free_part_that_the_problem_does_not_allow(free, failed):
    assert failed("no-neurons", {"problem.free": free}) == ("normal form",)


def test_a_proof_does_not_carry_over_to_a_wider_class(failed):
    assert "lower bound" in failed("depth-3", {"problem.weights.radius": 2.0})


def test_a_proof_that_runs_out_of_time_fails():
    verdict = verify(SAVED / "v1-tanh-zero-scale.json", time_limit=1e-9)
    assert "lower bound" in verdict.failed
    assert "time ran out" in repr(verdict)


def test_a_solution_in_memory():
    fit = load(SAVED / "v1-depth-3.json")
    assert verify(fit)
    assert not verify(replace(fit, lower_bound=2.6))


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
@pytest.mark.parametrize(("activation", "depth"), [("relu", 2), ("relu", 3), ("gelu", 2)])
def test_honest_proofs_pass_in_any_units(activation, depth, scale):
    x, y = wave(4)
    for loss in (None, Squared(0.01 * scale)):
        fit = solve(x, y * scale, activation, depth, loss=loss)
        assert fit.status == "optimal"
        assert verify(fit)
