"""Encode text into a token array. A .npy array gets its document offsets beside it, in
NAME_offsets.npy.

  tokenmill encode corpus.txt --tokenizer my-tokenizer -o corpus_ids.npy
  tokenmill encode corpus.txt --tokenizer openai-community/gpt2 --format nanogpt -o train.bin
"""

import argparse
import glob
from pathlib import Path

from tokenmill import files
from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.errors import InputError
from tokenmill.tokenized.formats import FORMATS, check_format, export_array
from tokenmill.tokenized.npy import TokenFiles, existing_shards, offsets_path
from tokenmill.units import counted, format_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SRC", help=options.SOURCE_HELP)
    add("--tokenizer", required=True, metavar="TOK", help=options.TOKENIZER_HELP)
    add("-o", "--output", type=Path, required=True, metavar="FILE")
    add("--format", type=str.lower, choices=FORMATS, default="npy", help="default: npy")
    add("--shard-tokens", type=options.size, metavar="N", help=options.SHARD_HELP)
    add("--force", action="store_true", help="replace files that tokenmill did not write")
    options.add_spelling(parser)
    options.add_tokenizer_options(parser)
    options.add_reading(parser)
    options.add_runtime(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.text.corpus import Corpus
    from tokenmill.text.sources import resolve
    from tokenmill.tokenized.encoding import Target, encode

    output: Path = args.output
    if output.is_dir():
        raise InputError(f"{output} is a folder; name a file")
    with console.stage("load", 1, "tokenizer"):
        model = options.load_model(args.tokenizer, args)
    check_format(args.format, model, args.shard_tokens)
    is_npy = args.format == "npy"
    earlier = _earlier_array(output) if is_npy else []
    if is_npy and output.exists() and output.stat().st_size and not (earlier or args.force):
        raise InputError(
            f"{output} exists, and tokenmill did not write it; choose another name or add --force"
        )

    with options.runtime(args, console, output) as runtime:
        end_of_text = model.separator
        corpus = Corpus(
            resolve(args.sources, options.reading(args), runtime, end_of_text=end_of_text)
        )
        staged = runtime.scratch / "output" / output.name
        staged.parent.mkdir()
        ids = staged if is_npy else runtime.scratch_file(".npy")
        target = Target(
            ids, offsets_path(ids), args.shard_tokens if is_npy else None, is_final=is_npy
        )
        (encoded,) = encode(corpus, model, [target], runtime)
        if is_npy:
            made = [*encoded.ids, encoded.offsets]
        else:
            arrays = TokenFiles(encoded.ids), TokenFiles([encoded.offsets])
            made = export_array(
                args.format,
                *arrays,
                model,
                staged,
                shard_tokens=args.shard_tokens,
                reporter=console,
            )

        written = [output.with_name(path.name) for path in made]
        for path, place in zip(made, written, strict=True):
            if not (args.force or place in earlier):
                files.check_replaceable(path, place)
        if args.format == "llmc":
            _refuse_other_shards(written)
        # The old offsets go first and the new ones come last, so no mixture looks whole.
        for stale in reversed(earlier):
            stale.unlink()
        for path, place in zip(made, written, strict=True):
            files.install(path, place, replace=True)

    where = str(written[0]) + (f" and {len(written) - 1} more" if len(written) > 2 else "")
    console.result(
        [
            f"Encoded {format_size(encoded.text_bytes)} into {encoded.tokens:,} tokens "
            f"({counted(encoded.documents, 'document')}) in {console.elapsed:.1f} s: {where}"
        ],
        {
            "files": list(map(str, written)),
            "tokens": encoded.tokens,
            "documents": encoded.documents,
            "text_bytes": encoded.text_bytes,
            "seconds": console.seconds,
        },
    )


def _refuse_other_shards(shards: list[Path]) -> None:
    """llm.c takes its shards by a glob, so one left from a longer array would be trained on."""
    pattern = glob.escape(shards[0].stem[:-6]) + "[0-9]" * 6 + shards[0].suffix
    if others := set(shards[0].parent.glob(pattern)) - set(shards):
        raise InputError(f"{min(others)} would pass for a shard of this array; remove it first")


def _earlier_array(output: Path) -> list[Path]:
    """The files of an array that an earlier run wrote here, known by offsets that fit it."""
    ids = [output] if output.exists() else existing_shards(output)
    try:
        offsets = TokenFiles([offsets_path(output)])
        end = int.from_bytes(offsets.read(max(len(offsets) - 1, 0), len(offsets)), "little")
        return [*ids, *offsets.paths] if not ids or end == len(TokenFiles(ids)) else []
    except InputError:
        return []
