"""What the figures draw."""

import numpy as np
import pytest

import varspace
from cases import surface, wave
from drawings import drawn, legend, solved
from varspace import InputError, plots, studies


def test_the_curve_is_the_network_and_its_terms_sum_to_it():
    fit = solved("line")
    ax = plots.fit(fit, terms=True)
    x, values = drawn(ax, "fit")[0].get_data()
    assert np.array_equal(values, fit.network(x))
    assert np.sum(drawn(ax, "terms")[0].get_segments(), axis=0)[:, 1] == pytest.approx(values)
    knots = -fit.network.bias / fit.network.weights[0][:, 0]
    assert set(drawn(ax, "neurons")[0].get_xdata()) == set(knots[np.abs(knots) < x.max()])


def test_unproven_fits_look_different():
    proven, unproven = plots.fit(solved("line")), plots.fit(solved("open"))
    assert not drawn(proven, "fit")[0].is_dashed()
    assert drawn(unproven, "fit")[0].is_dashed()
    assert legend(proven)[0].startswith("a minimiser")
    assert legend(unproven)[0].startswith("best found")


def test_the_band_spans_the_minimisers():
    fit = varspace.solve(np.arange(-2, 4), [0, 0, 1, 1, 0, 0], bias="cover", free="affine")
    corners = drawn(plots.fit(fit), "band")[0].get_paths()[0].vertices
    assert corners[corners[:, 1].argmax()] == pytest.approx([0.5, 1.5], abs=1e-5)
    assert not drawn(plots.fit(fit, band=False), "band")


