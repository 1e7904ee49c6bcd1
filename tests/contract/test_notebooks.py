"""The stored notebooks are complete and tidy. `make notebooks` is what executes them."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(path.name.partition("-")[0]))
PLAIN_IMPORTS = {"import json", "from pathlib import Path", "import numpy as np", "import varspace"}
PUBLIC_MODULES = {"estimators", "export", "plots", "studies", "theory"}


@pytest.fixture(params=NOTEBOOKS, ids=lambda path: path.stem)
def path(request):
    return request.param


def code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def outputs(path):
    return [output for cell in code_cells(path) for output in cell["outputs"]]


def test_the_readme_lists_exactly_the_notebooks():
    lines = (FOLDER / "README.md").read_text(encoding="utf-8").splitlines()
    listed = [line.split("(")[1].split(")")[0] for line in lines if line.startswith("| [")]
    assert listed
    assert listed == [path.name for path in NOTEBOOKS]


def test_was_executed_once_from_top_to_bottom(path):
    counts = [cell["execution_count"] for cell in code_cells(path)]
    assert counts == list(range(1, len(counts) + 1))


def test_has_no_errors_or_warnings(path):
    for output in outputs(path):
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"


def test_has_a_picture(path):
    assert any("image/png" in output.get("data", {}) for output in outputs(path))


def test_is_small_and_has_no_timestamps(path):
    assert path.stat().st_size < 400_000
    assert not any("execution" in cell["metadata"] for cell in code_cells(path))


def test_uses_public_names_only(path):
    for cell in code_cells(path):
        for line in map(str.strip, cell["source"]):
            assert "._" not in line
            if line.startswith("from varspace import "):
                assert set(line.removeprefix("from varspace import ").split(", ")) <= PUBLIC_MODULES
            elif line.startswith(("import ", "from ")):
                assert line in PLAIN_IMPORTS
