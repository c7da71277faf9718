"""The branch of a dataset repository that is to be written."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Any, TypeVar

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    DatasetInfo,
    HfApi,
    constants,
)
from huggingface_hub.errors import BadRequestError, RepositoryNotFoundError, RevisionNotFoundError

from tokenmill.errors import InputError, TokenmillError
from tokenmill.hub.address import parse
from tokenmill.hub.client import LOG_IN, ask, send, session
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.progress import Reporter

T = TypeVar("T")

MAIN = constants.DEFAULT_REVISION
# What git forbids in the name of a branch or tag, and what the Hub would take for something else.
_BAD_NAME = re.compile(
    r"[\0- \x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|^[/-]|[/.]$|\.lock$|^$|^refs/|^[0-9a-f]{40}$"
)


def check_name(name: str, flag: str) -> None:
    if _BAD_NAME.search(name):
        raise InputError(f"{flag} {name!r} is not a name that git allows; write one such as v1.0")


def _check_may_create(account: dict[str, Any], repo_id: str) -> None:
    """Only making a repository proves the right to, but `whoami` shows the usual obstacles."""
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise InputError(
            f"{repo_id}: the token may only read, and publishing needs write access; {LOG_IN}"
        )
    owners = [account["name"], *(org["name"] for org in account.get("orgs", ()))]
    if "orgs" in account and repo_id.partition("/")[0].lower() not in map(str.lower, owners):
        raise InputError(
            f"{repo_id} does not exist, and your login can make a repository only under "
            f"{', '.join(owners)}; check the name, or {LOG_IN}"
        )


@dataclass(frozen=True)
class Branch:
    repo_id: str
    name: str
    reporter: Reporter
    exists: bool = False  # whether the repository does
    is_private: bool = True  # what the repository is, or else what it will be

    @classmethod
    def open(
        cls, location: str, revision: str | None, reporter: Reporter, *, public: bool, private: bool
    ) -> "Branch":
        """Checks the login and, as far as that changes nothing, the right to write."""
        if public and private:
            raise InputError("give --public or --private, not both")
        account = ask(location, HfApi().whoami, reporter)
        address = parse(location if "/" in location else f"{account['name']}/{location}", revision)
        if address.path_in_repo:
            raise InputError(f"{location} is not a repository's name; write USER/REPO")
        branch = cls(address.id, address.revision or MAIN, reporter, is_private=not public)
        check_name(branch.name, "--revision")
        branch = branch._as_on_hub()
        if not branch.exists:
            _check_may_create(account, address.id)
        elif private and not branch.is_private:
            raise InputError(
                f"{address.id} exists and is public, which --private does not change; make it "
                "private in its settings, or choose another name"
            )
        return branch

    def create_repository(self) -> "Branch":
        self._ask(
            lambda: HfApi().create_repo(
                self.repo_id, repo_type="dataset", private=self.is_private, exist_ok=True
            )
        )
        created = self._as_on_hub()
        if self.is_private and not created.is_private:
            raise TokenmillError(f"{self.repo_id} was made public meanwhile; look at {self.url}")
        return created

    def _as_on_hub(self) -> "Branch":
        """This branch with its repository's visibility and spelling, if we may write to it."""
        if not (info := self._info(MAIN)):
            return self
        self._ask(lambda: send("GET", f"/api/datasets/{self.repo_id}/auth-check/write"))
        refs = self._ask(lambda: HfApi().list_repo_refs(self.repo_id, repo_type="dataset"))
        if any(tag.name == self.name for tag in refs.tags):
            raise InputError(f"--revision {self.name} is a tag of {self.repo_id}; name a branch")
        return replace(self, repo_id=info.id, exists=True, is_private=info.private is not False)

    @property
    def url(self) -> str:
        return f"{constants.ENDPOINT}/datasets/{self.repo_id}"

    def at(self, revision: str) -> Snapshot | None:
        """What a revision names this moment, never what the cache remembers."""
        info = self._info(revision)
        return Snapshot(self.repo_id, info.sha, self.reporter) if info and info.sha else None

    def create(self, start: Snapshot) -> None:
        self._ask(
            lambda: HfApi().create_branch(
                self.repo_id,
                branch=self.name,
                revision=start.commit,
                repo_type="dataset",
                exist_ok=True,
            )
        )

    def check_card(self, card: str) -> None:
        """The client asks this too, but only with the commit, after the long upload."""

        def call() -> None:
            try:
                # Not `DatasetCard.validate`: before 2.2 it ignores HF_ENDPOINT, so the card of a
                # private mirror would go to the public Hub.
                send("POST", "/api/validate-yaml", json={"repoType": "dataset", "content": card})
            except BadRequestError as error:
                reason = shorten(error.server_message or "no reason given", 200)
                raise InputError(
                    f"the Hub refuses the card ({reason}); correct the recipe's "
                    "license or language, and build again"
                ) from None

        self._ask(call)

    def upload(self, additions: list[CommitOperationAdd]) -> None:
        """Sends the large files that the Hub lacks. Nobody sees them before the commit."""
        self._ask(
            lambda: HfApi().preupload_lfs_files(
                self.repo_id,
                additions,
                repo_type="dataset",
                revision=self.name,
                free_memory=False,
                # In place of the repository's own, which would drop files without an error.
                gitignore_content="# nothing\n",
            )
        )

    def commit(self, operations: list[CommitOperation], parent: Snapshot, message: str) -> Snapshot:
        """One try. Even if it fails, the commit may have landed."""
        with session(self.repo_id, self.reporter):
            made = HfApi().create_commit(
                self.repo_id,
                operations,
                commit_message=message,
                repo_type="dataset",
                revision=self.name,
                parent_commit=parent.commit,
            )
        return Snapshot(self.repo_id, made.oid, self.reporter)

    def tag(self, name: str, snapshot: Snapshot) -> None:
        self._ask(
            lambda: HfApi().create_tag(
                self.repo_id, tag=name, revision=snapshot.commit, repo_type="dataset", exist_ok=True
            )
        )
        # `exist_ok` makes the call safe to repeat, but leaves someone else's tag where it is.
        if self.at(name) != snapshot:
            raise TokenmillError(
                f"{snapshot.address()} is published, but the tag {name} was "
                "taken meanwhile; rerun with another --tag"
            )

    def _info(self, revision: str) -> DatasetInfo | None:
        def call() -> DatasetInfo | None:
            try:
                return HfApi().dataset_info(self.repo_id, revision=revision)
            except (RepositoryNotFoundError, RevisionNotFoundError):
                return None

        return self._ask(call)

    def _ask(self, call: Callable[[], T]) -> T:
        return ask(self.repo_id, call, self.reporter)
