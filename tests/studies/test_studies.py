"""Width studies: the data, the rows, parallel runs and the search."""

import os
import signal
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import varspace
from varspace import InputError, studies


def untimed(study):
    return [{**row, "seconds": None} for row in study.rows]


@pytest.mark.parametrize("family", studies.FAMILIES)
@pytest.mark.parametrize(("n", "d"), [(1, 1), (7, 1), (9, 2), (27, 3), (5, 70)])
def test_families_give_distinct_seeded_points_in_the_cube(family, n, d):
    X, y = studies.data(family, n, d, seed=3)
    assert (X.shape, y.shape) == ((n, d), (n,))
    assert np.abs(X).max() <= 1
    assert (pdist(X) >= 0.8 / n).all()
    again, other = studies.data(family, n, d, seed=3), studies.data(family, n, d, seed=4)
    assert np.array_equal(X, again[0])
    assert np.array_equal(y, again[1])
    assert n == 1 or not np.array_equal(X, other[0])


def test_families_are_what_their_names_say():
    X, y = studies.data("parity", 8, 3)
    assert np.array_equal(y, -X.prod(axis=1))
    X, y = studies.data("zigzag", 6, 2)
    assert y[np.argsort(X[:, 0])].tolist() == [1, -1] * 3
    assert set(studies.data("lattice", 9, 2)[0].ravel()) == {-1, 0, 1}
    assert set(studies.data("random", 40)[1]) == {-1, 1}
    noise = studies.data("noisy", 4000)[1] - studies.data("smooth", 4000)[1]
    assert noise.std() == pytest.approx(0.1, rel=0.05)
    assert varspace.solve(*studies.data("teacher", 20)).norm <= 1 + 1e-6


def test_a_row_repeats_as_a_plain_solve():
    study = studies.widths([3, 4], depth=[2, 3], trials=1, workers=1)
    assert [(row["depth"], row["n"]) for row in study.rows] == [(2, 3), (2, 4), (3, 3), (3, 4)]
    assert study.rows[0]["seed"] == study.rows[2]["seed"] != study.rows[1]["seed"]
    assert study.rows[0]["width_2"] is None
    row = study.rows[-1]
    fit = varspace.solve(*studies.data("noisy", 4, 1, row["seed"]), depth=3, seed=row["seed"])
    assert (row["norm"], row["gap"], row["status"]) == (fit.norm, fit.gap, fit.status)
    assert (row["width_1"], row["width_2"]) == fit.widths
    assert (row["unmerged_width_1"], row["unmerged_width_2"]) == fit.unmerged_widths
    assert (row["bound_1"], row["bound_2"]) == (16, 4)


@pytest.mark.parametrize(
    ("activation", "target", "counts"),
    [("tanh", lambda x: x + 1, (1, 0)), ("gelu", lambda x: np.maximum(x - 0.25, 0), (0, 1))],
)
def test_limiting_neurons_are_counted(activation, target, counts):
    def own(n, d, random):
        return np.linspace(-1, 1, n), target(np.linspace(-1, 1, n))

    study = studies.widths(9, 1, 2, activation, family=own, trials=1, workers=1, proof="none")
    assert (study.rows[0]["sigma_0_1"], study.rows[0]["sigma_inf_1"]) == counts
    assert study.rows[0]["family"] == "own"


def test_failed_trials_are_recorded_and_read_back(tmp_path):
    def fussy(n, d, random, limit):
        if n > limit:
            raise RuntimeError('too "many",\nreally')
        return [0.0] * n, range(n)

    path = tmp_path / "study.csv"
    study = studies.widths([1, 2, 3], family=partial(fussy, limit=2), trials=1, workers=1, out=path)
    assert [row["status"] for row in study.rows] == ["optimal", "failed", "failed"]
    assert study.failures[0]["error"].startswith("InfeasibleError")
    assert study.failures[1]["error"] == 'RuntimeError: too "many", really'
    assert studies.load(path) == study
    assert "fussy" in repr(study)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_two_workers_match_one_and_outlive_a_crash(backend):
    parent = os.getpid()

    def crashing(n, d, random):
        if n == 3 and os.getpid() != parent:
            os._exit(1)
        return np.linspace(-1, 1, n), random.normal(size=n)

    alone = studies.widths([3, 4, 5], family=crashing, trials=1, workers=1)
    with joblib.parallel_config(backend=backend):
        shared = studies.widths([3, 4, 5], family=crashing, trials=1, workers=2)
    assert untimed(shared)[1:] == untimed(alone)[1:]
    assert "died" in shared.rows[0]["error"]
    assert not alone.failures


def test_a_dask_cluster_gives_the_same_rows(monkeypatch):
    distributed = pytest.importorskip("distributed")
    run = partial(studies.widths, [4, 6], trials=3)
    # Dask would look up this machine's address by pointing a socket at a public one.
    monkeypatch.setattr(distributed.utils, "_get_ip", lambda *_, **__: "127.0.0.1")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1",
        dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )  # fmt: skip
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        study = run()
        assert cluster.scheduler.n_tasks >= 6
    assert untimed(study) == untimed(run(workers=1))


