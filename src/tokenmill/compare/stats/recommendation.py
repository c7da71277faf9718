"""Which of the vocabularies to choose, and why. The limits are rules of thumb."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tokenmill.card.markdown import percent
from tokenmill.compare.stats.figures import MethodFigures, Recommendation, Row
from tokenmill.compare.stats.settings import Settings

_FLAT = 0.05  # more bytes per token for twice the vocabulary
_MOST_EMBEDDING = 1 / 3  # of the parameter budget
_MOST_DEAD = 0.25  # of the ids, beside the 256 bytes, which no choice would be rid of
_SLIGHT = 0.01  # a gain that does not outweigh the plainer choice


def recommend(
    rows: Sequence[Row],
    methods: Sequence[MethodFigures],
    folders: Mapping[str, str | None],
    settings: Settings,
) -> Recommendation | None:
    """Of those within the limits, the one that compresses best for its size."""
    measured = [row for row in rows if row.compression]
    offered = [row for row in measured if row.trained] or measured
    if not offered:
        return None
    least = min(row.actual_size for row in offered)
    within = [row for row in offered if not any(_excesses(row))]
    choices = within or [row for row in offered if row.actual_size == least]
    best = max(map(_worth, choices))
    chosen = next(row for row in choices if _worth(row) * (1 + _SLIGHT) >= best)

    reasons = [
        *_compression(chosen, methods),
        f"Its embeddings take {percent(chosen.embedding_share)} of {settings.param_budget:,} "
        f"parameters at a width of {settings.d_model:,}; for another model, give --param-budget "
        "and --d-model.",
        *_dead(chosen, settings),
        *_rivals(chosen, measured),
    ]
    if not within:
        reasons.insert(
            0,
            f"No vocabulary is within the limits, not even this, the smallest: {_why_not(chosen)}.",
        )
    return Recommendation(chosen.name, folders[chosen.name], reasons)


def _worth(row: Row) -> float:
    """Bytes per token, less what each doubling of the vocabulary must bring to pay."""
    return (row.compression or 0) / math.pow(1 + _FLAT, math.log2(row.actual_size))


def _excesses(row: Row) -> Iterator[str]:
    if row.embedding_share > _MOST_EMBEDDING:
        yield f"its embeddings take {percent(row.embedding_share)} of the budget (over a third)"
    if (row.train.dead or 0) - 256 > _MOST_DEAD * row.actual_size:
        yield f"{percent(row.train.dead_share)} of its ids are dead (over a quarter)"


def _why_not(row: Row) -> str:
    return " and ".join(_excesses(row))


def _compression(row: Row, methods: Sequence[MethodFigures]) -> Iterator[str]:
    text = "held-out" if row.bytes_per_token else "training"
    gives = f"It gives {row.compression:.2f} bytes per token on the {text} text."
    own = [method for method in methods if row.name in method.rows]
    # Superwords have a curve only past their start, which may span less than a doubling.
    for method in (*own, *methods[:1]):
        sizes = np.array([at.vocab_size for at in method.curve])
        values = np.array([at.compression or 1 for at in method.curve])
        halves = sizes[2 * sizes <= sizes[-1]]
        if not own or not len(halves):
            continue
        gains = np.interp(2 * halves, sizes, values) / values[: len(halves)] - 1
        steep = np.flatnonzero(gains >= _FLAT)
        whose = "That figure" if method is own[0] else "Without superwords, that figure"
        if gains[-1] >= _FLAT:
            yield (
                f"{gives} {whose} has not flattened yet: the last doubling, to {sizes[-1]:,} "
                f"entries, added {percent(gains[-1])}."
            )
        else:
            flat = float(f"{halves[steep[-1] + 1 if len(steep) else 0]:.2g}")
            yield (
                f"{gives} {whose} flattens at about {flat:,.0f} entries: from there, twice as many "
                f"add under {_FLAT:.0%}."
            )
        return
    yield gives


def _dead(row: Row, settings: Settings) -> Iterator[str]:
    if row.train.dead is None:
        yield "Dead ids are not judged, as that takes the training text; give --train."
    else:
        yield (
            f"{row.train.dead:,} of its ids ({percent(row.train.dead_share)}) are dead: the "
            f"training text uses them under {settings.dead_threshold:,} times."
        )


def _rivals(chosen: Row, rows: Sequence[Row]) -> Iterator[str]:
    """The others of its size, the best of the next size up, and the best of all."""

    def compression(row: Row) -> float:
        return row.compression or 0

    larger = [row for row in rows if row.actual_size > chosen.actual_size]
    next_size = min((row.actual_size for row in larger), default=0)
    rivals = [row for row in rows if row.actual_size == chosen.actual_size]
    for among in ([row for row in larger if row.actual_size == next_size], rows):
        rivals += [max(among, key=compression)] if among else []
    for row in {row.name: row for row in rivals if row is not chosen}.values():
        change = compression(chosen) / compression(row) - 1
        needs = (
            f"{row.name} needs {percent(abs(change))} {'more' if change > 0 else 'fewer'} tokens"
        )
        if change == 0:
            yield f"{row.name} needs as many tokens."
        elif change > 0:
            yield f"{needs}."
        elif _why_not(row):
            yield f"{needs}, but {_why_not(row)}."
        elif row.trained == chosen.trained:
            yield f"{needs}, which is too small a gain."
        else:
            yield f"{needs}, and is worth a look."
