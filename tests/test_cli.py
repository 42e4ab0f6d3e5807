import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import blockident as bi
from blockident.blocks.catalogue import BLOCK_TYPES
from tests.support import ROOT, assert_same_study, command, identification, sometimes_diverging


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_run_prints_the_estimates_and_writes_files(folder):
    done = command("run identify_arx.json --steps 200 --seed 4 --out r.npz --plot r.png")
    expected = bi.simulate(bi.Diagram.load("identify_arx.json"), 200, seed=4)
    assert done.exit_code == 0
    np.testing.assert_array_equal(np.load("r.npz")["est.parameters"], expected["est.parameters"])
    [row] = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("  b2")]
    finals = [expected.final("est.parameters")[3], expected.final("est.stderr")[3]]
    assert list(map(float, row)) == pytest.approx(finals, rel=5e-3)
    assert (folder / "r.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("run nothing.json", "no such file"),
        ("check heater.csv", "line 1"),
        ("run identify_arx.json --steps -5", "steps"),
        ("run identify_arx.json --out r.xlsx", ".csv, .npz, .mat"),
        ("run identify_arx.json --plot missing/r.png", "no folder"),
        ("run identify_arx.json --steps 1000000000000 --out r.npz", "decimation"),
        ("run measured_log.json --out heater.csv", "uses this file"),
        ("identify heater.csv -u flow -y 3", "no column"),
        ("identify heater.csv -u 2 -y 3 --report r.txt", ".html"),
        ("run identify_arx.json --set est.na", "must be like est.forgetting=0.99"),
        ("study identify_arx.json --sweep est.na=1,x", "With est.na = x"),
        ("study identify_arx.json --sweep est.na=1 --sweep est.na=2", "twice"),
        ("study identify_arx.json --truth est=1,2", "a1, a2, b1, b2"),
        ("study identify_arx.json --out r.mat", ".csv, .npz"),
        ("study identify_arx.json --checkpoint heater.csv", ".npz"),
        ("study identify_arx.json --scheduler pigeon:// --workers 2", "no --scheduler"),
        ("study identify_arx.json --scheduler pigeon://", "tcp://host:8786"),
        ("study measured_log.json --out heater.csv", "uses this file"),
        ("identify heater.csv -u 2 -y 3 -y 3", "each output once"),
        ("identify heater.csv -u 2 -y 3 --nk 0 --nk 2", "nk: lists 2 values"),
        ("identify heater.csv -u 2 -y 3 --intercept --no-intercept", "is given 2 times"),
        ("identify heater.csv -u 2 -y 3 --degree 2", "auto model is linear"),
        ("identify heater.csv -u 2 -y 3 --model wiener --no-intercept", "always has one"),
        ("run identify_arx.json --out a.csv --out b.csv", "--out: is given 2 times"),
        ("run identify_arx.json --record plant", "--record: has no effect"),
        ("blocks Gain --markdown", "whole reference"),
        ("blocks Gian", "Did you mean 'Gain'"),
    ],
)
def test_bad_input_exits_with_2_and_touches_nothing(folder, line, phrase):
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    done = command(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert phrase in done.stderr
    assert before == {path: path.read_bytes() for path in folder.glob("*.*")}


def test_a_failed_run_exits_with_1_and_saves_what_it_has():
    d = identification()
    d.replace("plant", bi.ARX([1, -2], [0, 1]))
    d.save("unstable.json")
    done = command("run unstable.json --steps 1000 --out r.npz --plot r.png")
    assert done.exit_code == 1
    assert f"plant, sample {len(np.load('r.npz')['time'])}: the output diverged" in done.stderr


def test_an_estimate_that_the_data_do_not_determine_says_so():
    d = identification()
    d.replace("u", bi.Constant(1))
    d.save("flat.json")
    assert "do not determine" in command("run flat.json --steps 100").stdout


def test_check_blocks_and_schema():
    assert "6 blocks and 7 wires, no faults" in command("check identify_arx.json").stdout
    assert set(BLOCK_TYPES) <= set(command("blocks").stdout.split())
    assert "forgetting (1.0)" in command("blocks RLS").stdout
    assert set(json.loads(command("schema").stdout)["$defs"]) == {*BLOCK_TYPES, "Subsystem"}


@pytest.mark.parametrize(
    ("command", "unloaded"),
    [("--help", {"numpy", "pydantic"}), ("check identify_arx.json", {"numba", "pandas", "scipy"})],
)
def test_quick_commands_load_no_heavy_library(command, unloaded):
    python = [sys.executable, "-X", "importtime", "-m", "blockident", *command.split()]
    imports = subprocess.run(python, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports.split()
    assert not unloaded & set(imports.split())


def test_identify_prints_a_model_or_json_and_writes_a_page(folder):
    text = command("identify heater.csv -u 2 -y temperature --diagram d.json --report r.html")
    assert text.exit_code == 0
    assert "ARX, na=2, nb=1, nk=2\n\nGood" in text.stdout
    found = json.loads(command("identify heater.csv -u power -y 3 --na 2 --json").stdout)
    assert (found["model"], found["orders"], found["dt"]) == ("arx", {"na": 2, "nb": 1, "nk": 2}, 2)
    assert [*found["A"], *found["B"]] == pytest.approx([1, -1.4, 0.45, 0, 0, 0.03], abs=0.02)
    assert 90 < found["simulation_fit"] < found["prediction_fit"] < 100
    assert command("run d.json --report again.html").exit_code == 0
    for page in (folder / "r.html").read_text(), (folder / "again.html").read_text():
        assert page.index("Good") < page.index("data:image/png") < page.index("95% interval<")
        assert "http://" not in page


def test_column_names_stay_text(folder):
    rows = (folder / "heater.csv").read_text("utf-8").splitlines()[2:]
    (folder / "odd.csv").write_text("\n".join(["=1+1,<script>,$x_", *rows]))
    assert (
        command(
            "identify odd.csv -u <script> -u =1+1 -y $x_ --model process --order 1 --report r.html"
        ).exit_code
        == 0
    )
    page = (folder / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_results_and_verdicts_show_in_a_notebook():
    result = bi.simulate(identification(), 300)
    for subject in result, bi.validate(result), bi.identify("heater.csv", 2, 3, "arx"):
        assert 'class="verdict' in subject._repr_html_()
    assert "not judged" in bi.simulate(identification(), 5, record=[])._repr_html_()


def test_study_sweeps_and_writes_files(folder):
    options = "--runs 5 --steps 50 --seed 2 --sweep est.na=1,2 --sweep plant.B=[0,1],[0,2]"
    done = command(f"study identify_arx.json {options} --out s.npz --plot s.png --report s.html")
    sweep = {"est.na": [1, 2], "plant.B": [[0, 1], [0, 2]]}
    expected = bi.monte_carlo(bi.Diagram.load("identify_arx.json"), 5, 50, 2, sweep=sweep)
    assert done.stdout.startswith(str(expected))
    assert_same_study(bi.Study.load("s.npz"), expected)
    assert (folder / "s.png").read_bytes().startswith(b"\x89PNG")


def test_run_repeats_a_failure_of_a_study():
    sometimes_diverging().save("d.json")
    options = "d.json --steps 300"
    done = command(f"study {options} --runs 2 --sweep est.gain=5000 --truth est=1")
    again = command(f"run {options} --seed 1 --set est.gain=5000")
    assert done.exit_code == again.exit_code == 1
    assert f"Seed 1, est.gain = 5000: {again.stderr.removeprefix('Error: ')}" in done.stdout


def test_an_interrupted_study_is_kept_unasked(monkeypatch):
    def press(done, total):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("blockident.views.progress.progress_report", lambda: nullcontext(press))
        stopped = command("study identify_arx.json")
    assert stopped.exit_code == 130
    assert stopped.stdout.endswith("--checkpoint identify_arx-study-1.npz\n")
    assert 0 < bi.Study.load("identify_arx-study-1.npz").finished < 100
    resumed = command("study identify_arx.json --checkpoint identify_arx-study-1.npz")
    assert resumed.stdout == command("study identify_arx.json").stdout


def heater_with(folder, name, cell="30.50"):
    text = (folder / "heater.csv").read_text("utf-8")
    text = text.replace("temperature (°C)", name).replace("30.50", cell, 1)
    (folder / "log.csv").write_text(text, "utf-8")


def test_a_name_that_the_console_cannot_show_still_prints(folder):
    heater_with(folder, "ΔT")
    line = [
        sys.executable,
        "-m",
        "blockident",
        *["identify", "log.csv", "-u", "2", "-y", "3", "--na", "1"],
    ]
    done = subprocess.run(
        line, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (done.returncode, done.stderr, rb"\u0394T" in done.stdout) == (0, b"", True)


def test_an_infinite_cell_is_a_missing_sample(folder):
    heater_with(folder, "T", "inf")
    found = json.loads(command("identify log.csv -u 2 -y 3 --model arx --json").stdout)
    assert found["A"] == pytest.approx([1, -1.4, 0.45], abs=0.03)


def test_a_control_character_in_a_name_stays_harmless(folder):
    heater_with(folder, "T\x1b[2J")
    found = bi.identify("log.csv", 2, 3, "arx")
    bi.report(found, "page.html")
    bi.plot(found.result, "y").save("plot.svg")
    bi.plot_validation(found.validation).save("verdict.svg")
    texts = [
        (folder / name).read_text("utf-8") for name in ("page.html", "plot.svg", "verdict.svg")
    ]
    with pytest.raises(bi.InputError) as unknown:
        bi.identify("log.csv", 2, "none of them")
    for text in *texts, str(found), str(unknown.value):
        assert "[2J" in text
        assert "\x1b" not in text


def test_a_subsystems_file_can_be_changed_and_swept(folder):
    (folder / "rigs").mkdir()
    for name, level in ("a", 1), ("b", 2):
        rig = bi.Diagram()
        rig.add("y", bi.Outport(), u=rig.add("k", bi.Gain(1), u=rig.add("c", bi.Constant(level))))
        rig.save(f"rigs/{name}.json")
    d = bi.Diagram(steps=3)
    d.add("shown", bi.Display(), u=d.add("rig", bi.Subsystem(path="rigs/a.json")))
    d.save("rigs/d.json")
    assert (
        command("run rigs/d.json --set rig/k.gain=10 --set rig.path=b.json").stdout[-3:] == "20\n"
    )
    study = bi.monte_carlo(
        bi.Diagram.load("rigs/d.json"), 1, sweep={"rig.path": ["a.json", "b.json"]}
    )
    assert study.final("rig").tolist() == [[1], [2]]


def test_a_plain_run_loads_no_slow_library_that_it_does_not_need():
    words = [sys.executable, "-X", "importtime", "-m", "blockident", "run"]
    done = subprocess.run([*words, ROOT / "examples/identify_arx.json"], capture_output=True)
    loaded = {line.split(b"|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert b"numpy" in loaded
    assert not loaded & {b"scipy.signal", b"scipy.stats", b"pandas", b"matplotlib"}
