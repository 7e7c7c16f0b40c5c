"""Read the notebooks with short training schedules, and execute them in a kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).resolve().parents[1] / "notebooks"
NOTEBOOK_NAMES = sorted(path.stem for path in NOTEBOOK_DIRECTORY.glob("*.ipynb"))
# The install cell has this tag, so nbclient and `make notebooks` skip it.
INSTALL_TAG = "skip-execution"
PARAMETER_OVERRIDES = {
    "1-quick-start": 'MAX_ERROR, LENGTH = 0.6, {"minutes": 0.2, "relabel": True}',
    "2-galve": "STEPS, EXPANSIONS = 5, (2,)",
    "3-gwin": "IMAGES, EPOCHS, GAN_STEPS = 500, 2, 3",
    "4-your-own": "MAX_ERROR, EPOCHS = 0.6, 1; LENGTH = dict(steps=30, gate=False, relabel=False)",
    "5-the-loop": "MAX_ERROR, LABELLED, ARRIVING = 0.6, 400, 60\n"
    "TRAINING = dict(steps=30, gate=False, relabel=False)",
}


def get_cell(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def read_notebook(name, source=""):
    """Return the notebook with PARAMETER_OVERRIDES applied and `source` in its SOURCE field."""
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", 4)
    get_cell(notebook, "parameters").source += "\n" + PARAMETER_OVERRIDES[name]
    install_cell = get_cell(notebook, INSTALL_TAG)
    install_cell.source = install_cell.source.replace('SOURCE = ""', f"SOURCE = {source!r}")
    return notebook


def execute_notebook(notebook, working_directory):
    """Return the outputs of all cells."""
    resources = {"metadata": {"path": working_directory}}
    NotebookClient(notebook, timeout=600, resources=resources).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def has_rich_output(outputs):
    return any(output.get("data", {}).keys() & {"text/html", "image/png"} for output in outputs)
