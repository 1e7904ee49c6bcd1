"""Figures of several outputs and of classes."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import varspace
from varspace import InputError, Network, plots
from varspace.cli import main
from varspace.plots import labels, legends, marks

x = np.array([-1.0, 0.0, 1.0])
ANGLES = np.radians([90, 210, 330])
CORNERS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
NO_LAYER = [np.zeros((0, 2))], [], [[]], np.zeros((0, 3))
THREE_WAYS = Network("relu", *NO_LAYER, linear=CORNERS.T)


@cache
def vee():
    return varspace.solve(x, np.abs(x)[:, None] * [3, -4], free="affine")


@cache
def plane(loss=None):
    y = ["$a$", "b", "c"] if loss else [[1, 0], [2, 1], [0, 3]]
    return varspace.solve(CORNERS, y, loss=loss, proof="none", tol=1e-3)


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def test_each_output_has_its_curve_and_its_data():
    ax = plots.fit(vee())
    for slope, curve, dots in zip((3, -4), drawn(ax, "fit"), drawn(ax, "data"), strict=True):
        assert curve.get_ydata() == pytest.approx(slope * np.abs(curve.get_xdata()), abs=1e-6)
        assert dots.get_ydata().tolist() == [slope, 0, slope]


def test_classes_on_a_line_show_their_probabilities():
    fit = varspace.solve(x, ["a", "b", "c"], loss=varspace.Softmax(0.1), proof="none")
    ax = plots.fit(fit, data=([0.5, -0.5], ["c", "a"]))
    assert sum(curve.get_ydata() for curve in drawn(ax, "fit")) == pytest.approx(1)
    assert [dots.get_xydata().tolist() for dots in drawn(ax, "data")] == [[[-0.5, 1]], [[0.5, 1]]]
    assert drawn(ax, "data")[1].get_color() == drawn(ax, "fit")[2].get_color()


def test_one_output_goes_into_any_figure_of_a_function():
    ax = plots.compare({"shared": plots.output(vee(), "y2"), "truth": lambda X: -4 * np.abs(X)})
    assert drawn(ax, "data")[0].get_ydata().tolist() == [-4, 0, -4]
    (curve,) = drawn(plots.fit(plots.output(vee(), 1), terms=True), "fit")
    assert curve.get_ydata() == pytest.approx(-4 * np.abs(curve.get_xdata()), abs=1e-6)


def test_each_output_of_a_plane_has_a_panel():
    titles = [ax.get_title() for ax in plots.fit(plane()).figure.axes]
    assert [title[:2] for title in titles] == ["y1", "y2"]


def test_each_border_is_drawn_once_where_two_classes_tie():
    ax = plots.regions(THREE_WAYS)
    assert len(drawn(ax, "region")) == 3
    lines = [line.get_xydata() for line in drawn(ax, "border")]
    points = np.vstack(lines)
    values = np.sort(THREE_WAYS(points[~np.isnan(points[:, 0])]), axis=1)
    assert values[:, -1] == pytest.approx(values[:, -2], abs=0.01)
    length = sum(np.nansum(np.hypot(*np.diff(line, axis=0).T)) for line in lines)
    assert length == pytest.approx(1.1 * (1 + 2 / np.cos(np.pi / 6)), rel=0.02)


def test_the_bars_are_the_output_weights():
    bars = drawn(plots.sharing(vee()), "weight")
    assert [bar.get_y() for bar in bars] == [0, -1]
    assert bars[0].get_height() / bars[1].get_height() == pytest.approx(-3 / 4)


def test_a_shared_legend_tells_hollow_bars_apart_and_dashes_from_dots():
    grid = plots.axes("page", panels=(1, 2))
    plots.sharing(vee().network, grid[0, 0])
    legend = grid[0, 0].figure.shared_legend
    words = [text.get_text() for text in legend.get_texts()]
    bars = [key for key, text in zip(legend.legend_handles, words, strict=True) if "weight" in text]
    assert bars[0].get_edgecolor() != bars[1].get_edgecolor()
    dashed, dotted = (labels.key(linestyle=line) for line in (marks.DASHED, marks.DOTTED))
    assert legends._appearance(dashed) != legends._appearance(dotted)


def test_the_certificate_touches_1():
    ax = plots.certificate(vee())
    assert drawn(ax, "neurons")[0].get_ydata() == pytest.approx(1)
    assert np.nanmax(drawn(ax, "dual")[0].get_ydata()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.contours(plane()), "plots.output"),
        (lambda: plots.compare({"a": vee()}), "plots.output"),
        (lambda: plots.fit(plane(), plots.axes()), "plots.output"),
        (lambda: plots.fit(vee(), terms=True), "plots.output"),
        (lambda: plots.regions(plots.output(plane(), 0)), "plots.boundary"),
        (lambda: plots.output(vee(), 2), "position"),
        (lambda: plots.output(np.sin, 0), "no outputs to choose"),
        (lambda: plots.fit(vee(), data=(x, np.eye(3))), "3 columns"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(InputError, match=message):
        draw()


def test_the_name_of_a_class_is_no_formula():
    fit = plane(varspace.Softmax(0.1))
    assert r"\$a\$" in [text.get_text() for text in plots.fit(fit).get_legend().get_texts()]
    assert plots.sharing(fit).get_yticklabels()[0].get_text() == r"\$a\$"


@pytest.mark.parametrize(
    ("loss", "flags", "gid"),
    [
        (None, "", "shades"),
        (None, "--kind slices --y 2", "slice"),
        (None, "--kind network", "neuron"),
        (None, "--kind neurons", "neurons"),
        (varspace.Softmax(0.1), "", "region"),
        (varspace.Softmax(0.1), "--kind sharing", "weight"),
    ],
)
def test_the_command_draws_them(loss, flags, gid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane(loss).save("fit.json")
    assert main(f"plot fit.json --out fit.svg {flags}".split()) == 0
    assert f'id="{gid}"' in Path("fit.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(("flags", "inches"), [("--size page", 6.75), ("", 3.25)])
def test_the_panels_of_outputs_take_the_size(flags, inches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane().save("fit.json")
    assert main(f"plot fit.json --out fit.svg {flags}".split()) == 0
    picture = Path("fit.svg").read_text(encoding="utf-8")
    assert f'width="{72 * inches:g}pt"' in picture
    assert picture.count('id="shades"') == 2
