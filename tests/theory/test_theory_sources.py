"""Trained networks from .npz files and from PyTorch."""

import io
import zipfile

import numpy as np
import pytest

import varspace
from varspace import Activation, InputError, Network
from varspace.cli import main
from varspace.common import limits
from varspace.theory import compare_with_minimum, import_network

ARRAYS = {"W1": [[1.0], [-2.0]], "b1": [0.5, 0], "V1": [[1, 2]], "W2": [[3]], "W3": [2], "b3": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "network.npz"


@pytest.fixture
def torch():
    import torch as module

    module.manual_seed(0)
    return module


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_file_gives_the_network_it_holds(path, save):
    save(path, **ARRAYS)
    trained = import_network(str(path), activation="relu")
    np.testing.assert_allclose(trained.network([-1, 1]), [25, 10])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"W1": [[1]]}, "lacks W1 or W2"),
        ({"W1": [[1]], "W3": [1]}, "no place for the array 'W3'"),
        (ARRAYS | {"bias2": [1]}, "no place for the array 'bias2'"),
        (ARRAYS | {"W3": np.array([{}], dtype=object)}, "pickles are never loaded"),
        (ARRAYS | {"W3": [1j]}, "real numbers"),
    ],
)
def test_files_with_the_wrong_arrays_are_refused(path, arrays, message):
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=message):
        import_network(path, activation="relu")


def test_an_array_stored_twice_or_in_an_unknown_way_is_refused(path):
    array = io.BytesIO()
    np.save(array, [1.0])
    for name, method in (("W2", zipfile.ZIP_STORED), ("b2.npy", zipfile.ZIP_BZIP2)):
        np.savez(path, W1=[[2.0]], W2=[3.0])
        with zipfile.ZipFile(path, "a", method) as archive:
            archive.writestr(name, array.getvalue())
        with pytest.raises(InputError, match=f"stores '{name[:2]}' twice or in an unknown way"):
            import_network(path, activation="relu")


def test_missing_files_and_folders_are_refused(path):
    for place in (path, path.parent):
        with pytest.raises(InputError, match="not a file"):
            import_network(place, activation="relu")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_is_refused_or_changes_nothing(path, save):
    save(path, W1=[[2.0]], W2=[3.0])
    whole, outcomes = path.read_bytes(), set()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            outcomes.add(import_network(path, activation="relu").path_norm)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {6, "refused"}


def test_a_header_that_claims_terabytes_is_refused_before_allocating(path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("W1.npy", header.getvalue())
    with pytest.raises(InputError, match="more than the limit"):
        import_network(path, activation="relu")


def test_the_size_limit_applies_after_unpacking(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**16)
    np.savez_compressed(path, W1=np.zeros((200, 200)), W2=np.zeros(200))
    assert path.stat().st_size < 2**16
    with pytest.raises(InputError, match="more than the limit"):
        import_network(path, activation="relu")


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        *((kind, ()) for kind in ("ReLU", "GELU", "SiLU", "Mish", "SELU", "Softplus")),
        *((kind, ()) for kind in ("Tanh", "Sigmoid", "Softsign")),
        ("LeakyReLU", (0.3,)),
        ("ELU", (0.7,)),
        ("Hardtanh", ()),
        ("Hardtanh", (-0.2, 0.1)),
        ("ReLU6", ()),
    ],
)
@pytest.mark.slow
def test_a_sequential_keeps_its_function(torch, kind, arguments):
    nn = torch.nn
    sigma = getattr(nn, kind)(*arguments)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(3, 2), nn.Linear(2, 5), sigma, nn.Dropout(),
        nn.Sequential(nn.Linear(5, 2), nn.Linear(2, 4, bias=False), sigma),
        nn.Linear(4, 3), nn.Linear(3, 1),
    )  # fmt: skip
    trained, X = import_network(model), torch.randn(30, 3, dtype=torch.float64)
    expected = model.double().eval()(X).detach().numpy()[:, 0]
    np.testing.assert_allclose(trained.network(X.numpy()), expected, atol=1e-14)
    assert trained.widths == (5, 4)
    assert trained.costs["shenouda"].value < trained.costs["parhi_nowak"].value


