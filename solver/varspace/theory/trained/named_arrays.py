"""A network from arrays by name: W1, b1, …, a PyTorch state dict, or what varspace exported."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.model.activations.activation import ACTIVATIONS, Activation
from varspace.model.free.monomials import PolynomialTerms, as_polynomial_terms
from varspace.theory.trained.layers import Source, as_weights, checked_layers, shape_of_a_value

SAVE_REMEDY = "write it with numpy.savez(path, W1=..., b1=..., W2=..., b2=...)"
TEXTS = re.compile(r"activation|[xy]_names|labels\d+")
"""The arrays of an export that hold words."""

_SCALES = {"sigma": 1.0, "zero": 0.0, "infinity": np.inf}
_RECORD = "activation_"  # starts the key under which an exported module records σ
_INDEX = re.compile(r"\b\d+\b")
_EXPORT_AGAIN = "export the fit again"
_POLYNOMIAL = "polynomial_"  # starts the names of its arrays in an exported file
_LATEST_VERSION = 3  # of an exported file


def is_exported_state(arrays: Mapping[str, Any]) -> bool:
    """Whether this is the state dict of a module from `to_torch`."""
    return "zero_0" in arrays and "weights.0" in arrays


def read_plain(plain: Any) -> Source:
    """The result of `to_plain`. Unlike a file, it can hold the user's own σ."""
    arrays: dict[str, Any] = {"linear": plain.linear}
    for letter, layers in (("W", plain.weights), ("b", plain.biases), ("labels", plain.labels)):
        arrays |= {f"{letter}{number}": layer for number, layer in enumerate(layers, 1)}
    source = _exported_file(arrays, "the plain network")
    return replace(
        source, activation=plain.activation, names=plain.x_names, polynomial=plain.polynomial
    )


def read_named(arrays: Mapping[Any, Any], owner: str) -> Source:
    """`owner` names the file or the mapping in messages."""
    named = {str(name): values for name, values in arrays.items()}
    if is_exported_state(named):
        return _exported_module(named, owner)
    if "labels1" in named:
        return _exported_file(named, owner)
    if any(name.rpartition(".")[2] == "weight" for name in named):
        return _state_dict(named, owner)
    if inside := [name for name, values in named.items() if isinstance(values, Mapping)]:
        raise InputError(
            f"{owner} looks like a checkpoint; pass the state dict in it, such as its {inside[0]!r}"
        )
    return _numbered(named, owner)


def _numbered(arrays: dict[str, Any], owner: str, *, may_be_empty: bool = False) -> Source:
    """The arrays W1, …, WL, with any of b1, …, bL and V1, …, V(L−2)."""
    depth = sum(bool(re.fullmatch(r"W\d+", name)) for name in arrays)
    matrices, biases, inner = (
        [arrays.pop(f"{letter}{k}", None) for k in range(1, count + 1)]
        for letter, count in (("W", depth), ("b", depth), ("V", depth - 2))
    )
    if arrays or depth < 2:
        fault = f"has no place for the array {min(arrays)!r}" if arrays else "lacks W1 or W2"
        raise InputError(
            f"{owner} {fault}; number the layers from 1 without gaps, and {SAVE_REMEDY}"
        )
    return Source(checked_layers(matrices, biases, inner, may_be_empty=may_be_empty))


def _state_dict(arrays: dict[str, Any], owner: str) -> Source:
    """Linear layers, with the activation between each two."""
    keys = _in_order([name for name in arrays if name.rpartition(".")[2] == "weight"], owner)
    layers = [key.removesuffix("weight") for key in keys]
    matrices = [as_weights(arrays.pop(key), repr(key)) for key in keys]
    biases = [arrays.pop(f"{layer}bias", None) for layer in layers]
    others = [key for key, matrix in zip(keys, matrices, strict=True) if matrix.ndim != 2]
    if others := [*others, *arrays]:
        raise InputError(
            f"{others[0]!r} in {owner} is not the weight or bias of a Linear layer; only those can "
            "be imported, so fold any normalisation into them"
        )
    for (below, first), (above, second) in pairwise(zip(layers, matrices, strict=True)):
        if re.fullmatch(r"\d+\.\d+\.", below + above) and int(above[:-1]) == int(below[:-1]) + 1:
            raise InputError(
                f"in {owner}, a Sequential has no activation between its modules {below[:-1]} and "
                f"{above[:-1]}; pass the Sequential itself, or a list of matrices"
            )
        if second.shape[1] != len(first):
            raise InputError(
                f"in {owner}, {above + 'weight'!r} takes {second.shape[1]} inputs but follows "
                f"{below + 'weight'!r} with {len(first)} outputs; pass the matrices as a list, in "
                "the order in which they are applied"
            )
    return Source(checked_layers(matrices, biases, None))


