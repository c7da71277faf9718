"""Publishing a built folder as one commit that holds only what changed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete
from msgspec import structs

from tokenmill.build import hub_limits
from tokenmill.build.destination import CARD, Destination, refuse_losses
from tokenmill.card.readme import render_readme
from tokenmill.dataset import manifest
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import About, Manifest
from tokenmill.errors import InputError, TokenmillError, VerificationError
from tokenmill.hub.branch import MAIN, Branch, check_name
from tokenmill.hub.cache import Checksum
from tokenmill.hub.client import ask, session
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.workdir import work_folder
from tokenmill.units import format_size
from tokenmill.verify import report


@dataclass(frozen=True)
class Changes:
    """How a folder differs from a commit. Sizes are by path."""

    added: dict[str, int]
    changed: dict[str, int]
    removed: list[str]
    unchanged: int
    warnings: list[str]  # what this breaks for those who use the published dataset

    @property
    def uploads(self) -> dict[str, int]:
        return self.added | self.changed

    @property
    def is_empty(self) -> bool:
        return not (self.uploads or self.removed)


@dataclass(frozen=True)
class Publication:
    repo_id: str
    branch: str
    plan: Changes
    private: bool  # whether the repository is
    commit: str | None = None  # the one that holds the dataset; None after a dry run
    url: str | None = None


@dataclass(frozen=True)
class _LocalFile:
    path: Path
    record: FileRecord

    def equals(self, blob: Checksum | None) -> bool:
        if blob and blob.by_git:
            return blob.matches(self.path)
        return blob == Checksum(self.record.bytes, self.record.sha256)


def check_destination(
    repo_id: str,
    corpora: Collection[str],
    about: About,
    reporter: Reporter,
    *,
    public: bool,
    private: bool,
) -> None:
    """Makes, before a build, the refusals that need no built dataset. It creates nothing."""
    branch = Branch.open(repo_id, None, reporter, public=public, private=private)
    with work_folder(None) as scratch:
        destination = Destination.read(branch.at(branch.name), scratch, force=False)
    refuse_losses(branch.repo_id, destination.losses(corpora, about))


def publish(
    folder: Path,
    repo_id: str,
    reporter: Reporter,
    *,
    public: bool = False,
    private: bool = False,
    revision: str | None = None,
    tag: str | None = None,
    message: str | None = None,
    dry_run: bool = False,
    force: bool = False,
) -> Publication:
    dataset = _publishable(folder)
    if tag is not None:
        check_name(tag, "--tag")
    branch = Branch.open(repo_id, revision, reporter, public=public, private=private)
    if tag == branch.name:
        raise InputError(f"{tag} is the branch's name; choose another --tag")
    _check_hashes(dataset, reporter)
    with work_folder(None) as scratch:
        head = branch.at(branch.name)
        parent = head or branch.at(MAIN)
        destination = Destination.read(parent, scratch, force=force)
        built = dataset.manifest
        files = _as_published(dataset, branch.repo_id, destination, scratch)
        plan = _changes(built, files, destination, parent)
        if not force:
            replaced = [*plan.changed, *plan.removed]
            refuse_losses(branch.repo_id, destination.losses(built.corpora, built.about, replaced))
        if tag and (tagged := branch.at(tag)):
            if tagged != parent or not plan.is_empty:
                raise InputError(
                    f"{branch.repo_id} already has a tag or branch {tag}; choose another --tag"
                )
            tag = None
        if CARD in plan.uploads:
            branch.check_card(files[CARD].path.read_text(encoding="utf-8"))
        if notice := hub_limits.commit_notice(built, len(plan.uploads) + len(plan.removed)):
            reporter.notice(notice)
        if dry_run:
            return Publication(branch.repo_id, branch.name, plan, branch.is_private)
        if not branch.exists:  # only now, so that no refusal leaves an empty repository
            branch = branch.create_repository()
            head, parent = branch.at(branch.name), branch.at(MAIN)
        if not parent:
            raise TokenmillError(f"{branch.repo_id} has no branch {MAIN}; check the repository")
        for warning in plan.warnings:  # now, while the upload can still be stopped
            reporter.notice(warning)
        if not head:
            branch.create(parent)
        message = (message or "").strip() or "Publish with tokenmill"
        result = parent if plan.is_empty else _commit(branch, parent, files, plan, message)
    if tag:
        branch.tag(tag, result)
    url = f"{branch.url}/commit/{result.commit}"
    return Publication(branch.repo_id, branch.name, plan, branch.is_private, result.commit, url)


def _publishable(folder: Path) -> Dataset:
    """The refusals that cost no time."""
    dataset = Dataset.in_folder(folder)
    if not dataset.manifest.verified:
        raise InputError(
            f"{folder} is not verified; if it was built with --no-verify, rerun `tokenmill build` "
            f"without it, which then only verifies, and otherwise see {report.PATH}"
        )
    if obstacle := hub_limits.obstacle(dataset.manifest):
        raise InputError(obstacle)
    for name, record in dataset.manifest.files.items():
        path = dataset.locate(name)
        if not path.is_file() or path.stat().st_size != record.bytes:
            raise _mismatch(path)
    return dataset


def _check_hashes(dataset: Dataset, reporter: Reporter) -> None:
    records = dataset.manifest.files
    with reporter.stage("check files", sum(r.bytes for r in records.values())) as advance:
        for name, record in records.items():
            if not record.matches(dataset.locate(name)):
                raise _mismatch(dataset.locate(name))
            advance(record.bytes)


def _mismatch(path: Path) -> VerificationError:
    problem = "does not match the manifest" if path.exists() else "is in the manifest, but missing"
    return VerificationError(f"{path} {problem}; rerun `tokenmill build`, then publish")


def _as_published(
    dataset: Dataset, repo_id: str, destination: Destination, scratch: Path
) -> dict[str, _LocalFile]:
    """The folder's files, but with a card that names the repository and a manifest to match."""
    card, listing = scratch / "card", scratch / "manifest"
    about = destination.with_kept_licence(dataset.manifest.about)
    licensed = replace(dataset, manifest=structs.replace(dataset.manifest, about=about))
    card.write_bytes(render_readme(licensed, repo_id).encode())
    records = dataset.manifest.files | {CARD: FileRecord.of(card)}
    listing.write_bytes(structs.replace(dataset.manifest, files=records).to_bytes())
    return {name: _LocalFile(dataset.locate(name), record) for name, record in records.items()} | {
        CARD: _LocalFile(card, records[CARD]),
        manifest.PATH: _LocalFile(listing, FileRecord.of(listing)),
    }


