"""The public Python surface."""

import io
import itertools
import json
import pickle
import threading

import numpy as np
import pytest
from support import EOT, documents, hf_encoder, write_corpus

import tokenmill
from tokenmill import InputError, Tokenizer, get_batch, load_tokens
from tokenmill.tokenized.memory_maps import ShardedTokens
from tokenmill.tokenized.npy import NpyFiles, NpyWriter, header

BYTES = {byte: bytes([byte]) for byte in range(256)}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return Tokenizer.train(write_corpus(tmp_path_factory.mktemp("api") / "c.txt"), 600)


def test_the_public_names():
    assert tokenmill.__all__ == [
        "Batches",
        "InputError",
        "Tokenizer",
        "TokenmillError",
        "build_dataset",
        "get_batch",
        "load_tokens",
        "open_dataset",
        "publish_dataset",
        "verify_dataset",
    ]


def test_ids_are_bytes_then_specials_then_merges():
    tokenizer = Tokenizer.from_counts({b" the": 9, b" then": 2}, 260, [EOT])
    assert tokenizer.merges == [(b"t", b"h"), (b"th", b"e"), (b" ", b"the")]
    assert tokenizer.vocab == BYTES | {256: EOT.encode(), 257: b"th", 258: b"the", 259: b" the"}


def test_any_ids_and_appended_specials():
    tokenizer = Tokenizer(
        {7: b"a", 70_000: b"b", 3: b"ab", 9: b"<x>"}, [(b"a", b"b")], ["<x>", "<y>"]
    )
    assert tokenizer.encode("abb<x><y>") == [3, 70_000, 9, 70_001]
    with pytest.raises(InputError, match="0x63"):
        tokenizer.encode("c")
    with pytest.raises(InputError, match="id 8 at position 1"):
        tokenizer.decode([7, 8])


@pytest.mark.parametrize("specials", [["<a>", "<a><a>"], ["<a><a>", "<a>"]])
def test_the_longest_special_wins(specials):
    tokenizer = Tokenizer(BYTES, [], specials)
    assert [tokenizer.vocab[i] for i in tokenizer.encode("<a><a><a>")] == [b"<a><a>", b"<a>"]


def test_a_special_that_spells_a_byte_is_refused():
    with pytest.raises(InputError, match="share an id"):
        Tokenizer.from_counts({b"ab": 1}, 300, ["é"])


def test_malformed_bytes_decode_to_the_replacement_character(tokenizer):
    assert tokenizer.decode(np.array([97, 0xE4, 98], np.uint16)) == "a\ufffdb"


def test_running_out_of_pairs_says_so(tmp_path):
    (tmp_path / "t.txt").write_text("   <|endoftext|>")
    with pytest.warns(UserWarning, match="pairs ran out"):
        assert len(Tokenizer.train(tmp_path / "t.txt", 300).merges) == 2


def test_without_special_tokens_files_train_but_do_not_join(cli, tmp_path):
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in paths:
        path.write_text("xab")
    Tokenizer.train(paths, 258, []).save(tmp_path / "tok")
    assert Tokenizer.load(tmp_path / "tok").merges == [(b"x", b"a"), (b"xa", b"b")]
    flags = ["--tokenizer", tmp_path / "tok", "-o", tmp_path / "o.npy"]
    assert "--eos" in cli("encode", *paths, *flags, status=2).err


def test_saved_loaded_and_pickled_it_agrees_with_hf(tokenizer, tmp_path):
    text = EOT.join(documents(30, seed=5))
    tokenizer.save(tmp_path)
    twins = tokenizer, Tokenizer.load(tmp_path), pickle.loads(pickle.dumps(tokenizer))
    assert [twin.encode(text) for twin in twins] == [
        hf_encoder(tmp_path / "tokenizer.json")(text)
    ] * 3


def test_encode_iterable_gives_the_ids_of_the_joined_text(tokenizer):
    text = EOT.join(documents(60, seed=6)) + "\n" * 3000 + " x" + "y" * 5000
    assert list(tokenizer.encode_iterable(io.StringIO(text))) == tokenizer.encode(text)
    assert list(tokenizer.encode_iterable(text)) == tokenizer.encode(text)
    assert list(tokenizer.encode_iterable([text])) == tokenizer.encode(text)


def test_encode_iterable_is_lazy(tokenizer):
    endless = tokenizer.encode_iterable(itertools.repeat("the dog\n"))
    assert list(itertools.islice(endless, 5)) == tokenizer.encode("the dog\n" * 9)[:5]


