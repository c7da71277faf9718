"""Rows through the `datasets` library, for a repository whose files we cannot read ourselves."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tokenmill.errors import InputError
from tokenmill.hub.client import ask, session
from tokenmill.hub.compat import without_progress_bars
from tokenmill.hub.snapshot import Snapshot

_RETRY_SETTINGS = ("STREAMING_READ_MAX_RETRIES", "STREAMING_OPEN_MAX_RETRIES")


@contextmanager
def streamed_splits(
    subject: str, snapshot: Snapshot, config: str | None, **options: Any
) -> Iterator[Any]:
    """A config's splits, to be read within the block: no progress bars, no hour of retries."""
    try:
        import datasets
    except ImportError:
        raise InputError(
            f"{subject}: only the `datasets` library reads this layout; run `pip install datasets`,"
            " or name the files, as in hf://datasets/USER/REPO/data/*.parquet"
        ) from None

    name = snapshot.repo_id
    if os.path.lexists(name):  # `datasets` would read that folder
        if tuple(map(int, datasets.__version__.split(".")[:2])) < (4, 8):
            raise InputError(f"{subject}: `datasets` takes it for ./{name}; run from elsewhere")
        name = f"hf://datasets/{name}"
    with session(subject, snapshot.reporter), without_progress_bars(), ExitStack() as undo:
        if not datasets.are_progress_bars_disabled():
            datasets.disable_progress_bars()
            undo.callback(datasets.enable_progress_bars)
        for setting in vars(datasets.config).keys() & _RETRY_SETTINGS:  # 4.0 has only the first
            undo.callback(setattr, datasets.config, setting, getattr(datasets.config, setting))
            setattr(datasets.config, setting, 2)
        try:
            yield ask(
                subject,
                lambda: datasets.load_dataset(
                    name, config, revision=snapshot.commit, streaming=True, **options
                ),
                snapshot.reporter,
            )
        except (datasets.exceptions.DatasetsError, ImportError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{subject}: `datasets` cannot read it ({cause}); name its files instead"
            ) from None
