"""`--where`."""

import csv
import json
import random
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from datetime import time
from decimal import Decimal
from itertools import product
from pathlib import Path

import pyarrow as pa
import pytest
from hub_server import hub_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from selection_support import account, build, documents_of, dropped, texts, write
from support import EFFORT, snapshot

from tokenmill import limits
from tokenmill.corpus.conditions import Condition
from tokenmill.corpus.where import Where
from tokenmill.errors import InputError
from tokenmill.sources.block import Block
from tokenmill.sources.cells import Cells

pytestmark = pytest.mark.usefixtures("small_blocks")

ROWS = [
    {
        "text": text,
        "score": None if i % 7 == 0 else i % 5,
        "meta": {"lang": "en" if i % 2 else "de"},
    }
    for i, text in enumerate(texts(90))
]
FLAGS = ["--vocab-size", 260, "--no-verify", "-o", "out"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verdicts(text, **columns):
    """For each row: + where it passes, - where it passes under `not`, and ? where it never does."""
    columns = {
        name: Cells.of(cells) if isinstance(cells, list) else Cells([cells])
        for name, cells in columns.items()
    }
    count = sum(map(len, next(iter(columns.values())).arrays()))
    block = replace(Block.of([b"some text"] * count), columns=columns)
    fails, fails_not = (Where([Condition.parse(t)]).mask(block) for t in (text, f"not ({text})"))
    return "".join("!+-?"[2 * a + b] for a, b in zip(fails, fails_not, strict=True))


def times(kind, *values):
    return pa.array(values).cast(kind)


NOON = "2024-01-01 12:00:00"
LONG = 10**37


@pytest.mark.parametrize(
    ("text", "cells", "results"),
    [
        ("x>=3", [3, 2.5, "10", " 4 ", "", "N/A", None, float("nan")], "+-++????"),
        ("x != -1e1", [-10, 1, None], "-+?"),
        ("x in [+3, .5, 5.]", [3, "+3", 0.5, 5, 4], "++++-"),
        ("x >= '3'", ["10", 2], "+-"),
        ("x >= '1000'", ["999", 10000], "-+"),
        ("x == '007'", ["007", "7"], "+-"),
        ("x == 9007199254740993", [9007199254740993, 9007199254740992], "+-"),
        ("x == 9007199254740993", pa.array([9007199254740993, 9007199254740992]), "+-"),
        (f"x == {LONG + 1}", pa.array([Decimal(LONG + 1), Decimal(LONG)], pa.decimal128(38)), "+-"),
        ("x >= 0.10", pa.array([Decimal("0.1"), Decimal("0.09")]), "+-"),
        ("x <= 0.1", pa.array([0.1, 0.2, float("nan")], pa.float32()), "+-?"),
        ("x <= 0.1", pa.array([0.1, 0.2]).cast(pa.float16()), "+-"),
        ("x > -1", pa.array([2**64 - 1, 0], pa.uint64()), "++"),
        ("x == 'it\\'s é'", ["it's é", "It's", 1, float("nan")], "+--?"),
        ("x == 'en'", pa.array(["en", "de", None]).dictionary_encode(), "+-?"),
        ("x < 'b'", pa.array(["a", "b"], pa.string_view()), "+-"),
        ("x == TRUE", [True, False, "true", "False", 1, ""], "+-+-+?"),
        ("x == false", pa.array([True, False, None]), "-+?"),
        ("x in ['a, b', \"c]\",]", ["a, b", "c]", "a", None], "++-?"),
        (" x IN (1, 2.5) ", [1.0, "2.5", 2], "++-"),
        ("x not in [1]", [1, 2, None], "-+?"),
        ("x == 'a and b'", ["a and b"], "+"),
        ("x > 1", pa.nulls(2), "??"),
        ('x < "2024-06"', ["2024-05-31", "2024-06-01", "N/A"], "+-?"),
        ("x >= '2020'", ["2019-12-31", "2020-01-01T00:00:00Z"], "-+"),
        ("x >= '2020-01-01'", ["2019/12/31", "2020-01-01 00:00:00 UTC", ""], "-+?"),
        ("x >= '2020-01-01'", times(pa.date32(), "2019-12-31", "2020-01-01"), "-+"),
        (f"x >= '{NOON}'", ["2024-01-01T11:59:59.9999999", "2024-01-01T12:00:00+05:00"], "-+"),
        (f"x >= '{NOON}Z'", ["2024-01-01T12:00:00", "2024-01-01T12:00:00+05:00"], "+-"),
        (f"x >= '{NOON}'", times(pa.timestamp("s"), "2024-01-01 09:00", NOON), "-+"),
        (f"x >= '{NOON}'", times(pa.timestamp("ms", "UTC"), "2024-01-01 09:00Z", f"{NOON}Z"), "-+"),
        (f"x == '{NOON}'", times(pa.timestamp("us", "Asia/Tokyo"), f"{NOON}+09", f"{NOON}Z"), "+-"),
        (
            f"x == '{NOON}Z'",
            times(pa.timestamp("us", "Asia/Tokyo"), f"{NOON}+09", f"{NOON}Z"),
            "-+",
        ),
        (f"x > '{NOON}'", times(pa.timestamp("ns"), NOON, f"{NOON}.000000001"), "-+"),
        ("x > '09:30'", pa.array([time(9), time(10), None]), "-+?"),
        ("'a.é' in x", ["ba.éd", "abé", "", None], "+--?"),
        ("'' in x", ["a", ""], "++"),
        ("'en' in x", [["de", "en"], ["ten"], [], None, "ten", [None, "en"]], "+--?++"),
        ("2 not in x", [None, [1, 2], [3]], "?-+"),
        ("'en' in x", pa.array([["en"], None, ["de"], [], ["de", "en"]])[1:], "?--+"),
        ("2 in x", pa.array([[1, 1], None, [1, 2]], pa.list_(pa.int8(), 2)), "-?+"),
    ],
)
def test_a_comparison(text, cells, results):
    assert verdicts(text, x=cells) == results


@pytest.mark.parametrize(
    ("text", "cells", "cause"),
    [
        ("x >= '2020-01-01'", ["2021-01-01", "3/21/2018"], "'3/21/2018', which is not a date"),
        ("x >= '3/21/2018'", ["3/22/2018"], "only by a date such as"),
        ("x >= 3", [1, None, "4,5", 2], "'4,5', which is not a number"),
        ("x >= 3", [True], "'true', which is not a number"),
        ("x == true", ["maybe"], "'maybe', which is not true or false"),
        ("x == 'en'", pa.array([1]), "holds int64"),
        ("x > 3", times(pa.date32(), "2020-01-01"), "holds times"),
        ("x == 'en'", ["en", ["en"]], "holds lists or objects"),
        ("'en' in x", [{"en": 1}], "neither strings nor lists"),
        ("1 in x", ["a1"], "put the value in quotes"),
    ],
)
def test_a_cell_that_cannot_be_compared_is_named(text, cells, cause):
    with pytest.raises(InputError, match=f"the column 'x' of .*{cause}"):
        verdicts(text, x=cells)


def test_conditions_are_joined_as_in_sql():
    rng, rows = random.Random(0), list(product([0, 1, None], repeat=3))
    database = sqlite3.connect(":memory:")
    database.execute("create table t(a, b, c)")
    database.executemany("insert into t values (?, ?, ?)", rows)
    columns = dict(zip("abc", map(list, zip(*rows, strict=True)), strict=True))

    def condition(depth):
        if not depth or rng.random() < 0.2:
            return f"{rng.choice('abc')} {rng.choice(['== 1', '< 1', 'in (0, 2)', 'not in (0)'])}"
        form = rng.choice(["{} and {}", "{} or {}", "not {}", "({})", "({}) AND NOT ({})"])
        return form.format(condition(depth - 1), condition(depth - 1))

    with closing(database):
        for text in (condition(4) for _ in range(200)):
            results = database.execute(f"select {text} from t")
            assert verdicts(text, **columns) == "".join(
                {1: "+", 0: "-"}.get(r, "?") for (r,) in results
            )


SCALARS = st.none() | st.text() | st.integers() | st.booleans()


@given(st.lists(SCALARS | st.lists(SCALARS, max_size=3)), st.booleans())
def test_json_cells_are_those_that_python_reads(values, escapes):
    def spelled(value):
        if isinstance(value, list):
            return list(map(spelled, value))
        return value if isinstance(value, str | None) else json.dumps(value)

    cells = Cells([json.dumps(values, ensure_ascii=escapes, indent=1)[1:-1].encode()])
    assert [cell for array in cells.arrays() for cell in array.to_pylist()] == spelled(values)
    assert list(cells) == values


@pytest.mark.parametrize(
    "column",
    [
        *("word count", "meta.score", "built in", "日本", "class", "content-type", "not", "or"),
        *("size (kB)", "in", "(a)", "tags[0]", "q and a", "2020 in review", "1", "true", "a, b"),
    ],
)
def test_a_column_may_have_any_name(column):
    def columns(text):
        return [each.column.name for each in Condition.parse(text).comparisons]

    assert columns(f"{column} in [1]") == columns(f"{column}>1") == [column]
    assert columns(f"'{column}<' > 1") == [f"{column}<"]
    assert columns(f"a > 1 and ({column} == 'b' or 'c' in '{column}')") == ["a", column, column]


@pytest.mark.parametrize(
    "text",
    [
        *("", "score", "score = 3", ">= 3", "score >=", "lang == en", "1 < a < 2", "a == 'b"),
        *("a in []", "a in [1, 'x']", "a in 3", "a in [1 2]", "a in [1", "a == null", "'a' in"),
        *("a > 1 and", "a > 1 && b > 2", "a > 1)", "text.words > 'many'", "'a' in text.chars"),
        "a == __import__('os')",
        pytest.param("not " * 101 + "a > 1", id="too deep"),
        pytest.param(" or ".join(["a > 1"] * 1001), id="too many"),
        pytest.param(f"a == '{'b' * 1_000_000}'", id="too long"),
    ],
)
def test_a_malformed_condition_is_refused(text):
    with pytest.raises(InputError, match="an example is"):
        Condition.parse(text)


PIECES = [
    *("x", "x", "x", "text", "text.words", "'x'", *"()[],", "and", "or", "not", "in", "in"),
    *("==", "!=", "<", ">=", "1", "-0.5", "1e999", ".e", "9" * 20, "true", "''", "'a'", '"\\\\"'),
    *("'2020-01-01'", "'2020-13-41'", "'2020-01-01T25:00Z'", "'1'", "'", "\0", "'\udc80'", "é"),
]
COLUMNS = [
    *([None, 1, -2.5, 10**30], ["", "a", "2020-01-01", None], [True, None, False, True]),
    *([[1], [], ["a"], None], [{}, "a", 1, [None]], pa.array([1, None, 3, 2**63], pa.uint64())),
    *(
        pa.array([0, 1, None, 10**9], pa.timestamp("s", "UTC")),
        pa.array([b"\xff", b"", None, b"a"]),
    ),
    *(pa.array(["a", "b", None, "a"]).dictionary_encode(), pa.array([[1.5], None, [], [None]])),
    *(pa.array([Decimal("1.5")] * 4), pa.nulls(4), pa.array([float("nan"), 0, None, 1], "f4")),
]


@pytest.mark.fuzz
def test_any_condition_gives_each_row_a_verdict_or_is_refused():
    rng, judged = random.Random(0), 0
    for _ in range(3000 * EFFORT):
        words = rng.choice(
            ["x == 1", "x in [ 1 , 1 ]", "1 in x", "not ( x < 1 or x >= 1 )"]
        ).split()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(words))
            words[at : at + rng.choice([0, 1, 1, 1])] = [rng.choice(PIECES)]
        with suppress(InputError):
            assert len(verdicts(" ".join(words), x=rng.choice(COLUMNS))) == 4
            judged += 1
    assert judged > 100


