"""Find the documents of a dataset that hold a phrase, and say where each came from.

Letter case counts. White space in the phrase matches any white space, line breaks too. It exits
with 1 if no document holds the phrase.

  tokenmill find out "a sentence from the test set"
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.dataset.dataset import Dataset, open_dataset
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.units import counted


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a built folder, or USER/REPO on the Hub")
    add("phrase", metavar="PHRASE", help="the text to look for")
    add("--corpus", metavar="NAME", help="search only this corpus")
    add("--split", metavar="NAME", help="search only this split")
    add("--max-count", type=int, metavar="N", help="stop after this many documents")
    flags.add(parser, Runtime, without=["scheduler"])


def run(args: argparse.Namespace, console: Console) -> int:
    if args.max_count is not None and args.max_count < 1:
        raise InputError(f"--max-count must be at least 1, not {args.max_count}")
    dataset = open_dataset(args.dataset, progress=console)
    with open_runtime(flags.given(args), console) as runtime:
        found = list(islice(_documents(dataset, args, runtime), args.max_count))
    summary = f"{counted(len(found), 'document')} found"
    console.result([*map(_line, found), summary], {"documents": found})
    return 0 if found else 1


def _documents(
    dataset: Dataset, args: argparse.Namespace, runtime: Runtime
) -> Iterator[dict[str, Any]]:
    from tokenmill.compare.search import search

    dataset.corpus(args.corpus or next(iter(dataset.splits)))  # refuses an unknown name
    arrays = [
        (name, split, record)
        for name, split, record in dataset.manifest.arrays()
        if args.corpus in (None, name) and args.split in (None, split)
    ]
    if not arrays:
        raise InputError(f"no array is of that corpus and split; there are {dataset!r}")
    for name, split, record in arrays:
        array = dataset.array(name, split)
        for document, excerpt in search(
            array, dataset.model(record.tokenizer), args.phrase, runtime
        ):
            origin = array.origin(document)._asdict() if array.origins else None
            place = {"corpus": name, "split": split, "document": document}
            yield place | {"origin": origin, "excerpt": excerpt}


def _line(found: dict[str, Any]) -> str:
    origin = found["origin"]
    place = f" ({origin['corpus']}: {origin['source']}, row {origin['row']})" if origin else ""
    excerpt = " ".join(found["excerpt"].split())
    return f"{found['corpus']} {found['split']}, document {found['document']}{place}: {excerpt}"
