"""Where the text came from, under which terms, and what became of each document."""

import re
from collections import Counter
from collections.abc import Iterator

from tokenmill.card.markdown import (
    bullets,
    code,
    code_cell,
    number,
    paragraphs,
    percent,
    table,
    text,
)
from tokenmill.card.sections.facts import Facts
from tokenmill.corpus.reasons import REASONS, WHERE
from tokenmill.corpus.record import Account
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.dataset.manifest import CorpusRecord
from tokenmill.sources.record import SourceRecord
from tokenmill.units import format_size

_LISTED_SOURCES = 10
_READ_COUNTS = {
    "null_rows": "Rows passed over because their text is null or empty",
    "line_ends": "Line ends that became LF (`newlines`)",
    "skipped_rows": "Rows skipped because they could not be read (`bad_rows`)",
    "replacements": "Places where U+FFFD stands for what could not be read or encoded (`errors`)",
    "changed_documents": "Documents whose text the tokenizer changes",
    "spelled_specials": "Conversations in which a special token's spelling stays text (`specials`)",
    "omitted_reasoning": "Conversations whose reasoning the chat template leaves out",
    "omitted_tools": "Conversations whose list of tools the chat template leaves out",
    "seams": "Conversations in which one token joins a prompt and its answer, and is a target",
}


def sources(facts: Facts) -> Iterator[str]:
    yield "## Sources and licences"
    yield f"{_licence(facts)} The arrays decode to text, whose terms apply to them too."
    for name, corpus in facts.manifest.corpora.items():
        if len(facts.manifest.corpora) > 1:
            yield f"### {text(name)}"
        parts = facts.manifest.parts_of(name)
        yield paragraphs(corpus.credit.description)
        yield bullets([*_credit(corpus, parts), *_splits(corpus, parts), *_reading(corpus)])
        if rows := list(_source_rows(corpus)):
            yield table(["Split", "Source", "Size:", "Revision"], rows)
        if corpus.account:
            yield from _account(corpus.account, _not_drawn(facts, name))


def _licence(facts: Facts) -> str:
    about = facts.manifest.about
    if about.license.lower() in ("", "unknown"):
        return "No licence is declared for this dataset."
    if about.license.lower() == "other" and not about.license_name:
        return (
            "No one standard licence covers this dataset (`other`); each source's is given below."
        )
    return f"This dataset's licence: {text(about.license_name or about.license)}."


def _credit(corpus: CorpusRecord, parts: list[str]) -> Iterator[str]:
    if parts:
        yield f"A mixture of {', '.join(map(code, parts))}, whose terms apply"
    for mixture in corpus.part_of:
        yield f"A part of the mixture {code(mixture)}"
    if corpus.credit.url:
        yield f"Origin: {text(corpus.credit.url)}"
    if corpus.credit.license:
        yield f"Licence: {text(corpus.credit.license)}"
    elif not parts:
        yield "Licence: none is declared; check the source's terms before you use or share it"


def _splits(corpus: CorpusRecord, parts: list[str]) -> Iterator[str]:
    share = f"{corpus.holdout.fraction * 100:g}%" if corpus.holdout else ""
    if VALID not in corpus.arrays:
        yield "Validation split: none"
    elif parts:
        yield "Validation split: each validation document of the parts, once"
    elif corpus.holdout and corpus.holdout.tail:
        yield (
            "Validation split: the tail of the training text, because the documents were too few "
            f"to hold out {share} of them (`holdout`)"
        )
    elif corpus.holdout:
        yield (
            f"Validation split: about {share} of the documents, held out by a hash of their "
            "content (`holdout`)"
        )
    fractions = corpus.selection.get("fractions")
    for split, fraction in fractions.items() if isinstance(fractions, dict) else ():
        if split != VALID:
            share = f"{fraction * 100:g}%"
            yield f"Split {text(split)}: about {share} of the documents, by a hash of their content"
    if (training := corpus.arrays.get(TRAIN)) and training.shuffle:
        yield f"Order: the training documents are shuffled, with the seed {training.shuffle.seed}"


