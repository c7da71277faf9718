"""A web server and an S3 server on loopback. Both count what they send, and fail on demand."""

import logging
import os
import random
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from text_support import write

SECRET = "not-a-real-s3cr3t"


@dataclass
class Storage:
    url: str = ""  # of a folder
    put: object = None  # stores {name: bytes} there
    bytes_sent: int = 0
    failure_rate: float = 0.0
    on_download: object = lambda: None
    has_ranges: bool = True  # this and the next two: of the web server
    has_lengths: bool = True
    has_versions: bool = True
    dice: random.Random = field(default_factory=lambda: random.Random(0))

    def fault(self):
        """None, or how this request fails."""
        if self.dice.random() < self.failure_rate:
            return self.dice.choice(["status", "drop"])
        return None


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        storage, path = self.server.storage, Path(self.translate_path(self.path))
        if (fault := storage.fault()) == "status":
            return self.send_error(503)
        if path.name.startswith("private"):
            return self.send_error(403)
        if not path.is_file():
            return super().do_GET() if self.command == "GET" else super().do_HEAD()
        if self.command == "GET":
            storage.on_download()
        status = path.stat()
        start, stop = 0, status.st_size
        asked = storage.has_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""
        )
        if asked:
            start, stop = int(asked[1]), min(int(asked[2]) + 1, stop)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Type", "text/html" if "viewer" in path.name else "text/plain")
        if storage.has_lengths:
            self.send_header("Content-Length", max(stop - start, 0))
        if storage.has_versions:
            self.send_header("ETag", f'"{status.st_mtime_ns}"')
        self.end_headers()
        with path.open("rb") as file, suppress(ConnectionError):
            file.seek(start)
            left = (stop - start) // (2 if fault else 1) * (self.command == "GET")
            while chunk := file.read(min(left, 1 << 16)):
                self.wfile.write(chunk)
                storage.bytes_sent, left = storage.bytes_sent + len(chunk), left - len(chunk)
        return None

    do_HEAD = do_GET


@contextmanager
def _serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))


@pytest.fixture(name="web")
def web_fixture(tmp_path, own_cache):
    pytest.importorskip("aiohttp")
    root = tmp_path / "served"
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=root))
    with _serving(server) as address:
        server.storage = Storage(f"{address}/data", partial(write, root / "data"))
        yield server.storage


@pytest.fixture(name="bucket")
def bucket_fixture(tmp_path, own_cache, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    moto = pytest.importorskip("moto.server")
    from werkzeug.serving import make_server

    storage, backend = Storage(), moto.create_backend_app("s3")
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)

    def application(request, respond):
        if (fault := storage.fault()) == "status":
            respond("500 Internal Server Error", [("Content-Length", "0")])
            return
        is_download = request["REQUEST_METHOD"] == "GET" and not request["QUERY_STRING"]
        if is_download:
            storage.on_download()
        body = b"".join(backend(request, respond))
        storage.bytes_sent += len(body) * is_download
        yield body[: len(body) // (2 if fault else 1)]

    with _serving(make_server("127.0.0.1", 0, application, threaded=True)) as address:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": address,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "BOTO_CONFIG": os.devnull,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        client, name = s3fs.S3FileSystem(skip_instance_cache=True), f"b{os.urandom(4).hex()}"
        client.mkdir(name)
        storage.url = f"s3://{name}/data"
        storage.put = lambda files: client.pipe({f"{name}/data/{k}": v for k, v in files.items()})
        yield storage
        storage.failure_rate = 0
        client.rm(name, recursive=True)
