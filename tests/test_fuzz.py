"""Damaged files give a result or an InputError, in bounded memory and time.

`python tests/test_fuzz.py COUNT` tries that many for each reader, and prints the counts.
"""

import io
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import varspace
from cases import ROOT
from test_table_binary import FORMS
from test_table_text import NAMED
from varspace import InputError, studies, theory
from varspace.tables import read_table, select

MOST_BYTES = 2 * 2**30  # of address space
MOST_SECONDS = 10  # of processor time for one file, which takes milliseconds; this catches a hang
TOKENS = [
    *b'" , ; . - # ( [ { } ] : 0 -1 1e999 1e308 1e-320 99999999 nan inf null true'.split(),
    b"[]", b"{}", b'""', b'"a"', b"9" * 30, b"9" * 5000, b"[" * 2000, b"", b"\0", b"\xff", b"\n",
    b"\r", b"\t", b" ", "α²".encode(),
]  # fmt: skip


def damaged(content, draw):
    if content.startswith(b"PK") and draw.random() < 0.8:  # or the checksum would stop them all
        file = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
            names = old.namelist()
            chosen = draw.choice(names + 10 * [name for name in names if "sheets/" in name])
            for name in names:
                new.writestr(
                    name, damaged(old.read(name), draw) if name == chosen else old.read(name)
                )
        return file.getvalue()
    for _ in range(draw.choice([1, 1, 2, 4])):
        start = draw.randrange(len(content) + 1)
        end = start + draw.choice([0, 1, 1, 3, 40, len(content)])
        pattern = draw.choice([rb"-?\d[\d.e-]*", rb'"[^"]*"|\w+', rb"\[[^\[\]]*\]|.*\n", None])
        if words := list(re.finditer(pattern, content)) if pattern else []:
            start, end = draw.choice(words).span()
        new = draw.choice([*TOKENS, 2 * content[start:end], draw.randbytes(1)])
        content = content[:start] + new + content[end:]
    return content


def read_data(path):
    data = select(read_table(path))
    assert np.isfinite(data.X).all()
    assert np.isfinite(data.y).all()


def read_fit(path):
    fit = varspace.load(path)
    assert fit.status in str(fit)


def read_study(path):
    assert "family" in repr(studies.load(path))


def read_network(path):
    assert "norm" in repr(theory.import_network(path, activation="relu"))


def readers():
    layers, saved = io.BytesIO(), ROOT / "tests/saved"
    np.savez(layers, W1=[[1.0], [2]], b1=[0.5, 0], W2=[[4.0, -1]], b2=[0.0])
    texts = [form.encode() if isinstance(form, str) else form for form in NAMED.values()]
    return {
        "text tables": (read_data, texts),
        "workbooks": (read_data, [FORMS[name] for name in FORMS if "xlsx" in name]),
        "arrays": (read_data, [FORMS[name] for name in FORMS if "xlsx" not in name]),
        "saved fits": (read_fit, [path.read_bytes() for path in sorted(saved.glob("v1-*.json"))]),
        "studies": (read_study, [(saved / "v1-study.csv").read_bytes()]),
        "networks": (read_network, [layers.getvalue()]),
    }


class Hang(BaseException):
    """Not an Exception, which a reader might take for damage."""


def fuzz(count, path):
    import resource

    def hang(*_):
        raise Hang

    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGVTALRM, hang)
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = Counter()
    for name, (read, samples) in readers().items():
        for seed in range(count):
            draw = random.Random(seed)
            path.write_bytes(damaged(draw.choice(samples), draw))
            signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
            try:
                read(path)
                outcome = "read"
            except (Exception, Hang) as error:
                is_clear = isinstance(error, InputError)
                is_clear &= not isinstance(error.__cause__, MemoryError)
                outcome = "refused" if is_clear else f"seed {seed}: {error!r:.200}"
            outcomes[f"{name}: {outcome}"] += 1
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return outcomes


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_damaged_files_are_read_or_refused():
    outcomes = json.loads(subprocess.check_output([sys.executable, __file__, "2000"]))
    assert set(outcomes) == {f"{name}: {end}" for name in readers() for end in ("read", "refused")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(fuzz(int(sys.argv[1]), Path(folder, "file.npz")), indent=1))
