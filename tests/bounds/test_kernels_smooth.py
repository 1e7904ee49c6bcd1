"""The kernels of smooth pricing against plain NumPy. test_activations.py has the jets in mpmath."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import null_space

from activations import EVERY
from varspace import Activation, InputError, Network
from varspace.common.clock import Clock, OutOfTime
from varspace.common.messages import Option, parts_of
from varspace.common.tolerances import FINEST
from varspace.export import to_plain
from varspace.kernels import jets
from varspace.model.activations.activation import formulas_of
from varspace.model.landscape import DEPENDENT, Landscape
from varspace.model.weights import SETS
from varspace.model.weights.base import TOUCHING
from varspace.pricing.smooth import ascent as newton
from varspace.pricing.smooth.kernels import faces, trust_region
from varspace.pricing.smooth.kernels import newton as compiled
from weight_sets import every, vectors

SMOOTH = [activation for activation in EVERY if formulas_of(activation).degree != 1]
OWN_TANH = Activation("own", lambda t: np.asfortranarray(np.tanh(t)))
smooth = pytest.mark.parametrize("activation", SMOOTH, ids=str)


def first_layer(activation, kind="l2", d=3, points=12, count=20):
    """A landscape, with duals, ξ and scales to start from."""
    random = np.random.default_rng(0)
    design = np.column_stack([random.uniform(-1, 1, (points, d)), np.ones(points)])
    landscape = Landscape.first_layer(
        formulas_of(activation), design, SETS[kind](1.0, -1.0, 1.0, d)
    )
    starts = landscape.retract(random.normal(size=(count, d + 1)), random.uniform(1, 4, count))
    return landscape, random.normal(size=(count, points)), *starts


def over_atoms(activation):
    random = np.random.default_rng(0)
    columns = np.argsort(random.random((20, 9)))[:, :5]
    landscape = Landscape.over_atoms(formulas_of(activation), random.normal(size=(12, 9)), columns)
    xi = np.pad(random.normal(size=(20, 5)), ((0, 0), (0, 1)))
    return landscape, random.normal(size=(20, 12)), *landscape.retract(xi, np.full(20, 2.0))


def ascend(*start, steps=60, **options):
    return newton.ascend(*start, steps=steps, accuracy=1e-12, clock=Clock(), **options)


def heights(landscape, duals, xi, scales):
    return (duals * landscape.atoms(xi, scales)).sum(axis=1)


def compiled_face(unit, xi, push):
    free = np.empty(len(xi), np.intp)
    normals = np.empty((len(xi), len(xi)))
    return free, normals, *faces.face(xi, push, unit.geometry, TOUCHING, FINEST, free, normals)


def shares_before_a_sign_changes(xi, step):
    crossing = (xi * (xi + step) < 0) & (np.abs(xi) > FINEST)
    crossing[:, -1] = False
    return np.where(crossing, -xi / np.where(crossing, step, 1.0), 1.0).min(axis=1)


def projector(free, normals, size, count):
    axes = np.eye(len(free))[free[:size]]
    normals = normals[:count, :size]
    return axes.T @ (np.eye(size) - normals.T @ normals) @ axes


@smooth
def test_compiled_values_are_the_catalogues(activation):
    sigma = formulas_of(activation)
    z = np.outer([-1, 1], np.geomspace(1e-30, 1e30, 601))
    np.testing.assert_allclose(sigma.jet(z)[0], sigma.value(z), rtol=1e-12, atol=1e-250)


def test_jets_take_any_layout_and_size_with_one_signature():
    jet = formulas_of(Activation("tanh")).jet
    z = np.linspace(-3, 3, 1_200_000).reshape(3, -1)
    for part in (z, z.T[:9], z[:, :9:2], z[:0], np.broadcast_to(z[0, :3], (1, 3)), np.array(2)):
        np.testing.assert_allclose(jet(part)[1], np.cosh(part) ** -2, rtol=1e-14, strict=True)
    assert len(jets.fill.signatures) == 1


@every
def test_faces_agree_with_numpy(box):
    unit = box.in_unit_coordinates()
    random = np.random.default_rng(0)
    points = unit.project(np.vstack([vectors(box), 0.1 * vectors(box)]))
    pushes = points + random.normal(size=points.shape)
    shares = (
        shares_before_a_sign_changes(points, pushes) if unit.order == 1 else np.ones(len(points))
    )
    for xi, push, share, expected, bend in zip(
        points, pushes, shares, *Landscape(None, None, unit).face(points, pushes), strict=True
    ):
        free, normals, size, count, curvature = compiled_face(unit, xi, push)
        np.testing.assert_allclose(projector(free, normals, size, count), expected, atol=1e-14)
        assert curvature == pytest.approx(bend[0])
        if not unit.is_box:
            assert faces.share_on_face(xi, push, unit.geometry, FINEST) == pytest.approx(share)


@pytest.mark.parametrize("kind", SETS)
def test_pinning_agrees_with_numpy(kind):
    landscape, _, points, _ = first_layer(Activation("selu"), kind, d=6)
    landscape.features[1] = landscape.features[0]  # a repeated point adds no normal
    unit = landscape.unit
    pinned = np.tile(np.arange(12) < 3, (len(points), 1))
    wide = landscape.face(points, points).projector
    moved, narrow = landscape.pin(points, wide, pinned)
    for k, xi in enumerate(points):
        free, normals, size, count, _ = compiled_face(unit, xi, xi)
        count = faces.pin(
            xi, landscape.columns[0], pinned[k], DEPENDENT, free, size, normals, count
        )
        np.testing.assert_allclose(projector(free, normals, size, count), narrow[k], atol=1e-9)
        if np.trace(wide[k]) > 1.5:  # on a smaller face the points cannot all be met
            np.testing.assert_allclose(xi, moved[k], atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "xi", "kept"),
    [("linf", [1.0, -1, 0.5, 1], [0.0, -1, -1, 0]), ("l1", [0.0, 1, 0, 0], [0.0, -1, 0, -1])],
)
def test_a_step_into_an_edge_cancels_the_push_there(kind, xi, kept):
    push = -np.ones(4)
    geometry = SETS[kind](1.0, -1.0, 1.0, 3).geometry
    arguments = np.array(xi), np.ones(4), push, geometry, TOUCHING, FINEST
    assert faces.hold_blocked(*arguments)
    assert push.tolist() == kept
    assert not faces.hold_blocked(*arguments)


@pytest.mark.parametrize(("size", "count"), [(1, 0), (2, 1), (3, 3), (5, 0), (9, 2), (40, 3)])
@pytest.mark.parametrize("is_concave", [True, False])
@pytest.mark.parametrize("radius", [0.01, 100.0])
def test_the_step_solves_the_trust_region_problem(size, count, is_concave, radius):
    random = np.random.default_rng(size)
    root, normals = random.normal(size=(2, size, size))
    stiffness = root @ root.T + np.eye(size) if is_concave else root + root.T - 3 * np.eye(size)
    force = random.normal(size=size)
    step, work = np.empty((2, size))
    gain, length = trust_region.best_step(
        stiffness.copy(), force.copy(), size, normals.copy(), count, radius, step, work
    )
    assert (gain, length) == pytest.approx((force @ step, np.linalg.norm(step)))
    assert length <= radius
    np.testing.assert_allclose(normals[:count] @ step, 0, atol=1e-12)
    if count < size:
        # The conditions of Moré and Sorensen, which only the global maximum meets.
        basis = null_space(np.vstack([normals[:count], np.zeros(size)]))
        shift = step @ (force - stiffness @ step) / length**2
        np.testing.assert_allclose((force - stiffness @ step - shift * step) @ basis, 0, atol=1e-9)
        assert shift > max(-1e-9, -np.linalg.eigvalsh(basis.T @ stiffness @ basis)[0])
        assert shift < 1e-9 or length >= 0.89 * radius


def test_the_compiled_expansion_agrees_with_numpy():
    landscape, duals, xi, scales = first_layer(Activation("gelu"), count=1)
    z = scales[0] * landscape.inputs(xi)[0]
    gradient = np.empty(5)
    hessian = np.empty((5, 5))
    compiled._expand(
        landscape.columns[0],
        duals[0],
        scales[0],
        z,
        landscape.sigma.jet(z),
        gradient,
        hessian,
        np.empty((6, 12)),
        np.empty((6, 4)),
    )
    _, gradients, hessians = landscape.expansion(duals, landscape.jets(xi, scales))
    np.testing.assert_allclose(gradient, gradients[0], atol=1e-13)
    np.testing.assert_allclose(hessian, hessians[0], atol=1e-13)


@smooth
@pytest.mark.parametrize("build", [first_layer, over_atoms])
def test_ascent_rises_on_the_boundary_and_reports_true_values(activation, build):
    landscape, duals, *start = build(activation)
    before = heights(landscape, duals, *start)
    xi, scales, values = ascend(landscape, duals, *start, steps=8)
    np.testing.assert_array_equal(heights(landscape, duals, *start), before)
    np.testing.assert_allclose(values, heights(landscape, duals, xi, scales), atol=1e-11)
    np.testing.assert_allclose(landscape.unit.gauge(xi), 1, atol=1e-14)
    assert (values >= before - 1e-11).all()
    assert values.sum() > before.sum() + 1
    assert len(compiled.advance.signatures) == 1


@pytest.mark.parametrize("kind", [*SETS, "pool"])
@pytest.mark.parametrize("activation", [Activation("tanh"), Activation("relu_power", m=3)], ids=str)
def test_ascent_ends_where_no_neighbour_is_higher(activation, kind):
    landscape, duals, *start = (
        over_atoms(activation) if kind == "pool" else first_layer(activation, kind)
    )
    duals = duals * np.sign(heights(landscape, duals, *start))[:, None]  # as pricing starts
    xi, scales, values = ascend(landscape, duals, *start, steps=200)
    for nudge in np.random.default_rng(1).normal(0, 1e-4, (50, xi.shape[1] + 1)):
        nearby = landscape.retract(xi + nudge[:-1], scales * np.exp(nudge[-1]))
        assert (heights(landscape, duals, *nearby) <= values + 1e-8).all()


def test_an_own_activation_climbs_as_the_built_in_one_does():
    own, built_in = (ascend(*first_layer(sigma))[2] for sigma in (OWN_TANH, Activation("tanh")))
    np.testing.assert_allclose(own, built_in, atol=1e-6)
    assert len(compiled.advance.signatures) == 1


def test_pinned_inputs_stay_at_zero():
    landscape, duals, xi, scales = first_layer(Activation("selu"), "joint")
    point = landscape.features[0]
    pinned = np.tile(np.arange(12) == 0, (len(xi), 1))
    start = landscape.retract(xi - np.outer(xi @ point, point) / (point @ point), scales)
    xi, _, values = ascend(landscape, duals, *start, pinned=pinned)
    np.testing.assert_allclose(xi @ point, 0, atol=1e-6)
    assert (values > heights(landscape, duals, *start)).all()


@pytest.mark.parametrize("build", [first_layer, over_atoms])
def test_slices_change_nothing_and_the_clock_is_read(build, monkeypatch):
    start = build(Activation("gelu"))
    whole = ascend(*start)[2]
    monkeypatch.setattr(newton, "_ENTRIES_AT_ONCE", 150)
    np.testing.assert_allclose(ascend(*start)[2], whole, atol=1e-9)
    with pytest.raises(OutOfTime):
        newton.ascend(*start, steps=5, accuracy=1e-9, clock=Clock(0.0))


def test_a_network_is_evaluated_and_exported_without_numba():
    code = (
        "import sys, varspace, varspace.export;"
        "network = varspace.Network('gelu', [[[1], [1]]], [0, 0], [[2, 0]], [1, 1]);"
        "network([0.5]); varspace.export.to_plain(network, error=1e-3, box=(0, 1));"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("call", "python", "command"),
    [
        (lambda: Activation("swish"), "activation must", "--activation must"),
        (lambda: Activation("relu_power", m=0), "the power m must", "--m must"),
        (lambda: Activation("elu", alpha=-1), "alpha must", "--alpha must"),
        (lambda: Activation("relu", alpha=1), "leave out 'alpha'", "leave out --alpha"),
        (lambda: exported(-1), "error must", "--error must"),
        (lambda: exported(1e-30), "error=1e-30 is below", "--error 1e-30 is below"),
    ],
)
def test_messages_carry_their_options(call, python, command):
    with pytest.raises(InputError, match=python) as caught:
        call()
    parts = parts_of(caught.value.args[0])
    assert command in "".join(part.flags if isinstance(part, Option) else part for part in parts)


def exported(error):
    return to_plain(Network("gelu", [[[1]]], [0], [[0]], [1]), error=error, box=(0, 1))
