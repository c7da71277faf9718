"""Sources in a bucket, or on a web server."""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tokenmill.errors import InputError
from tokenmill.hub import cache
from tokenmill.runtime import files
from tokenmill.runtime.globs import fixed_folder, named_by
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.blobs import Blob, LocalBlob, changed, scratch_copy
from tokenmill.sources.compression import CHUNK_BYTES
from tokenmill.sources.drivers import ask
from tokenmill.sources.endings import Endings
from tokenmill.sources.listing import File, Listing, in_order_of_paths
from tokenmill.sources.names import public_name
from tokenmill.sources.remote import CONNECTIONS, RemoteBlob
from tokenmill.sources.source import ReadOptions

Details = Mapping[str, Any]  # of one file, as fsspec gives them

_UNKNOWN_SIZE = -1
_VALIDATORS = ("ETag", "etag", "Last-Modified")


@dataclass(frozen=True, eq=False, slots=True)
class UrlBlob(RemoteBlob):
    url: str  # unlike the name, it may hold a secret

    @property
    def cache_key(self) -> str:
        return f"{self.url} {self.version}"

    def fetch_range(self, start: int, stop: int) -> bytes:
        if not self._has_ranges():  # taking twice as much each time keeps the work linear
            return self._local_start(min(2 * stop, self.size), stop).read_at(start, stop - start)

        def fetch(filesystem: Any) -> bytes:
            try:
                data: bytes = filesystem.cat_file(self.url, start=start, end=stop)
                if len(data) != stop - start:
                    raise ConnectionError(f"{len(data):,} bytes came for {stop - start:,}")
            except Exception:
                self.check_unchanged()
                raise
            return data

        return ask(self.url, fetch)

    def fetched(self) -> Blob:
        """No copy is made where each worker can read its own ranges."""
        return replace(self, is_partly_read=False) if self._has_ranges() else self.downloaded()

    def downloaded(self) -> Blob:
        return self._local_start(self.size, self.size)

    def check_unchanged(self) -> None:
        try:
            details = _details(self.url)
        except InputError as error:
            raise changed(self.name) if "no such file" in error.message else error from None
        if _version(details) != self.version:
            raise changed(self.name)

    def _has_ranges(self) -> bool:
        def probe(filesystem: Any) -> bytes:
            headers = {**filesystem.kwargs["headers"], "Range": "bytes=0-0"}
            with filesystem.open(self.url, block_size=0, size=1, headers=headers) as stream:
                return b"yes" if stream.r.status == 206 else b""

        if not _is_web(self.url) or not self.size:
            return True
        return self.size > 0 and bool(self.remembered("ranges", partial(ask, self.url, probe)))

    def _local_start(self, size: int, least: int) -> LocalBlob:
        """A cached file with at least the first `least` bytes. If it has fewer, it gets `size`."""
        path = cache.place(f"start {self.cache_key}", self.cache_folder)
        if not path.exists() or path.stat().st_size < least:
            with files.writing(path) as partial_copy:
                if self._has_ranges():
                    with replace(self, is_partly_read=False).open() as file:
                        chunks = iter(partial(file.read, CHUNK_BYTES), b"")
                        scratch_copy(chunks, self.name, partial_copy)
                else:
                    ask(self.url, partial(self._stream_into, partial_copy, size))
                self.check_unchanged()
        return LocalBlob.of(path, self.name)

    def _stream_into(self, path: Path, size: int, filesystem: Any) -> None:
        def chunks(stream: Any) -> Iterator[bytes]:
            while not 0 <= size <= stream.tell() and (chunk := stream.read(CHUNK_BYTES)):
                yield chunk

        with filesystem.open(self.url, block_size=0, size=1) as stream:
            if scratch_copy(chunks(stream), self.name, path).size < size:
                self.check_unchanged()
                raise ConnectionError("the answer is cut short")


def list_url(spec: str, reading: ReadOptions, runtime: Runtime) -> Listing:
    """The file, the folder or the glob that an address names."""
    scheme, _, pattern = (name := public_name(spec)).partition("://")
    if not (pattern := pattern.rstrip("/")) or "*" in pattern.partition("/")[0]:
        raise InputError(f"{name} names no bucket or host")
    is_glob = "*" in pattern or (glob.has_magic(pattern) and not _is_web(spec))
    if not is_glob and not _is_folder(details := _details(spec)):
        _refuse_web_page(name, details, reading)
        return Listing([_file(spec, name, details, runtime)])

    folder = fixed_folder(pattern) if is_glob else pattern
    found: dict[str, tuple[str, Details | None]]  # by path: the address, and what is known
    if _is_web(spec):
        login = re.match(r"\w+://([^/]*@)?", spec)
        start, pattern = f"{login[0] if login else ''}{folder}/", unquote(pattern)
        found = {
            unquote(public_name(url)).partition("://")[2]: (url, None) for url in _links(start)
        }
    else:
        listed = ask(spec, lambda filesystem: filesystem.find(folder, detail=True))
        found = {
            path: (f"{scheme}://{path}", details)
            for path, details in listed.items()
            if not (_is_folder(details) or path.endswith("/"))
        }
    paths = [pattern] if pattern in found else in_order_of_paths(named_by(pattern, found))
    if not paths:
        raise InputError(f"{name} {'matches' if is_glob else 'holds'} no files")

    def file_at(path: str) -> File:
        url, known = found[path]
        return _file(url, f"{scheme}://{path}", known or _details(url), runtime)

    chosen = list(ordered_map(file_at, paths, CONNECTIONS if _is_web(spec) else 1))
    return Listing(chosen, None if is_glob else f"{scheme}://{pattern}")


def _file(url: str, name: str, details: Details, runtime: Runtime) -> File:
    """What a server gives no version for is kept only for this run."""
    size, validator = version = _version(details)
    folder = cache.folder() if validator else runtime.scratch.absolute()
    blob = UrlBlob(name, size, version, folder, True, url)
    return File(blob.downloaded() if size == _UNKNOWN_SIZE else blob, name, validator)


def _is_web(url: str) -> bool:
    return url.startswith("http")


def _details(url: str) -> Details:
    details: Details = ask(url, lambda filesystem: filesystem.info(url))
    return details


def _version(details: Details) -> tuple[int, str | None]:
    size = _UNKNOWN_SIZE if details.get("size") is None else details["size"]
    return size, next(
        (str(details[key]).strip('"') for key in _VALIDATORS if details.get(key)), None
    )


def _is_folder(details: Details) -> bool:
    """A web server redirects a folder's address to one that ends in a slash."""
    is_index = details.get("mimetype") == "text/html" and urlsplit(details["url"]).path[-1:] == "/"
    return is_index or details["type"] == "directory"


def _refuse_web_page(name: str, details: Details, reading: ReadOptions) -> None:
    is_meant = reading.input_format or Endings.of(name).ending in ("html", "htm")
    if details.get("mimetype") == "text/html" and not is_meant:
        raise InputError(
            f"{name} is a web page, such as a viewer or a login; give the address of the raw file, "
            "or --input-format text if the page is meant"
        )


def _links(folder: str) -> Iterator[str]:
    """The files below a folder, by its index pages. fsspec's own walk passes over failures."""
    links = ask(folder, lambda filesystem: filesystem.ls(folder, detail=False))
    for path in {link.removeprefix(folder).removeprefix("./") for link in links}:
        if re.fullmatch(r"[^./?#:][^?#:]*", path) and "/." not in path:
            yield from _links(folder + path) if path.endswith("/") else [folder + path]
