"""No parameter is accepted and ignored: a change of any has an effect, or is refused."""

import contextlib
import io
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import blockident as bi
from tests.blocks.cases import PENDULUM, STEPS, diagram_of, every_case, inputs_of, outputs_of
from tests.support import refused

MIDWAY = 40
# These give first values. Once a run is under way they must leave it alone, until a reset.
FIRST_VALUES = {"initial", "initial_parameters", "initial_covariance", "at_rest"}
FIRST_VALUES |= {"initial_input", "initial_output", "initial_std"}
# Values to try where there is none to start from, or where a small change would not show.
OTHERS = {
    "sample_time": [0.2, 0.6],
    "dt": [0.2],
    "stream": ["another"],
    "title": ["Another"],
    "ylabel": ["Another"],
    "labels": [["one"], ["one", "two"], list("abcdefg")],
    "limits": [(-9, 9), (-0.1, 0.1)],
    "terms": [["1", "y[k-1]", "u[k-1]"], ["y[k-1]", "u1[k]*u2[k]"]],
    "truth": [[1, 2], [1, 2, 3]],
    "shape": [5],
    "mask": [[1, 0], [1, 0, 1], [[1, 0], [1, 1]]],
    "window": [20],
    "rows": [2],
    "lower": [0.05, 8.9],
    "upper": [-0.05, 0.05, -1e3],
    "signs": ["-+-"],
    "operations": ["/*"],
    "columns": [[3, 2]],
    "separator": [";"],
    "time": [3],
    "outlier_threshold": [5, 1e6, 2],
    "initial_parameters": [0.1],
    "initial_covariance": [3],
    "path": [Path("another.csv")],
    "forgetting": [0.5],
    "forgetting_floor": [0.99],
    "process_noise": [0.5, {"w": 0.5}],
    "text": [PENDULUM.text.replace("- w", "- 2 * w")],
    "parameters": [{"g": 5}],
    "initial": [{"w": 1}],
    "equations": [PENDULUM.replace(text=PENDULUM.text.replace("- w", "- 2 * w"))],
    "estimate": [{"g": bi.Unknown(1, drift=0.1)}],
    "noise": [{"angle": 0.1, "power": 1}],
    "initial_std": [{"w": 3}],
    "state_bounds": [{"w": (-0.01, 0.01)}],
    "state_space": [bi.StateSpace(np.eye(2) / 2, [1, 0], np.eye(2), 1)],
    "quantities": [{"size": "k * u[0] * u[1]", "root": "size"}],
    "constants": [{"k": 3}],
    "threshold": [1e9],
    "dead_time": [0.22],
    "derivative": [lambda t, x, u: (x[1], u[0] - x[0])],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    nested = [choice for part in get_args(annotation) for choice in choices(part)]
    return [True, False] if annotation is bool else nested


def other_values(block, name):
    """Candidates, of which some may well be refused."""
    value, field = getattr(block, name), type(block).model_fields[name]
    candidates = [*OTHERS.get(name, []), *choices(field.annotation)]
    if value is None and name not in OTHERS and not candidates[1:]:
        candidates += [0.5, 3]
    elif isinstance(value, int | float | np.ndarray | tuple) and not isinstance(value, bool):
        with contextlib.suppress(ValueError):
            numbers = np.array(value, dtype=float)
            last = np.zeros(numbers.shape)
            last.flat[-1:] = 1
            moved = [numbers + 0.1 * last, 0.9 * numbers, numbers + 1, numbers - 1]
            candidates += [each.tolist() for each in moved]
    return [other for other in candidates if not np.array_equal(other, value)]


def seen(result):
    """All that a user gets from a run."""
    signals = {name: (result.signal(name), result[name].tobytes()) for name in result}
    files = {path.name: path.read_bytes() for path in Path().glob("*.csv")}
    picture = io.BytesIO()
    if result.blocks(bi.Scope):
        bi.plot(result).savefig(picture, format="raw", dpi=20)
    return signals, files, picture.getvalue()


def outcome(diagram, changes, at, compiled=True):
    """Of a run whose block is changed after so many samples or, with None, before it is built."""
    for path in Path().glob("*.csv"):
        path.unlink()
    if at is None:
        diagram = diagram.copy()
        diagram.replace("it", diagram["it"].replace(**changes))
    live = bi.Simulation(diagram, record=outputs_of(diagram), compiled=compiled)
    if at:
        live.advance(inputs_of(diagram, slice(at)), at)
    if at is not None:
        live.set("it", **changes)
    return seen(live.advance(inputs_of(diagram, slice(at, None)), STEPS - (at or 0)))


def accepted(diagram, name, at):
    """Each value that is not refused, with the outcome."""
    for value in other_values(diagram["it"], name):
        with contextlib.suppress(bi.BlockidentError):
            yield value, outcome(diagram, {name: value}, at)


def has_effect_or_is_refused(diagram, name, at, unchanged):
    ignored = False
    for _, changed in accepted(diagram, name, at):
        if changed != unchanged:
            return True
        ignored = True
    return not ignored


def is_moot(case, name):
    """Whether the case gives a parameter nothing to act on. Other cases or tests do."""
    block, sources = case
    return {
        "structure": sources.get("y") != 2,  # one output has no others to see
        "forgetting_floor": not isinstance(sources.get("regressors"), bi.Step),  # no rest
        "span": getattr(block, "basis", "") == "polynomial" and "basis" in block.given(),
        "initial": getattr(block, "samples", None) == 0,
        # These inputs tell nothing of y, so a start-up by replay keeps every row from the law.
        **dict.fromkeys(
            ["forgetting", "window"],
            bool(set(getattr(block, "letters", "")) & set("CDF"))
            and "B" in block.letters
            and not isinstance(block, bi.MIESG),
        ),
        "bands": True,  # no estimator feeds these scopes
        # Each can only say of this log what is found anyway, or else be refused.
        **dict.fromkeys(["decimal", "header", "time"], isinstance(block, bi.FromFile)),
    }.get(name, False)


def parameters_of(case):
    return [name for name in case[0].parameter_names() if not is_moot(case, name)]


@every_case
def test_there_is_another_value_to_try_for_every_parameter(case):
    assert [name for name in parameters_of(case) if not other_values(case[0], name)] == []


@every_case
@pytest.mark.parametrize("at", [None, MIDWAY], ids=["at construction", "through set"])
def test_a_change_has_an_effect_or_is_refused(case, at):
    diagram = diagram_of(case)
    unchanged = outcome(diagram, {}, at)
    names = [name for name in parameters_of(case) if at is None or name not in FIRST_VALUES]
    assert [n for n in names if not has_effect_or_is_refused(diagram, n, at, unchanged)] == []


@every_case
def test_first_values_count_before_the_first_sample_and_not_after(case):
    diagram = diagram_of(case)
    unchanged = outcome(diagram, {}, MIDWAY)
    for name in FIRST_VALUES.intersection(parameters_of(case)):
        for value, changed in accepted(diagram, name, 0):
            assert changed == outcome(diagram, {name: value}, None)
        if not (getattr(case[0], "reset_on", None) or isinstance(case[0], bi.Ramp)):
            assert all(changed == unchanged for _, changed in accepted(diagram, name, MIDWAY))


@every_case
@settings(max_examples=2, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(1, 2**32))
def test_random_changes_at_random_times_match_the_uncompiled_engine(case, seed):
    """The uncompiled engine has NumPy's bounds checks, and here also another size of chunk."""
    diagram, random = diagram_of(case), np.random.default_rng(seed)
    ticks = [0, *sorted(random.choice(range(1, 60), 5, replace=False).tolist())]
    edits = [(n, value) for n in parameters_of(case) for value in other_values(case[0], n)]
    chosen = [edits[i] for i in random.integers(len(edits), size=5)]

    def run(**options):
        live, events = bi.Simulation(diagram, record=outputs_of(diagram), **options), []
        for start, stop, (name, value) in zip(ticks, ticks[1:], chosen, strict=False):
            try:
                events.append(
                    dict(live.advance(inputs_of(diagram, slice(start, stop)), stop - start))
                )
                live.set("it", **{name: value})
            except bi.BlockidentError as error:
                events.append({"error": str(error)})
        return events

    for compiled, plain in zip(run(), run(compiled=False, chunk=7), strict=True):
        assert compiled.keys() == plain.keys()
        assert compiled.get("error") == plain.get("error")
        for name in compiled.keys() - {"error"}:
            np.testing.assert_allclose(compiled[name], plain[name], rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("build", "phrase"),
    [
        (lambda: bi.RLS(bias=5), "RLS.bias"),
        (lambda: bi.RLS(method="gradient", bias=5), "normalized_gradient"),
        (lambda: bi.RLS(forgetting_floor=0.1), "RLS.forgetting_floor"),
        (lambda: bi.RecursiveOE(1, 1, window=50, forgetting_floor=0.1), "forgetting_floor"),
        (lambda: bi.BasisExpansion([1, 2], span=(0, 5)), "BasisExpansion.span"),
        (lambda: bi.IML(1, 1, 1, 2, span=(0, 5)), "IML.span"),
        (lambda: bi.Logic("not", 3), "Logic.count"),
        (lambda: bi.PID(1, filter_time=2), "PID.filter_time"),
        (lambda: bi.Scope(sample_time=2), "Hold"),
    ],
)
def test_a_parameter_that_could_have_no_effect_is_refused(build, phrase):
    with refused(phrase, "Leave it out"):
        build()


def test_a_sweep_may_pass_through_a_value_that_idles_another_parameter():
    assert bi.PID(1, kd=1, filter_time=2).replace(kd=0).filter_time == 2
    assert bi.RLS(0.9, forgetting_floor=0.1).replace(forgetting=1).forgetting_floor == 0.1


@pytest.mark.parametrize("dtype", [complex, "datetime64[s]"])
def test_a_masked_array_must_be_real_like_any_other(dtype):
    with refused("must be a real number"):
        bi.Gain(np.ma.masked_array(np.array([1, 2], dtype=dtype)))
