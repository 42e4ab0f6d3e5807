import json
import shutil

import jsonschema
import pytest
from numpy.testing import assert_allclose

import blockident as bi
from blockident.diagrams.schema import diagram_schema
from tests.support import ROOT, SAMPLES, identification, refused

TEXT = (ROOT / "examples" / "identify_arx.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "phrases"),
    [
        ('"RecursiveARX"', '"RecursiveArx"', ["blocks.est.type", "Did you mean 'RecursiveARX'"]),
        ('"RecursiveARX"', '"os.system"', ["blocks.est.type", "no block type 'os.system'"]),
        ('"std"', '"sdt"', ["blocks.e.sdt", "Did you mean 'std'"]),
        ('"na": 2', '"Na": 2', ["blocks.est.Na", "Did you mean 'na'"]),
        ('"na": 2', '"na": -2', ["blocks.est.na", "-2"]),
        ('"type": "ARX", ', "", ["blocks.plant", '"type"']),
        ('"est.y"', '"est.Y"', ["wires[3]", "Did you mean 'y'"]),
        ('["e", "plant.e"]', '["e"]', ["wires[1]", "pair", "['e']"]),
        ('"wires"', '"wire"', ["wire", "Did you mean 'wires'"]),
        ('"dt": 0.1', '"dt": "fast"', ["dt", "number", "'fast'"]),
        ('"dt": 0.1', '"dt": NaN', ["dt", "finite"]),
        ('"version": 2', '"version": 3', ["version", "Upgrade"]),
        ('"version": 2,', "", ["version", "required"]),
        ('"dt": 0.1,', '"dt": 0.1', ["line 4, column 3", "not valid JSON"]),
        ('"e": {', '"u": {', ["'u' stands twice"]),
        ("0.5}", "[" * 100_000, ["nested too deeply"]),
        ("0.5}", "[" * 100 + "]" * 100 + "}", ["blocks.e.std"]),
        (TEXT, "[]", ["an object"]),
        (TEXT, "", ["line 1"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_one_error_with_its_path(tmp_path, old, new, phrases):
    (file := tmp_path / "d.json").write_text(TEXT.replace(old, new))
    with refused("d.json", *phrases) as caught:
        bi.Diagram.load(file)
    assert len(caught.value.faults) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_usual_encoding_loads(tmp_path, encoding):
    (file := tmp_path / "d.json").write_text(TEXT.replace("Output", "Output °C"), encoding)
    assert "Output °C" in bi.Diagram.load(file).blocks


def test_a_relative_path_follows_its_file(tmp_path, monkeypatch):
    (tmp_path / "rig" / "copies").mkdir(parents=True)
    (tmp_path / "rig" / "log.csv").write_text("u\n1\n2\n")
    monkeypatch.chdir(tmp_path)
    d = bi.Diagram()
    d.add("u", bi.FromFile("rig/log.csv"))
    d.save("rig/copies/d.json")
    assert '"../log.csv"' in (tmp_path / "rig/copies/d.json").read_text()
    assert bi.Diagram.load("rig/copies/d.json") == d
    shutil.move("rig", "moved")
    loaded = bi.Diagram.load("moved/copies/d.json")
    monkeypatch.chdir(ROOT)
    assert bi.simulate(loaded)["u"].tolist() == [1, 2]


def test_a_failed_save_leaves_the_old_file(tmp_path):
    class Gain(bi.Gain): ...

    d = identification()
    d.save(file := tmp_path / "d.json")
    d.add("own", Gain(2), u="u")
    with refused("own", "bi.register"):
        d.save(file)
    assert bi.Diagram.load(file) == identification()


def test_the_schema_accepts_the_examples_and_catches_a_typo():
    jsonschema.Draft202012Validator.check_schema(schema := diagram_schema())
    for example in (ROOT / "examples").glob("*.json"):
        jsonschema.validate(json.loads(example.read_bytes()), schema)
    with pytest.raises(jsonschema.ValidationError, match="sdt"):
        jsonschema.validate(json.loads(TEXT.replace("std", "sdt")), schema)


def test_version_1_files_open_and_give_the_same_signals():
    stored = bi.Result.load(SAMPLES / "result-1.npz")
    diagram = bi.Diagram.load(SAMPLES / "diagram-1.json")
    assert stored.diagram == diagram
    again = bi.simulate(diagram)
    for name in (name for name in stored if not name.endswith("stderr")):  # which were too narrow
        assert_allclose(again[name], stored[name], rtol=1e-9, atol=1e-12)


def test_saving_an_ode_gives_advice_that_works(tmp_path):
    d = bi.Diagram()
    d.add("tank", bi.ODE(lambda t, x, u: u - x, 0))
    with refused("tank", "derivative is a function", "Keep this diagram in Python"):
        d.save(tmp_path / "d.json")
    with refused("derivative of ODE is a function"):
        bi.register(bi.ODE)
