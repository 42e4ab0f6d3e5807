"""The editor's rules, without a browser."""

import base64
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

import blockident as bi
from blockident.diagrams.diagram import block_types
from blockident.editor import field_text
from blockident.editor.edits import AnyEdit
from blockident.editor.folder import ABOUT, EXAMPLES
from blockident.editor.launch import new_session
from blockident.editor.outputs import findings
from blockident.editor.palette import ALIASES
from blockident.editor.plots import Grid
from blockident.editor.rewriting import rewritten

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("ab]"), inner),
    max_leaves=8,
)


def edit(session, op, level=(), **fields):
    return session.edit(TypeAdapter(AnyEdit).validate_python({"op": op, **fields}), level)


def run(session, mode="whole", probes=()):
    session.run(mode, list(probes))
    assert session.runner.job.ended.wait(120)
    return session.plots(list(probes))


def test_the_editor_offers_every_example():
    assert set(ABOUT) == {path.stem for path in EXAMPLES.glob("*.json")}


@pytest.mark.parametrize("name", ABOUT)
def test_an_example_opens_runs_and_saves_to_the_same_signals(folder, name):
    session = new_session(folder)
    assert not session.open(example=name)["problems"]
    edit(session, "tidy")
    answer = run(session)
    assert answer["status"] == "done"
    assert answer["plots"]["panels"]
    assert any(section["grade"] for section in findings(session.last_result())["sections"])
    shown = session.last_result()
    (folder / "inner").mkdir()
    session.save("inner/copy")
    expected = bi.simulate(bi.Diagram.load(EXAMPLES / f"{name}.json"))
    for result in (bi.simulate(bi.Diagram.load(folder / "inner/copy.json")), shown):
        for signal in expected:
            np.testing.assert_array_equal(result[signal], expected[signal])


def test_every_block_can_be_added_and_its_form_shown(folder):
    session = new_session(folder / "new.json")
    for title in block_types():
        [name] = edit(session, "add", title=title, at=(0, 0))["selected"]
        view = session.view(selected=name)
        assert view["form"]["title"] == title
        assert view["form"]["help"]
        json.dumps(view, allow_nan=False)
        session.undo()


@pytest.mark.parametrize("name", ABOUT)
def test_a_field_that_is_typed_as_it_is_shown_changes_nothing(folder, name):
    session = new_session(folder)
    for block in session.open(example=name)["blocks"]:
        before = session.diagram()
        for field in session.view(selected=block["name"])["form"]["fields"]:
            edit(session, "set", block=block["name"], keys=field["keys"], text=field["text"])
        assert session.diagram()[block["name"]] == before[block["name"]]


@given(VALUES, VALUES, st.sampled_from([None, 2, "\t"]))
def test_a_rewritten_text_holds_the_new_values(old, new, indent):
    text = json.dumps({"kept": old, "changed": old}, indent=indent)
    assert rewritten(text, json.loads(text)) == text
    written = rewritten(text, values := {"kept": old, "changed": new})
    assert repr(_sorted(json.loads(written))) == repr(_sorted(values))
    assert written.startswith(text[: text.rindex('"changed"')])


def _sorted(value):
    """Give a value in which only what JSON tells apart still differs."""
    if isinstance(value, dict):
        return sorted((key, _sorted(own)) for key, own in value.items())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return list(map(_sorted, value)) if isinstance(value, list) else value


@given(st.recursive(SCALARS, st.lists, max_leaves=6))
def test_a_fields_text_reads_back(value):
    assert field_text.parsed(field_text.as_text(value)) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1 -1.5; 0 .7]", [[1, -1.5], [0, 0.7]]),
        ("(1, 2e3)", [1, 2000.0]),
        ("['a b', c]", ["a b", "c"]),
        ("[[1,2], [3,4]]", [[1, 2], [3, 4]]),
        ("1,2,3", [1, 2, 3]),
        ("True", True),
    ],
)
def test_a_field_takes_matlabs_and_pythons_spelling(text, value):
    assert field_text.parsed(text) == value


@pytest.mark.parametrize("text", ["0,5", "1 -0,9", "12,5 1", "[12,5, 1]", "1,-0,9", "0,5;0,3"])
def test_a_decimal_comma_is_not_taken_for_a_list(text):
    with pytest.raises(bi.InputError, match="if you mean a decimal point"):
        field_text.parsed(text)


def test_values_by_name_may_be_typed_as_the_messages_spell_them():
    assert field_text.parsed_lines('initial={"T": 0}', False) == {"T": 0}
    assert field_text.parsed_lines("k = bi.Unknown(std=1)\nm", False) == {"k": {"std": 1}, "m": {}}


