"""The code that a reader runs, which needs only the packages that its first line installs."""

from collections.abc import Iterator

from tokenmill.card.markdown import code, fenced
from tokenmill.card.sections.facts import PLACEHOLDER, Facts
from tokenmill.card.sections.front_matter import configs
from tokenmill.corpus.splits import TRAIN
from tokenmill.tokenized import npy
from tokenmill.units import counted

_FETCH = """\
import numpy as np
from huggingface_hub import hf_hub_download


def fetch(path):
    return hf_hub_download("{repo}", path, repo_type="dataset")


"""
_WHOLE = 'tokens = np.load(fetch("{path}"), mmap_mode="r")'
_SHARDS = """\
def load_shard(index):  # from 0 to {last}; fetched on first use
    return np.load(fetch(f"{prefix}_{{index:05d}}.npy"), mmap_mode="r")


tokens = load_shard(0)"""
_BATCH = '''\
{mask}def get_batch(tokens, batch_size, context_length, rng):
    """Random windows x, and as targets y the same windows one token later."""
    starts = rng.integers(len(tokens) - context_length, size=batch_size)
    windows = tokens[starts[:, None] + np.arange(context_length + 1)]
    x, y = windows[:, :-1].astype(np.int64), windows[:, 1:].astype(np.int64){ignoring}
    return x, y


rng = np.random.default_rng(0)  # once, outside the training loop
x, y = get_batch(tokens, batch_size=32, context_length={context_length}, rng=rng)'''
_IGNORING = """
    y[~mask[starts[:, None] + np.arange(1, context_length + 1)]] = -100  # no target"""
_PACKED = """\
packing = np.load(fetch("{path}")).astype(np.int64)
segments = [tokens[start : start + length] for _, start, length in packing[packing[:, 0] == 0]]"""
_PROMPT = """\
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(fetch("{folder}/tokenizer.json"))
if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
    tokenizer = tokenizer.compile()
prompt = {opening}tokenizer.encode("Once upon a time", add_special_tokens=False).ids

offsets = np.load(fetch("{offsets}"), mmap_mode="r")
document = tokens[offsets[0] : offsets[1]]
text = tokenizer.decode(document[:1000].tolist(), skip_special_tokens=False)"""
_ROWS = """\
from datasets import load_dataset

rows = load_dataset("{repo}", "{config}", split="{split}", streaming=True)
input_ids = next(iter(rows))["input_ids"]"""


def usage(facts: Facts) -> Iterator[str]:
    packages = "numpy huggingface_hub tokenizers" + " datasets" * bool(facts.exports("parquet"))
    yield "## Usage"
    yield fenced("sh", f"pip install {packages}")
    if facts.repo_id is None:
        yield (
            f"Put the dataset's id in place of `{PLACEHOLDER}` (`tokenmill publish` does), or have "
            "`fetch` return a path in this folder."
        )
    yield from _loading(facts)
    yield from _batch(facts)
    yield from _packed(facts)
    yield from _prompt(facts)
    yield from _rows(facts)


def _loading(facts: Facts) -> Iterator[str]:
    first, *others = facts.example.ids
    opening = _WHOLE.format(path=first)
    if others:
        opening = _SHARDS.format(last=len(others), prefix=first.rpartition("_")[0])
    yield fenced("python", _FETCH.format(repo=facts.repo) + opening)
    shards = " The shards, in order, are one stream, and a document may run across two of them."
    yield (
        f"The array is mapped, not read, so it may be larger than memory.{shards * bool(others)} "
        "Give `hf_hub_download` a commit as `revision=` to pin the version."
    )


def _batch(facts: Facts) -> Iterator[str]:
    width = 2 if facts.example.dtype == "uint16" else 4
    loaded = (facts.manifest.files[facts.example.ids[0]].bytes - npy.HEADER_BYTES) // width
    yield "### A batch"
    masked = {"mask": "", "ignoring": ""}
    if facts.example.mask:
        masked["mask"] = f'mask = np.load(fetch("{facts.example.mask[0]}"), mmap_mode="r")\n\n\n'
        masked["ignoring"] = _IGNORING
    yield fenced("python", _BATCH.format(context_length=min(256, loaded - 1), **masked))
    yield (
        "`torch.from_numpy` makes tensors of these. They are drawn with replacement; for epochs "
        "that see each token once, on several ranks and with resuming, [tokenmill](#verification) "
        "has `Batches`."
    )


def _packed(facts: Facts) -> Iterator[str]:
    if packing := facts.example.packing:
        yield "### A packed row"
        if len(facts.example.ids) == 1:
            yield fenced("python", _PACKED.format(path=packing.file))
        yield (
            f"{code(packing.file)} arranges the documents into {packing.summary}. It has the row, "
            "the start in the ids and the length of each segment. With tokenmill, "
            f'`open_dataset("{facts.repo}").examples("{facts.corpora[0]}")` gives these rows as '
            "the `Trainer` of `transformers` takes them."
        )


def _prompt(facts: Facts) -> Iterator[str]:
    folder = facts.example.tokenizer
    tokenizer = facts.manifest.tokenizers[folder]
    opening_ids = [tokenizer.special_tokens[token] for token in tokenizer.opening_tokens]
    opening = f"{opening_ids} + " if opening_ids else ""
    yield "### A prompt, and a document's text"
    yield fenced(
        "python", _PROMPT.format(folder=folder, opening=opening, offsets=facts.example.offsets)
    )
    marks = []
    if facts.example.mask:
        marks.append("Prompt a model that is trained on this through the chat template.")
    elif tokenizer.bos:
        marks.append(f"Each document opens with {code(tokenizer.bos)}, so a prompt should too.")
    if facts.example.separators and not facts.example.mask:
        is_closed = facts.example.separators == facts.example.documents
        end_of_text = code(facts.end_of_text(folder))
        marks.append(
            f"Each document{'' if is_closed else ' but the last'} ends with {end_of_text}."
        )
    yield " ".join(
        [
            *marks,
            "**Ids belong to one tokenizer:** under any other, even one of the same size, an array "
            "or a model trained on it gives nonsense, and no error.",
        ]
    )


def _rows(facts: Facts) -> Iterator[str]:
    default, *_ = every = configs(facts)
    preview = next(config for config in every if config.is_preview)
    sample = (
        f"only the first {counted(facts.stats.preview_rows, 'document')} of each split, cut after "
        f"{facts.stats.preview_tokens:,} tokens"
    )
    if default.is_preview:
        yield "### The Dataset Viewer shows only a preview"
        yield (
            "The Viewer and `datasets.load_dataset` cannot read `.npy`. Their config "
            f"{code(preview.name)} holds {sample}. Train on the arrays, not on those rows."
        )
        return
    split = next(iter(default.files))
    yield "### Rows"
    yield fenced("python", _ROWS.format(repo=facts.repo, config=default.name, split=split))
    row = "Each row is one document, with the array's very ids."
    if facts.manifest.corpora[default.name].arrays.get(TRAIN, facts.example).packing:
        row = "Each row is a packed row, padded, with its `labels` and `position_ids`."
    yield f"{row} The config {code(preview.name)} shows text too, but holds {sample}."
