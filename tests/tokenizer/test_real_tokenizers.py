"""The tokenizers of real models, from the folder that TOKENMILL_TOKENIZERS names.

With TOKENMILL_WHOLE_CORPORA set, each is compared on over 20 MB of text.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from families import IS_OLD_HF, nasty, template
from support import EOT, hf_encoder

from tokenmill import InputError, Tokenizer, open_dataset
from tokenmill.tokenizer.exports import export
from tokenmill.tokenizer.loader import load

pytestmark = pytest.mark.slow

LLAMA_END, DEEPSEEK_END = "<|end_of_text|>", "<\uff5cend\u2581of\u2581sentence\uff5c>"
# Each family's split, and the token that ends its documents.
REAL = {
    "gpt2": ("gpt2", EOT),
    "roberta": ("gpt2", "</s>"),
    "whisper": ("gpt2", EOT),
    "pythia": ("gpt2", EOT),
    "olmo": ("gpt2", EOT),
    "modernbert": ("gpt2", "[SEP]"),
    "starcoder2": ("digits", EOT),
    "smollm2": ("digits", EOT),
    "cl100k": ("gpt4", EOT),
    "llama3": ("gpt4", LLAMA_END),
    "olmo2": ("gpt4", EOT),
    "qwen2": ("qwen2", EOT),
    "qwen3.5": ("qwen3.5", EOT),
    "o200k": ("o200k", EOT),
    "llama4": ("o200k", LLAMA_END),
    "tekken": ("tekken", "</s>"),
    "deepseek-v3": ("deepseek", DEEPSEEK_END),
    "deepseek-v4": ("deepseek", DEEPSEEK_END),
    "mistral-v1": ("none", "</s>"),
    "mistral-v3": ("none", "</s>"),
    "gemma4": ("none", "<eos>"),
}
LLAMA_START, DEEPSEEK_START = "<|begin_of_text|>", "<\uff5cbegin\u2581of\u2581sentence\uff5c>"
# What the makers' repositories have beside these files: a start token in the post-processor, or
# a config.
STARTS = {"llama3": LLAMA_START, "llama4": LLAMA_START, "tekken": "<s>", "gemma4": "<bos>"}
ADDS_BOS = {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True}
CONFIGS = {
    "olmo2": {"tokenizer_class": "GPT2Tokenizer", "bos_token": EOT},
    "qwen2": {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"},
    "deepseek-v3": ADDS_BOS | {"bos_token": DEEPSEEK_START, "unk_token": None},
    "mistral-v1": ADDS_BOS | {"bos_token": "<s>"},
    "mistral-v3": ADDS_BOS | {"bos_token": "<s>"},
}
# HF takes seconds to load a large vocabulary, so these stand for the others in builds.
BUILT = ("modernbert", "mistral-v3")
IS_WHOLE = bool(os.environ.get("TOKENMILL_WHOLE_CORPORA"))
NASTY = [nasty(seed) for seed in range(300)]


def real(name):
    folder = os.environ.get("TOKENMILL_TOKENIZERS")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"TOKENMILL_TOKENIZERS names no folder that holds {name}")
    return Path(folder, name)


@cache
def excerpts():
    """From all over each corpus that there is."""
    found, size = [], 70_000 if IS_WHOLE else 300
    for path in Path(os.environ.get("TOKENMILL_CORPORA", "/absent")).glob("*.txt"):
        with path.open("rb") as file:
            for at in range(100):
                file.seek(path.stat().st_size * at // 100)
                found.append(file.read(size).decode(errors="ignore"))
    return found


def texts_for(model):
    tokens = [token.content for token in model.added_tokens]
    tokens = tokens[:: len(tokens) // 40 + 1] + tokens[-3:]
    around = [f"{NASTY[at]}{token}  {token}\n{NASTY[-at]}" for at, token in enumerate(tokens)]
    lacking = set(model.unencodable_bytes)
    texts = [*NASTY, *around, *excerpts()]
    return [text for text in texts if not lacking or lacking.isdisjoint(text.encode())]


@pytest.mark.parametrize("family", REAL)
def test_the_ids_are_the_makers(family):
    ours = Tokenizer.load(folder := real(family))
    model = ours._coder.model
    assert (model.pre_tokenizer.name, model.separator) == REAL[family]
    texts = texts_for(model)
    if (folder / "tokenizer.json").exists():
        judge, special = hf_encoder(folder / "tokenizer.json"), True
    else:
        processor = pytest.importorskip("sentencepiece").SentencePieceProcessor
        judge, special = processor(model_file=str(folder / "tokenizer.model")).encode, False
    for text, ids in zip(texts, ours.encode_batch(texts, special), strict=True):
        assert ids == judge(text), repr(text[:200])


def as_published(family, folder):
    shutil.copytree(real(family), folder)
    if family in STARTS:
        tree = json.loads((folder / "tokenizer.json").read_bytes())
        tree["post_processor"] = template(tree, [STARTS[family]])
        (folder / "tokenizer.json").write_text(json.dumps(tree))
    if not (config := folder / "tokenizer_config.json").exists():
        general = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": REAL[family][1]}
        config.write_text(json.dumps(general | CONFIGS.get(family, {})))
    if family in ("gpt2", "roberta", "olmo2"):
        (folder / "config.json").write_text(json.dumps({"model_type": family}))
    return folder


@pytest.mark.integration
@pytest.mark.parametrize("family", REAL)
def test_a_default_build_has_the_models_own_tokens_around_each_document(family, tmp_path, cli):
    transformers = pytest.importorskip("transformers")
    folder, out = as_published(family, tmp_path / "model"), tmp_path / "out"
    (tmp_path / "a.txt").write_text(f"one{EOT}two{EOT}")
    cli("build", "--train", tmp_path / "a.txt", "--tokenizer", folder, "--holdout", 0, "-o", out)
    stored = [ids.tolist() for ids in open_dataset(out).array("a", "train")]

    saved = transformers.AutoTokenizer.from_pretrained(out / "tokenizer/a")
    end = saved.convert_tokens_to_ids(REAL[family][1])

    def with_end(ids):
        return ids if ids[-1] == end else [*ids, end]

    assert stored == [with_end(saved(text)["input_ids"]) for text in ("one", "two")]
    ours = Tokenizer.load(folder)
    texts = texts_for(ours._coder.model)[:300]
    assert saved(texts, add_special_tokens=False)["input_ids"] == ours.encode_batch(texts)

    opening = stored[0][: -1 - len(ours.encode("one"))]
    if family == "deepseek-v3":  # `transformers` 5 ignores add_bos_token beside a tokenizer.json.
        assert opening == [ours.special_tokens[DEEPSEEK_START]]
    else:
        theirs = transformers.AutoTokenizer.from_pretrained(folder)("")["input_ids"]
        assert opening == [token_id for token_id in theirs if token_id != end]


def test_no_family_needs_the_regex_module():
    folders = [real(name) for name in ("qwen2", "qwen3.5", "tekken", "deepseek-v3", "gemma4")]
    program = (
        "import sys, tokenmill\n"
        "for folder in sys.argv[1:]: tokenmill.Tokenizer.load(folder).encode('a b')\n"
        "sys.exit('regex' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, *folders], check=False).returncode == 0


@pytest.mark.parametrize("family", REAL if IS_WHOLE else BUILT)
def test_a_build_with_many_seams_verifies(family, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", "1500")
    ours, end = Tokenizer.load(real(family)), REAL[family][1]
    texts = texts_for(ours._coder.model)
    texts = [text[:3000].replace(end, "").replace(EOT, "") + "." for text in texts]
    documents = ["".join(texts[at : at + 20]) for at in range(0, len(texts), 20)]
    (tmp_path / "a.txt").write_bytes("".join(text + end for text in documents).encode())
    flags = (
        "--tokenizer",
        real(family),
        "--holdout",
        0,
        "--full",
        "--bos",
        "none",
        "--newlines",
        "keep",
        "-o",
        tmp_path / "out",
    )
    assert "verified against" in cli("build", "--train", tmp_path / "a.txt", *flags).out
    stored = [ids[:-1].tolist() for ids in open_dataset(tmp_path / "out").array("a", "train")]
    assert stored == ours.encode_batch(documents)


@pytest.mark.parametrize(
    "name",
    [
        "llama3/tokenizer.model",
        "llama4/tokenizer.model",
        "qwen2/qwen.tiktoken",
        "qwen3.5/qwen.tiktoken",
        "tekken/tekken.json",
        "o200k/o200k_base.tiktoken",
    ],
)
def test_a_makers_container_gives_the_ids_of_its_tokenizer_json(name):
    ours, twin = Tokenizer.load(path := real(name)), Tokenizer.load(path.parent)
    texts, end = [*NASTY, *excerpts()], REAL[path.parent.name][1]
    assert ours.encode_batch(texts, False) == twin.encode_batch(texts, False)
    assert next(iter(ours.special_tokens.items())) == (end, twin.special_tokens[end])


@pytest.mark.skipif(not IS_OLD_HF, reason="needs tokenizers 0.x")
@pytest.mark.parametrize("family", ["gpt2", "roberta", "modernbert", "smollm2"])
def test_transformers_and_offsets(family, tmp_path):
    load_pretrained = pytest.importorskip("transformers").AutoTokenizer.from_pretrained
    (ours := Tokenizer.load(real(family))).save(tmp_path)
    original, saved = load_pretrained(real(family)), load_pretrained(tmp_path)
    texts = texts_for(ours._coder.model)[:400]
    assert (saved.chat_template, saved.pad_token) == (original.chat_template, original.pad_token)
    judge = pytest.importorskip("tokenizers").Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    # Not `original`: under transformers 5, a class that the config names replaces the file's split.
    assert saved(texts)["input_ids"] == [judge.encode(text).ids for text in texts]
    for text in texts:
        theirs = judge.encode(text, add_special_tokens=False)
        assert ours.encode_with_offsets(text) == (theirs.ids, theirs.offsets), repr(text)


def test_a_byte_that_smollm2_lacks_is_an_error_where_hf_drops_it():
    assert hf_encoder(real("smollm2/tokenizer.json"))("\x04") == []
    with pytest.raises(InputError, match="byte 0x04"):
        Tokenizer.load(real("smollm2")).encode("\x04")


def test_gpt2_in_its_other_formats(tmp_path):
    model = load(real("gpt2"))
    export(model, "gpt2", tmp_path / "pair")
    ranks, settings = export(model, "tiktoken", tmp_path / "r50k_base.tiktoken")
    assert json.loads(settings.read_text())["special_tokens"] == {EOT: 50256}
    settings.unlink()
    # Byte for byte OpenAI's own file, whose split and special token are therefore known.
    assert hashlib.sha256(ranks.read_bytes()).hexdigest().startswith("306cd27f03c1a714")
    for again in (load(ranks), load(tmp_path / "pair")):
        assert (again.table, again.specials) == (model.table, model.specials)
