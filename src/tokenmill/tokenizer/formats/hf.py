"""HF's tokenizer.json. Layouts 1.0 and 2.0 are read; 1.0, which every release reads, is written."""

import json
import re
from dataclasses import replace
from typing import Any, Literal

import msgspec

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.tokenizer.document_tokens import default_end, put_first
from tokenmill.tokenizer.formats import gpt2, hf_config, hf_pipeline, hf_template
from tokenmill.tokenizer.formats.checks import (
    brief,
    expect,
    utf8,
)
from tokenmill.tokenizer.formats.hf_pipeline import Tree, steps_of, unsupported
from tokenmill.tokenizer.formats.hf_template import ProcessorTemplate
from tokenmill.tokenizer.model import AddedToken, Model, Original
from tokenmill.tokenizer.normalizers import IDENTITY
from tokenmill.tokenizer.table import TokenTable

Steps = Literal["all", "splitting", "merging"]


class _Bpe(msgspec.Struct):
    vocab: msgspec.Raw = msgspec.Raw(b"null")  # these two are left to the kernel
    merges: msgspec.Raw = msgspec.Raw()
    type: Any = None
    dropout: Any = None
    continuing_subword_prefix: Any = None
    end_of_word_suffix: Any = None
    byte_level: Any = False  # layout 2.0's word for a last ByteLevel step
    byte_fallback: Any = False
    ignore_merges: Any = False


class TokenizerFile(msgspec.Struct):
    model: _Bpe
    version: Any = "1.0"
    added_tokens: Any = None
    normalizer: Any = None
    piece_normalizer: Any = None
    pre_tokenizer: Any = None
    decoder: Any = None
    truncation: Any = None
    padding: Any = None
    post_processor: Any = msgspec.UNSET  # HF always writes this key; a trained tokenizer lacks it


def parse(content: bytes) -> TokenizerFile:
    try:
        return msgspec.json.decode(content, type=TokenizerFile)
    except RecursionError:
        raise InputError(f"nested deeper than the limit of {limits.NESTING} levels") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"cannot be parsed: {error}") from None


def read(content: bytes, config: Tree) -> Model:
    """`config` is the content of tokenizer_config.json."""
    file = parse(content)
    if file.version not in ("1.0", "2.0"):
        raise InputError(f"layout {brief(file.version)} is unknown; 1.0 and 2.0 can be read")
    if changes := _changes_by_config(file, config):
        content = msgspec.json.encode(_members(content) | changes)
        file = parse(content)
    is_ours = file.post_processor is msgspec.UNSET and hf_config.is_only_ours(config)
    processor = file.post_processor or None
    try:
        model = _model(file, is_ours)
        stated = hf_template.read(processor, model)
    except RecursionError:
        raise InputError(f"nested deeper than the limit of {limits.NESTING} levels") from None
    model, template = _with_opening(_with_end_first(model, file, config, stated), stated, config)
    model = hf_config.with_recorded_tokens(model, config)
    if is_ours:
        return model
    if template != stated or file.version != "1.0":
        processor = hf_template.with_template(processor, template, model)
        content = msgspec.json.encode(_members(content) | {"post_processor": processor})
    return _with_original(model, content if file.version == "1.0" else None, config, processor)


def with_config(model: Model, config: Tree) -> Model:
    """Completes a tokenizer that came in another format than tokenizer.json."""
    listed = hf_config.listed_tokens(config)
    if missing := [token for token in listed if token["content"] not in model.added_ids]:
        converted = bytearray()
        write(model, converted.extend)
        added = [*map(_entry, model.added_tokens), *missing]
        return read(msgspec.json.encode(_members(converted) | {"added_tokens": added}), config)
    model, template = _with_opening(model, ProcessorTemplate(), config)
    return _with_original(model, None, config, hf_template.with_template(None, template, model))


def _with_opening(
    model: Model, template: ProcessorTemplate, config: Tree
) -> tuple[Model, ProcessorTemplate]:
    """Documents open as the post-processor opens a text, or else as `add_bos_token` does.

    Only some classes of `transformers` follow that key, so the saved template has to say the same.
    """
    if not (template.opening or hf_config.is_marked(config)):
        added = hf_config.added_bos(config, model)
        template = template if added is None else template._replace(opening=(added,))
    return replace(model, bos="".join(map(model.name_of, template.opening)) or None), template


def _with_original(model: Model, content: bytes | None, config: Tree, processor: Any) -> Model:
    kept = hf_config.kept(config), model.outline, json.dumps(processor).encode()
    return replace(model, original=Original(content, *kept))


def _members(content: bytes | bytearray | msgspec.Raw) -> dict[str, Any]:
    """An object's members, left unparsed."""
    return msgspec.json.decode(content, type=dict[str, msgspec.Raw])


