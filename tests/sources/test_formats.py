"""The same documents, however they are stored and named."""

import codecs
import gzip
import io
import json
import random
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EOT, documents
from text_support import (
    COMPRESSORS,
    arrow,
    as_files,
    delimited,
    json_array,
    jsonl,
    parquet,
    read,
    read_file,
    refused,
    tar,
    wet,
    write,
    zipped,
)

from tokenmill import Tokenizer
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.sources.strings import strings

STORIES = [f"Story {i}." for i in range(400)]
ROWS = jsonl(STORIES)


def every_form(texts):
    """By name: the files, and the flags that they need."""
    half, lines = len(texts) // 2, "".join(f"{text}\n" for text in texts).encode()
    members = as_files([*texts[:-1], texts[-1] + EOT])
    forms = {
        "a.txt": "".join(text + EOT for text in texts).encode(),
        "a.jsonl": jsonl(texts),
        "a.json": json_array(texts),
        "indented.json": json_array(texts, indent=2, ensure_ascii=False),
        "strings.json": json.dumps(texts).encode(),
        "objects.json": "\n".join(json.dumps({"text": t}, indent=1) for t in texts).encode(),
        "strings.jsonl": "\n".join(map(json.dumps, texts)).encode(),
        "wrapped.json": json.dumps({"data": [{"text": text} for text in texts]}).encode(),
        "a.warc.wet.gz": wet(texts, gzip=True),
        "unnamed-wet": wet(texts),
        "a.csv": delimited(texts),
        "a.tsv": delimited(texts, delimiter="\t"),
        "a.parquet": parquet(texts),
        "a.parquet.gzip": parquet(texts, compression="gzip"),
        "a.parquet.gz": COMPRESSORS["gz"](parquet(texts)),
        "a.arrow": arrow(texts),
        "joined.arrow": arrow(texts[:half]) + arrow(texts[half:]),
        "a.feather": arrow(texts, pa.ipc.new_file, 5000, compression="lz4"),
        "views.arrow": arrow(pa.table({"text": pa.array(texts, pa.string_view())})),
        **{f"a.jsonl.{ending}": pack(jsonl(texts)) for ending, pack in COMPRESSORS.items()},
        "a.tar": tar(members),
        "a.tgz": COMPRESSORS["gz"](tar(members)),
        "a.zip": zipped(members),
        "rows.tar.xz": COMPRESSORS["xz"](
            tar({"b.parquet": parquet(texts[:half]), "a.json": json_array(texts[half:])})
        ),
        "rows.zip": zipped({"a.arrow": arrow(texts[:half]), "b.parquet": parquet(texts[half:])}),
        "nested.tar.zst": COMPRESSORS["zst"](
            tar({"a.zip": zipped({"a.jsonl.gz": gzip.compress(jsonl(texts))})})
        ),
        "bzip2.zip": zipped({"a.jsonl": jsonl(texts)}, zipfile.ZIP_BZIP2),
        "joined.tar": tar({"a.jsonl": jsonl(texts[:half])})
        + tar({"b.csv": delimited(texts[half:])}),
        "unnamed-parquet": parquet(texts),
        "unnamed-arrow": arrow(texts),
        "unnamed-archive": COMPRESSORS["bz2"](tar({"a.jsonl": jsonl(texts)}, tarfile.PAX_FORMAT)),
    }
    return {name: ({name: data}, []) for name, data in forms.items()} | {
        "folder": ({f"folder/{name}": data for name, data in members.items()}, []),
        "saved": (
            {"saved/data-00000-of-00001.arrow": arrow(texts), "saved/state.json": "{\n}"},
            [],
        ),
        "wiki_00": ({"wiki_00": gzip.compress(jsonl(texts))}, ["--column", "text"]),
        "rows.txt": ({"rows.txt": delimited(texts)}, ["--input-format", "csv"]),
        "lines": ({"lines": lines}, ["--separator", "line"]),
        "paragraphs": (
            {"paragraphs": lines.replace(b"\n", b"\r\n \r\n")},
            ["--separator", "paragraph"],
        ),
        "parts": ({"parts": "<>".join(texts)}, ["--separator", "<>"]),
        "bare.tsv": ({"bare.tsv": b"text\n" + lines}, ["--quoting", "none"]),
        "meta.jsonl": (
            {"meta.jsonl": jsonl([{"a": {"b": t}} for t in texts])},
            ["--column", "a.b"],
        ),
        "meta.pq": ({"meta.pq": parquet([{"a": {"b": t}} for t in texts])}, ["--column", "a.b"]),
    }


