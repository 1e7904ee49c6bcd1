"""When Numba loads, and how its cache behaves, each in a new process."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import varspace

CALLER = """
from varspace.kernels.callee import value
from varspace.kernels.compiler import kernel

@kernel
def call():
    return value()
"""
CALLEE = """
from varspace.kernels.compiler import kernel

@kernel
def value():
    return {}
"""
CALL = "from varspace.kernels.caller import call; print(call(), len(call.stats.cache_hits))"
OTHER_PROCESSOR = {"NUMBA_CPU_NAME": "generic"}


@pytest.fixture
def package(tmp_path):
    """A copy with no cache yet."""
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(varspace.__file__).parent, tmp_path / "varspace", ignore=ignore)
    (copy / "kernels/caller.py").write_text(CALLER)
    (copy / "kernels/callee.py").write_text(CALLEE.format(1))
    return copy


def cached(package):
    return set(package.parent.rglob("*.nb[cil]"))


def run(package, code, **variables):
    return completed(package, code, **variables).stdout.split()


def completed(package, code, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {"PYTHONPATH": str(package.parent)} | variables
    command = [sys.executable, "-B", "-W", "error", "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_import_and_help_do_not_load_numba():
    code = """
import contextlib, sys, varspace, varspace.cli
varspace.solve
with contextlib.suppress(SystemExit):
    varspace.cli.main(["--help"])
print("numba" in sys.modules)
"""
    assert run(Path(varspace.__file__).parent, code)[-1] == "False"


def test_the_cache_is_used_until_a_kernel_in_another_file_changes(package):
    assert run(package, CALL) == ["1", "0"]
    assert run(package, CALL) == ["1", "1"]
    before = cached(package)
    (package / "kernels/callee.py").write_text(CALLEE.format(2))
    assert run(package, CALL) == ["2", "0"]
    assert len(cached(package)) == len(before) == 1
    assert not cached(package) & before


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: content[::-1],
    "a hole in the machine code": lambda content: content[:400] + bytes(400) + content[800:],
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_a_miss_and_is_mended(package, kind):
    run(package, CALL)
    for file in cached(package):
        file.write_bytes(DAMAGE[kind](file.read_bytes()))
    assert run(package, CALL) == ["1", "0"]
    assert run(package, CALL) == ["1", "1"]


def test_a_file_that_can_be_neither_read_nor_replaced_is_a_miss(package):
    run(package, CALL)
    for file in cached(package):
        file.unlink()
        file.mkdir()
    assert run(package, CALL) == ["1", "0"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on the size of files")
def test_kernels_run_on_a_full_disk_and_leave_nothing_there(package):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
    assert run(package, full + CALL) == ["1", "0"]
    assert not list((package / "kernels/__pycache__").iterdir())


def test_unlike_processors_neither_use_nor_remove_each_others_files(package):
    assert run(package, CALL, **OTHER_PROCESSOR) == ["1", "0"]
    others = cached(package)
    assert run(package, CALL) == ["1", "0"]
    assert run(package, CALL, **OTHER_PROCESSOR) == ["1", "1"]
    (package / "kernels/callee.py").write_text(CALLEE.format(2))
    run(package, CALL)
    assert others < cached(package)


def test_releases_at_one_path_keep_their_files_in_a_shared_cache(package):
    def run_release(number):
        (package / "kernels/callee.py").write_text(CALLEE.format(number))
        release = f"import importlib.metadata as m; m.version = lambda name: '{number}';"
        return run(package, release + CALL, NUMBA_CACHE_DIR=str(package.parent / "shared"))

    assert [run_release(number) for number in (1, 2, 1)] == [["1", "0"], ["2", "0"], ["1", "1"]]


def test_files_of_earlier_releases_and_those_long_unused_are_removed(package):
    run(package, CALL + "; from varspace.kernels.callee import value; value()", **OTHER_PROCESSOR)
    long_ago = time.time() - 40 * 24 * 3600
    for file in cached(package):
        os.utime(file, (long_ago, long_ago))
    for suffix in ("nbi", "1.nbc"):
        (package / f"kernels/__pycache__/sets.norm_0123456789ab-12.py311.{suffix}").touch()
    before = cached(package)
    assert run(package, CALL, **OTHER_PROCESSOR) == ["1", "1"]  # uses the caller's file alone
    run(package, CALL)
    assert [file.name.split("-")[3] for file in cached(package) & before] == ["call"]


def test_a_process_whose_sources_were_replaced_leaves_the_cache_alone(package):
    upgrade = f"open({str(package / 'kernels/callee.py')!r}, 'w').write({CALLEE.format(2)!r});"
    assert run(package, "import varspace.kernels.callee;" + upgrade + CALL) == ["1", "0"]
    assert not cached(package)


def test_processes_that_compile_at_once_each_keep_their_signature(package):
    def double(value):
        return run(package, code.format(value))

    (package / "kernels/double.py").write_text(
        "from varspace.kernels.compiler import kernel\ndouble = kernel(lambda x: 2 * x)"
    )
    code = "from varspace.kernels.double import *; print(double({}), len(double.stats.cache_hits))"
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(double, [1, 1.5, 1j])) == [["2", "0"], ["3.0", "0"], ["2j", "0"]]
        assert list(pool.map(double, [1, 1.5, 1j])) == [["2", "1"], ["3.0", "1"], ["2j", "1"]]


@pytest.mark.skipif(os.name == "nt", reason="Windows does not take its cache folder from HOME")
def test_kernels_run_when_no_folder_is_writable(package):
    # Permissions do not stop root, but a file in the place of a folder stops everyone.
    (blocked := package / "kernels/__pycache__").touch()
    code = """
