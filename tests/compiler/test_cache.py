import os
import shutil
import subprocess
import sys

import pytest

from blockident.compiler import cache
from tests.support import ROOT

SCRIPT = """
import sys
import blockident as bi
from blockident.compiler import machine_code

compiles, compile = [], machine_code._compile
machine_code._compile = lambda *given: compiles.append(1) or compile(*given)
result = bi.simulate(bi.UnitDelay(3), inputs={"u": [4, 5]})
print(result["y"], bool(compiles), "numba" in sys.modules)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOCKIDENT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_serves_several_processes_and_notices_damage_and_a_changed_helper(folder, tmp_path):
    shutil.copytree(ROOT / "blockident", tmp_path / "blockident")

    def start():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    assert [p.communicate()[0][:7] for p in [start(), start()]] == ["[3. 4.]"] * 2
    assert start().communicate()[0].strip() == "[3. 4.] False False"
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:-100] + bytes(100 * [0xCC]))
    assert start().communicate()[0].strip() == "[3. 4.] True False"
    helpers = tmp_path / "blockident" / "blocks" / "delays.py"
    helpers.write_text(helpers.read_text() + "\ndef copy(a, b):\n    b[0] = 2 * a[0]\n")
    assert start().communicate()[0].strip() == "[ 6. 16.] True False"


def test_a_damaged_or_misnamed_file_is_not_read(folder):
    cache.write("one", b"code")
    [file] = folder.iterdir()
    assert cache.read("one") == b"code"
    whole = file.read_bytes()
    file.with_stem("two").write_bytes(whole)
    assert cache.read("two") is None
    for damaged in b"", whole[:-1], whole[:-1] + b"x", whole + b"x":
        file.write_bytes(damaged)
        assert cache.read("one") is None


def test_a_folder_that_cannot_be_written_is_no_error(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.write_bytes", full)
        cache.write("one", b"code")
    assert not list(folder.iterdir())
    folder.rmdir()
    folder.write_text("a file, where the folder should be")
    cache.write("one", b"code")
    assert cache.read("one") is None


def test_only_its_own_oldest_files_are_deleted(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 250)
    folder.mkdir()
    names = ["thesis.code", *(f"none_{age:020}.code" for age in range(4))]
    for age, name in enumerate(names):
        (folder / name).write_bytes(bytes(100))
        os.utime(folder / name, (0, 1000 - age if age else 0))
    cache.write("new", b"code")
    assert {file.name for file in folder.iterdir()} == {*names[:3], "new.code"}
