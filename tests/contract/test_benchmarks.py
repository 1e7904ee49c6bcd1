"""The benchmark runs, its peers solve our problem, and its verdicts can fail. Nothing is timed."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

import varspace
from cases import ROOT, surface, wave

FOLDER = ROOT / "benchmarks"
sys.path.append(str(FOLDER))
instances, measure, peers, report, suites, training = map(
    import_module, ("instances", "measure", "peers", "report", "suites", "training")
)
Case, Job, Result = instances.Case, measure.Job, measure.Result


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-X", "utf8", FOLDER / "run.py", *arguments],
        capture_output=True, encoding="utf-8", check=False,
    )  # fmt: skip


def quick(suite, folder):
    done = command(suite, "--quick", "--out", folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == (folder / f"{suite}-quick.md").read_text("utf-8").strip()
    section = json.loads((folder / f"{suite}-quick.json").read_text("utf-8"))
    assert section["targets"]
    assert not [each for each in section["results"] if each["status"].startswith("failed")]
    return section["results"]


def test_the_command_measures_and_draws(tmp_path):
    smooth, deep = quick("proofs", tmp_path)
    assert smooth["status"] == deep["status"] == "optimal"
    assert smooth["norm"] == pytest.approx(8.390148, rel=1e-4)
    assert 0 < deep["proof_seconds"] < deep["seconds"]
    assert (tmp_path / "proofs-quick.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("suite", [name for name in suites.SUITES if name != "proofs"])
def test_every_suite_runs(suite, tmp_path):
    for result in quick(suite, tmp_path):
        if result["job"]["case"]["noise"]:
            assert result["status"] in ("optimal", "converged", "unproven", "not installed")
        elif result["job"]["case"]["penalty"] is not None:
            assert result["status"] == "optimal"
        elif result["job"]["method"] == "varspace":
            assert result["residual"] < 1e-8


def test_an_unknown_suite_is_refused():
    done = command("speed")
    assert done.returncode == 2
    assert "choose from peers" in done.stderr


def test_a_slow_peer_is_capped():
    job = Job(Case("relu", 12, 2), "adam", {"width": 500, "steps": 10**6}, cap=0.05)
    assert "| > 0.05 |" in report.Section([measure.measure(job)]).markdown("peers")


def test_the_data_are_the_families_of_the_tests():
    for case, (X, y) in ((Case("gelu", 8, 1), wave(8)), (Case("relu", 9, 3), surface(9, 3))):
        assert np.array_equal(np.column_stack(case.data()), np.column_stack([X, y]))


@pytest.mark.parametrize("case", [Case("relu", 12, 2), Case("gelu", 8, 1)], ids=str)
def test_the_grid_is_fair(case):
    network, (X, y) = peers.highs(case, 4000), case.data()
    assert network(X) == pytest.approx(y, abs=1e-7)
    assert 1 - 1e-6 <= network.norm / instances.MINIMA[case] <= 1.03


@pytest.mark.parametrize(
    "case", [Case("relu", 6, 2, 4), Case("gelu", 6, 1, 3), Case("tanh", 6, 1, 2)], ids=str
)
def test_training_descends_the_penalised_loss_of_its_normal_form(case):
    (X, y), layers = case.data(), training.initial_layers(case, 5, 0)
    moves = [np.random.default_rng(1).normal(size=layer.shape) for layer in layers]

    def loss(step):
        moved = [layer + step * move for layer, move in zip(layers, moves, strict=True)]
        network = training.normal_form(case, moved)
        return np.sum((network(X) - y) ** 2) / 2 + 0.3 * network.norm

    slopes = training.gradient(case, layers, peers.with_ones(X), y, 0.3)
    derivative = sum(np.sum(slope * move) for slope, move in zip(slopes, moves, strict=True))
    assert derivative == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-5)


def test_a_refitted_network_interpolates_and_respects_the_proof():
    case = Case("relu", 5, 1, 3)
    network, (X, y) = training.adam(case, 40, 300, refit=True), case.data()
    assert network(X) == pytest.approx(y, abs=1e-7)
    assert network.norm >= varspace.solve(X, y, depth=3).lower_bound


def test_verdicts_need_the_answer_as_well_as_the_speed():
    job = Job(Case("relu", 100, 5))
    ours, recipe = Result(job, "converged", 1, norm=12.89, residual=0), Result(job, "unproven", 11)
    assert suites.faster(ours, recipe, 10).is_met is True
    for change in ({"seconds": 2}, {"norm": 12.9}, {"residual": 1e-3}):
        assert suites.faster(replace(ours, **change), recipe, 10).is_met is False
    assert suites.faster(ours, Result(job, "capped", 5), 10).is_met is None
    assert suites.faster(ours, Result(job, "capped", 20), 10).measured == "> 20"
    assert suites.faster(ours, Result(job, "not installed"), 10).is_met is None


def test_deep_verdicts_take_the_worst_seed_and_only_rivals_that_fit():
    def results(*norms, residual=0):
        return [Result(Job(Case("relu", 5, 1, 3)), "", norm=n, residual=residual) for n in norms]

    def verdicts(ours, trained):
        return [target.is_met for target in suites.deep_targets(ours, trained)]

    assert verdicts(results(10, 10.05), results(11) + results(5, residual=0.1)) == [True, True]
    assert verdicts(results(10, 10.5), results(10.2, 12)) == [False, False]
    assert verdicts(results(10), results(5, residual=0.1)) == [True, None]
