"""What the Hub takes, checked before the work that would be lost on it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from tokenmill import limits
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import Manifest
from tokenmill.errors import InputError
from tokenmill.tokenized.exports import SHARDED_FORMATS
from tokenmill.units import format_size

FOLDER_ENTRIES = 10_000
COMMIT_FILES = 100  # the Hub's advice: a larger commit may time out

_MOST_BYTES_PER_TOKEN = 8  # more than tokenizers reach on ordinary text
_ROUND_SIZES = {
    f"{digits}{suffix}": digits * scale
    for suffix, scale in (("k", 10**3), ("M", 10**6), ("G", 10**9))
    for digits in (1, 2, 5, 10, 20, 50, 100, 200, 500)
}


def check_planned(arrays: Iterable[tuple[int, int | None]]) -> None:
    """Takes the bytes of text and the `shard_tokens` of each array that a build will write."""
    entries = sum(
        1 + max(text_bytes // _MOST_BYTES_PER_TOKEN // shard_tokens if shard_tokens else 0, 1)
        for text_bytes, shard_tokens in arrays
    )
    if entries > FOLDER_ENTRIES:
        raise InputError(_crowded("tokenized", f"would get some {entries:,} or more"))


def obstacle(built: Manifest) -> str | None:
    """Why the Hub would refuse this dataset."""
    for path, record in built.files.items():
        if record.bytes > limits.HUB_FILE_BYTES:
            return (
                f"{path}: {format_size(record.bytes)} is past the Hub's limit of "
                f"{format_size(limits.HUB_FILE_BYTES)} for a file; build with --shard-tokens"
            )
    entries = {pair for path in [*built.files, manifest.PATH] for pair in _entries(path)}
    ((folder, count),) = Counter(folder for folder, _ in entries).most_common(1)
    return _crowded(folder, f"has {count:,}") if count > FOLDER_ENTRIES else None


def commit_notice(built: Manifest, changed_files: int) -> str | None:
    if changed_files <= COMMIT_FILES:
        return None
    sharded = [(len(paths), tokens) for paths, tokens in _shard_lists(built) if len(paths) > 1]
    room = COMMIT_FILES - (len(built.files) + 1 - sum(shards for shards, _ in sharded))
    fitting = (
        name
        for name, size in _ROUND_SIZES.items()
        if sharded and sum(tokens // size + 1 for _, tokens in sharded) <= room
    )
    notice = (
        f"this commit changes {changed_files:,} files, and one of more than {COMMIT_FILES} may "
        "time out on the Hub"
    )
    size = next(fitting, None)
    return f"{notice}; a build with --shard-tokens {size} stays within that" if size else notice


def _shard_lists(built: Manifest) -> Iterator[tuple[list[str], int]]:
    """Each run of files that `shard_tokens` cuts, and its tokens."""
    for name, split, array in built.arrays():
        yield array.ids, array.tokens
        for format in SHARDED_FORMATS:
            yield built.corpora[name].exports.get(format, {}).get(split, []), array.tokens


def _entries(path: str) -> Iterator[tuple[str, str]]:
    """Each folder on the way to a file, and what it holds of that way."""
    parts = path.split("/")
    return pairwise("/".join(parts[:depth]) for depth in range(len(parts) + 1))


def _crowded(folder: str, amount: str) -> str:
    return (
        f"the Hub takes at most {FOLDER_ENTRIES:,} entries in a folder, and {folder}/ {amount}; "
        "build with a larger --shard-tokens"
    )
