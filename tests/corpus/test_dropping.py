"""`--dedup`, `--decontaminate`, and the account of what they drop."""

import errno
import random
import re
from pathlib import Path

import pyarrow.parquet
import pytest
from selection_support import (
    HANZI,
    THAI,
    account,
    altered,
    build,
    documents_of,
    dropped,
    jaccard,
    runs,
    texts,
    write,
)
from support import EOT, snapshot

from tokenmill import TokenmillError, _kernel, limits
from tokenmill.corpus import duplicates, ledger
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.select import select_documents
from tokenmill.runtime.resources import Runtime
from tokenmill.sources import bundles
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.training.settings import TrainOptions
from tokenmill.training.word_counts import passages

SLOW = pytest.mark.slow
FLAGS = ["--vocab-size", 260, "--no-verify", "-o", "out"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def long_documents(small_blocks, monkeypatch):
    """Makes a document of a few kilobytes lie across blocks, and one of ten across pieces."""
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT_BYTES", 700)


def build_in_tasks(monkeypatch, **corpus):
    """Shares the pieces out among groups of threads, as a cluster does among its workers."""
    monkeypatch.setattr("tokenmill.corpus.corpus.is_serial", lambda source: True)
    monkeypatch.setenv("PYTHON_CPU_COUNT", "8")
    build("--threads", 16, "--max-memory", "2GB", out="tasks", **corpus)


def test_exact_copies_go_whatever_held_them(small_blocks):
    a, b, c, d, e = texts(5)
    write("a.txt", [a, b, a, "", ""], f"\n{EOT}\n")
    write("b.jsonl", [c, b, c.upper(), ""])
    write("c.parquet", [d, c, f" {a}"])
    Path("d.txt").write_text(f"{e}{EOT}{d}")
    build(train=["a.txt", "b.jsonl", "c.parquet", "d.txt"], dedup="exact", holdout=0)
    assert [text.strip() for text in documents_of()] == [a, b, "", c, c.upper(), d, e]
    assert [(*row[:2], *row[3:]) for row in dropped()] == [
        ("a.txt", 2, "a.txt", 0),
        ("a.txt", 4, "a.txt", 3),
        ("b.jsonl", 1, "a.txt", 1),
        ("b.jsonl", 3, None, None),
        ("c.parquet", 1, "b.jsonl", 0),
        ("c.parquet", 2, "a.txt", 0),
        ("d.txt", 1, "c.parquet", 0),
    ]
    assert (account()["read"], account()["dropped"]) == (14, {"null": 1, "exact copy": 6})


@pytest.mark.parametrize("seed", range(3))
def test_exact_dedup_equals_a_set_in_python(long_documents, monkeypatch, seed):
    monkeypatch.setattr(duplicates, "_SMALL", 16)
    monkeypatch.setattr(ledger, "_CHUNK", 7)
    rng = random.Random(seed)
    pool = [*texts(60, seed, 9), *texts(3, seed, 600), *texts(2, seed, 3000)]
    sources = {name: rng.choices(pool, k=70) for name in ("a.txt", "b.jsonl", "c.txt")}
    first, expected = {}, []
    for name, documents in sources.items():
        write(name, documents)
        for row, text in enumerate(documents):
            if first.setdefault(text, (name, row)) != (name, row):
                expected.append((name, row, "exact copy", *first[text]))
    build(train=list(sources), dedup="exact", holdout=0)
    assert documents_of() == list(first)
    assert dropped() == expected


def test_copies_of_held_out_documents_leave_training_and_those_splits_stay_whole():
    rng, train = random.Random(0), texts(60, length=200)
    write("a.txt", train)
    write("v.jsonl", valid := [train[5], train[5], *texts(2, 1)])
    write("t.jsonl", test := [altered(train[9], 0.95, rng), train[5]])
    build(train="a.txt", valid="v.jsonl", test="t.jsonl", dedup="near", splits={"probe": 0.2})
    assert (documents_of("valid"), documents_of("test")) == (valid, test)
    assert dropped() == [
        ("a.txt", 5, "exact copy of held-out", "v.jsonl", 0),
        ("a.txt", 9, "near copy of held-out", "t.jsonl", 0),
    ]
    assert len(documents_of()) + len(documents_of("probe")) == 58
    table = pyarrow.parquet.read_table("out/card/c_dropped.parquet")
    assert table["matched_split"].to_pylist() == ["valid", "test"]


def test_the_tokenizer_sees_no_dropped_document():
    write("a.txt", [*texts(50), *["zyzzyva quixotic " * 20] * 300])
    write("b.txt", [*texts(50), "zyzzyva quixotic " * 20])
    build(train="a.txt", dedup="exact", holdout=0, vocab_size=330)
    build(train="b.txt", holdout=0, vocab_size=330, out="plain")
    assert snapshot("out/tokenizer") == snapshot("plain/tokenizer")
    assert snapshot("out/tokenized") == snapshot("plain/tokenized")


def planted_shares(originals):
    """The shares that go of copies planted at a similarity of about 0.9, and of about 0.5."""
    rng, gone = random.Random(0), {}
    for similarity in (0.9, 0.5):
        copies = (altered(text, similarity, rng) for text in originals)
        pairs = zip(originals, copies, strict=True)
        pairs = [pair for pair in pairs if abs(jaccard(*pair) - similarity) < 0.02]
        assert len(pairs) >= len(originals) / 2
        write("a.jsonl", [text for text, _ in pairs])
        write("b.jsonl", [copy for _, copy in pairs])
        build(train=["a.jsonl", "b.jsonl"], dedup="near", holdout=0)
        gone[similarity] = sum(row[0] == "b.jsonl" for row in dropped()) / len(pairs)
    return gone


@pytest.mark.newest_only
@pytest.mark.parametrize(
    ("letters", "length"),
    [(None, 98), (None, 490), (HANZI, 98), (THAI, 98)],
    ids=["english", "long english", "chinese", "thai"],
)
def test_near_copies_go_and_distant_ones_stay(letters, length):
    rng = random.Random(1)
    unspaced = letters and ["".join(rng.choices(letters, k=length)) for _ in range(200)]
    gone = planted_shares(unspaced or texts(200, length=length))
    assert gone[0.9] >= 0.98 and gone[0.5] <= 0.005


def test_a_short_text_is_a_near_copy_from_four_fifths_on():
    short = [text[:-1].split() for text in texts(40, length=44)]  # each has 40 shingles
    copies = [" ".join(words[: 36 - i % 2]) for i, words in enumerate(short)]
    build(train=write("a.jsonl", [*map(" ".join, short), *copies]), dedup="near", holdout=0)
    rows = [row[1] for row in dropped()]
    assert len(rows) >= 16 and not any(row % 2 for row in rows)


@pytest.mark.newest_only
@pytest.mark.parametrize(
    ("count", "shared", "own"),
    [(5000, 60, 12), (5000, 32, 6), (500, 600, 128), pytest.param(100_000, 60, 12, marks=SLOW)],
)
def test_a_family_of_one_template_stays(count, shared, own):
    (template,) = texts(1, 1, shared)
    family = [f"{template} {text}" for text in texts(count, length=own)]
    assert jaccard(*family[:2]) == pytest.approx(0.7, abs=0.005)
    build(train=write("a.jsonl", [*family, family[-1].upper()]), dedup="near", holdout=0)
    assert len(dropped()) <= count / 100 and dropped()[-1][1:3] == (count, "near copy")


def test_texts_whose_meaning_is_in_their_symbols_all_stay():
    documents = [f"a {sign} b" for sign in "+-*/%<>&|^="] + [
        "1+12=13",
        "11+2=13",
        "1.5",
        "1,5",
        "15",
    ]
    documents += [
        "-7",
        "7",
        "7!",
        "x[0]",
        "x(0)",
        "x.y",
        "x->y",
        "!x",
        "x",
        ":-)",
        ":-(",
        "🙂",
        "🙁",
    ]
    documents += [f"what is {a}{sign}{b}?" for a in (1, 11) for sign in "+-*" for b in (1, 11)]
    build(train=write("a.jsonl", documents), dedup="near", holdout=0)
    assert documents_of() == documents


def test_no_two_of_many_short_lines_are_alike_by_chance():
    Path("a.txt").write_text("".join(f"{number}\n" for number in range(300_000)))
    build(train="a.txt", separator="line", dedup="near", holdout=0)
    assert account()["dropped"] == {}


@pytest.mark.slow
def test_near_copies_in_books(corpora):
    with corpora("books.txt").open(encoding="utf-8") as file:
        books = [text for text in file.read(8_000_000).split(EOT) if len(text.split()) > 200]
    gone = planted_shares(books[:1000])
    assert gone[0.9] >= 0.98 and gone[0.5] <= 0.005


def test_letter_case_and_the_punctuation_of_prose_make_no_difference():
    write("a.jsonl", documents := ["...", "🙂", "{}", "Hello, World!", "hello world", "hello"])
    build(train="a.jsonl", dedup="near", holdout=0)
    assert documents_of() == documents[:4] + documents[5:]


def test_a_large_group_of_copies_keeps_its_first():
    Path("a.txt").write_text(f"one text, again and again{EOT}" * 100_000)
    build(train="a.txt", dedup="near", holdout=0)
    assert documents_of() == ["one text, again and again"]
    assert set(
        pyarrow.parquet.read_table("out/" + account()["file"])["matched_row"].to_pylist()
    ) == {0}


def test_a_training_split_that_ends_up_empty_is_refused(cli):
    source = write("a.txt", texts(5))
    flags = "--train", source, "--valid", write("v.txt", texts(5)), "--dedup", "exact"
    assert "no text is left for the train split" in cli("build", *flags, *FLAGS, status=2).err


@pytest.mark.parametrize("length", [60, 4000], ids=["short", "across pieces"])
def test_a_document_in_which_the_tail_starts_counts_as_held_out(
    long_documents, monkeypatch, length
):
    a, b, c = texts(3, length=length)
    write("a.txt", [a, b, a, c, b])
    corpus = {"train": "a.txt", "dedup": "near", "holdout": 0.02}
    build(**corpus)
    (*whole, front), (back,) = documents_of(), documents_of("valid")
    assert (whole, front + back) == ([a, c], b)
    assert dropped() == [
        ("a.txt", 1, "exact copy of held-out", "a.txt", 4),
        ("a.txt", 2, "exact copy", "a.txt", 0),
    ]
    assert account()["read"] == 5
    build_in_tasks(monkeypatch, **corpus)
    assert snapshot("tasks") == snapshot("out")


def test_where_there_are_no_copies_the_arrays_are_those_of_a_plain_build(long_documents):
    for holdout_share, documents in ((0.2, texts(50)), (0.02, texts(2, length=900))):
        write("a.txt", documents, f"{EOT}\n")
        build(train="a.txt", holdout=holdout_share, dedup="near")
        build(train="a.txt", holdout=holdout_share, out="plain")
        assert snapshot("out/tokenized") == snapshot("plain/tokenized")


def test_every_planted_item_is_found(long_documents, capsys):
    long, short, shortest, tiny = (texts(1, n, n)[0][:-1].split() for n in (30, 10, 8, 7))
    hanzi = "".join(HANZI[:40])
    items = [
        {"id": 1, "question": " ".join(long)},
        {"choices": [" ".join(short), " ".join(tiny)]},
        {"nested": {"answer": hanzi}},
        {"question": " ".join(tiny)},
    ]
    write("bench.jsonl", items)
    Path("lines.txt").write_text("first line\n" + " ".join(shortest) + "\n")
    planted = {
        " ".join(long[4:17]): ("bench.jsonl", 0),
        ",\n".join(long[-13:]).upper(): ("bench.jsonl", 0),
        "-".join(long[:13]): ("bench.jsonl", 0),
        f"“{' '.join(short).title()}?”": ("bench.jsonl", 1),
        f"{hanzi[2:9]}，{hanzi[9:28]}": ("bench.jsonl", 2),
        " ".join(shortest): ("lines.txt", 1),
    }
    innocent = [" ".join(long[4:16]), " ".join(short[1:]), " ".join(tiny), hanzi[:25]]
    train = [f"{text} {part} {text}" for text, part in zip(texts(99), [*planted, *innocent])]  # noqa: B905
    build(train=write("a.txt", train), decontaminate=["bench.jsonl", "lines.txt"], holdout=0)
    assert dropped() == [("a.txt", i, "contaminated", *at) for i, at in enumerate(planted.values())]
    assert documents_of() == train[len(planted) :]
    assert "2 of the rows or lines have no string of 8 words" in capsys.readouterr().err


def contaminated(items, pages):
    """The numbers of the pages that go, each of which stands within other text."""
    train = [
        f"{text} {page} {text}" for text, page in zip(texts(len(pages), 9), pages, strict=True)
    ]
    build(
        train=write("a.jsonl", [*train, "clean"]), decontaminate=write("b.jsonl", items), holdout=0
    )
    return [row[1] for row in dropped()]


def test_text_that_shares_only_what_says_little_stays():
    days, name = ", ".join(map(str, range(1, 17))), "".join(HANZI[100:113])
    (instruction,), questions = texts(1, 1, 20), texts(12, 2, 9)
    items = [
        f"How many ways are there to pair the numbers {days} so that each sum is odd?",
        f"{''.join(HANZI[:20])}{name}{''.join(HANZI[20:30])}？",
        "".join(THAI[:60]),
        *(f"{instruction} {question}" for question in questions),
    ]
    calendar = "March: " + " ".join(map(str, range(1, 32)))
    innocent = [calendar, name, "".join(THAI[:20]), instruction, f"{instruction} {texts(1, 3)[0]}"]
    assert contaminated(items, [*items, *innocent]) == list(range(len(items)))


def test_an_item_may_be_cut_between_a_letter_and_its_marks():
    page = "".join(THAI[1:90:3])
    assert contaminated([page[3:45]], [page]) == [0]


def test_items_of_one_template_and_repeated_items_are_found():
    (frame,), (repeated,) = texts(1, 1, 14), texts(1, 2, 15)
    items = [*(f"{frame} What is {n} + {n + 7}?" for n in range(30)), *[repeated] * 20]
    other = f"{frame} What is 50 + 57?"
    assert contaminated(items, [*items[:31], other]) == list(range(31))


@pytest.mark.slow
@pytest.mark.parametrize("strings", [1, 100], ids=["one string", "many"])
def test_a_benchmark_that_is_too_large_is_refused_with_the_cap_that_would_do(cli, strings):
    write("b.jsonl", texts(strings, 1, 1_100_000 // strings))
    flags = (
        "--train",
        write("a.txt", texts(9)),
        "--decontaminate",
        "b.jsonl",
        "--holdout",
        0,
        *FLAGS,
    )
    message = cli("build", *flags, "--max-memory", "256MB", status=2).err
    cli("build", *flags, "--max-memory", re.search(r"(\w+) would do", message)[1])


def test_an_item_is_found_across_any_cut_of_a_long_document(long_documents):
    words = texts(1, length=2500)[0].split()
    items = [" ".join(words[i : i + 13]) for i in range(0, 2400, 6)]
    train = []
    for number, item in enumerate(items[300:345]):  # together they cover more than a block
        padding = texts(1, number + 1, 400)[0].split()
        train.append(" ".join([*padding[: 300 + number], item, *padding]))
    write("a.txt", [*train, "clean"])
    build(train="a.txt", decontaminate=write("bench.jsonl", items), holdout=0)
    assert documents_of() == ["clean"]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("no-header.csv", "", '"{}; a; b; c",yes'),
        ("stray-quotes.tsv", "id\tquestion\n", '"So," he asked\t{}'),
        ("wider.tsv", "id\tquestion\n", "1\t{}\tmore"),
        ("rows_00", "", '{{"question": "{}"}}'),
    ],
)
def test_every_item_is_found_in_a_benchmark_of_any_layout(name, header, row):
    items = texts(3, 1, 9 if header or "." not in name else 13)
    Path(name).write_text(header + "\n".join(map(row.format, items)))
    build(train=write("a.txt", [*items, "clean"]), decontaminate=name, holdout=0)
    assert dropped() == [("a.txt", i, "contaminated", name, i) for i in range(3)]


@pytest.mark.parametrize("data", [b'{"torn', '{"q": "wide"}\n'.encode("utf-16")])
def test_an_unreadable_benchmark_gets_no_advice_that_cannot_help(cli, data):
    Path("b.jsonl").write_bytes(data)
    flags = "--train", write("a.txt", texts(9)), "--decontaminate", "b.jsonl"
    message = cli("build", *flags, *FLAGS, status=2).err
    assert re.findall(r"--[\w-]+", message) == ["--decontaminate"] and "b.jsonl" in message


def test_a_benchmark_without_a_usable_string_is_refused(cli):
    flags = "--train", write("a.txt", texts(9)), "--decontaminate", write("b.jsonl", ["yes", "no"])
    assert "no string of 8 words" in cli("build", *flags, *FLAGS, status=2).err


def test_a_mixture_keeps_held_out_documents_out_of_every_part():
    one, other = texts(40), texts(40, 1)
    write("a.txt", one)
    write("b.jsonl", [*other, one[3], other[0], one[4]])
    write("v.jsonl", [one[3], other[7]])
    parts = {"a": {"train": "a.txt", "valid": "v.jsonl"}, "b": {"train": "b.jsonl", "holdout": 0}}
    mixture = {"mix": {"a": 1, "b": 1}, "vocab_size": 260}
    build(corpora=parts | {"all": mixture})
    assert [row[:2] for row in dropped("a") + dropped("b")] == [
        ("a.txt", 3),
        ("b.jsonl", 7),
        ("b.jsonl", 40),
    ]
    assert not {one[3], other[7]} & set(documents_of(name="all"))
    build(corpora=parts | {"all": mixture | {"dedup": "exact"}})
    assert dropped("b")[2:] == [
        ("b.jsonl", 41, "exact copy", "b.jsonl", 0),
        ("b.jsonl", 42, "exact copy", "a.txt", 4),
    ]


def write_all_kinds():
    rng = random.Random(0)
    pool = [*texts(150, length=100), *texts(2, 1, 4000)]
    pool += [altered(text, rng.uniform(0.6, 0.99), rng) for text in pool]
    write("a.parquet", [{"text": t, "n": 1} for t in rng.choices(pool, k=250) + pool[150:152] * 2])
    write(
        "b.jsonl", [{"text": text, "n": i % 4} for i, text in enumerate(rng.choices(pool, k=250))]
    )
    write("bench.jsonl", [text[:200] for text in pool[:5]])
    return {
        "train": ["a.parquet", "b.jsonl"],
        "where": "n > 0",
        "dedup": "near",
        "decontaminate": "bench.jsonl",
        "holdout": 0.05,
        "splits": {"probe": 0.05},
    }


@pytest.mark.slow
def test_threads_memory_and_tasks_change_no_byte(long_documents, monkeypatch):
    corpus = write_all_kinds()
    build("--threads", 1, out="one", **corpus)
    assert len(account(out="one")["dropped"]) >= 5
    monkeypatch.setattr(duplicates, "_SMALL", 50)
    build("--threads", 4, "--max-memory", "256MB", out="capped", **corpus)
    build_in_tasks(monkeypatch, **corpus)
    assert snapshot("one") == snapshot("capped") == snapshot("tasks")


@pytest.mark.slow
@pytest.mark.integration
def test_a_cluster_changes_no_byte(long_documents):
    distributed = pytest.importorskip("distributed")
    corpus = write_all_kinds()
    build(out="one", **corpus)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, processes=False, **options) as cluster:
        build("--scheduler", cluster.scheduler_address, **corpus)
    assert snapshot("one") == snapshot("out")


