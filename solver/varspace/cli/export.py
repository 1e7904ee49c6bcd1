"""`varspace export`: a saved network as plain weights in a NumPy archive."""

import io
from argparse import Namespace
from typing import Any

import numpy as np

from varspace.cli import console, options
from varspace.io.output import write_atomically
from varspace.results.solution import load

# Of the archive. One without this entry is of version 1.
_VERSION = 2
_VERSION_WITH_OUTPUTS = 3


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "export", _run, "write plain weights as .npz")
    options.add_saved_fit(parser)
    parser.add_argument("--out", metavar="FILE", required=True, help="the .npz file to write")
    parser.add_argument(
        "--error",
        type=float,
        metavar="E",
        help="give limiting neurons finite scales, within E on the data's bounding box",
    )


def _run(args: Namespace) -> None:
    from varspace.export import to_plain

    options.check_outputs(args.out, inputs=[args.fit])
    fit = load(args.fit)
    box = None if args.error is None else (fit.X.min(axis=0), fit.X.max(axis=0))
    plain = to_plain(fit.network, error=args.error, box=box)
    arrays: dict[str, Any] = {"activation": plain.activation.name, **plain.activation.parameters}
    for letter, layers in (("W", plain.weights), ("b", plain.biases), ("labels", plain.labels)):
        arrays |= {f"{letter}{number}": layer for number, layer in enumerate(layers, 1)}
    if plain.x_names:
        arrays["x_names"] = plain.x_names
    if fit.y_names:
        arrays["y_names"] = fit.y_names
    if plain.polynomial is not None:
        arrays |= {f"polynomial_{name}": part for name, part in vars(plain.polynomial).items()}
    archive = io.BytesIO()
    version = _VERSION if fit.y.ndim == 1 else _VERSION_WITH_OUTPUTS
    np.savez(archive, version=version, linear=plain.linear, error=plain.error, **arrays)
    write_atomically(args.out, archive.getvalue())
    console.note(repr(plain).removeprefix("<PlainNetwork: ").removesuffix(">"))
