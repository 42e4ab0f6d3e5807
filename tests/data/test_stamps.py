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
    assert read_sampled(file, ["y"]).dt.seconds == 60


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
    values, labels, dt, _, _ = read_sampled(
        write(log_of(NEW_YEAR[::order].strftime(spelling), names)), None
    )
    assert (values[::order, 0].tolist(), labels, dt.seconds) == (
        [0.5, 1.5, 2.5, 3.5, 4.5],
        ("y",),
        60,
    )


def test_minutes_and_seconds_pass_the_hour(write):
    assert read_sampled(write(log_of(["59:59.0", "59:59.5", "00:00.0"])), ["y"]).dt.seconds == 0.5


def test_day_and_month_in_doubt(write):
    file = write(log_of(["01/02/2024", "02/02/2024", "03/02/2024"]))
    for read in bi.read_log, lambda file: read_sampled(file, ["y"]):
        with refused("line 2", "'01/02/2024'", "dayfirst"):
            read(file)
    months = [bi.read_log(file, dayfirst=first)["when"][2].month for first in (True, False)]
    assert months == [2, 3]
    assert len(bi.simulate(bi.FromFile(file, dayfirst=True))["y"]) == 3


def test_the_doubt_does_not_matter_within_one_day(write):
    assert (
        read_sampled(write(log_of(["01/02/2024 10:00", "01/02/2024 10:01"])), ["y"]).dt.seconds
        == 60
    )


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
    values, _, dt, _, _ = read_sampled(file, ["u", "y"])
    assert (values[0].tolist(), dt.seconds) == ([1.5, 2.5], 60)


@pytest.mark.parametrize(
    ("spelling", "names", "dt"),
    [
        ("%Y%m%d%H%M%S", "when;y", 60),
        ("%Y%m%d%H%M%S", "time;y", 1),
        ("%Y%m%d%H%M%S.%f", "time;y", 0.5),
        ("%Y%m%d%H%M%S000", "time;y", 60),
        ("%Y%m%d%H%M", "timestamp;y", 600),
        ("%Y%m%d%H", "MESS_DATUM;y", 3600),
        ("%Y%m%d", "date;y", 86_400),
        ("%y%m%d%H%M%S", "time;y", 60),
        ("%d%m%Y%H%M%S", "time;y", 60),
        ("%m%d%Y", "date;y", 86_400),
        ("%y%m%d", "date;y", 86_400),
        ("%Y%m%dT%H%M%SZ", "when;y", 60),
        ("%Y%m%d_%H%M", "when;y", 60),
        ("%Y%m%d %H:%M:%S", "when;y", 60),
        ("%Y-%m-%d_%H-%M-%S", "when;y", 60),
        ("%H%M%S", "time;y", 60),
        ("%H%M%S", "time;y", 1),
        ("%H%M", "time;y", 60),
        ("%H%M%S", "UTC (hhmmss);y", 60),
        ("%Y%m%d;%H%M%S", "date;time;y", 60),
        ("%Y%m%d;%H:%M", "date;time;y", 60),
        ("%d.%m.%Y;%H%M%S", "date;time;y", 60),
        ("%Y;%m;%d;%H;%M", "Year;Month;Day;Hour;Minute;y", 60),
    ],
)
def test_compact_stamps(write, spelling, names, dt):
    times = pd.date_range("2024-12-31 23:58", periods=400, freq=pd.Timedelta(seconds=dt))
    found = read_sampled(write(log_of(times.strftime(spelling), names)), None)
    assert (found.labels, found.dt.seconds, len(found.values)) == (("y",), dt, 400)


@pytest.mark.parametrize(("start", "step"), [(0, 100), (0, 10), (1_701_011_000, 1), (200_101, 1)])
def test_counts_that_could_pass_for_compact_stamps(write, start, step):
    file = write(log_of(range(start, start + 20 * step, step), "time;y"))
    assert read_sampled(file, ["y"]).dt.seconds == step


def test_two_fields_say_how_they_were_read(write):
    file = write(log_of(f"{k // 60:02}:{k % 60:02}" for k in range(100)))
    hours = (60, "the column 'when', read as hours:minutes")
    assert [read_sampled(file, ["y"], expected=dt).dt[:2] for dt in (None, 5, 1)] == [
        hours,
        hours,
        (1, "the column 'when', read as minutes:seconds"),
    ]
    assert "hours:minutes" in bi.read_log(file).attrs["notes"][0]


def test_a_count_that_starts_again_at_60_is_minutes(write):
    assert read_sampled(write(log_of(["59:58", "59:59", "00:00"])), ["y"]).dt.seconds == 1


@pytest.mark.parametrize("spelling", ["%H:%M:%S", "%I:%M %p", "%Y-%m-%d %H:%M"])
def test_what_is_expected_overrules_nothing_sure(write, spelling):
    file = write(log_of(NEW_YEAR.strftime(spelling)))
    assert read_sampled(file, ["y"], expected=1).dt.seconds == 60


def test_what_is_expected_settles_day_and_month(write):
    file = write(log_of(["01/02/2024", "01/03/2024", "01/04/2024"]))
    assert read_sampled(file, ["y"], expected=86_400).dt.seconds == 86_400


@pytest.mark.parametrize("date", ["1601-01-13", "13.01.1601", "01/13/9999", "13-Jan-1601"])
def test_far_dates(write, date):
    file = write(log_of(f"{date} 10:0{k}:00" for k in range(5)))
    assert read_sampled(file, ["y"]).dt.seconds == 60
    assert bi.read_log(file)["when"][1].minute == 1


@pytest.mark.parametrize("far", ["13.01.1601 00:00", "31.12.9999 23:59", "13.01.0001 00:00"])
@pytest.mark.parametrize("resample", [None, 60])
def test_one_far_date_is_named(write, far, resample):
    stamps = NEW_YEAR.strftime("%d.%m.%Y %H:%M")
    with refused("line"):
        read_sampled(write(log_of([*stamps[:2], far, *stamps[3:]])), ["y"], resample=resample)


@pytest.mark.parametrize(("name", "dt"), [("time (mm:ss)", 1), ("time [hh:mm]", 60)])
def test_a_name_that_gives_the_fields(write, name, dt):
    file = write(log_of(["00:00", "00:01", "00:02"], f"{name};y"))
    assert [read_sampled(file, ["y"], expected=e).dt.seconds for e in (1, 60)] == [dt, dt]


def test_a_compact_stamp_of_a_clock_that_was_never_set(write):
    file = write(log_of(f"16010101000{k}00" for k in range(9)))
    assert read_sampled(file, ["y"]).dt.seconds == 60
