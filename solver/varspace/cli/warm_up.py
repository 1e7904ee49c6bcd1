"""`varspace warm-up`: compile ahead, for a cluster or a container."""

from argparse import Namespace

from varspace.cli import options
from varspace.engine.warming import warm_up


def register(subparsers: options.Subparsers) -> None:
    options.add_command(subparsers, "warm-up", _run, "compile ahead, so that no later fit waits")


def _run(_: Namespace) -> None:
    warm_up()
    print("Every kernel is compiled.")