def test_long_lists_may_be_joined():
    text = f"year in {list(range(2010, 2025))} and id in {list(range(50_000))} and lang in ['en']"
    assert verdicts(text, year=[2009, 2024], id=[7, 7], lang=["en", "en"]) == "-+"


def test_each_condition_has_a_reason_of_its_own_up_to_the_limit(cli):
    write("a.jsonl", [{"text": text, "n": n} for n, text in enumerate(texts(102))])
    conditions = [f"n != {n}" for n in range(101)]
    build(train="a.jsonl", where=conditions[:100], dedup="near", holdout=0)
    assert [row[2] for row in dropped()] == [f"where: {text}" for text in conditions[:100]]
    assert "| Dropped: fails `n != 99` | 1 |" in Path("out/README.md").read_text()
    flags = [f"--where={text}" for text in conditions]
    assert "limit of 100" in cli("build", "--train", "a.jsonl", *flags, *FLAGS, status=2).err


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet"])
def test_the_text_itself_is_tested_in_any_source(name, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT_BYTES", 700)  # the longest lie across blocks
    monkeypatch.setattr("tokenmill.corpus.where._MEASURED_AT_ONCE", 2)
    lengths = [9, 10, 11, 3, 900, 10, 901, 12, 12]
    documents = [texts(1, seed, length)[0] for seed, length in enumerate(lengths)]
    documents[-2] += " lorem ipsum"
    where = ["text.words >= 10 and text.words <= 900", "not ('m ip' in text or '|' in text)"]
    build(train=write(name, documents), where=where, holdout=0)
    assert documents_of() == [documents[i] for i in (1, 2, 4, 5, 8)]
    assert account()["dropped"] == {f"where: {where[0]}": 3, f"where: {where[1]}": 1}


def test_plain_text_for_the_tokenizer_meets_only_what_can_be_known_of_it():
    good, short, low = texts(30), ["zyzzyva quixotic"] * 50, ["jinx jazz " * 20] * 50
    rows = [{"text": text, "score": int(text in good)} for text in (*good, *low)]
    write("a.jsonl", rows)
    sources = ["a.jsonl", write("b.txt", [*good, *short])]
    options = {"train": "a.jsonl", "holdout": 0, "vocab_size": 300}
    build(where="score == 1 and text.words > 5", tokenizer_train=sources, **options)
    build(tokenizer_train=write("c.jsonl", good * 2), out="plain", **options)
    assert snapshot("out/tokenizer") == snapshot("plain/tokenizer")


@pytest.mark.parametrize("name", ["b.txt", "b.jsonl", "b.parquet"])
def test_a_later_source_that_lacks_a_column_is_refused_before_the_pass(cli, monkeypatch, name):
    monkeypatch.delattr("tokenmill.corpus.ledger.index_documents")
    sources = write("a.jsonl", ROWS), write(name, texts(9))
    message = cli("build", "--train", *sources, "--where", "score > 1", *FLAGS, status=2).err
    assert f"no row of {name} has a column 'score'" in message


@pytest.mark.parametrize("limit", [{}, {"limit": "1MB"}], ids=["whole", "limit"])
def test_a_key_of_json_may_first_turn_up_late(limit):
    write("a.jsonl", [*texts(400), {"text": "the last", "score": 2}])
    build(train="a.jsonl", where="score > 1", holdout=0, **limit)
    assert documents_of() == ["the last"]


def test_small_files_of_different_types_are_each_compared_by_their_own(monkeypatch):
    monkeypatch.setattr("tokenmill.sources.bundles.MANY_SOURCES", 2)
    scores = [1, "10", 2.5, 4, "2"]
    names = [write(f"{i}.parquet", [{"text": f"row {i}", "x": x}]) for i, x in enumerate(scores)]
    build(train=names, where="x > 3", holdout=0)
    assert documents_of() == ["row 1", "row 3"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.arrow", "a.csv"])
def test_every_format_keeps_the_same_rows(name):
    if name == "a.csv":
        with Path(name).open("w", newline="") as file:
            rows = [(row["text"], row["score"], row["meta"]["lang"]) for row in ROWS]
            csv.writer(file).writerows([("text", "score", "meta.lang"), *rows])
    else:
        write(name, ROWS)
    build(train=name, where=["score != 3", "meta.lang == 'en'"], holdout=0.2)
    keeps = [row["score"] not in (None, 3) and row["meta"]["lang"] == "en" for row in ROWS]
    kept = [row["text"] for row, keep in zip(ROWS, keeps, strict=True) if keep]
    assert sorted(documents_of() + documents_of("valid")) == sorted(kept)
    failed = ["score != 3" if row["score"] in (None, 3) else "meta.lang == 'en'" for row in ROWS]
    assert dropped() == [
        (name, i, f"where: {failed[i]}", None, None) for i in range(90) if not keeps[i]
    ]
    assert account()["read"] == 90
    assert sum(account()["dropped"].values()) == 90 - len(kept)


@pytest.mark.parametrize("first", [0, 3000], ids=["in one pass", "in two"])
def test_encode_and_train_give_what_the_matching_rows_give(cli, monkeypatch, first):
    if not first:
        monkeypatch.delattr("tokenmill.corpus.ledger.index_documents")
    rows = [*[{"text": "unwanted " * 9, "score": 0}] * first, *ROWS]
    write("a.jsonl", rows)
    write("b.jsonl", kept := [row for row in ROWS if row["score"] in (2, 4)])
    for name, flags in (("b", []), ("a", ["--where", "score > 1", "--where", "score != 3"])):
        cli("train", f"{name}.jsonl", "--vocab-size", 280, "-o", name, *flags)
        said = cli("encode", f"{name}.jsonl", "--tokenizer", "b", "-o", f"{name}.npy", *flags).err
    assert Path("a/merges.txt").read_bytes() == Path("b/merges.txt").read_bytes()
    assert Path("a.npy").read_bytes() == Path("b.npy").read_bytes()
    assert f"{len(rows) - len(kept):,} of {len(rows):,} documents are dropped" in said
    assert f"where: score != 3: {sum(row['score'] == 3 for row in ROWS)}" in said


def test_filtering_gives_the_dataset_of_the_rows_that_match():
    """With so few rows, the tail is held out: that of the rows that match."""
    write("a.jsonl", ROWS)
    write("b.jsonl", [row for row in ROWS if row["score"] == 1])
    build(train="a.jsonl", where="score == 1", vocab_size=300, holdout=0.001)
    build(train="b.jsonl", out="plain", vocab_size=300, holdout=0.001)
    assert len(documents_of("valid")) == 1
    for path in (
        "tokenized/c_train_ids.npy",
        "tokenized/c_valid_ids.npy",
        "tokenizer/c/vocab.json",
    ):
        assert Path("out", path).read_bytes() == Path("plain", path).read_bytes()


def test_rows_that_the_reader_passes_over_are_accounted_for():
    write("a.jsonl", [{"text": None, "score": 1}, *ROWS[1:3], {"text": None}, *ROWS[3:5]])
    build(train="a.jsonl", where="score != 3", holdout=0)
    assert [row[1:3] for row in dropped()] == [(0, "null"), (3, "null"), (4, "where: score != 3")]
    assert account()["read"] == 6


@pytest.mark.parametrize(
    ("source", "where", "cause"),
    [
        ("a.jsonl", "scor > 1", "no row of a.jsonl has a column 'scor'"),
        ("a.parquet", "scor > 1", "no row of a.parquet has a column 'scor'"),
        ("a.jsonl", "score > 9", "90 of 90 documents are dropped"),
        ("a.jsonl", "text.word > 9", "the measures of a text are text.chars, text.words"),
        ("a.jsonl", "meta.lang > 1", "'meta.lang' of a.jsonl holds 'de', which is not a number"),
        ("a.txt", "score > 1", "no row of a.txt has a column"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(cli, source, where, cause):
    write(source, texts(9) if source == "a.txt" else ROWS)
    assert cause in cli("build", "--train", source, "--where", where, *FLAGS, status=2).err


@pytest.mark.parametrize("limit", [{}, {"limit": "1MB"}], ids=["whole", "limit"])
def test_rows_on_the_hub(hub, limit):
    hub.write("someone/web", {"data/train-0.parquet": Path(write("a.parquet", ROWS)).read_bytes()})
    build(train="hf://datasets/someone/web/data", where="score > 3", holdout=0, **limit)
    assert documents_of() == [row["text"] for row in ROWS if row["score"] == 4]
