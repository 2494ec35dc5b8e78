import hashlib
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipeline.api import read_corpus
from pipeline.corpora import download

CONTENT = b"One sentence.\nAnother one.\n"
CHECKSUM = f"sha256: '{hashlib.sha256(CONTENT).hexdigest()}'"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Answers each request as the next word of its `script` says."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            action = server.script.pop(0)
            self.send_response({"missing": 404, "busy": 503}.get(action, 200))
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({"cut": CONTENT[:5], "wrong": CONTENT.upper()}.get(action, CONTENT))

        def log_message(self, *args):
            pass

    def read(checksum=CHECKSUM):
        (tmp_path / "m.yaml").write_text(
            f"url: {server.url}/up\nmirror: set\nfiles: [{{path: a.txt, {checksum}}}]"
        )
        return list(read_corpus(tmp_path / "m.yaml")["text"])

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.script, server.read = [], [], read
    server.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LAYERSCOPE_MIRROR", raising=False)
    monkeypatch.setattr(download, "FIRST_PAUSE_SECONDS", 0)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_is_retried_and_then_cached(server):
    server.script = ["cut", "busy", "whole"]
    assert server.read() == server.read() == ["One sentence.", "Another one."]
    assert len(server.asked) == 3


@pytest.mark.parametrize(
    ("script", "cause"), [(["cut"] * 3, "was cut"), (["wrong"], "checksum"), (["missing"], "404")]
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, script, cause):
    server.script = script
    with pytest.raises(ValueError, match=f"(?s){cause}.*LAYERSCOPE_MIRROR"):
        server.read()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_git_blob_ids_are_gits_own(server):
    blob = (
        subprocess.run(["git", "hash-object", "--stdin"], input=CONTENT, capture_output=True)
        .stdout.decode()
        .strip()
    )
    server.script = ["wrong", "whole"]
    with pytest.raises(ValueError, match="checksum"):
        server.read(f"git_blob: '{blob}'")
    assert len(server.read(f"git_blob: '{blob}'")) == 2


def test_a_mirror_folder_comes_first_and_is_checked_too(server, tmp_path, monkeypatch):
    copy = tmp_path / "mirror/set/a.txt"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(CONTENT)
    monkeypatch.setenv("LAYERSCOPE_MIRROR", str(tmp_path / "mirror"))
    assert len(server.read()) == 2
    copy.write_bytes(b"other")
    with pytest.raises(ValueError, match="does not match"):
        server.read()
    assert not server.asked


def test_a_mirror_url_comes_first(server, monkeypatch):
    monkeypatch.setenv("LAYERSCOPE_MIRROR", f"{server.url}/mirror")
    server.script = ["missing", "whole"]
    assert len(server.read()) == 2
    assert server.asked == ["/mirror/set/a.txt", "/up/a.txt"]
