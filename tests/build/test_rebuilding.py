"""What a second build in one folder must not lose, and what it must not pass off as the old."""

import json
import pickle
from pathlib import Path

import pytest
from support import snapshot, write_corpus

from tokenmill import Tokenizer, TokenmillError, build_dataset, open_dataset, verify_dataset
from tokenmill.build import workspace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        write_corpus(Path(f"{name}.txt"), 60, seed)


def build(size, **more):
    return build_dataset("out", train="a.txt", vocab_size=size, holdout=0.1, **more)


def test_a_corpus_is_removed_only_by_force(cli):
    build(300)
    before, other = snapshot("out"), ["build", "b.txt", "--vocab-size", 300, "-o", "out"]
    error = cli(*other, status=2).err
    assert "would remove a from out" in error and "--force" in error
    assert snapshot("out") == before
    cli(*other, "--force")
    assert list(open_dataset("out").splits) == ["b"] and not Path("out/tokenizer/a").exists()


def test_each_replaced_tokenizer_is_kept_out_of_the_dataset(cli):
    merges = [build(size).tokenizer().merges for size in (280, 290)]
    assert build(290, title="New").replaced_tokenizers == {}
    summary = cli("build", "a.txt", "--vocab-size", 300, "-o", "out").out
    kept = {str(path): Tokenizer.load(path).merges for path in Path("out").glob(".replaced-*/*")}
    assert sorted(kept.values(), key=len) == merges
    assert [found for path, found in kept.items() if path in summary] == merges[1:]
    assert not any("replaced" in path for path in open_dataset("out").manifest.files)
    assert verify_dataset("out").passed


def test_a_dataset_that_was_opened_earlier_never_gives_the_new_ids():
    built, dataset = build(300), open_dataset("out")
    mapped, unmapped = dataset.array().ids, dataset.array()
    old = mapped.tolist()
    build(300, title="New")
    assert dataset.array().ids.tolist() == old

    build(300, like="hf")
    assert mapped.tolist() == old != open_dataset("out").array().ids.tolist()
    for read in (dataset.array, dataset.tokenizer, built.array, lambda: unmapped[0]):
        with pytest.raises(TokenmillError, match=r"open the \w+ again"):
            read()


def test_a_pickled_array_keeps_its_origins_and_its_packing_until_a_rebuild():
    array = build(300, shuffle=0, pack=32).array()
    twin = pickle.loads(pickle.dumps(array))
    assert [twin.origin(i) for i in range(len(twin))] == list(map(array.origin, range(len(array))))
    assert twin.packing.length == 32
    build(300, shuffle=1)
    with pytest.raises(TokenmillError, match="open the array again"):
        twin.origin(0)


@pytest.mark.parametrize("edits", [[], ["my edits"]])
def test_a_kill_within_the_commit_makes_no_card_look_edited(monkeypatch, edits):
    def write_or_die(path, content, write=workspace._write_durably):
        if path.name == "manifest.json":
            raise KeyboardInterrupt
        write(path, content)

    build(300, title="First")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workspace, "_write_durably", write_or_die)
        build(300, title="Second")
    assert "Second" in Path("out/README.md").read_text()
    for text in edits:
        Path("out/README.md").write_text(text)
    build(300, title="Third")
    assert [path.read_text() for path in Path("out").glob("README.edited-*")] == edits


def test_an_older_manifest_is_written_in_the_current_format():
    old = open_dataset(Path(__file__).parents[1] / "data/format-2").manifest
    written = json.loads(old.to_bytes())
    assert written["format_version"] == 3 and "steps" not in written
    assert written["corpora"]["rows"]["part_of"] == ["all"]
