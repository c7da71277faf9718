"""A small Hub on loopback that keeps commits, checks uploads and injects faults."""

import base64
import hashlib
import json
import re
import threading
import time
import warnings
from dataclasses import dataclass, field
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

USER = "tester"
WRITE_TOKEN = "hf_made_up_token_for_writing"
READ_TOKEN = "hf_made_up_token_for_reading"
LARGE = (".npy", ".bin", ".parquet", ".gz")


class Reply(Exception):
    """An answer other than 200, raised by a route or by a fault."""

    def __init__(self, status, code="", body=None, headers=()):
        self.status = status
        self.body = {"error": code or "refused"} if body is None else body
        self.headers = {"X-Error-Code": code, **dict(headers)}


class Drop(Exception):
    """Closes the connection without an answer."""


@dataclass(frozen=True)
class File:
    sha256: str
    size: int
    git_hash: str
    large: bool

    @property
    def oid(self):
        return self.sha256 if self.large else self.git_hash


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)  # id -> {path: File}
    messages: list = field(default_factory=list)
    branches: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)

    def resolve(self, revision):
        commit = {**self.tags, **self.branches}.get(revision, revision)
        if commit not in self.commits:
            raise Reply(404, "RevisionNotFound")
        return commit

    def tree(self, revision="main"):
        return self.commits[self.resolve(revision)]

    def commit(self, tree, message, branch="main", commit=None):
        commit = commit or hashlib.sha1(repr((len(self.commits), tree)).encode()).hexdigest()
        self.commits[commit] = tree
        self.messages.append(message)
        self.branches[branch] = commit
        return commit


@dataclass
class Fault:
    pattern: str
    action: object  # an exception to raise, or a function to call
    times: int
    after: bool  # whether the request is carried out first


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = Path(folder)
        self.store = self.folder / "store"
        self.store.mkdir(parents=True)
        self.repos = {}
        self.faults = []
        self.requests = []  # "METHOD /path"
        self.uploads = []  # the hashes of the large files that arrived
        self.bytes_served = 0
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def env(self):
        """Settings that keep a process away from every other host and from the user's own login."""
        home = self.folder / "home"
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_ASSETS_CACHE": str(home / "assets"),
            "HF_DATASETS_CACHE": str(home / "datasets"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_TOKEN": WRITE_TOKEN,
            "HUGGING_FACE_HUB_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "no_proxy": "127.0.0.1",
        }

    def fail(self, pattern, action, times=1, after=False):
        self.faults.append(Fault(pattern, action, times, after))

    def stall(self):
        self.closing.wait()
        raise Drop

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, request)]

    def create(self, repo_id, private=False):
        repo = self.repos[repo_id] = Repo(private)
        repo.commit({".gitattributes": self.keep(b"*.npy filter=lfs\n")}, "initial commit")
        return repo

    def write(self, repo_id, contents, commit=None):
        """Commits as another writer would. None deletes a file."""
        repo = self.repos.get(repo_id) or self.create(repo_id)
        tree = {path: file for path, file in repo.tree().items() if path not in contents}
        for path, content in contents.items():
            if content is not None:
                tree[path] = self.keep(content, path.endswith(LARGE))
        return repo.commit(tree, "by someone else", commit=commit)

    def read(self, repo_id, revision="main"):
        tree = self.repos[repo_id].tree(revision)
        return {path: (self.store / file.sha256).read_bytes() for path, file in tree.items()}

    def keep(self, content, large=False):
        digest = hashlib.sha256(content).hexdigest()
        (self.store / digest).write_bytes(content)
        return describe(digest, len(content), None if large else content)


def describe(digest, size, content):
    stored = f"pointer to {digest}".encode() if content is None else content
    git_hash = hashlib.sha1(b"blob %d\0" % len(stored) + stored).hexdigest()
    return File(digest, size, git_hash, large=content is None)


