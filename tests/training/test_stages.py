"""Extending a tokenizer, and superwords: equal to plain Python, and HF gives the results' ids."""

import json
import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import msgspec
import pytest
from support import EOT, documents, hf_encoder, snapshot, write_corpus

from tokenmill import Tokenizer
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.selection import Selection
from tokenmill.dataset.manifest import PATH
from tokenmill.errors import InputError
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer import reference as encoding
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.loader import load
from tokenmill.training import reference, stages
from tokenmill.training.settings import CONVENTIONS, TrainOptions
from tokenmill.training.trainer import train
from tokenmill.verify.retrain import retrain_problem

pytestmark = pytest.mark.filterwarnings("ignore:the pairs ran out")

SECOND_PATTERN = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"


def random_texts(seed, pieces=("a", "b", "ab", " ", " ", " a", ":", "é", "1", "\n", "..", "東")):
    rng = random.Random(seed)
    return ["".join(rng.choices(pieces, k=rng.randint(1, 60))) for _ in range(12)]


def written(path, texts, separator=EOT):
    path.write_bytes("".join(text + separator for text in texts).encode())
    return path


def trained(path, training):
    runtime = Runtime(path.parent)
    return train(
        Corpus(discover([str(path)], ReadOptions(), runtime).sources),
        Selection(),
        training,
        runtime,
    )


def merged_words(texts, model):
    """The pre-tokens in order of first appearance, as the plain-Python encoder merges them."""
    pieces = (piece for text in texts for piece in encoding.pre_tokens(text, model))
    counts = Counter(word.encode() for word, is_added in pieces if not is_added)
    ranks = {merge: rank for rank, merge in enumerate(model.merges)}
    return [(encoding.encode_word(word, model, ranks)[0], n) for word, n in counts.items()]


def by_id(model):
    return [model.vocab[i] for i in range(model.size)]


@pytest.mark.parametrize("like", CONVENTIONS)
@pytest.mark.parametrize("seed", range(6))
def test_superwords_equal_the_reference(tmp_path, like, seed):
    texts, longest = random_texts(seed), [None, 9][seed % 2]
    path = written(tmp_path / "t.txt", texts)
    training = TrainOptions(340, like, superword_from=257 + 4 * seed, max_token_length=longest)
    plain = TrainOptions(257 + 4 * seed, like, split="superbpe", max_token_length=longest)
    start = training.model(trained(path, plain).model.merges)

    def allows(token):
        return b": " not in token and len(re.findall(rb"[^ ]+", token)) <= 4

    more = 83 - len(start.merges)
    expected = reference.train_from(
        merged_words(texts, start), by_id(start), more, training, allows
    )
    found = trained(path, training)
    assert found.model.merges[: len(start.merges)] == start.merges
    assert list(zip(found.model.merges, found.counts, strict=True))[len(start.merges) :] == list(
        expected
    )


@pytest.mark.parametrize("like", CONVENTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_extending_equals_the_reference(tmp_path, like, seed):
    old = Tokenizer.train(written(tmp_path / "old.txt", random_texts(seed + 9)), 275, like="hf")
    old.save(tmp_path / "old")
    texts, base = random_texts(seed), load(tmp_path / "old")
    training = TrainOptions(330, like, extend=str(tmp_path / "old"))
    found = trained(written(tmp_path / "t.txt", texts), training)
    expected = reference.train_from(merged_words(texts, base), by_id(base), 55, training)
    assert list(zip(found.model.merges[18:], found.counts, strict=True)) == list(expected)
    lengths = [sum(len(Coder(m).encode(text)) for text in texts) for m in (base, found.model)]
    assert [found.extension.tokens_before, found.extension.tokens_after] == lengths
    assert found.extension.text_bytes == len("".join(texts).encode())


def test_extending_on_the_same_text_is_training_further(tmp_path):
    path = write_corpus(tmp_path / "t.txt")
    Tokenizer.train(path, 400).save(tmp_path / "small")
    extended, whole = (
        Tokenizer.train(path, 900, extend=tmp_path / "small"),
        Tokenizer.train(path, 900),
    )
    assert (extended.vocab, extended.merges) == (whole.vocab, whole.merges)


def test_a_token_that_exists_is_not_made_again(tmp_path):
    vocab = {byte: bytes([byte]) for byte in range(256)} | {256: b"ab"}
    Tokenizer(vocab, [], [EOT]).save(tmp_path / "old")
    path = written(tmp_path / "t.txt", ["ab", "ab", "cd"])
    assert Tokenizer.train(path, 259, extend=tmp_path / "old").merges == [(b"c", b"d")]


def check_extension(old_folder, new_folder, texts):
    """Old ids stay, HF gives our ids, and each new token is reached and knows its old ids."""
    old, new = load(old_folder), load(new_folder)
    assert old.vocab.items() <= new.vocab.items()
    assert new.merges[: len(old.merges)] == old.merges
    before, after = (hf_encoder(Path(f) / "tokenizer.json") for f in (old_folder, new_folder))
    coder, parts = Coder(new), json.loads((new_folder / "new_tokens.json").read_text())
    assert list(map(int, parts)) == list(range(old.size, new.size))
    for text in texts:
        ids = coder.encode(text)
        assert ids == after(text)
        assert [part for i in ids for part in parts.get(str(i), [i])] == before(text)
    ranks = {merge: rank for rank, merge in enumerate(new.merges)}
    for token in (new.vocab[i] for i in range(old.size, new.size)):  # old ids may have gaps
        assert encoding.encode_word(token, new, ranks)[0] == [token]
    return new


@pytest.fixture
def with_fallback(tmp_path):
    """A tokenizer like Mistral's, which knows a few Latin letters."""
    names = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁ab1.", "▁a"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    steps = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    tree = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": names[i], "special": True, **flags} for i in range(3)
        ],
        "pre_tokenizer": {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend_scheme": "first",
            "split": False,
        },
        "decoder": {"type": "Sequence", "decoders": steps},
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "byte_fallback": True,
            "fuse_unk": True,
            "vocab": {name: i for i, name in enumerate(names)},
            "merges": [["▁", "a"]],
        },
    }
    (tmp_path / "old").mkdir()
    (tmp_path / "old/tokenizer.json").write_text(json.dumps(tree))
    return tmp_path / "old"


