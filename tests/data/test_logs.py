import numpy as np
import pytest
from numpy.testing import assert_array_equal

import blockident as bi
from blockident.data.sampling import read_sampled
from tests.support import refused

CLEAN = "u,T °C\n1,20.5\n-2.25,1021\n3,0.125\n"
VALUES = [[1, 20.5], [-2.25, 1021], [3, 0.125]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace("1021", "1.021,0"),
        GERMAN.replace(";", "\t"),
        *[CLEAN.replace(",", separator) for separator in [";", "\t", "|", ", ", " , ", "    "]],
        *[CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", ",\n", "\n,\n"]],
        CLEAN.replace("1021", '"1,021.0"').replace("-", "\N{MINUS SIGN}"),
        '"u","T °C"\n"1","20,5"\n"-2,25","1021"\n"3","0,125"',
        CLEAN + "Total:,1041.625\n",
        "Rig 3, run 12\nRate,100\n\n" + CLEAN,
        "Heater test,\n,\n" + CLEAN + "End of log\n",
        "# logger 2.1\n# " + CLEAN.replace("\n3", "\n# paused\n3"),
        CLEAN.replace("C\n", "C\nV,degC\n"),
        CLEAN.replace("C\n", "C\n[furlong],[-]\n"),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(write, text):
    table = bi.read_log(write(text))
    assert list(table) == ["u", "T °C"]
    assert_array_equal(table, VALUES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(write, encoding):
    assert list(bi.read_log(write(CLEAN, encoding))) == ["u", "T °C"]


def test_without_a_header_the_first_row_is_data(write):
    table = bi.read_log(write("  1.0\t 20.5\t\n -2.25\t 1021\t\n 3\t 0.125\t\n"))
    assert list(table) == [1, 2]
    assert_array_equal(table, VALUES)


def test_the_numbers_that_pandas_puts_on_top_are_not_data(write):
    assert_array_equal(bi.read_log(write(",0,1\n0,0.5,2\n1,1.5,3\n")), [[0, 0.5, 2], [1, 1.5, 3]])


@pytest.mark.parametrize("word", ["", "NaN", "n/a", "#N/A", "ERR", "-"])
def test_missing_samples_keep_their_rows(write, word):
    table = bi.read_log(write(f"u,y\n{word},1\n2,{word}\n3,4\n5,6\n"))
    assert_array_equal(table, [[np.nan, 1], [2, np.nan], [3, 4], [5, 6]])


def test_a_text_column_is_kept_as_text(write):
    table = bi.read_log(write("mode;u\nauto;1,5\nby hand;2\n"))
    assert table.to_dict("list") == {"mode": ["auto", "by hand"], "u": [1.5, 2]}


@pytest.mark.parametrize(
    ("text", "column", "phrases"),
    [
        (CLEAN, "T C", ["no column 'T C'", "Did you mean 'T °C'"]),
        (CLEAN, 3, ["no column 3", "only 2"]),
        (CLEAN, [1, "v"], ["no column 'v'"]),
        ("u,u\n1,2\n", "u", ["columns 1 and 2"]),
        (CLEAN.replace("1021", "1O21"), 2, ["line 3, column 'T °C'", "'1O21'"]),
        (CLEAN.replace("20.5", "2O.5"), 2, ["line 2, column 'T °C'", "'2O.5'"]),
        (CLEAN.replace("2.25", "2,25"), 1, ["line 3", "3 cells", "have 2"]),
        ("1 2 3\n4 6\n7 8 9\n", 1, ["line 2", "2 cells", "have 3"]),
        ("u\ty\n1,234\t5\n2,000\t6\n", 1, ["'1,234'", "decimal="]),
        ("y\n20,5\n21,25\n", 1, ["'20,5'", "separator=';'"]),
        ('u,note\n1,"a\n2,b\n3,c"\n', 1, ["line 2", "quotation mark"]),
        ("u,y\n1,5,2,25\n3,5,4,75\n", 1, ["'1,5,2,25'", "decimals"]),
        ("y\n1.5\n\n2.5\n3.5\n", 1, ["line 3", "empty", "NaN"]),
        ("u,y\n1,2\n1.5,2.5,,7\n3,4\n", 1, ["line 3", "4 cells"]),
        ("u,y\n", 1, ["no rows of numbers"]),
        ("", 1, ["no rows of numbers"]),
    ],
)
def test_what_cannot_be_read_is_named(write, text, column, phrases):
    with refused("log.txt", *phrases):
        bi.simulate(bi.FromFile(write(text), column))


def test_options_settle_an_ambiguity(write):
    assert bi.read_log(write("y\n20,5\n21,25\n"), separator=";")["y"].tolist() == [20.5, 21.25]
    assert bi.read_log(write("u\ty\n1,234\t5\n"), decimal=".")["u"].tolist() == [1234]


def test_columns_by_name_in_any_case_and_by_number(write):
    result = bi.simulate(bi.FromFile(write(CLEAN), ["t °c", 1]))
    assert_array_equal(result["y"], np.fliplr(VALUES))
    assert result.labels("y") == ["T °C", "u"]


def test_a_changed_file_is_read_again(write):
    block = bi.FromFile(write("1\n2\n"))
    assert bi.simulate(block)["y"].tolist() == [1, 2]
    write("3\n")
    assert bi.simulate(block)["y"].tolist() == [3]


def test_a_missing_file(tmp_path):
    with refused("nowhere.csv", "no such file"):
        bi.read_log(tmp_path / "nowhere.csv")


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("hair_dryer/dryer.dat", (1000, 2), 1),
        ("gas_furnace/gas-furnace.csv", (296, 2), "InputGasRate"),
        ("cascaded_tanks/dataBenchmark.csv", (1024, 5), "uEst"),
        ("cd_player_arm/CD_player_arm.dat", (2048, 4), 1),
        ("ced/DATAUNIF.csv", (500, 4), "u11"),
        ("building/demo_data.csv", (792, 5), 1),
    ],
)
def test_measured_logs(measured, name, shape, first):
    table = bi.read_log(measured / name)
    assert (table.shape, table.columns[0]) == (shape, first)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("y\nNaN\nNaN\n1.5\n2.5\n", ["y"], 4),
        ("nan\n1.5\n2.5\n", [1], 3),
        ('y\n1.5\n""\n2.5\n', ["y"], 3),
        ("y\n\n1.5\n\n2.5\n\n", ["y"], 2),
        ("t,y\n" + "10:00,\n" * 20 + "10:01,1.5\n" * 60 + "10:02,\n" * 3, ["t", "y"], 83),
        ("t,y\n" + "10:00,off\n" * 20 + "10:01,1.5\n" * 60, ["t", "y"], 80),
        ("t,u,y\n" + "0,1,off\n" * 20 + "1,1,2.5\n" * 60, ["t", "u", "y"], 80),
        ("t,u,y\n" + "0,1.5\n" * 20 + "1,1.5,2.5\n" * 60, ["t", "u", "y"], 80),
        ("mode,y\n" + "auto,1.5\n" * 20 + "max,1.6\n" * 6, ["mode", "y"], 26),
        ("t,y\n" + "10:00,1.5\n" * 9 + "Minimum,1.5\nMaximum,1.5\n", ["t", "y"], 9),
        ("u,y\n# gain 2, offset 3\n1.5,2.5\n", ["u", "y"], 1),
        ("time,u,y\ns,Volt,ppm\n0,1.5,2.5\n", ["time", "u", "y"], 1),
        ("time,1,2\n0,1.5,2.5\n1,1.5,2.5\n", ["time", "1", "2"], 2),
        (",0\n0,1.5\n1,2.5\n", [1, "0"], 2),
        ("0,1\n1,1.5\n2,2\n", [1, 2], 3),
        ("u,\ty\n1.5,\t2.5\n", ["u", "y"], 1),
    ],
)
def test_no_row_is_lost_or_gained(write, text, names, rows):
    table = bi.read_log(write(text))
    assert (list(table), len(table)) == (names, rows)


