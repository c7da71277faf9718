"""tokenizer_config.json: what `transformers` reads, and the tokens that frame a document."""

import json
from dataclasses import replace
from typing import Any

from tokenmill.errors import InputError
from tokenmill.tokenizer.document_tokens import put_first
from tokenmill.tokenizer.formats.checks import brief, expect, number, utf8
from tokenmill.tokenizer.model import Model

Config = dict[str, Any]

NAME = "tokenizer_config.json"
FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")  # of an added token
_MARK = {"saved_by": "tokenmill"}
# A loaded tokenizer's `eos_token` is left alone, since its chat template may use it.
_END, _START = "document_end_text", "document_start_text"
_GENERAL_CLASS = "PreTrainedTokenizerFast"
# These keys would make `transformers` build another tokenizer than the one in tokenizer.json.
_OVERRIDES = ("tokenizer_class", "auto_map", "from_slow", "add_prefix_space")


def is_marked(config: object) -> bool:
    return isinstance(config, dict) and _MARK.items() <= config.items()


def is_kept(config: Config) -> bool:
    """Whether tokenmill saved it for a tokenizer that it loaded."""
    return is_marked(config) and _END in config


def is_only_ours(config: Config) -> bool:
    """Whether tokenmill wrote all of it, and kept nothing of another's."""
    return is_marked(config) and _END not in config


def named_token(config: Config, key: str) -> object:
    stated = config.get(key)
    return stated.get("content") if isinstance(stated, dict) else stated


def added_bos(config: Config, model: Model) -> int | None:
    """The id that `add_bos_token` puts before a text. `bos_token` alone puts none there."""
    if (
        config.get("add_bos_token") is not True
        or (name := named_token(config, "bos_token")) is None
    ):
        return None
    name = expect(name, str, f"bos_token in {NAME}")
    return model.added_ids[name] if name in model.added_ids else model.ids.get(utf8(name))


def listed_tokens(config: Config) -> list[Config]:
    """The added tokens of a makers' config, in order of id, as a tokenizer.json lists them.

    `transformers` adds these to the tokenizer. In a folder that tokenmill saved, that is done.
    """
    listed = {} if is_marked(config) else config.get("added_tokens_decoder") or {}
    tokens = []
    for key, token in expect(listed, dict, f"added_tokens_decoder in {NAME}").items():
        content = expect(expect(token, dict, "an added token").get("content"), str, '"content"')
        usual = dict.fromkeys(FLAGS, False) | {"normalized": not token.get("special")}
        flags = {flag: bool(token.get(flag, usual[flag])) for flag in FLAGS}
        tokens.append({"id": number(key, "an added token's id"), "content": content, **flags})
    return sorted(tokens, key=lambda token: token["id"])


def kept(config: Config) -> bytes:
    theirs = {key: value for key, value in config.items() if key not in (*_MARK, _END, _START)}
    return json.dumps(theirs).encode()


def with_recorded_tokens(model: Model, config: Config) -> Model:
    if not is_marked(config):
        return model
    if config.get(_END) not in (None, *model.specials):
        raise InputError(f"{NAME} names {brief(config[_END])}, which is no special token")
    if is_only_ours(config) and "chat_template" in config:
        model = model.with_template(expect(config["chat_template"], str, "chat_template"))
    if _END in config:
        specials = put_first(model.specials, config[_END])
        has_end = config[_END] is not None or not specials
        model = replace(model, specials=specials, has_end=has_end)
    return replace(model, bos=expect(config.get(_START) or "", str, _START) or None)


def of(model: Model) -> Config:
    config: Config = {
        # A model's own class, such as `GPT2Tokenizer`, puts its split in place of the file's.
        "tokenizer_class": _GENERAL_CLASS,
        "eos_token": model.separator,
        "clean_up_tokenization_spaces": False,
        # Without this, transformers 4 adds token_type_ids, which change GPT-2's logits.
        "model_input_names": ["input_ids", "attention_mask"],
        **({"bos_token": model.bos} if model.bos in model.specials else {}),
    }
    if model.original:
        theirs = json.loads(model.original.config)
        config |= {
            key: value
            for key, value in theirs.items()
            if key not in _OVERRIDES and (value is not None or key not in config)
        }
        if model.normalizer.prefix == "missing" and not model.is_character_level:
            config["add_prefix_space"] = True  # Otherwise transformers 4 turns the prefix off.
        config[_END] = model.separator
    elif not model.has_end:
        config[_END] = None
    if model.chat_template is not None:
        config["chat_template"] = model.chat_template
        if "bos_token" in model.chat_template and not config.get("bos_token"):
            config["bos_token"] = model.separator  # One token serves for both, as in GPT-2.
    return config | ({_START: model.bos} if model.bos else {}) | _MARK