@pytest.mark.parametrize("more", [1, 3, 8, 60])
def test_extending_with_byte_fallback(cli, tmp_path, with_fallback, more):
    texts = random_texts(more, ["a", "b", " ", " ", "1", ".", "\n", "ક", "કા", "я", "🙂", "東"])
    texts += ["ฃ"]  # too rare to be worth an id at first
    path, size = written(tmp_path / "t.txt", texts, "</s>"), 265 + more
    line = "train", path, "--extend", with_fallback, "--vocab-size", size, "-o", tmp_path / "new"
    told = json.loads(cli(*line, "--json").out)["extension"]
    new = check_extension(with_fallback, tmp_path / "new", [*texts, "ક</s> કા<0x41>"])
    assert new.size == size or more == 60  # the pairs run out
    assert told["tokens_after"] == sum(len(Coder(new).encode(text)) for text in texts)
    assert ("ฃ".encode() in new.ids) == (more == 60)
    assert "ક".encode() in new.ids or more == 1

    training, runtime = TrainOptions(size, extend=str(with_fallback)), Runtime(tmp_path)
    corpus = Corpus(discover([str(path)], ReadOptions(), runtime).sources)
    assert retrain_problem(corpus, Selection(), training, new, runtime)[1] is None


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [
        (" слово", "словоword"),
        ("   ", "  a"),
        ("東京の", "a b"),
        (" કા", " 1"),
        ("...", "a."),
        ("e\u0301", "a" * 17),
    ],
)
def test_sentencepiece_rules(allowed, refused):
    assert stages.is_sentencepiece_token(allowed.encode())
    assert not stages.is_sentencepiece_token(refused.encode())


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "pythia", "o200k", "gemma4"])
def test_real_tokenizers_on_real_text(cli, tmp_path, corpora, family):
    if not (folder := Path(os.environ.get("TOKENMILL_TOKENIZERS", "/absent"), family)).is_dir():
        pytest.skip(f"TOKENMILL_TOKENIZERS names no folder that holds {family}")
    texts, old = corpora("world.txt").read_text().split(EOT)[::60], load(folder)
    if old.is_character_level:  # a text is one word, which the reference merges in quadratic time
        texts = [text[:300] for text in texts]
    path = written(tmp_path / "t.txt", texts, old.separator)
    cli("train", path, "--extend", folder, "--vocab-size", old.size + 2000, "-o", tmp_path / "new")
    new = check_extension(folder, tmp_path / "new", texts)
    training, runtime = TrainOptions(new.size, extend=str(folder)), Runtime(tmp_path)
    corpus = Corpus(discover([str(path)], ReadOptions(), runtime).sources)
    assert retrain_problem(corpus, Selection(), training, new, runtime)[1] is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["books.txt", "world.txt"])
def test_superwords_on_real_text(cli, tmp_path, corpora, name):
    texts = corpora(name).read_text().split(EOT)[::200]
    path = written(tmp_path / "t.txt", texts)
    line = "--train", path, "--vocab-size", 5000, "--superword-from", 3000, "--holdout", 0.1
    cli("build", *line, "-o", tmp_path / "out", "--full")
    cli("verify", tmp_path / "out", "--retrain", "--train", path)


