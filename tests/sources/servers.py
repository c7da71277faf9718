"""A web server and a bucket of each kind, on loopback. They count bytes, and fail on demand."""

import base64
import json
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
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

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


class _WebServer(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        if (fault := self.server.storage.fault()) == "status":
            self.send_error(503)
        else:
            self.answer(is_cut=bool(fault))

    do_HEAD = do_GET

    def answer(self, is_cut):
        path = Path(self.translate_path(self.path))
        if path.name.startswith("private"):
            self.send_error(403)
        elif path.is_file():
            self.send_file(path, is_cut)
        elif self.command == "GET":
            super().do_GET()
        else:
            super().do_HEAD()

    def send_file(self, path, is_cut, **headers):
        storage = self.server.storage
        if self.command == "GET":
            storage.on_download()
        status = path.stat()
        start, stop = 0, status.st_size
        wanted = self.headers["Range"] or self.headers["x-ms-range"] or ""
        if asked := storage.has_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", wanted):
            start, stop = int(asked[1]), min(int(asked[2]) + 1, stop)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
        headers["Content-Type"] = "text/html" if "viewer" in path.name else "text/plain"
        if storage.has_lengths:
            headers["Content-Length"] = max(stop - start, 0)
        if storage.has_versions:
            headers["ETag"] = f'"{status.st_mtime_ns}"'
        self.send_response(206 if asked else 200)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with path.open("rb") as file, suppress(ConnectionError):
            file.seek(start)
            left = (stop - start) // (2 if is_cut else 1) * (self.command == "GET")
            while chunk := file.read(min(left, 1 << 16)):
                self.wfile.write(chunk)
                storage.bytes_sent, left = storage.bytes_sent + len(chunk), left - len(chunk)


class _BucketServer(_WebServer):
    """The few calls that reading needs. A bucket is a folder, and one named 401 or 403 says so."""

    def answer(self, is_cut):
        url = urlsplit(self.path)
        bucket, key = (unquote(part or "") for part in re.fullmatch(self.route, url.path).groups())
        query, folder = dict(parse_qsl(url.query)), Path(self.directory, bucket)
        if bucket.isdigit():
            self.refuse(int(bucket))
        elif not key and folder.is_dir():
            files = {str(p.relative_to(folder)): p.stat() for p in folder.rglob("*") if p.is_file()}
            prefix = query.get("prefix", "")
            self.send_list(bucket, {k: files[k] for k in sorted(files) if k.startswith(prefix)})
        elif (folder / key).is_file():
            self.send_object(folder / key, key, query, is_cut)
        else:
            self.refuse(404)

    def send_text(self, text, kind, status=200, **headers):
        self.send_response(status)
        for header in {**headers, "Content-Type": kind}.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(text.encode() * (self.command == "GET"))


class _GoogleServer(_BucketServer):
    route = r"(?:/download)?/storage/v1/b/([^/]+)(?:/o/?(.*))?"

    def refuse(self, status):
        error = {"error": {"code": status, "message": self.responses[status][0]}}
        self.send_text(json.dumps(error), "application/json", status)

    def send_list(self, bucket, files):
        items = [self.details(*file) for file in files.items()]
        self.send_text(json.dumps({"kind": "storage#objects", "items": items}), "application/json")

    def send_object(self, path, key, query, is_cut):
        if query.get("alt") == "media":
            self.send_file(path, is_cut)
        else:
            self.send_text(json.dumps(self.details(key, path.stat())), "application/json")

    def details(self, key, status):
        return {"name": key, "size": str(status.st_size), "etag": str(status.st_mtime_ns)}


class _AzureServer(_BucketServer):
    route = r"/account/([^/]+)/?(.*)"

    def refuse(self, status):
        codes = {401: "NoAuthenticationInformation", 403: "AuthorizationPermissionMismatch"}
        headers = {"x-ms-error-code": codes.get(status, "BlobNotFound")}
        self.send_text("", "application/xml", status, **headers)

    def send_list(self, bucket, files):
        blobs = "".join(
            f"<Blob><Name>{escape(key)}</Name><Properties><BlobType>BlockBlob</BlobType>"
            f"<Etag>{status.st_mtime_ns}</Etag><Content-Length>{status.st_size}</Content-Length>"
            "</Properties></Blob>"
            for key, status in files.items()
        )
        start = f'<EnumerationResults ContainerName="{bucket}">'
        self.send_text(f"{start}<Blobs>{blobs}</Blobs></EnumerationResults>", "application/xml")

    def send_object(self, path, key, query, is_cut):
        self.send_file(path, is_cut, **{"x-ms-blob-type": "BlockBlob"})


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


@contextmanager
def _serving_folder(handler, root):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=root))
    server.storage = Storage()
    with _serving(server) as address:
        yield address, server.storage


def _set_only(monkeypatch, prefix, **settings):
    """Leaves a driver no other place to look for a server or a login."""
    for name in [name for name in os.environ if name.startswith(prefix)]:
        monkeypatch.delenv(name)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(name="web")
def web_fixture(tmp_path, own_cache):
    pytest.importorskip("aiohttp")
    with _serving_folder(_WebServer, root := tmp_path / "served") as (address, storage):
        storage.url, storage.put = f"{address}/data", partial(write, root / "data")
        yield storage


@pytest.fixture(name="gs")
def gs_fixture(tmp_path, own_cache, monkeypatch):
    from fsspec.config import conf

    with _serving_folder(_GoogleServer, root := tmp_path / "served") as (address, storage):
        _set_only(
            monkeypatch,
            "GOOGLE_",
            STORAGE_EMULATOR_HOST=address,
            NO_GCE_CHECK="true",
            FSSPEC_GS_TOKEN="anon",  # for a child process, as fsspec reads it only on import
            GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",  # which would use gRPC's own sockets
        )
        pytest.importorskip("gcsfs")
        monkeypatch.setitem(conf, "gs", {"token": "anon"})
        storage.url, storage.put = "gs://bucket/data", partial(write, root / "bucket/data")
        yield storage


@pytest.fixture(name="az")
def az_fixture(tmp_path, own_cache, monkeypatch):
    pytest.importorskip("adlfs")
    with _serving_folder(_AzureServer, root := tmp_path / "served") as (address, storage):
        key = base64.b64encode(SECRET.encode()).decode()
        login = f"AccountName=account;AccountKey={key};BlobEndpoint={address}/account"
        _set_only(monkeypatch, "AZURE_", AZURE_STORAGE_CONNECTION_STRING=login)
        storage.url, storage.put = "az://bucket/data", partial(write, root / "bucket/data")
        yield storage


@pytest.fixture(name="s3")
def s3_fixture(tmp_path, own_cache, monkeypatch):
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
        _set_only(
            monkeypatch,
            "AWS_",
            AWS_ENDPOINT_URL=address,
            AWS_DEFAULT_REGION="us-east-1",
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY=SECRET,
            AWS_EC2_METADATA_DISABLED="true",
            BOTO_CONFIG=os.devnull,
            AWS_CONFIG_FILE=os.devnull,
            AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        )
        client, name = s3fs.S3FileSystem(skip_instance_cache=True), f"b{os.urandom(4).hex()}"
        client.mkdir(name)
        storage.url = f"s3://{name}/data"
        storage.put = lambda files: client.pipe({f"{name}/data/{k}": v for k, v in files.items()})
        yield storage
        storage.failure_rate = 0
        client.rm(name, recursive=True)
