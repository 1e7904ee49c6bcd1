"""The saved form of a solution: strict, versioned JSON. See docs/reference/file-format.md."""

import importlib.metadata
import json
import math
import os
from dataclasses import asdict, replace
from functools import cache
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from varspace.bounds.base import Certificate, Witness
from varspace.bounds.catalogue import methods
from varspace.common import checks, limits
from varspace.common.checks import Array, Mask
from varspace.common.errors import InputError
from varspace.common.settings import Settings
from varspace.common.tolerances import ROUNDING
from varspace.model import losses
from varspace.model.activations.activation import Activation, is_built_in
from varspace.model.free import polynomial
from varspace.model.network.network import Network, sparse_neurons_of
from varspace.model.posing import pose_literally
from varspace.model.problem import Problem
from varspace.model.projection import Projection
from varspace.model.reading import read, read_as
from varspace.model.sample_weight import as_sample_weight
from varspace.model.weights import Ball
from varspace.results.least_width import KNOTS, LISTED, SEARCHED, LeastWidth
from varspace.results.outcome import STATUSES, Outcome, Round, certificate_of, figures, problem_of

FORMAT = "varspace-fit"
VERSION = 3

Document = dict[str, Any]
FilePath = str | os.PathLike[str]

_ARRAY_TYPES = {"bool": bool, "int": int, "float": float}
_TYPE_NAMES = {"b": "bool", "i": "int", "u": "int", "f": "float"}  # by NumPy's letters


def _with_inf(value: float) -> float | str:
    return "inf" if value == math.inf else value


def _from_inf(value: Any) -> Any:
    return math.inf if value == "inf" else value


def _pairs(layer: Any) -> list[list[tuple[int, float]]]:
    pairs = list(zip(layer.indices.tolist(), layer.data.tolist(), strict=True))
    return [pairs[start:end] for start, end in pairwise(layer.indptr.tolist())]


def _first_version_for(problem: Problem) -> int:
    """The first format that could hold this class of networks and this loss."""
    if problem.has_several_outputs:
        return 3
    loss = losses.to_json(problem.loss) or {"kind": None}
    bias = problem.bias
    is_old = (
        loss["kind"] in (None, "squared", "within", "margin")
        and loss.get("ord") != 1
        and problem.sample_weight is None
        and not problem.free.is_curved
        and problem.weights.kind in ("l1", "l2", "linf", "joint")
        and (not isinstance(bias, tuple) or bias[0] <= 0 <= bias[1])
    )
    return 1 if is_old else 2


@cache
def _package_version() -> str | None:
    try:
        return importlib.metadata.version("varspace")
    except importlib.metadata.PackageNotFoundError:  # run from a checkout
        return None


def _reading(problem: Problem) -> Document:
    moved = np.argwhere(problem.X != problem.reading.X).tolist()
    return {
        "ties": [[row, column, float(problem.X[row, column])] for row, column in moved],
        "dependent_inputs": problem.dependent_inputs,
        "y_shift": np.asarray(problem.y_shift).tolist(),
    }


def _evidence_to_json(evidence: Witness) -> Document:
    return {
        name: {
            "type": _TYPE_NAMES[array.dtype.kind],
            "shape": array.shape,
            "values": array.ravel().tolist(),
        }
        for name, array in evidence.items()
    }


def _evidence_from_json(stored: Document) -> Witness:
    evidence: Witness = {}
    for name, array in stored.items():
        kind = _ARRAY_TYPES[checks.as_choice(array["type"], "an array's type", _ARRAY_TYPES)]
        allowed = {kind, int} if kind is float else {kind}  # some writers drop the ".0"
        if not allowed.issuperset(map(type, array["values"])):
            raise ValueError("its evidence holds a value of the wrong type")
        shape = [checks.as_count(length, "an array's length", 0) for length in array["shape"]]
        evidence[name] = np.array(array["values"], kind).reshape(shape)
        if not np.isfinite(evidence[name]).all():
            raise ValueError("its evidence holds a number beyond the doubles")
    return evidence


