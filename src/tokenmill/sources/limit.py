"""--limit: finds the place at which reading stops. Nothing is copied."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import xxhash

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutter import Boundaries, Cutter
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source, Stop


def within_limit(
    sources: Iterable[Source],
    limit: int,
    end_of_text: str | None,
    columns: Sequence[str],
    runtime: Runtime,
) -> Iterator[Source]:
    """The sources as far as their whole documents fit into `limit` bytes. No later one is opened.

    `columns` are those that will be read beside the text.
    """
    cutter = Cutter.within(runtime, Boundaries.without_tokenizer(end_of_text)).for_first(limit)
    room, source = limit, None
    with runtime.reporter.stage("find limit", limit) as advance:
        for source in sources:
            stop, digest = _find_stop(source, room, cutter, advance, may_cut=room == limit)
            room -= stop.text_bytes
            is_whole = stop.documents is None
            if stop.documents == 0 and stop.text_bytes:
                runtime.reporter.notice(
                    f"{source.label}: no document ends within --limit, so it is cut between words"
                )
            if is_whole and (source.small or not source.blob.is_remote):
                yield source
            elif stop.text_bytes:
                # Hashing a remote file whole would fetch the columns that are not wanted too.
                version = source.blob.version if columns or is_whole else None
                yield replace(
                    source, stop=stop._replace(version=version), digest=digest, small=None
                )
            if not is_whole:
                break
    if source and room == limit and not is_whole:
        raise InputError(f"{source.label}: no document fits in --limit {limit}; raise the limit")


def _find_stop(
    source: Source, room: int, cutter: Cutter, advance: Advance, *, may_cut: bool
) -> tuple[Stop, str]:
    """The stop within `room` bytes of text, and a hash of the documents before it."""
    hashes = text, ends, fates = [xxhash.xxh3_128() for _ in range(3)]

    def digest() -> str:
        return xxhash.xxh3_128_hexdigest(b"".join(each.digest() for each in hashes))

    size, documents, found = 0, 0, (Stop(0, 0), "")
    for lazy in read_blocks(whole(source), cutter):
        block = lazy.block()
        # The end-of-text token that reading puts after a file takes none of the room.
        length = len(block.text) - block.log["added_ends"] * len(block.separator)
        fits = size + length <= room
        ended = len(block.ends) // 8 if fits else block.document_at(room - size)
        taken = block.first(ended)
        text.update(taken.text)
        ends.update(_kernel.shifted(taken.ends, size))
        fates.update(taken.fates)
        if ended:
            documents += ended
            found = Stop(size + len(taken.text), documents), digest()
        if not fits:
            if may_cut and block.is_divisible and not documents:
                text.update(head := block.text[: _cut_before(room - size, block.text, cutter)])
                return Stop(size + len(head), 0), digest()
            return found
        text.update(block.text[len(taken.text) :])
        size += length
        advance(length)
    return Stop(size, None), digest()


def _cut_before(position: int, text: bytes, cutter: Cutter) -> int:
    """A place between two pre-tokens, soon before `position`."""
    find_cut = cutter.boundaries.splitter.find_cut
    cuts = (find_cut(text, max(position - (1 << i), 0), position + 1) for i in range(32))
    return next(filter(None, cuts), 0)
