"""Measures each input format against plain text and its library, and many files against one.

It is also its own probe, since packing and reading need a process each:

    formats.py pack NAME CORPUS FOLDER
    formats.py read NAME FOLDER
"""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from findings import Bench, Finding, compared, probe
from measuring import Command, build, measure, median_seconds, passing

from tokenmill.units import format_size

EOT = "<|endoftext|>"
SLICE_BYTES = 50_000_000  # of each corpus
SLOW_SLICE_BYTES = 10_000_000  # for the compressions that take seconds on that
BUILD_BYTES = 100_000_000
FILES, FILES_BYTES = 100_000, 10_000_000
CAP = 512_000_000
FLAGS = {
    "a.json": (),
    "a.arrow": (),
    "nested.jsonl": ("--column", "doc.text"),
    "a.tsv": ("--quoting", "none"),
    "lines.txt": ("--separator", "line"),
    "paragraphs.txt": ("--separator", "paragraph"),
    "parts.txt": ("--separator", EOT),
    "a.tar": (),
    "a.tar.gz": (),
    "a.zip": (),
    "a.txt.bz2": (),
    "a.tar.xz": (),
}


def formats(bench: Bench) -> Iterator[Finding]:
    for name, flags in FLAGS.items():
        with passing(bench.scratch / "inputs") as inputs:
            measure(_probe("pack", name, bench.corpus, inputs))
            runs = bench.in_turns(
                bench.job("encode", inputs / name, *flags),
                bench.job("encode", inputs / "plain.txt"),
                _probe("read", name, inputs),
            )
        seconds, plain, library = map(median_seconds, runs)
        shown = " ".join([name[name.index(".") :], *flags]).replace(EOT, "STRING")
        yield Finding(
            f"`encode` from `{shown}`: time against plain text or its library alone",
            f"{seconds:.3g} s against {plain:.3g} s or {library:.3g} s",
            seconds / max(plain, library),
        )


def packed_builds(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        measure(_probe("pack", "builds", bench.corpus, inputs))
        packed = {kind: inputs / f"a.{kind}" for kind in ("gz", "parquet")}
        for kind, path in packed.items():
            measure(probe("pack", kind, inputs / "plain.txt", path))
        runs = bench.in_turns(
            *(build(path, bench.out) for path in (inputs / "plain.txt", *packed.values())),
            *(probe("unpack", kind, path) for kind, path in packed.items()),
        )
    plain, *others = map(median_seconds, runs)
    for kind, seconds, library in zip(packed, others[:2], others[2:], strict=True):
        yield Finding(
            f"`build` from `.{kind}`: time against plain text or reading it once",
            f"{seconds:.3g} s against {plain:.3g} s or {library:.3g} s",
            seconds / max(plain, library),
        )


def small_files(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        measure(_probe("pack", "files", bench.corpus, inputs))
        folder, one, archive = (
            build(inputs / name, bench.out, "--max-memory", CAP)
            for name in ("files", "plain.txt", "files.tar")
        )
        apart, joined, packed = map(bench.once, (folder, one, archive))  # no noise hides tenfold
    what = f"`build` from {FILES:,} files: time against one file"
    yield compared(what, apart.seconds, joined.seconds)
    peak = packed.peak_bytes
    what = f"`build` from an archive of {FILES:,} members: memory against its cap"
    yield Finding(what, f"{format_size(peak)} against {format_size(CAP)}", peak / CAP)


PROPERTIES = (formats, packed_builds, small_files)


def _probe(*args: object) -> Command:
    return [sys.executable, __file__, *args]


def _start_of(corpus: str, size: int) -> str:
    with open(corpus, "rb") as file:
        return file.read(size).decode(errors="ignore")


def pack(name: str, corpus: str, folder: str) -> None:
    """Writes a slice of the corpus in that form, and as `plain.txt`."""
    path = Path(folder, name)
    if name == "builds":
        Path(folder, "plain.txt").write_bytes(_start_of(corpus, BUILD_BYTES).encode())
        return
    if name == "files":
        text = _start_of(corpus, FILES_BYTES).replace(EOT, "")
        step = max(len(text) // FILES, 1)
        texts = [text[start : start + step] for start in range(0, len(text), step)][:FILES]
        path.mkdir()
        for number, text in enumerate(texts):
            (path / f"{number:06}.txt").write_bytes(text.encode())
        path = path.with_suffix(".tar")
    else:
        size = SLOW_SLICE_BYTES if path.suffix in (".bz2", ".xz") else SLICE_BYTES
        texts = list(filter(None, _start_of(corpus, size).split(EOT)))
    plain = "".join(text + EOT for text in texts).encode()
    Path(folder, "plain.txt").write_bytes(plain)
    members = ((f"{number:06}.txt", text.encode()) for number, text in enumerate(texts))

    if ".tar" in path.name:
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            for member, data in members:
                header = tarfile.TarInfo(member)
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
        data = packed.getvalue()
        if path.suffix != ".tar":
            data = gzip.compress(data, 1) if path.suffix == ".gz" else lzma.compress(data, preset=1)
        path.write_bytes(data)
    elif name == "a.zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            for member, data in members:
                zipped.writestr(member, data)
    elif name == "a.arrow":
        import pyarrow as pa

        table = pa.table({"text": texts})
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, 1000)
    elif name == "a.json":
        path.write_bytes(json.dumps([{"text": t} for t in texts], ensure_ascii=False).encode())
    elif name == "nested.jsonl":
        rows = (json.dumps({"doc": {"text": text}}, ensure_ascii=False) for text in texts)
        path.write_bytes("\n".join(rows).encode())
    elif name == "a.tsv":
        spaces = str.maketrans("\t\r\n", "   ")
        rows = (f"{number}\t{text.translate(spaces)}\n" for number, text in enumerate(texts))
        path.write_bytes(("id\ttext\n" + "".join(rows)).encode())
    else:
        path.write_bytes(bz2.compress(plain) if path.suffix == ".bz2" else plain)


def read(name: str, folder: str) -> None:
    """Reads the text with the format's usual library, and does nothing with it."""
    path = Path(folder, name)
    if ".tar" in name:
        with tarfile.open(path) as archive:
            for header in archive:
                archive.extractfile(header).read()  # type: ignore[union-attr]
    elif name == "a.zip":
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                zipped.read(entry)
    elif name == "a.arrow":
        import pyarrow as pa

        pa.ipc.open_stream(pa.OSFile(str(path))).read_all()
    elif name == "a.txt.bz2":
        bz2.decompress(path.read_bytes())
    else:
        with path.open(encoding="utf-8", newline="") as file:
            if name == "a.json":
                json.load(file)
            elif name == "nested.jsonl":
                list(map(json.loads, file))
            elif name == "a.tsv":
                csv.field_size_limit(SLICE_BYTES)
                list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
            else:
                list(file)


if __name__ == "__main__":
    {"pack": pack, "read": read}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
