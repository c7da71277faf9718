"""Saving and loading: every format gives the same tokenizer back, or is refused by name."""

import base64
import json
import pickle
import tracemalloc
from dataclasses import replace

import pytest
import tokenizers
from hub_server import hub_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from support import EOT, hf_encoder, snapshot, write_corpus
from tokenizer_support import SAMPLE, by_hand, edit_json, spell, trained

from tokenmill.cli import main
from tokenmill.errors import InputError
from tokenmill.tokenizer import dialects, reference
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.disagreements import disagreements
from tokenmill.tokenizer.loader import load
from tokenmill.tokenizer.model import AddedToken
from tokenmill.tokenizer.pretokenizers import PATTERNS, PreTokenizer
from tokenmill.tokenizer.saved_files import FILE_NAMES, save
from tokenmill.training.settings import CONVENTIONS, TrainOptions


@pytest.fixture
def folder(tmp_path):
    save(trained(), tmp_path / "tok")
    return tmp_path / "tok"


def round_trip(model, folder, text=SAMPLE):
    """The ids of `text`, once the reference, the kernel and HF agree on them."""
    save(model, folder)
    loaded = load(folder)
    assert loaded == model
    assert list(loaded.specials) == list(model.specials)
    assert list(disagreements(folder)) == []
    ids = reference.encode(text, loaded)
    assert hf_encoder(folder / "tokenizer.json")(text) == ids == Coder(loaded).encode(text)
    return ids


@pytest.mark.parametrize("split", PATTERNS)
def test_hf_reproduces_every_split(tmp_path, split):
    round_trip(trained(split=split), tmp_path)


@pytest.mark.parametrize("like", CONVENTIONS)
def test_the_order_of_specials_survives(tmp_path, like):
    model = trained(like, specials=("<pad>", EOT, "<a b>")).with_document_tokens(None, "<a b>")
    round_trip(model, tmp_path, "x<a b><pad>" + SAMPLE)
    assert list(load(tmp_path).specials) == ["<a b>", EOT, "<pad>"]


def test_no_merges_and_no_specials(tmp_path):
    assert round_trip(by_hand([]), tmp_path, "hi") == [104, 105]


def test_whole_words_and_left_stripping(tmp_path):
    model = by_hand(["b c", "a b", "ab c"], whole_words=True).with_specials(["<m>"])
    model = replace(model, added=(AddedToken("<m>", 259, lstrip=True),))
    ids = round_trip(model, tmp_path, "abc \u2003\n<m>\x1c<m>abcd")
    assert ids == [258, 259, 28, 259, 97, 256, 100]


def test_merges_out_of_order_apply_one_at_a_time(tmp_path):
    assert round_trip(by_hand(["ab a", "a b"]), tmp_path, "abab") == [256, 98]


@pytest.mark.parametrize("specials", [("<a>", "<a><a>"), ("<a><a>", "<a>")])
def test_the_longest_special_wins(tmp_path, specials):
    model = TrainOptions(258, special_token=specials).model([])
    ids = round_trip(model, tmp_path, "<a><a><a>")
    assert ids == [model.specials["<a><a>"], model.specials["<a>"]]


def test_a_special_with_a_letter_of_the_byte_alphabet(tmp_path):
    model = trained(specials=("<é>",))
    ids = round_trip(model, tmp_path, "a<é>b")
    assert Coder(load(tmp_path)).decode(ids) == "a<é>b".encode()
    assert json.loads((tmp_path / "vocab.json").read_text())["<Ã©>"] == ids[1]


@pytest.mark.parametrize("specials", [["é"], ["ab"], ["ĊĊ"], ["<é>", "<Ã©>"]])
def test_a_special_spelled_like_another_token_is_refused(tmp_path, specials):
    model = by_hand(["a b", "\n \n"]).with_specials(specials)
    with pytest.raises(InputError, match="share an id"):
        save(model, tmp_path)
    assert snapshot(tmp_path) == {}


def test_cl100k_cuts_digits_in_threes_everywhere(tmp_path):
    model = by_hand(["1 2", "3 4"], pre_tokenizer=PreTokenizer.named("cl100k"))
    assert round_trip(model, tmp_path, "1234") == [256, 51, 52]


