"""The networks that a width study keeps."""

import shutil
from functools import partial

import joblib
import numpy as np
import pytest

import varspace
from varspace import InputError, Interrupted, studies

run = partial(studies.widths, n=[3, 4], trials=2, workers=1, networks=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.csv"


def files(path):
    return sorted(path.with_name("study.csv.networks").iterdir())


def has_its_networks(study):
    def matches(row):
        fit = study.fit(row)
        y = studies.data(row["family"], row["n"], row["d"], row["seed"])[1]
        return np.array_equal(fit.y, y) and fit.widths[0] == row["width_1"]

    return bool(study.rows) and all(map(matches, study.rows))


def test_each_row_has_its_network_in_memory_or_on_file(path):
    assert has_its_networks(run())
    with joblib.parallel_config(backend="threading"):
        assert has_its_networks(run(out=path, workers=2))
    assert has_its_networks(studies.load(path))
    assert len(files(path)) == 4
    assert all(varspace.verify(varspace.load(file)) for file in files(path))


@pytest.mark.slow
def test_worker_processes_hand_their_networks_over(path):
    assert has_its_networks(run(out=path, workers=2))


def test_a_slack_keeps_the_narrowed_network():
    study = run(n=8, d=2, family="smooth", trials=1, proof="none", slack=0.3)
    assert has_its_networks(study)
    assert study.fit(study.rows[0]).norm > study.rows[0]["norm"]


def test_only_rows_without_a_network_are_solved_again(path):
    study = run(out=path, networks=False)
    with pytest.raises(InputError, match="networks=True"):
        study.fit(study.rows[0])
    before = run(out=path)
    files(path)[0].unlink()
    times = [file.stat().st_mtime_ns for file in files(path)]
    after = run(out=path)
    assert has_its_networks(after)
    assert after.rows[1:] == before.rows[1:]
    assert [file.stat().st_mtime_ns for file in files(path)[1:]] == times
    assert len(path.read_text().splitlines()) == 5


@pytest.mark.parametrize("step", ["varspace.studies.trial.solve", "varspace.Solution.save"])
def test_ctrl_c_while_adding_networks_loses_no_row(path, monkeypatch, step):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    run(out=path, networks=False)
    with monkeypatch.context() as patch:
        patch.setattr(step, interrupt)
        with pytest.raises(Interrupted) as stop:
            run(out=path)
    assert len(stop.value.fit.rows) == 4
    assert studies.load(path) == stop.value.fit
    assert has_its_networks(run(out=path))


def test_a_failure_to_add_a_network_keeps_the_row(path, monkeypatch):
    before = run(out=path, networks=False)
    monkeypatch.setattr("varspace.studies.trial.solve", None)
    assert run(out=path) == before


def test_a_new_study_does_not_inherit_networks(path):
    run(out=path)
    path.unlink()
    run(out=path, seed=1, networks=False)
    assert not files(path)


def test_a_network_of_another_row_is_refused(path):
    study = run(out=path)
    shutil.copy(files(path)[1], files(path)[0])
    with pytest.raises(InputError, match="not the network of its row"):
        study.fit(study.rows[0])


def test_any_name_gives_a_file_of_its_own_in_the_folder(path):
    def named(name):
        def family(n, d, random):
            return np.linspace(-1, 1, n), random.normal(size=n)

        family.__name__ = name
        return family

    run(out=path, n=3, trials=1, family=list(map(named, ["../a", "..?a", "A", "a", "a" * 400])))
    assert len(files(path)) == 5


def test_an_own_activation_is_passed_again_to_read_its_networks(path):
    own = varspace.Activation("soft", np.tanh)
    study = run(out=path, n=2, trials=1, activation=own, proof="none")
    assert has_its_networks(study)
    assert has_its_networks(studies.load(path, own))
    with pytest.raises(InputError, match="your own activation"):
        studies.load(path).fit(study.rows[0])


def test_a_file_in_the_folder_s_place_is_refused_before_any_solve(path):
    path.with_name("study.csv.networks").write_text("notes")
    with pytest.raises(InputError, match="cannot make the folder"):
        run(out=path)
    assert not path.exists()
