"""The public `Tokenizer`."""

import gc
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenmill import options
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.select import SelectRequest
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN, Splits
from tokenmill.errors import InputError
from tokenmill.runtime.progress import reporter_for
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.objects import OBJECT_PREFIX, specs_of
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer import offsets, saved_files
from tokenmill.tokenizer.coder import Coder, utf8_of
from tokenmill.tokenizer.documents import Documents
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.tokenizer.pretokenizers import GPT2
from tokenmill.training import trainer
from tokenmill.training.settings import TrainOptions
from tokenmill.training.split_choice import with_chosen_split

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

StrPath = str | os.PathLike[str]

_STREAM_BYTES = 1 << 10  # how much `encode_iterable` gathers before it looks for a cut
_BATCH_CHARACTERS = 1 << 17  # how much of a batch one thread takes at a time


class Tokenizer:
    """A BPE tokenizer. It can be shared between threads, and pickled."""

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
        given = TokenizerOptions(split=split, split_pattern=split_pattern).given_pre_tokenizer()
        model = Model(dict(vocab), [(a, b) for a, b in merges], pre_tokenizer=given or GPT2)
        self._coder = Coder(model.with_specials(_specials(special_tokens)))

    @classmethod
    def _of(cls, model: Model) -> "Tokenizer":
        tokenizer = cls.__new__(cls)
        tokenizer._coder = Coder(model)
        return tokenizer

    @classmethod
    def train(
        cls,
        sources: StrPath | Iterable[Any],
        vocab_size: int,
        special_tokens: Sequence[str] | None = (END_OF_TEXT,),
        *,
        progress: bool = True,
        **keywords: Any,
    ) -> "Tokenizer":
        """Trains on files, folders, globs or rows. Each flag of `tokenmill train` is a keyword."""
        known = options.keys_of(TrainOptions, ReadOptions, Filters, Runtime)
        options.check_keywords("train", keywords, known)
        training = _training(vocab_size, special_tokens, keywords)
        reading, filters = options.make(ReadOptions, keywords), options.make(Filters, keywords)
        with open_runtime(keywords, reporter_for(progress)) as runtime:
            specs = options.make(
                Splits, {"train": specs_of(sources, "train", runtime.objects)}
            ).train
            _, trained = trainer.train_on_sources(specs, reading, filters, training, runtime)
        return cls._of(trained.model)

    @classmethod
    def train_from_iterator(
        cls,
        texts: Iterable[str],
        vocab_size: int,
        special_tokens: Sequence[str] | None = (END_OF_TEXT,),
        *,
        progress: bool = True,
        **keywords: Any,
    ) -> "Tokenizer":
        """Trains on strings. Each is a document, in which a special token's spelling is text."""
        options.check_keywords(
            "train_from_iterator", keywords, options.keys_of(TrainOptions, Runtime)
        )
        if isinstance(texts, str | bytes):
            raise TypeError("train_from_iterator takes many texts; for one, give it [text]")
        training = _training(vocab_size, special_tokens, keywords)
        with open_runtime(keywords, reporter_for(progress)) as runtime:
            runtime.objects[name := f"{OBJECT_PREFIX}texts"] = _as_rows(texts)
            corpus = Corpus.find([name], ReadOptions(specials="text"), training.base, runtime)
            training = with_chosen_split(training, [(SelectRequest({TRAIN: corpus}), 1)], runtime)
            return cls._of(trainer.train(corpus, Selection(), training, runtime).model)

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[bytes, int],
        vocab_size: int,
        special_tokens: Sequence[str] | None = (END_OF_TEXT,),
        *,
        progress: bool = True,
        **keywords: Any,
    ) -> "Tokenizer":
        """Trains on pre-tokens that are already counted."""
        known = options.keys_of(TrainOptions).keys() - {"train_sample"}  # there are no documents
        options.check_keywords("from_counts", keywords, known)
        training = _training(vocab_size, special_tokens, keywords)
        checked = {word: operator.index(count) for word, count in counts.items()}
        if not all(isinstance(w, bytes) and 0 <= n < 1 << 64 for w, n in checked.items()):
            raise InputError("counts must map each pre-token (bytes) to a number from 0 to 2^64")
        runtime = Runtime(Path(), reporter=reporter_for(progress))
        return cls._of(trainer.train_on_mapping(checked, training, runtime).model)

    @classmethod
    def load(
        cls,
        location: StrPath,
        *,
        special_tokens: Sequence[str] | None = None,
        revision: str | None = None,
        **keywords: Any,
    ) -> "Tokenizer":
        """Loads a tokenizer's folder or file, a Hub model's, or a dataset's."""
        options.check_keywords(
            "load", keywords, options.keys_of(LoadOptions).keys() - {"tokenizer"}
        )
        given = {"special_token": _specials(special_tokens) or None} | keywords
        loading = options.make(LoadOptions, given, tokenizer=os.fspath(location))
        return cls._of(loading.load(revision=revision))

    def save(self, folder: StrPath, *, force: bool = False) -> None:
        """Writes the five files. Without `force`, it replaces only a tokenizer that it saved."""
        saved_files.save(self._coder.model, Path(folder), force=force)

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

    @property
    def vocab_size(self) -> int:
        """The rows that an embedding table needs: the greatest id, plus one."""
        return self._coder.model.size

    @property
    def token_bytes(self) -> "NDArray[np.int32]":
        """Each id's length in bytes of text; 0 for a special token or an unused id."""
        import numpy as np

        return np.array(self._coder.model.token_bytes, dtype=np.int32)

    def encode(self, text: str, special: bool = True) -> list[int]:
        """With `special=False`, a special token's spelling stays text."""
        return self._coder.encode(_one_text("encode", text), special=special)

    def encode_with_offsets(
        self, text: str, special: bool = True
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and each token's start and end in the text, in characters."""
        text = _one_text("encode_with_offsets", text)
        return offsets.encode_with_offsets(self._coder, text, special)

    def encode_batch(self, texts: Iterable[str], special: bool = True) -> list[list[int]]:
        """Each text's ids. The work is shared among all threads."""
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise TypeError(
                f"encode_batch takes many texts, not {_kind(texts)}; for one, use encode"
            )
        coder, shares = self._coder, list(_shares(texts))

        def work(share: list[str]) -> tuple[memoryview, bytes]:
            return coder.encode_rows(Documents.of(list(map(utf8_of, share))), special=special)

        threads = min(Runtime(Path()).workers, len(shares)) if shares[1:] else 1
        encoded = list(ordered_map(work, shares, threads))
        # Each new list would bring on a search for cycles, which lists of numbers cannot hold.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return [ids for share in encoded for ids in coder.as_lists(*share)]
        finally:
            if was_collecting:
                gc.enable()

    def encode_iterable(self, texts: Iterable[str]) -> Iterator[int]:
        """The ids of the joined text, lazily. Only the text since the last safe cut is held."""
        coder, splitter = self._coder, self._coder.text_splitter
        pending, searched, continues = bytearray(), 0, False
        for text in texts:
            pending += utf8_of(_one_text("each item of encode_iterable", text))
            stop = len(pending) - splitter.context  # what follows may still change the rest
            while stop > searched + _STREAM_BYTES:
                cut = splitter.find_cut(pending, searched + _STREAM_BYTES // 2, stop)
                if cut is None:
                    searched = stop - _STREAM_BYTES // 2
                else:
                    yield from coder.encode(pending[:cut].decode(), continues=continues)
                    del pending[:cut]
                    stop, searched, continues = stop - cut, 0, True
        yield from coder.encode(pending.decode(), continues=continues)

    def decode(self, ids: Iterable[int]) -> str:
        """The text. Bytes that are not UTF-8 become U+FFFD."""
        try:
            if getattr(ids, "ndim", 1) == 1 and not isinstance(ids, str | bytes):
                return self._coder.decode(ids).decode(errors="replace")
        except TypeError as error:
            raise TypeError(f"decode takes one row of ids ({error}); {_FOR_ROWS}") from None
        raise TypeError(f"decode takes one row of ids, not {_kind(ids)}; {_FOR_ROWS}")

    def decode_batch(self, rows: Iterable[Iterable[int]]) -> list[str]:
        """Each row's text."""
        texts = []
        for row in rows:
            if not isinstance(row, Iterable) or getattr(row, "ndim", 1) == 0:
                raise TypeError("decode_batch takes rows of ids; for one row, use decode")
            texts.append(self.decode(row))
        return texts

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._coder.model,)

    def __repr__(self) -> str:
        model = self._coder.model
        return f"<Tokenizer: {len(model.vocab):,} tokens, {model.pre_tokenizer.name} split>"


_FOR_ROWS = "for several rows, use decode_batch"


def _kind(value: object) -> str:
    shape = getattr(value, "shape", None)
    return type(value).__name__ + ("" if shape is None else f" of shape {tuple(shape)}")


def _one_text(call: str, text: object) -> str:
    if isinstance(text, str):
        return text
    advice = "; for several, use encode_batch" if isinstance(text, Iterable) else ""
    if isinstance(text, bytes | bytearray):
        advice = "; decode the bytes first"
    raise TypeError(f"{call} takes a str, not {_kind(text)}{advice}")


def _shares(texts: Iterable[str]) -> Iterator[list[str]]:
    share: list[str] = []
    size = 0
    for at, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"encode_batch takes texts, and item {at} is {_kind(text)}, not str")
        share.append(text)
        if (size := size + len(text) + 1) >= _BATCH_CHARACTERS:
            yield share
            share, size = [], 0
    if share:
        yield share


def _training(
    vocab_size: int, special_tokens: Sequence[str] | None, keywords: Mapping[str, Any]
) -> TrainOptions:
    given = {"vocab_size": vocab_size, "special_token": _specials(special_tokens)}
    return options.make(TrainOptions, given | dict(keywords))


def _as_rows(texts: Iterable[str]) -> Iterator[dict[str, str]]:
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"text {number} is {type(text).__name__}, where a str should be")
        yield {"text": text}


def _specials(tokens: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(tokens, str):
        raise InputError(f"special_tokens takes a list: [{tokens!r}]")
    return tuple(tokens or ())