@pytest.mark.parametrize("split", ["gpt2", "cl100k", "none"])
def test_auto_tokenizer_gives_the_same_ids(tmp_path, split):
    if not tokenizers.__version__.startswith("0."):
        pytest.skip("transformers needs tokenizers 0.x")
    transformers = pytest.importorskip("transformers")
    model = trained(split=split, specials=("<end>", EOT))
    save(model, tmp_path / "ours")
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path / "ours")
    assert auto(SAMPLE).input_ids == reference.encode(SAMPLE, model)
    assert auto.decode(auto(SAMPLE).input_ids) == SAMPLE
    assert auto.eos_token_id == model.end_of_text
    auto.save_pretrained(tmp_path / "again")
    again = load(tmp_path / "again")
    assert replace(again, original=None) == model
    assert again.end_of_text == model.end_of_text


@pytest.mark.parametrize("split", ["gpt2", "o200k", "none"])
def test_a_file_that_hf_saved_again_loads(tmp_path, split):
    """Layout 1.0 under tokenizers 0.23, and 2.0 under 1.x."""
    model = trained(split=split, specials=("<pad>", EOT))
    save(model, tmp_path / "ours")
    theirs = tmp_path / "theirs.json"
    tokenizers.Tokenizer.from_file(str(tmp_path / "ours/tokenizer.json")).save(str(theirs))
    assert replace(load(theirs), original=None) == model
    assert load(theirs).end_of_text == model.specials[EOT]


@pytest.mark.slow
def test_huge_tokens_are_saved_in_little_memory(tmp_path):
    merges = [(b"a" * 2**n, b"a" * 2**n) for n in range(22)]
    merges += [(b"a" * (2**22 + n), b"a") for n in range(8)]
    model = TrainOptions(300).model(merges)
    tracemalloc.start()
    save(model, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 2**22 < sum(map(len, model.vocab.values()))
    assert load(tmp_path) == model


def test_only_our_own_tokenizer_is_replaced(folder):
    save(trained("hf"), folder)
    assert load(folder) == trained("hf")
    (folder / "tokenizer_config.json").write_text("{}")
    before = snapshot(folder)
    with pytest.raises(InputError, match="did not save it"):
        save(trained(), folder)
    assert snapshot(folder) == before
    save(trained(), folder, force=True)
    assert sorted(snapshot(folder)) == sorted(FILE_NAMES)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_any_of_the_five_files_names_the_whole_tokenizer(tmp_path, name):
    save(trained("nanochat"), tmp_path)
    assert load(tmp_path / name) == trained("nanochat")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("vocab.json", '"a": 97', '"a": 98'),
        ("merges.json", '["h", "e"]', '["e", "h"]'),
        ("merges.txt", "\nh e\n", "\n"),
        ("tokenizer.json", '"a": 97', '"a": 98'),
        ("tokenizer.json", '"version"', '"truncation": {"max_length": 5}, "version"'),
        ("tokenizer.json", '"decoder"', '"decoders"'),
        ("tokenizer_config.json", EOT, "a"),
        ("tokenizer_config.json", "PreTrainedTokenizerFast", "GPT2Tokenizer"),
        *((name, None, None) for name in FILE_NAMES),
    ],
)
def test_disagreements_name_the_file(folder, name, old, new):
    path = folder / name
    if old is None:
        path.unlink()
    else:
        path.write_text(path.read_text().replace(old, new))
    (fault,) = disagreements(folder)
    assert fault.startswith(str(path))


def in_model(**changes):
    return lambda tree: tree["model"].update(changes)


def in_added(**changes):
    return lambda tree: tree["added_tokens"][0].update(changes)


def on_top(**changes):
    return lambda tree: tree.update(changes)


def before_byte_level(*steps):
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    sequence = {"type": "Sequence", "pretokenizers": [*steps, last | {"use_regex": False}]}
    return on_top(pre_tokenizer=sequence)


