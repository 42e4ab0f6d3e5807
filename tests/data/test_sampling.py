import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from blockident.data.sampling import read_sampled
from blockident.data.time.sample_time import seconds_of
from tests.support import refused

K = np.arange(200.0)
NOISE = np.random.default_rng(0).uniform(-1, 1, len(K))
GAPPED = "time,u,y\n0,1,2\n0.5,3,4\n1,5,6\n2,7,8\n2.5,9,10\n"


def sampled(times, name="time", **options):
    return read_sampled(pd.DataFrame({name: times, "y": K[: len(times)]}), ["y"], **options)


def test_columns_by_name_number_and_digits(write):
    file = write("Flow (l/s),1,T [K],T [°C]\n1.5,2.5,3.5,4.5\n")
    assert read_sampled(file, ["flow", "1", "3", 4]).values.tolist() == [[1.5, 2.5, 3.5, 4.5]]
    with refused("columns 3 and 4"):
        read_sampled(file, ["T"])
    with refused("no column 0"):
        read_sampled(file, ["0"])


@pytest.mark.parametrize(
    ("name", "dt"),
    [
        *[(name, 2) for name in ["t", "T", "Zeit", "Time (sec)", "seconds", "Elapsed time"]],
        *[(name, 0.002) for name in ["time_ms", "t/ms", "timeMs", "millis", "Zeit in ms"]],
        *[(name, 2) for name in ["sampling_time", "Messzeit", "TimeSinceStart", "x [s]"]],
        *[(name, 0.002) for name in ["ticks_ms", "Systime (ms)"]],
        *[(name, None) for name in ["speed_m_s", "flow l/h", "pos_s", "time left (s)"]],
        ("Time [min]", 120),
        ("t (h)", 7200),
        *[(name, None) for name in ["T (°C)", "position", "dead time", "T1"]],
    ],
)
def test_names_of_the_time(name, dt):
    assert seconds_of(sampled(2 * K, name).dt) == dt


def test_a_temperature_is_no_time():
    assert sampled(20 + NOISE, "T").dt is None
    assert sampled(20 + NOISE, "t").dt is None
    assert sampled(20 + 0.1 * K, "T_min").dt is None


def test_units_from_their_own_row_and_from_size(write):
    assert read_sampled(write("time,y\nms,V\n0,1.5\n20,2.5\n"), ["y"]).dt.seconds == 0.02
    assert sampled(1.7e12 + 100 * K, "timestamp").dt.seconds == 0.1
    assert sampled(1.7e9 + 0.01 * K, "timestamp").dt.seconds == 0.01


def test_day_numbers_and_seconds_since_midnight():
    assert sampled(45_000 + K / 144, "timestamp").dt.seconds == 600
    assert sampled(739_000 + K / 86_400).dt.seconds == 1
    assert sampled(45_000 + K, "date").dt.seconds == 86_400
    assert [sampled(45_000 + K * dt).dt.seconds for dt in (1, 0.025)] == [1, 0.025]


def test_without_a_header_the_first_column_may_be_time(write):
    file = write("".join(f"{k / 4} {k % 3}.5\n" for k in range(9)))
    assert read_sampled(file, [2])[1:3] == (
        ("column 2",),
        (0.25, "the column 1, taken as seconds", True),
    )
    assert read_sampled(file, [1, 2]).dt is None


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024", periods=200, freq="2s", tz="UTC"),
        pd.to_timedelta(2 * K, unit="s"),
        pd.Index(2 * K, name="time"),
    ],
)
def test_the_index_of_a_frame(index):
    _, labels, dt, _, _ = read_sampled(pd.DataFrame({"y": K}, index=index), [1])
    assert (labels, dt.seconds) == (("y",), 2)
    assert dt.source.startswith("the index")


@pytest.mark.parametrize(
    ("times", "dt"),
    [
        (K + 0.3 * NOISE, 1),
        (np.cumsum(1 + 0.15 * NOISE), 1),
        (np.round(K / 3, 1), 1 / 3),
        (np.round(K * 0.025, 2), 0.025),
        (np.floor(K * 1.25), 1.25),
        (np.floor(K / 10), 0.1),
        (K + 0.6 * (K == 50), 1),
    ],
)
def test_jitter_drift_and_rounding(times, dt):
    found = sampled(times)
    assert_array_equal(found.values[:, 0], K)
    assert found.dt.seconds == pytest.approx(dt, rel=0.015)


@pytest.mark.parametrize("lost", [[1], [100], [198], [50, 100, 150], list(range(20, 90))])
@pytest.mark.parametrize("jitter", [0, 0.1])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gap_is_missing_samples(lost, jitter, order):
    frame = pd.DataFrame({"time": K + jitter * NOISE, "y": K}).drop(lost)[::order]
    assert_array_equal(
        read_sampled(frame, ["y"]).values[:, 0], np.where(np.isin(K, lost), np.nan, K)
    )


