"""All that a build does with documents, done with conversations; and what `verify` proves."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow.parquet
import pytest
import tomli_w
import xxhash
from chat_support import TEMPLATES, conversations, examples_of, marked, turns, write_rows
from support import documents, rehash, snapshot, write_corpus

from tokenmill import Batches, InputError, build_dataset, open_dataset

REWRITES = TEMPLATES["ends the last turn differently"]
MASK = "tokenized/c_train_mask.npy"


def test_filters_and_the_holdout_take_whole_conversations(build, tmp_path):
    rows = [{"messages": m, "score": i % 4} for i, m in enumerate(conversations(80))]
    question = "what is the name of the river that runs through the old town of the north"
    rows[1]["messages"] = turns("Hi", "Hello", f"So, {question}?", "Unknown")
    rows[2]["messages"], rows[3]["messages"] = rows[5]["messages"], turns("a", "b", "c", "d")
    rows[6]["messages"] = [*turns("a", "b")[:1], *turns("b", "c")[:1], *turns("c", "d")]
    write_rows(tmp_path / "bench.jsonl", [{"question": question}])
    filters = {"where": "score > 0", "dedup": "exact", "decontaminate": tmp_path / "bench.jsonl"}
    built = build(write_rows(tmp_path / "a.jsonl", rows), REWRITES, holdout=0.2, **filters)
    train, valid = (Counter(o.row for o, *_ in examples_of(built, s)) for s in ("train", "valid"))
    assert valid and not train.keys() & valid.keys()
    kept = [i for i, row in enumerate(rows) if row["score"] and i not in (1, 5)]
    answers = {i: sum(m["role"] == "assistant" for m in rows[i]["messages"]) for i in kept}
    assert train + valid == answers
    assert sum(built.manifest.corpora["c"].account.dropped.values()) == 22


def test_no_byte_depends_on_blocks_threads_or_an_earlier_build(build, tmp_path, monkeypatch):
    rows = [*conversations(60), turns("<|end|>", "b")]
    sources = [
        write_rows(tmp_path / f"{n}.jsonl", part)
        for n, part in enumerate((rows, conversations(20, 1)))
    ]
    common = {"template": REWRITES, "holdout": 0.2, "pack": 300, "shard_tokens": 2000}

    def arrays(built):
        return {k: v for k, v in snapshot(built.folder).items() if k.endswith(".npy")}

    expected = arrays(build(sources, out="fresh", threads=1, **common))
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", "1500")
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", "8000")
    build(sources[0], threads=2, **common)
    assert arrays(build(sources, threads=2, **common)) == expected


@pytest.fixture(scope="module")
def home(chat_tokenizer, tmp_path_factory):
    """Conversations in their own order and packed; and mixed with plain text."""
    home = tmp_path_factory.mktemp("chats")
    write_rows(home / "a.jsonl", [*conversations(60), turns("<|end|>", "b")])
    write_rows(home / "b.jsonl", conversations(30, 1))
    write_corpus(home / "t.txt", 40)
    common = {"tokenizer": str(chat_tokenizer), "holdout": 0.1, "format": "parquet"}
    build_dataset(home / "plain", name="c", train=home / "a.jsonl", chat=True, **common)
    corpora = {
        "c": common
        | {"mix": {"a": 2, "t": 1, "b": 1}, "pack": 160, "too_long": "drop", "bos": "<|tool|>"},
        "a": {"train": "a.jsonl", "chat": True},
        "t": {"train": "t.txt"},
        "b": {"train": "b.jsonl", "chat": True, "loss": "all"},
    }
    (home / "r.toml").write_text(tomli_w.dumps({"corpus": corpora}))
    build_dataset(home / "mixed", home / "r.toml", full=True)
    return home


def test_a_mixture_keeps_each_mask_and_all_of_plain_text_is_a_target(home):
    own = dict(
        zip((o.row for o, *_ in examples_of(home / "plain")), marked(home / "plain"), strict=True)
    )
    parts = Counter()
    for (origin, ids, _, targets), text in zip(
        examples_of(home / "mixed"), marked(home / "mixed"), strict=True
    ):
        parts[origin.corpus] += 1
        assert text == own[origin.row] if origin.corpus == "a" else targets == [(0, len(ids))]
        assert text.startswith("[<|tool|>") == (origin.corpus == "t")
    assert len(parts) == 3


def test_a_part_may_name_the_template_of_the_tokenizer_that_its_mixture_trains(home, tmp_path):
    corpora = {
        "c": {"mix": {"a": 1, "t": 1}, "vocab_size": 300},
        "a": {"train": str(home / "a.jsonl"), "chat": True, "chat_template": "chatml"},
        "t": {"train": str(home / "t.txt")},
    }
    built = build_dataset(tmp_path / "out", {"corpus": corpora}, holdout=0)
    assert {text[:12] == "<|im_start|>" for text in marked(built)} == {True, False}
    corpora["c"]["chat_template"] = "other.jinja"
    with pytest.raises(InputError, match="several chat templates"):
        build_dataset(tmp_path / "out", {"corpus": corpora})


def test_packing_cuts_text_but_no_conversation(home):
    dataset = open_dataset(home / "mixed")
    array, uses = dataset.array(), np.zeros(dataset.array().tokens, int)
    packing = np.load(home / "mixed/tokenized/c_train_packing.npy").tolist()
    for _, start, length in packing:
        uses[start : start + length] += 1
    long = {i: array.origin(i) for i in range(len(array)) if len(array[i]) > 160}
    assert {origin.corpus for origin in long.values()} == {"a", "b", "t"}
    left_out = {i: origin for i, origin in long.items() if origin.corpus != "t"}
    lengths = np.diff(array.offsets).astype(int)
    assert (
        uses.tolist() == np.repeat([i not in left_out for i in range(len(array))], lengths).tolist()
    )
    listed = pyarrow.parquet.read_table(home / "mixed/card/c_train_too_long.parquet").to_pylist()
    assert {r["document"]: (r["corpus"], r["source"], r["row"]) for r in listed} == left_out

    labels = np.where(array.mask, array.ids.astype(int), -100)
    for number, example in enumerate(dataset.examples()):
        own = [
            labels[start + 1 : start + length] for row, start, length in packing if row == number
        ]
        expected = [label for each in own for label in (-100, *each)]
        assert example["labels"].tolist() == expected + [-100] * (160 - len(expected))
        assert max(expected) >= 0


def test_many_long_conversations_are_refused_or_cut_as_asked(build, tmp_path):
    long = " ".join(documents(3))
    source = write_rows(
        tmp_path / "a.jsonl", [turns("a", "b")] * 19 + [turns("a", long), turns(long, "b")]
    )
    with pytest.raises(InputError, match=r'2 of 21 examples are too long .* too_long="drop"'):
        build(source, pack=32)
    built = build(source, pack=32, too_long="cut")
    packing, offsets = built.manifest.corpora["c"].arrays["train"].packing, built.array().offsets
    segments = np.load(built.folder / packing.file)[:, 1:].tolist()
    assert (packing.cut, packing.too_long, len(segments)) == (1, 1, 20)  # one would lose its target
    assert [offsets[19], 32] in segments


def test_windows_and_parquet_carry_the_mask(home):
    dataset = open_dataset(home / "plain")
    array = dataset.array()
    assert (array.mask.dtype, np.load(home / "plain" / MASK).dtype) == (bool, bool)
    labels = np.where(array.mask, array.ids.astype(int), -100).tolist()
    batches = Batches(dataset, batch_size=3, context_length=16, shuffle=False)
    assert np.concatenate([y.ravel() for _, y in batches]).tolist()[: len(labels) - 1] == labels[1:]
    rows = pyarrow.parquet.read_table(home / "plain/tokenized/parquet/c").to_pylist()
    assert [label for row in rows[: len(array)] for label in row["labels"]] == labels
    windows = [labels[at + 1 : at + 16] for at in range(0, len(labels) - 16, 16)]
    found = [example["labels"][1:].tolist() for example in dataset.examples(length=16)]
    expected = [window for window in windows if max(window) >= 0]
    assert found[: len(expected)] == expected != windows


@pytest.mark.parametrize("format", ["nanogpt", "llmc", "megatron"])
def test_an_export_that_would_lose_the_mask_is_refused(format, home, chat_tokenizer, tmp_path, cli):
    flags = home / "a.jsonl", "--chat", "--tokenizer", chat_tokenizer, "--format", format
    for command in (
        ("build", *flags, "-o", tmp_path / "out"),
        ("encode", *flags, "-o", tmp_path / "a.bin"),
        ("build", home / "r.toml", "--format", format, "-o", tmp_path / "out"),
    ):
        assert "cannot carry the mask" in cli(*command, status=2).err


def test_show_marks_the_targets_and_decode_gives_the_text(home, tmp_path, cli):
    shown = cli("show", home / "plain", "--document", 2).out.partition("\n\n")[2]
    assert (
        shown.replace("⟦", "[").replace("⟧", "]")
        == marked(home / "plain")[2].replace("\t", "\\t") + "\n"
    )
    cli("decode", home / "mixed", "-o", tmp_path / "a.txt")
    texts = [text for *_, text, _ in examples_of(home / "mixed")]
    assert (tmp_path / "a.txt").read_bytes().decode() == "".join(texts)


def test_the_card_s_code_ignores_what_is_no_target(home):
    card = (home / "plain/README.md").read_text()
    assert "Generation should stop at `<|end|>`" in card
    _, batch = [part.partition("```")[0] for part in card.split("```python\n")[1:3]]
    array = open_dataset(home / "plain").array()
    names = {"np": np, "fetch": (home / "plain").joinpath, "tokens": array.ids}
    exec(batch, names)
    assert abs((names["y"] != -100).mean() - array.mask.mean()) < 0.05


@pytest.mark.parametrize("name", ["plain", "mixed"])
def test_verify_finds_any_flipped_bit(name, home, tmp_path, cli):
    folder = shutil.copytree(home / name, tmp_path / "out")
    mask = np.load(folder / MASK)
    edges = np.flatnonzero(np.diff(mask))
    for at in (0, edges[8], edges[8] + 1, edges[9] - 3, edges[9] + 1, len(mask) - 1):
        np.save(folder / MASK, mask ^ (np.arange(len(mask)) == at))
        rehash(folder)
        assert "mask" in cli("verify", folder, status=1).err


def forge(folder, change):
    """Changes the mask, and every hash and count of it, as a fault in the builder would."""
    mask, path = np.load(folder / MASK), folder / "build/manifest.json"
    change(mask, np.flatnonzero(np.diff(mask)) + 1)
    np.save(folder / MASK, mask)
    manifest = json.loads(path.read_bytes())
    array = manifest["corpora"]["c"]["arrays"]["train"]
    array["targets"] = int(mask.sum())
    array["stretches"][0]["mask_hash"] = xxhash.xxh3_128_hexdigest(mask.tobytes())
    path.write_text(json.dumps(manifest))
    rehash(folder)


@pytest.mark.parametrize(
    ("span", "value", "words"),
    [
        (lambda edges: slice(edges[-2], None), False, "has no target"),
        (lambda edges: edges[1] - 1, False, "ends on no stop token"),
        (lambda edges: edges[1], True, "ends on no stop token"),
        (lambda edges: slice(edges[0]), True, "opens with a target"),
        (lambda edges: edges[0], False, "the mask that the chat template gives"),
        (lambda edges: slice(1, edges[0]), True, "the mask that the chat template gives"),
    ],
)
def test_verify_finds_a_wrong_mask_whose_hashes_agree(span, value, words, home, tmp_path, cli):
    folder = shutil.copytree(home / "plain", tmp_path / "out")
    forge(folder, lambda mask, edges: mask.__setitem__(span(edges), value))
    assert words in cli("verify", folder, status=1).err


@pytest.mark.parametrize(
    ("path", "old", "new", "words"),
    [
        ("build/conversations/c_train_rows.npy", b"London", b"Lisbon", "the ids that the chat"),
        (
            "tokenizer/c/tokenizer_config.json",
            b"m.content",
            b"m.content ~ 1",
            "the ids that the chat",
        ),
        (
            "build/manifest.json",
            b'"loss": "assistant"',
            b'"loss": "last"',
            "the mask that the chat",
        ),
    ],
)
def test_verify_renders_the_kept_conversations_afresh(path, old, new, words, home, tmp_path, cli):
    folder = shutil.copytree(home / "plain", tmp_path / "out")
    (folder / path).write_bytes((folder / path).read_bytes().replace(old, new, 1))
    rehash(folder)
    assert words in cli("verify", folder, "--full", status=1).err


def test_verify_finds_a_moved_offset(home, tmp_path, cli):
    folder = shutil.copytree(home / "plain", tmp_path / "out")
    offsets = np.load(path := folder / "tokenized/c_train_offsets.npy")
    for wrong in (offsets[3] + 1, offsets[2], offsets[-1] + 1):
        np.save(path, np.where(np.arange(len(offsets)) == 3, wrong, offsets))
        rehash(folder)
        cli("verify", folder, status=1)


@pytest.mark.slow
@pytest.mark.integration
def test_a_cluster_gives_the_same_bytes(build, home, small_blocks):
    distributed = pytest.importorskip("distributed")
    common = {"template": REWRITES, "holdout": 0.2, "dedup": "exact", "shuffle": 1}
    expected = snapshot(build(home / "a.jsonl", out="local", **common).folder)
    sizes = {"n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**sizes, host="127.0.0.1", dashboard_address=None) as cluster:
        built = build(home / "a.jsonl", scheduler=cluster.scheduler_address, **common)
    assert snapshot(built.folder) == expected


def test_a_plain_build_imports_nothing_for_conversations(home, tmp_path):
    script = (
        "import sys, tokenmill\n"
        "tokenmill.build_dataset(sys.argv[1], train=sys.argv[2], vocab_size=300)\n"
        "words = ('chat', 'conversations', 'packing', 'jinja2')\n"
        "ours = [name for name in sys.modules if name.startswith(('tokenmill', 'jinja2'))]\n"
        "assert not [name for name in ours if any(word in name for word in words)], ours"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "out", home / "t.txt"], check=True)
