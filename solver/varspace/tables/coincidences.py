"""How strongly the numbers of a row say that it summarises other rows.

The measure is a likelihood ratio, called the odds here: how much likelier the row's numbers are if
it is a summary than if it is one more row of data. A cell that equals its column's mean, and that
data would hit with chance p, multiplies the odds by 1/p. So 3 after 1 and 2 says next to nothing,
while 2.07 under whole numbers with that standard deviation says much.
"""

import math
from functools import cached_property

import numpy as np

from varspace.common.checks import Array

# The statistics that people put under a table, and how often each is the one.
_SHARES = {
    "sum": 0.25,
    "mean": 0.25,
    "standard deviation": 0.06,
    "median": 0.06,
    "minimum": 0.04,
    "maximum": 0.04,
    "count": 0.04,
    "standard error": 0.02,
    "population standard deviation": 0.02,
    "population standard error": 0.01,
    "variance": 0.01,
    "population variance": 0.01,
    "range": 0.01,
    "lower quartile": 0.01,
    "upper quartile": 0.01,
}
_MIXED = 0.03  # the share of rows with sums in some columns and means in others
_STALE = 0.03  # the share of totals that were not updated when the data were edited
_UNKNOWN = 0.1  # the share of all other statistics, which no numbers can confirm
_STRAY_CELL = 1 / 512  # the chance that a cell in a summary holds something else
_STRAY_BESIDE_A_TOTAL = 1 / 8  # higher, since doses and years are not added up
_OUT_OF_ORDER = 1 / 8  # the chance that one more row of data breaks the order of sorted rows
_MOST_FOR_A_REPLICATE = 16.0  # odds; a repeated row or a centre point is one coincidence in all
_NOISE = 1e-12  # relative; spreadsheets keep 15 digits
_ROWS_FOR_DIGITS = 50
_BITS_PER_VALUE = 3  # the most that one cell can say; a few regular values coincide in many ways
_WIDE_SPAN = 30.0  # the ratio of magnitudes from which a column may be spread on a log scale
_MOMENTS = ("sum", "mean")  # all that anyone takes of two rows, and all that cancellation blurs


