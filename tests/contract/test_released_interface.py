"""Every command, flag, name and argument of release 0.1 is still there."""

import inspect

import pytest

import tokenmill
from tokenmill.cli import main

READING = "--column c --encoding utf-8 --errors replace --newlines lf --limit 1MB"
TOKENIZER = "--special-token a --special-token b --split gpt2 --split-pattern x"
LOADING = f"{TOKENIZER} --spelling hex"
TRAINING = "--like hf --min-frequency 2 --max-token-length 9 --min-word-count 2 --train-sample 0.5"
MACHINE = "--threads 1 --max-memory 1GB"
CLUSTER = f"{MACHINE} --scheduler tcp://127.0.0.1:1"

CALLS = [
    f"build recipe.toml -o out --only a --only b --no-verify {LOADING} {TRAINING} {READING}",
    "build --output out --train a b --train c --valid d e --holdout 0.1 --name n --vocab-size 300 "
    "--tokenizer t --format npy --format nanogpt --format llmc --format megatron "
    f"--shard-tokens 1M --title t --license mit --full --publish a/b --private {CLUSTER}",
    f"train a b --vocab-size 300 -o out --force {TOKENIZER} {TRAINING} {READING} {CLUSTER}",
    "encode a b --tokenizer t --output o --format LLMC --shard-tokens 1M --force "
    f"{LOADING} {READING} {CLUSTER}",
    f"decode a.npy --tokenizer t -o out --force {LOADING} {MACHINE}",
    f"verify out --full --retrain --train a b --only n {MACHINE}",
    "publish out a/b --private --revision r --tag t --message m --dry-run --force",
    "stats --train a --train b --valid c --holdout 0.1 --vocab-sizes 300,400 --tokenizer t "
    "--tokenizer u -o out --force --d-model 8 --param-budget 1M --reference-size 300 "
    "--context-length 8 --batch-size 8 --dead-threshold 2 --naive "
    f"{LOADING} {TRAINING} {READING} {CLUSTER}",
    f"show text --tokenizer t --steps --tree --range 0:9 {LOADING}",
    f"diff a b --corpus c --corpus d {LOADING} {READING} {MACHINE}",
    *(
        f"export t --format {name} -o out --force {LOADING}"
        for name in ("hf", "gpt2", "tiktoken", "minbpe", "token-bytes")
    ),
    *(
        f"train a --vocab-size 300 -o out {flag} {name}"
        for flag, names in (
            ("--split", "gpt2 cl100k gpt4 nanochat o200k digits none"),
            ("--like", "cs336 hf nanochat minbpe"),
            ("--errors", "strict"),
            ("--newlines", "keep"),
        )
        for name in names.split()
    ),
]

SIGNATURES = {
    "Tokenizer": "vocab merges special_tokens * split split_pattern",
    "Tokenizer.train": "sources vocab_size special_tokens * like split split_pattern "
    "min_frequency max_token_length min_word_count train_sample column encoding errors newlines "
    "threads max_memory",
    "Tokenizer.from_counts": "counts vocab_size special_tokens * like split min_frequency "
    "max_token_length",
    "Tokenizer.load": "location * special_tokens split split_pattern spelling revision",
    "Tokenizer.save": "self folder * force",
    "Tokenizer.encode": "self text *",
    "Tokenizer.encode_iterable": "self texts *",
    "Tokenizer.decode": "self ids *",
    "get_batch": "tokens batch_size context_length device * rng",
    "load_tokens": "location name split * revision",
}


@pytest.mark.parametrize("call", CALLS)
def test_a_released_call_is_parsed(capsys, call):
    """Only a call that is otherwise whole gets as far as complaining of the unknown flag alone."""
    assert main([*call.split(), "--quiet", "-q", "--json", "--unheard-of"]) == 2
    assert "unrecognized arguments: --unheard-of" in capsys.readouterr().err


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_function_takes_its_arguments(name):
    function = tokenmill
    for part in name.split("."):
        function = getattr(function, part)
    positional, keywords = (part.split() for part in SIGNATURES[name].split("*"))
    signature = inspect.signature(function)
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(*positional, **dict.fromkeys(keywords))


def test_the_released_keywords_train(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"body": "abab abab"}\n')
    keywords = {"like": "hf", "split": "gpt4", "split_pattern": None, "min_frequency": 1}
    keywords |= {"max_token_length": None, "min_word_count": 1, "train_sample": None}
    keywords |= {"column": "body", "encoding": "utf-8", "errors": "strict", "newlines": "keep"}
    keywords |= {"threads": 1, "max_memory": "1GB"}
    tokenizer = tokenmill.Tokenizer.train(tmp_path / "c.jsonl", 258, ["<s>"], **keywords)
    assert (tokenizer.merges, tokenizer.special_tokens) == ([(b"a", b"b")], {"<s>": 0})
    assert tokenizer.vocab[257] == b"ab"


def test_the_released_errors():
    assert issubclass(tokenmill.InputError, ValueError)
    assert issubclass(tokenmill.InputError, tokenmill.TokenmillError)
