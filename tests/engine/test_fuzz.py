"""Damaged files give a result or an InputError, in bounded memory and time.

`PYTHONPATH=tests python tests/engine/test_fuzz.py COUNT [READER ...]` tries that many for each,
and prints the counts.
"""

import io
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import varspace
from binary_tables import FORMS
from cases import ROOT
from text_tables import NAMED
from varspace import InputError, studies, theory
from varspace.tables import read_table, select
from witnessed import METHODS, witnessed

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


def witnesses(folder):
    """The witness of a fit by each method that has one, and the fit that goes with it."""
    found = {}
    for method in METHODS:
        witnessed(method)[0].save(fit := folder / f"{method}.json")
        report = varspace.verify(fit, exact=True, witness=folder / f"{method}.npz")
        found[(folder / f"{method}.npz").read_bytes()] = fit, report.enclosure
    return found


def damaged_array(content, draw):
    """Most damage to bytes ends at an array's header. This reaches the checker."""
    with np.load(io.BytesIO(content)) as file:
        arrays = dict(file)
    name = draw.choice(sorted(set(arrays) - {"stamp"}))
    array = arrays[name]
    if array.size and array.dtype.kind != "U" and draw.random() < 0.7:
        wild = (
            [np.nan, np.inf, -1e308, 1e-320, 0] if array.dtype.kind == "f" else [0, 1, 127, -1, -9]
        )
        array.flat[draw.randrange(array.size)] = np.array(draw.choice(wild)).astype(array.dtype)
    else:
        flat = np.atleast_1d(array)
        arrays[name] = draw.choice(
            [flat[1:], flat[:0], flat.T, flat[::-1], array[None], array != 0]
        )
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def read_witness(path, fit, enclosure):
    low, high = varspace.verify(fit, exact=True, witness=path).enclosure
    assert low <= enclosure[1]
    assert high >= enclosure[0]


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


NAMES = [*readers(), "witnesses"]


class Hang(BaseException):
    """Not an Exception, which a reader might take for damage."""


def trials(names, count, path):
    """Each reader's name and a seed, and a call that reads the file once it has been damaged."""
    for name, (read, samples) in readers().items():
        for seed in range(count * (name in names)):
            draw = random.Random(seed)
            path.write_bytes(damaged(draw.choice(samples), draw))
            yield name, seed, partial(read, path)
    fits = witnesses(path.parent) if "witnesses" in names else {}
    for seed in range(count * bool(fits)):
        draw = random.Random(seed)
        sample = draw.choice(list(fits))
        path.write_bytes(draw.choice([damaged, damaged_array])(sample, draw))
        yield "witnesses", seed, partial(read_witness, path, *fits[sample])


def fuzz(names, count, path):
    import resource

    def hang(*_):
        raise Hang

    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGVTALRM, hang)
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = Counter()
    for name, seed, read in trials(names, count, path):
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        try:
            read()
            outcome = "read"
        except (Exception, Hang) as error:
            is_clear = isinstance(error, InputError)
            is_clear &= not isinstance(error.__cause__, MemoryError)
            outcome = "refused" if is_clear else f"seed {seed}: {error!r:.200}"
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        outcomes[f"{name}: {outcome}"] += 1
    return outcomes


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_damaged_files_are_read_or_refused():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, __file__, "2000"], env=environment)
    outcomes = json.loads(printed)
    assert set(outcomes) == {f"{name}: {end}" for name in NAMES for end in ("read", "refused")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        counts = fuzz(sys.argv[2:] or NAMES, int(sys.argv[1]), Path(folder, "file.npz"))
        print(json.dumps(counts, indent=1))
