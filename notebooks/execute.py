"""Execute the given notebooks in place. Unlike `jupyter execute`, this stores no timestamps."""

import sys
from pathlib import Path

import nbclient
import nbformat

import varspace

varspace.warm_up()
for path in map(Path, sys.argv[1:]):
    print(path, flush=True)
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=str(path.parent), record_timing=False, coalesce_streams=True)
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)  # left by a run elsewhere
        if cell.cell_type == "code":  # a progress bar leaves blanks behind
            cell.outputs = [output for output in cell.outputs if output.get("text", "-").strip()]
    nbformat.write(notebook, path)
