"""Places in a dataset repository, as users spell them."""

from dataclasses import replace

from huggingface_hub import HfUri, parse_hf_uri
from huggingface_hub.errors import HfUriError

from tokenmill.errors import InputError

PREFIX = "hf://datasets/"


def parse(location: str, revision: str | None = None) -> HfUri:
    """Reads `[hf://datasets/]USER/REPO[@REVISION][/PATH]`."""
    wrong = InputError(f"{location} is not a dataset's address; write {PREFIX}USER/REPO[@REVISION]")
    try:
        address = parse_hf_uri(location if "://" in location else PREFIX + location)
    except HfUriError:
        raise wrong from None
    if address.type != "dataset":
        raise wrong
    if revision and address.revision not in (None, revision):
        raise InputError(f"{location} names a revision other than {revision!r}; give only one")
    address = replace(address, revision=revision or address.revision)
    # The client makes a path in its cache out of the revision.
    if ".." in (address.revision or "") or (address.revision or "").startswith("/"):
        raise InputError(f"{address.revision!r} is not a branch, tag or commit")
    return address
