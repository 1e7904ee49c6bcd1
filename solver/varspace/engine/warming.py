"""Helper processes that compile kernels into the cache, beside a solve or ahead of all solves."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from varspace.common.progress import Reading, bar
from varspace.common.search_path import child_environment
from varspace.common.threads import all_cores
from varspace.kernels.notice import NOTICE

_NOT_KEPT = "cannot save compiled kernels; set NUMBA_CACHE_DIR to a writable folder with free space"


def warm_up() -> None:
    """Compile every kernel that the cache lacks, on all cores, so that no later solve waits.

    Raises `OSError` if the cache cannot be written.
    """
    from varspace.kernels.ahead import all_kernels, missing

    names = all_kernels()
    wanted = missing(names)
    if not wanted:
        return
    if any(kernel.cache is None for kernel, _ in wanted):
        raise OSError(_NOT_KEPT)

    def read() -> Reading:
        done = sum(kernel.is_cached(signature) for kernel, signature in wanted)
        return Reading(done / len(wanted), f"{done}/{len(wanted)} kernels")

    NOTICE.compiling(is_kept=True)
    with bar(read, shown=None), ExitStack() as stack:
        count = min(all_cores(), len(wanted))
        for helper in [_start_helper(names, stack) for _ in range(count)]:
            if helper is not None:
                helper.wait()
        # Another program may be compiling some. If a helper has failed, this shows why.
        for kernel, signature in missing(names):
            kernel.compile(signature)
            if not kernel.is_cached(signature):
                raise OSError(_NOT_KEPT)


@contextmanager
def compiled_alongside(names: list[str]) -> Iterator[None]:
    """The block is likely to end with these kernels. If it has to compile any at all, a helper
    begins with these at once. A warm cache thus costs nothing."""
    waiting = names.copy()
    with ExitStack() as stack:

        def start() -> None:
            from varspace.kernels.ahead import missing

            if all_cores() > 1 and missing(waiting):
                _start_helper(waiting, stack)
            waiting.clear()

        stack.enter_context(NOTICE.heard_by(start))
        yield


def _start_helper(names: list[str], stack: ExitStack) -> "subprocess.Popen[bytes] | None":
    """It ends with the stack at the latest. Whatever it leaves undone is compiled on first use."""
    if not sys.executable or getattr(sys, "frozen", False):  # that would not be Python
        return None
    with suppress(OSError):
        helper = subprocess.Popen(
            [sys.executable, "-m", "varspace.kernels.ahead", *names],
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        stack.callback(helper.wait)
        stack.callback(helper.kill)
        return helper
    return None
