"""A user's σ with a stated bound on σ⁗, and PyTorch modules as σ."""

import json
import pickle

import numpy as np
import pytest
from scipy.special import erf

import varspace
from cases import surface, wave
from varspace import Activation, InputError
from varspace.bounds.boxes.prover import Boxes
from varspace.common.clock import Clock
from varspace.kernels.jets import spline_jet
from varspace.model.activations.activation import as_activation, formulas_of
from varspace.model.posing import pose

FUNCTIONS = {
    "erf": erf,
    "concave": lambda t: t * (1 - erf(t / 2**0.5)) / 2,
    "kinked and bounded": lambda t: np.tanh(t) * np.where(t > 0, 1, 0.3),
    "slow tails": lambda t: t / (1 + np.abs(t)),
    "flat at 0": lambda t: t - np.tanh(t),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_spline_is_as_close_as_it_claims(name):
    sigma = formulas_of(Activation(name, FUNCTIONS[name], fourth_derivative=300))
    spline, z = sigma.stand_in, np.outer([-1, 1], np.geomspace(1e-12, 1e15, 20_001))
    values, sign = FUNCTIONS[name](z), -1 if name == "concave" else 1
    assert np.abs((sign * values - spline.sigma.value(z)) / z).max() <= spline.error < 1e-9
    assert np.abs(np.diff(values) / np.diff(z)).max() <= sigma.lipschitz < 1.2
    some = np.append(z[:, ::200], 0.0)
    compiled = np.transpose([spline_jet(spline.pieces, point) for point in some])
    assert compiled == pytest.approx(np.array(spline.sigma.jet(some)), rel=1e-12, abs=1e-15)


def test_a_ripple_between_the_samples_is_within_the_error():
    """Its period is a third of the first pieces, so that no sample near 0 sees it."""
    rate = 6 * np.pi / ((1 - 2.0**-14) ** -2 - 1)

    def rippled(t):
        return np.tanh(t) + 1e-12 * np.sin(rate * t.clip(-1, 1)) * np.exp(
            -((100 * t.clip(-1, 1)) ** 2)
        )

    spline = formulas_of(Activation("rippled", rippled, fourth_derivative=2e-12 * rate**4)).stand_in
    z = np.geomspace(1e-8, 1, 10_001)
    assert 1e-7 < np.abs((rippled(z) - spline.sigma.value(z)) / z).max() <= spline.error


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_sampled_atom_exceeds_a_proven_height(name):
    random, activation = (
        np.random.default_rng(0),
        Activation(name, FUNCTIONS[name], fourth_derivative=300),
    )
    problem = pose(random.uniform(-1, 1, 6), np.ones(6), activation=activation)
    dual = random.normal(size=6)
    dual -= problem.design @ np.linalg.lstsq(problem.design, dual)[0]
    theta = random.uniform(-1.5, 1.5, (30_000, 2)).clip(-1, 1)
    scales = np.exp(random.uniform(-1, 8, (len(theta), 1)))
    attained = np.abs(activation(theta @ problem.design.T, scales) @ dual).max()
    assert Boxes(problem).prove(dual, 0.999 * attained, Clock(60)).bound >= attained
    assert Boxes(problem).prove(dual, 1.05 * attained, Clock(60)).bound <= 1.0501 * attained


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("gelu", wave(8), {}),
        ("selu", wave(8), {"weights": "sphere"}),
        ("tanh", surface(8, 2), {"bias": (0.2, 1)}),
    ],
)
def test_a_copy_of_a_built_in_activation_has_its_proven_minimum(name, data, options):
    own = Activation("own", Activation(name), fourth_derivative=300)
    fit, known = (varspace.solve(*data, activation=sigma, **options) for sigma in (own, name))
    assert fit.status == known.status == "optimal"
    assert fit.norm == pytest.approx(known.norm, rel=1e-6)


def test_the_proof_is_labelled_as_resting_on_the_bound(tmp_path):
    own = Activation("erf", erf, fourth_derivative=300)
    fit = varspace.solve(*wave(8), activation=own)
    fit.save(path := tmp_path / "fit.json")
    report, label = varspace.verify(path, own), "constants stated for erf(fourth_derivative=300)"
    assert report.ok
    assert label in str(fit)
    assert label in str(report)
    assert json.loads(path.read_text())["certificate"]["rests_on"] == {"fourth_derivative": 300}
    assert varspace.verify(path, Activation("erf", erf)).failed == ("lower bound", "status")
    with pytest.raises(InputError, match=r"Activation\('erf', function, fourth_derivative=300"):
        varspace.verify(path)


