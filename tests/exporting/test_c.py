import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter, max_len_seq

import blockident as bi
from tests.blocks.cases import CASES, STEPS, diagram_of, inputs_of
from tests.exported import (
    assert_identical,
    estimator_diagram,
    needs_arm,
    needs_cc,
    output_of,
    rest_and_gap,
    run_c,
    run_on_cortex_m4,
    with_ports,
)
from tests.support import THETA, command, refused

ESTIMATORS = [case for case in CASES if isinstance(case[0], bi.Estimator)]
FROM_PYTHON = bi.WhiteNoise, bi.RandomBinary, bi.FromArray, bi.FromFile, bi.ToFile


@needs_cc
@pytest.mark.parametrize("case", ESTIMATORS, ids=lambda case: type(case[0]).__name__)
def test_every_estimator_gives_the_engines_bits(case, tmp_path):
    d, inputs = with_ports(diagram_of(case), {})
    assert_identical(run_c(bi.export(d, tmp_path, inputs=inputs, steps=STEPS)))


@needs_cc
@pytest.mark.parametrize("float32", [False, True])
def test_every_other_block_does_too(tmp_path, float32):
    """They share one diagram, which is much quicker to build. Float has its own maths library."""
    whole, given = bi.Diagram(dt=0.1, steps=STEPS), {}
    for number, case in enumerate(CASES):
        if not isinstance(case[0], (bi.Estimator, *FROM_PYTHON)):
            d = diagram_of(case)
            for name, block in d.blocks.items():
                whole.add(f"{number} {name}", block)
            for source, target in d.wires:
                whole.connect(f"{number} {source}", f"{number} {target}")
            given |= {f"{number} {name}": rows for name, rows in inputs_of(d).items()}
    d, inputs = with_ports(whole, given)
    said = run_c(bi.export(d, tmp_path, inputs=inputs, float32=float32))
    assert said.startswith(f"PASSED: {STEPS} samples")
    if not float32:
        assert_identical(said)


@needs_cc
@pytest.mark.parametrize(
    "block", [bi.RecursiveARX(2, 2, forgetting="auto"), bi.RecursiveARMAX(2, 2, 1)], ids=repr
)
def test_optimised_code_has_no_warnings_and_no_writable_globals(block, tmp_path):
    exported = bi.export(estimator_diagram(block), tmp_path, name="it", inputs=rest_and_gap())
    assert_identical(run_c(exported, flags=["-O2", "-march=native"]))
    output_of("cc", "-c", "-fno-pie", "it.c", folder=tmp_path)
    symbols = [line.split()[-2:] for line in output_of("nm", "it.o", folder=tmp_path).splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "T"} == {
        "it_init",
        "it_step",
        "it_fault_text",
    }
    assert not [name for _, name in symbols if "alloc" in name]


@needs_arm
def test_float_runs_on_a_cortex_m4_through_a_rest_and_a_gap(tmp_path):
    d, inputs = estimator_diagram(bi.RecursiveARX(2, 2, forgetting=0.99)), rest_and_gap()
    exported = bi.export(d, tmp_path, name="motor", inputs=inputs, float32=True)
    said = run_on_cortex_m4(exported)
    assert said.startswith(f"PASSED: {len(inputs['u'])} samples")
    assert_identical(said)
    assert 0 < exported.departures["est"].in_stderr < 0.01
    rows = re.findall(r"\{(.*)\},", exported.files[3].read_text().partition("expected")[2])
    theta = np.array([row.replace("f", "").split(",") for row in rows], dtype=float)
    stderr = bi.simulate(d, inputs=inputs)["est.stderr"]
    assert (np.abs(theta - THETA) < 4 * stderr)[200:].all()
    assert stderr[200:].max() < 1


@needs_cc
def test_the_test_program_notices_one_wrong_bit(tmp_path):
    exported = bi.export(estimator_diagram(bi.RecursiveARX(1, 1)), tmp_path, steps=50)
    before, last = exported.files[3].read_text().rsplit(" ", 1)
    nudged = np.nextafter(float(last.partition("}")[0]), 9)
    exported.files[3].write_text(f"{before} {nudged}}}}};\n")
    with pytest.raises(AssertionError, match="FAILED at sample 49: output 1"):
        run_c(exported, flags=[])


def test_float_does_not_call_an_undetermined_model_valid(tmp_path):
    u = np.sin(0.3 * np.arange(4000))
    inputs = {"u": u[2000:], "y": lfilter([0, 1, 0.5], [1, -1.5, 0.7], u)[2000:]}
    d = estimator_diagram(bi.RecursiveARX(2, 2))
    exported = bi.export(d, tmp_path, inputs=inputs, float32=True)
    assert "est is never valid" in str(exported)
    assert exported.departures["est"].disagreements == 0


