"""A recipe is published with its dataset, so no address in it may hold a secret."""

import re
from urllib.parse import unquote

from tokenmill.errors import InputError

# `ssh://git@host` names an account that everyone shares.
_USER = re.compile(r"://(?!git@)[^\s/?#@]+@")
_PARAMETER = re.compile(r"[?&#;]([^\s?&#;=]+)=[^\s&]")
_SECRET_NAME = re.compile(
    r"(signature|token|secret|password|passwd|credentials?|authorization|(api|access)key(id)?"
    r"|(^|[-_.])(sig|key|auth|pwd|jwt|hmac))$",
    re.IGNORECASE,
)


def refuse_credentials(key: str, text: str) -> None:
    """The error repeats nothing of the text, as it may end in a log."""
    for word in filter(lambda word: "://" in word, text.split()):
        names = map(unquote, _PARAMETER.findall(word))
        if _USER.search(word) or any(map(_SECRET_NAME.search, names)):
            raise InputError(
                f"`{key}` holds an address with a user's name, a password or a signature, and the "
                "recipe is saved and published with the dataset; give the public address, or "
                "download the file and name that"
            )