DASK_WORKER = """
import asyncio, sys, distributed

distributed.utils._get_ip = lambda *_, **__: "127.0.0.1"

async def work():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1}
    async with distributed.Worker(sys.argv[1], **options) as worker:
        await worker.finished()

asyncio.run(work())
"""


@pytest.mark.slow
def test_a_study_outlives_a_dask_worker(monkeypatch, tmp_path):
    def crashing(n, d, random):
        if n == 4:
            os._exit(1)
        return np.linspace(-1, 1, n), random.normal(size=n)

    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(distributed.utils, "_get_ip", lambda *_, **__: "127.0.0.1")
    cluster = distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
    )  # fmt: skip
    command = [sys.executable, "-c", DASK_WORKER, cluster.scheduler_address]
    workers = [subprocess.Popen(command) for _ in range(2)]
    try:
        with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
            client.wait_for_workers(2)
            study = studies.widths([3, 4, 5], family=crashing, trials=1, out=tmp_path / "rows.csv")
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    assert [row["status"] for row in study.rows] == ["optimal", "failed", "optimal"]
    assert "died" in study.rows[1]["error"]
    assert studies.load(tmp_path / "rows.csv") == study


ENDLESS = """
import sys, time, joblib
from varspace import studies

def stuck(n, d, random):
    if n == 3:
        while not studies.load(path).rows:
            time.sleep(0.05)
        print("stuck", flush=True)
        time.sleep(600)
    return range(n), random.normal(size=n)

backend, path = sys.argv[1:]
with joblib.parallel_config(backend=backend):
    studies.widths([3, 4], family=stuck, trials=1, workers=2, out=path, bias="cover")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "name"), [("loky", "SIGTERM"), ("multiprocessing", "SIGKILL")])
def test_workers_end_with_their_study_and_its_rows_stay(backend, name, tmp_path):
    command = [sys.executable, "-c", ENDLESS, backend, tmp_path / "rows.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as study:
        assert study.stdout.readline() == b"stuck\n"
        study.send_signal(getattr(signal, name))
        study.communicate(timeout=300)  # the pipe stays open as long as any worker lives
    assert study.returncode == -getattr(signal, name)
    assert [row["n"] for row in studies.load(tmp_path / "rows.csv").rows] == [4]


def test_progress_counts_the_solves(capsys):
    studies.widths(3, trials=2, workers=1, progress=True)
    assert "/2" in capsys.readouterr().err
    studies.widths(3, trials=2, workers=1, progress=False)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": []}, "n is empty"),
        ({"n": [4, 4]}, "twice"),
        ({"n": 2.5}, "whole number"),
        ({"n": 10**5, "d": [1, 2]}, "5,000"),
        ({"depth": 1}, "depth must"),
        ({"activation": "rleu"}, "activation must"),
        ({"family": "wavy"}, "family must"),
        ({"trials": 10**9}, "past the limit"),
        ({"workers": 0}, "workers must"),
        ({"tol": 2}, "tol"),
        ({"slack": -1}, "slack must"),
        ({"slack": 0.1, "n": 10**4}, "at most 5,000"),
        ({"refine": False}, "does not take"),
    ],
)
def test_bad_settings_are_refused_before_a_file_is_made(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        studies.widths(**{"n": 4, "out": tmp_path / "study.csv"} | change)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_search_reaches_the_bound_of_a_shallow_network():
    found = studies.widest(5, 2, rounds=15, workers=1, proof="none")
    assert found.width == 5
    assert found.history.count(5) == 1


def test_the_search_is_the_same_at_any_worker_count():
    search = partial(studies.widest, 7, rounds=3, free="affine", proof="none")
    found = search(workers=1)
    assert list(found.history) == sorted(found.history)
    assert found.width == found.history[-1] == found.solution.widths[0] <= found.bound == 7
    assert found.solves == 7 + 2 * 8
    with joblib.parallel_config(backend="threading"):
        assert np.array_equal(search(workers=2).solution.y, found.solution.y)


def test_the_search_says_why_nothing_could_be_solved():
    with pytest.raises(InputError, match="layer must"):
        studies.widest(4, layer=2)
    with pytest.raises(InputError, match="no starting data"):
        studies.widest(6, activation="tanh", bias=(0, 0), time_limit=1e-9, workers=1)


def test_a_study_warns_once_of_all_its_stopped_solves(monkeypatch):
    def stopped(*arguments, **options):
        warnings.warn("one solve", varspace.StoppedWarning, stacklevel=2)
        return replace(varspace.solve(*arguments, **options), status="stopped")

    for module in ("trial", "grids"):
        monkeypatch.setattr(f"varspace.studies.{module}.solve", stopped)
    for run in (partial(studies.widths, 3, trials=3), partial(studies.norms, np.abs)):
        with pytest.warns(varspace.StoppedWarning, match="ended 3 of 3 solves") as caught:
            study = run(workers=1)
        assert [warning.filename for warning in caught] == [__file__]
        assert {row["status"] for row in study.rows} == {"stopped"}
