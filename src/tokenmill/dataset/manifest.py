"""`build/manifest.json`: what a dataset holds and where it came from."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tokenmill import limits
from tokenmill.corpus.record import Account, Holdout
from tokenmill.dataset.upgrade import upgrade
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.runtime.record import MANIFEST_PATH, FileRecord, Record
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.record import ArrayRecord, ChatRecord
from tokenmill.training.record import TokenizerRecord

FORMAT_VERSION = 3
PATH = MANIFEST_PATH

NAME = re.compile(r"\w[\w.-]{0,99}")  # of a corpus: safe in a path, a URL and a shell
_FILE_PATH = re.compile(r"README\.md|LICENSE|(build|card|tokenize[dr]|verify)(/\w[\w.-]{0,200})+")


class NewerFormatError(InputError):
    """A later release wrote the manifest."""


@group("known answers")
class KnownAnswers:
    """Known answers that a recipe states, for `verify` to compare."""

    merges_digest: str | None = option(
        default=None, help="the SHA-256 of the merges, as the card gives it", is_flag=False
    )
    train_tokens: int | None = option(
        default=None, help="the length of the training array", is_flag=False
    )
    valid_tokens: int | None = option(
        default=None, help="the length of the validation array", is_flag=False
    )


@group("card")
class Credit:
    """What a recipe says of a corpus's origin."""

    description: str = option(
        default="", help="what the card says of this corpus's text", is_flag=False
    )
    url: str = option(default="", help="where the text comes from", is_flag=False)
    license: str = option(default="", help="the text's own licence", is_flag=False)


class CorpusRecord(Record, frozen=True):
    arrays: dict[str, ArrayRecord]  # by split
    holdout: Holdout | None
    reading: dict[str, str | bool | int | list[str]]  # options off their defaults
    exports: dict[str, dict[str, list[str]]]  # format, split, files
    credit: Credit
    expect: KnownAnswers
    # The filters that are off their defaults, and the fractions of splits other than `valid`.
    selection: dict[str, str | float | list[str] | dict[str, float]] = msgspec.field(
        default_factory=dict
    )
    account: Account | None = None
    # By the split that was read: its null or skipped rows, replacements and so on, if it had any.
    read_counts: dict[str, dict[str, int]] = msgspec.field(default_factory=dict)
    # The mixtures that hold its training text.
    part_of: list[str] = msgspec.field(default_factory=list)
    # The training sources of a part whose own training array was not kept.
    sources: list[SourceRecord] = msgspec.field(default_factory=list)
    # Where a source stands for many small files: the JSON file that lists each split's files.
    file_names: str | None = None
    chat: ChatRecord | None = None

    def listed(self, key: str) -> list[str]:
        """The values of a filter that takes several."""
        values = self.selection.get(key)
        return list(values) if isinstance(values, list | tuple) else []

    def sources_of(self, split: str) -> list[SourceRecord]:
        return self.arrays[split].sources if split in self.arrays else self.sources

    def paths(self) -> Iterator[str]:
        """Its files, but for its tokenizer's and its statistics."""
        for array in self.arrays.values():
            yield from array.paths
        for by_split in self.exports.values():
            yield from (path for paths in by_split.values() for path in paths)
        if self.chat:
            yield from self.chat.paths
        if self.file_names:
            yield self.file_names
        if self.account:
            yield self.account.file


@group("card")
class About:
    """What a recipe says of the whole dataset."""

    title: str = option(default="", help="the card's title")
    description: str = option(default="", help="the card's opening", is_flag=False)
    license: str = option(
        default="unknown",
        help="the dataset's licence, as the Hub names it (default: unknown)",
        metavar="ID",
    )
    license_name: str = option(
        default="", help="the licence's name, where its id is other", is_flag=False
    )
    language: list[str] = option(
        default_factory=list, help="the codes of the text's languages", is_flag=False
    )
    references: list[str] = option(
        default_factory=list, help="the works that the card cites", is_flag=False
    )
    disclaimer: str = option(default="", help="the card's closing note", is_flag=False)


class Manifest(Record, frozen=True):
    format_version: int  # of the file that was read, which `upgrade` has brought up to date
    unicode_version: str
    about: About
    verified: bool
    tokenizers: dict[str, TokenizerRecord]  # by folder: tokenizer/NAME
    corpora: dict[str, CorpusRecord]
    files: dict[str, FileRecord]

    def arrays(self) -> Iterator[tuple[str, str, ArrayRecord]]:
        """Each array, after the names of its corpus and its split."""
        for name, corpus in self.corpora.items():
            for split, array in corpus.arrays.items():
                yield name, split, array

    def tokenizer_of(self, corpus: CorpusRecord) -> str:
        """The folder of the tokenizer that made a corpus's arrays."""
        arrays = self.corpora[corpus.part_of[0]].arrays if corpus.part_of else corpus.arrays
        return next(iter(arrays.values())).tokenizer

    def meaning_of_ids(self, folder: str) -> object:
        """What decides a tokenizer's ids. Another release may lay out its files differently."""
        record = self.tokenizers[folder]
        vocab = self.files.get(f"{folder}/vocab.json")
        return vocab, record.merges_digest, record.split_pattern, record.changes or []

    def parts_of(self, mixture: str) -> list[str]:
        return [name for name, corpus in self.corpora.items() if mixture in corpus.part_of]

    def to_bytes(self) -> bytes:
        current = msgspec.structs.replace(self, format_version=FORMAT_VERSION)
        return msgspec.json.format(msgspec.json.encode(current), indent=1) + b"\n"


def read_manifest(path: Path) -> Manifest:
    """Reads a manifest that anyone may have written. No path in the result leaves its folder."""
    tree = files.read_tree(path, limits.MANIFEST_BYTES)
    version = tree.get("format_version") if isinstance(tree, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormatError(f"{path} has format version {version}; upgrade tokenmill to read it")
    if version is not None:
        upgrade(tree)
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
    for path in (*manifest.files, *manifest.tokenizers):
        if not is_dataset_path(path):
            yield f"the path {path!r} is outside the dataset's own folders"
    named = [f"{folder}/tokenizer.json" for folder in manifest.tokenizers]
    for name, corpus in manifest.corpora.items():
        if not NAME.fullmatch(name):
            yield f"{name!r} is not a corpus name"
        if not all(map(NAME.fullmatch, corpus.arrays)) or not (corpus.arrays or corpus.part_of):
            yield f"{name} has the splits {list(corpus.arrays)}"
        for mixture in corpus.part_of:
            if mixture not in manifest.corpora or not manifest.corpora[mixture].arrays:
                yield f"{name} is a part of the unknown corpus {mixture!r}"
        if corpus.chat and not all(kept.ids for kept in corpus.chat.conversations.values()):
            yield f"{name} has conversations without a file"
        named += corpus.paths()
    for name, split, array in manifest.arrays():
        if array.tokenizer not in manifest.tokenizers:
            yield f"{name} {split} names the unknown tokenizer {array.tokenizer!r}"
        if not array.ids or array.dtype not in ("uint16", "uint32"):
            yield f"{name} {split} has no array of a known type"
        if array.packing and not 0 < array.packing.length <= limits.LONGEST_PACKED_ROW:
            yield f"{name} {split} has rows of {array.packing.length} tokens"
        if not all(0 <= s.source < len(array.sources) and s.tokens > 0 for s in array.stretches):
            yield f"{name} {split} has a stretch without a source or tokens"
    for path in named:
        if path not in manifest.files:
            yield f"the path {path!r} is used, but `files` does not list it"
