"""What an author controls: mathematics, the box, levels and colours, and what may be drawn."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure

import varspace
from cases import wave
from drawings import assert_is_legible, drawn, legend, solved
from varspace import InputError, plots, studies, theory


def is_typeset(text):
    return text.get_parse_math() and any(map(is_math_text, text.get_text().split("\n")))


def test_what_a_user_types_is_typeset():
    ax = plots.axes()
    ax.plot([0, 1], [0, 1], label=r"$\sin x$")
    plots.fit(replace(solved("line"), x_names=("$a$",)), ax, label="$L = 2$")
    assert not is_typeset(ax.xaxis.label)
    assert legend(ax)[1] == r"$\sin x$"
    assert all(map(is_typeset, ax.get_legend().get_texts()[:2]))
    assert is_typeset(ax.set_title("$V_2$"))
    assert is_typeset(ax.set_xlabel("$t$"))
    assert ax.title.get_fontsize() == 8


def test_a_long_formula_is_neither_cut_nor_broken_and_a_lone_dollar_stays_one():
    formula = (
        r"$\left\| f \right\|_{\mathcal{V}_2} + \lambda \, \sum_{i = 1}^{N} \ell (f(x_i), y_i)$"
    )
    left, right = plots.axes(panels=(1, 2)).flat
    plots.fit(solved("line"), left, label=formula)
    plots.fit(solved("line"), right, label="US$")
    assert formula in left.get_title()
    assert right.get_title().startswith(r"US\$")


def test_the_default_axis_labels_are_mathematics():
    ax = plots.contours(solved("plane"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$x_{1}$", "$x_{2}$")


@pytest.mark.parametrize(
    "draw", [plots.fit, plots.slices, lambda fit, **options: plots.compare({"a": fit}, **options)]
)
def test_a_curve_fills_its_box(draw):
    fit = solved("line")
    ax = draw(fit, box=(-3, 4))
    x, values = ax.lines[0].get_data()
    assert (x[0], x[-1]) == ax.get_xlim() == (-3, 4)
    assert np.array_equal(values, fit.network(x))


def test_the_band_fills_the_box():
    fit = varspace.solve(np.arange(-2, 4), [0, 0, 1, 1, 0, 0], bias="cover", free="affine")
    corners = drawn(plots.fit(fit, box=(0.25, 6)), "band")[0].get_paths()[0].vertices
    assert (corners[:, 0].min(), corners[:, 0].max()) == (0.25, 6)
    assert corners[corners[:, 1].argmax()] == pytest.approx([0.5, 1.5], abs=1e-5)


@pytest.mark.parametrize("draw", [plots.contours, plots.boundary, plots.surface])
def test_a_plane_fills_its_box(draw):
    ax = draw(solved("labels"), box=[(-3, 2), (0, 2)], inputs=(1, 0))
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 2), (-3, 2))


def test_the_data_have_the_colour_of_their_band():
    fit = solved("plane")
    levels = np.quantile(fit.y, [0.2, 0.5, 0.8])
    ax = plots.contours(fit, levels=levels, cmap="RdBu")
    (filled,) = drawn(ax, "shades")
    assert filled.levels.tolist() == levels.tolist()
    assert filled.cmap == colormaps["RdBu"]
    (dots,) = drawn(ax, "data")
    bands = (fit.y[:, None] > levels).sum(axis=1)
    assert set(bands) == {0, 1, 2, 3}
    assert np.array_equal(dots.get_facecolor(), filled.get_facecolor()[bands])


def trained():
    random = np.random.default_rng(0)
    return theory.import_network(
        [random.normal(size=(5, 2)), random.normal(size=(1, 5))], activation="relu"
    )


@pytest.mark.parametrize(
    "name", ["fit", "contours", "boundary", "surface", "slices", "network", "neurons"]
)
def test_a_trained_network_is_drawn_with_a_bound_on_its_norm(name):
    words = " ".join(legend(getattr(plots, name)(trained()))[0].split())
    claim, bound = words.split(", norm ≤ ")
    assert claim == "trained network"
    assert trained().path_norm <= float(bound) < 1.001 * trained().path_norm


@pytest.mark.slow
def test_a_module_is_drawn_as_it_predicts_and_is_left_as_it_was():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(1, 4), nn.ReLU(), nn.Linear(4, 1))
    unusual = nn.Sequential(nn.Linear(1, 4), nn.LayerNorm(4), nn.Dropout(), nn.Linear(4, 1))
    for module in (plain, unusual):
        alone = plots.fit(module, data=wave(6))
        beside = plots.compare({"least": solved("line"), "trained": module})
        assert module.training
        for curve in (drawn(alone, "fit")[0], drawn(beside, "fit")[1]):
            x, values = curve.get_data()
            expected = module.eval()(torch.tensor(x[:, None], dtype=torch.float32))
            assert values == pytest.approx(expected.detach().numpy().ravel(), abs=1e-4)
    assert drawn(plots.network(plain), "neuron")
    with pytest.raises(InputError, match="does not take points with 2 inputs"):
        plots.contours(unusual, box=(-1, 1))
    exported = varspace.export.to_torch(solved("line").network)
    program = torch.export.export(
        exported, (torch.zeros(3, 1).double(),), dynamic_shapes=[{0: torch.export.Dim("rows")}]
    )
    for module in (exported, program):
        x, values = drawn(plots.fit(module, box=(-1, 1)), "fit")[0].get_data()
        assert values == pytest.approx(solved("line").network(x))


def test_level_lines_carry_their_levels_and_no_markers():
    def plane(X):
        return X[:, 0] + 2 * X[:, 1]

    ax = plots.compare({"a": plane, "b": plane}, box=[(-1, 1)] * 2, levels=[-1, 0, 1.5])
    numbers = drawn(ax, "level")
    assert sorted(text.get_text() for text in numbers) == ["0", "1.5", "−1"]
    for text in numbers:
        level = float(text.get_text().replace("−", "-"))
        assert plane(np.array([text.get_position()])) == pytest.approx(level, abs=1e-3)
    assert {line.get_marker() for line in drawn(ax, "fit")} == {"None"}


def test_the_title_of_an_unproven_fit_holds_its_bracket():
    fit = solved("open")
    title = plots.fit(fit, plots.axes("page", panels=(1, 2))[0, 0]).get_title()
    low, high = map(float, title.removeprefix("norm in ").strip("[]").split(","))
    assert 0.999 * fit.lower_bound <= low <= fit.lower_bound < fit.norm <= high <= 1.001 * fit.norm


@pytest.mark.parametrize("size", ["column", "page"])
@pytest.mark.parametrize("three_d", [False, True])
def test_surfaces_stand_side_by_side(size, three_d, monkeypatch):
    for ax in plots.axes(size, panels=2, three_d=three_d):
        space = plots.surface(solved("plane"), ax)
        space.set_title("$V_2$")
    assert_is_legible(space.figure, monkeypatch)


def test_a_surface_takes_the_place_of_a_users_own_axes():
    assert plots.surface(solved("plane"), Figure().subplots(1, 2)[0]).name == "3d"


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plots.rounds(solved("open"), show="gap"),
        lambda: plots.penalty_path(varspace.penalty_path(*wave(6), [0.7, 0.013])),
        lambda: plots.widths(studies.widths([3, 9], trials=1, workers=1)),
        lambda: plots.norms(studies.norms(np.square, workers=1)),
        lambda: plots.complexity([theory.rademacher(np.linspace(-1, 1, n)) for n in (2, 3)]),
        lambda: plots.entropy([theory.domain_entropy(eps) for eps in (3e-6, 0.03)]),
    ],
)
def test_a_logarithmic_axis_has_a_tick_at_or_above_its_largest_value(draw):
    ax = draw()
    ax.figure.draw_without_rendering()
    curves = [line for line in ax.lines if line.get_transform() == ax.transData]
    largest = np.nanmax(np.vstack([line.get_xydata() for line in curves]), axis=0)
    axes = zip((ax.xaxis, ax.yaxis), largest, strict=True)
    logarithmic = [(axis, top) for axis, top in axes if axis.get_scale() == "log"]
    assert logarithmic
    for axis, top in logarithmic:
        assert top * (1 - 1e-9) <= max(axis.get_majorticklocs()) <= axis.get_view_interval()[1]


def test_only_a_proven_series_has_a_solid_key():
    mixed = {2: solved("open"), 3: solved("deep")}
    ax = plots.depths({"proven": {2: solved("line")}, "mixed": mixed, "open": {2: solved("open")}})
    keys = ax.get_legend().legend_handles[:3]
    assert [key.is_dashed() for key in keys] == [False, True, True]
    assert [key.get_fillstyle() for key in keys[:2]] == ["full", "left"]
    assert keys[2].get_markerfacecolor() == "white"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.fit(solved("line"), label=r"$\nope$"), "cannot typeset"),
        (lambda: plots.fit(solved("line"), box=(1, -1)), "low < high"),
        (lambda: plots.fit(solved("plane"), box=[(0, 1)] * 3), "3 ranges"),
        (lambda: plots.fit(solved("line"), levels=3), "levels went on to Matplotlib"),
        (lambda: plots.contours(solved("plane"), levels=[1, 0]), "rising"),
        (lambda: plots.contours(solved("plane"), cmap="nope"), "colour map"),
        (lambda: plots.compare({"a": solved("line")}, levels=3), "two inputs"),
        (lambda: plots.fit(np.sin), "pass data"),
        (lambda: plots.fit(np.sin, box=(0, 1), band=True), "needs a Solution"),
        (lambda: plots.network(np.sin), "cannot be read"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
