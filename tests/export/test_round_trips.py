"""Whatever varspace hands out comes back: exports by `import_network`, results by pickle."""

import copy
import json
import pickle
import re

import numpy as np
import pytest

import varspace
from cases import ROOT
from varspace import ACTIVATIONS, Activation, InputError, Network, Polynomial, studies, theory
from varspace.cli import main
from varspace.export import to_plain, to_torch
from varspace.tables import read_table, select
from varspace.theory import compare_with_minimum, import_network

EVERY = [*map(Activation, ACTIVATIONS), Activation("elu", alpha=2.5), Activation("relu_power", m=3)]
X = np.random.default_rng(0).uniform(-1, 1, (30, 2))
QUADRATIC = {
    "shift": [0.5, -1], "scale": [2, 3], "exponents": [[0, 0], [1, 0], [1, 1], [0, 2]],
    "coefficients": [1, -2, 3, 0.5],
}  # fmt: skip
FREE_PARTS = {
    None: {},
    "constant": {"intercept": 0.7},
    "affine": {"intercept": 0.7, "linear": [0.3, -2]},
    Polynomial(2): {"polynomial": QUADRATIC},
}
x = np.linspace(-1, 1, 7)
y = np.array([1, 0, 1, 3, 2, 2, 5])


def networks(activation, free):
    """In normal form, at two depths, with limiting neurons and with no neurons at all."""
    for depth in (2, 3):
        for width in (0, 3):
            first = np.array([[0.6, 0.8], [-1, 0], [0, 1]])[:width]
            later = np.array([[0.5, 0.25, -0.25], [0, -1, 0], [0.5, 0, 0.5]])[:width, :width]
            yield Network(
                activation, [first, later][: depth - 1], [0.2, -0.5, 1][:width],
                [[0, 3, np.inf][:width]] * (depth - 1), [2, -1, 0.5][:width], **FREE_PARTS[free],
            )  # fmt: skip


def assert_comes_back(source, network, free):
    # An output bias alone does not show that it was free.
    trained = import_network(source, free="constant" if free == "constant" else None)
    assert trained.free == free
    assert trained.network.activation == network.activation
    assert trained.path_norm == pytest.approx(network.norm)
    assert "Trained network" in repr(trained)
    np.testing.assert_allclose(trained.network(X), network(X), atol=1e-12)


@pytest.mark.parametrize("free", FREE_PARTS, ids=str)
@pytest.mark.parametrize("activation", [*EVERY, Activation("own", np.tanh)], ids=str)
def test_plain_weights_come_back(activation, free):
    for network in networks(activation, free):
        assert_comes_back(to_plain(network), network, free)
        finite = to_plain(network, error=1e-6, points=X)
        np.testing.assert_allclose(import_network(finite).network(X), network(X), atol=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("free", FREE_PARTS, ids=str)
@pytest.mark.parametrize("activation", EVERY, ids=str)
def test_a_module_comes_back(activation, free):
    for network in networks(activation, free):
        module = to_torch(network)
        assert_comes_back(module, network, free)
        assert_comes_back(module.state_dict(), network, free)


def exported(fit, folder):
    fit.save(folder / "fit.json")
    assert main(["export", str(folder / "fit.json"), "--out", str(folder / "net.npz")]) == 0
    return folder / "net.npz"


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 6])  # the last needs no neuron
@pytest.mark.parametrize("rescale", [False, True])
def test_a_file_comes_back_with_its_free_part(degree, rescale, tmp_path):
    fit = varspace.solve(x, y, free=Polynomial(degree), rescale=rescale)
    trained = import_network(exported(fit, tmp_path), free=Polynomial(degree))
    assert trained.path_norm == pytest.approx(fit.norm)
    np.testing.assert_allclose(trained.network(3 * x), fit.network(3 * x), atol=1e-9)
    assert compare_with_minimum(trained, x, y).fit.norm == pytest.approx(fit.norm, abs=1e-6)


