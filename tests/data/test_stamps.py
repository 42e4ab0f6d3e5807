import pandas as pd
import pytest

import blockident as bi
from blockident.data.sampling import read_sampled
from tests.support import refused

NEW_YEAR = pd.date_range("2024-12-31 23:58", periods=5, freq="1min")


def log_of(stamps, names="when;y"):
    return "\n".join([names, *(f"{stamp};{k}.5" for k, stamp in enumerate(stamps))])


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d.%m.%y %H:%M:%S",
        "%d/%m/%Y, %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %I:%M:%S %p",
    ],
)
def test_spellings(write, spelling):
    file = write(log_of(NEW_YEAR.strftime(spelling)))
    assert bi.read_log(file)["when"].tolist() == NEW_YEAR.tolist()
    assert read_sampled(file, ["y"]).dt == 60


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M%z", "%d.%m.%Y %H:%M %z"])
def test_a_change_of_zone_is_no_gap(write, spelling):
    times = pd.date_range("2024-10-27", periods=6, freq="1h", tz="Europe/Berlin")
    assert bi.read_log(write(log_of(times.strftime(spelling))))["when"].tolist() == times.tolist()


@pytest.mark.parametrize(
    ("spelling", "names"),
    [("%H:%M", "when;y"), ("%I:%M:%S %p", "when;y"), ("%d/%m/%Y;%H:%M:%S", "Date;Time;y")],
)
@pytest.mark.parametrize("order", [1, -1])
def test_times_of_day_pass_midnight(write, spelling, names, order):
    values, labels, dt = read_sampled(
        write(log_of(NEW_YEAR[::order].strftime(spelling), names)), None
    )
    assert (values[::order, 0].tolist(), labels, dt) == ([0.5, 1.5, 2.5, 3.5, 4.5], ("y",), 60)


def test_minutes_and_seconds_pass_the_hour(write):
    assert read_sampled(write(log_of(["59:59.0", "59:59.5", "00:00.0"])), ["y"]).dt == 0.5


def test_day_and_month_in_doubt(write):
    file = write(log_of(["01/02/2024", "02/02/2024", "03/02/2024"]))
    for read in bi.read_log, lambda file: read_sampled(file, ["y"]):
        with refused("line 2", "'01/02/2024'", "dayfirst"):
            read(file)
    months = [bi.read_log(file, dayfirst=first)["when"][2].month for first in (True, False)]
    assert months == [2, 3]
    assert len(bi.simulate(bi.FromFile(file, dayfirst=True))["y"]) == 3


def test_the_doubt_does_not_matter_within_one_day(write):
    assert read_sampled(write(log_of(["01/02/2024 10:00", "01/02/2024 10:01"])), ["y"]).dt == 60


@pytest.mark.parametrize("after", ["02/03/2024", "01/04/2024"])
def test_midnight_settles_the_doubt(write, after):
    times = bi.read_log(write(log_of(["01/03/2024 23:59", f"{after} 00:00"])))["when"]
    assert times.diff()[1] == pd.Timedelta("1min")


@pytest.mark.parametrize("bad", ["2024-02-30 10:00", "soon", "2024-12-31 10:75"])
def test_a_bad_stamp_is_named(write, bad):
    file = write(log_of([*NEW_YEAR[:2], bad, *NEW_YEAR[3:]]))
    with refused("line 4", repr(bad), "time=False"):
        read_sampled(file, ["y"])
    assert read_sampled(file, ["y"], time=False).values.shape == (5, 1)


def test_a_timestamp_is_no_signal(write):
    with refused("line 2", "not a number"):
        read_sampled(write(log_of(NEW_YEAR)), ["when"])


@pytest.mark.parametrize("names", ["time u y", "date time u y"])
def test_a_blank_inside_the_stamps_of_aligned_columns(write, names):
    file = write("\n".join([names, *(f"{stamp} 1.5 2.5" for stamp in NEW_YEAR)]))
    values, _, dt = read_sampled(file, ["u", "y"])
    assert (values[0].tolist(), dt) == ([1.5, 2.5], 60)
