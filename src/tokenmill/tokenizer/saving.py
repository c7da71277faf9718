"""Writing a tokenizer's five files.

They are written in batches, because a corpus of one letter makes tokens of many megabytes.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from json.encoder import encode_basestring as quoted
from pathlib import Path
from typing import Any, TypeVar

from tokenmill import files, limits
from tokenmill.errors import InputError
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.spelling import spell, unspell
from tokenmill.tokenizer.splits import Split

T = TypeVar("T")

FILE_NAMES = ("vocab.json", "merges.json", "merges.txt", "tokenizer.json", "tokenizer_config.json")
_MARK = {"saved_by": "tokenmill"}


def is_ours(folder: Path) -> bool:
    try:
        config = files.read_tree(folder / "tokenizer_config.json", limits.TOKENIZER_SETTINGS_BYTES)
    except InputError:
        return False
    return isinstance(config, dict) and _MARK.items() <= config.items()


def check_destination(folder: Path, *, force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the tokenizer")
    taken = [name for name in FILE_NAMES if (folder / name).exists()]
    if taken and not force and not is_ours(folder):
        raise InputError(
            f"{folder / taken[0]} exists, and tokenmill did not save it; choose another folder "
            "or add --force"
        )


def save(model: Model, folder: Path, *, force: bool = False) -> None:
    check_destination(folder, force=force)
    check_spellings(model)
    speller = Speller(model)
    with ExitStack() as stack:
        # Installed last to first, so the mark is in place before any other file is.
        vocab, merges_json, merges_txt, tokenizer, config = (
            stack.enter_context(files.writing(folder / name)) for name in FILE_NAMES
        )
        write(vocab, speller.vocab_json(spell_specials=True))
        write(merges_txt, speller.merges_text())
        write(merges_json, _merges_json(_blocks(merges_txt)))
        # HF wants a special token as it is, where vocab.json spells it like any other.
        as_is = all(spell(token.encode()) == token for token in model.specials)
        entries = _blocks(vocab) if as_is else speller.vocab_json(spell_specials=False)
        write(tokenizer, _tokenizer_json(model, entries, _blocks(merges_json)))
        write(config, [json.dumps(tokenizer_config(model), indent=1), "\n"])


def check_spellings(model: Model) -> None:
    for special in model.specials:
        twins = [special.encode()]
        with suppress(UnicodeEncodeError):
            twins.append(unspell(special))
        for twin in twins:
            if twin in model.ids or (twin != twins[0] and _is_special(twin, model)):
                raise InputError(
                    f"the special token {special!r} is spelled like the token {twin!r} in a "
                    "tokenizer's files, so the two would share an id; choose another"
                )


def _is_special(token: bytes, model: Model) -> bool:
    return token.decode(errors="surrogateescape") in model.specials


def write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(parts)


class Speller(dict[int, str]):
    """Each token's spelling, by id. A long token's is not kept, but made anew when it is needed."""

    def __init__(self, model: Model) -> None:
        super().__init__({i: spell(t) for i, t in model.vocab.items() if len(t) <= 1024})
        self._model = model
        self._batch = max(4 * limits.MIB // max(map(len, model.vocab.values())), 1)

    def __missing__(self, token_id: int) -> str:
        return spell(self._model.vocab[token_id])

    def vocab_json(self, *, spell_specials: bool) -> Iterator[str]:
        as_is = {} if spell_specials else {i: token for token, i in self._model.specials.items()}
        opening = "{\n"
        for ids in self._batches(sorted(self._model.vocab)):
            yield opening
            yield ",\n".join([f"{quoted(as_is.get(i) or self[i])}: {i}" for i in ids])
            opening = ",\n"
        yield "\n}\n"

    def merges_text(self) -> Iterator[str]:
        yield "#version: 0.2\n"
        for merges in self._batches(self._model.merge_ids):
            yield "".join([f"{self[left]} {self[right]}\n" for left, right, _ in merges])

    def _batches(self, items: list[T]) -> Iterator[list[T]]:
        return (items[at : at + self._batch] for at in range(0, len(items), self._batch))


def tokenizer_config(model: Model) -> dict[str, Any]:
    return {
        # `GPT2Tokenizer` would swap any other split for GPT-2's, silently.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": next(iter(model.specials), None),
        "clean_up_tokenization_spaces": False,
        **_MARK,
    }


def tokenizer_json(model: Model) -> Iterator[str]:
    """The one file alone. `save` builds it from the others instead, which is twice as quick."""
    check_spellings(model)
    speller = Speller(model)
    vocab = speller.vocab_json(spell_specials=False)
    return _tokenizer_json(model, vocab, _merges_json(speller.merges_text()))


def _blocks(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="") as file:
        yield file.readline()
        while block := file.read(limits.MIB):
            yield block


def _merges_json(merges_txt: Iterator[str]) -> Iterator[str]:
    """Rewrites merges.txt, whose only spaces and newlines after line 1 are its separators."""
    next(merges_txt)
    held = '[\n["'
    for block in merges_txt:
        yield held
        escaped = block.replace("\\", "\\\\").replace('"', '\\"')
        held = escaped.replace(" ", '", "').replace("\n", '"],\n["')
    yield held.removesuffix('\n["').removesuffix(",") + "\n]\n"


def _tokenizer_json(model: Model, vocab: Iterable[str], merges: Iterable[str]) -> Iterator[str]:
    """Layout 1.0, which every release of `tokenizers` reads."""
    added = [
        {
            "id": token_id,
            "content": token,
            "special": True,
            "single_word": False,
            "lstrip": token in model.left_stripping,
            "rstrip": False,
            "normalized": False,
        }
        for token, token_id in model.specials.items()
    ]
    head = {
        "version": "1.0",
        "added_tokens": added,
        "pre_tokenizer": pre_tokenizer(model.split),
        "decoder": _byte_level(use_regex=True),
    }
    yield json.dumps(head, indent=1, ensure_ascii=False).removesuffix("\n}")
    yield f',\n "model": {{"type": "BPE", "ignore_merges": {json.dumps(model.whole_words)},\n'
    yield from chain(['"vocab": '], vocab, [', "merges": '], merges, ["}}\n"])


def pre_tokenizer(split: Split) -> dict[str, Any]:
    if split.name in ("gpt2", "none"):
        return _byte_level(use_regex=split.name == "gpt2")
    cut = {"type": "Split", "pattern": {"Regex": split.pattern}, "behavior": "Isolated"}
    steps = [cut | {"invert": False}, _byte_level(use_regex=False)]
    return {"type": "Sequence", "pretokenizers": steps}


def _byte_level(*, use_regex: bool) -> dict[str, Any]:
    return {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": use_regex,
    }