def test_a_rerun_after_a_failure_does_not_index_again(small_blocks, monkeypatch):
    def disk_full(*args, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    corpus = write_all_kinds()
    build(out="fresh", **corpus)
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(_kernel, "train", disk_full)
        build(**corpus)
    monkeypatch.setattr(ledger, "index_documents", disk_full)
    build(**corpus)
    assert snapshot("out") == snapshot("fresh")
    build(**corpus)


def test_a_plain_build_reads_no_text_for_an_index(monkeypatch):
    monkeypatch.delattr(ledger, "index_documents")
    build(train=write("a.txt", texts(99)), holdout=0.1, splits={"probe": 0.1})
    assert account() is None


def test_the_tokenizers_text_is_filtered_and_held_out_as_the_training_text_is():
    write("a.txt", [*texts(80), *texts(30)])
    write("b.txt", texts(30, 1))
    options = {"dedup": "exact", "holdout": 0.2, "vocab_size": 330}
    build(train="a.txt", out="plain", **options)
    build(train=["b.txt", "a.txt"], tokenizer_train="a.txt", **options)
    assert snapshot("out/tokenizer") == snapshot("plain/tokenizer")


def test_the_tokenizers_text_may_be_plain_where_rows_are_filtered():
    write("a.jsonl", [{"text": text, "score": i} for i, text in enumerate(texts(4))])
    build(train="a.jsonl", where="score > 1", tokenizer_train=write("b.txt", texts(9)), holdout=0)
    assert documents_of() == texts(4)[2:]


def test_a_listing_refuses_text_that_is_cut_otherwise(tmp_path):
    def corpus(runtime):
        return Corpus(discover([source], ReadOptions(), runtime).sources)

    source, base = write("a.txt", texts(99)), TrainOptions(vocab_size=300).base
    runtime, other = Runtime(tmp_path), Runtime(tmp_path, block_bytes=1500)
    found = select_documents({"train": corpus(runtime)}, {}, Filters(dedup="exact"), base, runtime)
    with pytest.raises(TokenmillError, match="not cut as it was"):
        list(passages(corpus(other), found["train"], base, other))


@pytest.mark.parametrize("suffix", ["txt", "jsonl"])
def test_many_small_files_are_named_one_by_one(small_blocks, monkeypatch, suffix):
    monkeypatch.setattr(bundles, "MANY_SOURCES", 3)
    Path("in").mkdir()
    pool = texts(40, length=6)
    for number in range(20):
        again = pool[2 * number - 2] if number else "first"
        write(
            f"in/{number:02}.{suffix}", [pool[2 * number], again, pool[2 * number + 1]], f"{EOT}\n"
        )
    build(train="in", dedup="exact", holdout=0)
    assert dropped() == [
        (f"{n:02}.{suffix}", 1, "exact copy", f"{n - 1:02}.{suffix}", 0) for n in range(1, 20)
    ]
    assert account()["read"] == len(documents_of()) + 19


def test_a_sources_identity_follows_its_own_fates_alone(tmp_path):
    def identities(*names):
        runtime = Runtime(tmp_path)
        corpus = Corpus(discover(names, ReadOptions(), runtime).sources)
        base = TrainOptions(vocab_size=300).base
        found = select_documents(
            {"train": corpus}, {"valid": 0.2}, Filters(dedup="exact"), base, runtime
        )
        return dict(zip(names, map(found["train"].identity, corpus.pieces(runtime)), strict=True))

    a, new, copies = (
        write("a.txt", texts(50)),
        write("b.txt", texts(9, 1)),
        write("c.txt", texts(9)),
    )
    assert identities(a)[a] == identities(new, a)[a] == identities(a, copies)[a]
    assert identities(a)[a] != identities(copies, a)[a]


@pytest.mark.slow
def test_near_copies_in_real_chinese(corpora):
    hanzi = "".join(re.findall("[\u4e00-\u9fff]", corpora("world.txt").read_text("utf-8")))
    distinct, seen = [], set()
    for start in range(0, len(hanzi) - 196, 196):  # the corpus holds copies of its own
        if not (shingles := runs(text := hanzi[start : start + 196], 12)) & seen:
            distinct.append(text)
        seen |= shingles
    gone = planted_shares(distinct[:1000])
    assert len(distinct) >= 500 and gone[0.9] >= 0.98 and gone[0.5] <= 0.005
