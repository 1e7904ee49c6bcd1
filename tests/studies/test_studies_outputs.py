"""The number of outputs as a setting of a width study."""

import numpy as np
import pytest

import varspace
from varspace import InputError, plots, studies
from varspace.cli import main


@pytest.fixture(scope="module")
def study():
    return studies.widths(
        [5, 7], outputs=[1, 2, 4], family=["noisy", "teacher"], trials=1, workers=1
    )


def test_the_bound_is_the_points_times_the_rank(study):
    assert len(study.rows) == 12
    for row in study.rows:
        X, y = studies.data(row["family"], row["n"], row["d"], row["seed"], row["outputs"])
        assert y.size == len(X) * row["outputs"]
        rank = np.linalg.matrix_rank(y.reshape(len(X), -1))
        assert row["width_1"] <= row["bound_1"] == row["n"] * rank
    assert "rank(Y)" in repr(study)


def test_the_teacher_has_three_neurons_and_norm_1(study):
    rows = [row for row in study.rows if row["family"] == "teacher"]
    assert all(row["norm"] <= 1 + 1e-6 for row in rows)
    assert np.linalg.matrix_rank(studies.data("teacher", 30, 2, outputs=10)[1]) == 3


@pytest.mark.parametrize("against", ["n", "outputs"])
def test_the_plot_draws_the_bounds_of_the_rows(study, against):
    lines = [
        line for line in plots.widths(study, against=against).lines if line.get_gid() == "bound"
    ]
    drawn = {tuple(point) for line in lines for point in line.get_xydata()}
    assert drawn == {(row[against], row["bound_1"]) for row in study.rows}
    assert study.exponents(against).rows


def test_a_file_without_the_column_resumes_and_gains_outputs(tmp_path):
    path = tmp_path / "study.csv"
    (before,) = studies.widths(4, trials=1, workers=1, out=path).rows
    lines = path.read_text().splitlines()
    newer = lines[0].partition(",outputs")[2].count(",") + 1
    path.write_text("".join(line.rsplit(",", newer)[0] + "\n" for line in lines))
    assert main(f"widths --n 4 --trials 1 --workers 1 --outputs 1,3 --out {path}".split()) == 0
    kept, added = studies.load(path).rows
    assert kept == before | {"least_width": None, "least_width_basis": None}
    assert (added["outputs"], added["bound_1"]) == (3, 12)


def test_an_own_family_gets_the_number_by_keyword():
    def powers(n, d, random, outputs=1):
        X = random.uniform(-1, 1, (n, d))
        return X, X[:, :1] ** np.arange(min(outputs, 3))

    assert studies.data(powers, 5, outputs=3)[1].shape == (5, 3)
    with pytest.raises(InputError, match="a column for each output"):
        studies.data(powers, 5, outputs=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "zigzag"}, "zigzag has one output.*teacher"),
        ({"loss": varspace.Absolute(1)}, "takes one"),
        ({"loss": varspace.Softmax(1)}, "no classes"),
        ({"slack": 0.1}, "slack is for one output"),
        ({"backend": "highs"}, "backend is for one output"),
    ],
)
def test_what_takes_one_output_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        studies.widths(4, outputs=[1, 2], **options)