class Sample:
    """The numbers of one column of data, with those next to the supposed summary last."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.ordered = np.sort(values)
        self.n = len(values)
        self.low = float(self.ordered[0])
        self.high = float(self.ordered[-1])
        self.noise = _NOISE * max(-self.low, self.high)
        digits = [_last_digit(value) for value in values[-_ROWS_FOR_DIGITS:].tolist() if value]
        self.unit = min(digits, default=1.0)

    @cached_property
    def statistics(self) -> dict[str, float]:
        n = self.n
        variance = float(self.values.var())
        unbiased = variance * n / (n - 1)
        return {
            "sum": float(self.values.sum()),
            "mean": float(self.values.mean()),
            "standard deviation": math.sqrt(unbiased),
            "median": self._quantile(0.5),
            "minimum": self.low,
            "maximum": self.high,
            "count": float(n),
            "standard error": math.sqrt(unbiased / n),
            "population standard deviation": math.sqrt(variance),
            "population standard error": math.sqrt(variance / n),
            "variance": unbiased,
            "population variance": variance,
            "range": self.high - self.low,
            "lower quartile": self._quantile(0.25),
            "upper quartile": self._quantile(0.75),
        }

    def _quantile(self, share: float) -> float:
        below, part = divmod(share * (self.n - 1), 1)
        pair = self.ordered[int(below) : int(below) + 2]
        return float((1 - part) * pair[0] + part * pair[1])

    def odds(self, cell: float) -> dict[str, float]:
        """The odds for each statistic that the cell equals, as people round it."""
        unit = _last_digit(cell) if cell else self.unit
        odds = {}
        for name in _SHARES if self.n > 2 else _MOMENTS:
            if width := self._window(cell, unit, name):
                odds[name] = 1 / self._chance(cell, unit, width)
        return odds

    def odds_of_a_stale_sum(self, cell: float) -> float | None:
        """The odds for a cell beyond the data and within a quarter of their sum."""
        total = self.statistics["sum"]
        if self.low <= cell <= self.high or not abs(cell - total) < abs(total) / 4:
            return None
        return 1 / self._chance(cell, self.unit, abs(total) / 2)

    def is_centre(self, cell: float) -> bool:
        return abs(cell - (self.low / 2 + self.high / 2)) <= self.noise

    def _window(self, cell: float, unit: float, name: str) -> float:
        """The width of the range of values that would match the statistic as well as the cell.

        It is 0 if the cell does not match.
        """
        value = self.statistics[name]
        error = abs(cell - value)
        noise = max(self.noise if name in _MOMENTS else 0.0, _NOISE * abs(cell))
        if error <= noise:
            # A round number is likelier than its neighbours, since people choose such values.
            return max(min(unit, self.unit), unit / 5)
        has_one_digit = abs(cell) < 9.5 * unit
        if name == "count" or (has_one_digit and unit > 1):
            return 0.0
        is_rounded = error <= unit / 2 + noise
        is_truncated = error < unit and abs(cell) < abs(value) and not has_one_digit
        if is_rounded or is_truncated:
            return max(unit, 2 * error) * (4 if has_one_digit else 1)
        reach = unit / 2 + self._hidden_digits(name)
        return 4 * reach if error <= reach and not has_one_digit else 0.0

    def _hidden_digits(self, name: str) -> float:
        """How far the statistic may be off if it was taken before the data were rounded."""
        if self.high - self.low < 10 * self.unit or name in ("minimum", "maximum"):
            return 0.0
        return self.unit * (math.sqrt(self.n) if name == "sum" else 0.5)

    def _chance(self, cell: float, unit: float, width: float) -> float:
        """The chance that one more value of data falls into a window of this width at the cell."""
        if self._continues(cell):
            return 1.0
        chance = width * max(self._density(cell), self._density_on_a_log_scale(cell))
        if unit < self.unit:
            chance /= min(self.n, _ROWS_FOR_DIGITS) + 1  # no value so far had as many digits
        repeats = self.n - self._n_distinct
        # Symmetric grids hold each magnitude twice.
        equals = np.count_nonzero(np.abs(np.abs(self.values) - abs(cell)) <= _NOISE * abs(cell))
        chance = max(chance, equals / self.n * (repeats + 1) / (self.n + 1))
        if self._breaks_the_order(cell):
            chance *= _OUT_OF_ORDER
        if self.is_centre(cell) or not cell:
            # Designed experiments and shuffled grids hold their own centre, and many data hold 0.
            chance = max(chance, 0.5 if repeats and cell else 0.5 / (min(self.n, 10) + 1))
        least = max(2.0 ** (-_BITS_PER_VALUE * self.n), _NOISE)
        return min(max(chance, least), 1.0) if math.isfinite(chance) else 1.0

    @cached_property
    def _n_distinct(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.ordered)))

    def _density(self, cell: float) -> float:
        """That of the next value: Student's t, or that of the nearest values where they crowd."""
        spread = self.statistics["standard deviation"] * math.sqrt(1 + 1 / self.n)
        scale = max(spread, self.unit / 2)
        freedom = min(self.n - 1, 4)
        z = (cell - self.statistics["mean"]) / scale
        peak = math.gamma((freedom + 1) / 2) / math.gamma(freedom / 2)
        peak /= math.sqrt(freedom * math.pi) * scale
        density = peak * (1 + z * z / freedom) ** (-(freedom + 1) / 2)
        if self.low <= cell <= self.high and self.n > 5:
            k = math.isqrt(self.n) + 1
            reach = float(np.partition(np.abs(self.values - cell), k)[k])
            density = max(density, k / (2 * self.n * max(reach, self.unit)))
        return density

    def _density_on_a_log_scale(self, cell: float) -> float:
        """That of the next value if the column spans magnitudes, as doses and counts do."""
        sizes = np.abs(self.values[self.values != 0])
        if not cell or not sizes.size or sizes.max() < _WIDE_SPAN * sizes.min():
            return 0.0
        return 0.5 / (abs(cell) * float(np.log(sizes.max() / sizes.min())))

    def _breaks_the_order(self, cell: float) -> bool:
        """Whether the column is sorted, by more than chance, and the cell turns back."""
        directions = np.sign(np.diff(self.values[-_ROWS_FOR_DIGITS:]))
        is_sorted = self.n > 4 and abs(directions.sum()) == len(directions)
        return bool(is_sorted and directions[0] * (cell - self.values[-1]) < 0)

    def _continues(self, cell: float) -> bool:
        """Whether the cell is the next term of an arithmetic or a geometric progression."""
        terms = np.append(self.values[-3:], cell)
        return any(
            np.allclose(steps, steps[0], rtol=1e-9, atol=0)
            for steps in (np.diff(terms), terms[1:] / terms[:-1])
        )


