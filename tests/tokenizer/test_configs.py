"""What tokenizer_config.json and the files beside it add, and what the saved folder keeps."""

import json
import shutil

import pytest
from families import END, FAMILIES, nasty
from hub_server import Reply, hub_fixture  # noqa: F401
from huggingface_hub import constants
from support import EOT, hf_encoder, snapshot, write_corpus
from tokenizer_support import trained

from tokenmill import Tokenizer
from tokenmill.tokenizer.exports import export

TEXTS = [nasty(seed) for seed in range(100)]
TEMPLATES = {"default": "{{ messages[0].content }}", "tool_use": "use {{ messages[0].content }}"}


def model_folder(folder, family, **config):
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(FAMILIES[family]()))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def add_templates(folder):
    (folder / "chat_template.jinja").write_text(TEMPLATES["default"])
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text(TEMPLATES["tool_use"])


def saved_templates(location, folder):
    Tokenizer.load(location).save(folder)
    listed = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    return {entry["name"]: entry["template"] for entry in listed}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("olmo2", {"tokenizer_class": "GPT2Tokenizer"}),
        ("llama2", {"tokenizer_class": "LlamaTokenizer"}),
        ("deepseek", {"tokenizer_class": "LlamaTokenizerFast"}),
        ("qwen2", {"added_tokens_decoder": {"0": {"content": "<t>", "lstrip": True}}}),
    ],
)
def test_transformers_gives_our_ids_for_the_saved_folder(tmp_path, family, config):
    load_pretrained = pytest.importorskip("transformers").AutoTokenizer.from_pretrained
    add_templates(folder := model_folder(tmp_path / "model", family, **config))
    (ours := Tokenizer.load(folder)).save(tmp_path / "saved")
    theirs = load_pretrained(tmp_path / "saved")
    assert theirs(TEXTS, add_special_tokens=False)["input_ids"] == ours.encode_batch(TEXTS)
    assert theirs.chat_template == TEMPLATES


@pytest.mark.parametrize("format", ["hf", "gpt2"])
def test_a_token_that_only_the_config_lists_is_kept(tmp_path, cli, format):
    folder, size = tmp_path / "model", trained().size
    export(trained(), format, folder)
    listed = {size: {"content": "<new>", "special": True}, size + 1: {"content": "<plain>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": listed}))
    text, ids = "<new><plain>" + EOT, [size, size + 1, 256]
    assert Tokenizer.load(folder).encode(text) == ids
    corpus, out = write_corpus(tmp_path / "a.txt", 30), tmp_path / "out"
    cli("build", corpus, "--extend", folder, "--vocab-size", size + 9, "-o", out)
    assert hf_encoder(out / "tokenizer/a/tokenizer.json")(text) == ids
    assert next(iter(Tokenizer.load(out).special_tokens)) == EOT


@pytest.mark.parametrize("flags", [(), ("--eos", "<m>")])
def test_a_chat_models_build_verifies_whichever_token_ends_its_documents(tmp_path, cli, flags):
    specials = ["<pad>", EOT, "<m>", "<|im_end|>"]
    export(trained().with_specials(specials), "hf", tmp_path / "tokenizer.json")
    tree = json.loads((tmp_path / "tokenizer.json").read_text()) | {"post_processor": None}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tree))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>"}))
    corpus, out = write_corpus(tmp_path / "a.txt", 30), tmp_path / "out"
    printed = cli("build", corpus, "--tokenizer", tmp_path, "-o", out, *flags).out
    assert "verified against" in printed and f"end with {flags[1] if flags else EOT}" in printed


def test_every_chat_template_is_kept_from_a_folder_and_from_the_hub(tmp_path, hub, monkeypatch):
    add_templates(folder := model_folder(tmp_path / "model", "qwen2"))
    hub.write("org/model", snapshot(folder))
    assert saved_templates(folder, tmp_path / "saved") == TEMPLATES
    assert saved_templates("org/model", tmp_path / "saved") == TEMPLATES
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert saved_templates("org/model", tmp_path / "saved") == TEMPLATES


@pytest.mark.parametrize("format", ["hf", "gpt2"])
def test_a_mirror_that_only_serves_files_will_do(tmp_path, hub, monkeypatch, format):
    export(trained(), format, tmp_path / "model")
    hub.write("org/model", files := snapshot(tmp_path / "model"))
    hub.fail(f"^(?!.*/resolve/main/({'|'.join(files)})$)", Reply(404), times=1000)
    for _ in ("online", "offline"):
        assert Tokenizer.load("org/model").merges == trained().merges
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_a_cache_that_another_program_filled_serves_offline(tmp_path, hub, monkeypatch):
    hub.write("org/model", snapshot(model_folder(tmp_path / "model", "qwen2")))
    Tokenizer.load("org/model")
    shutil.rmtree(f"{constants.HF_HUB_CACHE}/models--org--model/.no_exist")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert next(iter(Tokenizer.load("org/model").special_tokens)) == END
