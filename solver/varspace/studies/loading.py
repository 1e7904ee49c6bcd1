"""Read a study of either kind back from its file."""

import os
import warnings
from collections.abc import Iterable

from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.io.output import PathLike
from varspace.model.activations.activation import Activation, as_activation
from varspace.studies import refinement, table
from varspace.studies.journal import content_of
from varspace.studies.networks import Networks
from varspace.studies.refinement import NormStudy, norm_study
from varspace.studies.study import Study, study_of
from varspace.studies.trial import several


def load(
    path: PathLike, activation: Activation | Iterable[Activation] | None = None
) -> Study | NormStudy:
    """Read the file of a width study or of a study of norms, finished or not.

    Networks that were made with your own `activation` need it again, since files hold no code.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"cannot read {path!r}; give the path of a file")
    own = [] if activation is None else several(activation, option("activation"), as_activation)
    name = os.path.expanduser(path)
    content = content_of(name)
    layout, written = table.parse(content, name, [table.WIDTHS, refinement.NORMS])
    if not content.endswith((b"\n", b"\r")):
        warnings.warn(
            f"the last line of {name} is left out, since it has no end and may have been cut "
            "short; resume the study, or add a line break if the line is whole",
            stacklevel=2,
        )
    # A solve may be on file twice: without its network and with it, or from two runs at once.
    copies = table.grouped(written, (*layout.key, "seed", "fingerprint", *table.SHARED))
    rows = [same[-1] for same in copies.values()]
    networks = Networks(layout, name, own)
    return study_of(rows, networks) if layout is table.WIDTHS else norm_study(rows, networks)
