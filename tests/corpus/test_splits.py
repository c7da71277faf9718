"""Named splits, and holding them out."""

import pytest
from selection_support import build, documents_of, texts, write
from support import EOT, documents, snapshot

from tokenmill import Tokenizer, load_tokens
from tokenmill.corpus.splits import Splits
from tokenmill.errors import InputError


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ending", ["", EOT, f"{EOT}\n"])
@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--split", "none"], " ".join(documents(60))),
        (["--split-pattern", r"\S+|\s+"], " ".join(documents(60))),
        (["--split", "none"], "東京日本語中文" * 500),
        ([], "東京日本語中文" * 500),
    ],
    ids=["none", "custom", "none, no spaces", "one pre-token"],
)
def test_the_tail_of_a_document_without_a_safe_cut_is_held_out(cli, tmp_path, flags, text, ending):
    (tmp_path / "c.txt").write_bytes((text + ending).encode())
    flags = [*flags, "--vocab-size", 270, "--holdout", 0.05, "--no-verify"]
    assert "tail" in cli("build", "--train", "c.txt", *flags, "-o", "out").err
    tokenizer = Tokenizer.load("out/tokenizer/c")
    train, valid = (tokenizer.decode(load_tokens("out", "c", s)) for s in ("train", "valid"))
    # Only a file that spells the end token keeps exactly the ids of its text.
    assert train + valid == text + ending if ending else (train + valid).count(EOT) == 2
    assert (train + valid).replace(EOT, "") == text + ending.replace(EOT, "")
    assert 0.04 < len(valid.replace(EOT, "").encode()) / len(text.encode()) < 0.06


def test_splits_come_by_source_or_by_share_in_a_fixed_order():
    splits = Splits(("a",), test=("t",), splits={"Probe": 0.1, "dev": ["x", "y"], "off": 0})
    assert splits.names == ["train", "valid", "dev", "probe", "test"]
    assert splits.sources == {"train": ("a",), "dev": ("x", "y"), "test": ("t",)}
    assert splits.fractions == {"valid": 0.005, "probe": 0.1}
    assert Splits(("a",), splits={"valid": "v"}).fractions == {}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"splits": {"train": "b"}}, "as `train`"),
        ({"splits": {"../x": "b"}}, "cannot name a split"),
        ({"splits": {"all": "b"}}, "cannot name a split"),
        ({"splits": {"test": "b"}, "test": ("c",)}, "twice"),
        ({"splits": {"valid": 0.1}, "holdout": 0}, "twice"),
        ({"splits": {"a": 0.1, "A": 0.1}}, "twice"),
        ({"splits": {"a": 0.6, "b": 0.4}}, "leave none"),
        *[({"splits": {"a": bad}}, "or a share") for bad in (1, -0.1, True, [], [0.1], {})],
    ],
)
def test_refused_splits(options, cause):
    with pytest.raises(InputError, match=cause):
        Splits(("a",), **options)


def test_a_split_far_from_its_share_gets_a_notice(cli):
    write("lines.txt", texts(1000, length=3))
    flags = "--vocab-size", 260, "--holdout", 0.05, "--no-verify", "-o", "out"
    assert "far from" not in cli("build", "--train", "lines.txt", *flags).err
    write("long.txt", texts(1, length=60_000))
    notes = cli("build", "--train", "lines.txt", "long.txt", *flags).err
    assert "far from its share of 5%" in notes


def test_each_split_gets_its_share_and_leaves_the_validation_split_alone():
    write("a.jsonl", everything := texts(3000, length=3))
    build(train="a.jsonl", holdout=0.1, out="two")
    others = {"probe": 0.3, "dev": 0.2, "test": write("t.txt", texts(4, 1))}
    build(train="a.jsonl", holdout=0.1, splits=others)
    assert documents_of("valid") == documents_of("valid", out="two")
    assert documents_of("test") == texts(4, 1)
    found = [documents_of(split) for split in ("train", "valid", "dev", "probe")]
    assert [len(split) / 3000 for split in found] == pytest.approx([0.4, 0.1, 0.2, 0.3], abs=0.025)
    assert sorted(text for split in found for text in split) == sorted(everything)


def test_a_share_that_gets_no_document_is_refused(capsys):
    with pytest.raises(AssertionError):
        build(train=write("a.txt", texts(5)), splits={"probe": 1e-6})
    assert "probe gets none" in capsys.readouterr().err


def test_the_stored_recipe_shows_no_folder_of_a_split_or_a_benchmark(tmp_path):
    test, items = (write(tmp_path / name, texts(4, len(name))) for name in ("t.txt", "items.txt"))
    build(train=write("a.txt", texts(50)), splits={"test": test}, decontaminate=items)
    assert not [path for path, data in snapshot("out").items() if bytes(tmp_path) in data]
