"""Read a network's layers from a torch.nn.Sequential, without importing PyTorch."""

from collections.abc import Iterator
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from varspace.common.errors import InputError
from varspace.model.activations.activation import Activation
from varspace.model.activations.torch_modules import NAMES, has_hooks, is_stock, parameters_of
from varspace.theory.trained.layers import Layer, Source, as_weights, checked_layers

HARDTANH_LIMITS = {"hardtanh": (-1.0, 1.0), "relu6": (0.0, 6.0)}  # by name

_CLIPS = ("Hardtanh", "ReLU6")
_IDLE = ("Identity", "Dropout", "Flatten")  # in evaluation mode, on rows of inputs
_SOFTPLUS_THRESHOLD = 20  # PyTorch's default; being linear above it, it is off by at most 2.1e-9


def read_sequential(model: Any) -> Source:
    """The layers and their one activation. Linear modules in a row make one factored layer."""
    runs: list[list[Layer]] = [[]]
    activations = set()
    for kind, module in _steps(model):
        if kind == "Linear":
            runs[-1].append(_linear(module, runs[-1]))
        else:
            activations.add(_activation(kind, module))
            runs.append([])
    if len(runs) < 2 or not all(runs):
        raise InputError(
            "the model needs an activation, with a Linear before and after each one; "
            "leave out a final activation, as in model[:-1]"
        )
    if len(activations) > 1:
        names = " and ".join(sorted(map(str, activations)))
        raise InputError(f"the model mixes {names}; the norm needs one activation throughout")
    merged = [_merged(run, factored=0 < k < len(runs) - 1) for k, run in enumerate(runs)]
    layers = checked_layers(
        [layer.outer for layer in merged],
        [layer.bias for layer in merged],
        [layer.inner for layer in merged[1:-1]],
    )
    return Source(layers, activations.pop(), is_centred=False)


def read_activation(module: Any) -> Activation:
    """The σ of a module such as torch.nn.Tanh()."""
    steps = list(_steps(module))
    if len(steps) != 1 or steps[0][0] == "Linear":
        raise InputError(
            f"a {type(module).__name__} is not an activation; pass a name, or one of "
            + ", ".join([*NAMES, *_CLIPS])
        )
    return _activation(*steps[0])


def _steps(module: Any) -> Iterator[tuple[str, Any]]:
    kind = type(module).__name__
    if not is_stock(module) or kind not in ("Sequential", "Linear", *NAMES, *_CLIPS, *_IDLE):
        raise InputError(
            f"cannot import the module {kind}; use a Sequential of Linear and one of "
            f"{', '.join([*NAMES, *_CLIPS])}, with any normalisation folded in. If your own class "
            "computes the same as such a Sequential, pass its state_dict() and the activation"
        )
    if has_hooks(module):
        raise InputError(f"a {kind} has hooks that may change its values; remove them first")
    if kind == "Sequential":
        for child in module:
            yield from _steps(child)
    elif kind not in _IDLE:
        yield kind, module


def _linear(module: Any, before: list[Layer]) -> Layer:
    matrix = as_weights(module.weight, f"the weight of {module}")
    if before and len(before[-1].outer) != matrix.shape[1]:
        raise InputError(f"{module} follows {len(before[-1].outer)} outputs; make the sizes agree")
    if module.bias is None:
        return Layer(matrix, np.zeros(len(matrix)))
    return Layer(matrix, as_weights(module.bias, f"the bias of {module}"))


def _activation(kind: str, module: Any) -> Activation:
    if kind in _CLIPS:
        return hardtanh(float(module.min_val), float(module.max_val))
    if (kind == "GELU" and module.approximate != "none") or (
        kind == "Softplus" and (module.beta != 1 or module.threshold < _SOFTPLUS_THRESHOLD)
    ):
        raise InputError(
            f"{module} is not the built-in {NAMES[kind]!r}; use {kind}() with its defaults, or "
            "pass the weights as arrays with your own varspace.Activation"
        )
    return Activation(NAMES[kind], None, **parameters_of(module))


def _merged(run: list[Layer], *, factored: bool) -> Layer:
    def compose(first: Layer, second: Layer) -> Layer:
        return Layer(second.outer @ first.outer, second.outer @ first.bias + second.bias)

    whole = reduce(compose, run)
    if not factored or len(run) == 1:
        return whole
    return Layer(reduce(compose, run[1:]).outer, whole.bias, run[0].outer)


@cache  # activations are equal only if they share their function
def hardtanh(low: float, high: float) -> Activation:
    """PyTorch's Hardtanh or ReLU6, as a σ of one's own: t clipped to [low, high].

    Its slope goes from 0 to 1 and back, so both constants are 1.
    """
    if not low <= 0 <= high:
        raise InputError(
            f"Hardtanh({low:g}, {high:g}) is not 0 at 0; use limits with min_val ≤ 0 ≤ max_val, "
            "and move the difference into the biases"
        )
    names = {limits: name for name, limits in HARDTANH_LIMITS.items()}
    name = names.get((low, high), f"hardtanh[{low:g}, {high:g}]")
    return Activation(name, partial(np.clip, a_min=low, a_max=high), lipschitz=1, variation=1)