class Data:
    """The rows that others may summarise. Missing values and text are NaN."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        columns = (column[np.isfinite(column)] for column in rows.T)
        self.samples = {at: Sample(known) for at, known in enumerate(columns) if len(known) > 1}

    def odds(self, row: Array, *, is_apart: bool) -> tuple[float, str]:
        """The odds that the row is a summary, and its likeliest statistic.

        A row whose label sets it apart is allowed to be sloppier: half of its cells may hold
        something else, and a total may be out of date.
        """
        cells = {at: float(row[at]) for at in self.samples if np.isfinite(row[at])}
        if not cells:
            return 1.0, ""
        by_cell = {at: self.samples[at].odds(cell) for at, cell in cells.items()}
        least = len(cells) / 2 if is_apart else len(cells) // 2 + 1
        terms = {}
        for name, share in _SHARES.items():
            matches = {at: odds[name] for at, odds in by_cell.items() if name in odds}
            stray = _STRAY_BESIDE_A_TOTAL if is_apart and name == "sum" else _STRAY_CELL
            terms[name] = share * self._joint(matches, len(cells), least, stray)
        terms["sum or mean"] = _MIXED * self._joint(_sums_or_means(by_cell), len(cells), least)
        if is_apart:
            terms["sum"] += _STALE * self._joint(self._stale_sums(cells), len(cells), len(cells))
        odds = _UNKNOWN + sum(terms.values())
        if self._is_replicate(cells):
            odds = min(odds, _MOST_FOR_A_REPLICATE)
        return odds, max(terms, key=terms.__getitem__) if odds > 1 else ""

    def _stale_sums(self, cells: dict[int, float]) -> dict[int, float]:
        odds = {at: self.samples[at].odds_of_a_stale_sum(cell) for at, cell in cells.items()}
        return {at: each for at, each in odds.items() if each is not None}

    def _joint(
        self, matches: dict[int, float], n_cells: int, least: float, stray: float = _STRAY_CELL
    ) -> float:
        """The odds of a row in which these cells match, or 0 if fewer than `least` do.

        Columns that are linear in each other match together, so only the best of them counts.
        """
        if len(matches) < least:
            return 0.0
        counted: list[int] = []
        for at in sorted(matches, key=matches.__getitem__, reverse=True):
            if not any(self._are_linear(at, other) for other in counted):
                counted.append(at)
        return math.prod(matches[at] for at in counted) * stray ** (n_cells - len(matches))

    def _are_linear(self, first: int, second: int) -> bool:
        return len(self.rows) > 2 and bool(abs(self._correlations[first, second]) > 1 - 1e-9)

    @cached_property
    def _correlations(self) -> Array:
        return np.atleast_2d(np.corrcoef(self.rows, rowvar=False))

    def _is_replicate(self, cells: dict[int, float]) -> bool:
        """Whether the cells repeat a row of the data, or lie at the centre of every column."""
        if all(self.samples[at].is_centre(cell) for at, cell in cells.items()):
            return True
        is_equal = np.ones(len(self.rows), dtype=bool)
        for at, cell in cells.items():
            is_equal &= self.rows[:, at] == cell
        return bool(is_equal.any())


def _sums_or_means(by_cell: dict[int, dict[str, float]]) -> dict[int, float]:
    """The odds of the cells that are a sum or a mean, if either is as likely as the other."""
    return {
        at: (odds.get("sum", 0) + odds.get("mean", 0)) / 2
        for at, odds in by_cell.items()
        if "sum" in odds or "mean" in odds
    }


def _last_digit(number: float) -> float:
    """The place value of the last digit that is not 0, such as 0.01 for 2.07 and 10 for 120."""
    digits, exponent = f"{abs(number):.11e}".split("e")
    decimals = len(digits.rstrip("0")) - len("1.")
    return max(10.0 ** (int(exponent) - decimals), 1e-300)
