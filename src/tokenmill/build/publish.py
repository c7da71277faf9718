"""Publishing a built folder as one commit that holds only what changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete
from msgspec import structs

from tokenmill.build import hub_limits
from tokenmill.card.readme import render_readme
from tokenmill.dataset import manifest
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import Manifest
from tokenmill.errors import InputError, TokenmillError, VerificationError
from tokenmill.hub.branch import MAIN, Branch, check_name
from tokenmill.hub.cache import Blob
from tokenmill.hub.client import ask, session
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.workdir import work_folder
from tokenmill.units import format_size
from tokenmill.verify import report

_CARD = "README.md"
_FRESH_FILES = {".gitattributes", _CARD}  # what the Hub's own form puts into a new repository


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
    commit: str | None = None  # the one that holds the dataset; None after a dry run
    url: str | None = None


@dataclass(frozen=True)
class _File:
    path: Path
    record: FileRecord

    def equals(self, blob: Blob | None) -> bool:
        if blob and blob.by_git:
            return blob.matches(self.path)
        return blob == Blob(self.record.bytes, self.record.sha256)


def check_access(repo_id: str, *, private: bool = False, revision: str | None = None) -> str:
    """Makes the repository if need be, proves the right to write to it, and gives its full id."""
    return Branch.open(repo_id, revision, Reporter(), private=private, create=True).repo_id


def publish(
    folder: Path,
    repo_id: str,
    reporter: Reporter,
    *,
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
    branch = Branch.open(repo_id, revision, reporter, private=private, create=not dry_run)
    if tag == branch.name:
        raise InputError(f"{tag} is the branch's name; choose another --tag")
    _check_hashes(dataset, reporter)
    with work_folder(None) as scratch:
        files = _as_published(dataset, branch.repo_id, scratch)
        head = branch.at(branch.name)
        parent = head or branch.at(MAIN)
        plan = _changes(dataset.manifest, files, parent, scratch, force=force)
        if tag and (tagged := branch.at(tag)):
            if tagged != parent or not plan.is_empty:
                raise InputError(
                    f"{branch.repo_id} already has a tag or branch {tag}; choose another --tag"
                )
            tag = None
        if _CARD in plan.uploads:
            branch.check_card(files[_CARD].path.read_text(encoding="utf-8"))
        if notice := hub_limits.commit_notice(
            dataset.manifest, len(plan.uploads) + len(plan.removed)
        ):
            reporter.notice(notice)
        if dry_run:
            return Publication(branch.repo_id, branch.name, plan)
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
    return Publication(branch.repo_id, branch.name, plan, result.commit, url)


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


def _as_published(dataset: Dataset, repo_id: str, scratch: Path) -> dict[str, _File]:
    """The folder's files, but with a card that names the repository and a manifest to match."""
    card, listing = scratch / "card", scratch / "manifest"
    card.write_bytes(render_readme(dataset, repo_id).encode())
    records = dataset.manifest.files | {_CARD: FileRecord.of(card)}
    listing.write_bytes(structs.replace(dataset.manifest, files=records).to_bytes())
    return {name: _File(dataset.locate(name), record) for name, record in records.items()} | {
        _CARD: _File(card, records[_CARD]),
        manifest.PATH: _File(listing, FileRecord.of(listing)),
    }


def _changes(
    built: Manifest, files: dict[str, _File], parent: Snapshot | None, scratch: Path, *, force: bool
) -> Changes:
    remote = parent.listing() if parent else {}
    sizes = {
        name: file.record.bytes
        for name, file in sorted(files.items())
        if not file.equals(remote.get(name))
    }
    added = {name: size for name, size in sizes.items() if name not in remote}
    changed = {name: size for name, size in sizes.items() if name in remote}
    removed, warnings = [], []
    if parent and sizes:
        last = _last_published(parent, remote, scratch, force=force)
        ours = last.files if last else {}
        warnings = list(_breakages(last, built, parent)) if last else []
        removed = sorted(name for name in ours if name in remote and name not in files)
        others = [name for name in changed if name not in ours and name != manifest.PATH]
        if others and not force and not remote.keys() <= _FRESH_FILES:
            more = f" and {len(others) - 1} more" if others[1:] else ""
            raise InputError(
                f"{parent.repo_id} holds {others[0]}{more}, which tokenmill did not publish; "
                "choose another repository, or run `tokenmill publish --force` to replace it"
            )
        for name in changed.keys() - {manifest.PATH}:
            if name not in ours or _is_edited(parent, name, remote[name], ours[name], scratch):
                parent.reporter.notice(
                    f"this replaces a {name} that was written on the Hub; it stays in the "
                    f"history, at {parent.address(name)}"
                )
    return Changes(added, changed, removed, len(files) - len(sizes), warnings)


def _breakages(old: Manifest, new: Manifest, parent: Snapshot) -> Iterator[str]:
    way_back = f"the old one stays at revision {parent.commit}"
    for name in old.corpora:
        if name not in new.corpora:
            yield (
                f"this removes the corpus {name}: code that loads it will fail, and models trained "
                f"on the old ids no longer match this dataset; {way_back}"
            )
        elif _meaning_of_ids(old, name) != _meaning_of_ids(new, name):
            yield (
                f"this changes the tokenizer of {name}: models trained on the old ids no longer "
                f"match its arrays or its tokenizer; {way_back}"
            )


def _meaning_of_ids(built: Manifest, name: str) -> tuple[object, ...]:
    """What decides a corpus's ids. Another release may lay out `tokenizer.json` differently."""
    folder = built.tokenizer_of(built.corpora[name])
    record = built.tokenizers[folder]
    return (
        built.files.get(f"{folder}/vocab.json"),
        record.merges_digest,
        record.split_pattern,
        record.changes or [],
        record.bos,
        list(record.special_tokens)[:1],
    )


def _last_published(
    parent: Snapshot, remote: dict[str, Blob], scratch: Path, *, force: bool
) -> Manifest | None:
    if manifest.PATH not in remote:
        return None
    copy = parent.download(manifest.PATH, remote[manifest.PATH].size, cache_dir=scratch)
    try:
        return manifest.read_manifest(copy)
    except InputError as error:
        if force:
            return None
        problem = error.message.replace(str(copy), parent.address(manifest.PATH))
        raise InputError(
            f"{problem}; `tokenmill publish --force` replaces it, and removes nothing"
        ) from None


def _is_edited(parent: Snapshot, name: str, blob: Blob, record: FileRecord, scratch: Path) -> bool:
    if not blob.by_git:
        return blob.digest != record.sha256
    # Git's hash cannot be compared with ours. Only the card is likely enough to be worth a fetch.
    if name == _CARD:
        return not record.matches(parent.download(name, blob.size, cache_dir=scratch))
    return blob.size != record.bytes


def _commit(
    branch: Branch, parent: Snapshot, files: dict[str, _File], plan: Changes, message: str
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
