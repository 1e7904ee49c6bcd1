"""A study records which solves the time limit ended, and warns of them once."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from varspace.common.errors import StoppedWarning
from varspace.common.messages import option
from varspace.studies.table import Row


def unannounced() -> AbstractContextManager[Any]:
    """For each solve, wherever it runs; and around them all, since threads share the filters."""
    return warnings.catch_warnings(action="ignore", category=StoppedWarning)


def announce(rows: Iterable[Row]) -> None:
    """Warn the caller of the function that calls this."""
    statuses = [row["status"] for row in rows]
    if count := statuses.count("stopped"):
        message = (
            f"the time limit ended {count:,} of {len(statuses):,} solves, whose rows have the "
            "status 'stopped'; raise " + option("time_limit")
        )
        warnings.warn(StoppedWarning(message), stacklevel=3)
