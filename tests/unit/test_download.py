"""Downloads are checked, retried and cached, and archives give only the files asked for."""

import hashlib
import io
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipeline.api import read_corpus
from pipeline.errors import InputError

CONTENT = b"One sentence.\nAnother one.\n"
CHECKSUM = f"sha256: '{hashlib.sha256(CONTENT).hexdigest()}'"
MEMBERS = "[{path: in/a.txt}, {path: b.txt, split: test}]"
PACKED = {"in/a.txt": "One.", "in/a.txt.old": "Unread.", "b.txt": "Two."}
UNPACKED = [["One.", "train"], ["Two.", "test"]]
ERROR_STATUSES = {"missing": 404, "limit": 429, "busy": 503}


def pack(kind, files=PACKED):
    """Returns the bytes of an archive.

    Args:
        kind: "zip", or the compression of a tar archive, which is "" for none.
        files: By path, each file's text. In a tar archive, None makes a link that leads out of it.
    """
    stream = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return stream.getvalue()

    with tarfile.open(fileobj=stream, mode=f"w:{kind}") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            if text is None:
                entry.type = tarfile.SYMTYPE
                entry.linkname = "../../../m.yaml"
            content = (text or "").encode()
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


class ScriptedHandler(BaseHTTPRequestHandler):
    """Answers each request as the next entry of its server's `script` says."""

    def do_GET(self):
        self.server.requested_paths.append(self.path)
        action = self.server.script.pop(0)
        body = action if isinstance(action, bytes) else CONTENT
        self.send_response(ERROR_STATUSES.get(action, 200))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if action == "cut":
            body = body[:5]
        elif action == "wrong":
            body = body.upper()
        self.wfile.write(body)

    def log_message(self, *args):
        """Keeps requests out of the output, which one test requires to be empty."""


