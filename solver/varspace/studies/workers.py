"""Run tasks through joblib, whatever its backend, and outlive a worker that dies."""

import itertools
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from varspace.common import checks
from varspace.common.lifeline import lifeline, start_worker
from varspace.common.messages import option
from varspace.common.progress import Reading, bar, is_watched, minutes_and_seconds
from varspace.common.search_path import safe_children
from varspace.common.threads import on_one_core

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_WORKERS = 100_000  # more than any cluster has, so a typing error
_MOST_QUEUED = 10_000  # tasks at a Dask scheduler: enough to fill a cluster, and quick to submit


def count_workers(workers: int | None) -> int:
    """None follows `joblib.parallel_config`, and without one takes every core."""
    if workers is not None:
        return checks.as_count(workers, option("workers"), 1, _MOST_WORKERS)
    return effective_n_jobs(get_active_backend()[1] or -1)


def as_they_finish(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Generator[tuple[int, Result | None], None, None]:
    """Each task's index and result. The result is None if the task kills its worker."""
    pending = dict(enumerate(tasks))
    backend = get_active_backend()[0]
    if type(backend).__name__ == "DaskDistributedBackend":  # by name, since Dask is optional
        yield from _on_dask(backend.client, work, pending)
        return
    workers = min(workers, max(2, len(tasks)))  # one worker would mean this process
    while pending:
        try:
            with closing(_run(work, pending.copy(), workers)) as results:
                for index, result in results:
                    del pending[index]
                    yield index, result
        except BrokenExecutor:
            # The pool cannot tell which task did it, so those in flight run again one by one.
            for index in list(pending)[: 2 * workers]:
                try:
                    (finished,) = _run(work, {index: pending.pop(index)}, workers)
                except BrokenExecutor:
                    finished = (index, None)
                yield finished


def _on_dask(
    client: Any, work: Callable[[Any], Any], tasks: dict[int, Any]
) -> Generator[tuple[int, Any], None, None]:
    """Through the client itself, since joblib waits for ever on a task that Dask has given up."""
    from distributed import KilledWorker, as_completed

    waiting = iter(tasks.items())
    running = dict[Any, int]()
    finished = as_completed(loop=client.loop)
    suspects = []

    def submit(count: int) -> None:
        for index, task in itertools.islice(waiting, count):
            future = client.submit(
                partial(_on_one_core, work, task), key=f"varspace-{uuid.uuid4().hex}"
            )
            running[future] = index
            finished.add(future)

    # Dask blames every task that a worker was running when it died.
    is_blame_shared = len(tasks) > 1 and max(client.nthreads().values(), default=1) > 1
    try:
        submit(_MOST_QUEUED)
        for future in finished:
            index = running.pop(future)
            submit(1)
            try:
                result = future.result()
            except KilledWorker:
                result = None
            if result is None and is_blame_shared:
                suspects.append(index)
            else:
                yield index, result
    finally:
        client.cancel(list(running))
    for index in suspects:
        yield from _on_dask(client, work, {index: tasks[index]})


def _pool() -> dict[str, Any]:
    """The arguments of `Parallel` that choose and prepare local processes."""
    backend = get_active_backend()[0]
    if not isinstance(backend, LokyBackend | MultiprocessingBackend):
        return {}
    # multiprocessing's pool gives no result before the last, and hangs if a worker dies.
    chosen = backend if isinstance(backend, LokyBackend) else "loky"
    return {"backend": chosen, "initializer": start_worker, "initargs": (lifeline(),)}


def _run(
    work: Callable[[Any], Any], tasks: dict[int, Any], workers: int
) -> Generator[tuple[int, Any], None, None]:
    pool = _pool()
    # Batches are sized by past tasks, and would hold rows back when slow ones follow quick ones.
    parallel = Parallel(
        workers, return_as="generator_unordered", batch_size=1, max_nbytes=None, **pool
    )
    # For the whole run, since loky replaces a worker that has grown large.
    with safe_children() if pool and workers > 1 else nullcontext():
        results = parallel(delayed(_numbered)(work, index, task) for index, task in tasks.items())
        try:
            for result in results:  # noqa: UP028, since `yield from` would close it too early
                yield result
        finally:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="joblib")  # about tasks that we cancel
                results.close()


def _numbered(work: Callable[[Any], Any], index: int, task: Any) -> tuple[int, Any]:
    return index, _on_one_core(work, task)


def _on_one_core(work: Callable[[Any], Any], task: Any) -> Any:
    with on_one_core():
        return work(task)


def wants_progress(progress: bool | None) -> bool:
    """None means on a terminal or in a notebook."""
    if progress is not None:
        return checks.as_flag(progress, "progress")
    return is_watched()


@contextmanager
def progress_bar(shown: bool, total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """A function that counts one more solve, with a remark."""
    started = monotonic()
    remarks: list[str] = []

    def read() -> Reading:
        count = done + len(remarks)
        parts = [f"{count}/{total} solves"]
        if remarks:
            left = (monotonic() - started) / len(remarks) * (total - count)
            parts += [f"about {minutes_and_seconds(left)} left", remarks[-1]]
        return Reading(count / max(total, 1), ", ".join(filter(None, parts)))

    with bar(read, shown):
        yield remarks.append