def encode(outcome: Outcome) -> bytes:
    problem = problem_of(outcome)
    network = outcome.network
    certificate = certificate_of(outcome)
    activation = problem.activation
    first, *later = sparse_neurons_of(network).rows
    weights = problem.sample_weight
    document: Document = {
        "format": FORMAT,
        "version": VERSION,
        "varspace_version": _package_version(),
        "result": figures(outcome)
        | {
            "tol": outcome.tol,
            "unmerged_widths": outcome.unmerged_widths,
            "least_width": outcome.least_width and outcome.least_width._asdict(),
            "dual": outcome.dual.tolist(),
            "history": outcome.history,
        },
        "problem": {
            "activation": {
                "name": activation.name,
                "built_in": is_built_in(activation),
                "parameters": dict(activation.parameters),
            },
            "depth": problem.depth,
            "weights": asdict(problem.weights),
            "bias": problem.bias,
            "free": problem.free.to_json(),
            "loss": losses.to_json(problem.loss),
            "rescale": problem.rescale,
            "x_names": outcome.x_names,
            "y_name": outcome.y_name,
            "X": outcome.X.tolist(),
            "y": outcome.y.tolist(),
            "sample_weight": None if weights is None else weights.tolist(),
            "reading": _reading(problem),
        },
        "network": {
            "weights": [first[:, :-1].tolist(), *map(_pairs, later)],
            "scales": [list(map(_with_inf, layer.tolist())) for layer in network.scales],
            "intercept": np.asarray(network.intercept).tolist(),
        }
        | {name: getattr(network, name).tolist() for name in _VECTORS},
        "certificate": {
            "method": certificate.method,
            "height": certificate.height,
            "dual": certificate.dual.tolist(),
        }
        | ({} if is_built_in(activation) else {"rests_on": dict(activation.parameters)}),
    }
    if problem.has_several_outputs:
        document["problem"]["y_names"] = outcome.y_names
    if certificate.directions is not None:
        document["certificate"]["directions"] = certificate.directions.tolist()
    if certificate.evidence:
        document["certificate"]["evidence"] = _evidence_to_json(certificate.evidence)
    if network.polynomial is not None:
        arrays = vars(network.polynomial).items()
        document["network"]["polynomial"] = {name: array.tolist() for name, array in arrays}
    # One line per entry keeps the file readable without spreading arrays over a million lines.
    sections = []
    for name, section in document.items():
        if isinstance(section, dict):
            entries = ",\n".join(
                f"  {_json(key)}: {_json(value)}" for key, value in section.items()
            )
            sections.append(f' "{name}": {{\n{entries}\n }}')
        else:
            sections.append(f' "{name}": {_json(section)}')
    return ("{\n" + ",\n".join(sections) + "\n}\n").encode()


_VECTORS = ("bias", "output", "linear", "input_shift", "input_scale")


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def read_document(path: FilePath) -> Document:
    return document_in(read_bytes(path), path)


def read_bytes(path: FilePath) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a saved fit, not {type(path).__name__}")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > limits.MAX_FILE_BYTES else file.read(size or limits.MAX_FILE_BYTES)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}; check the path") from error
    if size > limits.MAX_FILE_BYTES:
        raise InputError(
            f"{path} is past the limit of {limits.MAX_FILE_BYTES:,} bytes for a saved fit"
        )
    return data


