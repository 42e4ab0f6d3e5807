"""What every block promises. A new block gets these tests by having an entry in cases.py."""

import itertools
import json

import jsonschema
import numpy as np
import pytest

import blockident as bi
from blockident.blocks.catalogue import BLOCK_TYPES, FAMILIES
from blockident.blocks.estimators.estimation_error import propagate_error
from blockident.diagrams.schedule import arguments
from blockident.diagrams.schema import diagram_schema
from blockident.engine.memory import Memory
from tests.blocks.cases import CASES, STEPS, diagram_of, inputs_of, outputs_of
from tests.support import FORMS, assert_same, compiled_as, refused


@pytest.fixture(params=CASES, ids=lambda case: type(case[0]).__name__)
def diagram(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return diagram_of(request.param)


def simulate(diagram, **options):
    return bi.simulate(diagram, inputs=inputs_of(diagram), record=outputs_of(diagram), **options)


def test_every_block_type_has_a_case():
    assert {type(block) for block, _ in CASES} == {bi.ODE, *itertools.chain(*FAMILIES.values())}


@pytest.mark.parametrize("title", BLOCK_TYPES)
def test_is_public_and_explains_its_parameters(title):
    block = getattr(bi, title)
    assert block is BLOCK_TYPES[title]
    assert block.__doc__
    assert all(field.description for field in block.model_fields.values())


def test_every_form_of_machine_code_gives_the_bits_of_plain_python(diagram):
    plain = simulate(diagram, compiled=False)
    for form in FORMS:
        with compiled_as(form):
            assert_same(simulate(diagram), plain)


def test_a_second_run_is_the_same(diagram):
    assert_same(simulate(diagram), simulate(diagram))


@pytest.mark.parametrize("chunk", [1, 7])
def test_chunk_size_changes_nothing(diagram, chunk):
    assert_same(simulate(diagram), simulate(diagram, chunk=chunk))


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(diagram_schema())


def test_json_round_trip(diagram, schema, tmp_path):
    if isinstance(diagram["it"], bi.ODE):
        with refused("its derivative is a function"):
            diagram.save(tmp_path / "first.json")
        return
    diagram.save(first := tmp_path / "first.json")
    loaded = bi.Diagram.load(first, overwrite=True)
    loaded.save(second := tmp_path / "second.json")
    assert loaded == diagram
    assert first.read_bytes() == second.read_bytes()
    assert_same(simulate(diagram), simulate(loaded))
    schema.validate(json.loads(first.read_text()))


def test_saving_and_loading_midway_changes_nothing(diagram, tmp_path):
    whole = simulate(diagram)
    live = bi.Simulation(diagram, record=list(whole), chunk=50)
    live.advance({name: frame[:71] for name, frame in whole.inputs.items()}, 71)
    live.save(tmp_path / "state.npz")
    rest = {name: frame[71:] for name, frame in whole.inputs.items()}
    system = diagram if isinstance(diagram["it"], bi.ODE) else None  # no file holds a function
    resumed = bi.Simulation.load(tmp_path / "state.npz", system).advance(rest, STEPS - 71)
    for name in whole:
        np.testing.assert_array_equal(
            resumed[name], whole[name][-len(resumed[name]) :], err_msg=name
        )


def test_final_values_need_no_recording(diagram):
    inputs = simulate(diagram).inputs
    recorded, bare = simulate(diagram), bi.simulate(diagram, inputs=inputs, record=[])
    for name in recorded:
        np.testing.assert_array_equal(bare.final(name), recorded[name][-1], err_msg=name)


def test_all_memory_has_a_role(diagram):
    assert not Memory(diagram.check(), 1).allocator.undeclared


def test_scratch_carries_nothing_from_one_tick_to_the_next(diagram):
    whole, live = simulate(diagram), bi.Simulation(diagram, record=outputs_of(diagram))
    for tick in range(STEPS):
        for scratch in live._run.memory.allocator.scratch.values():
            scratch[...] = np.nan if scratch.dtype == float else 1
        sample = live.step(**inputs_of(diagram, tick))
    for name in whole:
        np.testing.assert_array_equal(sample[name], whole[name][-1], err_msg=name)


def test_no_standard_errors_are_read_out_without_their_recursion(diagram):
    """They would silently stay those for white noise."""
    names = [arguments(kernel) for kernel in diagram["it"].kernels()]
    if any("estimation_error" in own for own in names):
        assert propagate_error in diagram["it"].kernels()