def test_a_scope_gains_an_input_for_a_further_wire_and_keeps_its_first(arx):
    session = new_session(arx)
    edit(session, "set", block="Estimates", keys=["truth"], text="")
    edit(session, "connect", source=("u", "y"), target=("Estimates", ""))
    assert not session.view()["problems"]
    wires = session.document.values["wires"]
    assert wires[-2:] == [["est.parameters", "Estimates.u1"], ["u.y", "Estimates.u2"]]
    with pytest.raises(bi.InputError, match="no open input"):
        edit(session, "connect", source=("u", "y"), target=("plant", ""))


def test_the_other_names_of_blocks_are_those_of_real_ones():
    assert ALIASES.keys() <= block_types().keys()


@pytest.mark.parametrize("seed", range(5))
def test_wires_are_square_and_neither_overlap_nor_cross_a_box(folder, seed):
    random, diagram = np.random.default_rng(seed), bi.Diagram()
    diagram.folder = folder
    for i in range(25):
        diagram.add(f"s{i}", bi.Sum())
    for i, port in itertools.product(range(25), ("u1", "u2")):
        diagram.connect(f"s{random.integers(25)}", f"s{i}.{port}")
    session = new_session(diagram)
    edit(session, "move", places={f"s{i}": (*random.uniform(0, 900, 2),) for i in range(25)})
    view, used = session.view(), {}
    boxes = np.array([[b["x"], b["y"], b["width"], b["height"]] for b in view["blocks"]])
    for wire in view["wires"]:
        for a, b in itertools.pairwise(np.array(wire["points"])):
            assert (a == b).any()
            steps = int(abs(b - a).sum() / 4)
            for point in np.linspace(a, b, steps + 1)[1::2]:
                assert used.setdefault((*point.round(),), wire["path"]) == wire["path"]
                inside = (point >= boxes[:, :2]) & (point <= boxes[:, :2] + boxes[:, 2:])
                assert not inside.all(axis=1).any()


def test_a_block_that_grows_pushes_the_others_aside(arx):
    session = new_session(arx)
    before = {block["name"]: block for block in session.view()["blocks"]}
    edit(session, "rename", block="plant", name="the plant with a long name")
    after = {block["name"]: block for block in session.view()["blocks"]}
    grown = after["the plant with a long name"]
    assert (grown["x"], grown["y"]) == (before["plant"]["x"], before["plant"]["y"])
    assert after["est"]["x"] > max(before["est"]["x"], grown["x"] + grown["width"])


def test_thinning_keeps_every_peak():
    times, values = np.arange(1e5), np.zeros(100_000)
    values[[0, 4321, 99_999]] = 1, -2, 3
    assert set(Grid(times, None, 100).thinned(times, values)) == {0, 1, -2, 3}


def test_the_last_run_lies_behind_this_one(arx):
    session = new_session(arx)
    first = run(session, "follow")["plots"]["panels"][0]["lines"][0]
    edit(session, "set", block="e", keys=["std"], text="2")
    second = run(session, "follow")["plots"]["panels"][0]["lines"][0]
    assert second["earlier"] == first["values"] != second["values"]
    expected = bi.simulate(session.diagram())["plant.y"]
    assert np.frombuffer(base64.b64decode(second["values"])).tolist() == expected.tolist()


def test_only_a_run_that_is_asked_for_writes_and_never_over_anothers_file(arx):
    session, out = new_session(arx), arx.with_name("out.csv")
    edit(session, "add", title="ToFile", at=(0, 300))
    edit(session, "set", block="tofile", keys=["path"], text="out.csv")
    edit(session, "connect", source=("plant", "y"), target=("tofile", "u"))
    assert run(session, "follow")["status"] == "done"
    assert not out.exists()
    assert run(session)["status"] == run(session)["status"] == "done"
    assert len(bi.read_log(out)) == 300
    out.write_text("mine")
    assert "out.csv" in run(session)["error"]
    assert out.read_text() == "mine"


def test_a_long_run_is_stopped(arx):
    session = new_session(arx)
    edit(session, "set", block=None, keys=["steps"], text="3000000")
    session.run("whole", [])
    while not session.runner.job.done:
        assert not session.runner.job.ended.wait(0.002)
    session.stop()
    assert session.runner.job.ended.wait(60)
    assert 0 < session.last_result().steps < 3_000_000
    assert session.plots([])["status"] == "stopped"


