"""Consoles, locales, builds of BLAS, an early Ctrl-C, and input too large to copy."""

import contextlib
import io
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import ThreadpoolController

import varspace
from varspace import InputError, Network, theory
from varspace.cli import main
from varspace.common import threads
from varspace.estimators import VariationRegressor
from varspace.export import to_plain


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii", "utf-8"])
def test_results_print_on_any_console(encoding):
    fit = varspace.solve([0, 0.5, 1], [0, 1, 0])
    limiting = Network("gelu", [[[1.0]]], [0.0], [[np.inf]], [1.0])
    results = (
        fit, varspace.verify(fit), to_plain(limiting, error=1e-3, box=(0, 1)),
        theory.generalisation_bound(fit, delta=0.05, input_radius=1),
    )  # fmt: skip
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with contextlib.redirect_stdout(console):
        print(*results, fit.summary())
    text = console.buffer.getvalue().decode(encoding)
    assert ("‖w‖" if encoding == "utf-8" else "||w||_2") in text
    assert "\\u" not in text


def test_names_survive_in_csv_under_any_locale(tmp_path):
    (tmp_path / "data.csv").write_text("α,β\n0,0\n0.5,1\n1,0\n", encoding="utf-8")
    script = """
from varspace import studies
from varspace.cli import main
for command in ("predict fit.json data.csv", "minimisers fit.json"):
    assert main(command.split()) == main([*command.split(), "--out", command[0] + ".csv"]) == 0
family = lambda n, d, random: (range(n), range(n))
family.__name__ = chr(945)
studies.widths(2, family=family, trials=1, workers=1, out="s.csv")
"""
    assert main(["fit", str(tmp_path / "data.csv"), "--out", str(tmp_path / "fit.json")]) == 0
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | locale
    )
    assert printed.decode().count("α,") == 2
    for name in "pms":
        assert "α," in (tmp_path / f"{name}.csv").read_text(encoding="utf-8")


INTERRUPTED_IMPORT = """
import runpy, signal, sys

class Impatient:
    def find_spec(self, name, *_):
        if name == module:
            signal.raise_signal(signal.SIGINT)

module, sys.argv[1] = sys.argv[1], "--help"
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Impatient())
runpy.run_module("varspace", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["varspace.cli.console", "numpy"])
def test_ctrl_c_during_the_imports_shows_no_traceback(module):
    run = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT, module], capture_output=True)
    assert (run.returncode, run.stdout) == (130, b"")
    assert run.stderr.strip() in (b"", b"varspace: interrupted")


class Blas:
    """Stands for a library whose limit is kept in `store`."""

    user_api, prefix, internal_api, filepath = "blas", "libblas", "blas", "libblas.so"

    def __init__(self, store):
        self.store = store

    def get_num_threads(self):
        return getattr(self.store, "limit", 8)

    def set_num_threads(self, limit):
        self.store.limit = limit

    def info(self, *_, **__):
        names = ("user_api", "prefix", "internal_api", "filepath", "num_threads")
        return {name: getattr(self, name) for name in names}

    num_threads = property(get_num_threads)


@pytest.mark.parametrize("store", [threading.local, SimpleNamespace], ids=["thread", "process"])
def test_overlapping_solves_each_have_one_blas_thread(store, monkeypatch):
    blas, controller = Blas(store()), ThreadpoolController()
    controller.lib_controllers = [blas]
    monkeypatch.setattr(threads, "_controller", lambda: controller)
    first, second = threads.one_blas_thread(), threads.one_blas_thread()
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:

        def limits():
            return [pool.submit(blas.get_num_threads).result() for pool in (a, b)]

        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        assert limits() == [1, 1]
        a.submit(first.__exit__, None, None, None).result()
        assert limits() == [8 if store is threading.local else 1, 1]
        b.submit(second.__exit__, None, None, None).result()
        assert limits() == [8, 8]


def huge(*shape):
    return np.broadcast_to(np.float32(1), shape)


ONE_INPUT = Network("relu", [[[1.0]]], [0.0], [[1.0]], [1.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: varspace.solve(huge(10**7), huge(10**7)), "limit of 1,000,000"),
        (lambda: varspace.solve(range(10**7), range(10**7)), "limit of 1,000,000"),
        (lambda: varspace.solve(huge(10**6, 100), huge(10**6)), "limit of 100,000"),
        (lambda: varspace.solve([[0.0] * 10**4] * 1000, [0] * 1000), "limit of 500"),
        (lambda: varspace.solve(sparse.coo_array((10**6, 400)), [0]), "limit of 100,000"),
        (lambda: varspace.solve(huge(200, 200, 200), [0]), "has shape"),
        (lambda: varspace.solve([0, 1], huge(10**7)), "y has 10000000"),
        (lambda: varspace.penalty_path([0, 1], [0, 1], range(1, 10**7)), "10,000"),
        (lambda: varspace.prune(ONE_INPUT, huge(10**7)), "past the limit"),
        (lambda: varspace.Grid().build(huge(10**7)), "past the limit"),
        (lambda: theory.rademacher(huge(10**7)), "past the limit"),
        (lambda: VariationRegressor().fit(range(10**7), range(10**7)), "past the limit"),
        (lambda: ONE_INPUT(sparse.coo_array((10**5, 10**4))), "past the limit"),
    ],
)
def test_input_past_a_limit_is_refused_before_it_is_copied(call, message):
    assert varspace.solve  # loaded before memory is counted
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