@pytest.mark.parametrize(
    ("times", "phrases"),
    [
        (np.cumsum(1 + 0.9 * NOISE), ["uneven"]),
        (np.cumsum(np.where(K < 120, 1, 2)), ["row 121", "uneven"]),
        (np.cumsum(np.where(K < 100, 1, 1.3)), ["uneven"]),
        (K - (K >= 50), ["row 51", "repeats"]),
        (K % 150, ["row 151", "goes back by 149 s"]),
        (K + 1e12 * (K >= 50), ["row 51", "10,000,000"]),
    ],
)
def test_times_that_fit_no_grid(times, phrases):
    with refused(*phrases, "resample"):
        sampled(times)
    assert sampled(times, time=False).dt is None


def test_resampling_leaves_long_gaps_missing():
    times = np.cumsum(1 + 0.9 * NOISE) + 50 * (K >= 100)
    times -= times[0]
    values, _, dt, _, _ = read_sampled(
        pd.DataFrame({"t": times, "y": 3 * times}), ["y"], resample=0.5
    )
    grid = np.arange(0, times[-1], dt.seconds)
    assert_allclose(
        values[:, 0], np.where((times[99] < grid) & (grid < times[100]), np.nan, 3 * grid)
    )


def test_resampling_leaves_the_gap_of_a_short_log_missing():
    assert np.isnan(sampled([0, 1, 2, 12, 13], resample=1).values).sum() == 9


def test_coarser_resampling_keeps_lines_and_gaps_and_drops_what_would_alias():
    frame = pd.DataFrame({"t": K, "line": 3 * K, "hum": np.cos(np.pi * K / 2)}).drop(range(90, 110))
    values = read_sampled(frame, None, resample=4).values
    grid = K[::4]
    assert_allclose(values[:, 0], np.where((grid >= 90) & (grid < 110), np.nan, 3 * grid))
    assert_allclose(values[1:22, 1], 0, atol=1e-12)
    held = read_sampled(frame, ["line"], resample=4, held=[0]).values[:, 0]
    # The last tap of the last point, of weight 1/64, lies in the gap, where the input is held.
    assert_allclose(held[1:22], 3 * (grid[1:22] + 1.5) - 3 / 64 * (grid[1:22] == 84))


def test_resampling_at_the_rate_of_the_log_does_not_filter():
    assert_allclose(
        read_sampled(pd.DataFrame({"t": K, "y": NOISE}), ["y"], resample=1)[0].T, [NOISE]
    )


def test_bad_resampling():
    with refused("held", "resample=True"):
        bi.FromFile("log.csv", held=True)
    with refused("resample", "-1"):
        sampled(K, resample=-1)
    with refused("10,000,000"):
        sampled(K, resample=1e-320)
    with refused("no column", "time"):
        sampled(K, "x", resample=1)


def play(block, dt):
    d = bi.Diagram(dt=dt)
    d.add("log", block)
    return bi.simulate(d)


def test_from_file_plays_the_grid_without_the_time(write):
    result = play(bi.FromFile(write(GAPPED)), 0.5)
    assert result.labels("log") == ["u", "y"]
    assert_array_equal(result["log"][:, 0], [1, 3, 5, np.nan, 7, 9])
    assert play(bi.FromFile(write(GAPPED), time=False), 0.5)["log"].shape == (5, 3)


def test_from_file_and_the_rate_of_its_diagram(write):
    block = bi.FromFile(write(GAPPED), "u", time="time")
    with refused("0.5 s", "0.25", "resample=True"):
        play(block, 0.25)
    assert [len(play(block, dt)["log"]) for dt in (0.505, None)] == [6, 6]
    assert play(block.replace(resample=True), 0.25)["log"][:4].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "rows", "dt"),
    [
        ("tclab/energy_balance_data.txt", 599, 1.0014),
        ("tclab/mimo_gekko_data.txt", 201, 3.003),
        ("tclab/data_step_test.csv", 571, 1.004),
        ("tclab/data_step_test.xlsx", 571, 1.004),
        ("tclab/data_no_headers.csv", 600, 1),
        ("building/demo_data.csv", 792, 3600),
        ("hair_dryer/dryer.dat", 1000, None),
        ("cd_player_arm/CD_player_arm.dat", 2048, None),
        ("ced/DATAPRBS.MAT", 500, None),
    ],
)
def test_measured_logs(measured, name, rows, dt):
    found = read_sampled(measured / name, [2])
    assert (len(found.values), seconds_of(found.dt)) == (rows, dt)


def test_a_count_of_running_time_is_not_the_time():
    assert sampled(np.cumsum(K % 10 > 0), "pump time (s)").dt is None