def test_numbered_columns_above_decimals_need_a_word_from_the_user(write):
    file = write("0,1\n5.25,300.5\n5.5,301.0\n")
    with refused("'0,1'", "header=True"):
        bi.read_log(file)
    assert [len(bi.read_log(file, header=header)) for header in (True, False)] == [2, 3]


def test_truth_values_with_a_gap(write):
    file = write("u,y\nTrue,1.5\nfalse,2.5\n,3.5\n")
    assert_array_equal(bi.simulate(bi.FromFile(file, "u"))["y"], [1, 0, np.nan])


def test_a_log_is_never_written_over(write):
    d = bi.Diagram()
    d.add("log", bi.FromFile(file := write(CLEAN)))
    for save in d.save, bi.simulate(d).save:
        with refused("log uses this file"):
            save(file)
    assert file.read_text("utf-8") == CLEAN


def test_arguments_of_the_wrong_kind(write):
    with refused("path", "None"):
        bi.read_log(None)
    with refused("separator", "'§'"):
        bi.read_log(write(CLEAN), separator="§")
    with refused("not a text file", "CSV"):
        bi.read_log(write("PK\0\0\1\2\3"))


@pytest.mark.parametrize(
    ("top", "labels", "dt"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt", ("1 (Volt)", "2 (Volt)"), 2),
        ("x-axis,2,3\nms,Volt,Volt", ("2 (Volt)", "3 (Volt)"), 0.002),
        ("Second,Volt,Volt", ("Volt (column 2)", "Volt (column 3)"), 2),
        ("Model,S1\nSource,CH1,CH2\nSecond,Volt,Volt", ("CH1", "CH2"), 2),
        ("TOA5,a,b,c,d\ntime,u,y\nms,V,Deg C\n,Smp,Avg", ("u", "y"), 0.002),
        ("time,u,y\nmin,arb,counts\n,Avg,Avg", ("u", "y"), 120),
        ("time,u,y\nfloat,float,float", ("u", "y"), 2),
        ("Rig 3,Ann,Monday\ntime,V,A", ("V", "A"), 2),
    ],
)
def test_headers_of_several_rows(log, top, labels, dt):
    file = log(top, range(0, 20, 2))
    for columns in ["2", "3"], [2, 3]:
        found = read_sampled(file, columns)
        assert (found.labels, found.dt.seconds) == (labels, dt)
        assert found.values[:2].tolist() == [[0.5, 0.25], [1.5, 1.25]]


