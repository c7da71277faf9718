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
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from markdown_it import MarkdownIt
from msgspec import structs
from support import EOT, documents, hf_encoder, snapshot, write_corpus

from tokenmill import InputError
from tokenmill.card import writing
from tokenmill.card.readme import render_readme
from tokenmill.cli import main
from tokenmill.manifest import About, Credit
from tokenmill.tokenized.dataset import Dataset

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


def test_the_line_for_pytorch_runs(built, run_blocks):
    torch = pytest.importorskip("torch")
    names = run_blocks(built) | {"torch": torch}
    exec(re.search(r"For PyTorch: `(.*)`", card(built))[1], names)
    assert names["x"].dtype == names["y"].dtype == torch.int64


def test_the_code_for_shards_runs(tmp_path, run_blocks):
    folder = build(tmp_path, "--vocab-size", 300, "--shard-tokens", 10_000)
    shards = sorted(folder.glob("tokenized/x_train_ids_*.npy"))
    assert f"from 0 to {len(shards) - 1};" in card(folder)
    assert f"{shards[0].name} … {shards[-1].name}" in card(folder)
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
        cells = row(readme, f"tokenized/tales_{split}_ids.npy")
        assert cells[:4] == ["tokenizer/tales", f"{counts.sum():,}", str(len(texts)), "uint16"]
        assert cells[5] == f"{len(''.join(texts).encode()) / sum(lengths):.2f}"
        expected = {
            "Tokens per word (fertility)": f"{sum(lengths) / len(' '.join(texts).split()):.2f}",
            "Tokens per document: mean": f"{sum(lengths) / len(texts):.1f}",
            "Tokens per document: median": f"{lengths[(len(texts) - 1) // 2]}",
            "Tokens per document: longest": f"{lengths[-1]:,}",
            "Ids seen 100 times or more": f"{(counts >= 100).sum()}",
            "Ids never seen": f"{(counts == 0).sum()}",
        }
        assert {label: row(readme, label)[column] for label in expected} == expected
    assert "**Leakage:** 2 of 20 validation documents (10.0%)" in readme
    assert "spread sample" not in readme


def test_sampled_figures_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_FREQUENCY_SAMPLE", 9000)
    monkeypatch.setattr(writing, "_WORD_SAMPLE", 8000)
    readme = card(build(tmp_path, "--vocab-size", 300))
    assert [cell[-1] == "†" for cell in row(readme, "Tokens per word (fertility)")] == [True, False]
    assert [cell[-1] == "‡" for cell in row(readme, "Ids never seen")] == [True, False]
    assert re.search("†.* sample of 8,000 tokens.* ‡.* sample of 9,000 tokens", readme)


def test_the_tree_and_the_plots_are_the_folders_own(built):
    drawn, trail = set(), []
    for line in blocks(card(built), "text")[0].splitlines():
        indent, name = re.match(r"(.*?)[├└]── (\S+)", line).groups()
        trail[len(indent) // 4 :] = [name]
        drawn.add("".join(trail))
    assert {path for path in drawn if not path.endswith("/")} == set(snapshot(built))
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


def test_datasets_reads_the_previews_by_the_yaml(built, tmp_path):
    script = (
        "import datasets, json, sys\n"
        "found = [datasets.load_dataset(sys.argv[1], name) for name in (None, '2024')]\n"
        "print(json.dumps([{key: rows[0]['text'] for key, rows in d.items()} for d in found]))"
    )
    env = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    default, other = json.loads(
        subprocess.check_output([sys.executable, "-c", script, built], env=env)
    )
    assert default["validation"] == VALID[0] + EOT
    assert list(other) == ["train", "validation"]


def test_the_cards_commands_reproduce_and_verify_the_build(built, tmp_path, monkeypatch):
    (tmp_path / "build").mkdir()
    for path in (built / "build/recipe.toml", *built.parent.glob("*.txt")):
        shutil.copy(path, tmp_path / "build")
    monkeypatch.chdir(tmp_path)
    verify, reproduce = blocks(card(built), "sh")
    for command in (reproduce, verify):
        run(*shlex.split(command)[1:])
    assert snapshot(tmp_path / "DIR") == snapshot(built)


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
    for sentence in (report["judge"], report["checked"][-1]["detail"], *report["not_checked"]):
        assert sentence.replace("`", "") in text
    assert "not verified" not in text
    assert "This build was not verified" in card(build(tmp_path, "--vocab-size", 300))


def test_a_recipes_words_stay_text(built):
    awkward = 'a: "b" #c | <script>x</script> [d](e) *f* `g` $h$ {{ 1 }} 🙂'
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


def test_a_brought_tokenizer_is_credited(built, tmp_path):
    readme = card(build(tmp_path, "--tokenizer", built / "tokenizer/tales"))
    assert "not trained here but taken from" in readme
    assert str(built) not in readme