def split_step(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (in_model(type="WordPiece"), "WordPiece"),
        (on_top(model={"vocab": [["a", 0.5]]}), "Unigram"),
        (in_model(dropout=0.1), "dropout"),
        (in_model(end_of_word_suffix="</w>"), "end_of_word_suffix"),
        (on_top(normalizer={"type": "Sequence", "normalizers": [{"type": "Nmt"}]}), "Nmt"),
        (on_top(piece_normalizer={"type": "Lowercase"}), "Lowercase"),
        (on_top(pre_tokenizer={"type": "Metaspace"}), "Metaspace"),
        (on_top(version="3.0"), "layout"),
        (before_byte_level({"type": "Whitespace"}), "Whitespace"),
        (before_byte_level(split_step(r"\w+", "Removed", invert=True)), "Removed"),
        (before_byte_level(split_step(r"\h+")), "differently"),
        (in_added(content="é", id=233), "shares its id"),
        (in_model(merges=[["a", "nowhere"]]), "nowhere"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(folder, change, named):
    edit_json(folder / "tokenizer.json", change)
    with pytest.raises(InputError, match=rf"tokenizer\.json: .*{named}"):
        load(folder)


@pytest.mark.parametrize(
    "step",
    [
        split_step(r"\p{N}{1,3}+|\p{L}+"),
        split_step(r"^\p{L}|\p{L}$"),
        split_step(". ", kind="String"),
        split_step(PATTERNS["gpt4"], "Removed", invert=True),
    ],
)
def test_a_pattern_in_an_hf_file_means_what_it_means_to_hf(tmp_path, step):
    save(trained(split="none", size=700), tmp_path / "theirs")
    path = tmp_path / "theirs/tokenizer.json"
    edit_json(path, before_byte_level(step))
    assert round_trip(load(path), tmp_path / "ours") == hf_encoder(path)(SAMPLE)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\d{1,3}+|\w+",
        r"(?:\d\d){1,2}+|[a-z$^]+",
        r"^\w|\w$|\s\Z",
        r"(?i:t\w)|\S+",
        r"\w+|\s+|[^\w\s]+",
        r"[^\W\d]+|[\W_]",
        r"\b\w\w|\B\W",
    ],
)
def test_a_custom_pattern_is_saved_as_hf_must_read_it(tmp_path, pattern):
    split = dialects.pre_tokenizer_from(pattern)
    assert split.pre_tokens(SAMPLE) == PreTokenizer("custom", pattern).pre_tokens(SAMPLE)
    model = replace(trained(split="none", size=700), pre_tokenizer=split)
    round_trip(model, tmp_path, SAMPLE + "m², a\u200db ½ Ⓐ")


@pytest.mark.parametrize(("pattern", "name"), dialects.OTHER_SPELLINGS.items())
@given(st.text("aZ'sſtlLé1٣ \n\r\t/!.\u0301東", max_size=14))
def test_other_spellings_give_the_same_pieces(pattern, name, text):
    assert dialects.pre_tokenizer_from(pattern) == PreTokenizer.named(name)
    assert PreTokenizer("custom", pattern).pre_tokens(text) == PreTokenizer.named(name).pre_tokens(
        text
    )


def test_tiktokens_cl100k_is_another_split_to_hf():
    pattern = (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
    )
    assert dialects.pre_tokenizer_from(pattern).name == "cl100k"
    assert dialects.pre_tokenizer_from(pattern, hf=True).pre_tokens("1234567") == ["1234567"]


@pytest.mark.parametrize("header", ["", "#version: 0.2\n", "\ufeff#version: 0.2\r\n\r\n"])
@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize("names", [("vocab.json", "merges.txt"), ("encoder.json", "vocab.bpe")])
def test_merges_txt_has_no_comments(tmp_path, header, end, names):
    model = by_hand(["# #", "h e"])
    (tmp_path / names[0]).write_text(json.dumps({spell(t): i for t, i in model.ids.items()}))
    (tmp_path / names[1]).write_text(f"{header}# #\nh e{end}")
    assert load(tmp_path) == load(tmp_path / names[0]) == load(tmp_path / names[1]) == model
    save(model, tmp_path / "ours")
    assert (tmp_path / "ours/merges.txt").read_text() == "#version: 0.2\n# #\nh e\n"


STUDENTS = {
    "gpt2": spell,
    "hex": bytes.hex,
    "base64": lambda token: base64.b64encode(token).decode(),
    "latin-1": lambda token: token.decode("latin-1"),
    "ints": list,
}


def write_homework(folder, model, write, layout="by id", prefix=""):
    vocab = {i: write(token) for i, token in model.vocab.items()}
    if layout == "by token":
        vocab = {str(token): i for i, token in vocab.items()}
    elif layout == "list":
        vocab = list(vocab.values())
    elif layout == "plain specials":
        vocab |= {i: token for token, i in model.specials.items()}
    merges = [[write(left), write(right)] for left, right in model.merges]
    (folder / f"{prefix}vocab.json").write_text(json.dumps(vocab))
    (folder / f"{prefix}merges.json").write_text(json.dumps(merges))


