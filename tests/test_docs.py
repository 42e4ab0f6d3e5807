"""The docs and the examples run, and what is made from the code is up to date."""

import json
import re
import runpy
import shlex
import shutil

import numpy as np
import pytest
from scipy.optimize import fsolve
from typer.testing import CliRunner

import blockident as bi
from blockident.cli import app
from blockident.diagrams.schema import diagram_schema
from blockident.views import reference
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    shutil.copy(EXAMPLES / "heater.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    """Three runs take every path that a thousand do."""
    whole = bi.monte_carlo
    monkeypatch.setattr(bi, "monte_carlo", lambda d, runs, *a, **k: whole(d, 3, *a, **k))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, tmp_path):
    text, scope = page.read_text("utf-8"), {"__name__": "__main__"}
    for language, snippet in re.findall(r"```(python|json|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(snippet, scope)
        elif language == "sh":
            for command in re.findall(r"^blockident (.*)", snippet, re.MULTILINE):
                done = CliRunner().invoke(app, shlex.split(command, comments=True))
                assert done.exit_code == 0, done.output
        else:
            (tmp_path / "snippet.json").write_text(snippet, "utf-8")
            assert bi.simulate(bi.Diagram.load("snippet.json")).steps
    for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_a_python_example_prints_and_draws(script, tmp_path, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert (printed := capsys.readouterr().out)
    assert (tmp_path / f"{script.stem}.png").exists()
    if script.stem == "miesg_paper":  # whose examples have 12 and 20 parameters
        assert len(re.findall(r"^[a-d]\d+ +the paper .*\n +our median ", printed, re.M)) == 32
        assert (tmp_path / "miesg_estimates.png").exists()


def test_the_engine_example_finds_both_inertias():
    found = runpy.run_path(str(EXAMPLES / "engine_inertia.py"))
    inertias = found["slope"] * np.array([found["before"], found["after"]])
    assert inertias == pytest.approx([found["ALONE"], found["LOADED"]], rel=0.03)
    assert found["verdict"].grade == "good"
    assert found["verdict"].tracking_fit > 88  # the noise alone allows 91


def test_the_tank_example_finds_the_gain_of_its_equations():
    found = runpy.run_path(str(EXAMPLES / "stirred_tank.py"))
    low, high = (fsolve(lambda x, u=u: found["tank"](0, x, [u, 0]), [50, 340]) for u in (-2, 2))
    assert found["gain"] == pytest.approx((high[0] - low[0]) / 4, rel=0.04)
    assert found["verdict"].grade == "good"


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("identify_arx", [-1.5, 0.7, 1, 0.5]),
        ("closed_loop", [-0.9, 0.25]),
        ("measured_log", [-1.4, 0.45, 0.03, 1.05]),
    ],
)
def test_a_json_example_finds_its_plant(name, truth):
    result = bi.simulate(bi.Diagram.load(EXAMPLES / f"{name}.json"))
    assert np.all(abs(result.final("est.parameters") - truth) < 4 * result.final("est.stderr"))


def test_generated_pages_are_current():
    assert (ROOT / "docs/blocks.md").read_text("utf-8") == reference.markdown() + "\n", "make docs"
    schema = json.loads((ROOT / "docs/diagram.schema.json").read_bytes())
    assert schema["$defs"].keys() == diagram_schema()["$defs"].keys()
    for title, definition in diagram_schema()["$defs"].items():
        assert definition["properties"].keys() == schema["$defs"][title]["properties"].keys()
