import datetime

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import blockident as bi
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
    values, labels, dt = read_sampled(file, None)
    assert (labels, dt) == (("u", "y"), 0.5)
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
    values, labels, dt = read_sampled(file, None)
    assert (labels, dt) == ((f"{name}[1]", f"{name}[2]"), 0.1)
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
