"""The block-wise measures behind the card and `stats`, against plain Python."""

import random
import tracemalloc
import xml.etree.ElementTree as ET
from collections import Counter
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tokenmill.card import leakage, markdown, measures, plots
from tokenmill.card.measures import MeasuredArray, percentile, token_table
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles

END = 256
TABLE = token_table({byte: bytes([byte]) for byte in range(256)} | {END: b"<|endoftext|>"})


def split_of(folder, name, documents, closed=True):
    """Documents as arrays of byte tokens. Unless `closed`, the last has no end-of-text."""
    rows = [[*document.encode(), END] for document in documents]
    if not closed and len(rows[-1]) > 1:
        rows[-1].pop()
    ids, offsets = folder / f"{name}.npy", folder / f"{name}_offsets.npy"
    np.save(ids, np.concatenate(rows).astype("<u2"))
    np.save(offsets, np.array([0, *accumulate(map(len, rows))], "<u8"))
    separators = sum(row[-1] == END for row in rows)
    return MeasuredArray(
        TokenArray({"ids": NpyFiles([ids])}, NpyFiles([offsets]), separators), TABLE, END
    )


@pytest.fixture(params=[3, 1 << 18])
def block(request, monkeypatch):
    monkeypatch.setattr(measures, "BLOCK", request.param)
    monkeypatch.setattr(leakage, "_LONGEST_READ", request.param)
    monkeypatch.setattr(leakage, "_DOCUMENTS", request.param)


def random_documents(rng, alphabet, longest):
    count = rng.randint(1, 12)
    return ["".join(rng.choices(alphabet, k=rng.randint(0, longest))) for _ in range(count)]


def test_measures_equal_plain_python(tmp_path, block):
    rng = random.Random(0)
    weights = np.arange(257) % 5
    for _ in range(60):
        documents = random_documents(rng, "ab é東🙂\n\x1c\x85\xa0\u2003\u3000\u3001\u200b", 9)
        split = split_of(tmp_path, "x", documents, closed=rng.random() < 0.5)
        encoded = [document.encode() for document in documents]
        words = sum(len(document.split()) for document in documents)
        assert split.words() == (words, sum(map(len, encoded)))
        assert split.lengths() == Counter(map(len, encoded))
        assert split.lengths(weights) == Counter(sum(b % 5 for b in text) for text in encoded)
        assert split.frequencies()[:END].tolist() == [
            b"".join(encoded).count(b) for b in range(256)
        ]


def test_leakage_equals_plain_python(tmp_path, block):
    rng = random.Random(1)
    found = set()
    for _ in range(60):
        train, valid = (random_documents(rng, "ab ", 3) for _ in range(2))
        expected = sum(document in train and bool(document.strip()) for document in valid)
        found.add(expected)
        arrays = (
            split_of(tmp_path, name, documents, closed=rng.random() < 0.5)
            for name, documents in (("train", train), ("valid", valid))
        )
        assert leakage.leaked_documents(*arrays, threads=2) == expected
    assert found > {0, 1, 2}


def test_a_change_anywhere_in_a_document_is_no_leak(tmp_path):
    original = "a" * 100
    train = split_of(tmp_path, "train", [original, original, "b" * 20_000, original + "a"])
    changed = [original[:at] + "b" + original[at + 1 :] for at in range(100)]
    valid = split_of(tmp_path, "valid", [*changed, original])
    assert leakage.leaked_documents(train, valid) == 1


def test_huge_tokens_take_little_memory(tmp_path):
    huge = token_table({ord("a"): b"a" * 2_000_000, ord(" "): b" ", END: b"<|endoftext|>"})
    split = replace(split_of(tmp_path, "x", ["aaaa " * 10]), table=huge)
    tracemalloc.start()
    found = split.words(), split.opening(0, 50, 3), leakage.leaked_documents(split, split)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == ((10, 50), ("aaa", True), 1)
    assert peak < 20_000_000  # the text is 80 MB


def test_a_sample_is_spread_over_the_whole_split(tmp_path):
    split = split_of(tmp_path, "x", ["a " * 2500 + "bbbb " * 1000], closed=False)
    assert split.words(1000) == (250 + 100, 1000)


def test_percentiles_are_lengths_that_occur():
    lengths = Counter({1: 50, 10: 45, 1000: 5})
    assert [percentile(lengths, p) for p in (50, 51, 95, 96)] == [1, 10, 10, 1000]


def shown(source):
    """The text that a reader of the Markdown sees, and the elements that it makes."""
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)
    tree = ET.fromstring(f"<div>{html}</div>")
    return "".join(tree.itertext()).strip(), {node.tag for node in tree.iter()} - {"div"}


MARKUP = st.lists(
    st.sampled_from([*"a1 _*`\\|<>[]()!#$~&;-+=.é", "&amp;", "<b>", "http://x.org/a_b", "---"]),
    min_size=1,
    max_size=8,
).map(lambda parts: " ".join("".join(parts).split()))


@settings(max_examples=300)
@given(MARKUP.filter(bool))
def test_text_stays_text_in_markdown(value):
    for escape, made in ((markdown.text, {"a"}), (markdown.code, {"code"})):
        text, tags = shown(escape(value))
        assert text == value
        assert tags <= {"p", *made}
    for escape in (markdown.text, markdown.code_cell):
        assert shown(f"| {escape(value)} |\n|---|")[0] == value


@pytest.mark.parametrize(
    "typed",
    [
        "می\u200cروم",
        "👩\u200d🚀",
        "שלום\u200f!",
        "oui\xa0?",
        "東\u3000京",
        "co\xadop",
        "\U0001fae9",
    ],
)
def test_what_belongs_to_words_shows_as_typed(typed):
    assert shown(markdown.text(typed))[0] == shown(markdown.code(typed))[0] == typed


def test_control_characters_are_spelled_out():
    assert shown(markdown.text("a\x1b[2Jb"))[0] == shown(markdown.code("a\x1b[2Jb"))[0]
    assert markdown.code("a\nb\u202e") == r"`a\nb\u202e`"


@pytest.mark.parametrize("points", [[(1, 1)], [(257, 0.001), (2e6, 3e10)], [(1000, 10), (1e3, 10)]])
@pytest.mark.parametrize("log", [False, True])
def test_a_plot_keeps_its_points_in_the_picture(points, log):
    series = [plots.Series("</svg> & $x$", points, points)]
    svg = ET.fromstring(plots.plot("title", "x", series, log_x=log, log_y=log))
    assert "</svg> & $x$" in svg.itertext()
    dots = svg.findall("{*}circle")
    assert len(dots) == len(points)
    for dot in dots:
        assert 0 < float(dot.get("cx")) < float(svg.get("width"))
        assert 0 < float(dot.get("cy")) < float(svg.get("height"))