@pytest.mark.parametrize("count", [60, pytest.param(10_000, marks=pytest.mark.slow)])
def test_every_format_and_container_gives_the_same_arrays(cli, tmp_path, monkeypatch, count):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(25 * count))
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", str(100 * count))
    texts = ['"' + re.sub("[\n\t,]", "\\\\", text) for text in documents(count)]
    tokenizer = Tokenizer.train_from_iterator(texts[:60], vocab_size=300)
    tokenizer.save(tmp_path / "tokenizer")
    expected = [[*tokenizer.encode(text), 256] for text in texts]
    ids = np.concatenate(expected)
    for name, (files, flags) in every_form(texts).items():
        source, out = write(tmp_path, files) / name, tmp_path / "out.npy"
        cli("encode", source, "--tokenizer", tmp_path / "tokenizer", "-o", out, *flags)
        assert np.array_equal(np.load(out), ids), name
        assert np.diff(np.load(tmp_path / "out_offsets.npy")).tolist() == list(map(len, expected))


@pytest.mark.parametrize("name", ["-", "wiki_00", "a.jl", "a.jsonl-00000-of-00010"])
@pytest.mark.parametrize(
    "data", [ROWS, codecs.BOM_UTF8 + b"\r\n" + ROWS, json_array(STORIES)], ids=len
)
def test_rows_under_a_name_that_says_nothing(tmp_path, monkeypatch, name, data):
    def run(**options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return read("-", **options) if name == "-" else read_file(tmp_path, name, data, **options)

    rows = run(column="text")
    assert (rows.documents, rows.notices) == (STORIES, "")
    assert run().documents == STORIES
    assert len(run(input_format="text").documents) == 1


@pytest.mark.parametrize(
    "text",
    [
        f'{{"text": "The first document is JSON."}}\n{EOT}The second is not.',
        '{"text": "a line of JSON"}\nand a line of prose\n',
        "On the word, text, and its uses\nIt is short.\nIt is old.\n",
        "\x1b[31merror\x1b[0m at start\0\n" + "an ordinary line of a log\n" * 9,
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a"])
def test_text_that_only_resembles_rows_or_a_binary_is_text(tmp_path, name, text):
    assert read_file(tmp_path, name, text).documents == text.split(EOT)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(("name", "text"), [("a.txt", "Слово"), ("a.csv", "text\nСлово")])
def test_a_byte_order_mark_decides_the_encoding(tmp_path, name, text, encoding):
    for flags in ({}, {"encoding": "latin-1"}):
        assert read_file(tmp_path, name, text.encode(encoding), **flags).documents == ["Слово"]


@pytest.mark.parametrize(
    "text",
    [
        "BZh91AY",
        "PAR1 is a mark",
        "x" * 257 + "ustar",
        "%PDF- marks one",
        "{braces}",
        "a\0b",
        "[1] See",
    ],
)
def test_text_that_starts_like_a_format_is_text(tmp_path, text):
    outcome = read_file(tmp_path, "notes.db", text.replace("\0", " "))
    assert (outcome.documents, outcome.notices) == ([text.replace("\0", " ")], "")
    assert read_file(tmp_path, "notes", text).documents == [text]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.jsonl.lz4", pa.compress(ROWS, "lz4", asbytes=True), "a .lz4 file"),
        ("shard", pa.compress(ROWS, "lz4", asbytes=True), "a .lz4 file"),
        ("a.pdf", b"%PDF-1.4\n1 0 obj", "a .pdf file"),
        ("a.docx", zipped({"word/document.xml": b"<w/>"}), "a .docx file"),
        ("a.gz", gzip.compress(gzip.compress(ROWS)), "compressed twice"),
        ("a.zip", zipped({"a.txt": b"a", "b.pdf": b"%PDF-1.4"}), "b.pdf is a .pdf file"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0", "a .png file"),
        ("a.bin", random.Random(0).randbytes(5000), "control characters"),
        ("a.warc", "WARC/1.0\r\nWARC-Type: response\r\n", "is WARC"),
        ("wiki.xml.bz2", COMPRESSORS["bz2"](b'<mediawiki xmlns="x">\n<page>'), "is XML"),
        ("wiki_00", '<doc id="1" title="A">\nA\n</doc>', "is XML"),
        ("a.txt", r"{\rtf1\ansi A letter}", "is RTF"),
        ("a.txt", ROWS, "--input-format jsonl"),
        ("a.txt", json_array(STORIES * 9, indent=1), "--input-format json "),
        ("a.txt", delimited(STORIES), "--input-format csv"),
        ("a.txt", b"Export\n\n" + delimited(STORIES, delimiter="\t"), "--input-format tsv"),
        ("a.txt", "text\none\ntwo\n", "--input-format csv"),
        ("shard", jsonl([{"body": "a"}]), "--column"),
        (
            "a.parquet",
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n",
            "git lfs pull",
        ),
        (
            "a.txt",
            f"version https://git-lfs.github.com/spec/v1\r\noid sha256:{'a' * 64}\r\nsize 1",
            "git lfs pull",
        ),
        ("a.txt", "one two".encode("utf-16-be"), "--encoding utf-16"),
        ("a.txt", ("Слово и дело\n" * 9).encode("utf-16-le"), "--encoding utf-16"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
@pytest.mark.parametrize("errors", ["strict", "replace"])
def test_what_is_not_read_is_refused_by_name(tmp_path, name, data, words, errors):
    message = refused(read_file, tmp_path, name, data, errors=errors)
    assert name in message and words in message and "--errors" not in message


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_every_compressed_stream_is_read_and_nothing_else_may_follow(tmp_path, ending):
    first, second = (COMPRESSORS[ending](jsonl(part)) for part in (STORIES[:9], STORIES[9:]))
    padding, name = b"" if ending == "zst" else bytes(4), f"a.jsonl.{ending}"
    assert read_file(tmp_path, name, first + padding + second + padding).documents == STORIES
    for rest in (b"?" + second[1:], second[:3], second[:-1], second + b"more"):
        assert name in refused(read_file, tmp_path, name, first + rest)


def test_joined_files_keep_their_byte_order_marks_out_of_the_text(tmp_path):
    for name, pack in (("a.jsonl", jsonl), ("a.json", json_array)):
        data = b"".join(codecs.BOM_UTF8 + pack(part) for part in (STORIES[:9], STORIES[9:]))
        assert read_file(tmp_path, name, data).documents == STORIES


@pytest.mark.parametrize("pack", [jsonl, json_array, parquet, arrow])
def test_nested_columns(tmp_path, pack):
    rows = [
        {"doc": {"text": "a", "in": {"most": "x"}}},
        {"doc": None},
        {"doc": {"text": None, "in": None}},
    ]
    for column, texts in (("doc.text", ["a"]), ("doc.in.most", ["x"])):
        outcome = read_file(tmp_path, "a", pack(rows), column=column)
        assert (outcome.documents, outcome.log["null_rows"]) == (texts, 2)
    both = [{"doc": {"text": "nested"}, "doc.text": "named so"}]
    assert read_file(tmp_path, "a", pack(both), column="doc.text").documents == ["named so"]
    assert "'doc.text'" in refused(read_file, tmp_path, "a", pack(rows), column="doc.body")


@pytest.mark.parametrize("options", [{}, {"write_page_index": True, "use_dictionary": False}])
def test_parquet_files_joined_by_cat_are_refused(tmp_path, options):
    short, long = (parquet([f"{word} {i}" for i in range(50)], **options) for word in ("a", "long"))
    for joined in (short + long, long + short, short * 3):
        assert "joined end to end" in refused(read_file, tmp_path, "a.parquet", joined)
    alone = parquet(["PAR1PAR1"], compression="none", **options)
    assert read_file(tmp_path, "a.parquet", alone).documents == ["PAR1PAR1"]


def test_feather_files_joined_by_cat_are_refused(tmp_path):
    first, second = (arrow([word] * 3, pa.ipc.new_file) for word in ("one", "two"))
    for joined in (first + second, first + arrow(["stream"]) + second):
        assert "joined end to end" in refused(read_file, tmp_path, "a.feather", joined)
    long, empty = arrow(STORIES, pa.ipc.new_file, 7), arrow([], pa.ipc.new_file)
    for joined in (long + first, first + long, long + empty):
        assert "joined end to end" in refused(read_file, tmp_path, "a.feather", joined)
    texts = ["\0ARROW1", "ARROW1ARROW1"]
    assert read_file(tmp_path, "a.feather", arrow(texts, pa.ipc.new_file)).documents == texts


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_joined_files_are_refused_by_a_limit_and_as_a_benchmark(tmp_path, name):
    pack = parquet if name == "a.parquet" else lambda texts: arrow(texts, pa.ipc.new_file)
    joined = pack(["one"]) + pack(["two"])
    assert "joined end to end" in refused(read_file, tmp_path, name, joined, limit=1000)
    (source,) = discover([str(tmp_path / name)], ReadOptions(), Runtime(tmp_path)).sources
    assert "joined end to end" in refused(list, strings(source, EOT, Runtime(Path())))


def plainly_separated(text, separator):
    if separator == "line":
        parts = re.split("\r\n|\r|\n", text)
    elif separator == "paragraph":
        marked = "".join(
            line if line.strip() else "\0" for line in re.findall("[^\r\n]*(?:\r\n|\r|\n|$)", text)
        )
        parts = [part.rstrip("\r\n") for part in marked.split("\0")]
    else:
        parts = text.split(separator)
    return [part for part in parts if part.strip()]


@given(
    st.lists(st.sampled_from([*"\n\r\n =a\t\u3000\x85é", "\r\n", "\n\n", "==", "a=a"])).map(
        "".join
    ),
    st.sampled_from(["line", "paragraph", "==", "a=a", "\n\n", "é"]),
    st.integers(1, 9),
)
def test_separated_text_is_the_same_wherever_blocks_end(
    tmp_path, monkeypatch, text, separator, size
):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(size))
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", str(2 * size + 1))
    found = read_file(tmp_path, "a.txt", f"{text}.", separator=separator).documents
    assert found == plainly_separated(re.sub("\r\n?", "\n", f"{text}."), separator)
    kept = read(tmp_path / "a.txt", separator=separator, newlines="keep").documents
    assert kept == plainly_separated(f"{text}.", separator)


@pytest.mark.slow
def test_a_parquet_page_that_is_larger_than_the_cap_gets_a_notice(tmp_path):
    texts = [f"{i} " + "long " * 30_000 for i in range(800)]
    for rows, is_said in ((1024, True), (16, False)):
        data = parquet(texts, use_dictionary=False, write_batch_size=rows)
        notices = read_file(tmp_path, "a.pq", data, max_memory=256_000_000).notices
        assert ("pages too large" in notices) == is_said


def test_parquet_has_the_same_small_blocks_under_any_cap(tmp_path):
    data = parquet(["short"] * 5000 + ["long " * 30_000] * 80)
    tight, roomy = (
        read_file(tmp_path, "a.pq", data, max_memory=cap).blocks for cap in (256_000_000, 1 << 34)
    )
    assert [block.text for block in tight] == [block.text for block in roomy]
    assert max(len(block.text) for block in tight) < 5 << 20


TWO_ROWS = [{"n": 1, "text": "a"}, {"n": 2, "text": "b"}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "export"])
@pytest.mark.parametrize(
    "table",
    [
        {"version": 1, "data": TWO_ROWS, "more": None},
        {"result": {"items": TWO_ROWS}, "links": [{"href": "x"}]},
        {"n": [1, 2], "text": ["a", "b"]},
        {"n": {"0": 1, "1": 2}, "text": {"0": "a", "1": "b"}},  # pandas' default, and its others
        {"0": TWO_ROWS[0], "1": TWO_ROWS[1]},
        {"columns": ["n", "text"], "index": [0, 1], "data": [[1, "a"], [2, "b"]]},
        {"schema": {"fields": [{"name": "n"}, {"name": "text"}]}, "data": TWO_ROWS},
    ],
)
def test_one_json_object_may_hold_the_table(tmp_path, table, name, indent):
    outcome = read_file(tmp_path, name, json.dumps(table, indent=indent), columns=["n"])
    assert (outcome.documents, list(outcome.blocks[0].columns["n"])) == (["a", "b"], [1, 2])


def test_the_advice_on_a_json_object_leads_to_its_rows(tmp_path):
    splits = json.dumps({"train": TWO_ROWS, "test": [{"text": "c"}]})
    assert "--column train.text" in refused(read_file, tmp_path, "a.json", splits)
    assert read(tmp_path / "a.json", column="test.text").documents == ["c"]
    assert "(it has 'body')" in refused(read_file, tmp_path, "a.json", '{"data": [{"body": "a"}]}')
    assert "--input-format json" in refused(read_file, tmp_path, "a.jsonl", '{"text": ["a"]}')
    assert read(tmp_path / "a.jsonl", input_format="json").documents == ["a"]
    assert read_file(tmp_path, "a.json", '{"0": "a", "1": "b"}').documents == ["a", "b"]
    one = json.dumps({"text": "a", "replies": TWO_ROWS})
    assert read_file(tmp_path, "a.json", one).documents == ["a"]


def test_a_page_of_wet_has_its_headers_as_columns(tmp_path):
    names = ["WARC-Target-URI", "target_uri", "absent"]
    (block,) = read_file(tmp_path, "a.wet", wet(["one\r\n", "two"]), columns=names).blocks
    assert block.texts() == [b"one\r\n", b"two"] and list(block.columns) == names[:2]
    assert list(block.columns["target_uri"]) == [f"https://example.org/{i}" for i in range(2)]
    assert "row 2 is not valid" in refused(read_file, tmp_path, "a.wet", wet(["a", b"\xff"]))
    assert read(tmp_path / "a.wet", errors="replace").documents == ["a", "\ufffd"]
    assert "'resource' records" in refused(read_file, tmp_path, "a.wet", wet("a", "resource"))


def test_wet_whose_length_leaves_out_a_pages_last_line_is_refused(tmp_path):
    content = wet(["one\ntwo", "three"]).replace(b"Content-Length: 7", b"Content-Length: 3")
    assert "not as long as its header says" in refused(read_file, tmp_path, "a.wet", content)


def test_wet_that_is_cut_short_is_refused(tmp_path):
    data = wet(["one", "two"])
    for stop in range(data.rindex(b"WARC/1") + 1, len(data) - 3, 3):
        assert "record 3" in refused(read_file, tmp_path, "a.wet", data[:stop])
    assert "record 2" in refused(read_file, tmp_path, "a.wet", data.replace(b"one", b"one more"))