class ScriptedServer(HTTPServer):
    """A local server, with ways to read a corpus from it.

    Attributes:
        script: The answers to come: bytes to send, "whole", "cut" or "wrong" for `CONTENT` in that
            state, or a key of `ERROR_STATUSES`.
        requested_paths: What has been asked for so far.
    """

    def __init__(self, manifest_path):
        super().__init__(("127.0.0.1", 0), ScriptedHandler)
        self.manifest_path = manifest_path
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.requested_paths = []

    def read(self, checksum=CHECKSUM):
        """Reads a manifest of one text file, and returns its sentences."""
        self.manifest_path.write_text(
            f"url: {self.url}/up\nmirror: set\nfiles: [{{path: a.txt, {checksum}}}]"
        )
        return list(read_corpus(self.manifest_path)["text"])

    def unpack(self, members=MEMBERS, checksum=""):
        """Reads a manifest of one archive, and returns the text and the split of each sentence."""
        entry = f"path: all, split: train, members: {members}, {checksum}"
        self.manifest_path.write_text(f"url: {self.url}\nfiles: [{{{entry}}}]")
        return read_corpus(self.manifest_path)[["text", "split"]].to_numpy().tolist()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Gives a running `ScriptedServer`, with an empty cache, no mirror and no pause to retry."""
    server = ScriptedServer(tmp_path / "m.yaml")
    monkeypatch.setenv("LAYERSCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LAYERSCOPE_MIRROR", raising=False)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_download_is_retried_and_then_cached(server):
    server.script = ["cut", "busy", "whole"]
    assert server.read() == server.read() == ["One sentence.", "Another one."]
    assert len(server.requested_paths) == 3


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (["cut"] * 3, "was cut, 3 times"),
        (["limit", "busy", "busy"], "503.*3 times"),
        (["wrong"], "checksum"),
        (["missing"], "404"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, script, cause):
    server.script = script
    with pytest.raises(ValueError, match=f"(?s){cause}.*LAYERSCOPE_MIRROR"):
        server.read()
    assert not files_under(tmp_path / "cache")


def test_git_blob_ids_are_gits_own(server):
    git = subprocess.run(["git", "hash-object", "--stdin"], input=CONTENT, capture_output=True)
    blob = git.stdout.decode().strip()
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
    assert not server.requested_paths


def test_a_mirror_url_comes_first(server, monkeypatch):
    monkeypatch.setenv("LAYERSCOPE_MIRROR", f"{server.url}/mirror")
    server.script = ["missing", "whole"]
    assert len(server.read()) == 2
    assert server.requested_paths == ["/mirror/set/a.txt", "/up/a.txt"]


def test_the_released_cache_is_used_and_a_stale_file_in_it_replaced(server, tmp_path, capfd):
    folder = hashlib.sha256(f"{server.url}/up".encode()).hexdigest()[:16]
    cached = tmp_path / "cache" / folder / "a.txt"
    cached.parent.mkdir(parents=True)
    cached.write_bytes(CONTENT)
    mode = cached.stat().st_mode
    assert len(server.read()) == 2
    assert not server.requested_paths
    cached.write_bytes(b"stale")
    server.script = ["whole"]
    assert len(server.read()) == 2
    assert cached.stat().st_mode == mode
    assert capfd.readouterr() == ("", "")


def test_a_file_needs_no_checksum(server):
    server.script = ["cut", "whole"]
    assert server.read("") == server.read("") == ["One sentence.", "Another one."]


def test_pooch_is_not_imported_at_the_start():
    code = "import sys, pipeline.corpora.sources; sys.exit('pooch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", ["zip", "", "gz", "bz2", "xz"])
def test_an_archives_members_are_read_with_their_splits(server, kind):
    server.script = [pack(kind)]
    assert server.unpack("[{path: ./in/a.txt}]") == UNPACKED[:1]
    assert server.unpack() == server.unpack() == UNPACKED


def test_a_changed_archive_is_unpacked_again(server):
    for text in ("Old.", "New."):
        archive = pack("zip", PACKED | {"b.txt": text})
        server.script = [archive]
        checksum = f"sha256: '{hashlib.sha256(archive).hexdigest()}'"
        assert server.unpack(checksum=checksum)[1] == [text, "test"]


def test_an_archive_in_a_mirror_is_unpacked_elsewhere(server, tmp_path, monkeypatch):
    (tmp_path / "mirror").mkdir()
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.setenv("LAYERSCOPE_MIRROR", "mirror")
    for text in ("Old.", "New."):
        (tmp_path / "mirror/all").write_bytes(pack("gz", PACKED | {"b.txt": text}))
        assert server.unpack()[1] == [text, "test"]
    assert [path.name for path in (tmp_path / "mirror").iterdir()] == ["all"]


def test_an_interrupted_extraction_is_not_served(server, monkeypatch):
    def interrupt(source, target, *_):
        target.write(source.read(2))
        raise KeyboardInterrupt

    server.script = [pack("zip")]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shutil.copyfileobj", interrupt)
        server.unpack()
    assert server.unpack() == UNPACKED


@pytest.mark.parametrize(
    ("archive", "members", "message"),
    [
        (pack("zip"), "[{path: a.txt}]", "holds no file a.txt"),
        (pack("gz"), "[{path: in}]", "holds no file in"),
        (b"", "[{path: ../a.txt}]", "relative path without"),
        (b"", "[{path: /a.txt}]", "relative path without"),
        (CONTENT, MEMBERS, "could not be unpacked"),
        (pack("zip").replace(b"One.", b"Eno."), MEMBERS, "could not be unpacked"),
        *((pack(kind)[:90], MEMBERS, "could not be unpacked") for kind in ("zip", "gz", "xz")),
        (pack("")[:514], MEMBERS, "could not be unpacked"),
        (pack("", PACKED | {"b.txt": None}), MEMBERS, "b.txt is not a plain file"),
        (pack("", PACKED | {"x/../b.txt2": "x"}), MEMBERS, "b.txt2 is not a plain file"),
    ],
    ids=lambda value: "archive" if isinstance(value, bytes) else None,
)
def test_a_bad_archive_or_member_is_refused(server, tmp_path, archive, members, message):
    server.script = [archive]
    with pytest.raises(InputError, match=message):
        server.unpack(members)
    assert not files_under(tmp_path / "cache/unpacked")
