"""Every kind of source gives the ids that the design promises, however it was saved."""

import codecs
import csv
import gzip
import io
import json
import lzma
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pyzstd
from support import EOT, documents, hf_encoder, snapshot, tokenmill, write_corpus

from tokenmill import Tokenizer, limits

pytestmark = pytest.mark.usefixtures("small_blocks")

ROWS = [*documents(150, seed=3), f'a "quoted", {EOT} spelling; stays\ntext', "long " * 2000]
TEXT = EOT.join(documents(150, seed=4)) + EOT + "\n\n"
PACKERS = {"": bytes, ".gz": gzip.compress, ".XZ": lzma.compress, ".zst": pyzstd.compress}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    Tokenizer.train(write_corpus(folder.parent / "sources.txt"), 500).save(folder)
    return folder


@pytest.fixture(scope="module")
def hf(folder):
    return hf_encoder(folder / "tokenizer.json")


@pytest.fixture(scope="module")
def row_ids(folder):
    tokenizer = Tokenizer.load(folder)
    plain = Tokenizer(tokenizer.vocab, tokenizer.merges)
    return [[*plain.encode(row), 256] for row in ROWS]


@pytest.fixture
def encode(cli, folder, tmp_path):
    """Writes the files, encodes them, and gives the ids or else the error."""

    def run(files, *flags, status=0, names=None):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        before = snapshot(tmp_path)
        sources = [tmp_path / name for name in names or files]
        run.printed = cli(
            "encode",
            *sources,
            "--tokenizer",
            folder,
            "-o",
            tmp_path / "out.npy",
            *flags,
            status=status,
        )
        if status:
            assert snapshot(tmp_path) == before
            return run.printed.err
        run.offsets = np.load(tmp_path / "out_offsets.npy")
        return np.load(tmp_path / "out.npy").tolist()

    return run


def as_jsonl(rows, key="text", end="\n"):
    return "".join(
        json.dumps({"id": i, key: row}, ensure_ascii=i % 2) + end for i, row in enumerate(rows)
    )


def as_csv(rows, header=("id", "text"), **dialect):
    out = io.StringIO(newline="")
    csv.writer(out, **dialect).writerows([header, *enumerate(rows)])
    return out.getvalue()


def as_parquet(column, name="text"):
    out = io.BytesIO()
    pq.write_table(pa.table({name: column}), out, row_group_size=20)
    return out.getvalue()


@pytest.mark.parametrize("threads", [1, 3, 8])
@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.usefixtures("many_cpus")
def test_a_text_file_is_one_string(encode, hf, suffix, threads):
    ids = encode(
        {f"t.txt{suffix}": PACKERS[suffix](codecs.BOM_UTF8 + TEXT.encode())}, "--threads", threads
    )
    assert ids == hf(TEXT)
    assert encode.offsets.dtype == np.uint64
    assert encode.offsets.tolist() == [0, *(np.flatnonzero(np.array(ids) == 256) + 1), len(ids)]


def test_every_block_boundary(encode, hf, monkeypatch):
    text = f"it's  a\n\n b{EOT}{EOT} 中文，123x\n.\ny{EOT}\n"
    for size in range(1, len(text.encode()) + 1):
        monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(size))
        monkeypatch.setenv("TOKENMILL_PIECE_BYTES", str(size + 3))
        assert encode({"t.txt": text, "u.txt": text[:9]}) == hf(text[:-1]) + hf(text[:9] + EOT)


def test_each_file_ends_with_one_separator(encode, hf):
    files = {
        "d/1.txt": "one",
        "d/2.txt": f"two{EOT} \n",
        "d/3.txt": "",
        "d/sub/4.txt": "four\n",
        "d/.hidden": "no",
    }
    expected = hf(f"one{EOT}two{EOT}four\n{EOT}")
    assert encode(files, names=["d"]) == encode({}, names=["d/**/*.txt"]) == expected


@pytest.mark.usefixtures("many_cpus")
def test_many_packed_files_run_in_lanes(encode, hf):
    texts = documents(9, seed=8)
    files = {f"{i}.txt.gz": gzip.compress(text.encode()) for i, text in enumerate(texts)}
    assert encode(files, "--threads", 16) == hf(EOT.join(texts) + EOT)
    assert len(encode.offsets) == 10


