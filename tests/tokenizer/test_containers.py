"""The makers' own files, the choice of the end token, and what `transformers` makes of ours."""

import base64
import io
import json
import random
import re

import pytest
from families import (
    BOS,
    BYTES,
    END,
    FAMILIES,
    NFC,
    added,
    nasty,
    split,
    template,
    tree_of,
    write_family,
)
from support import hf_encoder

from tokenmill import InputError, Tokenizer
from tokenmill.tokenizer.exports import export
from tokenmill.tokenizer.loader import load
from tokenmill.tokenizer.pretokenizers import PATTERNS

TEXTS = [nasty(seed) for seed in range(400)]
QWEN = [split(PATTERNS["qwen2"]), BYTES]


def written(folder, tree, **config):
    (folder / "tokenizer.json").write_text(json.dumps(tree))
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def sentencepiece_model(path, **settings):
    sentencepiece = pytest.importorskip("sentencepiece")
    usual = {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "character_coverage": 0.98,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text.replace("\0", "") for text in TEXTS),
        model_writer=(content := io.BytesIO()),
        vocab_size=500,
        hard_vocab_limit=False,
        minloglevel=2,
        **usual | settings,
    )
    path.write_bytes(content.getvalue())
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"add_dummy_prefix": False},
        {"remove_extra_whitespaces": True},
        {"remove_extra_whitespaces": True, "add_dummy_prefix": False},
        {"remove_extra_whitespaces": True, "user_defined_symbols": ["<t>"]},
        {"user_defined_symbols": ["<t>", "\n\n"], "control_symbols": ["<m>"]},
        {"split_by_whitespace": False, "split_digits": True},
    ],
)
def test_a_sentencepiece_model_gives_sentencepieces_ids(tmp_path, settings):
    judge = sentencepiece_model(tmp_path / "tokenizer.model", **settings)
    ours = Tokenizer.load(tmp_path)
    assert ours.encode_batch(TEXTS, special=False) == judge.encode(TEXTS)
    assert next(iter(ours.special_tokens)) == END
    ours.save(tmp_path / "saved")
    saved = hf_encoder(tmp_path / "saved/tokenizer.json")
    # HF cannot put the prefix before a user's symbol that is all the text between two tokens.
    symbols = set(settings.get("user_defined_symbols", ()))
    texts = [
        text
        for text in TEXTS
        if symbols.isdisjoint(re.split(" *(?:</?s>|<m>|<unk>) *", text.strip(" ▁")))
    ]
    assert len(texts) > 350 and list(map(saved, texts)) == ours.encode_batch(texts)
    assert Tokenizer.load(tmp_path / "saved").encode_batch(TEXTS) == ours.encode_batch(TEXTS)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"model_type": "unigram"}, "Unigram"),
        ({"byte_fallback": False}, "without byte_fallback"),
        ({"normalization_rule_name": "nmt_nfkc"}, "nmt_nfkc"),
        ({"remove_extra_whitespaces": True, "user_defined_symbols": ["▁▁"]}, "with the symbol"),
    ],
)
def test_other_sentencepiece_models_are_refused_by_name(tmp_path, settings, name):
    sentencepiece_model(tmp_path / "a.model", **settings)
    with pytest.raises(InputError, match=name):
        load(tmp_path / "a.model")


def test_a_damaged_sentencepiece_model_loads_or_is_refused(tmp_path):
    sentencepiece_model(path := tmp_path / "a.model")
    sound, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(150):
        at = rng.randrange(len(sound))
        path.write_bytes(sound[:at] + rng.choice([b"", rng.randbytes(1) + sound[at + 1 :]]))
        try:
            Tokenizer.load(path).encode("a b")
        except InputError:
            refused += 1
    assert refused > 75


def ranks():
    return [bytes([byte]) for byte in range(256)] + [b"ab", b"12", b"abc", b"xyz", b"cd"]


def test_a_tekken_json(tmp_path):
    sizes = {"default_vocab_size": 290, "default_num_special_tokens": 30}
    vocab = [
        {"rank": i, "token_bytes": base64.b64encode(t).decode()} for i, t in enumerate(ranks())
    ]
    tree = {"config": {"pattern": PATTERNS["tekken"], **sizes}, "vocab": vocab}
    (tmp_path / "tekken.json").write_text(json.dumps(tree))
    ids = Tokenizer.load(tmp_path).encode("<s>abc12xyz</s>cd<SPECIAL_29>")
    assert ids == [1, 288, 79, 80, 289, 2, 129, 130, 29]
    assert (load(tmp_path).separator, load(tmp_path).pre_tokenizer.name) == (END, "tekken")


