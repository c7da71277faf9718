"""Every document of every array can be traced to its row, and found by a phrase."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from mixture_support import write_mixture
from support import EOT, documents, rehash

from tokenmill import InputError, _kernel, build_dataset, open_dataset
from tokenmill.compare import search
from tokenmill.sources import bundles

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("small_blocks"),
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, texts):
    Path(name).parent.mkdir(exist_ok=True)
    rows = (json.dumps({"text": text}) + "\n" if "json" in name else text + EOT for text in texts)
    Path(name).write_bytes("".join(rows).encode())
    return name


def rows_of(path):
    text = Path(path).read_bytes().decode()
    if "json" not in str(path):
        return text.split(EOT)[:-1]
    return [json.loads(line)["text"] for line in text.splitlines()]


def traced(dataset, folder="."):
    """Holds each document to the row that its origin names. Gives the origins, by array."""
    rows, found = {}, {}
    for name, splits in dataset.splits.items():
        for split in splits:
            array, tokenizer = dataset.array(name, split), dataset.tokenizer(name)
            found[name, split] = [array.origin(i) for i in range(len(array))]
            for ids, (_, source, row) in zip(array, found[name, split], strict=True):
                rows[source] = rows.get(source) or rows_of(Path(folder, source))
                assert tokenizer.decode(ids) == rows[source][row] + EOT
    return found


@pytest.mark.newest_only
def test_each_document_of_a_filtered_mixture_is_the_row_that_it_names():
    found = traced(
        built := build_dataset("out", write_mixture(900, format="parquet", tokens="330k"))
    )
    assert len(found["all", "train"]) > 1000
    assert {(origin.corpus, origin.source) for origin in found["all", "valid"]} == {
        ("web", "web.jsonl"),
        ("tales", "tales-valid.txt"),
    }
    (path,) = built.manifest.corpora["all"].exports["parquet"]["train"]
    rows = pyarrow.parquet.read_table(Path("out", path), columns=["corpus", "source", "row"])
    assert [tuple(row.values()) for row in rows.to_pylist()] == found["all", "train"]


def test_each_document_is_in_an_array_or_dropped_or_not_drawn():
    found = traced(built := build_dataset("out", write_mixture(300, tokens="10k")))
    parts = built.array_record("all", "train").shuffle.parts
    for name in ("web", "tales"):
        account = built.corpus(name).account
        kept = [o for split in ("train", "valid") for o in found["all", split] if o.corpus == name]
        dropped = pyarrow.parquet.read_table(Path("out", account.file)).to_pylist()
        listed = {(row["source"], row["row"]) for row in dropped} | {o[1:] for o in kept}
        assert len(listed) == len(kept) + len(dropped) == account.read - parts[name].not_drawn
        assert parts[name].not_drawn > 0
    assert f"Not drawn for all | {parts['web'].not_drawn} |" in Path("out/README.md").read_text()


@pytest.mark.parametrize("keys", [{}, {"shuffle": 1}, {"threads": 16, "max_memory": "2GB"}])
@pytest.mark.usefixtures("many_cpus")
def test_null_rows_held_out_documents_and_added_sources_keep_the_rows_right(keys):
    texts = documents(200)
    texts[0] = texts[70] = None
    train = [write("a.jsonl", texts), write("b.jsonl", documents(90, 1))]
    how = {"name": "c", "holdout": 0.1, "tokenizer_train": "a.jsonl", "vocab_size": 300, **keys}
    traced(build_dataset("out", train=train, **how))
    found = traced(build_dataset("out", train=[write("c.jsonl", documents(9, 2)), *train], **how))
    assert len({*found["c", "train"], *found["c", "valid"]}) == 198 + 90 + 9


@pytest.mark.parametrize("ending", ["txt", "jsonl"])
@pytest.mark.parametrize("keys", [{}, {"shuffle": 1}])
def test_many_small_files_are_named_one_by_one(monkeypatch, ending, keys):
    monkeypatch.setattr(bundles, "MANY_SOURCES", 3)
    for number in range(60):
        write(f"in/{number:02}.{ending}", documents(1 + number % 3, number))
    built = build_dataset("out", train="in", holdout=0.2, vocab_size=300, **keys)
    assert len(built.array_record(None, "train").sources) < 20
    assert sum(map(len, traced(built, "in").values())) == 120


def test_both_parts_of_a_document_that_the_tail_cuts_name_its_row():
    built = build_dataset("out", train=write("a.txt", ["".join(documents(99))]), vocab_size=300)
    assert built.array().origin(0) == built.array(split="valid").origin(-1) == ("a", "a.txt", 0)


def test_a_plain_build_stores_nothing_for_each_document():
    build_dataset("out", train=write("a.txt", documents(500)), holdout=0, vocab_size=300)
    assert np.load("out/build/origins/a_train.npy").tolist() == [0, 0]


def test_an_earlier_format_says_that_it_has_no_origins(cli):
    old = Path(__file__).parents[1] / "data/format-1"
    with pytest.raises(InputError, match="rerun"):
        open_dataset(old).array().origin(0)
    assert json.loads(cli("show", old, "--document", 0, "--json").out)["origin"] is None


@pytest.mark.parametrize("keys", [{}, {"shuffle": 1}])
@pytest.mark.parametrize("at", [1, 2, 3])
def test_verify_finds_a_changed_origin(cli, keys, at):
    build_dataset("out", train=write("a.txt", documents(99)), holdout=0.2, vocab_size=300, **keys)
    runs = np.load(path := "out/build/origins/a_train.npy")
    runs[at] += 1
    np.save(path, runs)
    rehash("out")
    assert "build/origins/a_train.npy" in cli("verify", "out", status=1).err


@pytest.mark.parametrize("keys", [{}, {"shuffle": 1}])
def test_verify_ties_the_origins_to_the_text(cli, keys):
    train = write("a.txt", documents(30)), write("b.txt", documents(30, 1))
    build_dataset("out", train=train, holdout=0, vocab_size=300, **keys)
    runs = np.load(path := "out/build/origins/a_train.npy")
    runs[[1, 3]] = runs[[3, 1]]
    np.save(path, runs)
    manifest = Path("out/build/manifest.json")
    array = open_dataset("out").array()
    stated = open_dataset("out").array_record(None, "train").origins_hash
    manifest.write_text(manifest.read_text().replace(stated, array.origins.digest()))
    rehash("out")
    assert "origin" in cli("verify", "out", status=1).err


def test_show_gives_a_document_with_its_origin(cli):
    texts = [f"{text}\x1b[2J" for text in documents(50)]
    built = build_dataset(
        "out", train=write("a.jsonl", texts), shuffle=1, holdout=0.2, vocab_size=300
    )
    row = built.array().origin(7).row
    shown = json.loads(cli("show", "out", "--document", 7, "--json").out)
    assert shown["origin"] == {"corpus": "a", "source": "a.jsonl", "row": row}
    assert shown["text"] == texts[row] + EOT
    printed = cli("show", "out", "--document", 0, "--split", "valid").out
    assert f"a.jsonl, row {built.array(split='valid').origin(0).row}" in printed
    assert "\x1b" not in printed
    assert "no document 99" in cli("show", "out", "--document", 99, status=2).err


def test_find_equals_a_search_of_the_texts(cli, monkeypatch):
    monkeypatch.setattr(search, "_CHUNK_TOKENS", 128)
    texts, rng = documents(80), random.Random(0)
    build_dataset("out", train=write("a.jsonl", texts), shuffle=1, holdout=0.2, vocab_size=400)
    flat = [" ".join(text.split()) for text in texts]
    for text in rng.sample(flat, 15):
        start = rng.randrange(len(text) - 8)
        phrase = text[start : start + rng.choice([5, 12, 200])].strip()
        found = json.loads(cli("find", "--json", "out", "--", phrase).out)["documents"]
        rows = sorted(each["origin"]["row"] for each in found)
        assert rows == [row for row, each in enumerate(flat) if phrase in each]


def test_a_phrase_is_found_where_a_regular_expression_finds_it():
    rng, matches = random.Random(0), 0
    for _ in range(5000):
        words = ["".join(rng.choices("aé", k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3))]
        pieces = [*words, "a", "é", " ", "\n", "\u3000", "\xa0", " " * 600]
        text = "".join(rng.choices(pieces, k=rng.randint(0, 12)))
        found = re.search(r"\s{1,1000}".join(words), text)
        expected = found and tuple(len(text[:place].encode()) for place in found.span())
        assert _kernel.Phrase(words).find(text.encode()) == expected
        matches += bool(found and words[1:])
    assert matches > 100


def test_find_matches_nothing_across_documents(capsys):
    from tokenmill.cli import main

    build_dataset("out", train=write("a.jsonl", ["one\ntwo", "three"]), holdout=0, vocab_size=260)
    assert main(["find", "out", "one two"]) == 0
    assert "a train, document 0 (a: a.jsonl, row 0): one two" in capsys.readouterr().out
    assert main(["find", "out", "two three"]) == main(["find", "out", f"two{EOT}three"]) == 1