def test_a_column_is_found_by_any_row_of_its_header(log):
    file = log("time,FIC101,TI102\nelapsed,Feed flow,Outlet temperature", range(9))
    for columns in ["FIC101", "TI102"], ["Feed flow", "outlet temperature"]:
        assert read_sampled(file, columns).values[0].tolist() == [0.5, 0.25]


def test_names_that_are_digits_are_pointed_out(log):
    file = log("time,1,2", range(9))
    assert "name of column 3" in read_sampled(file, ["2"]).notes[0]
    with refused("'2'", "chosen twice", "time, 1, 2"):
        read_sampled(file, ["2", "3"])


@pytest.mark.parametrize(
    "word",
    ["Bad Input", "I/O Timeout", "Scan Off", "Error 12", "[-11059] No Good Data", "ERR", "***"],
)
def test_words_among_numbers_are_counted_as_missing(write, word):
    file = write(f"u;y\n1;{word}\n2;2,5\n3;{word}\n4;4,5\n5;5,5\n")
    found, table = read_sampled(file, ["y"]), bi.read_log(file)
    for values in found.values[:, 0], table["y"]:
        assert_array_equal(values, [np.nan, 2.5, np.nan, 4.5, 5.5])
    note = (
        f"2 cells of 'y' hold no number, such as {word!r} on line 2. They count as missing samples."
    )
    assert [*found.notes] == table.attrs["notes"] == [note]


@pytest.mark.parametrize("cell", ["1.2.3", "12 Volt", "<0.5", "O.5"])
def test_a_mistyped_number_is_not_taken_for_words(write, cell):
    with refused("line 4", repr(cell)):
        read_sampled(write(f"u,y\n1,Shutdown\n2,2.5\n3,{cell}\n4,4.5\n5,5.5\n"), ["y"])


def test_a_column_of_mostly_words_is_no_signal(write):
    with refused("line 2", "'auto'"):
        read_sampled(write("u,y\n1,auto\n2,auto\n3,0\n4,manual\n"), ["y"])


def test_an_infinite_cell_is_a_missing_sample(write):
    values, _, _, (note,), _ = read_sampled(write("u,y\n1,2\n2,-inf\n3,4\n"), ["y"])
    assert_array_equal(values[:, 0], [2, np.nan, 4])
    assert "'-inf' on line 3" in note


@pytest.mark.parametrize(
    ("top", "first"),
    [
        ("Trace,u,y\nBlock size,40,40\nUnit,V,V\nOffset,0.1,0.1\nCoupling,DC,DC", ""),
        ("n,u,y\nSample interval,0.5,0.5", 1),
        ("Range,10,10\nwhen,u,y", "10:00:00"),
    ],
)
def test_settings_that_are_numbers_are_no_samples(log, top, first):
    values = read_sampled(log(top, [first] * 40), ["u", "y"], time=False).values
    assert (len(values), values[0].tolist()) == (40, [0.5, 0.25])


def test_samples_with_labels_are_no_settings(write):
    rows = [f"{name},{'Scan Off' if name == 'c' else 1.5}\n" for name in "abcdefghijkl"]
    assert len(bi.read_log(write("run,y\n" + "".join(rows)))) == 12
