"""Small tokenizer.json files with the structure of each real family, and text that is hard on them.

Their merges were trained with no split, so a cut that is missed or added changes the ids.
"""

import json
import random
from collections import Counter
from functools import cache
from itertools import pairwise

import tokenizers
from tokenizer_support import spell

from tokenmill.tokenizer.pretokenizers import DEEPSEEK_STAGES, PATTERNS
from tokenmill.tokenizer.spelling import ALPHABET

FRAGMENTS = [
    *[" ", "the", " a", "b", "A", "s", "'s", "'LL", "1", "23", "4567", " ", "  ", "     "],
    *["\n", "\n\n", "\r\n", "\t", ".", "..", "/", ">", "_", "(x)", "\x00"],
    *"éÉжЖǅ中文あア・\u3040\u3099ſ\u00a0\u2003\u2000٣²ü½—🙂\u200b\u166d\u2e43한ﬁ\uff1c▁",
    *("e\u0301", "\u0338", "\u0323\u0307", "\u212b", "\u1112\u1161", "\u11ab", "\u09c7", "\u09be"),
    *("हिन्दी", "<0x41>", "<s>", "</s>", "<m>", "<t>", "<|endoftext|>", "<", "ab"),
]
IS_OLD_HF = not hasattr(tokenizers.Tokenizer, "compile")
END, BOS = "</s>", "<s>"


def nasty(seed, longest=60):
    rng = random.Random(seed)
    alphabet = rng.sample(FRAGMENTS, rng.randint(2, 14)) + [" "] * rng.randint(0, 3)
    return "".join(rng.choices(alphabet, k=rng.randint(0, longest)))


@cache
def _merges(on_bytes):
    texts = [nasty(seed, 25).replace("<", "") for seed in range(120)] + ["> b> b> b> b" * 3]
    if on_bytes:
        words = [list(spell(text.encode())) for text in texts]
    else:  # two characters are left to the fallback
        words = [[c for c in text.replace(" ", "▁") if c not in "\n文"] for text in texts]
    symbols, merges = sorted({symbol for word in words for symbol in word}), []
    for _ in range(250):
        (left, right), _ = Counter(p for word in words for p in pairwise(word)).most_common(1)[0]
        merges.append([left, right])
        for word in words:
            for at in range(len(word) - 1):
                if word[at : at + 2] == [left, right]:
                    word[at : at + 2] = [left + right]
    return symbols, merges


def added(content, *flags):
    names = ("single_word", "lstrip", "rstrip", "normalized", "special")
    return {"content": content} | {name: name in flags for name in names}


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def byte_level(use_regex=False, add_prefix_space=False, trim_offsets=False):
    flags = {"add_prefix_space": add_prefix_space, "trim_offsets": trim_offsets}
    return {"type": "ByteLevel", "use_regex": use_regex, **flags}


def metaspace(scheme, split=False):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def template(tree, opening, closing=()):
    """A post-processor that puts these added tokens of `tree` around a text."""
    ids = {token["content"]: token["id"] for token in tree["added_tokens"]}
    before, after = (
        [{"SpecialToken": {"id": token, "type_id": 0}} for token in side]
        for side in (opening, closing)
    )
    single = [*before, {"Sequence": {"id": "A", "type_id": 0}}, *after]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {
            token: {"id": token, "ids": [ids[token]], "tokens": [token]}
            for token in (*opening, *closing)
        },
    }


def _sequence(key, steps):
    return {"type": "Sequence", key: list(steps)} if steps else None