@pytest.mark.parametrize(
    ("name", "data"),
    {
        "r.jsonl": as_jsonl(ROWS),
        "r.jsonl.gz": gzip.compress(as_jsonl(ROWS).encode()),
        "windows.JSONL": "\ufeff\r\n" + as_jsonl(ROWS, "Text", "\r\n\r\n").rstrip(),
        "r.csv": as_csv(ROWS),
        "excel.csv": "\ufeffsep=;\r\n;\r\n"
        + as_csv(ROWS, ("ID", " Text"), delimiter=";")
        + ";\r\n\r\n",
        "r.tsv.xz": lzma.compress(as_csv(ROWS, delimiter="\t").encode()),
        "r.parquet": as_parquet(ROWS),
        "dictionary.parquet": as_parquet(pa.array(ROWS).dictionary_encode(), "TEXT"),
    }.items(),
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_row_is_a_document(encode, row_ids, name, data):
    assert encode({name: data}) == [i for row in row_ids for i in row]
    assert np.diff(encode.offsets).tolist() == list(map(len, row_ids))


def test_a_space_after_each_separator_is_not_text(encode, hf):
    assert encode({"r.csv": 'id, text\n1, one\n2, " two, three"\n'}) == hf(
        f"one{EOT} two, three{EOT}"
    )
    assert encode({"r.csv": "id,text\n1, one\n"}) == hf(f" one{EOT}")


def test_an_ascii_terminal_shows_any_token(folder):
    assert (
        "\\u6771"
        in tokenmill(
            "show", "東京", "--tokenizer", folder, env={"PYTHONIOENCODING": "ascii"}
        ).stdout
    )


def test_crlf_is_folded_or_kept(encode, hf):
    text = TEXT.replace("\n", "\r\n")
    assert encode({"t.txt": text}, "--newlines", "keep") == hf(text)
    assert encode({"t.txt": text}) == hf(TEXT)
    assert f"changed {TEXT.count(chr(10)):,} line ends to LF" in encode.printed.out
    assert encode({"t.jsonl": as_jsonl(["a\r\nb"])}) == hf(f"a\r\nb{EOT}")
    assert encode({"t.jsonl": as_jsonl(["a\r\nb"])}, "--newlines", "lf") == hf(f"a\nb{EOT}")


def test_other_encodings(encode, hf):
    assert encode({"t.txt": TEXT.encode("utf-16-be")}, "--encoding", "UTF-16BE") == hf(TEXT)
    assert encode({"t.txt": b"ok\xffok"}, "--errors", "replace") == hf(f"ok\ufffdok{EOT}")


def test_a_pipe_is_read_once(folder, hf, tmp_path, cli):
    tokenmill("encode", "-", "--tokenizer", folder, "-o", tmp_path / "a.npy", input=TEXT)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[TEXT.encode()]).start()
    cli("encode", tmp_path / "pipe", "--tokenizer", folder, "-o", tmp_path / "b.npy")
    assert np.load(tmp_path / "a.npy").tolist() == np.load(tmp_path / "b.npy").tolist() == hf(TEXT)


def test_a_limit_ends_on_a_document(encode, hf, row_ids):
    data = TEXT.encode()
    end = data.rfind(EOT.encode(), 0, 5000) + len(EOT)
    assert encode({"t.txt.gz": gzip.compress(data)}, "--limit", "5kB") == hf(data[:end].decode())
    limit = len("".join(ROWS[:8]).encode()) - 1
    assert encode({"r.jsonl": as_jsonl(ROWS)}, "--limit", limit) == [
        i for row in row_ids[:7] for i in row
    ]
    assert encode({"d/1": "one", "d/2": "two", "d/3": "three"}, "--limit", 8, names=["d"]) == hf(
        f"one{EOT}two{EOT}"
    )
    assert encode({"one.txt": "one two three"}, "--limit", 9) == hf(f"one two{EOT}")
    assert "raise the limit" in encode({"r.jsonl": as_jsonl(ROWS)}, "--limit", 1, status=2)


