import json
import os
from pathlib import Path

import pytest
from hub.loopback_only import sitecustomize as loopback_only
from hypothesis import HealthCheck, settings
from support import documents, write_corpus

from tokenmill.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def refused_hosts(tmp_path_factory):
    """The file in which this process and its children note each host that they were kept from."""
    log = tmp_path_factory.mktemp("connections") / "refused"
    log.touch()
    folders = [str(Path(loopback_only.__file__).parent), os.environ.get("PYTHONPATH")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(loopback_only.LOG, str(log))
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, folders)))
        for name in list(os.environ):  # a proxy on loopback would be a way out
            if name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
                patch.delenv(name)
        yield log


@pytest.fixture(autouse=True)
def only_loopback(refused_hosts):
    """Fails a test that tried another host, even if something caught the refusal."""
    yield
    loopback_only.assert_none_refused(refused_hosts)


@pytest.fixture(scope="session")
def corpora():
    """Gives a file from the folder that TOKENMILL_CORPORA names, or skips the test."""

    def find(name):
        folder = os.environ.get("TOKENMILL_CORPORA")
        if not folder or not Path(folder, name).exists():
            pytest.skip(f"TOKENMILL_CORPORA names no folder that holds {name}")
        return Path(folder, name)

    return find


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, checks how it ends, and gives what it printed."""

    def run(*args, status=0):
        found = main([str(arg) for arg in args])
        printed = capsys.readouterr()
        assert found == status, printed.out + printed.err
        if status:
            assert [line[:7] for line in printed.err.splitlines() if line[:6] != "note: "] == [
                "error: "
            ]
        return printed

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small text take every path that a large one does."""
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", "1500")
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", "8000")


@pytest.fixture
def many_cpus(monkeypatch):
    """Lets more threads run than this machine has use for."""
    monkeypatch.setenv("PYTHON_CPU_COUNT", "8")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A small dataset of two corpora, one of them rows. Copy it before changing it."""
    home = tmp_path_factory.mktemp("built")
    write_corpus(home / "a.txt", 1500)
    (home / "b.jsonl").write_text(
        "".join(json.dumps({"text": text}) + "\n" for text in documents(200, 1))
    )
    write_corpus(home / "v.txt", 40, 2)
    (home / "r.toml").write_text(
        '[corpus.a]\ntrain = "a.txt"\nvalid = "v.txt"\nvocab_size = 400\n'
        '[corpus.b]\ntrain = "b.jsonl"\nholdout = 0.1\nvocab_size = 400\n'
    )
    assert main(["build", str(home / "r.toml"), "-o", str(home / "out"), "--quiet"]) == 0
    return home / "out"