def _in_order(keys: list[str], owner: str) -> list[str]:
    """Names that differ only in their numbers take each other's places, in the order of those.
    Some formats sort their keys as text, which puts 10 before 2."""
    families: dict[str, list[str]] = {}
    for key in sorted(keys, key=lambda key: [int(number) for number in re.findall(r"\d+", key)]):
        families.setdefault(re.sub(r"\d+", "0", key), []).append(key)
    ordered = [families[re.sub(r"\d+", "0", key)].pop(0) for key in keys]
    for given, wanted in zip(keys, ordered, strict=True):
        # The index of a container is a position, but the 16 of fc16 may be anything.
        if _INDEX.sub("", given) != _INDEX.sub("", wanted) and keys != sorted(keys):
            raise InputError(
                f"in {owner}, {given!r} comes before {wanted!r}, against their numbers; pass the "
                "matrices as a list, in the order in which they are applied"
            )
    return ordered


def _exported_file(arrays: dict[str, Any], owner: str) -> Source:
    """As `varspace export` writes it."""
    if (as_weights(arrays.pop("version", 1), "version") > _LATEST_VERSION).any():
        raise InputError(f"{owner} was exported by a later varspace; upgrade varspace to read it")
    texts = {name: np.asarray(arrays.pop(name)) for name in list(arrays) if TEXTS.fullmatch(name)}
    settings: dict[str, Any] = {
        name: np.asarray(arrays.pop(name))[()] for name in ("alpha", "m") if name in arrays
    }
    linear = arrays.pop("linear", None)
    arrays.pop("error", None)
    terms = {name: arrays.pop(name) for name in list(arrays) if name.startswith(_POLYNOMIAL)}
    layers = _numbered(arrays, owner, may_be_empty=True).layers
    scales = []
    for k, layer in enumerate(layers[:-1], 1):
        labels = texts.get(f"labels{k}", np.zeros(0))
        if labels.shape != layer.bias.shape or not set(labels.tolist()) <= set(_SCALES):
            raise InputError(f"labels{k} in {owner} does not fit W{k}; {_EXPORT_AGAIN}")
        scales.append(np.array([_SCALES[label] for label in labels.tolist()]))
    d = layers[0].outer.shape[1]
    outputs = shape_of_a_value(layers)
    names = texts.get("x_names")
    if names is not None and names.shape != (d,):
        raise InputError(f"x_names in {owner} does not fit W1; {_EXPORT_AGAIN}")
    return Source(
        layers,
        Activation(str(texts["activation"]), None, **settings) if "activation" in texts else None,
        is_centred=True,
        scales=scales,
        linear=_linear(linear, (d, *outputs), owner),
        names=None if names is None else tuple(map(str, names)),
        polynomial=_polynomial(terms, d, outputs, owner),
    )


def _exported_module(arrays: dict[str, Any], owner: str) -> Source:
    """The state dict of a module from `to_torch`, under the names of an exported file."""
    depth = sum(name.startswith("weights.") for name in arrays)
    renamed = {name: name.replace("polynomial.0.", _POLYNOMIAL) for name in arrays}
    renamed |= {"bias": "b1", "intercept": f"b{depth}"}
    renamed |= {f"weights.{k}": f"W{k + 1}" for k in range(depth)}
    for k in range(depth - 1):
        masks = [
            as_weights(arrays.pop(f"{x}_{k}", 0), f"{x}_{k}") > 0 for x in ("zero", "infinity")
        ]
        arrays[f"labels{k + 1}"] = np.select(masks, ["zero", "infinity"], "sigma")
    for key in [name for name in arrays if name.startswith(_RECORD)]:
        text = as_weights(arrays.pop(key), key).astype(np.uint8).tobytes().decode(errors="replace")
        name, _, setting = text.partition(" ")
        if name in ACTIVATIONS and not text.endswith("(own)"):
            arrays["activation"] = name
            if found := re.fullmatch(r"(alpha|m)=(\d+\.?\d*(e[-+]\d+)?)", setting):
                arrays[found[1]] = round(float(found[2])) if found[1] == "m" else float(found[2])
    return _exported_file({renamed.get(name, name): x for name, x in arrays.items()}, owner)


def _linear(values: Any, shape: tuple[int, ...], owner: str) -> Array | None:
    if values is None or not (linear := as_weights(values, "linear")).any():
        return None
    if linear.shape != shape:
        raise InputError(f"linear in {owner} does not fit W1; {_EXPORT_AGAIN}")
    return linear


def _polynomial(
    arrays: dict[str, Any], d: int, outputs: tuple[int, ...], owner: str
) -> PolynomialTerms | None:
    parts = {name.removeprefix(_POLYNOMIAL): values for name, values in arrays.items()}
    try:
        return as_polynomial_terms(parts or None, d, outputs)
    except InputError as error:
        raise InputError(f"the polynomial in {owner} is damaged; {_EXPORT_AGAIN}") from error