REPO = "([^/]+/[^/]+)"
API = f"/api/datasets/{REPO}"
ROUTES = {
    "GET /api/whoami-v2": "whoami",
    "POST /api/repos/create": "create_repo",
    "POST /api/validate-yaml": "validate_yaml",
    f"GET {API}/auth-check/write": "auth_check",
    f"GET /api/(?:dataset|model)s/{REPO}(?:/revision/([^/]+))?": "info",
    f"GET {API}/refs": "refs",
    f"GET {API}/tree/([^/]+)/?(.*)": "tree",
    f"POST {API}/paths-info/([^/]+)": "paths_info",
    f"POST {API}/preupload/([^/]+)": "preupload",
    f"POST {API}/commit/([^/]+)": "commit",
    f"POST {API}/branch/([^/]+)": "branch",
    f"POST {API}/tag/([^/]+)": "tag",
    rf"POST /datasets/{REPO}\.git/info/lfs/objects/batch": "batch",
    r"PUT /storage/(\w+)": "upload",
    f"(?:GET|HEAD) (?:/datasets)?/{REPO}/resolve/([^/]+)/(.+)": "download",
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.hub = self.server
        url = urlsplit(self.path)
        self.query = parse_qs(url.query)
        request = f"{self.command} {url.path}"
        self.hub.requests.append(request)
        self.length = int(self.headers.get("Content-Length", 0))
        try:
            self.body = self.receive() if self.command == "PUT" else self.rfile.read(self.length)
            self.inject(request, after=False)
            body = self.route(request)
            self.inject(request, after=True)
            self.answer(200, body, {})
        except Reply as reply:
            self.answer(reply.status, reply.body, reply.headers)
        except Drop:
            pass

    do_HEAD = do_POST = do_PUT = do_GET

    def receive(self):
        """Streams an upload to a file, which counts only once `upload` has checked it."""
        partial = self.hub.store / f"partial-{threading.get_ident()}"
        with partial.open("wb") as file:
            while left := self.length - file.tell():
                if not file.write(self.rfile.read(min(left, 1 << 20))):
                    raise Drop
        return partial

    def inject(self, request, after):
        for fault in self.hub.faults:
            if fault.times and fault.after == after and re.search(fault.pattern, request):
                fault.times -= 1
                if not callable(fault.action):
                    raise fault.action
                fault.action()

    def route(self, request):
        for pattern, name in ROUTES.items():
            if match := re.fullmatch(pattern, request):
                return getattr(self, name)(*(unquote(part or "") for part in match.groups()))
        raise Reply(404)

    def answer(self, status, body, headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)
        except ConnectionError:
            pass  # the client was killed, or gave up

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def find(self, repo_id, write=False):
        repo = self.hub.repos.get(repo_id)
        if not repo or (repo.private and not self.token):
            raise Reply(404, "RepoNotFound")
        if write:
            self.may_write(repo_id)
        return repo

    def may_write(self, repo_id):
        self.whoami()
        if self.token != WRITE_TOKEN or not repo_id.startswith(f"{USER}/"):
            raise Reply(403, body={"error": "You have read access but not write access"})

    def whoami(self):
        if self.token not in (READ_TOKEN, WRITE_TOKEN):
            raise Reply(401, body={"error": f"Invalid token {self.token}"})
        role = "write" if self.token == WRITE_TOKEN else "read"
        return {"name": USER, "orgs": [], "auth": {"accessToken": {"role": role}}}

    def create_repo(self):
        asked = json.loads(self.body)
        assert asked["type"] == "dataset"
        repo_id = f"{asked['organization'] or USER}/{asked['name']}"
        self.may_write(repo_id)
        body = {"url": f"{self.hub.url}/datasets/{repo_id}"}
        if repo_id in self.hub.repos:
            raise Reply(409, body=body)
        self.hub.create(
            repo_id, asked.get("visibility") == "private" or asked.get("private", False)
        )
        return body

    def validate_yaml(self):
        if "license: made-up" in json.loads(self.body)["content"]:
            raise Reply(400, body={"errors": [{"message": '"license" must be one of [mit]'}]})
        return {}

    def auth_check(self, repo_id):
        self.find(repo_id, write=True)
        return {}

    def info(self, repo_id, revision):
        repo = self.find(repo_id)
        commit = repo.resolve(revision or "main")
        siblings = [{"rfilename": path} for path in repo.commits[commit]]
        return {"id": repo_id, "sha": commit, "private": repo.private, "siblings": siblings}

    def refs(self, repo_id):
        repo = self.find(repo_id)
        return {
            kind: [{"name": n, "ref": n, "targetCommit": c} for n, c in refs.items()]
            for kind, refs in {"branches": repo.branches, "tags": repo.tags, "converts": {}}.items()
        }

    def entries(self, repo_id, revision):
        entries = {}
        for path, file in self.find(repo_id).tree(revision).items():
            for folder in map(str, PurePosixPath(path).parents[:-1]):
                entries[folder] = {"type": "directory", "path": folder, "oid": "0" * 40}
            entries[path] = {"type": "file", "path": path, "size": file.size, "oid": file.git_hash}
            if file.large:
                entries[path]["lfs"] = {"oid": file.sha256, "size": file.size, "pointerSize": 130}
        return entries

    def tree(self, repo_id, revision, folder):
        prefix = f"{folder}/" if folder else ""
        recursive = self.query["recursive"][0].lower() == "true"
        found = [
            entry
            for path, entry in self.entries(repo_id, revision).items()
            if path.startswith(prefix) and (recursive or "/" not in path.removeprefix(prefix))
        ]
        if not found:
            raise Reply(404, "EntryNotFound")
        return found

    def paths_info(self, repo_id, revision):
        entries = self.entries(repo_id, revision)
        return [entries[path] for path in parse_qs(self.body.decode())["paths"] if path in entries]

    def preupload(self, repo_id, revision):
        tree = self.find(repo_id, write=True).tree(revision)
        asked = json.loads(self.body)
        own_rules = self.hub.store / tree[".gitignore"].sha256 if ".gitignore" in tree else None
        rules = asked.get("gitIgnore") or (own_rules.read_text() if own_rules else "")
        files = [
            {
                "path": path,
                "uploadMode": "lfs" if path.endswith(LARGE) else "regular",
                "shouldIgnore": any(fnmatch(path, rule) for rule in rules.splitlines()),
                "oid": tree[path].oid if path in tree else None,
            }
            for path in (file["path"] for file in asked["files"])
        ]
        return {"files": files}

    def batch(self, repo_id):
        self.find(repo_id, write=True)
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if not (self.hub.store / item["oid"]).exists():
                link = f"{self.hub.url}/storage/{item['oid']}?signature=secret"
                item["actions"] = {"upload": {"href": link}}
        return {"objects": objects}

    def upload(self, digest):
        with self.body.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise Reply(400, body={"error": "the upload does not match its hash"})
        self.body.replace(self.hub.store / digest)
        self.hub.uploads.append(digest)
        return {}

    def commit(self, repo_id, branch):
        repo = self.find(repo_id, write=True)
        header, *changes = (json.loads(line) for line in self.body.splitlines())
        if header["value"].get("parentCommit") != repo.resolve(branch):
            raise Reply(412, body={"error": "A commit has happened since"})
        tree = dict(repo.tree(branch))
        for kind, change in ((line["key"], line["value"]) for line in changes):
            path = change["path"]
            if kind == "file":
                tree[path] = self.hub.keep(base64.b64decode(change["content"]))
            elif kind == "lfsFile" and (self.hub.store / change["oid"]).exists():
                tree[path] = describe(change["oid"], change["size"], None)
            elif kind != "deletedFile" or not tree.pop(path, None):
                raise Reply(404, "EntryNotFound")
        commit = repo.commit(tree, header["value"]["summary"], branch)
        url = f"{self.hub.url}/datasets/{repo_id}/commit/{commit}"
        return {"commitOid": commit, "commitUrl": url}

    def branch(self, repo_id, name):
        repo = self.find(repo_id, write=True)
        return self.add_ref(repo.branches, name, json.loads(self.body)["startingPoint"])

    def tag(self, repo_id, revision):
        repo = self.find(repo_id, write=True)
        return self.add_ref(repo.tags, json.loads(self.body)["tag"], repo.resolve(revision))

    def add_ref(self, refs, name, commit):
        if name in refs:
            raise Reply(409)
        refs[name] = commit
        return {}

    def download(self, repo_id, revision, path):
        repo = self.find(repo_id)
        if repo.gated:
            raise Reply(403, "GatedRepo")
        headers = {"X-Repo-Commit": repo.resolve(revision)}
        if not (file := repo.tree(revision).get(path)):
            raise Reply(404, "EntryNotFound", headers=headers)
        headers["ETag"] = f'"{file.oid}"'
        content = (self.hub.store / file.sha256).read_bytes()
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, last = int(span[1]), min(int(span[2] or file.size), file.size - 1)
            headers["Content-Range"] = f"bytes {start}-{last}/{file.size}"
            content = content[start : last + 1]
        if self.command == "GET":
            self.hub.bytes_served += len(content)
        raise Reply(206 if span else 200, body=content, headers=headers)


@pytest.fixture(name="hub")
def hub_fixture(tmp_path, monkeypatch):
    """A Hub that this process and its children use, and in which nobody waits between tries."""
    from huggingface_hub import constants, file_download, utils

    hub = Hub(tmp_path / "hub")
    for name, value in hub.env.items():
        monkeypatch.setenv(name, value)
    # The client read its settings when it was imported.
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    settings = {"ENDPOINT": hub.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
    settings |= {n: hub.env[n] for n in ("HF_HUB_CACHE", "HF_ASSETS_CACHE", "HF_TOKEN_PATH")}
    settings |= {"HF_HUB_DISABLE_XET": True, "HF_HUB_DISABLE_TELEMETRY": True}
    for name, value in {**settings, "HF_HUB_OFFLINE": False}.items():
        monkeypatch.setattr(constants, name, value)
    # Release 0.34 keeps a copy.
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    hub.pauses = []
    for module in ("tokenmill.hub.client", "huggingface_hub.utils._http"):
        monkeypatch.setattr(f"{module}.time", _Clock(hub.pauses))
    warnings.filterwarnings("ignore", "Use 'content=", DeprecationWarning)  # the client's own
    (getattr(utils, "close_session", None) or utils.reset_sessions)()  # the second is 0.x's name
    yield hub
    hub.close()


class _Clock:
    def __init__(self, pauses):
        self.sleep = pauses.append

    def __getattr__(self, name):
        return getattr(time, name)
