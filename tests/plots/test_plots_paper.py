"""Overlays, grids, the options that all figures share, and what must never spoil a figure."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy.ndimage import label

import varspace
from cases import wave
from drawings import assert_is_legible, drawn, legend, solved
from varspace import InputError, plots, studies
from varspace.plots.shading import without_specks


@cache
def subjects():
    """What each figure takes."""
    line, plane = solved("line"), solved("plane")
    return {
        "fit": line, "contours": plane, "surface": plane, "boundary": solved("labels"),
        "slices": solved("many"), "certificate": line, "neurons": solved("open"),
        "activation": "gelu", "network": solved("deep"), "rounds": solved("open"),
        "depths": {2: line, 3: solved("deep")},
        "penalty_path": varspace.penalty_path(*wave(6), 3),
        "widths": studies.widths([3, 5], depth=[2, 3], trials=2, workers=1),
        "norms": studies.norms(np.square, depth=[2, 3], workers=1),
        "complexity": [varspace.theory.rademacher(np.linspace(-1, 1, n)) for n in (2, 3)],
        "compare": {"two": line, "open": solved("open")},
    }  # fmt: skip


def shared_legend(ax):
    return [text.get_text() for box in ax.figure.legends for text in box.get_texts()]


def inches(ax):
    return ax.get_position().size * ax.figure.get_size_inches()


@pytest.mark.parametrize("start", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (6, 10))])
def test_every_figure_works_in_a_grid(start, monkeypatch):
    grid = plots.axes("page", panels=(2, 3))
    made = [
        getattr(plots, name)(subject, ax, label=name)
        for ax, (name, subject) in zip(grid.flat, list(subjects().items())[start:], strict=False)
    ]
    assert_is_legible(grid[0, 0].figure, monkeypatch)
    assert min(inches(ax).min() for ax in made) >= 1
    letters = [drawn(ax, "panel letter")[0].get_text().strip() for ax in grid.flat]
    assert letters == [f"({k})" for k in "abcdef"]
    assert not any(ax.get_legend() for ax in made)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(16))
def test_every_figure_takes_a_label_a_colour_and_keywords(index, monkeypatch):
    name, subject = list(subjects().items())[index]
    draw = getattr(plots, name)
    ax = draw(subject, label=r"_a$\beta$", color="#123456")
    assert_is_legible(ax.figure, monkeypatch)
    assert any(r"_a$\beta$" in words for words in (ax.get_title(), *legend(ax)))
    plain = draw(subject, label=r"_a$\beta$")
    assert ax._repr_png_() != plain._repr_png_()
    assert draw(subject, legend=False).get_legend() is None
    assert any(part.get_alpha() == 0.31 for part in draw(subject, alpha=0.31).get_children())
    with pytest.raises(InputError, match="nope went on to Matplotlib"):
        draw(subject, nope=1)


def test_five_panels_share_one_legend(monkeypatch):
    panels = plots.axes("page", panels=5)
    for ax in panels:
        plots.fit(solved("line"), ax, band=False, neurons=False, label="a")
    assert_is_legible(ax.figure, monkeypatch)
    assert min(inches(ax).min() for ax in panels) >= 1
    assert shared_legend(ax) == ["a minimiser", "data"]
    assert ax.get_title() == f"a, norm {solved('line').norm:.4g}"
    assert [ax.yaxis.label.get_visible() for ax in panels] == [True, False, False, True, False]


def test_a_mark_with_two_meanings_is_listed_by_panel():
    left, right = plots.axes("page", panels=(1, 2)).flat
    plots.compare({"one": solved("line")}, left)
    plots.compare({"two": solved("line")}, right)
    entries = [words.split(",")[0] for words in shared_legend(left)]
    assert entries == ["data", "a minimiser", "(a) one", "(b) two"]
    assert len(left.figure.legends) == 1


def test_a_narrow_grid_with_a_surface_and_a_long_title_is_legible(monkeypatch):
    grid = plots.axes("column", panels=(2, 2))
    plots.fit(solved("line"), grid[0, 0], label="a rather long label for this panel")
    plots.network(solved("deep"), grid[0, 1])
    plots.surface(solved("plane"), grid[1, 0])
    plots.compare({"two": solved("open")}, grid[1, 1])
    assert_is_legible(grid[0, 0].figure, monkeypatch)


def test_similar_panels_share_their_levels_and_a_bar():
    fit, grid = solved("plane"), plots.axes("page", panels=(2, 3))
    for ax, factor in zip(grid[0], (1, 2, 100), strict=True):
        state = fit.network.__getstate__()
        state = {k: v for k, v in state.items() if k != "_names"}
        scaled = varspace.Network(**state | {"output": factor * fit.network.output})
        plots.contours(replace(fit, network=scaled), ax)
    first, second, third = (drawn(ax, "shades")[0].levels.tolist() for ax in grid[0])
    assert first == second != third
    assert [len(drawn(ax, "colour bar")) for ax in grid[0]] == [0, 1, 1]
    grid[0, 0].figure.draw_without_rendering()
    assert [ax.get_visible() for ax in grid[:, 0]] == [True, False]


def test_an_overlay_draws_each_function_and_the_data_once():
    line, deep = solved("line"), varspace.solve(*wave(6), depth=3)
    unproven = replace(deep, status="converged")
    ax = plots.compare({"_a": line, 3: unproven, "net": deep.network, "sin": np.sin})
    curves = drawn(ax, "fit")
    for curve, function in zip(
        curves, (line.network, deep.network, deep.network, np.sin), strict=True
    ):
        assert np.array_equal(curve.get_ydata(), function(curve.get_xdata()))
    assert len({curve.get_marker() for curve in curves}) == 4
    assert [curve.is_dashed() for curve in curves] == [False, True, True, True]
    assert [len(dots.get_xdata()) for dots in drawn(ax, "data")] == [6]
    assert [words.split(",")[0] for words in legend(ax)[:4]] == ["_a", "L = 3", "net", "sin"]


def test_an_overlay_of_classifiers_draws_their_boundaries():
    fit = solved("labels")
    points = np.vstack([c.get_xydata() for c in drawn(plots.compare({"a": fit}), "fit")])
    assert np.median(np.abs(fit.network(points))) < 1e-9


def test_an_overlay_matches_columns_by_name():
    plane = solved("plane")
    first = replace(plane, x_names=("a", "b"))
    swapped = replace(varspace.solve(plane.X[:, ::-1], plane.y, rescale=True), x_names=("b", "a"))
    ax = plots.compare({"one": first, "two": swapped}, inputs="a", at=plane.X[0])
    for curve in drawn(ax, "fit"):
        assert np.interp(plane.X[0, 0], *curve.get_data()) == pytest.approx(plane.y[0])
    assert len(drawn(ax, "data off the slice")[0].get_xdata()) == len(plane.y) - 1


def test_two_calls_on_one_axes_keep_both_labels():
    ax = plots.fit(solved("line"), label="one", neurons=False, band=False)
    plots.fit(solved("open"), ax, label="two", color="red", neurons=False)
    assert [words.split(",")[0] for words in legend(ax)] == [
        "one: a minimiser", "two: best found", "data",
    ]  # fmt: skip
    assert to_hex(drawn(ax, "fit")[1].get_color()) == "#ff0000"
    ax.clear()
    assert len(legend(plots.fit(solved("open"), ax, neurons=False))) == 2


@pytest.mark.parametrize(
    "figure", [plots.contours, lambda f, **k: plots.slices(f, inputs=[0], **k)]
)
def test_data_off_a_slice_are_hollow(figure):
    fit = solved("many")
    ax = figure(fit, at=fit.X[2])
    (on,), (off,) = drawn(ax, "data"), drawn(ax, "data off the slice")
    places = on.get_offsets() if figure is plots.contours else on.get_xydata()
    assert places[:, 0].tolist() == [fit.X[2, 0]]
    assert (len(off.get_xdata()), off.get_markerfacecolor()) == (4, "none")


def test_two_inputs_have_one_unit_unless_they_plainly_differ():
    ax, other = plots.contours(solved("labels")), plots.contours(solved("plane"))
    ax.figure.draw_without_rendering()
    (width, height), sides = inches(ax), np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    assert width / sides[0] == pytest.approx(height / sides[1])
    assert other.get_box_aspect() == 1


def test_plateaus_and_ridges_leave_no_specks_but_peaks_stay():
    x, y = np.meshgrid(*[np.linspace(-1, 1, 161)] * 2)
    plateau = x - x.clip(-0.3, 0.3) + 1e-15 * np.random.default_rng(0).normal(size=x.shape)
    ridge = 0.002 - abs(x - 0.37 * y)
    peak = np.where((x == 0) & (y == 0), 1.0, -1.0)
    for values, islands in ((plateau, 1), (ridge, 0)):
        assert label(values > 0)[1] > 10
        assert label(without_specks(values, [0], 0.2) > 0)[1] == islands
    assert np.array_equal(without_specks(peak, [0], 0.2), peak)


@pytest.mark.parametrize(
    ("against", "bound"), [("d", [[1, 3], [2, 3]]), ("depth", [[2, 3], [3, 9]])]
)
def test_widths_are_drawn_against_d_and_depth(against, bound):
    study = studies.widths(3, **{against: [x for x, _ in bound]}, trials=2, workers=1, proof="none")
    ax = plots.widths(study, against=against)
    assert drawn(ax, "bound")[0].get_xydata().tolist() == bound
    exponent = f"exponent {study.exponents(against).rows[0]['exponent']:z.2f} ["
    assert exponent.replace("-", "−") in " ".join(legend(ax)[0].split())
    assert re.search(r"\] for [NdL] = \d+–\d+", " ".join(legend(ax)[0].split()))


def test_norms_are_drawn_with_what_is_proven():
    study = subjects()["norms"]
    assert drawn(plots.norms(study), "proven")[1].get_ydata().tolist() == [
        row["norm"] for row in study.rows[3:]
    ]
    rows = (*study.rows[:-1], study.rows[-1] | {"status": "converged", "lower_bound": 1.0})
    ends = drawn(plots.norms(replace(study, rows=rows)), "proven range")[1].get_ydata()
    assert ends.tolist() == [1, rows[-1]["norm"]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.compare([solved("line")]), "dict of labels"),
        (lambda: plots.compare({"a": 1}), "'a' is of type int"),
        (lambda: plots.compare({"a": solved("line"), "b": solved("plane")}), "same inputs"),
        (lambda: plots.compare({"a": np.sin}), "pass data"),
        (lambda: plots.compare({"a": solved("line")}, color=["red", "blue"]), "2 colours"),
        (lambda: plots.compare(dict.fromkeys(range(9), np.sin)), "at most 8"),
        (lambda: plots.fit(solved("line"), color="nope"), "Matplotlib colour"),
        (lambda: plots.fit(solved("line"), legend="no"), "True or False"),
        (lambda: plots.fit(solved("line"), plots.axes(panels=(1, 2))), "pick a panel"),
        (lambda: plots.axes(panels=(2, 3)), "size='page'"),
        (lambda: plots.axes(panels=(2,)), "rows, columns"),
        (lambda: plots.norms(solved("line")), "studies.norms"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("panels", [1, (1, 2)])
def test_a_surface_is_laid_out(panels):
    """Drawing would hide a ValueError of the layout, so the layout is called directly."""
    ax = np.ravel(plots.axes(panels=panels, three_d=True))[0]
    figure = plots.surface(solved("plane"), ax).figure
    before = ax.get_position().extents
    figure.get_layout_engine().execute(figure)
    assert not np.allclose(ax.get_position().extents, before)
