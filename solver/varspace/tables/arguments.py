"""The arguments of `read_table` and `select`, as messages name them.

In Python they keep their "=", since a bare x or header would read as a part of the table.
"""

from varspace.common.messages import option, spelled

SEPARATOR = spelled("separator=", "--sep")
DECIMAL = spelled("decimal=", "--decimal")
HEADER = spelled("header=", "--header")
SKIP = spelled("skip=", "--skip")
ENCODING = spelled("encoding=", "--encoding")
SHEET = spelled("sheet=", "--sheet")
INPUTS = spelled("x=", "--x")
TARGET = spelled("y=", "--y")
DROP_MISSING = option("drop_missing", True)
