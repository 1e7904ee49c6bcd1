"""From a saved fit to the checker: find or make a witness, and word the checker's refusals.

The checker gets the bytes of the saved fit, and reads them by itself. So nothing that the solver or
a prover does to its own copy of the problem can reach the enclosure.
"""

import json
import math
import os
from importlib.util import find_spec
from typing import NamedTuple

from varspace.bounds.witness import NO_ARGUMENT, height_witness
from varspace.check.core.errors import OWN_ACTIVATION, BadFit, BadWitness, CheckerFault, Refusal
from varspace.common.clock import Clock
from varspace.common.errors import InputError, NumericalError
from varspace.common.messages import option
from varspace.io.output import check_writable
from varspace.results import witness_file
from varspace.results.outcome import Outcome, certificate_of, certified_problem, problem_of
from varspace.results.storage import Document, FilePath


class Enclosure(NamedTuple):
    low: float
    high: float
    reading: str = ""  # how the data were read, if not as they stand
    remark: str = ""  # why the lower end may be less than the fit states


def refuse_own_activation(document: Document) -> None:
    """Before the file is decoded, which would ask for the user's function to no purpose."""
    stored = document.get("problem")
    named = stored.get("activation") if isinstance(stored, dict) else None
    if isinstance(named, dict) and named.get("built_in") is False:
        raise _refusal(OWN_ACTIVATION)


def _refusal(cause: object) -> InputError:
    remedy = "; for the quick check, leave out " + option("exact", True)
    return InputError(f"the exact check cannot take this fit: {cause}" + remedy)


def enclosure_of(fit: Outcome, saved: bytes, path: FilePath | None, clock: Clock) -> Enclosure:
    """The witness at `path` is read if it exists, and otherwise written there."""
    if find_spec("flint") is None:
        raise InputError(
            option("exact", True) + " needs python-flint; run: pip install 'varspace[exact]'"
        )
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"witness must be the path of a file, not {type(path).__name__}")
    existing = path if path is not None and os.path.exists(os.path.expanduser(path)) else None
    try:
        with clock.child():
            if existing is not None:
                return _by_existing_witness(saved, existing, clock)
            return _by_new_witness(fit, saved, path, clock)
        return Enclosure(0.0, math.inf, remark="time ran out; raise " + option("time_limit"))
    except BadWitness as fault:
        if existing is None:
            raise NumericalError(f"the prover's own witness cannot be checked: {fault}") from None
        remedy = "get it again from the fit's author, or remove it so that a new one is written"
        raise InputError(f"{path} is no witness of this fit: {fault}; {remedy}") from None
    except BadFit as fault:
        raise _refusal(f"{fault}; load it and save it again") from None
    except Refusal as fault:
        raise _refusal(fault) from None
    except CheckerFault as fault:
        raise NumericalError(
            f"the checker is at fault: {fault}; please report this with the fit"
        ) from None


def _by_existing_witness(saved: bytes, path: FilePath, clock: Clock) -> Enclosure:
    from varspace.check.enclosure import verdict_on

    verdict = verdict_on(saved, witness_file.read(path, json.loads(saved)), clock.check)
    return Enclosure(verdict.low, verdict.high, verdict.reading)


def _by_new_witness(fit: Outcome, saved: bytes, path: FilePath | None, clock: Clock) -> Enclosure:
    from varspace.check.core.fit_file import read_fit
    from varspace.check.core.precision import checking
    from varspace.check.enclosure import verdict_on
    from varspace.results.repair_witness import repair_witness

    with checking(clock.check):
        as_read = read_fit(saved)  # a copy for the makers of the witness
    if path is not None:
        check_writable(path)

    row_weights = as_read.problem.row_weights
    remark = ""
    try:
        witness = height_witness(certified_problem(fit), certificate_of(fit), row_weights, clock)
    except NumericalError as error:
        witness = NO_ARGUMENT
        remark = str(error)
    witness = witness | repair_witness(problem_of(fit), fit.network, as_read, clock)

    verdict = verdict_on(saved, witness, clock.check)
    if path is not None and not remark:
        witness_file.write(path, witness, json.loads(saved))
    return Enclosure(verdict.low, verdict.high, verdict.reading, remark)
