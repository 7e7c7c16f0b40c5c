"""Every notebook in a real kernel, the install cell with a mock pip, and Colab's versions."""

import shutil
import subprocess
import sys
from configparser import ConfigParser

import pytest
from notebook_runner import (
    INSTALL_TAG,
    NOTEBOOK_DIRECTORY,
    NOTEBOOK_NAMES,
    execute_notebook,
    get_cell,
    has_rich_output,
    read_notebook,
)
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = NOTEBOOK_DIRECTORY.parent


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOK_NAMES)
def test_notebook_runs_and_displays_output(name, tmp_path):
    outputs = execute_notebook(read_notebook(name), tmp_path)
    assert has_rich_output(outputs)
    if name == "4-your-own" and not shutil.which("tensorflow_model_server"):
        assert any("Skipped" in output.get("text", "") for output in outputs)


@pytest.fixture
def run_install_cell(monkeypatch, tmp_path):
    """Return a function that runs the cell outside the clone, and returns pip's requirement."""
    monkeypatch.chdir(tmp_path)

    def run_cell(source, name="1-quick-start", exit_status=0):
        commands = []

        def run_pip(command, **options):
            assert command[:4] == [sys.executable, "-m", "pip", "install"]
            assert not options.get("shell")
            commands.append(command)
            return subprocess.CompletedProcess(command, exit_status, "", "pip's stderr")

        monkeypatch.setattr(subprocess, "run", run_pip)
        exec(get_cell(read_notebook(name, source), INSTALL_TAG).source, {})
        (command,) = commands
        return command[-1]

    return run_cell


@pytest.mark.parametrize("name", NOTEBOOK_NAMES)
def test_first_code_cell_is_the_same_install_cell_in_every_notebook(name):
    first_cell = next(cell for cell in read_notebook(name).cells if cell.cell_type == "code")
    expected = get_cell(read_notebook("1-quick-start"), INSTALL_TAG).source
    assert first_cell.source.replace("[pretrained,serving]", "") == expected


@pytest.mark.parametrize(
    ("source", "expected_url"),
    [
        (" https://example.org/owner/tfgalve ", "git+https://example.org/owner/tfgalve"),
        ("git+https://example.org/tfgalve.git@v1", "git+https://example.org/tfgalve.git@v1"),
        ("git@example.org:owner/tfgalve.git", "git+ssh://git@example.org/owner/tfgalve.git"),
        ("https://example.org/archive/main.zip", "https://example.org/archive/main.zip"),
        ('https://example.org/"$(id)"{sys}', 'git+https://example.org/"$(id)"{sys}'),
    ],
)
def test_install_cell_passes_the_url_to_pip_as_one_argument(source, expected_url, run_install_cell):
    assert run_install_cell(source) == f"tfgalve @ {expected_url}"


def test_install_cell_accepts_the_path_of_a_wheel(run_install_cell, tmp_path):
    wheel = tmp_path / "my files; new" / "tfgalve-0.2.0-py3-none-any.whl"
    wheel.parent.mkdir()
    wheel.touch()
    requirement = Requirement(run_install_cell(str(wheel.relative_to(tmp_path)), "4-your-own"))
    assert (requirement.url, requirement.extras) == (wheel.as_uri(), {"pretrained", "serving"})


def test_install_cell_needs_no_source_in_a_clone(run_install_cell, monkeypatch):
    monkeypatch.chdir(NOTEBOOK_DIRECTORY)
    assert run_install_cell("") == f"tfgalve @ {ROOT.as_uri()}"


@pytest.mark.parametrize(
    ("source", "message"),
    [(" ", "SOURCE is empty.*URL"), ("tfgalve", "neither a URL"), ("--upgrade", "neither a URL")],
)
def test_install_cell_rejects_an_invalid_source(source, message, run_install_cell):
    with pytest.raises(ValueError, match=message):
        run_install_cell(source)


def test_install_cell_raises_with_the_output_of_a_failed_install(run_install_cell):
    with pytest.raises(RuntimeError, match=r"example\.org.*\npip's stderr"):
        run_install_cell("https://example.org/missing", exit_status=1)


def parse_requirements(text):
    return [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]


def test_declared_bounds_allow_the_versions_on_colab():
    config = ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    assert "3.13" in SpecifierSet(config["options"]["python_requires"])

    pins = parse_requirements((ROOT / ".ci/colab-requirements.txt").read_text("utf-8"))
    colab_versions = {pin.name: clause.version for pin in pins for clause in pin.specifier}
    extras = [text for name, text in config["options.extras_require"].items() if name != "dev"]
    conflicts = [
        str(requirement)
        for requirement in parse_requirements(
            "\n".join([config["options"]["install_requires"], *extras])
        )
        if (version := colab_versions.get(canonicalize_name(requirement.name)))
        and version not in requirement.specifier
    ]
    assert conflicts == []
