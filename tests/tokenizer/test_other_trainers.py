"""`--like` gives other trainers' results, and `verify --retrain` notices when it does not."""

import json
import os
from collections import Counter
from dataclasses import replace

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import EOT, write_corpus
from tokenizer_support import command, spell

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.selection import Selection
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.loader import load
from tokenmill.tokenizer.pretokenizers import PATTERNS
from tokenmill.training import incremental, reference
from tokenmill.training.settings import CONVENTIONS, TrainOptions
from tokenmill.training.trainer import train
from tokenmill.verify.retrain import retrain_problem

needs_hf_trainer = pytest.mark.skipif(
    not tokenizers.__version__.startswith("0."), reason="tokenizers 1.x has no trainer"
)


@pytest.fixture(params=["made up", "books.txt", "world.txt"])
def job(request, tmp_path, corpora):
    """A corpus, and a vocabulary size that reaches the rare pairs, where trainers part."""
    if request.param == "made up":
        return write_corpus(tmp_path / "corpus.txt"), 2000
    if os.environ.get("TOKENMILL_WHOLE_CORPORA"):
        return corpora(request.param), 32_000
    with corpora(request.param).open(encoding="utf-8", newline="") as file:
        (tmp_path / "corpus.txt").write_bytes(file.read(500_000).encode())
    return tmp_path / "corpus.txt", 8000


def train_with(capsys, tmp_path, corpus, size, *flags):
    command(capsys, "train", corpus, "--vocab-size", size, "-o", tmp_path / "tok", *flags)
    return load(tmp_path / "tok")


def hf_trained(corpus, size, **options):
    judge = tokenizers.Tokenizer(tokenizers.models.BPE())
    judge.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[EOT],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
        **options,
    )
    judge.train_from_iterator(corpus.read_bytes().decode().split(EOT), trainer)
    return json.loads(judge.to_str())["model"]


def assert_like_hf(model, theirs):
    assert [[spell(left), spell(right)] for left, right in model.merges] == theirs["merges"]
    assert {spell(token): i for i, token in model.vocab.items()} == theirs["vocab"]


@needs_hf_trainer
def test_like_hf(job, capsys, tmp_path):
    assert_like_hf(train_with(capsys, tmp_path, *job, "--like", "hf"), hf_trained(*job))


@needs_hf_trainer
@pytest.mark.parametrize(
    ("option", "value"), [("min_frequency", 3), *(("max_token_length", n) for n in (2, 3, 6))]
)
def test_like_hf_with_its_limits(capsys, tmp_path, option, value):
    corpus, flag = write_corpus(tmp_path / "corpus.txt"), "--" + option.replace("_", "-")
    model = train_with(capsys, tmp_path, corpus, 3000, "--like", "hf", flag, value)
    assert_like_hf(model, hf_trained(corpus, 3000, **{option: value}))


def test_like_nanochat(job, capsys, tmp_path):
    judge = pytest.importorskip("rustbpe").Tokenizer()
    corpus, size = job
    texts = iter(corpus.read_bytes().decode().split(EOT))
    judge.train_from_iterator(texts, size - 1, pattern=PATTERNS["nanochat"])
    model = train_with(capsys, tmp_path, corpus, size, "--like", "nanochat")
    assert model.ids == {bytes(token): i for token, i in judge.get_mergeable_ranks()}
    assert model.end_of_text == size - 1


def test_like_minbpe(capsys, tmp_path):
    (corpus := tmp_path / "corpus.txt").write_text("aaabdaaabac")
    model = train_with(capsys, tmp_path, corpus, 260, "--like", "minbpe", "--split", "none")
    assert len(model.merges) == 3
    assert Coder(model).encode("aaabdaaabac") == [258, 100, 258, 97, 99]


@pytest.mark.parametrize(
    ("like", "first"), [("cs336", b"yz"), ("hf", b"!?"), ("nanochat", b" a"), ("minbpe", b"mn")]
)
def test_each_tie_rule(like, first):
    counts = dict.fromkeys([b"mn", b" ab", b"!?", b"yz"], 1)
    assert next(reference.train(counts, TrainOptions(300, like=like))) == (
        (first[:1], first[1:]),
        1,
    )


@pytest.mark.parametrize("like", CONVENTIONS)
@given(
    words=st.lists(st.text("ab \0", min_size=1, max_size=12).map(str.encode), max_size=12),
    min_frequency=st.integers(0, 3),
    longest=st.none() | st.integers(2, 6),
)
def test_the_incremental_trainer_equals_the_reference(like, words, min_frequency, longest):
    training = TrainOptions(300, like=like, min_frequency=min_frequency, max_token_length=longest)
    counts = Counter(words)
    wanted = [merge for merge, _ in reference.train(counts, training)]
    assert list(incremental.train(counts.items(), training)) == wanted


@pytest.mark.parametrize(
    ("like", "options", "trainer"),
    [
        ("cs336", {}, "Python"),
        ("minbpe", {}, "Python"),
        ("hf", {"min_word_count": 2}, "Python"),
        ("cs336", {"train_sample": 0.5}, "Python"),
        ("nanochat", {"max_token_length": 4}, "Python"),
        pytest.param("hf", {"max_token_length": 5}, "tokenizers", marks=needs_hf_trainer),
        ("nanochat", {}, "rustbpe"),
    ],
)
def test_retraining(tmp_path, like, options, trainer):
    if trainer == "rustbpe":
        pytest.importorskip("rustbpe")
    runtime = Runtime(tmp_path)
    path = write_corpus(tmp_path / "corpus.txt", 40)
    corpus = Corpus(discover([str(path)], ReadOptions(), runtime).sources)
    training = TrainOptions(330, like=like, **options)
    model = train(corpus, Selection(), training, runtime).model

    def problem(model):
        name, problem = retrain_problem(corpus, Selection(), training, model, runtime)
        assert trainer in name
        return problem

    assert problem(model) is None
    *early, second_last, last = model.merges
    swapped = replace(model, vocab=model.vocab, merges=[*early, last, second_last])
    assert "merge 71 is" in problem(swapped)
    assert "merge 72 is absent" in problem(training.model(model.merges[:-1]))
    other_ids = replace(training, like="hf" if like != "hf" else "cs336")
    assert "the ids are not" in problem(other_ids.model(model.merges))
