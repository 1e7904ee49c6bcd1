"""Tell a row of units from a row of names."""

import re

from varspace.tables.splitting import Row

_BRACKETED = re.compile(r"\(.*\)|\[.*\]|")
_PURE_NUMBER = re.compile(r"-|1")
_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:m|g|s|A|K|N|J|W|V|T|F|H|C|S|[lL]|M|Pa|Hz|Wh|Ah|eV|mol|bar|rad|cal|Ω|Nm)"
    r"|h|hrs?|min|sec|d|days?|yrs?|t|deg ?[CF]?|° ?[CF]?|%|‰|pp[mb]|dB|rpm|psi|atm|mmHg|[oO]hms?"
    r"|in|ft|lbs?|mph|USD|EUR|[$€£]|a\.u\.)(?:\^?-?[1-4]|⁻?[¹²³⁴])?"
)
_UNIT = re.compile(rf"(?:1/)?{_SYMBOL}(?:[/*·. ]{_SYMBOL})*")
# As common in a header as under it: t, m, T2, dt.
_ALSO_A_NAME = re.compile(r"[A-Za-z][0-9]?|d[A-Za-z]|min|in|days?")


def holds_units(row: Row, above: Row | None) -> bool:
    """Whether the row plainly gives units: in brackets, or as symbols under a row of names."""
    cells = [cell.strip() for cell in row.cells]
    bare = [cell for cell in cells if not _BRACKETED.fullmatch(cell)]
    if not bare:
        return True
    symbols = [cell for cell in bare if not _PURE_NUMBER.fullmatch(cell)]
    return (
        above is not None
        and len(above.cells) == len(cells)
        and all(name.strip() for name, cell in zip(above.cells, cells, strict=True) if cell)
        and all(map(_UNIT.fullmatch, symbols))
        and not all(map(_ALSO_A_NAME.fullmatch, symbols))
    )
