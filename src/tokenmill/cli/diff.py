"""Say how two tokenizers, or two datasets, differ. Exits with 1 if they do.

For tokenizers it finds the first merge at which they part. With the text that they were trained
on, it also gives both pairs' counts and the likely cause. For datasets it lists the settings,
sources, counts and tokenizers that differ.

  tokenmill diff my_homework/ out/tokenizer/tinystories --corpus train.txt
  tokenmill diff out hf://datasets/USER/REPO@v1
"""

import argparse
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tokenmill import options
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.compare import differences
from tokenmill.compare.datasets import dataset_differences
from tokenmill.compare.diagnosis import diagnose
from tokenmill.corpus.corpus import Corpus
from tokenmill.dataset import manifest
from tokenmill.dataset.dataset import Dataset, is_on_hub, open_dataset
from tokenmill.errors import TokenmillError
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ChatOptions, ReadOptions
from tokenmill.tokenizer.display import readable_merge
from tokenmill.tokenizer.formats.pair import TokenMadeTwiceError
from tokenmill.tokenizer.loader import TOKENIZER_HELP, LoadOptions
from tokenmill.tokenizer.model import Model, first_difference

_MOST_LINES = 20  # under one topic


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help=f"a dataset, or {TOKENIZER_HELP}")
    parser.add_argument("b", metavar="B", help="another")
    parser.add_argument(
        "--corpus",
        action="append",
        metavar="SRC",
        help=f"the text that both tokenizers were trained on; {flags.REPEATS}",
    )
    unused = ["tokenizer", "scheduler", "chat_template", *options.keys_of(ChatOptions)]
    flags.add(parser, LoadOptions, ReadOptions, Runtime, without=unused)


def run(args: argparse.Namespace, console: Console) -> int:
    a = None if args.corpus else _dataset(args.a, console)
    if a and (b := _dataset(args.b, console)):
        return _compare_datasets(a, b, args, console)
    return _compare_tokenizers(args, console)


def _dataset(location: str, console: Console) -> Dataset | None:
    if Path(location, manifest.PATH).expanduser().is_file():
        return open_dataset(location)
    if is_on_hub(location):
        # The same form may name a model, whose loading then reports any fault of the Hub.
        with suppress(TokenmillError):
            return open_dataset(location, progress=console)
    return None


def _compare_datasets(a: Dataset, b: Dataset, args: argparse.Namespace, console: Console) -> int:
    found = list(dataset_differences(a, b))
    lines = [f"A: {args.a}", f"B: {args.b}"]
    for topic in dict.fromkeys(each.topic for each in found):
        texts = [
            f"  {each.corpus}: {each.text}" if each.corpus else f"  {each.text}"
            for each in found
            if each.topic == topic
        ]
        lines += [topic, *texts[:_MOST_LINES]]
        if more := len(texts[_MOST_LINES:]):
            lines.append(f"  and {more:,} more, which --json lists")
    if not found:
        lines.append("The datasets are the same.")
    console.result(lines, {"same": not found, "differences": list(map(asdict, found))})
    return 1 if found else 0


def _compare_tokenizers(args: argparse.Namespace, console: Console) -> int:
    a, b = _load(args, args.a), _load(args, args.b)
    at = first_difference(a.merges, b.merges)
    others = list(differences.other_differences(a, b))
    same = at is None and not others
    data: dict[str, Any] = {"same": same, "first_difference": at, "other_differences": others}
    lines = [f"A: {args.a}, {len(a.merges):,} merges", f"B: {args.b}, {len(b.merges):,} merges"]
    if at is None:
        lines.append("The tokenizers are the same." if same else "The merges are the same.")
    elif at == min(len(a.merges), len(b.merges)):
        shorter, longer = ("A", b) if at == len(a.merges) else ("B", a)
        lines.append(
            f"The first {at:,} merges are the same. Then {shorter} ends, and the other goes on "
            f"with {readable_merge(longer.merges[at])}."
        )
        data["cause"] = "another vocabulary size, or another number of special tokens within it"
        lines.append(f"Likely cause: {data['cause']}")
    else:
        lines += _parting(a, b, at, data, args, console)
    data["faults"] = list(differences.faults(a, b))
    lines += [f"A fault in {text}." for text in data["faults"]]
    console.result(lines + [f"Also, {text}." for text in others], data)
    return 0 if same else 1


def _load(args: argparse.Namespace, location: str) -> Model:
    try:
        return flags.load_model(args, location)
    except TokenMadeTwiceError as error:
        given = options.make(LoadOptions, flags.given(args))
        model = error.model
        return replace(model, pre_tokenizer=given.given_pre_tokenizer() or model.pre_tokenizer)


def _parting(
    a: Model, b: Model, at: int, data: dict[str, Any], args: argparse.Namespace, console: Console
) -> list[str]:
    """The lines about two different pairs. Their facts are added to `data`."""
    lines = [f"They part at merge {at} (counting from 0):"]
    found = None
    can_replay = all(m.is_plain and m.pre_tokenizer.name != "superwords" for m in (a, b))
    if args.corpus and not can_replay:
        console.notice("--corpus is not used: only plain byte-level training can be replayed")
    elif args.corpus:
        with open_runtime(flags.given(args), console) as runtime:
            corpus = Corpus(
                discover(args.corpus, options.make(ReadOptions, flags.given(args)), runtime).sources
            )
            found = diagnose(a, b, at, corpus, runtime)

    for side, model, other in (("A", a, b), ("B", b, a)):
        merge = model.merges[at]
        later = other.merges.index(merge) if merge in other.merges else None
        facts = [f"count {found.counts[side]:,}"] if found else []
        facts.append("never in the other" if later is None else f"merge {later} in the other")
        lines.append(f"  {side}: {readable_merge(merge)}   ({'; '.join(facts)})")
        data[side.lower()] = {
            "pair": readable_merge(merge),
            "hex": [token.hex() for token in merge],
            "count": found.counts[side] if found else None,
            "rank_in_other": later,
        }
    if found is None:
        lines += [f"Hint: {hint}." for hint in differences.hints(a, b, at)]
        advice = "Add --corpus with the training text for their counts and the cause."
        return [*lines, advice] if can_replay else lines
    if found.best and found.most > max(found.counts.values()):
        lines.append(f"  The most frequent pair is {readable_merge(found.best)}: {found.most:,}")
    data |= {"cause": found.cause, "details": found.details}
    return [*lines, f"Likely cause: {found.cause}", *(f"  {text}" for text in found.details)]
