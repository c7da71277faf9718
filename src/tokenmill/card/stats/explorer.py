"""The data behind the page's token explorer and its coloured samples."""

from collections.abc import Iterator, Sequence
from itertools import islice

from tokenmill.card.measures import TokenSplit
from tokenmill.card.stats.contenders import Contender, Family
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.display import readable

_SAMPLES = 3
_SAMPLE_CHARACTERS = 400


def explorer_data(families: Sequence[Family]) -> dict[str, object]:
    first = families[0].splits
    source = first.get("valid") or first.get("train")
    samples = list(islice(_openings(source.arrays), _SAMPLES)) if source else []
    return {
        "vocabularies": [_vocabulary(family) for family in families],
        "cut": [is_cut for _, is_cut in samples],
        "samples": [
            {
                "name": contender.name,
                "vocabulary": index,
                "documents": _encoded([text for text, _ in samples], contender, family),
            }
            for index, family in enumerate(families)
            for contender in family.contenders
        ],
    }


def _vocabulary(family: Family) -> dict[str, object]:
    """Columns by id and by rank, which are far smaller and quicker to parse than records."""
    model = family.largest.model
    tokens = [model.vocab.get(i) for i in range(model.size)]
    return {
        "name": family.largest.name,
        "tokens": [token and readable(token) for token in tokens],
        "specials": list(model.specials.values()),
        "merges": [i for merge in model.merge_ids for i in merge],
        "mergeCounts": family.merge_counts,
        "uses": {key: split.counts[: model.size].tolist() for key, split in family.splits.items()},
    }


def _openings(split: TokenSplit) -> Iterator[tuple[str, bool]]:
    """The start of each document that is not blank, and whether it was cut."""
    for starts, lengths in split.spans():
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            text, is_cut = split.opening(start, start + length, _SAMPLE_CHARACTERS)
            if text.strip():
                yield text, is_cut


def _encoded(texts: list[str], contender: Contender, family: Family) -> list[list[int]]:
    """The texts as one contender cuts them, in the ids of its family's largest vocabulary."""
    coder, ids = Coder(contender.model), family.ids_of(contender)
    return [[ids[i] for i in coder.encode(text)] for text in texts]
