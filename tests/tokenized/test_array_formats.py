"""Each format is read back as its trainer reads it, with the checks that the trainer makes."""

import json
import os
import random
import struct
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EOT, documents, hf_encoder, refusal, tokenmill, write_corpus

from tokenmill import InputError, _kernel, limits, options
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized import exports as formats
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.exports import check_format, export_array
from tokenmill.tokenized.exports import export as shared
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.model import Model

END = 256


def read_nanogpt(path):
    return np.memmap(path, dtype=np.uint16, mode="r").tolist()


def read_llmc(path, magic=20240520, version=1, dtype="<u2"):
    header = np.fromfile(path, "<i4", 256)
    assert header[:2].tolist() == [magic, version]
    assert header[2] > 0 and not header[3:].any()
    assert path.stat().st_size == 1024 + header[2] * np.dtype(dtype).itemsize
    return np.fromfile(path, dtype, offset=1024).tolist()


def read_megatron(prefix):
    """The documents, fetched through the index."""
    data = Path(f"{prefix}.bin").read_bytes()
    with open(f"{prefix}.idx", "rb") as index:
        assert index.read(9) == b"MMIDIDX\x00\x00"
        assert int.from_bytes(index.read(8), "little") == 1
        dtype = {4: np.int32, 8: np.uint16}[index.read(1)[0]]
        sequences, entries = struct.unpack("<QQ", index.read(16))
        lengths = np.frombuffer(index.read(4 * sequences), "<i4")
        pointers = np.frombuffer(index.read(8 * sequences), "<i8")
        assert np.frombuffer(index.read(), "<i8").tolist() == list(range(entries))
    assert entries == sequences + 1
    assert lengths.sum() * dtype().itemsize == len(data)
    places = zip(lengths, pointers, strict=True)
    return [np.frombuffer(data, dtype, count, start).tolist() for count, start in places]


def joined(lists):
    return [item for items in lists for item in items]


def model_of(size=257):
    vocab = {byte: bytes([byte]) for byte in range(256)}
    return Model(vocab | {size - 1: b"last", END: EOT.encode()}, [], {EOT: END})


class Notices(Reporter):
    def __init__(self):
        self.heard = []

    def notice(self, message):
        self.heard.append(message)


def export(format, docs, folder, model=None, name="x.bin", dtype=None, offsets=None, **options):
    model = model or model_of()
    np.save(folder / "ids.npy", np.array(joined(docs), dtype or f"<u{model.id_bytes}"))
    np.save(folder / "offsets.npy", np.array(offsets or np.cumsum([0, *map(len, docs)]), "<u8"))
    arrays = [NpyFiles([folder / name]) for name in ("ids.npy", "offsets.npy")]
    options["runtime"] = Runtime(folder, reporter=options.pop("reporter", Reporter()))
    return export_array(
        format,
        TokenArray({"ids": arrays[0]}, arrays[1], separators=0),
        model,
        folder / "out" / name,
        **options,
    )


@given(
    texts=st.lists(st.lists(st.integers(0, 255), max_size=6), max_size=6),
    last=st.lists(st.integers(0, 255), min_size=1, max_size=6),
    is_closed=st.booleans(),
    shard=st.integers(1, 12),
    block=st.integers(1, 9),
)
def test_each_format_keeps_its_convention_across_blocks(texts, last, is_closed, shard, block):
    closed = [[*text, END] for text in (*texts, last)]
    docs = closed if is_closed else [*closed[:-1], last]
    with tempfile.TemporaryDirectory() as name, patch.object(shared, "BLOCK", block):
        folder = Path(name)
        assert read_nanogpt(*export("nanogpt", docs, folder)) == joined(docs)

        export("megatron", docs, folder)
        assert read_megatron(folder / "out/x") == closed

        shards = [read_llmc(path) for path in export("llmc", docs, folder, shard_tokens=shard)]
        assert joined(shards) == joined([END, *text] for text in (*texts, last))
        assert all(len(full) == shard for full in shards[:-1])
        assert shard <= len(shards[-1]) < 2 * shard or len(shards) == 1