GOOD = as_jsonl(ROWS[:40])


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("t.txt", b"", ["empty"]),
        ("t.txt", codecs.BOM_UTF8, ["no text"]),
        ("t.txt", b"ok\xffok", ["offset 2", "--encoding", "--errors replace"]),
        ("t.txt", b"ok " * 9000 + b"\xe4\xb8", ["offset 27000"]),
        ("t.txt.gz", gzip.compress(b"ok " * 9000 + b"\xff"), ["offset 27000"]),
        ("t.txt.gz", gzip.compress(TEXT.encode())[:-99], ["not a whole gzip"]),
        ("t.txt.xz", lzma.compress(TEXT.encode())[:-99], ["not a whole xz"]),
        ("t.txt.zst", pyzstd.compress(TEXT.encode())[:-99], ["not a whole zstd"]),
        ("t.txt.gz", b"plain", ["not a whole gzip"]),
        ("r.jsonl", as_jsonl(ROWS, "content"), ["no column 'text'", "'content'", "--column"]),
        ("r.jsonl", GOOD + '{"text": "cut\n' + GOOD, ["line 41"]),
        ("r.jsonl", GOOD + '{"text": 7}\n', ["line 41"]),
        ("r.jsonl", GOOD + '{"other": "x"}\n', ["line 41", "no column"]),
        ("r.jsonl", GOOD + '{"text": "\\ud800"}\n', ["line 41", "surrogate"]),
        ("r.jsonl", GOOD + '{"text": "\\udc00"}\n', ["line 41", "surrogate"]),
        ("r.jsonl", GOOD + "null\n", ["line 41"]),
        ("r.jsonl", GOOD + '{"text": "a", "text": "b"}\n', ["line 41", "two columns"]),
        ("r.jsonl", GOOD + f'{{"text": "a", "x": {"[" * 100}{"]" * 100}}}', ["line 41", "100"]),
        ("r.jsonl", b'{"text": "a"}\n{"text": "\xff"}\n', ["offset 24", "--encoding"]),
        ("r.jsonl", "\n\n", ["no text"]),
        ("r.json", '[\n{"text": "a"},\n{"text": 1}]', ["line 3", "--bad-rows skip"]),
        ("r.json", '[\n{"text": "a"}\n{"text": "b"}]', ["line 3", "broken"]),
        ("r.json", '[\n{"text": "a"},\n{"text": "b"}', ["line 3", "cut short"]),
        ("r.json", '[{"text": "a"}] more', ["offset 16", "broken"]),
        ("r.csv", "id,body\n1,a\n", ["no column 'text'", "'body'"]),
        ("r.csv", 'id,text\n1,a\n2,"open\n3,b\n', ["line 3"]),
        ("r.csv", "id,text\n1,a\n2,b,c\n", ["line 3", "3 fields"]),
        ("r.csv", b"id,text\n1,caf\xe9\n", ["offset 13", "--encoding"]),
        ("r.csv", "id,text\n", ["no text"]),
        ("r.parquet", as_parquet(ROWS, "body"), ["no column 'text'"]),
        ("r.parquet", as_parquet([1, 2]), ["int64"]),
        ("r.parquet", as_parquet([b"a", None, b"\xff"]), ["row 3", "UTF-8"]),
        ("r.parquet", as_parquet(ROWS)[:-9], ["Parquet"]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_bad_input_is_named_and_nothing_is_written(encode, name, data, words):
    error = encode(
        {"good.txt": "fine", name: data} if "no text" not in words else {name: data}, status=2
    )
    assert all(word in error for word in [name, *words]), error


def test_missing_sources(encode):
    assert "no such file" in encode({}, names=["gone.txt"], status=2)
    assert "matches no files" in encode({}, names=["*.md"], status=2)


def test_limits_are_refused_by_name(encode, monkeypatch):
    monkeypatch.setattr(limits, "PRE_TOKEN_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "ROW_BYTES", 1 << 20)
    huge = "a" * (3 << 20)
    assert "pre-token at offset" in encode({"t.txt": huge}, status=2)
    for name, data in (
        ("r.jsonl", as_jsonl([huge])),
        ("r.csv", as_csv([huge])),
        ("r.parquet", as_parquet([huge])),
    ):
        assert "limit of 1 MiB" in encode({name: data}, status=2)


def test_a_pre_token_too_large_for_the_cap_names_it(encode):
    assert "--max-memory" in encode({"t.txt": "a" * 6_000_000}, "--max-memory", "256MB", status=2)


def test_encode_replaces_only_its_own_output(encode, tmp_path):
    np.save(tmp_path / "out.npy", np.arange(3, dtype=np.uint16))
    assert "--force" in encode({"t.txt": "one"}, status=2)
    assert encode({"t.txt": "one"}, "--force") != encode({"t.txt": "two"})


@pytest.mark.parametrize("flags", [[], ["--shard-tokens", 1000]])
def test_decode_gives_the_source_back(cli, folder, tmp_path, flags):
    source, array, back = tmp_path / "t.txt", tmp_path / "t.npy", tmp_path / "back.txt"
    source.write_bytes((TEXT + "\r\n\0").encode())
    cli("encode", source, "--tokenizer", folder, "-o", array, "--newlines", "keep", *flags)
    cli("decode", array, "--tokenizer", folder, "-o", back)
    assert back.read_bytes() == source.read_bytes()
    back.write_text("mine")
    assert "--force" in cli("decode", array, "--tokenizer", folder, "-o", back, status=2).err


def test_decode_refuses_a_damaged_or_foreign_array(cli, folder, tmp_path):
    array = tmp_path / "a.npy"
    np.save(array, np.array([1, 2, 9999]))
    assert "id 9999 at position 2" in cli("decode", array, "--tokenizer", folder, status=2).err
    array.write_bytes(array.read_bytes()[:-1])
    assert "damaged" in cli("decode", array, "--tokenizer", folder, status=2).err