def test_threads_may_share_a_tokenizer(tokenizer):
    shared, texts, found = Tokenizer(tokenizer.vocab, tokenizer.merges), documents(400, seed=7), {}
    workers = [
        threading.Thread(target=lambda i=i: found.update({i: list(map(shared.encode, texts))}))
        for i in range(4)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert list(found.values()) == [list(map(tokenizer.encode, texts))] * 4


@pytest.mark.parametrize(
    "text",
    ["^" * 10**6, "a" * 10**6, " " * 10**6 + "x", "7" * 10**6, "中文字" * 10**5],
    ids=range(5),
)
def test_one_huge_pre_token(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    tokenizer = Tokenizer.train(tmp_path / "t.txt", 270)
    ids = tokenizer.encode(text)
    assert len(ids) < 10_000
    assert tokenizer.decode(ids) == text


@pytest.mark.parametrize("shape", [np.array, lambda a: ShardedTokens([a[:3], a[3:4], a[4:]])])
def test_get_batch_draws_every_window_and_shifts_by_one(shape):
    x, y = get_batch(shape(np.arange(10, dtype=np.uint16)), 500, 4, rng=np.random.default_rng(0))
    assert x.dtype == y.dtype == np.int64
    assert x.flags.c_contiguous and y.flags.c_contiguous
    assert set(x[:, 0]) == set(range(6))
    assert (x == x[:, :1] + np.arange(4)).all() and (y == x + 1).all()


def test_get_batch_is_seeded_and_refuses_a_short_array():
    tokens = np.arange(1000)
    assert (get_batch(tokens, 8, 4, rng=1)[0] == get_batch(tokens, 8, 4, rng=1)[0]).all()
    with pytest.raises(InputError, match="too few"):
        get_batch(tokens, 8, 1000)


def test_get_batch_gives_tensors_for_a_device():
    torch = pytest.importorskip("torch")
    x, y = get_batch(np.arange(10, dtype=np.uint16), 2, 4, device="cpu")
    assert x.dtype == torch.int64 and torch.equal(x + 1, y)


def test_shards_index_like_one_array():
    whole = np.arange(10, dtype=np.uint16)
    shards = ShardedTokens([whole[:4], whole[4:8], whole[8:]])
    for index in (
        0,
        -1,
        4,
        slice(None),
        slice(3, 9),
        slice(7, 2),
        slice(None, None, -3),
        [9, 0, 4],
    ):
        assert np.array_equal(shards[index], whole[index])
    assert np.array_equal(np.asarray(shards), whole)
    with pytest.raises(IndexError):
        shards[10]


def test_positions_past_32_bits(tmp_path):
    """On sparse files: two shards, the second of which starts at 2^32."""
    writer = NpyWriter(tmp_path / "x.npy", 2, shard_items=2**32)
    writer.write(2**32 - 2, np.arange(1, 6, dtype=np.uint16).tobytes())
    paths = writer.finish(2**32 + 3).paths
    assert NpyFiles(paths).array(2**32 - 2, 2**33).tolist() == [1, 2, 3, 4, 5]
    tokens = ShardedTokens([np.load(path, mmap_mode="r") for path in paths])
    assert len(tokens) == 2**32 + 3
    assert (
        tokens[2**32 - 1 :].tolist()
        == tokens[np.arange(2**32 - 1, 2**32 + 3)].tolist()
        == [2, 3, 4, 5]
    )


def test_the_header_is_numpys():
    saved = io.BytesIO()
    np.save(saved, np.zeros(12, np.uint32))
    assert saved.getvalue()[:128] == header(4, 12)


def test_load_tokens_is_a_read_only_map(cli, tmp_path):
    cli(
        "build",
        "--train",
        write_corpus(tmp_path / "c.txt"),
        "--vocab-size",
        300,
        "--no-verify",
        "-o",
        tmp_path / "d",
    )
    tokens = load_tokens(tmp_path / "d", "c", "train")
    assert isinstance(tokens, np.memmap) and not tokens.flags.writeable
    with pytest.raises(InputError, match="did you mean 'valid'"):
        load_tokens(tmp_path / "d", "c", "val")


def test_training_from_python_takes_the_filters(tmp_path):
    rows = [{"text": "ab", "keep": True}, *[{"text": "cd", "keep": False}] * 3]
    (source := tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert Tokenizer.train(source, 258).merges == [(b"c", b"d")]
    assert Tokenizer.train(source, 258, where="keep == true").merges == [(b"a", b"b")]
