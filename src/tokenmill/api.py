"""Building, verifying and publishing a dataset. The command line calls these too."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from tokenmill import options
from tokenmill.build.arguments import Arguments
from tokenmill.build.recipe import ABOUT_KEYS, choose_recipe
from tokenmill.build.tables import CORPUS_KEYS
from tokenmill.corpus.splits import Splits
from tokenmill.dataset.dataset import Dataset, FolderFiles, Location, open_dataset
from tokenmill.dataset.manifest import NewerFormatError
from tokenmill.errors import InputError, VerificationError
from tokenmill.runtime.files import refuse_address
from tokenmill.runtime.progress import Reporter, reporter_for
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.runtime.workdir import work_folder
from tokenmill.sources.objects import specs_of
from tokenmill.verify.report import Report

if TYPE_CHECKING:
    from tokenmill.build.dry_run import DryRun
    from tokenmill.build.publish import Publication


@dataclass(frozen=True, repr=False)
class BuiltDataset(Dataset):
    """A dataset, with what the build that has just ended did to it. It serves as its folder."""

    folder: Path
    reused: list[str]  # the names of the steps that an earlier run had done
    changed: bool
    replaced_tokenizers: dict[str, Path]  # where each is kept, by the folder that it had
    publication: "Publication | None"

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


@overload
def build_dataset(
    output: Location, recipe: Any = (), *, dry_run: Literal[False] = False, **keywords: Any
) -> BuiltDataset: ...
@overload
def build_dataset(
    output: Location, recipe: Any = (), *, dry_run: Literal[True], **keywords: Any
) -> "DryRun": ...
@overload
def build_dataset(
    output: Location, recipe: Any = (), *, dry_run: bool, **keywords: Any
) -> "BuiltDataset | DryRun": ...
def build_dataset(
    output: Location,
    recipe: Any = (),
    *,
    name: str | None = None,
    only: str | Sequence[str] | None = None,
    dry_run: bool = False,
    no_verify: bool = False,
    full: bool = False,
    force: bool = False,
    publish: str | None = None,
    public: bool = False,
    private: bool = False,
    progress: bool | Reporter = True,
    **keywords: Any,
) -> "BuiltDataset | DryRun":
    """Builds and verifies a dataset in the folder `output`, redoing only what has changed.

    Give a recipe, as a path or a dict, or `train` with `vocab_size` or `tokenizer`. Each key of a
    recipe is a keyword, and so is each flag of `tokenmill build`. A source may also be rows: a
    `datasets.Dataset`, an Arrow table or an iterable of dicts. `tokenizer` may be a `Tokenizer`.
    """
    from tokenmill.build.build import build
    from tokenmill.build.workspace import open_workspace

    resources = options.keys_of(Runtime)
    options.check_keywords("build_dataset", keywords, ABOUT_KEYS | CORPUS_KEYS | resources)
    folder, reporter = Path(output).expanduser(), reporter_for(progress)
    refuse_address(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the dataset, and text as --train")
    settings = {
        key: value for key, value in keywords.items() if options.key_name(key) not in resources
    }
    wanted = [only] if isinstance(only, str) else only or ()
    if no_verify and full:
        raise InputError("give --no-verify or --full, not both")
    if publish and no_verify:
        raise InputError("an unverified dataset cannot be published; drop --no-verify")
    if not publish and (public or private):
        raise InputError("--public and --private go with --publish")

    with work_folder(None) as temporary:
        arguments = Arguments(temporary)
        chosen = choose_recipe(arguments.recipe(recipe), name, arguments.table(settings))
        runtime = options.make(
            Runtime,
            keywords,
            scratch=temporary,
            reporter=reporter,
            output=folder,
            objects=arguments.objects,
        )
        if dry_run:
            from tokenmill.build.dry_run import preview

            return preview(chosen, wanted, runtime)
        if publish:
            from tokenmill.build.publish import check_destination

            check_destination(
                publish, chosen.corpora, chosen.about, reporter, public=public, private=private
            )
        with open_workspace(folder) as space:
            outcome = build(
                chosen,
                space,
                replace(runtime, scratch=space.scratch, output=space.output),
                only=wanted,
                depth="full" if full else "none" if no_verify else "sample",
                is_for_hub=bool(publish),
                force=force,
            )
    publication = None
    if publish:
        publication = publish_dataset(
            folder, publish, public=public, private=private, progress=reporter
        )
    files = FolderFiles(folder.absolute(), outcome.manifest)
    return BuiltDataset(
        outcome.manifest,
        files.locate,
        files.folder,
        outcome.reused,
        outcome.changed,
        outcome.replaced_tokenizers,
        publication,
    )


def verify_dataset(
    location: Location,
    *,
    revision: str | None = None,
    full: bool = False,
    retrain: bool = False,
    train: Any = None,
    only: str | None = None,
    progress: bool | Reporter = True,
    **keywords: Any,
) -> Report:
    """Checks a folder or "USER/REPO", and gives the report. A failed check raises an error."""
    from tokenmill.verify.checks import verify

    options.check_keywords("verify_dataset", keywords, options.keys_of(Runtime))
    if (train is not None or only) and not retrain:
        raise InputError("--train and --only go with --retrain")
    reporter = reporter_for(progress)
    try:
        dataset = open_dataset(location, revision=revision, progress=reporter)
    except InputError as error:
        # A folder with a damaged manifest, or none, has failed a check: the call was right.
        is_folder = Path(location).expanduser().is_dir()
        if is_folder and revision is None and not isinstance(error, NewerFormatError):
            raise VerificationError(error.message) from None
        raise
    with open_runtime(keywords, reporter) as runtime:
        report = verify(dataset, runtime, full=full)
        if retrain:
            from tokenmill.build.merge_check import check_merges

            specs = options.make(Splits, {"train": specs_of(train, "train", runtime.objects)}).train
            check_merges(dataset, specs, only, report, runtime)
    return report


def publish_dataset(
    folder: Location,
    repo_id: str,
    *,
    public: bool = False,
    private: bool = False,
    revision: str | None = None,
    tag: str | None = None,
    message: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: bool | Reporter = True,
) -> "Publication":
    """Publishes a built folder to the Hub, as one commit that holds only what changed.

    A new repository is private, unless `public` is given.
    """
    from tokenmill.build.publish import publish
    from tokenmill.hub.compat import without_progress_bars

    reporter = reporter_for(progress)
    # Only the client knows how far an upload is, so its own bars show that.
    with nullcontext() if reporter.shows_progress else without_progress_bars():
        return publish(
            Path(folder).expanduser(),
            repo_id,
            reporter,
            public=public,
            private=private,
            revision=revision,
            tag=tag,
            message=message,
            dry_run=dry_run,
            force=force,
        )
