"""Execute the given notebooks in place. Unlike `jupyter execute`, this stores no timestamps."""

import base64
import io
import sys
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

import varspace


def with_a_palette(encoded: str) -> str:
    """A PNG picture in 256 colours, which takes a third of the room."""
    picture = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    smaller = io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(smaller, "PNG", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode("ascii")


def tidy(cell: nbformat.NotebookNode) -> None:
    cell.metadata.pop("execution", None)  # left by a run elsewhere
    if cell.cell_type != "code":
        return
    # A progress bar leaves blanks behind.
    cell.outputs = [output for output in cell.outputs if output.get("text", "-").strip()]
    for output in cell.outputs:
        if "image/png" in output.get("data", {}):
            output.data["image/png"] = with_a_palette(output.data["image/png"])


varspace.warm_up()
for path in map(Path, sys.argv[1:]):
    print(path, flush=True)
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=str(path.parent), record_timing=False, coalesce_streams=True)
    for cell in notebook.cells:
        tidy(cell)
    nbformat.write(notebook, path)
