"""Shuffles and mixtures: what they hold, what a rerun makes of them, and what verify catches."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import tomli_w
from mixture_support import REASONS, write_mixture
from support import EOT, documents, snapshot, write_corpus

from tokenmill import InputError, Tokenizer, build_dataset, open_dataset, verify_dataset
from tokenmill.errors import VerificationError

pytestmark = [pytest.mark.newest_only, pytest.mark.filterwarnings("ignore::UserWarning")]

WEB = [f"web {i} {text}" for i, text in enumerate(documents(300, 1))]
CODE = [f"code {i} {text}" for i, text in enumerate(documents(100, 2))]
CORPORA = {
    "web": {"train": "web.jsonl", "holdout": 0.1},
    "code": {"train": "code.txt", "valid": "v.txt"},
    "all": {"mix": {"web": 7, "code": 3}, "vocab_size": 400},
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("web.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in WEB))
    Path("code.txt").write_text(EOT.join(CODE))
    write_corpus(Path("v.txt"), 10, seed=3)


def mixed(out="out", flags=None, **changes):
    tables = {name: CORPORA.get(name, {}) | changes.get(name, {}) for name in CORPORA | changes}
    Path("r.toml").write_text(tomli_w.dumps({"corpus": tables}))
    return build_dataset(out, "r.toml", **flags or {})


def texts(dataset, name, split="train"):
    tokenizer = dataset.tokenizer(name)
    found = [tokenizer.decode(ids) for ids in dataset.array(name, split)]
    assert all(text.endswith(EOT) for text in found)
    return [text.removesuffix(EOT) for text in found]


@pytest.mark.usefixtures("small_blocks")
def test_a_shuffle_changes_only_the_order_of_the_training_documents():
    how = {
        "train": ["code.txt", "web.jsonl"],
        "vocab_size": 400,
        "holdout": 0.1,
        "format": "nanogpt",
    }
    plain, shuffled = (
        build_dataset("plain", **how),
        build_dataset("out", shuffle=1, full=True, **how),
    )
    before, after = texts(plain, "code"), texts(shuffled, "code")
    assert sorted(before) == sorted(after) and before != after
    assert texts(plain, "code", "valid") == texts(shuffled, "code", "valid")
    assert snapshot("plain/tokenizer") == snapshot("out/tokenizer")
    exported = np.fromfile("out/tokenized/nanogpt/code/train.bin", "<u2")
    assert np.array_equal(exported, shuffled.array().ids)

    build_dataset("other", shuffle=1, full=True, threads=1, max_memory="256MB", **how)
    assert snapshot("other") == snapshot("out")
    assert not build_dataset("out", shuffle=1, **how).changed
    assert texts(build_dataset("out", shuffle=2, **how), "code") != after


@pytest.mark.usefixtures("small_blocks")
def test_every_shuffled_document_gets_its_end_and_keeps_its_encoding():
    Path("a.txt").write_text(f"one <pad> two{EOT}\n")
    Path("b.txt").write_text("\n\nthree " + "long " * 2000)
    Path("c.jsonl").write_text(json.dumps({"text": f"a row spells <pad> and {EOT} out"}) + "\n")
    built = build_dataset(
        "out",
        train=["a.txt", "c.jsonl", "b.txt"],
        vocab_size=270,
        special_tokens=[EOT, "<pad>"],
        holdout=0,
        shuffle=0,
        full=True,
    )
    assert sorted(texts(built, "a")) == sorted(
        ["one <pad> two", f"a row spells <pad> and {EOT} out", Path("b.txt").read_text()]
    )


def test_a_mixture_has_its_shares_and_no_validation_document():
    dataset = mixed()
    assert dataset.splits == {"web": ["valid"], "code": ["valid"], "all": ["train", "valid"]}
    train, array = texts(dataset, "all"), dataset.array()
    tokens = Counter()
    for text, ids in zip(train, array, strict=True):
        tokens[text.split()[0]] += len(ids)
    assert abs(tokens["web"] - 0.7 * len(array.ids)) <= max(map(len, array))
    assert len(set(train)) == len(train) and set(CODE) < set(train)
    parts = dataset.manifest.corpora["all"].arrays["train"].shuffle.parts
    assert {name: part.tokens for name, part in parts.items()} == tokens

    valid = texts(dataset, "web", "valid") + texts(dataset, "code", "valid")
    assert sorted(texts(dataset, "all", "valid")) == sorted(valid) and not set(valid) & set(train)
    assert verify_dataset("out", full=True).passed


@pytest.mark.parametrize("dedup", ["exact", "near"])
def test_copies_go_across_the_parts(dedup):
    dataset = build_dataset("out", write_mixture(200, dedup=dedup))
    train = texts(dataset, "all")
    valid = texts(dataset, "web", "valid") + texts(dataset, "tales", "valid")
    if dedup == "near":
        train, valid = ([text.split()[0] for text in each] for each in (train, valid))
    assert len(set(train)) == len(train) > 50 and not set(train) & set(valid)
    assert min(int(text.split()[0]) for text in train) >= 10  # the quiz has the first ten

    web, tales = (
        pyarrow.parquet.read_table(f"out/card/{name}_dropped.parquet").to_pylist()
        for name in ("web", "tales")
    )
    reasons = {reason for reason in REASONS if dedup == "near" or "near" not in reason}
    assert {row["reason"] for row in web + tales} == reasons
    matched = [{(r["matched_corpus"], r["matched_split"]) for r in rows} for rows in (web, tales)]
    assert ("tales", "valid") in matched[0] and ("tales", "train") not in matched[0]
    assert {("web", "valid"), ("web", "train")} < matched[1]


def test_a_small_part_is_repeated_evenly_with_a_notice():
    with pytest.warns(UserWarning, match=r"code is too small .* repeated: \d\.\d\d epochs"):
        dataset = mixed(
            all={"tokens": "0.0001B", "max_epochs": 9, "mix": {"web": 0.2, "code": 0.8}}
        )
    times = Counter(text for text in texts(dataset, "all") if text.startswith("code"))
    assert len(times) == len(CODE) and max(times.values()) - min(times.values()) == 1
    assert abs(len(dataset.array().ids) - 100_000) < 1000


def test_the_tokenizer_follows_the_weights():
    Path("code.txt").write_text(f"qq zz qqzz{EOT}" * 20)
    merges = [
        mixed(all={"mix": {"web": 1, "code": weight}, "tokens": 500, "vocab_size": 260})
        .tokenizer()
        .merges
        for weight in (0.001, 10)
    ]
    assert [(b"q", b"q") in each for each in merges] == [False, True]


@pytest.mark.slow
def test_a_part_keeps_its_training_array_if_it_says_so():
    dataset = mixed(web={"tokenizer": "all"})
    assert dataset.splits["web"] == ["train", "valid"]
    assert texts(dataset, "web") == [t for t in WEB if t not in texts(dataset, "web", "valid")]
    assert texts(dataset, "all") == texts(mixed("other"), "all")


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"all": {"mix": {"web": 1, "code": 3}}},
        {"all": {"tokens": 9000}},
        {"all": {"shuffle": 4, "shard_tokens": 4000, "format": "llmc"}},
        {"all": {"tokenizer_train": "v.txt"}},
        {"all": {"newlines": "lf", "limit": 9000}},
        {"web": {"holdout": 0}},
        {"web": {"tokenizer": "all", "test": "v.txt"}},
        {"code": {"valid": "code.txt", "train": "v.txt"}, "all": {"tokens": 3000}},
        {"more": {"train": "code.txt", "valid": "v.txt", "tokenizer": "all"}},
    ],
    ids=str,
)
def test_a_rebuilt_mixture_equals_a_fresh_one(changes):
    mixed()
    mixed(**changes)
    mixed("fresh", **changes)
    assert snapshot("out") == snapshot("fresh")
    assert not mixed(**changes).changed
    Path("stored.toml").write_bytes(Path("out/build/recipe.toml").read_bytes())
    assert not build_dataset("out", "stored.toml").changed


def test_only_builds_a_mixture_whole_or_leaves_it():
    own = {"own": {"train": "code.txt", "valid": "v.txt", "vocab_size": 300}}
    assert set(mixed(flags={"only": "web"}, **own).splits) == {"web", "code", "all"}
    mixed(flags={"only": "own"}, **own)
    mixed("whole", **own)
    assert snapshot("out") == snapshot("whole")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"all": {"mix": {"wbe": 1}}}, "did you mean 'web'"),
        ({"all": {"mix": {"web": 1, "code": 0}}}, "positive number"),
        ({"all": {"mix": {"web": 1, "all": 1}}}, "is a mixture"),
        ({"all": {"train": "v.txt"}}, "move `train`"),
        ({"all": {"tokens": "1T"}}, "max_epochs"),
        ({"all": {"special_token": []}}, "end-of-text"),
        ({"code": {"valid": "code.txt"}}, "code.txt"),
        ({"web": {"vocab_size": 300}}, "belongs with all"),
        ({"again": {"mix": {"all": 1}, "vocab_size": 300}}, "cannot be a part"),
        ({"own": {"train": "v.txt", "vocab_size": 300, "tokens": 5}}, "goes with `mix`"),
    ],
)
def test_a_wrong_mixture_is_explained(changes, cause):
    with pytest.raises(InputError, match=cause):
        mixed(**changes)


def same_length_pair(rows):
    by_length = {}
    for i, row in enumerate(rows):
        if (j := by_length.setdefault(len(row), i)) != i:
            return i, j
    raise AssertionError


def doubled_in_place_of_another(rows, tokenizer):
    i, j = same_length_pair(rows)
    return [rows[j] if at == i else row for at, row in enumerate(rows)]


def altered(rows, tokenizer):
    at = next(at for at, row in enumerate(rows) if "!" in tokenizer.decode(row))
    return [
        *rows[:at],
        tokenizer.encode(tokenizer.decode(rows[at]).replace("!", "?")),
        *rows[at + 1 :],
    ]


@pytest.mark.parametrize("kind", ["shuffled", "mixed"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda rows, _: rows[1:],
        lambda rows, _: [*rows, rows[5]],
        doubled_in_place_of_another,
        altered,
    ],
    ids=["dropped", "doubled", "replaced", "altered"],
)
def test_verify_fails_on_one_wrong_document_though_every_figure_fits(kind, damage):
    if kind == "mixed":
        mixed()
    else:
        build_dataset("out", train="code.txt", name="all", vocab_size=400, shuffle=0)
    tokenizer = Tokenizer.load("out")
    rows = damage([ids.tolist() for ids in open_dataset("out").array()], tokenizer)
    ids = np.concatenate(rows).astype("<u2")
    manifest = json.loads(Path("out/build/manifest.json").read_text())
    record = manifest["corpora"]["all"]["arrays"]["train"]
    record |= {"tokens": len(ids), "documents": len(rows), "separators": len(rows)}
    record["text_bytes"] = len(tokenizer.decode(ids).replace(EOT, "").encode())
    offsets = np.cumsum([0, *map(len, rows)]).astype("<u8")
    for path, array in ((record["ids"][0], ids), (record["offsets"], offsets)):
        np.save(f"out/{path}", array)
        data = Path("out", path).read_bytes()
        manifest["files"][path] = {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
    Path("out/build/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(VerificationError, match=r"dropped, doubled or altered|names a document"):
        verify_dataset("out")


def test_text_that_the_encoder_lost_is_not_shuffled_into_a_verified_array(monkeypatch):
    from tokenmill.tokenized.writer import ArrayWriter

    write = ArrayWriter.write
    monkeypatch.setattr(
        ArrayWriter,
        "write",
        lambda self, start, chunk: write(
            self,
            start,
            chunk._replace(arrays={"ids": bytes(chunk.arrays["ids"]).replace(b"!\0", b"?\0")}),
        ),
    )
    with pytest.raises(VerificationError, match="hash differs"):
        build_dataset("out", train="code.txt", vocab_size=300, shuffle=0)