def tree_of(steps, normalizers=(), tokens=(), strips=True, post_processor=None, **model):
    on_bytes = any(step["type"] == "ByteLevel" for step in steps)
    symbols, merges = _merges(on_bytes)
    base = ALPHABET if on_bytes else ["<unk>", *(f"<0x{b:02X}>" for b in range(256)), *symbols]
    vocab = {token: i for i, token in enumerate(dict.fromkeys([*base, *map("".join, merges)]))}
    tokens = {t["content"]: t for t in [added(BOS, "special"), added(END, "special"), *tokens]}
    ids = vocab.copy()
    decoders = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders += [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * strips
    if not on_bytes:
        model |= {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    return {
        "version": "1.0",
        "added_tokens": [t | {"id": ids.setdefault(c, len(ids))} for c, t in tokens.items()],
        "normalizer": _sequence("normalizers", normalizers),
        "pre_tokenizer": _sequence("pretokenizers", steps),
        "post_processor": post_processor,
        "decoder": byte_level() if on_bytes else _sequence("decoders", decoders),
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, **model},
    }


GPT2, BYTES = byte_level(use_regex=True), byte_level()
NFC, NFKC = {"type": "NFC"}, {"type": "NFKC"}
SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
LLAMA2 = [{"type": "Prepend", "prepend": "▁"}, SPACES]
EXTRA_SPACES = SPACES | {"pattern": {"Regex": r"(?<![ ▁])[ ▁]+\z|\A +|(?<= ) +"}, "content": ""}
RUNS = [added(" " * n, "normalized") for n in (2, 3, 4)]
DIGITS = {"type": "Digits", "individual_digits": False}
PUNCTUATION = {"type": "Punctuation", "behavior": "Contiguous"}
KIMI = r"[\p{Han}]+|[\p{L}\p{M}&&[^\p{Han}]]+|\s+"

FAMILIES = {
    "roberta": lambda: tree_of(
        [GPT2],
        tokens=[added("<m>", "special", "lstrip", "normalized")],
        post_processor=byte_level(trim_offsets=True),
    ),
    "pythia": lambda: tree_of([GPT2], [NFC], RUNS, True, byte_level(True, True, True)),
    "modernbert": lambda: tree_of([GPT2], [NFC], [*RUNS, added("<m>", "special", "lstrip")]),
    "nfkc": lambda: tree_of([GPT2], [NFKC], [*RUNS, added("ﬁ", "normalized"), added("<t>")]),
    "nfd": lambda: tree_of([GPT2], [{"type": "NFD"}]),
    "prefix-space": lambda: tree_of([byte_level(True, True)], tokens=[added("<t>")]),
    "single-word": lambda: tree_of([GPT2], tokens=[added("<t>", "single_word", "rstrip")]),
    "two-passes": lambda: tree_of([GPT2], tokens=[added("b<", "normalized"), added("> ")]),
    "smollm2": lambda: tree_of([DIGITS | {"individual_digits": True}, GPT2]),
    "falcon": lambda: tree_of([PUNCTUATION, GPT2, DIGITS, split("[0-9][0-9][0-9]")]),
    "llama3": lambda: tree_of([split(PATTERNS["gpt4"]), BYTES], ignore_merges=True),
    "olmo2": lambda: tree_of([split(PATTERNS["gpt4"], "Removed", True), BYTES], (), [added("<t>")]),
    "qwen2": lambda: tree_of([split(PATTERNS["qwen2"]), BYTES], [NFC], [added("<t>")]),
    "qwen3.5": lambda: tree_of([split(PATTERNS["qwen3.5"]), BYTES], [NFC]),
    "tekken": lambda: tree_of([split(PATTERNS["tekken"]), BYTES], ignore_merges=True),
    "deepseek": lambda: tree_of(
        [*map(split, DEEPSEEK_STAGES), BYTES], (), [added("<t>", "normalized")]
    ),
    "superbpe": lambda: tree_of([split(PATTERNS["superwords"]), BYTES]),
    "kimi": lambda: tree_of([split(KIMI), BYTES]),
    "stages": lambda: tree_of(
        [split("[.>]", "MergedWithPrevious"), split(r"\s", "MergedWithNext"), DIGITS, BYTES], [NFC]
    ),
    "llama2": lambda: tree_of([], LLAMA2),
    "llama2-normalized": lambda: tree_of([], LLAMA2, [added("<t>", "normalized")]),
    "llama2.c": lambda: tree_of([], [EXTRA_SPACES, *LLAMA2]),
    "phi3": lambda: tree_of(
        [], LLAMA2, [added(END, "rstrip"), added("<|endoftext|>", "special", "rstrip")]
    ),
    "mistral": lambda: tree_of([metaspace("first")], tokens=[added("<t>", "normalized")]),
    "metaspace": lambda: tree_of([metaspace("always", split=True)], [NFKC]),
    "metaspace-digits": lambda: tree_of([metaspace("always"), DIGITS]),
    "gemma": lambda: tree_of(
        [split(" ", "MergedWithPrevious", kind="String")],
        [SPACES],
        [added("▁▁"), added("\n\n"), added("<m>", "special", "lstrip")],
        strips=False,
    ),
}


def write_family(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(FAMILIES[name]()))
    return folder / "tokenizer.json"