def test_a_diagram_from_python_is_edited_as_a_copy(folder):
    diagram = bi.Diagram(steps=3)
    diagram.add("c", bi.Constant(2))
    diagram.folder = folder
    session = new_session(diagram)
    edit(session, "set", block="c", keys=["value"], text="5")
    assert (diagram["c"].value, session.diagram()["c"].value) == (2, 5)


def test_a_layout_is_kept_by_python_and_drawn(arx):
    session = new_session(arx)
    edit(session, "move", places={"u": (0, 800)})
    session.save()
    diagram = bi.Diagram.load(arx)
    diagram.save(copy := arx.with_name("copy.json"))
    assert json.loads(copy.read_text())["layout"]["u"] == [0, 800]
    width, height = bi.draw(diagram).get_size_inches()
    assert height > width


def test_a_result_is_given_out_only_for_the_diagram_and_the_log_as_they_are(folder):
    session = new_session(folder)
    session.open(example="measured_log")
    assert run(session, "follow")["stamp"] == session.view()["stamp"]
    log = folder / "heater.csv"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:100]))
    session.refresh()
    with pytest.raises(bi.InputError, match="has changed since its last run"):
        session.last_result()
    assert run(session, "follow")["done"] == session.last_result().steps < 100


def test_a_subsystems_file_is_followed(folder):
    def write(name, blocks, wires):
        values = {"version": 2, "steps": 1, "blocks": blocks, "wires": wires}
        (folder / name).write_text(json.dumps(values))

    write("main.json", {"part": {"type": "Subsystem", "path": "part.json"}}, [])
    session = new_session(folder / "main.json")
    for value in (2, 70):
        blocks = {"c": {"type": "Constant", "value": value}, "y": {"type": "Outport"}}
        write("part.json", blocks, [["c", "y"]])
        session.refresh()
        run(session, "follow")
        assert session.last_result().final("part/c.y") == value


def test_a_live_run_starts_again_where_a_change_cannot_keep_the_state(arx):
    session = new_session(arx)
    session.run("live", [], speed=100)
    for order in (2, 3):
        edit(session, "set", block="est", keys=["nk"], text=str(order))
        session.run("follow", [])
        job = session.runner.job
        while job.result is None or job.result.blocks(bi.Block)["est"].nk != order:
            assert not job.ended.wait(0.01), job.error
    session.stop()


def test_a_subsystems_port_keeps_its_wire_when_it_is_renamed(arx):
    session = new_session(arx)
    edit(session, "add", title="Subsystem", at=(0, 300))
    edit(session, "connect", source=("u", "y"), target=("subsystem", "u"))
    edit(session, "rename", ("subsystem",), block="u", name="drive")
    assert not session.view()["problems"]
    assert ["u.y", "subsystem.drive"] in session.document.values["wires"]


@pytest.mark.parametrize("text", ["true", "5e-324"])
def test_an_odd_value_is_taken_and_shown(folder, text):
    session = new_session(folder / "new.json")
    edit(session, "add", title="Constant", at=(0, 0))
    for own in ("1", text):
        edit(session, "set", block="constant", keys=["value"], text=own)
    assert session.view(selected="constant")["form"]["fields"][0]["text"] == text


def test_saving_under_the_name_of_unsaved_work_asks_first(arx):
    session = new_session(arx.with_name("new.json"))
    edit(session, "add", title="Step", at=(0, 0))
    session.open(arx.name)
    with pytest.raises(bi.InputError, match="has unsaved edits"):
        session.save("new.json")


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_text("<<<<")])
def test_edits_outlive_a_file_that_is_deleted_or_broken(arx, harm):
    session = new_session(arx)
    edit(session, "set", block="e", keys=["std"], text="7")
    harm(arx)
    assert new_session(arx).diagram()["e"].std == 7


def test_a_deleted_file_becomes_a_draft(arx):
    session, diagram = new_session(arx), bi.Diagram.load(arx)
    arx.unlink()
    session.refresh()
    assert new_session(arx).diagram() == diagram


def test_two_editors_on_one_file_keep_their_drafts_apart(arx, tmp_path):
    script = f"""
import pathlib, platformdirs
platformdirs.user_state_dir = lambda name: {str(tmp_path / "state")!r}
from blockident.editor.document import Document
document = Document(pathlib.Path({str(arx)!r}))
document.change(document.values | {{"steps": 7}})
print(flush=True)
input()
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as other:
        other.stdout.readline()
        session = new_session(arx)
        assert session.diagram().steps == 300
        edit(session, "set", block="e", keys=["std"], text="7")
        session.save()
        other.communicate(b"\n")
    assert (later := new_session(arx)).diagram().steps == 7
    assert later.view()["hasChangedOnDisk"]
