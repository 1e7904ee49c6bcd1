"""The ways in which a check ends without an enclosure."""

OWN_ACTIVATION = (
    "it uses your own activation, and values of a function in doubles do not bound it between them"
)


class Refusal(ValueError):
    """The checker gives no answer. Raised as such, it has no argument for this problem."""


class BadFit(Refusal):
    """The saved fit does not follow the file format."""


class BadWitness(Refusal):
    """The witness is not of the form that its argument needs."""


class CheckerFault(RuntimeError):
    """The checker has failed a test of its own work, so it claims nothing."""


def require(condition: object, fault: str) -> None:
    """Refuse the witness unless the condition holds."""
    if not condition:
        raise BadWitness(fault)
