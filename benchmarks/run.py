"""Measure varspace beside its peers, and judge it against the targets.

  peers    a grid on ECOS and on HiGHS, Adam and pyscnn, on three cases
  large    300 and 1,000 points in 5 and 10 dimensions
  noisy    up to 100,000 noisy rows under Squared, beside celer on a grid
  proofs   proven cases, with the split between search and proof
  check    the rigorous check beside the solve
  reach    the share of the norm that is proven, over depths, sizes and layouts
  full     the same with proof="full", for 300 seconds on all cores
  line     one input at depths 2 and 4 and under Squared, up to 100,000 points
  depth    deep cases from three seeds, beside gradient training
  outputs  several outputs, beside a group lasso on a grid
  process  a width study on two workers, and the command's start
  first    first fits from an empty cache, on all cores; --against compares another source tree

Each suite writes SUITE.md, SUITE.json and, where minima are known, SUITE.png. A missed target is
reported and is no error. ECOS is the extra `ecos`. celer and pyscnn are optional. For pyscnn,
install a CPU build of PyTorch, scikit-learn and opt_einsum, then
`pip install --no-deps pyscnn linalg_backends`.
"""

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path

import report
from suites import DEEP_CASES, SUITES, Plan

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="by default all")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"), help="a folder")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--cap", type=float, help="the most seconds for a peer's call")
    parser.add_argument("--seed", type=int, default=0, help="of the data in reach and full")
    parser.add_argument(
        "--case", action="append", choices=[case.key for case in DEEP_CASES],
        help="of the depth suite, only this case; may be repeated",
    )  # fmt: skip
    parser.add_argument("--against", type=Path, metavar="TREE", help="the folder above solver/")
    arguments = parser.parse_args()
    if arguments.against is not None and not (arguments.against / "solver/varspace").is_dir():
        parser.error(
            f"--against needs a source tree, but {arguments.against} has no solver/varspace"
        )
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.cap is not None and not 0 < arguments.cap <= 86_400:
        parser.error("--cap must be above 0 and at most 86400 seconds")
    if arguments.seed < 0:
        parser.error("--seed must be at least 0")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as failure:
        parser.error(f"--out must be a folder that can be written: {failure}")
    return arguments


def main() -> None:
    arguments = _arguments()
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # for the measuring processes
    chosen = tuple(case for case in DEEP_CASES if case.key in (arguments.case or [case.key]))
    plan = Plan(arguments.quick, arguments.cap, chosen, arguments.seed, arguments.against)
    title = "# Benchmark" + (" at tiny sizes: the verdicts mean nothing" if plan.quick else "")
    heading = f"{title}\n\n{report.hardware()}\n\n{report.LEGEND}\n"
    print(heading, flush=True)
    for name in arguments.suites or SUITES:
        section = SUITES[name](plan)
        text = section.markdown(name)
        print(text, flush=True)
        # Neither a trial run nor a part of a suite replaces a whole measurement.
        parts = ["quick"] if plan.quick else (arguments.case or []) if name == "depth" else []
        stem = arguments.out / "-".join([name, *parts])
        stem.with_suffix(".md").write_text(f"{heading}\n{text}", encoding="utf-8")
        figures = json.loads(json.dumps(asdict(section)), parse_constant=lambda _: None)
        stem.with_suffix(".json").write_text(json.dumps(figures), encoding="utf-8")
        report.draw(section.results, stem.with_suffix(".png"))


if __name__ == "__main__":
    main()
