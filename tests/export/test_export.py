"""Exported weights compute what the network does, to the error that they state."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from cases import ROOT
from varspace import ACTIVATIONS, Activation, InputError, Network, solve
from varspace.export import to_plain, to_torch
from varspace.theory import import_network

HOMOGENEOUS = ("relu", "leaky_relu", "abs", "relu_power")
SCALED = [
    *(Activation(name) for name in ACTIVATIONS if name not in HOMOGENEOUS),
    Activation("elu", alpha=2.5),
]
EVERY = [*SCALED, *map(Activation, HOMOGENEOUS), Activation("relu_power", m=3)]
HARDTANH = Activation("hardtanh", lambda t: np.clip(t, -1, 1))
BOX = ([0, -5], [4, 1])
X = np.random.default_rng(0).uniform(*BOX, (500, 2))


def random_network(activation, depth, scales=(0, 0.01, 1, 7, np.inf)):
    rng, k = np.random.default_rng(depth), len(scales)
    weights = [rng.uniform(-1, 1, (k, 2)), *rng.uniform(-0.4, 0.4, (depth - 2, k, k))]
    return Network(
        activation, weights, rng.uniform(-1, 1, k), [scales] * (depth - 1), rng.normal(size=k),
        intercept=0.7, linear=[0.3, -2], input_shift=[2, -2], input_scale=[2, 3],
    )  # fmt: skip


def by_hand(plain, points):
    """An ordinary forward pass, which knows nothing of scales or limits."""
    h = points
    for matrix, bias in zip(plain.weights[:-1], plain.biases, strict=False):
        h = plain.activation(h @ matrix.T + bias)
    return h @ plain.weights[-1][0] + plain.biases[-1][0] + points @ plain.linear


@pytest.mark.parametrize("activation", [*EVERY, HARDTANH], ids=str)
@pytest.mark.parametrize("depth", [2, 4])
def test_finite_scales_and_the_input_map_fold_exactly(activation, depth):
    network = random_network(activation, depth, scales=(1e-6, 0.3, 1, 50))
    for plain in (to_plain(network), to_plain(network, error=1e-3, box=BOX)):
        np.testing.assert_allclose(by_hand(plain, X), network(X), atol=1e-13)
        assert (plain.error, plain.error_kind) == (0, "exact")


@pytest.mark.parametrize("activation", EVERY, ids=str)
def test_limiting_neurons_are_kept_and_labelled(activation):
    network = random_network(activation, 3)
    plain = to_plain(network)
    np.testing.assert_allclose(plain(X), network(X), atol=1e-13)
    ends = ("sigma", "sigma") if activation.name in HOMOGENEOUS else ("zero", "infinity")
    assert [(labels[0], labels[-1]) for labels in plain.labels] == [ends] * 2


@pytest.mark.parametrize("activation", SCALED, ids=str)
@pytest.mark.parametrize(("depth", "error"), [(2, 0.1), (3, 1e-4), (4, 1e-10)])
def test_the_proven_error_holds_on_the_box(activation, depth, error):
    network = random_network(activation, depth)
    plain = to_plain(network, error=error, box=BOX)
    assert 0 < np.abs(by_hand(plain, X) - network(X)).max() <= plain.error <= error
    assert "limiting neurons 0" in repr(plain)
    assert "proven" in repr(plain)


@pytest.mark.parametrize("activation", SCALED, ids=str)
@pytest.mark.parametrize("scale", [0, np.inf])
@pytest.mark.parametrize("error", [5, 1e-2])
def test_the_proven_error_of_one_neuron_holds_on_a_fine_grid(activation, scale, error):
    network = Network(activation, [[[1]]], [0], [[scale]], [1])
    plain, x = to_plain(network, error=error, box=(-3, 3)), np.linspace(-3, 3, 60_001)
    worst = np.abs(by_hand(plain, x[:, None]) - network(x)).max()
    assert plain.error / 10 <= worst <= plain.error + 1e-15  # the proof leaves out rounding


@pytest.mark.parametrize("activation", [*SCALED, HARDTANH], ids=str)
def test_the_measured_error_is_the_error_on_the_points(activation):
    network = random_network(activation, 3)
    plain = to_plain(network, error=1e-7, points=X)
    assert plain.error <= 1e-7
    assert np.abs(by_hand(plain, X) - network(X)).max() == pytest.approx(plain.error, abs=1e-14)
    assert "measured" in repr(plain)


def test_a_network_without_neurons_exports_its_affine_part():
    network = Network("gelu", [np.zeros((0, 1))], [], [[]], [], intercept=1, linear=[2])
    np.testing.assert_array_equal(to_plain(network, error=1, box=(0, 1))([0, 1]), [1, 3])


@pytest.mark.parametrize("name", ["gelu", "sigmoid", "relu_power"])
def test_export_and_import_undo_each_other(name):
    network = Network(name, [[[1], [-0.5]], [[0.25, 0.75]]], [0.5, 1], [[2, 0.1], [3]], [-4])
    plain = to_plain(network)
    back = import_network(plain.weights, plain.biases, activation=name, centred=True)
    assert back.path_norm == pytest.approx(4)
    np.testing.assert_allclose(back.network(X[:, 0]), network(X[:, 0]), atol=1e-13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error": 0.1}, "either points or box"),
        ({"box": BOX}, "pass error"),
        ({"error": 0.1, "box": BOX, "points": X}, "either points or box"),
        ({"error": 0, "box": BOX}, "above 0"),
        ({"error": 0.1, "box": (1, 0)}, "low ≤ high"),
        ({"error": 0.1, "box": ([0, 0, 0], 1)}, "one per input"),
        ({"error": 0.1, "box": 1}, "a pair"),
        ({"error": 0.1, "box": (0, np.inf)}, "infinite"),
        ({"error": 0.1, "points": np.zeros((3, 5))}, "2 inputs"),
        ({"error": 0.1, "points": np.zeros((0, 2))}, "at least one point"),
        ({"error": 1e-20, "box": BOX}, "below the rounding"),
        ({"error": 1e-20, "points": X}, "allow a larger error"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        to_plain(random_network("gelu", 2), **options)


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(InputError, match=r"fit\.network"):
        to_plain("fit.json")
    with pytest.raises(InputError, match="pass points"):
        to_plain(random_network(HARDTANH, 2), error=0.1, box=BOX)
    with pytest.raises(InputError, match="overflow"):
        to_plain(random_network("gelu", 3, scales=(1e-300, 1e300)))
    with pytest.raises(InputError, match="function of tensors"):
        to_torch(random_network(HARDTANH, 2))


def test_pytorch_is_needed_only_for_the_module():
    code = (
        "import sys, varspace.export, varspace.theory; assert 'torch' not in sys.modules;"
        "sys.modules['torch'] = None;"
        "varspace.export.to_torch(varspace.Network('relu', [[[1]]], [0], [[1]], [1]))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: to_torch needs PyTorch" in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("activation", EVERY, ids=str)
def test_the_module_has_the_values_and_gradients_of_the_network(activation):
    import torch

    network = random_network(activation, 3)
    for source in (network, to_plain(network, error=1e-10, box=BOX)):
        module, inputs = pickle.loads(pickle.dumps(to_torch(source))), torch.tensor(X[:20])
        values = module(inputs.requires_grad_())
        np.testing.assert_allclose(values.detach().numpy(), source(X[:20]), atol=1e-12)
        values.sum().backward()
        slopes = (network(X[:20] + np.array([1e-6, 0])) - network(X[:20])) / 1e-6
        np.testing.assert_allclose(inputs.grad[:, 0].numpy(), slopes, atol=1e-4)
        assert all(torch.isfinite(p.grad).all() for p in module.parameters())


@pytest.mark.slow
def test_the_module_takes_an_own_activation():
    import torch

    network = random_network(HARDTANH, 3)
    module = to_torch(network, activation=torch.nn.Hardtanh())
    np.testing.assert_allclose(module(torch.tensor(X)).detach().numpy(), network(X), atol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("activation", [*EVERY, HARDTANH], ids=str)
def test_the_module_can_be_exported_for_any_number_of_rows(activation, tmp_path):
    import torch

    network = random_network(activation, 3)
    module = to_torch(network, activation=torch.nn.Hardtanh() if activation is HARDTANH else None)
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(module, (torch.tensor(X[:7]),), dynamic_shapes=(rows,))
    torch.export.save(program, tmp_path / "module.pt2")
    values = torch.export.load(tmp_path / "module.pt2").module()(torch.tensor(X))
    np.testing.assert_allclose(values.detach().numpy(), network(X), atol=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("activation", [*EVERY, HARDTANH], ids=str)
def test_the_module_can_be_scripted_and_saved(activation, tmp_path):
    import torch

    network = random_network(activation, 3)
    module = to_torch(network, activation=torch.nn.Hardtanh() if activation is HARDTANH else None)
    torch.jit.script(module).save(tmp_path / "module.pt")
    values = torch.jit.load(tmp_path / "module.pt")(torch.tensor(X))
    np.testing.assert_allclose(values.detach().numpy(), network(X), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("other", ["gelu", Activation("elu", alpha=2.5)], ids=str)
def test_a_state_dict_loads_only_under_its_own_activation(other):
    import torch

    source = to_torch(random_network("elu", 3))
    same, different = (
        to_torch(random_network(sigma, 3, scales=(1, 2, 3, 4, 5))) for sigma in ("elu", other)
    )
    same.load_state_dict(source.state_dict())
    assert torch.equal(same(torch.tensor(X)), source(torch.tensor(X)))
    before = different(torch.tensor(X))
    with pytest.raises(InputError, match="activation elu alpha=1"):
        torch.nn.Sequential(different).load_state_dict(
            torch.nn.Sequential(source).state_dict(), strict=False
        )
    assert torch.equal(different(torch.tensor(X)), before)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_the_first_release_exported_still_loads():
    import torch

    folder, network = ROOT / "tests/exported", random_network(Activation("elu", alpha=2.5), 3)
    fresh = to_torch(random_network(network.activation, 3, scales=(1, 2, 3, 4, 5)))
    fresh.load_state_dict(torch.load(folder / "v1-state.pt", weights_only=True))
    whole = torch.load(folder / "v1-module.pt", weights_only=False)
    assert list(whole.state_dict()) == list(fresh.state_dict())
    for module in (fresh, whole, torch.jit.script(whole)):
        np.testing.assert_allclose(module(torch.tensor(X)).detach().numpy(), network(X), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gradient", "bfloat16", "sparse", "list"])
def test_any_tensor_of_real_numbers_is_data(kind):
    import torch

    def tensor(*values):
        plain = torch.tensor(values, requires_grad=True)
        forms = {"bfloat16": plain.bfloat16(), "sparse": plain.to_sparse(), "list": list(plain)}
        return forms.get(kind, plain)

    fit = solve(tensor(0.0, 1, 2), tensor(0.0, 1, 0), bias="cover", free="affine")
    assert fit.norm == pytest.approx(2)
    assert fit.network(tensor(0.5, 1)) == pytest.approx([0.5, 1])
    assert to_torch(fit.network)(torch.tensor([[0.5]]).bfloat16()).item() == pytest.approx(0.5)
