"""The dataset card: its figures, its YAML, its previews, and its own code blocks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from hub_server import hub_fixture  # noqa: F401
from markdown_it import MarkdownIt
from msgspec import structs
from packaging.requirements import Requirement
from support import EOT, documents, hf_encoder, snapshot, write_corpus

from tokenmill import InputError, build_dataset
from tokenmill.card import card_data
from tokenmill.card.readme import render_readme
from tokenmill.cli import main
from tokenmill.corpus.record import Account
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import About, Credit
from tokenmill.tokenized.exports import FORMATS
from tokenmill.training.record import Extension

TRAIN = ["long " * 700, *documents(200)]
VALID = [*documents(18, seed=1), TRAIN[3], TRAIN[4]]
RECIPE = """
title = "Two tales"
license = "mit"

[corpus.tales]
train = "train.txt"
valid = "valid.txt"
vocab_size = 400

[corpus."2024"]
train = "train.txt"
holdout = 0.1
vocab_size = 300
"""


def run(*args):
    assert main([str(arg) for arg in args]) == 0


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    for name, texts in (("train.txt", TRAIN), ("valid.txt", VALID)):
        (folder / name).write_bytes("".join(text + EOT for text in texts).encode())
    (folder / "recipe.toml").write_text(RECIPE)
    run("build", folder / "recipe.toml", "-o", folder / "out")
    return folder / "out"


def build(folder, *options):
    source = write_corpus(folder / "text.txt")
    run("build", "--train", source, "--name", "x", "--no-verify", *options, "-o", folder / "out")
    return folder / "out"


def card(folder):
    return (folder / "README.md").read_text()


def parts(readme):
    """A card's YAML, and its body as a tree of HTML."""
    _, front, body = re.split(r"^---\n", readme, maxsplit=2, flags=re.MULTILINE)
    html = MarkdownIt("commonmark").enable("table").render(body)
    return yaml.safe_load(front), ET.fromstring(f"<div>{html}</div>")


def row(readme, label):
    """The other cells of the first table row that starts with `label`."""
    rows = ([" ".join(cell.itertext()) for cell in line] for line in parts(readme)[1].iter("tr"))
    return next(cells[1:] for cells in rows if cells[0] == label)


def blocks(readme, language):
    return re.findall(rf"^```{language}\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_blocks(monkeypatch):
    """Runs a card's Python, with the folder in the place of the Hub."""

    def run_in(folder):
        def download(repo_id, path, *, repo_type):
            assert (repo_id, repo_type) == ("USER/REPO", "dataset")
            assert (folder / path).is_file()
            return str(folder / path)

        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        names = {}
        for block in blocks(card(folder), "python"):
            exec(block, names)
        return names

    return run_in


def test_the_cards_code_runs(built, run_blocks):
    names = run_blocks(built)
    assert isinstance(names["tokens"], np.memmap)
    assert names["text"] == TRAIN[0] + EOT
    assert names["x"].shape == (32, 256)
    x, y = names["get_batch"](np.arange(10, dtype="<u2"), 200, 4, np.random.default_rng(0))
    assert x.dtype == y.dtype == np.int64
    assert set(x[:, 0]) == set(range(6))  # the last window too
    assert (y == x + 1).all()


def only_the_packages(names, folder):
    """A folder of links to these distributions, to those that they require, and to no other."""
    folder.mkdir()
    waiting, seen = list(names), set()
    while waiting:
        distribution = metadata.distribution(waiting.pop())
        if distribution.name not in seen:
            seen.add(distribution.name)
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (folder / top).exists():
                    (folder / top).symlink_to(distribution.locate_file(top))
            needs = map(Requirement, distribution.requires or ())
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate()]
    return folder