def _changes_by_config(file: TokenizerFile, config: Tree) -> Tree:
    """The parts of the file that `transformers` changes as it applies the config."""
    entries = _added_entries(file.added_tokens)
    changed = {
        token["content"]: token
        for token in hf_config.listed_tokens(config)
        if any(entries.get(token["content"], {}).get(f) != token[f] for f in hf_config.FLAGS)
    }
    return {"added_tokens": list((entries | changed).values())} if changed else {}


def _model(file: TokenizerFile, is_ours: bool) -> Model:
    bpe = file.model
    _check_bpe(bpe)
    steps = [
        *steps_of(file.piece_normalizer, "normalizers"),
        *steps_of(file.pre_tokenizer, "pretokenizers"),
    ]
    is_byte_level = bool(bpe.byte_level) or any(step.get("type") == "ByteLevel" for step in steps)
    if not is_byte_level and not bpe.byte_fallback:
        names = ", ".join(brief(step.get("type")) for step in steps) or "none"
        raise unsupported(f"BPE on characters without byte_fallback (pre-tokenizer: {names})")

    entries = _added_entries(file.added_tokens)
    unprefixed = hf_pipeline.unprefix_step([c for c in entries if entries[c].get("normalized")])
    normalizer = hf_pipeline.read_normalizer(
        steps_of(file.normalizer, "normalizers"), is_byte_level, unprefixed
    )
    split, normalizer = hf_pipeline.read_pre_tokenizer(steps, normalizer, is_byte_level, is_ours)
    if split.spelled_digits and bpe.ignore_merges:
        raise unsupported("ignore_merges with Digits after ByteLevel")
    if normalizer.prefix != "never" and hf_pipeline.strips_prefix(
        steps_of(file.decoder, "decoders")
    ):
        normalizer = replace(normalizer, strips_prefix=True)

    try:
        table, ids, are_ordinary, fallback = _kernel.read_hf_vocabulary(
            bpe.vocab, bpe.merges, list(entries), not is_byte_level, limits.VOCAB_SIZE
        )
    except _kernel.BadVocabulary as error:
        sentence, _, text = str(error).partition("\n")
        raise InputError(sentence.replace("{}", brief(text))) from None
    except _kernel.InvalidUtf8:
        raise InputError("it is not UTF-8; save it as UTF-8") from None
    added = [
        AddedToken(content, i, *(bool(entry.get(flag)) for flag in hf_config.FLAGS), is_ordinary)  # type: ignore[call-arg]
        for (content, entry), i, is_ordinary in zip(entries.items(), ids, are_ordinary, strict=True)
    ]
    model = Model(
        None,
        None,
        {token.content: token.id for token in added if token.special},
        split,
        bool(bpe.ignore_merges),
        table=TokenTable(*table),
        added=tuple(_in_one_pass(added) if normalizer == IDENTITY else added),
        normalizer=normalizer,
        byte_fallback=() if is_byte_level else tuple(fallback),
    )
    for token in added if is_byte_level else ():
        if token.is_ordinary and (token.special or model.token(token.id) != token.content.encode()):
            raise unsupported(
                f"the added token {brief(token.content)}, which shares its id with another"
            )
    return model


def _check_bpe(bpe: _Bpe) -> None:
    kind = bpe.type
    if kind is None and not len(bpe.merges):  # old files do not name their model
        kind = "Unigram" if bytes(bpe.vocab).startswith(b"[") else "WordPiece"
    if kind not in (None, "BPE"):
        raise unsupported(f"the model {brief(kind)}")
    for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if value := getattr(bpe, key):
            raise unsupported(f"{key} = {brief(value)}")


def _added_entries(added: Any) -> dict[str, Tree]:
    entries = {}
    for entry in expect(added or [], list, '"added_tokens"'):
        content = expect(expect(entry, dict, "an added token").get("content"), str, '"content"')
        if entry.get("control"):
            raise unsupported(f"control on the added token {brief(content)}")
        if utf8(content):  # HF passes over an empty one
            entries[content] = entry
    return entries


def _in_one_pass(added: list[AddedToken]) -> list[AddedToken]:
    """Clears `normalized` where that changes no id, so that one search finds all added tokens.

    HF searches for the normalised tokens in a second pass. With nothing to normalise, that matters
    only where a token of one pass can overlap a token of the other.
    """
    early, late = ([t.content for t in added if t.normalized == side] for side in (False, True))
    if early and late:
        if any(not token.special or token.rstrip or token.single_word for token in added):
            return added  # too many to compare, perhaps, and two passes are right in any case
        if any(_reaches(a, b) or _reaches(b, a) for a in early for b in late):
            return added
    return [token._replace(normalized=False) for token in added]


def _reaches(first: str, second: str) -> bool:
    """Whether `second` can begin inside `first`."""
    return second in first or any(second.startswith(first[i:]) for i in range(len(first)))