@pytest.mark.parametrize("flags", [[], ["--free", "2"]])
def test_the_command_takes_an_exported_polynomial(flags, tmp_path, capsys):
    file = exported(varspace.solve(x, y, free=Polynomial(2)), tmp_path)
    np.savetxt(tmp_path / "x.csv", x)
    assert main(["trained", str(file), str(tmp_path / "x.csv"), "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["excess"] == pytest.approx([1, 1], rel=1e-5)


@pytest.mark.parametrize(("free", "given"), [("affine", "constant"), (Polynomial(2), "affine")])
def test_a_free_part_that_is_too_small_is_refused(free, given):
    with pytest.raises(InputError, match="does not hold; leave out free"):
        import_network(to_plain(next(networks("relu", free))), free=given)


def by_the_advice(path):
    """Make the call that the refusal of a PyTorch file names."""
    import torch

    with pytest.raises(InputError, match="if you trust the file") as refusal:
        import_network(path)
    call = re.search(r"pass (torch\..*?\))", str(refusal.value))[1]
    return eval(call, {"torch": torch, "path": path})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*TorchScript")
def test_the_advice_works_for_every_file_that_pytorch_saves(tmp_path):
    import torch

    nn = torch.nn
    file = tmp_path / "model.pt2"
    inputs = torch.tensor(X)
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)).double()
    for saved in (model, model.state_dict()):
        torch.save(saved, file)
        trained = import_network(by_the_advice(file), activation="tanh")
        np.testing.assert_allclose(trained.network(X), model(inputs).detach()[:, 0], atol=1e-12)
    with pytest.raises(InputError, match="its state dict and the activation"):
        import_network(torch.export.export(model, (inputs,)))

    *_, network = networks("gelu", Polynomial(2))
    module = to_torch(network)
    torch.save(module, file)
    assert_comes_back(by_the_advice(file), network, Polynomial(2))
    torch.jit.script(module).save(file)
    assert_comes_back(by_the_advice(file), network, Polynomial(2))
    torch.export.save(torch.export.export(module, (inputs,)), file)
    program = by_the_advice(file)
    assert_comes_back(program, network, Polynomial(2))
    assert_comes_back(program.module(), network, Polynomial(2))


def trained():
    return import_network([[[1], [2]], [4, -1]], activation="relu")


def residual():
    return theory.residual_bound(
        a=0.5, b=0.5, frobenius_a=1, frobenius_b=1, width=3, output_norm=1, input_radius=1,
        n=10**5, delta=0.05,
    )  # fmt: skip


def regressor():
    from varspace.estimators import VariationRegressorCV

    return VariationRegressorCV(cv=2).fit(x[:, None], y)


RESULTS = {
    "solution": lambda: varspace.solve(x, y),
    "deep": lambda: varspace.solve(x, y, depth=3),
    "smooth": lambda: varspace.solve(x, y, "elu", loss=varspace.Squared(1), tol=1e-2),
    "surface": lambda: varspace.solve(X[:5], y[:5], free="affine"),
    "polynomial": lambda: varspace.solve(x, y, free=Polynomial(2)),
    "network": lambda: varspace.solve(x, y).network,
    "activation": lambda: Activation("elu", alpha=2),
    "verification": lambda: varspace.verify(varspace.solve(x, y)),
    "enclosure": lambda: varspace.verify(varspace.solve(x, y), exact=True),
    "minimisers": lambda: varspace.minimisers(varspace.solve(x, y)),
    "narrowest": lambda: varspace.narrowest(varspace.solve(x, y)),
    "table": lambda: varspace.tabulate([varspace.solve(x, y)]),
    "plain": lambda: to_plain(varspace.solve(x, y, free=Polynomial(2)).network),
    "trained": trained,
    "minimum": lambda: compare_with_minimum(trained(), x),
    "norms": lambda: theory.compare_norms(x, y),
    "rademacher": lambda: theory.rademacher(x[:3]),
    "worst case": lambda: theory.worst_case_rademacher(10, d=1, input_radius=1),
    "risk": lambda: theory.generalisation_bound(varspace.solve(x, y), delta=0.1, input_radius=1),
    "entropy": lambda: theory.metric_entropy(x[:3], 0.5),
    "domain entropy": lambda: theory.domain_entropy(0.5, box=([-1], [1])),
    "residual": residual,
    "residual network": lambda: theory.ResidualNetwork([[[0.5]]], [[[0.5]]], [1], input_radius=1),
    "data file": lambda: read_table(ROOT / "problems/wave.csv"),
    "data set": lambda: select(read_table(ROOT / "problems/wave.csv")),
    "study": lambda: studies.widths(3, trials=1, workers=1),
    "widest": lambda: studies.widest(3, rounds=1, workers=1),
    "norm study": lambda: studies.norms(np.abs, [3, 5], workers=1),
    "regressor": regressor,
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_and_each_of_its_attributes_can_be_pickled_and_copied(name):
    result = RESULTS[name]()
    public = [getattr(result, attribute, None) for attribute in dir(result) if attribute[0] != "_"]
    # The result comes last, with whatever its attributes have cached.
    for thing in [*(value for value in public if not callable(value)), result]:
        for twin in (pickle.loads(pickle.dumps(thing)), copy.deepcopy(thing)):
            assert type(twin) is type(thing)
            assert re.sub(r"0x\w+", "", repr(twin)) == re.sub(r"0x\w+", "", repr(thing))


def test_stats_stay_read_only_in_a_copy_and_can_be_written_as_json():
    stats = varspace.solve(x, y).stats
    assert json.loads(json.dumps(stats)) == stats
    with pytest.raises(TypeError, match="read-only"):
        pickle.loads(pickle.dumps(stats))["seconds"].update(master=0)