def test_the_report_says_when_float_is_not_enough(tmp_path):
    random = np.random.default_rng(0)
    u = np.repeat(random.choice([-1.0, 1.0], 40), 200)
    y = lfilter([0, 3e-4, 2e-4], np.poly([0.99, 0.95]), u) + 0.01 * random.normal(size=len(u))
    d = estimator_diagram(bi.RecursiveOE(2, 2))
    exported = bi.export(d, tmp_path, inputs={"u": u, "y": y}, float32=True)
    assert exported.departures["est"].last_in_stderr > 1
    assert "Export in double" in str(exported)


def test_the_report_covers_offsets_other_blocks_and_the_time(tmp_path):
    u = np.random.default_rng(0).normal(size=3000)
    d = estimator_diagram(bi.RecursiveARX(1, 1, intercept=True))
    lags = bi.ARX(np.poly([0.997] * 3), [0, 0.003**3], noise=False)
    d.add("slow", bi.Outport(), u=d.add("lags", lags, u=d.add("step", bi.Step())))
    inputs = {"u": u, "y": 101325 + lfilter([0, 0.1], [1, -0.9], u) + 0.01 * u[::-1]}
    exported = bi.export(d, tmp_path, inputs=inputs, float32=True)
    assert exported.output_departures["slow"] > 0.1
    assert "Float is not enough for est, slow." in str(exported)
    assert "The time, which step must know, grows coarse in float after about 839 s" in str(
        exported
    )


def test_made_up_inputs_let_an_estimator_learn_between_a_pause_and_a_reset(tmp_path):
    d, block = bi.Diagram(), bi.RecursiveARX(1, 1, reset_on="level", with_enable=True)
    est = d.add("est", block, **{port: d.add(port, bi.Inport()) for port in block.inputs})
    d.add("count", bi.Outport(), u=est.samples)
    exported = bi.export(d, tmp_path)
    counts = re.findall(r"\{(\d+)\.0\},", exported.files[3].read_text().partition("expected")[2])
    assert (counts[499], counts[-1]) == ("449", "499")
    assert not exported.notes


@needs_cc
def test_files_of_two_exports_do_not_compile_together(tmp_path):
    blocks = (bi.RecursiveARX(1, 1, forgetting=factor) for factor in (0.998, 0.999))
    one, two = (
        bi.export(estimator_diagram(b), tmp_path / str(b.forgetting), name="it") for b in blocks
    )
    one.files[1].write_bytes(two.files[1].read_bytes())
    with pytest.raises(AssertionError, match="from different exports"):
        run_c(one)


@needs_cc
def test_a_fault_has_a_number_and_a_text_and_lasts_until_init(tmp_path):
    d = bi.Diagram()
    plant = d.add("the plant", bi.ARX([1, -0.5], [1], noise=False), u=d.add("u", bi.Inport()))
    d.add("y", bi.Outport(), u=plant)
    main = """int main(void) {
        it_state s; it_inputs in = {0.0 / 0.0}; it_outputs out = {7};
        it_init(&s);
        int first = it_step(&s, &in, &out);
        in.u = 2;
        int second = it_step(&s, &in, &out);
        printf("%d %g %s\\n", first && first == second, out.y, it_fault_text(first));
        it_init(&s);
        return it_step(&s, &in, &out) || out.y != 2;
    }"""
    exported = bi.export(d, tmp_path, name="it")
    assert "If NaN reaches the plant, that is a fault." in str(exported)
    assert run_c(exported, main).startswith("1 7 the plant: an input is missing (NaN)")


@needs_cc
def test_a_users_estimator_and_its_index_out_of_range(tmp_path):
    class LMS(bi.ARXEstimator):
        gain: float = 0.01

        @bi.kernel
        def update(gain: float, phi, innovation, theta):
            theta += gain * innovation * phi
            if innovation > 100:
                theta[int(innovation)] = 0

    main = """int main(void) {
        it_state s; it_inputs in = {1, 1000}; it_outputs out; int fault = 0;
        it_init(&s);
        for (int k = 0; k < 5; k++) fault = it_step(&s, &in, &out);
        puts(it_fault_text(fault));
    }"""
    exported = bi.export(estimator_diagram(LMS(na=2, nb=2)), tmp_path, name="it")
    assert_identical(run_c(exported))
    assert run_c(exported, main).startswith("est: IndexError")


NAMES = [
    "int",
    "stderr",
    "9 lives",
    "a b",
    "a_b",
    "θ",
    "x*)",
    'q"??=\\',
    "tick",
    "NAN",
    "s",
    "M_PI",
]
LABELS = ["*/ #error no /*", "??/\n#error no\\"]


