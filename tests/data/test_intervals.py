import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import blockident as bi
from blockident.data.sampling import read_sampled
from blockident.data.time.sample_time import SampleTime, seconds_of
from tests.support import refused

K = np.arange(40)
NO_TIME = K % 2


@pytest.mark.parametrize(
    ("line", "dt"),
    [
        ("Sample rate: 1 kHz", 0.001),
        ("# fs=250", 0.004),
        ("# gain = 2, dt = 0.1 s, offset = 3", 0.1),
        ("% dt=0.1 gain=2", 0.1),
        ("Sampling frequency (kHz),2", 0.0005),
        ('"Logging interval","10","min"', 600),
        ("SampleRate,1.25E+06 Sa/s", 8e-7),
        ("Sample Interval,CH1:0.000008,CH2:0.000008", 8e-6),
        ("# Abtastrate: 2,5 kHz", 0.0004),
        ("# Sample rate: 10,000 Hz", 0.0001),
        ("# Sample rate: 10 s", 10),
        ("# Sampled at 20 Hz.", 0.05),
        ("# Scan rate: 6 per minute", 10),
        ("# sample_time_ms: 20", 0.02),
        ("# Ts = 1/50 s", 0.02),
        ("Samples per second: 100", 0.01),
        ("Sampling,100ms", 0.1),
        ("Interval: 00:01:30", 90),
        ("Sample time: 10:00:00", None),
        ("# Total sampling time: 60 s", None),
        ("# Baud rate: 9600", None),
        ("# Flow rate: 5 /s", None),
        ("# Confidence interval: 95", None),
        ("# Ts = 20 °C", None),
        ("Ts,20,°C", None),
        ("# dT = 5", None),
        ("# Ts = 0", None),
        ("# Ts = -1", None),
        ("# Results: 5", None),
    ],
)
def test_a_line_of_the_header(log, line, dt):
    found = read_sampled(log(f"{line}\nn,u,y", NO_TIME), ["u", "y"])
    assert (seconds_of(found.dt), len(found.values)) == (dt, 40)


def test_a_setting_above_its_value_or_beside_the_data(log, write):
    file = log("X,CH1,CH2,Start,Increment\nSequence,Volt,Volt,-1e-3,8e-6", K)
    assert read_sampled(file, ["CH1"]).dt == SampleTime(
        8e-6, "the line 'Increment', taken as seconds"
    )
    file = write("Record Length,40,,1.5\nSample Interval,0.25,,2.5\n" + ",,,3.5\n" * 38)
    assert read_sampled(file, [4]).dt.seconds == 0.25


def test_a_first_column_that_steps_by_the_interval_is_the_time(log):
    top = "X_Dimension\tTime\tTime\nDelta_X\t0.001000\t0.001000\nX_Value\tu\ty"
    found = read_sampled(log(top, np.delete(K, 7) / 1000, "\t"), None)
    assert (found.labels, found.dt.seconds, len(found.values)) == (("u", "y"), 0.001, 40)


@pytest.mark.parametrize(
    ("variables", "source"),
    [
        ({"Ts": 0.08}, "the variable Ts"),
        ({"dt": np.float32(0.08)}, "the variable dt"),
        ({"Fs": 12.5, "Ts": 0.08}, "the variable Fs"),
        ({"sample_time_ms": 80}, "the variable sample_time_ms"),
    ],
)
def test_a_variable(tmp_path, variables, source):
    savemat(tmp_path / "log.mat", {"y": K, **variables})
    np.savez(tmp_path / "log.npz", y=K, **variables)
    for file in tmp_path.iterdir():
        dt = read_sampled(file, ["y"], time=True).dt
        assert (dt.seconds, dt.source.split(",")[0], dt.measured) == (0.08, source, False)
        assert len(read_sampled(file, ["y"], resample=0.04).values) == 79
        assert read_sampled(file, ["y"], time=False).dt is None


@pytest.mark.parametrize(
    ("name", "values", "dt"),
    [
        ("sampling_time", 0.5, 0.5),
        ("Fs", 50, 0.02),
        ("dt (ms)", [0, *[19, 21, 20] * 13], 0.02),
        ("Ts", 20 + K % 2, None),
        ("Ts (°C)", 20, None),
        ("dT", 5, None),
    ],
)
def test_a_column_that_holds_the_interval(name, values, dt):
    assert seconds_of(read_sampled(pd.DataFrame({"y": K, name: values}), ["y"]).dt) == dt


def test_a_stated_interval_gives_bare_times_their_unit(log):
    dt = read_sampled(log("# Sample rate: 50 Hz\ntime,u,y", 20 * K), ["y"]).dt
    assert dt.seconds == 0.02
    assert "taken as milliseconds to agree with the line 'Sample rate'" in dt.source


def test_times_with_a_unit_overrule_a_stated_interval(log):
    _, _, dt, (note,), _ = read_sampled(log("# Sample rate: 50 Hz\ntime (s),u,y", K / 10), ["y"])
    assert dt == SampleTime(0.1, "the column 'time (s)'", measured=True)
    assert "0.02 s, from the line 'Sample rate'" in note


def test_sources_that_cannot_be_reconciled(log):
    file = log("# Sample rate: 50 Hz\nt,u,y", K / 10)
    with refused("0.02 s", "steps by 0.1", "time='t'"):
        read_sampled(file, ["y"])
    assert read_sampled(file, ["y"], time="t").dt[:2] == (0.1, "the column 't', taken as seconds")
    file = log("# Fs = 50 Hz\n# Ts = 0.1 s\nn,u,y", NO_TIME)
    with refused("0.02 s", "0.1 s", "dt"):
        read_sampled(file, ["y"])
    assert read_sampled(file, ["y"], expected=0.1).dt == SampleTime(0.1, "the line 'Ts'")


def test_a_stated_interval_stays_with_a_whole_frame_only(log):
    frame = bi.read_log(file := log("# dt = 0.1 s\nn,u,y", NO_TIME))
    assert frame.attrs["source"] == str(file)
    assert read_sampled(frame[["u", "y"]] - 1, ["y"]).dt.seconds == 0.1
    for part in frame.iloc[::2], frame.iloc[::2].reset_index(drop=True), pd.concat([frame, frame]):
        _, _, dt, (note,), _ = read_sampled(part, ["y"])
        assert dt is None
        assert "0.1 s" in note


def test_a_row_of_units_stays_with_a_frame_until_its_times_are_scaled(log):
    frame = bi.read_log(log("time,u,y\nms,V,V", 20 * K))
    frames = frame, frame.iloc[::2], frame.assign(time=frame["time"] / 1000)
    assert [read_sampled(each, ["y"]).dt.seconds for each in frames] == [0.02, 0.04, 0.02]
