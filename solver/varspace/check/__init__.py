"""The checker: an independent and rigorous enclosure of the minimum of a saved fit's problem.

It imports nothing else of varspace and no solver, and it does not search. A wrong network, dual or
witness can only widen the enclosure. That is for the problem as the fit reads its data, and the
printed sentence names whatever in this reading can change the minimum.

Start at enclosure.py, which holds the whole argument. The folder core/ has what every check uses,
and arguments/ has the proofs that bound the height of a dual. "Lemma 9.2" is the second lemma of
chapter 9 in docs/mathematics/, and each file names its chapter. Chapter 1, problem.md, defines the
symbols. docs/guide/proofs.md says what has to be trusted.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from varspace.check.enclosure import enclose

__all__ = ["enclose"]


def __getattr__(name: str) -> Any:
    """`enclose` loads on first use, since it needs python-flint, which may not be installed."""
    if name == "enclose":
        from varspace.check.enclosure import enclose

        return enclose
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
