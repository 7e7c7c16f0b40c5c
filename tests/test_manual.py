"""The manual's examples and links."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pictures import write

from tfgalve.cli import parser
from tfgalve.pipeline import fitting

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), ROOT / "saved_models/README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = re.findall(r"^tfgalve ([^>\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(autouse=True)
def on_a_small_budget(monkeypatch, tmp_path):
    fit_run = fitting.fit_run
    small = {"minutes": None, "steps": 40, "max_error": 0.5, "gate": False, "relabel": False}

    def shortened(data, out, settings, *arguments, **options):
        return fit_run(data, out, replace(settings, **small), *arguments, **options)

    monkeypatch.setattr(fitting, "fit_run", shortened)
    monkeypatch.chdir(tmp_path)


def test_the_readmes_commands(cli, clothes, no_export):
    for row, label in enumerate(clothes["y_train"][:600]):
        write(Path(f"images/{label}/{row}.png"), clothes["x_train"][row])
    write(Path("new_images/a.png"), clothes["x_test"][0])
    inspected, fitted, predicted = (cli(*words) for words in commands(README))
    assert (inspected[0], fitted[0], predicted[0]) == (0, 0, 0)
    assert "new_images/a.png," in predicted[1]


@pytest.mark.slow
def test_the_readmes_python():
    names = {}
    exec(*blocks(README, "python"), names)
    assert "accept" in names["answers"].decision
    assert Path("saved_models/mine/1/saved_model.pb").exists()


@pytest.mark.slow
def test_the_references_python(clothes, no_export):
    images, labels = clothes["x_train"], clothes["y_train"]
    names = {
        "data": (images[:600], labels[:600]),
        "fresh_data": (images[600:1200], labels[600:1200]),
        "images": images[:9],
        "scores": np.arange(999),
        "correct": np.arange(999) > 99,
    }
    exec(*blocks(ROOT / "docs/reference.md", "python"), names)
    assert len(names["answers"]) == 9
    assert 90 < names["certificate"].threshold < 110


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for words in commands(page):
        parser().parse_args(words)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
