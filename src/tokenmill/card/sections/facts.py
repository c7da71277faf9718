"""All that a card is made from."""

from collections.abc import Iterable
from typing import NamedTuple

from tokenmill.card.records import CardStats
from tokenmill.corpus.splits import TRAIN
from tokenmill.dataset.manifest import Manifest
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.units import format_size
from tokenmill.verify.report import Report

PLACEHOLDER = "USER/REPO"


class Facts(NamedTuple):
    manifest: Manifest
    stats: CardStats
    report: Report
    repo_id: str | None  # None until it is published

    @property
    def title(self) -> str:
        return self.manifest.about.title.strip() or f"{', '.join(self.manifest.corpora)}, tokenized"

    @property
    def repo(self) -> str:
        return self.repo_id or PLACEHOLDER

    @property
    def corpora(self) -> list[str]:
        """Those that have arrays, a mixture before its parts."""
        corpora = self.manifest.corpora
        names = [name for name, corpus in corpora.items() if corpus.arrays]
        return sorted(names, key=lambda name: bool(corpora[name].part_of))

    @property
    def example(self) -> ArrayRecord:
        """The array that the code loads."""
        arrays = self.manifest.corpora[self.corpora[0]].arrays
        return arrays.get(TRAIN) or next(iter(arrays.values()))

    def exports(self, format: str) -> dict[str, dict[str, list[str]]]:
        """The files in a format, by corpus and split."""
        found = ((name, self.manifest.corpora[name].exports.get(format)) for name in self.corpora)
        return {name: splits for name, splits in found if splits}

    def end_of_text(self, folder: str) -> str | None:
        """The token that ends documents in the arrays of that tokenizer."""
        arrays = (array for *_, array in self.manifest.arrays() if array.tokenizer == folder)
        is_used = any(array.separators for array in arrays)
        return next(iter(self.manifest.tokenizers[folder].special_tokens)) if is_used else None

    def size(self, paths: Iterable[str]) -> str:
        return format_size(sum(self.manifest.files[path].bytes for path in paths))