def test_megatron_counts_end_of_text_and_points_in_bytes(tmp_path):
    data, index = export("megatron", [[1, 2, END], [3, 4, 5, END]], tmp_path)
    assert data.stat().st_size == 14
    assert struct.unpack("<2i2q3q", index.read_bytes()[34:]) == (3, 4, 0, 6, 0, 1, 2)


@pytest.mark.parametrize(("size", "width"), [(65_499, 2), (65_500, 4), (70_001, 4)])
def test_megatron_widens_where_its_own_script_does(tmp_path, size, width):
    docs = [[size - 1, END], [7, END]]
    data, _ = export("megatron", docs, tmp_path, model_of(size))
    assert data.stat().st_size == 4 * width
    assert read_megatron(tmp_path / "out/x") == docs


def test_llmc_holds_wide_ids_under_the_other_magic(tmp_path):
    notices = Notices()
    (shard,) = export("llmc", [[70_000, END]], tmp_path, model_of(70_001), reporter=notices)
    assert read_llmc(shard, 20240801, 7, "<u4") == [END, 70_000]
    assert "train_llama3.py" in notices.heard[0]


def test_nanogpt_takes_the_greatest_uint16_and_no_more(tmp_path):
    assert read_nanogpt(*export("nanogpt", [[65_535]], tmp_path, model_of(65_536))) == [65_535]
    with pytest.raises(InputError, match="only uint16"):
        check_format("nanogpt", model_of(65_537), None, has_mask=False)


@pytest.mark.parametrize("format", ["nanogpt", "llmc", "megatron"])
def test_an_id_never_wraps_around(tmp_path, format):
    with pytest.raises(InputError, match="the id 70,000 does not fit"):
        export(format, [[70_000, END]], tmp_path, dtype="<u4")


def test_a_length_never_wraps_around(tmp_path):
    with pytest.raises(InputError, match="length of 2,147,483,648 does not fit"):
        export("megatron", [[1, END]], tmp_path, offsets=[0, 1 << 31])


@pytest.mark.parametrize(
    ("size", "most"), [(257, 2**30 - 2**19 - 513), (70_001, 2**29 - 2**19 - 257)]
)
def test_an_llmc_shard_stays_under_2_gib(size, most):
    check_format("llmc", model_of(size), most, has_mask=False)
    with pytest.raises(InputError, match="cannot seek past 2 GiB"):
        check_format("llmc", model_of(size), most + 1, has_mask=False)


def test_too_many_shards_and_no_tokens_are_refused(tmp_path):
    with pytest.raises(InputError, match="larger shard_tokens"):
        export("llmc", [[1] * limits.SHARDS], tmp_path, shard_tokens=1)
    with pytest.raises(InputError, match="no token"):
        export("llmc", [], tmp_path)


@pytest.mark.parametrize(
    ("format", "shard", "notice"),
    [
        ("llmc", 600_000, None),
        ("llmc", 400_000, None),
        ("llmc", 200_000, "raise --shard-tokens"),
        ("llmc", None, None),
        ("parquet", 600_000, None),
        ("megatron", 9, "no shards"),
    ],
)
def test_notices_about_shards(tmp_path, format, shard, notice):
    notices = Notices()
    export(format, [[1] * 600_010], tmp_path, shard_tokens=shard, reporter=notices)
    assert [notice in heard for heard in notices.heard] == ([True] if notice else [])


@pytest.mark.parametrize(
    ("remainder", "sizes"),
    [(5, [600_005]), (2**19, [600_000 + 2**19]), (2**19 + 1, [600_000, 2**19 + 1])],
)
def test_a_last_shard_that_llmc_would_refuse_joins_the_one_before(tmp_path, remainder, sizes):
    shards = export("llmc", [[1] * (599_999 + remainder)], tmp_path, shard_tokens=600_000)
    assert [len(read_llmc(shard)) for shard in shards] == sizes


def test_a_lone_validation_shard_that_is_shorter_than_a_batch_gets_a_notice(tmp_path):
    notices = Notices()
    export("llmc", [[1] * 15_000], tmp_path, name="x_val.bin", split="valid", reporter=notices)
    (notice,) = notices.heard
    assert "x_val_000000.bin holds 15,001 tokens" in notice and "--holdout" in notice


