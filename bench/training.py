"""Superwords, and extending a tokenizer.

`extending` takes tokenizers from the folder that TOKENMILL_TOKENIZERS names, and the corpus's
Russian documents. Without either, or on a large corpus, it finds nothing.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from findings import Bench, Finding, compared
from measuring import HERE, encode, measure, median_seconds, passing, peak_bytes, train

from tokenmill.units import format_size

END = b"<|endoftext|>"
SUPERWORDS = ("--superword-from", 25_600)
NEW_TOKENS = 4000
_LARGE = 200e6  # bytes of text
# Each with its size, and the token that ends its documents.
EXTENDED = {"gpt2": (50_257, END), "qwen2": (151_647, END), "mistral-v1": (32_000, b"</s>")}
_RUSSIAN_LETTER = re.compile(rb"\xd0[\x90-\xbf]|\xd1[\x80-\x8f]")


def superwords(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        text, held_out = _divided(bench.corpus, inputs, END, lambda document: True)
        size = text.stat().st_size
        plain, crossing = inputs / "plain", inputs / "superwords"
        timed = bench if size < _LARGE else replace(bench, runs=1)
        ours, base = timed.in_turns(train(text, crossing, *SUPERWORDS), train(text, plain))
        seconds, peak = median_seconds(ours), peak_bytes(ours)
        what = "`train` with superwords from 25,600"
        yield compared(f"{what}: time against plain", seconds, median_seconds(base))
        figures = f"{format_size(peak)} for {format_size(size)}; {seconds * 1e9 / size:.0f} s a GB"
        yield Finding(f"{what}: memory against text", figures, peak / size)
        before, after = (_tokens(bench, held_out, folder) for folder in (plain, crossing))
        yield Finding(f"{what}: held-out tokens", f"{after:,} against {before:,}", after / before)

        if size < _LARGE:  # the peer would take minutes
            peer = [bench.peers_python, HERE / "peers.py", "encode", "tokenizers", text]
            peer += [crossing / "tokenizer.json", bench.out / "ids.npy"]
            both = bench.in_turns(peer, encode(text, crossing, bench.out))
            what = "`encode` with superwords: time of `tokenizers` against ours"
            yield compared(what, *map(median_seconds, both))


def extending(bench: Bench) -> Iterator[Finding]:
    def is_russian(document: bytes) -> bool:
        return not document.isascii() and 4 * len(_RUSSIAN_LETTER.findall(document)) > len(document)

    if bench.corpus.stat().st_size >= _LARGE:
        return
    home = Path(os.environ.get("TOKENMILL_TOKENIZERS", "/absent"))
    for family, (old_size, end) in EXTENDED.items():
        if not (old := home / family).is_dir():
            continue
        with passing(bench.scratch / "inputs") as inputs:
            text, held_out = _divided(bench.corpus, inputs, end, is_russian)
            if text.stat().st_size < 1e6:
                return
            what = f"{family} plus {NEW_TOKENS:,} on {format_size(text.stat().st_size)} of Russian"
            size, new = old_size + NEW_TOKENS, inputs / "new"
            ours = train(text, new, "--extend", old, size=size)
            measure(ours)
            before, after = (_tokens(bench, held_out, folder) for folder in (old, new))
            yield Finding(
                f"{what}: held-out tokens", f"{after:,} against {before:,}", after / before
            )
            if (old / "tokenizer.json").exists():
                peer = [bench.peers_python, HERE / "peers.py", "extend", old / "tokenizer.json"]
                both = bench.in_turns([*peer, text, size, bench.out / "tokenizer.json"], ours)
                what += ": time of `bpe-continue` against ours"
                yield compared(what, *map(median_seconds, both))


def _divided(
    corpus: Path, folder: Path, end: bytes, is_wanted: Callable[[bytes], bool]
) -> tuple[Path, Path]:
    """Holds every twentieth of the wanted documents out."""
    paths, rest, taken = (folder / "train.txt", folder / "held-out.txt"), b"", 0
    with corpus.open("rb") as source, paths[0].open("wb") as text, paths[1].open("wb") as held_out:
        while more := source.read(1 << 20):
            *documents, rest = (rest + more).split(END)
            for document in filter(is_wanted, documents):
                (text if (taken := taken + 1) % 20 else held_out).write(document + end)
    return paths


def _tokens(bench: Bench, text: Path, tokenizer: Path) -> int:
    with passing(bench.out):
        measure(encode(text, tokenizer, bench.out))
        with (bench.out / "ids.npy").open("rb") as file:
            (length,) = re.findall(rb"'shape': \( *(\d+)", file.read(128))
    return int(length)


PROPERTIES = (superwords, extending)