def _with_end_first(
    model: Model, file: TokenizerFile, config: Tree, template: ProcessorTemplate
) -> Model:
    stated = hf_config.named_token(config, "eos_token")
    is_written_by_us = file.post_processor is msgspec.UNSET
    if hf_config.is_marked(config):
        # We list the end token first, but HF saves the file again in order of id. The config of
        # a loaded tokenizer records the end token apart from the makers' `eos_token`.
        first = None if is_written_by_us or hf_config.is_kept(config) else stated
        return replace(model, specials=put_first(model.specials, first))
    closing = model.name_of(template.closing[-1]) if template.closing else None
    end = default_end(model.specials, stated, closing)
    if end is None and (is_written_by_us or not model.specials):
        return model
    return replace(model, specials=put_first(model.specials, end), has_end=end is not None)


def write(model: Model, write: gpt2.Write) -> None:
    """The file that the model came in, with whatever has been appended, or else a new one."""
    original = model.original
    if original and original.tokenizer_json:
        is_unchanged = original.outline == model.outline
        write(original.tokenizer_json if is_unchanged else _appended_to(original, model))
        return
    added = list(map(_entry, model.added_tokens))
    head = {"version": "1.0", "added_tokens": added, **hf_pipeline.pipeline_json(model)}
    if original and (processor := json.loads(original.post_processor)):
        head["post_processor"] = processor
    write(json.dumps(head, indent=1, ensure_ascii=False).removesuffix("\n}").encode())
    bpe: Tree = {"type": "BPE", "ignore_merges": model.whole_words}
    if model.is_character_level:
        unknown = "<unk>" if "<unk>" in model.added_ids else None
        bpe |= {"byte_fallback": True, "fuse_unk": True, "unk_token": unknown}
    write(b',\n "model": %b,\n"vocab": ' % json.dumps(bpe).removesuffix("}").encode())
    gpt2.write_vocab(model, write)
    write(b', "merges": ')
    gpt2.write_merges_json(model, write)
    write(b"}}\n")


def _entry(token: AddedToken) -> Tree:
    order = ("special", "single_word", "lstrip", "rstrip", "normalized")
    return {"id": token.id, "content": token.content} | {key: getattr(token, key) for key in order}


def _appended_to(original: Original, model: Model) -> bytes:
    """The old tokens and merges are not parsed, which would take longer than extending does."""
    tree = _members(original.tokenizer_json or b"")
    bpe, (size, merge_count, _) = _members(tree["model"]), original.outline
    listed = json.loads(bytes(tree.get("added_tokens", b"null")))
    entries = {entry["content"]: entry for entry in listed or []}
    new_ids = sorted(token.id for token in model.added_tokens if token.content not in entries)
    # HF numbers an added token that "vocab" lacks from the length of that, whatever its entry says.
    if new_ids != list(range(size, model.size)) or size != max(
        [len(_members(bpe["vocab"])), *(model.added_ids[c] + 1 for c in entries if c)]
    ):
        vocab = bytearray()
        gpt2.write_vocab(model, vocab.extend)
        bpe["vocab"] = msgspec.Raw(vocab)
    if model.merge_count > merge_count:
        merges = bytearray(bpe["merges"])[:-1] + b",\n" * bool(merge_count)
        is_joined = bool(re.match(rb'\[\s*"', merges))
        gpt2.write_merge_items(model, merges.extend, merge_count, joined=is_joined)
        bpe["merges"] = msgspec.Raw(merges + b"]")
    for token in sorted(model.added_tokens, key=lambda token: token.id):
        entry = entries.setdefault(token.content, _entry(token))
        entry.update(id=token.id, special=token.special)
    return msgspec.json.encode(tree | {"added_tokens": list(entries.values()), "model": bpe})


def for_reference(content: bytes, steps: Steps) -> str:
    """The file as verification gives it to HF: without truncation and padding.

    Under "splitting", it also lacks the added tokens, the normaliser and the prefix. Under
    "merging", it lacks the split too.
    """
    parts = _members(content)
    changes: Tree = {"truncation": None, "padding": None}
    if steps != "all":
        listed = steps_of(json.loads(bytes(parts.get("pre_tokenizer", b"null"))), "pretokenizers")
        spelling = [at for at, step in enumerate(listed) if step["type"] == "ByteLevel"]
        for step in listed:
            if step["type"] == "ByteLevel":
                step["add_prefix_space"] = False
            elif step["type"] == "Metaspace":
                step.pop("add_prefix_space", None)
                step["prepend_scheme"] = "never"
        if steps == "merging":
            later = listed[spelling[0] :] if spelling else []
            listed = [hf_pipeline.byte_level(use_regex=False)] * bool(spelling)
            listed += (step for step in later if step["type"] == "Digits")
        changes |= {
            "added_tokens": [],
            "normalizer": None if spelling else hf_pipeline.REPLACE_SPACES,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": listed} if listed else None,
            "post_processor": None,
        }
    return msgspec.json.encode(parts | changes).decode()
