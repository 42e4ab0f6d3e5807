"""What the server refuses. Each request goes to a server that the test has started."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

import blockident as bi
from blockident.editor import launch
from blockident.editor.guard import MAX_BODY, TOKEN
from blockident.editor.server import REQUESTS, STATIC


@pytest.fixture
def ask(arx):
    with launch.serving(launch.new_session(arx)) as address:
        url = urlsplit(address)

        def asked(path, body=None, method="POST", **changes):
            headers = {TOKEN: url.fragment.removeprefix("token="), "host": url.netloc} | changes
            connection = http.client.HTTPConnection(url.hostname, url.port)
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, path, data, {k: v for k, v in headers.items() if v})
            response = connection.getresponse()
            answer = response.status, response.read().decode()
            connection.close()
            return answer

        assert url.hostname == "127.0.0.1"
        asked.port = url.port
        yield asked


def test_only_the_page_is_served_without_the_token(ask):
    for name in [
        *(own.__name__ for own in REQUESTS),
        "findings",
        "report",
        "data",
        "c",
        "c32",
        "other",
    ]:
        for token in (None, "wrong"):
            assert ask(f"/api/{name}", **{TOKEN: token})[0] == 403
    for path in ("/api/view", "/../session.py", "/identify_arx.json", "/assets/"):
        assert ask(path, method="GET", **{TOKEN: None})[0] == 403
    assert ask("/api/view")[0] == 200
    if (STATIC / "index.html").is_file():
        assert ask("/", method="GET", **{TOKEN: None})[0] == 200


def test_a_foreign_host_or_origin_is_refused_even_with_the_token(ask):
    own = f"localhost:{ask.port}"
    for host in (f"example.com:{ask.port}", "127.0.0.1", f"{own}.example.com"):
        assert ask("/api/view", host=host)[0] == ask("/", method="GET", host=host)[0] == 403
    for origin in ("http://example.com", "null", "http://127.0.0.1:1"):
        assert ask("/api/view", origin=origin)[0] == 403
    assert ask("/api/view", host=own, origin=f"http://{own}")[0] == 200


def test_a_body_past_the_limit_is_refused_unread(ask):
    status, text = ask("/api/edit", **{"content-length": str(MAX_BODY + 1)})
    assert (status, "20,000,000 bytes" in text) == (413, True)
    assert ask("/api/edit", **{"transfer-encoding": "chunked"})[0] == 411


@pytest.mark.parametrize("body", [b"{", b"[1]", b"3", b"\xff", b"[" * 10**5, {"edit": 1}, {"x": 1}])
def test_a_request_that_cannot_be_read_is_refused(ask, body):
    assert ask("/api/edit", body)[0] == 400


def test_no_file_outside_the_folder_is_opened_or_written(ask, arx, tmp_path):
    (outside := tmp_path / "outside.json").write_text(text := arx.read_text())
    (arx.parent / "link.json").symlink_to(outside)
    for name in ("../outside.json", str(outside), "link.json"):
        for request, body in [("open", {}), ("save", {"replace": True})]:
            status, answer = ask(f"/api/{request}", {"file": name} | body)
            assert (status, "outside the" in answer) == (400, True)
    assert ask("/api/save", {"file": "script.py"})[0] == 400
    assert outside.read_text() == text


@pytest.mark.parametrize("kind", ["FromFile", "ToFile", "Subsystem"])
@pytest.mark.parametrize("way", ["../private", "link"])
def test_no_path_in_a_diagram_leads_outside_the_folder(ask, folder, tmp_path, kind, way):
    (private := tmp_path / "private").mkdir()
    (folder / "link").symlink_to(private)
    (private / "log.csv").write_text("secret\n1\n2\n")
    (private / "part.json").write_text('{"version": 2, "blocks": {"secret": {"type": "Outport"}}}')
    name = {"FromFile": "log.csv", "ToFile": "new.csv", "Subsystem": "part.json"}[kind]
    inner = {"blocks": {"b": {"type": kind, "path": f"{way}/{name}"}}}
    nested = {"blocks": {"b": {"type": "Subsystem", "diagram": inner}}}
    (folder / "part.json").write_text(json.dumps({"version": 2} | inner))
    in_file = {"blocks": {"b": {"type": "Subsystem", "path": "part.json"}}}
    for values in (inner, nested, in_file):
        (folder / "d.json").write_text(json.dumps({"version": 2, "steps": 2} | values))
        ask("/api/open", {"file": "d.json"})
        view = ask("/api/view", {"selected": "b"})[1]
        assert "outside the" in view
        assert "secret" not in view + ask("/api/files")[1]
        assert ask("/api/run", {"mode": "whole", "probes": []})[0] == ask("/api/c")[0] == 400
    assert not (private / "new.csv").exists()


def test_without_its_page_the_editor_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setattr(launch, "STATIC", tmp_path)
    with pytest.raises(bi.InputError, match="install blockident again"):
        bi.edit()
