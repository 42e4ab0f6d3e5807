import bz2
import datetime
import gzip
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import blockident as bi
from blockident.data.logs import Hints
from blockident.data.sampling import read_sampled
from tests.support import refused

U, Y = np.array([1.0, -2, 3, 4]), np.array([0.1, np.nan, 0.3, 1e-9])


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(file := tmp_path / "log.XLSX")
        return file

    return workbook


@pytest.mark.parametrize(
    "start",
    [datetime.datetime(2024, 1, 1, 23, 59, 59), datetime.timedelta(hours=30)],
)
def test_a_sheet_with_a_title_units_and_an_error(workbook, start):
    times = [start + datetime.timedelta(seconds=k / 2) for k in range(4)]
    rows = zip(times, U, [0.1, "#N/A", 0.3, 1e-9], strict=True)
    file = workbook(
        about=[["Rig 3"]], run=[["Test"], [], ["when", "u", "y"], [None, "V", "K"], *rows]
    )
    values, labels, dt, _, _ = read_sampled(file, None)
    assert (labels, dt.seconds) == (("u", "y"), 0.5)
    assert_array_equal(values.T, [U, Y])


def test_sheets_by_name_and_number(workbook):
    file = workbook(a=[["y"], [1.5]], b=[[], ["y"], [2.5], ["2.S"], [3.5]])
    assert [len(bi.read_log(file, sheet=sheet)) for sheet in (None, "B", 2, "1")] == [1, 3, 3, 1]
    with refused("sheet 'b', row 4", "'2.S'"):
        bi.simulate(bi.FromFile(file, sheet="b"))
    for sheet in "c", 3:
        with refused("no sheet", "a, b"):
            bi.read_log(file, sheet=sheet)


def test_numbers_among_text_with_decimal_commas(workbook):
    file = workbook(a=[["y"], ["2,5"], [1.234], ["3,5"]])
    assert bi.read_log(file, decimal=",")["y"].tolist() == [2.5, 1.234, 3.5]
    with refused("row 3"):
        read_sampled(file, ["y"])


def test_text_that_is_called_a_spreadsheet(write):
    assert bi.read_log(write("u\ty\n1\t2\n", name="log.xls")).shape == (1, 2)


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"u": U, "y": Y, "Ts": 0.1, "note": "rig", "gains": [1, 2]}, {"format": "4"}),
        ({"u": U.astype(np.int8), "y": Y[:, None]}, {"do_compression": True}),
        ({"rig": {"u": U, "y": Y, "Ts": 0.1}}, {}),
    ],
)
def test_mat_files(tmp_path, variables, options):
    savemat(file := tmp_path / "LOG.MAT", variables, appendmat=False, **options)
    table = bi.read_log(file)
    assert list(table) == ["u", "y"]
    assert_array_equal(table.T, [U, Y])


@pytest.mark.parametrize("matrix", [np.c_[U, Y], np.array([U, Y], dtype=">f8")])
def test_a_lone_matrix(tmp_path, matrix):
    np.save(file := tmp_path / "log.npy", matrix)
    table = bi.read_log(file)
    assert list(table) == [1, 2]
    assert_array_equal(table.T, [U, Y])


def test_a_variable_of_another_length_is_explained(tmp_path):
    np.savez(file := tmp_path / "log.npz", u=U, y=Y[:3])
    with refused("no column 'y'", "(3,)", "4 rows"):
        read_sampled(file, ["y"])


@pytest.mark.parametrize(("suffix", "name"), [("npz", "x.y"), ("mat", "x_y")])
def test_a_saved_result(tmp_path, suffix, name):
    d = bi.Diagram(dt=0.1)
    d.add("x", bi.FromArray(np.c_[U, Y]))
    bi.simulate(d).save(file := tmp_path / f"result.{suffix}")
    values, labels, dt, _, _ = read_sampled(file, None)
    assert (labels, dt.seconds) == ((f"{name}[1]", f"{name}[2]"), 0.1)
    assert_array_equal(values.T, [U, Y])


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "log.npy", objects := np.array([{}, {}]))
    np.savez(tmp_path / "log.npz", y=objects)
    for file in tmp_path.iterdir():
        with refused(file.name, "plain array"):
            bi.read_log(file)


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("log.mat", "MATLAB 7.3 MAT-file".ljust(124) + "\0\2IM" + "\0" * 400, "version 7.3"),
        ("log.mat", "", "not a whole MAT"),
        ("log.npy", "junk", "not a whole NPY"),
        ("log.xlsx", "PK\3\4junk", "spreadsheet"),
    ],
)
def test_files_that_cannot_be_read(write, name, text, phrase):
    with refused(name, phrase):
        bi.read_log(write(text, name=name))


