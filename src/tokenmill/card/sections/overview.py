"""What the dataset is, and what its recipe has to add at the end."""

from collections.abc import Iterator

from tokenmill.card.markdown import bullets, code_cell, number, paragraphs, table, text
from tokenmill.card.sections.facts import Facts
from tokenmill.units import counted


def overview(facts: Facts) -> Iterator[str]:
    built = facts.manifest
    yield f"# {text(facts.title)}"
    yield paragraphs(built.about.description)
    # A part's documents are counted in its mixture.
    tokens = sum(
        array.tokens for name, _, array in built.arrays() if not built.corpora[name].part_of
    )
    tokenizers = "tokenizer" if len(built.tokenizers) == 1 else "tokenizers"
    yield (
        f"This dataset holds {counted(tokens, 'token')} of text as NumPy arrays of BPE ids, with "
        f"the {tokenizers} that made them. A training loop can map the arrays and start at once."
    )
    yield table(
        ["Corpus", "Split", "Tokenizer", "Tokens:", "Documents:", "Type", "Size:"],
        (
            [
                text(name),
                text(split),
                code_cell(array.tokenizer),
                number(array.tokens),
                number(array.documents),
                array.dtype,
                facts.size(array.ids),
            ]
            for name in facts.corpora
            for split, array in built.corpora[name].arrays.items()
        ),
    )
    if not facts.report.passed:
        yield "**This build was not verified.** See [Verification](#verification)."


def closing(facts: Facts) -> Iterator[str]:
    about = facts.manifest.about
    if about.references:
        yield "## References"
        yield bullets(map(text, about.references))
    if about.disclaimer.strip():
        yield "## Disclaimer"
        yield paragraphs(about.disclaimer)
