"""The commit that a branch or tag names."""

import re
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, constants
from huggingface_hub.file_download import repo_folder_name

from tokenmill.errors import TokenmillError
from tokenmill.hub.address import check_revision
from tokenmill.hub.client import BusyError, UnreachableError, ask, session
from tokenmill.runtime import files
from tokenmill.runtime.progress import Reporter

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def resolve(
    subject: str, repo_id: str, repo_type: str, revision: str | None, reporter: Reporter
) -> str:
    """The commit that a revision names now or, without the Hub, the one it named last."""
    check_revision(revision)
    name = revision or constants.DEFAULT_REVISION
    if _COMMIT.fullmatch(name):
        return name

    def call() -> str:
        # Where the client keeps it too, so that each finds offline what the other fetched.
        folder = repo_folder_name(repo_id=repo_id, repo_type=repo_type)
        note = Path(constants.HF_HUB_CACHE, folder, "refs", name).expanduser()
        try:
            with session(subject, reporter):
                commit = HfApi().repo_info(repo_id, repo_type=repo_type, revision=revision).sha
        except UnreachableError as error:
            last = note.read_text(errors="replace").strip() if note.is_file() else ""
            if isinstance(error, BusyError) or not _COMMIT.fullmatch(last):
                raise
            reporter.notice(f"{subject}: the Hub is out of reach; using the cached commit {last}")
            return last
        if not commit or not _COMMIT.fullmatch(commit):
            raise TokenmillError(f"{subject}: the Hub names no commit for it; check HF_ENDPOINT")
        with suppress(OSError), files.writing(note) as partial:  # the cache may be read-only
            partial.write_text(commit)
        return commit

    return ask(subject, call, reporter)
