"""What studies conclude: exponents and kinds of neuron."""

from dataclasses import replace

import numpy as np
import pytest

import varspace
from varspace import InputError, studies
from varspace.studies.exponents import power_law
from varspace.studies.passing import count_passing


def rows_of(widths, sizes, power=3):
    return [
        {"n": n, "trial": trial, "width_1": width, "bound_1": n**power, "status": "optimal"}
        for trial, line in enumerate(widths)
        for n, width in zip(sizes, line, strict=True)
    ]


def test_an_exponent_and_its_interval_by_hand():
    law = power_law(rows_of([[20, 40, 80], [40, 160, 640]], [20, 40, 80]), "n", 1)
    assert (law.exponent, law.high - law.exponent) == pytest.approx((1.5, 12.7062 / 2), rel=1e-5)
    assert str(power_law(rows_of([[3, 12]], [1, 2]), "n", 1)) == "2.00"
    assert power_law(rows_of([[3], [4]], [2]), "n", 1) is None


def test_a_trial_with_a_stopped_solve_is_left_out():
    rows = rows_of([[2, 4], [2, 4], [2, 400]], [2, 4])
    rows[-1]["status"] = "stopped"
    law = power_law(rows, "n", 1)
    assert (law.exponent, law.trials) == (pytest.approx(1), 2)


def test_the_interval_covers_the_exponent_as_often_as_it_says():
    random, sizes = np.random.default_rng(0), np.array([4, 8, 16, 32])
    noise = random.normal(size=(600, 4, 4)) * [0.5, 0.2, 0.1, 0.05] + random.normal(
        size=(600, 4, 1)
    )
    laws = [power_law(rows_of(sizes**0.7 * np.exp(each), sizes), "n", 1, (4, 32)) for each in noise]
    assert np.mean([law.low < 0.7 < law.high for law in laws]) == pytest.approx(0.95, abs=0.025)


SIZES = [2, 4, 8, 16, 32, 64]


@pytest.mark.parametrize(
    ("widths", "power", "used", "exponent"),
    [
        ([1, 2, 6, 14, 30, 62], 1, (16, 64), 1.07),  # N − 2, which leaves its floor
        ([4, 16, 56, 112, 224, 448], 2, (16, 64), 1),  # 7·N, once N² allows it
        (SIZES, 1, (8, 64), 1),  # it never leaves its cap
        ([2, 3, 3, 3, 3, 3], 1, (4, 64), 0),  # nor this one its floor
    ],
)
def test_sizes_near_the_floor_or_the_cap_are_left_out(widths, power, used, exponent):
    law = power_law(rows_of([widths], SIZES, power), "n", 1)
    assert (law.smallest, law.largest) == used
    assert law.exponent == pytest.approx(exponent, abs=0.005)
    assert not law.near_floor


def test_a_range_is_taken_as_given():
    rows = rows_of([[1, 2, 6, 14, 30, 62]] * 2, SIZES, 1)
    rows[-1]["status"] = "stopped"  # beyond the range, so its trial still counts
    law = power_law(rows, "n", 1, (3, 8))
    assert (law.smallest, law.largest, law.trials, law.near_floor) == (4, 8, 2, True)
    assert law.exponent == pytest.approx(np.log2(3))


def test_the_table_says_which_sizes_it_used():
    study = studies.widths(SIZES, family="zigzag", free="affine", trials=2, workers=1)
    assert [row["width_1"] for row in study.rows[::2]] == [n - 2 for n in SIZES]
    usual = study.exponents()
    assert "16 to 64" in repr(usual)
    assert "left out" in repr(usual)
    assert usual.rows == study.exponents(over=(16, np.inf)).rows
    assert "near the floor" in repr(study.exponents(over=(4, 8)))
    for over, message in [((16, 20), "two values of n"), (16, "least"), ((9, 4), "least")]:
        with pytest.raises(InputError, match=message):
            study.exponents(over=over)


def test_a_zigzag_grows_like_n_and_a_fourth_layer_only_passes_values():
    study = studies.widths([4, 8], depth=4, family="zigzag", trials=2, workers=1)
    assert study.exponents(layer=2).rows[0]["exponent"] == pytest.approx(1)
    last = study.summary().rows[-3:]
    # Of the 8 first neurons, 1 + x and 1 − x are linear.
    assert [row["passing"] for row in last] == [2 / 8, 0, 1]
    assert "25%, 0%, 100%" in repr(study)


def test_passing_neurons_are_those_that_do_not_bend_on_the_data():
    # A line, a hinge at the last point, a hinge inside, σ_0, and a finite scale.
    first = [[[1], [-1], [1], [1], [1]]], [1, 1, 0, 0, 1], [[np.inf, np.inf, np.inf, 0, 2]]
    fit = varspace.solve([-1, 0, 1], [0, 1, 0])
    gelu = replace(fit._problem, activation=varspace.Activation("gelu"))
    network = varspace.Network("gelu", *first, np.ones(5))
    assert count_passing(replace(fit, _problem=gelu, network=network)) == [3]


def test_the_share_of_limits_is_over_all_neurons():
    study = studies.widths([3], trials=2, workers=1)
    counts = ({"width_1": 1, "sigma_0_1": 1}, {"width_1": 3, "sigma_0_1": 0})
    changed = replace(study, rows=tuple(map(dict.__or__, study.rows, counts)))
    assert changed.summary().rows[0]["sigma_0"] == 0.25
    assert "σ₀" in repr(changed)
    assert "σ₀" not in repr(study)
