"""The comparison's plots."""

from collections.abc import Sequence

from tokenmill.card.plots import Series, frequency_plot, length_plot, plot
from tokenmill.compare.stats.candidates import CandidateGroup
from tokenmill.compare.stats.figures import Comparison

TITLES = {
    "compression": "Bytes per token against vocabulary size",
    "embedding": "Embedding cost against vocabulary size",
    "lengths": "Document lengths",
    "frequency": "Token frequency by rank",
}


def charts(comparison: Comparison, groups: Sequence[CandidateGroup]) -> dict[str, str]:
    """The SVG of each plot that there is data for, by its key in `TITLES`."""
    drawn = {"compression": _compression(comparison), "embedding": _embedding(comparison)}
    if comparison.valid:
        pairs = [(each, group) for group in groups for each in group.candidates]
        drawn["lengths"] = length_plot(
            {
                each.name: group.splits["valid"].lengths_at(each.model.merge_count)
                for each, group in pairs
            }
        )
        drawn["frequency"] = frequency_plot(
            {each.name: group.counts_of(each, "valid") for each, group in pairs}
        )
    return drawn


def _compression(comparison: Comparison) -> str:
    """A line for each way of training or, if there is only one, for each text."""
    rows = {row.name: row for row in comparison.sizes}

    def dots(names: Sequence[str]) -> list[tuple[float, float]]:
        return [(rows[name].actual_size, y) for name in names if (y := rows[name].compression)]

    series = [
        Series(
            method.name or "held-out text",
            [(at.vocab_size, y) for at in method.curve if (y := at.compression)],
            dots(method.rows),
        )
        for method in comparison.methods
    ]
    if len(series) == 1:
        training = [
            (at.vocab_size, y) for at in comparison.curve if (y := at.train_bytes_per_token)
        ]
        series = [*series[: bool(comparison.valid)], Series("training text", training)]
    given = (row.name for row in rows.values() if not row.trained)
    series += [Series(f"given: {name}", dots=dots([name])) for name in given]
    drawn = [one for one in series if one.line or one.dots]
    return plot("Bytes per token", "vocabulary size", drawn, log_x=True)


def _embedding(comparison: Comparison) -> str:
    marked = [row.actual_size for row in comparison.sizes]
    least = comparison.curve[0].vocab_size if comparison.curve else min(marked)
    sizes = [least * (max(marked) / least) ** (step / 60) for step in range(61)]
    per_entry = 100 * comparison.settings.d_model / comparison.settings.param_budget
    series = [
        Series(
            label,
            [(size, size * per_entry * matrices) for size in sizes],
            [(size, size * per_entry * matrices) for size in marked],
        )
        for label, matrices in (("tied", 1), ("untied", 2))
    ]
    return plot("Embeddings, in % of the parameter budget", "vocabulary size", series, log_x=True)
