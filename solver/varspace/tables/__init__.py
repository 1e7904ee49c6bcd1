"""Tables as people save them: `read_table` parses a file, and `select` picks the data from it."""

from varspace.tables.reader import read_table
from varspace.tables.selection import Dataset, Points, select, select_inputs
from varspace.tables.table import Table

__all__ = ["Dataset", "Points", "Table", "read_table", "select", "select_inputs"]
