"""The benchmark's steps that need much memory or a library, each in a process of its own.

probes.py pack KIND CORPUS OUT
probes.py scored KIND CORPUS BYTES OUT
probes.py shards KIND CORPUS BYTES FOLDER
probes.py digest IDS_NPY
probes.py unpack KIND FILE
probes.py cliff KIND BYTES OUT
probes.py short TOKENIZER TEXT --json
probes.py many TOKENIZER CORPUS --json
"""

import base64
import gzip
import hashlib
import json
import os
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from calls import print_seconds, short_texts
from peers import END, documents
from peers import batches as document_batches

_BLOCK = 1 << 20
_SHORT_ROW = 350  # characters
_END_ID = 256
_HANZI = [chr(0x4E00 + i) for i in range(5000)]
_ZIPF = [1 / rank for rank in range(1, len(_HANZI) + 1)]

CLIFFS: dict[str, Callable[[random.Random], bytes]] = {  # each gives the next part of its text
    "one letter": lambda rng: b"a" * 10_000,
    "spaces": lambda rng: b" " * 10_000,
    "digits": lambda rng: b"%01000d" % rng.randrange(10**1000),
    "base64": lambda rng: base64.b64encode(rng.randbytes(7_500)),
    "Chinese": lambda rng: "".join(rng.choices(_HANZI, _ZIPF, k=10_000)).encode(),
}


def cliff(kind: str, size: str, out: str) -> None:
    rng = random.Random(0)
    with open(out, "wb") as file:
        file.write(b"A word first, as a blank file is refused. ")
        while file.tell() < int(size):
            file.write(CLIFFS[kind](rng))


def pack(kind: str, corpus: str, out: str) -> None:
    if kind == "gz":
        with open(corpus, "rb") as plain, gzip.open(out, "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)
    elif kind == "jsonl":
        with open(out, "w", encoding="utf-8") as file:
            for text in filter(None, documents(corpus)):
                print(json.dumps({"text": text}, ensure_ascii=False), file=file)
    else:
        import pyarrow as pa
        from pyarrow import parquet

        schema = pa.schema({"text": pa.string()})
        with parquet.ParquetWriter(out, schema) as writer:
            for texts in filter(any, document_batches(corpus)):
                writer.write_table(pa.table({"text": texts}, schema))


def _start_of(corpus: str, size: int) -> Iterator[list[str]]:
    """The documents in about so many bytes, some at a time."""
    for batch in document_batches(corpus):
        if texts := list(filter(str.strip, batch)):
            yield texts
        if (size := size - sum(len(text.encode()) for text in texts)) <= 0:
            return


def scored(kind: str, corpus: str, size: str, out: str) -> None:
    """Text, Snappy Parquet, or JSON Lines of short rows. Each row has a score from 0 to 4."""
    import pyarrow as pa
    from pyarrow import parquet

    batches = _start_of(corpus, int(size))
    if kind == "parquet":
        schema = pa.schema({"text": pa.string(), "score": pa.int64()})
        with parquet.ParquetWriter(out, schema) as writer:
            for texts in batches:
                writer.write_table(
                    pa.table([texts, [len(text) % 5 for text in texts]], schema=schema)
                )
        return
    with open(out, "w", encoding="utf-8", newline="") as file:
        for text in chain.from_iterable(batches):
            if kind == "txt":
                file.write(text + END)
                continue
            rows = (text[start : start + _SHORT_ROW] for start in range(0, len(text), _SHORT_ROW))
            for number, row in enumerate(filter(str.strip, rows)):
                print(json.dumps({"text": row, "score": number % 5}, ensure_ascii=False), file=file)


def shards(kind: str, corpus: str, size: str, folder: str) -> None:
    """As many files of that size as the corpus fills, plain or gzipped."""
    from isal import igzip

    with open(corpus, "rb") as file:
        for number in range(max(os.path.getsize(corpus) // int(size), 1)):
            text = file.read(int(size)) + file.readline()
            Path(folder, f"{number}.{kind}").write_bytes(
                igzip.compress(text) if kind.endswith(".gz") else text
            )


def digest(path: str) -> None:
    """Of an array without its end tokens, which gigatoken does not put after rows."""
    import numpy as np

    ids = np.load(path)
    print(hashlib.sha256(ids[ids != _END_ID]).hexdigest())


def unpack(kind: str, path: str) -> None:
    """Reads the text with ISA-L or Arrow, and does nothing with it."""
    if kind == "gz":
        from isal import igzip

        file = igzip.open(path)  # type: ignore[no-untyped-call]
        blocks = iter(lambda: file.read(_BLOCK), b"")
    elif kind == "jsonl":
        from pyarrow import json as arrow_json

        blocks = arrow_json.open_json(path, arrow_json.ReadOptions(block_size=8 * _BLOCK))
    else:
        from pyarrow import parquet

        blocks = parquet.ParquetFile(path).iter_batches(1024)
    for _ in blocks:
        pass


def short(tokenizer: str, text: str) -> None:
    from tokenmill import Tokenizer

    coder = Tokenizer.load(tokenizer)
    coder.encode(text)  # the first call builds tables
    print_seconds(call=lambda: coder.encode(text))


def many(tokenizer: str, corpus: str) -> None:
    from tokenmill import Tokenizer

    coder, texts = Tokenizer.load(tokenizer), short_texts(corpus)
    print_seconds(call=lambda: coder.encode_batch(texts))


if __name__ == "__main__":
    step, *arguments = (argument for argument in sys.argv[1:] if argument != "--json")
    globals()[step](*arguments)
