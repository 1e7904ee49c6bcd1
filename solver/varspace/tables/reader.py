"""Read a file, choosing the format by its content and not by its name."""

import dataclasses
import io
import os
import zipfile

from varspace.common.checks import as_choice, as_count, as_flag
from varspace.common.errors import InputError
from varspace.common.messages import message_of, option
from varspace.io import npz
from varspace.tables.arguments import ENCODING, HEADER, SHEET, SKIP
from varspace.tables.arrays import table_of_archive, table_of_array
from varspace.tables.decoding import FORMATS, decode, decode_as, read_bytes
from varspace.tables.layout import arrange
from varspace.tables.sheets import read_sheet
from varspace.tables.splitting import as_separator, split_text
from varspace.tables.table import Table, too_large

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old .xls or password-protected workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB 5.0 MAT": "a MATLAB file",
    b"%PDF-": "a PDF document",
}


def read_table(
    source: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Table:
    """Read a text table, .xlsx, .npy or .npz from a path, or from standard input for "-".

    An option left at None is worked out from the file; where the file allows two readings, an
    InputError names the option that decides. `skip` is the number of lines above the table.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if not isinstance(path, str) or not path or "\0" in path:
        raise InputError(f"cannot read {source!r}; give a path, or - for standard input")
    if not isinstance(encoding, str | None) or not isinstance(sheet, str | int | None):
        raise InputError(ENCODING + " must be a name, and " + SHEET + " a name or a number")
    separator = None if separator is None else as_separator(separator)
    decimal = None if decimal is None else as_choice(decimal, option("decimal"), (".", ","))
    header = None if header is None else as_flag(header, option("header"))
    skip = None if skip is None else as_count(skip, option("skip"), 0)
    name = "standard input" if path == "-" else path
    try:
        table = _parse(read_bytes(path), separator, decimal, header, skip, encoding, sheet)
    except InputError as error:
        raise InputError(f"{name}: " + message_of(error)) from error.__cause__
    return dataclasses.replace(table, source=name)


def _parse(
    data: bytes,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip: int | None,
    encoding: str | None,
    sheet: str | int | None,
) -> Table:
    for start, kind in _FOREIGN.items():
        if data.startswith(start):
            raise InputError(f"this is {kind}; {FORMATS}")
    notes: list[str] = []
    if data.startswith((b"PK\3\4", b"PK\5\6")):
        with npz.damage_explained(_damaged), zipfile.ZipFile(io.BytesIO(data)) as archive:
            npz.check_archive(archive, too_large=too_large("the unpacked file"), unusual=_unusual)
            if any(name.endswith(".npy") for name in archive.namelist()):
                _refuse_for_arrays(header, skip)
                return table_of_archive(archive, sheet)
            if "[Content_Types].xml" not in archive.namelist():
                raise InputError(f"this archive is neither .xlsx nor .npz; unpack it, or {FORMATS}")
            for name in archive.namelist():
                npz.unpack(archive, name)  # a false size fails here, before openpyxl trusts it
            grid = read_sheet(data, sheet, decimal, skip or 0, notes)
    elif sheet is not None:
        raise InputError("only .xlsx and .npz files have parts to choose from; leave out " + SHEET)
    elif data.startswith(b"\x93NUMPY"):
        _refuse_for_arrays(header, skip)
        with npz.damage_explained(_damaged):
            return table_of_array(data)
    else:
        text = decode_as(data, encoding) if encoding else decode(data)
        grid = split_text(text, separator, decimal, skip or 0)
    return arrange(grid, header=header, find_title=skip is None, decimal=decimal, notes=notes)


def _refuse_for_arrays(header: bool | None, skip: int | None) -> None:
    if header or skip:
        raise InputError(
            "NumPy files have no header or title; leave out " + HEADER + " and " + SKIP
        )


def _damaged(cause: str) -> str:
    return f"the file is damaged or cut short ({cause}); save it again"


def _unusual(_: str) -> str:
    return f"the archive uses an unusual compression; {FORMATS}"
