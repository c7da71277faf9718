"""What a build would read and make of it, found without doing any of its work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple

from tokenmill.build.plan import base_model
from tokenmill.build.recipe import Recipe
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.splits import TRAIN
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.checks import refuse_absent_separator, refuse_spelled_specials
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.endings import ARCHIVES
from tokenmill.sources.objects import OBJECT_PREFIX
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.units import counted, format_size, printable

_DOCUMENTS, _CHARACTERS, _MOST_ROWS = 3, 300, 20
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class SourcePreview:
    name: str
    format: str
    size: int | None  # unknown for Python's rows, of which only the first are taken
    files: int


@dataclass(frozen=True)
class LeftOutFile:
    name: str
    reason: str


@dataclass(frozen=True)
class DocumentPreview:
    source: str
    start: str | None  # this and `end`: the tokens around it in the array
    text: str
    is_cut: bool
    end: str | None


@dataclass(frozen=True)
class SplitPreview:
    corpus: str
    split: str  # or "tokenizer_train"
    sources: list[SourcePreview] = field(default_factory=list)
    left_out: list[LeftOutFile] = field(default_factory=list)
    documents: list[DocumentPreview] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class DryRun:
    """It prints as a tree."""

    texts: list[SplitPreview]  # of each split that has sources
    held_out: dict[str, dict[str, float]]  # by corpus: the share of each other split
    mixtures: dict[str, dict[str, float]]  # the weight of each one's parts

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.lines()))

    def lines(self) -> Iterator[str]:
        for name, shares in self.held_out.items():
            splits = [_split_node(each) for each in self.texts if each.corpus == name]
            weights = self.mixtures.get(name, {})
            splits += [_Node(f"{part}, with the weight {weights[part]:g}") for part in weights]
            splits += [
                _Node(f"{split}: {100 * share:g}% of the documents of train")
                for split, share in shares.items()
            ]
            yield from _Node(name, splits).lines()


def preview(recipe: Recipe, only: Sequence[str], runtime: Runtime) -> DryRun:
    for notice in recipe.notices:
        runtime.reporter.notice(notice)
    for name, rows in runtime.objects.items():
        if isinstance(rows, Iterator):
            runtime.reporter.notice(f"the dry run uses up the first rows of the iterator {name}")
    owners = {name: recipe.tokenizer_owner(name) for name in recipe.needed_for(only)}
    bases = {
        owner: base_model(recipe.corpora[owner].tokenizer, recipe.base)
        for owner in dict.fromkeys(owners.values())
    }
    result = DryRun([], {}, {})
    for name, owner in owners.items():
        table, base, texts = recipe.corpora[name], bases[owner], dict[str, Corpus]()
        if table.mix:
            result.mixtures[name] = table.mix.mix
        else:
            table, texts = table.find_splits(base, recipe.base, runtime, is_preview=True)
        result.held_out[name] = {} if table.mix else table.splits.fractions
        if name == owner and (specs := table.splits.tokenizer_train):
            text = table.find(TRAIN, specs, base, recipe.base, runtime, is_preview=True)
            texts["tokenizer_train"] = text
        result.texts.extend(_split(name, split, texts[split], base, runtime) for split in texts)
    return result


def _split(name: str, split: str, text: Corpus, model: Model, runtime: Runtime) -> SplitPreview:
    boundaries, runtime = Boundaries.of(Coder(model)), replace(runtime, block_bytes=_BLOCK_BYTES)
    # A remote archive would have to be fetched whole.
    readable = [source for source in text.sources if source.format not in ARCHIVES]
    refuse_spelled_specials(readable[:1], boundaries, runtime)
    if split == TRAIN:
        refuse_absent_separator(readable)
    files = (file for source in readable for file in source.files)
    documents = (_documents(file, text.is_alone, boundaries, runtime) for file in files)
    sources = [
        SourcePreview(
            source.name,
            ", ".join(filter(None, (source.format, source.compression))),
            None if source.name.startswith(OBJECT_PREFIX) else source.size,
            len(source.files),
        )
        for source in text.sources
    ]
    left_out = [LeftOutFile(*file) for file in text.left_out]
    first = list(islice(chain.from_iterable(documents), _DOCUMENTS))
    if not first and readable == text.sources:
        raise text.empty()
    return SplitPreview(name, split, sources, left_out, first)


def _documents(
    source: Source, is_alone: bool, boundaries: Boundaries, runtime: Runtime
) -> Iterator[DocumentPreview]:
    model, piece = boundaries.model, replace(whole(source), is_alone=is_alone)
    for read in Reader([piece], runtime).blocks(boundaries):
        block = read.take()
        if block.rendered is not None:
            for text in (row.text.decode() for row in block.rendered):
                yield DocumentPreview(
                    source.name, None, text[:_CHARACTERS], len(text) > _CHARACTERS, None
                )
            continue
        for document in range(block.continues, len(block)):
            with block.decoding():
                text = block.text[slice(*block.span(document))].decode()
            is_open = document == len(block.ends) // 8
            is_last = is_open and bool(block.log["open_ends"])  # and nothing is added to it
            is_cut = len(text) > _CHARACTERS or (is_open and not is_last)
            end = None if is_last else model.separator
            yield DocumentPreview(source.name, model.bos, text[:_CHARACTERS], is_cut, end)
        if block.is_open and not block.ends:  # the next document may be far off
            return


class _Node(NamedTuple):
    title: str
    children: Sequence["_Node"] = ()

    def lines(self) -> Iterator[str]:
        yield self.title
        for number, child in enumerate(self.children, 1):
            first, rest = ("└─ ", "   ") if number == len(self.children) else ("├─ ", "│  ")
            yield from ((rest if i else first) + line for i, line in enumerate(child.lines()))


def _split_node(split: SplitPreview) -> _Node:
    sources, sizes = split.sources, [source.size for source in split.sources]
    title = f"{split.split}: {counted(sum(source.files for source in sources), 'file')}"
    if None in sizes:
        title = split.split
    else:
        title += f", {format_size(sum(filter(None, sizes)))}"
    tables: dict[str, Sequence[Sequence[str]]] = {
        "sources": [
            (s.name, *(("rows", "") if s.size is None else (s.format, format_size(s.size))))
            for s in sources
        ],
        "left out": [(file.name, file.reason) for file in split.left_out],
        "first documents": [
            (d.source, " ".join(filter(None, (d.start, repr(d.text) + "..." * d.is_cut, d.end))))
            for d in split.documents
        ],
    }
    return _Node(title, [_Node(name, _rows(rows)) for name, rows in tables.items() if rows])


def _rows(rows: Sequence[Sequence[str]]) -> list[_Node]:
    shown = rows[:_MOST_ROWS]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    nodes = [_Node("  ".join(map(str.ljust, row, widths)).rstrip()) for row in shown]
    more = len(rows) - len(shown)
    return [*nodes, _Node(f"and {more:,} more, which --json lists")] if more else nodes
