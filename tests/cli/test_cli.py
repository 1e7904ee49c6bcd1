"""`varspace fit` and what every command shares."""

import io
import json
import math
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import varspace
from varspace import Activation, Ball, Margin, Squared, Within, load
from varspace.cli import fit as fit_command
from varspace.cli import main
from varspace.common.errors import InputError, NumericalError
from varspace.common.messages import name_rows, option
from varspace.engine import api

TENT = "t,height\n-2,0\n-1,0\n0,1\n1,1\n2,0\n3,0\n"
COVER = "--bias cover --free affine"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tent.csv").write_text(TENT)
    (tmp_path / "signs.csv").write_text("x,y\n-1,1\n0,-1\n1,1\n")

    def call(line):
        return main(line.split()), *capsys.readouterr()

    return call


@pytest.fixture
def no_solve(monkeypatch):
    monkeypatch.setattr(api, "run", lambda *_: pytest.fail("the solve was started"))


def process(line, **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
    return subprocess.run([sys.executable, "-m", "varspace", *line.split()], **settings)


def test_the_summary_the_file_and_the_plot(run, tmp_path):
    status, out, err = run(f"fit tent.csv {COVER} --out fit.json --plot fit.png")
    assert (status, err) == (0, "")
    assert out.startswith("Used 6 rows with the input t, and the target height.")
    assert "So 4 is the minimum" in out
    assert (load("fit.json").x_names, load("fit.json").y_name) == (("t",), "height")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_all_that_is_printed(run):
    figures = json.loads(run(f"fit tent.csv {COVER} --json")[1])
    for name in ("norm", "objective", "lower_bound"):
        assert figures[name] == pytest.approx(4, rel=1e-6)
    assert figures["gap"] <= 1e-6
    assert figures["residual"] <= 1e-8
    assert (figures["status"], figures["widths"], figures["width_bounds"]) == ("optimal", [3], [6])
    assert (figures["rows"], len(figures["dual"]), figures["x_names"]) == (6, 6, ["t"])


@pytest.mark.parametrize(
    ("flags", "option", "value"),
    [
        ("--bias -1,2", "bias", (-1, 2)),
        ("--bias -1 2", "bias", (-1, 2)),
        ("--bias -1, 2", "bias", (-1, 2)),
        ("--bias=-.5,2", "bias", (-0.5, 2)),
        ("--bias -1e-1 1e1", "bias", (-0.1, 10)),
        ("--bias cover", "bias", "cover"),
        ("--activation leaky_relu --alpha 0.2", "activation", Activation("leaky_relu", alpha=0.2)),
        ("--activation relu_power --m 3", "activation", Activation("relu_power", m=3)),
        ("--weights joint --radius 2", "weights", Ball("joint", 2)),
        ("--free constant", "free", "constant"),
        ("--depth 3", "depth", 3),
        ("--rescale", "rescale", True),
        ("--loss squared --penalty 0.5", "loss", Squared(0.5)),
        ("--penalty 0.5", "loss", Squared(0.5)),
        ("--loss within --within 0.5", "loss", Within(0.5)),
        ("--within 0.5 --ord inf", "loss", Within(0.5, math.inf)),
        ("--loss margin", "loss", Margin()),
    ],
)
def test_flags_pose_the_problem(run, flags, option, value):
    assert run(f"fit {flags} signs.csv --out fit.json")[0] == 0
    assert load("fit.json").options[option] == value


def test_effort_and_dictionary_flags_reach_solve(run, monkeypatch):
    seen = {}

    def spy(X, y, **options):
        seen.update(options)
        return varspace.solve(X, y, **options)

    monkeypatch.setattr(fit_command, "solve", spy)
    flags = "--proof none --backend highs --tol 1e-3 --time-limit inf --seed 7 --no-refine"
    out = run(f"fit signs.csv {flags} --grid biases=5,scales=3 --json")[1]
    expected = {
        "proof": "none", "backend": "highs", "tol": 1e-3, "time_limit": math.inf, "seed": 7,
        "refine": False, "dictionary": varspace.Grid(biases=5, scales=3),
    }  # fmt: skip
    assert {name: seen[name] for name in expected} == expected
    assert json.loads(out)["status"] == "restricted"


def test_start_uses_the_saved_neurons(run):
    run(f"fit tent.csv {COVER} --out fit.json")
    out = run(f"fit tent.csv {COVER} --start fit.json --no-refine --out fit.json --json")[1]
    assert json.loads(out)["norm"] == pytest.approx(4)
    status, _, err = run("fit tent.csv --start fit.json --depth 3")
    assert status == 2
    assert "pass --depth 2" in err


def test_start_from_a_fit_without_neurons(run):
    run("fit signs.csv --penalty 100 --out empty.json")
    cold, warm = (run(f"fit signs.csv --json {flag}")[1] for flag in ("", "--start empty.json"))
    assert json.loads(warm)["norm"] == pytest.approx(json.loads(cold)["norm"])


def test_all_depths(run, tmp_path):
    (tmp_path / "hat.csv").write_text("-1,0\n-0.5,0\n0,0.5\n0.5,0\n1,0\n")
    figures = json.loads(run("fit hat.csv --depth 3 --all-depths --json --out fit.json")[1])
    norms = {entry["depth"]: entry["norm"] for entry in figures["depths"]}
    assert norms == pytest.approx({2: 4, 3: 2.5})
    assert load("fit.json").network.depth == 3
    rows = run("fit hat.csv --depth 3 --all-depths")[1].splitlines()[-2:]
    assert [row.split()[:2] for row in rows] == [["2", "4"], ["3", "2.5"]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--activation rleu", "gelu"),
        ("--alpha 0.1", "leave out --alpha"),
        ("--activation relu_power --m 0", "--m must"),
        ("--bias 2,1", "--bias 2,1 is empty"),
        ("--bias 1", "LOW,HIGH"),
        ("--bias nan,1", "each end of --bias"),
        ("--weights joint --bias cover", "--weights joint bounds the bias"),
        ("--radius -1", "--radius must"),
        ("--depth 1", "--depth must"),
        ("--tol -1e-3", "--tol must"),
        ("--time-limit 0", "--time-limit must"),
        ("--seed -1", "--seed must"),
        ("--loss squared", "needs --penalty"),
        ("--loss within", "needs --within"),
        ("--penalty -1", "--penalty must"),
        ("--penalty 0", "--penalty must be above 0"),
        ("--within -1", "--within must"),
        ("--penalty 1 --within 1", "--within belongs to"),
        ("--loss margin", "--loss margin needs labels −1 and 1, but y has others in lines 2, 3, 6"),
        ("--grid 5", "NAME=COUNT"),
        ("--grid biases=1", "from 2"),
        ("--grid biases=1000000", "leave out --no-refine"),
        ("--all-depths --no-refine", "leave out --no-refine"),
        ("--start tent.csv", "not JSON"),
        ("--y width", "height"),
        ("--resc", "unrecognized"),
        ("--out absent/fit.json", "folder does not exist"),
        ("--out .", "directory"),
        ("--out -", "/dev/stdout"),
        ("--plot absent/fit.png", "folder does not exist"),
        ("--plot fit.doc", "png"),
        ("--out ./tent.csv", "overwrite an input"),
        ("--out a.png --plot a.png", "two outputs"),
    ],
)
def test_bad_input_is_found_before_the_solve(run, no_solve, tmp_path, flags, words):
    status, out, err = run(f"fit tent.csv {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert sorted(os.listdir()) == ["signs.csv", "tent.csv"]
    assert (tmp_path / "tent.csv").read_text() == TENT


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_the_data_is_not_overwritten(run, no_solve, link):
    link("tent.csv", "fit.json")
    assert "overwrite an input" in run("fit tent.csv --out fit.json")[2]


def test_redirected_data_are_not_overwritten(run, tmp_path):
    with open("tent.csv") as data:
        assert process("fit - --out tent.csv", stdin=data).returncode == 2
    assert (tmp_path / "tent.csv").read_text() == TENT


def test_conflicts_are_named_by_line_with_remedies_that_work(run, tmp_path):
    (tmp_path / "ties.csv").write_text("Trial\n\nx,y\n0,1\n0.5,NA\n1,2\n0,3\n")
    status, _, err = run("fit ties.csv --drop-missing")
    assert status == 2
    assert "lines 4 and 7 have the same x" in err
    for remedy in ("--ties mean", "--loss squared --penalty ", "--loss within --within "):
        assert remedy in err
        assert run(f"fit ties.csv --drop-missing {remedy}{'2' * remedy.endswith(' ')}")[0] == 0


def test_hints_and_remedies_are_spelled_as_flags(run, tmp_path):
    (tmp_path / "far.csv").write_text("x,y\n100,1\n200,3\n")
    assert "consider --rescale" in run("fit far.csv")[1]
    assert "such as --bias -1,1" in run("fit far.csv --bias 0,0")[2]


@pytest.mark.parametrize("folder", ["runs/depth=3", "time_limit=2", "rescale=True"])
def test_a_path_stays_as_typed(run, tmp_path, folder):
    path = f"{folder}/data.csv"
    assert run(f"fit {path}")[2].startswith(f"varspace: {path}: there is no such file")
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / path).write_text("x,y\n0,1\n1,NA\n")
    err = run(f"fit {path}")[2]
    assert err.startswith(f"varspace: {path}: line 3")
    assert "pass --drop-missing" in err


