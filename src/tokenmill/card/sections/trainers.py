"""How to use the copies in other trainers' formats."""

from collections.abc import Iterator

from tokenmill.card.markdown import code, fenced
from tokenmill.card.sections.facts import Facts
from tokenmill.corpus.splits import TRAIN
from tokenmill.training.record import TokenizerRecord


def trainers(facts: Facts) -> Iterator[str]:
    for format, section in (("nanogpt", _nanogpt), ("llmc", _llmc), ("megatron", _megatron)):
        if exports := facts.exports(format):
            name, splits = next(iter(exports.items()))
            split = TRAIN if TRAIN in splits else next(iter(splits))
            folder = facts.manifest.corpora[name].arrays[split].tokenizer
            yield from section(name, splits[split][0], facts.manifest.tokenizers[folder])


def _nanogpt(name: str, path: str, tokenizer: TokenizerRecord) -> Iterator[str]:
    yield "### nanoGPT"
    yield (
        f"The array as bare `uint16`. Copy the files into nanoGPT's `data/{name}/` and train with "
        f"`--dataset={name}`. The vocabulary has {tokenizer.vocab_size:,} entries, where nanoGPT "
        "assumes 50,304. Its `sample.py` decodes as GPT-2, so use this dataset's tokenizer there."
    )
    yield fenced("python", f'nanogpt_tokens = np.memmap(fetch("{path}"), dtype="<u2", mode="r")')


def _llmc(name: str, path: str, tokenizer: TokenizerRecord) -> Iterator[str]:
    is_wide = tokenizer.vocab_size > 1 << 16
    opening = tokenizer.bos or next(iter(tokenizer.special_tokens), None)
    order = f", and {code(opening)} *before* each document" if opening else ""
    readers = (
        "The ids are `uint32`, which only llm.c's `train_llama3.py` reads."
        if is_wide
        else f"The vocabulary has {tokenizer.vocab_size:,} entries: set that in llm.c's source, if "
        "it is not GPT-2's. modded-nanogpt runs unchanged only on GPT-2's own ids."
    )
    yield "### llm.c and modded-nanogpt"
    yield (
        f"Shards with a header of 256 `int32` (magic, version, token count){order}. Their readers "
        f"take a glob such as `{name}_train_*.bin`. {readers}"
    )
    yield fenced(
        "python",
        f'shard = fetch("{path}")\n'
        f'llmc_tokens = np.memmap(shard, dtype="<u{4 if is_wide else 2}", mode="r", offset=1024)',
    )


def _megatron(name: str, path: str, tokenizer: TokenizerRecord) -> Iterator[str]:
    yield "### Megatron-LM"
    yield (
        "An indexed dataset with one sequence for each document, end-of-text last. Fetch both "
        "files, and give Megatron their common prefix as `--data-path`."
    )
    yield fenced(
        "python",
        f'fetch("{path.removesuffix(".bin")}.idx")\n'
        f'data_path = fetch("{path}").removesuffix(".bin")',
    )