def document_in(data: bytes, path: FilePath) -> Document:
    """The file's JSON, once it is known to be ours and of a version that we can read."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    def unambiguous(pairs: list[tuple[str, Any]]) -> Document:
        # A reader would believe the first of two entries, while verify checked the second.
        if len(entries := dict(pairs)) < len(pairs):
            raise ValueError("an entry appears twice")
        return entries

    remedy = "pass a file written by `varspace fit --out` or `Solution.save`"
    try:
        document = json.loads(data, parse_constant=refuse, object_pairs_hook=unambiguous)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is truncated or is not JSON ({error}); {remedy}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved varspace fit; {remedy}")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has no valid format version; {remedy}")
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than the {VERSION} that this varspace "
            "reads; upgrade varspace"
        )
    return document


def decode(document: Document, path: FilePath, activation: Activation | None) -> dict[str, Any]:
    """The fields of an Outcome."""
    try:
        sigma = _activation(document["problem"]["activation"], activation)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged: its activation is unreadable; save the fit again"
        ) from error
    try:
        return _fields(document, sigma)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"the entry {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged ({fault}); save the fit again") from error


def _activation(stored: Document, given: Activation | None) -> Activation:
    name = stored["name"]
    if given is not None and not isinstance(given, Activation):
        raise InputError("activation must be the varspace.Activation that the fit was made with")
    if checks.as_flag(stored["built_in"], "built_in"):
        activation = Activation(name, None, **stored["parameters"])
        if given not in (None, activation):
            raise InputError(
                f"the fit was made with {activation}, not {given}; leave out activation"
            )
        return activation
    if given is None or given.name != name or is_built_in(given):
        stated = "".join(f", {key}={value!r}" for key, value in stored["parameters"].items())
        raise InputError(
            f"the fit uses your own activation {name!r}, and files hold no code; pass it again "
            f"from Python: load(path, activation=Activation({name!r}, function{stated}))"
        )
    return given


def _network(stored: Document, problem: Problem) -> Network:
    first, *later = stored["weights"]
    weights = [checks.finite_array(first, "weights").reshape(len(first), problem.d)]
    if len(later) + 2 != problem.depth:
        raise ValueError("the network's depth is not the problem's")
    for layer in later:
        entries = {
            (row, checks.as_count(column, "a column", 0)): checks.as_number(value, "a weight")
            for row, pairs in enumerate(layer)
            for column, value in pairs
        }
        places = np.reshape(list(entries), (-1, 2)).T
        shape = (len(layer), weights[-1].shape[0])
        weights.append(sparse.csr_array((list(entries.values()), tuple(places.astype(int))), shape))
    scales = [list(map(_from_inf, layer)) for layer in stored["scales"]]
    vectors = {name: stored[name] or [] for name in _VECTORS}
    if not len(vectors["output"]):
        vectors["output"] = np.zeros((0, *problem.y.shape[1:]))
    network = Network(
        problem.activation,
        weights,
        scales=scales,
        intercept=stored["intercept"],
        polynomial=stored.get("polynomial"),
        **vectors,
    )
    if network.output.shape[1:] != problem.y.shape[1:]:
        raise ValueError("the network's outputs are not the problem's")
    if network.polynomial is not None and network.polynomial.degree > problem.free.degree:
        raise ValueError("the network has a polynomial that the problem does not leave free")
    return network


def _as_read(literal: Problem, stored: Document, is_kept: Mask) -> Problem:
    """Each part of a stored reading must be the data as they stand, or within their rounding."""
    X = np.zeros((len(is_kept), literal.d))
    X[is_kept] = literal.X
    for row, column, value in stored["ties"]:
        place = checks.as_count(row, "a tie's row", 0), checks.as_count(column, "its column", 0)
        X[place] = checks.as_number(value, "a tie's value")
    X = X[is_kept]
    if (np.abs(X - literal.X) > ROUNDING * np.abs(literal.X).max(axis=0)).any():
        raise ValueError("its reading moves an input by more than rounding")

    by_rule = read(literal)
    columns = stored["dependent_inputs"]
    dependent = tuple(checks.as_count(k, "a dependent input", 0, literal.d - 1) for k in columns)
    y_shift = _y_shift(stored["y_shift"], literal)
    if np.any((y_shift != 0) & (y_shift != by_rule.y_shift)):
        raise ValueError("its reading measures y from a point that the problem does not allow")
    problem = read_as(literal, X, dependent, y_shift)
    if problem.free_basis.shape[1] < by_rule.free_basis.shape[1] and dependent:
        raise ValueError("its reading calls an input dependent that is not")
    return problem


def _y_shift(stored: Any, problem: Problem) -> float | Array:
    if not problem.has_several_outputs:
        return checks.as_number(stored, "y_shift")
    return checks.finite_array(stored, "y_shift").reshape(problem.y.shape[1])


def _directions(stored: Any, problem: Problem) -> Array | None:
    if stored is None:
        return None
    directions = checks.finite_array(stored, "directions")
    if not problem.has_several_outputs or problem.loss.takes_classes:
        raise ValueError("its certificate has directions, which this problem does not allow")
    outputs = problem.y.shape[1]
    if directions.ndim != 2 or not 0 < directions.shape[1] <= len(directions) == outputs:
        raise ValueError("its directions must have one row per output, and no more columns")
    if np.abs(directions).max() > 1 + ROUNDING:
        raise ValueError("its directions are not of length 1")
    return directions


def _names(stored: Any, count: int, what: str) -> tuple[str, ...] | None:
    if stored is None:
        return None
    if type(stored) is not list or list(map(type, stored)) != [str] * count:
        raise ValueError(what)
    return tuple(stored)


def _by_tight_atoms(stored: Document | None) -> LeastWidth | None:
    """A count of knots is called proven, so it is taken from the data and never from the file."""
    if stored is None:
        return None
    basis = checks.as_choice(stored["basis"], "the least width's basis", (KNOTS, LISTED, SEARCHED))
    at_least = checks.as_count(stored["at_least"], "the least width", 0)
    return None if basis == KNOTS else LeastWidth(at_least, basis)


def _fields(document: Document, activation: Activation) -> dict[str, Any]:
    stored = document["problem"]
    result = document["result"]
    proof = document["certificate"]
    options = {name: stored[name] for name in ("depth", "bias", "rescale")}
    weights = as_sample_weight(stored.get("sample_weight"), len(stored["y"]))
    problem = pose_literally(
        stored["X"],
        stored["y"],
        activation=activation,
        weights=Ball(**stored["weights"]),
        loss=losses.from_json(stored["loss"]),
        free=polynomial.from_json(stored["free"]),
        sample_weight=weights,
        **options,
    )
    if _first_version_for(problem) > document["version"]:
        raise ValueError(f"format version {document['version']} cannot hold this problem")
    if document["version"] >= 3:
        problem = _as_read(problem, stored["reading"], weights > 0)
    elif "reading" in stored:
        raise ValueError(f"format version {document['version']} cannot hold a reading")
    elif "evidence" in proof:
        raise ValueError(f"format version {document['version']} cannot hold evidence")
    problem.free.check(*problem.free_inputs)

    def per_row(values: Any, outputs: tuple[int, ...]) -> Array:
        return checks.finite_array(values, "a dual").reshape(len(weights), *outputs)[weights > 0]

    outputs = problem.y.shape[1:]
    x_names = _names(stored["x_names"], problem.d, "x_names must hold one name per input")
    y_names = _names(stored.get("y_names"), sum(outputs), "y_names must hold one name per output")
    y_name = stored["y_name"]
    if not isinstance(y_name, str | None):
        raise ValueError("y_name must be a name")
    method = checks.as_choice(proof["method"], "method", methods())
    height = checks.as_number(proof["height"], "height", low=0)
    evidence = _evidence_from_json(proof.get("evidence", {}))
    directions = _directions(proof.get("directions"), problem)
    certified = problem if directions is None else Projection(problem, directions).problem
    certified_dual = per_row(proof["dual"], certified.y.shape[1:])
    network = _network(document["network"], problem)
    return {
        "_problem": replace(problem, is_centred=bool(network.input_shift.any())),
        "network": network,
        "_certificate": Certificate(method, certified_dual, height, evidence, directions),
        "lower_bound": checks.as_number(result["lower_bound"], "lower_bound", low=0),
        "dual": per_row(result["dual"], outputs),
        "status": checks.as_choice(result["status"], "status", STATUSES),
        "tol": Settings(tol=result["tol"]).tol,
        "unmerged_widths": tuple(
            checks.as_count(k, "a width", 0) for k in result["unmerged_widths"]
        ),
        "history": tuple(
            Round(*(checks.as_number(value, "history") for value in entry))
            for entry in result["history"]
        ),
        "x_names": x_names,
        "y_name": y_name,
        "y_names": y_names,
        "_by_tight_atoms": _by_tight_atoms(result.get("least_width")),
    }
