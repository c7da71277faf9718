"""The processes that `selection.py` times. The peers start from raw text or rows.

python bench/selection_probes.py rensa|datatrove CORPUS FOLDER
python bench/selection_probes.py gopher ROWS FOLDER
python bench/selection_probes.py short COUNT FILE
"""

import json
import os
import random
import re
import sys
import time
from collections.abc import Iterator
from functools import cache
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

EOT = "<|endoftext|>"
CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7a3]+")


def documents(corpus: Path) -> Iterator[str]:
    with corpus.open(encoding="utf-8", newline="") as file:
        rest = ""
        while chunk := file.read(1 << 22):
            *whole, rest = (rest + chunk).split(EOT)
            yield from whole
        if rest.strip():
            yield rest


def rensa(corpus: Path, folder: Path) -> None:
    """By its calls for batches, which use all cores. No candidate is confirmed."""
    from rensa import RMinHash, RMinHashLSH

    def shingles(text: str) -> list[str]:
        if not text.isascii():  # each of these characters is a word
            text = CJK.sub(lambda run: f" {' '.join(run[0])} ", text)
        words = text.lower().split()
        return list(map(" ".join, zip(*(words[i:] for i in range(5)), strict=False))) or [text]

    index, texts, flags = RMinHashLSH(0.8, 128, 16), documents(corpus), list[bool]()
    while batch := list(map(shingles, islice(texts, 256))):
        digests = RMinHash.digest_matrix_from_token_sets(batch, 128, 42)
        flags += index.insert_matrix_and_query_duplicate_flags(digests, len(flags))
    (folder / "copies").write_bytes(bytes(flags))


def datatrove(corpus: Path, folder: Path) -> None:
    """Its four stages at their defaults, on all cores. The kept documents are not written."""
    from datatrove.data import Document
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash

    def read(data: object, rank: int = 0, world_size: int = 1) -> Iterator[Any]:
        for number, text in islice(enumerate(documents(corpus)), rank, None, world_size):
            yield Document(text, str(number))

    cores = _cores()
    signatures, buckets, copies = (str(folder / name) for name in "sbc")
    stages = [
        ([read, minhash.MinhashDedupSignature(signatures)], cores),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, copies)], 1),
        ([read, minhash.MinhashDedupFilter(copies)], cores),
    ]
    for number, (pipeline, tasks) in enumerate(stages):
        logs, workers = str(folder / f"log{number}"), min(tasks, cores)
        LocalPipelineExecutor(pipeline, tasks, workers, logs, start_method="fork").run()


def gopher(rows: Path, folder: Path) -> None:
    """datatrove's three filters at their defaults, on all cores. It writes the seconds taken."""
    _passes_rules(json.dumps({"text": "This loads the splitter of words."}))
    with rows.open(encoding="utf-8") as lines, get_context("fork").Pool(_cores()) as pool:
        start = time.perf_counter()
        list(pool.imap(_passes_rules, lines, 16))
        (folder / "seconds").write_text(str(time.perf_counter() - start))


def _passes_rules(line: str) -> bool:
    from datatrove.data import Document

    document = Document(json.loads(line)["text"], "")
    return all(rule.filter(document) is True for rule in _rules())


@cache
def _rules() -> list[Any]:
    from datatrove.pipeline import filters

    kinds = (
        filters.GopherQualityFilter,
        filters.GopherRepetitionFilter,
        filters.FineWebQualityFilter,
    )
    return [kind() for kind in kinds]


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def short(count: int, path: Path) -> None:
    """Documents of ten words, of which one in ten is a copy of an earlier one."""
    import numpy

    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=2 + i % 6)) for i in range(20_000)]
    phrases = [" ".join(rng.choices(words, k=5)) for _ in range(100_003)]
    firsts = numpy.array([f"{phrase} " for phrase in phrases], object)
    seconds = numpy.array([f"{phrase}.{EOT}" for phrase in phrases], object)
    generator = numpy.random.default_rng(0)
    with path.open("w") as file:
        for start in range(0, count, 100_000):
            seeds = numpy.arange(start, min(start + 100_000, count))
            seeds[9::10] = generator.integers(seeds[9::10])
            first, second = divmod(seeds * 2_654_435_761 % len(phrases) ** 2, len(phrases))
            file.write("".join(firsts[first] + seconds[second]))


if __name__ == "__main__":
    name, given, place = sys.argv[1:]
    if name == "short":
        short(int(given), Path(place))
    else:
        {"rensa": rensa, "datatrove": datatrove, "gopher": gopher}[name](Path(given), Path(place))
