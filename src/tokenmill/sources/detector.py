"""Detects what the files of a listing hold, and opens as few of the remote ones as it can."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import xxhash

import tokenmill
from tokenmill.errors import InputError
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.detection import HEAD_BYTES, FileKind, detect, expected_kind
from tokenmill.sources.endings import Endings
from tokenmill.sources.listing import File
from tokenmill.sources.source import ReadOptions, SmallText
from tokenmill.tokenizer.model import END_OF_TEXT

_PARALLEL_REQUESTS = 8
_PEEKED_FILES = 3  # remote ones, of a listing that is not read whole


class DetectedFile(NamedTuple):
    file: File
    kind: FileKind
    small: SmallText | None = None


class Detector(NamedTuple):
    reading: ReadOptions
    is_preview: bool

    def detect_all(self, files: Sequence[File], format: str | None) -> Iterator[DetectedFile]:
        """Under a limit, remote files are opened one by one, since few of them may be needed."""
        if self.is_preview:
            return self._detect_first(files, format)
        if self.reading.limit is not None:
            return (self._detect(file, format) for file in files)
        stays_remote = any(file.blob.fetched().is_remote for file in files[:1])
        return ordered_map(
            lambda file: self._detect(file._replace(blob=file.blob.fetched()), format),
            files,
            _PARALLEL_REQUESTS if stays_remote else 1,
        )

    def _detect_first(self, files: Sequence[File], format: str | None) -> Iterator[DetectedFile]:
        """Later remote files are taken to be as their names say, or else like the one before."""
        for number, file in enumerate(files):
            if number < _PEEKED_FILES or not file.blob.is_remote:
                yield (last := self._detect(file, format))
            elif Endings.of(file.blob.name).format:
                yield DetectedFile(file, expected_kind(file.blob.name, self.reading))
            else:
                yield DetectedFile(file, last.kind)

    def _detect(self, file: File, format: str | None = None) -> DetectedFile:
        reading, blob = self.reading, file.blob
        if format in ("arrow", "jsonl"):  # a copy of rows that were decoded already
            return DetectedFile(file, FileKind(format if blob.size else "empty", encoding="utf-8"))
        if not (blob.is_remote and blob.size):
            return DetectedFile(file, *_kind_of(file, reading, format))
        # The first bytes of a Parquet file may be those of a column that is not wanted.
        if (kind := expected_kind(blob.name, reading)).format == "parquet":
            return DetectedFile(file, kind)
        question = f"kind {tokenmill.__version__} {format} {reading}"
        answer = blob.remembered(
            question, lambda: json.dumps(_kind_of(file, reading, format)).encode()
        )
        found, small = json.loads(answer)
        return DetectedFile(file, FileKind(*found), small and SmallText(*small))

    def peek(self, files: Sequence[File]) -> Iterator[DetectedFile]:
        """Detects files that may yet be left out, and so must neither be fetched nor refused.

        A remote file goes by its name. Where names give no format, only the smallest and the
        largest files are opened, and the largest stands for the rest.
        """
        unnamed = [f for f in files if f.blob.is_remote and not Endings.of(f.blob.name).format]
        unnamed.sort(key=lambda file: file.blob.size)
        opened = {*unnamed[:_PEEKED_FILES], *unnamed[-1:]}
        kinds = {file: self._detect_quietly(file).kind for file in opened}
        kinds = dict.fromkeys(unnamed, kinds[unnamed[-1]]) | kinds if unnamed else {}
        for file in files:
            if file.blob.is_remote:
                kind = kinds.get(file) or expected_kind(file.blob.name, self.reading)
                yield DetectedFile(file, kind)
            else:
                yield self._detect_quietly(file)

    def _detect_quietly(self, file: File) -> DetectedFile:
        try:
            return self._detect(file)
        except InputError as error:
            refusal = error.message.removeprefix(file.label).lstrip(": ")
            return DetectedFile(file, FileKind("binary", refusal=refusal))


def _kind_of(
    file: File, reading: ReadOptions, format: str | None
) -> tuple[FileKind, SmallText | None]:
    """`format` is the one that the storage prescribes."""
    if format:
        reading = replace(reading, input_format="text")
    kind, head = detect(file.blob, file.label, reading)
    if format and kind.format == "text" and END_OF_TEXT.encode() not in head:
        kind = kind._replace(format=format)
    is_small = 0 < len(head) < HEAD_BYTES
    return kind, SmallText(len(head), xxhash.xxh3_128_intdigest(head)) if is_small else None
