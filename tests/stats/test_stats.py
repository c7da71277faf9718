"""`tokenmill stats`, with every figure worked out again by HF `tokenizers`."""

import json
import math
import re
import xml.etree.ElementTree as ET
from collections import Counter

import pytest
from support import EOT, documents, hf_encoder, refusal, snapshot

from tokenmill.cli import main
from tokenmill.compare.stats.renderer import template

SIZES = (300, 420, 700)
TRAIN = documents(300)
VALID = [*documents(40, seed=1), TRAIN[0], TRAIN[7], TRAIN[7], TRAIN[9] + "!"]


def write(path, texts, separator=EOT):
    path.write_bytes("".join(text + separator for text in texts).encode())
    return path


def run(*args):
    assert main([str(arg) for arg in args]) == 0


def stats(folder, *args):
    run("stats", *args, "-o", folder)
    for path in (folder / "stats.md", folder / "stats.json", *folder.glob("plots/*")):
        assert not re.search(r"\b(nan|inf|None)\b", path.read_text())
    return json.loads((folder / "stats.json").read_text())


def hf_counts(tokenizer, texts):
    encode = hf_encoder(tokenizer / "tokenizer.json")
    return Counter(i for text in texts for i in encode(text))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return "--train", write(folder / "t.txt", TRAIN), "--valid", write(folder / "v.txt", VALID)


@pytest.fixture(scope="module", params=["cs336", "hf", "nanochat"])
def compared(request, tmp_path_factory, sources):
    folder = tmp_path_factory.mktemp("stats")
    found = stats(
        folder,
        *sources,
        *f"--vocab-sizes 700,300,420 --like {request.param} --reference-size 420".split(),
        *("--d-model", 64, "--param-budget", "1M", "--dead-threshold", 5),
        *("--context-length", 128, "--batch-size", 4),
    )
    return folder, found, request.param


def test_each_tokenizer_is_the_one_trained_directly(compared, sources, tmp_path):
    folder, _, like = compared
    for size in SIZES:
        run("train", sources[1], "--vocab-size", size, "--like", like, "-o", tmp_path / str(size))
    assert snapshot(folder / "tokenizer") == snapshot(tmp_path)


def expected_usage(tokenizer, texts, size):
    counts = hf_counts(tokenizer, texts)
    seen = [*counts.values(), len(texts)]  # the last is end-of-text
    live = sum(count >= 5 for count in seen)
    return {
        "tokens": counts.total(),
        "bytes_per_token": len("".join(texts).encode()) / counts.total(),
        "never_seen": size - len(seen),
        "rare": len(seen) - live,
        "dead": size - live,
        "dead_share": (size - live) / size,
        "live": live,
    }


def test_each_figure_equals_hf(compared):
    folder, found, _ = compared
    reference = hf_counts(folder / "tokenizer/420", VALID).total()
    for size, row in zip(SIZES, found["sizes"], strict=True):
        held_out = expected_usage(folder / f"tokenizer/{size}", VALID, size)
        tokens, bytes_per_token = held_out["tokens"], held_out["bytes_per_token"]
        assert row["train"] == pytest.approx(
            expected_usage(folder / f"tokenizer/{size}", TRAIN, size)
        )
        assert {
            key: row[key] for key in row.keys() - {"train", "name", "trained"}
        } == pytest.approx(
            {
                **held_out,
                "vocab_size": size,
                "actual_size": size,
                "fertility": tokens / sum(len(text.split()) for text in VALID),
                "tokens_per_document": tokens / len(VALID),
                "embedding_params": size * 64,
                "embedding_share": size * 64 / 1e6,
                "untied_params": size * 128,
                "untied_share": size * 128 / 1e6,
                "inflation": tokens / reference,
                "documents_per_batch": 4 * 128 * len(VALID) / (tokens + len(VALID)),
                "bytes_per_context": 128 * bytes_per_token,
                "bits_per_byte_per_nat": math.log2(math.e) / bytes_per_token,
            }
        )
        assert f"| {size} | {size} | {tokens:,} | " in (folder / "stats.md").read_text()
    assert found["leakage"] == {"documents": 3, "share": 3 / len(VALID)}


def test_the_curve_answers_for_sizes_that_were_not_asked_for(compared, sources, tmp_path):
    folder, found, like = compared
    assert found["curve"][0] == {
        "vocab_size": 257,
        "bytes_per_token": 1,
        "train_bytes_per_token": 1,
    }
    point = found["curve"][123]
    assert point["vocab_size"] not in SIZES
    run("train", sources[1], "--vocab-size", point["vocab_size"], "--like", like, "-o", tmp_path)
    assert point["bytes_per_token"] == expected_usage(tmp_path, VALID, 1)["bytes_per_token"]
    plots = sorted(folder.glob("plots/*.svg"))
    assert [len(ET.parse(path).findall("{*}polyline")) for path in plots] == [2, 2, 3, 3]


