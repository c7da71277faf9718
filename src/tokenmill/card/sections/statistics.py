"""What was measured on the arrays: a mixture's parts, leakage, lengths and the use of ids."""

from collections.abc import Iterator
from urllib.parse import quote

from tokenmill.card.markdown import bullets, code, number, percent, table, text
from tokenmill.card.records import HIGH_OVERLAP, SPAN_TOKENS, SplitStats
from tokenmill.card.sections.facts import Facts
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.units import counted, format_size


def statistics(facts: Facts) -> Iterator[str]:
    yield "## Statistics"
    for name in facts.corpora:
        measured = facts.stats.corpora[name]
        if len(facts.manifest.corpora) > 1:
            yield f"### {text(name)}"
        yield from _mixture(facts, name)
        yield from _figures(facts, name)
        yield from _leakage(facts, name)
        yield (
            f"![Token frequency by rank]({quote(measured.frequency_plot)}) "
            f"![Document lengths]({quote(measured.length_plot)})"
        )
    yield _notes(facts)


def _mixture(facts: Facts, name: str) -> Iterator[str]:
    plot = facts.stats.corpora[name].mixture_plot
    array = facts.manifest.corpora[name].arrays.get(TRAIN)
    if not (plot and array and array.shuffle):
        return
    yield "The training split is a mixture. A part with more than one epoch is repeated, evenly."
    yield table(
        ["Part", "Tokens:", "Documents:", "Not drawn:", "Share:", "Share asked for:", "Epochs:"],
        (
            [
                text(corpus),
                number(part.tokens),
                number(part.documents),
                number(part.not_drawn),
                percent(part.tokens / array.tokens),
                percent(part.share),
                number(part.tokens / part.available_tokens, 2),
            ]
            for corpus, part in array.shuffle.parts.items()
        ),
    )
    if earlier := array.shuffle.after:
        yield (
            f"It is the stage after {code(earlier)}, and takes unused documents first. "
            "This is its overlap with the stages before it."
        )
        yield table(
            ["Part", "Documents used before:", "Their tokens:", "Share of its distinct tokens:"],
            (
                [
                    text(corpus),
                    number(part.reused_documents),
                    number(part.reused_tokens),
                    percent(part.reused_tokens / min(part.tokens, part.available_tokens)),
                ]
                for corpus, part in array.shuffle.parts.items()
            ),
        )
    yield f"![The mixture's parts]({quote(plot)})"


def _figures(facts: Facts, name: str) -> Iterator[str]:
    arrays, measured = facts.manifest.corpora[name].arrays, facts.stats.corpora[name].splits
    columns = [_column(facts, array, measured[split]) for split, array in arrays.items()]
    yield table(
        ["", *(f"{text(split)}:" for split in arrays)],
        ([label, *(column[label] for column in columns)] for label in columns[0]),
    )


def _column(facts: Facts, array: ArrayRecord, split: SplitStats) -> dict[str, str]:
    openings = array.documents * len(facts.manifest.tokenizers[array.tokenizer].opening_tokens)
    tokens = array.tokens if array.mask else array.tokens - array.separators - openings
    # Release 0.1 counted the ids of a sample, and its datasets can still be published.
    sampled = " ‡" * (split.counted_tokens < array.tokens)
    return {
        "Text": format_size(array.text_bytes),
        "Bytes per token": number(array.text_bytes / tokens if tokens else None, 2),
        "Tokens per word (fertility)": number(split.fertility, 2)
        + " †" * split.fertility_is_sampled,
        "Tokens per document: mean": number(tokens / max(array.documents, 1), 1),
        "Tokens per document: median": number(split.median_length),
        "Tokens per document: 95th percentile": number(split.p95_length),
        "Tokens per document: longest": number(split.longest),
        f"Ids seen {facts.stats.rare_below} times or more": number(split.live) + sampled,
        "Ids seen less often": number(split.rare) + sampled,
        "Ids never seen": number(split.never_seen) + sampled,
    }


def _leakage(facts: Facts, name: str) -> Iterator[str]:
    corpus, measured = facts.manifest.corpora[name], facts.stats.corpora[name]
    held_out = {split: array for split, array in corpus.arrays.items() if split != TRAIN}
    if not held_out:
        yield "**Leakage** was not measured: there is no validation split."
        return
    training = "the training split" + (f" of {code(corpus.part_of[0])}" if corpus.part_of else "")
    lines = []
    for split, array in held_out.items():
        overlap = measured.splits[split].span_overlap
        copies = measured.leaked_documents if split == VALID else measured.splits[split].copies
        whole = f"{number(copies)} of its {counted(array.documents, 'document')}"
        if overlap is None:
            lines.append(f"{text(split)}: {whole} whole. Shared passages were not measured.")
            continue
        warning = " **Its loss will look better than it is.**" * (overlap >= HIGH_OVERLAP)
        lines.append(
            f"{text(split)}: {percent(overlap)} of its tokens, in spans of {SPAN_TOKENS} or more, "
            f"and {whole} whole.{warning}"
        )
    yield f"**Leakage**, or what {training} also holds:"
    yield bullets(lines)


def _notes(facts: Facts) -> str:
    notes = [
        "The ratios and lengths leave out the tokens that open and end documents. Words are what "
        "white space separates, so text without spaces has a high fertility under any tokenizer."
    ]
    measured = [
        (array, facts.stats.corpora[name].splits[split])
        for name, split, array in facts.manifest.arrays()
    ]
    if any(split.fertility_is_sampled for _, split in measured):
        notes.append(f"†&nbsp;From an evenly spread sample of {facts.stats.word_sample:,} tokens.")
    samples = [one.counted_tokens for array, one in measured if one.counted_tokens < array.tokens]
    if samples:
        notes.append(
            f"‡&nbsp;Within a sample of {samples[0]:,} tokens, as is the frequency plot; the whole "
            "split sees each id more often."
        )
    return " ".join([*notes, "Every other figure is counted over all the tokens."])