@pytest.mark.parametrize(
    ("function", "bound"),
    [
        (lambda t: t / (1 + np.abs(t)), 23),  # (1 + |t|)⁵·|σ⁗| is 24 throughout
        (lambda t: np.clip(t, -1, 1), 1e9),
        (lambda t: t * np.clip(t + 3, 0, 6) / 6, 1e9),
        (lambda t: np.tanh(t) + 1e-3 * (np.tanh(t - 40) + np.tanh(40)), 1e4),
    ],
)
def test_a_bound_that_samples_contradict_is_refused(function, bound):
    with pytest.raises(InputError, match="above fourth_derivative"):
        Activation("own", function, fourth_derivative=bound)


def test_an_exact_bound_is_accepted():
    own = Activation("own", lambda t: t / (1 + np.abs(t)), fourth_derivative=24)
    assert 1 <= formulas_of(own).lipschitz < 1.001


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda t: t * np.random.default_rng().random(t.shape), "is random"),
        (lambda t: t - t.mean(), "not elementwise"),
        (lambda t: t / np.abs(t).max(), "not elementwise"),
    ],
)
def test_a_function_that_is_no_activation_is_refused(function, reason):
    with pytest.raises(InputError, match=reason):
        Activation("own", function)


@pytest.mark.slow
def test_stock_modules_are_the_built_in_activations():
    torch = pytest.importorskip("torch")
    nn, t = torch.nn, np.linspace(-5, 5, 41)
    for module, name in [
        (nn.ReLU(inplace=True), "relu"), (nn.LeakyReLU(0.2), "leaky_relu"), (nn.GELU(), "gelu"),
        (nn.PReLU(), "leaky_relu"), (nn.SiLU(), "silu"), (nn.Mish(), "mish"), (nn.ELU(0.5), "elu"),
        (nn.CELU(), "elu"), (nn.SELU(), "selu"), (nn.Tanh(), "tanh"), (nn.Softsign(), "softsign"),
        (nn.GELU("tanh"), "GELU"), (nn.CELU(2.0), "CELU"), (nn.LeakyReLU(-0.5), "LeakyReLU"),
        (nn.Hardtanh(inplace=True), "Hardtanh"), (nn.RReLU().eval(), "RReLU"),
    ]:  # fmt: skip
        activation = as_activation(module)
        assert activation.name == name
        assert activation(t) == pytest.approx(module.double()(torch.tensor(t)).detach().numpy())
    assert varspace.solve(*wave(8), activation=nn.GELU()).status == "optimal"


@pytest.mark.slow
def test_any_elementwise_module_is_an_activation():
    torch = pytest.importorskip("torch")

    class Swish(torch.nn.SiLU):
        def __init__(self):
            super().__init__()
            self.rate = torch.nn.Parameter(torch.tensor(2.0))

        def forward(self, t):
            return t * torch.sigmoid(self.rate * t)

    module = Swish()
    assert as_activation(module).name == "Swish"
    own = Activation("swish", module, fourth_derivative=300)
    module.rate.data.zero_()  # later training does not change it
    fit = varspace.solve(*wave(8), activation=own)
    assert (fit.status, module.rate.dtype) == ("optimal", torch.float32)
    # The scales take up the rate.
    assert fit.norm == pytest.approx(varspace.solve(*wave(8), activation="silu").norm, rel=1e-6)
    shrink = pickle.loads(pickle.dumps(as_activation(torch.nn.Tanhshrink())))
    assert shrink(1.0) == pytest.approx(1 - np.tanh(1), rel=1e-15)


@pytest.mark.slow
def test_modules_that_are_no_activation_are_refused():
    nn = pytest.importorskip("torch").nn
    for module, reason in [
        (nn.Softmax(dim=-1), "not elementwise"), (nn.Softmax(dim=0), "not elementwise"),
        (nn.LayerNorm(3), "elementwise"), (nn.Linear(3, 3), "elementwise"),
        (nn.PReLU(3), "elementwise"), (nn.GLU(), "elementwise"), (nn.LSTM(1, 1), "elementwise"),
        (nn.Dropout(), "is random"), (nn.RReLU(), "is random"),
        (nn.Sigmoid(), "activation='sigmoid'"), (nn.Softplus(), "activation='softplus'"),
        (nn.LogSigmoid(), r"σ\(0\) = -0.69"),
    ]:  # fmt: skip
        with pytest.raises(InputError, match=reason):
            varspace.solve(*wave(8), activation=module)
