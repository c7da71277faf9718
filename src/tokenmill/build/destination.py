"""What a repository holds before we publish to it, and what of that a publication would destroy."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from tokenmill.card.sections.front_matter import licence_slug
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import About, Manifest
from tokenmill.errors import InputError
from tokenmill.hub.cache import Checksum
from tokenmill.hub.layout import split_card
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.record import FileRecord

CARD = "README.md"

_NO_LICENCE = ("", "unknown")
_DATA_KEYS = {"configs", "dataset_info"}  # front matter with these describes someone's data


@dataclass(frozen=True)
class Destination:
    """The default is a repository that does not exist yet."""

    files: dict[str, Checksum] = field(default_factory=dict)
    published: Manifest | None = None  # what tokenmill last published there
    license: str = ""  # this and the next are from the card's front matter
    license_name: str = ""
    has_written_card: bool = False  # whether the card holds anything that a person wrote

    @classmethod
    def read(cls, head: Snapshot | None, scratch: Path, *, force: bool) -> "Destination":
        if not head:
            return cls()
        files = head.listing()
        published = _published_manifest(head, files, scratch, force=force)
        if CARD not in files:
            return cls(files, published)
        card = head.download(CARD, files[CARD].size, cache_dir=scratch)
        front_matter, prose = _parse_card(card)
        is_ours = published is not None and published.files.get(CARD) == FileRecord.of(card)
        is_blank = not prose.strip() and not _DATA_KEYS & front_matter.keys()
        stated = front_matter.get("license") or ""
        return cls(
            files,
            published,
            ", ".join(map(str, stated if isinstance(stated, list) else [stated])).lower(),
            str(front_matter.get("license_name") or ""),
            has_written_card=not (is_ours or is_blank),
        )

    @property
    def our_files(self) -> dict[str, FileRecord]:
        return self.published.files if self.published else {}

    def with_kept_licence(self, about: About) -> About:
        """Where the recipe states no licence, the one that the owner chose on the Hub stays."""
        is_from_recipe = self.published and self.published.about.license.lower() == self.license
        is_chosen = self.license not in _NO_LICENCE and not is_from_recipe
        if about.license.lower() in _NO_LICENCE and is_chosen and not self.has_written_card:
            return replace(about, license=self.license, license_name=self.license_name)
        return about

    def losses(
        self, corpora: Collection[str], about: About, replaced: Iterable[str] = ()
    ) -> Iterator[str]:
        """What would be lost to a dataset of these corpora that changes or removes `replaced`."""
        for name in self.published.corpora if self.published else ():
            if name not in corpora:
                yield f"the corpus {name}, which this dataset lacks"
        kept = self.with_kept_licence(about)
        theirs = _licence_label(self.license, self.license_name)
        ours = _licence_label(kept.license, kept.license_name)
        if self.license not in _NO_LICENCE and theirs != ours:
            yield f"the licence {theirs}, where this dataset's is {ours}"
        if self.has_written_card:
            yield f"a {CARD} that tokenmill did not write"
        for name in replaced:
            if name not in (CARD, manifest.PATH) and not self._is_as_we_left_it(name):
                yield f"{name}, which tokenmill did not publish"

    def _is_as_we_left_it(self, name: str) -> bool:
        remote, record = self.files[name], self.our_files.get(name)
        if record is None:
            return False
        # Git's hash of a small file cannot be compared with our SHA-256, so its size stands in.
        return remote.size == record.bytes and (remote.by_git or remote.digest == record.sha256)


def refuse_losses(repo_id: str, losses: Iterable[str]) -> None:
    if found := list(losses):
        more = f" and {len(found) - 3} more" if found[3:] else ""
        raise InputError(
            f"{repo_id} holds {'; '.join(found[:3])}{more}; choose another repository, or "
            "publish with --force, as a step of its own, to replace that, "
            "which leaves it only in the repository's history"
        )


def _licence_label(license: str, name: str) -> str:
    """Licences that the Hub does not list are all `other`, so their names tell them apart."""
    return (license.lower() == "other" and licence_slug(name)) or license.lower() or "unknown"


def _parse_card(card: Path) -> tuple[dict[str, Any], str]:
    """The front matter and the prose. Front matter that cannot be read counts as prose."""
    text = card.read_text(encoding="utf-8-sig", errors="replace")
    source, prose = split_card(text)
    try:
        front_matter = yaml.safe_load(source) or {}
    except (yaml.YAMLError, RecursionError):
        return {}, text
    return (front_matter, prose) if isinstance(front_matter, dict) else ({}, text)


def _published_manifest(
    head: Snapshot, files: dict[str, Checksum], scratch: Path, *, force: bool
) -> Manifest | None:
    if manifest.PATH not in files:
        return None
    copy = head.download(manifest.PATH, files[manifest.PATH].size, cache_dir=scratch)
    try:
        return manifest.read_manifest(copy)
    except InputError as error:
        if force:
            return None
        problem = error.message.replace(str(copy), head.address(manifest.PATH))
        raise InputError(
            f"{problem}; to replace it and remove nothing, publish with --force, as a step of its "
            "own"
        ) from None
