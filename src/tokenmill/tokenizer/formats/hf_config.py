"""tokenizer_config.json: what `transformers` reads, and the tokens that frame a document."""

import json
from dataclasses import replace
from typing import Any

from tokenmill.errors import InputError
from tokenmill.tokenizer.formats.checks import brief, put_first
from tokenmill.tokenizer.model import Model

Config = dict[str, Any]

NAME = "tokenizer_config.json"
_MARK = {"saved_by": "tokenmill"}
# A loaded tokenizer's `eos_token` is left alone, since its chat template may use it.
_END, _START = "document_end_text", "document_start_text"
_GENERAL_CLASS = "PreTrainedTokenizerFast"


def is_marked(config: object) -> bool:
    return isinstance(config, dict) and _MARK.items() <= config.items()


def is_only_ours(config: Config) -> bool:
    """Whether tokenmill wrote all of it, and kept nothing of another's."""
    return is_marked(config) and _END not in config


def named_token(config: Config, key: str) -> object:
    stated = config.get(key)
    return stated.get("content") if isinstance(stated, dict) else stated


def kept(config: Config) -> bytes:
    theirs = {key: value for key, value in config.items() if key not in (*_MARK, _END, _START)}
    return json.dumps(theirs).encode()


def with_recorded_tokens(model: Model, config: Config) -> Model:
    if not is_marked(config):
        return model
    for key in (_END, _START):
        if config.get(key) not in (None, *model.specials):
            raise InputError(f"{NAME} names {brief(config[key])}, which is no special token")
    if _END in config:
        specials = put_first(model.specials, config[_END])
        has_end = config[_END] is not None or not specials
        model = replace(model, specials=specials, has_end=has_end)
    return replace(model, bos=config.get(_START))


def of(model: Model) -> Config:
    config: Config = {
        # `GPT2Tokenizer` would swap any other split for GPT-2's, silently.
        "tokenizer_class": _GENERAL_CLASS,
        "eos_token": model.separator,
        "clean_up_tokenization_spaces": False,
        # Without this, transformers 4 adds token_type_ids, which change GPT-2's logits.
        "model_input_names": ["input_ids", "attention_mask"],
        **({"bos_token": model.bos} if model.bos else {}),
    }
    if model.original:
        theirs = json.loads(model.original.config)
        # A class of the makers' needs their code, or the container that they used.
        if theirs.pop("auto_map", None) or not model.original.tokenizer_json:
            theirs.pop("tokenizer_class", None)
        config |= {
            key: value for key, value in theirs.items() if value is not None or key not in config
        }
        config[_END] = model.separator
    elif not model.has_end:
        config[_END] = None
    return config | ({_START: model.bos} if model.bos else {}) | _MARK
