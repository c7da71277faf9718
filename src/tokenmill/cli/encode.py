"""Encode text into a token array. A .npy array gets its document offsets beside it, in
NAME_offsets.npy.

  tokenmill encode corpus.txt --tokenizer my-tokenizer -o corpus_ids.npy
  tokenmill encode corpus.txt --tokenizer openai-community/gpt2 --format nanogpt -o train.bin
"""

import argparse
from pathlib import Path

from msgspec import to_builtins

from tokenmill import options
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.select import select_documents
from tokenmill.corpus.splits import TRAIN
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.sources.log import phrases
from tokenmill.sources.source import SOURCE_HELP, ReadOptions
from tokenmill.tokenized.exports import OutputOptions
from tokenmill.tokenized.standalone import check_target, encode_to_file
from tokenmill.tokenizer.display import frame_phrase
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.units import counted, format_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SRC", help=SOURCE_HELP)
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="such as corpus_ids.npy")
    add("--force", action="store_true", help="replace files that tokenmill did not write")
    common = ("format", "chat", "column", "separator")
    flags.add(
        parser,
        LoadOptions,
        OutputOptions,
        ReadOptions,
        Filters,
        Runtime,
        common=common,
        required=["tokenizer"],
    )


def run(args: argparse.Namespace, console: Console) -> None:
    values = flags.given(args)
    output, reading = options.make(OutputOptions, values), options.make(ReadOptions, values)
    options.check_needs(reading)
    options.check_needs(output)
    filters, loading = options.make(Filters, values), options.make(LoadOptions, values)
    with console.stage("load", 1, "tokenizer"):
        model = loading.load()
    check_target(args.output, model, output, has_mask=reading.chat, force=args.force)
    with open_runtime(values, console, args.output) as runtime:
        corpus = Corpus.find(args.sources, reading, model, runtime, columns=filters.columns)
        selection = select_documents({TRAIN: corpus}, {}, filters, model, runtime)[TRAIN]
        written, array, packing = encode_to_file(
            corpus, selection, model, args.output, output, runtime, force=args.force
        )

    where = str(written[0]) + (f" and {len(written) - 1} more" if len(written) > 2 else "")
    console.result(
        [
            f"Encoded {format_size(array.text_bytes)} into {array.tokens:,} tokens "
            f"({counted(len(array), 'document')}) in {console.elapsed:.1f} s: {where}",
            "  each is an example as the chat template writes it, with its targets in the mask"
            if reading.chat
            else f"  {frame_phrase(model.specials, model.bos, model.separator)}",
            *(f"  {phrase}" for phrase in phrases(corpus.log.stated)),
            *([f"  packed into {packing.summary}"] if packing else []),
        ],
        {
            "files": list(map(str, written)),
            "tokens": array.tokens,
            "documents": len(array),
            "text_bytes": array.text_bytes,
            "bos": model.bos,
            "eos": model.separator,
            **corpus.log.stated,
            **({"packing": to_builtins(packing)} if packing else {}),
            "seconds": console.seconds,
        },
    )
