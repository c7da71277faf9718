"""The data behind the page's token explorer, its box for the reader's text, and its samples."""

from collections.abc import Iterator, Sequence
from itertools import islice

from tokenmill.card.measures import MeasuredArray
from tokenmill.compare.stats.candidates import Candidate, CandidateGroup
from tokenmill.compare.stats.encoder_data import encoder_data, unicode_data
from tokenmill.compare.stats.figures import Comparison
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.display import readable

_SAMPLES = 3
_SAMPLE_CHARACTERS = 400


def explorer_data(comparison: Comparison, groups: Sequence[CandidateGroup]) -> dict[str, object]:
    first = groups[0].splits
    source = first.get("valid") or first.get("train")
    samples = list(islice(_openings(source.arrays), _SAMPLES)) if source else []
    return {
        "vocabularies": [_vocabulary(group) for group in groups],
        "unicode": unicode_data(group.largest.model for group in groups),
        "recommended": comparison.recommendation and comparison.recommendation.name,
        "cut": [is_cut for _, is_cut in samples],
        "samples": [
            {
                "name": candidate.name,
                "vocabulary": index,
                "mergeCount": candidate.model.merge_count,
                "ownIds": {i: own for own, i in group.ids_of(candidate).items() if i != own},
                "documents": _encoded([text for text, _ in samples], candidate, group),
            }
            for index, group in enumerate(groups)
            for candidate in group.candidates
        ],
    }


def _vocabulary(group: CandidateGroup) -> dict[str, object]:
    """Columns by id and by rank, which are far smaller and quicker to parse than records."""
    model = group.largest.model
    tokens = [model.vocab.get(i) for i in range(model.size)]
    return {
        "name": group.largest.name,
        "tokens": [token and readable(token) for token in tokens],
        "specials": list(model.specials.values()),
        "merges": [i for merge in model.merge_ids for i in merge],
        "encoder": encoder_data(model),
        "mergeCounts": group.merge_counts,
        "uses": {key: split.counts[: model.size].tolist() for key, split in group.splits.items()},
    }


def _openings(split: MeasuredArray) -> Iterator[tuple[str, bool]]:
    """The start of each document that is not blank, and whether it was cut."""
    for starts, lengths in split.spans():
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            text, is_cut = split.opening(start, start + length, _SAMPLE_CHARACTERS)
            if text.strip():
                yield text, is_cut


def _encoded(texts: list[str], candidate: Candidate, group: CandidateGroup) -> list[list[int]]:
    """The texts as one candidate cuts them, in the ids of its group's largest vocabulary."""
    coder, ids = Coder(candidate.model), group.ids_of(candidate)
    return [[ids[i] for i in coder.encode(text)] for text in texts]
