"""`build/manifest.json`: what a dataset holds and where it came from."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tokenmill import limits
from tokenmill.corpus.record import Account, Holdout
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.runtime.record import MANIFEST_PATH, FileRecord, Record
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.training.record import TokenizerRecord

FORMAT_VERSION = 2  # the newest that can be read; `least_version` says which is written
PATH = MANIFEST_PATH

NAME = re.compile(r"\w[\w.-]{0,99}")  # of a corpus: safe in a path, a URL and a shell
_FILE_PATH = re.compile(r"README\.md|LICENSE|(build|card|tokenize[dr]|verify)(/\w[\w.-]{0,200})+")


class NewerFormatError(InputError):
    """A later release wrote the manifest."""


@group("known answers")
class Expected:
    """Known answers that a recipe states, for `verify` to compare."""

    merges_digest: str | None = option(default=None)
    train_tokens: int | None = option(default=None)
    valid_tokens: int | None = option(default=None)


@group("card")
class Credit:
    """What a recipe says of a corpus's origin."""

    description: str = option(default="")
    url: str = option(default="")
    license: str = option(default="")


class CorpusRecord(Record, frozen=True):
    arrays: dict[str, ArrayRecord]  # by split
    holdout: Holdout | None
    reading: dict[str, str | int]  # options off their defaults
    exports: dict[str, dict[str, list[str]]]  # format, split, files
    credit: Credit
    expect: Expected
    # The filters that are off their defaults, and the fractions of splits other than `valid`.
    selection: dict[str, str | list[str] | dict[str, float]] = msgspec.field(default_factory=dict)
    account: Account | None = None
    # By the split that was read: its null or skipped rows, replacements and so on, if it had any.
    read_counts: dict[str, dict[str, int]] = msgspec.field(default_factory=dict)
    part_of: str | None = None  # the mixture that holds its training text
    # The training sources of a part whose own training array was not kept.
    sources: list[SourceRecord] = msgspec.field(default_factory=list)


@group("card")
class About:
    """What a recipe says of the whole dataset."""

    title: str = option(default="", help="the card's title")
    description: str = option(default="")
    license: str = option(
        default="unknown", help="the dataset's licence, as the Hub names it", metavar="ID"
    )
    license_name: str = option(default="")
    language: list[str] = option(default_factory=list)
    references: list[str] = option(default_factory=list)
    disclaimer: str = option(default="")


class StepRecord(Record, frozen=True):
    key: str  # a hash of all that the step's result depends on
    files: list[str]


class Manifest(Record, frozen=True):
    format_version: int
    unicode_version: str
    about: About
    verified: bool
    tokenizers: dict[str, TokenizerRecord]  # by folder: tokenizer/NAME
    corpora: dict[str, CorpusRecord]
    steps: dict[str, StepRecord]
    files: dict[str, FileRecord]

    def arrays(self) -> Iterator[tuple[str, str, ArrayRecord]]:
        """Each array, after the names of its corpus and its split."""
        for name, corpus in self.corpora.items():
            for split, array in corpus.arrays.items():
                yield name, split, array

    def tokenizer_of(self, corpus: CorpusRecord) -> str:
        """The folder of the tokenizer that made a corpus's arrays."""
        arrays = self.corpora[corpus.part_of].arrays if corpus.part_of else corpus.arrays
        return next(iter(arrays.values())).tokenizer

    def least_version(self) -> int:
        """Format 1, unless release 0.1 would misread the dataset."""
        splits = [set(corpus.arrays) for corpus in self.corpora.values()]
        is_plain = all(names in ({"train"}, {"train", "valid"}) for names in splits)
        is_plain &= all(t.bos is None and t.changes is None for t in self.tokenizers.values())
        return 1 if is_plain and not any(array.shuffle for *_, array in self.arrays()) else 2

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def read_manifest(path: Path) -> Manifest:
    """Reads a manifest that anyone may have written. No path in the result leaves its folder."""
    tree = files.read_tree(path, limits.MANIFEST_BYTES, json.loads)
    version = tree.get("format_version") if isinstance(tree, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormatError(f"{path} has format version {version}; upgrade tokenmill to read it")
    try:
        manifest = msgspec.convert(tree, Manifest)
        msgspec.json.encode(manifest)  # refuses half a surrogate pair
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{path} is not a tokenmill manifest: {error}") from None
    if problem := next(_problems(manifest), None):
        raise InputError(f"{path} is not a sound manifest: {problem}")
    return manifest


def is_dataset_path(path: str) -> bool:
    return bool(_FILE_PATH.fullmatch(path)) and path != PATH


def _problems(manifest: Manifest) -> Iterator[str]:
    if manifest.format_version < 1:
        yield f"there is no format version {manifest.format_version}"
    elif manifest.format_version < manifest.least_version():
        yield f"format version {manifest.format_version} cannot hold its splits or tokenizers"
    for path in (*manifest.files, *manifest.tokenizers):
        if not is_dataset_path(path):
            yield f"the path {path!r} is outside the dataset's own folders"
    named = [path for step in manifest.steps.values() for path in step.files]
    named += [f"{folder}/tokenizer.json" for folder in manifest.tokenizers]
    for name, corpus in manifest.corpora.items():
        if not NAME.fullmatch(name):
            yield f"{name!r} is not a corpus name"
        if not all(map(NAME.fullmatch, corpus.arrays)) or not (corpus.arrays or corpus.part_of):
            yield f"{name} has the splits {list(corpus.arrays)}"
        if corpus.part_of is not None and not (
            corpus.part_of in manifest.corpora and manifest.corpora[corpus.part_of].arrays
        ):
            yield f"{name} is a part of the unknown corpus {corpus.part_of!r}"
        named += [corpus.account.file] if corpus.account else []
        for splits in corpus.exports.values():
            named += [path for paths in splits.values() for path in paths]
    for name, split, array in manifest.arrays():
        named += [*array.ids, array.offsets]
        if array.tokenizer not in manifest.tokenizers:
            yield f"{name} {split} names the unknown tokenizer {array.tokenizer!r}"
        if not array.ids or array.dtype not in ("uint16", "uint32"):
            yield f"{name} {split} has no array of a known type"
        if not all(0 <= s.source < len(array.sources) and s.tokens > 0 for s in array.stretches):
            yield f"{name} {split} has a stretch without a source or tokens"
    for path in named:
        if path not in manifest.files:
            yield f"the path {path!r} is used, but `files` does not list it"
