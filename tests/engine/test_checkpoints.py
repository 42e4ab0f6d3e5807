"""Stored checkpoints go on, and damaged ones are refused before they reach a kernel."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blockident as bi
from blockident.blocks.catalogue import FAMILIES
from blockident.engine.checkpoints import KEY, _checksum
from tests.support import SAMPLES, assert_same, identification, refused

OLD = SAMPLES / "checkpoints-1"  # saved by release 0.1.0 at sample 150
CONTINUED = json.loads((OLD / "continued.json").read_bytes())  # its own samples 150 and 179


CHANGED = ["arma", "armax", "oe", "bj", "cararma", "iml"]  # whose method is no longer the same


def migrated_and_saved_again(name, folder):
    migrated = bi.Simulation.load(OLD / f"{name}.npz")
    migrated.save(folder / "new.npz")
    return migrated, bi.Simulation.load(folder / "new.npz")


@pytest.mark.parametrize("name", sorted(CONTINUED.keys() - CHANGED))
def test_a_version_1_checkpoint_goes_on_as_its_release_did(name, tmp_path):
    for live in migrated_and_saved_again(name, tmp_path):
        result = live.advance(steps=30)
        for signal, expected in CONTINUED[name].items():
            # The release took a stated noise variance at its word, where it is now measured.
            rtol = 0.2 if (name, signal) == ("rkf", "est.stderr") else 1e-9
            assert_allclose(result[signal][[0, -1]] * 1.0, expected, rtol=rtol, err_msg=signal)


@pytest.mark.parametrize("name", CHANGED)
def test_a_prediction_error_estimator_of_version_1_goes_on_from_its_estimate(name, tmp_path):
    saved = {signal: values[0] for signal, values in CONTINUED[name].items()}
    for live in migrated_and_saved_again(name, tmp_path):
        result, fresh = live.advance(steps=500), bi.simulate(live.diagram, 650)
        assert result["est.valid"][[0, -1]].all()
        # So early in a run, the release's OE and BJ still predicted partly as ARX does.
        tolerance = result["est.error"].std() / 3 if name in ("oe", "bj") else 1e-9
        assert_allclose(result["est.prediction"][0], saved["est.prediction"], atol=tolerance)
        assert_allclose(result["est.stderr"][0], saved["est.stderr"], rtol=0.1)
        first = result["est.parameters"][0] - saved["est.parameters"]
        assert (abs(first) < 0.2 * np.array(saved["est.stderr"])).all()
        last = result.final("est.parameters") - fresh.final("est.parameters")
        assert (abs(last) < 2 * fresh.final("est.stderr")).all()


def test_there_is_a_version_1_checkpoint_of_every_estimator():
    diagrams = (bi.Simulation.load(OLD / f"{name}.npz").diagram for name in CONTINUED)
    assert {type(b) for d in diagrams for b in d.blocks.values()} >= set(FAMILIES["Estimators"])


def test_a_version_1_checkpoint_knows_its_diagram_when_that_is_passed():
    """Even if its plant now comes with the sample time of a model."""
    d = bi.Diagram(seed=5)
    u = d.add("u", bi.WhiteNoise())
    y = d.add("y", bi.ARX([1, -0.8], [0, 1, 0.5], dt=2), u=u, e=d.add("e", bi.WhiteNoise(0.1)))
    d.add("est", bi.RecursiveARX(2, 2, intercept=True), u=u, y=y)
    found = bi.Simulation.load(OLD / "arx.npz", d).step()["est.parameters"]
    assert_allclose(found, CONTINUED["arx"]["est.parameters"][0], rtol=1e-9)


def test_a_version_2_checkpoint_resumes():
    whole = bi.simulate(bi.Diagram.load(SAMPLES / "diagram-2.json"))
    resumed = bi.Simulation.load(SAMPLES / "checkpoint-2.npz").advance(steps=15)
    for name in whole:
        assert_allclose(resumed[name], whole[name][25:], rtol=1e-9, atol=1e-12)


def opened(file):
    with np.load(file) as archive:
        state = dict(archive)
    return json.loads(state.pop(KEY).item()), state


def written(file, header, state, signed=False):
    """`signed` also mends the checksum, so that only the other checks stand in the way."""
    if signed and "checksum" in header:
        del header["checksum"]
        header["checksum"] = _checksum(header, state)
    np.savez(file, **state, **{KEY: np.array(json.dumps(header).encode())})
    return file


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Checkpoints of both versions that hold every kind of index."""
    folder, files = tmp_path_factory.mktemp("saved"), []
    for name in "other-blocks", "miesg", "rls-window":
        files.append(shutil.copy(OLD / f"{name}.npz", folder / f"{name}-1.npz"))
        bi.Simulation.load(files[-1]).save(folder / f"{name}-2.npz")
        files.append(folder / f"{name}-2.npz")
    return files


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("value", [10**9, -(10**9), 7])
def test_an_edited_index_is_damage(saved, tmp_path, version, value):
    header, state = opened(saved[version - 1])
    [key] = [key for key in state if key.endswith("oldest")]
    state[key][:] = value
    with refused("edited.npz", "damaged", "delay"):
        bi.Simulation.load(written(tmp_path / "edited.npz", header, state, signed=True))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("tick", [-5, 0, 10**7, 10**30, 1.5, "x", None])
