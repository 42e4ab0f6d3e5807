"""A study gives the same bits wherever it runs, and whatever happens to its workers."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import blockident as bi
from blockident.cli import app
from blockident.engine import short_runs
from blockident.studies import workers
from tests.support import assert_same_study, identification, refused, sometimes_diverging

OPTIONS = {"runs": 24, "steps": 300, "sweep": {"e.std": [0.1, 1]}, "record": "est.error"}
QUIET = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": 100,
}


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback."""
    with LocalCluster(n_workers=2, threads_per_worker=2, **QUIET) as cluster, Client(cluster) as c:
        yield c


def dying_once(marker):
    """A measure that ends the first worker process to reach the run of seed 7."""
    home = os.getpid()

    def measure(result):
        if result.seed == 7 and os.getpid() != home and not marker.exists():
            marker.touch()
            os._exit(1)
        return {"peak": result["plant"].max()}

    return measure


def failing_elsewhere():
    """A measure whose fault looks like a lost connection, and which a rerun here would hide."""
    home = os.getpid()

    def measure(result):
        if os.getpid() != home:
            raise ConnectionError("the historian is down")
        return {}

    return measure


def assert_faults_are_not_rerun(executor, monkeypatch):
    with pytest.raises(ConnectionError, match="historian") as caught:
        bi.monte_carlo(identification(), 1, 9, executor=executor, measure=failing_elsewhere())
    assert "in measure" in "".join(traceback.format_exception(caught.value))

    module, lock = types.ModuleType("only_here"), threading.Lock()
    monkeypatch.setitem(sys.modules, "only_here", module)
    with refused("executor", "No module named 'only_here'", "your modules"):
        bi.monte_carlo(identification(), 1, 9, executor=executor, measure=lambda _: module and {})
    with refused("executor", "cannot pickle", "lock"):
        bi.monte_carlo(identification(), 1, 9, executor=executor, measure=lambda _: lock and {})


def test_any_number_of_threads_gives_the_same_bits():
    options = {"runs": 100, "steps": 300, "truth": [1]}
    expected = bi.monte_carlo(sometimes_diverging(), **options, workers=1)
    assert_same_study(bi.monte_carlo(sometimes_diverging(), **options, workers=5), expected)
    with ThreadPoolExecutor(3) as pool:
        assert_same_study(bi.monte_carlo(sometimes_diverging(), **options, executor=pool), expected)


