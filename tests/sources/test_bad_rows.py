"""Null rows, bad rows and malformed text are passed over or replaced, and always counted."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from support import EOT, documents
from text_support import (
    arrow,
    delimited,
    json_array,
    jsonl,
    parquet,
    read,
    read_file,
    refused,
    write,
)

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import FIRST_REASON, SKIP_REASONS
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.sources.strings import strings
from tokenmill.tokenizer.coder import Coder, UnknownByteError
from tokenmill.tokenizer.model import Model

pytestmark = pytest.mark.usefixtures("small_blocks")

TEXTS = documents(120)
PACKERS = {"a.jsonl": jsonl, "a.json": json_array, "a.parquet": parquet, "a.arrow": arrow}
LIMITS = pytest.mark.parametrize("limit", [None, 10**9])


def passed_over(outcome):
    fates = b"".join(block.fates for block in outcome.blocks)
    return [(row, SKIP_REASONS[fate - FIRST_REASON]) for row, fate in enumerate(fates) if fate]


@LIMITS
@pytest.mark.parametrize("name", PACKERS)
def test_a_null_holds_no_text(tmp_path, name, limit):
    outcome = read_file(tmp_path, name, PACKERS[name]([None, *TEXTS, None, "", None]), limit=limit)
    assert outcome.documents == TEXTS
    assert passed_over(outcome) == [(0, "null"), (121, "null"), (122, "null"), (123, "null")]
    assert outcome.notices == f"{tmp_path / name}: passed over 4 rows whose text is null or empty"


def test_a_slice_counts_only_what_lies_within_it(tmp_path):
    data = (
        jsonl(["a", None])
        + b'{"text": "\xff"}\n{\n'
        + jsonl(["too long", None])
        + b'{"text": "\xff"}'
    )
    outcome = read_file(tmp_path, "a.jsonl", data, limit=5, errors="replace", bad_rows="skip")
    assert outcome.documents == ["a", "\ufffd"]
    assert outcome.log.stated == {"null_rows": 1, "skipped_rows": 1, "replacements": 1}


GOOD = jsonl(TEXTS)
ARRAY = json_array(TEXTS)[1:-1]
CSV = delimited(TEXTS).partition(b"\n")[2]
BINARY = pa.table({"text": [*map(str.encode, TEXTS), b"\xff", *map(str.encode, TEXTS)]})
BAD = {
    "torn.jsonl": GOOD + b'{"text": "cut\n' + GOOD,
    "lacking.jsonl": GOOD + b'{"id": 1}\r\n' + GOOD,
    "number.jsonl": GOOD + b'{"text": 7}\n' + GOOD,
    "half.jsonl": GOOD + b'{"text": "\\ud800"}\n' + GOOD,
    "lacking.json": b'[%s, {"id": 1}, %s]' % (ARRAY, ARRAY),
    "invalid.json": b'[%s, {"text": "a",}, %s]' % (ARRAY, ARRAY),
    "wide.csv": b"id,text\n%s1,a,b\n%s" % (CSV, CSV),
    "quote.csv": b'id,text\n%s1,"a" b\n%s' % (CSV, CSV),
    "bytes.parquet": parquet(BINARY),
    "bytes.arrow": arrow(BINARY),
    "bytes.jsonl": GOOD + b'{"text": "\xff"}\n' + GOOD,
    "bytes.csv": b"id,text\n%s1,\xff\n%s" % (CSV, CSV),
}


@LIMITS
@pytest.mark.parametrize("name", BAD)
def test_a_bad_row_stops_the_run_or_is_skipped(tmp_path, name, limit):
    message = refused(read_file, tmp_path, name, BAD[name], limit=limit)
    assert (
        name in message
        and ("--errors replace" if "bytes" in name else "--bad-rows skip") in message
    )
    outcome = read(tmp_path / name, bad_rows="skip", limit=limit)
    assert (outcome.documents, passed_over(outcome)) == (TEXTS * 2, [(120, "bad row")])
    assert outcome.notices == f"{tmp_path / name}: skipped 1 row that could not be read"


def test_a_bad_first_row_is_skipped_too(tmp_path):
    data = b'{"other": 1}\n{"Text": "cut\n' + jsonl([{"Text": "a"}])
    assert "--bad-rows skip" in refused(read_file, tmp_path, "a.jsonl", data)
    assert read(tmp_path / "a.jsonl", bad_rows="skip").documents == ["a"]


def test_a_quote_that_never_closes_costs_one_row(tmp_path):
    outcome = read_file(tmp_path, "a.csv", 'id,text\n1,"open\n2,b\n3,c\n', bad_rows="skip")
    assert (outcome.documents, outcome.log["skipped_rows"]) == (["b", "c"], 1)


@LIMITS
@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("a.txt", b"a\xff\xef\xbf\xbd\xe4\xb8", "utf-8"),
        ("a.txt", b"a+2AA-+//0-+2AA-", "utf-7"),
        ("a.txt", "a\ud800\ufffd".encode("utf-16", "surrogatepass") + b"x", "utf-16"),
        ("a.jsonl", rb'{"text": "a\ud800\ufffd\udc00"}', "utf-8"),
        ("a.json", b'["a\xff\\ufffd\\ud83d"]', "utf-8"),
        ("a.csv", b"text\na\xff\xef\xbf\xbd\xff", "utf-8"),
        ("a.parquet", parquet([b"a\xff\xef\xbf\xbd\xff"]), "utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_malformed_text_is_replaced(tmp_path, name, data, encoding, limit):
    assert name in refused(read_file, tmp_path, name, data, encoding=encoding, limit=limit)
    outcome = read(tmp_path / name, errors="replace", encoding=encoding, limit=limit)
    assert (outcome.documents, outcome.log["replacements"]) == (["a" + "\ufffd" * 3], 2)


def test_more_than_a_hundredth_is_said_loudly(tmp_path):
    for good, is_loud in ((98, True), (99, False)):
        rows = read_file(tmp_path, "a.jsonl", jsonl(["a"] * good) + b"{", bad_rows="skip")
        text = read_file(
            tmp_path, "a.txt", b"a" * good + b"\xff", errors="replace", separator="none"
        )
        assert ("WARNING" in rows.notices, "WARNING" in text.notices) == (is_loud, is_loud)


@pytest.mark.parametrize(
    ("name", "data", "place"),
    [
        ("a.txt", "\ufeff" + "word " * 999 + f"\x04 é{EOT}<", "a.txt: the text at offset 4998"),
        ("a.jsonl", jsonl([None, *["word "] * 999, "\x04 é", "<"]), "a.jsonl: row 1001"),
    ],
    ids=["text", "rows"],
)
def test_a_byte_that_the_vocabulary_lacks(tmp_path, name, data, place):
    model = Model(dict(enumerate(bytes([b]) for b in range(256) if b not in b"\x04<\xa9")))
    boundaries, runtime = Boundaries.of(Coder(model.with_specials([EOT]))), Runtime(tmp_path)
    corpus = Corpus(
        discover([str(write(tmp_path, {name: data}) / name)], ReadOptions(), runtime).sources
    )

    def encode(block):
        if 4 in block.text:
            raise UnknownByteError(4)

    message = refused(list, Reader(corpus.pieces(runtime), runtime).map(encode, boundaries))
    assert f"{place} holds the byte 0x04" in message and "--errors replace" in message
    outcome = read(tmp_path / name, boundaries=boundaries, errors="replace")
    assert outcome.documents[-2].endswith("\ufffd \ufffd") and outcome.documents[-1] == "\ufffd"
    assert outcome.log["replacements"] == 3


@LIMITS
@pytest.mark.parametrize("name", PACKERS)
def test_other_columns_stay_beside_their_rows(tmp_path, name, limit):
    rows = [
        {"text": None if i % 7 == 0 else text, "n": i, "meta": {"lang": f"l{i}"} if i % 3 else None}
        for i, text in enumerate(TEXTS)
    ]
    columns, kept = ("n", "meta.lang", "text", "absent"), [row for row in rows if row["text"]]
    blocks = read_file(tmp_path, name, PACKERS[name](rows), columns=columns, limit=limit).blocks
    found = {
        key: [
            value
            for block in blocks
            for value, fate in zip(block.columns.get(key, ()), block.fates, strict=False)
            if not fate
        ]
        for key in columns
    }
    assert found == {
        "n": [row["n"] for row in kept],
        "meta.lang": [row["meta"] and row["meta"]["lang"] for row in kept],
        "text": [row["text"] for row in kept],
        "absent": [],
    }


def test_every_string_of_every_row(tmp_path):
    rows = [{"q": "a", "n": 1, "choices": ["b", "c"], "meta": {"note": "d"}}, {"q": "e"}]
    expected = [(0, "a"), (0, "b"), (0, "c"), (0, "d"), (1, "e")]
    files = {name: pack(rows) for name, pack in PACKERS.items()}
    files |= {"a.csv": "q,x,y,z\na,b,c,d\ne\n", "a.txt": EOT.join("abcd") + "\ne"}
    files["indented.json"] = json.dumps(rows, indent=1)
    corpus = Corpus(
        discover(
            [f"{write(tmp_path, files)}/*"], ReadOptions(), Runtime(tmp_path), columns=None
        ).sources
    )
    assert [list(strings(source, EOT, Runtime(Path()))) for source in corpus.sources] == [
        expected
    ] * len(files)
