"""A recipe is published with its dataset, so no address in it may hold a secret."""

import re
from collections.abc import Mapping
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


def refuse_credentials(value: object, key: str = "") -> None:
    """Looks into every key and value of a table."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            refuse_credentials(name, key or "a key")
            refuse_credentials(item, str(name))
    elif isinstance(value, list | tuple | set):
        for item in value:
            refuse_credentials(item, key)
    elif isinstance(value, str):
        _check_text(key, value)


def _check_text(key: str, text: str) -> None:
    """The error repeats nothing of the text, as it may end in a log."""
    for word in filter(lambda word: "://" in word, text.split()):
        names = map(unquote, _PARAMETER.findall(word))
        if _USER.search(word) or any(map(_SECRET_NAME.search, names)):
            raise InputError(
                f"`{key}` holds an address with a user's name, a password or a signature, and the "
                "recipe is saved and published with the dataset; give the public address, or "
                "download the file and name that"
            )