def test_an_edited_tick_is_damage(saved, tmp_path, version, tick):
    header, state = opened(saved[version - 1])
    with refused("edited.npz", "damaged"):
        bi.Simulation.load(written(tmp_path / "edited.npz", header | {"tick": tick}, state, True))


def test_an_edited_estimate_is_damage(saved, tmp_path):
    header, state = opened(saved[1])
    state["integrator.x"] += 1
    with refused("damaged", "changed since it was saved"):
        bi.Simulation.load(written(tmp_path / "edited.npz", header, state))


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_damaged_bytes_give_an_error_or_the_same_run(saved, tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    file = saved[random.integers(len(saved))]
    data = bytearray(file.read_bytes())
    place = random.integers(len(data))
    match random.integers(4):
        case 0:
            del data[place:]
        case 1:
            data[place : place + 16] = random.bytes(16)
        case _:
            data[place] ^= 1 << random.integers(8)
    (broken := tmp_path_factory.getbasetemp() / "broken.npz").write_bytes(data)
    try:
        result = bi.Simulation.load(broken).advance(steps=20)
    except bi.InputError as error:
        message = str(error)
    else:
        message = None
        assert_same(result, bi.Simulation.load(file).advance(steps=20))
    assert message is None or "damaged" in message


def places(values):
    """Each container in a JSON value, with each of its keys."""
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        yield values, key
        yield from places(value) if isinstance(value, dict | list) else ()


@pytest.mark.filterwarnings("ignore:.*are not the same as when it was saved")
@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_edits_give_an_error_or_a_run_within_bounds(saved, tmp_path_factory, seed):
    """These checkpoints run uncompiled, where an index out of range is an IndexError."""
    random = np.random.default_rng(seed)
    header, state = opened(saved[random.integers(len(saved))])
    whole = [key for key, array in state.items() if array.dtype.kind == "i"]
    match random.integers(4):
        case 0:
            state[random.choice(whole)][...] = random.choice([-1, 3, 99, 2**40, 2**63 - 1])
        case 1:
            key = random.choice(list(state))
            others = [
                state[key].ravel()[1:],
                np.full_like(state[key], 99),
                state[key].astype(np.float32),
            ]
            state[key] = others[random.integers(3)]
        case 2:
            del state[random.choice(list(state))]
        case _:
            every = list(places(header))
            container, key = every[random.integers(len(every))]
            container[key] = [-1, 0, 3, 10**18, 2.5, "x", None, [], {}][random.integers(9)]
    file = written(tmp_path_factory.getbasetemp() / "edited.npz", header, state, signed=True)
    try:
        message = str(bi.Simulation.load(file).advance(steps=20))
    except bi.BlockidentError as error:
        message = str(error)
    assert "IndexError" not in message


def test_a_checkpoint_notices_that_numpy_draws_other_numbers(tmp_path, monkeypatch):
    live = bi.Simulation(identification())
    live.advance(steps=10)
    live.save(file := tmp_path / "state.npz")
    monkeypatch.setattr(
        bi.WhiteNoise, "fill", lambda self, start, n, random: random.logistic(size=n)
    )
    with pytest.warns(UserWarning, match="samples of u, e are not the same.*NumPy"):
        assert bi.Simulation.load(file).tick == 10


def test_a_checkpoint_notices_a_changed_log_but_not_a_longer_one(tmp_path):
    (log := tmp_path / "log.csv").write_text("u\n1\n2\n3\n")
    live = bi.Simulation(bi.FromFile(log))
    live.step()
    live.save(file := tmp_path / "state.npz")
    log.write_text("u\n1\n2\n3\n4\n")
    assert bi.Simulation.load(file).advance()["y"].tolist() == [2, 3, 4]
    log.write_text("u\n1\n7\n3\n")
    with pytest.warns(UserWarning, match="A log has changed"):
        bi.Simulation.load(file)
