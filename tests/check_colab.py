"""Run notebooks from their install cell, outside the clone, with only the repository's URL.

`.ci/colab` runs this script in an environment that has Colab's package versions and no tfgalve.
"""

import sys
import tempfile
from importlib.metadata import distributions

from nbformat.v4 import new_code_cell
from notebook_runner import (
    INSTALL_TAG,
    NOTEBOOK_DIRECTORY,
    execute_notebook,
    get_cell,
    has_rich_output,
    read_notebook,
)
from packaging.utils import canonicalize_name

REPOSITORY_URL = NOTEBOOK_DIRECTORY.parent.as_uri()
NOT_ON_COLAB = {"importlib-resources", "tensorflow-serving-api", "tfgalve", "waitress"}
IMPORT_ALL_MODULES = """
import importlib, pkgutil, tfgalve
for module in pkgutil.walk_packages(tfgalve.__path__, "tfgalve."):
    if module.name != "tfgalve.__main__":
        importlib.import_module(module.name)
import keras_hub.src.utils.transformers.preset_loader
"""


def get_installed_versions():
    return {canonicalize_name(package.name): package.version for package in distributions()}


def check_installed_versions(before, after):
    replaced = [
        f"{name} {version} by {after.get(name)}"
        for name, version in before.items()
        if after.get(name) != version
    ]
    if replaced:
        sys.exit(f"The install replaced {', '.join(replaced)}. Relax the bounds in setup.cfg.")
    if mismatched := (after.keys() - before.keys()) ^ NOT_ON_COLAB:
        sys.exit(
            f"The added packages differ from NOT_ON_COLAB in {sorted(mismatched)}. Pin those that "
            "Colab has in .ci/colab-requirements.txt, and update NOT_ON_COLAB for the others."
        )


def main():
    versions_before = get_installed_versions()
    notebook = read_notebook("1-quick-start", REPOSITORY_URL)
    get_cell(notebook, INSTALL_TAG).metadata.tags.remove(INSTALL_TAG)
    # The extras are installed last, so that the quick start is shown to run without them.
    install_extras = get_cell(read_notebook("4-your-own", REPOSITORY_URL), INSTALL_TAG).source
    notebook.cells += [new_code_cell(install_extras), new_code_cell(IMPORT_ALL_MODULES)]
    with tempfile.TemporaryDirectory() as working_directory:
        outputs = execute_notebook(notebook, working_directory)
    check_installed_versions(versions_before, get_installed_versions())
    if not has_rich_output(outputs):
        sys.exit("The notebook displayed neither HTML nor an image.")
    print(f"Colab check passed: all {len(versions_before)} preinstalled packages are unchanged.")


if __name__ == "__main__":
    main()