def test_ranks_whose_settings_list_the_opening_token_first(tmp_path):
    lines = (b"%b %d\n" % (base64.b64encode(token), i) for i, token in enumerate(ranks()))
    (tmp_path / "a.tiktoken").write_bytes(b"".join(lines))
    specials = {"<|begin_of_text|>": 300, "<|end_of_text|>": 301}
    settings = {"pat_str": PATTERNS["gpt4"], "special_tokens": specials}
    (tmp_path / "a.tiktoken.json").write_text(json.dumps(settings))
    assert load(tmp_path / "a.tiktoken").separator == "<|end_of_text|>"


@pytest.mark.parametrize(
    ("names", "config", "end"),
    [
        (["<|begin▁of▁sentence|>", "<|end▁of▁sentence|>"], {}, "<|end▁of▁sentence|>"),
        (["<|im_end|>", "<|endoftext|>"], {"eos_token": "<|im_end|>"}, "<|endoftext|>"),
        (["<pad>", "<eos>", "<bos>"], {}, "<eos>"),
        (["<a>", "<z>"], {"eos_token": {"content": "<z>"}}, "<z>"),
        (["<a>", "<z>"], {}, None),
    ],
)
def test_documents_end_with_the_models_own_token_or_with_none(tmp_path, names, config, end):
    tree = tree_of(QWEN, [NFC])
    tree["added_tokens"] = [added(name, "special") | {"id": 0} for name in names]
    model = load(written(tmp_path, tree, **config))
    assert model.separator == end
    export(model, "hf", tmp_path / "saved")
    assert load(tmp_path / "saved").separator == end


def test_an_empty_token_leaves_its_id_unused(tmp_path):
    tree = tree_of(QWEN, [NFC])
    vocab = tree["model"]["vocab"]
    vocab[""] = unused = len(vocab)
    tree["added_tokens"] = [added("<new>", "special") | {"id": unused + 1}]
    ours = Tokenizer.load(written(tmp_path, tree))
    assert ours.encode("<new>") == hf_encoder(tmp_path / "tokenizer.json")("<new>") == [unused + 1]


@pytest.mark.parametrize("format", ["gpt2", "tiktoken", "minbpe"])
@pytest.mark.parametrize("family", ["pythia", "llama2", "olmo2"])
def test_an_export_that_cannot_hold_a_family_is_refused(tmp_path, family, format):
    with pytest.raises(InputError, match="would give other ids"):
        export(load(write_family(family, tmp_path)), format, tmp_path / "exported")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--bos", END, "--eos", BOS), ("--bos", "none")])
@pytest.mark.integration
def test_transformers_reads_a_datasets_tokenizer_as_it_reads_the_original(tmp_path, cli, flags):
    load_pretrained = pytest.importorskip("transformers").AutoTokenizer.from_pretrained
    tree = FAMILIES["mistral"]()
    tree["post_processor"] = template(tree, [BOS])
    config = {"bos_token": BOS, "eos_token": END, "pad_token": END, "padding_side": "left"}
    written(tmp_path, tree, tokenizer_class="PreTrainedTokenizerFast", **config)
    chat_template = (
        "{{ bos_token }}{% for m in messages %}[{{ m.content }}]{{ eos_token }}{% endfor %}"
    )
    (tmp_path / "chat_template.jinja").write_text(chat_template)
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in TEXTS))
    out = tmp_path / "out"
    cli("build", "--train", tmp_path / "a.jsonl", "--tokenizer", tmp_path, "-o", out, *flags)

    def answers(folder):
        tokenizer, chat = load_pretrained(folder), [{"role": "user", "content": "the a"}]
        chatted = tokenizer.apply_chat_template(chat, return_dict=True)["input_ids"]
        return tokenizer(TEXTS[:50], padding=True)["input_ids"], chatted

    assert answers(out / "tokenizer/a") == answers(tmp_path)
    assert "token_type_ids" not in load_pretrained(out / "tokenizer/a")("a")
