"""A whole build: the corpora, then the card's data, verification, the card and the manifest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tokenmill import __version__, _kernel
from tokenmill.build import recipe as recipes
from tokenmill.build.corpus import Context, CorpusBuild
from tokenmill.build.recipe import CorpusRecipe, Recipe
from tokenmill.build.steps import Steps, key_of
from tokenmill.build.workspace import Workspace
from tokenmill.dataset import Dataset
from tokenmill.errors import InputError, VerificationError, nearest
from tokenmill.manifest import FORMAT_VERSION, CorpusRecord, Manifest, TokenizerRecord
from tokenmill.runtime import Runtime
from tokenmill.verify import findings


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest
    reused: list[str]
    changed: bool


def build(
    recipe: Recipe,
    space: Workspace,
    runtime: Runtime,
    *,
    only: Sequence[str] = (),
    verify: bool = True,
    full: bool = False,
) -> Outcome:
    steps = Steps(space, runtime)
    context = Context(recipe.base, space, steps, runtime)
    try:
        recipe, manifest = _build_corpora(recipe, only, context)
        manifest = _Finisher(manifest, context).run(recipe, verify, full)
    except Exception:
        steps.settle()
        raise
    changed = space.commit(manifest, steps.locate, runtime.reporter)
    return Outcome(manifest, [name for name in steps.reused if name != "recipe"], changed)


def _select(recipe: Recipe, only: Sequence[str], built: Sequence[str]) -> list[str]:
    """The corpora named, with those that a shared tokenizer ties to them."""
    for name in only:
        if name not in recipe.corpora:
            raise InputError(
                f"--only: the recipe has no corpus {name!r}; {nearest(name, recipe.corpora)}"
            )
    owners = {recipe.tokenizer_owner(name) for name in only or recipe.corpora}
    wanted = {*(only or recipe.corpora), *owners, *built}
    return [
        name for name in recipe.corpora if name in wanted and recipe.tokenizer_owner(name) in owners
    ]


def _build_corpora(
    recipe: Recipe, only: Sequence[str], context: Context
) -> tuple[Recipe, Manifest]:
    """Returns the recipe of what the folder will hold, and a manifest without its files."""
    previous, steps = context.space.previous, context.steps
    built = list(previous.corpora) if previous else []
    names = _select(recipe, only, built)
    jobs: dict[str, CorpusBuild] = {}
    for name in sorted(names, key=lambda name: recipe.tokenizer_owner(name) != name):
        jobs[name] = CorpusBuild(
            name, recipe.corpora[name], context, jobs.get(recipe.tokenizer_owner(name))
        )

    tokenizers, corpora, tables = {}, {}, dict(recipe.corpora)
    for name, job in jobs.items():
        if job.owner is job:
            tokenizers[job.folder] = job.tokenizer()
        corpora[name] = job.arrays()
        steps.wait(f"tokenizer {job.owner.name}")
        steps.discard(f"counts {name}")

    for name in [name for name in built if name in recipe.corpora and name not in jobs]:
        tables[name], corpora[name], kept = _keep(name, set(recipe.corpora) - set(jobs), context)
        tokenizers |= kept

    order = [name for name in recipe.corpora if name in corpora]
    manifest = Manifest(
        FORMAT_VERSION,
        _kernel.UNICODE_VERSION,
        recipe.about,
        verified=False,
        tokenizers=dict(sorted(tokenizers.items())),
        corpora={name: corpora[name] for name in order},
        steps={},
        files={},
    )
    return replace(recipe, corpora={name: tables[name] for name in order}), manifest


def _keep(
    name: str, untouched: set[str], context: Context
) -> tuple[CorpusRecipe, CorpusRecord, dict[str, TokenizerRecord]]:
    """A corpus that --only passes over, as it was built: its recipe, record and tokenizer."""
    previous = context.space.previous
    stored = recipes.read_recipe(str(context.space.output / recipes.PATH), {})
    is_current = name in stored.corpora and stored.tokenizer_owner(name) in untouched
    if not (previous and is_current and context.steps.keep(name)):
        raise InputError(f"the corpus {name} is damaged or out of date; rerun without --only")
    record = previous.corpora[name]
    folder = record.arrays["train"].tokenizer
    return stored.corpora[name], record, {folder: previous.tokenizers[folder]}


class _Finisher:
    """The steps that concern the dataset as a whole."""

    def __init__(self, manifest: Manifest, context: Context) -> None:
        self._manifest, self._context = manifest, context
        self._space, self._steps, self._runtime = context.space, context.steps, context.runtime

    def run(self, recipe: Recipe, verify: bool, full: bool) -> Manifest:
        steps, manifest = self._steps, self._manifest
        # First, since it needs no hashes and so runs beside the hashing of the arrays.
        data_key = key_of(__version__, list(manifest.corpora), steps.keys("tokenizer", "encode"))
        steps.run("statistics", lambda: data_key, bool, True, self._write_card_data)
        self._context.models.clear()  # verification trusts only the files

        data = {
            path: record
            for path, record in steps.records()[1].items()
            if path.startswith("tokenize")
        }
        checked = [(corpus.arrays, corpus.expect) for corpus in manifest.corpora.values()]
        keys = {
            mode: key_of(mode, data, checked, manifest.tokenizers)
            for mode in ("full", "sample", "none")
        }
        # An earlier verification of the same files stands, if it went at least as far.
        mode = "full" if full else "sample" if verify else "none"
        enough = list(keys)[: list(keys).index(mode)]
        is_covered = any(steps.reuse("verify", keys[other]) for other in enough)
        if not is_covered:
            self._write("verify", findings.PATH, keys[mode], lambda: self._report(mode))
        self._manifest = replace(manifest, verified=is_covered or mode != "none")

        self._write("recipe", recipes.PATH, key_of(recipe.to_bytes()), recipe.to_bytes)
        self._write(
            "card", "README.md", key_of(__version__, self._dataset().manifest), self._readme
        )
        return self._dataset().manifest

    def _dataset(self) -> Dataset:
        records, files = self._steps.records()
        return Dataset(replace(self._manifest, steps=records, files=files), self._steps.locate)

    def _write(self, name: str, path: str, key: str, content: Callable[[], bytes]) -> None:
        def make() -> tuple[bool, list[str]]:
            data = content()
            self._space.staged(path).write_bytes(data)
            return True, [path]

        self._steps.run(name, lambda: key, bool, True, make)

    def _write_card_data(self) -> tuple[bool, list[str]]:
        from tokenmill.card.writing import write_card_data

        with self._runtime.reporter.stage("statistics", 1, "card"):
            return True, write_card_data(
                Dataset(self._manifest, self._steps.locate),
                self._context.model_in,
                self._space.stage,
                self._runtime,
            )

    def _report(self, mode: str) -> bytes:
        if mode == "none":
            return findings.Report.skipped().to_bytes()
        from tokenmill.verify.checks import UnexpectedError, verify

        try:
            return verify(
                self._dataset(), self._runtime, full=mode == "full", hashes=False
            ).to_bytes()
        except VerificationError as error:
            if not isinstance(error, UnexpectedError):
                self._steps.distrust()
            raise

    def _readme(self) -> bytes:
        from tokenmill.card.readme import render_readme

        return render_readme(self._dataset()).encode()
