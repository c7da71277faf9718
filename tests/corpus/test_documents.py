"""What counts as a document, and what keeps held-out text out of training, with no flag given."""

from pathlib import Path

import pytest
from selection_support import account, build, documents_of, texts, write
from support import EOT

from tokenmill import InputError, Tokenizer, build_dataset, open_dataset

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(**contents):
    Path("in").mkdir()
    for name, text in contents.items():
        Path("in", name.replace("_", ".")).write_text(text)
    return "in"


def spelled(train, **keys):
    """Each document as its text, with every special token in brackets."""
    Tokenizer.train(
        write("t.txt", texts(20)),
        300,
        special_tokens=["<s>", "</s>", EOT][: 2 + keys.pop("knows_usual", 0)],
    ).save("tok")
    built = build_dataset(
        "out", train=train, name="c", tokenizer="tok", holdout=0, full=True, **keys
    )
    tokenizer = built.tokenizer()
    names = {i: f"[{name}]" for name, i in tokenizer.special_tokens.items()}
    return [
        "".join(names.get(i) or tokenizer.decode([i]) for i in ids.tolist())
        for ids in built.array()
    ]


def test_the_usual_separator_becomes_the_models_own_end_token():
    Path("a.txt").write_text(f"one{EOT}two{EOT}")
    assert spelled("a.txt") == ["one[</s>]", "two[</s>]"]
    assert spelled("a.txt", bos="<s>") == ["[<s>]one[</s>]", "[<s>]two[</s>]"]
    assert spelled("a.txt", specials="text") == [f"one{EOT}two{EOT}[</s>]"]


def test_the_token_that_a_file_mostly_uses_parts_its_documents():
    Path("a.txt").write_text(f"a</s>b{EOT}c{EOT}")
    assert spelled("a.txt") == ["a[</s>]", "b[</s>]", "c[</s>]"]
    Path("a.txt").write_text(f"a</s>b{EOT}c</s>")
    assert spelled("a.txt") == ["a[</s>]", f"b{EOT}c[</s>]"]


@pytest.mark.parametrize("source", ["a.txt", "a.jsonl"])
def test_a_shuffle_reuses_the_tokenizer(source):
    how = {"train": write(source, texts(99)), "vocab_size": 300, "holdout": 0.1}
    build_dataset("out", **how)
    assert "tokenizer a" in build_dataset("out", shuffle=0, **how).reused


@pytest.mark.parametrize("knows_usual", [False, True])
def test_source_code_that_mentions_the_separator_is_one_document(knows_usual):
    code = f'END = "{EOT}"\n'
    (found,) = spelled(files(a_py=code), knows_usual=knows_usual)
    assert found.rpartition("[")[0] == code


def test_under_separator_none_each_file_is_one_document():
    train = files(a_txt=f"one{EOT}two", b_txt="three")
    assert spelled(train, separator="none") == [f"one{EOT}two[</s>]", "three[</s>]"]


def test_special_tokens_in_rows_are_parsed_only_when_asked():
    assert spelled(write("a.jsonl", ["a<s>b", "c", "d"]))[0] == "a<s>b[</s>]"
    assert spelled("a.jsonl", specials="parse")[0] == "a[<s>]b[</s>]"


@pytest.mark.parametrize("keys", [{}, {"shuffle": 0}, {"bos": "<s>"}])
def test_white_space_after_a_files_last_separator_is_no_document(keys):
    found = spelled(files(a_txt=f"one{EOT}\n", b_txt=f"two{EOT}\n", c_txt="three"), **keys)
    opening = "[<s>]" * ("bos" in keys)
    assert sorted(found) == [f"{opening}{text}[</s>]" for text in ("one", "three", "two")]


@pytest.mark.parametrize("ending", ["", "\n", "\nmore"])
def test_a_lone_file_has_exactly_the_ids_of_its_text(ending):
    Path("a.txt").write_text(text := f"one{EOT}\ntwo{EOT}{ending}")
    built = build_dataset("out", train="a.txt", vocab_size=260, holdout=0)
    assert built.array().ids.tolist() == built.tokenizer().encode(text)


def test_the_same_documents_as_text_and_as_rows_do_not_leak():
    build(train=[write("a.txt", texts(300)), write("a.jsonl", texts(300))], holdout=0.1)
    assert documents_of("valid") and not set(documents_of("valid")) & set(documents_of())
    build(train=["a.txt", "a.jsonl"], holdout=0.1, dedup="none")
    assert set(documents_of("valid")) & set(documents_of()) and account() is None


def test_repeated_rows_do_not_leak_into_a_held_out_tail():
    build(train=write("a.jsonl", texts(5) * 3))
    assert documents_of("valid") == texts(5)[-1:] and texts(5)[-1] not in documents_of()


@pytest.mark.parametrize("split", ["valid", "test"])
def test_a_named_split_that_is_half_in_training_is_refused(split):
    how = {
        "train": write("a.txt", texts(300)),
        "vocab_size": 260,
        "holdout": 0 if split == "test" else None,
    }
    how[split] = write("v.jsonl", texts(5) + texts(5, 1))
    with pytest.raises(InputError, match=r"5 of the 10 .*exact.*none"):
        build_dataset("out", **how)
    assert len(build_dataset("out", dedup="none", **how).array()) == 300
    assert len(build_dataset("out", dedup="exact", **how).array()) == 295
    write("v.jsonl", texts(4) + texts(5, 1))
    build_dataset("out", **how)
    assert [len(open_dataset("out").array(split=each)) for each in ("train", split)] == [300, 9]


@pytest.mark.parametrize(
    "keys", [{"dedup": "exact"}, {"shuffle": 0}, {"decontaminate": "b.jsonl"}, {"sample": 0.9}]
)
def test_one_long_text_is_refused_where_documents_are_needed(keys):
    Path("a.txt").write_text("\n\n".join(texts(200)))
    write("b.jsonl", texts(1, 1))
    with pytest.raises(InputError, match=r"single document.*separator"):
        build_dataset("out", train="a.txt", vocab_size=260, **keys)
    build_dataset("out", train="a.txt", vocab_size=260, separator="paragraph", **keys)
    build_dataset("out", train="a.txt", vocab_size=260)


def test_too_many_splits_are_refused():
    with pytest.raises(InputError, match="limit of 100"):
        build_dataset(
            "out", train="a.txt", vocab_size=260, splits={f"s{n}": 0.001 for n in range(600)}
        )