def test_existing_tokenizers_join_or_stand_alone(sources, tmp_path):
    own, other = tmp_path / "own", tmp_path / "other | <b>"
    run("train", sources[1], "--vocab-size", 420, "-o", own)
    options = "--vocab-size", 500, "--split", "cl100k", "--special-token", "</s>"
    run("train", sources[3], *options, "-o", other)
    loaded = "--tokenizer", own, "--tokenizer", other
    joined = stats(tmp_path / "joined", *sources, "--vocab-sizes", 420, *loaded)["sizes"]
    assert joined[1] == joined[0] | {"name": "own", "trained": False}
    assert joined[2]["tokens"] == hf_counts(other, VALID).total()
    assert joined[2]["actual_size"] == joined[2]["dead"] + joined[2]["live"] == 500

    alone = stats(tmp_path / "alone", *sources[2:], *loaded)
    assert [row["tokens"] for row in alone["sizes"]] == [row["tokens"] for row in joined[1:]]
    assert [row["inflation"] == 1 for row in alone["sizes"]] == [False, True]
    assert alone["leakage"] is alone["train"] is None
    assert not (tmp_path / "alone/tokenizer").exists()


def test_without_valid_the_documents_held_out_are_those_of_a_build(sources, tmp_path):
    options = *sources[:2], "--holdout", 0.1
    found = stats(tmp_path / "stats", *options, "--vocab-sizes", 400)
    run("build", *options, "--name", "x", "--vocab-size", 400, "--no-verify", "-o", tmp_path / "b")
    assert snapshot(tmp_path / "stats/tokenizer/400") == snapshot(tmp_path / "b/tokenizer/x")
    assert found["train"]["documents"] + found["valid"]["documents"] == len(TRAIN)
    assert 10 < found["valid"]["documents"] < 60


def test_what_was_learned(tmp_path):
    text = write(tmp_path / "t.txt", ["a b"] * 9 + ["\n\n"] * 8 + ["東"] * 7)
    options = "--train", text, "--valid", text, "--vocab-sizes", 262, "--split", "none"
    (learned,) = stats(tmp_path / "out", *options)["learned"]
    assert learned["longest"][:2] == ["a␣b", "東"]
    assert learned["last_merges"][-2:] == [[r"\xe6", r"\x9d"], [r"\xe6\x9d", r"\xb1"]]
    assert learned["white_space"] == {"count": 1, "examples": [r"\n\n"]}
    assert learned["spanning_words"] == {"count": 1, "examples": ["a␣b"]}
    assert learned["partial_characters"] == {"count": 1, "examples": [r"\xe6\x9d"]}


def test_naive_is_labelled_as_a_projection(sources, tmp_path):
    naive = stats(tmp_path, *sources, "--vocab-sizes", 357, "--naive")["naive"]
    assert (naive["timed_merges"], naive["merges"]) == (5, 100)
    assert naive["projected_seconds"] == pytest.approx(naive["timed_seconds"] * 20)
    assert "a projection" in (tmp_path / "stats.md").read_text()


@pytest.mark.parametrize(
    ("train", "valid", "note", "left_out"),
    [
        (["ab ab"], ["ab", "b"], "cannot reach a vocabulary of 300: its pairs ran out at 259", []),
        (["a"], ["a b", "b"], "its pairs ran out at 257", []),
        (TRAIN, ["東京日本語" * 20] * 2, "few spaces", ["fertility"]),
        (TRAIN, ["東京日本語 " * 20] * 2, "without spaces", []),
        (TRAIN, [" \n"] * 2, "no words", ["fertility"]),
        (TRAIN, ["just one"], "is one document", []),
        (TRAIN, None, "validation set is empty", ["fertility", "tokens", "dead"]),
        (TRAIN, [], "validation set is empty", ["fertility", "tokens", "dead"]),
        (TRAIN, ["", ""], "validation set is empty", ["fertility", "tokens", "dead"]),
    ],
    ids=range(9),
)
def test_odd_text_gives_a_note(tmp_path, capsys, train, valid, note, left_out):
    held_out = ("--holdout", 0) if valid is None else ("--valid", write(tmp_path / "v.txt", valid))
    options = "--train", write(tmp_path / "t.txt", train), *held_out, "--naive"
    found = stats(tmp_path / "out", *options, "--vocab-sizes", 300)
    assert note in capsys.readouterr().err
    assert note in (tmp_path / "out/stats.md").read_text()
    (row,) = found["sizes"]
    assert [key for key in ("fertility", "tokens", "dead") if row[key] is None] == left_out
    assert row["embedding_params"] == row["actual_size"] * 384


