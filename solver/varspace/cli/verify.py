"""`varspace verify`: recheck a saved fit from the file alone."""

import math
from argparse import Namespace
from dataclasses import replace

from varspace.cli import console, options
from varspace.results.verification import verify


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "verify", _run, "recheck every claim of a saved fit")
    options.add_saved_fit(parser)
    add = parser.add_argument
    add("--exact", action="store_true", help="enclose the minimum with the rigorous checker")
    add("--witness", metavar="FILE", help="for --exact: read if it exists, and otherwise written")
    add("--time-limit", type=float, default=3600.0, metavar="SECONDS", help="(default: 3600)")
    add("--json", action="store_true", help="print the checks as JSON")


def _run(args: Namespace) -> int:
    result = verify(args.fit, time_limit=args.time_limit, exact=args.exact, witness=args.witness)
    shown = tuple(check._replace(detail=console.rendered(check.detail)) for check in result.checks)
    if args.json:
        checks = [check._asdict() for check in shown]
        report = {"ok": result.ok, "failed": result.failed, "checks": checks}
        if result.enclosure is not None:
            report["enclosure"] = ["inf" if end == math.inf else end for end in result.enclosure]
            report["reading"] = result.reading
        console.print_json(report)
    else:
        print(replace(result, checks=shown))
    if result.ok:
        return 0
    console.note(f"varspace: {args.fit} fails on: {', '.join(result.failed)}")
    return console.FAILED
