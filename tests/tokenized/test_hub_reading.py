import os
from pathlib import Path

import numpy as np
import pytest
from hub_server import Reply, hub_fixture  # noqa: F401
from huggingface_hub import constants, hf_hub_download
from support import snapshot, write_corpus

import tokenmill
from tokenmill import open_dataset
from tokenmill.cli import main
from tokenmill.dataset import manifest
from tokenmill.errors import InputError, TokenmillError, VerificationError
from tokenmill.hub.cache import Checksum
from tokenmill.hub.models import ModelRepository

REPO = "tester/tales"
AT = f"hf://datasets/{REPO}"
IDS = "tokenized/tales_train_ids.npy"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    root = tmp_path_factory.mktemp("builds")
    for seed, (name, flags) in enumerate(
        {"whole": [], "sharded": ["--shard-tokens", 5000]}.items()
    ):
        text = write_corpus(root / f"{name}.txt", 100, seed)
        flags = ["--train", text, "--name", "tales", "--vocab-size", 300, "--holdout", 0.1, *flags]
        assert main(["build", *map(str, flags), "-q", "-o", str(root / name)]) == 0
    return root


@pytest.fixture
def commit(hub, builds):
    return hub.write(REPO, snapshot(builds / "whole"))


@pytest.fixture
def ids(builds):
    return np.load(builds / "whole" / IDS)


@pytest.fixture
def go_offline(monkeypatch):
    return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def load(location=REPO, **options):
    return tokenmill.load_tokens(location, "tales", "train", **options)


