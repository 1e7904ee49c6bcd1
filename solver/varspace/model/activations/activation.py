"""An activation σ and its normalized family σ_s(t) = σ(st)/s, for s in [0, ∞]."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common.checks import Array, as_choice, as_count, as_number, real_array
from varspace.common.errors import InputError
from varspace.common.frozen_dict import FrozenDict
from varspace.common.messages import option, spelled
from varspace.model.activations import torch_modules
from varspace.model.activations.catalogue import CATALOGUE
from varspace.model.activations.custom import Function, from_function
from varspace.model.activations.formulas import Formulas, kink

ACTIVATIONS = tuple(CATALOGUE)
"""The names of the built-in activations."""

_ASYMPTOTIC = 1e150  # σ has reached its asymptote, and squares do not overflow yet
_HIGHEST_POWER = 10  # each power spreads the sizes of the atoms further, which costs fits digits
_STATED = ["lipschitz", "variation", "fourth_derivative"]


class Activation:
    """A built-in σ with its parameters, or your own.

    >>> Activation("leaky_relu", alpha=0.2)
    Activation('leaky_relu', alpha=0.2)
    >>> hardtanh = Activation("hardtanh", lambda t: np.clip(t, -1, 1), lipschitz=1)
    >>> float(hardtanh(3.0, scale=2.0))
    0.5

    Your own `function` maps arrays to arrays entry by entry, or is such a PyTorch module. It has
    σ(0) = 0, and both limits σ_0 and σ_∞. Its lower bounds rest on the constants that you state,
    and are 0 without any:

    lipschitz          a bound on |σ′|, for a loose bound at any depth
    variation          ½·(|σ′(−∞)| + total variation of σ′ + |σ′(∞)|), for a far better bound
    fourth_derivative  a bound on (1 + |t|)⁵·|σ⁗(t)| for t ≠ 0, to prove minima at depth 2
    """

    __slots__ = ("_formulas", "_function", "_name", "_parameters")

    def __init__(self, name: str, function: Function | None = None, **parameters: float) -> None:
        if function is None:
            defaults = CATALOGUE[as_choice(name, option("activation"), ACTIVATIONS)].defaults
            self._parameters = _checked(name, defaults | parameters, list(defaults))
            self._formulas = _built_in(name, **self._parameters)
        else:
            if not isinstance(name, str) or name in CATALOGUE or not callable(function):
                raise InputError(
                    "your own activation needs a new name and a function: "
                    "Activation('hardtanh', lambda t: np.clip(t, -1, 1))"
                )
            if torch_modules.is_module(function):
                function = torch_modules.ModuleFunction(function)
            self._parameters = _checked(name, parameters, _STATED)
            self._formulas = from_function(name, function, **self._parameters)
        self._name = name
        self._function = function

    @property
    def name(self) -> str:
        return self._name

    @property
    def parameters(self) -> Mapping[str, float]:
        return FrozenDict(self._parameters)

    def __call__(self, t: ArrayLike, scale: ArrayLike = 1.0) -> Array:
        """σ_s(t), with `t` and `scale` broadcast together. Scales 0 and inf give the limits."""
        scales = real_array(scale, "scale")
        if not (scales >= 0).all():
            raise InputError("a scale must lie in [0, ∞]; to mirror a neuron, negate its input")
        values = real_array(t, "t")
        try:
            values, scales = np.broadcast_arrays(values, scales)
        except ValueError as error:
            raise InputError(
                f"t has shape {values.shape} but scale has {scales.shape}; "
                "pass one scale, or one for each entry or column of t"
            ) from error
        return normalized(self._formulas, np.atleast_1d(values), scales).reshape(values.shape)

    def __repr__(self) -> str:
        settings = "".join(f", {key}={value!r}" for key, value in self._parameters.items())
        return f"Activation({self._name!r}{', <function>' if self._function else ''}{settings})"

    def __str__(self) -> str:
        settings = ", ".join(f"{key}={value:g}" for key, value in self._parameters.items())
        return f"{self._name}({settings})" if settings else self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash((self._name, *self._parameters.items()))

    def __getstate__(self) -> tuple[str, Function | None, dict[str, float]]:
        return self._name, self._function, self._parameters

    def __setstate__(self, state: tuple[str, Function | None, dict[str, float]]) -> None:
        name, function, parameters = state
        Activation.__init__(self, name, function, **parameters)


@lru_cache
def _built_in(name: str, **parameters: float) -> Formulas:
    """One object for each, so that tables made for it serve every solve."""
    return CATALOGUE[name].build(**parameters)


def _checked(name: str, parameters: Mapping[str, Any], known: list[str]) -> dict[str, float]:
    checked: dict[str, float] = {}
    for key, value in parameters.items():
        if key not in known:
            takes = ", ".join(known) or "no parameters"
            raise InputError(
                f"activation {name!r} takes {takes}; leave out " + spelled(repr(key), f"--{key}")
            )
        if key == "m":
            checked[key] = as_count(value, spelled("the power m", "--m"), 1, _HIGHEST_POWER)
        else:
            checked[key] = as_number(value, option(key), low=0.0, strict=key != "alpha")
    return checked


def _of_module(module: Any) -> Activation:
    if (known := torch_modules.built_in(module)) is not None:
        name, parameters = known
        return Activation(name, None, **parameters)
    if (centred := torch_modules.centred_form(module)) is not None:
        raise InputError(
            f"{module} has σ(0) ≠ 0, so σ(st)/s blows up as s → 0; for σ(t) − σ(0), pass "
            + option("activation", centred)
        )
    name = type(module).__name__
    return Activation(name.title() if name in CATALOGUE else name, module)


def as_activation(activation: str | Activation | Callable[[Any], Any]) -> Activation:
    """From a name, or from a PyTorch module."""
    if torch_modules.is_module(activation):
        return _of_module(activation)
    if callable(activation) and not isinstance(activation, Activation):
        raise InputError("wrap your function: activation=varspace.Activation('name', function)")
    return activation if isinstance(activation, Activation) else Activation(activation)


def formulas_of(activation: Activation) -> Formulas:
    """The inner workings, which are not part of the public class."""
    return activation._formulas


def is_built_in(activation: Activation) -> bool:
    return activation._function is None


def normalized(sigma: Formulas, t: Array, scales: Array) -> Array:
    """σ_s(t) for scales that broadcast to the shape of t."""
    if sigma.degree is not None:
        return sigma.value(t)
    with np.errstate(all="ignore"):
        z = scales * t
        size = np.abs(z)
        values = sigma.value(np.clip(z, -_ASYMPTOTIC, _ASYMPTOTIC)) / scales
    # Written so that the NaN of 0·∞ counts as small, where t = 0 gives 0.
    small = ~(size >= sigma.linear_below)
    large = size > _ASYMPTOTIC
    if small.any():
        values[small] = kink(sigma.at_zero, t[small])
    if large.any():
        limit = kink(sigma.at_infinity, t[large])
        values[large] = np.where(limit != 0, limit, values[large])
    return values
