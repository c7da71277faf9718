"""Documents in every format and container, and reading them back without a tokenizer."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pyzstd
import warcio
from support import EOT

from tokenmill.corpus.corpus import Corpus
from tokenmill.errors import InputError
from tokenmill.options import make
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.discovery import discover
from tokenmill.sources.log import ReadLog
from tokenmill.sources.source import ReadOptions

BOUNDARIES = Boundaries.without_tokenizer(EOT)
COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, 1, mtime=0),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pyzstd.compress(data, {pyzstd.CParameter.checksumFlag: 1}),
}


def rows_of(texts):
    return [
        text if isinstance(text, dict) else {"id": i, "text": text} for i, text in enumerate(texts)
    ]


def jsonl(texts):
    return "".join(json.dumps(row) + "\n" for row in rows_of(texts)).encode()


def json_array(texts, **options):
    return json.dumps(rows_of(texts), **options).encode()


def delimited(texts, **dialect):
    rows, out = rows_of(texts), io.StringIO(newline="")
    csv.writer(out, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return out.getvalue().encode()


def table(texts):
    return texts if isinstance(texts, pa.Table) else pa.Table.from_pylist(rows_of(texts))


def parquet(texts, **options):
    pq.write_table(table(texts), out := io.BytesIO(), **options)
    return out.getvalue()


def arrow(texts, new=pa.ipc.new_stream, rows=100, **options):
    with new(
        out := io.BytesIO(), table(texts).schema, options=pa.ipc.IpcWriteOptions(**options)
    ) as writer:
        writer.write_table(table(texts), rows)
    return out.getvalue()


def wet(texts, kind="conversion", gzip=False):
    """As Common Crawl writes it: with `gzip`, each record is compressed by itself."""
    writer = warcio.WARCWriter(out := io.BytesIO(), gzip=gzip)
    writer.write_record(writer.create_warcinfo_record("a.warc.wet", {"format": "WARC"}))
    for number, text in enumerate(texts):
        payload = io.BytesIO(text if isinstance(text, bytes) else text.encode())
        uri = f"https://example.org/{number}"
        writer.write_record(writer.create_warc_record(uri, kind, payload, len(payload.getvalue())))
    return out.getvalue()


def tar(members, format=tarfile.GNU_FORMAT):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=format) as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            if data is None:
                header.type, header.linkname = tarfile.SYMTYPE, "elsewhere"
            header.size = len(data or b"")
            archive.addfile(header, io.BytesIO(data))
    return out.getvalue()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return out.getvalue()


def as_files(texts):
    return {f"{i:05}.txt": text.encode() for i, text in enumerate(texts)}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


class Listener(Reporter):
    def __init__(self):
        self.notices = []

    def notice(self, message):
        self.notices.append(message)


@dataclass
class Outcome:
    documents: list = field(default_factory=list)
    blocks: list = field(default_factory=list)
    names: list = field(default_factory=list)
    log: ReadLog = field(default_factory=ReadLog)
    notices: str = ""


def read(*specs, split="train", columns=(), boundaries=BOUNDARIES, max_memory=1 << 30, **reading):
    with tempfile.TemporaryDirectory() as scratch:
        runtime = Runtime(Path(scratch), 2, max_memory, reporter=Listener())
        corpus = Corpus(
            discover(
                list(map(str, specs)),
                make(ReadOptions, reading),
                runtime,
                split=split,
                columns=columns,
            ).sources
        )
        outcome = Outcome(names=[source.name for source in corpus.sources])

        def checked(block):
            [text.decode() for text in block.texts()]
            return block

        def job(reader):
            return [each.value for each in reader.map(checked, boundaries, columns=columns)]

        with corpus.open_executor(runtime) as executor:
            tasks = corpus.map(job, executor, lambda done: None)
            outcome.blocks = [block for blocks in tasks for block in blocks]
    for block in (each.take() for each in outcome.blocks):
        texts = [text.decode() for text in block.texts()]
        if block.continues and texts:
            outcome.documents[-1] += texts.pop(0)
        outcome.documents += texts
    outcome.log, outcome.notices = corpus.log, "\n".join(runtime.reporter.notices)
    return outcome


def read_file(folder, name, data, **options):
    return read(write(folder, {name: data}) / name, **options)


def refused(call, *args, **options):
    """The message, as the command line gives it."""
    try:
        call(*args, **options)
    except InputError as error:
        return error.message
    raise AssertionError("it was not refused")