@pytest.mark.slow
def test_tensors_serve_as_arrays(torch):
    tensors = [torch.full((1, 1), 2.0, requires_grad=True), torch.ones(1, dtype=torch.bfloat16)]
    assert import_network(tensors, activation="relu").path_norm == 2


@pytest.mark.slow
def test_modules_that_compute_something_else_are_refused(torch):
    nn = torch.nn

    class ReLU(nn.ReLU):
        def forward(self, x):
            return -x

    def around(*middle):
        return nn.Sequential(nn.Linear(1, 1), *middle, nn.Linear(1, 1))

    hooked = around(nn.ReLU())
    hooked[0].register_forward_hook(lambda module, inputs, output: 2 * output)
    for model, message in [
        (around(ReLU()), "cannot import the module ReLU"),
        (around(nn.BatchNorm1d(1), nn.ReLU()), "normalisation folded in"),
        (around(nn.GELU("tanh")), "with its defaults"),
        (around(nn.Softplus(2)), "with its defaults"),
        (around(nn.ReLU(), nn.Linear(1, 1), nn.Tanh()), "mixes relu and tanh"),
        (around(nn.ReLU(), nn.ReLU()), "Linear before and after"),
        (around(), "needs an activation"),
        (around(nn.Linear(2, 1), nn.ReLU()), "sizes agree"),
        (around(nn.Hardtanh(1, 2)), "not 0 at 0"),
        (hooked, "hooks"),
    ]:
        with pytest.raises(InputError, match=message):
            import_network(model)
    with pytest.raises(InputError, match="leave out activation"):
        import_network(around(nn.ReLU()), activation="gelu")


def test_a_path_may_start_with_a_tilde(path, monkeypatch):
    monkeypatch.setenv("HOME", str(path.parent))
    np.savez(path, **ARRAYS)
    assert import_network(f"~/{path.name}", activation="relu").network([1]) == pytest.approx(10)


def test_a_state_dict_is_read_in_the_order_of_its_numbers(path):
    state = {"10.bias": [1], "10.weight": [[2]], "0.bias": [0.5, 0], "0.weight": [[1], [-2]]}
    state["2.weight"] = [[3, 6]]
    np.savez(path, **state)
    for source in (state, path, ARRAYS):
        np.testing.assert_allclose(
            import_network(source, activation="relu").network([-1, 1]), [25, 10]
        )
    named = {"trunk.weight": [[1], [-2]], "head.weight": [[3, 6]]}
    assert import_network(named, activation="hardtanh").network([0.75]) == pytest.approx(2.25 - 6)


@pytest.mark.parametrize("name", ["body.{}.weight", "fc{}.weight"])
def test_keys_sorted_as_text_keep_their_order_beside_other_names(name):
    matrices = np.random.default_rng(0).uniform(size=(6, 2, 2))
    state = {name.format(2 * k): matrix for k, matrix in enumerate(matrices)}
    state["head.weight"] = np.ones((1, 2))
    network = import_network(dict(sorted(state.items())), activation="relu").network
    np.testing.assert_allclose(network([[1, 1]]), np.linalg.multi_dot(matrices[::-1]).sum())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"epoch": 3, "model": {}}, "checkpoint; pass the state dict in it, such as its 'model'"),
        ({"a.weight": [[1]], "norm.weight": [1], "b.weight": [[1]]}, "'norm.weight' in the"),
        ({"a.weight": [[1]], "b.weight": [[1]], "scale": 2}, "'scale' in the mapping is not"),
        ({"0.weight": [[1]], "1.weight": [[1]]}, "no activation between its modules 0 and 1"),
        ({"head.weight": [[1, 1]], "trunk.weight": [[1, 1]]}, "in which they are applied"),
        ({"fc16.weight": [[1]], "fc8.weight": [[1]], "fc32.weight": [[1]]}, "against their num"),
        ({"weight": [[1]]}, "needs a hidden layer"),
        ({"W1": [[1]], "W2": [1], "labels1": ["other"]}, "labels1 in the mapping does not fit"),
        ({"W1": [[1]], "W2": [1], "labels1": ["zero"], "version": 4}, "upgrade varspace"),
        ({"W1": [[1]], "W2": [1], "labels1": ["zero"], "polynomial_shift": [0]}, "is damaged"),
        ({"W1": [[1]], "W2": [1], "polynomial_shift": [0]}, "no place for the array"),
    ],
)
def test_mappings_that_hold_something_else_are_refused(state, message):
    with pytest.raises(InputError, match=message):
        import_network(state, activation="relu")


