"""A stored dataset of format version 2, which every later release must open, verify and rebuild."""

import shutil
import unicodedata
from pathlib import Path

from support import EOT, snapshot

from tokenmill import build_dataset, open_dataset, verify_dataset

STORED = Path(__file__).parents[1] / "data/format-2"
SOURCES = STORED.with_name("format-2-sources")


def test_it_opens_and_verifies():
    dataset = open_dataset(STORED)
    assert dataset.manifest.format_version == 2
    assert verify_dataset(STORED, full=True).passed

    def text_of(name, split):
        return dataset.tokenizer(name).decode(dataset.array(name, split).ids)

    assert text_of("all", "test") == f"<s>The stone turned 60 times by the flour.{EOT}"
    stories = (SOURCES / "stories.txt").read_text(encoding="utf-8")
    assert text_of("nfc", "train") == unicodedata.normalize("NFC", stories) != stories


def test_it_rebuilds_to_the_same_arrays_and_tokenizers(tmp_path):
    recipe = shutil.copy(STORED / "build/recipe.toml", shutil.copytree(SOURCES, tmp_path / "text"))
    for folder in (tmp_path / "fresh", shutil.copytree(STORED, tmp_path / "old")):
        assert build_dataset(folder, recipe).manifest.verified
        for part in ("tokenized", "tokenizer"):
            assert snapshot(folder / part) == snapshot(STORED / part)
