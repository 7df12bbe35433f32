"""Every request here goes to a server that the test starts on loopback."""

import hashlib
import io
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import pytest

from benchmark.data import download, load, sources
from benchmark.data.catalog import MissingData
from benchmark.data.download import fetch_files
from benchmark.data.sources import RemoteFile
from tests.benchmark.data.files import write_small_facebook

pytest.importorskip("pooch")


def create_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # A ZipInfo has a constant timestamp.
    return buffer.getvalue()


def hash_bytes(content):
    return hashlib.sha256(content).hexdigest()


BODY = create_zip({"edges.npy": bytes(range(256)) * 20})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Send the path's route, else the nth reply (or the last) to the nth request. None disconnects."""
        server = self.server
        reply = server.routes.get(
            self.path, server.replies[min(len(server.requests), len(server.replies) - 1)]
        )
        server.requests.append(self.path)
        time.sleep(server.delay)
        if reply is not None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("DECAF_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_COUNT", 0)  # Pooch sleeps for a second before a retry.
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.routes, server.requests, server.delay = [BODY], {}, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.file = RemoteFile("toy/graph.npz", f"{server.url}/graph.npz", hash_bytes(BODY))
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def list_files(directory):
    return sorted(path.name for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")


def test_concurrent_fetches_download_once(server, tmp_path):
    server.delay = 0.2
    with ThreadPoolExecutor() as pool:
        contents = pool.map(lambda _: fetch_files([server.file], tmp_path)[0].read_bytes(), range(2))
        assert list(contents) == [BODY, BODY]
    assert len(server.requests) == 1 and list_files(tmp_path) == ["graph.npz"]


def test_download_reports_progress_on_stderr_and_follows_umask(server, tmp_path, capsys):
    [path] = fetch_files([server.file], tmp_path)
    (tmp_path / "reference").touch()
    assert path.stat().st_mode == (tmp_path / "reference").stat().st_mode
    output = capsys.readouterr()
    assert "100%" in output.err and not output.out


@pytest.mark.parametrize("first_reply", [None, b"<html>"], ids=["disconnect", "html"])
def test_failed_download_is_retried(server, tmp_path, monkeypatch, first_reply):
    monkeypatch.setattr(download, "RETRY_COUNT", 1)
    server.replies = [first_reply, BODY]
    assert fetch_files([server.file], tmp_path)[0].read_bytes() == BODY


def test_failure_lists_all_missing_files_and_stops(server, tmp_path):
    server.replies = [None]
    files = [server.file, RemoteFile("toy/other.npz", f"{server.url}/other.npz")]
    with pytest.raises(MissingData) as error:
        fetch_files(files, tmp_path)
    assert all(f"{file.url} as {tmp_path / file.path}" in str(error.value) for file in files)
    assert error.value.files == ["toy/graph.npz", "toy/other.npz"] and server.requests == ["/graph.npz"]


def test_unresponsive_server_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 0.05)
    server.replies, server.delay = [None], 0.3
    with pytest.raises(MissingData, match="timed out"):
        fetch_files([server.file], tmp_path)


@pytest.mark.parametrize("sha256", [hash_bytes(BODY), None], ids=["hash", "no_hash"])
@pytest.mark.parametrize("reply", [b"<html>Not found</html>", BODY[:2000]], ids=["html", "truncated"])
def test_invalid_content_is_discarded(server, tmp_path, sha256, reply):
    server.replies = [reply]
    with pytest.raises(MissingData, match="SHA256" if sha256 else "expected a zip file"):
        fetch_files([replace(server.file, sha256=sha256)], tmp_path)
    assert list_files(tmp_path) == []


def test_archive_member_is_extracted_into_relative_data_dir(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.replies = [create_zip({"nested/a.csv.bak": "old", "nested/a.csv": "1,2\n"})]
    file = RemoteFile("toy/a.csv", f"{server.url}/a.csv.zip", hash_bytes(b"1,2\n"))
    assert fetch_files([file], Path("data"))[0].read_text() == "1,2\n"
    assert list_files(tmp_path) == ["a.csv", "a.csv.zip"]


@pytest.mark.parametrize(
    ("members", "message"), [({"b.csv": "1,2\n"}, "no member named 'a.csv'"), ({"a.csv": "1,3\n"}, "SHA256")]
)
def test_invalid_archive_member_is_rejected_without_second_download(server, tmp_path, members, message):
    server.replies = [create_zip(members)]
    file = RemoteFile("toy/a.csv", f"{server.url}/a.csv.zip", hash_bytes(b"1,2\n"))
    for _ in range(2):
        with pytest.raises(MissingData, match=rf"archives/a\.csv\.zip.*{message}.*\n  Unzip a\.csv"):
            fetch_files([file], tmp_path)
    assert len(server.requests) == 1 and list_files(tmp_path / "toy") == []


def test_facebook_archive_is_downloaded_once_for_all_datasets(server, tmp_path, monkeypatch):
    write_small_facebook(tmp_path / "upstream", monkeypatch)
    members = {}
    for school, file in sources.SCHOOL_FILES.items():
        content, route = (tmp_path / "upstream" / file.path).read_bytes(), urlsplit(file.url).path
        members[f"any/directory/{school}.mat"] = content
        if not file.is_archive_member:
            server.routes[route] = content
        local_file = replace(file, url=server.url + route, sha256=file.sha256 and hash_bytes(content))
        monkeypatch.setitem(sources.SCHOOL_FILES, school, local_file)
    server.replies = [create_zip(members)]
    for name in ("facebook-1", "facebook-2", "facebook-3"):
        actual, expected = load(name, tmp_path / "data"), load(name, tmp_path / "upstream")
        assert (actual.digest, actual.test_digests) == (expected.digest, expected.test_digests)
    expected_names = [
        "Amherst41.mat",
        "Cornell5.mat",
        "Johns%20Hopkins55.mat",
        "Penn94.mat",
        "facebook100.zip",
    ]
    assert sorted(Path(path).name for path in server.requests) == expected_names


def test_every_file_has_checksum_or_zip_format():
    graph_files = [file for files in sources.GRAPH_FILES.values() for file in files]
    files = [
        *graph_files,
        *sources.SCHOOL_FILES.values(),
        *sources.ELLIPTIC_FILES,
        *sources.OGB_FILES.values(),
    ]
    assert [file.path for file in files if not file.sha256 and not file.url.endswith(".zip")] == []


def test_offline_mode_makes_no_request(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DECAF_OFFLINE", "1")
    with pytest.raises(MissingData, match="DECAF_OFFLINE"):
        fetch_files([server.file], tmp_path)
    assert not server.requests and not list(tmp_path.iterdir())


def test_existing_file_needs_no_request_or_write(server, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / server.file.path).write_bytes(BODY)
    fetch_files([server.file], tmp_path)
    assert not server.requests and [path.name for path in (tmp_path / "toy").iterdir()] == ["graph.npz"]


def test_unwritable_directory_fails_before_request(server, tmp_path):
    (tmp_path / "toy").touch()  # Unlike permissions, a file also blocks the directory for root.
    with pytest.raises(MissingData, match=r"toy/graph\.npz"):
        fetch_files([server.file], tmp_path)
    assert not server.requests
