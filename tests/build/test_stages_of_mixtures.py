"""Several mixtures of the same parts, the cap on repeats, and nested samples."""

import json
import random
import shutil
from pathlib import Path

import pytest
import tomli_w
from support import EOT, documents, snapshot, write_corpus

from tokenmill import InputError, build_dataset

pytestmark = [pytest.mark.newest_only, pytest.mark.filterwarnings("ignore::UserWarning")]

PARTS = {"web": {"train": "web.txt", "holdout": 0.1}, "code": {"train": "code.txt", "holdout": 0.1}}
FIRST = {"mix": {"web": 3, "code": 1}, "tokens": "20k", "vocab_size": 300}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(Path("web.txt"), 400)
    write_corpus(Path("code.txt"), 100, 1)


def build(out="out", **tables):
    Path("r.toml").write_text(tomli_w.dumps({"corpus": PARTS | tables}))
    return build_dataset(out, "r.toml")


def origins(dataset, name):
    array = dataset.array(name)
    return [array.origin(i) for i in range(len(array))]


def test_a_stage_takes_unused_documents_first_and_the_card_gives_the_overlap():
    last = {"mix": {"web": 1, "code": 3}, "tokens": "24k", "after": "middle", "shuffle": 5}
    middle = {"mix": {"web": 1}, "tokens": "9k", "after": "first"}
    built = build(last=last, middle=middle, first=FIRST)
    first, middle, last = (set(origins(built, name)) for name in ("first", "middle", "last"))
    assert not first & middle
    reused = last & (first | middle)
    parts = built.array_record("last", "train").shuffle.parts
    assert {origin.corpus for origin in reused} == {"code"}
    assert (parts["code"].reused_documents, parts["web"].reused_documents) == (len(reused), 0)
    assert len({o for o in first | last if o.corpus == "code"}) == 100 - len(
        built.array("code", "valid")
    )
    array = built.array("last")
    lengths = {array.origin(i): len(array[i]) for i in range(len(array))}
    assert parts["code"].reused_tokens == sum(map(lengths.get, reused))
    assert f"| code | {len(reused)} |" in Path("out/README.md").read_text()
    assert list(built.manifest.tokenizers) == ["tokenizer/first"]

    shutil.copy("out/build/recipe.toml", "saved.toml")
    build_dataset("again", "saved.toml")
    assert snapshot("again") == snapshot("out")


def test_each_part_is_encoded_once_and_a_later_stage_changes_no_earlier_one(cli):
    alone = build("alone", first=FIRST)
    build(first=FIRST, second={"mix": {"web": 1, "code": 1}, "tokenizer": "first"})
    stages = json.loads(cli("build", "r.toml", "-o", "fresh", "--json").out)["seconds"]
    assert [name for name in stages if name.startswith("encode")] == [
        "encode web train",
        "encode code train",
    ]
    assert origins(alone, "first") == origins(build_dataset("out", "r.toml"), "first")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"after": "frist"}, "first"),
        ({"after": "second"}, "circle"),
        ({"after": "web"}, "no mixture"),
        ({"vocab_size": 400}, "another `vocab_size`"),
        ({"dedup": "near"}, "another `dedup`"),
        ({"tokens": "10M"}, "past its `max_epochs` of 4"),
        ({"tokens": "50k", "max_epochs": {"code": 1}}, "code would be repeated"),
        ({"max_epochs": {"cod": 1}}, "names no part"),
        ({"max_epochs": "many"}, "takes a number"),
        ({"mix": {"web": 1, "code": 99}, "max_epochs": 0}, "above 0"),
    ],
)
def test_what_cannot_be_meant_is_refused(second, cause):
    with pytest.raises(InputError, match=cause):
        build(first=FIRST, second={"mix": {"web": 1, "code": 1}} | second)


def test_a_small_part_is_neither_left_to_shrink_the_mixture_nor_repeated_unasked():
    write_corpus(Path("code.txt"), 8, 1)
    mixture = {"mix": {"web": 70, "code": 30}, "vocab_size": 300}
    code = {"train": "code.txt", "holdout": 0}
    with pytest.raises(InputError, match=r"code is so small.*`tokens`"):
        build(code=code, all=mixture)
    with pytest.raises(InputError, match="max_epochs"):
        build(code=code, all=mixture | {"tokens": "50k"})
    built = build(code=code, all=mixture | {"tokens": "50k", "max_epochs": {"code": 20}})
    assert abs(built.array().tokens - 50_000) < 1000


def test_documents_that_are_too_long_for_their_share_are_refused():
    Path("code.txt").write_text("".join("".join(documents(300, n)) + EOT for n in range(3)))
    with pytest.raises(InputError, match=r"too long for its share.*separator"):
        build(code={"train": "code.txt", "holdout": 0}, all=FIRST)


def test_a_smaller_sample_is_a_subset_of_a_larger_even_among_near_copies():
    texts = [text for text in documents(600) if len(text.split()) > 50]
    texts += [f"{text} PS" for text in texts]
    random.Random(0).shuffle(texts)
    Path("a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    how = {"train": "a.jsonl", "dedup": "near", "holdout": 0.1, "vocab_size": 300}
    how["tokenizer_train"] = "a.jsonl"
    built = [build_dataset(f"out{n}", sample=n / 4, **how) for n in (1, 2, 4)]
    quarter, half, whole = (set(origins(each, "a")) for each in built)
    assert quarter < half < whole == set(origins(build_dataset("plain", **how), "a"))
    assert 0.4 < len(half) / len(whole) < 0.6
    assert built[0].corpus("a").account.dropped["not sampled"] > 0
    assert len({each.array(split="valid").ids.tobytes() for each in built}) == 1
