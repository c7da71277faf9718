"""The tokens that open a document: where they come from, and that each document has them once."""

import json
from pathlib import Path

import pytest
import tokenizers
from families import BOS, END, FAMILIES, IS_OLD_HF, byte_level, nasty, template
from support import EOT

from tokenmill import Tokenizer, open_dataset

TEXTS = [nasty(seed, 300).replace("<", "") + "." for seed in range(40)]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, small_blocks):
    monkeypatch.chdir(tmp_path)


def write_tokenizer(family="llama3", opening=(), closing=(), **config):
    tree = FAMILIES[family]()
    if opening or closing:
        steps = [byte_level(), template(tree, opening, closing)]
        tree["post_processor"] = {"type": "Sequence", "processors": steps}
    Path("tok").mkdir()
    Path("tok/tokenizer.json").write_text(json.dumps(tree))
    Path("tok/tokenizer_config.json").write_text(json.dumps(config))
    return tree


def built(cli, *flags, source="a.jsonl", out="out"):
    Path("a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    cli("build", "--train", source, "--tokenizer", "tok", "--holdout", 0, "-o", out, *flags)
    return [ids.tolist() for ids in open_dataset(out).array("a", "train")]


def expected(opening, texts=TEXTS):
    ours = Tokenizer.load("tok")
    before, end = [ours.special_tokens[token] for token in opening], ours.special_tokens[END]
    return [[*before, *ids, end] for ids in ours.encode_batch(texts)]


def ids_around_a_text_in_hf(path):
    theirs = tokenizers.Tokenizer.from_file(path)
    return list((theirs if IS_OLD_HF else theirs.compile()).encode("").ids)


@pytest.mark.parametrize(
    ("files", "flags", "opening"),
    [
        ({"opening": [BOS]}, [], [BOS]),
        ({"opening": [BOS], "add_bos_token": False}, [], [BOS]),
        ({"opening": [END]}, [], [END]),
        ({"opening": [BOS, BOS]}, ["--full"], [BOS, BOS]),
        ({"bos_token": {"content": BOS}, "add_bos_token": True}, [], [BOS]),
        ({"bos_token": BOS}, [], []),
        ({"opening": [BOS]}, ["--bos", "none"], []),
        ({"opening": [BOS]}, ["--bos", END], [END]),
        ({}, ["--bos", BOS + BOS], [BOS, BOS]),
    ],
)
def test_rows_open_as_the_tokenizer_opens_a_text(cli, files, flags, opening):
    write_tokenizer(**files)
    assert built(cli, *flags) == expected(opening)
    cli("encode", "a.jsonl", "--tokenizer", "out", "-o", "again.npy")
    assert Path("again.npy").read_bytes() == Path("out/tokenized/a_train_ids.npy").read_bytes()


def test_robertas_post_processor_opens_a_document(cli):
    tree = write_tokenizer("roberta")
    ids = {token["content"]: token["id"] for token in tree["added_tokens"]}
    tree["post_processor"] = byte_level() | {
        "type": "RobertaProcessing",
        "cls": [BOS, ids[BOS]],
        "sep": [END, ids[END]],
    }
    Path("tok/tokenizer.json").write_text(json.dumps(tree))
    assert built(cli) == expected([BOS])


@pytest.mark.parametrize("resaved", [False, True])
def test_the_saved_file_opens_and_closes_a_text_as_the_original_does(cli, resaved):
    write_tokenizer(closing=[END], bos_token=BOS, add_bos_token=True)
    if resaved:  # `tokenizers` 1.x writes layout 2.0.
        tokenizers.Tokenizer.from_file("tok/tokenizer.json").save("tok/tokenizer.json")
    assert built(cli) == expected([BOS])
    assert ids_around_a_text_in_hf("out/tokenizer/a/tokenizer.json") == expected([BOS], [""])[0]


def test_two_opening_tokens_survive_a_shuffle_and_are_named(cli):
    write_tokenizer(opening=[BOS, BOS])
    assert sorted(built(cli, "--shuffle", 1, "--full")) == sorted(expected([BOS, BOS]))
    assert f"{expected([BOS, BOS], [''])[0][:2]} + " in Path("out/README.md").read_text()


@pytest.mark.parametrize("block_bytes", [7, 64, 100_000])
@pytest.mark.parametrize("family", ["llama3", "llama2"])
@pytest.mark.parametrize("opening", [[BOS], [BOS, BOS]])
def test_a_text_that_spells_its_start_token_has_it_once(
    cli, monkeypatch, family, opening, block_bytes
):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(block_bytes))
    write_tokenizer(family, opening)
    starts = ["".join(opening), "\n" + "".join(opening), ""]
    documents = [starts[at % 3] + text + END for at, text in enumerate(TEXTS)]
    Path("a.txt").write_bytes("".join(documents).encode())
    assert built(cli, "--newlines", "keep", source="a.txt") == expected(opening)


def test_the_usual_separator_gives_documents_with_the_models_own_tokens(cli):
    write_tokenizer("mistral", [BOS])
    Path("a.txt").write_text(f"one{EOT}two{EOT}")
    assert built(cli, source="a.txt") == expected([BOS], ["one", "two"])


def test_an_opening_token_that_is_not_special_is_refused_only_for_an_array(cli):
    tree = write_tokenizer(opening=[BOS])
    tree["added_tokens"][0]["special"] = False
    Path("tok/tokenizer.json").write_text(json.dumps(tree))
    Tokenizer.load("tok").save("saved")
    assert Tokenizer.load("saved").encode("a") == Tokenizer.load("tok").encode("a")
    Path("a.txt").write_text("a")
    refusal = cli("encode", "a.txt", "--tokenizer", "tok", "-o", "a.npy", status=2).err
    assert "--bos none" in refusal
    assert built(cli, "--bos", BOS)[0][0] == tree["added_tokens"][0]["id"]


def test_the_start_token_is_no_part_of_a_comparison(cli):
    write_tokenizer(opening=[BOS])
    built(cli, "--bos", "none")
    line = ["--valid", "a.jsonl", "--tokenizer", "tok", "--tokenizer", "out", "--json"]
    with_start, without = json.loads(cli("stats", *line).out)["sizes"]
    assert with_start["bytes_per_token"] == without["bytes_per_token"]
