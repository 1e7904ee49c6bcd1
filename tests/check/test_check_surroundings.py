"""The checker's answer depends neither on other threads, nor on python-flint's settings, nor -O."""

import ast
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from flint import arb, ctx

from cases import ROOT
from varspace import NumericalError, solve, verify
from varspace.check.core.activations import activation
from varspace.check.core.errors import CheckerFault
from varspace.check.core.precision import precision

PACKAGE = ROOT / "solver/varspace"


@pytest.fixture(scope="module")
def fit():
    return solve([-1, -0.3, 0.1, 0.7, 1], [0.2, 1, -0.4, 0.3, 0])


def printed_by(program, *flags):
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    command = [sys.executable, *flags, "-c", program]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_the_checker_imports_only_numpy_flint_and_itself():
    allowed = {"numpy", "flint", *sys.stdlib_module_names}
    for path in (PACKAGE / "check").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [node.module] if isinstance(node, ast.ImportFrom) else []
            names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in names:
                assert name.split(".")[0] in allowed or name.startswith("varspace.check"), name


def test_the_checker_and_the_manual_have_the_same_lemmas():
    pages = (ROOT / "docs/mathematics").glob("*.md")
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    stated = re.findall(r"(?m)^\*\*Lemma (\d+\.\d+)", manual)
    code = "".join(path.read_text(encoding="utf-8") for path in (PACKAGE / "check").rglob("*.py"))
    assert len(stated) == len(set(stated))
    assert set(re.findall(r"Lemma\s+(\d+\.\d+)", code)) == set(stated)


def test_the_checker_has_no_assert():
    for path in (PACKAGE / "check").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        assert not any(isinstance(node, ast.Assert) for node in nodes), path


def test_one_file_touches_the_settings_of_flint():
    importers = [
        path.name
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module == "flint"
        if "ctx" in [alias.name for alias in node.names]
    ]
    assert importers == ["precision.py"]


def test_checks_in_threads_agree_with_one_alone(fit):
    alone = verify(fit, exact=True).enclosure
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = set(pool.map(lambda _: verify(fit, exact=True).enclosure, range(16)))
    finally:
        sys.setswitchinterval(interval)
    assert found == {alone}
    assert (ctx.prec, ctx.cap) == (53, 10)


def test_a_check_that_waits_for_its_turn_keeps_its_time_limit(fit):
    with ThreadPoolExecutor(1) as pool, precision(99):
        report = pool.submit(verify, fit, exact=True, time_limit=0.5).result(timeout=60)
        assert ctx.prec == 99
    assert "time ran out" in str(report)


def test_a_failed_check_gives_up_its_turn():
    with pytest.raises(ZeroDivisionError), precision(99):
        raise ZeroDivisionError
    seen = []
    other = threading.Thread(target=precision(77)(lambda: seen.append(ctx.prec)), daemon=True)
    other.start()
    other.join(60)
    assert (seen, ctx.prec) == ([77], 53)


def test_your_own_settings_change_no_table_and_are_kept():
    program = """
from flint import ctx
ctx.prec, ctx.cap = {}
from varspace.check.core.activations import activation
from varspace.check.arguments.boxes.table import table_of
for name, parameters in [("arctan", None), ("softplus", None), ("elu", dict(alpha=0.3))]:
    sigma = activation(name, parameters)
    print(sigma.variation, table_of(sigma).floors.tolist())
print(ctx.prec, ctx.cap)
"""
    usual = printed_by(program.format((53, 10))).splitlines()
    coarse = printed_by(program.format((5, 2))).splitlines()
    assert coarse == [*usual[:-1], "5 2"]


def test_a_series_that_is_cut_short_is_refused():
    with precision(53), pytest.raises(CheckerFault, match="10 terms"):
        activation("gelu", {}).gap_series(arb(1), 1, 11)


def test_crossed_ends_are_an_error_of_verify(fit, monkeypatch):
    monkeypatch.setattr("varspace.check.core.losses.Within.upper_end", lambda *_: 0.0)
    with pytest.raises(NumericalError, match="checker is at fault"):
        verify(fit, exact=True)


def test_crossed_ends_are_refused_without_assertions():
    program = """
import varspace, varspace.check.core.losses
varspace.check.core.losses.Within.upper_end = lambda *_: 0.0
try:
    varspace.verify(varspace.solve([0, 1, 2], [0, 1, 0]), exact=True)
except varspace.NumericalError as error:
    print(error)
"""
    assert "its ends have crossed" in printed_by(program, "-O")
