import csv
import errno
import io
import os
import stat
import subprocess
import sys

import numpy as np
import pytest

from varspace.common.errors import InputError
from varspace.io.output import check_writable, csv_text, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and devices")
both = pytest.mark.parametrize("act", [check_writable, lambda path: write_atomically(path, b"new")])


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "fit.json"
    path.write_bytes(b"old")
    return path


def test_checking_changes_nothing(old):
    check_writable(old)
    check_writable(old.with_name("new.json"))
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"old"


def test_writing_replaces_the_file_and_leaves_no_other(old):
    write_atomically(old, b"new")
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"new"


@posix
@both
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/fit.json", "folder does not exist"),
        (".", "is a directory"),
        ("results/", "is a directory"),
        ("fit.json/inner", "not a folder"),
        ("a" * 5000, "too long"),
        ("a\0b", "give the path"),
    ],
    ids=range(6),
)
def test_bad_paths_are_explained(old, act, name, cause):
    with pytest.raises(InputError, match=cause):
        act(f"{old.parent}/{name}")
    assert list(old.parent.iterdir()) == [old]


@both
@pytest.mark.parametrize("path", ["", None, 3])
def test_what_is_not_a_path_is_refused(act, path):
    with pytest.raises(InputError, match="give the path"):
        act(path)


@both
def test_a_protected_file_is_kept(old, act, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # modes do not bind the superuser
    with pytest.raises(InputError, match="no permission"):
        act(old)
    assert old.read_bytes() == b"old"


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [(OSError(errno.ENOSPC, "full"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_the_old_file_survives_a_failure(old, monkeypatch, step, fault, seen):
    def fail(*_):
        raise fault

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(seen):
        write_atomically(old, b"new")
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"old"


@posix
def test_modes_follow_the_old_file_or_the_umask(old):
    old.chmod(0o604)
    new = old.with_name("new.json")
    umask = os.umask(0o027)
    try:
        write_atomically(old, b"new")
        write_atomically(new, b"new")
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (old, new)] == [0o604, 0o640]


@posix
def test_links_are_followed(old):
    link = old.with_name("latest.json")
    link.symlink_to(old.name)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    check_writable(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@posix
def test_redirected_standard_output_is_appended_to_in_order(old):
    script = "import varspace.io.output as o; print(1); o.write_atomically('/dev/stdout', b'2')"
    with old.open("ab") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert old.read_bytes() == b"old1\n2"


def test_text_cannot_be_a_formula():
    text = csv_text(["=1+1", "+a", "-b", "@c"], [["\t=d", "e\r=f", 'g,"h"', -1.5]])
    assert list(csv.reader(io.StringIO(text, newline=""))) == [
        ["'=1+1", "'+a", "'-b", "'@c"],
        ["'\t=d", "e\n=f", 'g,"h"', "-1.5"],
    ]


def test_numbers_round_trip():
    values = [0.1 + 0.2, -5e-324, np.float64(1 / 3), np.float32(0.1), np.int64(-3), 1e300]
    cells = csv_text("abcdef", [values]).splitlines()[1].split(",")
    assert list(map(float, cells)) == list(map(float, values))