def test_every_split_gets_files_of_its_own(tmp_path):
    export("nanogpt", [[1, END]], tmp_path)
    array = TokenArray(
        {"ids": NpyFiles([tmp_path / "ids.npy"])}, NpyFiles([tmp_path / "offsets.npy"]), 1
    )
    splits = dict.fromkeys(["valid", "val", "test"], array)
    for format in formats.FORMATS[1:]:
        written = formats.export_corpus(
            format, "a", splits, model_of(), tmp_path, shard_tokens=None, runtime=Runtime(tmp_path)
        )
        assert len({paths[0] for paths in written.values()}) == 3


def test_a_tokenizer_without_special_tokens_gets_no_separator(tmp_path):
    bare = Model({byte: bytes([byte]) for byte in range(256)}, [])
    assert read_llmc(*export("llmc", [[1, 2]], tmp_path, bare)) == [1, 2]
    export("megatron", [[1, 2]], tmp_path, bare)
    assert read_megatron(tmp_path / "out/x") == [[1, 2]]


@pytest.mark.parametrize(
    ("format", "target", "names"),
    [
        ("nanogpt", "train.dat", ["train.dat"]),
        ("llmc", "web_val.BIN", ["web_val_000000.bin"]),
        ("megatron", "web.v2", ["web.v2.bin", "web.v2.idx"]),
        ("megatron", "web.idx", ["web.bin", "web.idx"]),
    ],
)
def test_names_follow_the_target(tmp_path, format, target, names):
    assert [path.name for path in export(format, [[1, END]], tmp_path, name=target)] == names


def test_an_unknown_format_is_answered_with_the_nearest():
    with pytest.raises(InputError, match="did you mean 'llmc'"):
        options.make(formats.OutputOptions, {"format": "llm.c"})


def test_importing_the_formats_leaves_numpy_out():
    script = "import sys, tokenmill.tokenized.exports; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    tokenmill("train", write_corpus(folder / "a.txt"), "--vocab-size", 400, "-o", folder / "tok")
    return folder / "tok"


def test_encode_writes_rows_in_each_format(tmp_path, tokenizer):
    texts = documents(40, seed=1)
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    ids = list(map(hf_encoder(tokenizer / "tokenizer.json"), texts))
    encode = ("encode", rows, "--tokenizer", tokenizer, "--format")

    tokenmill(*encode, "nanogpt", "-o", tmp_path / "a/train.bin")
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["train.bin"]
    assert read_nanogpt(tmp_path / "a/train.bin") == joined([*doc, END] for doc in ids)

    tokenmill(*encode, "megatron", "-o", tmp_path / "b/web_text_document")
    assert read_megatron(tmp_path / "b/web_text_document") == [[*doc, END] for doc in ids]

    tokenmill(*encode, "llmc", "--shard-tokens", 1000, "-o", tmp_path / "c/web_train.bin")
    shards = [read_llmc(path) for path in sorted(tmp_path.glob("c/web_train_*.bin"))]
    assert len(shards[0]) == 1000 and joined(shards) == joined([END, *doc] for doc in ids)


@pytest.mark.parametrize(
    ("name", "formats"),
    [
        *((name, []) for name in ("train.bin", "A.BIN", "a.idx", "a.parquet", "a.pt", "a.npy.gz")),
        ("a.npy", ["nanogpt"]),
        ("a.bin", ["parquet"]),
        ("a.parquet", ["llmc"]),
        ("a.bin", ["llmc", "nanogpt"]),
    ],
)
def test_encode_refuses_a_name_that_promises_another_format(
    cli, tmp_path, tokenizer, name, formats
):
    source = write_corpus(tmp_path / "a.txt", 3)
    flags = ["--tokenizer", tokenizer, "-o", tmp_path / name, *(f"--format={f}" for f in formats)]
    assert "--format" in cli("encode", source, *flags, status=2).err
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("name", "flags"), [("ids.v2", []), ("a.bin", ["--format", "npy"])])
def test_npy_goes_under_a_neutral_name_or_on_request(cli, tmp_path, tokenizer, name, flags):
    source = write_corpus(tmp_path / "a.txt", 3)
    cli("encode", source, "--tokenizer", tokenizer, "-o", tmp_path / name, *flags)
    assert np.load(tmp_path / name)[-1] == END


