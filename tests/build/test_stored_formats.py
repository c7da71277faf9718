"""Stored datasets of formats 2 and 3, which every later release must open, verify and rebuild."""

import shutil
import unicodedata
from pathlib import Path

import pytest
from support import EOT, snapshot

from tokenmill import build_dataset, open_dataset, verify_dataset

DATA = Path(__file__).parents[1] / "data"


def test_format_2_opens_and_verifies():
    dataset = open_dataset(stored := DATA / "format-2")
    assert dataset.manifest.format_version == 2
    assert verify_dataset(stored, full=True).passed

    def text_of(name, split):
        return dataset.tokenizer(name).decode(dataset.array(name, split).ids)

    assert text_of("all", "test") == f"<s>The stone turned 60 times by the flour.{EOT}"
    stories = (DATA / "format-2-sources/stories.txt").read_text(encoding="utf-8")
    assert text_of("nfc", "train") == unicodedata.normalize("NFC", stories) != stories


def test_format_3_opens_and_verifies():
    dataset = open_dataset(stored := DATA / "format-3")
    assert dataset.manifest.format_version == 3
    assert verify_dataset(stored, full=True).passed
    array, tokenizer = dataset.array("first"), dataset.tokenizer("first")
    (document,) = (i for i in range(len(array)) if array.origin(i) == ("talks", "talks.jsonl", 2))
    start, stop = array.offsets[document : document + 2]
    answer = tokenizer.decode(array.ids[start:stop][array.mask[start:stop]])
    assert answer == "The flour turned 5 times.<|im_end|>"
    assert len(dataset.examples("first")[0]["labels"]) == 128


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", [2, 3])
def test_it_rebuilds_to_the_same_arrays_and_tokenizers(tmp_path, version):
    stored = DATA / f"format-{version}"
    sources = shutil.copytree(DATA / f"format-{version}-sources", tmp_path / "text")
    recipe = shutil.copy(stored / "build/recipe.toml", sources)
    for folder in (tmp_path / "fresh", shutil.copytree(stored, tmp_path / "old")):
        assert build_dataset(folder, recipe).manifest.verified
        for part in ("tokenized", "tokenizer"):
            assert snapshot(folder / part) == snapshot(stored / part)
