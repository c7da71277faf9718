"""A tokenizer in another tool's format, with the same ids there or not at all."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tokenmill.errors import InputError, nearest
from tokenmill.runtime import files
from tokenmill.tokenizer import saved_files
from tokenmill.tokenizer.formats import gpt2, hf, llmc, minbpe, tiktoken
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.pretokenizers import GPT2

_Content = Callable[[gpt2.Write], None]

FORMATS = ("hf", "gpt2", "tiktoken", "minbpe", "llmc", "token-bytes")
_FILE_NAMES = {
    "tiktoken": "tokenizer.tiktoken",
    "minbpe": "tokenizer.model",
    "llmc": "gpt2_tokenizer.bin",
    "token-bytes": "token_bytes.npy",
}


def export(model: Model, format: str, target: Path, *, force: bool = False) -> list[Path]:
    """`target` is a folder for hf and gpt2; for the others a file, or a folder that exists."""
    if format not in FORMATS:
        raise InputError(f"no format is named {format!r}; {nearest(format, FORMATS)}")
    if format == "hf":
        if target.suffix.lower() == ".json":
            saved_files.check_spellings(model)
            return _install({target: partial(hf.write, model)}, force)
        saved_files.save(model, target, force=force)
        return [target / name for name in saved_files.file_names(model)]
    if format in _FILE_NAMES and target.is_dir():
        target /= _FILE_NAMES[format]
    if format == "token-bytes":
        return _token_bytes(model, target, force)
    if format == "llmc":  # it only decodes, so it can hold any tokenizer
        return _install({target: _joined(llmc.parts(model))}, force)

    _check(model, format)
    if format == "gpt2":
        saved_files.check_spellings(model)
        contents: dict[Path, _Content] = {
            target / "vocab.json": partial(gpt2.write_vocab, model),
            target / "merges.txt": partial(gpt2.write_merges, model),
        }
        return _install(contents, force)
    if format == "tiktoken":
        settings = [json.dumps(tiktoken.settings(model), indent=1), "\n"]
        return _install(
            {target: _text(tiktoken.lines(model)), tiktoken.settings_path(target): _text(settings)},
            force,
        )
    return _install({target: _text(minbpe.lines(model))}, force)


def _check(model: Model, format: str) -> None:
    obstacle, fitting = {
        "gpt2": (_gpt2_obstacle, "--like cs336 or --like hf, and the gpt2 split"),
        "tiktoken": (tiktoken.obstacle, "--like nanochat"),
        "minbpe": (minbpe.obstacle, "--like minbpe or --like nanochat"),
    }[format]
    if reason := model.plain_obstacle or obstacle(model):
        raise InputError(
            f"as {format}, this tokenizer would give other ids: {reason}; use --format hf, or "
            f"train with {fitting}"
        )


def _gpt2_obstacle(model: Model) -> str | None:
    if model.pre_tokenizer != GPT2:
        return f"its readers always use GPT-2's split, and this one is {model.pre_tokenizer.name}"
    return "its readers never look up a whole word" if model.whole_words else None


def _text(parts: Iterable[str]) -> _Content:
    return _joined(part.encode() for part in parts)


def _joined(parts: Iterable[bytes]) -> _Content:
    def content(write: gpt2.Write) -> None:
        for part in parts:
            write(part)

    return content


def _install(contents: Mapping[Path, _Content], force: bool) -> list[Path]:
    """Writes all of the files, or none."""
    with ExitStack() as stack:
        for path, content in contents.items():
            draft = stack.enter_context(files.writing(path, replace=force))
            with draft.open("wb") as file:
                content(file.write)
            if not force:
                files.check_replaceable(draft, path)
    return list(contents)


def _token_bytes(model: Model, target: Path, force: bool) -> list[Path]:
    """Each id's length in raw bytes; 0 for a special token or an unused id."""
    import numpy as np

    lengths = np.array(model.token_bytes, dtype="<i4")
    with files.writing(target, replace=force) as draft, draft.open("wb") as file:
        np.save(file, lengths)
    return [target]
