"""One job by one peer, through the fastest calls that it offers. Runs under the peers' Python.

    peers.py train PEER CORPUS VOCAB_SIZE
    peers.py encode PEER CORPUS TOKENIZER_JSON OUT_NPY [END_TOKEN DTYPE]
    peers.py build CORPUS VOCAB_SIZE OUT_NPY
    peers.py extend TOKENIZER_JSON CORPUS VOCAB_SIZE OUT_JSON
    peers.py short TOKENIZER_JSON TEXT --json
    peers.py many TOKENIZER_JSON CORPUS --json
    peers.py versions

A peer imports only its own library, and its trainer is not made to save what it has learnt.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

END = "<|endoftext|>"
GPT2_SPLIT = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
PEERS = "gigabpe gigatoken ffbpe rustbpe snaptokens fastokens tokenizers tiktoken rensa datatrove"
PEERS += " bpe-continue"


class Job(NamedTuple):
    corpus: str
    out: str
    end: str = END
    dtype: str = "uint16"


def documents(corpus: str) -> Iterator[str]:
    for batch in batches(corpus):
        yield from batch


def batches(corpus: str, end: str = END) -> Iterator[list[str]]:
    """The texts between separators. The last is what follows the last separator, even if empty."""
    unfinished = b""
    with open(corpus, "rb") as file:
        while more := file.read(max(8 << 20, len(unfinished))):
            texts = (unfinished + more).split(end.encode())
            unfinished = texts.pop()
            yield [text.decode() for text in texts]
    yield [unfinished.decode()]


def alphabet() -> list[str]:
    """GPT-2's character for each byte."""
    spare = iter(range(256, 512))
    return [c if c.isprintable() and c != " " else chr(next(spare)) for c in map(chr, range(256))]


def train(peer: str, corpus: str, vocab_size: str) -> Any:
    library, size = __import__(peer), int(vocab_size)
    match peer:
        case "gigabpe":
            return library.train_bpe([corpus], size, special_tokens=[END], pretokenizer="bytelevel")
        case "gigatoken":
            return library.train_bpe(corpus, size, [END], separator=END.encode())
        case "ffbpe":
            return library.train_bpe(documents(corpus), vocab_size=size, special_tokens=[END])
        case "rustbpe":  # it has no special tokens, so one entry fewer gives as many merges
            trainer = library.Tokenizer()
            return trainer.train_from_iterator(documents(corpus), size - 1, 256, GPT2_SPLIT)
    sys.exit(f"{peer} has no trainer here")


def encode(
    peer: str, corpus: str, tokenizer_json: str, out: str, end: str = END, dtype: str = "uint16"
) -> None:
    library, job = __import__(peer), Job(corpus, out, end, dtype)
    match peer:
        case "gigatoken":
            encode_with_gigatoken(library.Tokenizer(tokenizer_json), job)
        case "snaptokens" | "fastokens":
            encode_flat(library.Tokenizer.from_file(tokenizer_json), job)
        case "tokenizers":
            coder = library.Tokenizer.from_file(tokenizer_json).compile()
            encode_batch = partial(coder.encode_batch, add_special_tokens=False)
            end_id = encode_batch([end])[0].ids[0]
            encode_by_batch(lambda texts: (e.ids for e in encode_batch(texts)), end_id, job)
        case "tiktoken":
            coder = tiktoken_encoding(tokenizer_json)
            encode_by_batch(coder.encode_ordinary_batch, coder.eot_token, job)
        case _:
            sys.exit(f"{peer} has no encoder here")


def encode_with_gigatoken(tokenizer: Any, job: Job) -> None:
    import awkward  # type: ignore[import-not-found]
    import gigatoken  # type: ignore[import-not-found]
    import numpy as np

    readers = {"parquet": gigatoken.ParquetFileSource, "jsonl": gigatoken.JsonlFileSource}
    reader = readers.get(job.corpus.rpartition(".")[2], gigatoken.TextFileSource)
    ragged = tokenizer.encode_files(reader([job.corpus]))
    np.save(job.out, awkward.to_numpy(awkward.flatten(ragged)).astype(job.dtype, copy=False))