@pytest.mark.parametrize("command", ["encode", "build"])
def test_megatrons_documents_end_with_the_eos_token_that_it_looks_for(cli, tmp_path, command):
    source, chat = write_corpus(tmp_path / "a.txt", 50), tmp_path / "chat"
    specials = ("--special-token", EOT, "--special-token", "<|im_end|>")
    cli("train", source, "--vocab-size", 270, *specials, "-o", chat)
    (chat / "tokenizer_config.json").write_text('{"eos_token": {"content": "<|im_end|>"}}')
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents(200)))
    run = (command, rows, "--tokenizer", chat, "--format", "megatron", "-o", tmp_path / "out")
    assert "--eos '<|im_end|>'" in cli(*run, status=2).err
    assert not list(tmp_path.rglob("*.npy"))
    cli(*run, "--eos", "<|im_end|>")
    index = min(tmp_path.rglob("*.idx"))
    assert {document[-1] for document in read_megatron(index.with_suffix(""))} == {END + 1}


def test_encode_refuses_huge_llmc_shards(tmp_path, tokenizer):
    source = write_corpus(tmp_path / "a.txt", 3)
    flags = ("--format", "llmc", "--shard-tokens", 2**30, "-o", tmp_path / "x.bin")
    assert "2 GiB" in refusal("encode", source, "--tokenizer", tokenizer, *flags)
    assert list(tmp_path.iterdir()) == [source]


def test_a_recipe_exports_every_split_into_the_manifest_and_the_card(tmp_path):
    write_corpus(tmp_path / "train.txt", 120)
    write_corpus(tmp_path / "valid.txt", 10, seed=1)
    (tmp_path / "recipe.toml").write_text(
        '[corpus.web]\ntrain = "train.txt"\nvalid = "valid.txt"\nvocab_size = 300\n'
        'shard_tokens = 10_000\nformat = ["nanogpt", "llmc", "megatron"]\n'
    )
    out = tmp_path / "out"
    tokenmill("build", tmp_path / "recipe.toml", "-o", out)
    manifest = json.loads((out / "build/manifest.json").read_text())
    exports, card = manifest["corpora"]["web"]["exports"], (out / "README.md").read_text()
    encode = hf_encoder(out / "tokenizer/web/tokenizer.json")
    for split, short, first in (("train", "train", 1), ("valid", "val", 0)):
        ids = encode((tmp_path / f"{split}.txt").read_text())
        assert read_nanogpt(out / f"tokenized/nanogpt/web/{short}.bin") == ids
        prefix = out / f"tokenized/megatron/web/web_{split}_text_document"
        assert joined(read_megatron(prefix)) == ids
        shards = exports["llmc"][split]
        assert shards[0] == f"tokenized/llmc/web/web_{short}_00000{first}.bin"
        assert joined(read_llmc(out / shard) for shard in shards) == [END, *ids[:-1]]
    assert len(exports["llmc"]["train"]) > 1
    for format, splits in exports.items():
        assert set(joined(splits.values())) <= set(manifest["files"])
        assert f"tokenized/{format}/web" in card


def test_mapped_and_plain_writes_give_the_same_file(tmp_path):
    rng = random.Random(0)
    data = rng.randbytes(100_000)
    spans = list(pairwise([0, *sorted(rng.sample(range(1, len(data)), 40)), len(data)]))
    rng.shuffle(spans)
    path = os.fsencode(tmp_path / "a")
    for start, stop in spans:
        _kernel.write_at(path, start, data[start:stop], rng.random() < 0.5)
    assert (tmp_path / "a").read_bytes() == data == _kernel.read_at(path, 0, 2 * len(data))
    with pytest.raises(FileNotFoundError):
        _kernel.write_at(os.fsencode(tmp_path / "no/a"), 0, data, True)
