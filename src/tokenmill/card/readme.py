"""The dataset card, from the manifest, `card/stats.json` and `verify/report.json` alone."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from tokenmill import limits
from tokenmill.card import records
from tokenmill.card.records import CardStats
from tokenmill.card.sections.facts import Facts
from tokenmill.card.sections.files import files
from tokenmill.card.sections.front_matter import front_matter
from tokenmill.card.sections.overview import closing, overview
from tokenmill.card.sections.sources import sources
from tokenmill.card.sections.statistics import statistics
from tokenmill.card.sections.tokenizers import tokenizers
from tokenmill.card.sections.trainers import trainers
from tokenmill.card.sections.usage import usage
from tokenmill.card.sections.verification import verification
from tokenmill.dataset.dataset import Dataset
from tokenmill.errors import InputError
from tokenmill.runtime.files import read_bytes
from tokenmill.verify import report
from tokenmill.verify.report import Report

T = TypeVar("T")


def _conversations(facts: Facts) -> Iterator[str]:
    if any(corpus.chat for corpus in facts.manifest.corpora.values()):
        from tokenmill.card.sections.conversations import conversations

        yield from conversations(facts)


_SECTIONS = (
    front_matter,
    overview,
    usage,
    _conversations,
    trainers,
    files,
    statistics,
    tokenizers,
    sources,
    verification,
    closing,
)


def render_readme(dataset: Dataset, repo_id: str | None = None) -> str:
    stats, checks = _read(dataset, records.PATH, CardStats), _read(dataset, report.PATH, Report)
    facts = Facts(dataset.manifest, stats, checks, repo_id)
    return "\n\n".join(block for section in _SECTIONS for block in section(facts) if block) + "\n"


def _read(dataset: Dataset, path: str, shape: type[T]) -> T:
    content = read_bytes(dataset.locate(path), limits.MANIFEST_BYTES)
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged ({error}); run `tokenmill build` again") from None