@needs_cc
def test_names_and_labels_stay_text(tmp_path):
    d = bi.Diagram()
    for name in NAMES:
        source = d.add(name, bi.Inport(labels=LABELS))
        plant = d.add(f"{name} %s*", bi.ARX([1, -0.5], [[1, 1]], noise=False), u=source)
        d.add(f"{name}  ", bi.Outport(), u=plant)
    exported = bi.export(d, tmp_path / "2 odd-name", steps=20)
    assert_identical(run_c(exported))
    fields = re.findall(r"double (\w+)\[2\];", exported.files[0].read_text().split("_inputs")[0])
    assert exported.name == "x2_odd_name"
    assert fields[:5] == ["int_", "stderr_", "x9_lives", "a_b_2", "a_b"]


def test_every_block_that_cannot_be_exported_is_named_with_its_cure(tmp_path):
    d = bi.Diagram()
    noise = d.add("noise", bi.WhiteNoise())
    d.add("log", bi.ToFile(tmp_path / "log.csv"), u=noise)
    d.add("mine", bi.block(lambda u: u, compiled=False)(), u=noise)
    cures = "noise", "an Inport in", "log", "an Outport in", "mine", "compiled block", "no Outport"
    with refused("4 faults", *cures):
        bi.export(d, tmp_path)
    assert not list(tmp_path.iterdir())


def test_other_refusals(tmp_path):
    d = estimator_diagram(bi.RecursiveARX(1, 1))
    with refused("name: must be a name in C", "Try my_model"):
        bi.export(d, tmp_path, name="my model")
    with refused("only a Diagram"):
        bi.export(bi.RLS(), tmp_path)
    with refused("there is no data for y"):
        bi.export(d, tmp_path, inputs={"u": [1, 2]})
    long = d.copy()
    long.add("delay", bi.Delay(5_000_000), u="u")
    with refused("at most 32 MB of state or of constants, not 40"):
        bi.export(long, tmp_path)
    d.add("big", bi.Gain(1e60), u="u")
    with refused("big: its value 1e+60 does not fit a float"):
        bi.export(d, tmp_path, float32=True)


def test_it_replaces_an_earlier_export_and_nothing_else(tmp_path):
    d = estimator_diagram(bi.RecursiveARX(1, 1))
    first = {file: file.read_bytes() for file in bi.export(d, tmp_path, name="it", steps=9).files}
    assert {f: f.read_bytes() for f in bi.export(d, tmp_path, name="it", steps=9).files} == first
    (tmp_path / "it_test.c").write_text(mine := "int main(void) { return 0; }")
    with refused("it_test.c", "is not an earlier export"):
        bi.export(d, tmp_path, name="it", float32=True)
    assert (tmp_path / "it_test.c").read_text() == mine
    assert (tmp_path / "it.c").read_bytes() == first[tmp_path / "it.c"]
    with refused("cannot be used as a folder"):
        bi.export(d, tmp_path / "it.c" / "inside")
    with refused("Name a folder"):
        bi.export(d, tmp_path / "new.c")


def test_the_command_takes_its_name_from_the_file_and_its_inputs_from_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator_diagram(bi.RecursiveARX(2, 2)).save("my-motor.json")
    inputs = rest_and_gap()
    table = pd.DataFrame({"volts": inputs["u"], "y": inputs["y"]})
    table.assign(time=0.01 * table.index).to_csv("log.csv", index=False)
    line = "export my-motor.json --out code --float32 --log log.csv"
    done = command(f"{line} --input u=volts")
    assert done.exit_code == 0
    assert re.search(r"my_motor\.h.*est: at most \S+ standard errors", done.output, re.DOTALL)
    assert f"SAMPLES = {len(table)}," in (tmp_path / "code" / "my_motor_vectors.h").read_text()
    assert re.search("no column 'u'.*--input", command(line).output)
    assert "no Inport 'w'" in command(f"{line} --input w=volts").output
    slower = json.loads((tmp_path / "my-motor.json").read_text()) | {"dt": 0.5}
    (tmp_path / "my-motor.json").write_text(json.dumps(slower))
    assert "Use a log of the diagram's rate" in command(f"{line} --input u=volts").output


def test_prbs_is_scipys_sequence_for_every_order():
    for order in range(2, 25):
        count = min(2**order + 5, 5000)
        found = bi.simulate(bi.PRBS(order, levels=(0, 1)), count)["y"]
        np.testing.assert_array_equal(found, max_len_seq(order, length=count)[0])


@needs_cc
def test_a_constant_keeps_the_sign_of_its_zero(tmp_path):
    d = bi.Diagram()
    d.add("y", bi.Outport(), u=d.add("zero", bi.Constant([1, -0.0])))
    assert_identical(run_c(bi.export(d, tmp_path, steps=2)))