@pytest.mark.parametrize("spelling", STUDENTS)
@pytest.mark.parametrize("layout", ["by id", "by token", "list", "plain specials"])
def test_students_files(tmp_path, spelling, layout):
    write_homework(tmp_path, trained(), STUDENTS[spelling], layout, prefix="owt_")
    assert load(tmp_path) == load(tmp_path / "owt_merges.json", spelling=spelling) == trained()


def test_what_the_files_leave_out_can_be_given(tmp_path):
    model = trained(split="cl100k", specials=("END", "<pad>"))
    write_homework(tmp_path, model, bytes.hex, "plain specials")
    loaded = load(
        tmp_path, special_tokens=["END", "<pad>", "<new>"], pre_tokenizer=model.pre_tokenizer
    )
    assert loaded == model.with_specials(["END", "<pad>", "<new>"])


def test_an_ambiguous_spelling_is_asked_for(tmp_path):
    (tmp_path / "vocab.json").write_text('{"10": 0, "11": 1}')
    (tmp_path / "merges.json").write_text("[]")
    with pytest.raises(InputError, match=r"hex or ints.*with spelling"):
        load(tmp_path)
    assert load(tmp_path, spelling="hex").vocab == {0: b"\x10", 1: b"\x11"}
    with pytest.raises(InputError, match="not spelled in base64"):
        load(tmp_path, spelling="base64")


@pytest.mark.parametrize("errors", ["replace", "ignore", "backslashreplace"])
@pytest.mark.parametrize("layout", ["by id", "by token"])
def test_a_lossy_spelling_is_refused(tmp_path, errors, layout):
    write_homework(tmp_path, trained(), lambda token: token.decode(errors=errors), layout)
    with pytest.raises(InputError, match="lossy"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("vocab.pkl", pickle.dumps({0: b"a"}), "pickle"),
        ("tokenizer.bin", pickle.dumps({0: b"a"}), "pickle"),
        ("tokenizer.model", b"\n\x0e\n\x05<unk>", "SentencePiece"),
        ("vocab.txt", b"[PAD]\n##ing\n", "WordPiece"),
        ("vocab.json", b"{}", "no merges.txt"),
        ("merges.txt", b"a b\n", "vocab.json"),
        ("a.tiktoken", b"YQ== 0\n", "add split or"),
        ("a.tiktoken", b"YQ== 0\nYg==\n", "line 2"),
        ("a.model", b"minbpe v1\n\n0\n97 300\n", "line 4"),
        (
            "a.model",
            b"minbpe v1\n\n0\n" + b"".join(b"%d %d\n" % (i, i) for i in range(255, 320)),
            "too long",
        ),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, name, content, named):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=named):
        load(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer"}, "Qwen2Tokenizer"),
        ("tokenizer_config.json", {"add_prefix_space": True}, "add_prefix_space"),
        ("added_tokens.json", {"    ": 420}, "added_tokens"),
    ],
)
def test_a_pair_of_files_is_refused_if_its_neighbours_change_it(tmp_path, name, content, named):
    write_homework(tmp_path, trained(), spell, "by token")
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=named):
        load(tmp_path)


def test_a_files_own_split_is_not_overruled(folder):
    with pytest.raises(InputError, match="its own split"):
        load(folder, pre_tokenizer=PreTokenizer.named("o200k"))


def test_a_dataset_folder_names_its_only_tokenizer(tmp_path):
    save(trained(), tmp_path / "tokenizer/one")
    assert load(tmp_path) == trained()
    save(trained(), tmp_path / "tokenizer/two")
    with pytest.raises(InputError, match=r"name one of .*one.*two"):
        load(tmp_path)


def test_a_slip_in_a_path_does_not_go_to_the_hub(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    with pytest.raises(InputError, match="tok/typo: no such file or folder"):
        load("tok/typo")


def test_a_published_datasets_tokenizer(hub, tmp_path):
    corpus, built = write_corpus(tmp_path / "corpus.txt", 40), tmp_path / "built"
    flags = ["--name", "tales", "--vocab-size", "300", "--no-verify", "-q", "-o", str(built)]
    assert main(["build", "--train", str(corpus), *flags]) == 0
    commit = hub.write("tester/tales", snapshot(built))
    for location in ("tester/tales", f"hf://datasets/tester/tales@{commit}"):
        assert load(f"{location}/tokenizer/tales") == load(built)
    with pytest.raises(InputError, match="the dataset has tales"):
        load("tester/tales/tokenizer/other")
