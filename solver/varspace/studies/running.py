"""How every study runs: solve what its file lacks, and record each solve as it ends."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from varspace.common.errors import InputError, Interrupted
from varspace.io.output import PathLike
from varspace.model.activations.activation import Activation
from varspace.results.solution import Solution
from varspace.studies.journal import Journal
from varspace.studies.networks import Networks
from varspace.studies.table import FAILED, Layout, Row
from varspace.studies.trial import stops_unannounced
from varspace.studies.workers import as_they_finish, count_workers, progress_bar, wants_progress

Result = TypeVar("Result")
Identity = tuple[Any, ...]

_DIED = "the worker process died, perhaps for lack of memory"


class Job(Protocol):
    """One solve. It may be sent to another process."""

    @property
    def activation(self) -> Activation: ...

    def settings(self) -> Row:
        """The cells of its row that are known beforehand."""

    def run(self) -> tuple[Row, Solution | None]:
        """Its row, and the network unless it failed."""


class Plan(ABC, Generic[Result]):
    """The jobs of one study in the order of their starts, and what to make of their rows."""

    layout: Layout
    jobs: Mapping[Identity, Job]
    shared: Row  # the cells that all rows of one file have in common

    @abstractmethod
    def difference(self, row: Row) -> str | None:
        """What else shows that a row on file is from another study, if anything does."""

    @abstractmethod
    def on_file(self, rows: Iterable[Row]) -> tuple[Sequence[Row], Sequence[str]]:
        """The rows as the file holds them, and columns that also serve every job."""

    @abstractmethod
    def result(self, rows: Iterable[Row], networks: Networks) -> Result: ...


def run(
    plan: Plan[Result],
    *,
    out: PathLike | None,
    keeps_networks: bool,
    workers: int | None,
    progress: bool | None,
) -> Result:
    """Only this process writes files. Ctrl-C raises `Interrupted` with the result so far."""
    workers = count_workers(workers)
    shown = wants_progress(progress)
    with ExitStack() as stack:
        journal = None if out is None else stack.enter_context(closing(Journal(out, plan.layout)))
        record = _Record(plan, journal, keeps_networks)
        pending = [job for identity, job in plan.jobs.items() if not record.is_done(identity)]
        done = len(plan.jobs) - len(pending)
        advance = stack.enter_context(progress_bar(shown, len(plan.jobs), done))
        stack.enter_context(stops_unannounced())
        work = partial(_outcome, keeps_networks)
        outcomes = stack.enter_context(closing(as_they_finish(work, pending, workers)))
        failed = 0
        try:
            for index, outcome in outcomes:
                row, fit = outcome or (_death_of(pending[index]), None)
                record.add(row, fit)
                failed += row["status"] == FAILED
                advance(f"{failed} failed" if failed else "")
        except KeyboardInterrupt:
            raise Interrupted(record.result()) from None
        if pending:
            record.rewrite()
    return record.result()


def _outcome(keeps_networks: bool, job: Job) -> tuple[Row, Solution | None]:
    row, fit = job.run()
    return row, fit if keeps_networks else None


def _death_of(job: Job) -> Row:
    return job.settings() | {"status": FAILED, "error": _DIED}


class _Record(Generic[Result]):
    """The rows and the networks so far, with those of earlier runs."""

    def __init__(self, plan: Plan[Result], journal: Journal | None, keeps_networks: bool) -> None:
        self._plan = plan
        self._journal = journal
        self._keeps_networks = keeps_networks
        self._rows = {} if journal is None else _resumed(journal, plan)
        activations = (job.activation for job in plan.jobs.values())
        path = None if journal is None else journal.name
        self._networks = Networks(plan.layout, path, activations)
        if keeps_networks:
            self._networks.prepare()
        self.rewrite()

    def is_done(self, identity: Identity) -> bool:
        """A row that lacks its network is solved again, and stands until then."""
        row = self._rows.get(identity)
        if row is None:
            return False
        return row["status"] == FAILED or not self._keeps_networks or self._networks.has(row)

    def add(self, row: Row, fit: Solution | None) -> None:
        """In this order, a kill at any moment leaves a row with its own network or with none."""
        identity = self._plan.layout.identity(row)
        if row["status"] == FAILED and identity in self._rows:
            return  # it was solved again only for its network, and the earlier row says more
        self._networks.discard(row)
        self._rows[identity] = row
        if self._journal is not None:
            self._journal.append(row)
        if fit is not None:
            self._networks.write(row, fit)

    def rewrite(self) -> None:
        if self._journal is not None:
            self._journal.rewrite(*self._plan.on_file(self._rows.values()))

    def result(self) -> Result:
        """Of the plan's own rows, though the file may hold more."""
        rows = [self._rows[identity] for identity in self._plan.jobs if identity in self._rows]
        return self._plan.result(rows, self._networks)


def _resumed(journal: Journal, plan: Plan[Any]) -> dict[Identity, Row]:
    """The rows on file, if they come from this study or from one that differs only in extent."""
    rows = {}
    for row in journal.read():
        if difference := _other_option(row, plan.shared) or plan.difference(row):
            raise InputError(
                f"{journal.name} holds a study with {difference}, and is left as it is; "
                "repeat that study's settings to resume it, or choose another path"
            )
        rows[plan.layout.identity(row)] = row
    return rows


def _other_option(row: Row, shared: Row) -> str | None:
    for name, value in shared.items():
        if row.get(name) != value:
            return f"{name} {row.get(name)}, not {value}"
    return None
