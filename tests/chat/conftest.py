import json

import pytest
from chat_support import CONTROL_TOKENS, TEMPLATES
from support import EOT, documents

from tokenmill import Tokenizer, build_dataset


@pytest.fixture(scope="session")
def chat_tokenizer(tmp_path_factory):
    """It has the plain template, `<think>` as a plain added token, and a token of two newlines."""
    folder = tmp_path_factory.mktemp("chat") / "tokenizer"
    specials = [EOT, *CONTROL_TOKENS, "<think>"]
    Tokenizer.train_from_iterator(documents(300), 450, specials, split="gpt4").save(folder)
    tree = json.loads((folder / "tokenizer.json").read_bytes()) | {"post_processor": None}
    next(t for t in tree["added_tokens"] if t["content"] == "<think>")["special"] = False
    if "ĊĊ" not in tree["model"]["vocab"]:
        tree["model"]["vocab"]["ĊĊ"] = 450
        tree["model"]["merges"].append(["Ċ", "Ċ"])
    for file in folder.iterdir():
        file.unlink()
    (folder / "tokenizer.json").write_text(json.dumps(tree))
    config = {"bos_token": EOT, "eos_token": EOT, "chat_template": TEMPLATES["plain"]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def build(chat_tokenizer, tmp_path):
    """Builds the corpus `c` from a file of conversations, by default with no holdout."""

    def run(source, template=None, out="out", **keywords):
        if template is not None:
            (tmp_path / "own.jinja").write_text(template)
            keywords["chat_template"] = tmp_path / "own.jinja"
        defaults = {"chat": True, "tokenizer": chat_tokenizer, "holdout": 0, "progress": False}
        return build_dataset(tmp_path / out, name="c", train=source, **defaults | keywords)

    return run