def encode_flat(tokenizer: Any, job: Job) -> None:
    import numpy as np

    end, pieces = tokenizer.token_to_id(job.end), []
    for texts in filter(None, batches(job.corpus, job.end)):
        ids, offsets = tokenizer.encode_batch_flat(texts)
        narrow = np.frombuffer(ids, np.uint32).astype(job.dtype, copy=False)
        pieces.append(np.insert(narrow, np.frombuffer(offsets, np.int64)[1:], end))
    np.save(job.out, np.concatenate(pieces)[:-1])


def encode_by_batch(encode_batch: Callable[[list[str]], Iterable[Any]], end: int, job: Job) -> None:
    import numpy as np

    separator, pieces = np.array([end], job.dtype), []
    for texts in batches(job.corpus, job.end):
        for ids in encode_batch(texts):
            pieces += [np.asarray(ids, job.dtype), separator]
    np.save(job.out, np.concatenate(pieces[:-1]))


def tiktoken_encoding(tokenizer_json: str) -> Any:
    import tiktoken

    with open(tokenizer_json, "rb") as file:
        ids = json.load(file)["model"]["vocab"]
    specials = {END: ids.pop(END)}
    to_latin1 = {ord(char): byte for byte, char in enumerate(alphabet())}
    ranks = {token.translate(to_latin1).encode("latin-1"): i for token, i in ids.items()}
    return tiktoken.Encoding(
        "bench", pat_str=GPT2_SPLIT, mergeable_ranks=ranks, special_tokens=specials
    )


def build(corpus: str, vocab_size: str, out: str) -> None:
    """gigatoken trains, then encodes. Its encoder takes the result only as a tokenizer.json."""
    import gigatoken

    vocab, merges = train("gigatoken", corpus, vocab_size)
    chars = alphabet()
    spelled = {token: token.decode("latin-1").translate(chars) for token in vocab.values()}
    ids = {spelled[token]: i for i, token in vocab.items()}
    end = {"id": ids[END], "content": END, "special": True, "single_word": False}
    end |= {"lstrip": False, "rstrip": False, "normalized": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    pairs = [[spelled[left], spelled[right]] for left, right in merges]
    layout = {
        "version": "1.0",
        "added_tokens": [end],
        "pre_tokenizer": byte_level | {"use_regex": True},
        "decoder": byte_level | {"use_regex": True},
        "model": {"type": "BPE", "vocab": ids, "merges": pairs},
    }
    encode_with_gigatoken(gigatoken.Tokenizer.from_json(json.dumps(layout)), Job(corpus, out))


def extend(tokenizer_json: str, corpus: str, vocab_size: str, out: str) -> None:
    """Through Python, since bpe-continue's own command fails under `tokenizers` 1.x."""
    from bpe_continue import continue_training  # type: ignore[import-not-found]

    size = int(vocab_size)
    continue_training(tokenizer_json, vocab_size=size, files=corpus, show_progress=False).save(out)


def short(tokenizer_json: str, text: str) -> None:
    from calls import print_seconds

    coder = tiktoken_encoding(tokenizer_json)
    print_seconds(call=lambda: coder.encode_ordinary(text))


def many(tokenizer_json: str, corpus: str) -> None:
    import tokenizers
    from calls import print_seconds, short_texts

    coder, texts = tokenizers.Tokenizer.from_file(tokenizer_json).compile(), short_texts(corpus)
    print_seconds(call=lambda: [encoding.ids for encoding in coder.encode_batch(texts)])


def versions() -> None:
    from importlib.metadata import version

    print(json.dumps({peer: version(peer) for peer in PEERS.split()}))


if __name__ == "__main__":
    job, *arguments = (argument for argument in sys.argv[1:] if argument != "--json")
    globals()[job](*arguments)