def damage(path):
    """Changes the last byte but one, and hides it from the size and the modification time."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[-2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_load_tokens_maps_the_array_and_fetches_no_other(hub, commit, ids):
    tokens = load()
    assert np.array_equal(tokens, ids)
    assert isinstance(tokens, np.memmap)
    assert not tokens.flags.writeable
    fetched = {request.partition(f"{commit}/")[2] for request in hub.seen("GET .*/resolve/")}
    assert fetched == {manifest.PATH, IDS}


def test_sharded_arrays_load_as_one(hub, builds):
    hub.write(REPO, snapshot(builds / "sharded"))
    shards = sorted((builds / "sharded").glob("tokenized/tales_train_ids_*.npy"))
    assert len(shards) > 1
    assert np.array_equal(load()[:], np.concatenate([np.load(path) for path in shards]))
    assert main(["verify", AT]) == 0


def test_a_revision_chooses_the_version(hub, commit, ids, builds):
    hub.repos[REPO].tags["v1"] = commit
    hub.write(REPO, snapshot(builds / "sharded"))
    for tokens in (load(revision="v1"), load(revision=commit), load(f"{AT}@v1")):
        assert np.array_equal(tokens, ids)
    assert len(load()) != len(ids)
    with pytest.raises(InputError, match="give only one"):
        load(f"{AT}@v1", revision="main")


def test_a_republish_between_two_files_is_not_seen(hub, commit, builds):
    dataset = open_dataset(REPO)
    hub.write(REPO, snapshot(builds / "sharded"))
    path = "tokenizer/tales/tokenizer.json"
    assert dataset.locate(path).read_bytes() == (builds / "whole" / path).read_bytes()


@pytest.mark.parametrize("location", [REPO, AT, f"{AT}@main"])
def test_a_published_tokenizer_loads(commit, builds, location, go_offline):
    built = tokenmill.Tokenizer.load(builds / "whole/tokenizer/tales")
    assert tokenmill.Tokenizer.load(f"{location}/tokenizer/tales").merges == built.merges
    go_offline()
    assert tokenmill.Tokenizer.load(f"{location}/tokenizer/tales").vocab == built.vocab


def test_the_hash_is_checked_once(commit, monkeypatch):
    hashed, matches = [], Checksum.matches
    monkeypatch.setattr(
        Checksum, "matches", lambda b, path: hashed.append(path) or matches(b, path)
    )
    load()
    load()
    assert [path.name for path in hashed] == ["manifest.json", Path(IDS).name]


@pytest.mark.parametrize("path", [IDS, manifest.PATH])
def test_a_corrupt_cached_file_is_fetched_again_or_explained(commit, ids, path, go_offline):
    cached = open_dataset(REPO).locate(path)
    damage(cached)
    assert np.array_equal(load(), ids)
    damage(cached)
    go_offline()
    with pytest.raises(VerificationError, match=f"{path} is corrupt.*rerun online"):
        load()


@pytest.mark.parametrize("cut", ["offline", "down", "503"])
def test_the_cache_serves_without_the_hub(hub, commit, ids, cut, go_offline):
    load()
    cuts = {"offline": go_offline, "down": hub.close, "503": lambda: hub.fail("", Reply(503), 999)}
    cuts[cut]()
    assert np.array_equal(load(), ids)
    with pytest.raises(TokenmillError, match=r"HF_HUB_OFFLINE|check the network|rerun later"):
        tokenmill.load_tokens(REPO, "tales", "valid")


def test_a_cache_that_the_client_filled_serves_offline(commit, ids, go_offline):
    for path in (manifest.PATH, IDS):
        hf_hub_download(REPO, path, repo_type="dataset")
    go_offline()
    assert np.array_equal(load(), ids)


def test_a_cache_that_takes_no_notes_still_serves(hub, commit, ids):
    Path(hub.env["HF_HOME"]).mkdir()
    Path(hub.env["HF_ASSETS_CACHE"]).touch()
    assert np.array_equal(load(), ids)


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.parametrize("step", ["tales$", "HEAD"])
def test_a_stall_times_out_whatever_the_client_is_told(hub, commit, monkeypatch, step):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.setenv("TOKENMILL_HUB_TIMEOUT", "0.2")
    hub.fail(step, hub.stall, times=999)
    with pytest.raises(TokenmillError, match="timed out"):
        load()


def test_verify_checks_a_published_dataset(hub, builds, capsys):
    assert main(["publish", str(builds / "whole"), REPO, "--tag", "good"]) == 0
    assert main(["verify", AT]) == 0
    for content, words in [(hub.read(REPO)[IDS][::-1], "recorded hash"), (None, "is missing")]:
        hub.write(REPO, {IDS: content})
        capsys.readouterr()
        assert main(["verify", AT]) == 1
        said = "".join(capsys.readouterr())
        assert IDS in said
        assert words in said
    assert main(["verify", f"{AT}@good"]) == 0


@pytest.mark.parametrize("path", ["../../outside.npy", "/etc/hostname", "tokenized/../../x"])
def test_a_manifest_that_points_outside_its_folder_is_refused(hub, commit, path):
    listed = hub.read(REPO)[manifest.PATH].replace(IDS.encode(), path.encode())
    hub.write(REPO, {manifest.PATH: listed})
    with pytest.raises(InputError, match="outside the dataset's own folders"):
        load()
    assert all(request.endswith(manifest.PATH) for request in hub.seen("/resolve/"))


def test_what_is_no_dataset_of_ours_is_explained(hub, commit, monkeypatch):
    with pytest.raises(InputError, match="has no file"):
        open_dataset(REPO).locate("../secret")
    with pytest.raises(InputError, match="leave out tokenized"):
        open_dataset(f"{AT}/tokenized")
    hub.write(REPO, {manifest.PATH: None})
    with pytest.raises(InputError, match="not a finished tokenmill dataset"):
        open_dataset(REPO)
    hub.repos[REPO].private = True
    monkeypatch.setenv("HF_TOKEN", "")
    with pytest.raises(InputError, match="if it is private, run `hf auth login`"):
        open_dataset(REPO)


def test_a_models_file_is_fetched_or_known_to_be_absent(hub, go_offline):
    def model_file(address, name):
        return ModelRepository(address).find(name)

    first = hub.write("org/model", {"vocab.json": b"first"})
    assert model_file("org/model", "added.json") is None
    hub.write("org/model", {"vocab.json": b"second", "added.json": b"later"})
    assert model_file("org/model", "added.json").read_bytes() == b"later"
    with pytest.raises(InputError, match="org/other: repository not found"):
        model_file("org/other", "vocab.json")
    for _ in ("online", "offline"):
        assert model_file("org/model", "vocab.json").read_bytes() == b"second"
        assert model_file(f"org/model@{first}", "vocab.json").read_bytes() == b"first"
        assert model_file("org/model", "merges.txt") is None
        go_offline()
