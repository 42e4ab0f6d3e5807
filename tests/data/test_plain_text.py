"""A long log is read quickly if it is plain, and gives the same as when every line is looked at."""

import numpy as np
import pandas as pd
import pytest

import blockident as bi
from blockident.data.formats import plain_text
from blockident.data.logs import Hints, open_log

ROWS = 5000
VALUES = np.random.default_rng(0).normal(size=(ROWS, 2))
NUMBERS = [f"{0.5 * k},{u:.6f},{y:.6f}" for k, (u, y) in enumerate(VALUES)]
STAMPS = pd.date_range("2024-03-01", periods=ROWS, freq="s")
STAMPED = [f"{t},{u:.6f},{y:.6f}" for t, (u, y) in zip(STAMPS, VALUES, strict=True)]
PLAIN = {
    "as it is": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "decimal comma": lambda text: text.replace(",", ";").replace(".", ","),
    "title": lambda text: "Rig 7 at 20 °C\n\n# dt = 0.5\n" + text,
    "no header": lambda text: text.partition("\n")[2],
    "closing separators": lambda text: text.replace("\n", ",\n"),
}
INSERTED = ["", ",,", "# 1,2,3", "%,1,2", "1,2,3,4", "7,8", "9,1.2.3,1", "9,Bad,1", "Total,1,2"]
INSERTED += ["9,\0\0,1", '"9,1,2', "9,,1", "9,1,2\r3,4,5"]


def outcome(path):
    try:
        log = open_log(path, Hints())
        table = bi.read_log(path)
    except bi.InputError as error:
        return str(error)
    cells = pd.util.hash_pandas_object(table).tolist()
    return cells, table.dtypes.to_dict(), table.attrs, list(log.row_numbers), log.units


def assert_as_line_by_line(text, path, monkeypatch):
    path.write_bytes(text.encode())
    quickly = outcome(path)
    with monkeypatch.context() as patch:
        patch.setattr(plain_text, "MIN_BYTES", np.inf)
        assert quickly == outcome(path)


@pytest.mark.parametrize("rows", [NUMBERS, STAMPED], ids=["numbers", "stamps"])
@pytest.mark.parametrize("variant", PLAIN)
def test_plain_logs_take_the_quick_way(rows, variant, tmp_path, monkeypatch):
    text = PLAIN[variant]("\n".join(["time,u,y", *rows, ""]))
    assert_as_line_by_line(text, path := tmp_path / "log.csv", monkeypatch)
    assert plain_text.read_plain(path, None, None, None) is not None


@pytest.mark.parametrize(
    ("rows", "separator"), [(NUMBERS, ","), (STAMPED, ","), (NUMBERS, " ")], ids=range(3)
)
@pytest.mark.parametrize("line", INSERTED)
def test_one_odd_line_is_never_overlooked(rows, separator, line, tmp_path, monkeypatch):
    for place in 3001, ROWS:
        text = "\n".join(["time,u,y", *rows[:place], line, *rows[place:], ""])
        assert_as_line_by_line(text.replace(",", separator), tmp_path / "log.csv", monkeypatch)


@pytest.mark.parametrize("cell", ["1,250", "1,2"])
def test_a_sparse_column_keeps_its_decimal_comma(cell, tmp_path, monkeypatch):
    rows = [f"{k};{k % 7};{cell * (k % 200 == 150)}" for k in range(20_000)]
    assert_as_line_by_line("\n".join(["t;u;lab", *rows, ""]), tmp_path / "log.csv", monkeypatch)
