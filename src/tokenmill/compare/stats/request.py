"""What is to be compared: ways of training, each at several sizes, and tokenizers that exist."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenmill import options
from tokenmill.compare.stats.settings import Settings
from tokenmill.errors import InputError
from tokenmill.tokenizer.document_tokens import default_end
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.tokenizer.model import END_OF_TEXT, Model
from tokenmill.training.settings import TrainOptions
from tokenmill.units import printable


@dataclass(frozen=True)
class Method:
    """One way of training."""

    name: str  # what sets it apart from the others; empty if nothing need
    trainings: Sequence[TrainOptions]  # alike but for their sizes, which ascend

    @property
    def runs(self) -> list[Sequence[TrainOptions]]:
        """The sizes that each training run answers for. The last is the one that it trains."""
        if self.trainings[-1].extend is None:
            return [self.trainings]
        return [[training] for training in self.trainings]  # new characters come before new merges

    def row_name(self, training: TrainOptions) -> str:
        return f"{training.vocab_size:,} {self.name}".rstrip()

    def folder(self, training: TrainOptions) -> str:
        words = [str(training.vocab_size), *self.name.replace(",", "").split()]
        return "tokenizer/" + "-".join(words)


@dataclass(frozen=True)
class StatsRequest:
    methods: Sequence[Method]  # perhaps none
    loaded: Mapping[str, Model]  # by name
    specials: Sequence[str]  # the first parts the documents
    settings: Settings
    naive: bool = False

    def __post_init__(self) -> None:
        if self.naive and (not self.methods or self.methods[0].trainings[-1].extend):
            raise InputError(
                "--naive times plain training, so it needs --train and --vocab-sizes, and no "
                "--extend"
            )
        if not (self.reaches(self.reference_size) or self.reference_size in self._sizes):
            raise InputError(
                f"--reference-size {self.reference_size} is neither within the sizes trained nor "
                f"the size of a tokenizer given; choose from {', '.join(map(str, self._sizes))}"
            )

    @classmethod
    def of(
        cls,
        values: Mapping[str, Any],
        *,
        sizes: Sequence[int],
        splits: Sequence[str],
        superword_starts: Sequence[int],
        tokenizers: Sequence[str],
        naive: bool,
    ) -> "StatsRequest":
        """Loads each tokenizer as it is. Where sizes are trained, a split given is theirs alone."""
        if not sizes and (len(splits) > 1 or superword_starts or "extend" in values):
            raise InputError(
                "several splits, --superword-from and --extend are for training; give --vocab-sizes"
            )
        given = options.make(LoadOptions, values, split=splits[0] if splits else None)
        unchanged = replace(given, special_token=None, bos=None, eos=None)
        if sizes:
            unchanged = replace(unchanged, split=None, split_pattern=None)
        methods = list(_methods(values, sizes, splits, superword_starts)) if sizes else []
        locations = [*tokenizers, *([values["extend"]] if "extend" in values else [])]
        loaded = {
            label: methods[0].trainings[0].base
            if location == values.get("extend")
            else replace(unchanged, tokenizer=location).load()
            for label, location in _by_label(locations).items()
        }
        named = given.special_token or ()
        separator = methods[0].trainings[0].base.separator if methods else given.eos
        separator = separator or default_end(named) or next(iter(named), END_OF_TEXT)
        specials = list(dict.fromkeys([separator, *named]))
        return cls(methods, loaded, specials, options.make(Settings, values), naive)

    @property
    def folders(self) -> list[str]:
        return [method.folder(each) for method in self.methods for each in method.trainings]

    @property
    def _sizes(self) -> list[int]:
        trained = {each.vocab_size for method in self.methods for each in method.trainings}
        return sorted(trained) + [model.size for model in self.loaded.values()]

    @property
    def reference_size(self) -> int:
        largest = self.methods[0].trainings[-1].vocab_size if self.methods else max(self._sizes)
        return self.settings.reference_size or largest

    def reaches(self, size: int) -> bool:
        """Whether the first training run answers for this size."""
        if not self.methods or (largest := self.methods[0].trainings[-1]).extend:
            return False
        return largest.vocab_size - largest.merge_count <= size <= largest.vocab_size


def _methods(
    values: Mapping[str, Any],
    sizes: Sequence[int],
    splits: Sequence[str],
    superword_starts: Sequence[int],
) -> Iterator[Method]:
    chosen: Sequence[str | None] = splits
    for start in [None, *superword_starts]:
        # A start past every size is kept to the largest, so that `Training` refuses it.
        reached = [size for size in sizes if start is None or size > start] or sizes[-1:]
        for split in chosen or [None]:
            names = [split or ""] * (len(splits) > 1)
            names += [] if start is None else [f"superwords from {start:,}"]
            plan = {"split": split, "superword_from": start}
            trainings = [options.make(TrainOptions, values, vocab_size=n, **plan) for n in reached]
            yield Method(" ".join(names), trainings)


def _by_label(locations: Sequence[str]) -> dict[str, str]:
    """Each location by its label. Absolute paths lose the folders that they share."""
    absolute = [Path(location) for location in locations if os.path.isabs(location)]
    shared = os.path.commonpath([path.parent for path in absolute] or [Path("/")])
    named: dict[str, str] = {}
    for location in dict.fromkeys(locations):
        label = os.path.relpath(location, shared) if os.path.isabs(location) else location
        named[printable(f"{label} (2)" if label in named else label)] = location
    return named
