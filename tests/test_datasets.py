"""Building, opening, verifying and publishing from Python."""

import pickle
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hub_server import hub_fixture  # noqa: F401
from support import EOT, documents, snapshot, write_corpus

from tokenmill import (
    InputError,
    Tokenizer,
    TokenmillError,
    build_dataset,
    get_batch,
    load_tokens,
    open_dataset,
    publish_dataset,
    verify_dataset,
)
from tokenmill.errors import with_keywords

REPO = "tester/stories"
TEXTS = documents(100)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(Path("c.txt"), 100)
    write_corpus(Path("v.txt"), 9, seed=1)


def build(out="out", **keywords):
    given = {"train": "c.txt", "valid": "v.txt", "name": "stories", "vocab_size": 300}
    return build_dataset(out, **given | keywords)


def test_python_gives_the_files_of_the_command_line(cli, hub):
    flags = "--train c.txt --valid v.txt --name stories --vocab-size 300 --like hf --format llmc"
    cli("build", *flags.split(), "--shard-tokens", "5k", "--title", "T", "-o", "theirs")
    cli("publish", "theirs", REPO)
    keywords = {"like": "HF", "format": "llmc", "shard_tokens": "5k", "title": "T"}
    built = build(train=[Path("c.txt")], vocab_size=np.int64(300), **keywords)
    assert snapshot("out") == snapshot("theirs")
    assert built.changed and not build(**keywords).changed
    assert verify_dataset("out").passed and verify_dataset(REPO, full=True).passed
    assert publish_dataset("out", REPO).plan.is_empty

    Path("r.toml").write_bytes(Path("out/build/recipe.toml").read_bytes())
    build_dataset(Path("again"), recipe=Path("r.toml"))
    assert snapshot("again") == snapshot("out")


def test_a_failed_check_raises():
    build()
    Path("out/tokenized/stories_valid_ids.npy").write_bytes(b"torn")
    with pytest.raises(TokenmillError, match="stories_valid_ids"):
        verify_dataset("out")


@pytest.mark.parametrize("shard_tokens", [None, 500])
def test_an_array_is_a_sequence_of_documents(shard_tokens):
    build(shard_tokens=shard_tokens)
    dataset = open_dataset("out")
    array, tokenizer = dataset.array("stories", "train"), dataset.tokenizer("stories")
    assert dataset.splits == {"stories": ["train", "valid"]}
    assert [tokenizer.decode(ids) for ids in array] == [text + EOT for text in TEXTS]
    assert len(array) == len(array.offsets) - 1 == 100 and array.offsets[-1] == len(array.ids)
    assert np.array_equal(array[-1], array[np.uint64(99)])
    assert np.array_equal(pickle.loads(pickle.dumps(array))[7], dataset.array()[7])


def test_an_error_names_the_keyword_in_python_and_the_flag_on_the_command_line(cli):
    Path("c.txt").write_bytes(b"ok\xff")
    with pytest.raises(InputError, match=r'with encoding, .* errors="replace"') as raised:
        build()
    assert "--" not in str(raised.value)
    printed = cli("build", "--train", "c.txt", "--vocab-size", 300, "-o", "out", status=2)
    assert "--errors replace" in printed.err


def test_only_flags_become_keywords():
    assert with_keywords("give --holdout 0.5 (--force)") == "give holdout=0.5 (force=True)"
    for kept in ("a--b", "x --y.txt", "the key '--like'", "run `tokenmill publish --force`"):
        assert with_keywords(kept) == kept


def test_wrong_keywords_are_named():
    with pytest.raises(TypeError, match="did you mean 'vocab_size'"):
        build(vocab=300)
    with pytest.raises(InputError, match="`vocab_size`: 'many' is not a count"):
        build(vocab_size="many")
    assert not Path("out").exists()


