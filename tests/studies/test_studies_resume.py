"""A study's file: resuming it, extending it, and never harming another file."""

import csv
import errno
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import varspace
from cases import ROOT
from varspace import InputError, Interrupted, studies

run = partial(studies.widths, n=[3, 4], trials=2, workers=1)


def untimed(study):
    return [{**row, "seconds": None} for row in study.rows]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.csv"


def test_a_finished_study_is_not_solved_again(path):
    study, content = run(out=path, bias=(-1, 2), time_limit=np.inf), path.read_bytes()
    assert run(out=path, bias=(-1, 2), time_limit=np.inf) == study == studies.load(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("cut", [1, 2, 30, 150, 250])
def test_a_torn_last_line_is_solved_again(path, cut):
    whole = run(out=path)
    path.write_bytes(path.read_bytes()[:-cut])
    with pytest.warns(UserWarning, match="last line"):
        assert len(studies.load(path).rows) < 4
    resumed = run(out=path)
    assert untimed(resumed) == untimed(whole) == untimed(studies.load(path))
    assert resumed.rows[0] == whole.rows[0]


_KILLED = """
import os, sys
import numpy as np
from varspace import studies

calls = []

def line(n, d, random):
    calls.append(n)
    if len(calls) == 3:
        os._exit(9)
    return np.linspace(-1, 1, n), random.normal(size=n)

studies.widths([3, 4], trials=2, family=line, workers=1, out=sys.argv[1])
"""


def line(n, d, random):
    return np.linspace(-1, 1, n), random.normal(size=n)


def test_rows_survive_the_death_of_the_process(path):
    assert subprocess.run([sys.executable, "-c", _KILLED, path], check=False).returncode == 9
    before = studies.load(path).rows
    resumed = run(out=path, family=line)
    assert len(before) == 2
    assert all(row in resumed.rows for row in before)
    assert untimed(resumed) == untimed(run(family=line))


def test_ctrl_c_keeps_the_rows_so_far(path):
    def impatient(n, d, random):
        if n == 3:
            raise KeyboardInterrupt
        return line(n, d, random)

    with pytest.raises(Interrupted) as stop:
        run(out=path, family=impatient)
    assert [row["n"] for row in stop.value.fit.rows] == [4]
    assert studies.load(path) == stop.value.fit


def test_a_study_grows_and_loses_no_row(path):
    first = run(out=path)
    deeper = run(out=path, n=3, depth=3, trials=1)
    assert len(deeper.rows) == 1
    assert len(studies.load(path).rows) == 5
    assert run(out=path) == first
    assert studies.load(path).rows[-1] == deeper.rows[0]


def other_line(n, d, random):
    return np.linspace(-1, 1, n), random.uniform(size=n)


other_line.__name__ = "line"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "another seed"),
        ({"seed": 1, "n": 5}, "another seed"),
        ({"free": "affine"}, "free None, not affine"),
        ({"tol": 1e-3}, "tol"),
        ({"family": other_line}, "another line family"),
    ],
)
def test_another_study_is_not_mixed_in(path, change, message):
    run(out=path, family=line)
    content = path.read_bytes()
    with pytest.raises(InputError, match=message):
        run(**{"out": path, "family": line} | change)
    assert path.read_bytes() == content


@pytest.mark.parametrize("content", [b"x,y\n1,2\n", b"notes", b"\n", b"\xff\xfe\0", b"family,act"])
def test_an_unrelated_file_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a width study"):
        run(out=path)
    assert path.read_bytes() == content


def test_a_damaged_line_is_named(path):
    run(out=path)
    path.write_text(content := path.read_text().replace("optimal,", "", 1))
    with pytest.raises(InputError, match="line 2"):
        run(out=path)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r"), ("\n", "\r\n"), (",False,", ",FALSE,"), (",4,", ",4.0,")]
)
def test_a_file_that_another_program_saved_opens(path, old, new):
    study = run(out=path)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    assert studies.load(path) == study


@pytest.mark.parametrize(("old", "new"), [("optimal", "good"), ("1e-06", "nan")])
def test_a_cell_that_no_study_writes_is_refused(path, old, new):
    run(out=path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match="line 2"):
        studies.load(path)


def test_two_studies_cannot_share_a_file(path):
    def meddling(n, d, random):
        run(out=path)

    study = run(out=path, family=meddling)
    assert all("another study is writing" in row["error"] for row in study.rows)


def test_a_link_to_a_running_study_is_locked_too(path):
    link = path.with_name("link.csv")
    link.symlink_to(path)
    study = run(out=path, family=lambda *_: run(out=link))
    assert len(study.failures) == 4
    assert all("another study is writing" in row["error"] for row in study.rows)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.parametrize("left_behind", [None, "", "4321\nanother-node\n"])
def test_a_study_resumes_on_a_file_system_without_locks(path, monkeypatch, code, left_behind):
    def no_locks(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    begun = run(out=path, trials=1)
    if left_behind is not None:  # the soft lock of a study that was killed
        path.with_name(".study.csv.lock").write_text(left_behind)
    resumed = run(out=path)
    assert resumed == studies.load(path)
    assert resumed.rows[::2] == begun.rows


def test_a_trial_that_two_runs_wrote_counts_once(path):
    study = run(out=path)
    content = path.read_text()
    path.write_text(content + content.partition("\n")[2])
    assert studies.load(path) == study


def test_a_study_of_the_first_format_opens_whole_and_resumes(tmp_path):
    path = shutil.copy(ROOT / "tests/saved/v1-study.csv", tmp_path)
    with open(path, encoding="utf-8", newline="") as file:
        cells = list(csv.DictReader(file))
    before = studies.load(path).rows
    for row, written in zip(before, cells, strict=True):
        assert {name: "" if row[name] is None else str(row[name]) for name in written} == written
    after = studies.widths(n=[3, 4], depth=[2, 3], trials=2, workers=1, out=path).rows
    assert after[::2] == before
    assert after == studies.load(path).rows
    assert after[-1]["ramp_bound_1"] == 6
    assert [row["version"] for row in after[-2:]] == [None, varspace.__version__]
    assert [row["passing_1"] is None for row in after[-2:]] == [True, False]


def test_a_study_is_written_as_its_own_file(path):
    study = run(out=path)
    assert study.to_csv(copy := path.with_name("copy.csv")) == path.read_text()
    assert studies.load(copy) == study