@pytest.mark.parametrize("formats", [[], pytest.param(FORMATS, marks=pytest.mark.slow)], ids=len)
@pytest.mark.integration
def test_a_published_cards_code_needs_only_what_its_pip_line_names(hub, tmp_path, formats):
    source = write_corpus(tmp_path / "x.txt")
    done = build_dataset(
        tmp_path / "out", train=source, vocab_size=300, format=formats, publish="tester/x"
    )
    readme = hub.read("tester/x")["README.md"].decode()
    pip, install, *packages = blocks(readme, "sh")[0].split()
    assert (pip, install) == ("pip", "install")
    script = "\n".join(blocks(readme, "python"))
    # Without a commit, `datasets` would ask another host.
    script = script.replace(
        "streaming=True", f"streaming=True, revision='{done.publication.commit}'"
    )
    script += "print(__import__('json').dumps([prompt, text, globals().get('input_ids')]))"
    env = os.environ | {"PYTHONPATH": str(only_the_packages(packages, tmp_path / "packages"))}
    run_alone = partial(subprocess.run, env=env, cwd=tmp_path, capture_output=True, text=True)
    ran = run_alone([sys.executable, "-S", "-c", script])
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == [
        done.tokenizer().encode("Once upon a time"),
        done.tokenizer().decode(done.array()[0]),
        done.array()[0].tolist() if formats else None,
    ]
    assert "No module named" in run_alone([sys.executable, "-S", "-c", "import msgspec"]).stderr


def test_the_code_for_shards_runs(tmp_path, run_blocks):
    folder = build(tmp_path, "--vocab-size", 300, "--shard-tokens", 10_000)
    shards = sorted(folder.glob("tokenized/x_train_ids_*.npy"))
    assert f"from 0 to {len(shards) - 1};" in card(folder)
    assert f"`tokenized/x_train_ids_*.npy` ({len(shards)} files)" in card(folder)
    assert (run_blocks(folder)["load_shard"](len(shards) - 1) == np.load(shards[-1])).all()


@pytest.mark.parametrize("format", ["nanogpt", "llmc", "megatron"])
def test_the_code_for_other_trainers_runs(tmp_path, run_blocks, format):
    names = run_blocks(build(tmp_path, "--vocab-size", 300, "--format", format))
    if format == "megatron":
        exported = np.fromfile(names["data_path"] + ".bin", "<u2")
    else:
        exported = names[f"{format}_tokens"][int(format == "llmc") :]
    assert (exported[:5000] == names["tokens"][:5000]).all()


def test_the_figures_equal_hf(built):
    encode, readme = hf_encoder(built / "tokenizer/tales/tokenizer.json"), card(built)
    for column, (split, texts) in enumerate((("train", TRAIN), ("valid", VALID))):
        encoded = [encode(text) for text in texts]
        lengths = sorted(map(len, encoded))
        counts = np.bincount([*np.concatenate(encoded), *[256] * len(texts)], minlength=400)
        assert (
            f"| tales | {split} | `tokenizer/tales` | {counts.sum():,} | {len(texts)} |" in readme
        )
        expected = {
            "Bytes per token": f"{len(''.join(texts).encode()) / sum(lengths):.2f}",
            "Tokens per word (fertility)": f"{sum(lengths) / len(' '.join(texts).split()):.2f}",
            "Tokens per document: mean": f"{sum(lengths) / len(texts):.1f}",
            "Tokens per document: median": f"{lengths[(len(texts) - 1) // 2]}",
            "Tokens per document: longest": f"{lengths[-1]:,}",
            "Ids seen 100 times or more": f"{(counts >= 100).sum()}",
            "Ids never seen": f"{(counts == 0).sum()}",
        }
        assert {label: row(readme, label)[column] for label in expected} == expected
    assert "and 2 of its 20 documents whole" in readme
    assert "spread sample" not in readme


def test_every_id_is_counted_and_a_sampled_figure_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(card_data, "_WORD_SAMPLE", 8000)
    folder = build(tmp_path, "--vocab-size", 300)
    readme = card(folder)
    assert [cell[-1] == "†" for cell in row(readme, "Tokens per word (fertility)")] == [True, False]
    assert re.search("†.* sample of 8,000 tokens", readme)
    assert "‡" not in readme