def test_a_path_that_is_not_valid_text_is_shown(run):
    result = process("fit caf\udce9.csv", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 2
    assert b".csv: there is no such file" in result.stderr


@pytest.mark.parametrize("name", ["tol must", "depth=3", "rescale=True", "rows 0 and 1"])
def test_a_column_name_stays_as_typed(run, tmp_path, name):
    (tmp_path / "named.csv").write_text(f"{name},y\n0.5,1\n1.5,2\n")
    assert f"with the input {name}, and" in run("fit named.csv")[1]
    assert f"the columns are '{name}' and 'y'" in run("fit named.csv --y z")[2]


def test_only_options_and_rows_are_respelled(run, monkeypatch):
    def fail(*_):
        warnings.warn("depth=3: raise " + option("time_limit"), stacklevel=1)
        raise InputError("'row 1' and tol must: " + name_rows([1]) + ", " + option("tol", 0.1))

    monkeypatch.setattr(api, "run", fail)
    with warnings.catch_warnings(action="always"):
        assert run("fit tent.csv")[2].splitlines() == [
            "warning: depth=3: raise --time-limit",
            "varspace: 'row 1' and tol must: line 3, --tol 0.1",
        ]


def test_notes_on_the_table_name_flags(run, tmp_path):
    (tmp_path / "turned.csv").write_text("y,x\n1,0\n2,1\n")
    assert "--y chooses another" in run("fit turned.csv")[1]
    assert "--y chooses another" in json.loads(run("fit turned.csv --json")[1])["notes"][1]
    assert "--y chooses another" in run("path turned.csv --count 2")[2]


def test_ctrl_c_still_writes_the_fit(run, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    def interrupted(X, y, **options):
        return varspace.solve(X, y, **options | {"progress": interrupt})

    monkeypatch.setattr(fit_command, "solve", interrupted)
    status, out, _ = run("fit tent.csv --rescale --activation gelu --out fit.json --json")
    assert (status, json.loads(out)["status"]) == (130, "stopped")
    assert (load("fit.json").status, load("fit.json").y_name) == ("stopped", "height")
    assert varspace.verify("fit.json")


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (varspace.Interrupted(None), 130, "nothing was written"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (MemoryError(), 1, "out of memory"),
        (TimeoutError("no network fitted within " + option("time_limit", 2)), 1, "--time-limit 2"),
        (NumericalError("the solver failed; try " + option("backend", "highs")), 1, "--backend"),
        (ZeroDivisionError("oops"), 1, "internal error (ZeroDivisionError: oops)"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_no_exception_escapes(run, monkeypatch, error, status, words):
    def fail(*_):
        raise error

    monkeypatch.delenv("VARSPACE_DEBUG", raising=False)
    monkeypatch.setattr(api, "run", fail)
    result = run("fit tent.csv --out fit.json")
    assert result[:2] == (status, "")
    assert words in result[2]
    assert not os.path.exists("fit.json")


def test_a_closed_pipe_is_quiet_and_loses_nothing(run):
    reader, writer = os.pipe()
    os.close(reader)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    result = process(f"fit tent.csv {COVER} --out fit.json", stdout=writer, env=buffered)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
    assert load("fit.json").norm == pytest.approx(4)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_an_output_that_is_not_utf8(run, monkeypatch, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        assert main(["fit", "signs.csv"]) == main(["fit", "--help"]) == 0
    assert "‖w‖₂ ≤ 1" in stream.buffer.getvalue().decode("utf-8")


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("varspace.common.progress._SLOW", 0.0)
    _, out, err = run("fit tent.csv --json")
    assert "| 00:0" in err
    assert json.loads(out)["status"] == "optimal"


def test_a_piped_fit_loads_no_slow_library():
    code = (
        "import sys; from varspace.cli import main; main(['fit', '-', '--json']); "
        "print({'matplotlib', 'cvxpy', 'joblib', 'sklearn', 'tqdm', 'openpyxl'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], input=TENT, capture_output=True, text=True
    )
    figures, loaded = result.stdout.splitlines()
    assert np.isfinite(json.loads(figures)["norm"])
    assert loaded == "set()"


def test_version_help_and_an_unknown_command(run):
    assert run("--version")[1].startswith("varspace 0.")
    assert run("")[1] == run("--help")[1]
    assert "predict" in run("--help")[1]
    assert run("fti")[0] == 2
