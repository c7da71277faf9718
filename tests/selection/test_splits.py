"""Named splits, and holding them out."""

import pytest
from support import EOT, documents

from tokenmill import Tokenizer, load_tokens
from tokenmill.errors import InputError
from tokenmill.selection.splits import Splits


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
    assert train + valid == text + ending
    assert 0.04 < len(valid.encode()) / len(text.encode()) < 0.06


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
