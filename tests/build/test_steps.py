"""Reuse keys, and what a rerun makes of an older folder."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from mixture_support import write_mixture
from support import snapshot, write_corpus

from tokenmill import TokenmillError, build_dataset, open_dataset
from tokenmill.build.kept_corpora import KeptCorpora
from tokenmill.build.plan import plan
from tokenmill.build.recipe import read_recipe
from tokenmill.build.runner import Runner
from tokenmill.build.step import StepResult, step
from tokenmill.runtime.resources import Runtime
from tokenmill.training import settings


def key(function, name="name", **arguments):
    return step(bool)(function)(name, **arguments).key(Runtime(Path()))


def test_a_key_holds_the_release_the_name_and_every_default(monkeypatch):
    def keys_under(default):
        @dataclass
        class Settings:
            size: int = default

        def given_settings(context, *, settings):
            return StepResult(True)

        def given_nothing(context, *, size=default):
            return StepResult(True)

        assert key(given_nothing) == key(given_nothing, size=default) != key(given_nothing, "other")
        return {key(given_settings, settings={"a": [0, Settings()]}), key(given_nothing)}

    first = keys_under(1)
    assert first == keys_under(1) and first.isdisjoint(keys_under(2))
    monkeypatch.setattr("tokenmill.__version__", "99.0")
    assert first.isdisjoint(keys_under(1))


@pytest.mark.filterwarnings("ignore:too few documents")
def test_a_changed_default_reuses_no_stale_tokenizer(tmp_path, monkeypatch):
    how = {"train": write_corpus(tmp_path / "c.txt"), "vocab_size": 300}
    before = build_dataset(tmp_path / "out", **how).tokenizer().merges
    changed = settings.CONVENTIONS["cs336"]._replace(pre_tokenizer="none")
    monkeypatch.setitem(settings.CONVENTIONS, "cs336", changed)
    with pytest.warns(UserWarning, match="is replaced"):
        rebuilt = build_dataset(tmp_path / "out", **how)
    assert not rebuilt.reused and rebuilt.tokenizer().merges != before


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_plan_lists_the_steps_in_the_order_of_running(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = read_recipe(write_mixture(60, format="nanogpt"), {})
    kept = KeptCorpora({}, {}, {}, {})
    planned = plan(recipe, list(recipe.corpora), kept, Runtime(tmp_path), "sample").steps
    ran, run = [], Runner._run
    monkeypatch.setattr(Runner, "_run", lambda self, step: (ran.append(step.name), run(self, step)))
    build_dataset("out", "mixture.toml")
    assert ran == [step.name for step in planned]
    assert ran[-4:] == ["statistics", "verify", "recipe", "card"]

    stored = [json.loads(path.read_bytes()) for path in Path("out/.tokenmill").rglob("*.*")]
    lasting = [step for step in planned if step.kind.record_type and not step.kind.is_temporary]
    assert sorted(each["step"] for each in stored) == sorted(step.name for step in lasting)


def test_a_build_that_fails_costs_the_last_one_none_of_its_results(tmp_path, monkeypatch):
    how = {"train": write_corpus(tmp_path / "c.txt"), "holdout": 0.1}
    build_dataset(tmp_path / "out", vocab_size=300, **how)
    with pytest.raises(TokenmillError, match="train_tokens"):
        build_dataset(tmp_path / "out", vocab_size=280, expect={"train_tokens": 1}, **how)
    again = build_dataset(tmp_path / "out", vocab_size=300, **how)
    assert again.reused == ["tokenizer c", "encode c train", "statistics", "verify", "card"]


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
