"""From a saved fit to the checker: find or make a witness, and put the result into words."""

import math
import os
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from varspace.common.clock import Clock, OutOfTime
from varspace.common.errors import InputError, NumericalError
from varspace.common.messages import option
from varspace.files.output import check_writable
from varspace.provers.height_witness import NO_ARGUMENT, height_witness
from varspace.results import witness_file
from varspace.results.outcome import Outcome, certificate_of, problem_of
from varspace.results.storage import Document, FilePath

_DIGITS = 10


class Enclosure(NamedTuple):
    low: float
    high: float
    remark: str = ""  # why the lower end may be less than the fit states


def refuse_own_activation(document: Document) -> None:
    """Before the file is decoded, which would ask for the user's function to no purpose."""
    stored = document.get("problem")
    named = stored.get("activation") if isinstance(stored, dict) else None
    if isinstance(named, dict) and named.get("built_in") is False:
        raise _refusal(
            "it uses your own activation, and values of a function in doubles do not bound it "
            "between them"
        )


def _refusal(cause: object) -> InputError:
    remedy = "; for the quick check, leave out " + option("exact", True)
    return InputError(f"the exact check cannot take this fit: {cause}" + remedy)


def enclosure_of(
    fit: Outcome, document: Document, path: FilePath | None, clock: Clock
) -> Enclosure:
    """The witness at `path` is read if it exists, and otherwise written there."""
    refuse_own_activation(document)
    if find_spec("flint") is None:
        raise InputError(
            option("exact", True) + " needs python-flint; run: pip install 'varspace[exact]'"
        )
    from varspace.check.witness import BadWitness, CheckerFault, Refusal

    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"witness must be the path of a file, not {type(path).__name__}")
    try:
        return _checked(fit, document, path, clock)
    except OutOfTime:
        return Enclosure(0.0, math.inf, "time ran out; raise " + option("time_limit"))
    except BadWitness as fault:
        if path is not None and os.path.exists(os.path.expanduser(path)):
            raise InputError(
                f"{path} is no witness of this fit: {fault}; {witness_file.REMEDY}"
            ) from None
        raise NumericalError(f"the prover's own witness cannot be checked: {fault}") from None
    except Refusal as fault:
        raise _refusal(fault) from None
    except CheckerFault as fault:
        raise NumericalError(
            f"the checker is at fault: {fault}; please report this with the fit"
        ) from None


def _checked(fit: Outcome, document: Document, path: FilePath | None, clock: Clock) -> Enclosure:
    from varspace.check import enclose
    from varspace.check.arithmetic import BITS
    from varspace.check.precision import precision
    from varspace.check.problem import read
    from varspace.results.repair_witness import repair_witness

    problem, remark = problem_of(fit), ""
    try:
        with np.errstate(all="ignore"), precision(BITS, clock.check):
            row_weights = read(document).row_weights
    except (LookupError, TypeError) as fault:
        raise _refusal(
            f"its problem is not as varspace writes it ({fault!r}); load it and save it again"
        ) from None
    if path is not None and os.path.exists(os.path.expanduser(path)):
        return Enclosure(*enclose(document, witness_file.read(path, document), clock.check))
    if path is not None:
        check_writable(path)
    try:
        witness = height_witness(problem, certificate_of(fit), row_weights, clock)
    except NumericalError as error:
        witness, remark = NO_ARGUMENT, str(error)
    witness = witness | repair_witness(problem, fit.network, document, clock.check)
    low, high = enclose(document, witness, clock.check)
    if path is not None and not remark:
        witness_file.write(path, witness, document)
    return Enclosure(low, high, remark)


def outwards(end: float, direction: str) -> str:
    context = Context(_DIGITS, direction)
    rounded = context.normalize(context.create_decimal(end + 0.0))  # never −0
    return f"{rounded:f}" if abs(rounded.adjusted()) < _DIGITS // 2 else f"{rounded:e}"


def reading_in_words(document: Document) -> str:
    """The checker's own account of the problem that it enclosed."""
    from varspace.check.reading import in_words

    return in_words(document)


def sentence(low: float, high: float, reading: str = "") -> str:
    """The claim, with each end rounded outwards from its exact value."""
    lowest = outwards(low, ROUND_FLOOR)
    opening = f"With {reading}, the minimum" if reading else "The minimum"
    if high == math.inf:
        return f"{opening} is at least {lowest}. No network was shown to meet the loss exactly."
    return f"{opening} lies in [{lowest}, {outwards(high, ROUND_CEILING)}]."