def test_hardtanh_has_a_proven_minimum():
    trained = import_network([[[4]], [1]], activation="hardtanh")
    result = compare_with_minimum(trained, [-1, -0.25, 0.25, 1], tol=1e-3)
    assert result.excess == pytest.approx((1, 1), rel=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "sigmoid"},
        {"activation": "softplus", "free": "affine"},
        {"activation": Activation("elu", alpha=0.5), "free": "constant"},
        {"activation": Activation("relu_power", m=3)},
        {"depth": 3},
    ],
    ids=str,
)
def test_an_exported_fit_comes_back_with_its_norm(path, options):
    x = np.linspace(-1, 1, 5)
    fit = varspace.solve(x, [1, 0, 1, 3, 2], proof="none", tol=1e-2, **options)
    fit.save(path.with_suffix(".json"))
    assert main(["export", str(path.with_suffix(".json")), "--out", str(path)]) == 0
    trained = import_network(path, free=options.get("free"))
    assert trained.network.activation == fit.network.activation
    assert trained.path_norm == pytest.approx(fit.norm, rel=1e-9)
    np.testing.assert_allclose(trained.network(3 * x), fit.network(3 * x), atol=1e-9)
    with pytest.raises(InputError, match="leave out activation"):
        import_network(path, activation="tanh")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sigma", ["softplus", Activation("elu", alpha=1e-5), "relu_power"], ids=str
)
def test_an_exported_module_comes_back_with_its_limiting_neurons(torch, sigma):
    from varspace.export import to_torch

    network = Network(
        sigma, [[[1.0], [-1.0], [0.5]], [[0.5, 0.25, -0.25], [0, -1, 0]]], [0.2, 0.5, 1.0],
        [[0, 3, np.inf], [np.inf, 0.5]], [2, -1],
    )  # fmt: skip
    module, x = to_torch(network), np.linspace(-2, 2, 9)
    for source in (module, module.state_dict()):
        trained = import_network(source)
        np.testing.assert_allclose(trained.network(x), network(x), atol=1e-12)
        assert trained.path_norm == pytest.approx(3)


@pytest.mark.slow
def test_a_class_of_your_own_goes_by_its_state_dict(torch, path):
    nn = torch.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = nn.ModuleList([nn.Linear(2, 6), nn.Linear(6, 6)])
            self.out, self.sigma = nn.Linear(6, 1), nn.LeakyReLU(0.2)

        def forward(self, x):
            for layer in self.hidden:
                x = self.sigma(layer(x))
            return self.out(x)

    model, X = Net(), torch.randn(9, 2)
    with pytest.raises(InputError, match="pass its state_dict"):
        import_network(model)
    torch.save(model.state_dict(), path.with_suffix(".pt"))
    with pytest.raises(InputError, match=r"pass torch\.load"):
        import_network(path.with_suffix(".pt"), activation="relu")
    with pytest.raises(InputError, match="not an activation"):
        import_network(model.state_dict(), activation=model.out)
    np.savez(path, **model.state_dict())
    for source in (torch.load(path.with_suffix(".pt")), dict(model.named_parameters()), path):
        trained = import_network(source, activation=model.sigma)
        np.testing.assert_allclose(trained.network(X), model(X).detach()[:, 0], atol=1e-6)
