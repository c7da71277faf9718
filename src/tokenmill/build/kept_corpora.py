"""The corpora that `--only` passes over. They stay as they were built, without their sources."""

from collections.abc import Collection
from typing import Any, NamedTuple

from tokenmill.build import saved_recipe
from tokenmill.build.recipe import Recipe
from tokenmill.build.workspace import Workspace
from tokenmill.dataset.manifest import CorpusRecord
from tokenmill.errors import InputError
from tokenmill.runtime.files import read_toml
from tokenmill.runtime.record import FileRecord
from tokenmill.training.record import TokenizerRecord


class KeptCorpora(NamedTuple):
    corpora: dict[str, CorpusRecord]
    tables: dict[str, Any]  # as the saved recipe has them
    tokenizers: dict[str, TokenizerRecord]
    files: dict[str, FileRecord]


def keep_corpora(recipe: Recipe, wanted: Collection[str], space: Workspace) -> KeptCorpora:
    kept, built = KeptCorpora({}, {}, {}, {}), space.previous
    untouched = recipe.corpora.keys() - wanted
    if not built or untouched.isdisjoint(built.corpora):
        return kept
    saved = read_toml(space.output / saved_recipe.PATH)
    tables = saved.get("corpus", {})
    for name in sorted(untouched.intersection(built.corpora)):
        corpus = built.corpora[name]
        folder = built.tokenizer_of(corpus)
        paths = [*corpus.paths(), *(path for path in built.files if path.startswith(f"{folder}/"))]
        files = {path: built.files[path] for path in paths if path not in kept.files}
        tied = [folder.removeprefix("tokenizer/"), *corpus.part_of, *built.parts_of(name)]
        is_current = name in tables and untouched.issuperset(tied)
        if not (is_current and all(files[path].matches(space.output / path) for path in files)):
            raise InputError(f"the corpus {name} is damaged or out of date; rerun without --only")
        kept.corpora[name], kept.tables[name] = corpus, tables[name]
        kept.tokenizers[folder] = built.tokenizers[folder]
        kept.files.update(files)
    return kept
