"""Reuse keys, and what a rerun makes of an older folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from support import snapshot

from tokenmill import build_dataset, open_dataset
from tokenmill.build.step import Made, step
from tokenmill.runtime.resources import Runtime


def key(function, version=1, **arguments):
    return step(version, bool)(function)("name", **arguments).key(Runtime(Path()))


def test_a_new_option_at_its_default_changes_no_key():
    @dataclass
    class Old:
        size: int = 1

    @dataclass
    class New(Old):
        added: str = ""

    def old(context, *, settings):
        return Made(True)

    def new(context, *, settings, added=None):
        return Made(True)

    assert key(old, settings=Old(2)) == key(new, settings=New(2), added=None)
    others = [
        key(old, settings=Old(3)),
        key(old, version=2, settings=Old(2)),
        key(new, settings=New(2, "x")),
        key(new, settings=New(2), added=0),
    ]
    assert len({key(old, settings=Old(2)), *others}) == 5


def test_a_rerun_in_a_folder_of_release_0_1_gives_the_files_of_a_fresh_build(tmp_path):
    old = open_dataset(
        shutil.copytree(Path(__file__).parents[1] / "data/format-1", tmp_path / "old")
    )
    for split in ("train", "valid"):
        text = old.tokenizer().decode(old.array(split=split).ids)
        (tmp_path / f"{split}.txt").write_bytes(text.encode())
    recipe = shutil.copy(tmp_path / "old/build/recipe.toml", tmp_path)
    for folder in ("old", "fresh"):
        build_dataset(tmp_path / folder, recipe)
    assert snapshot(tmp_path / "old") == snapshot(tmp_path / "fresh")
