"""The checkpoints from which an interrupted encoding goes on."""

import json
from collections.abc import Collection
from pathlib import Path

import xxhash

from tokenmill.sources.block import Place
from tokenmill.sources.counts import ReadCounts
from tokenmill.tokenized.writing import ArrayWriter


class Journal:
    """A line for each checkpoint. Nothing is synced: whatever is reused is checked by its hash."""

    def __init__(self, path: Path | None, writers: Collection[ArrayWriter]) -> None:
        self._path, self._writers = path, writers

    def note(self, place: Place, counts: ReadCounts) -> None:
        """Records that all before that block has been written, and what reading it found."""
        if self._path:
            notes = [writer.checkpoint() for writer in self._writers]
            line = json.dumps([*place, notes, counts.numbers]).encode()
            with self._path.open("ab") as file:
                file.write(b"%s %s\n" % (xxhash.xxh3_64_hexdigest(line).encode(), line))

    def resume(self) -> tuple[Place, ReadCounts]:
        """Takes the writers to the last sound checkpoint, and gives what was noted there."""
        place, counts, sound_bytes = Place(), ReadCounts(), 0
        if self._path is None or not self._path.exists():
            return place, counts
        with self._path.open("r+b") as file:
            for raw in file:
                digest, _, line = raw[:-1].partition(b" ")
                if digest != xxhash.xxh3_64_hexdigest(line).encode():
                    break
                piece, block, notes, numbers = json.loads(line)
                pairs = list(zip(self._writers, notes, strict=True))
                if not all(writer.holds(note) for writer, note in pairs):
                    break
                for writer, note in pairs:
                    writer.restore(note)
                place, counts = Place(piece, block), ReadCounts(*numbers)
                sound_bytes += len(raw)
            file.truncate(sound_bytes)
        return place, counts
