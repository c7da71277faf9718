"""Learns merges from counted pre-tokens."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tokenmill import _kernel
from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.rules import Selection
from tokenmill.selection.sampling import sample_rules
from tokenmill.text.corpus import Corpus
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.coder import MergedWords
from tokenmill.tokenizer.model import Merge, Model
from tokenmill.tokenizer.training.counting import WordCounts, count_words, pre_tokens
from tokenmill.tokenizer.training.settings import Training
from tokenmill.units import format_size

# Bytes for each byte of distinct pre-tokens: the least that the merge loop needs, and as much as
# it needs on random text.
_LEAST_BYTES, _SAFE_BYTES = 6, 32
_LONG_TOKEN = 10_000
_MOST_KEPT = 32 << 20  # bytes of words; many more would not fit the encoder's cache


@dataclass(frozen=True)
class Trained:
    model: Model
    counts: list[int]  # each merge's, when it was chosen
    words: MergedWords | None = None


def train(corpus: Corpus, selection: Selection, training: Training, runtime: Runtime) -> Trained:
    sample = selection.then(*sample_rules(training.train_sample))
    if training.needs_text_order:
        in_order = Counter(pre_tokens(corpus, sample, training.base, runtime))
        if not in_order:
            raise corpus.empty()
        return train_on_mapping(in_order, training, runtime)
    counts = count_words(corpus, sample, training.base, runtime, training.min_word_count)
    return train_on_counts(corpus, counts, training, runtime)


def train_on_counts(
    corpus: Corpus,
    counts: WordCounts,
    training: Training,
    runtime: Runtime,
    label: str = "merge",
    *,
    keeps_words: bool = False,
) -> Trained:
    size = sum(path.stat().st_size for path in counts.paths)
    if size == 0:
        if training.min_word_count > 1 or training.train_sample:
            raise InputError(
                "--min-word-count or --train-sample leaves no text to train on; loosen it"
            )
        raise corpus.empty()
    try:
        if size * _LEAST_BYTES > runtime.budget:
            raise _kernel.OverBudget
        # Kept words are held twice for a moment, beside all that the merge loop needs.
        keeps_words = keeps_words and size * 2 * _SAFE_BYTES < runtime.budget and size < _MOST_KEPT
        word_lists = [path.read_bytes() for path in counts.paths]
        return _merge(word_lists, training, runtime, label, keeps_words)
    except _kernel.OverBudget:
        raise _does_not_fit(counts, training, runtime) from None


def train_on_mapping(counts: Mapping[bytes, int], training: Training, runtime: Runtime) -> Trained:
    """Counts in order of first appearance, which is what minbpe's rule goes by."""
    kept = {word: n for word, n in counts.items() if word and n >= training.min_word_count}
    if not training.needs_text_order:
        try:
            return _merge(
                [_kernel.pack_words(list(kept.items()))], training, runtime, "merge", False
            )
        except OverflowError:
            raise InputError("the counts add up to more than 64 bits hold") from None
        except _kernel.OverBudget:
            raise TokenmillError("the counts do not fit in memory; drop the rarest") from None
    merges = []
    with runtime.reporter.stage("merge", training.merge_count, "merges") as advance:
        for merge in reference.train(kept, training):
            merges.append(merge)
            advance(1)
    return _result(merges, training, runtime)


def _merge(
    word_lists: Sequence[bytes], training: Training, runtime: Runtime, label: str, keeps_words: bool
) -> Trained:
    convention, shown = training.convention, 0
    with runtime.reporter.stage(label, training.merge_count, "merges") as advance:

        def show(done: int) -> None:
            nonlocal shown
            advance(done - shown)
            shown = done

        found, words = _kernel.train(
            word_lists,
            merges=training.merge_count,
            ties_by_bytes=convention.ties == "greatest bytes",
            byte_order=list(convention.byte_order),
            min_frequency=training.min_frequency,
            longest_token=training.longest_token,
            memory=max(runtime.budget - sum(map(len, word_lists)), 0),
            keeps_words=keeps_words,
            on_progress=show,
        )
    tokens = [bytes([byte]) for byte in convention.byte_order]
    for left, right, _ in found:
        tokens.append(tokens[left] + tokens[right])
    trained = _result([((tokens[a], tokens[b]), count) for a, b, count in found], training, runtime)
    return replace(trained, words=MergedWords(*words)) if keeps_words else trained


def _result(merges: Sequence[tuple[Merge, int]], training: Training, runtime: Runtime) -> Trained:
    model = training.model([merge for merge, _ in merges])
    if model.size < training.vocab_size:
        runtime.reporter.notice(
            f"the pairs ran out after {len(merges):,} merges, so the vocabulary has "
            f"{model.size:,} entries, not {training.vocab_size:,}"
        )
    if (longest := max(map(len, model.vocab.values()))) > _LONG_TOKEN:
        runtime.reporter.notice(
            f"the longest token is {format_size(longest)}, which makes the tokenizer's files large "
            "and slow; --max-token-length prevents that"
        )
    return Trained(model, [count for _, count in merges])


def _does_not_fit(counts: WordCounts, training: Training, runtime: Runtime) -> TokenmillError:
    """Names the mildest settings under which the merge loop would fit."""
    symbols: Counter[int] = Counter()
    for path in counts.paths:
        symbols.update(_kernel.symbols_by_count(path.read_bytes()))
    room = min(runtime.budget // _SAFE_BYTES, 1 << 31)
    total = symbols.total()
    remedies = []

    kept, least = 0, None
    for count in sorted(symbols, reverse=True):
        if (kept := kept + symbols[count]) > room:
            if least is not None:
                remedies.append(f"--min-word-count {count + 1} drops the rarer ones")
            break
        least = count

    # A word that occurs n times is in a sample of share f with a chance of at most f * n.
    shares = (digit / 10**power for power in range(1, 9) for digit in (5, 2, 1))
    fitting = (f for f in shares if sum(min(f * n, 1) * s for n, s in symbols.items()) <= room)
    if total > room and (share := next(fitting, None)):
        remedies.append(
            f"--train-sample {share * (training.train_sample or 1):.8f}".rstrip("0")
            + " trains on a sample of the documents"
        )
    if total <= room:
        remedies.append("--max-token-length 256 or a smaller vocabulary needs less")
    return TokenmillError(
        f"the merge loop does not fit in {format_size(runtime.max_memory)}: the distinct "
        f"pre-tokens hold {format_size(total)}, which needs up to "
        f"{format_size(total * _SAFE_BYTES)}; "
        "raise --max-memory, or train on less: " + ", or ".join(remedies)
    )
