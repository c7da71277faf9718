"""What a build would read, found without doing any of its work."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenmill.build.plan import base_model
from tokenmill.build.recipe import Recipe
from tokenmill.corpus.splits import TRAIN
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import Discovery, discover
from tokenmill.sources.preview import DocumentStart, first_documents


class SplitPreview(NamedTuple):
    corpus: str
    split: str  # or "tokenizer_train"
    found: Discovery
    documents: list[DocumentStart]


def preview(recipe: Recipe, only: Sequence[str], runtime: Runtime) -> Iterator[SplitPreview]:
    for notice in recipe.notices:
        runtime.reporter.notice(notice)
    owners = {name: recipe.tokenizer_owner(name) for name in recipe.needed_for(only)}
    bases = {
        owner: base_model(recipe.corpora[owner].tokenizer, recipe.base)
        for owner in dict.fromkeys(owners.values())
    }
    for name, owner in owners.items():
        table, ending = recipe.corpora[name], bases[owner].separator
        named = [(split, split, specs) for split, specs in table.splits.sources.items()]
        if name == owner and table.splits.tokenizer_train:
            named.append(("tokenizer_train", TRAIN, table.splits.tokenizer_train))
        for title, split, specs in named:
            found = discover(
                specs, table.reading, runtime, recipe.base, ending, split=split, is_preview=True
            )
            documents = first_documents(found.sources, ending, runtime)
            yield SplitPreview(name, title, found, documents)