def _reading(corpus: CorpusRecord) -> Iterator[str]:
    if corpus.reading:
        limit = " (only each source's first documents, up to that many bytes)"
        settings = (code(f"{key} = {value!r}") for key, value in corpus.reading.items())
        yield f"Read with: {', '.join(settings)}{limit * ('limit' in corpus.reading)}"
    if where := corpus.listed("where"):
        yield f"Only documents where {' and '.join(map(code, where))}"
    if isinstance(share := corpus.selection.get("sample"), float):
        yield f"Only about {share * 100:g}% of the training documents were kept (`sample`)"
    if (dedup := corpus.selection.get("dedup", "none")) != "none":
        copies = "Exact and near copies" if dedup == "near" else "Exact copies"
        yield f"{copies} were dropped from the training split (`dedup`)"
    if items := corpus.listed("decontaminate"):
        yield f"Decontaminated against {', '.join(map(code, items))}"
    totals = sum(map(Counter, corpus.read_counts.values()), Counter[str]())
    for key, count in totals.items():
        yield f"{_READ_COUNTS.get(key) or code(key)}: {count:,}"


def _source_rows(corpus: CorpusRecord) -> Iterator[list[str]]:
    by_split = {split: array.sources for split, array in corpus.arrays.items()}
    shared: list[tuple[list[str], list[SourceRecord]]] = []  # splits with the same sources
    for split, listed in ({TRAIN: corpus.sources} | by_split).items():
        if same := next((splits for splits, other in shared if _is_same(listed, other)), None):
            same.append(split)
        else:
            shared.append(([split], listed))
    for splits, listed in shared:
        label = ", ".join(map(text, splits))
        for source in listed[:_LISTED_SOURCES]:
            is_local = not re.match(r"\w+://|python:", source.name)
            revision = code_cell(source.revision) if source.revision else "local file" * is_local
            yield [label, code_cell(source.name), format_size(source.bytes), revision]
        if rest := listed[_LISTED_SOURCES:]:
            more = f"and {sum(source.files for source in rest):,} more, in `build/manifest.json`"
            yield [label, more, format_size(sum(source.bytes for source in rest)), ""]


def _is_same(one: list[SourceRecord], other: list[SourceRecord]) -> bool:
    return [(source.name, source.xxh128) for source in one] == [
        (source.name, source.xxh128) for source in other
    ]


def _not_drawn(facts: Facts, name: str) -> dict[str, int]:
    """By mixture. A part that has a training array of its own loses nothing."""
    part = facts.manifest.corpora[name]
    arrays = {mixture: facts.manifest.corpora[mixture].arrays[TRAIN] for mixture in part.part_of}
    return {
        mixture: array.shuffle.parts[name].not_drawn
        for mixture, array in arrays.items()
        if array.shuffle and TRAIN not in part.arrays
    }


def _reason(reason: str) -> str:
    if reason.startswith(WHERE):
        return f"fails {code_cell(reason.removeprefix(WHERE))}"
    return text(REASONS.get(reason, reason))


def _account(account: Account, not_drawn: dict[str, int]) -> Iterator[str]:
    counts = {
        "Read": account.read,
        **{f"Dropped: {_reason(why)}": n for why, n in account.dropped.items()},
    }
    kept = account.read - sum(account.dropped.values())
    for mixture, count in not_drawn.items():
        counts[f"Not drawn for {text(mixture)}"] = count
        counts[f"Kept in {text(mixture)} or held out"] = kept - count
    counts |= {} if not_drawn else {"Kept": kept}
    yield table(
        ["", "Documents:", "Share:"],
        ([what, number(n), percent(n / max(account.read, 1))] for what, n in counts.items()),
    )
    yield (
        f"{code(account.file)} names each dropped document, and the document or item that it "
        "matched. It holds none of their text."
    )