def test_a_wrong_argument_names_the_right_one():
    dataset = build()
    with pytest.raises(
        InputError, match="is a file; name a folder for the dataset, and text as train"
    ):
        build_dataset("c.txt", vocab_size=300)
    with pytest.raises(InputError, match=r"put it under \[corpus.NAME\]"):
        build_dataset("other", {"train": "c.txt", "vocab_size": 300})
    with pytest.raises(InputError, match="is a file; name the folder"):
        open_dataset(dataset.array().paths[0])
    with pytest.raises(TypeError, match="not TokenArray"):
        open_dataset(dataset.array())
    for wrong in (dataset.array(), dataset, "out"):
        with pytest.raises(TypeError, match=r"\.ids"):
            get_batch(wrong, 2, 2)


def test_a_built_dataset_and_a_path_from_home_serve_as_the_folder(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    dataset = build("~/out", only=None, Threads=1)
    assert Path(dataset) == tmp_path / "home/out"
    for location in (dataset, "~/out"):
        assert verify_dataset(location).passed and publish_dataset(location, REPO).url
        assert np.array_equal(load_tokens(location, "stories"), dataset.array().ids)
        assert Tokenizer.load(location).merges == dataset.tokenizer().merges


@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_progress_shows_and_can_be_turned_off(capsys, monkeypatch, place):
    build("unwatched")
    assert capsys.readouterr().err == ""
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    else:
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    build("quiet", progress=False)
    assert capsys.readouterr().err == ""
    build()
    assert "encode stories train" in capsys.readouterr().err


def test_a_repository_serves_wherever_a_dataset_is_named(cli, hub):
    build(publish=REPO, shard_tokens=5000)
    assert "passed" in cli("verify", REPO).out
    for location in (REPO, f"hf://datasets/{REPO}", f"{REPO}@main"):
        assert Tokenizer.load(location).merges == open_dataset("out").tokenizer().merges
    for dataset in (REPO, "out"):
        assert cli("decode", dataset).out == Path("c.txt").read_text()
        valid = f"{dataset}/tokenized/stories_valid_ids.npy"
        assert cli("decode", valid).out == Path("v.txt").read_text()
        assert "5 tokens" in cli("show", valid, "--range", "3:8").out


def test_an_array_outside_a_dataset_needs_its_tokenizer(cli):
    np.save("ids.npy", np.arange(3, dtype=np.uint16))
    assert "--tokenizer" in cli("decode", "ids.npy", status=2).err
    assert "--tokenizer" in cli("show", "some text", status=2).err
    assert "no such file" in cli("decode", "gone/ids.npy", status=2).err


@pytest.mark.parametrize("shard_tokens", [None, 500])
def test_tokens_are_pickled_as_their_files(shard_tokens):
    build(shard_tokens=shard_tokens)
    tokens = load_tokens("out", "stories")
    data = pickle.dumps(tokens)
    assert len(data) < 400
    arrived = pickle.loads(data)
    assert type(arrived) is type(tokens) and np.array_equal(arrived, tokens)
    build(shard_tokens=shard_tokens, vocab_size=290)
    assert np.array_equal(arrived, tokens)  # the old files stay mapped
    with pytest.raises(TokenmillError, match="has changed"):
        pickle.loads(data)


def test_one_file_behaves_as_numpys_own_memory_map():
    build()
    ours, theirs = load_tokens("out", "stories"), np.load(build().array().paths[0], mmap_mode="r")
    for use in (lambda a: a.max(), lambda a: a + 1, lambda a: a[[1, 2]], lambda a: a[5]):
        assert type(use(ours)) is type(use(theirs)) and np.array_equal(use(ours), use(theirs))
    with pytest.raises(ValueError, match="WRITEABLE"):
        ours.flags.writeable = True
    for part in (ours[100:], ours[::-3], ours[:64].reshape(8, 8).T):
        assert len(data := pickle.dumps(part)) < 500 and np.array_equal(pickle.loads(data), part)
    assert np.array_equal(pickle.loads(pickle.dumps(ours.copy())), ours)


def test_more_shards_than_open_files():
    tokens = build(shard_tokens=100, no_verify=True).array().ids
    assert len(tokens.shards) > 100
    script = "import tokenmill; print(tokenmill.load_tokens('out', 'stories')[:].sum())"
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    assert int(done.stdout) == tokens[:].sum(), done.stderr
    assert get_batch(tokens, 2, 300)[0].shape == (2, 300)