@pytest.mark.usefixtures("small_blocks")
def test_a_build_with_superwords(cli, tmp_path):
    path, out = write_corpus(tmp_path / "t.txt"), tmp_path / "out"
    line = "--train", path, "--vocab-size", 600, "--holdout", 0.1
    cli("build", *line, "--superword-from", 450, "-o", out)
    cli("verify", out, "--retrain", "--train", path)
    cli("build", *line, "--split", "superbpe", "-o", tmp_path / "plain")
    ours, plain = (load(folder / "tokenizer/t") for folder in (out, tmp_path / "plain"))
    assert by_id(ours)[:450] == by_id(plain)[:450]
    assert any(len(token.split()) > 1 for token in by_id(ours))
    saved = out / "tokenizer/t/tokenizer.json"
    cut = json.loads(saved.read_text())["pre_tokenizer"]["pretokenizers"][0]
    assert cut["pattern"]["Regex"] == SECOND_PATTERN
    text = EOT.join(documents(30, seed=5))
    assert Coder(ours).encode(text) == hf_encoder(saved)(text)


def test_a_recipe_extends_what_lies_beside_it_and_sees_it_change(cli, tmp_path):
    path, recipe = write_corpus(tmp_path / "t.txt"), tmp_path / "r.toml"
    recipe.write_text('[corpus.t]\ntrain = "t.txt"\nextend = "old"\nvocab_size = 400\n')
    for seed in (1, 2):
        Tokenizer.train(write_corpus(tmp_path / "o.txt", 9, seed), 300).save(tmp_path / "old")
        assert "bytes per token before" in cli("build", recipe, "-o", tmp_path / "out").out
        check_extension(tmp_path / "old", tmp_path / "out/tokenizer/t", documents(9))
    cli("build", recipe, "-o", tmp_path / "fresh")
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "fresh")
    shutil.rmtree(tmp_path / "old")
    cli("verify", tmp_path / "out", "--retrain", "--train", path)


def test_extending_a_datasets_tokenizer_wherever_it_lies(cli, tmp_path):
    line = "build", write_corpus(tmp_path / "t.txt"), "--holdout", 0.1, "--vocab-size"
    cli(*line, 300, "-o", tmp_path / "a")
    olds = {n: shutil.copytree(tmp_path / "a/tokenizer/t", tmp_path / f"for-{n}/old") for n in "ab"}
    for name, old in olds.items():
        said = cli(*line, 400, "--extend", old, "-o", tmp_path / name)
        assert "every id has changed" not in said.err
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")


@pytest.mark.parametrize("damage", [("[", "[0, "), ('"300"', '"299"'), ("[", "[300, ")])
def test_wrong_old_ids_fail_verification(cli, tmp_path, damage):
    path, out = write_corpus(tmp_path / "t.txt", 30), tmp_path / "out"
    Tokenizer.train(path, 300).save(tmp_path / "old")
    cli("build", path, "--extend", tmp_path / "old", "--vocab-size", 320, "-o", out)
    name, manifest = "tokenizer/t/new_tokens.json", json.loads((out / PATH).read_text())
    (out / name).write_text((out / name).read_text().replace(*damage, 1))
    manifest["files"][name] = msgspec.to_builtins(FileRecord.of(out / name))
    (out / PATH).write_text(json.dumps(manifest))
    assert re.search("new_tokens.json.* (spell|list)", cli("verify", out, status=1).err)


def test_superwords_past_the_cap_name_a_sample_that_fits(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Runtime, "budget", property(lambda runtime: 3_000_000))
    monkeypatch.setattr(Runtime, "workers", 1)
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=4)) for _ in range(500)]
    path = written(tmp_path / "t.txt", [" ".join(rng.choices(words, k=99)) for _ in range(3000)])
    line = "train", path, "--vocab-size", 500, "--superword-from", 400, "-o", tmp_path / "tok"
    remedy = re.search(r"(--train-sample) (\S+) would fit", cli(*line, status=1).err)
    cli(*line, *remedy.groups())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"superword_from": 400}, "below vocab_size=400"),
        ({"superword_from": 256}, "at least 257"),
        ({"superword_from": 300, "extend": "old"}, "one of the two"),
        ({"extend": "old"}, "to add 400, give 820"),
        ({"extend": "old", "split": "o200k"}, "its own split"),
    ],
)
def test_a_wrong_call_is_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    Tokenizer.train(write_corpus(tmp_path / "t.txt", 30), 420).save("old")
    with pytest.raises(InputError, match=cause):
        Tokenizer.train("t.txt", 400, **options)


def test_counts_alone_cannot_give_superwords():
    with pytest.raises(InputError, match="need the text"):
        Tokenizer.from_counts({b"ab": 1}, 300, superword_from=280)
