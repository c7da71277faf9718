"""What a notebook holds, as a build's sources, recipe and tokenizer."""

import datetime
import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from servers import own_cache, s3_fixture, web_fixture  # noqa: F401
from support import documents, snapshot
from text_support import jsonl, write

from tokenmill import InputError, Tokenizer, build_dataset, load_tokens, verify_dataset

TEXTS = documents(200)
ROWS = [{"text": text, "n": n} for n, text in enumerate(TEXTS)]


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arrays(*recipe, **keywords):
    out = f"out{len(list(Path().iterdir()))}"
    build_dataset(out, *recipe, **({} if recipe else {"name": "c", "vocab_size": 300}) | keywords)
    return snapshot(Path(out, "tokenized"))


def on_disk(rows, name="c.jsonl"):
    return write(Path(), {name: jsonl(rows)}) / name


@pytest.mark.parametrize("flags", [{}, {"limit": "9kB"}, {"where": "n >= 50"}], ids=str)
def test_rows_give_the_arrays_of_a_file(flags):
    expected = arrays(train=on_disk(ROWS), holdout=0.1, **flags)
    table = pa.Table.from_pylist(ROWS)
    for rows in (ROWS, iter(ROWS), table, table.to_reader(7), [table[:50], table[50:]]):
        if not (isinstance(rows, list) and rows is not ROWS and "limit" in flags):
            assert arrays(train=rows, holdout=0.1, **flags) == expected


@pytest.mark.slow
def test_ten_thousand_documents_from_everywhere(s3, web):
    datasets = pytest.importorskip("datasets")
    rows = [{"text": text} for text in documents(10_000)]
    for storage in (s3, web):
        storage.put({"c.jsonl": jsonl(rows)})
    backwards = datasets.Dataset.from_list(rows[::-1])
    dataset = backwards.select(range(len(rows) - 1, -1, -1))
    mirrored = datasets.Dataset.from_list([{"text": row["text"][::-1]} for row in rows])
    expected = arrays(train=on_disk(rows))
    for source in (
        f"{s3.url}/c.jsonl",
        f"{web.url}/c.jsonl",
        iter(rows),
        pa.Table.from_pylist(rows),
        dataset,
        dataset.to_pandas(),
        dataset.to_iterable_dataset(),
        mirrored.with_transform(lambda batch: {"text": [text[::-1] for text in batch["text"]]}),
    ):
        assert arrays(train=source, no_verify=True) == expected, type(source)
    with pytest.raises(InputError, match=r'train=splits\["train"\]'):
        arrays(train=datasets.DatasetDict(train=dataset))


def test_every_split_takes_rows_and_a_recipe_may_be_a_dict():
    parts = {"train": ROWS[:150], "valid": ROWS[150:170], "test": ROWS[170:190]}
    files = {split: on_disk(rows, f"{split}.jsonl") for split, rows in parts.items()}
    expected = arrays(**files, splits={"probe": on_disk(ROWS[190:])})
    assert arrays(**parts, splits={"probe": iter(ROWS[190:])}) == expected
    table = {**parts, "splits": {"probe": ROWS[190:]}, "vocab_size": 300}
    assert arrays({"corpus": {"c": table}}) == expected


def test_the_same_rows_are_not_built_twice():
    results = [
        build_dataset("out", train=iter(rows), vocab_size=300).changed
        for rows in (ROWS, ROWS, ROWS[1:])
    ]
    assert results == [True, False, True]
    verify_dataset("out", retrain=True, train=ROWS[1:])
    with pytest.raises(InputError, match="python:train stands for rows"):
        build_dataset("again", "out/build/recipe.toml")


def test_a_tokenizer_may_be_an_object():
    tokenizer = Tokenizer.train(ROWS, 300)
    assert tokenizer.merges == Tokenizer.train_from_iterator(TEXTS, 300).merges
    for out in ("a", "b"):
        build_dataset(out, train=ROWS[:1], tokenizer=tokenizer, holdout=0)
    assert load_tokens("a", "corpus", "train").tolist() == [*tokenizer.encode(TEXTS[0]), 256]
    assert snapshot("a") == snapshot("b")


def test_a_limit_ends_an_endless_iterator():
    limited = arrays(train=on_disk(ROWS), limit="9kB")
    assert arrays(train=itertools.cycle(ROWS), limit="9kB") == limited


def test_one_iterator_may_serve_twice():
    rows = iter(ROWS)
    assert arrays(train=rows, tokenizer_train=rows) == arrays(train=ROWS, tokenizer_train=ROWS)


def test_other_values_are_columns_and_never_text():
    odd = {"day": datetime.date(2024, 5, 1), "score": np.float32(2), "image": object()}
    rows = [{"text": text.encode(), **odd} for text in TEXTS]
    assert arrays(train=rows, where="day >= '2024-01-01' and score > 1") == arrays(train=ROWS)
    with pytest.raises(InputError, match="line 1 has"):
        arrays(train=rows, column="image")
    with pytest.raises(InputError, match="row 2 is str"):
        arrays(train=[ROWS[0], "text"])


@pytest.mark.parametrize(
    "texts",
    [TEXTS, itertools.cycle(["one", "two"]), np.array(TEXTS)],
    ids=lambda texts: type(texts).__name__,
)
def test_texts_in_place_of_paths_get_the_right_call(texts):
    with pytest.raises(InputError, match=r'\[\{"text": text\} for text in texts\]'):
        arrays(train=texts)


def test_a_set_of_sources_is_sorted():
    names = [str(on_disk(ROWS[i::8], f"{i}.jsonl")) for i in range(8)]
    assert arrays(train=set(names)) == arrays(train=names)
