"""Counts in the order of the text, counts that are mixed, and the memory that tokens may take."""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import documents, write_corpus
from tokenizer_support import word_counts

from tokenmill import Tokenizer, _kernel
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.training import incremental, reference
from tokenmill.training.settings import TrainOptions
from tokenmill.training.trainer import train_on_mapping
from tokenmill.training.word_counts import WordCounts, combine

(PLAIN,) = TrainOptions(300).count_settings


@given(
    st.dictionaries(
        st.text("ab c", min_size=1, max_size=40).map(str.encode),
        st.sampled_from([1, 1, 1, 2, 300, 1 << 40]),
        max_size=14,
    ),
    st.sampled_from([None, 4]),
)
def test_minbpe_ties_equal_the_reference(counts, longest):
    training = TrainOptions(320, like="minbpe", max_token_length=longest)
    trained = train_on_mapping(counts, training, Runtime(Path()))
    found = list(zip(trained.model.merges, trained.counts, strict=True))
    assert found == list(reference.train(counts, training))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("threads", [1, 3])
def test_minbpe_follows_the_order_of_a_file_of_many_blocks(tmp_path, threads):
    training = TrainOptions(1500, like="minbpe")
    expected = list(incremental.train(word_counts(documents(300), training).items(), training))
    path = write_corpus(tmp_path / "t.txt")
    assert Tokenizer.train(path, 1500, like="minbpe", threads=threads).merges == expected


def stored(folder, counts):
    path = Runtime(folder).scratch_file(".words")
    path.write_bytes(_kernel.pack_words(list(counts.items())))
    return WordCounts([path])


def random_counts(letters, size):
    rng = random.Random(size)
    return Counter(bytes(rng.choices(letters, k=rng.randint(2, 12))) for _ in range(size))


@pytest.mark.parametrize("in_order", [False, True])
def test_combined_counts_have_the_shares_of_bytes(tmp_path, monkeypatch, in_order):
    monkeypatch.setattr("tokenmill.training.word_counts._SMALL_TABLE", 1000)  # so that it spills
    large, small = random_counts(b"abcdef", 30_000), random_counts(b"uvwxyz", 10_000)
    parts = [(stored(tmp_path, large), 0.7), (stored(tmp_path, small), 0.3)]
    how = replace(PLAIN, in_order=in_order)
    mixed = list(combine(parts, how, Runtime(tmp_path, threads=1)).items())
    assert dict(mixed) == dict(combine(parts, how, Runtime(tmp_path, threads=3)).items())
    assert {word: n for word, n in mixed if word in large} == large
    sizes = Counter()
    for word, n in mixed:
        sizes[word in small] += n * len(word)
    assert sizes[True] / sizes.total() == pytest.approx(0.3, abs=0.002)
    assert not in_order or [word for word, _ in mixed] == [*large, *small]


def test_a_word_of_two_parts_is_summed_and_an_empty_part_is_passed_over(tmp_path):
    parts = [({b"ab": 4, b"cd": 4}, 1), ({b"ab": 1}, 2), ({}, 5)]
    parts = [(stored(tmp_path, counts), share) for counts, share in parts]
    assert dict(combine(parts, PLAIN, Runtime(tmp_path)).items()) == {b"ab": 20, b"cd": 4}
    with pytest.raises(InputError, match="too far apart"):
        combine([parts[0], (parts[1][0], 1e30)], PLAIN, Runtime(tmp_path))


@pytest.mark.parametrize("command", [["train"], ["build", "--holdout=0", "--no-verify", "--train"]])
def test_the_cap_covers_the_tokenizer(cli, tmp_path, command):
    (tmp_path / "dna.txt").write_text("".join(random.Random(0).choices("ACGT", k=100_000)))
    line = [*command, tmp_path / "dna.txt", "--vocab-size", 9000, "--max-memory", "256MB"]
    line += ["-o", tmp_path / "out"]
    assert "--max-token-length 256" in cli(*line, status=1).err
    cli(*line, "--max-token-length", 256)
