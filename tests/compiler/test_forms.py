"""A program changes its form as it runs, and gives the same bits and errors in each."""

import itertools
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import blockident as bi
from blockident.compiler import machine_code
from blockident.engine import compiled_program
from tests.exported import assert_identical, needs_cc, run_c, with_ports
from tests.support import FORMS, assert_same, compiled_as, identification, refused


def in_each_form(work):
    for form in FORMS:
        with compiled_as(form):
            yield work()


def random_diagram(seed):
    """Blocks of random sizes and rates, with feedback, an enabled subsystem and an estimator."""
    random, d = np.random.default_rng(seed), bi.Diagram(dt=0.5, steps=150)
    width = int(random.integers(1, 4))
    signals = [
        d.add("noise", bi.WhiteNoise(shape=width)),
        d.add("memory", bi.UnitDelay([0] * width)),
    ]
    signals.append(d.add("prbs", bi.PRBS(5, hold=int(random.integers(1, 4)), shape=width)))
    coin = d.add("coin", bi.RandomBinary((0, 1), hold=7))
    for number in range(12):
        a, n = random.uniform(0.1, 0.9), int(random.integers(1, 5))
        block = [
            *(bi.Gain(a * np.eye(width)), bi.Sum("+-"), bi.Product(), bi.Saturation(-a, 1)),
            *(bi.Delay(n), bi.Hold(sample_time=0.5 * n), bi.DeadZone(-a, a), bi.Quantizer(a)),
            *(bi.RateLimiter(a), bi.Integrator(lower=-1, upper=1), bi.Backlash(a), bi.Relay()),
        ][random.integers(12)]
        wires = {port: signals[random.integers(len(signals))] for port in block.inputs}
        if random.random() < 0.25:
            inner = bi.Diagram()
            ports = {port: inner.add(port, bi.Inport()) for port in wires}
            inner.add("y", bi.Outport(), u=inner.add("inner", block, **ports))
            block, wires = bi.Subsystem(inner, with_enable=True), wires | {"enable": coin}
        signals.append(d.add(f"block {number}", block, **wires))
    d.connect(d.add("limit", bi.Saturation(-1, 1, sample_time=0.5), u=signals[-1]), "memory")
    law = [{}, {"forgetting": 0.9}, {"method": "normalized_gradient", "gain": 0.1}][seed % 3]
    estimator = bi.RecursiveARX(1, 1, reset_on="rising", sample_time=0.5, **law)
    d.add("est", estimator, u=signals[0], y=d.add("y", bi.Select(0), u="limit"), reset=coin)
    return d


@pytest.mark.parametrize("seed", range(6))
def test_random_diagrams_give_the_bits_of_plain_python(seed):
    d, decimation = random_diagram(seed), 1 + seed % 2
    options = {"decimation": decimation, "record": ["est.parameters", "limit", "block 5"]}
    plain = bi.simulate(d, compiled=False, **options)
    for result in in_each_form(lambda: bi.simulate(d, **options)):
        assert_same(result, plain)


@needs_cc
@pytest.mark.parametrize("seed", range(6))
def test_random_diagrams_give_the_same_bits_in_c(seed, tmp_path):
    d, inputs = with_ports(random_diagram(seed), {})
    assert_identical(run_c(bi.export(d, tmp_path, inputs=inputs, float32=seed >= 3)))


@pytest.fixture
def compiles(monkeypatch):
    """The effort of each compile."""
    efforts, compile_ = [], machine_code._compile

    def noting(text, effort):
        efforts.append(effort.name)
        return compile_(text, effort)

    monkeypatch.setattr(machine_code, "_compile", noting)
    return efforts


@pytest.fixture
def eager(monkeypatch, tmp_path):
    """Specialising seems to cost nothing, and the cache on disk is empty."""
    monkeypatch.setenv("BLOCKIDENT_CACHE", str(tmp_path))
    for name in "SECONDS_PER_BYTE", "SECONDS_PER_CALL", "RELIABLE_SECONDS":
        monkeypatch.setattr(compiled_program, name, 0)


def gains(count, gain=1.0):
    d = bi.Diagram()
    last = d.add("u", bi.WhiteNoise())
    for number in range(count):
        last = d.add(f"gain {number}", bi.Gain(gain + number), u=last)
    return d


def test_a_new_diagram_of_known_blocks_compiles_nothing(compiles):
    bi.simulate(identification(), 1)
    d = bi.Diagram()
    u = d.add("u", bi.WhiteNoise(shape=3))
    y = d.add("y", bi.ARX([1, 0.5], [[1, 2, 3]]), u=u, e=d.add("e", bi.WhiteNoise()))
    d.add("est", bi.RecursiveARX(5, 7, forgetting=0.9), u=u, y=y)
    compiles.clear()
    bi.simulate(d, 1)
    assert not compiles


def test_a_run_is_specialised_series_by_series_and_other_values_share_that(
    eager, compiles, monkeypatch
):
    monkeypatch.setattr(compiled_program, "MAX_SERIES", 10)
    for gain in 0.5, 3:
        d = gains(11, gain)
        assert_same(bi.simulate(d, 1000), bi.simulate(d, 1000, compiled=False))
        assert compiles.count("FULL") == 3  # for 13 calls that work, and 12 that record


def test_a_loop_that_waits_between_steps_is_never_held_up(eager, compiles, monkeypatch):
    monkeypatch.setattr("blockident.engine.run.STEPS_PER_TIMING", 2)
    live, clock = bi.Simulation(gains(13)), itertools.count()
    monkeypatch.setattr("blockident.engine.run.time", SimpleNamespace(perf_counter=clock.__next__))
    for wait in 100, 0:
        assert "FULL" not in compiles
        for _ in range(6):
            live.step()
            list(itertools.islice(clock, wait))
    assert "FULL" in compiles


def test_a_fault_names_its_block_and_sample_in_each_form():
    d = gains(2)
    d.add("after", bi.Gain(2), u=d.add("plant", bi.ARX([1, -10], [0, 2], noise=False), u="gain 1"))

    def failure(**options):
        with refused("plant, sample 10", "diverged", error=bi.RunError) as caught:
            bi.simulate(d, 1000, **options)
        return caught.value.result

    for result in in_each_form(failure):
        assert_same(result, failure(compiled=False))


class Fuse(bi.Block):
    u = bi.Input()
    y = bi.Output()
    count = bi.State()

    @bi.kernel
    def emit(u, count, y):
        count[0] += 1
        y[0] = math.sqrt(count[0])
        if count[0] == 30:
            raise bi.Halt("the fuse blew.")


def test_a_users_exception_keeps_its_text_between_specialised_routines(monkeypatch):
    others = []
    monkeypatch.setattr(sys, "unraisablehook", others.append)
    d = gains(1)
    d.add("after", bi.Gain(2), u=d.add("fuse", Fuse(), u="gain 0"))
    with compiled_as("specialised"), refused("fuse, sample 29: the fuse blew.", error=bi.RunError):
        bi.simulate(d, 100)

    class Careless:
        def __del__(self):
            raise KeyError

    Careless()
    assert [report.exc_type for report in others] == [KeyError]


def test_numbas_refusal_names_the_line():
    def helper(x):
        doubled = 2 * x
        return np.unravel_index(doubled, "nonsense")

    line = helper.__code__.co_firstlineno + 2
    with refused(f"helper, {__file__}, line {line}: does not compile"):
        bi.simulate(bi.block(lambda u: helper(u))(), inputs={"u": [1.0]})
