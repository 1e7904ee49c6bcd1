"""`python -m varspace.check fit.json [witness.npz]`: the checker alone."""

import argparse
import sys
from importlib.util import find_spec

from varspace.check.core.errors import BadFit, BadWitness, CheckerFault, Refusal
from varspace.check.core.sentence import sentence

_PROGRAM = "python -m varspace.check"

# The exit statuses.
_ENCLOSED = 0
_FAULT = 1
_REFUSED = 2


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, description="Enclose the minimum of a saved fit's problem, rigorously."
    )
    parser.add_argument("fit", help="the saved fit, a JSON file")
    parser.add_argument("witness", nargs="?", help="its witness, an .npz file")
    paths = parser.parse_args(words)
    if find_spec("flint") is None:
        return _fail("the checker needs python-flint; run: pip install python-flint", _REFUSED)
    try:
        _check(paths.fit, paths.witness)
    except BadFit as fault:
        return _fail(f"{paths.fit} is not a valid saved fit: {fault}", _REFUSED)
    except BadWitness as fault:
        return _fail(f"{paths.witness} is no witness of this fit: {fault}", _REFUSED)
    except Refusal as fault:
        return _fail(f"{paths.fit} cannot be checked: {fault}", _REFUSED)
    except CheckerFault as fault:
        return _fail(f"the checker is at fault: {fault}; please report this with the fit", _FAULT)
    return _ENCLOSED


def _check(fit_path: str, witness_path: str | None) -> None:
    from varspace.check.core.fit_file import bytes_of_fit
    from varspace.check.core.witness_file import read_witness
    from varspace.check.enclosure import verdict_on

    saved = bytes_of_fit(fit_path)
    arrays = None if witness_path is None else read_witness(witness_path)
    verdict = verdict_on(saved, arrays)
    if arrays is None:
        print(_without_a_witness(verdict.argument))
    print(sentence(verdict.low, verdict.high, verdict.reading))


def _without_a_witness(argument: str) -> str:
    if argument == "none":
        return "No witness was given, so the lower end is the trivial bound by the atoms' ranges."
    return f"No witness was given, so the lower end is by {argument!r}, which needs none."


def _fail(message: str, status: int) -> int:
    print(f"{_PROGRAM}: {message}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
