import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import documents, write_corpus

from tokenmill.cli import main
from tokenmill.text import pieces

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 8000)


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
