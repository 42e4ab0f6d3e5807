import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from blockident.data.sampling import read_sampled
from tests.support import refused


def local(day, zone="Europe/Berlin", step="1min", rows=400):
    times = pd.date_range(day, periods=rows, freq=step, tz=zone).tz_localize(None)
    return pd.DataFrame({"time": times, "y": np.arange(rows)})


@pytest.mark.parametrize(
    ("day", "zone"),
    [
        ("2024-10-27", "Europe/Berlin"),
        ("2024-03-31", "Europe/Berlin"),
        ("2023-11-05", "America/Chicago"),
        ("2023-10-01", "Australia/Sydney"),
    ],
)
@pytest.mark.parametrize("step", [60, 900, 1800, 3600])
@pytest.mark.parametrize("order", [1, -1])
def test_the_rows_run_on(day, zone, step, order):
    for resample in None, step:
        frame = local(day, zone, f"{step}s")[::order]
        values, _, dt, (note,), _ = read_sampled(frame, ["y"], resample=resample)
        assert_allclose(values[:, 0], np.arange(400))
        assert dt.seconds == step
        assert "clock change" in note


def test_a_year_with_both_changes_and_lost_rows():
    frame = local("2024-01-01", step="1h", rows=8760)
    lost = np.arange(50, 8700, 97)
    values = read_sampled(frame.drop(lost), ["y"]).values[:, 0]
    assert_array_equal(values, frame["y"].mask(frame.index.isin(lost)))


def test_the_day_numbers_of_a_spreadsheet():
    frame = local("2024-10-27")
    frame["time"] = (frame["time"] - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    assert_array_equal(read_sampled(frame, ["y"]).values[:, 0], np.arange(400))


def test_an_hour_lost_on_another_day_is_a_gap():
    found = read_sampled(local("2024-06-05").drop(range(120, 180)), ["y"])
    assert np.isnan(found.values).sum() == 60
    assert "counts as a gap" in found.notes[0]


@pytest.mark.parametrize("resample", [None, 60])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame.sort_values("time"),
        lambda frame: frame.assign(time=frame["time"].dt.strftime("%H:%M:%S")),
        lambda frame: frame.assign(time=frame["time"] - pd.Timedelta("100D")),
    ],
)
def test_two_hours_are_never_mixed(spoil, resample):
    with refused("clock change", "zone"):
        read_sampled(spoil(local("2024-10-27")), ["y"], resample=resample)
