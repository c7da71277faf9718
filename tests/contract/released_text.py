"""The text behind the pinned hashes. Changing a word here changes every one of them."""

import gzip
import json
import random
from pathlib import Path

EOT = "<|endoftext|>"

_COMMON = "the of and mill river wheel grain it's we'll 7 1848 naïve слово 東京 🙂 f(x) -> ..."


def texts(count, seed=0):
    rng, common = random.Random(seed), _COMMON.split()

    def word():
        if rng.random() < 0.3:
            return "".join(rng.choices("aeioustnrlK", k=rng.randint(2, 8)))
        return rng.choice(common)

    def text():
        gaps = [" ", " ", " ", " ", ", ", ".\n", "  ", "\n\n"]
        return "".join(word() + rng.choice(gaps) for _ in range(rng.randint(5, 120)))

    return [text() for _ in range(count)]


def write_source(path, documents):
    """Writes the documents in the format that the path's ending names."""
    path = Path(path)
    if path.suffix == ".parquet":
        import pyarrow
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"text": documents}), path, row_group_size=500)
        return path
    if ".jsonl" in path.suffixes:
        data = "".join(json.dumps({"text": text}) + "\n" for text in documents).encode()
    else:
        data = "".join(text + EOT for text in documents).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path
