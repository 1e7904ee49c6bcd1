"""Keep the current folder off the path of the Python processes that we start.

`python -m` and `python -c` look there first, and would run a random.py beside the user's data.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SWITCH = "PYTHONSAFEPATH"
_OURS = "varspace"  # any text turns the switch on; this one tells that the user did not

_lock = threading.Lock()
_holders: list[object] = []


def child_environment() -> dict[str, str]:
    """For a process that finds varspace and its dependencies where this one did."""
    # A relative entry, such as the "" of an interactive session, follows the current folder.
    folders = [entry for entry in map(str, sys.path) if os.path.isabs(entry)]
    home = str(Path(__file__).parents[2])
    if home not in folders:
        folders.insert(0, home)
    return os.environ | {_SWITCH: _OURS, "PYTHONPATH": os.pathsep.join(folders)}


@contextmanager
def safe_children() -> Iterator[None]:
    """For processes that a library starts, which take no flags from us but inherit the switch."""
    holder = object()
    with _lock:
        _holders.append(holder)
        if not os.environ.get(_SWITCH):
            os.environ[_SWITCH] = _OURS
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                restore_environment()


def restore_environment() -> None:
    """A worker calls this once it has started, since the user's own scripts need their folder."""
    if os.environ.get(_SWITCH) == _OURS:
        del os.environ[_SWITCH]
