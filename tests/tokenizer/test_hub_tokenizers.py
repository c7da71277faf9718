"""Real tokenizers from the Hub give HF's ids."""

import hashlib
import os
from functools import cache

import pytest
from support import EOT, hf_encoder
from tokenizer_support import SAMPLE

from tokenmill.errors import InputError, TokenmillError
from tokenmill.hub.reading import model_file
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.exporting import export
from tokenmill.tokenizer.loading import load

GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(repo, name="tokenizer.json"):
    try:
        return model_file(repo, name)
    except TokenmillError as error:
        pytest.skip(f"{repo} does not download: {error}")


@cache
def both(repo):
    judge = hf_encoder(download(repo))
    return load(repo), judge


@pytest.mark.parametrize(
    ("repo", "end_of_text", "split"),
    [(GPT2, EOT, "gpt2"), (ROBERTA, "</s>", "gpt2"), (SMOLLM2, EOT, "digits")],
)
def test_awkward_text(repo, end_of_text, split, tmp_path):
    model, judge = both(repo)
    assert (next(iter(model.specials)), model.pre_tokenizer.name) == (end_of_text, split)
    text = SAMPLE + "<s>a  <mask> b</s><|im_end|>  12 ½ x\n\n3 '7"
    export(model, "hf", tmp_path)
    assert Coder(model).encode(text) == judge(text) == hf_encoder(tmp_path / "tokenizer.json")(text)


@pytest.mark.parametrize("name", ["books.txt", "world.txt"])
@pytest.mark.parametrize("repo", [GPT2, ROBERTA, SMOLLM2])
def test_real_text(repo, name, corpora):
    model, judge = both(repo)
    coder = Coder(model)
    with corpora(name).open(encoding="utf-8", newline="") as file:
        while text := file.read(200_000):
            assert coder.encode(text) == judge(text)
            if not os.environ.get("TOKENMILL_WHOLE_CORPORA"):
                break


def test_a_byte_that_smollm2_lacks_is_an_error_where_hf_drops_it():
    model, judge = both(SMOLLM2)
    assert judge("\x04") == []
    with pytest.raises(InputError, match="byte"):
        Coder(model).encode("\x04")


def test_gpt2_in_its_other_formats(tmp_path):
    model, _ = both(GPT2)
    download(GPT2, "merges.txt")
    assert load(download(GPT2, "vocab.json")) == model
    ranks, settings = export(model, "tiktoken", tmp_path / "r50k_base.tiktoken")
    settings.unlink()
    # Byte for byte OpenAI's own file, whose split and special token are therefore known.
    assert hashlib.sha256(ranks.read_bytes()).hexdigest().startswith("306cd27f03c1a714")
    assert load(ranks) == model


def test_robertas_ids_are_not_its_merge_order(tmp_path):
    with pytest.raises(InputError, match="another order"):
        export(both(ROBERTA)[0], "tiktoken", tmp_path / "a.tiktoken")


def test_a_refusal_names_the_repository():
    download(repo := "distilbert/distilbert-base-uncased")
    with pytest.raises(InputError, match=rf"^{repo}/tokenizer\.json: .*WordPiece"):
        load(repo)
