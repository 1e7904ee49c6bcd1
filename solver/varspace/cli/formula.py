"""A function typed as a formula. It is parsed and interpreted, and never run as code."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError

Term = Callable[[Array], Any]  # of the points, one in each row

_INPUT = re.compile(r"x([1-9][0-9]{0,5})?")
_CONSTANTS = {"pi": np.pi, "e": np.e}
_OF_ONE: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "sign": np.sign,
    "relu": lambda t: np.maximum(t, 0.0),
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "arctan": np.arctan,
    "tanh": np.tanh,
    "floor": np.floor,
}
_OF_SEVERAL: dict[str, Callable[[Any, Any], Any]] = {"max": np.maximum, "min": np.minimum}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
FUNCTIONS = (*_OF_ONE, *_OF_SEVERAL)


class Formula:
    """A function of the points. `d` is the number of the last input that it names."""

    def __init__(self, text: str) -> None:
        self.d = 1
        source = text.strip().replace("^", "**").replace("−", "-")
        try:
            self._term = self._parsed(ast.parse(source, mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise InputError(
                f"cannot read the formula {text!r}; write it as in 'max(0, 1 - 2*abs(x))'"
            ) from None

    def __call__(self, X: Array) -> Array:
        with np.errstate(all="ignore"):  # the study names a point at which it is not finite
            return np.broadcast_to(self._term(X), len(X))

    def _parsed(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as value):
                number = float(value)
                return lambda _: number
            case ast.Name(id=name) if name in _CONSTANTS:
                return lambda _: _CONSTANTS[name]
            case ast.Name(id=name) if _INPUT.fullmatch(name):
                place = int(name[1:] or 1)
                self.d = max(self.d, place)
                return lambda X: X[:, place - 1]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if type(op) in _OPERATORS:
                    return self._applied(_OPERATORS[type(op)], left, right)
            case ast.Call(ast.Name(id=name), [argument], []) if name in _OF_ONE:
                return self._applied(_OF_ONE[name], argument)
            case ast.Call(ast.Name(id=name), [_, _, *_] as arguments, []) if name in _OF_SEVERAL:
                return self._applied(lambda *values: reduce(_OF_SEVERAL[name], values), *arguments)
        raise InputError(
            f"a formula cannot hold {ast.unparse(node)!r}; use numbers, pi, e, the inputs x or "
            f"x1, x2, …, the signs + - * / ^ < <= > >=, and the functions {', '.join(FUNCTIONS)}"
        )

    def _applied(self, function: Callable[..., Any], *arguments: ast.expr) -> Term:
        terms = [self._parsed(argument) for argument in arguments]
        return lambda X: np.asarray(function(*(term(X) for term in terms)), float)
