"""`encode` with the tokenizers of well-known models, against the fastest peer.

They come from the folder that TOKENMILL_TOKENIZERS names. Without it, this finds nothing.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from findings import Bench, Finding, compared
from measuring import HERE, Command, attempt, encode, measure, passing

END = "<|endoftext|>"
SLICE_BYTES = 110_000_000  # of each corpus: the peers hold all their ids in memory
PEERS = ("gigatoken", "tokenizers", "snaptokens")
# Each with the token that ends its documents, and the type of its ids.
FAMILIES = {
    "pythia": (END, "uint16"),
    "qwen2": (END, "uint32"),
    "llama3": ("<|end_of_text|>", "uint32"),
    "o200k": (END, "uint32"),
    "tekken": ("</s>", "uint32"),
    "deepseek-v3": ("<\uff5cend\u2581of\u2581sentence\uff5c>", "uint32"),
    "mistral-v1": ("</s>", "uint16"),
    "gemma4": ("<eos>", "uint32"),
}


def families(bench: Bench) -> Iterator[Finding]:
    home = Path(os.environ.get("TOKENMILL_TOKENIZERS", "/absent"))
    for family, (end, dtype) in FAMILIES.items():
        if not (home / family).is_dir():
            continue
        with passing(bench.scratch / "inputs") as inputs:
            text, tokenizer = inputs / "text.txt", home / family / "tokenizer.json"
            _write_slice(bench.corpus, text, end)
            if not tokenizer.exists():  # the peers read nothing else
                tokenizer = inputs / tokenizer.name
                export = [sys.executable, "-m", "tokenmill", "export", home / family]
                measure([*export, "--format", "hf", "-o", tokenizer])
            script = [bench.peers_python, HERE / "peers.py", "encode"]
            arguments = [text, tokenizer, bench.out / "ids.npy", end, dtype]
            peers = {peer: [*script, peer, *arguments] for peer in PEERS}
            ours = [bench.once(encode(text, tokenizer, bench.out))]
            seconds, peer = _fastest(bench, peers)
            ours.append(bench.once(encode(text, tokenizer, bench.out)))
            seconds = min(seconds, bench.once(peers[peer]).seconds)
        what = f"`encode` with {family}: fastest peer against ours"
        found = compared(what, seconds, min(run.seconds for run in ours))
        yield replace(found, figures=f"{peer}, {found.figures}")


PROPERTIES = (families,)


def _fastest(bench: Bench, peers: dict[str, Command]) -> tuple[float, str]:
    """A peer is stopped once it has lost. One that cannot load the tokenizer is passed over."""
    finished: list[tuple[float, str]] = []
    for peer, command in peers.items():
        with passing(bench.out):
            run = attempt(command, min(finished)[0] if finished else None)
        if run.outcome == "done":
            finished.append((run.seconds, peer))
    return min(finished)


def _write_slice(corpus: Path, path: Path, end: str) -> None:
    with corpus.open(encoding="utf-8", newline="") as source, path.open("wb") as file:
        while file.tell() < SLICE_BYTES and (text := source.read(1 << 20) + source.readline()):
            file.write(text.replace(END, end).encode())