import numpy as np
from varspace.kernels.sets import norm
print(norm(np.array([3.0, 4.0]), 2, 2.0), norm.stats.cache_path)
"""
    homeless = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    done = completed(package, code, **homeless)
    assert done.stdout.split() == ["5.0", "None"]
    assert "Set NUMBA_CACHE_DIR" in done.stderr
    warm_up = "from varspace.cli import main; print(main(['warm-up']))"
    done = completed(package, warm_up, **homeless)
    assert done.stdout.split() == ["1"]
    assert "cannot save compiled kernels; set NUMBA_CACHE_DIR" in done.stderr


def test_only_real_compiling_is_announced_and_only_once(package):
    twice = CALL + "; from varspace.kernels.callee import value; value()"
    first = completed(package, twice)
    (line,) = first.stderr.splitlines()
    assert line.startswith("varspace is compiling. This happens once")
    assert first.stdout.split() == ["1", "0"]
    assert completed(package, twice).stderr == ""


def test_processes_that_need_one_kernel_compile_it_once(package):
    """Each waits at the barrier with the kernel in hand, so all of them find the cache empty."""
    code = """
import multiprocessing, varspace.kernels.caller as caller

def work(barrier):
    barrier.wait()
    print(caller.call(), len(caller.call.stats.cache_misses), flush=True)

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(3)
    workers = [context.Process(target=work, args=(barrier,)) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
"""
    (script := package.parent / "workers.py").write_text(code)
    done = completed(package, f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')")
    assert sorted(done.stdout.splitlines()) == ["1 0", "1 0", "1 1"]
    assert done.stderr.count("varspace is compiling") == 1


def test_a_process_that_keeps_its_turn_too_long_is_not_awaited(package):
    code = """
from varspace.kernels import compiler
from varspace.kernels.caller import call
compiler._PATIENCE = 0.1
with call.cache.turn((), 0.0):
    print(call.compile_unless_taken(()), call())
"""
    assert run(package, code) == ["False", "1"]


def test_warm_up_fills_the_cache_through_helpers(package):
    code = """
from varspace.kernels import ahead
from varspace.kernels.caller import call
import varspace
ahead.all_kernels = lambda: ["varspace.kernels.caller:call", "varspace.kernels.callee:value"]
varspace.warm_up()
print(call(), len(call.stats.cache_hits))
"""
    assert run(package, code) == ["1", "1"]
    assert len(cached(package)) == 2


def test_a_helper_compiles_what_comes_later_once_anything_must_be_compiled(package):
    code = """
import time
from varspace.engine import warming
from varspace.kernels.callee import value
from varspace.kernels.caller import call
warming.all_cores = lambda: 2
with warming.compiled_alongside(["varspace.kernels.caller:call"]):
    value()
    deadline = time.monotonic() + 100
    while not call.is_cached(()) and time.monotonic() < deadline:
        time.sleep(0.05)
print(call(), len(call.stats.cache_hits))
"""
    assert run(package, code) == ["1", "1"]


def test_the_bar_ticks_while_a_kernel_compiles(package):
    code = """
from varspace.common import progress
from varspace.engine.watch import watching
from varspace.kernels.caller import call
progress._TICK = 0.005
with watching(True):
    call()
"""
    assert completed(package, code).stderr.count(" compiling") > 3