def test_a_pool_of_processes_may_break(tmp_path, caplog, monkeypatch):
    options = OPTIONS | {"measure": dying_once(tmp_path / "died")}
    expected = bi.monte_carlo(identification(), **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_faults_are_not_rerun(pool, monkeypatch)
        assert_same_study(bi.monte_carlo(identification(), **options, executor=pool), expected)
    assert (tmp_path / "died").exists()
    assert caplog.text.count("The executor lost some runs") == 1


def test_a_dask_cluster(client, tmp_path, caplog, monkeypatch):
    """One test, so that the cluster starts once however the tests are shared out."""
    d = identification()
    np.savetxt(tmp_path / "log.csv", np.sin(np.arange(300) ** 2))
    d.replace("u", bi.FromFile(tmp_path / "log.csv"))
    d.save(tmp_path / "d.json")
    command = f"study {tmp_path}/d.json --runs 9 --out {tmp_path}/s.npz"
    done = CliRunner().invoke(app, [*command.split(), "--scheduler", client.scheduler.address])
    assert done.exit_code == 0
    assert_same_study(bi.Study.load(tmp_path / "s.npz"), bi.monte_carlo(d, 9))

    assert_faults_are_not_rerun(client, monkeypatch)

    d.add("own", bi.block(lambda x: x * x)(), x="plant")
    d.add("slow", bi.block(lambda x, k=2: k * x, compiled=False)(), x="own")
    options = OPTIONS | {"measure": dying_once(tmp_path / "died")}
    assert_same_study(bi.monte_carlo(d, **options, executor=client), bi.monte_carlo(d, **options))
    assert (tmp_path / "died").exists()
    assert "The executor lost" not in caplog.text  # Dask ran them again itself


@pytest.mark.parametrize("rescue", ["a worker joins", "the client closes"])
def test_a_cluster_whose_last_worker_has_gone_says_so(rescue, caplog, monkeypatch):
    def respond():
        deadline = time.monotonic() + 30
        while "has no workers" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)
        cluster.scale(1) if rescue == "a worker joins" else client.close()

    def leave(done, total):
        if done == 1:
            cluster.scale(0)
            responder.start()

    monkeypatch.setattr(workers, "WORKER_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(workers, "MAX_PENDING", 1)
    options = {"runs": 6, "steps": 9, "measure": lambda _: time.sleep(0.05) or {}}
    responder = threading.Thread(target=respond)
    small = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with LocalCluster(**small, **QUIET) as cluster, Client(cluster) as client:
        study = bi.monte_carlo(identification(), **options, executor=client, progress=leave)
        responder.join()
    assert_same_study(study, bi.monte_carlo(identification(), **options))
    assert caplog.text.count("has no workers") == 1
    assert ("They run here" in caplog.text) == (rescue == "the client closes")
    with refused("executor", "closed"):
        bi.monte_carlo(identification(), **options, executor=client)


def test_a_fault_in_a_measure_reaches_the_caller_and_is_not_repeated():
    def measure(result):
        calls.append(result.seed)
        return 1 / 0

    calls = []
    with ThreadPoolExecutor(2) as pool, pytest.raises(ZeroDivisionError):
        bi.monte_carlo(identification(), 1, 9, executor=pool, measure=measure)
    assert len(calls) == 1


def test_cancelled_work_is_run_here_but_a_stopped_executor_is_refused(caplog):
    def cancel(done, total):
        pool.shutdown(wait=False, cancel_futures=True)
        released.set()

    def measure(result):
        if result.seed:
            released.wait()
        return {}

    pool, released = ThreadPoolExecutor(1), threading.Event()
    study = bi.monte_carlo(identification(), 9, 9, executor=pool, measure=measure, progress=cancel)
    assert study.finished == 9
    assert "lost some runs (CancelledError)" in caplog.text
    with refused("executor", "after shutdown"):
        bi.monte_carlo(identification(), 9, 9, executor=pool)


def test_workers_are_refused_with_an_executor():
    with ThreadPoolExecutor(1) as pool, refused("workers", "executor"):
        bi.monte_carlo(identification(), 9, 9, executor=pool, workers=2)


def test_ctrl_c_stops_runs_that_would_take_hours():
    def press(x):
        if not pressed:
            pressed.append(time.monotonic())
            signal.raise_signal(signal.SIGINT)
        return x

    d, pressed = identification(), []
    d.add("finger", bi.block(press, compiled=False)(), x="u")
    with pytest.raises(bi.Interrupted, match="after 0 of 4 runs"):
        bi.monte_carlo(d, 4, 10**10, workers=1)


@pytest.mark.parametrize("diagram", [sometimes_diverging(), identification(forgetting=0.9)])
def test_short_runs_in_one_call_equal_runs_one_by_one(diagram, monkeypatch):
    def study():
        return bi.monte_carlo(diagram, 320, 700, record=["u", "e"], decimation=7, workers=1)

    groups, run_seeds = [], short_runs.run_seeds
    monkeypatch.setattr(short_runs, "count_at_once", lambda *_: 4)
    monkeypatch.setattr(short_runs, "run_seeds", lambda *a: groups.append(a) or run_seeds(*a))
    at_once = study()
    monkeypatch.setattr(short_runs, "count_at_once", lambda *_: 0)
    assert groups
    assert_same_study(at_once, study())


def test_a_users_feed_gets_the_same_draws_in_a_study_as_alone():
    class Spikes(bi.Feed):
        def fill(self, start, count, random):
            return random.normal(size=count) * (random.random(count) < 0.5)

    d = bi.Diagram()
    d.add("spikes", Spikes())
    study = bi.monte_carlo(d, 100, 20, record=["spikes"], workers=1)
    alone = [bi.simulate(d, 20, seed=seed).final("spikes") for seed in study.seeds]
    assert study.final("spikes").tolist() == alone
