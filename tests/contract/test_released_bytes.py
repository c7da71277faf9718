"""The same input and settings keep giving the same bytes.

A hash in `hashes.json` changes only with an upgrade step in `CHANGELOG.md`.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from released_text import texts, write_source

from tokenmill import Tokenizer, load_tokens

HERE = Path(__file__).parent
PINNED = ("tokenized/**/*.*", "tokenizer/*/vocab.json", "tokenizer/*/merges.*")

MANY = texts(4000)  # more than one block
FEW = texts(3, seed=1)  # too few for the hash to hold one out
LONG = ["".join(MANY[start:] + MANY[:start]) * 4 for start in (0, 999)]  # each spans blocks

CASES = {
    **{
        f"{what} from {ending}": (ending, documents, flags)
        for ending in ("txt", "jsonl", "parquet")
        for what, documents, flags in (
            ("hash holdout", MANY, "--holdout 0.05"),
            ("tail", FEW, ""),
            ("sample", MANY, "--train-sample 0.1"),
        )
    },
    "gzip": ("txt.gz", MANY, ""),
    "long documents, tail and sample": ("txt", LONG, "--train-sample 0.5"),
    "long documents, sample": ("txt", LONG, "--train-sample 0.5 --holdout 0"),
    "like hf": ("txt", MANY, "--like hf --min-frequency 3 --max-token-length 6"),
    "like nanochat": ("jsonl", MANY, "--like nanochat --min-word-count 2 --limit 300kB"),
    "like minbpe": ("txt", FEW, "--like minbpe"),
    "o200k": ("txt", MANY, "--split o200k --shard-tokens 200k"),
    "exports": ("jsonl", MANY, "--format nanogpt --format llmc --format megatron"),
}


def hashes_of(folder):
    paths = sorted(path for pattern in PINNED for path in Path(folder).glob(pattern))
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()[:24]
        for path in paths
    }


@pytest.mark.parametrize("case", CASES)
def test_a_fresh_build_has_the_released_hashes(cli, tmp_path, case):
    ending, documents, flags = CASES[case]
    source, out = write_source(tmp_path / f"c.{ending}", documents), tmp_path / "out"
    cli("build", "--train", source, "--vocab-size", 700, *flags.split(), "-o", out)
    assert hashes_of(out) == json.loads((HERE / "hashes.json").read_text())[case]
    assert json.loads((out / "build/manifest.json").read_text())["format_version"] == 3


def test_a_dataset_of_release_0_1_opens_verifies_and_rebuilds(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = shutil.copytree(HERE.parent / "data/format-1", "old")
    cli("verify", stored, "--full")
    tokenizer, before = Tokenizer.load("old/tokenizer/tiny"), hashes_of("old")
    arrays = json.loads(Path("old/build/manifest.json").read_text())["corpora"]["tiny"]["arrays"]
    for split, array in arrays.items():
        text = tokenizer.decode(load_tokens("old", "tiny", split))
        Path(array["sources"][0]["name"]).write_bytes(text.encode())
    shutil.copy("old/build/recipe.toml", "recipe.toml")

    cli("build", "recipe.toml", "-o", "fresh")
    cli("build", "recipe.toml", "-o", "old")
    assert hashes_of("old") == hashes_of("fresh") == before
    cli("verify", "old")
