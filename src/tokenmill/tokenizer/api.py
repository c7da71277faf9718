"""The public `Tokenizer`."""

import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenmill.errors import InputError
from tokenmill.runtime import Reporter, Runtime, default_max_memory, usable_cpus
from tokenmill.text.corpus import Corpus
from tokenmill.text.source import Reading
from tokenmill.text.sources import resolve
from tokenmill.tokenizer import loading, saving, training
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.rules import Training, choose_split, given_split
from tokenmill.units import parse_size
from tokenmill.workdir import work_folder

StrPath = str | os.PathLike[str]

_STREAM_BYTES = 1 << 10  # how much `encode_iterable` gathers before it looks for a cut


class _Warner(Reporter):
    def notice(self, message: str) -> None:
        warnings.warn(message, stacklevel=1)


class Tokenizer:
    """A byte-level BPE tokenizer. It can be shared between threads, and pickled."""

    def __init__(
        self,
        vocab: Mapping[int, bytes],
        merges: Iterable[Merge],
        special_tokens: Sequence[str] | None = None,
        *,
        split: str | None = None,
        split_pattern: str | None = None,
    ) -> None:
        """Takes any ids. A special token that `vocab` lacks is given the next free one."""
        if not all(isinstance(i, int) and isinstance(t, bytes) for i, t in vocab.items()):
            raise InputError("vocab must map each id (int) to its token (bytes)")
        model = Model(
            dict(vocab),
            [(a, b) for a, b in merges],
            split=choose_split("cs336", split, split_pattern),
        )
        self._coder = Coder(model.with_specials(_specials(special_tokens)))

    @classmethod
    def _of(cls, model: Model) -> "Tokenizer":
        tokenizer = cls.__new__(cls)
        tokenizer._coder = Coder(model)
        return tokenizer

    @classmethod
    def train(
        cls,
        sources: StrPath | Iterable[StrPath],
        vocab_size: int,
        special_tokens: Sequence[str] | None = (END_OF_TEXT,),
        *,
        like: str = "cs336",
        split: str | None = None,
        split_pattern: str | None = None,
        min_frequency: int = 1,
        max_token_length: int | None = None,
        min_word_count: int = 1,
        train_sample: float | None = None,
        column: str = "text",
        encoding: str = "utf-8",
        errors: str = "strict",
        newlines: str = "keep",
        threads: int | None = None,
        max_memory: int | str | None = None,
    ) -> "Tokenizer":
        """Trains on files, folders or globs. Each option is the command line's of that name."""
        specials = _specials(special_tokens)
        chosen = choose_split(like, split, split_pattern)
        settings = Training(
            vocab_size,
            specials,
            chosen,
            like,
            min_frequency,
            max_token_length,
            min_word_count,
            train_sample,
        )
        specs = [sources] if isinstance(sources, str | os.PathLike) else sources
        with work_folder(None) as scratch:
            runtime = Runtime(
                scratch,
                usable_cpus() if threads is None else threads,
                default_max_memory() if max_memory is None else parse_size(max_memory),
                reporter=_Warner(),
            )
            reading = Reading(column, encoding, errors, newlines)
            corpus = Corpus(resolve([os.fspath(spec) for spec in specs], reading, runtime))
            return cls._of(training.train(corpus, settings, runtime).model)

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[bytes, int],
        vocab_size: int,
        special_tokens: Sequence[str] | None = (END_OF_TEXT,),
        *,
        like: str = "cs336",
        split: str | None = None,
        min_frequency: int = 1,
        max_token_length: int | None = None,
    ) -> "Tokenizer":
        """Trains on pre-tokens that are already counted."""
        chosen = choose_split(like, split, None)
        settings = Training(
            vocab_size, _specials(special_tokens), chosen, like, min_frequency, max_token_length
        )
        checked = {word: operator.index(count) for word, count in counts.items()}
        if not all(isinstance(w, bytes) and 0 <= n < 1 << 64 for w, n in checked.items()):
            raise InputError("counts must map each pre-token (bytes) to a number from 0 to 2^64")
        runtime = Runtime(Path(), reporter=_Warner())
        return cls._of(training.train_on_mapping(checked, settings, runtime).model)

    @classmethod
    def load(
        cls,
        location: StrPath,
        *,
        special_tokens: Sequence[str] | None = None,
        split: str | None = None,
        split_pattern: str | None = None,
        spelling: str | None = None,
        revision: str | None = None,
    ) -> "Tokenizer":
        """Loads a tokenizer's folder or file, a Hub model's, or a published corpus's."""
        model = loading.load(
            location,
            special_tokens=_specials(special_tokens) or None,
            split=given_split(split, split_pattern),
            spelling=spelling,
            revision=revision,
        )
        return cls._of(model)

    def save(self, folder: StrPath, *, force: bool = False) -> None:
        """Writes the five files. Without `force`, it replaces only a tokenizer that it saved."""
        saving.save(self._coder.model, Path(folder), force=force)

    @property
    def vocab(self) -> dict[int, bytes]:
        return self._coder.model.vocab

    @property
    def merges(self) -> list[Merge]:
        return self._coder.model.merges

    @property
    def special_tokens(self) -> dict[str, int]:
        """Each special token's id. The first is end-of-text."""
        return self._coder.model.specials

    def encode(self, text: str) -> list[int]:
        return self._coder.encode(text)

    def encode_iterable(self, texts: Iterable[str]) -> Iterator[int]:
        """The ids of the joined text, lazily. Only the text since the last safe cut is held."""
        coder, context = self._coder, self._coder.splitter.context
        pending, searched = bytearray(), 0
        for text in texts:
            pending += text.encode()
            stop = len(pending) - context  # what follows may still change how the rest is split
            while stop > searched + _STREAM_BYTES:
                cut = coder.splitter.find_cut(pending, searched + _STREAM_BYTES // 2, stop)
                if cut is None:
                    searched = stop - _STREAM_BYTES // 2
                else:
                    yield from coder.encode(pending[:cut].decode())
                    del pending[:cut]
                    stop, searched = stop - cut, 0
        yield from coder.encode(pending.decode())

    def decode(self, ids: Iterable[int]) -> str:
        """The text. Bytes that are not UTF-8 become U+FFFD."""
        return self._coder.decode(ids).decode(errors="replace")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._coder.model,)

    def __repr__(self) -> str:
        model = self._coder.model
        return f"<Tokenizer: {len(model.vocab):,} tokens, {model.split.name} split>"


def _specials(tokens: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(tokens, str):
        raise InputError(f"special_tokens takes a list: [{tokens!r}]")
    return tuple(tokens or ())