def test_the_figures_of_release_0_1_are_not_passed_off_as_exact(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/format-1", tmp_path / "old")
    stats = json.loads((folder / "card/stats.json").read_text())
    stats["corpora"]["tiny"]["splits"]["train"]["counted_tokens"] = 40
    (folder / "card/stats.json").write_text(json.dumps(stats))
    readme = render_readme(Dataset.in_folder(folder), "me/old")
    assert [cell[-1] == "‡" for cell in row(readme, "Ids never seen")] == [True, False]
    assert "Shared passages were not measured" in readme


@pytest.mark.slow
def test_the_figures_of_real_text(corpora, tmp_path):
    found = {}
    for name in ("books", "world"):
        source = corpora(f"{name}.txt")
        run("build", "--train", source, "--vocab-size", 32000, "--no-verify", "-o", tmp_path / name)
        found |= json.loads((tmp_path / name / "card/stats.json").read_text())["corpora"]
    assert found["books"]["splits"]["train"]["live"] == 16_633
    overlaps = [found[name]["splits"]["valid"]["span_overlap"] for name in ("books", "world")]
    assert overlaps == pytest.approx([0.024, 0.382], abs=0.001)


def test_a_high_overlap_gets_a_notice_that_says_what_to_do(cli, tmp_path):
    training, fresh = "".join(documents(30)), "".join(documents(30, seed=1))
    (tmp_path / "train.txt").write_text(training + EOT)
    for passage, is_high in ((training[:200], False), (training[:3000], True)):
        (tmp_path / "valid.txt").write_text(fresh + passage + EOT)
        sources = ("--train", tmp_path / "train.txt", "--valid", tmp_path / "valid.txt")
        said = cli("build", *sources, "--vocab-size", 300, "--no-verify", "-o", tmp_path / "out")
        splits = json.loads((tmp_path / "out/card/stats.json").read_text())["corpora"]["train"]
        overlap = splits["splits"]["valid"]["span_overlap"]
        assert overlap == pytest.approx(len(passage) / len(fresh + passage), rel=0.15)
        assert f"valid: {overlap:.1%} of its tokens" in card(tmp_path / "out")
        assert ("--dedup near" in said.err) == is_high
        assert ("will look better" in card(tmp_path / "out")) == is_high


def test_the_files_and_the_plots_are_the_folders_own(built, tmp_path):
    formats = [f"--format={name}" for name in FORMATS]
    for folder in (built, build(tmp_path, "--vocab-size", 300, "--shard-tokens", 9000, *formats)):
        tables = parts(card(folder))[1].iter("table")
        (files,) = [table for table in tables if table.find(".//th").text == "File"]
        listed = [set(folder.glob(cell.text)) for cell in files.findall(".//td[1]/code")]
        assert all(listed)
        assert set().union(*listed) == {folder / path for path in snapshot(folder)} - {
            folder / "README.md"
        }
    images = [unquote(image.get("src")) for image in parts(card(built))[1].iter("img")]
    assert [len(ET.parse(built / path).findall("{*}polyline")) for path in images] == [2] * 4


def test_the_preview_is_the_start_of_the_array(built):
    cut, whole, *others = pq.read_table(built / "card/tales_train.parquet").to_pylist()
    encode = hf_encoder(built / "tokenizer/tales/tokenizer.json")
    ids = encode(TRAIN[0] + EOT)
    assert (cut["ids"], cut["tokens"], cut["truncated"]) == (ids[:512], len(ids), True)
    assert TRAIN[0].startswith(cut["text"])
    assert (whole["text"], whole["truncated"]) == (TRAIN[1] + EOT, False)
    assert len(others) == 18


@pytest.mark.slow
@pytest.mark.integration
def test_datasets_reads_the_previews_by_the_yaml(built, tmp_path):
    script = (
        "import datasets, json, sys\n"
        "found = [datasets.load_dataset(sys.argv[1], name) for name in (None, '2024-preview')]\n"
        "print(json.dumps([{key: rows[0]['text'] for key, rows in d.items()} for d in found]))"
    )
    env = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    default, other = json.loads(
        subprocess.check_output([sys.executable, "-c", script, built], env=env)
    )
    assert default["validation"] == VALID[0] + EOT
    assert list(other) == ["train", "validation"]
    names = [config["config_name"] for config in parts(card(built))[0]["configs"]]
    assert names == ["tales-preview", "2024-preview"]


def test_the_cards_commands_verify_and_reproduce_the_build(built, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(built, tmp_path / "copy"))
    for path in built.parent.glob("*.txt"):
        shutil.copy(path, "build")
    for command in blocks(card(built), "sh")[-1].splitlines():
        run(*shlex.split(command)[1:])
    assert snapshot(tmp_path / "again") == snapshot(built)


def test_it_renders_again_for_a_repository_without_the_arrays(built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "copy", ignore=shutil.ignore_patterns("*.npy"))
    dataset = Dataset.in_folder(folder)
    assert render_readme(dataset) == card(built)
    published = render_readme(dataset, "me/tales")
    assert 'hf_hub_download("me/tales"' in published
    assert "USER/REPO" not in published
    (folder / "card/stats.json").write_text("{}")
    with pytest.raises(InputError, match=r"card/stats\.json is damaged"):
        render_readme(dataset)


def test_it_says_what_was_verified(built, tmp_path):
    report = json.loads((built / "verify/report.json").read_text())
    text = "".join(parts(card(built))[1].itertext())
    for sentence in (report["judge"], f"{len(report['checked'])} checks", *report["not_checked"]):
        assert sentence.replace("`", "") in text
    assert "not verified" not in text
    assert "This build was not verified" in card(build(tmp_path, "--vocab-size", 300))


def test_a_recipes_words_stay_text(built):
    awkward = 'a: "b" #c | <script>x</script> [d](e) *f* `g` $h$ {{ 1 }} 👩\u200d🚀 می\u200cروم'
    lines = f"{awkward}\n---\n```python\n# {awkward}"
    dataset = Dataset.in_folder(built)
    about = About(lines, lines, "other", "My Terms", ["no"], [lines], lines)
    corpora = dataset.manifest.corpora
    corpora["tales"] = structs.replace(corpora["tales"], credit=Credit(lines, lines, lines))
    readme = render_readme(
        replace(dataset, manifest=structs.replace(dataset.manifest, about=about))
    )
    front, body = parts(readme)
    flat = " ".join(lines.split())
    assert (front["pretty_name"], front["language"]) == (flat, ["no"])
    assert (front["license"], front["license_name"]) == ("other", "my-terms")
    assert "".join(body.itertext()).count(flat) == 7
    assert len(body.findall(".//pre")) == len(parts(card(built))[1].findall(".//pre"))
    assert readme.count("Licence: none is declared") == 1  # of the other corpus


def test_settings_off_their_defaults_are_stated(built, tmp_path):
    options = "--min-word-count 2 --train-sample 0.5 --newlines lf --holdout 0 --vocab-size 9000"
    readme = card(build(tmp_path, *options.split()))
    for statement in (
        "fewer than 2 times were left out",
        "sample of 50% of the documents",
        "newlines = 'lf'",
        "there is no validation split",
        "9,000 entries were asked for",
        "No licence is declared",
    ):
        assert statement in readme
        assert statement not in card(built)
    assert "about 10% of the documents, held out by a hash" in card(built)


def test_a_shared_tokenizer_names_its_corpora(built, tmp_path):
    shared = RECIPE.replace("vocab_size = 300", 'tokenizer = "tales"')
    (built.parent / "shared.toml").write_text(shared)
    run("build", built.parent / "shared.toml", "--no-verify", "-o", tmp_path)
    assert "shared by `tales`, `2024`" in card(tmp_path)
    assert "shared by" not in card(built)


def test_a_mixture_shows_its_parts_and_each_is_compared_with_the_mixture(tmp_path):
    write_corpus(tmp_path / "a.txt", 60)
    write_corpus(tmp_path / "b.txt", 20, seed=1)
    write_corpus(tmp_path / "v.txt", 10, seed=2)
    passage = "".join(documents(20, seed=1)[5:12])
    (tmp_path / "w.txt").write_text(passage.replace(passage[:9], "", 1))
    (tmp_path / "r.toml").write_text(
        '[corpus.a]\ntrain = "a.txt"\nvalid = "w.txt"\n[corpus.b]\ntrain = "b.txt"\nholdout = 0\n'
        '[corpus.c]\ntrain = "v.txt"\nholdout = 0\n'
        '[corpus.mixed]\nmix = { a = 1, b = 2, c = 1 }\nvocab_size = 300\ntokens = "40k"\n'
        "max_epochs = 99\n"
    )
    run("build", tmp_path / "r.toml", "-o", tmp_path / "out")
    readme, dataset = card(tmp_path / "out"), Dataset.in_folder(tmp_path / "out")
    part = dataset.array_record("mixed", "train").shuffle.parts["b"]
    tokens, _, _, _, asked, epochs = row(readme, "b")
    assert (tokens, asked) == (f"{part.tokens:,}", "50.0%")
    assert epochs == f"{part.tokens / part.available_tokens:.2f}"
    assert 'fetch("tokenized/mixed_train_ids.npy")' in readme
    assert epochs in (tmp_path / "out/card/mixed_mixture.svg").read_text()
    stats = json.loads((tmp_path / "out/card/stats.json").read_text())["corpora"]
    assert stats["a"]["splits"]["valid"]["span_overlap"] > 0.7  # it is another part's text


def rendered_with(built, tokenizer=None, **corpus):
    """The card's text, were these the fields of the first corpus and of its tokenizer."""
    dataset = Dataset.in_folder(built)
    corpora, tokenizers = dataset.manifest.corpora, dataset.manifest.tokenizers
    corpora["tales"] = structs.replace(corpora["tales"], **corpus)
    folder = "tokenizer/tales"
    tokenizers[folder] = structs.replace(tokenizers[folder], **tokenizer or {})
    return render_readme(dataset)


def test_it_accounts_for_every_document(built):
    readme = rendered_with(
        built,
        account=Account(1000, {"where": 150, "near copy": 50}, "card/tales_valid.parquet"),
        selection={"where": ["a == '<b>|`'"], "dedup": "near", "decontaminate": ["items.jsonl"]},
        read_counts={"train": {"null_rows": 3, "replacements": 9}, "valid": {"null_rows": 4}},
    )
    assert row(readme, "Dropped: fails the filter") == ["150", "15.0%"]
    assert row(readme, "Kept") == ["800", "80.0%"]
    text = "".join(parts(readme)[1].itertext())
    for words in ("where a == '<b>|`'", "near copies", "items.jsonl", "empty: 7", "(errors): 9"):
        assert words in text


def test_it_says_what_a_tokenizer_changes_and_how_it_was_extended(built):
    tokenizer = {
        "changes": ["text is normalised to NFC"],
        "extension": Extension(300, 9000, 4000, 3000),
        "training": {"vocab_size": 400, "extend": "base", "superword_from": 350, "later": 1},
    }
    readme = rendered_with(built, tokenizer, read_counts={"train": {"changed_documents": 12}})
    for words in (
        "normalised to NFC",
        "the tokenizer changes: 12",
        "prove what the ids decode to",
        "taken from `base` and trained further",
        "first 300 ids are unchanged",
        "25.0% fewer",
        "Past 350 entries",
        "`later = 1`",
    ):
        assert words in readme
        assert words not in card(built)


def test_a_named_split_has_its_preview_and_its_overlap(tmp_path):
    write_corpus(tmp_path / "a.txt")
    (tmp_path / "r.toml").write_text(
        '[corpus.a]\ntrain = "a.txt"\nvocab_size = 300\nholdout = 0.1\nsplits = { test = 0.1 }\n'
    )
    run("build", tmp_path / "r.toml", "--no-verify", "-o", tmp_path / "out")
    (config,) = parts(card(tmp_path / "out"))[0]["configs"]
    names = {entry["split"] for entry in config["data_files"]}
    assert names == {"train", "validation", "test"}
    assert re.search(r"- test: .*% of its tokens", card(tmp_path / "out"))


def test_a_brought_tokenizer_is_credited(built, tmp_path):
    readme = card(build(tmp_path, "--tokenizer", built / "tokenizer/tales"))
    assert "not trained here but taken from" in readme
    assert str(built) not in readme
