"""Strict reading of a saved fit, whose format is in docs/reference/file-format.md.

The checker uses the problem, the network, and the certificate's dual and directions. It does not
read the section "result", the names of the columns, or the height and the method that the
certificate states.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from varspace.check.core import duality, reading, weights
from varspace.check.core.activations import PARAMETERS, Activation, activation
from varspace.check.core.entries import Entry, parse
from varspace.check.core.errors import OWN_ACTIVATION, BadFit, Refusal
from varspace.check.core.intervals import Array, Range
from varspace.check.core.losses import INTERPOLATION, LOSSES, Loss
from varspace.check.core.network import HiddenLayers, Monomial, Network, Neuron, Polynomial
from varspace.check.core.problem import Problem, shifted_exactly
from varspace.check.core.reading import Reading

MAX_BYTES = 2**28

_FORMAT = "varspace-fit"
_NEWEST_VERSION = 3
_FIRST_VERSION_WITH_A_READING = 3
_FIRST_VERSION_WITH_SEVERAL_OUTPUTS = 3
_MOST_FREE_FUNCTIONS = 10_000

_IN_PROBLEM = ("X", "y", "activation", "depth", "weights", "bias", "free", "loss", "rescale")
_IN_NETWORK = ("weights", "bias", "scales", "output", "intercept", "linear", "input_shift")

Section = dict[str, Entry]


class SavedFit(NamedTuple):
    problem: Problem
    loss: Loss
    reading: str  # in words; empty if the data were read as they stand
    network: Network
    dual: Array  # the doubles p, with a row for each row of the problem
    directions: Array | None  # U, if the dual of the outputs is p·Uᵀ


class _Data(NamedTuple):
    """The rows of positive weight, as they are read."""

    X: Array
    y: Array
    row_weights: Array
    is_kept: Array  # for each row of the file
    reading: Reading


def bytes_of_fit(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            saved = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadFit(f"it cannot be read ({error.strerror})") from None
    if len(saved) > MAX_BYTES:
        raise BadFit(f"it is past the limit of {MAX_BYTES:,} bytes")
    return saved


def read_fit(document: bytes | dict[str, Any]) -> SavedFit:
    """From the bytes of the file or from parsed JSON. The result shares no array with either."""
    whole = Entry(parse(document) if isinstance(document, bytes) else document)
    version = _version(whole)
    sections = whole.section(
        "format", "version", "problem", "network", "certificate",
        optional=("varspace_version", "result"),
    )  # fmt: skip
    if_newer = ("reading",) if version >= _FIRST_VERSION_WITH_A_READING else ()
    of_problem = sections["problem"].section(
        *_IN_PROBLEM, *if_newer, optional=("sample_weight", "x_names", "y_name", "y_names")
    )
    of_network = sections["network"].section(*_IN_NETWORK, optional=("input_scale", "polynomial"))
    of_certificate = sections["certificate"].section(
        "dual", optional=("method", "height", "rests_on", "evidence", "directions")
    )

    data = _data(of_problem, version)
    d = data.X.shape[1]
    sigma = _activation(of_problem["activation"])
    depth = of_problem["depth"].integer(2)
    free_degree = _free_degree(of_problem["free"], d)
    loss = _loss(of_problem["loss"], data.y)

    # The first layer sees rescaled inputs, or shifted ones where Lemma 1.4 allows, or X itself.
    X = data.X
    shift = of_network["input_shift"].vector(d)
    shifted = None
    if of_problem["rescale"].flag():
        X = reading.rescaled(X)
    elif of_problem["bias"].value == "cover" and reading.ignores_shifts(sigma, depth, free_degree):
        shifted = shifted_exactly(X, shift)
        X = X if shifted is None else shifted
    inputs, input_of_row = np.unique(X + 0.0, axis=0, return_inverse=True)  # + 0 turns −0 into 0

    problem = Problem(
        inputs=inputs,
        input_of_row=input_of_row.ravel(),
        y=data.y,
        row_weights=data.row_weights,
        sigma=sigma,
        depth=depth,
        weights=_weight_set(of_problem["weights"], of_problem["bias"], inputs),
        free_degree=free_degree,
        free_inputs=tuple(k for k in range(d) if k not in data.reading.dependent_inputs),
    )
    directions = _directions(of_certificate, problem, loss)
    of_dual = problem.outputs if directions is None else _shape_of_a_row(directions.shape[1])
    dual = of_certificate["dual"].rows(of_dual, len(data.is_kept))[data.is_kept]
    return SavedFit(
        problem=problem,
        loss=loss,
        reading=reading.in_words(data.reading, sigma, is_shifted=shifted is not None),
        network=_network(of_network, d, depth, problem.outputs),
        dual=duality.normalised(dual),
        directions=directions,
    )


def _version(whole: Entry) -> int:
    whole.entry("format").choice([_FORMAT])
    version = whole.entry("version").integer(1)
    if version > _NEWEST_VERSION:
        raise Refusal(
            f"it has format version {version}, newer than the {_NEWEST_VERSION} that this checker "
            "reads"
        )
    return version


def _columns(stored: Entry) -> int:
    """Of a list of rows, as its first row has them. Anything else has none."""
    rows = stored.value
    return len(rows[0]) if type(rows) is list and rows and type(rows[0]) is list else 0


def _shape_of_a_row(outputs: int) -> tuple[int, ...]:
    """One output has numbers, and never lists of one number."""
    return (outputs,) if outputs > 1 else ()


def _directions(stored: Section, problem: Problem, loss: Loss) -> Array | None:
    if "directions" not in stored:
        return None
    if not problem.outputs or loss.takes_classes:
        raise BadFit("certificate.directions needs several outputs that are not classes")
    count = _columns(stored["directions"])
    if not 0 < count <= problem.outputs[0]:
        stored["directions"].refuse("a list of rows, with at most one column for each output")
    return stored["directions"].rows((count,), problem.outputs[0])


def _data(stored: Section, version: int) -> _Data:
    d = _columns(stored["X"])
    if not d:
        stored["X"].refuse("a list of rows of numbers")
    X = stored["X"].matrix(d)
    may_have_several = version >= _FIRST_VERSION_WITH_SEVERAL_OUTPUTS
    outputs = _shape_of_a_row(_columns(stored["y"]) if may_have_several else 1)
    y = stored["y"].rows(outputs, len(X))

    row_weights = np.ones(len(X))
    if "sample_weight" in stored and stored["sample_weight"].value is not None:
        row_weights = stored["sample_weight"].vector(len(X))
    if (row_weights < 0).any() or not row_weights.any():
        raise BadFit("problem.sample_weight must have no number below 0, and one above 0")
    is_kept = row_weights > 0

    how = Reading()
    if "reading" in stored:
        how = reading.read_reading(stored["reading"], len(X), d, outputs)
    how = reading.without_idle_ties(X, how, is_kept)
    return _Data(reading.with_ties(X, how, is_kept), y[is_kept], row_weights[is_kept], is_kept, how)


def _activation(stored: Entry) -> Activation:
    entries = stored.section("name", "built_in", "parameters")
    if not entries["built_in"].flag():
        raise Refusal(OWN_ACTIVATION)
    name = entries["name"].text()
    parameters = entries["parameters"].section(*PARAMETERS.get(name, ()))
    sigma = activation(name, {key: entry.number() for key, entry in parameters.items()})
    if sigma is None:
        raise Refusal("the checker has no formula for this activation")
    return sigma


def _free_degree(stored: Entry, d: int) -> int:
    if stored.value is None:
        return -1
    if stored.value == "constant":
        return 0
    if stored.value == "affine":
        return 1
    if type(stored.value) is not dict:
        stored.refuse('null, "constant", "affine" or a polynomial')
    entries = stored.section("kind", "degree")
    entries["kind"].choice(["polynomial"])
    degree = entries["degree"].integer(0, _MOST_FREE_FUNCTIONS)
    if math.comb(degree + d, d) > _MOST_FREE_FUNCTIONS:
        raise Refusal(f"its free polynomial has more than {_MOST_FREE_FUNCTIONS:,} terms")
    return degree


def _loss(stored: Entry, y: Array) -> Loss:
    if stored.value is None:
        return INTERPOLATION
    kind = stored.entry("kind").choice(LOSSES)
    loss = LOSSES[kind].read(stored)
    if loss.takes_labels and not (abs(y) == 1).all():
        raise BadFit(f"the loss {kind!r} needs the labels -1 and 1 in problem.y")
    if y.ndim > 1 and not loss.takes_several_outputs:
        raise BadFit(f"this loss {kind!r} takes only one output")
    if loss.takes_classes and not _marks_classes(y):
        raise BadFit(f"the loss {kind!r} needs rows of one 1 and otherwise 0 in problem.y")
    return loss


def _marks_classes(y: Array) -> bool:
    return bool(y.ndim > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all())


def _weight_set(stored: Entry, bias: Entry, inputs: Array) -> weights.WeightSet:
    entries = stored.section("kind", "radius")
    kind = entries["kind"].choice(weights.ORDERS)
    radius = entries["radius"].number()
    if radius <= 0:
        entries["radius"].refuse("above 0")
    d = inputs.shape[1]

    if kind == "joint":
        if bias.value is not None:
            bias.refuse("null, since the joint ball holds the bias")
        return weights.with_biases(kind, radius, d, Range(-radius, radius))
    if bias.value == "cover":
        return weights.covering(kind, radius, inputs)
    if type(bias.value) is not list:
        bias.refuse('"cover" or a list of two ends')
    biases = Range(*bias.vector(2).tolist())
    if biases.low > biases.high:
        raise BadFit("problem.bias is an empty interval")
    return weights.with_biases(kind, radius, d, biases)


def _network(stored: Section, d: int, depth: int, outputs: tuple[int, ...]) -> Network:
    """Its "input_scale" is not read, since the checker maps the inputs by itself."""
    first_layer, *later_layers = stored["weights"].items(depth - 1)
    first_weights = first_layer.matrix(d)
    first = np.column_stack([first_weights, stored["bias"].vector(len(first_weights))])
    widths = [len(first)]
    later = []
    for layer in later_layers:
        later.append([_neuron(neuron, widths[-1]) for neuron in layer.items()])
        widths.append(len(later[-1]))
    scales = [
        np.array([scale.number_or_inf(least=0) for scale in layer.items(width)])
        for layer, width in zip(stored["scales"].items(depth - 1), widths, strict=True)
    ]
    has_polynomial = "polynomial" in stored and stored["polynomial"].value is not None
    return Network(
        hidden=HiddenLayers(first, later, scales),
        output=stored["output"].rows(outputs, widths[-1]),
        intercept=stored["intercept"].row(outputs),
        linear=stored["linear"].rows(outputs, d),
        polynomial=_polynomial(stored["polynomial"], d, outputs) if has_polynomial else None,
    )


def _neuron(stored: Entry, width_below: int) -> Neuron:
    neuron = {}
    for pair in stored.items():
        source, weight = pair.items(2)
        k = source.integer(0, width_below - 1)
        if k in neuron:
            raise BadFit(f"{stored.place} has two weights on one input")
        neuron[k] = weight.number()
    return neuron


def _polynomial(stored: Entry, d: int, outputs: tuple[int, ...]) -> Polynomial:
    entries = stored.section("shift", "scale", "exponents", "coefficients")
    scale = entries["scale"].vector(d)
    if not scale.all():
        raise BadFit("network.polynomial.scale holds a 0")
    coefficients = entries["coefficients"].rows(outputs)
    rows = entries["exponents"].items(len(coefficients))
    terms = [
        Monomial(coefficient, [exponent.integer(0) for exponent in row.items(d)])
        for coefficient, row in zip(coefficients, rows, strict=True)
    ]
    return Polynomial(entries["shift"].vector(d), scale, terms)
