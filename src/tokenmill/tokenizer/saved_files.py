"""Writing a tokenizer's files."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer.formats import gpt2, hf_config
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.spelling import unspell

FILE_NAMES = ("vocab.json", "merges.json", "merges.txt", "tokenizer.json", hf_config.NAME)
NEW_TOKENS = "new_tokens.json"


def _write_hf(model: Model, write: gpt2.Write) -> None:
    from tokenmill.tokenizer.formats import hf

    hf.write(model, write)


WRITERS: dict[str, Callable[[Model, gpt2.Write], object]] = {
    "vocab.json": partial(gpt2.write_vocab, spell_specials=True),
    "merges.json": gpt2.write_merges_json,
    "merges.txt": gpt2.write_merges,
    "tokenizer.json": _write_hf,
    NEW_TOKENS: lambda model, write: write(json.dumps(model.new_tokens()).encode() + b"\n"),
    hf_config.NAME: lambda model, write: write(
        json.dumps(hf_config.of(model), indent=1).encode() + b"\n"
    ),
}


def file_names(model: Model) -> tuple[str, ...]:
    return tuple(name for name in WRITERS if name != NEW_TOKENS or model.extended_from is not None)


def is_ours(folder: Path) -> bool:
    try:
        config = files.read_tree(folder / hf_config.NAME, limits.TOKENIZER_SETTINGS_BYTES)
    except InputError:
        return False
    return hf_config.is_marked(config)


def check_destination(folder: Path, *, force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the tokenizer")
    taken = [name for name in WRITERS if (folder / name).exists()]
    if taken and not force and not is_ours(folder):
        raise InputError(
            f"{folder / taken[0]} exists, and tokenmill did not save it; choose another folder "
            "or add --force"
        )


def save(model: Model, folder: Path, *, force: bool = False) -> None:
    check_destination(folder, force=force)
    check_spellings(model)
    names, replaces_ours = file_names(model), is_ours(folder)
    with ExitStack() as stack:
        # Installed last to first, so the mark is in place before any other file is.
        for name in names:
            with stack.enter_context(files.writing(folder / name)).open("wb") as file:
                WRITERS[name](model, file.write)
    if replaces_ours and NEW_TOKENS not in names:
        (folder / NEW_TOKENS).unlink(missing_ok=True)


def check_spellings(model: Model) -> None:
    """Refuses a special token that the files would write exactly as they write another token."""
    as_loaded = model.original.outline[0] if model.original and model.original.tokenizer_json else 0
    twins = [
        (special, twin)
        for special, i in model.specials.items()
        if i >= as_loaded
        for twin in _read_as(special, model)
    ]
    lengths = {len(twin) for _, twin in twins}  # spares making an object of every token
    as_long = [
        i for i, length in enumerate(model.token_lengths if twins else ()) if length in lengths
    ]
    ordinary = {model.token(i) for i in as_long if model.is_ordinary[i] or i in model.byte_fallback}
    for special, twin in twins:
        if twin in ordinary or (twin != special.encode() and _is_special(twin, model)):
            raise InputError(
                f"the special token {special!r} is spelled like the token {twin!r} in a "
                "tokenizer's files, so the two would share an id; choose another"
            )


def _read_as(special: str, model: Model) -> Iterator[bytes]:
    """The bytes that a reader may take a special token for: as text, or in the files' spelling."""
    yield special.encode()
    with suppress(UnicodeEncodeError):
        yield model.token(model.specials[special]) if model.is_character_level else unspell(special)


def _is_special(token: bytes, model: Model) -> bool:
    return token.decode(errors="surrogateescape") in model.specials
