"""A back end that nothing can interrupt runs in a process of its own, which can be ended."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from varspace.common.clock import Clock
from varspace.common.search_path import child_environment
from varspace.common.threads import one_blas_thread
from varspace.master.form import Form, Point, SolverFailure

Solver = Callable[[Form, float, Clock], Point]

_POLLING_SECONDS = 0.05  # the longest that the clock goes unread


def solved_apart(solver: Solver, form: Form, accuracy: float, clock: Clock) -> Point:
    """The process is gone when this returns or raises."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "programme")
        file.write_bytes(pickle.dumps((solver, form, accuracy, clock.allowance)))
        with subprocess.Popen(
            [sys.executable, "-m", __name__, file],
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                while process.poll() is None:
                    clock.check()
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLLING_SECONDS)
            finally:
                process.kill()
                process.wait()
        if process.returncode:
            raise SolverFailure(f"the back end's process ended with status {process.returncode}")
        return pickle.loads(file.read_bytes())


def _serve(file: Path) -> None:
    solver, form, accuracy, seconds = pickle.loads(file.read_bytes())
    with one_blas_thread():
        file.write_bytes(pickle.dumps(solver(form, accuracy, Clock(seconds))))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
