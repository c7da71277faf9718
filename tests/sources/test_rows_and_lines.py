"""The rules for a document's text that hold in every format."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EOT, documents, snapshot
from text_support import arrow, delimited, json_array, jsonl, parquet, read_file, refused, write

from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer.coder import Coder
from tokenmill.training.settings import TrainOptions

PACKERS = {
    "a.jsonl": jsonl,
    "a.json": json_array,
    "a.csv": delimited,
    "a.parquet": parquet,
    "a.arrow": arrow,
}


@pytest.mark.parametrize("name", PACKERS)
def test_several_columns_are_joined(tmp_path, name):
    cells = [("One", "a"), (None, "b"), ("Three", ""), (None, None)]
    rows = [{"id": 1, "title": title, "body": body} for title, body in cells]
    outcome = read_file(tmp_path, name, PACKERS[name](rows), column=["title", "body"])
    assert (outcome.documents, outcome.log["null_rows"]) == (["One\n\na", "b", "Three"], 1)
    message = refused(read_file, tmp_path, name, PACKERS[name](rows), column=["title", "bdy"])
    assert "no column 'bdy'" in message


def test_a_json_row_may_lack_one_of_the_joined_columns(tmp_path):
    data = jsonl([{"body": "a"}, {"title": "Two", "body": "b"}, {"title": 3, "body": "c"}])
    assert "line 3" in refused(read_file, tmp_path, "a.jsonl", data, column=["title", "body"])
    outcome = read_file(tmp_path, "a.jsonl", data, column=["title", "body"], bad_rows="skip")
    assert (outcome.documents, outcome.log["skipped_rows"]) == (["a", "Two\n\nb"], 1)


@pytest.mark.parametrize("name", PACKERS)
def test_a_final_end_token_is_the_rows_end(tmp_path, name):
    texts = [f"one{EOT}", f"two {EOT}\n", EOT, f"{EOT} is a token", "five\n"]
    data = PACKERS[name](texts)
    assert read_file(tmp_path, name, data).documents == ["one", "two ", *texts[3:]]
    assert read_file(tmp_path, name, data, specials="text").documents == texts


@given(
    st.lists(st.sampled_from([*"\r\n a.1", "\r\n", "\r\n", EOT]), max_size=40).map("".join),
    st.sampled_from(["gpt2", "cl100k", "o200k"]),
    st.integers(1, 9),
)
def test_line_ends_are_folded_wherever_blocks_end(tmp_path, monkeypatch, text, split, size):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(size))
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", str(2 * size + 1))
    coder = Coder(TrainOptions(257, split=split).base)
    boundaries, folded = Boundaries.of(coder), re.sub("\r\n?", "\n", f"{text}.{EOT}").encode()
    outcome = read_file(tmp_path, "a.txt", f"{text}.{EOT}", boundaries=boundaries)
    assert b"".join(block.text for block in outcome.blocks) == folded
    assert outcome.log["line_ends"] == text.count("\r")
    cut = 0
    for block in outcome.blocks[:-1]:
        cut += len(block.text)
        assert coder.splitter.find_cut(folded, cut, cut + 1) == cut


def test_a_text_saved_on_windows_builds_the_same_dataset(cli, tmp_path):
    text = "".join(document + EOT for document in documents(300))
    write(tmp_path, {"lf/a.txt": text, "crlf/a.txt": "\ufeff" + text.replace("\n", "\r\n")})
    for name in ("lf", "crlf"):
        flags = "--vocab-size", 300, "--valid", write(tmp_path, {"v.txt": "a\r\nb"}) / "v.txt"
        cli("build", tmp_path / name / "a.txt", *flags, "-o", tmp_path / name / "out")
    assert snapshot(tmp_path / "lf/out/tokenized") == snapshot(tmp_path / "crlf/out/tokenized")
    cli("verify", tmp_path / "crlf/out", "--full")


@pytest.mark.parametrize("typed", ["lines", "Line", "newline", "paragraphs", "para", "None"])
def test_a_near_miss_of_a_separators_name_is_refused(typed):
    assert "did you mean" in refused(ReadOptions, separator=typed)


@pytest.mark.parametrize("name", [*PACKERS, "a.txt"])
def test_a_limit_stops_at_one_place_wherever_blocks_end(tmp_path, monkeypatch, name):
    texts = documents(40)
    data = PACKERS[name](texts) if name in PACKERS else EOT.join(texts).replace("\n", "\r\n")
    limit = len((EOT * (name not in PACKERS)).join([*texts[:30], ""]).encode()) + 3
    for size in (50, 700, 1 << 20):
        monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(size))
        assert read_file(tmp_path, name, data, limit=limit).documents == texts[:30]