def test_a_rerun_gives_the_same_bytes(sources, tmp_path):
    stats(tmp_path, *sources, "--vocab-sizes", "300,400")
    before = snapshot(tmp_path)
    stats(tmp_path, *sources, "--vocab-sizes", "300,400", "--threads", 1)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "name",
    ["stats.md", "stats.json", "stats.html", "plots/lengths.svg", "tokenizer/300/vocab.json"],
)
def test_someone_elses_file_is_left_alone(sources, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("my notes on tokenmill stats")
    assert main(["stats", *map(str, sources), "--vocab-sizes", "300", "-o", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err
    assert snapshot(tmp_path) == {name: b"my notes on tokenmill stats"}
    stats(tmp_path, *sources, "--vocab-sizes", 300, "--force")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "nothing to compare"),
        ("--vocab-sizes 2k,x", "is not a list"),
        ("--vocab-sizes 100,300", "give at least 257"),
        ("--vocab-sizes 300 --reference-size 301", "choose from 300"),
        ("--vocab-sizes 300 --d-model 0", "--d-model must be"),
        ("--vocab-sizes 300 --holdout 0.1", "not both"),
    ],
)
def test_a_wrong_call_is_refused(sources, tmp_path, options, cause):
    assert cause in refusal("stats", *sources, *options.split(), "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_splits_and_superwords_in_one_run(sources, tmp_path, capsys):
    ways = "--split", "gpt2,o200k", "--superword-from", 400, "--dead-threshold", 1
    found = stats(tmp_path / "out", *sources, "--vocab-sizes", "300,500,700", *ways)
    said = capsys.readouterr().out
    rows = {row["name"]: row for row in found["sizes"]}
    assert len(rows) == 10
    for name, folder, flags in (
        ("300 o200k", "300-o200k", "300 --split o200k"),
        (
            "500 gpt2 superwords from 400",
            "500-gpt2-superwords-from-400",
            "500 --split gpt2 --superword-from 400",
        ),
    ):
        run("train", sources[1], "--vocab-size", *flags.split(), "-o", tmp_path / folder)
        assert snapshot(tmp_path / folder) == snapshot(tmp_path / "out/tokenizer" / folder)
        assert rows[name]["tokens"] == hf_counts(tmp_path / folder, VALID).total()
    advice = found["recommendation"]
    assert rows[advice["name"]]["tokens"] <= 1.01 * min(row["tokens"] for row in rows.values())
    assert (tmp_path / "out" / advice["folder"]).is_dir()
    assert f"Recommended: {advice['name']}" in said
    assert "\n## " not in (tmp_path / "out/stats.md").read_text().partition("## Recommendation")[2]


@pytest.mark.parametrize(
    ("options", "name", "reason"),
    [
        ("--dead-threshold 1 --vocab-sizes 300,700", "700", "has not flattened"),
        ("--dead-threshold 1 --param-budget 500k", "420", "(over a third)"),
        ("--dead-threshold 1 --param-budget 1k", "300", "No vocabulary is within the limits"),
        ("--dead-threshold 1 --vocab-sizes 700,5000", "700", "(over a quarter)"),
        ("--dead-threshold 1 --vocab-sizes 700,5000", "700", "flattens at about"),
    ],
)
def test_the_recommendation_and_its_reason(tmp_path, options, name, reason):
    letters = "".join(map(chr, range(0x20, 0x250)))  # gives merges that little text uses
    texts = write(tmp_path / "t.txt", [*TRAIN, letters]), write(tmp_path / "v.txt", VALID[:40])
    line = texts[0], "--valid", texts[1], "--vocab-sizes", "300,420,700"
    advice = stats(tmp_path / "out", *line, *options.split())["recommendation"]
    assert advice["name"] == name
    assert reason in " ".join(advice["reasons"])


def test_extensions_stand_beside_their_base(sources, tmp_path):
    run("train", sources[3], "--vocab-size", 300, "-o", tmp_path / "old")
    line = *sources, "--extend", tmp_path / "old", "--vocab-sizes", "350,400"
    rows = stats(tmp_path / "out", *line)["sizes"]
    folders = [tmp_path / name for name in ("out/tokenizer/350", "out/tokenizer/400", "old")]
    assert [row["tokens"] for row in rows] == [hf_counts(f, VALID).total() for f in folders]


def test_words_show_among_longer_runs_and_long_times_are_hours(tmp_path):
    runs = [sign * size for sign in " -" for size in range(20, 40)]
    text = write(tmp_path / "t.txt", [*runs, "struct"])
    (learned,) = stats(tmp_path, "--train", text, "--valid", text, "--vocab-sizes", 400)["learned"]
    assert learned["words"]["examples"][0] == "struct"
    assert "␣" not in "".join(learned["longest"])
    (tmp_path / "t.jinja").write_text("{{ 2 | duration }}, {{ 90000 | duration }}")
    assert template(tmp_path / "t.jinja").render() == "2.00 s, 25.0 hours"