def _changes(
    built: Manifest, files: dict[str, _LocalFile], destination: Destination, parent: Snapshot | None
) -> Changes:
    remote = destination.files
    sizes = {
        name: file.record.bytes
        for name, file in sorted(files.items())
        if not file.equals(remote.get(name))
    }
    added = {name: size for name, size in sizes.items() if name not in remote}
    changed = {name: size for name, size in sizes.items() if name in remote}
    removed = sorted(destination.our_files.keys() & remote.keys() - files.keys())
    last = destination.published
    warnings = list(_breakages(last, built, parent)) if last and parent else []
    return Changes(added, changed, removed, len(files) - len(sizes), warnings)


def _breakages(old: Manifest, new: Manifest, parent: Snapshot) -> Iterator[str]:
    way_back = f"the old one stays at revision {parent.commit}"
    for name in old.corpora:
        if name not in new.corpora:
            yield (
                f"this removes the corpus {name}: code that loads it will fail, and models trained "
                f"on the old ids no longer match this dataset; {way_back}"
            )
        elif _meaning_of_arrays(old, name) != _meaning_of_arrays(new, name):
            yield (
                f"this changes the tokenizer of {name}: models trained on the old ids no longer "
                f"match its arrays or its tokenizer; {way_back}"
            )


def _meaning_of_arrays(built: Manifest, name: str) -> object:
    folder = built.tokenizer_of(built.corpora[name])
    return built.meaning_of_ids(folder), built.tokenizers[folder].bos, built.tokenizers[folder].eos


def _commit(
    branch: Branch, parent: Snapshot, files: dict[str, _LocalFile], plan: Changes, message: str
) -> Snapshot:
    if branch.reporter.shows_progress:
        branch.reporter.notice(
            f"uploading {len(plan.uploads)} of {len(files)} files "
            f"({format_size(sum(plan.uploads.values()))}) to {branch.repo_id}"
        )
    with session(branch.repo_id, branch.reporter):
        additions = [CommitOperationAdd(name, files[name].path.absolute()) for name in plan.uploads]
    branch.upload(additions)
    for addition in additions:  # a build may have run beside a long upload
        if addition.upload_info.sha256.hex() != files[addition.path_in_repo].record.sha256:
            raise _mismatch(files[addition.path_in_repo].path)
    operations: list[CommitOperation] = [*additions, *map(CommitOperationDelete, plan.removed)]

    def lacking(snapshot: Snapshot) -> list[str]:
        remote = snapshot.listing()
        return [name for name, file in files.items() if not file.equals(remote.get(name))]

    def landed() -> Snapshot | None:
        head = branch.at(branch.name)
        if head == parent:
            return None
        if head and not lacking(head):
            return head
        raise TokenmillError(
            f"someone else committed to {branch.repo_id} meanwhile; look at {branch.url}, then "
            "rerun to publish on top of it"
        )

    def attempt() -> Snapshot:
        try:
            return branch.commit(operations, parent, message)
        except TokenmillError:
            # The reply may be all that was lost, and a resent commit is refused for its parent.
            if head := landed():
                return head
            raise

    made = ask(branch.repo_id, attempt, branch.reporter)
    if missing := lacking(made):
        raise TokenmillError(
            f"the Hub left {missing[0]} out of {made.address()}; remove the rule for it from the "
            "repository's .gitignore and rerun"
        )
    return made
