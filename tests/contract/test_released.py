"""Whatever a release offered still works: names, signatures, flags and the keys of --json."""

import json
import re
import tomllib

import pytest

import surface
import varspace
from cases import ROOT

RECORDS = sorted((ROOT / "tests/released").glob("*.json"))
SETTINGS = ("Absolute", "Hinge", "Logistic", "Margin", "Polynomial", "Squared", "Within")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=RECORDS, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


def public(default):
    """A class is the same default in whichever private module it is defined."""
    return default and re.sub(r"<class 'varspace\.[\w.]*\.(\w+)'>", r"\1", default)


def broken_calls(old, new):
    """How a call that suited the old parameters could fail, or mean something else."""
    if old is None:
        return []
    by_name = {name: (kind, default) for name, kind, default in new or []}
    faults = []
    for place, (name, kind, default) in enumerate(old):
        if name not in by_name:
            faults.append(f"{name} is gone")
        elif kind in POSITIONAL and [entry[:2] for entry in new[place:][:1]] != [[name, kind]]:
            faults.append(f"{name} has moved")
        elif default is not None and public(by_name[name][1]) != public(default):
            faults.append(f"the default of {name} has changed")
    known = {name for name, _, _ in old}
    return faults + [
        f"{name} is newly required"
        for name, (kind, default) in by_name.items()
        if name not in known and default is None and not kind.startswith("VAR")
    ]


@pytest.mark.parametrize(
    ("new", "count"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, 0),
        (lambda a, *, c=2: 0, 1),
        (lambda a, *, b=1, c=2: 0, 1),
        (lambda a, b=2, *, c=2: 0, 1),
        (lambda a, b=1, *, c=2, d: 0, 1),
    ],
)
def test_a_changed_signature_is_noticed(new, count):
    old = surface.parameters(lambda a, b=1, *, c=2: 0)
    assert len(broken_calls(old, surface.parameters(new))) == count


def test_the_first_release_is_on_record():
    assert "1e644db" in [path.stem for path in RECORDS]


def documented(name, record):
    """Of a loss or a free part, the manual shows only the constructor and its arguments."""
    if name == "varspace.NumericalError":  # the changelog has the upgrade step
        return record | {"bases": ["Exception"]}
    if name.endswith(("VariationRegressor", "VariationClassifier")):  # and for this default
        parameters = [
            [argument, kind, repr("auto") if argument == "penalty" else default]
            for argument, kind, default in record["parameters"]
        ]
        return record | {"parameters": parameters}
    if name.removeprefix("varspace.") not in SETTINGS:
        return record
    arguments = {entry[0] for entry in record["parameters"]}
    return record | {"members": {k: v for k, v in record["members"].items() if k in arguments}}


def test_names_and_signatures(released):
    present = surface.names()
    for name, old in released["names"].items():
        new = present[name]
        old = documented(name, old)
        assert not broken_calls(old.get("parameters"), new.get("parameters")), name
        for part in ("bases", "entries", "members"):
            assert set(old.get(part, ())) <= set(new.get(part, ())), name
        for member, parameters in old.get("members", {}).items():
            assert not broken_calls(parameters, new["members"][member]), f"{name}.{member}"


def test_flags(released):
    present = surface.flags()
    for flag, old in released["flags"].items():
        new = present[flag]
        assert (new["values"], new["default"]) == (old["values"], old["default"]), flag
        assert set(old["choices"]) <= set(new["choices"]) or not new["choices"], flag
        assert old["choices"] or not new["choices"], flag
    commands = {flag.split()[0] for flag in released["flags"]}
    for flag, new in present.items():
        if new["required"] and flag.split()[0] in commands:
            assert released["flags"][flag]["required"], flag


def test_json_keys(released):
    present = surface.json_keys()
    for command, keys in released["json"].items():
        assert set(keys) <= set(present[command]), command


def test_the_version_is_the_one_that_was_built():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert varspace.__version__ == project["version"]