@pytest.mark.parametrize(
    "name", ["ced/DATAUNIF.MAT", "ced/DATAPRBS.MAT", "tclab/data_step_test.xlsx"]
)
def test_measured_logs_agree_with_their_csv(measured, name):
    table, text = bi.read_log(measured / name), bi.read_log((measured / name).with_suffix(".csv"))
    assert list(table) == list(text)
    assert_allclose(table, text, rtol=1e-4)


TEXT = "u;T °C\n1;2,5\n3;4,5\n".encode("cp1252")


def zipped(file, members):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_text(tmp_path, suffix, codec):
    (file := tmp_path / f"log.csv.{suffix}").write_bytes(packed := codec.compress(TEXT))
    assert bi.read_log(file)["T °C"].tolist() == [2.5, 4.5]
    for damaged in packed[:-9], TEXT:
        file.write_bytes(damaged)
        with refused(file.name, "cannot be unpacked"):
            bi.read_log(file)


def test_a_zip_of_one_file(tmp_path, workbook):
    sheet = workbook(a=[["u"], [1], [3]]).read_bytes()
    for members in {"run/a.csv": TEXT, "__MACOSX/._a.csv": "x"}, {"a.xlsx": sheet}:
        assert bi.read_log(zipped(tmp_path / "log.zip", members))["u"].tolist() == [1, 3]
    with refused("2 files", "a.csv, b.csv"):
        bi.read_log(zipped(tmp_path / "log.zip", {"a.csv": TEXT, "b.csv": TEXT}))
    with refused("log.zip: this is not a text file"):
        bi.read_log(zipped(tmp_path / "log.zip", {"a.csv": "\0\1\2\0\0"}))


def test_the_size_limit_is_on_the_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("blockident.data.logs.MAX_BYTES", 5000)
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"1,2\n" * 2000))
    pd.DataFrame({"y": np.zeros(2000)}).to_parquet(tmp_path / "log.parquet")
    for file in tmp_path.iterdir():
        with refused("unpacked", "5,000"):
            bi.read_log(file)


def test_parquet(tmp_path, monkeypatch):
    index = pd.date_range("2024", periods=4, freq="2s")
    pd.DataFrame({"u": U, "y": Y}, index).to_parquet(file := tmp_path / "log.parquet")
    for source in file, bi.read_log(file):
        values, _, dt, _, _ = read_sampled(source, None)
        assert_array_equal(values.T, [U, Y])
        assert dt.seconds == 2
    file.write_bytes(file.read_bytes()[:-20])
    with refused("log.parquet", "not a whole Parquet"):
        bi.read_log(file)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with refused("pip install pyarrow"):
        bi.read_log(file)


@pytest.mark.parametrize(
    "hint",
    [{"separator": ";"}, {"decimal": ","}, {"header": True}, {"sheet": 1}, {"dayfirst": True}],
)
def test_options_that_can_have_no_effect(tmp_path, hint):
    frame = pd.DataFrame({"y": U})
    frame.to_parquet(tmp_path / "log.parquet")
    savemat(tmp_path / "log.mat", {"y": U})
    np.savez(tmp_path / "log.npz", y=U)
    for source in frame, *tmp_path.iterdir():
        with refused(*hint, "no effect"):
            read_sampled(source, ["y"], Hints(**hint))


def test_options_that_do_not_suit_a_sheet_or_a_text(workbook, write):
    with refused("separator has no effect"):
        bi.read_log(workbook(a=[["y"], [1.5]]), separator=";")
    file = write("y\n1.5\n")
    with refused("dayfirst has no effect"):
        bi.read_log(file, dayfirst=True)
    with refused("header", "True or False", "2"):
        bi.read_log(file, header=2)
    with refused("dayfirst", "time=False"):
        read_sampled(file, None, Hints(dayfirst=True), time=False)
