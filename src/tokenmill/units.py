"""Sizes and text as people type and read them."""

import re

from tokenmill.errors import InputError

_PREFIXES = "kmgtp"


def parse_size(size: str | int) -> int:
    """`512MB`, `1.5 GiB`, `100M`, `1e9` or `1_000` as a number. `MB` is 10^6 and `MiB` 2^20."""
    if value := _parse(str(size)):
        return value
    raise InputError(f"{size!r} is not a size; write a positive number such as 500000, 512MB or 2G")


def parse_count(count: str | int) -> int:
    """The same for things other than bytes, where `10B` is ten billion."""
    if value := _parse(re.sub(r"(?i)(?<=[\d ])b\s*$", "G", str(count))):
        return value
    raise InputError(f"{count!r} is not a count; write a positive number such as 32000, 32k or 10B")


def _parse(text: str) -> int:
    match = re.fullmatch(
        rf"(\d{{1,18}}(?:\.\d+)?(?:e\+?\d\d?)?) *(?:([{_PREFIXES}])(i?))?b?",
        text.strip().lower().replace("_", ""),
    )
    if not match:
        return 0
    number, prefix, binary = match.groups()
    scale: int = (1024 if binary else 1000) ** (_PREFIXES.index(prefix) + 1) if prefix else 1
    return round(float(number) * scale)


def format_size(size: float) -> str:
    if size < 1000:
        return f"{size:.0f} B"
    for prefix in "kMGTP":  # noqa: B007
        size /= 1000
        if size < 999.5:
            break
    return f"{size:.3g} {prefix}B"


def printable(text: str) -> str:
    """Escapes what a terminal would obey or hide."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
