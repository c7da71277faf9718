"""What a file's name says of it. docs/sources.md states these lists."""

from functools import lru_cache
from typing import NamedTuple

ARCHIVES = ("tar", "zip")
COLUMNAR = ("parquet", "arrow")

COMPRESSIONS = {
    "gz": "gzip",
    "gzip": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "xz": "xz",
    "bz2": "bzip2",
    "bzip2": "bzip2",
}
_COMPRESSED_TARS = {"tgz": "gzip", "tzst": "zstd", "txz": "xz", "tbz": "bzip2", "tbz2": "bzip2"}
_FORMATS = {
    "txt": "text",
    "md": "text",
    "rst": "text",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "feather": "arrow",
    "wet": "wet",
    "tar": "tar",
    "zip": "zip",
}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SOURCE_CODE = _words(
    "asm bash bat c cc cjs clj cmake cpp cs css cu cuh cxx dart el erl ex exs f90 fs go gradle "
    "groovy h hh hpp hs ipynb java jl js jsx kt lean lisp lua m mjs ml mm nim php pl pm proto ps1 "
    "py pyi pyx r rb rs scala scm scss sh sol sql svelte swift tcl ts tsx v vb vue zig zsh"
)
MEDIA = _words(
    "avif bmp gif heic ico icns jpeg jpg png psd svg tif tiff webp aac flac m4a mid mp3 ogg opus "
    "wav avi mkv mov mp4 webm eot otf ttf woff woff2"
)
COMPILED = _words("class dll dylib exe jar mo o pyc pyd so wasm whl")
# These may hold text, but in a form that is not read.
UNREAD = _words(
    "pdf epub mobi doc docx xls xlsx ppt pptx odt ods odp lz4 lzma lz lzo br sz snappy 7z rar orc "
    "avro sqlite sqlite3 db npy npz pkl pickle pt safetensors h5 tfrecord tfrecords"
)


class Endings(NamedTuple):
    """For `a.jsonl.gz`: the format jsonl, the compression gzip, and the ending `jsonl`."""

    format: str | None
    compression: str | None
    ending: str

    @classmethod
    def of(cls, name: str) -> "Endings":
        return _endings(name.rpartition("/")[2].partition(".")[2])


@lru_cache(256)  # A folder has many files, and few endings.
def _endings(after_first_dot: str) -> Endings:
    *others, ending = after_first_dot.lower().split(".")
    if ending in _COMPRESSED_TARS:
        return Endings("tar", _COMPRESSED_TARS[ending], ending)
    if compression := COMPRESSIONS.get(ending):
        ending = others[-1] if others else ""
    is_code = ending in SOURCE_CODE and ending != "jl"  # Julia, but also JSON Lines
    return Endings("text" if is_code else _FORMATS.get(ending), compression, ending)


def is_source_code(name: str) -> bool:
    return Endings.of(name).ending in SOURCE_CODE
