"""The largest requests that varspace accepts. Past them it refuses before allocating."""

MAX_ROWS = 5_000
MAX_NOISY_ROWS = 100_000  # under any loss but interpolation
MAX_ROWS_TIMES_WIDTH = 50_000_000  # search holds several atoms for each neuron
MAX_BANDED_ROWS = 200_000  # d = 1: kinked σ at depth 2 under any loss, and ramps at any depth
MAX_BUDGET_ROWS = 20_000  # the same under Within(ord=1), whose steps grow in number with the rows
MAX_ROWS_ON_A_LINE = 1_000_000  # interpolation at depth 2 with d = 1 and a kinked σ
MAX_BAND_ENTRIES = 1_000_000  # rows × outputs², in the banded programme for several outputs
MAX_RAMP_PAIR_ROWS = 10_000  # several outputs, where every pair of rows is a ramp to compare
MAX_INPUTS = 500
MAX_OUTPUTS = 1_000  # classes too
MAX_TARGETS = 10_000_000  # rows × outputs
MAX_DEPTH = 12
MAX_PENALTIES = 10_000
MAX_ATOMS = 1_000_000
MAX_MATRIX_ENTRIES = 100_000_000  # rows × atoms of a dictionary
MAX_FILE_BYTES = 256 * 2**20
MAX_MAGNITUDE = 1e100  # of data and radii, and its inverse the least: squares must not overflow
