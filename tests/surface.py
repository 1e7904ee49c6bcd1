"""The public surface, as data. `python tests/surface.py FILE` records it for a release."""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import varspace
from varspace import cli

MODULES = ("", ".cli", ".estimators", ".export", ".plots", ".studies", ".tables", ".theory")

RESIDUAL = (
    "residual --a 0.5 --b 0.5 --frobenius-a 1 --frobenius-b 1 --width 3 --output-norm 1 "
    "--input-radius 1 --n 1e5 --delta 0.05"
)
JSON_COMMANDS = (
    "fit data.csv --out fit.json",
    "fit data.csv --depth 3 --all-depths",
    "verify fit.json",
    "path data.csv --count 2",
    "minimisers fit.json",
    "widths --n 3 --trials 1 --workers 1",
    "widths --n 3 --search 1 --workers 1",
    "trained net.npz data.csv --x a --activation relu",
    "rademacher data.csv --x a",
    RESIDUAL,
)


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def members(cls):
    """Its own attributes, each with its parameters if it is a method."""
    names = {field.name for field in dataclasses.fields(cls)} if is_record(cls) else set()
    for base in cls.__mro__:
        names |= set(vars(base)) if base.__module__.startswith("varspace") else set()
    public = sorted(name for name in names if not name.startswith("_") or name == "__call__")
    found = {name: getattr(cls, name, None) for name in public}
    return {name: parameters(m) if inspect.isfunction(m) else None for name, m in found.items()}


def is_record(cls):
    return dataclasses.is_dataclass(cls)


def described(thing):
    if inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__mro__ if base.__module__ == "builtins"]
        bases += [base.__name__ for base in thing.__mro__ if base.__name__ in varspace.__all__]
        # A Solution is made by solve or load, never by its constructor.
        made = None if thing is varspace.Solution else parameters(thing.__init__)
        return {"bases": sorted(bases), "parameters": made, "members": members(thing)}
    if callable(thing):
        return {"parameters": parameters(thing)}
    return {"entries": list(thing)} if not isinstance(thing, str) else {}


def names():
    modules = [importlib.import_module(f"varspace{suffix}") for suffix in MODULES]
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    found["the report of verify"] = type(varspace.verify(varspace.solve([0, 1], [0, 1])))
    return {name: described(thing) for name, thing in found.items()}


def flags():
    (commands,) = (a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{command} {flag}": {
            "values": action.nargs,
            "default": repr(action.default),
            "required": action.required,
            "choices": list(action.choices or []),
        }
        for command, parser in {"varspace": cli._parser(), **commands.choices}.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
        if not isinstance(action, argparse._SubParsersAction)
    }


def keys(document, prefix=""):
    if isinstance(document, list):
        return {key for entry in document for key in keys(entry, prefix)}
    if not isinstance(document, dict):
        return set()
    return {
        key
        for name, entry in document.items()
        for key in (prefix + name, *keys(entry, f"{prefix}{name}."))
    }


def json_keys():
    found = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data.csv").write_text("a,b\n-1,0.5\n0,0.25\n1,-0.75\n")
        np.savez("net.npz", W1=[[1], [2]], W2=[4, -1])
        for command in JSON_COMMANDS:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert cli.main([*command.split(), "--json"]) == 0
            found[command] = sorted(keys(json.loads(printed.getvalue())))
    return found


if __name__ == "__main__":
    sections = {"names": names(), "flags": flags(), "json": json_keys()}
    blocks = (
        f'"{title}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for title, entries in sections.items()
    )
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")
