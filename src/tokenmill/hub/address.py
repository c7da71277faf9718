"""Places in a dataset repository, as users spell them."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from tokenmill.errors import InputError

PREFIX = "hf://datasets/"

_NAME = r"(?![^/@]*(?:--|\.\.))\w(?:[\w.-]{0,94}\w)?"
_GIT_REF = r"refs/(?:convert/[\w.-]+|pr/\d+)"  # the only revisions written with a plain slash
_ADDRESS = re.compile(
    rf"(?P<id>{_NAME}/{_NAME})(?<!\.git)(?:@(?P<revision>{_GIT_REF}|[^/]+))?(?P<path>(?:/[^/]+)*)"
)
_HOSTS = ("huggingface.co", "hf.co")
_PAGE = re.compile(r"/datasets/([^/]+/[^/]+)(?:/(?:tree|blob|resolve|raw|blame)(?:/(.+))?)?")


@dataclass(frozen=True)
class Address:
    id: str
    revision: str | None
    path_in_repo: str

    def __str__(self) -> str:
        revision = self.revision or ""
        if not re.fullmatch(_GIT_REF, revision):
            revision = revision.replace("/", quote("/", safe=""))
        pin = f"@{revision}" if revision else ""
        return f"{PREFIX}{self.id}{pin}/{self.path_in_repo}".removesuffix("/")


def parse(location: str, revision: str | None = None) -> Address:
    """Reads `[hf://datasets/]USER/REPO[@REVISION][/PATH]`, or the link to such a page."""
    match = _ADDRESS.fullmatch(_without_scheme(location).strip("/"))
    if not match:
        raise InputError(
            f"{location} is not a dataset's address; write {PREFIX}USER/REPO[@REVISION]"
        )
    named = match["revision"] and unquote(match["revision"])
    if revision and named not in (None, revision):
        raise InputError(f"{location} names a revision other than {revision!r}; give only one")
    check_revision(revision or named)
    return Address(match["id"], revision or named, match["path"].removeprefix("/"))


def check_revision(revision: str | None) -> None:
    # A revision becomes a path in the client's cache.
    if revision and (".." in revision or revision.startswith("/")):
        raise InputError(f"{revision!r} is not a branch, tag or commit")


def _without_scheme(location: str) -> str:
    if not re.match(r"https?://[\w.-]+/", location, re.IGNORECASE):
        return location.removeprefix(PREFIX)
    link = urlsplit(location)
    page = _PAGE.fullmatch(link.path.rstrip("/"))
    if not page or link.hostname not in _HOSTS:
        return location
    revision, slash, path = (page[2] or "").partition("/")
    return f"{page[1]}@{revision}{slash}{unquote(path)}" if revision else page[1]
