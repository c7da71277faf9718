"""What a build would read, found without doing any of its work."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenmill.build.pipeline import wanted_corpora
from tokenmill.build.plan import base_model
from tokenmill.build.recipe import Recipe
from tokenmill.corpus.look import Look, look
from tokenmill.corpus.rules import TRAIN
from tokenmill.runtime.resources import Runtime


class Text(NamedTuple):
    corpus: str
    split: str  # or "tokenizer_train"
    seen: Look


def texts(recipe: Recipe, only: Sequence[str], runtime: Runtime) -> Iterator[Text]:
    for notice in recipe.notices:
        runtime.reporter.notice(notice)
    owners = {name: recipe.tokenizer_owner(name) for name in wanted_corpora(recipe, only)}
    bases = {
        owner: base_model(recipe.corpora[owner].tokenizer, recipe.base)
        for owner in dict.fromkeys(owners.values())
    }
    for name, owner in owners.items():
        table = recipe.corpora[name]
        named = [(split, split, specs) for split, specs in table.splits.sources.items()]
        if name == owner and table.splits.tokenizer_train:
            named.append(("tokenizer_train", TRAIN, table.splits.tokenizer_train))
        for title, split, specs in named:
            seen = look(specs, table.reading, runtime, recipe.base, bases[owner].separator, split)
            yield Text(name, title, seen)
