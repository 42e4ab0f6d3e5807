"""A study gives the same bits wherever it runs, and whatever happens to its workers."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import blockident as bi
from blockident.cli import app
from tests.support import assert_same_study, identification, sometimes_diverging

OPTIONS = {"runs": 24, "steps": 300, "sweep": {"e.std": [0.1, 1]}, "record": "est.error"}


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback."""
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with LocalCluster(n_workers=2, threads_per_worker=2, **quiet) as cluster, Client(cluster) as c:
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


def test_any_number_of_threads_gives_the_same_bits():
    options = {"runs": 100, "steps": 300, "truth": [1]}
    expected = bi.monte_carlo(sometimes_diverging(), **options, workers=1)
    assert_same_study(bi.monte_carlo(sometimes_diverging(), **options, workers=5), expected)
    with ThreadPoolExecutor(3) as pool:
        assert_same_study(bi.monte_carlo(sometimes_diverging(), **options, executor=pool), expected)


def test_a_pool_of_processes_may_break(tmp_path, caplog):
    options = OPTIONS | {"measure": dying_once(tmp_path / "died")}
    expected = bi.monte_carlo(identification(), **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same_study(bi.monte_carlo(identification(), **options, executor=pool), expected)
    assert (tmp_path / "died").exists()
    assert caplog.text.count("The executor lost some runs") == 1


def test_a_dask_cluster(client, tmp_path, caplog):
    """One test, so that the cluster starts once however the tests are shared out."""
    d = identification()
    np.savetxt(tmp_path / "log.csv", np.sin(np.arange(300) ** 2))
    d.replace("u", bi.FromFile(tmp_path / "log.csv"))
    d.save(tmp_path / "d.json")
    command = f"study {tmp_path}/d.json --runs 9 --out {tmp_path}/s.npz"
    done = CliRunner().invoke(app, [*command.split(), "--scheduler", client.scheduler.address])
    assert done.exit_code == 0
    assert_same_study(bi.Study.load(tmp_path / "s.npz"), bi.monte_carlo(d, 9))

    d.add("own", bi.block(lambda x: x * x)(), x="plant")
    d.add("slow", bi.block(lambda x, k=2: k * x, compiled=False)(), x="own")
    options = OPTIONS | {"measure": dying_once(tmp_path / "died")}
    assert_same_study(bi.monte_carlo(d, **options, executor=client), bi.monte_carlo(d, **options))
    assert (tmp_path / "died").exists()
    assert "The executor lost" not in caplog.text  # Dask ran them again itself


def test_a_fault_in_a_measure_reaches_the_caller():
    with ThreadPoolExecutor(2) as pool, pytest.raises(ZeroDivisionError):
        bi.monte_carlo(identification(), 50, 9, executor=pool, measure=lambda result: 1 / 0)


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