def test_a_band_by_search_is_drawn_only_when_asked_for_and_says_so():
    y = np.array([0, 0, 1, 1, 0, 0])
    fit = varspace.solve(np.arange(-2, 4), np.outer(y, [1, 2]), bias="cover", free="affine")
    with pytest.raises(InputError, match="band is drawn for one output"):
        plots.fit(fit, band=True)
    second = plots.output(fit, 1)
    assert not drawn(plots.fit(second), "band")
    ax = plots.fit(second, band=True)
    assert drawn(ax, "band")[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(3, abs=1e-5)
    assert "minimisers found; may be too narrow" in " ".join(" ".join(legend(ax)).split())


def test_the_width_of_the_band_is_shaded_over_two_inputs(monkeypatch):
    monkeypatch.setattr("varspace.plots.band._PLANE_SAMPLES", 9)
    # The minimisers are ReLU(1 + w·x₂) with |w| ≤ 1, so the width is 2·|x₂| for |x₂| ≤ 1.
    fit = varspace.solve([[-1, 0], [1, 0]], [1, 1])
    ax = plots.fit(fit, band=True, box=(-1, 1), levels=[0.25, 1.25, 2])
    widest = drawn(ax, "shades")[0].get_paths()[-1].vertices
    assert np.abs(widest[:, 1]).min() == pytest.approx(0.625, abs=1e-3)
    closed = plots.fit(solved("flat"), band=True)
    assert not drawn(closed, "shades")
    assert "agree" in " ".join(legend(closed))


def test_neuron_lines_are_in_the_users_units():
    network = solved("plane").network
    segments = np.array(drawn(plots.fit(solved("plane")), "neurons")[0].get_segments())
    inputs = (segments - network.input_shift) / network.input_scale
    distances = np.abs(inputs @ network.weights[0].T + network.bias).max(axis=1)
    assert len(segments) > 2
    assert distances.min(axis=1).max() < 1e-12


def test_slices_hold_the_other_inputs():
    fit = solved("many")
    x, values = drawn(plots.slices(fit, inputs=["x3"], at=np.zeros(7)), "slice")[0].get_data()
    assert np.array_equal(values, fit.network(np.outer(x, np.eye(7)[2])))
    assert len(drawn(plots.fit(fit), "slice")) == 5


@pytest.mark.parametrize("name", ["line", "open", "plane", "labels", "deep"])
def test_the_certificate_touches_at_the_neurons_and_stays_within(name):
    ax = plots.certificate(solved(name))
    curves = [line.get_data() for line in drawn(ax, "dual")]
    assert max(np.abs(values).max() for _, values in curves) == pytest.approx(1, abs=1e-4)
    touches = np.vstack([dots.get_xydata() for dots in drawn(ax, "neurons")])
    assert len(touches) == solved(name).widths[-1]
    for place, height in touches:
        assert abs(height) == pytest.approx(1, abs=1e-4)
        assert min(abs(np.interp(place, *curve) - height) for curve in curves) < 1e-4


def test_limiting_neurons_are_marked():
    fit = solved("open")
    count, ax = np.sum(fit.network.scales[0] == 0), plots.neurons(fit)
    heights = np.concatenate([dots.get_offsets()[:, 1] for dots in drawn(ax, "neurons")])
    ticks = {tick.get_text(): tick.get_position()[1] for tick in ax.get_yticklabels()}
    assert (ticks["0"], ticks["∞"]) == (0, 1)
    assert np.sum(heights == 0) == count > 0
    assert len(drawn(plots.network(fit), "limit s = 0")[0].get_xdata()) == count


def test_the_family_ends_in_its_limits():
    t, zero = plots.activation("gelu").lines[-2].get_data()
    assert zero == pytest.approx(t / 2)
    assert np.array_equal(plots.activation("gelu").lines[-1].get_ydata(), np.maximum(t, 0))
    assert len(plots.activation("relu").lines) == 1


def test_the_graph_has_an_edge_for_each_weight():
    network = solved("deep").network
    ax = plots.network(network)
    weights = np.concatenate([*map(np.ravel, network.weights), network.output])
    assert len(drawn(ax, "weight > 0")[0].get_segments()) == np.sum(weights > 0)
    assert len(drawn(ax, "weight < 0")[0].get_segments()) == np.sum(weights < 0)
    caption = plots.network(network, most=1).get_xticklabels()[1].get_text()
    assert caption.split() == ["width", "1", "of", str(network.widths[0])]


def test_rounds_keep_the_estimate_apart_from_the_proof():
    fit, ax = solved("open"), plots.rounds(solved("open"))
    (proven,), (estimate,) = drawn(ax, "proven lower bound"), drawn(ax, "estimate, unproven")
    assert proven.get_ydata()[-1] == fit.lower_bound < estimate.get_ydata()[-1]
    assert (proven.is_dashed(), estimate.is_dashed()) == (False, True)
    gap = drawn(plots.rounds(fit, show="gap"), "proven gap")[0].get_ydata()[-1]
    assert gap == pytest.approx(fit.gap)


def test_depths_show_the_lower_bound_of_an_unproven_norm():
    ax = plots.depths({"_a": {2: solved("line"), 3: solved("deep")}, "b": {2: solved("open")}})
    assert drawn(ax, "proven")[0].get_ydata().tolist() == [solved("line").norm, solved("deep").norm]
    assert drawn(ax, "unproven")[1].get_ydata().tolist() == [solved("open").norm]
    assert drawn(ax, "lower bound")[1].get_ydata().tolist() == [solved("open").lower_bound]
    assert legend(ax)[:2] == ["_a", "b"]


def test_depths_show_the_floor_if_there_is_one():
    X, y = surface(5, 2)
    quick = {"proof": "none", "tol": 0.1}
    fits = varspace.solve_depths(X, y, 3, **quick)
    ax = plots.depths(fits)
    assert drawn(ax, "floor")[0].get_ydata()[0] == varspace.theory.depth_floor(X, y)
    assert "floor at every depth" in legend(ax)
    assert not drawn(plots.depths(fits, floor=False), "floor")
    assert not drawn(plots.depths({2: varspace.solve(X, y, "abs", **quick)}), "floor")
    assert not drawn(plots.depths(fits | {2: varspace.solve(X, 2 * y, **quick)}), "floor")


def test_a_penalty_path_is_drawn_in_order():
    path = varspace.penalty_path(*wave(6), [1.0, 0.1, 0.01])
    x, norms = drawn(plots.penalty_path(path), "proven")[0].get_data()
    assert (x.tolist(), norms.tolist()) == ([0.01, 0.1, 1.0], [fit.norm for fit in path[::-1]])


def test_widths_lie_at_their_own_n_under_the_bound():
    study = studies.widths([3, 5], family=["noisy", "zigzag"], trials=2, workers=1)
    ax = plots.widths(study)
    greatest = [max(row["width_1"] for row in study.rows[k : k + 2]) for k in (0, 2)]
    assert drawn(ax, "proven")[0].get_xydata().tolist() == [[3, greatest[0]], [5, greatest[1]]]
    assert np.array_equal(*drawn(ax, "bound")[0].get_data())
    with pytest.raises(InputError, match="layer 2"):
        plots.widths(study, layer=2)


def test_only_an_enumerated_complexity_is_drawn_as_exact():
    small, large = (varspace.theory.rademacher(np.linspace(-1, 1, n), samples=8) for n in (3, 9))
    ax = plots.complexity([large, small])
    assert drawn(ax, "unproven")[0].get_xydata().tolist() == [[9, large.estimate]]
    assert drawn(ax, "bound")[0].get_ydata().tolist() == [small.bound, large.bound]


@pytest.mark.parametrize(
    ("figure", "name"),
    [
        *((figure, "empty") for figure in ("fit", "neurons", "network", "rounds", "slices")),
        *((figure, "flat") for figure in ("contours", "boundary", "surface")),
        ("fit", "labels"),
        ("contours", "many"),
        ("network", "many"),
        ("certificate", "open"),
    ],
)
def test_nothing_is_clipped_even_for_degenerate_fits(figure, name):
    page = getattr(plots, figure)(solved(name)).figure
    page.draw_without_rendering()
    box = page.get_tightbbox()
    assert min(box.x0, box.y0) >= 0
    assert box.x1 <= page.get_figwidth() == 3.25
    assert box.y1 <= page.get_figheight()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.fit("fit.json"), "needs a Solution"),
        (lambda: plots.fit(solved("line"), "axes"), "ax must"),
        (lambda: plots.fit(solved("plane"), terms=True), "one input"),
        (lambda: plots.fit(solved("many"), band=True), "one input or two"),
        (lambda: plots.contours(solved("line")), "two inputs"),
        (lambda: plots.contours(solved("many"), inputs=[0, 9]), "position"),
        (lambda: plots.slices(solved("many"), at=[0]), "7 entries"),
        (lambda: plots.surface(solved("plane"), plots.fit(solved("line"))), "3D"),
        (lambda: plots.certificate(solved("empty")), "no neurons"),
        (lambda: plots.penalty_path([solved("line")]), "squared loss"),
        (lambda: plots.penalty_path([]), "at least one"),
        (lambda: plots.depths([solved("line")]), "solve_depths"),
        (lambda: plots.complexity([1.0]), "rademacher"),
        (lambda: plots.activation("gelu", scales=[0]), "above 0"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
