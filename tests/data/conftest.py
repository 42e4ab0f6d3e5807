import pytest


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8", name="log.txt"):
        (file := tmp_path / name).write_bytes(text.encode(encoding))
        return file

    return write
