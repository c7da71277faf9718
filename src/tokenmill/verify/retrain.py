"""Training again with a trainer that shares no code with the kernel, and comparing the merges."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import metadata, util

import tokenizers

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.selection import Selection
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.display import readable_merge
from tokenmill.tokenizer.formats import hf_pipeline
from tokenmill.tokenizer.formats.tiktoken import recover_merges
from tokenmill.tokenizer.model import Merge, Model, first_difference
from tokenmill.tokenizer.spelling import ALPHABET, unspell
from tokenmill.training import incremental, stages
from tokenmill.training.settings import DEFAULT_CONVENTION, TrainOptions
from tokenmill.training.word_counts import passages

Trainer = Callable[[Iterator[str], TrainOptions, Runtime], list[Merge]]

_PYTHON = "the plain-Python trainer"


def retrain_problem(
    corpus: Corpus, selection: Selection, training: TrainOptions, model: Model, runtime: Runtime
) -> tuple[str, str | None]:
    """The name of the trainer that was used, and the first way in which `model` differs."""
    first = training.first_stage

    def texts(stage: TrainOptions) -> Iterator[str]:
        # As in counting, a selection holds for the blocks that it was made on.
        is_decided = selection.fractions or selection.listing
        return _texts(corpus, selection, training if is_decided else stage, runtime)

    if training.extend is not None:
        name, base = _PYTHON, training.base
        characters = [model.vocab[i] for i in range(base.size, model.size)]
        del characters[model.size - base.size - (len(model.merges) - len(base.merges)) :]
        stage = stages.extension_stage(training, characters)
        stage = stage._replace(merge_count=stage.merge_count - len(characters))
        merges = base.merges + _later_merges(
            texts(training), stage, training, training.min_word_count
        )
        vocab = stage.start.vocab | dict(
            enumerate(map(b"".join, merges[len(base.merges) :]), stage.start.size)
        )
    else:
        name, trainer = _independent_trainer(corpus, first, model)
        merges = trainer(texts(first), first, runtime)
        if first is not training:
            name = name if name == _PYTHON else f"{name} and then {_PYTHON}"
            stage = stages.superword_stage(training.model(merges), training)
            merges += _later_merges(texts(training), stage, training, 1)
        vocab = training.model(merges).vocab
    if (at := first_difference(model.merges, merges)) is not None:
        ours, theirs = (
            readable_merge(side[at]) if at < len(side) else "absent"
            for side in (model.merges, merges)
        )
        return name, f"merge {at} is {ours} in the tokenizer, but {theirs} by {name}"
    if model.vocab != vocab:
        like = training.like or DEFAULT_CONVENTION
        return name, f"the merges are right, but the ids are not those of --like {like}"
    return name, None


def _later_merges(
    texts: Iterator[str], stage: stages.TrainingStage, training: TrainOptions, min_count: int
) -> list[Merge]:
    """A later stage, from words that the plain-Python encoder has merged."""
    start = stage.start
    ranks = {merge: rank for rank, merge in enumerate(start.merges)}
    pieces = (p for text in texts for p in reference.pre_tokens(text, start, special=False))
    counts = Counter(word for word, is_added in pieces if not is_added)

    def encoded(word: str) -> str:
        tokens, _ = reference.encode_word(word.encode(), start, ranks)
        return "".join(chr(start.ids[token]) for token in tokens)

    words = ((encoded(word), count) for word, count in counts.items() if count >= min_count)
    table = incremental.PairTable(words, stage.tokens, training, stage.allows)
    return list(table.merges(stage.merge_count))


def _independent_trainer(
    corpus: Corpus, training: TrainOptions, model: Model
) -> tuple[str, Trainer]:
    """The trainer that the rule is named after, if it is installed and can do this job."""
    is_compressed = any(
        source.compression or source.format == "parquet" for source in corpus.sources
    )
    in_reach = (
        training.min_word_count == 1
        and training.pre_tokenizer.name not in ("none", "custom")
        and corpus.size * (8 if is_compressed else 1) < 1 << 31  # both count pairs in 32 bits
        and max(map(len, model.vocab.values())) < 10_000  # on a long run they stall or panic
    )
    if in_reach and training.like == "hf" and tokenizers.__version__.startswith("0."):
        return f"tokenizers {tokenizers.__version__}", _with_hf
    unlimited = training.min_frequency <= 1 and training.max_token_length is None
    if in_reach and training.like == "nanochat" and unlimited and util.find_spec("rustbpe"):
        return f"rustbpe {metadata.version('rustbpe')}", _with_rustbpe
    return _PYTHON, _with_python


def _texts(
    corpus: Corpus, selection: Selection, training: TrainOptions, runtime: Runtime
) -> Iterator[str]:
    sample = replace(selection, training_sample=training.train_sample)
    with runtime.reporter.stage("retrain: read") as advance:
        for text in passages(corpus, sample, training.base, runtime):
            advance(len(text.encode()))
            yield text


def _with_hf(texts: Iterator[str], training: TrainOptions, runtime: Runtime) -> list[Merge]:
    empty = {
        "pre_tokenizer": hf_pipeline.pre_tokenizer_json(training.pre_tokenizer),
        "model": {"type": "BPE", "vocab": {}, "merges": []},
    }
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(empty))
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=256 + training.merge_count,
        initial_alphabet=list(ALPHABET),
        min_frequency=training.min_frequency,
        max_token_length=training.max_token_length,
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    return [(unspell(left), unspell(right)) for left, right in merges]


def _with_rustbpe(texts: Iterator[str], training: TrainOptions, runtime: Runtime) -> list[Merge]:
    import rustbpe

    tokenizer = rustbpe.Tokenizer()
    tokenizer.train_from_iterator(
        texts,
        256 + training.merge_count,
        buffer_size=64,  # passages can be megabytes long
        pattern=training.pre_tokenizer.pattern,
    )
    ranks = {bytes(token): rank for token, rank in tokenizer.get_mergeable_ranks()}
    return recover_merges(ranks)[0]


def _with_python(texts: Iterator[str], training: TrainOptions, runtime: Runtime) -> list[Merge]:
    pre_tokens = training.pre_tokenizer.pre_tokens
    counts = Counter(word.encode() for text in texts for word in pre_tokens(text))
    kept = (item for item in counts.items() if item[1] >= training.min_word_count)
    merges = []
    with runtime.reporter.stage("retrain: merge", training.merge_count, "merges") as advance:
        for merge in incremental.train(kept, training):
            merges.append(merge)
            advance(1)
    return merges
