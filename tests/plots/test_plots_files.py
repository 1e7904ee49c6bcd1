"""Saved figures: their size, fonts and bytes, and the state that they leave alone."""

import subprocess
import sys
from dataclasses import replace

import matplotlib
import pytest
from matplotlib.figure import Figure

import varspace
from cases import wave
from varspace import InputError, plots


@pytest.fixture(scope="module")
def fit():
    return varspace.solve(*wave(5), "abs", depth=3, proof="none")


_RERUN = """
import sys, varspace
fit = varspace.load(sys.argv[1])
for path in sys.argv[2:]:
    varspace.plots.save_fit(fit, path)
assert "matplotlib.pyplot" not in sys.modules
"""


@pytest.mark.slow
def test_the_bytes_are_the_same_in_another_process_and_under_other_settings(fit, tmp_path):
    paths = [tmp_path / f"figure.{ending}" for ending in ("pdf", "svg", "png")]
    fit.save(tmp_path / "fit.json")
    subprocess.run([sys.executable, "-c", _RERUN, tmp_path / "fit.json", *paths], check=True)
    first = [path.read_bytes() for path in paths]
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}):
        before, ax = matplotlib.rcParams.copy(), plots.fit(fit)
        for path in reversed(paths):
            plots.save(ax, path)
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert [path.read_bytes() for path in paths] == first
    pdf, svg, _ = first
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/MediaBox [ 0 0 234 " in pdf
    assert b"<image" not in svg


def test_the_users_own_axes_are_used_and_saved(fit, tmp_path):
    ax = Figure().subfigures(1, 2)[0].add_subplot()
    assert plots.fit(fit, ax) is ax
    plots.save(ax, tmp_path / "own.PDF")
    assert b"/FontFile2" in (tmp_path / "own.PDF").read_bytes()


@pytest.mark.parametrize("figure", [plots.fit, plots.slices, plots.network])
def test_names_stay_text(fit, tmp_path, figure):
    ax = figure(replace(fit, x_names=(r"_$\bad$",), y_name="温度\0 " + "long" * 50))
    plots.save(ax, tmp_path / "names.svg")  # TeX would raise, and a missing glyph would warn
    assert r"<!-- _$\bad$ -->" in (tmp_path / "names.svg").read_text(encoding="utf-8")


def test_no_setting_changes(fit, tmp_path):
    before = matplotlib.rcParams.copy()
    plots.save_fit(fit, tmp_path / "a.pdf")
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_a_long_legend_leaves_room_for_the_axes(fit):
    ax = plots.depths({f"a series with the number {k}": {3: fit} for k in range(20)})
    ax.figure.draw_without_rendering()
    assert ax.get_position().height * ax.figure.get_figheight() > 1.5


def test_axes_show_in_a_notebook(fit):
    assert plots.fit(fit)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "message"), [("a.jpg", ".pdf, .svg or .png"), ("a", "format"), ("no/a.pdf", "folder")]
)
def test_bad_paths_are_refused_early(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        plots.check_path(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_failed_drawing_keeps_the_old_file(tmp_path):
    path, ax = tmp_path / "a.pdf", plots.axes()
    path.write_bytes(b"old")
    ax.set_title(r"$\bad$")
    with pytest.raises(ValueError, match="bad"):
        plots.save(ax, path)
    assert path.read_bytes() == b"old"
